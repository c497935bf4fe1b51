"""The wheels of a result's projects, built again from their commits where the cache lacks them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchrig.environments import wheels
from torchrig.environments.context import BuildContext
from torchrig.environments.pins import Platform, entries_of, name_of
from torchrig.environments.projects.local_wheels import pin_of
from torchrig.environments.projects.locking import packages_of
from torchrig.environments.spec_syntax import OF_PROJECTS, ParsedSpec, parse_spec
from torchrig.environments.specs import resolve
from torchrig.errors import InputError
from torchrig.investigate.local_inputs import wheels_of
from torchrig.investigate.rebuilding import python_of
from torchrig.results.document import Environment
from torchrig.results.text import visible

_KINDS = ("project", "requirements")


def needed_project(environment: Environment, context: BuildContext) -> str | None:
    """In words, unless the cache has all its wheels."""
    record = environment.get("project")
    if not record or all(need.usual for need in wheels_of(environment, context)):
        return None
    at = f" at commit {record['commit']}" if "commit" in record else " as it was"
    edits = ", with the edits that were not committed" * record.get("modified", False)
    return visible(f"the project of {environment['label']!r}{at}{edits}")


def with_project(
    environment: Environment, supplied: Sequence[str], context: BuildContext
) -> tuple[Environment, list[str]]:
    """With it, the supplied folders that it was found in.

    A commit vouches for its wheels, which need not build to the same bytes. Edits must.
    """
    if not (needed := needed_project(environment, context)):
        return environment, []
    record, python = environment["project"], python_of(environment)
    commit = None if record.get("modified") else record.get("commit")
    recorded = {each["name"]: each["sha256"] for each in environment["artifacts"]}
    for folder, parsed in _candidates(environment, commit, supplied):
        with suppress(InputError):
            (spec,) = resolve(
                [replace(parsed, keys={**parsed.keys, "python": python}).typed()], (), {}
            )
            made = packages_of(spec, Platform(python, None), context, renew=False).wheels()
            if commit or all(recorded.get(w.name, w.parent.name) == w.parent.name for w in made):
                return _with_wheels(environment, made, context), [os.path.realpath(folder)]
    raise InputError(f"This needs {needed}. Start in its folder, or give that with --supply.")


def _candidates(
    environment: Environment, commit: str | None, supplied: Sequence[str]
) -> Iterator[tuple[str, ParsedSpec]]:
    parsed = parse_spec(environment.get("spec") or "?")
    kind, _, typed = parsed.source.partition(":")
    chosen = tuple(each for each in parsed.repeated if each[0] in OF_PROJECTS)
    for folder in filter(os.path.isdir, (*supplied, ".")) if kind in _KINDS else ():
        itself = Path(folder, Path(typed).name if kind == "requirements" else "")
        for path in dict.fromkeys((Path(folder, os.path.expanduser(typed)), itself)):
            yield (
                folder,
                ParsedSpec(f"{kind}:{path}", {"rev": commit} if commit else {}, repeated=chosen),
            )


def _with_wheels(
    environment: Environment, made: Sequence[Path], context: BuildContext
) -> Environment:
    lacking = {_package(need.name) for need in wheels_of(environment, context) if not need.usual}
    new = {_package(each.name): each for each in made if _package(each.name) in lacking}
    entries = (
        wheels.hide_location(pin_of(new[name_of(e)]).entry(), context) if name_of(e) in new else e
        for e in entries_of(environment["lock"])
    )
    artifacts = [e for e in environment["artifacts"] if _package(e["name"]) not in new]
    artifacts += [{"name": each.name, "sha256": each.parent.name} for each in new.values()]
    return {**environment, "lock": "".join(entries), "artifacts": artifacts}


def _package(wheel: str) -> str:
    return name_of(wheel.partition("-")[0])
