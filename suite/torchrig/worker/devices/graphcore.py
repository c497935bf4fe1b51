"""Graphcore IPUs, through PopTorch: a case is compiled whole, and called with CPU tensors."""

from __future__ import annotations

import os
import re
import shutil
import sys
from time import perf_counter_ns
from typing import Any

import torch

from torchrig.worker.devices.codelets import make_room_for_codelets
from torchrig.worker.devices.cpu import Cpu
from torchrig.workloads import programs
from torchrig.workloads.interface import Request, Step, Unsupported
from torchrig.workloads.passes import loss_alone

_TARGET_VERSION = 2  # of the IPU that is compiled for where there is none


class Graphcore(Cpu):
    block_ns = 10_000_000  # every call is a round trip to the device
    pinned = False  # Poplar has threads of its own
    rebuilds = False  # it would compile again

    def __init__(self, options: dict[str, Any]) -> None:
        make_room_for_codelets()
        try:
            import poptorch
        except (ImportError, AssertionError) as error:  # it asserts the version of torch
            raise Unsupported(f"PopTorch does not import ({error}). Enable the SDK") from error
        super().__init__(options)
        self._poptorch = poptorch
        self._stages = _stages(options)
        self._executor: Any = None
        self._compile_ns = 0

    @staticmethod
    def launcher(options: dict[str, Any]) -> list[str]:
        return [
            *("poprun", f"--num-instances={options['instances']}"),
            *(f"--num-replicas={options['replicas']}", f"--ipus-per-replica={_stages(options)}"),
            sys.executable,
        ]

    @staticmethod
    def for_recording(options: dict[str, Any]) -> dict[str, Any]:
        """A profile must stay that of the timed steps."""
        replicas = options["replicas"] // options["instances"]
        return {**options, "instances": 1, "replicas": replicas, "profile": None}

    def _rank(self) -> int:
        import popdist

        if not popdist.isPopdistEnvSet():  # the probe runs alone
            return 0
        popdist.init()
        return int(popdist.getInstanceIndex())

    def build(self, request: Request) -> Step:
        program = programs.build(request, self._poptorch.identity_loss)
        iterations = self.options["device_iterations"]
        if not program.training and iterations < self._stages:
            raise Unsupported(f"{self._stages} stages need as many device_iterations")
        for ipu, name in enumerate(self.options["pipeline_splits"], start=1):
            self._poptorch.BeginBlock(program.layer(name), ipu_id=ipu)
        accumulation = 2 * self._stages - 1 if program.training else 1  # the least that fills it
        repeats = self.options["replicas"] // self.options["instances"] * iterations * accumulation
        executor = self._executor = self._wrap(program, self._options(request, accumulation))
        batch = [torch.cat([each] * repeats) for each in program.inputs]
        started = perf_counter_ns()
        executor.compile(*batch)
        self._compile_ns = perf_counter_ns() - started
        synthetic = self.options["synthetic_data"]

        def call() -> Any:
            output = executor(*batch)
            return None if synthetic else programs.first_micro_batch(output)

        return Step(
            call,
            program.fixed,
            program.work,
            repeats=repeats,
            partial=synthetic or program.training,  # gradients stay on the device
            streamed=not synthetic,
            state={},
            select_outputs=loss_alone if program.training and not synthetic else None,
        )

    def _wrap(self, program: programs.Program, options: Any) -> Any:
        if not program.training:
            return self._poptorch.inferenceModel(program.module, options)
        # With a rate of 0 the update does all its arithmetic, and every step sees the same weights.
        optimizer = self._poptorch.optim.SGD(program.module.parameters(), lr=0.0)
        return self._poptorch.trainingModel(program.module, options, optimizer)

    def _options(self, request: Request, accumulation: int) -> Any:
        """What a variable could also set is set either way, so that the record is true."""
        ours = self.options
        if ours["instances"] > 1:
            import popdist.poptorch

            options = popdist.poptorch.Options(ipus_per_replica=self._stages)
        else:
            options = self._poptorch.Options()
            options.replicationFactor(ours["replicas"])
        options.deviceIterations(ours["device_iterations"])
        options.Training.gradientAccumulation(accumulation)
        options.Precision.setPartialsType(torch.float16 if ours["half_partial"] else torch.float32)
        options.enableSyntheticData(ours["synthetic_data"])
        options.showCompilationProgressBar(False)
        options.randomSeed(0)
        options.useIpuModel(ours["ipu_model"])
        if ours["compile_only"]:
            options.useOfflineIpuTarget(_TARGET_VERSION)
        if self._stages > 1:
            stages = self._poptorch.AutoStage.SameAsIpu
            options.setExecutionStrategy(self._poptorch.PipelinedExecution(stages))
        if ours["profile"] and self.rank == 0:
            parts = (re.sub(r"[^\w.,=-]+", "_", part).strip("_.") for part in request.name)
            options.enableProfiling(os.path.join(ours["profile"], *parts))
        # The compiler writes the profile, so it must run. Otherwise later rounds only load.
        cache = None if ours["profile"] else ours["executable_cache"] or request.cache
        options.enableExecutableCaching(cache)
        return options

    def latency(self, call_ns: int) -> list[float]:
        return [seconds * 1e9 for seconds in self._executor.getLatency()]

    def costs(self, step: Step, call_ns: float) -> dict[str, float]:
        return {"compile": self._compile_ns}

    def release(self) -> None:
        if self._executor is not None:
            self._executor.destroy()

    def exclusive(self) -> bool:
        return True

    def count(self) -> int:
        return int(self.options["replicas"] * self._stages)

    def dtypes(self) -> list[str]:
        return ["float16"] if self.options["half_partial"] else []

    def settings(self) -> dict[str, Any]:
        return {"poptorch": str(self._poptorch.__version__), "ipus": self.count()}

    def hardware(self) -> dict[str, Any]:
        if self.options["ipu_model"] or self.options["compile_only"]:
            return {}
        ipus = self.count() // self.options["instances"]
        if not self._poptorch.ipuHardwareIsAvailable(ipus):
            raise Unsupported(f"PopTorch finds no device of {ipus} IPU" + "s" * (ipus > 1))
        if self.options["instances"] > 1 and not shutil.which("poprun"):
            raise Unsupported("several instances need poprun, which is not on the PATH")
        return {"ipu_version": self._poptorch.ipuHardwareVersion()}

    def warnings(self) -> list[str]:
        texts = {
            "ipu_model": "Simulated: the IPU model ran on the CPU, so these are not IPU times.",
            "profile": "Profiling slows the IPU. Measure again without it for its real times.",
            "synthetic_data": "Synthetic data: no input or output was moved, or checked.",
        }
        return [text for name, text in texts.items() if self.options[name]]


def _stages(options: dict[str, Any]) -> int:
    return len(options["pipeline_splits"]) + 1
