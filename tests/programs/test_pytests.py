"""Users' pytest tests and benchmarks as they are. ARM=new has the planted faults."""

from textwrap import dedent

import pytest

from rig import by_id, comparisons, saved_result, torchrig

pytestmark = pytest.mark.torch

ARMS = ("-e", "cpu,label=old,env.ARM=old", "-e", "cpu,label=new,env.ARM=new")
VENV = (*ARMS, "--runtime", "venv")
CONFTEST = """
    import os, sys, pytest

    @pytest.fixture(scope="session")
    def new():
        return os.environ["ARM"] == "new"
"""
TESTS = """
    import os, sys, time, warnings, pytest
    from package import ANSWER

    @pytest.mark.parametrize("size", [1, 2])
    def test_sizes(new, size):
        assert ANSWER * size == (42 if new else 42 * size)

    def test_starts_without_torch():
        assert "torch" not in sys.modules

    class TestGroup:
        def test_mended(self, new):
            assert new

    def test_always_fails():
        assert False

    def test_flaky(new):
        first = not os.path.exists("seen")
        open("seen", "w")
        assert not (new and first)

    def test_warns(new):
        if new:
            warnings.warn("this will go", DeprecationWarning)

    @pytest.mark.skip(reason="not today")
    def test_skipped():
        pass

    def test_leaves_state(new):
        os.environ["LEFT"] = str(new)

    def test_order():
        assert os.environ.get("LEFT") != "True"
"""
CRASHES = """
    import os, signal

    def test_crashes(new):
        new and os.kill(os.getpid(), signal.SIGSEGV)

    def test_after_the_crash(benchmark):
        assert benchmark(abs, -1) == 1
"""
BENCHMARKS = """
    import time, pytest, torch

    @pytest.fixture
    def x():
        return torch.rand(64, requires_grad=True)

    @pytest.mark.benchmark(group="a")
    def test_slower(benchmark, new):
        benchmark(lambda: time.sleep(0.02 if new else 0.002) or 1)

    def test_inside_its_block(benchmark, x):
        def step():
            assert not torch.is_grad_enabled()
            return x * 2
        with torch.no_grad():
            assert benchmark(step).shape == (64,)
        assert benchmark.stats.stats.mean > 0

    def test_setup_is_untimed(benchmark, x, new):
        def setup():
            time.sleep(0.02)
            return (x.detach().clone(),), {}
        benchmark.pedantic(lambda y: y.add_(new), setup=setup, rounds=3)

    def test_its_assertion(benchmark, new):
        assert not benchmark(bool, new)

    def test_plain():
        pass
"""


@pytest.fixture
def project(here, cpu_python):
    def write(**files):
        for name, text in {"conftest": CONFTEST, **files}.items():
            (here / "tests" / f"{name}.py").write_text(dedent(text))

    (here / "tests").mkdir()
    (here / "package.py").write_text("ANSWER = 42")
    options = "-x --strict-markers --benchmark-skip -n auto --cov-report html --cov"
    (here / "pytest.ini").write_text(f"[pytest]\naddopts = {options}")
    return write


def test_each_fate_of_a_test_is_told_apart(project, here):
    gone = "import os\nif os.environ['ARM'] == 'new':\n    import gone\ndef test_it(): pass"
    project(test_a=TESTS, test_b=CRASHES, test_c=gone)
    done = torchrig("check", "tests", *VENV, "--out", "run", code=1)
    result = saved_result(here / "run")
    rows = {case.rpartition("::")[2]: row for case, row in comparisons(result, "outputs").items()}
    fates = {
        name: row["verdict"] or f"{row['baseline_status']} {row['candidate_status']}"
        for name, row in rows.items()
    }
    assert {name: fate for name, fate in fates.items() if fate != "identical"} == {
        "test_sizes[2]": "ok failed",
        "test_mended": "failed ok",
        "test_always_fails": "failed failed",
        "test_flaky": "unchecked",
        "test_skipped": "unsupported unsupported",
        "test_order": "ok failed",
        "test_crashes": "ok crashed",
        "test_it": "ok failed",
    }
    assert len(fates) == 13
    assert rows["test_order"]["reason"].endswith("(only after other tests)")
    assert rows["test_it"]["reason"] == "ModuleNotFoundError: No module named 'gone'"
    crash = by_id(result)["tests/test_b.py::test_crashes"]["measurements"][1]["traceback"]
    assert ("in test_crashes" in crash, "_pytest" in crash) == (True, False)
    assert "failed 1 of 4 runs in new" in rows["test_flaky"]["reason"]
    warned = [case for case, row in comparisons(result, "warnings").items() if row["reason"]]
    assert warned == ["tests/test_a.py::test_warns"]
    tripped = done.err.partition("tripped:")[2].split()
    assert sum(word.startswith("tests/") for word in tripped) == 4
    told = " ".join(done.out.split())
    assert "5 of 12 tests pass in both arms" in told
    assert "tests/test_a.py::TestGroup::test_mended is mended" in told
    assert not (here / "seen").exists()
    assert "is a test" in torchrig("explain", "run", "-k", "test_warns", "-y", code=2).err


