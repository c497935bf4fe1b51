"""The ranking of operators that `explain` leaves in a result, as a table for any markup."""

from torchrig.report.figures import quantity
from torchrig.report.outline import Row, Table
from torchrig.results.document import Explanation, Operator, Part, Result
from torchrig.results.text import visible

_OPERATORS = 10


def explanation_tables(result: Result) -> list[Table]:
    return [
        _table(
            f"operators of {each['case']}: {each['candidate']} against {each['baseline']}", found
        )
        for each in result["comparisons"]
        if (found := each.get("explanation"))
    ]


def _table(title: str, found: Explanation) -> Table:
    leading, rest = found["operators"][:_OPERATORS], found["operators"][_OPERATORS:]
    # One that came or went says that the work changed, however little it costs.
    shown = leading + [each for each in rest if 0 in each["calls"]][:_OPERATORS]
    rows = [Row(visible(each["name"]), _cells(each), _remark(each)) for each in shown]
    rows += [
        Row(f"all operators ({len(found['operators']):,})", _cells(found["inside"])),
        Row("outside operators", _cells(found["outside"])),
        Row("one step, under the profiler", _cells(found["step"])),
    ]
    unsure = found["step"]["share"] is None
    footnote = "* the profiles show no clear change to share out" if unsure else ""
    columns = ("before", "after", "change", "share" + "*" * unsure)
    return Table("explanation", visible(title), columns, rows, 0, footnote, "operator")


def _cells(part: Part) -> tuple[str, ...]:
    change, share = part["candidate"] - part["baseline"], part["share"]
    return (
        quantity(part["baseline"], "ns"),
        quantity(part["candidate"], "ns"),
        "+" * (change > 0) + quantity(change, "ns"),
        "" if share is None else f"{round(share * 100, 0) + 0:.0f}%",
    )


def _remark(operator: Operator) -> str:
    before, after = (f"{count:.4g}" for count in operator["calls"])
    calls = f"{after if before == after else f'{before} to {after}'} call{'s' * (after != '1')}"
    presence = "appeared" if before == "0" else "vanished" if after == "0" else ""
    inputs = next((each["inputs"] for each in operator["shapes"]), "")
    most = "most with " if len(operator["shapes"]) > 1 else ""
    low, high = operator["low"], operator["high"]
    noise = "within the noise" if low is not None and high is not None and low < 0 < high else ""
    return visible("; ".join(filter(None, (presence, calls, inputs and most + inputs, noise))))
