"""A rough cost for a plan, before anything is built.

Seconds are those of the reference machine, a 2.6 GHz Xeon, fitted to the built-in suites.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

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
from torchrig.plan.preloads import known_imports
from torchrig.plan.sharing import can_share
from torchrig.protocol import DYNAMO, RECORDED_CALLS
from torchrig.stats.verdicts import FIRST_LOOK

LATER_ROUNDS_COST = 2  # times that of a round before the first look, since they get more turns
_INTERPRETER, _DYNAMO = 2.4, 1.8  # to import torch, and its compiler
_REPORTING = 3.0  # the host's own start, and its report
_CHILD = 0.045  # to fork one, make its first call and end it
_SHORT_TURNS = 0.035  # one arm and round, with building the case
_RELAYED_TURNS = 0.08
_LARGE_INPUTS = 0.2  # copying those of a memory-bound operator, and stepping through them
_BUILDS = {"model": 0.3, "benchmark": 0.4, "generation": 3.0}
_COMPILE = 20.0  # once; later rounds find it in the cache
_COMPILED_OPEN = 2.0
_RECORDING = 0.025  # one arm of a case: building, and hashing its outputs
_SAMPLES = 0.4  # one arm of an operator of the suite conformance
_SHORT_SCREEN = 0.15  # the sustained run of a statement
_USUAL_LOOKS = 3  # those before --budget doubles the rounds
_CUDA_START = 1.0  # assumed, since it has not been measured on a GPU
_GPU_BLOCKS, _ENERGY = 0.2, 0.6  # set by the length of its blocks, and of a reading of its energy
_DOUBT = 1.3  # the factor by which the constants and a machine's measured speed may be off


class Machine(NamedTuple):
    """`slowness` is the time that it needs for a second's work of the reference machine."""

    lanes: int
    cores: int
    slowness: float


def later_round_seconds(plan: Plan, case: Case) -> float:
    """What a case costs in all its arms in a later round. A statement is taken to be short."""
    return sum(_round_seconds(plan, side) for side in _sides(plan, case))


def first_round_seconds(plan: Plan, case: Case) -> float:
    """If its outputs agree, and its screens see nothing."""
    sides = _sides(plan, case)
    checks = sum(map(_check_seconds, sides))
    if not plan.settings.timed:
        return checks
    return checks + sum(_round_seconds(plan, side) + _once_seconds(plan, side) for side in sides)


def case_seconds(plan: Plan, case: Case) -> float:
    """What a case costs in all its arms, if it leaves at the first look."""
    later = later_round_seconds(plan, case) * (plan.rule.looks[0].rounds - 1)
    return first_round_seconds(plan, case) + later


def estimate(plan: Plan, on_gpus: Mapping[str, int], machine: Machine) -> list[tuple[int, float]]:
    """Rounds and seconds if every case leaves at the first look, and if none leaves early.

    `on_gpus` has the instances of each environment whose target is cuda.
    """
    lanes = {case.id: _lanes(plan, case, machine) for case in plan.cases}
    first = sum(first_round_seconds(plan, case) / lanes[case.id] for case in plan.cases)
    each = sum(later_round_seconds(plan, case) / lanes[case.id] for case in plan.cases)
    probing, starting = _starting_seconds(plan, machine)
    gpu_each, gpu_once = _gpu_seconds(plan, on_gpus)

    def seconds(rounds: int, doubt: float) -> float:
        dearer = max(0, rounds - FIRST_LOOK) * (LATER_ROUNDS_COST - 1)
        work = _REPORTING + probing + first + starting * rounds + each * (rounds - 1 + dearer)
        total = work * machine.slowness * doubt + gpu_once + gpu_each * rounds
        return min(total, plan.settings.budget or math.inf)

    fewest, *_, most = (look.rounds for look in plan.rule.looks[:_USUAL_LOOKS] * 2)
    return [(fewest, seconds(fewest, 1 / _DOUBT)), (most, seconds(most, _DOUBT))]


def _sides(plan: Plan, case: Case) -> list[Case]:
    return [case.with_values(arm.params) for arm in plan.arms]


def _lanes(plan: Plan, case: Case, machine: Machine) -> int:
    if case.is_launched:
        return 1
    threads = [side.axes["threads"] for side in _sides(plan, case)]
    width = max(each if isinstance(each, int) else machine.cores for each in threads)
    return max(1, min(machine.lanes, machine.cores // width, len(plan.cases)))


def _starting_seconds(plan: Plan, machine: Machine) -> tuple[float, float]:
    """For the interpreters of the probe, where they can't serve a round, and of each round."""
    imports: dict[str, set[str]] = {}
    for case in plan.cases:
        allocator = case.allocator if plan.settings.timed else "stock"
        imports.setdefault(allocator, set()).update(known_imports(case))
    share = max(1, len({arm.environment for arm in plan.arms}) / machine.cores)
    each = sum(_INTERPRETER + _DYNAMO * (DYNAMO in modules) for modules in imports.values())
    return _INTERPRETER * share * ("stock" not in imports), each * share


def _round_seconds(plan: Plan, case: Case) -> float:
    step, single_steps = _step_seconds(case), plan.settings.single_steps
    blocks = max(FEWEST_BLOCKS * step, min(BLOCKS * step, ROUND_NS / 1e9))
    if single_steps:
        blocks = single_steps * step
    turns = _SHORT_TURNS if case.axes["threads"] == 1 else _RELAYED_TURNS
    opening = _CHILD * (not can_share(case, "cpu")) + _COMPILED_OPEN * _compiles(case)
    if case.kind == "generation":
        blocks = step * len(case.definition["prompts"])
    return turns + opening + _building_seconds(case) + 3 * step + blocks


def _building_seconds(case: Case) -> float:
    return _BUILDS.get(case.kind, 0) + _LARGE_INPUTS * ("memory-bound" in case.tags)


def _check_seconds(case: Case) -> float:
    """One arm's share of a check in which the hashes agree."""
    if case.kind == "conformance":
        return _SAMPLES + 2 * _COMPILE * _compiles(case)
    opening = _CHILD * (not can_share(case, "cpu")) + _COMPILE * _compiles(case)
    return _RECORDING + opening + _building_seconds(case) + RECORDED_CALLS * _step_seconds(case)


def _once_seconds(plan: Plan, case: Case) -> float:
    """What one arm spends on its screens, or on a child in which to read its memory."""
    step, usual = _step_seconds(case), SUSTAINED_NS / 1e9
    sustained = plan.settings.sustain or min(usual, max(_SHORT_SCREEN, SUSTAINED_STEPS * step))
    screen = max(sustained, FEWEST_SUSTAINED * step)
    return screen * plan.screens(case) + _CHILD * (case.allocator == "fixed")


def _step_seconds(case: Case) -> float:
    return case.workload.step_seconds * (3 if case.axes.get("pass") == "train" else 1)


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


def _compiles(case: Case) -> bool:
    return case.axes.get("mode") == "compile"
