// The CUDA driver, less its kernels. It numbers the GPUs in the reverse of NVML's order.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "world.h"

typedef struct Work {
    struct Work *next;
    Step *step;
    _Alignas(16) char argument[];
} Work;

struct CUstream_st {
    Work *first, **end;
};

struct CUevent_st {
    CUstream stream;
    int pending;
    double at_ms;
};

typedef struct {
    char *start;
    size_t bytes;
    bool is_on_host;
} Allocation;

static int visible[MOST_GPUS], visible_count = -1, retained = -1;
static _Thread_local int current = -1;
static Allocation allocations[1024];
static size_t used_bytes;
static double clock_ms;

#define NEEDS_INIT if (visible_count < 0) return CUDA_ERROR_NOT_INITIALIZED
#define NEEDS_DEVICE(device) NEEDS_INIT; if (device < 0 || device >= visible_count) return CUDA_ERROR_INVALID_DEVICE
#define NEEDS_CONTEXT                                   \
    if (current < 0) return CUDA_ERROR_INVALID_CONTEXT; \
    if (has_developed("lost", current)) return CUDA_ERROR_UNKNOWN

int standin_gpu(void) { return current; }
void standin_spend(double milliseconds) { clock_ms += milliseconds; }

CUresult cuDriverGetVersion(int *version) {
    *version = setting("STANDIN_CUDA", 13000);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_UNKNOWN            ? "CUDA_ERROR_UNKNOWN"
            : error == CUDA_ERROR_SYSTEM_NOT_READY ? "CUDA_ERROR_SYSTEM_NOT_READY"
                                                   : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) {
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (has_fault("no-fabric-manager", 0)) return CUDA_ERROR_SYSTEM_NOT_READY;
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    int count = 0;
    for (int gpu = setting("STANDIN_GPUS", 4) - 1, ordinal = 0; gpu >= 0; gpu--, ordinal++) {
        char uuid[41];
        uuid_of(gpu, uuid);
        if (chosen && !(chosen[0] == 'G' ? strstr(chosen, uuid) : strchr(chosen, '0' + ordinal))) continue;
        if (!has_developed("lost", gpu) && !has_fault("unlisted", gpu)) visible[count++] = gpu;
    }
    if (count == 0) return CUDA_ERROR_NO_DEVICE;
    visible_count = count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    NEEDS_INIT;
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    NEEDS_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    NEEDS_DEVICE(device);
    char text[41], *digits = text + 4;
    uuid_of(visible[device], text);
    for (int at = 0; at < 16; at++, digits += 2) {
        digits += *digits == '-';
        sscanf(digits, "%2hhx", (unsigned char *)&uuid->bytes[at]);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    NEEDS_DEVICE(device);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = SM_COUNT; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: *value = 2; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = 0; return CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    NEEDS_DEVICE(device);
    retained = visible[device];
    gpu_state(retained)->user = getpid();
    *context = (CUcontext)&retained;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (context != (CUcontext)&retained) return CUDA_ERROR_INVALID_CONTEXT;
    current = retained;
    return CUDA_SUCCESS;
}

static bool is_allocated(const char *start, size_t bytes, bool is_on_host) {
    for (Allocation *each = allocations; each->start; each++) {
        if (each->is_on_host == is_on_host && start >= each->start && start + bytes <= each->start + each->bytes)
            return true;
    }
    return false;
}

bool standin_is_on_device(const void *start, size_t bytes) { return is_allocated(start, bytes, false); }

static void *allocate(size_t bytes, bool is_on_host) {
    Allocation *free = allocations;
    while (free->start) free++;
    if (free == &allocations[1023]) misuse("too many allocations");
    *free = (Allocation){aligned_alloc(256, (bytes + 255) & ~255ul), bytes, is_on_host};
    return memset(free->start, 0xa5, bytes);
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    NEEDS_CONTEXT;
    *free = MEMORY_BYTES - used_bytes, *total = MEMORY_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    NEEDS_CONTEXT;
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > MEMORY_BYTES - used_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    used_bytes += bytes;
    *address = (CUdeviceptr)allocate(bytes, false);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    NEEDS_CONTEXT;
    for (Allocation *each = allocations; each->start; each++) {
        if (each->start != (char *)address || each->is_on_host || !each->bytes) continue;
        used_bytes -= each->bytes, each->bytes = 0;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocHost(void **start, size_t bytes) {
    NEEDS_CONTEXT;
    *start = allocate(bytes, true);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    NEEDS_CONTEXT;
    if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    *stream = calloc(1, sizeof **stream);
    (*stream)->end = &(*stream)->first;
    return CUDA_SUCCESS;
}

void standin_enqueue(CUstream stream, Step *step, const void *argument, size_t bytes) {
    Work *work = malloc(sizeof *work + bytes);
    work->next = NULL, work->step = step;
    memcpy(work->argument, argument, bytes);
    *stream->end = work;
    stream->end = &work->next;
}

static bool advance(CUstream stream) {
    Work *work = stream->first;
    if (!work || !work->step(work->argument)) return false;
    if (!(stream->first = work->next)) stream->end = &stream->first;
    free(work);
    return true;
}

CUresult cuStreamQuery(CUstream stream) {
    NEEDS_CONTEXT;
    while (advance(stream)) {}
    return stream->first ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    CUresult result;
    while ((result = cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY) usleep(100);
    return result;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    NEEDS_CONTEXT;
    if (flags & ~CU_EVENT_BLOCKING_SYNC) return CUDA_ERROR_INVALID_VALUE;
    *event = calloc(1, sizeof **event);
    return CUDA_SUCCESS;
}

static bool happen(void *argument) {
    CUevent event = *(CUevent *)argument;
    event->pending--, event->at_ms = clock_ms;
    return true;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    NEEDS_CONTEXT;
    event->stream = stream, event->pending++;
    standin_enqueue(stream, happen, &event, sizeof event);
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    NEEDS_CONTEXT;
    while (event->pending) {
        if (!advance(event->stream)) usleep(100);
    }
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    NEEDS_CONTEXT;
    if (!start->stream || !end->stream) return CUDA_ERROR_INVALID_HANDLE;
    if (start->pending || end->pending) return CUDA_ERROR_NOT_READY;
    *milliseconds = end->at_ms - start->at_ms;
    return CUDA_SUCCESS;
}

// A copy, or without `from` a fill.
typedef struct {
    void *to;
    const void *from;
    size_t bytes;
    int fill;
    double bytes_per_ms;
} Copy;

static bool copy(void *argument) {
    Copy *own = argument;
    own->from ? memcpy(own->to, own->from, own->bytes) : memset(own->to, own->fill, own->bytes);
    // Small ones are free, so that a product's time is the product's alone.
    if (own->from && own->bytes > 4096) clock_ms += own->bytes / own->bytes_per_ms;
    return true;
}

static CUresult queue_copy(CUstream stream, Copy own, bool to_host, bool from_host) {
    NEEDS_CONTEXT;
    if (!is_allocated(own.to, own.bytes, to_host) || (own.from && !is_allocated(own.from, own.bytes, from_host)))
        return CUDA_ERROR_INVALID_VALUE;
    standin_enqueue(stream, copy, &own, sizeof own);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    return queue_copy(stream, (Copy){(void *)to, NULL, bytes, value, 0}, false, false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return queue_copy(stream, (Copy){(void *)to, (void *)from, bytes, 0, has_fault("slow-memory", current) ? 2e6 : 4e6}, false, false);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return queue_copy(stream, (Copy){(void *)to, from, bytes, 0, has_fault("narrow", current) ? 5e5 : 1e6}, false, true);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return queue_copy(stream, (Copy){to, (void *)from, bytes, 0, 1e6}, true, false);
}
