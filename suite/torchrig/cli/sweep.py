"""`torchrig sweep`: TorchBench's run_sweep.py, as a way to make a plan."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.cli.measuring import measure
from torchrig.cli.options import Flags, say
from torchrig.cli.spreading import spread
from torchrig.cli.values import chosen, words
from torchrig.errors import InputError
from torchrig.results.text import visible

if TYPE_CHECKING:
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.plan.cases import Case

_WARM_STEPS, _STEPS = 3, 10  # the script's


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, spread(args, ("-m", "--models")))


@click.command(cls=_Command, context_settings={"ignore_unknown_options": True})
@click.argument("extra_args", nargs=-1, type=click.UNPROCESSED, metavar="[MODEL OPTION]...")
@click.option(
    "-m",
    "--models",
    multiple=True,
    metavar="NAME...",
    help="Built-in ones, timm:NAME, hf:NAME or Python files.  [default: all]",
)
@click.option("-t", "--tests", default="eval", metavar="eval,train", show_default=True)
@click.option("-d", "--devices", metavar="cpu,cuda", help="The environments, unless -e names them.")
@click.option("-b", "--bs", type=click.IntRange(1), metavar="N", help="The batch size.")
@click.option("--jit", is_flag=True, help="Run in TorchScript, and compare with eager.")
@click.option("-o", "--output", default="tb-output.json", metavar="FILE", show_default=True)
@options.environment_options
@options.variant_options
@options.measuring_options
def sweep(extra_args: tuple[str, ...], **flags: Any) -> None:
    """Run models one by one, and write the records of TorchBench's run_sweep.py.

    \b
    Example:
      torchrig sweep -m resnet18 bert -t eval,train -d cpu --precision bf16
    """
    from torchrig.cli.sweep_log import SweepLog
    from torchrig.plan.planning import FixedTiming
    from torchrig.plan.suites import Suite
    from torchrig.plan.sweep import model_options, sweep_cases

    tests = chosen(flags["tests"], "test", ("eval", "train"))
    by_device = not flags["specs"] and not flags["across"]
    specs = _specs(flags)
    log = SweepLog(flags["output"], extra_args, by_device, aside=flags["format_"] != "terminal")
    by_suite = _models(flags, specs)
    models = [model for each in by_suite.values() for model in each]
    values = model_options(extra_args, models, lambda text: say(visible(text)))
    if flags["jit"] and values.setdefault("mode", "script") == "compile":
        raise InputError("--jit can't be used with a compiling option. Try --across mode=.")
    values |= {"batch": flags["bs"]} if flags["bs"] else {}
    if by_device or (len(specs) == 1 and not flags["across"]):
        flags["rounds"] = flags["rounds"] or 1
    flags |= {"keywords": None, "ids": (), "tags": ()}
    suites = [Suite(k, tuple(sweep_cases(v, tests, values))) for k, v in by_suite.items()]
    measure(
        suites, flags, specs, _STEPS, log.write, FixedTiming(warm_calls=_WARM_STEPS), log.announce
    )


def _specs(flags: Flags) -> "list[EnvironmentSpec]":
    from torchrig.environments.targets import TARGETS

    if flags["devices"] is None:
        return options.specs_from(flags)
    devices = chosen(flags["devices"], "device", TARGETS)
    flags["specs"] = flags["specs"] or tuple(devices)
    specs = options.specs_from(flags)
    if {spec.target for spec in specs} != set(devices):
        raise InputError(f"-d {flags['devices']} contradicts the targets of -e. Leave out -d.")
    return specs


def _models(flags: Flags, specs: "Sequence[EnvironmentSpec]") -> "dict[str, list[Case]]":
    """By the suite that `run` would find them in."""
    from torchrig.catalog.models import HUBS, MODELS
    from torchrig.cli.suites import is_python, suites_from
    from torchrig.plan import suites
    from torchrig.plan.sweep import model_named

    names = [name for text in flags["models"] for name in words(text)]
    if flags["models"] and not names:
        raise InputError("-m needs the name of a model.")
    own = suites_from(list(filter(is_python, names)), flags, specs)
    by_suite: dict[str, list[Case]] = {}
    for name in names or [each.name for each in MODELS]:
        if not is_python(name):
            suite = name if name.startswith(HUBS) else suites.MODELS
            by_suite.setdefault(suite, []).append(model_named(name))
    return by_suite | {str(suite.name): list(suite.cases) for suite in own}


COMMANDS = [sweep]
