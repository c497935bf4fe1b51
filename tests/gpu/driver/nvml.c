// libnvidia-ml.so.1. A reading that is not here is one that the GPU does not support.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

enum { SUCCESS, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { GPU_IS_LOST = 15, VERSION_MISMATCH = 18 };
enum { CLOCK_MHZ = 1410, EXCLUSIVE_PROCESS = 3, WATTS = 300, MOST_SLICES = 7 };

int nvmlInitWithFlags(unsigned flags) {
    return has_fault("mismatched") ? VERSION_MISMATCH : SUCCESS;
}
int nvmlInit(void) { return nvmlInitWithFlags(0); }
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return SUCCESS; }

static int give(unsigned *answer, unsigned value) {
    *answer = value;
    return has_fault("gone") ? GPU_IS_LOST : SUCCESS;
}

int nvmlSystemGetCudaDriverVersion_v2(int *version) { return cudaDriverGetVersion(version); }
int nvmlSystemGetCudaDriverVersion(int *version) { return cudaDriverGetVersion(version); }

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    long major = setting("STAND_IN_CUDA", CUDART_VERSION) / 1000;
    snprintf(text, size, "%d.0", major >= 13 ? 580 : major == 12 ? 550 : 470);
    return SUCCESS;
}

// Handles

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = gpu_count();
    return SUCCESS;
}

static int give_handle(Device **handle, int gpu, int slice) {
    if (gpu >= gpu_count() || (slice && slice > slice_count())) return NOT_FOUND;
    *handle = malloc(sizeof **handle);
    **handle = (Device){gpu, slice};
    return has_fault("gone") ? GPU_IS_LOST : SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned gpu, Device **handle) {
    return give_handle(handle, gpu, 0);
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device *parent, unsigned index, Device **handle) {
    return give_handle(handle, parent->gpu, index + 1);
}

int nvmlDeviceGetHandleByUUID(const char *asked, Device **handle) {
    char uuid[UUID_TEXT];
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        for (int slice = 0; slice <= MOST_SLICES; slice++) {
            uuid_text((Device){gpu, slice}, uuid);
            if (!strcmp(asked, uuid)) return give_handle(handle, gpu, slice);
        }
    }
    return NOT_FOUND;
}

// torch looks for these when it starts to use NVML, and can do without their answers.
static int unsupported(void) { return NOT_SUPPORTED; }
#define UNSUPPORTED(name) int name(void) __attribute__((alias("unsupported")))
UNSUPPORTED(nvmlDeviceGetHandleByPciBusId_v2);
UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType);
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2);
UNSUPPORTED(nvmlDeviceGetComputeRunningProcesses);
UNSUPPORTED(nvmlDeviceGetGpuFabricInfoV);

// What a GPU is

int nvmlDeviceGetUUID(Device *device, char *text, unsigned size) {
    uuid_text(*device, text);
    return SUCCESS;
}

int nvmlDeviceGetName(Device *device, char *text, unsigned size) {
    snprintf(text, size, "Stand-in GPU");
    return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(Device *device, unsigned *major, unsigned *minor) {
    *major = capability() / 10;
    return give(minor, capability() % 10);
}

int nvmlDeviceGetMigMode(Device *device, unsigned *now, unsigned *pending) {
    return give(now, *pending = slice_count() >= 0);
}

int nvmlDeviceGetMaxMigDeviceCount(Device *device, unsigned *count) {
    return give(count, MOST_SLICES);
}

int nvmlDeviceGetComputeMode(Device *device, unsigned *mode) {
    return give(mode, setting("STAND_IN_EXCLUSIVE", 0) ? EXCLUSIVE_PROCESS : 0);
}

int nvmlDeviceGetMaxClockInfo(Device *device, int which, unsigned *mhz) {
    return give(mhz, CLOCK_MHZ);
}

// What it is doing

int nvmlDeviceGetClockInfo(Device *device, int which, unsigned *mhz) { return give(mhz, CLOCK_MHZ); }

int nvmlDeviceGetCurrentClocksEventReasons(Device *device, unsigned long long *bits) {
    *bits = setting("STAND_IN_THROTTLES", 0);
    return SUCCESS;
}

// The counter moves every 20 ms.
int nvmlDeviceGetTotalEnergyConsumption(Device *device, unsigned long long *millijoules) {
    *millijoules = now_ns() / 20000000 * 20 * WATTS;
    return SUCCESS;
}

// The records stay as the caller made them, since only their number matters.
int nvmlDeviceGetComputeRunningProcesses_v3(Device *device, unsigned *count, void *records) {
    size_t bytes;
    unsigned room = *count;
    *count = users_of(*device, &bytes);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}
