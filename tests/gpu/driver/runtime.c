// CUDA's runtime: devices, errors, memory, launches, events and graphs.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

#define PAGE 4096
#define OLDEST_CAPABILITY 75 // that torch's build for CUDA 13 has kernels for
#define CYCLES_A_NS 2

struct CUevent_st {
    int64_t reached_ns;
};
struct CUgraph_st {
    size_t nodes;
    int64_t ns;
};

static __thread int current;
static __thread cudaError_t last_error;
static cudaError_t sticky_error; // every later call of this process gets it
static int64_t busy_until_ns[MOST_DEVICES];
static enum cudaStreamCaptureStatus capture;
static struct CUgraph_st captured;
static const void *sleep_kernel, *assert_kernel;

// Errors

static cudaError_t noted(cudaError_t error) { return error ? (last_error = error) : cudaSuccess; }

static cudaError_t usable(void) {
    if (sticky_error) return noted(sticky_error);
    return has_context(current) ? cudaSuccess : noted(start_context(current));
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

// Devices

cudaError_t cudaDriverGetVersion(int *version) {
    *version = setting("STAND_IN_CUDA", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    Device found[MOST_DEVICES];
    *count = start_driver() ? 0 : visible_devices(found);
    return noted(start_driver());
}

cudaError_t cudaGetDevice(int *ordinal) {
    *ordinal = current;
    return noted(start_driver());
}

cudaError_t cudaSetDevice(int ordinal) {
    cudaError_t error = noted(start_context(ordinal));
    if (!error) current = ordinal;
    return error;
}

static struct cudaDeviceProp properties(void) {
    return (struct cudaDeviceProp){
        .name = "Stand-in GPU",
        .major = capability() / 10,
        .minor = capability() % 10,
        .totalGlobalMem = memory_size(),
        .l2CacheSize = 40 << 20,
        .multiProcessorCount = 108,
        .warpSize = 32,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = 2048,
        .maxBlocksPerMultiProcessor = 32,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT32_MAX, 65535, 65535},
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .sharedMemPerBlock = 48 << 10,
        .sharedMemPerBlockOptin = 163 << 10,
        .sharedMemPerMultiprocessor = 164 << 10,
    };
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *found, int ordinal) {
    *found = properties();
    return noted(start_driver());
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int ordinal) {
    struct cudaDeviceProp all = properties();
    switch (which) {
    case cudaDevAttrComputeCapabilityMajor: *value = all.major; break;
    case cudaDevAttrComputeCapabilityMinor: *value = all.minor; break;
    case cudaDevAttrMultiProcessorCount: *value = all.multiProcessorCount; break;
    case cudaDevAttrWarpSize: *value = all.warpSize; break;
    case cudaDevAttrMaxGridDimX: *value = all.maxGridSize[0]; break;
    case cudaDevAttrMaxRegistersPerBlock: *value = all.regsPerBlock; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = all.maxThreadsPerMultiProcessor; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = all.sharedMemPerBlock; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = all.sharedMemPerBlockOptin; break;
    default: *value = all.maxThreadsPerBlock; // as good as any for limits and clock rates
    }
    return cudaSuccess;
}

// Memory is the host's. A page that is never written costs nothing.

static void *mapped(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    size_t *header = mmap(NULL, PAGE + bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    *header = bytes;
    return (char *)header + PAGE;
}

static size_t unmapped(void *address) {
    size_t *header = (size_t *)((char *)address - PAGE), bytes = *header;
    munmap(header, PAGE + bytes);
    return bytes;
}

cudaError_t cudaMalloc(void **address, size_t bytes) {
    if (usable()) return usable();
    if (!take_memory(current, bytes)) return noted(cudaErrorMemoryAllocation);
    *address = mapped(bytes);
    return cudaSuccess;
}

cudaError_t cudaFree(void *address) {
    if (address) take_memory(current, -(long)unmapped(address));
    return usable();
}

cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned flags) {
    *address = mapped(bytes);
    return usable();
}

cudaError_t cudaMemGetInfo(size_t *spare, size_t *total) {
    *spare = *total = memory_size();
    return usable();
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *found, const void *address) {
    *found = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    return cudaSuccess;
}

// Only copies to and from the host move data, so that a step stays cheap at any size.
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (!capture && kind != cudaMemcpyDeviceToDevice) memmove(to, from, bytes);
    return launch(SHORT_KERNEL_NS);
}

