"""A rough cost for a plan, before anything is built."""

from collections.abc import Mapping

from torchrig.plan.cases import Case
from torchrig.plan.planning import (
    BLOCKS,
    FEWEST_BLOCKS,
    FEWEST_SUSTAINED,
    ROUND_NS,
    SUSTAINED_NS,
    SUSTAINED_STEPS,
    Plan,
)
from torchrig.plan.sharing import can_share
from torchrig.protocol import RECORDED_CALLS

# Seconds on a 2-core virtual machine, from the rounds of the built-in suites.
_INTERPRETERS = 2.5
_SHORT_CASE = 0.15  # one arm and round: a fork, building, and its blocks
_LARGE_INPUTS = 0.8  # drawing those of a memory-bound operator
_MODEL_BUILD = 0.3
_COMPILE = 20.0  # once; later rounds find it in the cache
_COMPILED_OPEN = 2.0
_RECORDING = 0.05  # one arm of a case: a fork, building, and hashing its outputs
_SHORT_SCREEN = 0.15  # the sustained run of a statement
_USUAL_LOOKS = 3  # those before --budget doubles the rounds
_CUDA_START = 1.0  # assumed, since it has not been measured on a GPU
_GPU_BLOCKS, _ENERGY = 0.2, 0.6  # set by the length of its blocks, and of a reading of its energy


def round_seconds(case: Case, single_steps: int | None = None) -> float:
    """One arm's share of one round. A statement is taken to be short."""
    step = _step_seconds(case)
    blocks = max(FEWEST_BLOCKS * step, min(BLOCKS * step, ROUND_NS / 1e9))
    if single_steps:
        blocks = single_steps * step
    building = _MODEL_BUILD * (case.kind == "model") + _COMPILED_OPEN * _compiles(case)
    building += _LARGE_INPUTS * ("memory-bound" in case.tags)
    return _SHORT_CASE + building + 2 * step + blocks


def _check_seconds(case: Case) -> float:
    """One arm's share of a check in which the hashes agree."""
    building = _MODEL_BUILD * (case.kind == "model") + _COMPILE * _compiles(case)
    return (
        _RECORDING
        + building
        + _LARGE_INPUTS * ("memory-bound" in case.tags)
        + RECORDED_CALLS * _step_seconds(case)
    )


def _once_seconds(plan: Plan, case: Case) -> float:
    """What one arm spends in the first round alone, if its screens see nothing."""
    step, usual = _step_seconds(case), SUSTAINED_NS / 1e9
    sustained = plan.settings.sustain or min(usual, max(_SHORT_SCREEN, SUSTAINED_STEPS * step))
    screen = max(sustained, FEWEST_SUSTAINED * step)
    return _COMPILE * _compiles(case) + screen * plan.screens(case)


def _step_seconds(case: Case) -> float:
    return case.workload.step_seconds * (3 if case.axes.get("pass") == "train" else 1)


def case_seconds(plan: Plan, case: Case) -> float:
    """What a case costs in all its arms, if it leaves at the first look."""
    sides = [case.with_values(arm.params) for arm in plan.arms]
    if not plan.settings.timed:
        return sum(map(_check_seconds, sides))
    each = sum(round_seconds(side, plan.settings.single_steps) for side in sides)
    return sum(_once_seconds(plan, side) for side in sides) + each * plan.rule.looks[0].rounds


def _gpu_seconds(plan: Plan, on_gpus: Mapping[str, int]) -> tuple[float, float]:
    """What GPUs add to every round, and what they add once."""
    each, once = 0.0, _CUDA_START * len(on_gpus)
    for arm in (arm for arm in plan.arms if arm.environment in on_gpus):
        cases = [case.with_values(arm.params) for case in plan.cases]
        shared = [case for case in cases if can_share(case, "cuda") and max(on_gpus.values()) == 1]
        alone = len(cases) - len(shared)
        each += _CUDA_START * (bool(shared) + alone)
        if plan.settings.timed:
            each += _GPU_BLOCKS * len(cases)
            once += _CUDA_START * (alone + sum(map(plan.screens, shared))) + _ENERGY * len(cases)
    return each, once


def estimate(plan: Plan, on_gpus: Mapping[str, int]) -> list[tuple[int, float]]:
    """Rounds and seconds if every case leaves at the first look, and if none leaves early.

    `on_gpus` has the instances of each environment whose target is cuda.
    """
    gpu_each, gpu_once = _gpu_seconds(plan, on_gpus)
    cases = [case.with_values(arm.params) for case in plan.cases for arm in plan.arms]
    if not plan.settings.timed:
        return [(1, _INTERPRETERS + gpu_each + gpu_once + sum(map(_check_seconds, cases)))] * 2
    each = _INTERPRETERS + sum(round_seconds(case, plan.settings.single_steps) for case in cases)
    each, once = each + gpu_each, gpu_once + sum(_once_seconds(plan, case) for case in cases)
    looks, budget = plan.rule.looks[:_USUAL_LOOKS], plan.settings.budget or float("inf")
    return [(look.rounds, min(budget, once + each * look.rounds)) for look in (looks[0], looks[-1])]


def _compiles(case: Case) -> bool:
    return case.axes.get("mode") == "compile"
