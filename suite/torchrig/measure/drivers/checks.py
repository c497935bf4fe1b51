"""A case of `torchrig check`: its outputs and warnings, and no timing."""

from collections.abc import Sequence

from torchrig.measure.drivers.outputs import OutputChecker
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.run_state import CaseRecord, Entry
from torchrig.plan.planning import Arm


def check_case(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    checker = OutputChecker(context, record)
    outcomes = checker.record(arms)
    checker.compare([arm for arm in arms if outcomes[arm.label]["status"] == "ok"], outcomes)
    return {"case": record.case.id, "round": context.number, "turns": "block", "arms": outcomes}
