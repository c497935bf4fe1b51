"""What the reports say, whatever the format."""

import shlex
import subprocess
from typing import Any

import pytest

from report import examples
from torchrig.report import charts
from torchrig.report.commands import Commands
from torchrig.report.differences import differences
from torchrig.report.figures import quantity, ratio
from torchrig.report.findings import find
from torchrig.report.summary import summarise


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (999.4, "ns", "999 ns"),
        (999.6, "ns", "1.00 µs"),
        (9.996e6, "ns", "10.0 ms"),
        (4.5e12, "ns", "4,500 s"),
        (0.002, "s", "2.00 ms"),
        (0, "bytes", "0 B"),
        (64, "bytes", "64 B"),
        (-1.5 * 2**30, "bytes", "-1.50 GiB"),
        (2.5e12, "FLOP/s", "2.50 TFLOP/s"),
        (12345.6, "img/s", "12,346 img/s"),
        (3e-7, "", "3.00e-07"),
    ],
)
def test_quantities(value: float, unit: str, text: str) -> None:
    assert quantity(value, unit) == text


def test_extreme_ratios_keep_their_digits() -> None:
    assert [ratio(each) for each in (0.0012, 1.049, 250)] == ["0.00120×", "1.05×", "250×"]


def test_a_mean_never_mixes_metrics_units_or_directions() -> None:
    kinds = [("a", "s", "lower"), ("a", "s", "higher"), ("a", "B", "lower"), ("b", "s", "lower")]
    cases = {
        str(n): [{"metrics": {name: {"unit": unit, "better": better, "value": 1}}}] * 2
        for n, (name, unit, better) in enumerate(kinds)
    }
    result = examples.result(cases)
    for n, comparison in enumerate(result["comparisons"]):
        comparison["metric"], comparison["ratio"] = kinds[n][0], n + 2
    (group,) = summarise(find(result))
    assert [mean.kind[:3] for mean in group.means] == kinds
    assert [mean.ratio for mean in group.means] == pytest.approx([2, 3, 4, 5])


def test_a_candidate_that_lacks_a_case_can_be_compared_over_the_common_ones() -> None:
    cases = {"a": (100, 200, 300), "b": (100, 800, {"status": "crashed"})}
    whole, partial = summarise(find(examples.result(cases, ("x", "y", "z"))))
    assert (whole.means[0].ratio, whole.means[0].cases) == (pytest.approx(4), 2)
    assert whole.means[0].common == (pytest.approx(2), 1)
    assert (partial.means[0].ratio, partial.means[0].cases) == (pytest.approx(3), 1)


def test_two_sides_that_fail_differently_keep_both_reasons() -> None:
    sides = [{"status": "unsupported", "reason": "one"}, {"status": "crashed", "reason": "two"}]
    (finding,) = find(examples.result({"add": sides}))
    assert finding.outcome == "failed"
    told = [(each.arms, each.status, each.reason) for each in finding.problems]
    assert told == [(("old",), "unsupported", "one"), (("newer",), "crashed", "two")]


def test_packages_that_were_not_recorded_are_no_difference() -> None:
    result = examples.paired()
    result["environments"][0]["packages"] = {}
    assert [each.name for each in differences(result)] == ["torch"]


def test_the_command_of_a_suite_case() -> None:
    result: Any = examples.result({"add[size=8]": (1, 1)})
    result["runs"][0]["plan"].update(suites=["quick", "my file.yaml"], across="mode=eager,compile")
    result["environments"][1]["spec"] = "2.14.0,with=numpy<2"
    result["arms"].append({**result["arms"][1], "label": "newer compile"})
    assert Commands(result).of(result["cases"][0]) == [
        "torchrig run quick 'my file.yaml' --case 'add[size=8]' -e 2.13.0 "
        "-e '2.14.0,with=numpy<2' --across mode=eager,compile --seed 7"
    ]


def test_a_kind_of_workload_may_have_a_command_of_its_own() -> None:
    result: Any = examples.result({"add_M8[mode=script]": (1, 1)})
    result["runs"][0]["plan"]["suites"] = ["pt/add_test.py", "pt/mul_test.py"]
    result["definitions"]["d"] = {"kind": "op_bench", "file": "add_test.py"}
    (command,) = Commands(result).of(result["cases"][0])
    assert command.startswith("torchrig ops pt/add_test.py --use-jit --case 'add_M8[mode=script]'")


def test_the_command_of_a_statement() -> None:
    result: Any = examples.result({"-x[threads=2]": (1, 1)})
    result["runs"][0]["plan"]["suites"] = []
    result["definitions"]["d"] = {"setup": "x = 'a'\ny = 2", "stmt": "-x"}
    (command,) = Commands(result).of(result["cases"][0])
    flags = ["-e", "2.13.0", "-e", "2.14.0", "--seed", "7", "--threads", "2"]
    assert shlex.split(command) == [
        "torchrig",
        "timeit",
        *flags,
        "-s",
        "x = 'a'\ny = 2",
        "--",
        "-x",
    ]


def test_a_shell_reads_back_an_id_with_controls() -> None:
    case = "it's \\n $HOME \x1b[0m\t"
    result = examples.result({case: (1, 1)})
    (command,) = Commands(result).of(result["cases"][0])
    assert "\x1b" not in command
    script = f'torchrig() {{ printf %s "$4"; }}; {command}'
    assert subprocess.check_output(["bash", "-c", script], text=True) == case


def test_a_merged_case_has_a_command_for_each_run_of_ours() -> None:
    result = examples.merged()
    del result["runs"][1]["plan"]
    commands = Commands(result).of(result["cases"][0])
    assert [shlex.split(each)[6] for each in commands] == ["2.13.0", "2.15.0"]


def test_scaling_joins_only_cases_that_differ_in_one_number() -> None:
    cases = {
        "mm[n=8]": [1e3],
        "mm[n=4]": [500],
        "mm[dtype=half,n=4]": [9],
        "mm[n=8,threads=2]": [600],
    }
    result = examples.result(cases, ("cpu",))
    result["cases"][3]["measurements"][0]["threads"] = 2
    drawn = {
        chart["title"]: (chart["y"], [(dot.x, round(dot.y, 2)) for dot in chart["lines"][0][1]])
        for chart in charts.scaling(result)
    }
    assert drawn == {
        "mm over n": ("µs", [(4, 0.5), (8, 1)]),
        "mm[n=8] over threads": ("µs", [(1, 1), (2, 0.6)]),
    }


def test_throughput_is_work_over_time() -> None:
    (chart,) = charts.throughput(examples.paired())
    assert (chart["x"], chart["y"]) == ("latency, ms", "samples/s")
    dot = chart["lines"][0][1][1]
    assert (dot.x, dot.y) == pytest.approx((190, 8 / 0.190), rel=1e-3)
