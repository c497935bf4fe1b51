"""Real faults in both runtimes: a run keeps what it has measured, and leaves nothing behind."""

import os
import signal
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from rig import (
    by_id,
    comparisons,
    containers,
    journalled,
    lacking,
    marked_processes,
    saved_result,
    start,
    suite,
    torchrig,
    wait_until,
)

pytestmark = pytest.mark.torch

FINDINGS = {
    "raises": ("1 / 0", "failed", "ZeroDivisionError: division by zero"),
    "segfaults": ("ctypes.string_at(0)", "crashed", "Segmentation fault"),
    "exits": ("os._exit(7)", "crashed", "exited with code 7"),
    "sys_exits": ("sys.exit(3)", "failed", "SystemExit: 3"),
    "is_killed": ("os.kill(os.getpid(), 9)", "crashed", "signal 9"),
    "hangs": ("time.sleep(999)", "timeout", "no end after 10 s"),
    "reads": ("input()", "failed", "EOFError"),
    "too_big": ("torch.empty(2**60, dtype=torch.int8)", "out_of_memory", "allocate"),
    "no_kernel": ("torch.linalg.cholesky(torch.eye(2).half())", "unsupported", "for 'Half'"),
}
IMPORTS = "import ctypes, glob, os, subprocess, sys, time; B = 'B' in os.environ\n"
# A daemon, in a session of its own. That of the round before must be gone.
LEAVES = """
def command(path):
    try:
        return open(path, errors='replace').read()
    except OSError:
        return ''
daemon = ['sh', '-c', 'sleep 999; :', os.environ['MARK']]
if B:
    assert '\\0'.join([*daemon, '']) not in map(command, glob.glob('/proc/[0-9]*/cmdline'))
    subprocess.Popen(daemon, start_new_session=True)
"""
# It waits from the second round on, with a daemon of its own, while `flags/.hold` is there.
HELD = f"""{IMPORTS}
if 'summary' in open('flags/out/journal.jsonl').read() and os.path.exists('flags/.hold'):
    subprocess.Popen(['sleep', '998'], start_new_session=True)
    while os.path.exists('flags/.hold'):
        time.sleep(0.05)
"""


@pytest.fixture
def run(here, runtime, request):
    """A run of two rounds that `hold` keeps in its second."""
    mark, out, hold = uuid.uuid4().hex, here / "flags/out", here / "flags/.hold"
    hold.parent.mkdir()
    hold.touch()
    engine = request.getfixturevalue("engine") if "docker" in runtime else None

    def held():
        return any(p.info["cmdline"] == ["sleep", "998"] for p in processes())

    def processes():
        return marked_processes(mark)

    def is_clean():
        return not processes() and not (engine and containers(engine))

    arguments = ("timeit", "-s", HELD, "0", "-e", f"cpu,env.MARK={mark}", *runtime)
    arguments += ("--files", "flags", "--rounds", 2, "--out", out)
    return SimpleNamespace(**locals())


def rounds(out):
    return [each["round"] for each in saved_result(out)["cases"][0]["measurements"][0]["rounds"]]


def test_a_bad_case_is_a_finding_with_its_cause_and_the_rest_is_measured(here, runtime):
    cases = [{"name": k, "setup": IMPORTS, "stmt": f"B and {v[0]}"} for k, v in FINDINGS.items()]
    cases += [
        {"name": "floods", "stmt": "print('{\"status\": 1}' * 10**5)"},
        {"name": "leaves", "setup": IMPORTS + LEAVES, "stmt": "0"},
    ]
    mark = uuid.uuid4().hex
    result = torchrig(
        *("run", suite(here, *cases), *runtime, "--rounds", 2, "--timeout", "10s"),
        *("-e", f"cpu,env.MARK={mark}", "-e", f"cpu,env.MARK={mark},env.B=1", "--format", "json"),
    ).json
    assert not marked_processes(mark)
    for name, case in by_id(result).items():
        (a, b), (_, status, reason) = case["measurements"], FINDINGS.get(name, ("", "ok", ""))
        assert (a["status"], len(a["rounds"]), b["status"]) == ("ok", 2, status), b
        assert reason in b.get("reason", "")
        assert bool(b["metrics"]) == bool(comparisons(result)[name]["ratio"]) == (status == "ok")


