import pytest

from torchrig.errors import InputError
from torchrig.plan.keywords import matcher
from torchrig.plan.planning import Across, Settings, make_plan
from torchrig.plan.selection import Selection, select
from torchrig.plan.suites import load_suite

PROJECTION = """\
cases:
  - name: projection
    params: {rows: [1, 256]}
    setup: x = torch.randn(rows, 512, device=device)
    stmt: x @ x.T
  - {name: café, stmt: pass, tags: [long]}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "my suite.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_suite(str(path))

    return load


def ids(suite, **selection):
    return [case.id for case in select([suite], Selection(**selection))]


@pytest.mark.parametrize(
    "saved",
    [
        PROJECTION,
        "\ufeff" + PROJECTION,
        PROJECTION.replace("\n", "\r\n"),
        f"# Mine\n\n---\n{PROJECTION}",
    ],
)
def test_a_suite_reads_the_same_however_it_was_saved(load, saved):
    assert ids(load(saved)) == ["projection[rows=1]", "projection[rows=256]", "café"]


def test_values_mean_what_they_say(load):
    (case,) = load("cases: [{name: no, stmt: x, params: {a: on, b: 1e-3, c: 010, d: true}}]").cases
    assert case.id == "no[a=on,b=0.001,c=10,d=true]"


def test_axes_at_their_default_stay_out_of_ids(load):
    text = "cases: [{workload: add, params: {dtype: [float32, Float16], threads: 1, size: 8}}]"
    assert ids(load(text)) == ["add[size=8]", "add[dtype=float16,size=8]"]
    models = load("cases: [{workload: mlp}]")
    assert ids(models, threads=(1, "all")) == ["mlp[batch=64,threads=1]", "mlp[batch=64]"]
    assert ids(models, ids=("mlp[batch=64,threads=3]",)) == ["mlp[batch=64,threads=3]"]


def test_optional_tags(load):
    suite = load(PROJECTION + "optional_tags: [long]")
    assert [len(ids(suite, tags=tags)) for tags in [(), ("long",), ("all",)]] == [2, 1, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("cases:\n  - name: a\n    stmt: [", "line 3: broken YAML"),
        ("cases:\n  - name:\xa0a\n    stmt: x", "line 3: broken YAML.*Line 2 has a no-break space"),
        ("cases:\n  - name: a\n    smt: x", "line 3: .*Unknown key 'smt'. The nearest is 'stmt'"),
        ("Cases: []", "Unknown key 'Cases'. The nearest is 'cases'"),
        ("cases:\n  - name: a\n    name: b", "line 3: the key 'name' appears twice"),
        (
            "cases:\n- {name: a, stmt: x}\n- {name: a, stmt: y}",
            "line 3: The case 'a' appears twice",
        ),
        ("cases:\n- {name: a}", "line 2: .*no 'stmt'"),
        ("cases:\n- {name: a, stmt: x +}", "line 2: The statement of 'a' is not valid Python"),
        ("cases:\n- {name: a, stmt: '# later'}", "is empty"),
        ("cases:\n- {name: a, stmt: x, params: {device: cuda}}", "can't be named 'device'"),
        ("cases:\n- {workload: matmull}", "line 2: .*The nearest is 'matmul'"),
        ("cases:\n- {workload: add, params: {sise: 1}}", "The nearest is 'size'"),
        ("cases:\n- {workload: add, params: {size: big}}", "positive whole number"),
        ("cases:\n- {workload: add, allocator: fix}", "The nearest is 'fixed'"),
        ("cases: !!python/object/apply:print []", "is not supported"),
        ("cases: &a [*a]", "nested deeper"),
        ("cases: " + "[" * 5000, "nested deeper"),
        ("#" * (3 << 20), "larger than the limit"),
        ("cases: []".encode("utf-16"), "Save it as UTF-8"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12)),
            "aliases expand past the limit",
        ),
        (
            "cases: [{name: a, stmt: x, params: {"
            + ", ".join(f"p{n}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]" for n in range(12))
            + "}}]",
            "more cases than the limit",
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_suite_is_refused_with_its_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("ADD", True),
        ("size=16]", True),
        ("add and not size=16", False),
        ("mul and exp or add", True),
        ("mul and (exp or add)", False),
    ],
)
def test_keywords(expression, expected):
    assert matcher(expression)("add[size=16]") is expected


@pytest.mark.parametrize("expression", ["", "a b", "a and", "a (b)", "()", "(a"])
def test_broken_keywords(expression):
    with pytest.raises(InputError, match="is not valid"):
        matcher(expression)


def test_across_makes_arms_within_each_environment(load):
    settings = Settings(0, across=Across("rows", (1, 8)))
    plan = make_plan([load(PROJECTION)], Selection(), ["a", "b"], settings)
    assert [case.id for case in plan.cases] == ["projection"]
    assert [(arm.label, arm.baseline) for arm in plan.arms] == [
        ("a rows=1", None),
        ("a rows=8", "a rows=1"),
        ("b rows=1", None),
        ("b rows=8", "b rows=1"),
    ]
    assert plan.rule.comparisons == 2
    assert plan.notes == ("Left out, for lack of 'rows': café.",)
