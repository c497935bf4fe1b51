"""What a case in one lane may owe to the cases in the others. Such a visit is made again, alone."""

from collections.abc import Iterator

from torchrig.measure.drivers.outputs import OTHER_WORK
from torchrig.measure.run_state import CaseRecord, Entry, Outcome, uses_others_gpu
from torchrig.results.document import CONFORMANCE

_BUS_ERROR = "(Bus error)"  # as when a mapped file is cut short. Other crashes are a case's own


def suspicion(record: CaseRecord, entry: Entry) -> str | None:
    """What happened, as the start of a sentence."""
    found = (
        f"{text} in {label} while other cases ran beside it"
        for label, outcome in entry["arms"].items()
        for text in _troubles(outcome, record.case.is_built_in or record.case.kind == CONFORMANCE)
    )
    return next(found, None)


def _troubles(outcome: Outcome, built_in: bool) -> Iterator[str]:
    """All cases share the memory. Users' cases may also share a file, a port or a second GPU."""
    later = [outcome.get("sample_failure"), outcome.get("cost_failure", ("", None))[1]]
    for ending in (outcome, *filter(None, later)):
        status = ending["status"]
        lost_its_file = status == "crashed" and ending["reason"].endswith(_BUS_ERROR)
        if status == "out_of_memory" or ((status == "failed" or lost_its_file) and not built_in):
            yield f"It failed ({ending['reason']})"
    if built_in:
        return
    if uses_others_gpu(outcome.get("readings", ())):
        yield "It used a GPU that was not its own"
    outputs = outcome.get("outputs")
    if outputs and outputs["reason"] and not outputs["reason"].startswith(OTHER_WORK):
        yield "Its outputs did not agree"
    if outcome.get("new_warnings"):
        yield "It gave a new warning"
