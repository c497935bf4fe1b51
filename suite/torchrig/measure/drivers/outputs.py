"""Record a case's first calls in each arm, and have the arms compared. Nothing here is timed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import cast

import numpy as np

from torchrig.environments.workers import Worker
from torchrig.hashing import fingerprint
from torchrig.measure.drivers.visit import RoundContext, waves
from torchrig.measure.pool import ask_all
from torchrig.measure.run_state import CaseRecord, Outcome
from torchrig.metrics.new_warnings import new_warnings
from torchrig.metrics.outputs.comparison import compare_outputs, unchecked
from torchrig.metrics.outputs.elements import Array, Source
from torchrig.metrics.outputs.places import Place
from torchrig.metrics.outputs.sides import RecordingError, Run, Terms
from torchrig.metrics.registry import OUTPUTS
from torchrig.plan.cases import Case
from torchrig.plan.planning import Arm
from torchrig.protocol import Build, Failure, Leaf, Preload, Record, Recording, Remove
from torchrig.results.document import OutputCheck

# Along any other axis the arms are meant to compute different things.
_SAME_WORK_AXES = {"autocast", "layout", "mode", "record_function", "threads"}
OTHER_WORK = "arms that differ in"


class _Side:
    """One way to run the case: an arm, or its eager form."""

    def __init__(
        self, context: RoundContext, arm: Arm, build: Build, label: str, shared: bool
    ) -> None:
        self.label, self.build, self.environment = label, build, arm.environment
        self.worker = context.workers[arm.environment]
        self.folder = f"{build['scratch']}/outputs/{context.lane_number}"
        self.request = Record(context.settings.timeout, build, shared=shared)
        self.reply: Recording | Failure | None = None
        self._numbers = count()

    @property
    def first(self) -> Recording:
        assert self.reply is not None
        assert self.reply["status"] == "ok"
        return self.reply

    def run(
        self,
        places: Collection[Place],
        keep: bool = True,
        fill: int | None = None,
        jitter: float | None = None,
    ) -> Run:
        folder = f"{self.folder}/{fingerprint(self.label, next(self._numbers))}"
        request = Record(
            self.request.timeout,
            self.build if jitter is None else _eager(self.build),
            calls=max(place.call for place in places),
            paths=sorted({place.path for place in places}),
            folder=folder if keep else None,
            fill=fill,
            jitter=jitter,
            shared=self.request.shared,
        )
        if self.first["loaded"]:
            self.worker.ask(Preload(self.first["loaded"]))  # or each run would import them
        reply = self.worker.ask(request)
        if reply["status"] != "ok":
            raise RecordingError(f"{self.label} did not run again: {reply['reason']}")
        return Run(reply, partial(source_in, self.worker, folder))


def source_in(worker: Worker, folder: str, leaf: Leaf) -> Source:
    dtype, path = np.dtype(leaf["stored"]), f"{folder}/{leaf['hash']}"

    def read(start: int, length: int) -> Array:
        size = dtype.itemsize
        return np.frombuffer(worker.read_file(path, start * size, length * size), dtype)

    return read


def other_work(
    case: Case, arm: Arm, also_alike: frozenset[str] = frozenset()
) -> OutputCheck | None:
    """The verdict for an arm that is meant to compute something else than its baseline."""
    alike = (_SAME_WORK_AXES | also_alike) & (case.axes.keys() - case.hidden)
    unlike = arm.params.keys() - alike
    return unchecked(f"{OTHER_WORK} {min(unlike)} do other work") if unlike else None


class OutputChecker:
    """For one case. Each way of running it is recorded once, and each pair compared once."""

    def __init__(self, context: RoundContext, record: CaseRecord) -> None:
        self._context, self._record = context, record
        self._sides: dict[str, _Side] = {}
        self._checks: dict[tuple[_Side, _Side], OutputCheck] = {}

    def record(self, arms: Sequence[Arm]) -> dict[str, Outcome]:
        """Whether the case runs in each arm."""
        sides = {arm.label: self._side(arm) for arm in arms}
        for wave in waves(arms, self._width(arms)):
            requests = {arm.environment: sides[arm.label].request for arm in wave}
            for arm, reply in zip(
                wave, ask_all(self._context.workers, requests).values(), strict=True
            ):
                starved = reply["status"] == "out_of_memory" and len(wave) > 1
                side = sides[arm.label]
                side.reply = side.worker.ask(side.request) if starved else reply
        return {label: _outcome(side) for label, side in sides.items()}

    def compare(self, arms: Sequence[Arm], outcomes: dict[str, Outcome]) -> None:
        """Add to the outcome of each of `arms` how it compares with its baseline and eager form."""
        by_label = {arm.label: arm for arm in arms}
        pairs = [(by_label[arm.baseline], arm) for arm in arms if arm.baseline in by_label]
        converted = [
            arm for arm in arms if self._side(arm).build["axes"].get("mode", "eager") != "eager"
        ]
        needed = [arm for arm in arms if arm in converted or any(arm in pair for pair in pairs)]
        self.record([arm for arm in needed if self._side(arm).reply is None])
        for arm in needed:
            if retried := _outcome(self._side(arm)).get("retried"):
                outcomes[arm.label]["retried"] = retried
        for baseline, arm in pairs:
            sides, outcome = (self._side(baseline), self._side(arm)), outcomes[arm.label]
            unlike = other_work(self._record.case, arm)
            outcome["outputs"] = unlike or self._compared(*sides, frozenset(arm.params))
            if all(_outcome(side)["status"] == "ok" for side in sides):
                outcome["new_warnings"] = new_warnings(*(side.first["warnings"] for side in sides))
        for arm in needed if self._record.case.kind == "benchmark" else ():
            if (recorded := _outcome(self._side(arm)))["status"] != "ok":
                outcomes[arm.label] = recorded  # only a recording comes to the test's assertions
        for arm in converted:
            eager = self._side(arm, eager=True)
            eager.reply = eager.reply or eager.worker.ask(eager.request)
            check = self._compared(eager, self._side(arm), frozenset({"mode"}))
            if check["outputs"]:
                outcomes[arm.label]["against_eager"] = check["outputs"]
            else:
                outcomes[arm.label]["eager_unchecked"] = str(check["reason"])

    def _compared(self, baseline: _Side, candidate: _Side, axes: frozenset[str]) -> OutputCheck:
        for side in (baseline, candidate):
            if (outcome := _outcome(side))["status"] != "ok":
                return unchecked(f"it could not be recorded in {side.label}: {outcome['reason']}")
        if (baseline, candidate) not in self._checks:
            case, builds = self._record.case, (baseline.build, candidate.build)
            same_target = builds[0]["target"] == builds[1]["target"]
            compiles = "mode" in axes and any(each["axes"]["mode"] == "compile" for each in builds)
            same_order = same_target and not compiles and not axes & {"autocast", "layout"}
            terms = Terms(case.output_rules, case.is_built_in, same_target, same_order, axes)
            self._checks[baseline, candidate] = self._confirmed(baseline, candidate, terms)
            for side in (baseline, candidate):
                side.worker.ask(Remove(side.folder))
        return self._checks[baseline, candidate]

    def _confirmed(self, baseline: _Side, candidate: _Side, terms: Terms) -> OutputCheck:
        """What shared children on a CPU find stands only if new ones find it too."""
        sides, check = (baseline, candidate), compare_outputs(baseline, candidate, terms)
        shares = any(side.request.shared and side.build["target"] == "cpu" for side in sides)
        if not shares or check["verdict"] in OUTPUTS.passing:
            return check
        for side in sides:
            side.request = replace(side.request, shared=False)
            if (reply := side.worker.ask(side.request))["status"] != "ok":
                return check
            side.reply = reply
        if (alone := compare_outputs(baseline, candidate, terms))["verdict"] in OUTPUTS.passing:
            return unchecked(f"they agree alone, but not after other cases: {check['reason']}")
        return alone

    def _side(self, arm: Arm, eager: bool = False) -> _Side:
        build = self._context.build_of(self._record, arm)
        build = _eager(build) if eager else build
        key = fingerprint(arm.environment, build["params"], build["axes"])
        label, shared = "eager" if eager else arm.label, self._context.share(self._record, arm)
        return self._sides.setdefault(key, _Side(self._context, arm, build, label, shared))

    def _width(self, arms: Sequence[Arm]) -> int:
        """How many may run at once. A user's case may write to a file, and so runs alone."""
        builds = [self._side(arm).build for arm in arms]
        narrow = all((each["target"], each["axes"]["threads"]) == ("cpu", 1) for each in builds)
        return self._context.cores if narrow and self._record.case.is_built_in else 1


def _outcome(side: _Side) -> Outcome:
    assert side.reply is not None
    if side.reply["status"] == "ok":
        outcome = Outcome(status="ok", loaded=side.reply["loaded"])
        return {**outcome, "retried": side.reply["retried"]} if "retried" in side.reply else outcome
    return cast(Outcome, side.reply)


def _eager(build: Build) -> Build:
    axes = build["axes"]
    return {**build, "axes": {**axes, "mode": "eager"} if "mode" in axes else axes}
