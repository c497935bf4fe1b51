// What the stand-in's four interfaces share: the machine's GPUs, and this process's use of them.
#pragma once
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#define MOST_DEVICES 16
#define UUID_TEXT 48

// A whole GPU, or with a `slice` from 1 upwards, one of its MIG slices.
typedef struct {
    int gpu, slice;
} Device;

long setting(const char *name, long otherwise);
int gpu_count(void);
int slice_count(void); // of each GPU, or -1 where MIG is off
int capability(void);  // 80 is 8.0
size_t memory_size(void);
bool has_fault(const char *name);
void uuid_bytes(Device device, char *bytes);
void uuid_text(Device device, char *text);
int visible_devices(Device *found);

cudaError_t start_driver(void);
cudaError_t start_context(int ordinal);
bool has_context(int ordinal);
bool take_memory(int ordinal, long bytes);
// The live processes that have a context on it, and the bytes that they hold.
int users_of(Device device, size_t *bytes);

// A GPU has one queue. A kernel computes nothing, and only keeps that queue busy for a time.
int64_t now_ns(void);
int64_t queue_end_ns(void);
cudaError_t launch(int64_t ns);
#define SHORT_KERNEL_NS 500
