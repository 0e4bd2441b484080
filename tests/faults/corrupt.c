/* Preloaded on one host, it flips a bit in every large TCP send of that host's ranks, as a bad NIC
 * would after the checksum. With CORRUPT_BETWEEN_HOSTS set, traffic inside the host is spared. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* Larger than any control message, so only a collective's data is hit. */
#define LARGE (32 << 10)

static int is_hit(int fd, size_t length) {
    struct sockaddr_in own, peer;
    socklen_t size = sizeof own;
    if (length < LARGE || getsockname(fd, (void *)&own, &size) || own.sin_family != AF_INET ||
        getpeername(fd, (void *)&peer, &size))
        return 0;
    return !getenv("CORRUPT_BETWEEN_HOSTS") || own.sin_addr.s_addr != peer.sin_addr.s_addr;
}

static void *corrupted(const void *data, size_t length) {
    char *copy = memcpy(malloc(length), data, length);
    copy[100] ^= 4;
    return copy;
}

/* The TCP backend. */
ssize_t send(int fd, const void *data, size_t length, int flags) {
    void *copy = is_hit(fd, length) ? corrupted(data, length) : NULL;
    ssize_t sent = sendto(fd, copy ? copy : data, length, flags, NULL, 0);
    free(copy);
    return sent;
}

/* Open MPI, whose last vector is the payload. */
ssize_t writev(int fd, const struct iovec *vectors, int count) {
    ssize_t (*real)(int, const struct iovec *, int) = dlsym(RTLD_NEXT, "writev");
    if (count < 1 || !is_hit(fd, vectors[count - 1].iov_len))
        return real(fd, vectors, count);
    struct iovec copies[count];
    memcpy(copies, vectors, sizeof copies);
    copies[count - 1].iov_base = corrupted(vectors[count - 1].iov_base, vectors[count - 1].iov_len);
    ssize_t sent = real(fd, copies, count);
    free(copies[count - 1].iov_base);
    return sent;
}
