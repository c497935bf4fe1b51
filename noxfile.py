"""Thin sessions around the torchrig command. What follows `--` is passed on to it."""

from datetime import datetime
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

ROOT = Path(__file__).parent


def torchrig(session: nox.Session, *arguments: str | Path) -> None:
    """Run the command from where the user called nox, so that their paths keep their meaning."""
    with session.chdir(ROOT):
        session.install("--editable", ".")
    with session.chdir(session.invoked_from):
        session.run("torchrig", *arguments)


def bench(session: nox.Session, *arguments: str) -> None:
    """`run` validates its result and writes the report. A later --out overrides this one."""
    out = ROOT / "results" / f"{datetime.now():%Y%m%d-%H%M%S}-{session.name}"
    torchrig(session, "run", "--out", out, *arguments, *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and formatting."""
    session.install("--editable", ".[lint]")
    session.run("ruff", "check", *session.posargs)
    session.run("ruff", "format", "--check")


@nox.session
def typecheck(session: nox.Session) -> None:
    """Check the source's types."""
    session.install("--editable", ".[typecheck]")
    session.run("mypy", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, in two processes: images build while the other tests run."""
    session.install("--editable", ".[test]")
    session.run("pytest", "-n2", "--dist=loadgroup", "--no-loadscope-reorder", *session.posargs)


@nox.session(name="build-cpu", default=False)
def build_cpu(session: nox.Session) -> None:
    """Build the CPU image, or a venv from the same lock if no engine answers."""
    torchrig(session, "build", "-e", "cpu", *session.posargs)


@nox.session(name="bench-cpu", default=False)
def bench_cpu(session: nox.Session) -> None:
    """Run a suite (by default, quick) in the CPU environment."""
    bench(session, "-e", "cpu")


@nox.session(name="build-cuda", default=False)
def build_cuda(session: nox.Session) -> None:
    """Build the CUDA image, or a venv from the same lock if no engine answers. Needs no GPU."""
    torchrig(session, "build", "-e", "cuda", *session.posargs)


@nox.session(name="bench-cuda", default=False)
def bench_cuda(session: nox.Session) -> None:
    """Run a suite (by default, quick) on an NVIDIA GPU."""
    bench(session, "-e", "cuda")


@nox.session(name="build-graphcore", default=False)
def build_graphcore(session: nox.Session) -> None:
    """Build the Graphcore image on the vendor's SDK image. Needs Docker, but no IPU."""
    torchrig(session, "build", "-e", "graphcore", *session.posargs)


@nox.session(name="bench-graphcore", default=False)
def bench_graphcore(session: nox.Session) -> None:
    """Run a suite (by default, quick) on IPUs."""
    bench(session, "-e", "graphcore")


@nox.session(default=False)
def compare(session: nox.Session) -> None:
    """Compare the environments given with -e; by default, torch 2.13.0 and 2.14.1."""
    chosen = any(argument.startswith("-e") for argument in session.posargs)
    bench(session, *([] if chosen else ["-e", "2.13.0", "-e", "2.14.1"]))


@nox.session(default=False)
def validate(session: nox.Session) -> None:
    """Check results against the schema; by default, all those under results/."""
    torchrig(session, "validate", *(session.posargs or sorted(ROOT.glob("results/**/result.json"))))


@nox.session(default=False)
def report(session: nox.Session) -> None:
    """Merge results into one report; by default, all those under results/."""
    torchrig(session, "report", *(session.posargs or [ROOT / "results"]))


@nox.session(default=False)
def reproduce(session: nox.Session) -> None:
    """Rebuild the environments of the result that follows `--`, and run it again."""
    torchrig(session, "reproduce", *session.posargs)


@nox.session(default=False)
def lock(session: nox.Session) -> None:
    """Renew the locks of the environments given with -e; by default, the committed ones."""
    chosen = any(argument.startswith("-e") for argument in session.posargs)
    committed = [f"-e{path.stem}" for path in sorted(ROOT.glob("docker/locks/*.txt"))]
    torchrig(session, "lock", *([] if chosen else committed), *session.posargs)


@nox.session(default=False)
def calibrate(session: nox.Session) -> None:
    """Measure how often verdicts and intervals are wrong. Takes an hour or two."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/calibrate.py", *session.posargs)


@nox.session(default=False)
def speed(session: nox.Session) -> None:
    """Time whole runs beside the first release, and lanes beside one lane. Takes hours."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/speed.py", *session.posargs)


@nox.session(default=False)
def costs(session: nox.Session) -> None:
    """Measure whether stalls, leaks and slow starts are found, and what looking for them costs."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/costs.py", *session.posargs)


@nox.session(default=False)
def programs(session: nox.Session) -> None:
    """Measure how often the verdicts on whole programs are wrong."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/programs.py", *session.posargs)


@nox.session(default=False)
def projects(session: nox.Session) -> None:
    """Measure what an edit to a project costs, whether layers bias times, and a bisection."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/projects.py", *session.posargs)


@nox.session(default=False)
def conformance(session: nox.Session) -> None:
    """Measure what the suite conformance covers and costs, and whether its findings hold."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/conformance.py", *session.posargs)


@nox.session(default=False)
def atlas(session: nox.Session) -> None:
    """Make a page of what the last five releases changed. It takes about an hour, and resumes."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/atlas.py", *session.posargs)


@nox.session(name="core-coverage", default=False)
def core_coverage(session: nox.Session) -> None:
    """Count the core operators that the operators suite dispatches."""
    session.install("--editable", ".")
    built = session.run("torchrig", "build", "--runtime", "venv", silent=True, stderr=None)
    python = str(built).partition(": ")[2].strip()
    session.run(python, "benchmarks/core_coverage.py", external=True)


@nox.session(default=False)
def kills(session: nox.Session) -> None:
    """Stop runs at random moments, and see that they leave nothing and resume whole."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/kills.py", *session.posargs)


@nox.session(default=False)
def shards(session: nox.Session) -> None:
    """Measure every case once, and simulate dividing them among shards."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/shards.py", *session.posargs)


@nox.session(default=False)
def peers(session: nox.Session) -> None:
    """Compare torchrig with Timer, asv and pyperf on the same cases."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/peers.py", *session.posargs)


@nox.session(default=False)
def outputs(session: nox.Session) -> None:
    """Measure how often a check of outputs is wrong, and what it costs."""
    session.install("--editable", ".")
    session.run("python", "benchmarks/outputs.py", *session.posargs)
