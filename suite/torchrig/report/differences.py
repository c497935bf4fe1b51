"""What differs between the environments of a result."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torchrig.report.figures import quantity
from torchrig.results.document import Environment, Result
from torchrig.results.text import visible

ABSENT = "(none)"
UNKNOWN = "(not recorded)"

_LEADING = ("torch", "torchvision", "numpy")  # the likeliest causes, ahead of CUDA's many libraries
_PROJECT_FILES = ("torchrig-project", "torchrig_project-0-py3-none-any.whl")  # the commit says more


@dataclass(frozen=True)
class Difference:
    """`values` has one entry for each of the result's environments."""

    kind: str
    name: str
    values: tuple[str, ...]


def differences(result: Result) -> list[Difference]:
    environments = result["environments"]
    hardware = hardware_by_environment(result)
    # Another tool's file seldom lists packages or variables, which is not to say there were none.
    return [
        *_differing("environment", [_basics(each) for each in environments], UNKNOWN),
        *_differing("hardware", [hardware.get(each["label"]) for each in environments], UNKNOWN),
        *_differing(
            "variable",
            [e["variables"] if e["variables"] or e["packages"] else None for e in environments],
            ABSENT,
        ),
        *_differing("setting", [each.get("settings") for each in environments], UNKNOWN),
        *_differing("package", [_packages(each) for each in environments], ABSENT),
    ]


def hardware_by_environment(result: Result) -> dict[str, dict[str, str]]:
    """An environment that ran on several hosts has each distinct value."""
    environment = {arm["label"]: arm["environment"] for arm in result["arms"]}
    hosts = {host["id"]: host["hardware"] for host in result["hosts"]}
    used = dict.fromkeys(
        (environment.get(each["arm"]), each.get("host", ""))
        for case in result["cases"]
        for each in case["measurements"]
    )
    seen: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for label, host in used:
        for name, value in hosts.get(host, {}).items():
            if label is not None and value is not None:
                seen[label][name][_shown(name, value)] = None
    return {
        label: {name: " / ".join(values) for name, values in facts.items()}
        for label, facts in seen.items()
    }


def _basics(environment: Environment) -> dict[str, Any]:
    facts = {name: environment.get(name) for name in ("torch", "python", "target", "runtime")}
    if (project := environment.get("project")) and "commit" in project:
        facts["commit"] = project["commit"][:12] + " with edits" * project.get("modified", False)
    if image := environment.get("image"):
        facts["base image"] = image.get("base_digest") or image.get("base")
    return {name: value for name, value in facts.items() if value}


def _packages(environment: Environment) -> dict[str, str] | None:
    packages = dict(environment["packages"])
    if "torch" in environment:
        packages.pop("torch", None)  # already among the basics, with its build's suffix
    for artifact in environment.get("artifacts", []):
        packages[artifact["name"]] = f"sha256:{artifact['sha256'][:12]}"
    for name in _PROJECT_FILES:
        packages.pop(name, None)
    return packages if packages or environment["packages"] else None


def _differing(kind: str, facts: list[Mapping[str, Any] | None], lack: str) -> Iterator[Difference]:
    names = {name for each in facts for name in each or ()}
    for name in sorted(names, key=lambda name: ((*_LEADING, name).index(name), name)):
        values = tuple(
            UNKNOWN if each is None else _shown(name, each[name]) if name in each else lack
            for each in facts
        )
        if len(set(values) - {UNKNOWN}) > 1:
            yield Difference(kind, visible(name), values)


def _shown(name: str, value: Any) -> str:
    if name.endswith("_bytes") and isinstance(value, int):
        return quantity(value, "bytes")
    return visible(value if isinstance(value, str) else json.dumps(value, sort_keys=True)) or '""'
