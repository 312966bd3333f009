#include "core/base/environment.h"

#include <sodium.h>
#include <time.h>

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static int64_t wall_ns(Environment *environment) {
    return read_clock(CLOCK_REALTIME);
}

static int64_t monotonic_ns(Environment *environment) {
    return read_clock(CLOCK_BOOTTIME);
}

static void random_bytes(Environment *environment, void *into, size_t size) {
    randombytes_buf(into, size);
}

static int64_t processor_ns(Environment *environment) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

Environment real_environment = {wall_ns, monotonic_ns, random_bytes, processor_ns};
