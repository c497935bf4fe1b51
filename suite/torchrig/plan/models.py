"""The `models` suite: a small model of every family, and behind a tag all the others."""

from collections.abc import Iterator
from dataclasses import replace

from torchrig.catalog.models import MODELS
from torchrig.plan.cases import Case, default_case

_BOTH, _EVAL = ("eval", "train"), ("eval",)
_USUAL = {
    **dict.fromkeys(("resnet18", "mobilenet_v3_small", "unet", "mlp", "dlrm"), _BOTH),
    **dict.fromkeys(("lstm", "lstm_cell", "bert", "gpt_prefill"), _BOTH),
    **dict.fromkeys(("convnext_tiny", "vit_b_32", "quantized_resnet18", "gpt_decode"), _EVAL),
    **dict.fromkeys(("ssdlite320_mobilenet_v3_large", "lraspp_mobilenet_v3_large"), _EVAL),
    **dict.fromkeys(("s3d", "raft_small"), _EVAL),
}
_UNTRAINABLE = ("gpt_decode",)


def model_cases() -> Iterator[Case]:
    for workload in MODELS:
        for pass_ in _EVAL if workload.name in _UNTRAINABLE else _BOTH:
            yield replace(
                default_case(workload).with_values({"pass": pass_}),
                tags=frozenset({workload.family, pass_}),
                optional=pass_ not in _USUAL.get(workload.name, ()),
            )
