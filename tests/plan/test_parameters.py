"""Parameters that are named like axes or are lists, and a case's rules for its outputs."""

import json

import pytest

from torchrig.cli.values import across
from torchrig.errors import InputError
from torchrig.investigate.replanning import case_of
from torchrig.plan.planning import Arm, Settings, make_plan
from torchrig.plan.selection import Selection, select, values_in
from torchrig.plan.suites import load_suite
from torchrig.results.whole_numbers import _as_spelt


@pytest.fixture
def load(tmp_path):
    def load(keys):
        (tmp_path / "suite.yaml").write_text(f"cases: [{{name: f, {keys}}}]")
        return load_suite(str(tmp_path / "suite.yaml"))

    return load


def rebuilt(case, **changes):
    record = {
        "id": case.id,
        "workload": case.workload.name,
        "params": case.named_params,
        "hidden_axes": case.hidden_axes,
        "output_rules": case.output_rules,
        "measurements": [{"arm": "a", "definition": "key"}],
    }
    result = {"definitions": {"key": case.definition}}
    return case_of(result, record | changes, [Arm("a", "a", {}, None)])


def facts(case):
    return case.id, case.params, case.axes, case.definition, case.output_rules


def test_a_mode_with_the_values_of_the_axis_is_the_axis(load):
    eager, compiled = load("stmt: x, params: {mode: [eager, compile]}").cases
    assert (eager.id, compiled.id) == ("f[mode=eager]", "f[mode=compile]")
    assert compiled.axes["mode"] == compiled.params["mode"] == "compile"
    assert eager.definition == load("stmt: x").cases[0].definition
    for case in (eager, compiled):
        assert facts(rebuilt(case)) == facts(case)
    old = rebuilt(eager, id=compiled.id, params={"mode": "compile"}, hidden_axes=["mode"])
    assert (old.params, old.axes["mode"]) == ({"mode": "compile"}, "eager")
    assert old.definition == eager.definition != compiled.definition


def test_threads_are_the_axis_and_can_be_read(load):
    assert [c.id for c in load("stmt: x, params: {threads: [1, 2]}").cases] == ["f", "f[threads=2]"]
    for case in load("stmt: threads, params: {threads: [1, 2]}").cases:
        assert case.params["threads"] == case.axes["threads"]
        assert facts(rebuilt(case)) == facts(case)


def test_a_users_own_mode_is_not_the_axis(load):
    suite = load("stmt: 'up(mode)', params: {mode: nearest}")
    (case,) = suite.cases
    assert (case.id, case.axes["mode"], case.hidden_axes) == ("f[mode=nearest]", "eager", ["mode"])
    with pytest.raises(InputError, match="has its own parameter 'mode'"):
        make_plan([suite], Selection(), ["a"], Settings(0, across=across("mode=eager,compile")))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("stmt: mode, params: {mode: [compile, nearest]}", "another name"),
        ("stmt: mode, params: {mode: script}", "Unknown mode for statements"),
        ("stmt: x, params: {mode: compiled}", "never reads the parameter 'mode'"),
        ("stmt: x.dtype, params: {dtype: float16}", "never reads the parameter 'dtype'"),
        ("setup: layout = 1, stmt: layout, params: {layout: 2}", "never reads"),
        ("stmt: x, params: {pass: backward}", "never reads"),
        ("stmt: x, params: {a: [[{b: 1}]]}", "is not of type"),
        ("stmt: x, tolerance: -1e-3", "from 0 up"),
        ("stmt: x, tolerance: .nan", "from 0 up"),
        ("stmt: x, tolerance: loose", "from 0 up"),
        ("stmt: x, tolerance: {atol: 1%}", "from 0 up"),
        ("stmt: x, tolerance: {rtol: true}", "from 0 up"),
        ("stmt: x, tolerance: {rtoll: 1}", "The nearest is 'rtol'"),
        ("stmt: x, tolerance: {}", "needs rtol, atol or both"),
        ("stmt: x, ignore: ['']", "a name or a list"),
    ],
)
def test_what_is_refused(load, keys, message):
    with pytest.raises(InputError, match=message):
        load(keys)


@pytest.mark.parametrize(
    ("keys", "rules"),
    [
        ("tolerance: 1e-3", {"rtol": 1e-3, "atol": 0}),
        ("tolerance: 1%", {"rtol": 0.01, "atol": 0}),
        ("tolerance: {atol: 1e-5}", {"rtol": 0, "atol": 1e-5}),
        ("ignore: elapsed", {"ignore": ["elapsed"]}),
        ("ignore: [b, a.c]", {"ignore": ["a.c", "b"]}),
    ],
)
def test_rules_change_no_identity_and_come_back(load, keys, rules):
    plain, ruled = load("stmt: x"), load(f"stmt: x, {keys}")
    assert facts(rebuilt(ruled.cases[0])) == (*facts(plain.cases[0])[:-1], rules)
    with pytest.raises(InputError, match="differ in tolerance or ignore"):
        select([plain, ruled], Selection())


def test_lists_are_values(load):
    suite = load("stmt: x, params: {n: 1, shape: [[2, 3], [[4.0, a], []]]}")
    assert [c.id for c in suite.cases] == ["f[n=1,shape=[2,3]]", "f[n=1,shape=[[4.0,a],[]]]"]
    for case in suite.cases:
        assert values_in(case.id) == rebuilt(case).params == case.params
        assert select([suite], Selection(ids=(case.id,))) == [case]
    assert select([suite], Selection(keywords="shape=[2,3]")) == [suite.cases[0]]
    assert across("shape=[2, 3],[4,[5]]").values == ([2, 3], [4, [5]])
    saved_again = {"shape": [[4, "a"], []]}
    _as_spelt(saved_again, suite.cases[1].id)
    assert json.dumps(saved_again) == '{"shape": [[4.0, "a"], []]}'
