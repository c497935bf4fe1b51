"""The terminal, Markdown and CSV reports. UPDATE_GOLDEN=1 rewrites the golden files."""

import csv
import io
import json
import os
import subprocess
import sys
from html import unescape
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from report import examples
from torchrig.errors import InputError
from torchrig.report.formats import FORMATS, render, show
from torchrig.report.markdown import MOST_BYTES
from torchrig.report.text import visible
from torchrig.results.analysis import reanalyse
from torchrig.results.document import Result

GOLDEN = Path(__file__).parent / "golden"
SUFFIXES = {"terminal": "txt", "markdown": "md", "csv": "csv"}


def squeezed(text: str) -> str:
    return "".join(text.split())


def rows(result: Result) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(render(result, "csv"))))


@pytest.mark.parametrize("format", SUFFIXES)
@pytest.mark.parametrize("name", ["paired", "single", "merged", "check", "costs"])
def test_golden(name: str, format: str) -> None:
    # A figure's last digits depend on the platform's maths library.
    text = json.dumps(getattr(examples, name)())
    result = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.6g}"))
    path, report = GOLDEN / f"{name}.{SUFFIXES[format]}", render(result, format)
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(report, encoding="utf-8")
    assert report == path.read_text(encoding="utf-8")


def test_json_is_the_result() -> None:
    report = json.loads(render(examples.paired(), "json"))
    assert report.pop("answers")
    assert report == examples.paired()


def test_an_unknown_format_names_the_nearest() -> None:
    with pytest.raises(InputError, match="'markdown'"):
        render(examples.single(), "markdwon")


def test_the_list_of_formats_loads_no_renderer() -> None:
    code = "import sys, torchrig.report.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rich", "jinja2", "plotly", "scipy"} & set(loaded)


@pytest.mark.parametrize("format", FORMATS)
def test_a_result_without_cases_renders(format: str) -> None:
    report = render(examples.result({}), format)
    assert report.endswith("\n")
    assert format in ("csv", "json") or "Nothing was measured" in report


@pytest.mark.parametrize("format", FORMATS)
def test_no_control_character_gets_through(format: str) -> None:
    report = render(examples.hostile(), format).encode().decode()
    assert not set(report) & set("\x1b\x07\r\u202e")


@pytest.mark.parametrize("format", ["terminal", "markdown", "html"])
def test_a_reanalysis_is_labelled(format: str) -> None:
    report = squeezed(render(reanalyse(examples.paired(), 0.2), format))
    assert squeezed("re-analysis with a margin of 20%. The run stopped by a margin of 5%") in report


@pytest.mark.parametrize("name", ["paired", "single", "merged", "hostile"])
def test_the_terminal_report_fits_and_keeps_every_id(name: str) -> None:
    result = getattr(examples, name)()
    report = render(result, "terminal")
    assert max(map(cell_len, report.splitlines())) <= 80
    for case in result["cases"]:
        assert squeezed(visible(case["id"])) in squeezed(report)


def test_a_long_terminal_report_keeps_the_changes_and_counts_the_rest() -> None:
    report = render(examples.many(600), "terminal")
    assert "▲ 60 slower  = 540 same" in report
    assert all(f"op[size={n + 1}]" in report for n in range(0, 600, 10))
    assert "… and 500 more" in report
    assert len(report.splitlines()) < 130


def test_many_failures_with_one_reason_tell_it_once() -> None:
    failed = {"status": "out_of_memory", "reason": "no room"}
    report = render(examples.result({f"op{n}": (1, failed) for n in range(200)}), "terminal")
    assert report.count("out of memory in newer: no room") == 1
    assert "… and 80 more" in report


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_a_case_that_the_baseline_lacks_keeps_its_time(format: str) -> None:
    absent = {"status": "missing", "reason": "not measured in old"}
    report = render(examples.result({"add": (absent, 2500)}), format)
    assert "time 2.50 µs" in report
    assert "missing: not measured in old" in report


