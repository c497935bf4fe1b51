"""How two arms' outputs compare when they never met: the values are not stored, only verdicts."""

from collections.abc import Iterable

from torchrig.metrics.registry import OUTPUTS
from torchrig.results.document import Agreement, Comparison


def inferred_outputs(blank: Comparison, recorded: Iterable[Comparison]) -> Comparison:
    """`blank` names the case and the two arms, and `recorded` are the case's rows of outputs."""
    row: Comparison = {**blank, "metric": OUTPUTS.name}
    recorded = list(recorded)
    compared = {what for each in recorded if (what := each.get("details", {}).get("compared"))}
    if compared:
        row["details"] = {"compared": compared.pop()}
    if row["status"] != "ok":
        return row
    baseline, candidate = row["baseline"], row["candidate"]
    known = {(each["baseline"], each["candidate"]): each for each in recorded if each["verdict"]}
    if direct := known.get((candidate, baseline)):
        return _reversed(row, direct)
    for third in dict.fromkeys(arm for arm, _ in known):
        old, new = known.get((third, baseline)), known.get((third, candidate))
        verdicts = {each["verdict"] for each in (old, new) if each}
        if not (old and new) or "unchecked" in verdicts or verdicts == {"differs"}:
            continue
        agree = "differs" not in verdicts
        row["verdict"] = (
            "identical" if verdicts == {"identical"} else "close" if agree else "differs"
        )
        row["reason"] = reason = (
            f"{'both agree' if agree else 'only one of the two agrees'} with {third}"
        )
        row["outputs"] = {"agree": agree, "reason": reason}
        if old.get("sampled") or new.get("sampled"):
            row["sampled"] = True
        return row
    return {**row, "verdict": "unchecked", "reason": "these two arms were never compared"}


def _reversed(row: Comparison, direct: Comparison) -> Comparison:
    kept = row.get("details")  # the others may hold for one direction only
    row = {**direct, "baseline": row["baseline"], "candidate": row["candidate"]}
    row.pop("details", None)
    row.pop("findings", None)  # their words have a direction, and a fix one way is none the other
    if kept:
        row["details"] = kept
    direction = f"from {direct['baseline']} to {direct['candidate']}"
    if direct["verdict"] == "differs":
        row["reason"] = f"{direction}, {direct['reason']}"
    if notes := direct.get("notes"):
        row["notes"] = [f"Going {direction}: {note}" for note in notes]
    if differences := direct.get("differences"):
        row["differences"] = [
            {**each, "baseline": each["candidate"], "candidate": each["baseline"]}
            for each in differences
        ]
    if direct["outputs"]:
        agreement: Agreement = {**direct["outputs"]}
        agreement.pop("max_rel_error", None)  # it was scaled by the other side
        if "differences" in direct:
            agreement["reason"] = str(row["reason"])
        row["outputs"] = agreement
    return row
