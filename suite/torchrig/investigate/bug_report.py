"""A comparison as a script, and as Markdown for PyTorch's tracker."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from torchrig.errors import InputError
from torchrig.investigate.rebuilding import environments_of
from torchrig.investigate.replanning import arms_of, case_of
from torchrig.investigate.script import Device, script
from torchrig.investigate.showing import Shown, layout_notes
from torchrig.metrics.outputs.wording import sentence
from torchrig.metrics.registry import OUTPUTS, WARNINGS
from torchrig.plan.planning import Arm
from torchrig.report import markup
from torchrig.report.differences import hardware_by_environment
from torchrig.report.figures import ratio, ratio_interval
from torchrig.report.findings import agreement, finding_of
from torchrig.report.markdown import operator_tables
from torchrig.report.text import counted, visible_lines
from torchrig.results.document import (
    CONFORMANCE,
    TIME,
    Case,
    Comparison,
    Environment,
    NewWarning,
    Result,
)
from torchrig.results.text import visible


@dataclass(frozen=True)
class Subject:
    """`comparison` has the statuses. It is that of time or, if nothing was timed, of outputs."""

    result: Result
    case: Case
    comparison: Comparison

    @property
    def arms(self) -> list[Arm]:
        return arms_of(self.result, self.comparison)

    @property
    def environments(self) -> list[Environment]:
        return [environments_of(self.result, [arm])[0] for arm in self.arms]

    @property
    def rows(self) -> dict[str, Comparison]:
        """All of this case and these arms, by metric."""
        return {
            each["metric"]: each
            for each in self.result["comparisons"]
            if all(each.get(k) == self.comparison.get(k) for k in ("case", "baseline", "candidate"))
        }

    @property
    def changed_peaks(self) -> list[Comparison]:
        return [each for each in self.rows.values() if each["verdict"] in ("larger", "smaller")]

    @property
    def mismatched(self) -> bool:
        return OUTPUTS.name in self.rows and self.rows[OUTPUTS.name]["verdict"] == "differs"

    @property
    def layouts(self) -> list[str]:
        return layout_notes(self.rows[OUTPUTS.name]) if OUTPUTS.name in self.rows else []

    @property
    def warnings(self) -> list[NewWarning]:
        return self.rows.get(WARNINGS.name, self.comparison).get("warnings", [])

    @property
    def shown(self) -> Shown | None:
        """What the first calls have to show, which is all there is if nothing was timed."""
        if TIME in self.rows and not (self.mismatched or self.layouts or self.warnings):
            return None
        differences = self.rows.get(OUTPUTS.name, self.comparison).get("differences", [])
        named = differences or ((self.layouts or self.warnings) and not self.mismatched)
        return Shown(differences, self.layouts, bool(self.warnings), whole=not named)

    @property
    def measured(self) -> list[str]:
        moved = self.comparison["verdict"] in ("slower", "faster") or self.changed_peaks
        if self.shown and not moved:
            return []
        return [TIME, *["memory"] * bool(self.changed_peaks)]


def _device_of(environment: Environment) -> Device:
    settings = environment.get("settings", {})
    switches = (settings.get(name) is True for name in ("tf32", "cudnn_benchmark"))
    return Device(environment.get("target", "cpu"), *switches)


def _script_of_findings(subject: Subject) -> str:
    """A finding that raises or crashes would end the script, so those come last."""
    findings = subject.comparison.get("findings", [])
    ordered = sorted(findings, key=lambda each: each["aspect"] in ("error", "crash"))
    told = [e for e in ordered if e["reading"] != "harmless"] or ordered
    if not told:
        raise InputError(f"{subject.case['id']!r} has no finding to write a script for.")
    return "\n".join(f"# Finding: {visible(each['text'])}\n{each['script']}" for each in told)


def script_of(subject: Subject) -> str:
    if subject.case["id"].startswith(f"{CONFORMANCE}/"):
        return _script_of_findings(subject)
    devices = list(map(_device_of, subject.environments))
    if not {device.type for device in devices} <= {"cpu", "cuda"}:
        raise InputError("A script runs on the CPU or on CUDA, since it needs only torch.")
    variants = [(arm.params, device) for arm, device in zip(subject.arms, devices, strict=True)]
    variants = variants[: 1 + (variants[0] != variants[1])]
    case = case_of(subject.result, subject.case, subject.arms)
    title = f"{case.id}: {_headline(subject)}"
    try:
        return script(title, case, variants, subject.measured, subject.shown)
    except (KeyError, TypeError, AttributeError, IndexError, SyntaxError) as error:
        raise InputError(f"The result does not define {case.id!r} in full.") from error


def bug_report(subject: Subject, code: str, name: str) -> str:
    """`code` is the script, and `name` its file's."""
    title = f"{markup.code(visible(subject.case['id']))}: {markup.prose(_headline(subject))}"
    commands = dict.fromkeys(_command(each, name) for each in subject.environments)
    own = [each for each in subject.result["comparisons"] if each is subject.comparison]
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
    time, (before, after) = subject.comparison, (visible(arm.label) for arm in subject.arms)
    if time["status"] != "ok":
        return f"{time['baseline_status']} in {before} and {time['candidate_status']} in {after}"
    if subject.mismatched:
        return f"other outputs in {after} than in {before}"
    if subject.warnings and not subject.measured:
        return f"a warning in {after} that {before} does not give"
    if subject.layouts and not subject.measured:
        return f"other strides or aliasing in {after} than in {before}"
    if not subject.measured:
        return f"the outputs of {before} and {after} are {time['verdict']}"
    if time["verdict"] not in ("slower", "faster") and subject.changed_peaks:
        return f"{after} takes {ratio(subject.changed_peaks[0]['ratio'])} the memory of {before}"
    return f"{after} takes {ratio(time['ratio'])} the time of {before} ({time['verdict']})"


