"""The CSV report: a row for each finding, with numbers unrounded and in their own unit."""

import csv
import io

from torchrig.report.answer import answers
from torchrig.report.checks import statements
from torchrig.report.findings import NOTED, Finding, agreement, find
from torchrig.report.notes import margins
from torchrig.report.text import unquoted
from torchrig.results.document import Result
from torchrig.results.text import to_cell

COLUMNS = (
    "case",
    "metric",
    "baseline",
    "candidate",
    "status",
    "paired",
    "ratio",
    "low",
    "high",
    "verdict",
    "unit",
    "better",
    "baseline_value",
    "candidate_value",
    "candidate_low",
    "candidate_high",
    "candidate_flops_per_s",
    "candidate_bytes_per_s",
    "rounds",
    "rounds_needed",
    "margin",
    "original_margin",
    "run_state",
    "outputs_agree",
    "reason",
    "warnings",
    "path",
    "index",
    "call",
    "baseline_output",
    "candidate_output",
    "elements",
    "of",
    "closer",
    "notes",
    "new_warnings",
    "agrees_with_eager",
    "sampled",
    "candidate_own_value",
    "answer",
    "answer_sentence",
)


def render(result: Result) -> str:
    warnings = {case["id"]: "; ".join(case["warnings"]) for case in result["cases"]}
    runs = {run["id"]: run for run in result["runs"]}
    run_of = {arm["label"]: runs.get(arm["run"]) for arm in result["arms"]}
    margin = margins(result)
    found = {(each.baseline, each.candidate): each for each in answers(result)}
    unsaid = dict(found)
    text = io.StringIO()
    text.write(",".join(COLUMNS) + "\n")
    # All text is quoted, or a spreadsheet that splits at semicolons would find a formula in a;=1.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for finding in find(result, every_metric=True):
        row = _row(finding) | _checked(finding) | {"warnings": warnings.get(finding.case)}
        if answer := found.get(pair := (finding.baseline, finding.arm)):
            row["answer"] = answer.outcome
            if unsaid.pop(pair, None):  # a line of its own would break the programs that read this
                row["answer_sentence"] = unquoted(f"{answer.sentence} {answer.tally}".strip())
        if run := run_of.get(finding.arm):
            row["run_state"] = run["state"]
            if row.get("paired") and "analysis" in run and not finding.is_check:
                row["margin"] = margin[finding.arm]
                row["original_margin"] = run["analysis"].get("original_margin")
        writer.writerow([_cell(row.get(column)) for column in COLUMNS])
    return text.getvalue()


def _row(finding: Finding) -> dict[str, object]:
    before, after, outputs = finding.before, finding.after, finding.outputs
    reasons = [problem.reason for problem in finding.problems]
    if finding.comparison and not reasons:
        reasons.append(finding.comparison["reason"] or "")
    told = finding.is_check and finding.outcome == "mismatched"
    if outputs and finding.mismatched and not told:
        reasons.append(agreement(outputs))
    row: dict[str, object] = {**finding.comparison} if finding.comparison else {}
    row |= {
        "case": finding.case,
        "metric": finding.metric,
        "candidate": finding.arm,
        "status": finding.status,
        "unit": finding.unit,
        "better": finding.better,
        "outputs_agree": outputs["agree"] if outputs else None,
        "reason": "; ".join(filter(None, reasons)),
    }
    # The row has one unit, and a figure in another would be read as if it were in this one.
    if before and before["unit"] == finding.unit:
        row["baseline_value"] = before["value"]
    if after:
        row["candidate_value"] = after["value"]
        row["candidate_own_value"] = (finding.own or after)["value"]
        row["candidate_low"], row["candidate_high"] = after.get("low"), after.get("high")
    if rates := finding.rates:
        row["candidate_flops_per_s"] = rates.get("FLOP/s")
        row["candidate_bytes_per_s"] = rates.get("B/s")
    return row


def _checked(finding: Finding) -> dict[str, object]:
    """The first difference stands for the rest, which the page and the result have."""
    eager = finding.against_eager.get(finding.arm)
    row: dict[str, object] = {"agrees_with_eager": eager and eager["agree"]}
    if not (finding.is_check and (check := finding.comparison)):
        return row
    for first in check.get("differences", [])[:1]:
        row |= {key: first.get(key) for key in ("path", "call", "elements", "of")}
        row["index"] = str(first.get("index") or "")
        row["baseline_output"], row["candidate_output"] = first["baseline"], first["candidate"]
    notes = (each for each in statements(finding) if each.outcome == NOTED)
    row["notes"] = "; ".join(f"{e.what}: {e.text}".removeprefix("note: ") for e in notes)
    row["new_warnings"] = "; ".join(
        f"{each['category']} in {each['during']}: {each['text']}"
        for each in check.get("warnings", ())
    )
    return row


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return to_cell(value) if isinstance(value, str) else value
