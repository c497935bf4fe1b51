"""Results to and from torch's own Measurement, and the example of a planted slowdown."""

import json
import subprocess
import sysconfig

import pytest

from rig import ROOT, compared, torchrig

pytestmark = pytest.mark.torch

EXAMPLE = ROOT / "examples" / "planted-slowdown"


@pytest.fixture
def script(cpu_python):
    """Runs code where both torch and torchrig can be imported, and returns what it prints."""
    prelude = (
        f"import json, sys; sys.path += {[str(ROOT / 'suite'), sysconfig.get_path('purelib')]}"
    )
    prelude += "\nimport torchrig; from torch.utils.benchmark import *\n"
    return lambda code: subprocess.check_output([cpu_python, "-c", prelude + code], text=True)


def test_the_example_plants_slowdowns_and_its_result_fits_torchs_compare(here, script):
    result = torchrig(
        *(
            "run",
            EXAMPLE / "suite.yaml",
            "--threads",
            "1,4",
            "-k",
            "1000 and not 10000",
            "-e",
            "cpu",
        ),
        *(f"-ecpu,label={name},with={EXAMPLE / name}" for name in ("mild", "severe")),
        *("--runtime", "venv", "--rounds", 1, "--out", "out", "--format", "json"),
    ).json
    assert [each["outputs"]["agree"] for each in compared(result)] == [True] * 8
    assert "severe-slowdown" in result["environments"][2]["packages"]
    assert {case["description"] for case in result["cases"]} == {"1000"}
    theirs = script(
        "found = torchrig.to_measurements('out/result.json'); Compare(found).print()\n"
        "json.dump(torchrig.from_measurements(found), open('back.json', 'w'))"
    )
    ours = torchrig("report", "out", "--format", "compare").out

    def rows(text):
        return [line.partition("|")[0].split() for line in text.splitlines() if "x +" in line]

    assert len(rows(ours)) == 12
    assert sorted(rows(ours)) == sorted(rows(theirs))
    back = torchrig("report", "back.json", "--format", "json").json
    for before, after in zip(result["cases"], back["cases"], strict=True):
        assert (before["id"], before["sub_label"]) == (after["id"], after["sub_label"])
        times = [
            [m["metrics"]["time"]["value"] for m in c["measurements"]] for c in (before, after)
        ]
        assert times[1] == pytest.approx(times[0])


def test_a_scripts_measurements_become_unpaired_arms(script):
    printed = script("""
def timed(seconds, env, threads=1, stmt="a + b"):
    spec = TaskSpec(stmt, "", label="add", sub_label="s", description="d", env=env,
                    num_threads=threads)
    return Measurement(10, [10 * seconds] * 3, spec)
found = [timed(1e-6, "old"), timed(3e-6, "old"), timed(6e-6, "new"), timed(1e-6, "new", 4)]
print(json.dumps(torchrig.from_measurements(found)))
for bad in ([], [timed(1, None), timed(2, None, stmt="a - b")]):
    try:
        torchrig.from_measurements(bad)
    except ValueError as error:
        print(error)
""")
    document, empty, alike = printed.splitlines()
    result = json.loads(document)
    [one], four = result["comparisons"], result["cases"][1]
    assert (one["case"], one["verdict"]) == ("add: s: d[threads=1]", "unpaired")
    assert one["ratio"] == pytest.approx(3)
    assert four["id"] == "add: s: d[threads=4]"
    assert [(each["arm"], each["status"]) for each in four["measurements"]] == [("new", "ok")]
    assert "no measurements" in empty
    assert "differ in no label" in alike
