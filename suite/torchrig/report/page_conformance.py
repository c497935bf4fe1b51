"""The suite `conformance` for the page: each operator's findings, beside its changes of speed."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from torchrig.metrics.registry import OUTPUTS
from torchrig.report.findings import Finding
from torchrig.report.text import visible_lines
from torchrig.results.document import CONFORMANCE, TIME, Case, Change, Result
from torchrig.results.identity import content_key
from torchrig.results.text import visible


def operators(result: Result, findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """One for each operator and pair of arms. `finding` and `times` are places in `findings`."""
    cases, arms = {case["id"]: case for case in result["cases"]}, _likenesses(result)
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
    found = []
    for place, each in enumerate(findings):
        if not (row := rows.pop((each.case, each.baseline or "", each.arm), None)):
            continue
        entry: dict[str, Any] = cases[each.case].get("entry", {})
        found.append(
            {
                "finding": place,
                "name": visible(each.case.removeprefix(f"{CONFORMANCE}/")),
                "aliases": _names(entry.get("aliases")),
                "called": _names(row["called"]) if "called" in row else None,
                "changes": [_change(change) for change in row.get("findings", ())],
                "times": [at for n in _names(entry.get("timed_as")) for at in times[key(n, each)]],
            }
        )
    return found


def _is_conformance(case: Case) -> bool:
    return case["workload"].startswith(f"{CONFORMANCE}/") and "entry" in case


def _likenesses(result: Result) -> dict[str, str]:
    """By arm. A merge gives other labels to the arms of a second run, although they are alike."""
    keys = {each["label"]: content_key(each) for each in result["environments"]}
    return {
        arm["label"]: json.dumps([keys[arm["environment"]], arm["params"]], sort_keys=True)
        for arm in result["arms"]
    }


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
