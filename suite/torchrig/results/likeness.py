"""Which arm of an earlier run a later run's baseline is compared with, if any."""

from collections import defaultdict
from collections.abc import Iterator

from torchrig.results.checks import untimed_arms
from torchrig.results.document import Arm, Measurement, Result
from torchrig.results.foreign import compiler_csv
from torchrig.results.identity import content_key

# Their cases have the names of models, and do other work than ours or each other's of those names.
_COMPILER_TOOLS = {compiler_csv.PERFORMANCE, compiler_csv.ACCURACY}


def baselines_between_runs(result: Result, chosen: str | None = None) -> dict[str, str]:
    """By arm, for a result whose runs aren't yet compared. `chosen` is the user's baseline."""
    likeness = _Likeness(result)
    untimed = untimed_arms(result)  # they have no figure to compare with another run's
    arms = [arm for arm in result["arms"] if arm["label"] not in untimed]
    found = {}
    for arm in (arm for arm in arms if arm["baseline"] is None):
        earlier = [each for each in arms if likeness.place(each) < likeness.place(arm)]
        earlier.sort(key=lambda other: (other["label"] != chosen, likeness.distance(arm, other)))
        for other in earlier:
            asked = other["label"] == chosen
            if (asked or likeness.may_meet(arm, other)) and likeness.overlap(arm, other):
                found[arm["label"]] = other["label"]
                break
    return found


class _Likeness:
    def __init__(self, result: Result) -> None:
        self._places = {run["id"]: place for place, run in enumerate(result["runs"])}
        self._tools = {run["id"]: run["tool"]["name"] for run in result["runs"]}
        self._environments = {each["label"]: each for each in result["environments"]}
        self._keys = {label: content_key(each) for label, each in self._environments.items()}
        self._cases: dict[str, dict[str, Measurement]] = defaultdict(dict)
        for case in result["cases"]:
            for each in case["measurements"]:
                self._cases[each["arm"]][case["id"]] = each

    def place(self, arm: Arm) -> int:
        return self._places[arm["run"]]

    def distance(self, arm: Arm, other: Arm) -> tuple[int, ...]:
        """Least for the first run of the same tool, and there for the arm that is most alike."""
        torch, their_torch = (each.partition("+")[0] for each in self._facts("torch", arm, other))
        return (
            self._tools[arm["run"]] != self._tools[other["run"]],
            self.place(other),
            other["baseline"] is not None and not (torch and torch == their_torch),
            arm["params"] != other["params"],
            # --across gives a run a baseline in each environment.
            self._keys[arm["environment"]] != self._keys[other["environment"]],
            torch != their_torch,
        )

    def may_meet(self, arm: Arm, other: Arm) -> bool:
        """Runs of one tool meet at their baselines. Another tool's file meets any arm like it."""
        tools = {self._tools[each["run"]] for each in (arm, other)}
        if len(tools) == 1:
            return other["baseline"] is None
        targets = set(self._facts("target", arm, other)) - {""}
        return len(targets) < 2 and not tools <= {*_COMPILER_TOOLS, "torchrig"}

    def overlap(self, arm: Arm, other: Arm) -> bool:
        """Between tools it takes a figure: a failure under one name shows no likeness."""
        ours, theirs = self._cases[arm["label"]], self._cases[other["label"]]
        sides = ((ours[case]["metrics"], theirs[case]["metrics"]) for case in ours.keys() & theirs)
        one_tool = self._tools[arm["run"]] == self._tools[other["run"]]
        return any(one.keys() & two or (one_tool and not (one and two)) for one, two in sides)

    def _facts(self, key: str, *arms: Arm) -> Iterator[str]:
        return (str(self._environments[arm["environment"]].get(key, "")) for arm in arms)
