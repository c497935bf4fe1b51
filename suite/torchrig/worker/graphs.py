"""What torch.compile has made in this process so far."""

from __future__ import annotations

import sys

from torchrig.protocol import Graphs


def counted() -> Graphs:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return {
        "graphs": counters.get("stats", {}).get("unique_graphs", 0),
        "graph_breaks": sum(counters.get("graph_break", {}).values()),
    }
