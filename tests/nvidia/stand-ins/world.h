// The made-up node that the stand-ins share. It has no real GPU, and its times are fixed numbers.
//
//   STANDIN_STATE       a file for the node, which its processes map
//   STANDIN_NODE        its number, which goes into the UUIDs
//   STANDIN_GPUS        how many GPUs it has
//   STANDIN_FIRST_MINOR the number of the first GPU's device file
//   STANDIN_FAULTS      such as "slow:1,thermal:2"; grep for has_fault
//   STANDIN_DRIVER      the driver's version, with STANDIN_CUDA as cuDriverGetVersion gives it
//   STANDIN_MODEL       the name that NVML gives each GPU
//   STANDIN_RACK        a number above 0 joins it to others by NVLink, within their STANDIN_CLIQUE
//   STANDIN_CAPABILITY  such as 80 for 8.0
#pragma once
#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_GPUS = 8, MEMORY_BYTES = 1 << 20, SM_COUNT = 2 };

typedef struct {
    _Atomic int user, products, locked_mhz, settings_changed, xid_is_raised;
} Gpu;

Gpu *gpu_state(int gpu);
int setting(const char *name, int usual);
bool has_fault(const char *kind, int gpu);
// A fault that sets in once the GPU has done some work.
bool has_developed(const char *kind, int gpu);
void uuid_of(int gpu, char text[41]);
int64_t now_ns(void);
// For a call that the real library would answer with a crash or with garbage.
_Noreturn void misuse(const char *what);

// Of the driver. A stream does its work only while the host waits for it or asks about it, so a
// missing wait shows. A step returns whether it is done, and is called again if not.
typedef bool Step(void *argument);
void standin_enqueue(CUstream stream, Step *step, const void *argument, size_t bytes);
// NCCL counts each collective that has moved data, so that a product can tell whether one ran while it was in flight.
extern int standin_collectives_done;
void standin_spend(double milliseconds);
bool standin_is_on_device(const void *start, size_t bytes);
// -1 without a current context.
int standin_gpu(void);
