"""The layout of torch's Compare, and the rates beside a time."""

import csv
import io

import click

from results.scripted import scripted
from torchrig.report import compare
from torchrig.report.formats import render


def captioned(cases, **options):
    """A case is named `sub_label description threads`."""
    result = scripted(cases, **options)
    for case in result["cases"]:
        sub_label, description, threads = case["id"].split()
        case.update(label="sums", sub_label=sub_label, description=description)
        case["params"] = {"threads": int(threads)}
    return result


def test_a_table_has_groups_of_threads_rows_by_arm_and_columns_by_description():
    result = captioned(
        {
            "plain small 4": (2345.6, "out_of_memory"),
            "plain small 1": (1234.5, 2469.0),
            "plain large 1": (98765.0, 98765.0),
            "fused large 1": (45678.0, "unsupported"),
        }
    )
    assert render(result, "compare").partition("\n\n")[2].splitlines() == [
        "[-------------------- sums --------------------]",
        "                |          small  |        large",
        "1 thread: --------------------------------------",
        "  (old)  plain  |           1.23  |         98.8",
        "         fused  |                 |         45.7",
        "  (new)  plain  |           2.47  |         98.8",
        "         fused  |                 |  unsupported",
        "4 threads: -------------------------------------",
        "  (old)  plain  |           2.35  |",
        "  (new)  plain  |  out of memory  |",
        "",
        "Times are in µs.",
        "",
        "new against old",
        "  outputs: 2 identical, 0 close, 0 differ, 0 unchecked, 2 with none to compare",
        "  warnings: none new",
    ]


def test_the_best_and_worst_of_a_column_are_coloured_and_a_tie_is_not():
    cases = {"a x 1": (100, 200, 300), "a y 1": (700, 700, 700)}
    text = compare.render(captioned(cases, labels="pqr"), colour=True)
    assert click.style("100", fg="green") in text
    assert click.style("300", fg="red") in text
    table = text[text.index("[--") :]
    assert table.count("\x1b[32m") == table.count("\x1b[31m") == 1


def test_a_noisy_cell_is_marked_and_loses_digits():
    text = render(captioned({"a x 1": (123.4,)}, labels=["only"], noise=0.2), "compare")
    assert "  a  |  (! 21%) 120\n" in text
    assert "marks a noisy cell" in text


def test_cases_with_the_same_captions_never_share_a_cell_and_text_stays_text():
    result = scripted({"first": (100, 100), "second\x1b[2J": (300, 300)})
    for case in result["cases"]:
        case.update(label="one", sub_label="same", description="alike")
    text = render(result, "compare").partition("\n\n")[2]
    assert (text.count("first"), text.count("second\\x1b[2J"), text.count("same")) == (2, 2, 0)


def test_rates_are_work_over_time():
    result = scripted({"streams": (2000,), "computes": (4000,)}, labels=["only"], noise=0)
    result["cases"][0]["work"] = {"flops": 1000, "bytes": 12000}
    result["cases"][1]["work"] = {"flops": 8e6}
    assert [
        [each and round(float(each)) for key, each in row.items() if key.endswith("_per_s")]
        for row in csv.DictReader(io.StringIO(render(result, "csv")))
    ] == [[5 * 10**8, 6 * 10**9], [2 * 10**12, ""]]
    assert "6.00 GB/s" in render(result, "terminal")
    assert "2.00 TFLOP/s" in render(result, "terminal")
