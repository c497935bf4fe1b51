"""record_function_bench.py's table, with the overhead and its interval under each pair of times."""

from collections import defaultdict
from collections.abc import Sequence

from torchrig.report.compare import laid_out, trimmed
from torchrig.report.figures import scale
from torchrig.results.document import TIME, Case, Comparison, Result
from torchrig.results.grid import cells
from torchrig.results.text import visible

_LABEL = "Record function overhead"


def render(result: Result) -> str:
    every, titles = cells(result), _columns(result["cases"])
    arms = {arm["label"]: arm for arm in result["arms"]}
    ratios = {(c["case"], c["candidate"]): c for c in result["comparisons"] if c["metric"] == TIME}
    divisor, unit = scale(min((min(cell.times) for cell in every if cell.times), default=1), "ns")
    groups: dict[int, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for cell in every:
        arm, threads, column = arms[cell.place.arm], cell.place.threads, titles[cell.case["id"]]
        lead = f"({visible(arm['environment'])})  " if len(result["environments"]) > 1 else ""
        setting = "with_rec_fn" if arm["baseline"] else "without_rec_fn"
        status = cell.measurement["status"].replace("_", " ")
        time = trimmed(cell, divisor) if cell.times else status
        groups[threads][f"{lead}{setting}, num_threads {threads}"][column] = time
        if comparison := ratios.get((cell.case["id"], arm["label"])):
            groups[threads][f"{lead}overhead (95% interval)"][column] = _overhead(comparison)
    columns = list(dict.fromkeys(titles.values()))
    rows = {
        threads: [[name, *(row.get(each, "") for each in columns)] for name, row in group.items()]
        for threads, group in sorted(groups.items())
    }
    return "\n".join([*laid_out(_LABEL, columns, rows), "", f"Times are in {unit}.", ""])


def _columns(cases: Sequence[Case]) -> dict[str, str]:
    """By id. Threads are left to the rows, and a caption is used if it tells the case apart."""
    names, captions = {}, defaultdict(set)
    for case in cases:
        params = ",".join(f"{k}={v}" for k, v in case["params"].items() if k != "threads")
        names[case["id"]] = name = case["workload"] + f"[{params}]" * bool(params)
        captions[case.get("description")].add(name)
    apt = {each.pop(): caption for caption, each in captions.items() if caption and len(each) == 1}
    return {case_id: apt.get(name, name) for case_id, name in names.items()}


def _overhead(comparison: Comparison) -> str:
    ratio, low, high = comparison["ratio"], comparison["low"], comparison["high"]
    if ratio is None:
        return ""
    return f"{ratio - 1:+.1%}" + (f" ({low - 1:+.1%} to {high - 1:+.1%})" if low and high else "")
