"""The tables of sources and runtimes."""

import pytest

from rig import torchrig
from torchrig.environments.building import build_all, choose_runtime
from torchrig.environments.cleaning import clean_up
from torchrig.environments.context import BuildContext
from torchrig.environments.runtimes.docker.builder import DockerBuilder
from torchrig.environments.runtimes.interface import Built, Removed
from torchrig.environments.runtimes.python import PythonBuilder
from torchrig.environments.runtimes.table import RUNTIMES
from torchrig.environments.sources import table
from torchrig.environments.sources.interface import EnvironmentSpec, Source
from torchrig.environments.specs import resolve
from torchrig.errors import InputError


def test_the_flag_offers_every_runtime():
    choices = torchrig("build", "--help").out.partition("--runtime [")[2].partition("]")[0]
    assert set(choices.split("|")) == {"auto", *RUNTIMES}


@pytest.mark.parametrize(
    ("texts", "missing", "name", "told"),
    [
        (["2.13.0"], None, "docker", "Using Docker."),
        (["2.13.0"], "No engine", "venv", "No engine: using venvs from the same locks."),
        (["current"], None, "venv", ""),
        (["2.13.0", "current"], None, "venv", "Using venvs, since an environment names a Python"),
        (["image:a", "current"], None, "docker", "Using Docker."),
    ],
)
def test_the_automatic_choice(tmp_path, monkeypatch, texts, missing, name, told):
    monkeypatch.setattr(DockerBuilder, "why_missing", lambda _: missing)
    said = []
    chosen = choose_runtime(resolve(texts, (), {}), BuildContext(tmp_path, say=said.append))
    assert (chosen.name, [each[: len(told)] for each in said]) == (name, [told] * bool(told))


@pytest.mark.parametrize(
    ("text", "name"), [("current", "docker"), ("image:a", "venv"), ("2.13.0", "python")]
)
def test_a_runtime_refuses_what_it_cannot_host(tmp_path, text, name):
    with pytest.raises(InputError, match=f"--runtime {name}"):
        choose_runtime(resolve([text], (), {}), BuildContext(tmp_path, name))


def test_a_new_source_and_a_new_runtime_are_a_row_each(tmp_path, monkeypatch):
    class Builder(PythonBuilder):
        name, kinds = "made-up", ("packages",)

        def build(self, spec, lock):
            return Built(spec, None, lock.text, lock)

        def clean(self, specs, dry_run):
            return [Removed("thing", self.name, 0)]

    def read(parsed, _named):
        return EnvironmentSpec("a", pins=pins) if (pins := parsed.after("pins:")) else None

    monkeypatch.setitem(RUNTIMES, Builder.name, Builder)
    monkeypatch.setattr(table, "SOURCES", [*table.SOURCES, Source(read, ("pins:TEXT",))])
    context = BuildContext(tmp_path, Builder.name)
    (built,) = build_all(resolve(["pins:six==1,label=b"], (), {}), context, to_run=True)
    assert (built.spec.label, built.location) == ("b", "six==1")
    assert clean_up(None, context, dry_run=False) == [Removed("thing", "made-up", 0)]
    with pytest.raises(InputError, match="pins:TEXT"):
        resolve(["pin:TEXT"], (), {})
