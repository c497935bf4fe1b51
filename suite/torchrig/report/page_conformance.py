"""The suite `conformance` for the page: each operator's findings, beside its changes of speed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from torchrig.metrics.registry import OUTPUTS
from torchrig.report.conformance import priority
from torchrig.report.findings import Finding
from torchrig.report.text import visible_lines
from torchrig.results.document import CONFORMANCE, TIME, Case, Change, Result
from torchrig.results.identity import arm_keys
from torchrig.results.text import visible


def operators(result: Result, findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """For each operator and pair, gravest first. `finding` and `times` are places in `findings`."""
    cases, arms = {case["id"]: case for case in result["cases"]}, arm_keys(result)
    rows = {
        (row["case"], row["baseline"], row["candidate"]): row
        for row in result["comparisons"]
        if row["metric"] == OUTPUTS.name and _is_conformance(cases[row["case"]])
    }

    def key(workload: object, finding: Finding) -> tuple[object, ...]:
        compiled = cases[finding.case]["params"].get("mode") == "compile"
        return workload, compiled, arms.get(finding.baseline or ""), arms[finding.arm]

    times = defaultdict(list)
    for place, each in enumerate(findings if rows else ()):
        if each.metric == TIME and each.baseline and not _is_conformance(cases[each.case]):
            times[key(cases[each.case]["workload"], each)].append(place)
    found: list[dict[str, Any]] = []
    for place, each in enumerate(findings):
        if not (row := rows.pop((each.case, each.baseline or "", each.arm), None)):
            continue
        entry: dict[str, Any] = cases[each.case].get("entry", {})
        found.append(
            {
                "finding": place,
                "priority": priority(row),
                "name": visible(each.case.removeprefix(f"{CONFORMANCE}/")),
                "aliases": _names(entry.get("aliases")),
                "called": _names(row["called"]) if "called" in row else None,
                "changes": [_change(change) for change in row.get("findings", ())],
                "times": [at for n in _names(entry.get("timed_as")) for at in times[key(n, each)]],
            }
        )
    return sorted(found, key=lambda each: each["priority"])


def _is_conformance(case: Case) -> bool:
    return case["workload"].startswith(f"{CONFORMANCE}/") and "entry" in case


def _names(given: object) -> list[str]:
    """The format leaves an entry's keys open, so a file may have anything there."""
    return [visible(str(each)) for each in given] if isinstance(given, list) else []


def _change(change: Change) -> dict[str, Any]:
    return {
        "reading": change["reading"],
        "aspect": change["aspect"],
        "kind": visible(change["kind"]),
        "dtypes": _names(change["dtypes"]),
        "text": visible(change["text"]),
        "script": "\n".join(visible_lines(change["script"])) + "\n",
        "reference": visible(change.get("reference", "")),
        "closer": visible(change.get("closer") or ""),
    }
