"""The files that a program saved, taken apart into leaves as a step's outputs are."""

from __future__ import annotations

import array
import csv
import io
import json
import pickle
import re
import sys
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torchrig.protocol import Leaf
from torchrig.worker.programs.numerals import PLAIN, Number, plain_number, resolutions
from torchrig.worker.recording.leaves import describe
from torchrig.worker.recording.structure import Unreadable, output_leaves
from torchrig.workloads.extras import extra

_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".pth.tar")
_OLD_CHECKPOINT = b"\x80\x02\x8a\x0a"  # how torch.save began a file before it made archives
_FRACTION = re.compile(
    r"(?<![\w.])-?(?:\d+\.\d+(?:[eE][-+]?\d{1,3})?|\d+[eE]-\d{1,3})(?![\w]|\.\d)"
)
_SAFETENSORS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_SAFETENSORS.update(I64="int64", I32="int32", I16="int16", I8="int8", U8="uint8", BOOL="bool")
_SAFETENSORS.update(F8_E4M3="float8_e4m3fn", F8_E5M2="float8_e5m2", C64="complex64")


class _Printed(array.array):  # type: ignore[type-arg]
    """Numbers that were saved as text, which has rounded them by up to `quantum`."""

    quantum = 0.0

    @classmethod
    def of(cls, numbers: Sequence[Number]) -> _Printed:
        made = cls("d", (each.value for each in numbers))
        made.quantum = max(resolutions(numbers), default=0)
        return made


def leaves_of(path: Path, name: str, home: Path, values: Path) -> dict[str, Leaf]:
    """By paths that begin with `name`. The elements go to files in `values`.

    The places of the program's `home` and environment, and torch's version, are no difference.
    """
    own = {
        str(home): "<its folder>",
        sys.executable: "<python>",
        **({sys.prefix: "<its environment>"} if sys.prefix.count("/") > 2 else {}),
        str(torch.__version__): "<torch's version>",
    }

    def neutral(text: str) -> str:
        for part, general in own.items():
            text = text.replace(part, general)
        return text

    try:
        loaded = _load(path, neutral)
    except Exception as error:
        loaded = Unreadable(f"{type(error).__name__} while reading it: {error}".partition("\n")[0])
    leaves = {}
    for key, value in output_leaves(loaded).items():
        leaf = describe(neutral(value) if isinstance(value, str) else value, values)
        if leaf["kind"] == "text" and (text := neutral(leaf["text"])) != leaf["text"]:
            leaf = describe(text, None)
        if isinstance(value, _Printed):
            leaf["resolution"] = value.quantum
        elif isinstance(value, float) and not is_checkpoint(path):
            leaf["resolution"] = resolutions([plain_number(repr(value))])[0]
        leaves[name + key[len("output") :]] = leaf
    return leaves


def is_checkpoint(path: Path) -> bool:
    if path.name.lower().endswith(_CHECKPOINTS):
        return True
    with path.open("rb") as file:
        start = file.read(len(_OLD_CHECKPOINT))
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(each.endswith("/data.pkl") for each in archive.namelist())
    return start == _OLD_CHECKPOINT


def _load(path: Path, neutral: Any) -> Any:
    suffix = path.suffix.lower()
    if is_checkpoint(path):
        return torch.load(path, "cpu", _PICKLE, weights_only=False)
    if suffix in (".pkl", ".pickle"):
        with path.open("rb") as file:
            return _Unpickler(file).load()
    if suffix == ".safetensors":
        return _safetensors(bytearray(path.read_bytes()))
    if suffix in (".npy", ".npz"):
        loaded = extra("numpy").load(path, allow_pickle=True)
        return dict(loaded) if suffix == ".npz" else loaded
    try:
        text = neutral(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        return path.read_bytes()
    with suppress(ValueError, csv.Error):  # it is then compared as the text that it is
        if suffix == ".json":
            return _by_column(json.loads(text))
        if suffix in (".jsonl", ".ndjson"):
            return _by_column([json.loads(line) for line in text.split("\n") if line.strip()])
        if suffix in (".csv", ".tsv"):
            return _table(text)
    return _words_and_numbers(text)


def _words_and_numbers(text: str) -> dict[str, Any]:
    numbers = _Printed.of([plain_number(each) for each in _FRACTION.findall(text)])
    return {"text": _FRACTION.sub("#", text), "numbers": numbers}


def _safetensors(data: bytearray) -> dict[str, Any]:
    start = 8 + int.from_bytes(data[:8], "little")
    header, tensors = json.loads(data[8:start]), {}
    header.pop("__metadata__", None)  # it names the library that wrote the file
    for name, each in sorted(header.items()):
        dtype, (first, last) = getattr(torch, _SAFETENSORS[each["dtype"]]), each["data_offsets"]
        part = data[start + first : start + last]
        flat = torch.frombuffer(part, dtype=dtype) if part else torch.empty(0, dtype=dtype)
        tensors[name] = flat.reshape(each["shape"])
    return tensors


def _by_column(value: Any) -> Any:
    """A list of records becomes a column for each key, and a column of numbers one array."""
    if isinstance(value, dict):
        return {key: _by_column(each) for key, each in value.items()}
    if not isinstance(value, list) or not value:
        return value
    kinds = set(map(type, value))
    if kinds == {dict} and all(each.keys() == value[0].keys() and each for each in value):
        return {key: _by_column([each[key] for each in value]) for key in value[0]}
    if float in kinds and kinds <= {float, int}:
        return _Printed.of([plain_number(repr(each)) for each in value])
    return [_by_column(each) for each in value]


def _table(text: str) -> dict[str, Any]:
    separator = max(",;\t", key=text.count)
    rows = [row for row in csv.reader(io.StringIO(text), delimiter=separator) if row]
    if len(set(map(len, rows))) != 1:
        raise ValueError("its rows differ in length")
    titles = rows[0]
    if any(re.fullmatch(PLAIN, each.strip()) for each in titles) or len(set(titles)) < len(titles):
        titles, rows = [f"column_{n + 1}" for n in range(len(titles))], [titles, *rows]
    return {title: _column([row[n].strip() for row in rows[1:]]) for n, title in enumerate(titles)}


def _column(cells: list[str]) -> Any:
    if all(re.fullmatch(PLAIN, each or "nan") for each in cells):
        numbers = [plain_number(each or "nan") for each in cells]
        if any(each.digits for each in numbers):
            return _Printed.of(numbers)
    if any(map(_FRACTION.search, cells)):  # such as `tensor(0.25)`, or numbers beside `N/A`
        masked = [_FRACTION.sub("#", each) for each in cells]
        return {**_words_and_numbers("\n".join(cells)), "text": masked}
    return cells


class _Absent:
    """Stands for an object of a class in the program's own files, which must not run again."""

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and "_parameters" in state:
            self.__class__ = type(type(self).__name__, (torch.nn.Module,), {})
            self.__setstate__(state)
        else:
            vars(self).update(state if isinstance(state, dict) else {"state": state})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        with suppress(ImportError, AttributeError):
            if module != "__main__":
                return super().find_class(module, name)
        return type(name, (_Absent,), {})


_PICKLE = ModuleType("pickle")
vars(_PICKLE).update(vars(pickle), Unpickler=_Unpickler)
