"""Numbers as programs print them, and curves with planted faults beside their harmless twins."""

import math

import numpy as np
import pytest

from torchrig.metrics.outputs.curves import compare_curve, plot_of
from torchrig.metrics.outputs.parts import Runs, allowance
from torchrig.worker.programs.numerals import first_number, resolutions

STEPS = np.arange(1, 201)
LOSS = 2 / np.sqrt(STEPS) + 0.1


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.25,", 0.25),
        ("tensor(-1.5e-3,", -0.0015),
        ("1,024.5", 1024.5),
        ("0,532", 0.532),
        ("97%", 97),
        ("250ms", 0.25),
        ("1.2k", 1200),
        ("3 steps", 3),
        ("1:02.5", 62.5),
        ("-inf", -math.inf),
        ("0.5loss:", 0.5),
    ],
)
def test_a_number_is_read_as_it_was_meant(text, value):
    assert first_number(text).value == pytest.approx(value)


def test_words_are_no_numbers():
    assert [first_number(each) for each in ("n/a", "information", "")] == [None] * 3
    assert math.isnan(first_number("NaN").value)


def curve(values, form="{!r}"):
    lines = [form.format(float(each)) for each in values]
    numbers = list(map(first_number, lines))
    values = [each.value for each in numbers]
    return {"values": values, "resolutions": resolutions(numbers), "text": "\n".join(lines)}


def judged(baseline, candidate, jittered=(), form="{!r}", rules=None, dtype="float32"):
    runs = Runs(*([curve(each, form) for each in side] for side in (baseline, candidate, jittered)))
    return compare_curve("loss", runs, rules or {}, allowance([dtype]))


def changed(step, change):
    return np.where(step <= STEPS, change(LOSS), LOSS)


@pytest.mark.parametrize("form", ["{!r}", "{:.4f}", "{:.2f}", "{:.2e}"])
def test_drift_passes_and_a_late_divergence_names_its_step(form):
    assert judged([LOSS], [LOSS], form=form).verdict == "identical"
    assert judged([LOSS], [LOSS * (1 + 4e-6 * STEPS)], form=form).verdict == "close"
    part = judged([LOSS], [changed(151, lambda loss: loss * 1.2)], form=form)
    assert (part.verdict, part.difference["index"]) == ("differs", [151])
    assert "loss diverges at step 151 of 200" in part.text


def test_a_curve_with_no_number_in_either_arm_is_not_checked():
    assert judged([LOSS * math.nan], [LOSS * math.nan]).verdict == "unchecked"
    starts_late = np.where(STEPS == 1, math.nan, LOSS)
    assert judged([starts_late], [starts_late]).verdict == "identical"


@pytest.mark.parametrize("value", [math.nan, math.inf, 9.0])
@pytest.mark.parametrize("step", [1, 77, 200])
def test_one_wrong_point_is_enough(step, value):
    part = judged([LOSS], [np.where(step == STEPS, value, LOSS)])
    assert (part.verdict, part.difference["index"]) == ("differs", [step])


def test_a_step_in_the_only_digit_is_more_than_printing():
    assert judged([[0.5]], [[0.6]]).verdict == "differs"
    assert judged([[3]], [[4]], form="{:.0f}").verdict == "differs"


def test_a_small_gap_is_decided_by_jitter_a_tolerance_or_the_dtype():
    near = [LOSS * 1.004]
    assert judged([LOSS], near).verdict == "unchecked"
    assert judged([LOSS], near, jittered=[LOSS * (1 + 1e-6)]).verdict == "differs"
    assert judged([LOSS], near, jittered=[LOSS * 0.997]).verdict == "close"
    assert judged([LOSS], near, dtype="bfloat16").verdict == "close"
    assert judged([LOSS], near, rules={"rtol": 0.01, "atol": 0}).verdict == "close"
    assert judged([LOSS], near, rules={"rtol": 0.001, "atol": 0}).verdict == "differs"


def test_chaos_excuses_only_the_steps_that_it_has_reached():
    def chaotic(seed, start):
        noise = np.random.default_rng(seed).normal(size=200)
        return LOSS * (1 + noise * np.minimum(0.05, start * np.exp(STEPS / 10)))

    jittered = [chaotic(1, 1e-7), chaotic(2, 1e-7)]
    part = judged([LOSS], [chaotic(3, 1e-8)], jittered)
    assert (part.verdict, "can't be seen" in part.text) == ("close", True)
    assert judged([LOSS], [changed(30, lambda loss: loss * 1.02)], jittered).verdict == "differs"


@pytest.mark.parametrize("length", [1, 5, 200])
@pytest.mark.parametrize("shared", [0, 1])
def test_noise_raises_no_alarm_and_hides_no_divergence(length, shared):
    """`shared` noise moves a whole run, as other initial weights do."""
    random = np.random.default_rng(length)

    def runs(values):
        noise = random.normal(size=(5, 1 if shared else length))
        return list(values[-length:] * (1 + 0.01 * noise))

    assert {judged(runs(LOSS), runs(LOSS)).verdict for _ in range(60)} <= {"close"}
    diverged = changed(151, lambda loss: loss * 1.6)
    assert {judged(runs(LOSS), runs(diverged)).verdict for _ in range(20)} == {"differs"}


def test_noise_that_could_hide_anything_is_no_pass():
    random = np.random.default_rng(0)
    part = judged(*(list(random.random((3, 50))) for _ in "ab"))
    assert (part.verdict, "Seed the program" in part.text) == ("unchecked", True)


def test_a_candidates_wild_runs_are_no_excuse():
    wild = [changed(100, lambda loss, factor=factor: loss * factor) for factor in (2, 30, 400)]
    assert judged([LOSS] * 2, wild).difference["index"] == [100]


def test_another_length_differs_unless_it_varies_anyway():
    assert judged([LOSS], [LOSS[:150]]).text == "loss has 200 values -> 150"
    assert judged([LOSS], [[]]).difference["candidate"] == "absent"
    assert judged([LOSS, LOSS[:140]], [LOSS[:150]]).verdict == "close"


def test_a_plot_is_thinned_out_but_keeps_the_step_at_fault():
    plot = plot_of([curve([*range(4999), math.nan])], [1234])
    assert len(plot["steps"]) < 1010
    assert plot["values"][plot["steps"].index(1234)] == 1233
    assert (plot["steps"][-1], plot["values"][-1]) == (5000, None)
