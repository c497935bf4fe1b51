"""The series that a program printed in each arm, as the page plots them."""

from collections.abc import Sequence
from typing import Any

from torchrig.results.document import Case, Comparison
from torchrig.results.text import visible


def curves_of(case: Case, rows: Sequence[Comparison]) -> list[dict[str, Any]]:
    """`rows` are the case's comparisons, which have the first steps at fault."""
    sides = [each for each in case["measurements"] if "curves" in each]
    return [
        {
            "name": visible(name),
            "arms": [
                {"arm": visible(side["arm"]), **side["curves"][name]}
                for side in sides
                if name in side["curves"]
            ],
            "faults": [
                {"arm": visible(row["candidate"]), "step": each["index"][0]}
                for row in rows
                for each in row.get("differences", ())
                if each["path"] == name and each.get("index")
            ],
        }
        for name in dict.fromkeys(name for side in sides for name in side["curves"])
    ]
