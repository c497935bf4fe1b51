"""Match what a user's cases call to the operators of the suite."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from torchrig.conformance.arrays import DTYPES

# How the name of a kernel, or of a method, departs from that of its public function.
_AROUND = re.compile(r"^(nn\.functional\.|nn\.init\.|_+)?(native_)?|(_for_cpu|_with_indices|_+)$")
_FUSED_ATTENTION = re.compile(r"_(flash|efficient|cudnn)(?=_attention)")


def _plain(name: str) -> str:
    return _FUSED_ATTENTION.sub("", _AROUND.sub("", name)).replace(".", "_")


class Uses:
    def __init__(self, calls: Iterable[Mapping[str, list[str]]]) -> None:
        self._dtypes: dict[str, set[str]] = defaultdict(set)
        for name, dtypes in (item for each in calls for item in each.items()):
            self._dtypes[_plain(name)].update(dtypes)

    def of(self, entry: Mapping[str, Any]) -> list[str] | None:
        """The dtypes that a case's operator is called with, or None if it is not called."""
        names = [entry["operator"], *entry["aliases"]] if "operator" in entry else []
        found = [self._dtypes[each] for each in map(_plain, names) if each in self._dtypes]
        dtypes = set().union(*found)
        return [*(e for e in DTYPES if e in dtypes), *sorted(dtypes - {*DTYPES})] if found else None
