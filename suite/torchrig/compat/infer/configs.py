"""`--config`: a named set of flag values, read by the flags' own types."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from torchrig.errors import unknown
from torchrig.yamlfiles import Place, YamlFile, read_yaml

OURS = Path(__file__).parent / "configs.yml"
IPU_ONLY = "graphcore"

_OLDER_NAMES = {"batch_size": "micro_batch_size"}


def read_config(
    name: str, path: Path | None, flags: Mapping[str, click.Parameter], ipu_flags: tuple[str, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values for every target, and those for IPUs alone."""
    file = read_yaml(path or OURS, "configs")
    if name not in file.data:
        raise unknown("config", name, file.data)
    entry = dict(file.data[name])
    if entry.get("norm_type") == "batch":  # Graphcore's word for torchvision's own models
        del entry["norm_type"]
    for_ipus = entry.pop(IPU_ONLY, {})
    return (
        _values(file, (name,), entry, flags),
        _values(file, (name, IPU_ONLY), for_ipus, {key: flags[key] for key in ipu_flags}),
    )


def _values(
    file: YamlFile, place: Place, entry: dict[str, Any], flags: Mapping[str, click.Parameter]
) -> dict[str, Any]:
    values = {}
    for key, value in entry.items():
        name = _OLDER_NAMES.get(key, key.replace("-", "_"))
        if name not in flags:
            raise file.error((*place, key), unknown("key", key, flags))
        if name in values:
            raise file.error((*place, key), f"{name} is set twice, once as '{key}'.")
        flag = flags[name]
        items = value if flag.multiple and isinstance(value, list) else [value]
        if any(item is None or item == "" or isinstance(item, list | dict) for item in items):
            raise file.error((*place, key), f"{key} needs one value.")
        try:
            # As text, or 1.5 would pass as the number 1, and true as well.
            read = [flag.type.convert(str(item), None, None) for item in items]
        except click.BadParameter as error:
            raise file.error((*place, key), f"{key}: {error.message}") from error
        read = [
            file.path.parent / os.path.expanduser(r) if isinstance(r, Path) else r for r in read
        ]
        values[name] = tuple(read) if flag.multiple else read[0]
    return values
