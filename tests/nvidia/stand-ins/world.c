#include "world.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static Gpu *gpus;

__attribute__((constructor)) static void map_state(void) {
    const char *path = getenv("STANDIN_STATE");
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (file < 0 || ftruncate(file, MOST_GPUS * sizeof(Gpu))) misuse("STANDIN_STATE names no usable file");
    gpus = mmap(NULL, MOST_GPUS * sizeof(Gpu), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

Gpu *gpu_state(int gpu) { return &gpus[gpu]; }

int setting(const char *name, int usual) {
    const char *value = getenv(name);
    return value ? atoi(value) : usual;
}

bool has_fault(const char *kind, int gpu) {
    char all[256], one[64];
    const char *faults = getenv("STANDIN_FAULTS");
    snprintf(all, sizeof all, ",%s,", faults ? faults : "");
    snprintf(one, sizeof one, ",%s:%d,", kind, gpu);
    return strstr(all, one);
}

bool has_developed(const char *kind, int gpu) { return has_fault(kind, gpu) && gpus[gpu].products >= 13; }

void uuid_of(int gpu, char text[41]) {
    snprintf(text, 41, "GPU-fa%06x-0000-4000-8000-%012x", setting("STANDIN_NODE", 0) & 0xffffff, gpu);
}

int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

void misuse(const char *what) {
    fprintf(stderr, "stand-in: %s\n", what);
    _exit(70);
}
