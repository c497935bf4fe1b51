"""The values of `--slurm` and `--shard`."""

import math
import re
from typing import TYPE_CHECKING

import click

from torchrig.cli.values import duration
from torchrig.errors import InputError, unknown

if TYPE_CHECKING:
    from torchrig.measure.slurm import Cluster

_COUNTS = {"shards": (1, 1), "retries": (2, 0)}  # the default, and the least
_SBATCH = (
    *("partition", "account", "qos", "reservation", "constraint", "nodelist", "exclude"),
    *("cpus-per-task", "mem", "gres", "gpus-per-node", "time", "exclusive"),
)


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"'{text}' is not a shard such as 1/4. They count from 1.")
    return int(match[1]), int(match[2])


def cluster(text: str) -> "Cluster":
    from torchrig.measure.slurm import Cluster

    given = _pairs(text)
    counts = {}
    for key, (default, least) in _COUNTS.items():
        value = given.pop(key, str(default))
        if not re.fullmatch(r"[0-9]{1,6}", value) or int(value) < least:
            raise InputError(f"--slurm: {key} must be a whole number from {least}, not '{value}'.")
        counts[key] = int(value)
    exclusive = given.pop("exclusive", "true").lower()
    if exclusive not in ("true", "false"):
        raise InputError(f"--slurm: exclusive must be true or false, not '{exclusive}'.")
    options: dict[str, str | int | bool] = dict(given)
    if exclusive == "true":
        options["exclusive"] = True
    if given.get("time", "").isdecimal():
        raise InputError("--slurm: time needs a unit, as in 90m: Slurm reads a number as minutes.")
    if "time" in given and not re.fullmatch(r"[0-9:-]+", given["time"]):
        options["time"] = math.ceil(duration(given["time"]) / 60)
    return Cluster(counts["shards"], counts["retries"], options)


def _pairs(text: str) -> dict[str, str]:
    """As after -e, a comma separates only before KEY=, so `partition=a,b` stays whole."""
    given: dict[str, str] = {}
    for pair in re.split(r"\s*,\s*(?=[\w-]+=)", text.strip()):
        name, _, value = pair.partition("=")
        key = name.lower().replace("_", "-")
        if key not in (*_COUNTS, *_SBATCH):
            raise unknown("key of --slurm", name, [*_COUNTS, *_SBATCH])
        if key in given:
            raise InputError(f"--slurm sets '{key}' twice.")
        if not value or not value.isprintable():
            raise InputError(f"The key '{key}' of --slurm needs a value of printable text.")
        given[key] = value
    return given
