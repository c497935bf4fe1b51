"""`torchrig infer`: the CNN inference benchmark of graphcore/examples, as a way to make a plan."""

import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.cli.execution import new_folder
from torchrig.cli.measuring import measure
from torchrig.cli.options import Flags, say
from torchrig.cli.spreading import spread
from torchrig.errors import InputError

if TYPE_CHECKING:
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.measure.running import Ending
    from torchrig.plan.inference import Inference

_ITERATIONS = 100
_SPLITS = "--pipeline-splits"
# Each with the value at which it asks for nothing, and so suits any target.
_IPU_FLAGS = {
    "half_partial": False,
    "replicas": 1,
    "device_iterations": 1,
    "pipeline_splits": (),
    "compile_only": False,
    "profile": False,
}
_COUNT = click.IntRange(1, 65536)
_choice = partial(click.Choice, case_sensitive=False)


def _switch(name: str, text: str) -> options.Decorator:
    """It has a negative form and no default, so that it can override a config either way."""
    return click.option(f"--{name}/--no-{name}", default=None, help=text)


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, spread(args, (_SPLITS,)))


@click.command(cls=_Command)
@click.option("--config", metavar="NAME", help="A named set of these flags; flags override it.")
@click.option("--config-path", type=Path, metavar="FILE", help="Your own configs.yml.")
@click.option("--model", metavar="NAME", help="A torchvision classifier.  [default: resnet18]")
@click.option("--micro-batch-size", type=_COUNT, metavar="N", help="[default: 1]")
@click.option("--precision", type=_choice(["16.16", "32.32"]), help="[default: 16.16]")
@click.option(
    "--data",
    type=_choice(["real", "generated", "synthetic"]),
    help="Images, one random image, or no transfers at all.  [default: real]",
)
@click.option("--images", type=Path, metavar="DIR", help="The images of --data real.")
@_switch("random-weights", "Fetch no pretrained weights.")
@click.option("--weights", type=Path, metavar="FILE", help="A state dict of your own.")
@_switch("eight-bit-io", "Send the images as bytes, and cast them on the device.")
@click.option(
    "--normalization-location",
    type=_choice(["host", "device", "ipu", "none"]),
    help="On the device (or ipu), it is timed.  [default: host]",
)
@click.option("--iterations", type=_COUNT, metavar="N", help="Steps in a round.  [default: 100]")
@click.option("--instances", type=_COUNT, metavar="N", help="Processes, under torchrun or poprun.")
@_switch("half-partial", "IPU: accumulate in float16.")
@click.option("--replicas", type=_COUNT, metavar="N", help="IPU: copies, over all instances.")
@click.option("--device-iterations", type=_COUNT, metavar="N", help="IPU: micro-batches a call.")
@click.option(_SPLITS, multiple=True, metavar="LAYER...", help="IPU: each starts a new stage.")
@_switch("compile-only", "IPU: compile, with no device, and run nothing.")
@_switch("profile", "IPU: write Poplar's profile under --out.")
@options.environment_options
@options.variant_options
@options.measuring_options
def infer(config: str | None, config_path: Path | None, **flags: Any) -> None:
    """Measure an image classifier's throughput and latency.

    \b
    Example:
      torchrig infer --config resnet50 -e cuda
    """
    from torchrig.plan.inference import AXES, inference_suite

    if "TORCHELASTIC_RUN_ID" in os.environ or any(v.startswith("POPDIST_") for v in os.environ):
        raise InputError("torchrig starts torchrun or poprun itself. Run it with --instances N.")
    across = options.across_from(flags)
    if across and across.axis not in AXES:
        raise InputError(f"infer can compare across {', '.join(AXES)}, not '{across.axis}'.")
    values, for_ipus = _values(config, config_path, flags)
    asked = _inference(values)
    if not flags["resume"]:
        flags["out"] = flags["out"] or new_folder()
    specs = options.specs_from(flags, partial(_options, values, for_ipus, flags["out"]))
    for spec in specs:
        _check(spec, asked)
    if len(specs) == 1 and across is None:
        flags["rounds"] = flags["rounds"] or 1
    flags |= {"keywords": None, "ids": (), "tags": ()}
    log = partial(_log, model=asked.model, aside=flags["format_"] != "terminal")
    measure([inference_suite(asked)], flags, specs, values.get("iterations", _ITERATIONS), log)


def _values(config: str | None, path: Path | None, flags: Flags) -> tuple[Flags, Flags]:
    """Flags over the config: those for every target, and all that apply on IPUs."""
    from torchrig.cli.configs import read_config
    from torchrig.plan.inference import Inference

    names = {*(field.name for field in fields(Inference)), *_IPU_FLAGS, "iterations", "instances"}
    given = {name: flags[name] for name in names if flags[name] not in (None, ())}
    if config is None:
        if path:
            raise InputError("--config-path needs --config, the name of an entry in that file.")
        return given, given
    own = {each.name: each for each in infer.params if each.name in names}
    common, for_ipus = read_config(config, path, own, tuple(_IPU_FLAGS))
    if given.get("random_weights") or "weights" in given:
        common = {k: v for k, v in common.items() if k not in ("random_weights", "weights")}
    return common | given, common | for_ipus | given


def _inference(values: Flags) -> "Inference":
    from torchrig.plan.inference import Inference

    chosen = {field.name: values[field.name] for field in fields(Inference) if field.name in values}
    if chosen.get("random_weights") and "weights" in chosen:
        raise InputError("--random-weights and --weights can't be used together.")
    if "images" in chosen and chosen.get("data", "real") != "real":
        say("Warning: --images is ignored, since only --data real reads images.")
    location = chosen.get("normalization_location", "host")
    if location == "host" and chosen.get("eight_bit_io"):
        say("Warning: normalised values don't fit in eight bits, so the device normalises.")
        location = "device"
    chosen["normalization_location"] = "device" if location == "ipu" else location
    return Inference(**chosen)


def _options(values: Flags, for_ipus: Flags, out: Path | None, target: str) -> dict[str, str]:
    """The flags that are options of a target, as keys of -e."""
    keys = {"instances": values["instances"]} if "instances" in values else {}
    if target != "graphcore":
        for name, neutral in _IPU_FLAGS.items():
            if values.get(name, neutral) != neutral:
                flag = "--" + name.replace("_", "-")
                raise InputError(f"The target {target} can't honour {flag}, which is for IPUs.")
    else:
        keys |= {name: for_ipus[name] for name in _IPU_FLAGS if name in for_ipus}
        if keys.pop("profile", False) and out:
            keys["profile"] = out / "profile"
        if splits := keys.pop("pipeline_splits", ()):
            keys["pipeline_splits"] = ",".join(splits)
        if values.get("data") == "synthetic":
            keys["synthetic_data"] = True
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in keys.items()}


def _check(spec: "EnvironmentSpec", asked: "Inference") -> None:
    if spec.target != "graphcore":
        return
    if spec.options["synthetic_data"] != (asked.data == "synthetic"):
        raise InputError(f"The synthetic_data of {spec.label} contradicts --data {asked.data}.")
    stages = len(spec.options["pipeline_splits"]) + 1
    if spec.options["device_iterations"] < stages:
        raise InputError(
            f"{_SPLITS} makes {stages} stages, which need as many --device-iterations."
        )


def _log(ending: "Ending", model: str, aside: bool) -> None:
    from torchrig.cli.inference_log import log_lines

    click.echo("\n".join(log_lines(ending, model)), err=aside)


COMMANDS = [infer]