// Small ones are counters, which torch reads back as sizes.
cudaError_t cudaMemsetAsync(void *address, int byte, size_t bytes, cudaStream_t stream) {
    if (!capture && bytes < PAGE) memset(address, byte, bytes);
    return launch(SHORT_KERNEL_NS);
}

// Launches

int64_t queue_end_ns(void) {
    int64_t now = now_ns();
    return busy_until_ns[current] > now ? busy_until_ns[current] : now;
}

cudaError_t launch(int64_t ns) {
    if (usable()) return usable();
    if (capture == cudaStreamCaptureStatusInvalidated)
        return noted(cudaErrorStreamCaptureInvalidated);
    if (capture) {
        captured.nodes++;
        captured.ns += ns;
    } else {
        busy_until_ns[current] = queue_end_ns() + ns;
    }
    return cudaSuccess;
}

// Loading torch registers every kernel. Two are known by name: those of torch.cuda._sleep and
// torch._assert_async, with which tests take time and raise a sticky error as on a real GPU.
void __cudaRegisterFunction(void **module, const char *kernel, char *code, const char *name) {
    if (strstr(name, "spin_kernel")) sleep_kernel = kernel;
    if (strstr(name, "_assert_async_cuda_kernelIb")) assert_kernel = kernel; // for bool
}

cudaError_t __cudaGetKernel(const void **handle, const void *kernel) {
    *handle = kernel;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream) {
    if (capability() < OLDEST_CAPABILITY) return noted(cudaErrorNoKernelImageForDevice);
    cudaError_t error = launch(kernel == sleep_kernel ? *(int64_t *)arguments[0] / CYCLES_A_NS
                                                      : SHORT_KERNEL_NS);
    if (kernel == assert_kernel && !**(bool **)arguments[0]) sticky_error = cudaErrorAssert;
    return error;
}

__typeof__(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *found, const void *kernel) {
    *found = (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024, .numRegs = 32};
    found->ptxVersion = found->binaryVersion = capability();
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
    *blocks = 2;
    return cudaSuccess;
}

// Waiting, which is where a fault of the GPU shows

static cudaError_t wait_until(int64_t ns) {
    if (capture) {
        capture = cudaStreamCaptureStatusInvalidated;
        return noted(cudaErrorStreamCaptureUnsupported);
    }
    if (has_fault("gone")) sticky_error = cudaErrorLaunchFailure;
    if (has_fault("broken")) sticky_error = cudaErrorECCUncorrectable;
    for (int64_t left; (left = ns - now_ns()) > 0;)
        if (left > 1000000) usleep(left / 2000); // the end is polled, since a sleep overruns
    return usable();
}

cudaError_t cudaDeviceSynchronize(void) { return wait_until(busy_until_ns[current]); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return cudaDeviceSynchronize(); }

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
    memmove(to, from, bytes);
    return wait_until(busy_until_ns[current]);
}

// A GPU's streams all share its one queue.

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -3;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    *stream = malloc(1);
    return usable();
}

// Events

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    *event = calloc(1, sizeof **event);
    return usable();
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    event->reached_ns = queue_end_ns();
    return usable();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return event->reached_ns > now_ns() ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_until(event->reached_ns); }

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    *ms = (end->reached_ns - start->reached_ns) / 1e6;
    return noted(cudaEventQuery(end));
}

// Graphs

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    capture = cudaStreamCaptureStatusActive;
    captured = (struct CUgraph_st){0};
    return usable();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status = capture;
    return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **dependencies,
                                     const cudaGraphEdgeData **edges, size_t *count) {
    if (id) *id = 1;
    if (graph) *graph = &captured;
    if (count) *count = 0;
    return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    bool spoilt = capture == cudaStreamCaptureStatusInvalidated;
    capture = cudaStreamCaptureStatusNone;
    *graph = spoilt ? NULL : memcpy(malloc(sizeof captured), &captured, sizeof captured);
    return spoilt ? noted(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
    *count = graph->nodes;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long flags) {
    *executable = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return launch(((cudaGraph_t)executable)->ns);
}
