"""The script's options, over those of its config, as a run with its log."""

import os
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from torchrig.commands.execution import folder_for
from torchrig.commands.measuring import measure
from torchrig.commands.options import RunOptions
from torchrig.commands.output import say
from torchrig.compat.infer.configs import read_config
from torchrig.compat.infer.flags import PARAMS, SPLITS
from torchrig.compat.infer.log import log_lines
from torchrig.compat.infer.plan import AXES, Inference, inference_suite
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.measure.running import Ending

_ITERATIONS = 100
# Each with the value at which it asks for nothing, and so suits any target.
_IPU_FLAGS = {
    "half_partial": False,
    "replicas": 1,
    "device_iterations": 1,
    "pipeline_splits": (),
    "compile_only": False,
    "profile": False,
}


@dataclass(frozen=True)
class Configurable:
    """The flags that a config can set too. Each is None, or empty, until one of the two sets it."""

    model: str | None = None
    micro_batch_size: int | None = None
    precision: str | None = None
    data: str | None = None
    images: Path | None = None
    random_weights: bool | None = None
    weights: Path | None = None
    eight_bit_io: bool | None = None
    normalization_location: str | None = None
    iterations: int | None = None
    instances: int | None = None
    half_partial: bool | None = None
    replicas: int | None = None
    device_iterations: int | None = None
    pipeline_splits: tuple[str, ...] = ()
    compile_only: bool | None = None
    profile: bool | None = None

    def those_set(self, names: Collection[str]) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if k in names and v not in (None, ())}


@dataclass(frozen=True, kw_only=True)
class InferOptions(RunOptions):
    config: str | None
    config_path: Path | None
    typed: Configurable


def run(options: InferOptions) -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ or any(v.startswith("POPDIST_") for v in os.environ):
        raise InputError("torchrig starts torchrun or poprun itself. Run it with --instances N.")
    across = options.across
    if across and across.axis not in AXES:
        raise InputError(f"infer can compare across {', '.join(AXES)}, not '{across.axis}'.")
    values, for_ipus = _over_config(options)
    asked, out = _inference(values), folder_for(options)
    specs = options.resolved(partial(_target_options, values, for_ipus, out))
    for spec in specs:
        _check(spec, asked)
    alone = len(specs) == 1 and across is None
    aside = options.format_ != "terminal"

    def log(ending: Ending) -> None:
        click.echo("\n".join(log_lines(ending, asked.model)), err=aside)

    measure(
        [inference_suite(asked)],
        specs,
        replace(options, out=out, rounds=options.rounds or (1 if alone else None)),
        single_steps=values.iterations or _ITERATIONS,
        before_report=log,
    )


def _over_config(options: InferOptions) -> tuple[Configurable, Configurable]:
    """The values for every target, and all that apply on IPUs."""
    typed = options.typed
    if options.config is None:
        if options.config_path:
            raise InputError("--config-path needs --config, the name of an entry in that file.")
        return typed, typed
    flags = {each.name: each for each in PARAMS if each.name in asdict(typed)}
    common, for_ipus = read_config(options.config, options.config_path, flags, tuple(_IPU_FLAGS))
    if typed.random_weights or typed.weights:
        common |= {"random_weights": None, "weights": None}
    given = typed.those_set(flags)
    return Configurable(**common | given), Configurable(**common | for_ipus | given)


def _inference(values: Configurable) -> Inference:
    asked = Inference(**values.those_set([field.name for field in fields(Inference)]))
    if asked.random_weights and asked.weights:
        raise InputError("--random-weights and --weights can't be used together.")
    if values.images and asked.data != "real":
        say("Warning: --images is ignored, since only --data real reads images.")
    location = asked.normalization_location
    if location == "host" and asked.eight_bit_io:
        say("Warning: normalised values don't fit in eight bits, so the device normalises.")
        location = "device"
    return replace(asked, normalization_location="device" if location == "ipu" else location)


def _target_options(
    values: Configurable, for_ipus: Configurable, out: Path, target: str
) -> dict[str, str]:
    """The flags that are options of a target, as keys of -e."""
    keys = values.those_set(["instances"])
    if target != "graphcore":
        for name, value in values.those_set(_IPU_FLAGS).items():
            if value != _IPU_FLAGS[name]:
                flag = "--" + name.replace("_", "-")
                raise InputError(f"The target {target} can't honour {flag}, which is for IPUs.")
    else:
        keys |= for_ipus.those_set(_IPU_FLAGS)
        if keys.pop("profile", False):
            keys["profile"] = out / "profile"
        if splits := keys.pop("pipeline_splits", ()):
            keys["pipeline_splits"] = ",".join(splits)
        if values.data == "synthetic":
            keys["synthetic_data"] = True
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in keys.items()}


def _check(spec: EnvironmentSpec, asked: Inference) -> None:
    if spec.target != "graphcore":
        return
    if spec.options["synthetic_data"] != (asked.data == "synthetic"):
        raise InputError(f"The synthetic_data of {spec.label} contradicts --data {asked.data}.")
    stages = len(spec.options["pipeline_splits"]) + 1
    if spec.options["device_iterations"] < stages:
        raise InputError(f"{SPLITS} makes {stages} stages, which need as many --device-iterations.")
