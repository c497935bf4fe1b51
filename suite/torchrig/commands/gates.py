"""The exit code of `--fail-on`."""

from collections.abc import Collection, Sequence

from torchrig.commands.output import note
from torchrig.results.document import Result
from torchrig.results.gates import tripped

GATE_TRIPPED = 1


def enforce(result: Result, gates: Collection[str], gaps: Sequence[str] = ()) -> None:
    """If a gate trips, print why to stderr and exit with 1. `gaps` trip any gate."""
    if gates and (causes := [*gaps, *tripped(result, gates)]):
        note(f"--fail-on {','.join(sorted(gates))} tripped:")
        for cause in causes:
            note(f"  {cause}")
        raise SystemExit(GATE_TRIPPED)
