/* Preloaded on one host, it keeps one bit flipped in the first large buffer that each rank registers, which is
 * its input. The port then sends a wrong byte under a right checksum, as it would from bad memory. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *keep_flipped(void *buffer) {
    volatile unsigned char *byte = (unsigned char *)buffer + 100;
    for (int planted = -1;; usleep(20000))
        if (*byte != planted) planted = *byte ^= 4;
}

int madvise(void *start, size_t bytes, int advice) {
    static pthread_t thread;
    if (advice == MADV_HUGEPAGE && bytes >= 64 << 10 && !thread) pthread_create(&thread, NULL, keep_flipped, start);
    return syscall(SYS_madvise, start, bytes, advice);
}
