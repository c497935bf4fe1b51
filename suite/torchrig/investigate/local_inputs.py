"""What a result names by its hash and can't rebuild, found among what the user supplies."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from torchrig.environments import wheels
from torchrig.environments.building import build_all
from torchrig.environments.context import BuildContext
from torchrig.environments.folders import folder_hash
from torchrig.environments.projects.given_packages import wheel_of_given
from torchrig.environments.spec_syntax import ParsedSpec, parse_spec
from torchrig.environments.specs import resolve
from torchrig.errors import InputError
from torchrig.hashing import fingerprint
from torchrig.measure.pool import WorkerPool
from torchrig.plan.inputs import input_names
from torchrig.plan.planning import Plan
from torchrig.results.document import Environment, RunPlan

_SENT_FILE = re.compile(r"([0-9a-f]{16})-[^/\0]+")  # a model's weights, or an image
_INTERPRETER = re.compile(r"python:|image:|current(,|$)")


@dataclass(frozen=True)
class Need:
    """`hash` may be the start of one. `usual` is where it was, and is tried if none is supplied."""

    kind: Literal["wheel", "folder", "file", "interpreter"]
    name: str
    hash: str
    usual: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r} (hash {self.hash or 'not recorded'})"


def wheels_of(environment: Environment, context: BuildContext) -> list[Need]:
    return [
        Need("wheel", name, digest, _if_there(context.cache / "wheels" / digest / name))
        for each in environment.get("artifacts", ())
        for name, digest in [(each["name"], each["sha256"])]
    ]


def interpreter_of(environment: Environment) -> Need | None:
    if "lock" in environment:
        return None
    spec = parse_spec(environment.get("spec") or "?")
    kind, _, path = spec.source.partition(":")
    there = _INTERPRETER.match(spec.source) and (kind != "python" or os.path.exists(path))
    usual = ParsedSpec(spec.source, {k: v for k, v in spec.keys.items() if k == "python"})
    return Need(
        "interpreter", environment["label"], _software(environment), str(usual) if there else None
    )


def folder_of(environments: Sequence[Environment], plan: RunPlan) -> Need | None:
    flags = plan.get("flags", [])
    path = dict(zip(flags[::2], flags[1::2], strict=False)).get("--files")
    recorded = next((each["files"] for each in environments if "files" in each), None)
    if recorded:
        return Need("folder", recorded["name"], recorded["sha256"], _if_there(path))
    return Need("folder", Path(path).name, "", _if_there(path)) if path else None


def files_of(plan: Plan, bundled: Path) -> list[Need]:
    """Those that the host sent to the environments. `bundled` is where our own are."""
    return [
        Need("file", name, found[1], _if_there(bundled / name.partition("-")[2]))
        for name in input_names(plan.cases)
        if (found := _SENT_FILE.fullmatch(name))
    ]


def gather(
    needs: Sequence[Need],
    supplied: Sequence[str],
    context: BuildContext,
    also_used: Sequence[str] = (),
) -> dict[Need, str]:
    """Where each one is. Anything supplied must match, so that a wrong file can't go unnoticed.

    The folders that are `also_used` have matched something else.
    """
    places: dict[Need, str] = {}

    def take(text: str, wanted: Sequence[Need]) -> None:
        offers = list(_offers(text, {need.kind for need in wanted}, context))
        matches = {
            need: offer.name
            for need in wanted
            for offer in offers
            if offer.kind == need.kind and offer.hash.startswith(need.hash)
        }
        if not matches and not (text in supplied and os.path.realpath(text) in also_used):
            alike = [need for need in wanted if need.kind in {each.kind for each in offers}]
            has = f"has the hash {offers[0].hash}, which " if offers else ""
            expected = " or ".join(map(str, alike or wanted)) or "anything that the result needs"
            raise InputError(f"{text} {has}does not match {expected}.")
        places.update(matches)

    for text in supplied:
        is_used = os.path.realpath(text) in also_used
        take(
            text, [need for need in needs if not (is_used and need.kind == "wheel" and need.usual)]
        )
    if absent := [need for need in needs if need not in places and not need.usual]:
        raise InputError(
            f"This can't be rebuilt: {', '.join(map(str, absent))}. "
            "Give it with --supply PATH, --supply python:PATH or --supply image:REF."
        )
    for need in needs:
        if need not in places:
            take(str(need.usual), [need])
    return places


def _offers(text: str, kinds: set[str], context: BuildContext) -> Iterator[Need]:
    """All that `text` might be meant as. An offer's name is its place."""
    if _INTERPRETER.match(text):
        with WorkerPool(build_all(resolve([text], (), {}), context), seed=0) as pool:
            (probe,) = pool.probes.values()
        yield Need("interpreter", text, _software(probe))
        return
    path = Path(os.path.expanduser(text)).resolve()
    if not path.exists():
        raise InputError(f"There is nothing at '{text}'.")
    is_package = path.name.endswith(".tar.gz") or any(
        (path / name).is_file() for name in ("pyproject.toml", "setup.py")
    )
    if is_package and "wheel" in kinds:
        wheel = wheel_of_given(path, "3", context)
        yield Need("wheel", str(wheel), wheel.parent.name)
    if path.is_dir() and "folder" in kinds:
        yield Need("folder", str(path), folder_hash(path))
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        kind: Literal["wheel", "file"] = "wheel" if file.suffix == ".whl" else "file"
        if kind in kinds and file.is_file():
            yield Need(kind, str(file), wheels.sha256(file))


def _software(found: Mapping[str, Any]) -> str:
    return fingerprint(found.get("python"), found.get("torch"), found["packages"])


def _if_there(path: str | Path | None) -> str | None:
    return str(path) if path and os.path.exists(path) else None
