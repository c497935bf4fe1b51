"""Every built-in workload, by name."""

from torchrig.catalog.models import MODELS
from torchrig.catalog.operators import GPU_OPERATORS, OPERATORS

WORKLOADS = {workload.name: workload for workload in (*OPERATORS, *GPU_OPERATORS, *MODELS)}
