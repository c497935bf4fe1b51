"""Which cases follow each other in one process, to save starting one for each."""

from torchrig.plan.cases import Case


def can_share(case: Case, target: str) -> bool:
    """Whether it is known to leave nothing behind that a later case would notice."""
    plain = case.axes.get("mode", "eager") == "eager" and case.axes["record_function"] == "stock"
    # With the stock allocator, a time on the CPU depends on what the heap held before.
    fits = target == "cuda" or (
        target == "cpu" and case.axes["threads"] == 1 and case.allocator == "fixed"
    )
    registers = "torch.library" in case.workload.definition.get("setup", "")
    return plain and fits and case.is_built_in and not registers
