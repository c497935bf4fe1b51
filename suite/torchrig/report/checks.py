"""What the checks of outputs and warnings found, in words that every format shares."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchrig.metrics.new_warnings import warning_key
from torchrig.metrics.registry import OUTPUTS, WARNINGS
from torchrig.report.conformance import use_line
from torchrig.report.findings import MISMATCHED, NOTED, UNCHECKED, WARNED, Finding, agreement
from torchrig.report.text import counted
from torchrig.results.checks import has_compared, is_without_outputs
from torchrig.results.document import EXIT_STATUS, TEST, Comparison, Difference

_WITHOUT_OUTPUTS = (
    (TEST, "tests", "passed in both arms"),
    (EXIT_STATUS, "programs", "gave the same exit status"),
)


class Statement(NamedTuple):
    """One thing that a check found. Cases with the same `key` are listed together."""

    outcome: str
    what: str
    text: str
    during: str = ""

    @property
    def key(self) -> tuple[str, str]:
        if self.outcome == WARNED:
            return warning_key({"category": self.what, "text": self.text, "during": "step"})
        return self.what, self.text


def statements(finding: Finding) -> Iterator[Statement]:
    outputs, warnings = (finding.checks.get(each.name) for each in (OUTPUTS, WARNINGS))
    if outputs and outputs["verdict"] == "differs":
        yield Statement(MISMATCHED, "outputs differ", _difference(outputs))
    for arm, eager in finding.against_eager.items():
        if not eager["agree"]:
            # The baseline's is no fault of the candidate, but it weakens the comparison.
            outcome = MISMATCHED if arm == finding.arm else NOTED
            yield Statement(outcome, f"outputs differ against eager in {arm}", agreement(eager))
    for each in warnings.get("warnings", ()) if warnings else ():
        has_steps = not (outputs and is_without_outputs(outputs))
        yield Statement(WARNED, each["category"], each["text"], f"in {each['during']}" * has_steps)
    if outputs and outputs["verdict"] == UNCHECKED:
        yield Statement(UNCHECKED, "not checked", outputs["reason"] or "")
    for note in outputs.get("notes", ()) if outputs else ():
        yield Statement(NOTED, "note", note)
    for change in outputs.get("findings", ()) if outputs else ():
        if change["reading"] == "harmless":
            yield Statement(NOTED, "note", change["text"])


def gathered(findings: Sequence[Finding]) -> dict[str, list[tuple[Statement, dict[str, str]]]]:
    """By outcome, each statement once, with its cases and when it came in each."""
    found: dict[str, dict[tuple[str, str], tuple[Statement, dict[str, str]]]] = defaultdict(dict)
    for finding in findings:
        has_own_section = "findings" in finding.checks.get(OUTPUTS.name, {})
        for each in statements(finding):
            if has_own_section and each.outcome == MISMATCHED:
                continue
            _, cases = found[each.outcome].setdefault(each.key, (each, {}))
            both = cases.get(finding.case, each.during) != each.during
            cases[finding.case] = "in setup and step" if both else each.during
    return {outcome: list(alike.values()) for outcome, alike in found.items()}


def _difference(row: Comparison) -> str:
    if "differences" in row or not row["outputs"]:
        return row["reason"] or ""
    return agreement({**row["outputs"], "reason": row["reason"] or ""})


def difference_cells(difference: Difference) -> tuple[str, str, str, str, str]:
    """Its place, its call, both values, and how many elements differ."""
    share = f"{difference['elements']:,} of {difference['of']:,}" if "of" in difference else ""
    place = f"{difference['path']}{difference.get('index') or ''}"
    return place, str(difference["call"]), difference["baseline"], difference["candidate"], share


def _stopped(findings: Sequence[Finding]) -> set[str]:
    """The cases that failed or are missing. As in the answer, not those that no arm supports."""
    return {
        each.case
        for each in findings
        if (row := each.comparison)
        and each.problems
        and {row["baseline_status"], row["candidate_status"]} != {"unsupported"}
    }


def summary_lines(findings: Sequence[Finding]) -> list[str]:
    """For one candidate. Agreement is said as plainly as a difference."""
    outputs, warnings = (
        [each.checks[check.name] for each in findings if check.name in each.checks]
        for check in (OUTPUTS, WARNINGS)
    )
    lines = []
    for what, title, words in _WITHOUT_OUTPUTS:
        if rows := [row for row in outputs if has_compared(row, what)]:
            passing = sum(row["verdict"] in OUTPUTS.passing for row in rows)
            rest = f", {len(rows) - passing:,} unchecked" * (passing < len(rows))
            lines.append(f"{title}: {passing:,} {words}{rest}")
    if compared := [row for row in outputs if not is_without_outputs(row)]:
        verdicts = Counter(row["verdict"] for row in compared)
        agreeing = ", ".join(f"{verdicts[name]:,} {name}" for name in OUTPUTS.passing)
        doubt = any(row["verdict"] not in OUTPUTS.passing or row.get("sampled") for row in compared)
        if doubt or any(each.mismatched or each.problems for each in findings):
            differ = f"{verdicts['differs']:,} differ{'s' * (verdicts['differs'] == 1)}"
            line = f"outputs: {agreeing}, {differ}, {verdicts['unchecked']:,} unchecked"
            lacking = len(_stopped(findings) - {row["case"] for row in outputs})
            lines.append(line + f", {lacking:,} with none to compare" * bool(lacking))
        else:
            lines.append(f"outputs: all agree ({agreeing})")
    elif outputs:
        lines.append("outputs: not compared")
    if outputs:
        new = sum(row["verdict"] not in WARNINGS.passing for row in warnings)
        told = [f"new in {counted(new, 'case')}" if new else "none new"] if warnings else []
        if (unknown := len(outputs) - len(warnings)) > 0:
            told.append(f"not compared in {counted(unknown, 'case')}")
        lines.append(f"warnings: {', '.join(told)}")
    lines += use_line(outputs)
    own = (each.against_eager.get(each.arm) for each in findings)
    if eager := [each["agree"] for each in own if each]:
        lines.append(f"against eager: {sum(eager):,} of {counted(len(eager), 'case')} in agreement")
    return lines
