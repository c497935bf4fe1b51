"""Where each time belongs in the tables of `torch.utils.benchmark.Compare`."""

from collections import Counter
from dataclasses import dataclass, replace

from torchrig.results.checks import untimed_arms
from torchrig.results.document import TIME, Case, Measurement, Result, step_times


@dataclass(frozen=True)
class Place:
    label: str
    threads: int
    arm: str
    sub_label: str
    description: str


@dataclass(frozen=True)
class Cell:
    place: Place
    case: Case
    measurement: Measurement

    @property
    def times(self) -> list[float]:
        """Nanoseconds for a step, in every block or imported sample. Empty if there is no time."""
        metric = self.measurement["metrics"].get(TIME)
        if self.measurement["status"] != "ok" or not metric or metric["unit"] != "ns":
            return []
        blocks = [time for each in self.measurement["rounds"] for time in step_times(each)]
        return blocks or metric.get("samples") or [metric["value"]]


def cells(result: Result) -> list[Cell]:
    """No two share a place: where captions would make them, the row is the case's id."""
    arms = {arm["label"]: arm for arm in result["arms"]}
    found, untimed = [], untimed_arms(result)
    for case in result["cases"]:
        counts = [each["threads"] for each in case["measurements"] if "threads" in each]
        for each in (each for each in case["measurements"] if each["arm"] not in untimed):
            asked = {**case["params"], **arms[each["arm"]]["params"]}.get("threads")
            threads = each.get("threads", asked if type(asked) is int else max(counts, default=1))
            row = case.get("sub_label", case["workload"] if "description" in case else case["id"])
            label, column = case.get("label", case["workload"]), case.get("description", TIME)
            found.append(Cell(Place(label, threads, each["arm"], row, column), case, each))
    taken = Counter(cell.place for cell in found)
    crowded = {cell.case["id"] for cell in found if taken[cell.place] > 1}
    return [
        replace(cell, place=replace(cell.place, sub_label=cell.case["id"]))
        if cell.case["id"] in crowded
        else cell
        for cell in found
    ]
