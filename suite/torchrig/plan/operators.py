"""The `operators` suite: every row of the table, varied along one axis at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from zlib import crc32

from torchrig.catalog.operators import GPU_OPERATORS, OPERATORS
from torchrig.catalog.step_code import needs_cpu
from torchrig.catalog.workload import Workload
from torchrig.plan.cases import Case, Value, default_case

LONG = "long"
# The usual selection has every variant of these but compile, whose first call takes seconds.
_FLAGSHIPS = ("add", "gelu", "sum", "softmax", "matmul", "conv2d", "layer_norm", "cat")
_HALVES = ("float16", "bfloat16")


def operator_cases() -> Iterator[Case]:
    for workload in OPERATORS:
        plain, seen = default_case(workload), set()
        for values, bound in _variants(workload):
            usual = _is_usual(workload, values)
            tags = frozenset({workload.family, bound, *([] if usual else [LONG])})
            case = replace(plain.with_values(values), tags=tags, optional=not usual)
            if case.id not in seen:
                seen.add(case.id)
                yield case


def gpu_operator_cases() -> Iterator[Case]:
    """Each row at a GPU's size, forward and backward. The flagships also come as on the CPU."""
    for workload in (*OPERATORS, *GPU_OPERATORS):
        plain = replace(default_case(workload), tags=frozenset({workload.family}))
        if workload.name in _FLAGSHIPS or not workload.params:
            yield plain
        if workload.params and not needs_cpu(workload.definition):
            for dtype in _gpu_dtypes(workload):
                for pass_ in ("forward", *workload.axes["pass"][:1]):
                    yield plain.with_values({**workload.gpu_params, "dtype": dtype, "pass": pass_})


def _gpu_dtypes(workload: Workload) -> list[str]:
    halves = [dtype for dtype in workload.axes["dtype"] if dtype in _HALVES]
    if workload.name in _FLAGSHIPS or not halves:
        return ["float32", *halves]
    return halves if workload in GPU_OPERATORS else [_one_of(halves, workload)]


def _one_of(dtypes: Sequence[str], workload: Workload) -> str:
    """By name, so that adding a row changes no other's choice."""
    return dtypes[crc32(workload.name.encode()) % len(dtypes)]


def _variants(workload: Workload) -> Iterator[tuple[dict[str, Value], str]]:
    """Values that differ from the default, and what bounds the step with them."""
    bound = "cache-bound" if workload.params else "overhead-bound"
    yield {}, bound
    for other, sizes in workload.sizes.items():
        yield dict(sizes), other
    for axis, values in workload.axes.items():
        for value in values:
            yield {axis: value}, bound
    if workload.params:
        yield {**workload.sizes["memory-bound"], "threads": "all"}, "memory-bound"
    if workload.name in _FLAGSHIPS:
        yield {"mode": "compile"}, bound


def _is_usual(workload: Workload, values: dict[str, Value]) -> bool:
    if workload.name in _FLAGSHIPS:
        return values.get("mode") != "compile"
    if "dtype" in values:
        return values["dtype"] == _one_of(workload.axes["dtype"], workload)
    return values in ({}, {"pass": "backward"})
