"""A user's Python file and the modules beside it that it imports, read and never run."""

import ast
import sys
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchrig.errors import InputError

MAX_BYTES = 8_000_000
# A checkout of PyTorch has folders with these names, and they are not what is meant.
_NEVER_SIBLINGS = {
    "torch",
    "torchvision",
    "torchrig",
    "operator_benchmark",
    *sys.stdlib_module_names,
}


@dataclass(frozen=True)
class Script:
    """Files go by the path that an import spells, such as pt/configs.py. `file` is run."""

    file: str
    paths: dict[str, Path]
    sources: dict[str, str]


def read_script(path: Path) -> Script:
    folder = path.resolve().parent
    roots = [folder]
    while (roots[-1] / "__init__.py").is_file() and roots[-1].name.isidentifier():
        roots.append(roots[-1].parent)
    # Only its own package joins the name, which is then the same wherever the package lies.
    file = f"{folder.name}/{path.name}" if len(roots) > 1 else path.name
    roots += [folder.parent, Path.cwd()]
    script, waiting, size = Script(file, {}, {}), [(file, path)], 0
    while waiting:
        name, found = waiting.pop()
        if name in script.paths:
            continue
        text = _text(found, MAX_BYTES - size)
        script.paths[name], script.sources[name], size = found, text, size + len(text)
        for module in _imports(text, name):
            waiting += _files_of(module, roots)
    return script


def _text(path: Path, room: int) -> str:
    try:
        with tokenize.open(path) as file:
            text = file.read(room + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    except (SyntaxError, UnicodeError) as error:
        raise InputError(f"Can't read {path}: {error}. Save it as UTF-8.") from error
    if len(text) > room:
        raise InputError(f"With {path}, a file and its imports pass {MAX_BYTES // 10**6} MB.")
    return text


def _imports(text: str, name: str) -> Iterator[list[str]]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return  # the environment's own Python judges it, and may be newer than this one
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = name.split("/")[: -node.level] if node.level else []
            module = [*package, *(node.module.split(".") if node.module else [])]
            yield from ([*module, alias.name] for alias in node.names)


def _files_of(module: list[str], roots: list[Path]) -> list[tuple[str, Path]]:
    """Those of the module and of its packages, from the first root that has any."""
    if module[0] in _NEVER_SIBLINGS:
        return []
    stems = ["/".join(module[:length]) for length in range(1, len(module) + 1)]
    names = [name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py")]
    for root in roots:
        if found := [(name, root / name) for name in names if (root / name).is_file()]:
            return found
    return []
