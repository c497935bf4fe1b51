"""Pretrained weights, fetched by the host into the folder where torch itself keeps them."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from torchrig.atomic import atomic_path
from torchrig.environments.context import BuildContext
from torchrig.environments.secrets import without_credentials
from torchrig.errors import BuildError
from torchrig.hashing import fingerprint

# torchvision ends each file's name with the start of its SHA-256.
_NAME = re.compile(r"\w[\w.-]*?(?:-([0-9a-f]{8,}))?\.pth")
_ANSWER_SECONDS = 30
_CHUNK = 1 << 20
_REMEDY = "Give a file with --weights, or use --random-weights."


def fetch_weights(address: str, context: BuildContext) -> Path:
    name = _NAME.fullmatch(urlsplit(address).path.rpartition("/")[2])
    if name is None:
        raise BuildError(f"{without_credentials(address)} is not a file of weights. {_REMEDY}")
    path = _checkpoints() / name[0]
    with context.exclusive(fingerprint(str(path))):
        if not path.exists():
            if context.offline:
                raise BuildError(f"There is no {path}, and --offline forbids fetching. {_REMEDY}")
            context.say(f"Fetching {path.name}.")
            _download(address, path, name[1] or "")
    return path


def _checkpoints() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
    return Path(os.environ.get("TORCH_HOME") or cache, "hub", "checkpoints").expanduser()


def _download(address: str, path: Path, hash_prefix: str) -> None:
    import requests

    digest = hashlib.sha256()
    try:
        with (
            atomic_path(path) as partial,
            requests.get(address, stream=True, timeout=_ANSWER_SECONDS) as answer,
        ):
            answer.raise_for_status()
            with partial.open("wb") as file:
                for chunk in answer.iter_content(_CHUNK):
                    digest.update(chunk)
                    file.write(chunk)
            if not digest.hexdigest().startswith(hash_prefix):
                raise BuildError(f"What was fetched as {path.name} has another hash. {_REMEDY}")
    except OSError as error:
        cause = without_credentials(str(error))
        raise BuildError(f"Could not fetch {path.name}: {cause}\n{_REMEDY}") from error
