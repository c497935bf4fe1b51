"""How a machine is divided into lanes, which measure different cases at the same time."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torchrig.errors import InputError
from torchrig.plan.planning import Plan
from torchrig.protocol import Description, Lane, Processor

MOST_LANES = 16  # by default; the host needs up to a twentieth of a core for each
_ALL_USED_UP_TO = 4  # cores; a larger machine keeps its first for the host and for interrupts
_ARM_BYTES = 1 << 30  # of free memory for each arm in a lane
_CORES_FOR_A_GPU = 2  # one launches kernels, and one runs backward passes


@dataclass(frozen=True)
class Layout:
    """At most `count` lanes, on the CPUs of these `nodes` and on these `gpus`.

    Together they may keep as many cores busy as the `quota` says.
    """

    count: int = 1
    nodes: tuple[tuple[int, ...], ...] = ()
    gpus: tuple[str, ...] = ()
    quota: float = math.inf

    def lanes(self, threads: float) -> list[Lane]:
        """For cases that need so many cores, or none if they need the whole machine."""
        if threads == math.inf:
            return []
        sets = self._core_sets(int(threads)) if threads else [[]] * self.count
        # The other GPUs stay visible, so that a case finds as many in every lane.
        turned = [[*self.gpus[index:], *self.gpus[:index]] for index in range(len(sets))]
        lanes = [Lane(cores=cores, gpus=gpus) for cores, gpus in zip(sets, turned, strict=True)]
        return lanes if len(lanes) > 1 else []

    def _core_sets(self, width: int) -> list[list[int]]:
        """Each lies in one node. They are spread over the nodes, and over each node's caches."""
        by_node = [
            [list(node[start : start + width]) for start in range(0, len(node) - width + 1, width)]
            for node in self.nodes
        ]
        count = int(min(self.count, self.quota / width))
        dealt = sorted(
            (rank, node) for node, sets in enumerate(by_node) for rank in range(len(sets))
        )
        shares = Counter(node for _, node in dealt[:count])
        return [
            by_node[node][place * len(by_node[node]) // share]
            for node, share in shares.items()
            for place in range(share)
        ]


def layout_for(plan: Plan, probes: Mapping[str, Description]) -> Layout:
    asked, first = plan.settings.lanes, next(iter(probes.values()))
    if asked == 1:
        return Layout()
    if obstacle := _obstacle(list(probes.values())):
        if asked:
            raise InputError(f"--lanes {asked} can't be used here: {obstacle}.")
        return Layout()
    processors = first["processors"]
    gpus = next((tuple(each["gpus"]) for each in probes.values() if each["gpus"]), ())
    quota = min(each["hardware"].get("cpu_quota", math.inf) for each in probes.values())
    cores = list({each["core"]: each for each in reversed(processors)}.values())[::-1]
    if asked:
        most, what = (len(gpus), "GPUs") if gpus else (len(processors), "CPUs")
        if asked > most:
            raise InputError(f"--lanes {asked} needs as many {what}, and there are {most} to use.")
        chosen = _spared(cores, asked) if asked <= len(cores) else processors
        return Layout(asked, _by_node(chosen), gpus)
    chosen = _spared(cores, _ALL_USED_UP_TO)
    limits = [usual_lanes(plan, len(cores)), quota]
    limits += [len(gpus), min(len(cores), quota) / _CORES_FOR_A_GPU] if gpus else []
    if free := min(each["available_memory"] for each in probes.values()):
        limits.append(free / _ARM_BYTES / len(plan.arms))
    return Layout(max(1, int(min(limits))), _by_node(chosen), gpus, quota)


def usual_lanes(plan: Plan, cores: int) -> int:
    """Neighbours lengthen times. That cancels in a ratio, and not where the time is the point."""
    if len(plan.arms) == 1 or plan.settings.fixes_timing:
        return 1
    return min(MOST_LANES, cores - (cores > _ALL_USED_UP_TO))


def _obstacle(probes: Sequence[Description]) -> str | None:
    on_gpus = [each for each in probes if each["target"] == "cuda"]
    if any(each["exclusive"] or each["target"] not in ("cpu", "cuda") for each in probes):
        return "a case needs its devices to itself"
    if not all(each["hardware"].get("os", "").startswith("Linux") for each in probes):
        return "only Linux can keep a process on its cores"
    if any(each[key] != probes[0][key] for each in probes for key in ("host", "processors")):
        return "the environments have different CPUs"
    if not all(each["gpus"] for each in on_gpus):
        return "the GPUs must be whole, of one kind, free, and readable through nvidia-ml-py"
    if any(each["gpus"] != on_gpus[0]["gpus"] for each in on_gpus):
        return "the environments have different GPUs"
    return None


def _spared(cores: list[Processor], needed: int) -> list[Processor]:
    return cores[1:] if len(cores) > needed else cores


def _by_node(processors: Sequence[Processor]) -> tuple[tuple[int, ...], ...]:
    nodes = sorted({each["node"] for each in processors})
    return tuple(
        tuple(sorted(each["cpu"] for each in processors if each["node"] == node)) for node in nodes
    )
