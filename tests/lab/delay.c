/* delay MILLISECONDS FROM TO: a long cable between two new TAP devices, for kernels that have no netem. It
 * holds back each frame from FROM, and passes those from TO at once. It returns once the devices exist. */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { FRAME_BYTES = 2048, MOST_HELD = 4096, BILLION = 1000000000 };

static struct {
    int64_t due_ns;
    ssize_t length;
    char bytes[FRAME_BYTES];
} held[MOST_HELD];

static int open_tap(const char *name) {
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    strncpy(request.ifr_name, name, IFNAMSIZ - 1);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request)) err(1, "%s", name);
    return fd;
}

static int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * BILLION + time.tv_nsec;
}

/* A device that is down refuses the frame, which is then lost as on a cable. */
static void pass_on(int fd, const char *bytes, ssize_t length) { (void)!write(fd, bytes, length); }

int main(int count, char **words) {
    if (count != 4) errx(2, "usage: delay MILLISECONDS FROM TO");
    int64_t delay_ns = atoi(words[1]) * 1000000LL;
    int from = open_tap(words[2]), to = open_tap(words[3]);
    if (daemon(0, 0)) err(1, "daemon");

    for (uint64_t first = 0, next = 0;;) {
        for (; next - first < MOST_HELD; next++) {
            __auto_type frame = &held[next % MOST_HELD];
            if ((frame->length = read(from, frame->bytes, FRAME_BYTES)) <= 0) break;
            frame->due_ns = now_ns() + delay_ns;
        }
        char bytes[FRAME_BYTES];
        for (ssize_t length; (length = read(to, bytes, FRAME_BYTES)) > 0;) pass_on(from, bytes, length);

        int64_t now = now_ns();
        for (; first < next && held[first % MOST_HELD].due_ns <= now; first++)
            pass_on(to, held[first % MOST_HELD].bytes, held[first % MOST_HELD].length);
        int64_t wait_ns = first < next ? held[first % MOST_HELD].due_ns - now : BILLION;
        struct timespec wait = {wait_ns / BILLION, wait_ns % BILLION};
        ppoll((struct pollfd[]){{from, POLLIN, 0}, {to, POLLIN, 0}}, 2, &wait, NULL);
    }
}
