"""Whether a result's findings held in a second run, and what differed between the two."""

from collections.abc import Iterator
from typing import Any, TypedDict

from torchrig.investigate.replanning import definition_key
from torchrig.investigate.showing import layout_notes
from torchrig.metrics.new_warnings import new_warnings
from torchrig.metrics.registry import CHECKS, OUTPUTS, WARNINGS
from torchrig.report.differences import differences
from torchrig.report.figures import ratio
from torchrig.report.text import counted
from torchrig.results.document import TIME, Agreement, Case, Comparison, Result
from torchrig.results.text import visible

_QUIET_ROWS = 20
_EAGER = "its eager form"  # as a baseline
_AGREE = ("identical", "close")
_UNEVENTFUL = ("same", "ok", "unchecked", *_AGREE)

Key = tuple[str, str, str | None, str]  # case, metric, baseline and candidate


class Seen(TypedDict):
    """`outcome` is a verdict or a status. `details` are a difference, a layout or warnings."""

    outcome: str
    ratio: float | None
    low: float | None
    high: float | None
    outputs_agree: bool | None
    details: list[str]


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
    rows = _rows(recorded), _rows(new)
    before, after = _outcomes(recorded, rows[0]), _outcomes(new, rows[1])
    cases = [{case["id"]: case for case in result["cases"]} for result in (recorded, new)]
    checked: list[Check] = []
    for key, was in before.items():
        case, metric, baseline, candidate = key
        # A case that no longer runs has no row of warnings, and its status is in that of outputs.
        status = after.get((case, OUTPUTS.name, baseline, candidate)) if was["details"] else None
        if (now := after.get(key, status) or _screened_out(cases[1].get(case), key, was)) is None:
            continue
        pair = rows[0].get(key), rows[1].get(key)
        failed = any(each and each["status"] != "ok" for each in pair)
        timed = (case, TIME, baseline, candidate) in before
        if metric in CHECKS and failed and timed and not was["details"]:
            continue  # the row of time says so
        keys = {definition_key(each[case], candidate) for each in cases}
        checked.append(
            {
                "case": case,
                "metric": metric,
                "baseline": baseline,
                "candidate": candidate,
                "recorded": was,
                "now": now,
                "held": _held(was, now) and _is_same_finding(*pair),
                "definition_changed": len(keys) > 1,
            }
        )
    return checked


def _screened_out(case: Case | None, key: Key, was: Seen) -> Seen | None:
    """A cost has no row where its screen sees nothing, and then a change in it did not hold."""
    sides = [each for each in case["measurements"] if each["arm"] in key[2:]] if case else []
    screened = sum("screen" in each["metrics"].get(key[1], {}) for each in sides) == 2
    return _plain("not seen by the screen") if screened and was["outcome"] != "same" else None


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
    listed = TIME if any(each["metric"] == TIME for each in checked) else OUTPUTS.name
    for title, members in groups.items():
        quiet = [each for each in members if _is_quiet(each)]
        main = [each for each in quiet if each["metric"] == listed]
        shown = [each for each in members if not _is_quiet(each)] + main[:_QUIET_ROWS]
        yield from ["", title] if members else []
        for each in shown:
            about = [each["metric"]] * (each["metric"] != TIME) + [each["candidate"]] * several
            about += [f"against {_EAGER}"] * (each["baseline"] == _EAGER)
            yield visible(f"  {each['case']}" + f" ({', '.join(about)})" * bool(about))
            note = "; its definition has changed" * each["definition_changed"]
            yield f"    was {_described(each['recorded'])}, now {_described(each['now'])}{note}"
            was, now = each["recorded"]["details"], each["now"]["details"]
            for text in dict.fromkeys([*was, *now]):
                when = "both" if text in was and text in now else "was" if text in was else "now"
                yield visible(f"      {when}: {text}")
        if rest := len(members) - len(shown):
            what = "without a change" if title == "held" else "whose outputs were unchecked"
            yield f"  … and {rest:,} more {what}"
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


def _is_quiet(check: Check) -> bool:
    sides = check["recorded"], check["now"]
    if check["held"] is False or any(each["details"] for each in sides):
        return False
    # Outputs that could be compared before, and no longer can, are worth a line.
    lost = check["now"]["outcome"] == "unchecked" != check["recorded"]["outcome"]
    return not lost and all(each["outcome"] in _UNEVENTFUL for each in sides)


def _rows(result: Result) -> dict[Key, Comparison]:
    return {
        (each["case"], each["metric"], each["baseline"], each["candidate"]): each
        for each in result["comparisons"]
    }


def _outcomes(result: Result, rows: dict[Key, Comparison]) -> dict[Key, Seen]:
    """A run with one arm has only statuses, and how a converted case agrees with its eager form."""
    measured = [(case["id"], each) for case in result["cases"] for each in case["measurements"]]
    eager: dict[Key, Seen] = {
        (case, OUTPUTS.name, _EAGER, each["arm"]): _against_eager(each["against_eager"])
        for case, each in measured
        if "against_eager" in each
    }
    if len(result["arms"]) > 1:
        return eager | {
            key: _compared(each, rows.get((key[0], OUTPUTS.name, *key[2:])))
            for key, each in rows.items()
        }
    return {
        (case, TIME, None, each["arm"]): _plain(each["status"]) for case, each in measured
    } | eager


def _against_eager(outputs: Agreement) -> Seen:
    agree = outputs["agree"]
    return {
        "outcome": "close" if agree else "differs",
        "ratio": None,
        "low": None,
        "high": None,
        "outputs_agree": agree,
        "details": [] if agree else [outputs.get("reason", "")],
    }


def _compared(each: Comparison, outputs: Comparison | None) -> Seen:
    verdict = outputs["verdict"] if outputs and each["metric"] in (TIME, OUTPUTS.name) else None
    details = [str(each["reason"])] * (each["verdict"] == "differs") + layout_notes(each)
    details += [f"{warned['category']}: {warned['text']}" for warned in each.get("warnings", [])]
    statuses = each["baseline_status"], each["candidate_status"]
    return {
        "outcome": each["verdict"] or " to ".join(dict.fromkeys(statuses)),
        "ratio": each["ratio"],
        "low": each["low"],
        "high": each["high"],
        "outputs_agree": None if verdict in (None, "unchecked") else verdict in _AGREE,
        "details": details,
    }


def _plain(outcome: str) -> Seen:
    return Seen(outcome=outcome, ratio=None, low=None, high=None, outputs_agree=None, details=[])


def _held(was: Seen, now: Seen) -> bool | None:
    outcomes = was["outcome"], now["outcome"]
    if any(word in each for each in outcomes for word in ("undecided", "missing", "unchecked")):
        return None
    return outcomes[0] == outcomes[1] or all(each in _AGREE for each in outcomes)


def _is_same_finding(was: Comparison | None, now: Comparison | None) -> bool:
    """Another warning, or a difference in another place, is not the one that was recorded."""
    if was is None or now is None:
        return True
    if was["metric"] == WARNINGS.name:
        return not new_warnings(now.get("warnings", []), was.get("warnings", []))
    old, new = ({each["path"] for each in row.get("differences", [])} for row in (was, now))
    return old <= new and set(layout_notes(was)) <= set(layout_notes(now))


def _described(seen: Seen) -> str:
    return f"{seen['outcome']} {ratio(seen['ratio'])}".strip()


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
