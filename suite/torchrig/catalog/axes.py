"""Axes that workloads share. The first value of each is its default, which ids leave out."""

from typing import Dict, Tuple

DTYPES = ("float32", "float16", "bfloat16", "float64", "int32", "int64")
MODES = ("eager", "script", "trace", "compile", "export")
LAYOUTS = ("contiguous", "transposed", "broadcast", "channels_last")
PASSES = ("forward", "backward", "backward1", "backward2", "backward3")

# `threads` and `record_function` are axes of every kind too, but their values are no fixed list.
AXES: Dict[str, Dict[str, Tuple[str, ...]]] = {
    "operator": {"dtype": DTYPES, "layout": LAYOUTS, "pass": PASSES, "mode": MODES},
    "model": {
        "dtype": DTYPES[:4],
        "autocast": ("off", "bfloat16", "float16"),
        "layout": ("contiguous", "channels_last"),
        "pass": ("eval", "train", "forward"),
        "mode": MODES,
    },
    "statement": {"mode": ("eager", "compile", "export")},
    "op_bench": {"mode": ("eager", "script", "compile", "export")},
    "generation": {"dtype": DTYPES[:4]},
    "benchmark": {},
    "program": {},
    "test": {},
    "conformance": {"mode": ("eager", "compile")},
}
AXIS_NAMES = frozenset({"threads", "record_function"}.union(*AXES.values()))
