// Preloaded, this kills its process just before the fsync or fdatasync that KILLED_AT_SYNC counts to.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

static int sync_or_die(const char *name, int file) {
    static int syncs;
    if (++syncs == atoi(getenv("KILLED_AT_SYNC"))) raise(SIGKILL);
    return ((int (*)(int))dlsym(RTLD_NEXT, name))(file);
}

int fsync(int file) { return sync_or_die("fsync", file); }
int fdatasync(int file) { return sync_or_die("fdatasync", file); }
