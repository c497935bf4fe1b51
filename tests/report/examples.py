"""Scripted results for the report tests. No figure here was measured."""

from dataclasses import dataclass, field
from typing import Any

from results.scripted import checked, row_of, scripted, time_metric
from torchrig.metrics.kinds import Stored
from torchrig.metrics.registry import CHECKS, METRICS
from torchrig.results.analysis import compare, describe_rule
from torchrig.results.document import Result
from torchrig.results.files import as_result
from torchrig.stats.verdicts import Rule, plan_looks

RULE = Rule(0.05, 10, plan_looks())
WOBBLE = (0, 1, -1, 0.5, -0.5, 0.25, -0.25, 0)
LONG_ID = "conv2d[channels=64,dtype=bfloat16,kernel=3,layout=channels_last,pass=backward,size=56]"
TRACEBACK = """Traceback (most recent call last):
  File "worker/child.py", line 41, in measure
    step = build(case)
  File "workloads/operators.py", line 88, in build
    return torch.fft.rfft(x)
           ^^^^^^^^^^^^^^^^^
RuntimeError: MKL FFT error: inconsistent configuration
"""
HOSTILE = (
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(1)</script>",
    '<a href="#x">link</a> %{x} $x$ &amp;',
    "=1+1",
    "a|b",
    "a\\|b",
    "`tick` **bold** [x](y) @someone #1",
    "[red]markup[/red] {{ 7 * 7 }}",
    "\x1b[2J\x1b]0;title\x07\r\n\u202e\ud800",
    "行列" * 50,
)


@dataclass
class Timed:
    ns: float
    noise: float = 0.0
    metrics: dict[str, Any] = field(default_factory=dict)


def measurement(arm: str, script: Timed | float | dict[str, Any]) -> Any:
    """From a time, or from the fields of a measurement that has no rounds."""
    base = {"arm": arm, "status": "ok", "host": "host", "rounds": [], "metrics": {}}
    if isinstance(script, dict):
        return base | script
    timed = script if isinstance(script, Timed) else Timed(script, 0.004)
    rounds: Any = [
        {"round": n, "steps": 100, "blocks_ns": [round(100 * timed.ns * (1 + timed.noise * w))] * 3}
        for n, w in enumerate(WOBBLE[len(arm) % 2 :] + WOBBLE[: len(arm) % 2], 1)
    ]
    first_call = {"unit": "ns", "better": "lower", "value": 5 * timed.ns}
    metrics = {"time": time_metric(rounds), "first_call": first_call, **timed.metrics}
    return base | {"rounds": rounds, "metrics": metrics, "definition": "d", "threads": 1}


def environment(label: str, torch: str, **more: Any) -> dict[str, Any]:
    basics = {"label": label, "spec": torch, "target": "cpu", "torch": torch, "pinned": True}
    return basics | {"packages": {"torch": torch, "numpy": "2.4.6"}, "variables": {}} | more


def run(name: str = "run", day: int = 1) -> dict[str, Any]:
    plan = {"seed": 7, "suites": ["quick"], "rounds": None, "budget_s": None, "timeout_s": 60}
    return {
        "id": name,
        "tool": {"name": "torchrig", "version": "0"},
        "started": f"2026-01-{day:02}T00:00:00+00:00",
        "finished": None,
        "state": "complete",
        "plan": plan | {"across": None},
        "analysis": describe_rule(RULE),
        "warnings": [],
    }


def result(cases: dict[str, Any], labels: tuple[str, ...] = ("old", "newer")) -> Result:
    """One run, whose first arm is the baseline. Each case has a script for each arm."""
    document: Any = {
        "format": "torchrig-result",
        "format_version": 1,
        "runs": [run()],
        "hosts": [{"id": "host", "hardware": {"cpu": "Example CPU", "memory_bytes": 2**33}}],
        "environments": [environment(label, f"2.{13 + n}.0") for n, label in enumerate(labels)],
        "arms": [
            {"label": label, "run": "run", "environment": label, "params": {}}
            | {"baseline": labels[0] if n else None}
            for n, label in enumerate(labels)
        ],
        "definitions": {"d": {}},
        "cases": [],
        "comparisons": [],
    }
    for case, scripts in cases.items():
        workload, _, rest = case.partition("[")
        pairs = (pair.split("=", 1) for pair in rest[:-1].split(",") if "=" in pair)
        params = {key: int(value) if value.isdigit() else value for key, value in pairs}
        sides = [measurement(*pair) for pair in zip(labels, scripts, strict=True)]
        document["cases"].append(
            {"id": case, "workload": workload, "params": params}
            | {"warnings": [], "measurements": sides}
        )
        document["comparisons"] += [compare(case, sides[0], side, RULE)[0] for side in sides[1:]]
    return document


