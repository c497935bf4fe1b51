"""The file of TorchBench's run_sweep.py."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from torchrig.results.document import TIME, Scalar
from torchrig.results.foreign.operators import names_its_pass
from torchrig.results.foreign.readings import (
    Failure,
    Figure,
    Import,
    Reading,
    optional,
    outcome,
    records,
    required,
)
from torchrig.results.foreign.rows import Row, json_text

# The script writes an exception's class name, or one of its own words.
_STATUSES = {
    "ok": "OK",
    "unsupported": "NotImplemented",
    "missing": "NotExist",
    "timeout": "TimeoutError",
    "out_of_memory": "OutOfMemoryError",
    "crashed": "Crashed",
    "failed": "RuntimeError",
}
_PRECISIONS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float64": "fp64"}


def read(values: list[Any]) -> Import | None:
    found = records(values, "name", "test", "device", "status")
    if not found:
        return None
    return Import(
        "TorchBench", [each for place, record in found for each in _readings(record, place)]
    )


def _readings(record: Any, place: str) -> Iterator[Reading]:
    model, test, device, status = (
        required(record, key, str, place) for key in ("name", "test", "device", "status")
    )
    results = optional(record, "results", dict, place)
    params: dict[str, Scalar] = {"test": test, "device": device}
    for key in ("batch_size", "precision"):
        if isinstance(record.get(key), str | int):
            params[key] = record[key]
    if arguments := optional(record, "extra_args", list, place):
        params["extra_args"] = " ".join(map(str, arguments))
    name = model if test == "eval" or names_its_pass(model) else f"{model}[test={test}]"
    definition = {"batch_size": str(params["batch_size"])} if "batch_size" in params else {}

    def reading(metric: str, unit: str, seen: Figure | Failure) -> Reading:
        return Reading(name, metric, unit, seen, None, model, params, definition)

    if status.upper() != "OK":
        message = results.get("error_message")
        yield reading(TIME, "ms", Failure.of(f"{status}: {message}" if message else status))
        return
    yield reading(TIME, "ms", outcome(results.get("latency_ms"), f"'latency_ms' in {place}"))
    correctness = results.get("correctness")
    if isinstance(correctness, bool) or correctness in ("True", "False"):
        yield reading("correctness", "", Figure(float(str(correctness) == "True")))
    elif correctness not in (None, "None"):
        yield reading("correctness", "", outcome(correctness, f"'correctness' in {place}"))


def write(rows: Sequence[Row]) -> str:
    return json_text([record_of(row) for row in rows])


def status_of(status: str, reason: str) -> str:
    raised = re.match(r"\w+(?=:|$)", reason) if status == "failed" else None
    return raised[0] if raised else _STATUSES[status]


def record_of(row: Row) -> dict[str, Any]:
    results: dict[str, Any] = {}
    if row.time_ns:
        results["latency_ms"] = row.time_ns / 1e6
    elif reason := row.measurement.get("reason"):
        results["error_message"] = reason
    if "cosine" in (agreement := row.measurement.get("against_eager", {"agree": True})):
        results["correctness"] = agreement["cosine"]
    dtype = str(row.params.get("precision") or row.params.get("dtype", "float32"))
    precision = _PRECISIONS.get(dtype, dtype)
    if (autocast := row.params.get("autocast")) in _PRECISIONS:
        precision = f"amp_{_PRECISIONS[str(autocast)]}"
    samples = row.case.get("work", {}).get("samples")
    return {
        "name": row.name,
        "test": "train" if row.training else "eval",
        "device": row.device,
        "extra_args": str(row.params.get("extra_args", "")).split(),
        "status": status_of(row.measurement["status"], row.measurement.get("reason", "")),
        "batch_size": int(samples)
        if samples
        else row.params.get("batch_size", row.params.get("batch")),
        "precision": precision,
        "results": results,
    }
