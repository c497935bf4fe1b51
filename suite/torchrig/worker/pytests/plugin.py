"""Runs pytest on chosen tests, and tells what becomes of each.

It is also a script, which imports nothing of torchrig: the tests then start as they do for their
user, with torch not yet loaded.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Callable

if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    sys.path += json.loads(Path(sys.argv[1]).read_text())["path"]

import pytest

_TEXT_KEPT = 6000
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=[>;,])")
_SEEN = {"collect": "setup", "config": "setup", "runtest": "step"}
_INCIDENTAL = (ResourceWarning, ImportWarning)  # of the collector and the import system
# Options of other plugins that would skip, time, spread out or cut short the tests.
_NEUTRAL = {"benchmark_skip": False, "benchmark_only": False, "benchmark_disable": True}
_NEUTRAL.update(benchmark_enable=False, benchmark_autosave=False, benchmark_compare=False)
_UNSPREAD = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}
_DISPENSABLE = {
    "pytest_cov": "--cov --cov-report --cov-config --cov-branch --cov-append --cov-fail-under "
    "--cov-context --no-cov --no-cov-on-fail",
    "xdist": "-n --numprocesses --dist --maxprocesses",
    "pytest_benchmark": "--benchmark-skip --benchmark-disable --benchmark-only --benchmark-sort "
    "--benchmark-autosave --benchmark-columns --benchmark-group-by --benchmark-warmup "
    "--benchmark-min-rounds --benchmark-max-time --benchmark-disable-gc",
}

# Gets a function with its arguments bound, and what must come before and after each call of it.
Timer = Callable[..., Any]


class _Stats(dict):  # type: ignore[type-arg]
    """What a test may read of its own timing, as `benchmark.stats.stats.mean` or by key."""

    def __getattr__(self, name: str) -> Any:
        if name not in self and name != "stats":
            raise AttributeError(name)
        return self.get(name, self)


class Benchmark:
    """Stands for pytest-benchmark's fixture. It calls the function once, after any `timer`."""

    enabled, disabled, skipped, has_error = True, False, False, False

    def __init__(self, node: Any, timer: Timer | None) -> None:
        self._timer, self.name, self.fullname = timer, node.name, node.nodeid
        spec = getattr(node, "callspec", None)
        self.param, self.params = getattr(spec, "id", None), getattr(spec, "params", None)
        self.group = self.stats = None
        self.extra_info: dict[str, Any] = {}

    def __call__(self, function_to_benchmark: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.pedantic(function_to_benchmark, args, kwargs)

    def pedantic(
        self,
        target: Any,
        args: Any = (),
        kwargs: Any = None,
        setup: Any = None,
        teardown: Any = None,
        **_counts: int,
    ) -> Any:
        if self._timer:
            self._timer(target, args, kwargs or {}, setup, teardown)
        args, kwargs = (setup and setup()) or (args, kwargs or {})
        started = time.perf_counter()
        output = target(*args, **kwargs)
        seconds = time.perf_counter() - started
        if teardown:
            teardown(*args, **kwargs)
        times = dict.fromkeys(("min", "max", "mean", "median", "total", "q1", "q3"), seconds)
        figures = _Stats(times, stddev=0.0, iqr=0.0, rounds=1, iterations=1, ops=1 / seconds)
        self.stats = figures  # type: ignore[assignment]
        return output


class Plugin:
    """`chosen` has the file of each test to run, or is None for all. `tell` gets each event."""

    def __init__(
        self, chosen: dict[str, str] | None, tell: Callable[..., None], timer: Timer | None = None
    ) -> None:
        self._chosen, self._tell, self._timer = chosen, tell, timer
        self._files = {os.path.abspath(each) for each in (chosen or {}).values()}
        self._root = os.getcwd()
        self._places = {self._root: ".", os.environ["TMPDIR"]: "$TMPDIR"}
        self._ids: dict[str, str] = {}  # by pytest's own, those that are alike in every run
        self._counts: Counter[str] = Counter()

    def run(self, paths: list[str], *flags: str) -> int:
        flags += ("--no-cov",) * bool(find_spec("pytest_cov"))
        usual = "--rootdir=.", "--maxfail=0", "--continue-on-collection-errors", "--tb=short"
        return int(pytest.main([*usual, *flags, "--", *paths], [self]))

    def pytest_addoption(self, parser: Any) -> None:
        """A project's settings may name the options of a plugin that would be turned off anyway."""
        for module, names in _DISPENSABLE.items():
            for name in () if find_spec(module) else names.split():
                # Only this private method takes a short option in lower case.
                parser.getgroup("torchrig")._addoption(name, nargs="?", dest="dispensable")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
        given = vars(config.option)
        given.update({k: v for k, v in {**_NEUTRAL, **_UNSPREAD}.items() if k in given})
        given.update({"timeout": 0} if self._timer and "timeout" in given else {})
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: Any) -> None:
        timer = self._timer

        class Fixtures:  # of two with one name, that of the later plugin counts
            @pytest.fixture
            def benchmark(self, request: Any) -> Benchmark:
                return Benchmark(request.node, timer)

        config.addinivalue_line("markers", "benchmark: options of pytest-benchmark")
        config.pluginmanager.register(Fixtures())
        if theirs := config.pluginmanager.get_plugin("benchmark"):
            config.pluginmanager.unregister(theirs)  # its options stay; it would refuse our fixture

    def pytest_internalerror(self, excrepr: Any) -> None:
        text = str(excrepr).strip()[-_TEXT_KEPT:]
        self._tell(status="failed", reason=text.rpartition("\n")[2], traceback=text)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_test = collection_path.suffix == ".py" and collection_path.stem != "__init__"
        return (bool(self._files) and is_test and str(collection_path) not in self._files) or None

    def pytest_collectstart(self, collector: Any) -> None:
        self._tell(collecting=collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._tell(uncollected=report.nodeid, **_ending(report))

    def pytest_itemcollected(self, item: Any) -> None:
        """A parameter's id may hold the place of this copy, or an object's address."""
        node = _ADDRESS.sub("", item.nodeid)
        for place, name in self._places.items():
            node = node.replace(place.encode("unicode_escape").decode(), name).replace(place, name)
        if node != item.nodeid:
            self._counts[node] += 1
            count = self._counts[node]
            self._ids[item.nodeid] = node if count == 1 else f"{node[:-1]}-{count}]"

    def _id(self, nodeid: str) -> str:
        return self._ids.get(nodeid, nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._chosen is not None:
            items[:] = [each for each in items if self._id(each.nodeid) in self._chosen]

    def pytest_collection_finish(self, session: Any) -> None:
        self._tell(
            collected=[
                {
                    "node": self._id(each.nodeid),
                    "file": os.path.relpath(each.path, self._root),
                    "benchmark": "benchmark" in getattr(each, "fixturenames", ()),
                }
                for each in session.items
            ]
        )

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._tell(started=self._id(nodeid))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed or (report.skipped and not hasattr(report, "context")):  # of a subtest
            self._tell(ended=self._id(report.nodeid), **_ending(report))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._tell(finished=self._id(nodeid))

    def pytest_warning_recorded(self, warning_message: Any, when: str, nodeid: str) -> None:
        if not issubclass(warning_message.category, _INCIDENTAL):
            text = str(warning_message.message).strip().replace(f"{self._root}/", "")
            warning = {"category": warning_message.category.__name__, "during": _SEEN[when]}
            file = os.path.relpath(os.path.join(self._root, warning_message.filename), self._root)
            warning["text"] = text[:_TEXT_KEPT]
            self._tell(warning=warning, node=self._id(nodeid), file=file)


def _ending(report: Any) -> dict[str, str]:
    if hasattr(report, "wasxfail") and report.skipped:
        return {"status": "unsupported", "reason": f"expected to fail {report.wasxfail}".strip()}
    if report.skipped:
        why = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
        return {"status": "unsupported", "reason": f"skipped{why.partition('Skipped')[2]}"}
    text = report.longreprtext.replace(f"{os.getcwd()}/", "")
    errors = [line[1:].strip() for line in text.split("\n") if line.startswith("E ")]
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
    reason = (crash or next(reversed(errors), text)).strip().partition("\n")[0]
    return {"status": "failed", "reason": reason[:_TEXT_KEPT], "traceback": text[-_TEXT_KEPT:]}


def _main(order: dict[str, Any]) -> int:
    def tell(**event: Any) -> None:
        with open(order["events"], "a") as file:
            file.write(json.dumps(event) + "\n")

    return Plugin(order["chosen"], tell).run(order["paths"], *order["flags"])


if __name__ == "__main__":
    sys.exit(_main(json.loads(Path(sys.argv.pop()).read_text())))
