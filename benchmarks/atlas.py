"""What each of the last torch releases made slower, faster, different or removed, as one page.

Runs are kept under --out, and a later call goes on where this one stopped. It writes atlas.json
and atlas.html there. With --compact, it only makes the page from such a file.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2

from driver import TORCHRIG, times
from plain_scripts import printed_by
from torchrig.catalog.conformance import operator_of
from torchrig.catalog.operators import OPERATORS
from torchrig.environments.releases import KNOWN
from torchrig.report.figures import change
from torchrig.results.baseline import paired_anew
from torchrig.results.document import Change, Result
from torchrig.results.files import read_result
from torchrig.stats.verdicts import FIRST_LOOK

Entry = dict[str, Any]

PAIRS = 5
MARGIN = "10%"  # twice the usual one, so that most cases are decided in a few rounds
MUCH_SLOWER = 1.3  # a slowdown that is worth confirming
CONFIRMED = 1.2  # what its script must show, in its fastest turns and in its middle ones
_MOST_CONFIRMED = 14  # of the slowdowns, the largest first
_TURNS = 3  # that the two releases take with a slowdown's script
_REMOVED = re.compile(r"(is|are) gone\.$|now only raise")
_OPERATOR_OF = {each.name: operator_of(each.name, each.definition["stmt"]) for each in OPERATORS}


def last_releases() -> list[str]:
    """The last patch of each minor release."""
    return list({each.rpartition(".")[0]: each for each in KNOWN}.values())[-PAIRS - 1 :]


def finished(folder: Path, *words: str) -> Result:
    path = folder / "result.json"
    if not path.exists() or read_result(path)["runs"][0]["state"] != "complete":
        resume = ["--resume"] * (folder / "journal.jsonl").exists()
        flags = ["--runtime", "venv", "--format", "summary", "--out", str(folder), *resume]
        if subprocess.run([*TORCHRIG, *words, *flags]).returncode not in (0, 1):
            sys.exit(f"The run in {folder} did not finish. Repeat the command to go on.")
    return read_result(path)


def timed_together(out: Path, releases: Sequence[str]) -> Result:
    """One run serves every pair, since each release makes the same rounds beside the others."""
    arms = [word for each in releases for word in ("-e", each)]
    flags = "--margin", MARGIN, "--rounds", str(FIRST_LOOK)
    return finished(out / "operators", "run", "operators", *arms, *flags)


def pair_of(out: Path, together: Result, old: str, new: str) -> dict[str, Any]:
    folder = out / f"{old}-{new}" / "conformance"
    checked = finished(folder, "check", "conformance", "-e", old, "-e", new)
    timed: Result = {**together, "comparisons": paired_anew(together, [(old, new)], PAIRS)}
    outputs = [each for each in checked["comparisons"] if each["metric"] == "outputs"]
    return {
        "old": old,
        "new": new,
        "cpu": timed["hosts"][0]["hardware"].get("cpu"),
        "date": str(timed["runs"][0]["started"])[:10],
        "times": Counter(each["verdict"] or each["status"] for each in times(timed)),
        "outputs": Counter(each["verdict"] or each["status"] for each in outputs),
        "entries": [*speeds(timed), *changes(checked)],
    }


def speeds(result: Result) -> Iterator[Entry]:
    workloads = {each["id"]: each["workload"] for each in result["cases"]}
    for row in sorted(times(result), key=lambda each: -(each["ratio"] or 1)):
        if row["verdict"] in ("slower", "faster") and row["ratio"]:
            yield {
                "operator": _OPERATOR_OF[workloads[row["case"]]],
                "what": row["verdict"],
                "text": f"{row['case']} is {change(row['ratio'], 'slower', 'faster')}.",
                "case": row["case"],
                "ratio": float(f"{row['ratio']:.3g}"),
            }


def changes(result: Result) -> Iterator[Entry]:
    for row in result["comparisons"]:
        for each in row.get("findings", ()):
            if each["reading"] != "harmless":
                yield {
                    "operator": row["case"].rpartition("/")[2],
                    "what": _what(each),
                    **{key: each[key] for key in ("text", "reading", "script")},
                }


def _what(finding: Change) -> str:
    if finding["reading"] == "warning":
        return "warns"
    return "removed" if _REMOVED.search(finding["text"]) else "different"


def confirm_values(pair: dict[str, Any], newest: str) -> None:
    """A regression remains if its script prints in the newest release what it did in its own."""
    for entry in (each for each in pair["entries"] if each.get("reading") == "regression"):
        old, new, last = (
            printed_by(entry["script"], e) for e in (pair["old"], pair["new"], newest)
        )
        if old != new == last:
            entry["remains"] = f"Its script prints {old} in {pair['old']} and {last} in {newest}."


def confirm_speeds(pairs: Sequence[dict[str, Any]], out: Path) -> None:
    """For each operator, the largest slowdown that later releases have not taken back."""
    lasting: dict[str, tuple[float, Entry, dict[str, Any]]] = {}
    for place, pair in enumerate(pairs):
        for entry in (each for each in pair["entries"] if each.get("ratio", 0) >= MUCH_SLOWER):
            later = (e for each in pairs[place:] for e in each["entries"])
            total = math.prod(e["ratio"] for e in later if e.get("case") == entry["case"])
            if total >= max(MUCH_SLOWER, lasting.get(entry["operator"], (0,))[0]):
                lasting[entry["operator"]] = total, entry, pair
    for _, entry, pair in sorted(lasting.values(), key=lambda each: -each[0])[:_MOST_CONFIRMED]:
        words = [
            "export",
            str(out / "operators"),
            "--arm",
            pair["new"],
            "--case",
            entry["case"],
            "--to",
            "script",
        ]
        script = subprocess.run(
            [*TORCHRIG, *words], capture_output=True, text=True, check=True
        ).stdout
        releases = pair["old"], pairs[-1]["new"]
        turns = [[_microseconds(script, each) for each in releases] for _ in range(_TURNS)]
        olds, news = zip(*turns, strict=True)
        before, after = min(olds), min(news)
        print(f"{entry['case']}: {olds} against {news} µs")
        middles = statistics.median(news) / statistics.median(olds)
        if not math.isnan(sum(olds + news)) and min(after / before, middles) >= CONFIRMED:
            entry["script"] = script
            entry["remains"] = (
                f"A step of its script takes {before:,.1f} µs in {releases[0]} "
                f"and {after:,.1f} µs in {releases[1]}."
            )


def _microseconds(script: str, release: str) -> float:
    found = re.search(r"([\d.]+) us a step", printed_by(script, release))
    return float(found[1]) if found else math.nan


def page(atlas: dict[str, Any]) -> str:
    template = Path(__file__).with_name("atlas.html").read_text()
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        atlas
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/atlas"))
    parser.add_argument("--releases", nargs="+", default=last_releases(), metavar="RELEASE")
    parser.add_argument("--compact", type=Path, metavar="FILE")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if not options.compact:
        together = timed_together(options.out, options.releases)
        pairs = [pair_of(options.out, together, *each) for each in pairwise(options.releases)]
        for pair in pairs:
            confirm_values(pair, options.releases[-1])
        confirm_speeds(pairs, options.out)
        options.compact = options.out / "atlas.json"
        text = json.dumps({"margin": MARGIN, "pairs": pairs}, ensure_ascii=False)
        options.compact.write_text(text.replace('{"operator"', '\n{"operator"') + "\n")
    (options.out / "atlas.html").write_text(page(json.loads(options.compact.read_text())))
    print(f"Saved {options.out / 'atlas.html'}.")


if __name__ == "__main__":
    main()
