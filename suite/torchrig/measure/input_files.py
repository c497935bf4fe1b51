"""The files that a plan needs in its environments, which have no network to get them with."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from torchrig.catalog.programs import PYTEST_ARCHIVE, folder_archive
from torchrig.environments.context import BuildContext
from torchrig.environments.hubs import fetch_model
from torchrig.environments.pytests import pytest_archive
from torchrig.environments.weights import fetch_weights
from torchrig.environments.workers import START_SECONDS
from torchrig.errors import BuildError, RigError, unknown
from torchrig.measure.pool import WorkerPool
from torchrig.plan.cases import Case
from torchrig.plan.folders import Folder
from torchrig.plan.inputs import torchvision_models
from torchrig.plan.planning import Plan
from torchrig.plan.suites import Suite, hub_repositories, repository_of
from torchrig.protocol import FindPytest, ListClassifiers


def common_files(
    suites: Sequence[Suite], cases: Sequence[Case], context: BuildContext
) -> tuple[dict[str, Path], dict[str, str]]:
    """Those that every environment gets, by name, and why some repositories are not among them.

    A model that can't be fetched fails alone, unless no case is left.
    """
    common = {name: path for suite in suites for name, path in suite.files.items()}
    generating = {repository_of(case) for case in cases if case.kind == "generation"}
    unfetched: dict[str, str] = {}
    for repository, folder in hub_repositories(cases).items():
        try:
            paths = fetch_model(repository, context, repository in generating)
        except RigError as error:
            unfetched[repository] = " ".join(str(error).split())
            if all(repository_of(case) in unfetched for case in cases):
                raise
        else:
            common |= {f"{folder}/{path.name}": path for path in paths}
    return common, unfetched


def supply_folders(
    pool: WorkerPool, folders: Iterable[Folder], context: BuildContext, with_pytest: bool
) -> None:
    archives = {folder_archive(each.code): each.archive for each in folders}
    replies = pool.inquire(lambda _: FindPytest(START_SECONDS)) if with_pytest else {}
    for label in pool.environments:
        pool.supply(label, archives)
        if (reply := replies.get(label)) and reply["status"] == "ok" and not reply["installed"]:
            pool.supply(label, {PYTEST_ARCHIVE: pytest_archive(reply["python"], context)})


def supply(pool: WorkerPool, plan: Plan, context: BuildContext) -> None:
    common, pool.unfetched = common_files(plan.suites, plan.cases, context)
    has_tests = any(case.kind in ("test", "benchmark") for case in plan.cases)
    supply_folders(
        pool, (suite.folder for suite in plan.suites if suite.folder), context, has_tests
    )
    wanted = torchvision_models(plan.cases)
    # Only an environment's own torchvision knows which models it has, and where their weights are.
    replies = pool.inquire(lambda _: ListClassifiers(START_SECONDS)) if wanted else {}
    for label in pool.environments:
        files = dict(common)
        for model, pretrained in wanted.items():
            reply = replies[label]
            if reply["status"] != "ok":
                raise BuildError(f"{label} has no image classifiers: {reply['reason']}.")
            if model not in reply["addresses"]:
                raise unknown("model", model, reply["addresses"])
            if pretrained:
                path = fetch_weights(reply["addresses"][model], context)
                files[f"checkpoints/{path.name}"] = path
        pool.supply(label, files)
