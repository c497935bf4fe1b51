"""The parts of the suite that need no torch."""

import inspect
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig import torchrig
from torchrig.catalog.conformance import operator_of
from torchrig.catalog.workloads import WORKLOADS
from torchrig.conformance import calls, sides, values
from torchrig.conformance.api import compare_api
from torchrig.conformance.arrays import Input, cast, decoded
from torchrig.conformance.elements import Suspect
from torchrig.conformance.samples import Sample
from torchrig.conformance.scripts import number_code, tensor_code
from torchrig.conformance.unspecified import Rules
from torchrig.conformance.uses import Uses


@given(st.floats(), st.sampled_from(["bfloat16", "float16", "float32", "float64"]))
def test_a_number_survives_its_script_and_its_bytes(number, dtype):
    given = Input(dtype, (1,), cast([number], dtype), True)
    spelt = cast([eval(number_code(given.pattern[0], dtype))], dtype)
    for again in (spelt, decoded(given.array)):
        assert again.tobytes() == given.pattern.tobytes() or (
            math.isnan(number) and np.isnan(again)
        )


def test_bfloat16_rounds_to_the_nearest_and_ties_to_even():
    assert cast([257, 259, 1.004, 3.4e38], "bfloat16").tolist() == [256, 260, 1.0078125, math.inf]


@pytest.mark.parametrize(
    ("shape", "pattern", "code"),
    [
        ((), [2.5], "torch.tensor(2.5)"),
        ((0, 3), [], "torch.zeros((0, 3), dtype=torch.float32)"),
        ((40_000,), [-0.0], "torch.full((40000,), -0.0)"),
        ((3, 5), [1, 0.1], "torch.tensor([1.0, 0.1]).repeat(8)[:15].clone().view(3, 5)"),
    ],
)
def test_a_tensor_is_spelt_in_few_words(shape, pattern, code):
    assert tensor_code(Input("float32", shape, cast(pattern, "float32"), True)) == code


def test_two_inputs_meet_in_every_pair_of_values():
    first, second = (values.crossed(np.arange(16), place, "float32")[:259] for place in (0, 1))
    assert len(set(zip(first, second, strict=True))) == 16 * 16


def test_only_arguments_count_as_a_calls_numbers():
    call = "torch.f(x5, -1, eps=1e-05, mode='3')[0]"
    assert [each.value for each in calls.numbers(call)] == [-1, 1e-5]
    assert calls.with_numbers(call, lambda each: abs(each.value)) == call.replace("-1,", "1,")
    assert calls.with_name("torch.f(min, min=min)", "min", "2") == "torch.f(2, min=2)"


@pytest.mark.parametrize(
    ("row", "operator"),
    [
        *(("sinh", "sinh"), ("sum_columns", "sum"), ("gelu_tanh", "nn.functional.gelu")),
        *(("add", "add"), ("add_scalar", "add"), ("svd", "linalg.svd"), ("adam", "optim.Adam")),
    ],
)
def test_a_row_belongs_to_the_operator_that_it_calls(row, operator):
    assert operator_of(row, WORKLOADS[row].definition["stmt"]) == operator


@pytest.mark.parametrize(
    ("call", "setup", "allowed"),
    [
        ("torch.quantize_per_tensor(x, 0.05, 128, torch.quint8)", "", [True, True, False]),
        (
            "torch.relu(q)",
            "q = torch.quantize_per_tensor(x, 1, 0, torch.qint8)",
            [True, False, False],
        ),
        ("x.to(torch.int8)", "", [True, False, False]),
        ("torch.relu(x)", "", [True, True, True]),
    ],
)
def test_only_quantizing_itself_is_given_values_that_saturate(call, setup, allowed):
    inputs = [Input("float32", (1,), cast([x], "float32"), True) for x in (1, 1e31, math.nan)]
    samples = [Sample(call, {"x": each}, setup) for each in inputs]
    assert [Rules("any").allows(each) for each in samples] == allowed


@pytest.mark.parametrize(
    ("pattern", "layout", "defined"),
    [([1, 2, 3, 5], "", True), ([1, 2], "", False), ([1, 2, 3, 5], "{0}[:1].expand(2, 2)", False)],
)
def test_the_nuclear_norm_of_a_singular_matrix_has_a_value_and_no_one_gradient(
    pattern, layout, defined
):
    inputs = {"x": Input("float32", (2, 2), cast(pattern, "float32"), True, layout)}
    samples = [Sample("torch.norm(x, 'nuc')", inputs, gradient=each) for each in (False, True)]
    assert [Rules("norm").compares(each, {"dtype": "float32"}) for each in samples] == [
        True,
        defined,
    ]