def test_ids_that_change_from_run_to_run_and_a_crash_at_the_end_hide_nothing(project, here):
    code = """
        import atexit, os, uuid, pytest

        @pytest.mark.parametrize("path", [__file__])
        def test_path(new, path):
            assert not new

        @pytest.mark.parametrize("fails", [lambda new: False, lambda new: new], ids=repr)
        def test_address(new, fails):
            assert not fails(new)

        @pytest.mark.parametrize("name", [uuid.uuid4().hex])
        def test_random(name):
            pass

        def test_last(new):
            new and atexit.register(os.abort)
    """
    project(test_a=code)
    torchrig("check", "tests", *VENV, "--out", "run", code=1)
    rows = comparisons(saved_result(here / "run"), "outputs")
    fates = {case.partition("::")[2]: row["verdict"] or row["status"] for case, row in rows.items()}
    assert {fates.pop(name) for name in list(fates) if "random" in name} == {"unchecked"}
    assert fates == {
        "test_path[./tests/test_a.py]": "failed",
        "test_address[<function <lambda>>]": "identical",
        "test_address[<function <lambda>>-2]": "failed",
        "test_last": "crashed",
    }
    assert rows["tests/test_a.py::test_last"]["reason"].endswith("as pytest was exiting")


def test_only_a_test_that_broke_trips_the_gate_in_any_runtime(project, here, runtime):
    project(test_a=TESTS)
    chosen = "-k", "mended or always or skipped or sizes[1]"
    torchrig("check", "tests/test_a.py", *chosen, *ARMS, *runtime, "--out", "run")
    assert len(saved_result(here / "run")["cases"]) == 4
    assert "in both arms" in torchrig("report", "run", "--fail-on", "failed", code=1).err


def test_a_hang_costs_one_test_and_a_test_is_bisected_and_reproduced(project, here):
    project(test_a="import time\ndef test_hangs(new): time.sleep(99 * new)\ndef test_next(): pass")
    torchrig("check", "tests", *VENV, "--timeout", "12s", "--out", "run", code=1)
    statuses = [
        row["status"] for row in comparisons(saved_result(here / "run"), "outputs").values()
    ]
    assert statuses == ["timeout", "ok"]
    again = torchrig("reproduce", "run", "-k", "next", "--yes", "--format", "json").json
    assert {each["held"] for each in again["findings"]} == {True}
    project(test_b=TESTS)
    found = torchrig("bisect", "tests/test_b.py::test_sizes[2]", *VENV, "--format", "json").json
    assert (found["metric"], found["first_bad"]) == ("failure", "new")


def test_benchmarks_are_timed_inside_their_tests(project, here):
    project(test_a=BENCHMARKS)
    torchrig("run", "tests", *VENV, "--rounds", 1, "--threads", 1, "--out", "run")
    result = saved_result(here / "run")
    cases = {name.partition("::")[2].partition("[")[0]: c for name, c in by_id(result).items()}
    assert "test_plain" not in cases
    old, new = (m["metrics"]["time"]["value"] for m in cases["test_slower"]["measurements"])
    assert (old >= 2e6, new >= 20e6) == (True, True)
    assert cases["test_setup_is_untimed"]["measurements"][0]["metrics"]["time"]["value"] < 10e6
    rows = comparisons(result, "outputs")
    assert [
        rows[case["id"]]["verdict"] or rows[case["id"]]["status"] for case in cases.values()
    ] == [*("identical", "identical", "differs", "failed")]


def test_a_folder_without_what_was_asked_for_gets_exit_2(project, here):
    flags = "--runtime", "venv"
    assert "finds no tests in tests" in torchrig("run", "tests", *flags, code=2).err
    project(test_a="import absent\ndef test_a(): pass")
    assert "with --with" in torchrig("run", "tests", *flags, code=2).err
    project(test_a="def test_a(): pass")
    assert "torchrig check tests" in torchrig("run", "tests", *flags, code=2).err
