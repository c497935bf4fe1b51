import gzip
import json
import random
import resource
import subprocess
import sys

import pytest

from results.scripted import refusal, reported, saved, scripted, torchrig
from rig import ROOT
from torchrig.errors import InputError
from torchrig.report.formats import FORMATS, render
from torchrig.results import decoding
from torchrig.results.analysis import reanalyse
from torchrig.results.baseline import rebased
from torchrig.results.document import FORMAT_VERSION
from torchrig.results.files import as_result, read_result, write_result
from torchrig.results.foreign.formats import WRITERS, export
from torchrig.results.gates import gate_names, tripped
from torchrig.results.merging import merge

SIDE = "cases.0.measurements.1"


def example():
    return scripted({"a": [100, 120], "b": [100, "failed"]})


def changed(document, place, value):
    *parents, last = (int(key) if key.isdigit() else key for key in place.split("."))
    node = document
    for key in parents:
        node = node[key]
    node[last] = value
    return document


@pytest.mark.parametrize("name", ["result.json", "résultat 1.json.gz"])
def test_what_is_written_reads_back(tmp_path, name):
    write_result(example(), tmp_path / name)
    assert read_result(tmp_path / name) == reported(tmp_path / name) == example()


def test_results_of_a_release_open_whole():
    stored = sorted((ROOT / "results" / "reference").glob("*/result.json"))
    assert stored
    stored += [ROOT / f"tests/results/versions/{n + 1}.json" for n in range(FORMAT_VERSION)]
    for path in stored:
        written, read = json.loads(path.read_bytes()), read_result(path)
        assert read == reported(path)
        # A migration may add comparisons after those that were there, and changes nothing else.
        rows = read["comparisons"][: len(written["comparisons"])]
        assert {**read, "format_version": written["format_version"], "comparisons": rows} == written


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "result.json"
    path.write_text(json.dumps(example(), indent=1), encoding="utf-8-sig", newline="\r\n")
    assert read_result(path) == example()


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("format_version", 3, "Upgrade torchrig"),
        (f"{SIDE}.status", "okay", "The nearest is 'ok'"),
        (f"{SIDE}.metrics.time.value", float("nan"), "metrics.time.value: nan is not a finite"),
        ("hosts.0.hardware.cores", float("inf"), "cores: inf is not a finite"),
        (f"{SIDE}.rounds.0.blocks_ns.0", 10**400, "more than 64 bits"),
        ("cases.0.id", "\ud800", "half of a character"),
        ("cases.1.id", "a", "the id 'a' occurs 2 times"),
        ("arms.1.label", "old", "the label 'old' occurs 2 times"),
        ("arms.1.run", "x", "arms[1]: there is no run 'x'"),
        ("arms.1.environment", "x", "no environment 'x'"),
        ("arms.0.baseline", "new", "lead in a circle"),
        ("runs.0.started", "yesterday", "not an ISO 8601 date"),
        (f"{SIDE}.arm", "x", "no arm 'x'"),
        (f"{SIDE}.host", "x", "no host 'x'"),
        (f"{SIDE}.definition", "x", "no definition 'x'"),
        (f"{SIDE}.rounds.1.round", 1, "the round 1 occurs 2 times"),
        (f"{SIDE}.rounds.2.blocks_ns", [5], "different numbers of blocks in round 3"),
        (f"{SIDE}.metrics.time.unit", "ms", "must be in ns"),
        (f"{SIDE}.metrics.time.value", 0, "must be above 0"),
        (f"{SIDE}.status", "failed", "not that of both its measurements"),
        ("comparisons.0.case", "x", "no case 'x'"),
        ("comparisons.0.ratio", None, "needs a ratio"),
        ("comparisons.0.low", 9, "low <= high"),
        ("comparisons.0.paired", False, "contradicts 'paired'"),
        ("comparisons.1.ratio", 1, "can have no ratio"),
        ("comparisons", [], "'a' has none of 'new' with 'old'"),
    ],
)
def test_an_invalid_result_is_refused_with_file_and_cause(tmp_path, place, value, cause):
    path = saved(changed(example(), place, value), tmp_path / "r.json")
    for command in ("validate", "report"):
        message = refusal(command, path)
        assert str(path) in message
        assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"format":\n', "line 2, column 1"),
        (b'{"a": 1, "a": 2}', "the key 'a' occurs twice"),
        (b'{\n"a": "\xe9"}', "line 2 is not UTF-8"),
        (b"[" * 65 + b"]" * 65, "more than 64 levels"),
        (b"[" * 100_000, "more than 64 levels"),
        (b"[" + b"1" * 10_000 + b"]", "thousands of digits"),
        (gzip.compress(b"[1]" * 100)[:-9], "gzip data is damaged"),
        (b"\x80\x04\x95pickle", "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused(tmp_path, content, cause):
    (tmp_path / "r.json").write_bytes(content)
    assert cause in refusal("report", tmp_path / "r.json")


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_BYTES", "it holds more than"),
        ("MAX_VALUES", "more than 2 values"),
        ("MAX_CONTAINERS", "more than 2 arrays and objects"),
        ("MAX_LINES", "more than 2 lines"),
    ],
)
def test_each_limit_is_named(tmp_path, monkeypatch, limit, cause):
    (tmp_path / "r.json").write_text("[1, 2]\n" * 3)
    monkeypatch.setattr(decoding, limit, 2)
    assert cause in refusal("report", tmp_path / "r.json")


@pytest.mark.slow
def test_a_gzip_that_expands_to_gigabytes_is_refused_within_one(tmp_path):
    path = tmp_path / "r.json.gz"
    path.write_bytes(gzip.compress(b" " * 10**7) * 300)
    done = subprocess.run(
        [sys.executable, "-m", "torchrig", "report", path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 2
    assert "decompresses to more than 400 MB" in done.stderr


def test_validate_goes_on_after_a_bad_file(tmp_path):
    good = saved(example(), tmp_path / "good.json")
    outcome = torchrig("validate", tmp_path / "absent.json", good)
    assert (outcome.code, outcome.out) == (2, f"{good}: valid\n")
    assert "absent.json: No such file" in outcome.err


def places(node, prefix=""):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield f"{prefix}{key}"
            if key != "blocks_ns" and not (isinstance(key, int) and key > 1):
                yield from places(child, f"{prefix}{key}.")


@pytest.mark.slow
def test_no_accepted_file_crashes_what_reads_it():
    original = merge([example(), scripted({"a": [90, 80]}, run="later", torch=["2.1", "2.2"])])
    values = [0, 1, 2.0, -1, 1e-320, 1e308, 2**64, "", "x", "old", "ok", None, True, [], {}]
    chance, everywhere, accepted = random.Random(0), list(places(original)), 0
    for _ in range(250):
        document = json.loads(json.dumps(original))
        changed(document, chance.choice(everywhere), chance.choice(values))
        try:
            result = as_result([document])
        except InputError:
            continue
        accepted += 1
        for each in (result, rebased(result, "new"), reanalyse(result, 0.1)):
            as_result([merge([each, example()])])
        tripped(result, gate_names())
        for format in FORMATS:
            render(result, format)
        for format in ("junit", *WRITERS):
            export(result, format)
    assert accepted > 20
