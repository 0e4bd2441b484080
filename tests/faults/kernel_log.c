// Preloaded, it shows a made-up kernel's log, with the threads and interrupts that date it, and made-up RDMA
// ports. They are the files under $MADE_UP_ROOT, and every other path is left as it is.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_PATH = 4096 };

static const char *moved(const char *path, char *room) {
    // No real process has an id of eight digits.
    if (strcmp(path, "/dev/kmsg") && strcmp(path, "/proc") && strncmp(path, "/proc/9000000", 13) && !strstr(path, "/00fa:") &&
        !strstr(path, "/sys/class/infiniband"))
        return path;
    snprintf(room, LONGEST_PATH, "%s%s", getenv("MADE_UP_ROOT"), path);
    return room;
}

int open64(const char *path, int flags, ...) {
    char room[LONGEST_PATH];
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    int (*real)(const char *, int, ...) = dlsym(RTLD_NEXT, "open64");
    return real(moved(path, room), flags, mode);
}

DIR *opendir(const char *path) {
    char room[LONGEST_PATH];
    DIR *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real(moved(path, room));
}
