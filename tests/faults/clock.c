// Preloaded, it moves the wall clock three hours ahead or back every 100 ms, in step in every process.
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    struct timespec steady;
    if (syscall(SYS_clock_gettime, clock, now)) return -1;
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &steady);
        now->tv_sec += (steady.tv_nsec / 100000000 % 2 ? 3 : -3) * 3600;
    }
    return 0;
}
