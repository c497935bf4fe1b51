"""The source of some of the workloads' functions and of all that they use, to stand alone."""

import ast
from collections.abc import Iterator
from functools import cache

from torchrig.bundled import PACKAGE

_OURS = "torchrig."


class Excerpts:
    """It reads the worker's code as text, since that imports torch."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self._taken: set[tuple[str, str]] = set()

    def replace(self, module: str, name: str, definition: str) -> None:
        """Have that stand for one of ours, before it is taken."""
        if (module, name) not in self._taken:
            self._taken.add((module, name))
            self.definitions.append(definition)

    def take(self, module: str, name: str) -> None:
        """`module` is a dotted name under torchrig. What a name uses comes before it."""
        node = _top_level(module).get(name)
        if node is None or (module, name) in self._taken:
            return
        self._taken.add((module, name))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(_OURS):
            self.take(str(node.module).removeprefix(_OURS), name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self.imports.add(ast.unparse(node))
        else:
            for used in ast.walk(node):
                if isinstance(used, ast.Name):
                    self.take(module, used.id)
            if (text := ast.unparse(node)) not in self.definitions:
                self.definitions.append(text)


def home_of(function: str, *modules: str) -> str | None:
    """The first of `modules` that defines a function."""
    return next((m for m in modules if type(_top_level(m).get(function)) is ast.FunctionDef), None)


def modules_of(package: str) -> list[str]:
    paths = sorted(PACKAGE.joinpath(*package.split(".")).glob("[a-z]*.py"))
    return [f"{package}.{path.stem}" for path in paths]


@cache
def _top_level(module: str) -> dict[str, ast.stmt]:
    tree = ast.parse(PACKAGE.joinpath(*module.split(".")).with_suffix(".py").read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            node.returns = None
            for argument in (*node.args.args, *filter(None, [node.args.vararg, node.args.kwarg])):
                argument.annotation = None
    return {name: each for node in tree.body for name, each in _bound(node)}


def _bound(node: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name, node
    elif isinstance(node, ast.Import):
        yield from ((each.asname or each.name, ast.Import([each])) for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        for each in node.names:
            yield each.asname or each.name, ast.ImportFrom(node.module, [each], 0)
    elif isinstance(node, ast.Assign):
        names = (each for target in node.targets for each in ast.walk(target))
        yield from ((each.id, node) for each in names if isinstance(each, ast.Name))
