import copy
import fcntl
import json
import os
import tempfile
from pathlib import Path

import torch

LATENCY = (0.001, 0.003, 0.002)  # min, max and mean: PopTorch's stamps are whole milliseconds
_NARROWED = {torch.bfloat16: torch.float32, torch.float64: torch.float32}
_losses = []


class Error(Exception):
    pass


def ipuHardwareIsAvailable(num_ipus=1):
    return num_ipus <= int(os.environ.get("DOUBLE_IPUS", "0")) and not _state("gone").exists()


def identity_loss(x, reduction):
    _losses.append({"sum": torch.sum, "mean": torch.mean, "none": lambda same: same}[reduction](x))
    return _losses[-1]


def _state(name):
    return Path(os.environ.get("DOUBLE_STATE", "/tmp"), name)


class PoplarExecutor:
    def __init__(self, model, options, optimizer):
        options.frozen = True
        self._options, self._optimizer = options.values, optimizer
        # Half precision is computed in float32, for which every torch has CPU kernels.
        self._model = copy.deepcopy(model).float() if optimizer is None else model
        self._signature = self._device = None
        self._called = False
        self._factor = (
            options.values["device_iterations"]
            * options.values["replication_factor"]
            * options.values["gradient_accumulation"]
        )

    def compile(self, *args):
        options = self._options
        # PopTorch compiles some codelets on first use, into its own package.
        with tempfile.NamedTemporaryFile(suffix=".gp", dir=os.path.dirname(__file__)):
            pass
        blocks = {
            name: module.double_ipu
            for name, module in self._model.named_modules()
            if hasattr(module, "double_ipu")
        }
        stages = len({0, *blocks.values()})
        ipus = stages * options["replication_factor"]
        if ipus & (ipus - 1) or ipus > 64:
            raise Error(f"The number of IPUs must be a power of 2, not {ipus}")
        if self._optimizer is None and options["device_iterations"] < stages:
            raise Error("deviceIterations must be at least the number of pipeline stages")
        if self._optimizer is not None and options["gradient_accumulation"] < 2 * stages - 1:
            raise Error("gradientAccumulation must be at least 2 * stages - 1")
        if options.get("ipus_per_replica", stages) != stages:
            raise Error("the model does not use the IPUs that poprun gave each replica")
        for each in args:
            if not isinstance(each, torch.Tensor) or each.device.type != "cpu":
                raise Error("inputs must be CPU tensors")
            if not each.dim() or len(each) % self._factor:
                raise Error(f"Invalid batch dimension: it must be a multiple of {self._factor}")
        if not (options["ipu_model"] or options["offline"]):
            self._attach(ipus)
        self._signature = [(each.shape, each.dtype) for each in args]
        for name, file in (("cache", "model.popef"), ("profile", "profile.pop")):
            if options[name]:
                Path(options[name]).mkdir(parents=True, exist_ok=True)
                Path(options[name], file).touch()
        inputs = [[list(each.shape), str(each.dtype)] for each in args]
        self._log("compile", blocks=blocks, inputs=inputs, train=self._model.training, **options)

    def _attach(self, ipus):
        if not ipuHardwareIsAvailable(ipus):
            raise Error(f"Failed to acquire {ipus} IPU(s)")
        self._device = _state(f"device-{os.environ.get('POPDIST_INSTANCE', '0')}").open("w")
        try:
            fcntl.flock(self._device, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error("Failed to acquire an IPU: it is in use") from None

    def __call__(self, *args):
        assert not self._options["offline"], "Trying to run a model on an offline device"
        if self._signature is None:
            self.compile(*args)
        if [(each.shape, each.dtype) for each in args] != self._signature:
            raise Error("the inputs are not those that the model was compiled for")
        args = [each.to(_NARROWED.get(each.dtype, each.dtype)) for each in args]
        if self._options["synthetic"]:
            args = [torch.randn(a.shape).to(a.dtype) if a.is_floating_point() else a for a in args]
        parts = zip(*(each.chunk(self._factor) for each in args))
        outputs = [self._run(part) for part in parts]
        self._called = True
        if self._optimizer is not None:  # the default output mode is Final
            outputs = outputs[-self._options["replication_factor"] :]
        return torch.cat(outputs)

    def _run(self, inputs):
        if self._optimizer is None:
            half = any(each.dtype == torch.float16 for each in inputs)
            with torch.no_grad():
                output = self._model(*[a.float() if a.is_floating_point() else a for a in inputs])
            return output.half() if half else output
        _losses.clear()
        output = self._model(*inputs)
        if len(_losses) != 1:
            raise Error("a training model must compute exactly one loss inside forward")
        self._optimizer.zero_grad()
        _losses[0].backward()
        self._optimizer.step()
        return output.detach()

    def getLatency(self):
        return LATENCY if self._called and not self._options["synthetic"] else (0.0, 0.0, 0.0)

    def destroy(self):
        if self._signature is not None:
            self._signature = None
            self._log("destroy")
            if self._device:
                self._device.close()

    def _log(self, event, **details):
        with _state("events.jsonl").open("a") as log:
            log.write(json.dumps({"event": event, **details}) + "\n")
