/* Clocks and randomness. All code below the server's loop gets them from an Environment, so that a test or
 * the simulation can stand in for the machine. Files come through store/disk/disk.h in the same way. */
#ifndef CORE_BASE_ENVIRONMENT_H
#define CORE_BASE_ENVIRONMENT_H

#include "core/base/status.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

/* A stand-in puts this first in a struct of its own. Any thread may make the calls. */
typedef struct Environment Environment;
struct Environment {
    /* Since 1970, in UTC. It may step either way. */
    int64_t (*wall_ns)(Environment *environment);
    /* Above 0, and never runs backwards. It counts the time for which the machine is suspended. */
    int64_t (*monotonic_ns)(Environment *environment);
    /* The real environment's bytes are fit for secrets. */
    void (*random)(Environment *environment, void *into, size_t size);
    /* The processor time of the calling thread. If NULL, the monotonic clock stands in. */
    int64_t (*processor_ns)(Environment *environment);
};

/* The machine's own. Call sodium_init before threads share it. */
extern Environment real_environment;

static inline int64_t environment_wall_ns(Environment *environment) {
    return environment->wall_ns(environment);
}

static inline int64_t environment_monotonic_ns(Environment *environment) {
    return environment->monotonic_ns(environment);
}

static inline int64_t environment_processor_ns(Environment *environment) {
    return (environment->processor_ns ? environment->processor_ns : environment->monotonic_ns)(environment);
}

static inline uint64_t environment_monotonic_us(Environment *environment) {
    return (uint64_t)environment_monotonic_ns(environment) / 1000;
}

static inline void environment_random(Environment *environment, void *into, size_t size) {
    environment->random(environment, into, size);
}

#endif
