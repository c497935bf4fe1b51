"""Ask the environments what a file holds. A user's file never runs on the host."""

from collections.abc import Callable
from typing import Any

from torchrig.errors import InputError
from torchrig.measure.pool import WorkerPool
from torchrig.protocol import Failure, Listing, ListWorkloads
from torchrig.results.text import visible


def list_workloads(
    pool: WorkerPool,
    timeout: float,
    note: Callable[[str], None],
    definition: dict[str, Any],
    paths: dict[str, str],
) -> list[dict[str, Any]]:
    """Those of every environment that can run the file. One at least must."""
    replies = pool.inquire(lambda _: ListWorkloads(timeout, definition, paths))
    failures = {label: reply for label, reply in replies.items() if reply["status"] != "ok"}
    if len(failures) == len(replies):
        label, reply = next(iter(failures.items()))
        cause = reply.get("traceback", "").strip()
        cause = cause if reply["status"] == "failed" else f"{reply['reason']}\n{cause}".strip()
        remedy = "\nAdd a package to the environments with --with." * ("ModuleNotFound" in cause)
        told = "\n".join(map(visible, cause.split("\n")))
        raise InputError(f"{definition['file']} does not load in {label}:\n{told}{remedy}")
    return gathered(replies, definition["file"], note) or []


def gathered(
    replies: dict[str, Listing | Failure], file: str, note: Callable[[str], None]
) -> list[dict[str, Any]] | None:
    """What every environment that can run the file lists, or None if none can."""
    for label, reply in replies.items():
        if reply["status"] != "ok":
            note(f"Warning: {file} does not load in {label}: {reply['reason']}")
    lists = [reply["found"] for reply in replies.values() if reply["status"] == "ok"]
    return [each for found in lists for each in found] if lists else None
