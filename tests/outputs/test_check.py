"""`torchrig check` on real torch, with planted faults and harmless twins."""

from pathlib import Path

import pytest

from rig import ROOT, by_id, compared, comparisons, suite, torchrig

pytestmark = pytest.mark.torch
PLANTED = Path(__file__).with_name("planted.py")
ARMS = ("-e", "cpu,label=a", "-e", "cpu,label=b,env.B=1")
QUICK = ("--runtime", "venv", "--threads", 1, "--format", "json")
SETUP = "import os; B = 'B' in os.environ; x = torch.rand(64)"


def rows(result, metric="outputs"):
    return {case.partition("[")[0]: row for case, row in comparisons(result, metric).items()}


def misjudged(result):
    found = rows(result)
    assert len(found) > 25
    return {k: v["reason"] for k, v in found.items() if v["verdict"] != k.partition("_")[0]}


@pytest.fixture(scope="module")
def planted(cpu_python, tmp_path_factory):
    out = tmp_path_factory.mktemp("planted")
    return torchrig("check", PLANTED, *ARMS, *QUICK, "--out", out, code=1).json


def test_every_case_gets_the_verdict_in_its_name(planted):
    assert misjudged(planted) == {}


def test_so_it_does_on_the_oldest_python_and_torch(python38, here):
    arms = [word.replace("cpu,", f"2.0.1,python={python38},") for word in ARMS]
    assert misjudged(torchrig("check", PLANTED, *arms, *QUICK, code=1).json) == {}


def test_nothing_is_timed(planted):
    assert {each["metric"] for each in planted["comparisons"]} == {"outputs", "warnings"}
    assert not any(each["rounds"] for case in planted["cases"] for each in case["measurements"])


def test_a_difference_has_its_path_index_values_and_count(planted):
    (found,) = rows(planted)["differs_one_of_many"]["differences"]
    assert float(found.pop("candidate")) == pytest.approx(1.02 * float(found.pop("baseline")), 1e-5)
    assert found == {
        "call": 1,
        "path": "output.logits",
        "index": [599, 3],
        "elements": 1,
        "of": 300_000,
    }


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("differs_in_the_third_call", "output in call 3: 3 -> 4"),
        ("differs_late_in_a_long_text", "word cat' -> …"),
        ("differs_by_a_key", "output.b: 2 -> absent"),
        ("differs_by_dtype", "float32 of shape [2] -> float16 of shape [2]"),
        ("differs_in_a_global", "AVERAGE[0]: 0.1 -> 0.2; 4 of 4 elements"),
        ("differs_in_a_buffer", "self.model.1.running_mean["),
        ("differs_in_the_optimizers_state", "optimizer.state[0].exp_avg[0]: 0.1 -> 0.2"),
        ("differs_in_a_gradient_behind_dropout", "model.0.bias.grad["),
        ("differs_in_its_draws", "the arms draw other random numbers from the same seed"),
        ("unchecked_clock", "output.seconds differs from itself from run to run in a and b"),
        ("unchecked_nothing", "returns nothing and changes no tensor"),
        ("unchecked_generator", "a generator can't be looked into"),
    ],
)
def test_the_reason_says_where_or_why(planted, case, reason):
    assert reason in rows(planted)[case]["reason"]


def test_float64_takes_a_side_only_where_the_arms_agree_in_it(planted):
    closer = {name: row["closer"] for name, row in rows(planted).items() if row.get("closer")}
    assert closer == {
        "differs_only_in_precision": "a",
        "differs_by_an_overflow": "a",
        "differs_by_a_cast_before_a_product": "a",
    }


def test_strides_and_aliasing_are_noted(planted):
    assert rows(planted)["identical_with_other_strides"]["notes"] == [
        "The strides of output were [4, 1] (contiguous) and are [1, 3] (not contiguous)."
    ]
    assert "now aliases x" in rows(planted)["identical_but_aliased"]["notes"][0]


