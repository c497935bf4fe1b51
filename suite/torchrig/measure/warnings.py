"""Warnings that travel with the result: reasons to doubt a number, each with a remedy."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median

from torchrig.measure.run_state import ArmRecord
from torchrig.metrics.peak_memory import PEAK_DEVICE_MEMORY
from torchrig.metrics.registry import screened_metrics
from torchrig.plan.cases import Case
from torchrig.protocol import Description
from torchrig.results.document import RunRound, step_times

_SKEW = 1.25  # mean over median
_FAULT_NS = 500  # roughly what one page fault costs
_FAULT_SHARE = 0.02  # of a step's time; less can't move a verdict
_BUSY_SHARE = 0.25  # of the cores
_LAUNCH_BOUND_PERCENT = 50  # of a step's time in kernels; with less, the gaps are most of it


def case_warnings(case: Case) -> Iterator[str]:
    if case.kind == "statement" and all(map(_imports, ast.parse(case.definition["stmt"]).body)):
        yield (
            "Python imports a module only once, so the step's time is that of looking it up. "
            "The import itself is in the import time for torch, and in the first call for the rest."
        )


def _imports(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Call):
        return ast.unparse(node.value.func).endswith(("__import__", "import_module"))
    return isinstance(node, ast.Import | ast.ImportFrom)


def arm_warnings(label: str, arm: ArmRecord) -> Iterator[str]:
    if arm.eager_unchecked and not arm.failure:
        yield f"Its outputs in {label} were not compared with eager's: {arm.eager_unchecked}."
    if arm.inspection is None or arm.failure:
        return
    if failure := arm.sample_failure:
        yield f"Its memory was not measured in {label}, but its time stands: {failure['reason']}"
    if arm.cost_failure:
        name, failure = arm.cost_failure
        title = next(each.title for each in screened_metrics() if each.name == name)
        yield (
            f"Its {title} was not measured in {label}, but its time stands: "
            f"{failure['reason']}. If it can't run for long, add --sustain 0."
        )
    if arm.screens and arm.inspection["instances"] > 1:
        yield "Several instances make no sustained run, so stalls and leaks were not looked for."
    if arm.graphs and (late := arm.graphs["graphs"] - arm.inspection["graphs"]["graphs"]):
        yield (
            f"It compiled {late} more graph{'s' * (late > 1)} in {label} after its first steps. "
            "To see why it recompiles, run it with TORCH_LOGS=recompiles."
        )
    if arm.inspection.get("waits"):
        yield f"In {label} it leaves work to other threads or processes. Its time includes that."
    if not arm.inspection.get("finite", True):  # an earlier release's journal does not say
        yield "The output holds NaN or infinity, which can be faster or slower than real values."
    if arm.inspection["drifts"]:
        yield "The step changes its inputs, so later steps may do other work. Work on a copy."
    if arm.inspection["threads"] != arm.inspection["threads_asked"]:
        yield (
            f"It ran with {arm.inspection['threads']} threads, not the "
            f"{arm.inspection['threads_asked']} asked for. Set threads with --threads."
        )
    readings = [each for block in arm.readings for each in block]
    if reasons := sorted({reason for each in readings for reason in each.get("throttled", ())}):
        yield (
            f"The GPU was throttled by {' and '.join(reasons)}. "
            "Lock its clocks lower (nvidia-smi -lgc), or cool it."
        )
    if any("other_gpus" in each for each in readings):
        yield (
            f"It uses a further GPU in {label}. Its time includes the wait for that one, but its "
            "device memory, energy and clocks are those of its own GPU alone."
        )
    elif not any(arm.samples.get(PEAK_DEVICE_MEMORY.name, [1])):
        yield (
            f"It has no tensor on the GPU in {label}, so this may be a time of the CPU. "
            "Make its tensors with device=device."
        )
    elif arm.inspection.get("costs", {}).get("gpu_busy", 100) < _LAUNCH_BOUND_PERCENT:
        yield (
            "The step is bound by launches: the GPU mostly waits for the host, so the time says "
            "little about its kernels. Use larger sizes, or timing=graph."
        )
    if any("uses_gpu" in each for each in readings):
        yield (
            f"It uses a GPU, but the target of {label} is cpu. Its time includes the wait for the "
            "GPU. To record the GPU, its memory and its settings too, add target=cuda to -e."
        )
    if any(each.get("processes", 0) > each["resident"] for each in readings):
        yield "Other processes were using the GPU. Choose a free one with the key gpus."
    # The worst round is left out, or one pause of the machine would be enough.
    skews = sorted(fmean(times) / median(times) for times in map(step_times, arm.rounds))[:-1]
    if skews and fmean(skews) > _SKEW:
        yield (
            "The mean time is over 25% above the median that is reported: "
            "some steps are much slower than the rest, or the machine is busy."
        )


def pair_warnings(baseline: ArmRecord, candidate: ArmRecord) -> Iterator[str]:
    if not baseline.rounds or not candidate.rounds:
        return
    fewer, more = sorted(map(_faults_per_step, (baseline, candidate)))
    slower = max(baseline.step_ns or 0, candidate.step_ns or 0)
    if more > 2 * fewer and (more - fewer) * _FAULT_NS > _FAULT_SHARE * slower:
        yield (
            f"The arms differ in page faults ({fewer:.0f} and {more:.0f} a step), so the "
            "allocator may explain a change. To hold it still, set `allocator: fixed` in a suite."
        )


def run_warnings(
    probes: Mapping[str, Description], rounds: Sequence[RunRound], most_threads: int
) -> Iterator[str]:
    for label, probe in probes.items():
        yield from (f"{label}: {text}" for text in probe["warnings"])
    hardware = [probe["hardware"] for probe in probes.values()]
    cores = min(each["cores"] for each in hardware)
    if most_threads > cores:
        yield (
            f"{most_threads} threads were asked for and there are {cores} cores: "
            "those cases time the contention. Lower --threads."
        )
    quota = min(each.get("cpu_quota", cores) for each in hardware)
    if quota < min(most_threads, cores):
        yield f"A CPU quota of {quota:g} cores throttles the cases. Use a cpuset instead."
    others = [each["other_cpu"] for each in rounds if each["other_cpu"] is not None]
    if shared := sum("other_runs" in each for each in rounds):
        yield (
            f"The machine is shared: another torchrig was measuring in {shared} of {len(rounds)} "
            "rounds, perhaps on the same cores. Ratios allow for that, but times may be too long."
        )
    elif others and fmean(others) > _BUSY_SHARE * cores:
        yield (
            f"The machine is shared: other processes kept {fmean(others):.1f} of {cores} cores "
            "busy. Ratios allow for that, but times may be too long."
        )
    if len({probe["host"] for probe in probes.values()}) > 1:
        yield "The arms ran on different machines, so taking turns does not cancel their drift."


def _faults_per_step(arm: ArmRecord) -> float:
    return fmean(r.get("page_faults", 0) / r["steps"] / len(r["blocks_ns"]) for r in arm.rounds)
