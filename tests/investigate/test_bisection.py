"""The search against scripted results, and the command on real environments."""

import signal
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from results.scripted import scripted
from rig import journalled, start, torchrig, wait_until, wheel
from torchrig.environments.context import BuildContext
from torchrig.environments.named import named_environments
from torchrig.environments.specs import EnvironmentSpec, resolve
from torchrig.errors import InputError
from torchrig.investigate.answer import Stage, as_data
from torchrig.investigate.bisection import UnusableError, bisect
from torchrig.investigate.disk_budget import DiskBudget, OverBudgetError
from torchrig.investigate.lines import Line, Place
from torchrig.investigate.search_range import search_range
from torchrig.results.analysis import reanalyse


def search(times, metric=None, noisy=()):
    """A place has a time, a status, or None if it can't be installed."""
    asked = []

    def trial(places, margin):
        asked.append(tuple(places))
        if None in (times[place] for place in places):
            raise UnusableError("no wheel")
        noise = 0.9 if set(noisy) & set(places) else 0.002
        runs = (scripted({"c": [times[a], times[b]]}, noise=noise) for a, b in pairwise(places))
        return [reanalyse(each, margin)["comparisons"] for each in runs]

    found = bisect(len(times), trial, metric, [0.05], lambda *_: None)
    places = [Place(EnvironmentSpec(str(n)), n) for n in range(len(times))]
    return as_data("c", [Stage(Line(places, "environments"), found)]), asked


def steps(answer):
    return [(each["last_good"], each["first_bad"]) for each in answer["steps"]]


@given(st.integers(1, 15), st.integers(1, 15), st.sampled_from([0.01, 0.8, 1.2, 50]))
def test_one_step_is_found_in_either_direction_and_confirmed_last(before, after, factor):
    answer, asked = search([100] * before + [100 * factor] * after)
    assert (answer["last_good"], answer["first_bad"]) == (before - 1, before)
    assert (asked[0], asked[-1]) == ((0, before + after - 1), (before - 1, before))
    assert len(asked) <= 2 + (before + after - 2).bit_length()


def test_two_steps_are_both_found_and_the_first_is_the_answer():
    answer, _ = search([100, 100, 150, 150, 150, 150, 400, 400])
    assert (steps(answer), answer["first_bad"]) == ([(1, 2), (5, 6)], 2)


def test_a_wobble_beside_a_large_change_is_no_step():
    assert steps(search([100, 108, 100, 110, 5000, 5000])[0]) == [(3, 4)]


def test_what_cannot_be_installed_or_measured_is_skipped_and_named():
    answer, _ = search([100, 100, None, "crashed", 200, 200])
    assert (steps(answer), answer["steps"][0]["between"]) == ([(1, 4)], [2, 3])
    assert [each["reason"] for each in answer["skipped"]] == ["no wheel", "crashed: as scripted"]


@pytest.mark.parametrize("times", [[9, 9, 9, "failed", "failed"], ["unsupported"] * 3 + [9, 9]])
def test_a_failure_that_came_or_went(times):
    answer, _ = search(times)
    assert (answer["metric"], steps(answer)) == ("failure", [(2, 3)])


def test_ends_that_do_not_differ_are_not_searched():
    answer, asked = search([100, 900, 101])
    assert (answer["first_bad"], asked) == (None, [(0, 2)])
    with pytest.raises(InputError, match="neither end"):
        search(["failed", 1, "crashed"])


def test_an_undecided_trial_or_a_gradual_change_is_not_guessed():
    for answer, _ in (search([100, 100, 120, 120], noisy=[2]), search([100, 104, 108])):
        assert (answer["first_bad"], answer["steps"]) == (None, [])
        assert answer["unresolved"]


def line(good=None, bad=None, *listed):
    return search_range(good, bad, listed, (), named_environments(), BuildContext(Path()))


def test_the_releases_between_the_ends_in_either_order():
    between = ["2.5.1", "2.6.0", "2.7.0", "2.7.1", "2.8.0", "2.9.0", "2.9.1"]
    assert [each.label for each in line("2.5.1", "2.9.1")] == between
    assert [each.label for each in line("2.9.1", "2.5.1")] == between[::-1]
    assert [each.label for each in line("2.5.1", "cpu", "2.7.0", "cpu")] == [
        "2.5.1",
        "2.7.0",
        "cpu",
    ]


def test_one_python_is_used_throughout(tmp_path):
    assert {each.python for each in line("2.5.1,python=3.12", "2.7.0")} == {"3.12"}
    own = tmp_path / "torch-2.15.0-cp310-cp310-linux_x86_64.whl"
    own.touch()
    assert {each.python for each in line(None, None, "2.13.0", f"wheel:{own}")} == {"3.10"}


@pytest.mark.installs
def test_the_disk_budget_removes_only_its_own_and_only_when_it_must(tmp_path):
    code = f"# {'x' * 10**8}"  # with NumPy, each is then between 0.1 and 0.2 GB
    specs = resolve([f"wheel:{wheel(tmp_path, 'torch', f'2.{n}', code)}" for n in range(4)], (), {})
    context, venvs = BuildContext(tmp_path / "cache", "venv"), tmp_path / "cache/venvs"

    def present():
        return sorted(path.name[6:9] for path in venvs.glob("*/lib/*/*/torch-*"))

    def stock(wanted, budget, record):
        disk_budget = DiskBudget(context, budget, tmp_path / record)
        disk_budget.know(specs)
        disk_budget.stock(wanted)

    stock(specs[:1], 9e9, "theirs")
    for wanted in (specs[:3], specs[2:]):
        stock(wanted, 2.2e9, "ours")
    assert present() == ["2.0", "2.2", "2.3"]
    with pytest.raises(OverBudgetError, match="Raise it"):
        stock(specs[1:], 2.2e9, "ours")


def line_of(*values):
    return [word for n, v in enumerate(values) for word in ("-e", f"cpu,label=v{n},env.V={v}")]


SETUP = ("-s", "import os, time; V = int(os.environ['V'])", "--runtime", "venv")


@pytest.mark.torch
def test_a_slowdown_is_bisected_across_an_interruption(here, cpu_python):
    arguments = ("bisect", *SETUP, "time.sleep(V / 2000)", *line_of(1, 20, 20), "--out", "out")
    with start(*arguments, "--rounds", 8) as host:
        wait_until(lambda: journalled(here / "out/probe-0-1-2"), 300)
        host.send_signal(signal.SIGINT)
        host.communicate(timeout=60)
    assert host.returncode == 130
    assert "not those of the run" in torchrig(*arguments, "--resume", code=2).err
    done = torchrig(*arguments, "--rounds", 8, "--resume", "--format", "json")
    assert (done.json["last_good"], done.json["first_bad"]) == ("v0", "v1")
    assert done.json["steps"][0]["comparison"]["verdict"] == "slower"
    assert "v0, v2." not in done.err


@pytest.mark.torch
def test_a_changed_output_is_bisected_past_a_release_that_does_not_exist(here, cpu_python):
    line = line_of(1, 1, 2)
    line[4:4] = ["-e", "2.14.7"]
    done = torchrig("bisect", *SETUP, "torch.tensor(V)", *line, "--rounds", 1)
    assert "last good  v1\nfirst bad  v2" in done.out
    assert "Skipped 2.14.7: Unknown torch release" in done.out
