/* The machine that one seed of the simulation runs on: chance, the clocks, faults, and the verdict.
 *
 * Each seed has a process of its own, so the simulation's state is in static variables, and its memory is
 * never freed. The server is a "process" inside that one: world_run_process calls it, and it can die in any
 * call. */
#ifndef TESTS_SIM_WORLD_H
#define TESTS_SIM_WORLD_H

#include "core/base/bytes.h"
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
    uint64_t commits, requests, faults, crashes, recoveries;
} Totals;

typedef struct {
    uint64_t seed, random;
    bool is_verbose;
    Totals totals;

    uint64_t countdown[FAULT_KINDS]; /* the Nth operation from now meets the fault; 0 for none */
    uint64_t repeats[FAULT_KINDS];   /* and so do this many after it */
    uint64_t loads_to_fail;          /* of the records that features/failures.c has made unreadable */
    uint64_t lost_record;            /* 0, or an id whose every load fails */
    uint64_t faults;                 /* met so far */
    bool is_damaged;                 /* the disk may hold a flipped bit */
    bool was_ever_damaged;
    uint64_t mapped_blocks_lost; /* with the power */

    void (*on_lethal_allocation)(void); /* may be NULL; see LETHAL_TEXT_BYTES */
    uint64_t deaths_by_work;            /* that came of it */

    int64_t now_ns;        /* the true time since the seed began, and the monotonic clock */
    int64_t wall_step_ns;  /* how far the wall clock is from the truth */
    bool was_wall_set;     /* ever */
    int64_t look_ns;       /* passes at each look at the monotonic clock */
    uint64_t disk_call_ns; /* the most that a call of the disk takes */
} World;

extern World world;

/* From here on `real_environment` is this world's, so that no code can reach the machine's clock. */
void world_begin(uint64_t seed, bool is_verbose);

/* ---- Chance ---- */

uint64_t any_number(void);
uint64_t below(uint64_t limit);
bool one_in(uint64_t count);
/* Both ends included. */
int between(int least, int most);

/* ---- Faults ---- */

/* Has one of the next operations of this kind fail, or a few in a row. */
void arm_fault(Fault fault);
void disarm_faults(void);

/* Counts an operation of the server's, and says whether it is to fail. */
bool meets_fault(Fault fault);
void world_note_fault(const char *what);

/* Calls the server's code. False if the server died in it, by a crash or for want of memory. */
MUST_USE bool world_run_process(void (*run)(void *context), void *context);
_Noreturn void world_kill_process(void);

/* ---- Memory (memory.c) ---- */

/* Once, before any seed. It calls vm_images_make. */
void memory_prepare(void);
void vm_images_make(void);

/* In each seed's process. */
void memory_begin(void);

/* Making a text of this size calls world.on_lethal_allocation, so that Io code can crash the server. */
#define LETHAL_TEXT_BYTES "77700"

/* Zeroed memory that never fails. */
void *world_allocate(size_t size);
void *world_copy(const void *bytes, size_t size);

/* What the server allocates or maps between these two calls keeps its place for good, whoever frees it. The
 * second calls `keep` with each run of allocations that are still in use, and gives how many were made in
 * all. */
void memory_begin_pinning(void);
uint64_t memory_end_pinning(void (*keep)(void *context, Bytes run), void *context);

/* The server has died, and what it had mapped is free again. */
void memory_end_process(void);
void vm_images_end_process(void);

/* ---- The verdict ---- */

/* A line of the trace that --verbose prints. */
PRINTF_LIKE(1) void world_trace(const char *format, ...);

/* Prints the failure, and ends the seed's process. */
PRINTF_LIKE(1) _Noreturn void world_fail(const char *format, ...);

#define EXPECT(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))

#endif
