"""The HTML report: one file that makes no request. Its first screen needs no script."""

import gzip
import hashlib
import json
from base64 import b64encode
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from torchrig import __version__
from torchrig.metrics.registry import OUTPUTS, WARNINGS
from torchrig.report import figures, notes
from torchrig.report.answer import answers
from torchrig.report.conformance import priority
from torchrig.report.cost_tables import cost_tables
from torchrig.report.differences import differences, hardware_by_environment
from torchrig.report.explanations import explanation_tables
from torchrig.report.findings import CHANGES, MARKS, MISMATCHED, WARNED, Finding, find
from torchrig.report.page_data import DECIMALS, page_data, remark
from torchrig.report.points import HARMS
from torchrig.report.summary import OUTPUT_COUNTS, Group, Kind, summarise, tally
from torchrig.report.text import counted, unquoted
from torchrig.results.checks import is_check, is_without_outputs, untimed_arms
from torchrig.results.document import Result
from torchrig.results.text import visible

_SCRIPTS = (
    "dom",
    "address",
    "tables",
    "plots",
    "details",
    "case_dialog",
    "outputs",
    "conformance",
    "ratios",
    "heatmap",
    "table",
    "charts",
    "sustained",
    "curves",
    "main",
)
_ALWAYS_COUNTED = ("slower", "faster", "same", "undecided", "failed", "mismatched")
_ALWAYS_CHECKED = ("mismatched", "failed", "warned", "unchecked", "close", "identical")
_LISTED = 100  # rows of a table of costs; each case's own view has the rest
_NAMED = 3  # arms in the title
_LARGEST = 6  # rows in each of the short lists; the table of cases has the rest


def render(result: Result) -> str:
    groups = summarise(find(result))
    findings = [each for group in groups for each in group.findings]
    data = page_data(result, groups)
    script = '"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    changed = [each for each in findings if each.outcome in (*CHANGES, "unpaired") and each.ratio]
    largest = _largest(changed)
    broken = [each for each in findings if each.mismatched or each.outcome == "failed"]
    by_case = {(each.case, each.arm): each for each in broken}
    templates = Environment(
        loader=PackageLoader("torchrig.report", "page_parts"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(visible=visible, remark=remark, kind=Kind.of, unquoted=unquoted)
    templates.filters.update(with_names=_with_names)
    return templates.get_template("page.html").render(
        title=_title(groups),
        result=result,
        answers=answers(result),
        groups=groups,
        counts=_tiles(result, findings),
        stated={each["outcome"] for each in data["statements"]},
        has_conformance=bool(data["conformance"]),
        has_steps=bool(data["steps"]),
        has_figures=any(each.before or each.after for each in findings),
        largest=largest,
        more_harm=sum(each.outcome in HARMS for each in changed) - len(largest),
        costs=[(each, table) for each in groups for table in cost_tables(result, each, _LISTED)],
        has_sustained=any("sustained" in case for case in data["cases"]),
        has_curves=any("curves" in case for case in data["cases"]),
        broken=sorted(by_case.values(), key=_gravity),
        most=_LARGEST,
        places={case["id"]: index for index, case in enumerate(result["cases"])},
        has_ratios=any(each.shown_ratio for each in findings),
        charts={name for name, found in data["charts"].items() if found},
        explanations=explanation_tables(result),
        circumstances=notes.circumstances(result),
        alerts=notes.alerts(result),
        warnings=notes.warnings(result),
        differences=differences(result),
        hardware=hardware_by_environment(result),
        marks=MARKS,
        figures=figures,
        decimals=DECIMALS,
        version=__version__,
        style=_asset("page.css"),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, nothing in the data can close its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        plotly=_plotly(),
    )


def _tiles(result: Result, findings: list[Finding]) -> dict[str, int]:
    counts, untimed = tally(findings), untimed_arms(result)
    judged = any(each["paired"] and not is_check(each) for each in result["comparisons"])
    usual = [*_ALWAYS_COUNTED * judged, *_ALWAYS_CHECKED * bool(untimed), "failed"]
    # A zero would claim too much where nothing of the kind was compared.
    if not any(WARNINGS.name in each.checks for each in findings):
        usual = [name for name in usual if name != WARNED]
    outputs = [each.checks[OUTPUTS.name] for each in findings if OUTPUTS.name in each.checks]
    if outputs and all(map(is_without_outputs, outputs)):
        usual = [name for name in usual if name not in (MISMATCHED, *OUTPUTS.passing)]
    return {
        name: counts.get(name, 0)
        for name in MARKS
        if name in (*usual, *counts) and (untimed or name not in OUTPUT_COUNTS)
    }


def _title(groups: list[Group]) -> str:
    """The comparisons that have verdicts, or else the other ones, or else the arms."""
    if not groups:
        return "Nothing was measured"
    paired = [group for group in groups if any(each.paired for each in group.findings)]
    chosen = paired or [group for group in groups if group.baseline] or groups
    arms: dict[str | None, list[str]] = {}
    for group in chosen[:_NAMED]:
        arms.setdefault(group.baseline, []).append(group.arm)
    parts = [
        ", ".join(labels) + (f" against {baseline}" if baseline else "")
        for baseline, labels in arms.items()
    ]
    if rest := len(chosen[_NAMED:]):
        parts.append(counted(rest, "more comparison" if chosen[0].baseline else "more arm"))
    return visible("; ".join(parts))


def _gravity(finding: Finding) -> tuple[bool, bool, tuple[int, ...]]:
    """As in the answer: the user's own cases, and then the operators that those call."""
    row = finding.checks.get(OUTPUTS.name)
    order = priority(row) if row and "findings" in row else (-1,)
    return finding.fails_in_baseline, order[0] >= 0 or not finding.mismatched, order


def _largest(changed: list[Finding]) -> list[Finding]:
    """Each kind of harm has its own rows, and the rest share those that are left."""
    ordered = sorted(changed, key=lambda each: each.prominence)
    harm = [e for outcome in HARMS for e in [f for f in ordered if f.outcome == outcome][:_LARGEST]]
    return (
        harm
        + [each for each in ordered if each.outcome not in HARMS][: max(0, _LARGEST - len(harm))]
    )


def _with_names(sentence: str) -> Markup:
    """An id may be a statement, which would run into the words around it."""
    return Markup(unquoted(str(escape(sentence)), "<code>{}</code>".format))


def _asset(name: str) -> str:
    return files("torchrig.report").joinpath("page_parts", name).read_text("utf-8")


@cache
def _plotly() -> str:
    """plotly.js from the installed package, packed to under half its size. The page unpacks it."""
    source = files("plotly").joinpath("package_data", "plotly.min.js").read_bytes()
    return b64encode(gzip.compress(source, compresslevel=4, mtime=0)).decode()
