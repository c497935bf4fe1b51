"""PopTorch compiles some kernels on first use, and writes them into its own package."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path


def make_room_for_codelets() -> None:
    """Where that package is read-only, have it imported from a folder of links to its files."""
    found = find_spec("poptorch")
    if found is None or not found.origin or os.access(Path(found.origin).parent, os.W_OK):
        return
    package = Path(found.origin).parent
    # Beside this interpreter's code, in the run's scratch folder, so that later rounds reuse them.
    mirror = Path(__file__).parents[4] / "sdk"
    (mirror / package.name).mkdir(parents=True, exist_ok=True)
    # Its libraries may look for others in folders beside it.
    for path in (*package.iterdir(), *package.parent.glob("poptorch?*")):
        with suppress(FileExistsError):
            (mirror / path.relative_to(package.parent)).symlink_to(path)
    sys.path.insert(1, str(mirror))
    invalidate_caches()
