"""A result that another tool has saved again, with 8.0 for 8 or 2 for 2.0."""

import json

import pytest

from results.scripted import saved, scripted
from rig import ROOT, torchrig
from torchrig.hashing import fingerprint
from torchrig.investigate.replanning import arms_of, replan
from torchrig.results.files import as_result, read_result

REFERENCES = sorted(ROOT.glob("results/reference/*/result.json"))
each_reference = pytest.mark.parametrize("path", REFERENCES, ids=lambda path: path.parent.name)


def with_floats(text):
    return json.loads(text, parse_int=float)


def with_integers(text):
    return json.loads(text, parse_float=lambda x: int(x[:-2]) if x.endswith(".0") else float(x))


@each_reference
@pytest.mark.parametrize("format", ["terminal", "compare", "markdown", "csv", "html"])
def test_floats_give_the_same_report(here, path, format):
    reports = []
    for read in (json.loads, with_floats):
        saved(read(path.read_text()), here / "result.json")
        reports.append(torchrig("report", "result.json", "--format", format).out)
    assert hash(reports[0]) == hash(reports[1])  # pytest would take minutes to show the difference


@each_reference
def test_floats_give_the_same_plan(here, path):
    changed = saved(with_floats(path.read_text()), here / "result.json")
    clean, restored = (
        replan(result, result["cases"], arms_of(result))
        for result in map(read_result, (path, changed))
    )
    assert repr(restored) == repr(clean)
    assert "torch==2.13.0" in torchrig("reproduce", changed, "--dry-run").err


@pytest.mark.parametrize("read", [with_floats, with_integers])
def test_each_number_gets_back_the_type_that_it_was_written_with(read):
    definition = {"kind": "model", "revision": 2, "arguments": {"size": 299}}
    name, key = "f[huge=1e+300,n=2,scale_n=2.0,text=n=2.0]", fingerprint(definition)
    result = scripted({name: [100, 200]}, ["k=1", "k=1.0"], definition=key, shard=(1, 2))
    result["definitions"][key] = definition
    result["cases"][0]["params"] = {"huge": 1e300, "n": 2, "scale_n": 2.0, "text": "n=2.0"}
    result["arms"][0]["params"], result["arms"][1]["params"] = {"k": 1}, {"k": 1.0}
    result["runs"][0]["plan"] |= {"rounds": 8, "timeout_s": 0.5, "options": {"calls": 3}}
    result["environments"][0]["settings"] = {"instances": 2}
    result["hosts"][0]["hardware"]["cores"] = 2

    def counts(result):
        [case] = result["cases"]
        parts = [result[k] for k in ("runs", "hosts", "environments", "arms", "definitions")]
        return json.dumps([parts, case["params"], case["measurements"][0]["rounds"]])

    assert counts(as_result([read(json.dumps(result))])) == counts(result)


def test_a_float_of_a_definition_or_of_an_operators_config_stays_one():
    result = scripted({"drop_M8_p1.0_cpu": [9, 9]}, definition=fingerprint({"p": 1.0}))
    result["definitions"] = {fingerprint({"p": 1.0}): {"p": 1.0}}
    result["cases"][0]["entry"] = {"gradient": 1.0, "config": {"M": 8.0, "p": 1.0}}
    result = as_result([result])
    assert repr(result["cases"][0]["entry"]) == "{'gradient': 1, 'config': {'M': 8, 'p': 1.0}}"
    assert repr(*result["definitions"].values()) == "{'p': 1.0}"
