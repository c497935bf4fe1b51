"""The models of TorchBench's run_sweep.py, and its `extra_args`, as cases."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from torchrig.catalog.models import HUBS, MODELS, absent_model, hub_model
from torchrig.errors import InputError, unknown
from torchrig.plan.cases import Case, Value, default_case
from torchrig.yamlfiles import read_scalar

_CHOICES: dict[str, dict[str, dict[str, Value]]] = {
    "precision": {
        "fp32": {},
        "fp64": {"dtype": "float64"},
        "fp16": {"dtype": "float16"},
        "bf16": {"dtype": "bfloat16"},
        "amp": {"autocast": "float16"},
        "amp_fp16": {"autocast": "float16"},
        "amp_bf16": {"autocast": "bfloat16"},
    },
    "fp16": {"no": {}, "half": {"dtype": "float16"}, "amp": {"autocast": "float16"}},
    "torchdynamo": {"inductor": {"mode": "compile"}},
    "backend": {"torchscript": {"mode": "script"}, "torchscript_trace": {"mode": "trace"}},
}


def model_named(name: str) -> Case:
    if name.startswith(HUBS):
        return default_case(hub_model(name))
    known = {each.name: each for each in MODELS}
    found = known.get(name.lower()) or absent_model(name, str(unknown("model", name, known)))
    return default_case(found)


def model_options(
    words: Sequence[str], models: Sequence[Case], ignore: Callable[[str, str | None], None]
) -> dict[str, Value]:
    """TorchBench's options, and `--NAME VALUE` for any parameter or axis."""
    values: dict[str, Value] = {}
    for flag, text in _options(words):
        name = flag.removeprefix("--").replace("-", "_")
        if name == "channels_last" and text is None:
            values["layout"] = name
        elif name in _CHOICES:
            if (text or "").lower() not in _CHOICES[name]:
                raise unknown(f"value of {flag}", text or "", _CHOICES[name])
            values |= _CHOICES[name][(text or "").lower()]
        elif text is not None and any(model.has(name) for model in models):
            values[name] = read_scalar(text)
        else:
            ignore(flag, text)
    return values


def sweep_cases(
    models: Sequence[Case], tests: Sequence[str], values: Mapping[str, Value]
) -> list[Case]:
    cases = (
        model.with_values({k: v for k, v in {**values, "pass": test}.items() if model.has(k)})
        for model in models
        for test in tests
    )
    return list({case.id: case for case in cases}.values())


def _options(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    waiting = list(reversed(words))
    while waiting:
        flag, equals, text = waiting.pop().partition("=")
        if not flag.startswith("-"):
            raise InputError(f"'{flag}' follows no option. Models go after -m.")
        follows = not equals and waiting and not waiting[-1].startswith("--")
        yield flag, waiting.pop() if follows else text if equals else None
