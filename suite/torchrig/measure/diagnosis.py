"""How fit a machine is for measuring: its noise, and what about it could be changed."""

import math
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

from torchrig.environments.runtimes.apptainer import program as apptainer
from torchrig.environments.runtimes.docker.engine import connect, engine_errors, traits_of
from torchrig.errors import BuildError
from torchrig.metrics.kinds import Stored
from torchrig.metrics.step_time import STEP_TIME
from torchrig.plan.planning import Settings
from torchrig.results.document import Environment, Result
from torchrig.stats.intervals import Sample
from torchrig.stats.verdicts import Rule, plan_looks, smallest_change

TYPICAL_COMPARISONS = 30  # the size of the quick suite, for which the change is stated
_ENVIRONMENT_BYTES = 7e9
_SMALL_MEMORY = 4 << 30  # two interpreters and two copies of a mid-sized model
_BUSY_CORES = 0.25


@dataclass(frozen=True)
class Diagnosis:
    """One with no remedy is good news."""

    check: str
    found: str
    remedy: str | None = None


@dataclass(frozen=True)
class Noise:
    """Fractions, for the median case and for the noisiest."""

    deviation: float
    worst_deviation: float
    smallest_change: float
    worst_smallest_change: float


def noise_of(result: Result) -> Noise:
    """From a run that compared one environment with itself."""
    deviations = [
        Sample.of(STEP_TIME.observations(*map(Stored.of, case["measurements"]))).deviation
        for case in result["cases"]
        if all(each["status"] == "ok" for each in case["measurements"])
    ]
    rule = Rule(Settings.margin, TYPICAL_COMPARISONS, plan_looks())
    typical, worst = median(deviations), max(deviations)
    changes = (math.expm1(smallest_change(each, rule)) for each in (typical, worst))
    return Noise(typical, worst, *changes)


def diagnose(result: Result, noise: Noise, cache: Path) -> list[Diagnosis]:
    hardware = result["hosts"][0]["hardware"]
    return [
        _noise(noise),
        _load(result),
        _governor(hardware),
        *_limits(hardware),
        _disk(cache),
        _engine(result["environments"][0]),
    ]


def _noise(noise: Noise) -> Diagnosis:
    diagnosis = Diagnosis(
        "noise",
        f"Identical environments differ by {noise.deviation:.1%} from round to round "
        f"({noise.worst_deviation:.1%} in the noisiest case). The smallest change that 20 rounds "
        f"of {TYPICAL_COMPARISONS} cases would detect is {noise.smallest_change:.1%} "
        f"({noise.worst_smallest_change:.1%}).",
    )
    if noise.smallest_change <= Settings.margin:
        return diagnosis
    wider = math.ceil(100 * noise.smallest_change)
    return replace(diagnosis, remedy=f"Allow more rounds with --budget, or use --margin {wider}%.")


def _load(result: Result) -> Diagnosis:
    rounds = result["runs"][0]["rounds"]
    others = [each["other_cpu"] for each in rounds if each["other_cpu"] is not None]
    busy = fmean(others) if others else max(0.0, os.getloadavg()[0] - 1)
    remedy = "Stop them while measuring: verdicts hold, but take more rounds."
    found = f"Other processes kept {busy:.2f} cores busy."
    return Diagnosis("load", found, remedy if busy > _BUSY_CORES else None)


def _governor(hardware: Mapping[str, Any]) -> Diagnosis:
    governor = hardware.get("governor")
    if governor is None:
        return Diagnosis("governor", "None is visible, as in most virtual machines.")
    remedy = "Hold the clock still: sudo cpupower frequency-set --governor performance"
    return Diagnosis(
        "governor", f"It is {governor}.", None if governor == "performance" else remedy
    )


def _limits(hardware: Mapping[str, Any]) -> Iterator[Diagnosis]:
    quota, memory = hardware.get("cpu_quota"), hardware.get("memory_limit_bytes")
    if quota is not None and quota < hardware["cores"]:
        yield Diagnosis(
            "cpu limit",
            f"A cgroup quota allows {quota:g} of {hardware['cores']} cores, in bursts.",
            "Lift the quota, or replace it with a cpuset (docker --cpuset-cpus).",
        )
    else:
        yield Diagnosis("cpu limit", f"All {hardware['cores']} usable cores are free of a quota.")
    usable = min(memory or math.inf, hardware["memory_bytes"])
    found = f"{usable / 2**30:.1f} GiB" + (", set by a cgroup." if usable == memory else ".")
    remedy = "Allow 4 GiB or more, or large cases will take turns by round, which is noisier."
    yield Diagnosis("memory", found, remedy if usable < _SMALL_MEMORY else None)


def _disk(cache: Path) -> Diagnosis:
    free = shutil.disk_usage(next(path for path in (cache, *cache.parents) if path.exists())).free
    remedy = "An environment takes up to 7 GB. Run `torchrig clean`, or set --cache-dir."
    found = f"{free / 1e9:.0f} GB are free for the cache."
    return Diagnosis("disk", found, remedy if free < 2 * _ENVIRONMENT_BYTES else None)


def _engine(environment: Environment) -> Diagnosis:
    if environment["runtime"] == "apptainer":
        image = environment["image"]
        base = image.get("base", image["tag"])
        return Diagnosis("engine", f"Apptainer {apptainer.version()} runs containers of {base}.")
    try:
        client = connect()
        with engine_errors("describe itself"):
            traits, version = traits_of(client), client.version()["Version"]
    except BuildError as error:
        step = "Start one or set DOCKER_HOST"
        step += ", or use --runtime apptainer," * apptainer.is_installed()
        remedy = f"{step} to pin system libraries too. Venvs work without."
        return Diagnosis("engine", f"{str(error).rstrip('.')}.", remedy)
    kind = ", without root" if traits.rootless else ""
    return Diagnosis("engine", f"{traits.product} {version} answers{kind}.")
