"""`--slurm` on a real one-node Slurm, which can reach no network, and `--shard` by hand."""

import signal
import uuid

import psutil
import pytest

from rig import (
    by_id,
    journalled,
    marked_processes,
    saved_result,
    start,
    suite,
    torchrig,
    wait_until,
)

pytestmark = pytest.mark.torch

TWINS = ("-e", "cpu", "-e", "cpu")
# Hangs in its second round for as long as the file `hold` is there.
HELD = """
import glob, os, pathlib, time
begun = any('summary' in open(path).read() for path in glob.glob('out/shards/1/journal.jsonl'))
if begun and os.path.exists('hold'):
    task = '_'.join(os.environ.get(f'SLURM_ARRAY_{each}_ID', '') for each in ('JOB', 'TASK'))
    pathlib.Path('held').write_text(task.strip('_') or os.environ['SLURM_JOB_ID'])
    time.sleep(999)
"""


def held_run(here, *flags):
    (here / "hold").touch()
    cases = [{"name": "a", "setup": HELD, "stmt": "0"}, {"name": "b", "stmt": "0"}]
    return ("run", suite(here, *cases), "--rounds", 2, "--out", "out", *flags)


def held_job(here):
    wait_until(lambda: (here / "held").exists() and (here / "held").read_text())
    job = (here / "held").read_text()
    (here / "held").unlink()
    return job


def writer_of(journal):
    every = psutil.process_iter(["cmdline", "open_files"])
    jobs = (each for each in every if "submitit" in str(each.info["cmdline"]))
    return next(j for j in jobs if str(journal) in {f.path for f in j.info["open_files"] or ()})


def rounds(result, case):
    return [[each["round"] for each in m["rounds"]] for m in by_id(result)[case]["measurements"]]


@pytest.mark.slurm
def test_a_cancelled_job_is_submitted_again_and_the_shards_merge(slurm, here):
    arguments = held_run(here, *TWINS, "--slurm", "partition=main,shards=2")
    with start(*arguments, inside=slurm.inside) as host:
        job = held_job(here)
        assert "OverSubscribe=NO" in slurm.call("scontrol", "show", "job", job)
        (here / "hold").unlink()
        slurm.call("scancel", job)
        _, err = host.communicate(timeout=200)
    assert host.returncode == 0, err
    assert "Shard 1 ended early" in err
    assert "has finished: 2 of 2" in err
    result = saved_result(here / "out")
    assert rounds(result, "a") == rounds(result, "b") == [[1, 2], [1, 2]]
    assert journalled(here / "out/shards/1") == [("a", 1), ("a", 2)]
    assert [run["analysis"]["comparisons"] for run in result["runs"]] == [2, 2]
    assert all(each["paired"] for each in result["comparisons"])
    (node,) = result["hosts"]
    assert node["hardware"]["node"] == slurm.call("sinfo", "-ho", "%N").strip()
    assert {m["host"] for case in result["cases"] for m in case["measurements"]} == {node["id"]}
    assert not list(here.rglob("*.pkl"))
    assert torchrig("report", "out", "--format", "json").json["cases"] == result["cases"]


@pytest.mark.slurm
def test_ctrl_c_cancels_and_a_lost_shard_is_reported_and_resume_finishes(slurm, here):
    mark = uuid.uuid4().hex
    cluster = "shards=2,retries=0,exclusive=false,cpus_per_task=1,time=10m"
    arguments = held_run(here, "-e", f"cpu,env.MARK={mark}", "--slurm", cluster)
    with start(*arguments, inside=slurm.inside) as host:
        held_job(here)
        writer_of(here / "out/shards/1/journal.jsonl").kill()
        _, err = host.communicate(timeout=200)
    assert host.returncode == 3, err
    assert "Gave up on shard 1 of 2" in err
    assert "Shards are missing: 1 of 2" in torchrig("report", "out/result.json").err

    with start(*arguments, "--resume", inside=slurm.inside) as host:
        held_job(here)
        host.send_signal(signal.SIGINT)
        _, err = host.communicate(timeout=60)
    assert host.returncode == 130, err
    wait_until(lambda: not slurm.call("squeue", "-h") and not marked_processes(mark), 30)

    (here / "hold").unlink()
    done = torchrig(*arguments, "--resume", "--format", "json", inside=slurm.inside)
    assert "Submitted shard 1 of 2" in done.err
    assert rounds(done.json, "a") == rounds(done.json, "b") == [[1, 2]]
    assert [each["hardware"]["cores"] for each in done.json["hosts"]] == [1]


@pytest.mark.slurm
def test_a_scripts_command_writes_its_file_from_the_shards(slurm, here):
    torchrig("sweep", "-m", "mlp", "dlrm", "--slurm", "shards=9", inside=slurm.inside)
    assert (here / "tb-output.json").read_text().count('"latency_ms"') == 2


@pytest.mark.slurm
def test_a_refusal_is_exit_3_in_slurms_words_and_leaves_the_folder_free(slurm, here):
    arguments = ("timeit", "0", "--slurm", "partition=absent", "--out", "out")
    for _ in range(2):
        assert "Invalid partition name" in torchrig(*arguments, inside=slurm.inside, code=3).err


def test_without_sbatch_it_is_exit_3(here):
    done = torchrig("timeit", "0", "--slurm", "shards=2", env={"PATH": str(here)}, code=3)
    assert "needs sbatch" in done.err


def test_shards_by_hand_merge_and_a_missing_one_is_named(here, cpu_python):
    for index in (1, 3):
        flags = ("--shard", f"{index}/3", "--out", f"out/{index}", "--runtime", "venv")
        torchrig("timeit", "1", "2", "3", "4", *flags, "--rounds", 1)
    done = torchrig("report", "out", "--format", "json", "--fail-on", "failed", code=1)
    assert "Shards are missing: 2 of 3" in done.err
    assert (len(done.json["arms"]), list(by_id(done.json))) == (1, ["1", "4", "3"])
