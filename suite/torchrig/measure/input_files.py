"""The files that a plan needs in its environments, which have no network to get them with."""

from collections.abc import Sequence
from pathlib import Path

from torchrig.environments.context import BuildContext
from torchrig.environments.hubs import fetch_model
from torchrig.environments.weights import fetch_weights
from torchrig.environments.workers import START_SECONDS
from torchrig.errors import BuildError, unknown
from torchrig.measure.pool import WorkerPool
from torchrig.plan.cases import Case
from torchrig.plan.inputs import torchvision_models
from torchrig.plan.planning import Plan
from torchrig.plan.suites import Suite, hub_repositories
from torchrig.protocol import ListClassifiers


def common_files(
    suites: Sequence[Suite], cases: Sequence[Case], context: BuildContext
) -> dict[str, Path]:
    """Those that every environment gets, by name."""
    common = {name: path for suite in suites for name, path in suite.files.items()}
    for repository, folder in hub_repositories(cases).items():
        common |= {f"{folder}/{path.name}": path for path in fetch_model(repository, context)}
    return common


def supply(pool: WorkerPool, plan: Plan, context: BuildContext) -> None:
    common = common_files(plan.suites, plan.cases, context)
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
