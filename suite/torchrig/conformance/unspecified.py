"""What torch's documentation leaves open, and so is no finding. Operators go by their last name."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np

from torchrig.conformance import kinds
from torchrig.conformance.arrays import Input, is_inexact
from torchrig.conformance.samples import Sample
from torchrig.protocol import Evaluation, Part

# Only the shape, dtype and strides of their results are set.
_UNSET = re.compile(r"(new_)?empty(_like|_strided|_permuted)?|resize(_as)?_")
# Which of several equal elements they pick or put first is not said.
_PICKING = re.compile(r"(arg|m)?sort|topk|kthvalue|(nan)?(median|quantile)|mode|cumm(ax|in)")
# Either zero is the larger of the two.
_CHOOSING = re.compile(r"f?(max|min)(imum)?|clamp.*|relu6?|hardtanh|threshold")
# Where an index repeats, which value they write is not said.
_OVERWRITING = re.compile(r"scatter|put|index_put|index_copy|max_unpool\dd")
# LAPACK promises nothing for a matrix that is ill-conditioned, extreme or not finite.
_FACTORING = re.compile(
    r"linalg\.(?!.*norm|vecdot|cross|diagonal|vander|multi_dot|matmul).*|(cholesky|lu|svd|pca).*"
    r"|qr|geqrf|ormqr|logdet|pinverse|matrix_exp|triangular_solve"
)
# A norm of order 2 or -2 factors a matrix too, and that of a vector does not.
_SPECTRAL_NORM = re.compile(r"linalg\.(matrix_)?norm\(\w+, (.*\bord=)?-?2(\.0)?[,)]")
_ONE_AXIS = re.compile(r"\bdim=(-?\d+|[(\[]-?\d+,?[)\]])[,)]")
# The part of a decomposition that does not depend on signs, phases or order.
_UNIQUE = {
    "svd": "{}[1]",
    "svd_lowrank": "{}[1]",
    "pca_lowrank": "{}[1]",
    "eigh": "{}[0]",
    "eig": "{}[0].abs().sort()[0]",
    "eigvals": "{}.abs().sort()[0]",
    "qr": "{}[1].abs()",
    "geqrf": "{}[0].triu().abs()",
    "lstsq": "{}[0]",
}
_ANY_ORDER = re.compile(r"sorted=False|topk\(.*(True|False), False\)")
# A cast of a float that the integer dtype can't hold is undefined.
_TO_INTEGER = re.compile(r"torch\.u?int\d|\.(long|int|short|char|byte)\(")
# They round to 8 bits on the way, and a value halfway between two steps may go to either.
_REQUANTIZING = re.compile(r"(dynamic|quantized)_(linear|conv2d)")
# These take a degree or a count, and work for that long.
_COUNTING = re.compile(r".*_polynomial_.*")
# These step from a negative argument up to zero, one by one.
_STEPPING = re.compile(r"polygamma|zeta")
# They trust their caller, and would read or write past an input that does not fit.
_UNCHECKING = re.compile(r"_[a-z].*|native_.*|.*backward.*|unsafe_.*|grid_sampler_.*|default")


class Rules:
    """Those of one operator."""

    def __init__(self, operator: str) -> None:
        self._name = name = operator.rpartition(".")[2]
        self.factors = bool(_FACTORING.fullmatch(operator))
        self.keeps_shapes = bool(_UNCHECKING.fullmatch(name) or _OVERWRITING.fullmatch(name))
        self.counts = bool(_COUNTING.fullmatch(name))
        self.sets_values = not _UNSET.fullmatch(name)
        self.signs_zeros = not _CHOOSING.fullmatch(name)
        self.coarse = ["bfloat16"] * bool(_REQUANTIZING.fullmatch(name))  # it too has 8 bits

    def specified(self, sample: Sample) -> Sample | None:
        """A template as far as its result is defined."""
        if _ANY_ORDER.search(sample.call):
            return None
        if _OVERWRITING.fullmatch(self._name) and not re.search(r"True|reduce=", sample.call):
            rows = (
                e.values.reshape(-1, *e.shape[-1:])
                for e in sample.inputs.values()
                if e.shape and e.size and "int" in e.dtype
            )
            if any(len(np.unique(row)) < len(row) for each in rows for row in each):
                return None
        if self._name in _UNIQUE and sample.call.endswith(")"):
            return replace(sample, call=_UNIQUE[self._name].format(sample.call))
        return sample

    def allows(self, sample: Sample) -> bool:
        factors = self.factors or _is_factoring_norm(sample)
        if (factors or sample.draws) and sample.kind in kinds.OF_VALUES:
            return sample.draws and not factors and sample.kind == kinds.BOUND
        if _STEPPING.fullmatch(self._name) and sample.kind == kinds.LARGE:
            return all((each.used.real > -1e4).all() for each in sample.data.values())
        # How quantizing saturates is a finding of its own, and not of each operator after it.
        casts = _TO_INTEGER.search(sample.call) or "quantize" in sample.setup
        if "quantize" in sample.call and not casts:
            return not any(np.isnan(each.used).any() for each in sample.data.values())
        if is_inexact(sample.dtype) and casts:
            low = 0 if re.search(r"uint|byte", sample.call) else -127
            reals = (each.used.real for each in sample.data.values())
            return all(((each >= low) & (each <= 127)).all() for each in reals)
        return True

    def compares(self, sample: Sample, part: Part) -> bool:
        """Whether the values of that part are defined."""
        if sample.gradient and _is_factoring_norm(sample):
            return all(map(_has_full_rank, sample.data.values()))
        picks = _PICKING.fullmatch(self._name) and "stable=True" not in sample.call
        if picks and (sample.gradient or part["dtype"] == "int64"):
            is_values = part["path"] in ("result", "result[0]") and self._name != "argsort"
            if sample.gradient or not is_values:
                first = next(iter(sample.inputs.values()))
                return len(np.unique(first.used)) == first.size
        return self.sets_values

    def is_singular(self, in_float64: Evaluation) -> bool:
        """Rounding can hide that a matrix is singular, and float64 then refuses it."""
        return self.factors and in_float64["status"] == "failed"


def _is_factoring_norm(sample: Sample) -> bool:
    if "'nuc'" in sample.call:
        return True
    if not _SPECTRAL_NORM.search(sample.call) or _ONE_AXIS.search(sample.call):
        return False
    return any(len(each.shape) >= 2 for each in sample.data.values())


def _has_full_rank(given: Input) -> bool:
    """Along any two axes. Otherwise some of its singular vectors are anyone's choice."""
    values = given.values.astype(complex)
    matrices = (np.moveaxis(values, axes, (-2, -1)) for axes in combinations(range(values.ndim), 2))
    return "expand" not in given.layout and all(
        (np.linalg.matrix_rank(each) == min(each.shape[-2:])).all() for each in matrices
    )
