"""Which cases follow each other in one process on a GPU, where starting CUDA is slow."""

from torchrig.plan.cases import Case


def can_share(case: Case) -> bool:
    """Whether it is known to leave nothing behind that a later case would notice."""
    plain = case.axes.get("mode", "eager") == "eager" and case.axes["record_function"] == "stock"
    return plain and case.is_built_in and "torch.library" not in case.definition.get("setup", "")
