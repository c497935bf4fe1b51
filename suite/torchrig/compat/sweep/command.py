"""The script's options as a run, with its log and file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from torchrig.catalog.models import HUBS, MODELS
from torchrig.commands.lists import chosen, words
from torchrig.commands.measuring import measure
from torchrig.commands.options import RunOptions
from torchrig.commands.output import note
from torchrig.commands.suites import is_python, suites_from
from torchrig.compat.near_misses import refuse_near_miss
from torchrig.compat.sweep.log import SweepLog
from torchrig.compat.sweep.plan import model_named, model_options, sweep_cases
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS
from torchrig.errors import InputError
from torchrig.plan.cases import Case
from torchrig.plan.planning import FixedTiming
from torchrig.plan.suites import MODELS as MODELS_SUITE
from torchrig.plan.suites import Suite

_WARM_STEPS, _STEPS = 3, 10  # the script's


@dataclass(frozen=True, kw_only=True)
class SweepOptions(RunOptions):
    extra_args: tuple[str, ...]
    models: tuple[str, ...]
    tests: str
    devices: str | None
    bs: int | None
    jit: bool
    output: str


def run(options: SweepOptions, our_flags: Sequence[str]) -> None:
    tests = chosen(options.tests, "test", ("eval", "train"))
    by_device = not options.specs and not options.across
    devices = [] if options.devices is None else chosen(options.devices, "device", TARGETS)
    options = replace(options, specs=options.specs or tuple(devices))
    specs = options.resolved()
    if devices and {spec.target for spec in specs} != set(devices):
        raise InputError(f"-d {options.devices} contradicts the targets of -e. Leave out -d.")
    log = SweepLog(options.output, options.extra_args, by_device, options.format_ != "terminal")
    by_suite = _models(options, specs)
    models = [model for each in by_suite.values() for model in each]
    values = model_options(options.extra_args, models, partial(_ignore, our_flags))
    if options.jit and values.setdefault("mode", "script") in ("compile", "export"):
        raise InputError("--jit can't be used with a compiling option. Try --across mode=.")
    values |= {"batch": options.bs} if options.bs else {}
    if by_device or (len(specs) == 1 and not options.across):
        options = replace(options, rounds=options.rounds or 1)
    measure(
        [Suite(name, tuple(sweep_cases(each, tests, values))) for name, each in by_suite.items()],
        specs,
        options,
        single_steps=_STEPS,
        fixed_timing=FixedTiming(warm_calls=_WARM_STEPS),
        before_report=log.write,
        announce=log.announce,
    )


def _ignore(our_flags: Sequence[str], flag: str, value: str | None) -> None:
    refuse_near_miss(flag, value, our_flags)
    note(f"Warning: no model has the option {flag}, so it is ignored.")


def _models(options: SweepOptions, specs: Sequence[EnvironmentSpec]) -> dict[str, list[Case]]:
    """By the suite that `run` would find them in."""
    names = [name for text in options.models for name in words(text)]
    if options.models and not names:
        raise InputError("-m needs the name of a model.")
    own = suites_from(list(filter(is_python, names)), options, specs)
    by_suite: dict[str, list[Case]] = {}
    for name in names or [each.name for each in MODELS]:
        if not is_python(name):
            suite = name if name.startswith(HUBS) else MODELS_SUITE
            by_suite.setdefault(suite, []).append(model_named(name))
    return by_suite | {str(suite.name): list(suite.cases) for suite in own}
