"""Ask the environments what a file holds. A user's file never runs on the host."""

from collections.abc import Callable
from typing import Any

from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import ADD_A_PACKAGE, InputError
from torchrig.measure.pool import WorkerPool, bare_build
from torchrig.protocol import Failure, Listing, ListOperators, ListPytests, ListWorkloads
from torchrig.results.text import visible


def list_workloads(
    pool: WorkerPool,
    timeout: float,
    note: Callable[[str], None],
    definition: dict[str, Any],
    paths: dict[str, str],
) -> list[dict[str, Any]]:
    """Those of every environment that can run the file."""
    replies = pool.inquire(lambda _: ListWorkloads(timeout, definition, paths))
    return _of_one_at_least(replies, definition["file"], note)


def _of_one_at_least(
    replies: dict[str, Listing | Failure], file: str, note: Callable[[str], None]
) -> list[dict[str, Any]]:
    failures = {label: reply for label, reply in replies.items() if reply["status"] != "ok"}
    if len(failures) == len(replies):
        label, reply = next(iter(failures.items()))
        cause = reply.get("traceback", "").strip()
        cause = cause if reply["status"] == "failed" else f"{reply['reason']}\n{cause}".strip()
        lacks = "ModuleNotFound" in cause or "unrecognized arguments" in cause  # a pytest plugin's
        remedy = f"\n{ADD_A_PACKAGE}" * lacks
        told = "\n".join(map(visible, cause.split("\n")))
        raise InputError(f"{file} does not load in {label}:\n{told}{remedy}")
    return gathered(replies, file, note) or []


def list_pytests(
    pool: WorkerPool, timeout: float, note: Callable[[str], None], name: str, path: str, code: str
) -> list[dict[str, Any]]:
    """The tests under `path` in the folder `code`, which the user calls `name`."""

    def inquiry(spec: EnvironmentSpec) -> ListPytests:
        build = bare_build(pool.environments[spec.label], {"folder": code})
        return ListPytests(3 * timeout + 60, build, timeout, [path])

    return _of_one_at_least(pool.inquire(inquiry), name, note)


def list_operators(pool: WorkerPool, timeout: float) -> list[dict[str, Any]]:
    """Those of the baseline's OpInfo."""
    label, built = next(iter(pool.environments.items()))
    reply = pool.inquirer(label).ask(ListOperators(timeout, built.spec.target))
    if reply["status"] != "ok":
        raise InputError(
            f"The suite conformance takes its calls from torch.testing in {label}, which does not "
            f"load: {visible(reply['reason'])}."
        )
    return reply["found"]


def gathered(
    replies: dict[str, Listing | Failure], file: str, note: Callable[[str], None]
) -> list[dict[str, Any]] | None:
    """What every environment that can run the file lists, or None if none can."""
    for label, reply in replies.items():
        if reply["status"] != "ok":
            note(f"Warning: {file} does not load in {label}: {reply['reason']}")
    lists = [reply["found"] for reply in replies.values() if reply["status"] == "ok"]
    return [each for found in lists for each in found] if lists else None
