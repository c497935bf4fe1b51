"""What the operating system says about this machine. Off Linux, most of it is unknown."""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from torchrig.protocol import CpuSeconds, Processor

_CPUS = "/sys/devices/system/cpu"
_CGROUP = "/sys/fs/cgroup"
_PR_SET_CHILD_SUBREAPER = 36
# Read on import, ahead of torch: under OMP_PROC_BIND, loading OpenMP narrows it to one core.
USABLE = sorted(os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1))
# A cluster need not bind a job to the cores that it grants.
del USABLE[int(os.environ.get("SLURM_CPUS_ON_NODE") or len(USABLE)) :]


def read(path: str) -> str:
    """Empty if there is no such file."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace").strip()
    except OSError:
        return ""


def confine(cpus: list[int]) -> None:
    """From now on, this process and all that it starts take these for the whole machine."""
    USABLE[:] = cpus
    os.sched_setaffinity(0, cpus)
    cores.cache_clear()
    cores()


def processors() -> list[Processor]:
    found: list[Processor] = []
    for cpu in USABLE:
        sibling = re.match(r"\d+", read(f"{_CPUS}/cpu{cpu}/topology/thread_siblings_list"))
        nodes = (int(each.name[4:]) for each in Path(f"{_CPUS}/cpu{cpu}").glob("node[0-9]*"))
        found.append(
            {"cpu": cpu, "core": int(sibling[0]) if sibling else cpu, "node": next(nodes, 0)}
        )
    return found


@lru_cache(maxsize=None)
def cores() -> tuple[list[int], int]:
    """The usable CPUs, with one of each physical core first, and how many those are."""
    first: dict[int, int] = {}
    for each in processors():
        first.setdefault(each["core"], each["cpu"])
    return [*first.values(), *(cpu for cpu in USABLE if cpu not in first.values())], len(first)


def identity() -> str:
    """The same inside and outside a container, and gives away no name."""
    text = read("/proc/sys/kernel/random/boot_id") or platform.node()
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def hardware() -> dict[str, Any]:
    usable, physical = cores()
    model = re.search(r"^model name\s*: (.*)", read("/proc/cpuinfo"), re.MULTILINE)
    known = {
        "cpu": model[1] if model else platform.processor(),
        "cores": len(usable),
        "physical_cores": physical,
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "os": f"{platform.system()} {platform.release()}",
        "machine": platform.machine(),
        "node": os.environ.get("SLURMD_NODENAME"),
        "governor": read(f"{_CPUS}/cpu{usable[0]}/cpufreq/scaling_governor"),
        "cpu_quota": _cpu_quota(),
        "memory_limit_bytes": _memory_limit(),
    }
    return {name: value for name, value in known.items() if value}


def _cgroups(controller: str) -> list[str]:
    """The folders whose limits bind this process, under cgroup v1 or v2."""
    folders = []
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = f"{_CGROUP}/{controllers}"
            folders += [f"{root}{path}" for path in (Path(group), *Path(group).parents)]
    return folders


def _cpu_quota() -> float | None:
    """In cores. A quota throttles in bursts, where a set of CPUs does not."""
    quotas = []
    for folder in _cgroups("cpu"):
        old = f"{read(f'{folder}/cpu.cfs_quota_us')} {read(f'{folder}/cpu.cfs_period_us')}"
        quota, _, period = (read(f"{folder}/cpu.max") or old).partition(" ")
        if quota.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def _memory_limit() -> int | None:
    limits = [
        read(f"{folder}/memory.max") or read(f"{folder}/memory.limit_in_bytes")
        for folder in _cgroups("memory")
    ]
    # cgroup v1 writes "no limit" as a number near 2**63.
    return min((int(each) for each in limits if each.isdigit() and int(each) < 2**60), default=None)


def adopt_orphans() -> None:
    """Become the parent of any descendant that loses its own."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> list[int]:
    """Slower than the kernel's own list of children, which skips some while others are ending."""
    ours = [str(os.getpid())]
    return [
        int(path.name)
        for path in Path("/proc").glob("[0-9]*")
        if read(f"{path}/stat").rpartition(")")[2].split()[1:2] == ours
    ]


def scheduled_ns(task: str = "/proc/thread-self") -> tuple[int, int]:
    """How long a thread has run, and how long it was ready to while another had its core."""
    used, waited = map(int, read(f"{task}/schedstat").split()[:2] or (0, 0))
    return used, waited


def is_runnable(task: str) -> bool:
    return read(f"{task}/stat").rpartition(") ")[2].startswith("R")


def waited_ns() -> int:
    return scheduled_ns()[1]


def oom_kills() -> int:
    count = re.search(r"^oom_kill (\d+)", read("/proc/vmstat"), re.MULTILINE)
    return int(count[1]) if count else 0


def available_memory() -> int:
    """Bytes; 0 if unknown."""
    free = re.search(r"^MemAvailable:\s*(\d+)", read("/proc/meminfo"), re.MULTILINE)
    available = int(free[1]) * 1024 if free else 0
    return min(available, _memory_limit() or available)


def cpu_seconds() -> CpuSeconds:
    """CPU time used so far by the whole machine, and by this process and its ended children."""
    ticks = [int(field) for field in read("/proc/stat").partition("\n")[0].split()[1:9]]
    busy = (sum(ticks) - ticks[3] - ticks[4]) / os.sysconf("SC_CLK_TCK") if ticks else None
    return {"status": "ok", "machine": busy, "own": sum(os.times()[:4])}
