"""The log lines of Graphcore's CNN inference benchmark, which examples-utils parses."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchrig.results.text import visible

if TYPE_CHECKING:
    from torchrig.measure.run_state import ArmRecord
    from torchrig.measure.running import Ending
    from torchrig.plan.cases import Case
    from torchrig.results.document import Measurement


def log_lines(ending: "Ending", model: str) -> Iterator[str]:
    (record,), (case,) = ending.run_state.cases.values(), ending.result["cases"]
    arms = ending.run_state.plan.arms
    for arm, measurement in zip(arms, case["measurements"], strict=True):
        if len(arms) > 1:
            yield f"{visible(arm.label)}:"
        if measurement["status"] == "ok":
            yield from _steps(record.arms[arm.label])
            yield from _summary(model, record.case.with_values(arm.params), measurement)
        elif compiled := measurement["metrics"].get("compile"):
            yield f"Compiled {model} in {compiled['value'] / 1e9:.1f} s. Nothing was run."
        else:
            yield f"No figures: {measurement['status']}."
        yield ""


def _steps(arm: "ArmRecord") -> Iterator[str]:
    assert arm.inspection is not None
    samples = arm.inspection["work"]["samples"] * arm.inspection["repeats"]
    for instances in arm.readings:
        count = len(instances)
        for number, seen in enumerate(instances, start=1):
            line = f"[instance{number}/{count}] " if count > 1 else ""
            line += f"Throughput: {samples / count / seen['ns'] * 1e9:.3f} imgs/sec"
            if latency := seen.get("latency_ns"):
                line += f"; Latency range: {_ms(latency[0])}..{_ms(latency[1])} ms"
            yield line


def _summary(model: str, case: "Case", measurement: "Measurement") -> Iterator[str]:
    found = {name: metric["value"] for name, metric in measurement["metrics"].items()}
    yield f"{model} results:"
    yield f"\tmicro_batch_size: {case.params['batch']}"
    yield f"\tdata_mode: {case.params['data']}"
    yield f"\tdata_type: torch.{case.axes['dtype']}"
    yield f"\tnum_ipus: {found['devices']}"
    yield (
        f"\tthroughput: {found['throughput']:.3f} samples/sec (mean) "
        f"(min: {found['throughput_min']:.3f}, max: {found['throughput_max']:.3f}, "
        f"std: {found['throughput_deviation']:.3f})"
    )
    if "latency" in found:
        yield (
            f"\tlatency avg: {_ms(found['latency'])} ms (mean) "
            f"(min: {_ms(found['latency_min'])}, max: {_ms(found['latency_max'])})"
        )
        yield f"\tlatency p50: {_ms(found['latency_p50'])} ms, p99: {_ms(found['latency_p99'])} ms"
    if measurement["timing"] != "wall":
        yield f"\ttiming: {measurement['timing']}"


def _ms(ns: float) -> str:
    return f"{ns / 1e6:.4f}"
