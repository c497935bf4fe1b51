"""Which parts of two recordings answer to each other, and what their hashes alone say."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchrig.protocol import Leaf, Recording

_LAYOUT_NOTES = 5


class Place(NamedTuple):
    """`call` counts from 1."""

    call: int
    path: str


def leaf_at(recording: Recording, place: Place) -> Leaf | None:
    call = recording["calls"][place.call - 1]
    found = call["outputs"].get(place.path) or call["changed"].get(place.path)
    return found or recording["before"].get(place.path)


def hash_at(recording: Recording, place: Place) -> str | None:
    leaf = leaf_at(recording, place)
    return leaf["hash"] if leaf else None


def size_of(leaf: Leaf) -> int:
    return math.prod(leaf.get("shape", [0]))


def is_float(leaf: Leaf) -> bool:
    return "quantum" in leaf or any(word in leaf.get("dtype", "") for word in ("float", "complex"))


def is_output(path: str) -> bool:
    """As opposed to state."""
    return bool(re.match(r"output($|[.\[])", path))


def unreadable(recordings: Sequence[Recording], place: Place) -> str | None:
    for leaf in (leaf_at(recording, place) for recording in recordings):
        if leaf and leaf["kind"] == "unreadable":
            return f"{place.path} can't be read: {leaf['text']}"
    return None


def places(baseline: Recording, candidate: Recording) -> Iterator[Place]:
    """All outputs, and the state that both arms have and that a call changed."""
    sides = baseline, candidate
    for number, calls in enumerate(zip(baseline["calls"], candidate["calls"], strict=True), 1):
        for path in calls[0]["outputs"] | calls[1]["outputs"]:
            lacks = [side for side, c in zip(sides, calls, strict=True) if path not in c["outputs"]]
            if not any(side["partial"] for side in lacks):
                yield Place(number, path)
        hidden = {k: v for k, v in baseline["before"].items() if v["kind"] == "unreadable"}
        for path in calls[0]["changed"] | calls[1]["changed"] | hidden:
            leaves = [leaf_at(side, Place(number, path)) for side in sides]
            kinds = {leaf["kind"] for leaf in leaves if leaf}
            # A counter that only one arm keeps, or a cache that only one fills, is its own affair.
            both = path in calls[0]["changed"] and path in calls[1]["changed"]
            is_data = kinds <= {"tensor", "unreadable"} or path.endswith((".grad", ".training"))
            if all(leaves) and (both or is_data):
                yield Place(number, path)


def is_named(path: str, name: str) -> bool:
    """Whether a user's `name` means that path or a container of it. `*` stands for any text."""
    pattern = ".*".join(map(re.escape, name.strip().split("*")))
    return bool(re.match(rf"(output\.?)?{pattern}($|[.\[])", path))


def unequal_inputs(baseline: Recording, candidate: Recording) -> list[str]:
    """The tensors that the two setups left different."""
    theirs = candidate["before"]
    return [
        path
        for path, leaf in baseline["before"].items()
        if leaf["kind"] == "tensor" and path in theirs and theirs[path]["hash"] != leaf["hash"]
    ]


def layout_changes(
    baseline: Recording, candidate: Recording, paths: Sequence[str], strides: bool
) -> list[str]:
    """Outputs that may be equal, but which `view`, a write or `backward` treats otherwise."""
    old, new = (side["calls"][0]["outputs"] for side in (baseline, candidate))
    known = (baseline["before"].keys() | old.keys()) & (candidate["before"].keys() | new.keys())
    notes = []
    for path in (path for path in paths if path in old and path in new):
        before, after = old[path], new[path]
        if "strides" not in before or "strides" not in after or before["shape"] != after["shape"]:
            continue
        if strides and before["strides"] != after["strides"]:
            notes.append(
                f"The strides of {path} were {_strides(before)} and are {_strides(after)}."
            )
        if before.get("requires_grad") != after.get("requires_grad"):
            notes.append(
                f"{path} {'now' if 'requires_grad' in after else 'no longer'} requires a gradient."
            )
        was, now = (
            each["shares"] if each.get("shares") in known else None for each in (before, after)
        )
        if was and "shares" not in after:
            notes.append(f"{path} no longer aliases {was}: it has memory of its own.")
        elif now and "shares" not in before:
            notes.append(f"{path} now aliases {now}: they share memory.")
    more = len(notes) - _LAYOUT_NOTES
    return notes[:_LAYOUT_NOTES] + [f"There are {more:,} more such changes."] * (more > 0)


def _strides(leaf: Leaf) -> str:
    shape = leaf["shape"]
    dense = [math.prod(shape[place + 1 :]) * (length > 1) for place, length in enumerate(shape)]
    return f"{leaf['strides']} ({'' if leaf['strides'] == dense else 'not '}contiguous)"
