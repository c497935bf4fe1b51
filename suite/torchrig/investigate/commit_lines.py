"""Lines over commits: first along a branch, then through the branch that a merge brought in."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from torchrig.environments.context import BuildContext
from torchrig.environments.moves import moves, packages_in
from torchrig.environments.pins import COMPANIONS
from torchrig.environments.projects import git
from torchrig.environments.projects.copies import is_modified
from torchrig.environments.spec_syntax import parse_spec
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import BuildError, InputError
from torchrig.investigate.lines import Line, Place
from torchrig.investigate.package_lines import package_line

UNCOMMITTED = "uncommitted"
_SHORT = 10


def differ_in_revision(good: EnvironmentSpec, bad: EnvironmentSpec) -> bool:
    one, other = good.project, bad.project
    if not (one and other and one.top) or (one.folder, one.file) != (other.folder, other.file):
        return False
    return one.commit != other.commit


def commit_line(good: EnvironmentSpec, bad: EnvironmentSpec, context: BuildContext) -> Line:
    """The commits between get the keys of the good end."""
    assert good.project is not None
    assert good.project.top is not None
    history = _History(good.project.top, good, good.python != bad.python, context)
    (first, start), (last, end) = history.end(good), history.end(bad)
    commits = history.path(start, end)
    places = [history.place(each) for each in commits]
    if first.name == UNCOMMITTED:
        places.insert(0, first)
    else:
        places[0] = first
    is_alike = _keys(good) == _keys(bad)
    if last.name != UNCOMMITTED and is_alike and len(places) > 1:
        places[-1] = last
    else:
        places.append(last if last.name == UNCOMMITTED else Place(bad, bad.label))

    def finer(at: int) -> Line | None:
        if at == len(places) - 1 and not is_alike:
            return package_line(places[at - 1].spec, places[at].spec, context)
        return history.merged(places[at - 1], places[at])

    return Line(places, "commits", finer, history.remarks(places))


def _keys(spec: EnvironmentSpec) -> str:
    parsed = parse_spec(spec.text)
    keys = {key: value for key, value in sorted(parsed.keys.items()) if key not in ("rev", "label")}
    return str(replace(parsed, source="", keys=keys))


class _History:
    def __init__(
        self, top: Path, like: EnvironmentSpec, python_changes: bool, context: BuildContext
    ) -> None:
        self._top, self._like, self._context = top, like, context
        self._python_changes = python_changes and "python" not in parse_spec(like.text).keys
        self._subjects: dict[str, str] = {}

    def end(self, spec: EnvironmentSpec) -> tuple[Place, str]:
        """With it, its commit or that which its edits are on."""
        assert spec.project is not None
        commit = spec.project.commit or git.commit_of(self._top, "HEAD")
        if not spec.project.commit and is_modified(spec.project, self._context):
            return Place(replace(spec, label=UNCOMMITTED), UNCOMMITTED, "your edits"), commit
        return Place(replace(spec, label=commit[:_SHORT]), commit, self._subject(commit)), commit

    def place(self, commit: str) -> Place:
        assert self._like.project is not None
        project, parsed = (
            replace(self._like.project, commit=commit, locked={}),
            parse_spec(self._like.text),
        )
        keys = {key: value for key, value in parsed.keys.items() if key != "label"} | {
            "rev": commit
        }
        spec = replace(
            self._like,
            label=commit[:_SHORT],
            text=str(replace(parsed, keys=keys)),
            project=project,
            python=project.python() if self._python_changes else self._like.python,
        )
        return Place(spec, commit, self._subject(commit))

    def path(self, start: str, end: str) -> list[str]:
        """By first parents where it can. Between two branches it goes through their fork."""
        try:
            fork = git.git(self._top, "merge-base", start, end)
        except BuildError as error:
            raise InputError(
                "The two revisions have no history in common. If the clone is shallow, "
                "run `git fetch --unshallow`."
            ) from error
        if fork == end != start:
            return self.path(end, start)[::-1]
        parents = {}
        log = "log", "--no-show-signature", "--ancestry-path", "--format=%H %P%x09%s"
        for entry in git.names(self._top, *log, f"{fork}..{end}"):
            hashes, _, subject = entry.partition("\t")
            commit, *others = hashes.split()
            parents[commit], self._subjects[commit] = others, subject
        found = [end]
        while found[-1] != fork:
            found.append(
                next(each for each in parents[found[-1]] if each in parents or each == fork)
            )
        return [start] * (start != fork) + found[::-1]

    def merged(self, before: Place, merge: Place) -> Line | None:
        if UNCOMMITTED in (before.name, merge.name):
            return None
        parents = git.git(self._top, "rev-parse", f"{merge.name}^@").split()
        if len(parents) != 2 or before.name not in parents:
            return None
        try:
            inner = self.path(before.name, next(each for each in parents if each != before.name))
        except InputError:
            return None
        places = [before, *map(self.place, inner[1:]), merge]

        def finer(at: int) -> Line | None:
            return self.merged(places[at - 1], places[at]) if at < len(places) - 1 else None

        return Line(places, "commits", finer, self.remarks(places))

    def remarks(self, places: list[Place]) -> Callable[[int], str]:
        def remark(at: int) -> str:
            pair = places[at - 1].name, places[at].name
            if (
                all(each in self._subjects for each in pair)
                and git.git(self._top, "merge-base", *pair) == pair[1]
            ):
                return "That is the older of the two: the commits after it have undone the change."
            found = moves(*(packages_in(places[k].spec, self._context).pins for k in (at - 1, at)))
            told = [str(each) for each in found if not COMPANIONS.fullmatch(each.name)]
            return f"It also changes the packages: {', '.join(told)}." if told else ""

        return remark

    def _subject(self, commit: str) -> str:
        if commit not in self._subjects:
            shown = "log", "-1", "--no-show-signature", "--format=%s", commit
            self._subjects[commit] = git.git(self._top, *shown)
        return self._subjects[commit]
