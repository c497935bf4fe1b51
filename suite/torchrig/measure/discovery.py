"""Ask the environments what a file holds. A user's file never runs on the host."""

from collections.abc import Callable
from typing import Any

from torchrig.errors import InputError
from torchrig.measure.pool import WorkerPool
from torchrig.results.text import visible


def list_workloads(
    pool: WorkerPool,
    timeout: float,
    note: Callable[[str], None],
    definition: dict[str, Any],
    paths: dict[str, str],
) -> list[dict[str, Any]]:
    """Those of every environment that can run the file. One at least must."""
    replies = pool.inquire("workloads", definition=definition, paths=paths, timeout=timeout)
    if all(reply["status"] != "ok" for reply in replies.values()):
        label, reply = next(iter(replies.items()))
        cause = reply.get("traceback", "").strip()
        cause = cause if reply["status"] == "failed" else f"{reply['reason']}\n{cause}".strip()
        remedy = "\nAdd a package to the environments with --with." * ("ModuleNotFound" in cause)
        told = "\n".join(map(visible, cause.split("\n")))
        raise InputError(f"{definition['file']} does not load in {label}:\n{told}{remedy}")
    return gathered(replies, "workloads", definition["file"], note) or []


def gathered(
    replies: dict[str, dict[str, Any]], key: str, file: str, note: Callable[[str], None]
) -> list[dict[str, Any]] | None:
    """What every environment that can run the file lists, or None if none can."""
    for label, reply in replies.items():
        if reply["status"] != "ok":
            note(f"Warning: {file} does not load in {label}: {reply['reason']}")
    lists = [reply[key] for reply in replies.values() if reply["status"] == "ok"]
    return [each for found in lists for each in found] if lists else None
