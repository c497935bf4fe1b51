// libcuda.so.1, as far as torch, Triton and torchrig call it. Its error codes are the runtime's.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "machine.h"

static int anything; // what a handle points to

static int succeed(void) { return cudaSuccess; }

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *result) {
    *function = dlsym(RTLD_DEFAULT, name) ?: (void *)succeed;
    if (result) *result = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

int cuInit(unsigned flags) { return start_driver(); }
int cuDriverGetVersion(int *version) { return cudaDriverGetVersion(version); }
int cuCtxGetDevice(int *ordinal) { return cudaGetDevice(ordinal); }

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return start_driver();
}

int cuDeviceGetAttribute(int *value, int which, int ordinal) {
    return cudaDeviceGetAttribute(value, which, ordinal);
}

// The first version gives a slice the UUID of its GPU.
int cuDeviceGetUuid(char *bytes, int ordinal) {
    Device found[MOST_DEVICES];
    visible_devices(found);
    uuid_bytes((Device){found[ordinal].gpu, 0}, bytes);
    return cudaSuccess;
}

int cuDeviceGetUuid_v2(char *bytes, int ordinal) {
    Device found[MOST_DEVICES];
    visible_devices(found);
    uuid_bytes(found[ordinal], bytes);
    return cudaSuccess;
}

int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active) {
    *flags = 0;
    *active = has_context(ordinal);
    return cudaSuccess;
}

static int give_handle(void **handle) {
    *handle = &anything;
    return cudaSuccess;
}

int cuCtxGetCurrent(void **context) { return give_handle(context); }
int cuModuleLoad(void **module) { return give_handle(module); }
int cuModuleLoadData(void **module) { return give_handle(module); }
int cuModuleGetFunction(void **kernel) { return give_handle(kernel); }

int cuFuncGetAttribute(int *value, int which) {
    const int most_threads = 0;
    *value = which == most_threads ? 1024 : 0;
    return cudaSuccess;
}

// Triton asks for the address that a pointer has on the device.
int cuPointerGetAttribute(void **on_device, int which, void *address) {
    *on_device = address;
    return cudaSuccess;
}
