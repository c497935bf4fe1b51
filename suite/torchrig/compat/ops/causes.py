"""Why a file gives no test, or a test no time, and what to do about it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

NEEDS_CUDA = "Add an environment with a GPU, such as -e cuda."

# With a dot in its name, the package is there and lacks that module.
_NO_MODULE = re.compile(r"No module named '(\w+)'")


def package_hints(reasons: Iterable[str]) -> Iterator[str]:
    modules = (found[1] for reason in reasons if (found := _NO_MODULE.search(reason)))
    for module in dict.fromkeys(modules):
        yield (
            f"The module {module} is not installed. Add its package to the environments with "
            f"--with, as in --with {module}."
        )


def cuda_cause(
    definition: dict[str, Any], with_cuda: Sequence[dict[str, Any]], tag: str | None
) -> str | None:
    """For a file with no test on the CPU. `with_cuda` are those that it would have on a GPU."""
    file, tagged = definition["file"], f" with the tag '{tag}'" if tag else ""
    if with_cuda:
        return f"{file} has only CUDA tests{tagged}, and no environment has target=cuda."
    if "cuda.is_available" in definition["sources"][file]:
        return f"{file} has no test{tagged} here, and it asks whether CUDA is available."
    return None
