"""`--prepare`: a command that runs once, in the baseline, and whose files every arm gets."""

from collections.abc import Callable
from pathlib import Path

from torchrig.atomic import atomic_path
from torchrig.catalog.programs import prepared_archive
from torchrig.errors import InputError
from torchrig.measure.pool import WorkerPool, bare_build
from torchrig.plan.planning import Plan
from torchrig.protocol import Prepare
from torchrig.results.text import visible

_CHUNK = 1 << 22


def prepare(
    pool: WorkerPool, plan: Plan, out: Path, resume: bool, say: Callable[[str], None]
) -> None:
    """The files are kept, so that a resumed run and every trial of a bisection get the same."""
    folders = {suite.folder.code: suite.folder for suite in plan.suites if suite.folder}
    wanted = (case.definition for case in plan.cases if "prepare" in case.definition)
    for name, definition in {prepared_archive(each): each for each in wanted}.items():
        shared = folders[definition["folder"]].prepared
        path = (shared or out) / name
        if not (path.exists() and (resume or shared)):
            label = plan.arms[0].environment
            say(visible(f"Preparing in {label}: {definition['prepare']}"))
            timeout, build = plan.settings.timeout, bare_build(pool.environments[label], definition)
            _fetch(pool, label, Prepare(2 * timeout, build, timeout), path)
        for each in pool.environments:
            pool.supply(each, {name: path})


def _fetch(pool: WorkerPool, label: str, request: Prepare, path: Path) -> None:
    worker, command = pool.inquirer(label), request.build["definition"]["prepare"]
    reply = worker.ask(request)
    if reply["status"] != "ok":
        printed = "".join(f"\n{visible(line)}" for line in reply.get("traceback", "").splitlines())
        raise InputError(visible(f"`{command}` failed in {label}: {reply['reason']}") + printed)
    if not reply["files"]:
        raise InputError(visible(f"`{command}` wrote no file into the current folder."))
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial, partial.open("wb") as file:
        for offset in range(0, reply["size"], _CHUNK):
            file.write(worker.read_file(reply["path"], offset, _CHUNK))