def paired() -> Result:
    """Two environments, with every outcome that one run can have."""
    failed = {"status": "failed", "reason": "RuntimeError: MKL FFT error", "traceback": TRACEBACK}
    unsupported = {"status": "unsupported", "reason": "no float16 kernel on this device"}
    document = result(
        {
            "add[size=1024]": (1200, 1500),
            "add[size=65536]": (21_000, 21_100),
            "add[size=1048576]": (410_000, 408_000),
            "matmul[dtype=bfloat16,n=256,pass=backward]": (2.4e6, 1.2e6),
            LONG_ID: (8e6, 8.9e6),
            "resnet18[batch=1]": (31e6, 31.2e6),
            "resnet18[batch=8]": (190e6, Timed(194e6, 0.08)),
            "softmax[size=4096]": (9000, Timed(9450, 0.02)),
            "rfft[size=4096]": (15_000, failed),
            "sort[size=4096]": ({"status": "timeout", "reason": "no answer in 60 s"}, 80_000),
            "erf[dtype=float16]": (unsupported, unsupported),
            "cumsum[dtype=float16]": (unsupported, unsupported),
        }
    )
    for case in document["cases"][:2]:
        case["warnings"].append("The arms differ in page faults.")
    for case in document["cases"][5:7]:
        case["work"] = {"samples": int(str(case["params"]["batch"]))}
    document["comparisons"][0]["outputs"] = {"agree": True, "max_abs_error": 0}
    document["comparisons"][3]["outputs"] = {
        "agree": False,
        "reason": "values differ",
        "max_abs_error": 0.25,
        "max_rel_error": 0.031,
    }
    newer = document["environments"][1]
    newer["pinned"], newer["variables"] = False, {"OMP_PROC_BIND": "true"}
    newer["packages"]["numpy"] = "2.5.0"
    document["runs"][0]["warnings"].append("Other processes kept 1.2 cores busy.")
    return as_result([document])


def check() -> Result:
    """A run of check, with all that it can find."""
    names = ("equal", "rounded", "wrong", "clock", "pid", "warns", "warns_too", "compiled")
    verdicts = {"rounded": "close", "wrong": "differs", "clock": "unchecked", "pid": "unchecked"}
    document = checked({"broken": (1, "failed")} | dict.fromkeys(names, (1, 1)), outputs=verdicts)
    document["runs"][0]["plan"]["suites"] = ["quick"]
    for each in document["environments"]:
        each["spec"] = each["label"]
    document["cases"][0]["measurements"][1]["traceback"] = TRACEBACK
    eager = {"agree": False, "reason": "output[0]: 1 -> 2"}
    document["cases"][-1]["measurements"][1]["against_eager"] = eager
    first = {"call": 1, "path": "output", "index": [3, 7], "elements": 1, "of": 1000}
    row_of(document, "wrong").update(
        reason="output[3, 7]: 0.4 -> 0.9; 1 of 1,000 elements; float64 agrees with old",
        closer="old",
        differences=[
            first | {"baseline": "0.4", "candidate": "0.9"},
            {"call": 2, "path": "output.text", "baseline": "'<b>cat'", "candidate": "'dog'"},
        ],
    )
    row_of(document, "equal")["notes"] = ["output has other strides."]
    for case, during in (("warns", "setup"), ("warns_too", "step")):
        warning = {"category": "FutureWarning", "text": "it will go", "during": during}
        row_of(document, case, "warnings").update(verdict="new", warnings=[warning])
    return as_result([document])


QUIET = {"sustained_time": 1e6, "leak": 0, "first_call": 2e6, "startup_memory": 2e7}


def with_costs(cases: dict[str, dict[str, Any]], imports: Any = (1e9, 1e9)) -> Result:
    """Screened cases of 1 ms. Each has, by metric, the two arms' figures where they differ.

    A third number is the noise of the candidate's samples.
    """
    times = {case: figures.get("time", (1e6, 1e6)) for case, figures in cases.items()}
    document = scripted(times, peak=2**25)
    rows = []
    for case in document["cases"]:
        given = {"import_time": imports, **cases[case["id"]]}
        for place, side in enumerate(case["measurements"]):
            side["metrics"] |= {name: _cost(name, value) for name, value in QUIET.items()}
            for name, figures in given.items():
                noise = place * (*figures, 0.004)[2]
                samples = [figures[place] * (1 + noise) ** wobble for wobble in WOBBLE]
                if name != "time":
                    side["metrics"][name] = _cost(name, figures[place], samples)
            mean, leak = (round(side["metrics"][n]["value"]) for n in ("sustained_time", "leak"))
            steps = {"sustained_p50": 1e6, "sustained_p99": mean, "sustained_worst": 2 * mean}
            side["metrics"] |= {name: _cost(name, value) for name, value in steps.items()}
            side["sustained"] = {"steps": [500, 1000], "memory_steps": [0, 500, 1000]}
            side["sustained"] |= {"mean_ns": [mean] * 2, "worst_ns": [mean, 2 * mean]}
            side["sustained"]["host_bytes"] = [0, 500 * leak, 1000 * leak]
        time, *others = compare(case["id"], *case["measurements"], RULE)
        rows += [time | {"outputs": {"agree": True}}, *others]
    checks = [each for each in document["comparisons"] if each["metric"] in CHECKS]
    return as_result([document | {"comparisons": rows + checks}])


