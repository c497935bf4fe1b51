"""What a unit or a metric's name says about scale and direction."""

import re
from typing import Literal

from torchrig.results.document import TIME

Better = Literal["lower", "higher"]

NANOSECONDS = {
    spelling: scale
    for scale, spellings in {
        1: "ns nsec nanosecond",
        10**3: "us \u03bcs usec microsecond",
        10**6: "ms msec millisecond",
        10**9: "s sec second",
        60 * 10**9: "min minute",
        3600 * 10**9: "h hr hour",
    }.items()
    for word in spellings.split()
    for spelling in (word, f"{word}s")
    if spelling == word or len(word) > 2
}

_PER_STEP = re.compile(r"\s*(/|\bper\b)\s*(it|iter|iteration|op|step|call|loop|run)$")
_PER = re.compile(r"(.*?)\s*(?:/|\bper\b)\s*(\w+)")
_BYTES = re.compile(r"[kmgt]i?b|b|(kilo|mega|giga|kibi|mebi|gibi)?bytes?")
_RATE = re.compile(r"[kmgt]?(hz|flops|bps)|fps|qps|rps")
_SUFFIX = re.compile(r"(.+?)[ _-]*(?:\(([^()]+)\)|[ _-]([a-z]+))", re.IGNORECASE)

# A name's last word is what it measures: "memory bandwidth" is a bandwidth. These aren't that word.
_STATISTIC = re.compile(r"avg|average|mean|median|min|max|peak|total|count|usage|used|p\d+")
_LOWER = re.compile(
    r"latency|latencies|time|duration|ttfb|memory|[cg]?mem|memleak|instructions?|cycles|breaks"
)
_HIGHER = re.compile(r"throughputs?|bandwidth|speedup|accuracy|correctness|[kmgt]flops|fps|qps")


def nanoseconds(unit: str) -> int | None:
    """How many are in `unit`, if it is a time, or a time for each step."""
    return NANOSECONDS.get(_PER_STEP.sub("", unit.casefold().strip()))


def is_rate(unit: str) -> bool:
    unit = unit.casefold().strip()
    per = _PER.fullmatch(unit)
    return bool(
        _RATE.fullmatch(unit) or (per and per[2] in NANOSECONDS and not nanoseconds(per[1]))
    )


def name_and_unit(name: str) -> tuple[str, str]:
    """Take a unit off the end of a name such as `latency_ms` or `throughput (samples/s)`."""
    if rate := re.fullmatch(r".+[ _-]per[ _-](s|sec|second)", name, re.IGNORECASE):
        return name, re.sub("[_-]", " ", rate[0])
    if match := _SUFFIX.fullmatch(name):
        stem, bracketed, word = match.groups()
        unit = bracketed or word
        # After "latency", "min" is a statistic; after "per", a unit of time is no scale.
        unclear = unit.lower() in ("min", "h", "b") or re.search(r"(^|[ _-])per$", stem.lower())
        if not unclear and (nanoseconds(unit) or is_rate(unit) or _BYTES.fullmatch(unit.lower())):
            return stem, unit
    return name, ""


def direction(name: str, unit: str) -> Better | None:
    """None where neither says."""
    if nanoseconds(unit):
        return "lower"
    if is_rate(unit):
        return "higher"
    name = name.lower().partition(" (")[0]
    words = [w for w in re.findall(r"[a-z0-9]+", name) if not _STATISTIC.fullmatch(w)]
    if words and (_HIGHER.fullmatch(words[-1]) or words[-2:] == ["compression", "ratio"]):
        return "higher"
    if (words and _LOWER.fullmatch(words[-1])) or _BYTES.fullmatch(unit.lower()):
        return "lower"
    return None


def stated_direction(text: str) -> Better | None:
    """From a name such as `customBiggerIsBetter.json`."""
    match = re.search(r"(smaller|lower|bigger|higher)[ _-]?is[ _-]?better", text.lower())
    if not match:
        return None
    return "lower" if match[1] in ("smaller", "lower") else "higher"


def metric_name(name: str, unit: str) -> str:
    """Our `time` is a step's time in a known unit. Any other figure must not take that name."""
    if name.lower() in ("time", "latency", "latencies") and nanoseconds(unit):
        return TIME
    return f"{TIME} ({unit or 'no unit'})" if name == TIME else name
