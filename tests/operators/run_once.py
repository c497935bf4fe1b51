"""In a torch environment: run each case on standard input, and print what it did."""

import json
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from torchrig.worker import fingerprints
from torchrig.worker.recording.structure import output_leaves
from torchrig.workloads import operators
from torchrig.workloads.interface import Request, Unsupported


class Dispatches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, _types, args=(), kwargs=None):
        self.names.append(str(func))
        return func(*args, **(kwargs or {}))


def tensors(inputs):
    for each in inputs:
        yield from each.parameters() if isinstance(each, torch.nn.Module) else [each]


def summary(tensor):
    values = tensor.dequantize() if tensor.is_quantized else tensor.detach()
    rms = values.to(torch.complex128).abs().square().mean().sqrt()
    return {"shape": list(tensor.shape), "rms": float(rms)}


def observe(case):
    torch.manual_seed(0)
    step = operators.build(Request(**case, device=torch.device("cpu")))
    before, outputs = fingerprints.input_hash(step.inputs), step.call()
    parts = output_leaves(outputs).values()
    leaves = [torch.as_tensor(e) for e in parts if isinstance(e, torch.Tensor | int | float)]
    found = {"outputs": list(map(summary, leaves)), "finite": fingerprints.is_finite(outputs)}
    if case["axes"]["pass"] != "forward":
        with Dispatches() as dispatches:
            step.call()
        found["dispatched"] = dispatches.names
        found["tracked"] = sum(each.requires_grad for each in tensors(step.inputs))
        found["kept"] = any(each.grad is not None for each in tensors(step.inputs))
    step.call()
    return {**found, "steady": bool(before) and fingerprints.input_hash(step.inputs) == before}


if __name__ == "__main__":
    torch.set_num_threads(1)
    observed = {}
    for name, case in json.load(sys.stdin).items():
        try:
            observed[name] = observe(case)
        except Unsupported as error:
            observed[name] = {"error": str(error)}
        except Exception as error:
            observed[name] = {"error": repr(error)}
    json.dump(observed, sys.stdout)
