/* What one run of the simulation draws from its seed: chance, faults, and the verdict. */
#ifndef TESTS_SIM_WORLD_H
#define TESTS_SIM_WORLD_H

#include "core/base/environment.h"

#include <stdbool.h>

typedef enum {
    FAULT_WRITE,
    FAULT_SYNC,
    FAULT_READ,
    FAULT_NAME,
    FAULT_ALLOCATION,
    FAULT_CRASH,
    FAULT_KINDS
} Fault;

typedef struct {
    Environment environment; /* reads `now_us` and draws from `random` */
    uint64_t seed, random;
    uint64_t countdown[FAULT_KINDS]; /* the Nth operation from now meets the fault; 0 for none */
    uint64_t faults;                 /* met so far */
    bool is_dead;                    /* crashed: nothing reaches the disk any more */
    bool is_full;
    uint64_t now_us;
} World;

/* Global, because the allocator's wrappers have no other way to it. */
extern World world;
extern bool without_log_sync;

void world_begin(uint64_t seed);
void world_end(void);

uint64_t any_number(void);
uint64_t below(uint64_t limit);
bool one_in(uint64_t count);

/* Counts an operation, and says whether it is to fail. */
bool meets_fault(Fault fault);
void calm_down(void);

/* Zeroed memory that lasts until world_end, and never fails. */
void *world_allocate(size_t size);

/* Prints the failure and the command that replays it, and exits. */
PRINTF_LIKE(1) _Noreturn void world_fail(const char *format, ...);

#define EXPECT(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))

#endif
