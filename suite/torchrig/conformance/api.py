"""One module's names in two arms: what went, what takes other arguments, and what is deprecated."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from torchrig.catalog.conformance import SCHEMAS
from torchrig.conformance.scripts import comments
from torchrig.conformance.search import Found
from torchrig.results.document import Change

Names = Mapping[str, Mapping[str, Any]]

_LISTED = 8
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_ANY_POSITIONAL, _ANY_KEYWORD = "VAR_POSITIONAL", "VAR_KEYWORD"


def compare_api(
    module: str, old: Names, new: Names, labels: list[str], called: Collection[str]
) -> Found:
    """Names that are `called` by cases of their own are only compared for their signatures."""
    found = Found(compared=len(old), reason=f"{labels[0]} has no {module}")
    gone = [name for name in old if name not in new and name not in called]
    gone = [name for name in gone if module == SCHEMAS or name.rpartition(".")[0] not in gone]
    if gone:
        found.changes.append(_gone(module, gone, bool(new), labels))
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in (each for each in old if each in new):
        before, after = old[name], new[name]
        if after["raises"] and not before["raises"]:
            alike["raises", ""] += [name] * (name not in called)
            continue
        if after["deprecated"] and not before["deprecated"] and name not in called:
            alike["deprecated", " ".join(after["deprecated"].split())].append(name)
        if breaks := "; ".join(_breaks(before["parameters"], after["parameters"])):
            alike["signature", breaks].append(name)
    for (what, text), names in (each for each in alike.items() if each[1]):
        if what == "signature":
            found.changes.append(_signature(module, names, text, labels))
            continue
        found.changes.append(_on_call(module, names, new[names[0]], text, labels))
        if what == "deprecated":
            told = f"{_listed(module, names)}: {text}"
            found.warnings.append({"category": "deprecation", "text": told, "during": "step"})
    return found


def _breaks(old: Sequence[Any] | None, new: Sequence[Any] | None) -> Iterator[str]:
    """What a call that worked may stumble on. A new parameter with a default is no such thing."""
    if old is None or new is None:
        return
    now, kinds = {name: (kind, default) for name, kind, default in new}, {e[1] for e in new}
    places = [[name for name, kind, _ in each if kind in _POSITIONAL] for each in (old, new)]
    moved = [e for at, e in enumerate(places[0]) if e in places[1] and places[1].index(e) != at]
    for name, kind, default in (each for each in old if not each[1].startswith("VAR")):
        if name not in now:
            if _ANY_KEYWORD not in kinds and kind != _POSITIONAL[0] and name not in ("self", "cls"):
                yield f"`{name}` is gone"
            continue
        if kind in _POSITIONAL and now[name][0] not in _POSITIONAL:
            yield from [f"`{name}` must be given by keyword"] * (_ANY_POSITIONAL not in kinds)
        elif [name] == moved[:1]:
            yield f"`{name}` has moved" + f", with {len(moved) - 1} more" * (len(moved) > 1)
        if default is not None and now[name][1] is None:
            yield f"`{name}` must be given"
        elif default is not None and not _is_same(default, now[name][1]):
            yield f"the default of `{name}` goes from {default} to {now[name][1]}"
    if not any(kind.startswith("VAR") for _, kind, _ in old):
        for name, kind, default in new:
            is_added = kind == "KEYWORD_ONLY" or name in places[1][len(places[0]) :]
            if default is None and is_added and all(name != each[0] for each in old):
                yield f"the new `{name}` must be given"


def _is_same(old: str, new: str) -> bool:
    """0 and 0.0 are, and so are a list and a tuple. An object was only a mark for no value."""
    if old.startswith("<") and ":" not in old:
        return True
    plain = str.maketrans("[]", "()", ", ")
    return old.removesuffix(".0").translate(plain) == new.removesuffix(".0").translate(plain)


def _listed(module: str, names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
    return f"{module}.{', '.join(names[:_LISTED])}{more}"


def _importing(module: str, *others: str) -> str:
    own = "torch" if module in (SCHEMAS, "torch.Tensor") else module
    return f"import {', '.join([*others, own])}\n"


def _change(text: str, script: str, labels: list[str], seen: tuple[str, str], count: int) -> Change:
    return {
        "aspect": "api",
        "reading": "change",
        "kind": "",
        "dtypes": [],
        "text": text,
        "script": "\n".join([script, *comments(labels, seen)]) + "\n",
        "samples": count,
    }


def _gone(module: str, names: Sequence[str], has_module: bool, labels: list[str]) -> Change:
    if not has_module:
        script = f"{_importing(module)}\nprint('it is there')"
        return _change(f"{module} is gone.", script, labels, ("it is there", "raises"), len(names))
    script = f"""{_importing(module, "operator")}
for name in {list(names)!r}:
    try:
        operator.attrgetter(name)({module})
    except Exception:
        print(name, "is gone")"""
    text = f"{_listed(module, names)} {'is' if len(names) == 1 else 'are'} gone."
    return _change(text, script, labels, ("prints nothing", "prints each name"), len(names))


def _signature(module: str, names: Sequence[str], text: str, labels: list[str]) -> Change:
    name = f"{module}.{names[0]}"
    shown = f"{name}._schema" if module == SCHEMAS else f"inspect.signature({name})"
    script = f"{_importing(module, *['inspect'] * (module != SCHEMAS))}\nprint({shown})"
    told = f"In {_listed(module, names)}, {text}."
    return _change(told, script, labels, ("the old signature", text), len(names))


def _on_call(
    module: str, names: Sequence[str], entry: Mapping[str, Any], warning: str, labels: list[str]
) -> Change:
    """Neither the warning nor the error depends on the arguments, so the script gives None."""
    needed = [each for each in entry["parameters"] or () if each[2] is None]
    words = ["None" if e[1] in _POSITIONAL else f"{e[0]}=None" for e in needed if "VAR" not in e[1]]
    script = f"""{_importing(module, "warnings")}
warnings.simplefilter("always")
try:
    {module}.{names[0]}({", ".join(words)})
except Exception as error:
    print(repr(error))"""
    listed, many = _listed(module, names), len(names) > 1
    if not warning:
        text = f"{listed} now only {'raise' if many else 'raises'}."
        return _change(text, script, labels, ("it reads its arguments", "raises"), len(names))
    text = f"{listed} {'are' if many else 'is'} newly deprecated: {warning}"
    change = _change(text, script, labels, ("no such warning", warning), len(names))
    return {**change, "aspect": "warning", "reading": "warning"}
