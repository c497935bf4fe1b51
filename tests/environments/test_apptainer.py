"""The apptainer runtime, with the real program and real torch, for a user who has no privileges."""

import os
import re
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gpu import stand_in
from rig import (
    ROOT,
    USER,
    by_id,
    journalled,
    lacking,
    marked_processes,
    saved_result,
    start,
    suite,
    torchrig,
    wait_until,
    wheel,
)

pytestmark = [pytest.mark.apptainer, pytest.mark.torch]

APPTAINER = ("--runtime", "apptainer")
ODD = "a b,$(c)=d`e`'\"\\f"
# It waits from the second round on, with a daemon of its own, while `flags/.hold` is there.
HELD = """
import os, subprocess, time
if 'summary' in open('flags/out/journal.jsonl').read() and os.path.exists('flags/.hold'):
    subprocess.Popen(['sleep', '998'], start_new_session=True)
    time.sleep(999)
"""


@pytest.fixture(scope="module")
def base(base_archive, cpu_python, tmp_path_factory):
    """A root folder, which is the default base, with `cpu` built on it in a cache of its own.

    `cpu_python` comes first, or it would be built in that cache, and go with it.
    """
    if not shutil.which("apptainer"):
        lacking("there is no apptainer on the PATH")
    folder = tmp_path_factory.mktemp("apptainer")
    root = folder / "a base"
    root.mkdir()
    subprocess.run(["tar", "-xf", base_archive, "-C", root, "--exclude=./dev/*"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHRIG_BASE_IMAGE", str(root))
        patch.setenv("TORCHRIG_CACHE_DIR", str(folder / "my cache"))
        torchrig("build", *APPTAINER, inside=USER)
        yield root
    shutil.rmtree(folder)


def measurements(result):
    return {name: case["measurements"][0] for name, case in by_id(result).items()}


def test_cases_run_in_a_locked_down_container(base, here):
    (here / "a,b: c").mkdir()
    (here / "a,b: c/n.txt").write_text("7")
    (here / "private").touch()
    status = "dict(line.split(':\\t', 1) for line in open('/proc/self/status'))"
    checks = {
        "no_capabilities": f"os.getuid() == 1000 and int({status}['CapEff'], 16) == 0",
        "no_network": f"os.readlink('/proc/self/ns/net') != {os.readlink('/proc/self/ns/net')!r}",
        "read_only": "not any(os.access(p, os.W_OK) for p in ('/etc', 'a,b: c', torch.__file__))",
        "variables": f"os.environ['GIVEN'] == {ODD!r} and 'OF_THE_HOST' not in os.environ",
        "files": "open('a,b: c/n.txt').read() == '7' and not os.path.exists('private')",
        "no_home": f"not os.path.exists({os.path.expanduser('~/.cache')!r})",
        "bytecode": "all(os.path.exists(m.__cached__) for m in (torch.nn, __import__('json')))",
        "shared_memory": "torch.ones(2**25).share_memory_().is_shared()",
    }
    cases = [{"name": k, "setup": f"import os; assert {v}", "stmt": "0"} for k, v in checks.items()]
    cases += [
        {"name": "crash", "stmt": "__import__('os').abort()"},
        {"workload": "gelu", "params": {"mode": "compile"}},
    ]
    of_the_site = {"APPTAINERENV_OF_THE_HOST": "1", "APPTAINER_BIND": str(here / "private")}
    result = torchrig(
        *("run", suite(here, *cases), "-e", f"cpu,env.GIVEN={ODD}", *APPTAINER),
        *("--files", "a,b: c", "--rounds", 1, "--format", "json"),
        env={"OF_THE_HOST": "1", **of_the_site},
        inside=USER,
    ).json
    found = measurements(result)
    assert found.pop("crash")["status"] == "crashed"
    assert {name: each for name, each in found.items() if each["status"] != "ok"} == {}
    (environment,) = result["environments"]
    assert (environment["runtime"], environment["packages"]["torch"]) == ("apptainer", "2.14.1")
    assert environment["lock"] == (ROOT / "docker/locks/cpu.txt").read_text().partition("\n")[2]
    assert environment["image"]["base"] == str(base)
    assert re.fullmatch("sha256:[0-9a-f]{64}", environment["image"]["base_digest"])


def test_instances_start_with_no_network(base, here):
    arguments = ("timeit", "0", "-e", "cpu,instances=2", *APPTAINER, "--rounds", 1)
    result = torchrig(*arguments, "--format=json", inside=USER).json
    assert measurements(result)["0"]["rounds"][0]["steps"] % 2 == 0


def test_cuda_gets_the_hosts_driver_and_only_the_gpu_that_was_given(base, cpu_python, here):
    """Apptainer finds the driver with ldconfig, which here lists the stand-in."""
    driver = here / "driver"
    driver.mkdir()
    stand_in.build(cpu_python, driver)
    subprocess.run(["/sbin/ldconfig", "-X", "-C", driver / "cache", driver], check=True)
    (driver / "ldconfig").write_text(f'#!/bin/sh\nexec /sbin/ldconfig -C {driver}/cache "$@"\n')
    (driver / "ldconfig").chmod(0o755)
    inner = stand_in.variables(Path("/.singularity.d/libs"), "/tmp") | {"STAND_IN_GPUS": "2"}
    del inner["LD_LIBRARY_PATH"]
    spec = ",".join(["cpu,target=cuda", *(f"env.{name}={each}" for name, each in inner.items())])
    env = {"LD_LIBRARY_PATH": str(driver), "STAND_IN_GPUS": "2", "STAND_IN_STATE": str(here)}
    env |= {"PATH": f"{driver}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "1"}
    setup = (
        "import glob; x = torch.ones(9, device='cuda')\n"
        "used = {name.split('-')[1] for name in glob.glob('/tmp/context-*')}\n"
        "assert (torch.cuda.device_count(), used) == (1, {'1'}), used"
    )
    arguments = ("timeit", "-s", setup, "x + x", "-e", spec, *APPTAINER, "--rounds", 1)
    result = torchrig(*arguments, "--format=json", env=env, inside=USER).json
    assert measurements(result)["x + x"]["status"] == "ok"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_host_leaves_no_process_and_no_folder(base, here, number):
    mark, temporary = uuid.uuid4().hex, here / "tmp"
    temporary.mkdir()
    (here / "flags").mkdir()
    (here / "flags/.hold").touch()
    arguments = ("timeit", "-s", HELD, "0", "-e", f"cpu,env.MARK={mark}", *APPTAINER)
    arguments += ("--files", "flags", "--rounds", 2, "--out", "flags/out")

    def held():
        lines = [each.info["cmdline"] for each in marked_processes(mark)]
        return ["sleep", "998"] in lines

    with start(*arguments, env={"TMPDIR": str(temporary)}, inside=USER) as host:
        wait_until(held)
        started = psutil.Process(host.pid).children(recursive=True)
        assert list(temporary.rglob("protocol.py"))
        host.send_signal(number)
        host.communicate(timeout=60)
    wait_until(lambda: not any(map(is_alive, started)), 30)
    assert (marked_processes(mark), list(temporary.rglob("*"))) == ([], [])
    assert journalled(here / "flags/out") == [("0", 1)]


def test_a_step_of_a_build_ends_with_a_killed_host(base):
    code = (
        "import pathlib, sys\n"
        "from torchrig.environments.runtimes.apptainer.containers import *\n"
        "contents = Contents(pathlib.Path(sys.argv[1]), 'python')\n"
        "runtime = ApptainerRuntime(contents, EnvironmentSpec('cpu'), None)\n"
        "runtime.open()\n"
        "runtime.run('wait', 'sh', '-c', 'sleep 997 & sleep 997')"
    )

    def started():
        return psutil.Process(host.pid).children(recursive=True)

    def sleeps():
        with suppress(psutil.NoSuchProcess):
            return [each.cmdline() for each in started()].count(["sleep", "997"]) == 2

    with subprocess.Popen([*USER, sys.executable, "-c", code, base]) as host:
        try:
            wait_until(sleeps)
            running = started()
        finally:
            host.kill()
    wait_until(lambda: not any(map(is_alive, running)), 30)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.slurm
def test_a_slurm_job_measures_in_a_container_and_reproduce_uses_one_too(base, slurm, here):
    cluster = ("--slurm", "exclusive=false,cpus-per-task=1")
    arguments = ("timeit", "torch.ones(9)", "-e", "cpu", "-e", "cpu", "--rounds", 1)
    torchrig(*arguments, *APPTAINER, *cluster, "--out", "out", inside=slurm.inside)
    first = saved_result(here / "out")
    (node,) = first["hosts"]
    assert (node["hardware"]["cores"], "node" in node["hardware"]) == (1, True)
    assert first["comparisons"][0]["outputs"]["agree"]

    no_base = {"TORCHRIG_BASE_IMAGE": ""}
    torchrig("reproduce", "out", "--yes", "--out", "again", env=no_base, inside=USER)
    for environment in (*first["environments"], *saved_result(here / "again")["environments"]):
        assert environment["runtime"] == "apptainer"
        assert environment["image"] == first["environments"][0]["image"]


def test_doctor_names_the_program_and_the_base(base, here):
    version = subprocess.check_output(["apptainer", "version"], text=True).strip()
    printed = " ".join(torchrig("doctor", *APPTAINER, inside=USER).out.split())
    assert f"Apptainer {version} runs containers of" in printed


def test_a_base_without_that_python_and_a_broken_torch_leave_nothing_built(base, here):
    own = (*APPTAINER, "--cache-dir", here / "cache")
    broken = f"wheel:{wheel(here, 'torch', '2.14.1', 'raise OSError(404)')}"
    assert "OSError: 404" in torchrig("build", "-e", broken, *own, code=3, inside=USER).err
    done = torchrig("build", "-e", f"{broken},python=3.12", *own, code=3, inside=USER)
    assert "needs Python 3.12" in done.err
    assert not list(here.glob("cache/apptainer/packages/*"))


def test_clean_removes_the_named_environment_and_never_a_users_base(base, here):
    (kept,) = Path(os.environ["TORCHRIG_CACHE_DIR"]).glob("apptainer/packages/*")
    other = ("-e", f"wheel:{wheel(here, 'torch', '2.14.1')}", *APPTAINER)
    built = Path(torchrig("build", *other, inside=USER).out.partition(": ")[2].strip())
    assert torchrig("clean", *APPTAINER, "--dry-run").out.count("Would remove") == 2
    assert built.exists()
    torchrig("clean", *other, inside=USER)
    assert (built.exists(), kept.exists(), (base / "bin/sh").exists()) == (False, True, True)
