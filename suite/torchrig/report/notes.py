"""What a reader must know before believing the figures: how they were judged, and warnings."""

from collections import defaultdict
from dataclasses import dataclass

from torchrig.report.figures import percent
from torchrig.report.text import counted
from torchrig.results.checks import SAMPLED, is_timed, sampled_arms
from torchrig.results.document import Result, Run
from torchrig.results.parts import split, unrelated_arms
from torchrig.results.text import visible

_STATES = {
    "out_of_budget": "The budget ran out before the run was complete",
    "interrupted": "The run was interrupted before it was complete",
    "failed": "The run failed before it was complete",
}
_DRIFT = (
    "Unpaired figures come from different runs. Their intervals leave out the drift between "
    "runs and machines, so they get no verdict."
)
_APART = "Outputs are compared only within a run, so a check is not compared with the other runs."
_UNRELATED = "The runs of these arms share no case with another of their kind, and stand alone."


@dataclass(frozen=True)
class Note:
    """A sentence, and the arms, environments or cases that it is about."""

    text: str
    subjects: tuple[str, ...] = ()

    def named(self, limit: int) -> tuple[tuple[str, ...], str]:
        """The first subjects, and words for the rest."""
        rest = len(self.subjects) - limit
        return self.subjects[:limit], f" and {rest:,} more" if rest > 0 else ""


def _grouped(pairs: list[tuple[str, list[str]]]) -> list[Note]:
    subjects: dict[str, dict[str, None]] = defaultdict(dict)
    for text, names in pairs:
        subjects[visible(text)].update(dict.fromkeys(map(visible, names)))
    return [Note(text, tuple(names)) for text, names in subjects.items()]


def _arms(result: Result, run: Run) -> list[str]:
    """What tells this run from the others, if there are others."""
    if len(result["runs"]) == 1:
        return []
    return [arm["label"] for arm in result["arms"] if arm["run"] == run["id"]]


def alerts(result: Result) -> list[Note]:
    """What changes the meaning of the verdicts, and so stands beside them."""
    found = []
    for run in result["runs"]:
        if run["state"] in _STATES:
            found.append((f"{_STATES[run['state']]}.", _arms(result, run)))
        analysis = run.get("analysis")
        if analysis and "original_margin" in analysis:
            new, old = percent(analysis["margin"]), percent(analysis["original_margin"])
            rule = f"a margin of {old}" if old != new else "its own verdicts"
            text = f"This is a re-analysis with a margin of {new}. The run stopped by {rule}."
            found.append((text, _arms(result, run)))
    if any(not each["paired"] and each["status"] == "ok" for each in result["comparisons"]):
        found.append((_DRIFT, []))
    if not all(map(is_timed, result["runs"])) and len(split(result)) > 1:
        found.append((_APART, []))
    if unrelated := unrelated_arms(result):
        found.append((_UNRELATED, unrelated))
    if sampled := sampled_arms(result):
        found.append((SAMPLED, sampled if len(result["runs"]) > 1 else []))
    return _grouped(found)


def warnings(result: Result) -> list[Note]:
    """Those of runs, environments and cases, with identical ones told once."""
    found = [(text, _arms(result, run)) for run in result["runs"] for text in run["warnings"]]
    imported = {run["id"] for run in result["runs"] if run["state"] == "imported"}
    ours = {arm["environment"] for arm in result["arms"] if arm["run"] not in imported}
    found += [
        ("Not pinned: the packages did not come from a lock.", [each["label"]])
        for each in result["environments"]
        if not each["pinned"] and each["label"] in ours
    ]
    of_cases = [(text, [case["id"]]) for case in result["cases"] for text in case["warnings"]]
    return _grouped(found) + sorted(_grouped(of_cases), key=lambda note: -len(note.subjects))


def margins(result: Result) -> dict[str, float]:
    """The margin that each arm's verdicts were judged by."""
    by_run = {run["id"]: run["analysis"]["margin"] for run in result["runs"] if "analysis" in run}
    return {arm["label"]: by_run[arm["run"]] for arm in result["arms"] if arm["run"] in by_run}


def _has_unknown_host(result: Result) -> bool:
    """Another tool's file may not say where it ran."""
    known = {m["arm"] for case in result["cases"] for m in case["measurements"] if "host" in m}
    return len(result["runs"]) > 1 and any(arm["label"] not in known for arm in result["arms"])


def circumstances(result: Result) -> list[str]:
    """A few words each on what was measured, how, where and when."""
    runs, hosts = result["runs"], result["hosts"]
    facts = [counted(len(result["cases"]), "case")]
    if len(runs) > 1:
        facts.append(counted(len(runs), "run"))
    elif rounds := runs[0].get("rounds"):
        facts.append(counted(len(rounds), "round"))
    if not any(map(is_timed, runs)):
        facts.append("not timed")
    judged = {each["candidate"] for each in result["comparisons"] if each["paired"]}
    if used := sorted({margin for arm, margin in margins(result).items() if arm in judged}):
        facts.append(f"margin {' or '.join(map(percent, used))}")
    if tools := sorted({run["tool"]["name"] for run in runs if run["state"] == "imported"}):
        facts.append(f"imported from {', '.join(tools)}")
    if len(hosts) > 1:
        facts.append(counted(len(hosts), "host"))
    elif hosts and hosts[0]["hardware"].get("cpu") and not _has_unknown_host(result):
        facts.append(str(hosts[0]["hardware"]["cpu"]))
    if days := sorted({run["started"][:10] for run in runs if run["started"]}):
        facts.append(days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}")
    return [visible(fact) for fact in facts]