@pytest.mark.parametrize(
    ("call", "shape", "factors"),
    [
        ("torch.linalg.norm(x, 2)", (2, 2), True),
        ("torch.linalg.norm(x, -2, keepdim=True, dim=(0, 1))", (2, 2), True),
        ("torch.linalg.norm(x, dim=(1, 2), ord=2.0)", (2, 2, 2), True),
        ("torch.linalg.matrix_norm(x, 2, (-2, -1), False)", (2, 2), True),
        ("torch.linalg.matrix_norm(x, 'fro', (-2, -1), False)", (2, 2), False),
        ("torch.linalg.norm(x, 2)", (4,), False),
        ("torch.linalg.norm(x, 2.1)", (2, 2), False),
        ("torch.linalg.norm(x, dim=2)", (2, 2, 2), False),
        ("torch.linalg.norm(x, 2, dim=-1)", (2, 2), False),
        ("torch.linalg.norm(x, 2, dim=(0,), keepdim=True)", (2, 2), False),
    ],
)
def test_only_a_norm_that_factors_a_singular_matrix_has_no_one_gradient(call, shape, factors):
    inputs = {"x": Input("float32", shape, cast([1, 2], "float32"), True)}
    sample = Sample(call, inputs, gradient=True)
    assert Rules("linalg.norm").compares(sample, {"dtype": "float32"}) != factors


@pytest.mark.parametrize(("status", "singular"), [("failed", True), ("crashed", False)])
def test_only_a_refusal_in_float64_says_that_a_matrix_is_singular(status, singular):
    assert Rules("linalg.inv").is_singular({"status": status}) == singular


def test_kernels_and_methods_count_for_their_public_function():
    kernels = ("clamp_", "native_layer_norm", "_scaled_dot_product_flash_attention_for_cpu")
    uses = Uses([{each: ["bfloat16"] for each in (*kernels, "linalg_norm", "sum", "arccos")}])
    called = ("clamp", "nn.functional.layer_norm", "nn.functional.scaled_dot_product_attention")
    for name in (*called, "linalg.norm"):
        assert uses.of({"operator": name, "aliases": []}) == ["bfloat16"]
    assert uses.of({"operator": "acos", "aliases": ["arccos"]})
    assert not any(uses.of({"operator": each, "aliases": []}) for each in ("norm", "masked.sum"))


def breaks(old, new):
    def names(text):
        parameters = inspect.signature(eval(f"lambda {text}: 0")).parameters.values()
        listed = [
            [e.name, e.kind.name, None if e.default is e.empty else repr(e.default)]
            for e in parameters
        ]
        return {"f": {"parameters": listed, "raises": False, "deprecated": None}}

    return [
        each["text"] for each in compare_api("m", names(old), names(new), ["a", "b"], ()).changes
    ]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("a, b=1", "a", "`b` is gone"),
        ("a, b=1", "a, b=2", "the default of `b` goes from 1 to 2"),
        ("a, b=1", "a, b", "`b` must be given"),
        ("a, b=1", "a, *, b=1", "`b` must be given by keyword"),
        ("a, b=1", "a, c=0, b=1", "`b` has moved"),
        ("a", "a, b", "the new `b` must be given"),
        *(("a", "a, b=1", None), ("a, b=0", "a, b=0.0", None), ("a, b=1", "*a, **k", None)),
        *(("*, a, b", "*, b, a", None), ("a, /", "x, /", None), ("a=[1]", "a=(1,)", None)),
    ],
)
def test_a_signature_counts_only_where_a_call_can_break(old, new, told):
    assert breaks(old, new) == ([f"In m.f, {told}."] if told else [])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("run", "conformance"), "nothing to time"),
        (("check", "conformance", "--across", "dtype=float32,float16"), "Only mode can vary"),
        (("check", "conformance", "-e", "2.14.1", "--threads", "2"), "Only mode can vary"),
    ],
)
def test_what_the_suite_can_not_do_is_refused_before_anything_is_built(words, cause, here):
    assert cause in torchrig(*words, "-e", "2.13.0", code=2).err


@pytest.mark.parametrize(
    ("old", "new", "closer"),
    [(2, 1e30, 0), (1e30, 2.001, 1), (2.1, 2.2, None), (1e10, 1e30, None), (1e30, -50, None)],
)
def test_an_arm_is_sided_with_only_if_it_is_near_the_reference(old, new, closer):
    arrays = (np.array([each], np.float32) for each in (old, new))
    found = Suspect(0, {"dtype": "float32"}, "float32", *arrays, marked=np.array([True]))
    assert sides._closer(found, np.array([2.0])) == closer
