"""JUnit XML, so that a CI server shows each comparison as a test."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from torchrig.metrics.outputs.wording import sentence
from torchrig.metrics.registry import CHECKS, OUTPUTS, metric_named
from torchrig.results.checks import SAMPLED, is_check, sampled_arms
from torchrig.results.document import FAILURES, TIME, Comparison, Measurement, Result
from torchrig.results.foreign.rows import Said
from torchrig.results.text import visible

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class _Test(NamedTuple):
    suite: str
    name: str
    outcome: str | None  # failure, error or skipped; None passes
    message: str
    detail: str = ""


def write(result: Result, arm: str | None, said: Sequence[Said] = ()) -> str:
    """With `arm`, only the tests in which it is the candidate, or else its own measurements."""
    suites = defaultdict(list)
    for test in _tests(result, arm):
        suites[test.suite].append(test)
    everything = [test for tests in suites.values() for test in tests]
    root = ElementTree.Element("testsuites", _totals(everything), name="torchrig")
    answers = {f"{each.candidate} against {each.baseline}": each for each in said}
    for name, tests in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(tests), name=visible(name))
        if answer := answers.get(name):
            suite.append(_properties(answer))
        suite.extend(_element(test) for test in tests)
    if len(root) and any(arm in (None, each) for each in sampled_arms(result)):
        ElementTree.SubElement(root[0], "system-out").text = SAMPLED
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _properties(answer: Said) -> ElementTree.Element:
    """The answer is no test of its own, or a server would count each failure twice."""
    properties = ElementTree.Element("properties")
    sentence, *rest = (line.strip() for line in answer.lines)
    values = {"answer": sentence, "outcome": answer.outcome, "findings": "\n".join(rest)}
    for name, value in values.items():
        ElementTree.SubElement(properties, "property", name=name, value=value)
    return properties


def _tests(result: Result, arm: str | None) -> Iterator[_Test]:
    measured = {(c["id"], m["arm"]): m for c in result["cases"] for m in c["measurements"]}
    comparisons = [each for each in result["comparisons"] if arm in (None, each["candidate"])]
    failed = {_pair(e) for e in comparisons if e["metric"] == TIME and e["status"] != "ok"}
    for each in comparisons:
        if is_check(each) and each["status"] != "ok":
            if _pair(each) in failed:
                continue  # another test has the failure
            failed.add(_pair(each))
        candidate = measured.get((each["case"], each["candidate"]))
        yield _Test(
            f"{each['candidate']} against {each['baseline']}",
            each["case"] if each["metric"] == TIME else f"{each['case']}: {each['metric']}",
            *_compared(each, candidate),
            _evidence(each) or (candidate.get("traceback", "") if candidate else ""),
        )
    compared = {(e["case"], e[side]) for e in comparisons for side in ("baseline", "candidate")}
    for (case, label), measurement in measured.items():
        if (case, label) not in compared and arm in (None, label):
            yield _Test(label, case, *_alone(measurement), measurement.get("traceback", ""))


def _pair(comparison: Comparison) -> tuple[str, str, str]:
    return comparison["case"], comparison["baseline"], comparison["candidate"]


def _evidence(row: Comparison) -> str:
    lines = [sentence(each) for each in row.get("differences", ())]
    lines += [f"{e['category']} in {e['during']}: {e['text']}" for e in row.get("warnings", ())]
    return "\n".join([*lines, *row.get("notes", ())])


def _against_eager(measurement: Measurement | None) -> str | None:
    eager = measurement.get("against_eager") if measurement else None
    if eager is None or eager["agree"]:
        return None
    return ": ".join(filter(None, ["mismatch with eager", eager.get("reason")]))


def _compared(comparison: Comparison, measured: Measurement | None) -> tuple[str | None, str]:
    baseline, candidate = comparison["baseline_status"], comparison["candidate_status"]
    if comparison["status"] != "ok":
        whose = "baseline " if candidate == "ok" != baseline else ""
        message = ": ".join(filter(None, [whose + comparison["status"], comparison["reason"]]))
        lost = candidate in (*FAILURES, "missing") or (candidate, baseline) == ("unsupported", "ok")
        return "error" if lost else "skipped", message
    verdict, name = comparison["verdict"], comparison["metric"]
    message = str(verdict)
    if comparison["ratio"]:
        message += f": {comparison['ratio']:.3f}x"
    if comparison["low"] and comparison["high"]:
        message += f" ({comparison['low']:.3f} to {comparison['high']:.3f})"
    message = ": ".join(filter(None, [message, comparison["reason"]]))
    if is_check(comparison):
        if name == OUTPUTS.name and (eager := _against_eager(measured)):
            return "failure", f"{eager}; {message}"
        if verdict in CHECKS[name].passing:
            return None, message
        return "skipped" if verdict == "unchecked" else "failure", message
    if (metric := metric_named(name)) and verdict == metric.worse:
        return "failure", message
    return "skipped" if verdict in ("undecided", "unpaired") else None, message


def _alone(measurement: Measurement) -> tuple[str | None, str]:
    status = measurement["status"]
    if status == "ok" and (eager := _against_eager(measurement)):
        return "failure", eager
    if status == "ok":
        metrics = measurement["metrics"].items()
        return None, ", ".join(
            f"{name}: {m['value']:.6g} {m['unit']}".strip() for name, m in metrics
        )
    message = ": ".join(filter(None, [status, measurement.get("reason")]))
    return "skipped" if status == "unsupported" else "error", message


def _totals(tests: list[_Test]) -> dict[str, str]:
    outcomes = Counter(test.outcome for test in tests)
    return {"tests": str(len(tests))} | {key: str(outcomes[tag]) for key, tag in _COUNTS.items()}


def _element(test: _Test) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=visible(test.suite), name=visible(test.name))
    if test.outcome:
        outcome = ElementTree.SubElement(case, test.outcome, message=visible(test.message))
        outcome.text = "\n".join(map(visible, test.detail.split("\n")))
    else:
        lines = filter(None, [test.message, *test.detail.split("\n")])
        ElementTree.SubElement(case, "system-out").text = "\n".join(map(visible, lines))
    return case
