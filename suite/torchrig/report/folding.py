"""Make one finding of the rows that tell of one thing."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchrig.metrics.startup import IMPORT_TIME
from torchrig.metrics.sustained_time import SUSTAINED_TIME
from torchrig.report.findings import Finding
from torchrig.results.document import COMPILE, FIRST_CALL, TIME

_PARTNERS = {SUSTAINED_TIME.name: TIME, COMPILE: FIRST_CALL}
_ALIKE = math.log(1.5)  # ratios of import time that are further apart come from other imports


def folded(findings: Sequence[Finding]) -> list[Finding]:
    """A screened cost that proved the same is no finding, as if its screen had seen nothing."""
    judged = {
        (each.case, each.baseline, each.arm, each.metric): each
        for each in findings
        if each.status == "ok" and each.paired
    }
    fates: dict[int, Finding | None] = {}
    imports: dict[tuple[str | None, str, str], list[Finding]] = defaultdict(list)
    for (case, baseline, arm, metric), each in judged.items():
        if not each.screened:
            continue
        partner = judged.get((case, baseline, arm, _PARTNERS.get(metric, "")))
        if each.outcome == "same":
            fates[id(each)] = None
        elif metric == IMPORT_TIME.name:
            imports[baseline, arm, each.outcome].append(each)
        elif both := _together(each, partner):
            lead, other = both
            fates[id(lead)], fates[id(other)] = replace(lead, related=other), None
    for members in (each for found in imports.values() for each in _alike(found)):
        middle = members[len(members) // 2]
        fates |= dict.fromkeys(map(id, members))
        also = tuple(each.case for each in members if each is not middle)
        fates[id(middle)] = replace(middle, also=also)
    return [kept for each in findings if (kept := fates.get(id(each), each))]


def _together(cost: Finding, partner: Finding | None) -> tuple[Finding, Finding] | None:
    """The one that leads, and the one that goes with it. Harm never goes behind something less."""
    if partner is None or partner.outcome == "same":
        return None
    if partner.metric == TIME:
        one_change = partner.outcome == "slower" or partner.outcome == cost.outcome == "faster"
        return (partner, cost) if one_change else None
    return (cost, partner) if cost.rank < partner.rank else (partner, cost)


def _alike(findings: Sequence[Finding]) -> Iterator[list[Finding]]:
    members: list[Finding] = []
    for each in sorted(findings, key=lambda each: each.harm):
        if members and each.harm - members[0].harm > _ALIKE:
            yield members
            members = []
        members.append(each)
    yield members