def _cost(name: str, screen: float, samples: Any = ()) -> Any:
    if name in METRICS:
        return METRICS[name].figure(Stored([], {name: samples}, {name: screen}))
    unit = "" if name.startswith("graph") else "bytes" if name.endswith("leak") else "ns"
    return {"unit": unit, "better": "lower", "value": screen}


def costs() -> Result:
    """Every screened cost."""
    compiles = {"first_call": (2e9, 6e9), "compile": (1.9e9, 5.9e9)}
    return with_costs(
        {
            "quiet": {},
            "stalls": {"sustained_time": (1e6, 3.5e6)},
            "collects": {"time": (1e6, 1.2e6), "sustained_time": (1e6, 9e6)},
            "leaks": {"leak": (0, 1e5), "device_leak": (0, 6e4)},
            "compiles": compiles | {"graphs": (1, 3), "graph_breaks": (0, 2)},
            "loads": {"startup_memory": (2**20, 400 * 2**20)},
            "unsure": {"setup_time": (1e8, 1.2e8, 0.5)},
        },
        imports=(1e9, 2e9),
    )


def single() -> Result:
    memory = {"peak_memory": {"unit": "bytes", "better": "lower", "value": 3 * 2**20}}
    crashed = {"status": "crashed", "reason": "killed by SIGSEGV"}
    cases = {"add[size=1024]": [1200], "resnet18": [Timed(31e6, 0.02, memory)], "fft": [crashed]}
    document = result(cases, ("cpu",))
    document["runs"][0]["state"] = "interrupted"
    return as_result([document])


def merged() -> Result:
    """Three runs on two hosts, with a throughput, a changed definition and no rounds."""

    def rate(value: float) -> dict[str, Any]:
        return {"metrics": {"rate": {"unit": "img/s", "better": "higher", "value": value}}}

    labels = ("first", "second", "third")
    cases = {"add": (1000, 1100, 1400), "mul": (2000, 2000, 900), "net": map(rate, (50, 100, 25))}
    document: Any = result(cases, labels)
    document["runs"] = [run(label, day) for day, label in enumerate(labels, 1)]
    document["hosts"].append({"id": "other", "hardware": {"cpu": "Other CPU"}})
    for arm in document["arms"]:
        arm["run"] = arm["label"]
    for case in document["cases"]:
        case["measurements"][2]["host"] = "other"
    for each in document["comparisons"]:
        each.update(paired=False, verdict="unpaired", rounds=0, bounds=None, rounds_needed=None)
    document["cases"][1]["measurements"][2]["definition"] = "e"
    document["definitions"]["e"] = {}
    document["comparisons"][3].update(
        status="missing", reason="the definition changed", ratio=None, low=None, high=None
    )
    document["comparisons"][3]["verdict"] = None
    document["comparisons"][4].update(metric="rate", ratio=2.0)
    document["comparisons"][5].update(metric="rate", ratio=0.5)
    return as_result([document])


def releases() -> Result:
    """Three releases in one run. The second slows `add` down, and the third `mul`."""
    labels = ("2.12.1", "2.13.0", "2.14.1")
    cases = {
        "add": (1000, 1400, 1400),
        "mul": (2000, 1000, 1500),
        LONG_ID: (8e6, 8.08e6, 8.04e6),
        "rfft": (15_000, 15_000, "failed"),
    }
    document = scripted(cases, labels, torch=labels, peak=2**25)
    for place, each in enumerate(document["environments"]):
        each["packages"] |= {"nvidia-cudnn-cu13": f"9.2{place}.0.48"}
        each |= {"python": "3.11.2", "runtime": "venv", "settings": {"commit": f"{place}f" * 20}}
    figures = {"baseline": 2000.0, "candidate": 1000.0, "share": 1.0, "low": None, "high": None}
    name = "aten::_scaled_dot_product_flash_attention_for_cpu"
    operator = figures | {"name": name, "calls": [1, 1], "shapes": []}
    parts = dict.fromkeys(("inside", "outside", "step"), figures)
    row_of(document, "mul", "time")["explanation"] = {"operators": [operator], **parts}
    return document


def hostile() -> Result:
    """Text that would act, in every place that takes text."""
    text = HOSTILE[0] + HOSTILE[8]
    failed = {"status": "failed", "reason": text, "traceback": f"```\n{text}"}
    odd = {HOSTILE[1]: {"unit": text, "better": "lower", "value": 1}}
    cases = {case: (1000, Timed(2000, 0, odd)) for case in HOSTILE} | {"broken": (1000, failed)}
    document = result(cases, (HOSTILE[2], text))
    document["runs"][0]["warnings"].append(text)
    document["hosts"][0]["hardware"] = {"cpu": text, text: text}
    document["environments"][0].update({"spec": text, "variables": {text: text}})
    for size, case in enumerate(document["cases"], 1):
        case.update({"workload": text, "params": {text: size}, "work": {"flops": size}})
        case.update({"warnings": [text], "description": text})
    return document


def many(count: int) -> Result:
    """One case in ten is slower."""
    return result({f"op[size={n + 1}]": (1000, 1000 if n % 10 else 1500 + n) for n in range(count)})
