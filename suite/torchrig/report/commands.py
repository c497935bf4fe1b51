"""The shell command that runs a case again."""

import shlex
from pathlib import PurePath
from typing import Any

from torchrig.catalog.kinds import KINDS
from torchrig.catalog.programs import SERIES_KEYS
from torchrig.report.figures import percent
from torchrig.results.checks import is_timed
from torchrig.results.document import Case, Result, RunPlan
from torchrig.results.text import visible

_DEFAULT_MARGIN = 0.05


class Commands:
    def __init__(self, result: Result) -> None:
        self._definitions = result["definitions"]
        self._run_of = {arm["label"]: arm["run"] for arm in result["arms"]}
        self._runs: dict[str, tuple[RunPlan, list[str]]] = {}
        specs = {each["label"]: each.get("spec", "") for each in result["environments"]}
        for run in result["runs"]:
            labels = dict.fromkeys(
                a["environment"] for a in result["arms"] if a["run"] == run["id"]
            )
            if "plan" in run and all(specs.get(label) for label in labels):
                flags = [word for label in labels for word in ("-e", specs[label])]
                flags += run["plan"].get("flags", [])
                if "analysis" in run and run["analysis"]["margin"] != _DEFAULT_MARGIN:
                    flags += ["--margin", percent(run["analysis"]["margin"])]
                if "sustain_s" in run["plan"]:
                    flags += ["--sustain", f"{run['plan']['sustain_s']:.15g}s"]
                if run["plan"]["across"]:
                    flags += ["--across", run["plan"]["across"]]
                if is_timed(run):  # the seed orders the rounds
                    flags += ["--seed", str(run["plan"]["seed"])]
                self._runs[run["id"]] = run["plan"], flags

    def of(self, case: Case) -> list[str]:
        """One for each run that had the case. Another tool's run has none."""
        commands = {}
        for measurement in case["measurements"]:
            run = self._run_of.get(measurement["arm"])
            if run not in self._runs or run in commands or measurement["status"] == "missing":
                continue
            plan, flags = self._runs[run]
            definition = self._definitions.get(measurement.get("definition", ""), {})
            kind = KINDS.get(str(definition.get("kind")))
            timed, statement = plan.get("timed", True), definition.get("stmt")
            # A check takes suites and statements together. A typed one is named by its text.
            typed = (
                not timed and str(statement).split() == case["id"].partition("[threads=")[0].split()
            )
            if definition.get("kind") == "program" and _is_typed(case, definition, plan):
                words = _program(case, definition, timed)
                commands[run] = ["exec" if timed else "check", *flags, *words]
            elif timed and kind and kind.command:
                name = PurePath(str(definition.get("file"))).name
                files = [each for each in plan["suites"] if PurePath(each).name == name]
                mode = filter(None, [kind.mode_flags.get(str(case["params"].get("mode")))])
                commands[run] = [kind.command, *files, *mode, "--case", case["id"], *flags]
            elif plan["suites"] and not typed:
                command = "run" if timed else "check"
                commands[run] = [command, *plan["suites"], "--case", case["id"], *flags]
                if definition.get("kind") == "generation" and case["workload"] in plan["suites"]:
                    commands[run] += _generation(case)
            elif isinstance(statement, str):
                words = ["timeit" if timed else "check", *flags]
                if case["params"].get("threads", 1) != 1:
                    words += ["--threads", str(case["params"]["threads"])]
                if definition.get("setup") or not timed:  # or check takes a word for a suite
                    words += ["-s", str(definition.get("setup", ""))]
                commands[run] = [*words, *["--"] * statement.startswith("-"), statement]
        lines = (" ".join(["torchrig", *map(_quoted, words)]) for words in commands.values())
        return list(dict.fromkeys(lines))


def _is_typed(case: Case, definition: dict[str, Any], plan: RunPlan) -> bool:
    """Whether it followed `--`, and so is in none of the run's files."""
    in_files = any(each.lower().endswith((".yaml", ".yml")) for each in plan["suites"])
    return not in_files and isinstance(definition.get("command"), list)


def _program(case: Case, definition: dict[str, Any], timed: bool) -> list[str]:
    rules = case.get("output_rules", {})
    given: dict[str, Any] = {
        "--compare": definition.get("compare"),
        "--ignore": rules.get("ignore"),
    }
    for key, flag in SERIES_KEYS.items():
        if isinstance(patterns := definition.get(key), dict) and (timed or key == "series"):
            given[flag] = [f"{name}={pattern}" for name, pattern in patterns.items()]
    given |= {"--prepare": [definition.get("prepare")], "--tolerance": [rules.get("rtol")]}
    given["--threads"] = [case["params"].get("threads")]
    lists = {flag: values for flag, values in given.items() if isinstance(values, list)}
    flags = [(flag, each) for flag, values in lists.items() for each in values if each is not None]
    return list(
        map(str, [*(word for pair in flags for word in pair), "--", *definition["command"]])
    )


def _generation(case: Case) -> list[str]:
    words = ["--task", "generate", "--prompts", str(case.get("entry", {}).get("file"))]
    return words + ["--tokens", str(case["params"].get("tokens"))] * ("tokens" in case["params"])


def _quoted(word: str) -> str:
    """A word with controls in it is spelt out, which bash and zsh read back as it was."""
    if all(visible(line) == line for line in word.split("\n")):
        return shlex.quote(word)
    return "$'" + visible(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"
