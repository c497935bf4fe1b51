// The machine, as the variables STAND_IN_* and the folder STAND_IN_STATE describe it.
#define _GNU_SOURCE
#include "machine.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static pid_t owner;
static Device devices[MOST_DEVICES];
static int device_count;
// A context is a locked file, whose size is the memory that it holds. Its lock dies with it.
static int contexts[MOST_DEVICES];

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

int gpu_count(void) { return setting("STAND_IN_GPUS", 1); }
int slice_count(void) { return setting("STAND_IN_MIG_SLICES", -1); }
int capability(void) { return setting("STAND_IN_CAPABILITY", 80); }
size_t memory_size(void) { return 16UL << 30; }

bool has_fault(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_STATE"), name);
    return access(path, F_OK) == 0;
}

void uuid_bytes(Device device, char *bytes) {
    memset(bytes, 0, 16);
    bytes[14] = device.gpu;
    bytes[15] = device.slice;
}

void uuid_text(Device device, char *text) {
    const char *kind = device.slice ? "MIG" : "GPU";
    sprintf(text, "%s-00000000-0000-0000-0000-00000000%02x%02x", kind, device.gpu, device.slice);
}

static bool find_device(const char *name, Device *found) {
    char uuid[UUID_TEXT], index[16];
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        sprintf(index, "%d", gpu);
        for (int slice = 0; slice == 0 || slice <= slice_count(); slice++) {
            uuid_text(*found = (Device){gpu, slice}, uuid);
            if (!strcmp(name, uuid) || !strcmp(name, index)) return true;
        }
    }
    return false;
}

// As in CUDA, the list ends at the first name that is wrong, and a process gets one slice at most.
int visible_devices(Device *found) {
    int count = 0;
    if (getenv("CUDA_VISIBLE_DEVICES")) {
        char *rest = strdupa(getenv("CUDA_VISIBLE_DEVICES")), *name;
        while ((name = strsep(&rest, ",")) && find_device(name, &found[count])) count++;
    } else {
        for (; count < gpu_count(); count++) found[count] = (Device){count, 0};
    }
    if (slice_count() < 0 || count == 0) return count;
    if (found[0].slice == 0) found[0].slice = 1;
    return slice_count() > 0;
}

cudaError_t start_driver(void) {
    if (owner) return owner == getpid() ? cudaSuccess : cudaErrorInitializationError; // a fork
    if (has_fault("mismatched")) return cudaErrorSystemDriverMismatch;
    if (setting("STAND_IN_CUDA", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    device_count = visible_devices(devices);
    if (has_fault("gone") || device_count == 0) return cudaErrorNoDevice;
    owner = getpid();
    return cudaSuccess;
}

bool has_context(int ordinal) { return owner == getpid() && contexts[ordinal]; }

cudaError_t start_context(int ordinal) {
    cudaError_t error = start_driver();
    if (error) return error;
    if (ordinal >= device_count) return cudaErrorInvalidDevice;
    if (contexts[ordinal]) return cudaSuccess;
    Device device = devices[ordinal];
    size_t bytes;
    if (setting("STAND_IN_EXCLUSIVE", 0) && users_of(device, &bytes))
        return cudaErrorDevicesUnavailable;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/context-%d-%d-XXXXXX", getenv("STAND_IN_STATE"), device.gpu,
             device.slice);
    contexts[ordinal] = mkostemp(path, O_CLOEXEC);
    return flock(contexts[ordinal], LOCK_EX) ? cudaErrorOperatingSystem : cudaSuccess;
}

int users_of(Device device, size_t *bytes) {
    char pattern[PATH_MAX];
    char slice = device.slice ? '0' + device.slice : '*';
    snprintf(pattern, sizeof pattern, "%s/context-%d-%c-*", getenv("STAND_IN_STATE"), device.gpu,
             slice);
    glob_t files = {0};
    glob(pattern, GLOB_NOSORT, NULL, &files);
    int users = 0;
    *bytes = 0;
    for (size_t each = 0; each < files.gl_pathc; each++) {
        int file = open(files.gl_pathv[each], O_RDONLY | O_CLOEXEC);
        struct stat status;
        if (flock(file, LOCK_SH | LOCK_NB) && !fstat(file, &status)) {
            users++;
            *bytes += status.st_size;
        }
        close(file);
    }
    globfree(&files);
    return users;
}

// Negative `bytes` give memory back.
bool take_memory(int ordinal, long bytes) {
    size_t taken;
    struct stat own;
    users_of(devices[ordinal], &taken);
    if (bytes > 0 && taken + bytes > memory_size()) return false;
    return !fstat(contexts[ordinal], &own) && !ftruncate(contexts[ordinal], own.st_size + bytes);
}

int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}
