"""The whole stopping procedure, from blocks to verdicts, on seeded noise and with no clock."""

from collections import Counter

import numpy as np
import pytest
from scipy.signal import lfilter

from measure.scripted_workers import side
from torchrig.measure.run_state import RunState
from torchrig.plan.planning import Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import statement_suite
from torchrig.results.analysis import compare

pytestmark = pytest.mark.slow
BLOCKS, ROUNDS = 5, 20


# Each gives the log time of one arm's process, for every round.
def normal(random):
    return random.normal(0, 0.015, ROUNDS)


def skewed(random):
    return random.exponential(0.015, ROUNDS)


def two_modes(random):
    return random.normal(0, 0.005, ROUNDS) + 0.04 * (random.random(ROUNDS) < 0.3)


def autocorrelated(random):
    """Fresh interpreters should leave no memory between rounds. Here some is left."""
    return lfilter([1], [1, -0.3], random.normal(0, 0.014, ROUNDS))


def wild(random):
    return random.normal(0, 0.15, ROUNDS)


INDEPENDENT = [normal, skewed, two_modes]


def plan_for(cases, arms, **settings):
    suite = statement_suite("", tuple(str(number) for number in range(cases)))
    return make_plan([suite], Selection(), list("abcde")[:arms], Settings(0, **settings))


def simulate(plan, noise, ratio, seed):
    random, run_state, times = np.random.default_rng(seed), RunState(plan), {}
    for case in plan.cases:
        # The machine wanders slowly and widely, for all arms alike; single blocks are disturbed.
        drift = lfilter([1], [1, -0.98], random.normal(0, 0.05, ROUNDS * BLOCKS))
        for arm in plan.arms:
            logs = drift + noise(random).repeat(BLOCKS) + random.exponential(0.01, ROUNDS * BLOCKS)
            blocks = 1e6 * np.exp(logs) * (ratio if arm.baseline else 1)
            times[case.id, arm.label] = blocks.astype(int).reshape(ROUNDS, BLOCKS).tolist()
    while (due := run_state.due())[1]:
        number, records = due
        for record in records:
            arms = {
                arm.label: {
                    "status": "ok",
                    "round": {
                        "round": number,
                        "steps": 1,
                        "blocks_ns": times[record.case.id, arm.label][number - 1],
                    },
                }
                for arm in run_state.open_arms(record)
            }
            run_state.enter(
                {"case": record.case.id, "round": number, "turns": "block", "arms": arms}
            )
    return [
        compare("", side(record, "a"), side(record, arm.label), plan.rule)[0]
        for record in run_state.cases.values()
        for arm in plan.arms[1:]
    ]


def share(found, verdict):
    return Counter(each["verdict"] for each in found)[verdict] / len(found)


def covered(found, ratio):
    return np.mean([each["low"] <= ratio <= each["high"] for each in found])


@pytest.mark.parametrize("noise", [*INDEPENDENT, autocorrelated])
@pytest.mark.parametrize(("cases", "arms", "runs"), [(1, 2, 200), (12, 3, 20), (500, 5, 1)])
def test_identical_arms_raise_no_alarm_and_are_called_same(noise, cases, arms, runs):
    plan = plan_for(cases, arms)
    results = [simulate(plan, noise, 1.0, seed) for seed in range(runs)]
    alarmed = [found for found in results if share(found, "slower") + share(found, "faster")]
    assert len(alarmed) <= 0.05 * runs
    assert share([each for found in results for each in found], "same") >= 0.9


@pytest.mark.parametrize(("cases", "arms", "runs"), [(1, 2, 1000), (12, 3, 100)])
def test_noise_far_past_the_margin_raises_no_more_alarms_than_alpha(cases, arms, runs):
    """Here the margin gives no protection, so this tests the division of alpha alone."""
    plan = plan_for(cases, arms, margin=0.001)
    results = [simulate(plan, wild, 1.0, seed) for seed in range(runs)]
    assert sum(share(found, "undecided") < 1 for found in results) <= 0.05 * runs


@pytest.mark.parametrize("noise", [*INDEPENDENT, autocorrelated])
def test_ten_percent_is_found_and_a_quarter_of_that_is_not(noise):
    plan = plan_for(150, 3)
    assert share(simulate(plan, noise, 1.1, 1), "slower") >= 0.95
    assert share(simulate(plan, noise, 1 / 1.1, 2), "faster") >= 0.95
    assert share(simulate(plan, noise, 1.025, 3), "slower") <= 0.05


def test_ten_percent_is_found_among_two_thousand_comparisons():
    assert share(simulate(plan_for(500, 5), skewed, 1.1, 4), "slower") >= 0.95


@pytest.mark.parametrize("noise", INDEPENDENT)
@pytest.mark.parametrize("ratio", [1.0, 1.1])
def test_intervals_hold_the_truth_despite_early_stopping(noise, ratio):
    assert covered(simulate(plan_for(1500, 2), noise, ratio, 5), ratio) >= 0.93


def test_a_change_at_the_margin_is_rarely_called_same():
    assert share(simulate(plan_for(1000, 2), normal, 1.05, 6), "same") <= 0.05


def test_exactly_the_rounds_asked_for_are_run():
    assert {each["rounds"] for each in simulate(plan_for(5, 2, rounds=15), normal, 2, 0)} == {15}
    early = simulate(plan_for(5, 2, rounds=7), normal, 2, 0)
    assert all(each["verdict"] == "undecided" and each["ratio"] > 1.8 for each in early)


def test_cases_leave_only_at_looks():
    found = simulate(plan_for(200, 2), normal, 1.03, 7)
    assert {each["rounds"] for each in found} == {8, 12, 20}
