"""Whether the screens find planted costs, leave equal ones alone, and are cheap."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cases import hundred_statements, write_suite
from driver import Figure, alarms, conclude, run, share, times

PLANTED = Path(__file__).parents[1] / "tests" / "measure" / "planted_costs.py"


def planted(folder: Path) -> Iterator[Figure]:
    result = run(folder, PLANTED, "-e", "cpu", "-e", "cpu,env.ARM=new", "--runtime", "venv")
    harmed = {e["case"] for e in alarms(result) if e["verdict"] in ("slower", "larger")}
    # A twin does a little more work, so only its memory must be the same.
    grown = {each["case"] for each in alarms(result) if each["verdict"] == "larger"}
    cases = {case["id"] for case in result["cases"]}
    twins = {case for case in cases if case.startswith("twin")}
    yield share("planted costs found", len(harmed - twins), len(cases - twins), least=1)
    yield share("twins called `larger`", len(grown & twins), len(twins), most=0)


def equal(folder: Path) -> Iterator[Figure]:
    """Both arms have every cost."""
    arms = "-e", "cpu,env.ARM=new,env.SIDE=1", "-e", "cpu,env.ARM=new,env.SIDE=2"
    result = run(folder, PLANTED, *arms, "--runtime", "venv")
    flagged = {each["case"] for each in alarms(result)}
    yield share("equal costs that raised an alarm", len(flagged), len(result["cases"]), most=0)


def overhead(folder: Path) -> Iterator[Figure]:
    suite, seconds = write_suite(hundred_statements(), folder / "suite.yaml"), []
    for flags in (["--sustain", "0"], []):
        started = time.monotonic()
        arms = "-e", "cpu,env.SIDE=1", "-e", "cpu,env.SIDE=2", "--runtime", "venv"
        result = run(folder / str(len(seconds)), suite, *arms, "--seed", 1, *flags)
        seconds.append(time.monotonic() - started)
        visits = sum(each["rounds"] for each in times(result))
        yield Figure(f"rounds of all cases, {' '.join(flags) or 'with screens'}", str(visits))
    off, on = seconds
    measured = f"{on / off - 1:.0%}: {on:.0f} s against {off:.0f} s"
    yield Figure("what the screens add to 100 statements", measured, "under 25%", on < 1.25 * off)


PARTS = {part.__name__: part for part in (planted, equal, overhead)}


def figures(names: list[str]) -> Iterator[Figure]:
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            yield from PARTS[name](Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", action="append", choices=PARTS)
    conclude(figures(parser.parse_args().only or list(PARTS)))
