// The answers that torch needs from cuBLAS and cuDNN. Their kernels are in the generated file.
#include <stdlib.h>

#include "machine.h"

typedef void *Unused;

int cublasCreate_v2(void **handle) { return !(*handle = malloc(1)); }
int cudnnCreate(void **handle) { return !(*handle = malloc(1)); }

int cublasLtMatmulAlgoGetHeuristic(Unused handle, Unused operation, Unused a, Unused b, Unused c,
                                   Unused d, Unused preference, int asked, Unused results,
                                   int *count) {
    *count = 1;
    return 0;
}

// cudnnConvolutionFwdAlgoPerf_t, and its like for the backward passes.
typedef struct {
    int algorithm, status;
    float ms;
    size_t workspace;
    int deterministic, math, reserved[3];
} Algorithm;

static int one_algorithm(Unused handle, Unused x, Unused w, Unused convolution, Unused y, int asked,
                         int *count, Algorithm *best) {
    const int without_tf32 = 3;
    *best = (Algorithm){.deterministic = 1, .math = without_tf32};
    *count = 1;
    return 0;
}

#define CHOOSES(name) __typeof__(one_algorithm) name __attribute__((alias("one_algorithm")))
CHOOSES(cudnnGetConvolutionForwardAlgorithm_v7);
CHOOSES(cudnnGetConvolutionBackwardDataAlgorithm_v7);
CHOOSES(cudnnGetConvolutionBackwardFilterAlgorithm_v7);

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(Unused handle, int mode, int operation,
                                                             Unused x, Unused z, Unused y,
                                                             Unused scale, Unused activation,
                                                             size_t *bytes) {
    return *bytes = 0;
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Unused handle, int mode, int operation,
                                                         Unused activation, Unused x,
                                                         size_t *bytes) {
    return *bytes = 0;
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Unused handle, int mode, int operation,
                                                      Unused x, Unused y, Unused dy, Unused dz,
                                                      Unused dx, Unused scale, Unused activation,
                                                      size_t *bytes) {
    return *bytes = 0;
}