@pytest.mark.docker
def test_a_case_that_the_kernel_kills_for_memory_is_out_of_memory(here, engine, image):
    hungry = "kept = [torch.ones(2**26) for _ in range(16)]"
    cases = [{"name": "hungry", "setup": hungry, "stmt": "0"}, {"name": "plain", "stmt": "0"}]
    with start("run", suite(here, *cases), "--runtime", "docker", "--out", "out") as host:
        wait_until(lambda: [each for each in containers(engine) if each["State"] == "running"])
        engine.api.update_container(containers(engine)[0]["Id"], mem_limit="1g", memswap_limit="1g")
        _, err = host.communicate(timeout=200)
    assert host.returncode == 0, err
    found = [case["measurements"][0] for case in saved_result(here / "out")["cases"]]
    assert [each["status"] for each in found] == ["out_of_memory", "ok"]
    assert "killed by the kernel" in found[0]["reason"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_host_leaves_nothing_running_and_resumes(run, number):
    with start(*run.arguments) as host:
        wait_until(run.held)
        host.send_signal(number)
        host.communicate(timeout=60)
    if number == signal.SIGKILL:
        wait_until(run.is_clean, 30)
        with (run.out / "journal.jsonl").open("a") as journal:
            journal.write('{"entry":{"case":"0","round":2,"tur')
    else:
        assert (host.returncode, run.is_clean(), rounds(run.out)) == (130, True, [1])
        assert "interrupted" in (run.out / "report.html").read_text()
    run.hold.unlink()
    changed = torchrig(*run.arguments, "--resume", "--margin", "9%", code=2)
    assert "The plan is not that" in changed.err
    torchrig(*run.arguments, "--resume")
    assert rounds(run.out) == [1, 2]


def kill_the_worker(run):
    """In Docker, its whole container."""
    if run.engine:
        return run.engine.api.kill(containers(run.engine)[0]["Id"])
    daemon = next(p for p in run.processes() if p.info["cmdline"] == ["sleep", "998"])
    return daemon.parent().parent().kill()


def test_a_worker_that_keeps_dying_is_exit_3_with_what_was_measured(run):
    with start(*run.arguments) as host:
        for _ in range(3):
            wait_until(run.held)
            doomed = set(run.processes())
            kill_the_worker(run)
            wait_until(lambda doomed=doomed: not doomed & set(run.processes()), 60)
        _, err = host.communicate(timeout=120)
    assert (host.returncode, err.count("Trying the rest of round 2 again")) == (3, 2), err
    assert (rounds(run.out), saved_result(run.out)["runs"][0]["state"]) == ([1], "failed")
    assert run.is_clean()


@pytest.mark.docker
@pytest.mark.parametrize("runtime", ["docker"], indirect=True)
def test_a_run_outlasts_a_restart_of_the_engine(run):
    with start(*run.arguments) as host:
        wait_until(run.held)
        private = int(Path(os.environ["TORCHRIG_TEST_ENGINE"], "pid").read_text())
        psutil.Process(private).terminate()  # .ci/with-docker starts it again
        wait_until(lambda: not run.processes(), 60)
        run.hold.unlink()
        _, err = host.communicate(timeout=200)
    assert (host.returncode, rounds(run.out)) == (0, [1, 2]), err
    assert "Trying the rest of round 2 again" in err
    wait_until(run.is_clean, 30)


@pytest.fixture
def small_disk(here):
    if os.geteuid():
        lacking("mounting a small disk needs root")
    disk = here / "disk"
    disk.mkdir()
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk])
    yield disk
    subprocess.check_call(["umount", "--lazy", disk])


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(2**23))


def test_a_full_disk_gives_the_remedy_and_spoils_nothing(runtime, small_disk):
    out, statements = small_disk / "out", [f"{n}" for n in range(8)]
    arguments = ("timeit", *statements, *runtime, "--rounds", 3, "--out", out)
    assert "Nothing could be" in torchrig(*arguments, "--budget", "0.000000001s", code=3).err
    earlier = (out / "result.json").read_bytes()
    fill(small_disk)
    for flags in (("--budget", "1h", "--resume"), ("--out", small_disk / "new")):
        assert "Make room" in torchrig(*arguments, *flags, code=3).err
    assert (out / "result.json").read_bytes() == earlier
    (small_disk / "ballast").unlink()
    torchrig(*arguments, "--budget", "1h", "--resume")
    assert sorted(journalled(out)) == [(name, n) for name in statements for n in (1, 2, 3)]


def test_two_runs_at_once_stay_whole_and_each_warns(here, runtime):
    arguments = ("timeit", "0", *runtime, "--rounds", 999)
    with start(*arguments) as first, start(*arguments) as second:
        wait_until(lambda: sum("other_runs" in p.read_text() for p in here.rglob("*.jsonl")) == 2)
        for host in (first, second):
            host.send_signal(signal.SIGINT)
        for host in (first, second):
            assert "another torchrig was measuring" in " ".join(
                host.communicate(timeout=60)[0].split()
            )
    assert [bool(rounds(out)) for out in (here / "results").iterdir()] == [True, True]
