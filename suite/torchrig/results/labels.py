"""Tell apart the things that different results call by one name."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any

from torchrig.results.document import Environment, Result
from torchrig.results.parts import renamed


def original_id(run_id: str) -> str:
    """A run's id without the number that told it from another."""
    return re.sub(r"( \(\d+\))+$", "", run_id)


def host_ids(part: Result, earlier: Sequence[Result]) -> dict[str, str]:
    """Ids for the hosts of `part`, equal to an earlier one only for the same hardware."""
    taken = {host["id"]: host["hardware"] for each in earlier for host in each["hosts"]}
    return {host["id"]: _claim(host["id"], host["hardware"], taken) for host in part["hosts"]}


def told_apart(part: Result, earlier: Sequence[Result]) -> Result:
    """A copy of `part` that shares a name with `earlier` only for the same thing.

    An environment on other hardware is another one, so that each arm can show its own.
    """
    known = {each["label"]: each for result in earlier for each in result["environments"]}
    run_ids = {run["id"]: object() for each in earlier for run in each["runs"]}
    contents = {label: each for result in earlier for label, each in _contents(result).items()}
    owners = {arm["label"]: known[arm["environment"]] for each in earlier for arm in each["arms"]}
    arm_labels = {label: object() for label in owners}
    own = {each["label"]: each for each in part["environments"]}
    day = (part["runs"][0]["started"] or "")[:10]
    days = {(run["started"] or "")[:10] for each in earlier for run in each["runs"]}
    new_day = [day] if day and day not in days else []

    def hints(new: Environment, old: Environment | None) -> list[str]:
        """What differs from the label's first owner, most telling first."""
        facts = [(new.get(key), old and old.get(key)) for key in ("target", "torch", "python")]
        return [str(ours) for ours, theirs in facts if ours and ours != theirs] + new_day

    arms = {
        arm["label"]: _claim(
            arm["label"],
            object(),
            arm_labels,
            hints(own[arm["environment"]], owners.get(arm["label"])),
        )
        for arm in part["arms"]
    }
    namesakes = {
        a["label"]: arms[a["label"]] for a in part["arms"] if a["label"] == a["environment"]
    }
    environments = {}
    for label, content in _contents(part).items():
        name = label if contents.get(label, content) == content else namesakes.get(label, label)
        environments[label] = _claim(name, content, contents, hints(own[label], known.get(label)))
    return renamed(
        part,
        runs={run["id"]: _claim(run["id"], object(), run_ids) for run in part["runs"]},
        hosts=host_ids(part, earlier),
        environments=environments,
        arms=arms,
    )


def _contents(part: Result) -> dict[str, object]:
    """Each environment without its label, and with the hardware that it ran on."""
    hardware = {host["id"]: json.dumps(host["hardware"], sort_keys=True) for host in part["hosts"]}
    environment = {arm["label"]: arm["environment"] for arm in part["arms"]}
    used = defaultdict(set)
    for each in (each for case in part["cases"] for each in case["measurements"]):
        if "host" in each:
            used[environment[each["arm"]]].add(hardware[each["host"]])
    return {e["label"]: ({**e, "label": ""}, used[e["label"]]) for e in part["environments"]}


def _claim(name: str, content: Any, taken: dict[str, Any], hints: Iterable[str] = ()) -> str:
    """The first name for `content` that is free or already means it. It is added to `taken`."""
    names = chain([name], (f"{name} ({hint})" for hint in chain(hints, count(2))))
    return next(each for each in names if taken.setdefault(each, content) == content)
