"""Remove what can be built again: venvs, images and what a killed build left behind."""

from collections.abc import Sequence

from torchrig.environments.context import BuildContext
from torchrig.environments.runtimes.interface import Removed
from torchrig.environments.runtimes.table import RUNTIMES
from torchrig.environments.specs import EnvironmentSpec


def clean_up(
    specs: Sequence[EnvironmentSpec] | None, context: BuildContext, dry_run: bool
) -> list[Removed]:
    """With no specs, everything of ours. `--runtime` narrows it to what one runtime built."""
    builders = [each for name, each in RUNTIMES.items() if context.runtime in ("auto", name)]
    return [item for builder in builders for item in builder(context).clean(specs, dry_run)]
