"""How often `torchrig check` is wrong, and what it costs. See docs/figures.md."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import psutil

from driver import TORCHRIG, Figure, conclude, share
from torchrig.cli.main import main
from torchrig.measure.drivers.outputs import OutputChecker
from torchrig.results.document import Comparison
from torchrig.results.files import read_result

CASES = Path(__file__).with_name("output_cases.py")
PAIR = ("-e", "2.13.0", "-e", "2.14.1")
SAMPLE = "softmax or gelu or layer_norm or matmul or cumsum or dropout or mlp or resnet18"
# Half a billion floats, of which one differs, or all by a rounding.
LARGE = "import os; x = torch.ones(500_000_000); changed = 'CHANGED' in os.environ"
LARGE_CHANGES = {"differs": "x[-7] += changed", "close": "x += 1e-7 * changed"}


def check(runtime: str, *arguments: object) -> tuple[list[Comparison], float, float]:
    """The rows of outputs, the seconds, and the most memory that the host's process had."""
    with tempfile.TemporaryDirectory() as out:
        command = [*TORCHRIG, "check", *map(str, arguments), "--runtime", runtime, "--out", out]
        started, peak = time.monotonic(), 0
        with Path(out, "log").open("w") as log:
            host = psutil.Popen(command, stdout=log, stderr=log)
            while host.poll() is None:
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{host.pid}/status").read_text()
                    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
                time.sleep(0.1)
        seconds = time.monotonic() - started
        if not Path(out, "result.json").exists():
            sys.exit(Path(out, "log").read_text())
        rows = read_result(Path(out, "result.json"))["comparisons"]
    return [each for each in rows if each["metric"] == "outputs"], seconds, peak


def planted(runtime: str, count: int) -> Iterator[Figure]:
    arms = ("-e", f"cpu,env.CASES={count}", "-e", f"cpu,env.CASES={count},env.CHANGED=1")
    rows, _, _ = check(runtime, CASES, *arms, "--threads", 1)
    seen = Counter((each["case"].partition("[")[0], each["verdict"]) for each in rows)
    yield share("mutations found", seen["mutation", "differs"], count, least=1)
    flagged = count - seen["twin", "close"] - seen["twin", "identical"]
    yield Figure("twins flagged", f"{flagged} of {count}", "none", not flagged)
    yield Figure("twins that were bit-identical", f"{seen['twin', 'identical']} of {count}")
    for each in rows:
        if (each["verdict"] == "differs") != each["case"].startswith("mutation"):
            yield Figure(each["case"], f"{each['verdict']}: {each['reason']}", met=False)


def releases(runtime: str, _count: int) -> Iterator[Figure]:
    """What differs is listed, to be confirmed by hand with `torchrig export --to script`."""
    both = ("operators", "models")
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as autocast:
        autocast.write(
            "cases: [{workload: bert, params: {autocast: bfloat16, pass: [eval, train]}}]"
        )
        autocast.flush()
        compiled = ("-e", "2.14.1", "--across", "mode=eager,compile")
        for what, arguments in {
            "2.14.1 against itself": (*both, "-e", "2.14.1", "-e", "2.14.1"),
            "2.16.0 against 2.14.1": (*both, "-e", "2.14.1", "-e", "2.16.0"),
            "the same, bert under autocast": (autocast.name, "-e", "2.14.1", "-e", "2.16.0"),
            "compiled against eager": (
                *both,
                autocast.name,
                *compiled,
                "-k",
                SAMPLE + " or autocast",
            ),
        }.items():
            rows, _, _ = check(runtime, *arguments)
            seen = Counter(each["verdict"] or each["status"] for each in rows)
            counts = ", ".join(f"{count} {name}" for name, count in seen.most_common())
            yield Figure(what, counts, "at most 10 unchecked", seen["unchecked"] <= 10)
            for each in rows:
                if each["verdict"] in ("differs", "unchecked"):
                    yield Figure(f"… {each['case']}", f"{each['verdict']}: {each['reason']}")


def speed(runtime: str, _count: int) -> Iterator[Figure]:
    subprocess.run(
        [*TORCHRIG, "build", *PAIR, "--runtime", runtime], check=True, capture_output=True
    )
    for what, arguments, most in (
        ("one statement", ("-s", "x = torch.rand(512, 512)", "x @ x"), 15),
        ("quick", ("quick",), 45),
        ("operators", ("operators",), 180),
    ):
        _, seconds, _ = check(runtime, *arguments, *PAIR)
        yield Figure(f"check of {what}", f"{seconds:.0f} s", f"under {most} s", seconds < most)
    spent, compare = [], OutputChecker.compare

    def timed(*arguments: object) -> None:
        started = time.monotonic()
        compare(*arguments)
        spent.append(time.monotonic() - started)

    with tempfile.TemporaryDirectory() as out, redirect_stdout(StringIO()), suppress(SystemExit):
        command = ["torchrig", "run", *PAIR, "--runtime", runtime, "--out", out]
        started = time.monotonic()
        with patch.object(OutputChecker, "compare", timed), patch.object(sys, "argv", command):
            main()
    rest = time.monotonic() - started - sum(spent)
    added = f"{sum(spent) / rest:.1%}: {sum(spent):.0f} s beside {rest:.0f} s"
    yield Figure("added to a default run", added, "under 10%", 0 < sum(spent) < rest / 10)


def memory(runtime: str, _count: int) -> Iterator[Figure]:
    for verdict, change in LARGE_CHANGES.items():
        arms = ("-e", "cpu", "-e", "cpu,env.CHANGED=1")
        (row,), seconds, peak = check(runtime, "-s", f"{LARGE}; {change}", "x", *arms)
        measured = f"{row['verdict']} in {seconds:.0f} s, with {peak / 1e6:.0f} MB on the host"
        met = row["verdict"] == verdict and peak < 500e6
        yield Figure(f"2 GB, {runtime}", measured, f"{verdict}, under 500 MB", met)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (planted, releases, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--runtime", choices=("venv", "docker"), default="venv")
    parser.add_argument("--count", type=int, default=300, help="of mutations, and of twins")
    asked = parser.parse_args()
    chosen = [part for name, part in parts.items() if asked.only in (None, name)]
    conclude(figure for part in chosen for figure in part(asked.runtime, asked.count))
