/* Preloaded into a server, so that a test sets its wall clock: the file FAULTY_CLOCK holds the seconds by
 * which that clock is wrong. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    int file = clock_id == CLOCK_REALTIME ? open(getenv("FAULTY_CLOCK"), O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return result;
    char text[32] = {0};
    if (read(file, text, sizeof text - 1) > 0) tp->tv_sec += strtol(text, NULL, 10);
    close(file);
    return result;
}
