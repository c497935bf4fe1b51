"""The comparison's rules, on scripted recordings and NumPy arrays."""

import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from results.scripted import refusal
from torchrig.metrics.new_warnings import new_warnings
from torchrig.metrics.outputs import evidence
from torchrig.metrics.outputs.comparison import compare_outputs
from torchrig.metrics.outputs.places import is_named
from torchrig.metrics.outputs.sides import RecordingError, Run, Terms


class Arm:
    """It returns `values` from every call, and can't run in float64 unless it has `exact` ones."""

    def __init__(self, label, values, exact=None, path="output", draws=None):
        self.label, self.values, self.exact, self.path, self.draws = (
            label,
            values,
            exact,
            path,
            draws,
        )
        self.first, self.runs = self.recording(values), 0

    def recording(self, values):
        leaf = {"kind": "tensor", "hash": hashlib.sha256(values.tobytes()).hexdigest()}
        leaf |= {"dtype": values.dtype.name, "stored": values.dtype.name, "shape": [*values.shape]}
        calls = [{"outputs": {self.path: leaf}, "changed": {}, "draws": self.draws}] * 3
        return {"before": {}, "setup_draws": None, "calls": calls, "partial": False, "dtypes": []}

    def run(self, places, keep=True, fill=None, jitter=None):
        self.runs += 1
        values = self.values if jitter is None else self.exact
        if values is None:
            raise RecordingError("no float64")
        flat = values.reshape(-1)
        return Run(
            self.recording(values), lambda _: lambda start, count: flat[start : start + count]
        )


def judged(baseline, candidate, built_in=False):
    return compare_outputs(baseline, candidate, Terms({}, built_in, True, True, frozenset()))


def verdict(old, new, **more):
    return judged(Arm("a", old, **more), Arm("b", new, **more))["verdict"]


X = np.random.default_rng(0).normal(size=(300, 500)).astype(np.float32)


def test_equal_hashes_move_no_values():
    arms = Arm("a", X), Arm("b", X.copy())
    assert (judged(*arms)["verdict"], arms[0].runs, arms[1].runs) == ("identical", 0, 0)


@given(st.integers(0, X.size - 1), st.sampled_from([np.nan, np.inf, -np.inf, 7.0]))
def test_one_element_is_found_wherever_it_lies(place, value):
    changed = X.copy()
    changed.flat[place] = value
    (found,) = judged(Arm("a", X), Arm("b", changed))["differences"]
    assert (found["index"], found["elements"]) == (list(divmod(place, 500)), 1)


def test_an_infinity_that_differs_gets_no_error_or_cosine():
    found = judged(Arm("a", X), Arm("b", np.full_like(X, np.inf)))
    assert found["outputs"].keys() == {"agree", "reason"}


def test_zeros_of_either_sign_and_nans_of_any_payload_are_close():
    old = np.array([0.0, np.nan, np.inf], np.float32)
    assert verdict(old, np.array([-0.0, -np.nan, np.inf], np.float32)) == "close"


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_past_float64s_digits_are_exact(dtype):
    assert verdict(np.array([2**62], dtype), np.array([2**62 + 1], dtype)) == "differs"


@pytest.mark.parametrize(
    ("share", "wanted"), [(1e-4, "close"), (1e-3, "unchecked"), (0.02, "differs")]
)
def test_without_float64_the_middle_is_left_open(share, wanted):
    assert verdict(X, X * np.float32(1 + share)) == wanted


def test_a_gradient_needs_float64_to_be_called_wrong():
    assert verdict(X, X * np.float32(1.1), path="w.grad") == "unchecked"
    assert verdict(X, X * np.float32(1.1), path="w.grad", exact=X.astype(float)) == "differs"


def test_a_reference_that_strays_from_both_arms_excuses_nothing():
    assert verdict(X, X * np.float32(1.1), exact=np.roll(X, 1).astype(float)) == "differs"


def test_arms_that_are_both_as_far_from_float64_are_close():
    noisy = [(X + np.random.default_rng(n).normal(0, 0.003, X.shape)).astype("f") for n in (1, 2)]
    assert verdict(*noisy, exact=X.astype(float)) == "close"
    assert verdict(X, noisy[0], exact=X.astype(float)) == "differs"


@pytest.mark.parametrize(
    ("count", "share", "wanted"), [(3, 5e-4, "close"), (3, 2e-3, "differs"), (300, 5e-4, "differs")]
)
def test_a_few_elements_may_round_a_little_further(count, share, wanted):
    exact = np.abs(X).astype(float) + 1
    changed = exact.astype(np.float32)
    changed.flat[:count] *= 1 + share
    assert verdict(exact.astype(np.float32), changed, exact=exact) == wanted


def test_past_the_limit_other_hashes_are_unchecked(monkeypatch):
    monkeypatch.setattr(evidence, "MOST_BYTES", X.nbytes - 1)
    found = judged(Arm("a", X), Arm("b", -X))
    assert (found["verdict"], "more than the limit" in found["reason"]) == ("unchecked", True)
    assert verdict(X, X) == "identical"


@pytest.mark.parametrize(("built_in", "wanted"), [(False, "differs"), (True, "unchecked")])
def test_another_stream_of_random_numbers_is_named(built_in, wanted):
    found = judged(Arm("a", X, draws="1"), Arm("b", -X, draws="2"), built_in)
    assert (found["verdict"], "other random numbers" in found["reason"]) == (wanted, True)


def test_an_arm_that_does_not_run_again_gives_no_verdict():
    candidate = Arm("b", -X)
    candidate.values = None
    assert judged(Arm("a", X), candidate)["verdict"] == "unchecked"


@pytest.mark.parametrize(
    ("path", "name", "named"),
    [
        ("output.loss", "loss", True),
        ("output.loss_scale", "loss", False),
        ("output[1].a", "[1]", True),
        ("output[10]", "output[1]", False),
        ("model.bn1.running_var", "model.*.running_var", True),
        ("model.fc.weight.grad", "model", True),
    ],
)
def test_names_of_outputs(path, name, named):
    assert is_named(path, name) == named


def test_a_warning_is_new_by_its_words_and_category():
    def warned(text, category="UserWarning"):
        return {"category": category, "text": text, "during": "step"}

    old = warned("Gone in 2.3. (Triggered internally at /a/b.cpp:12.)")
    same = warned("Gone in 2.14.\n(Triggered internally at ../c/d.cpp:99.)")
    new = [warned(old["text"], "FutureWarning"), warned("Slow in 2.3.")]
    assert new_warnings([old], [same, *new, *new]) == new


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("quick", "there is only one"),
        ("quick -e cpu -e cpu --fail-on slower", "check has none"),
        ("quik -e cpu -e cpu", "The nearest is 'quick'"),
        ("-s x=1 -e cpu -e cpu", "-s needs a statement"),
    ],
)
def test_bad_usage(here, words, message):
    assert message in refusal("check", *words.split())