def _findings(subject: Subject) -> Iterator[str]:
    time, measured = (
        subject.comparison,
        {each["arm"]: each for each in subject.case["measurements"]},
    )
    sides = [measured.get(arm.label) for arm in subject.arms]
    if time["status"] == "ok" and subject.measured:
        rows = (
            [
                markup.prose(visible(each.metric)),
                *map(markup.prose, each.figures),
                ratio(each.shown_ratio),
                ratio_interval(*each.interval),
                str(row["verdict"]),
            ]
            for row in (time, *subject.changed_peaks)
            for each in [finding_of(row, *sides)]
        )
        columns = ["", *_labels(subject), "ratio", "95% interval", "verdict"]
        yield markup.grid(columns, "lrrrrl", rows)
        yield (
            f"The two took turns on the same cores for {counted(time['rounds'], 'round')}, "
            "each round in fresh interpreters."
            if time["paired"]
            else "The two were measured in different runs, so the interval leaves out drift."
        )
    yield from _checked(subject)
    for side in filter(None, sides):
        if side["status"] != "ok":
            yield f"{markup.code(visible(side['arm']))}: {side['status']}"
            yield markup.block(
                visible_lines(side.get("traceback") or side.get("reason", "")), "text"
            )
    yield from (f"> {markup.prose(visible(text))}" for text in subject.case["warnings"])


def _checked(subject: Subject) -> Iterator[str]:
    (before, after), row = _labels(subject), subject.rows.get(OUTPUTS.name)
    if row and (differences := row.get("differences")):
        yield f"The outputs differ, from {before} to {after}:"
        yield markup.block([visible(sentence(each)) for each in differences], "text")
        if closer := row.get("closer"):
            yield f"The same step in float64 agrees with {markup.code(visible(closer))}."
        else:
            yield "Running the step in float64 did not show which of the two is right."
    if row and row["outputs"]:
        opening = f"The outputs {'differ' if subject.mismatched else 'agree'}"
        opening = "In all" if row.get("differences") else opening
        yield f"{opening}: {markup.prose(visible(agreement(row['outputs'])))}"
    elif row and row["verdict"] == "unchecked":
        yield f"The outputs were not compared: {markup.prose(visible(str(row['reason'])))}"
    yield from (markup.prose(visible(note)) for note in (row.get("notes", []) if row else []))
    for each in subject.warnings:
        yield (
            f"In the {markup.prose(each['during'])}, {after} gives this warning, "
            f"whose text or category is new since {before}:"
        )
        yield markup.block(visible_lines(f"{each['category']}: {each['text']}"), "text")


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
