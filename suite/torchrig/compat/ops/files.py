"""The three files that operator_benchmark leaves, once for each arm."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchrig.compat.arm_files import file_tags, require_replaceable, tagged
from torchrig.compat.ops.log import Timed, timed_by_arm
from torchrig.compat.ops.options import OpsOptions
from torchrig.errors import InputError
from torchrig.measure.running import Ending
from torchrig.results.files import write_text
from torchrig.results.foreign import pytorch_v3
from torchrig.results.foreign.operators import case_name
from torchrig.results.text import to_cell

_COLUMNS = (
    *("Benchmarking Framework", "Benchmarking Module Name", "Case Name", "tag", "run_backward"),
    *("Execution Time", "Peak Memory (KB)", "Memory Bandwidth (GB/s)"),
)
_FEWEST_COLUMNS = 6  # in files from older versions of the script


def require_writable(options: OpsOptions) -> None:
    """Before anything is measured."""
    for flag, name in _outputs(options).items():
        if name:
            require_replaceable(name, flag)
    if options.output_csv:
        _width(Path(options.output_csv))


def write_all(ending: Ending, options: OpsOptions) -> None:
    by_arm, result = timed_by_arm(ending), ending.result
    targets = {each["label"]: each.get("target", "cpu") for each in result["environments"]}
    hardware = result["hosts"][0]["hardware"]
    for arm, tag in zip(result["arms"], file_tags(list(by_arm)), strict=True):
        tests = [each for each in by_arm[arm["label"]] if each.measurement["status"] == "ok"]
        if not tests:
            continue
        table, plain, dashboard = (
            tagged(n, tag) if n else None for n in _outputs(options).values()
        )
        if table:
            _append(tests, table)
        if plain:
            write_text(json.dumps([_plain_record(each) for each in tests]), plain)
        if dashboard:
            name, target = options.benchmark_name, targets[arm["environment"]]
            records = [r for each in tests for r in _records(each, name, target, hardware)]
            write_text(json.dumps(records, indent=2), dashboard)


def _outputs(options: OpsOptions) -> dict[str, str | None]:
    return {
        "--output-csv": options.output_csv,
        "--output-json": options.output_json,
        "--output-json-for-dashboard": options.output_json_for_dashboard,
    }


def _width(path: Path) -> int:
    """How many columns the file has so far."""
    if not path.is_file():
        return 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = tuple(next(csv.reader([file.readline(1000)]), ()))
    if path.stat().st_size and header != _COLUMNS[: max(len(header), _FEWEST_COLUMNS)]:
        raise InputError(
            f"{path} does not start with operator_benchmark's header, so rows can't be added to "
            "it. Choose another --output-csv."
        )
    return len(header)


def _append(tests: Sequence[Timed], path: Path) -> None:
    width = _width(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unended = bool(width) and not path.read_bytes().endswith((b"\n", b"\r"))
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write("\n" * unended)
            for row in [*([] if width else [_COLUMNS]), *map(_row, tests)]:
                # A spreadsheet that splits at semicolons would find a formula in a;=1.
                dialect = "unix" if re.search("[;\t]", "".join(row)) else "excel"  # unix quotes all
                csv.writer(file, dialect, lineterminator="\n").writerow(row[: width or None])
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error


def _row(timed: Timed) -> tuple[str, ...]:
    test, rate = timed.test, timed.gigabytes_a_second
    names = map(to_cell, (test.module, case_name(test.name, test.backward), test.tag))
    figures = f"{timed.microseconds:.6f}", f"{timed.peak_kilobytes:.6f}"
    return ("PyTorch", *names, str(test.backward), *figures, f"{rate:.6f}" if rate else "")


def _plain_record(timed: Timed) -> dict[str, Any]:
    record = {
        "test_name": timed.test.name,
        "input_config": timed.test.input_config,
        "runtime": timed.mode,
        "run": timed.direction,
        "latency": round(timed.microseconds, 3),
        "latency unit": "us",
        "peak memory": timed.peak_kilobytes,
        "memory unit": "KB",
        "memory bandwidth": timed.gigabytes_a_second,
        "memory bandwidth unit": "GB/s",
    }
    return record | {key: value for key, value in timed.test.config.items() if key not in record}


def _records(
    timed: Timed, name: str, target: str, hardware: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """For PyTorch's benchmark database, version 3."""
    test = timed.test
    device = test.config.get("device", target)
    # The script cuts `as_strided` to `as`, and dashboards group by that.
    operator = {"operator_name": re.split(r"[_\[]", test.name)[0]}
    subject = pytorch_v3.Subject(
        benchmark=name,
        training=test.backward,
        dtype=test.config.get("dtype", "float32").removeprefix("torch."),
        details={
            "input_config": test.input_config,
            "device": device,
            "arch": hardware.get("device" if device.startswith("cuda") else "machine"),
            "use_compile": timed.mode == "Compile",
            **operator,
        },
        model=test.name,
        model_type="micro-benchmark",
        origin="pytorch",
        model_details=operator,
    )
    for title, unit, value in (
        ("latency", "us", timed.microseconds),
        ("peak memory", "KB", timed.peak_kilobytes),
        ("memory bandwidth", "GB/s", timed.gigabytes_a_second),
    ):
        if value is not None:
            yield pytorch_v3.record(subject, title, [value], unit)
