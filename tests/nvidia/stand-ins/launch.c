// The driver's modules. A launch runs the program's real kernel source, one thread after another.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "world.h"

// cuda.c has these.
bool standin_is_current(CUstream stream);
bool standin_has_rested(void);
void standin_read_and_write(void *start, size_t bytes);

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
#define KERNEL static void
#define INLINE static inline
#define UNROLLED
#undef __align__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define atomicAdd(place, value) (*(place) += (value))
#define atomicOr(place, value) (*(place) |= (value))
#define atomicMax(place, value) (*(place) = *(place) > (value) ? *(place) : (value))
#include "../../../gpu/src/kernels.cu"

enum { MOST_PARAMETERS = 8 };
typedef void Kernel(u64, u64, u64, u64, u64, u64, u64, u64);

struct CUfunc_st {
    const char *name;
    void *kernel;
    int parameters, gpu;
};

#define LISTED(kernel) {#kernel, kernel, 0, 0}
static struct CUfunc_st kernels[] = {
    LISTED(fill_operand),     LISTED(checksum),   LISTED(flip),
    LISTED(compare_mirrored), LISTED(fill_words), LISTED(check_and_spoil_words), LISTED(idle),
    LISTED(fill_pattern),     LISTED(check_and_replace_pattern),
};

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (standin_gpu() < 0) return CUDA_ERROR_INVALID_CONTEXT;
    // 8.0 is the PTX of CUDA 12.0, the oldest driver that the program claims.
    if (!strstr(image, "\n.version 8.0\n")) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    *module = (CUmodule)strdup(image);
    return CUDA_SUCCESS;
}

// The parameters are counted in the PTX, as the real driver does.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    char text[128];
    snprintf(text, sizeof text, ".entry %s(", name);
    for (CUfunction each = kernels; each < kernels + sizeof kernels / sizeof *kernels; each++) {
        if (strcmp(each->name, name) || !strstr((char *)module, text)) continue;
        for (each->parameters = 0;; each->parameters++) {
            snprintf(text, sizeof text, ".param .u64 %s_param_%d", name, each->parameters);
            if (!strstr((char *)module, text)) break;
        }
        each->gpu = standin_gpu();
        *function = memcpy(malloc(sizeof *each), each, sizeof *each);
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

typedef struct {
    Kernel *kernel;
    unsigned blocks, threads;
    u64 values[MOST_PARAMETERS];
} Launch;

static bool run(void *argument) {
    Launch *own = argument;
    u64 *values = own->values;
    if (own->kernel == (void *)check_and_replace_pattern) {
        if (has_fault("blind-check", standin_gpu())) return true;
        standin_read_and_write((void *)values[0], values[1] * sizeof(Pair));
    }
    if (own->kernel == (void *)checksum && has_fault("wrong-after-rest", standin_gpu()) && standin_has_rested())
        *(char *)values[0] ^= 1;
    gridDim.x = own->blocks, blockDim.x = own->threads;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            own->kernel(values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7]);
    }
    return true;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                        void **parameters, void **extra) {
    if (standin_gpu() < 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (function->gpu != standin_gpu() || !standin_is_current(stream)) return CUDA_ERROR_INVALID_HANDLE;
    bool is_a_line = grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1;
    if (!is_a_line || !grid_x || !block_x || block_x > 1024 || shared_bytes || extra) return CUDA_ERROR_INVALID_VALUE;
    Launch own = {function->kernel, grid_x, block_x, {0}};
    for (int at = 0; at < function->parameters; at++) own.values[at] = *(u64 *)parameters[at];
    if (own.kernel != (void *)idle && !standin_is_on_device((void *)own.values[0], 0)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    standin_enqueue(stream, run, &own, sizeof own);
    return CUDA_SUCCESS;
}
