"""Bad input gets exit 2 and one message, before anything is built."""

import pytest

from rig import torchrig


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run quik", "Unknown suite or file 'quik'. The nearest is 'quick'."),
        ("run -e cpus", "Unknown environment 'cpus'. The nearest is 'cpu'."),
        ("run -e 2.14", "Unknown torch release '2.14'. The nearest is '2.14.1'."),
        pytest.param(
            "run -e cpu -e 2.13.7",
            "Unknown torch release '2.13.7'. The nearest is '2.13.0'.",
            marks=pytest.mark.installs,
        ),
        ("run -e 1.13.1", "too old"),
        ("run -e cpu,lable=x", "Unknown key of -e 'lable'. The nearest is 'label'."),
        ("run -e cpu,target=gpu", "Unknown target 'gpu'"),
        ("run -e python:/no/such/python", "There is no Python at '/no/such/python'"),
        ("run -e current --runtime docker", "current can't run with --runtime docker"),
        ("run -e cpu --runtime python", "--runtime python needs -e python:PATH"),
        ("run -k matmull", "-k 'matmull' matches no case. The nearest is 'matmul'."),
        ("run --case add[size=17]", "The nearest is 'add[size=16]'."),
        ("run --tag matrx", "Unknown tag 'matrx'. The nearest is 'matrix'."),
        ("run --threads 0", "threads must be 'all' or 1 to"),
        ("run --across mode=eager,compil", "The nearest is 'compile'."),
        ("run --across mod=a,b", "Unknown axis 'mod'. The nearest is 'mode'."),
        ("run --across mode=eager", "two or more different values"),
        ("run --margin 5", "'5' is not a percentage"),
        ("run --budget soon", "'soon' is not a duration"),
        ("run --fail-on slow", "Unknown gate 'slow'. The nearest is 'slower'."),
        ("run --fail-on slower", "there is only one"),
        ("run --resume", "--resume needs --out"),
        ("run --resume --out nowhere", "There is nothing to resume"),
        ("run --marg 5%", "No such option"),
        ("list cases --across mode=eager,bogus", "Unknown mode"),
        ("run -e cpu,with=~nobody-here/package", "no package at"),
        pytest.param("run " + "x" * 300, "Unknown suite", id="long name"),
        ("run --shard 3/2", "is not a shard"),
        ("timeit 0 --shard 1/2", "2 shards need as many cases"),
        ("run --shard 1/2 --slurm shards=2", "can't be used together"),
        ("run --slurm shards=2 --runtime docker", "nodes have no Docker"),
        ("bisect 0 --good 2.5.1", "needs --good and --bad"),
        ("bisect --good 2.5.1 --bad 2.6.0", "needs a case"),
        ("bisect --good 2.5.1 --bad 2.6.0 -k sinh --runtime venv", "This takes one case"),
        ("reproduce absent.json", "Can't read absent.json"),
        ("timeit x@@y", "not valid Python"),
    ],
)
def test_it_names_the_cause(here, arguments, message):
    env = {"TORCHRIG_CACHE_DIR": str(here / "cache"), "DOCKER_HOST": f"unix://{here}/none"}
    done = torchrig(*arguments.split(), code=2, env=env)
    assert message in done.err
    assert done.err.count("Error:") == 1
    assert "Traceback" not in done.err
    assert not (here / "cache" / "venvs").exists()
    assert not (here / "results").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 10**8, "larger than the limit"),
        ("cases: " + "[" * 10**6, "nested deeper"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 99}]\n" for n in range(20)),
            "aliases expand",
        ),
        (
            "cases: [{name: a, stmt: x, params: {p0: &v [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
            + "".join(f", p{n}: *v" for n in range(1, 30))
            + "}}]",
            "more cases than the limit",
        ),
    ],
    ids=["size", "nesting", "aliases", "cases"],
)
@pytest.mark.slow
def test_a_suite_past_a_limit_is_refused_within_a_gigabyte(here, text, message):
    (here / "vast.yaml").write_text(text)
    capped = ("env", "OPENBLAS_NUM_THREADS=1", "prlimit", f"--as={10**9}")
    assert message in torchrig("run", "vast.yaml", inside=capped, code=2).err


def test_an_existing_result_is_never_overwritten(here):
    (here / "result.json").write_text("mine")
    assert "never overwritten" in torchrig("run", "--out", here, code=2).err
    assert (here / "result.json").read_text() == "mine"


def test_a_dry_run_builds_and_writes_nothing(here):
    arguments = ["run", "-e", "2.13.0", "-e", "2.14.1", "--dry-run", "--cache-dir", here / "cache"]
    assert "2.14.1, against 2.13.0\nRounds: 8 to 20\nEstimated time" in torchrig(*arguments).out
    whole = torchrig(*arguments, "--format", "json").json
    part = torchrig(*arguments, "--format", "json", "-k", "add").json
    assert len(whole["cases"]) >= 24
    assert 0 < part["estimated_seconds"][0] < whole["estimated_seconds"][0]
    assert not list(here.iterdir())
