"""Whether a result's findings held in a second run, and what differed between the two."""

from collections.abc import Iterator
from typing import Any, TypedDict

from torchrig.investigate.replanning import definition_key
from torchrig.report.differences import differences
from torchrig.report.figures import ratio
from torchrig.report.text import counted
from torchrig.results.document import TIME, Comparison, Measurement, Result
from torchrig.results.text import visible

_QUIET_ROWS = 20


class Seen(TypedDict):
    """`outcome` is a verdict or a status."""

    outcome: str
    ratio: float | None
    low: float | None
    high: float | None
    outputs_agree: bool | None


class Check(TypedDict):
    """`held` is None where either run has no answer."""

    case: str
    metric: str
    baseline: str | None
    candidate: str
    recorded: Seen
    now: Seen
    held: bool | None
    definition_changed: bool


def checks(recorded: Result, new: Result) -> list[Check]:
    before, after = _outcomes(recorded), _outcomes(new)
    cases = [{case["id"]: case for case in result["cases"]} for result in (recorded, new)]
    checked: list[Check] = []
    for key, was in before.items():
        case, metric, baseline, candidate = key
        if case not in cases[1] or (metric != TIME and key not in after):
            continue
        now = after[key]
        keys = {definition_key(each[case], candidate) for each in cases}
        checked.append(
            {
                "case": case,
                "metric": metric,
                "baseline": baseline,
                "candidate": candidate,
                "recorded": was,
                "now": now,
                "held": _held(was, now),
                "definition_changed": len(keys) > 1,
            }
        )
    return checked


def changes(recorded: Result, new: Result) -> list[dict[str, Any]]:
    """In hardware, base image, Python, variables and packages, for each environment."""
    found: dict[tuple[str, ...], list[str]] = {}
    for environment in new["environments"]:
        label = environment["label"]
        sides = [
            _one_environment(each, label, name) for each, name in ((recorded, "0"), (new, "1"))
        ]
        both: Any = {
            key: [item for side in sides for item in side[key]]
            for key in ("environments", "arms", "hosts", "cases")
        }
        for each in differences(both):
            found.setdefault((each.kind, each.name, *each.values), []).append(label)
    return [
        {"kind": kind, "name": name, "recorded": was, "now": now, "environments": labels}
        for (kind, name, was, now), labels in found.items()
    ]


def lines(checked: list[Check], changed: list[dict[str, Any]]) -> Iterator[str]:
    titles = {False: "did not hold", None: "not decided", True: "held"}
    groups = {title: [c for c in checked if c["held"] is held] for held, title in titles.items()}
    counts = ", ".join(f"{len(members):,} {title}" for title, members in groups.items() if members)
    yield f"{counted(len(checked), 'finding')}: {counts}."
    several = len({each["candidate"] for each in checked}) > 1
    for title, members in groups.items():
        quiet = [c for c in members if c["held"] and c["now"]["outcome"] in ("same", "ok")]
        times = [each for each in quiet if each["metric"] == TIME]
        shown = [each for each in members if each not in quiet] + times[:_QUIET_ROWS]
        yield from ["", title] if members else []
        for each in shown:
            about = [each["metric"]] * (each["metric"] != TIME) + [each["candidate"]] * several
            yield visible(f"  {each['case']}" + f" ({', '.join(about)})" * bool(about))
            note = "; its definition has changed" * each["definition_changed"]
            yield f"    was {_described(each['recorded'])}, now {_described(each['now'])}{note}"
        if rest := len(members) - len(shown):
            yield f"  … and {rest:,} more without a change, of time or memory"
    redefined = len({each["case"] for each in checked if each["definition_changed"]})
    yield ""
    if not changed and not redefined:
        yield "The hardware, the environments and the cases' definitions are as recorded."
        return
    yield "what differs: recorded → now"
    for change in changed:
        where = ", ".join(change["environments"])
        yield visible(f"  {change['name']}: {change['recorded']} → {change['now']} ({where})")
    if redefined:
        yield f"  the definition of {counted(redefined, 'case')}"


def _outcomes(result: Result) -> dict[tuple[str, str, str | None, str], Seen]:
    """A run with one arm has only statuses."""
    if len(result["arms"]) > 1:
        return {
            (each["case"], each["metric"], each["baseline"], each["candidate"]): _compared(each)
            for each in result["comparisons"]
        }
    return {
        (case["id"], TIME, None, each["arm"]): _measured(each)
        for case in result["cases"]
        for each in case["measurements"]
    }


def _compared(each: Comparison) -> Seen:
    statuses = each["baseline_status"], each["candidate_status"]
    return {
        "outcome": each["verdict"] or " to ".join(dict.fromkeys(statuses)),
        "ratio": each["ratio"],
        "low": each["low"],
        "high": each["high"],
        "outputs_agree": each["outputs"] and each["outputs"]["agree"],
    }


def _measured(each: Measurement) -> Seen:
    return Seen(outcome=each["status"], ratio=None, low=None, high=None, outputs_agree=None)


def _held(was: Seen, now: Seen) -> bool | None:
    if {was["outputs_agree"], now["outputs_agree"]} == {True, False}:
        return False
    outcomes = was["outcome"], now["outcome"]
    if any(word in each for each in outcomes for word in ("undecided", "missing")):
        return None
    return outcomes[0] == outcomes[1]


def _described(seen: Seen) -> str:
    mismatch = " with outputs that differ" * (seen["outputs_agree"] is False)
    return f"{seen['outcome']} {ratio(seen['ratio'])}".strip() + mismatch


def _one_environment(result: Result, label: str, name: str) -> dict[str, list[Any]]:
    """One environment with its hardware, under a name that the other side does not have."""
    arms = {arm["label"] for arm in result["arms"] if arm["environment"] == label}
    used = {m.get("host") for c in result["cases"] for m in c["measurements"] if m["arm"] in arms}
    hosts = [{**h, "id": name + h["id"]} for h in result["hosts"] if h["id"] in used]
    return {
        "environments": [
            {**e, "label": name} for e in result["environments"] if e["label"] == label
        ],
        "arms": [{"label": name, "environment": name}],
        "hosts": hosts,
        "cases": [{"measurements": [{"arm": name, "host": host["id"]} for host in hosts]}],
    }
