"""What the driver says of a GPU, through nvidia-ml-py. Any one reading may be unsupported."""

from __future__ import annotations

import ctypes
import time
import uuid
from contextlib import suppress
from typing import Any, Callable

# The other bits, such as idleness or clocks set by the user, don't slow a running kernel.
_THROTTLES = {
    0x4: "the power cap",
    0x8: "a hardware slowdown",
    0x20: "heat",
    0x40: "heat",
    0x80: "the power brake",
}
_NOT_THE_DRIVERS = (13, 18)  # NVML's errors for a missing function and a mismatch of versions
_ENERGY_SECONDS = 0.5  # several of the counter's updates, which come every 20 to 100 ms


class Monitor:
    def __init__(self, ordinal: int) -> None:
        self._trouble: str | None = None  # why nothing can be read
        self._outdated = False
        self._nvml: Any = None
        self._share: object = None  # our MIG slice, or the whole GPU
        self.uuid = ""  # as CUDA_VISIBLE_DEVICES names a whole GPU
        try:
            import pynvml
        except ImportError:
            self._trouble = "nvidia-ml-py is not installed in the environment"
            return
        try:
            pynvml.nvmlInit()
            whole, own = _uuids(ordinal)
            self._handle = self._share = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{whole}")
            if own != whole:
                self._share = pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{own}")
        except (pynvml.NVMLError, OSError) as error:
            self._trouble = f"NVML did not answer ({error})"
            if getattr(error, "value", None) in _NOT_THE_DRIVERS:
                self._trouble = (
                    "libnvidia-ml.so.1 is not that of the running driver. Restart the machine if "
                    "the driver was updated, or else take its folder out of LD_LIBRARY_PATH"
                )
        else:
            self._nvml, self.uuid = pynvml, f"GPU-{whole}" * (own == whole)

    def warning(self) -> str | None:
        if self._trouble:
            lost = "The GPU's clocks, throttling, other users and energy were not recorded"
            return f"{lost}: {self._trouble}."
        self.state()
        if self._outdated:
            return (
                "The GPU's other users were not recorded: the driver's NVML library is older than "
                "nvidia-ml-py expects. Update the driver, or install an older nvidia-ml-py."
            )
        return None

    def description(self) -> dict[str, Any]:
        if self._nvml is None:
            return {}
        driver = None
        with suppress(self._nvml.NVMLError):
            driver = self._nvml.nvmlSystemGetDriverVersion()
        milliwatts = self._get("EnforcedPowerLimit")
        ecc, mig = self._get("EccMode"), self._get("MigMode")  # each is (current, pending)
        return _known(
            driver=driver.decode() if isinstance(driver, bytes) else driver,
            max_sm_clock_mhz=self._get("MaxClockInfo", self._nvml.NVML_CLOCK_SM),
            max_memory_clock_mhz=self._get("MaxClockInfo", self._nvml.NVML_CLOCK_MEM),
            power_limit_watts=milliwatts and milliwatts / 1000,
            ecc=ecc and bool(ecc[0]),
            mig=mig and bool(mig[0]),
        )

    def state(self) -> dict[str, Any]:
        if self._nvml is None:
            return {}
        bits = self._get("CurrentClocksEventReasons")
        if bits is None:
            bits = self._get("CurrentClocksThrottleReasons")
        # Only counted: in a container their ids are the host's, or hidden.
        processes = self._get("ComputeRunningProcesses", of=self._share)
        return _known(
            sm_clock=self._get("ClockInfo", self._nvml.NVML_CLOCK_SM),
            throttled=None if bits is None else throttles(bits),
            processes=None if processes is None else len(processes),
        )

    def millijoules(self) -> int | None:
        found: int | None = self._get("TotalEnergyConsumption")
        return found

    def admits_one_process(self) -> bool:
        mode = self._get("ComputeMode")
        return mode is not None and mode == self._nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS

    def _get(self, what: str, *arguments: int, of: object = None) -> Any:
        if function := getattr(self._nvml, f"nvmlDeviceGet{what}", None):
            try:
                with suppress(self._nvml.NVMLError):
                    return function(self._handle if of is None else of, *arguments)
            except getattr(self._nvml, "NVMLLibraryMismatchError", ()):  # which is no NVMLError
                self._outdated = True
        return None


def throttles(bits: int) -> list[str]:
    return sorted({reason for bit, reason in _THROTTLES.items() if bits & bit})


def energy_of(
    work: Callable[[], object],
    millijoules: Callable[[], int | None],
    clock: Callable[[], float] = time.monotonic,
) -> float | None:
    """Joules for one `work`, which is repeated from one update of the counter to a later one.

    The counter is too coarse for the timed blocks, in which the arms take turns anyway.
    """

    def until_update(after: float) -> tuple[int, int | None]:
        done, last, deadline = 0, millijoules(), clock() + after
        while last is not None:
            late = clock() > deadline + _ENERGY_SECONDS
            work()
            done, now = done + 1, millijoules()
            if now != last and clock() >= deadline:
                return done, now
            last = None if late else now
        return done, None

    _, first = until_update(0)
    if first is None:
        return None
    done, last = until_update(_ENERGY_SECONDS)
    return (last - first) / 1000 / done if last is not None and last > first else None


def _uuids(ordinal: int) -> tuple[uuid.UUID, uuid.UUID]:
    """That of the whole GPU, and that of our MIG slice if we have one, or else the same again.

    NVML's own indices ignore CUDA_VISIBLE_DEVICES, and older torch doesn't give the UUID.
    """
    driver, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    whole, own = (ctypes.create_string_buffer(16) for _ in range(2))
    if (
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        or driver.cuDeviceGetUuid(whole, device)
        or getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)(own, device)  # from 11.4
    ):
        raise OSError("the driver gave no UUID")
    return uuid.UUID(bytes=whole.raw), uuid.UUID(bytes=own.raw)


def _known(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
