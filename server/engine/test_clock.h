/* The test clock (--test-clock): a time that stands still until the request `advance` moves it.
 *
 * It is the time of scripts, of timers and leases, and of the commits' stamps. Budgets, tokens and all that
 * expires for the sake of space keep the machine's time.
 *
 * Its reading is an entry of the system space, from a database's first commit on. A database with that entry
 * opens only with the flag, and one without it only without the flag. */
#ifndef SERVER_ENGINE_TEST_CLOCK_H
#define SERVER_ENGINE_TEST_CLOCK_H

#include "core/base/environment.h"

#include <stdatomic.h>

#define TEST_CLOCK_KEY "test-clock"

typedef struct {
    Environment environment; /* the machine's, but for the wall clock */
    Environment *machine;
    _Atomic int64_t now_ns; /* whole milliseconds; readers' threads read it */
} TestClock;

/* Starts it at the machine's time, in whole seconds. */
void test_clock_init(TestClock *clock, Environment *machine);

#endif
