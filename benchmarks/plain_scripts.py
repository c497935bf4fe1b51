"""Run a finding's script with a release's own Python, and no torchrig."""

import json
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from driver import TORCHRIG

_MOST_SECONDS = 120
_PLACES = re.compile(r"\S*[/\\]\S*|0x[0-9a-f]+")  # which differ between any two environments


@cache
def python_of(release: str) -> Path:
    words = ["build", "-e", release, "--runtime", "venv", "--format", "json"]
    built = json.loads(subprocess.check_output([*TORCHRIG, *words]))
    return Path(built["environments"][0]["location"])


def printed_by(script: str, release: str) -> str:
    """What it prints, the warnings that it shows, and how it ends."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.py").write_text(script)
        command = [str(python_of(release)), "-I", "script.py"]
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=_MOST_SECONDS
            )
        except subprocess.TimeoutExpired:
            return "it hangs"
    errors = _PLACES.sub("", done.stderr).strip().splitlines()
    warnings = [each.strip() for each in errors if "Warning: " in each and "simplefilter" in script]
    ending = [f"exit {done.returncode}", *errors[-1:]] * bool(done.returncode)
    return "\n".join([*done.stdout.splitlines(), *warnings, *ending])
