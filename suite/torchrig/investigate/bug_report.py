"""A comparison as a script, and as Markdown for PyTorch's tracker."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from torchrig.errors import InputError
from torchrig.investigate.rebuilding import environments_of
from torchrig.investigate.replanning import arms_of, case_of
from torchrig.investigate.script import script
from torchrig.plan.planning import Arm
from torchrig.report import markup
from torchrig.report.differences import hardware_by_environment
from torchrig.report.figures import ratio, ratio_interval, value_of
from torchrig.report.findings import agreement
from torchrig.report.markdown import operator_tables
from torchrig.report.text import counted, visible_lines
from torchrig.results.document import Case, Comparison, Environment, Result
from torchrig.results.text import visible


@dataclass(frozen=True)
class Subject:
    """`time` is the comparison of time, which has the statuses and the outputs too."""

    result: Result
    case: Case
    time: Comparison

    @property
    def arms(self) -> list[Arm]:
        return arms_of(self.result, self.time)

    @property
    def environments(self) -> list[Environment]:
        return [environments_of(self.result, [arm])[0] for arm in self.arms]

    @property
    def changed_peaks(self) -> list[Comparison]:
        return [
            each
            for each in self.result["comparisons"]
            if (each["case"], each["candidate"]) == (self.case["id"], self.time["candidate"])
            and each["verdict"] in ("larger", "smaller")
        ]

    @property
    def mismatched(self) -> bool:
        return bool(self.time["outputs"] and not self.time["outputs"]["agree"])


def script_of(subject: Subject) -> str:
    targets = [each.get("target", "cpu") for each in subject.environments]
    if not set(targets) <= {"cpu", "cuda"}:
        raise InputError("A script runs on the CPU or on CUDA, since it needs only torch.")
    variants = [(arm.params, target) for arm, target in zip(subject.arms, targets, strict=True)]
    extras = ["memory"] * bool(subject.changed_peaks) + ["output"] * subject.mismatched
    case = case_of(subject.result, subject.case, subject.arms)
    title = f"{case.id}: {_headline(subject)}"
    try:
        return script(title, case, variants[: 1 + (variants[0] != variants[1])], extras)
    except (KeyError, TypeError, AttributeError, IndexError, SyntaxError) as error:
        raise InputError(f"The result does not define {case.id!r} in full.") from error


def bug_report(subject: Subject, code: str, name: str) -> str:
    """`code` is the script, and `name` its file's."""
    title = f"{markup.code(visible(subject.case['id']))}: {markup.prose(_headline(subject))}"
    commands = dict.fromkeys(_command(each, name) for each in subject.environments)
    own = [each for each in subject.result["comparisons"] if each is subject.time]
    blocks = [
        f"# {title}",
        "### Describe the bug",
        *_findings(subject),
        *operator_tables({**subject.result, "comparisons": own}),
        "### To reproduce",
        markup.block(code.rstrip("\n").split("\n"), "python"),
        markup.block(list(commands), "sh"),
        "### Versions",
        _versions(subject),
    ]
    return "\n\n".join(blocks) + "\n"


def _headline(subject: Subject) -> str:
    time, (before, after) = subject.time, (visible(arm.label) for arm in subject.arms)
    if time["status"] != "ok":
        return f"{time['baseline_status']} in {before} and {time['candidate_status']} in {after}"
    if subject.mismatched:
        return f"other outputs in {after} than in {before}"
    if time["verdict"] not in ("slower", "faster") and subject.changed_peaks:
        return f"{after} takes {ratio(subject.changed_peaks[0]['ratio'])} the memory of {before}"
    return f"{after} takes {ratio(time['ratio'])} the time of {before} ({time['verdict']})"


def _findings(subject: Subject) -> Iterator[str]:
    time, measured = subject.time, {each["arm"]: each for each in subject.case["measurements"]}
    sides = [measured.get(arm.label) for arm in subject.arms]
    if time["status"] == "ok":
        rows = (
            [
                markup.prose(visible(each["metric"])),
                *(markup.prose(value_of(s and s["metrics"].get(each["metric"]))) for s in sides),
                ratio(each["ratio"]),
                ratio_interval(each["low"], each["high"]),
                str(each["verdict"]),
            ]
            for each in (time, *subject.changed_peaks)
        )
        columns = ["", *_labels(subject), "ratio", "95% interval", "verdict"]
        yield markup.grid(columns, "lrrrrl", rows)
        yield (
            f"The two took turns on the same cores for {counted(time['rounds'], 'round')}, "
            "each round in fresh interpreters."
            if time["paired"]
            else "The two were measured in different runs, so the interval leaves out drift."
        )
    if time["outputs"]:
        same = "differ" if subject.mismatched else "agree"
        yield f"The outputs {same}: {markup.prose(visible(agreement(time['outputs'])))}"
    for side in filter(None, sides):
        if side["status"] != "ok":
            yield f"{markup.code(visible(side['arm']))}: {side['status']}"
            yield markup.block(
                visible_lines(side.get("traceback") or side.get("reason", "")), "text"
            )
    yield from (f"> {markup.prose(visible(text))}" for text in subject.case["warnings"])


def _labels(subject: Subject) -> list[str]:
    return [markup.code(visible(arm.label)) for arm in subject.arms]


def _command(environment: Environment, name: str) -> str:
    variables = [shlex.quote(visible(f"{k}={v}")) for k, v in environment["variables"].items()]
    words = [*["env"] * bool(variables), *variables, "python", shlex.quote(visible(name))]
    return f"{' '.join(words)}  # with torch {visible(environment.get('torch', '?'))}"


def _versions(subject: Subject) -> str:
    hardware = hardware_by_environment(subject.result)
    facts = [
        {
            "torch": each.get("torch"),
            "commit": each.get("settings", {}).get("torch_commit"),
            **{name: each["packages"].get(name) for name in ("torchvision", "numpy")},
            "Python": each.get("python"),
            **hardware.get(each["label"], {}),
            "threads": next(
                (m.get("threads") for m in subject.case["measurements"] if m["arm"] == arm.label),
                None,
            ),
        }
        for each, arm in zip(subject.environments, subject.arms, strict=True)
    ]
    rows = (
        [
            markup.prose(visible(name)),
            *(markup.code(visible(str(f.get(name) or ""))) for f in facts),
        ]
        for name in {**facts[0], **facts[1]}
        if name != "node" and any(each.get(name) for each in facts)
    )
    return markup.grid(["", *_labels(subject)], "lll", rows)
