"""What every writer takes: a result as a flat list of measurements."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torchrig.results.document import TIME, Case, Environment, Measurement, Result, Run, Value


@dataclass(frozen=True)
class Said:
    """A candidate's answer. The first of its lines is the sentence."""

    baseline: str
    candidate: str
    outcome: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Row:
    name: str  # the case's id, and its arm's label if several arms share the file
    case: Case
    measurement: Measurement
    params: dict[str, Value]  # the case's and the arm's
    environment: Environment
    run: Run
    answer: str = ""  # the sentence on its arm, if that is a candidate

    @property
    def ok(self) -> bool:
        return self.measurement["status"] == "ok"

    @property
    def time_ns(self) -> float | None:
        time = self.measurement["metrics"].get(TIME)
        return time["value"] if time and self.ok else None

    @property
    def training(self) -> bool:
        passes = [self.params.get(key) for key in ("pass", "test", "mode")]
        return any(re.fullmatch(r"backward\d?|train(ing)?", str(each)) for each in passes)

    @property
    def device(self) -> str:
        return self.environment.get("target") or str(self.params.get("device", "cpu"))

    @property
    def failure(self) -> str:
        """The status, then the reason."""
        return ": ".join(filter(None, [self.measurement["status"], self.measurement.get("reason")]))


def rows_of(result: Result, arm: str | None, said: Sequence[Said] = ()) -> list[Row]:
    """The rows of one arm, or of all."""
    runs = {run["id"]: run for run in result["runs"]}
    environments = {each["label"]: each for each in result["environments"]}
    arms = {each["label"]: each for each in result["arms"] if arm in (None, each["label"])}
    sentences = {each.candidate: each.lines[0] for each in said}
    return [
        Row(
            case["id"] if len(arms) == 1 else f"{case['id']} ({each['arm']})",
            case,
            each,
            case["params"] | own["params"],
            environments[own["environment"]],
            runs[own["run"]],
            sentences.get(each["arm"], ""),
        )
        for case in result["cases"]
        for each in case["measurements"]
        if (own := arms.get(each["arm"]))
    ]


def shared_torch(rows: Sequence[Row]) -> str | None:
    """The torch version, if all rows have the same."""
    versions = {row.environment.get("torch") for row in rows}
    return versions.pop() if len(versions) == 1 else None


def answer_entry(rows: Sequence[Row]) -> dict[str, str]:
    """For a format whose header takes any key."""
    text = " ".join(dict.fromkeys(row.answer for row in rows if row.answer))
    return {"torchrig_answer": text} if text else {}


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"