def test_each_baseline_of_an_axis_has_its_own_summary() -> None:
    labels = ("a eager", "a compile", "b eager", "b compile")
    result = examples.result({"add": (100, 50, 400, 800)}, labels)
    sides = result["cases"][0]["measurements"]
    result["arms"][2]["baseline"], result["arms"][3]["baseline"] = None, "b eager"
    result["comparisons"][1:] = examples.compare("add", sides[2], sides[3], examples.RULE)
    report = render(result, "terminal")
    assert "a compile against a eager\n  ▼ 1 faster\n  geometric mean of time: 0.500×" in report
    assert "b compile against b eager\n  ▲ 1 slower\n  geometric mean of time: 2.000×" in report


@pytest.mark.parametrize(
    ("tty", "no_color", "coloured"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_colour(monkeypatch: pytest.MonkeyPatch, tty: bool, no_color: str, coloured: bool) -> None:
    class Stream(io.StringIO):
        def isatty(self) -> bool:
            return tty

    monkeypatch.setattr(sys, "stdout", stream := Stream())
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    show(examples.paired(), "terminal")
    assert ("\x1b[" in stream.getvalue()) == coloured
    assert click.unstyle(stream.getvalue()) == render(examples.paired(), "terminal")


def test_an_ascii_stdout_gets_plain_marks_and_utf8_files(monkeypatch: pytest.MonkeyPatch) -> None:
    def shown(format: str) -> bytes:
        stream = io.TextIOWrapper(written := io.BytesIO(), encoding="ascii")
        monkeypatch.setattr(sys, "stdout", stream)
        show(examples.paired(), format)
        return written.getvalue()

    assert b"1.20 us  1.50 us  1.25x" in shown("terminal")
    assert b"\\u" not in shown("terminal")
    assert shown("markdown").decode() == render(examples.paired(), "markdown")


def test_markdown_shows_text_as_typed() -> None:
    parser = MarkdownIt("commonmark").enable("table")
    report = render(examples.hostile(), "markdown")
    inline = [child for token in parser.parse(report) for child in token.children or ()]
    spans = {token.content for token in inline if token.type == "code_inline"}
    assert {visible(name) for name in examples.HOSTILE} <= spans
    assert not {"link_open", "image"} & {token.type for token in inline}
    page = parser.render(report)
    assert not any(tag in page for tag in ("<img", "<script", "<a "))
    assert examples.HOSTILE[0] in unescape(page)


@pytest.mark.parametrize("length", [10, 2_000, 100_000])
def test_markdown_fits_a_comment(length: int) -> None:
    cases = {f"{n}{'é' * length}": (1000, 2000) for n in range(60)}
    report = render(examples.result(cases), "markdown")
    assert len(report.encode()) <= MOST_BYTES
    assert "**60 slower**" in report
    assert "HTML and CSV reports" in report


def test_csv_shows_text_as_typed_and_disarms_formulas() -> None:
    names = {row["case"] for row in rows(examples.hostile())}
    assert names - {"'=1+1", "broken"} == {visible(n) for n in examples.HOSTILE if n != "=1+1"}
    formulas = ["=1", "+1", "-1", "@A1", " =1"]
    result = examples.result({name: [1] for name in formulas}, ("cpu",))
    assert {row["case"] for row in rows(result)} == {f"'{name}" for name in formulas}


def test_csv_leaves_a_negative_number_a_number() -> None:
    growth = {"metrics": {"growth": {"unit": "bytes", "better": "lower", "value": -8}}}
    assert rows(examples.result({"add": [growth]}, ("cpu",)))[0]["candidate_value"] == "-8"


def test_a_compiled_case_in_one_arm_counts_once() -> None:
    result = examples.result({"add": (100,)}, ("alone",))
    metrics = result["cases"][0]["measurements"][0]["metrics"]
    metrics["compile"] = {"value": 2e9, "unit": "ns", "better": "lower"}
    report = render(result, "terminal")
    assert "• 1 measured" in report
    assert "2.00 s" in report
