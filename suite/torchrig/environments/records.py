"""What a result says about an environment: its spec and lock, and what the worker found."""

from torchrig.environments.building import Built
from torchrig.environments.context import BuildContext
from torchrig.environments.folders import folder_hash
from torchrig.environments.options import recorded_options
from torchrig.environments.secrets import public_variables, without_credentials
from torchrig.errors import BuildError
from torchrig.protocol import Description
from torchrig.results.document import Environment


def environment_record(built: Built, probe: Description, context: BuildContext) -> Environment:
    spec, lock = built.spec, built.lock
    record: Environment = {
        "label": spec.label,
        "spec": spec.text,
        "target": spec.target,
        "runtime": built.runtime.name,
        "pinned": lock is not None,
        "python": probe["python"],
        "torch": probe["torch"],
        "packages": probe["packages"],
        "variables": public_variables({**probe["variables"], **spec.variables}),
        "settings": {**probe["settings"], **recorded_options(spec.target, spec.options)},
    }
    if built.image:
        record["image"] = built.image
    if context.files:
        record["files"] = {"name": context.files.name, "sha256": folder_hash(context.files)}
    if lock:
        pinned = [version.partition("+")[0] for version in lock.versions("torch")]
        # A source checkout has no metadata, and metadata may be another copy's.
        found = {
            each.partition("+")[0] for each in (probe["torch"], probe["packages"].get("torch", ""))
        }
        if pinned and not found.issubset(pinned):
            raise BuildError(
                f"{spec.label} imports torch {probe['torch']}, but its lock pins {pinned[0]}. "
                "Another copy hides it: check PYTHONPATH."
            )
        record["lock"] = lock.text
        if lock.wheels:
            record["artifacts"] = [{"name": w.name, "sha256": w.parent.name} for w in lock.wheels]
        if lock.project:
            record["project"] = lock.project
        if lock.origins:
            record["indexes"] = [
                {
                    "address": without_credentials(index.address),
                    "flat": index.flat,
                    "packages": sorted(k for k, each in lock.origins.items() if each == index),
                }
                for index in sorted({*lock.origins.values()})
            ]
    return record
