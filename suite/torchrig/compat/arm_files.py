"""Where a script wrote one file, several arms get one each."""

import re
from collections.abc import Sequence
from pathlib import Path

from torchrig.errors import InputError
from torchrig.results.files import holds_result


def require_replaceable(name: str, flag: str) -> None:
    if Path(name).is_dir() or holds_result(Path(name)):
        raise InputError(f"{name} is a folder or a result. Choose another {flag}.")


def file_tags(labels: Sequence[str]) -> list[str]:
    """A label may hold what a file's name can't."""
    tags = ["-" + re.sub(r"[^\w.+=-]+", "_", label)[-80:] for label in labels]
    if len({tag.lower() for tag in tags}) < len(tags):
        return [f"-{number}{tag}" for number, tag in enumerate(tags, start=1)]
    return tags if len(tags) > 1 else [""]


def tagged(name: str, tag: str) -> Path:
    return Path(name).with_stem(Path(name).stem + tag)
