"""Locks: hashed requirements files that hold no address."""

import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from torchrig.environments import releases, wheels
from torchrig.environments.recipes import Recipe
from torchrig.environments.secrets import without_credentials
from torchrig.environments.workshop import Workshop
from torchrig.errors import BuildError, InputError
from torchrig.hashing import fingerprint

_STAMP = "# Locked by torchrig from requirements "


@dataclass(frozen=True)
class Lock:
    text: str
    path: Path
    python: str
    wheels: tuple[Path, ...] = ()

    def versions(self, package: str) -> list[str]:
        """More than one where markers choose between them; none for a local wheel."""
        return re.findall(rf"^{re.escape(package)}==(\S+)", self.text, re.MULTILINE)


def lock_for(
    recipe: Recipe,
    workshop: Workshop,
    where: str | None,
    renew: bool = False,
    upgrade: bool = False,
) -> Lock:
    """The lock for uv's platform `where`, or for this machine. It is resolved once and kept.

    `renew` resolves it again, keeping the pins that still fit unless `upgrade` is set.
    """
    python = _python_version(recipe.python)
    local = tuple(wheels.store(each, recipe.python, workshop) for each in recipe.local_packages)
    if recipe.pins is not None:
        path = workshop.folder("locks") / f"{fingerprint(recipe.pins)}.txt"
        with workshop.exclusive(fingerprint(str(path))):
            _save(recipe.pins, path)
        return Lock(recipe.pins, path, python, local)
    wanted = "\n".join([*recipe.requirements, *map(wheels.requirement, local)])
    options = ["--python-version", python]
    stamp = f"{_STAMP}{fingerprint(sorted(recipe.requirements), python)}\n"
    named = recipe.named
    if named and (recipe.requirements, recipe.python, recipe.index, local) == (
        named.requirements, named.python, None, ()
    ):  # fmt: skip
        path = named.lock
        options += ["--universal"]
        if path.exists() and not renew:
            _require_current(path, stamp, recipe)
    else:
        # Some releases have other dependencies in other wheels, which a universal lock gets wrong.
        options += ["--python-platform", where] if where else []
        index = without_credentials(recipe.index or "")
        key = fingerprint(wanted, options, index, where or (sys.platform, platform.machine()))
        path = workshop.folder("locks") / f"{key}.txt"
    with workshop.exclusive(fingerprint(str(path))):
        if renew or not path.exists():
            workshop.say(f"Locking {recipe.label}.")
            earlier = [each for each in (path, named and named.lock) if each and each.exists()]
            pins = earlier[0].read_text() if earlier and not upgrade else ""
            _save(stamp + _compile(wanted, pins, options, recipe, workshop), path)
    return Lock(_pins(path), path, python, local)


def install(lock: Lock, recipe: Recipe, workshop: Workshop, *options: str | Path) -> None:
    with workshop.context(fingerprint(*map(str, options))) as scratch:
        file = scratch / "lock.txt"
        file.write_text(wheels.restore_location(lock.text, workshop))
        if workshop.frugal and not workshop.offline:
            options = (*options, "--cache-dir", scratch / "uv")
        workshop.uv(
            f"install {recipe.label}",
            *("pip", "install", "--require-hashes", "--no-deps", "--requirements", file, *options),
            variables=_index(recipe),
        )


def _index(recipe: Recipe) -> dict[str, str]:
    """In a variable, since any user of the machine can read a command line."""
    return {"UV_INDEX": recipe.index} if recipe.index else {}


def _compile(wanted: str, pins: str, options: list[str], recipe: Recipe, workshop: Workshop) -> str:
    with TemporaryDirectory() as scratch:
        source, output = Path(scratch) / "in.txt", Path(scratch) / "out.txt"
        source.write_text(wanted)
        output.write_text(wheels.restore_location(pins, workshop))
        try:
            workshop.uv(
                f"lock {recipe.label}",
                *("pip", "compile", source, "--output-file", output, "--generate-hashes"),
                *("--no-header", "--no-annotate", "--python", sys.executable, *options),
                variables=_index(recipe),
            )
        except BuildError as error:
            if "No solution found" not in str(error) or workshop.offline:
                raise
            absent = f"no version of torch=={recipe.release}" in " ".join(str(error).split())
            if (
                absent
                and recipe.release
                and not recipe.index
                and recipe.release not in releases.KNOWN
            ):
                raise releases.unknown_release(recipe.release) from error
            raise InputError(str(error)) from error
        return wheels.hide_location(output.read_text(), workshop)


def _save(text: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(path.name + ".partial")
        partial.write_text(text)
        partial.replace(path)
    except OSError as error:
        raise BuildError(f"Can't write {path}: {error.strerror}.") from error


def _pins(path: Path) -> str:
    return re.sub(r"(?m)^#.*\n", "", path.read_text())


def _require_current(path: Path, stamp: str, recipe: Recipe) -> None:
    """An edited environments file must not be measured with yesterday's packages."""
    if stamp not in path.read_text():
        raise InputError(
            f"{path} was not made from the requirements and Python that {recipe.label} has now. "
            "Renew it with `torchrig lock`."
        )


def _python_version(python: str) -> str:
    if not Path(python).is_absolute():
        return python
    code = "import sys; print('%d.%d' % sys.version_info[:2])"
    done = subprocess.run([python, "-c", code], capture_output=True, text=True)
    if done.returncode or not re.fullmatch(r"3\.\d+\s*", done.stdout):
        raise InputError(f"{python} does not run as Python 3. {done.stderr.strip()}")
    return done.stdout.strip()
