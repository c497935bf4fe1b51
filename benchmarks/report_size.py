"""Time `torchrig report` on made-up results of growing size, and the page in Chromium.

    python benchmarks/report_size.py [CASES ...]

Exits with 1 if a target is missed. docs/figures.md has the figures.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

SMALL, LARGE, HUGE = 30, 2_000, 20_000
FORMATS = ("terminal", "html", "markdown", "csv")
RELEASES = ("2.12.0", "2.13.0", "2.14.0")
ROUNDS = BLOCKS = 12
SIZES = 10  # cases of each workload, so that each has a scaling chart

REPEATS = 3  # the median is shown; the largest size, which takes minutes, runs once
PATIENCE_S = 60

MOST_SECONDS = {SMALL: 1.5, LARGE: 10.0}
MOST_BYTES = 1e9
MOST_GROWTH = 12
MOST_PAGE_SECONDS = 2.0


def write_made_up(cases: int, path: Path) -> None:
    """Three paired releases, with one measurement in ten slower and one in ten faster."""
    from torchrig.metrics.kinds import Stored
    from torchrig.metrics.step_time import STEP_TIME
    from torchrig.results.analysis import compare, describe_rule
    from torchrig.results.files import write_result
    from torchrig.stats.verdicts import Rule, plan_looks

    chance = random.Random(0)
    rule = Rule(0.05, 2 * cases, plan_looks())

    def measurement(arm: str, block_ns: float) -> Any:
        rounds: Any = []
        for number in range(1, ROUNDS + 1):
            level = block_ns * chance.gauss(1, 0.02)
            blocks = [round(level * chance.uniform(0.97, 1.03)) for _ in range(BLOCKS)]
            rounds.append({"round": number, "steps": 100, "blocks_ns": blocks})
        fixed = {"status": "ok", "host": "host", "definition": "d", "threads": 1}
        return {
            "arm": arm,
            "rounds": rounds,
            "metrics": {"time": STEP_TIME.figure(Stored(rounds, {}))},
            **fixed,
        }

    plan = {"seed": 0, "suites": ["operators"], "rounds": None, "budget_s": None}
    result: Any = {
        "format": "torchrig-result",
        "format_version": 1,
        "runs": [
            {"id": "run", "tool": {"name": "torchrig", "version": None}, "state": "complete"}
            | {"started": None, "finished": None, "warnings": [], "analysis": describe_rule(rule)}
            | {"plan": plan | {"timeout_s": 600, "across": None}}
        ],
        "hosts": [{"id": "host", "hardware": {}}],
        "environments": [
            {"label": each, "spec": each, "torch": each, "pinned": True}
            | {"packages": {"torch": each}, "variables": {}}
            for each in RELEASES
        ],
        "arms": [
            {"label": each, "run": "run", "environment": each, "params": {}}
            | {"baseline": RELEASES[0] if place else None}
            for place, each in enumerate(RELEASES)
        ],
        "definitions": {"d": {}},
        "cases": [],
        "comparisons": [],
    }
    for index in range(cases):
        workload, size = f"op{index // SIZES}", 1024 << index % SIZES
        case = f"{workload}[size={size}]"
        factors = [1, *chance.choices((1, 1.2, 0.8), (8, 1, 1), k=2)]
        sides = [measurement(arm, 1e3 * size * f) for arm, f in zip(RELEASES, factors, strict=True)]
        result["cases"].append(
            {"id": case, "workload": workload, "params": {"size": size}, "work": {"flops": size}}
            | {"warnings": [], "measurements": sides}
        )
        result["comparisons"] += [compare(case, sides[0], side, rule)[0] for side in sides[1:]]
    write_result(result, path)


def time_report(source: Path, format: str, output: Path) -> tuple[float, int]:
    """Seconds and peak resident bytes of the whole command: start, read, validate and render."""
    command = [sys.executable, "-m", "torchrig", "report", str(source), "--format", format]
    with output.open("wb") as stdout:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def time_page(path: Path, chromium: str) -> dict[str, float]:
    """Seconds from each action until its outcome is on the page."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        # A plot is drawn only in view, and a case's own has to be.
        page = browser.new_page(viewport={"width": 1280, "height": 1080})
        steps: dict[str, tuple[Any, str]] = {
            "open": (lambda: page.goto(path.as_uri()), "#table tbody tr"),
            "first plot": (page.locator("#trend .plot").scroll_into_view_if_needed, "g .point"),
            "sort": (page.locator(".sort", has_text="Case").click, "[aria-sort]"),
            "search": (
                lambda: page.fill("#table input", "op2[size=2048]"),
                "#table tbody tr:first-child:has-text('op2[size=2048]')",
            ),
            "case": (page.locator("#table .case").first.click, "dialog .point"),
        }
        seconds = {}
        for name, (action, outcome) in steps.items():
            started = time.perf_counter()
            action()
            # Playwright's own waits poll at up to half a second, which would be counted.
            while not page.locator(outcome).count():
                if time.perf_counter() - started > PATIENCE_S:
                    raise TimeoutError(f"{name}: {outcome} never appeared")
                time.sleep(0.02)
            seconds[name] = time.perf_counter() - started
        return seconds


def repeats(cases: int) -> range:
    return range(REPEATS if cases <= LARGE else 1)


def main(sizes: list[int]) -> int:
    missed, seconds = [], {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for cases in sizes:
            source = folder / f"{cases}.json"
            # A child's peak memory starts from its parent's, so this process must stay small.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_made_up, cases, source).result()
            print(f"{cases:,} cases, {source.stat().st_size / 1e6:.1f} MB")
            for format in FORMATS:
                output = source.with_suffix(f".{format}")
                runs = [time_report(source, format, output) for _ in repeats(cases)]
                took, peak = median(run[0] for run in runs), max(run[1] for run in runs)
                seconds[cases, format] = took
                written = output.stat().st_size / 1e6
                print(
                    f"  {format:9}{took:6.2f} s {peak / 1e6:5.0f} MB peak {written:6.2f} MB written"
                )
                limit = MOST_SECONDS.get(cases)
                if cases == HUGE and (LARGE, format) in seconds:
                    limit = MOST_GROWTH * seconds[LARGE, format]
                if (limit and took > limit) or (cases <= LARGE and peak > MOST_BYTES):
                    missed.append(f"{format} of {cases:,} cases")
        chromium = shutil.which("chromium")
        for cases in sizes if chromium else ():
            visits = [time_page(folder / f"{cases}.html", str(chromium)) for _ in repeats(cases)]
            steps = {step: median(visit[step] for visit in visits) for step in visits[0]}
            print(f"page of {cases:,}:", ", ".join(f"{k} {v:.2f} s" for k, v in steps.items()))
            if cases <= LARGE and max(steps.values()) > MOST_PAGE_SECONDS:
                missed.append(f"the page of {cases:,} cases")
    if not chromium:
        print("The page was not timed: chromium is not on PATH.")
    print(f"Missed: {'; '.join(missed)}" if missed else "No target was missed.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main([int(each) for each in sys.argv[1:]] or [SMALL, LARGE, HUGE]))
