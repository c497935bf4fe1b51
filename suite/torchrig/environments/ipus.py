"""How an environment reaches Graphcore IPUs: over the network and RDMA, or as PCIe cards."""

import os
from collections.abc import Mapping
from glob import glob
from typing import Any

from torchrig.environments.options import Options, needs_hardware

_CARDS = "/dev/ipu[0-9]*"
_RDMA = "/dev/infiniband"
_SERVER, _CONFIG = "IPUOF_VIPU_API_HOST", "IPUOF_CONFIG_PATH"


def _ipuof_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that say where the IPUs are. They are the machine's, so containers get them."""
    merged = {**os.environ, **variables}
    return {name: value for name, value in merged.items() if name.startswith("IPUOF_") and value}


def grants(options: Options, variables: Mapping[str, str]) -> dict[str, Any]:
    from docker.types import Mount, Ulimit

    if not needs_hardware(options):
        return {}
    ipuof = _ipuof_variables(variables)
    granted: dict[str, Any] = {
        "ulimits": [Ulimit(name="memlock", soft=-1, hard=-1)],
        "cap_add": ["IPC_LOCK"],
        "ipc_mode": "host",
        "environment": ipuof,
        "devices": sorted(glob(_CARDS)),
    }
    if ipuof.keys() & {_SERVER, _CONFIG} or not granted["devices"]:
        granted |= {"network_mode": "host", "devices": [_RDMA]}
    if config := ipuof.get(_CONFIG):
        granted["mounts"] = [Mount(config, config, type="bind", read_only=True)]
    return granted


def why_missing(_options: Options, variables: Mapping[str, str]) -> str | None:
    if _ipuof_variables(variables).keys() & {_SERVER, _CONFIG}:
        return None if os.path.isdir(_RDMA) else f"there is no {_RDMA} to reach IPUs through"
    if glob(_CARDS):
        return None
    return (
        f"there is no IPU card, and neither {_SERVER} nor {_CONFIG} is set. "
        "The keys ipu_model=true and compile_only=true need no IPU"
    )
