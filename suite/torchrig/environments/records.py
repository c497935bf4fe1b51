"""What a result says about an environment: its recipe and lock, and what the worker found."""

from torchrig.environments.building import Built
from torchrig.environments.folders import folder_hash
from torchrig.environments.options import recorded_options
from torchrig.environments.secrets import public_variables
from torchrig.environments.workers import Message
from torchrig.environments.workshop import Workshop
from torchrig.errors import BuildError
from torchrig.results.document import Environment


def environment_record(built: Built, probe: Message, workshop: Workshop) -> Environment:
    recipe, lock = built.recipe, built.lock
    record: Environment = {
        "label": recipe.label,
        "spec": recipe.spec,
        "target": recipe.target,
        "runtime": built.site.runtime,
        "pinned": lock is not None,
        "python": probe["python"],
        "torch": probe["torch"],
        "packages": probe["packages"],
        "variables": public_variables({**probe["variables"], **recipe.variables}),
        "settings": {**probe["settings"], **recorded_options(recipe.target, recipe.options)},
    }
    if built.image:
        record["image"] = built.image
    if workshop.files:
        record["files"] = {"name": workshop.files.name, "sha256": folder_hash(workshop.files)}
    if lock:
        pinned = [version.partition("+")[0] for version in lock.versions("torch")]
        # A source checkout has no metadata, and metadata may be another copy's.
        found = {
            each.partition("+")[0] for each in (probe["torch"], probe["packages"].get("torch", ""))
        }
        if pinned and not found.issubset(pinned):
            raise BuildError(
                f"{recipe.label} imports torch {probe['torch']}, but its lock pins {pinned[0]}. "
                "Another copy hides it: check PYTHONPATH."
            )
        record["lock"] = lock.text
        if lock.wheels:
            record["artifacts"] = [{"name": w.name, "sha256": w.parent.name} for w in lock.wheels]
    return record