def test_each_new_warning_is_told_once(planted):
    new = {
        name: row["warnings"]
        for name, row in rows(planted, "warnings").items()
        if row["verdict"] == "new"
    }
    assert new == {
        "identical_and_warns": [
            {
                "category": "UserWarning",
                "text": "<object object at 0x1f> in float16",
                "during": "setup",
            },
            {"category": "FutureWarning", "text": "the setup is deprecated", "during": "setup"},
            {"category": "DeprecationWarning", "text": "the step is deprecated", "during": "step"},
        ]
    }


def test_every_mutation_is_found_and_no_twin_is(cpu_python, here):
    arms = ("-e", "cpu,env.CASES=48", "-e", "cpu,env.CASES=48,env.CHANGED=1")
    result = torchrig("check", ROOT / "benchmarks/output_cases.py", *arms, *QUICK, code=1).json
    verdicts = {"mutation": [], "twin": []}
    for each in compared(result, "outputs"):
        verdicts[each["case"].partition("[")[0]].append(each["verdict"])
    assert verdicts["mutation"] == ["differs"] * 48
    assert set(verdicts["twin"]) <= {"close", "identical"}
    assert verdicts["twin"].count("close") > 24, "the twins must really round differently"


@pytest.mark.parametrize(
    ("statement", "flags", "code"),
    [
        ("x + 1", (), 0),
        ("1 / (not B)", (), 1),
        ("pass", (), 1),
        ("B and __import__('warnings').warn('new'); x", ("--fail-on", "any"), 1),
    ],
)
def test_exit_codes(cpu_python, here, statement, flags, code):
    torchrig("check", "-s", SETUP, statement, *ARMS, *QUICK, *flags, code=code)


def test_a_cases_own_rules_decide(cpu_python, here):
    cases = [
        {"name": "within", "stmt": "x * (1 + 0.01 * B)", "tolerance": 0.02},
        {"name": "past", "stmt": "x * (1 + 1e-6 * B)", "tolerance": 0},
        {"name": "ids", "stmt": "torch.tensor([5000 + B])", "tolerance": 0.02},
        {"name": "ignored", "stmt": "{'x': x, 'pid': os.getpid()}", "ignore": "pid"},
        {"name": "misspelt", "stmt": "{'x': x, 'b': B}", "ignore": "bb"},
    ]
    path = suite(here, *({"setup": SETUP, **each} for each in cases))
    found = rows(torchrig("check", path, *ARMS, *QUICK, code=1).json)
    assert [each["verdict"] for each in found.values()] == [
        *("close", "differs", "differs", "identical", "differs")
    ]
    assert "'bb', which is no output" in found["misspelt"]["notes"][0]


def test_a_secret_in_an_output_or_a_warning_is_not_stored(cpu_python, here):
    statement = "t = os.environ['MY_TOKEN']; B and __import__('warnings').warn(t); t + 'x' * B"
    done = torchrig(
        "check", "-s", SETUP, statement, *ARMS, *QUICK, env={"MY_TOKEN": "hunter2"}, code=1
    )
    assert "hunter2" not in done.out + done.err


def test_values_of_many_chunks_arrive_whole(runtime, here):
    statement = "y = torch.arange(3e6).bfloat16(); y[-5] *= 1 + B; y"
    result = torchrig(
        "check", "-s", SETUP, statement, *ARMS, *runtime, "--format", "json", code=1
    ).json
    (found,) = compared(result, "outputs")[0]["differences"]
    assert (found["index"], found["elements"], found["of"]) == ([2_999_995], 1, 3_000_000)


def test_compiled_dropout_is_compared_with_eager(cpu_python, here):
    dropout = "torch.nn.functional.dropout(x.sin())"
    cases = [
        {"name": "right", "stmt": dropout},
        {"name": "wrong", "stmt": "x.sin() * (1.02 if torch.compiler.is_compiling() else 1)"},
    ]
    path = suite(here, *({"setup": SETUP, **each} for each in cases))
    result = torchrig("check", path, "--across", "mode=eager,compile", *QUICK, code=1).json
    assert rows(result)["right"]["verdict"] in ("identical", "close")
    assert (rows(result)["wrong"]["verdict"], rows(result)["wrong"]["closer"]) == (
        "differs",
        "mode=eager",
    )
    assert not by_id(result)["wrong"]["measurements"][1]["against_eager"]["agree"]
