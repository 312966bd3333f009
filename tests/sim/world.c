#include "tests/sim/world.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define START_NS (INT64_C(1767225600) * NS_PER_SECOND) /* the start of 2026 */

World world;

static jmp_buf *death; /* set while the server's code runs */
static bool was_refused_memory;

/* ---- The clocks ---- */

static int64_t wall_ns(Environment *environment) {
    return START_NS + world.now_ns + world.wall_step_ns;
}

static int64_t monotonic_ns(Environment *environment) {
    return world.now_ns += world.look_ns;
}

static void fill_random(Environment *environment, void *into, size_t size) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)into)[i] = (unsigned char)below(256);
}

void world_begin(uint64_t seed, bool is_verbose) {
    real_environment = (Environment){.wall_ns = wall_ns, .monotonic_ns = monotonic_ns, .random = fill_random};
    world =
        (World){.seed = seed, .random = seed * 0xd1342543de82ef95U, .is_verbose = is_verbose, .now_ns = 1};
    world.look_ns = INT64_C(8000) << below(7);
    world.disk_call_ns = UINT64_C(20000) << below(8);
}

/* ---- Chance ---- */

/* SplitMix64. */
uint64_t any_number(void) {
    uint64_t mixed = world.random += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

uint64_t below(uint64_t limit) {
    return any_number() % limit;
}

bool one_in(uint64_t count) {
    return below(count) == 0;
}

int between(int least, int most) {
    return least + (int)below((uint64_t)most - (uint64_t)least + 1);
}

/* ---- Faults ---- */

void arm_fault(Fault fault) {
    uint64_t most = one_in(2) ? 4 : fault == FAULT_ALLOCATION && one_in(2) ? 300 : 30;
    world.countdown[fault] = 1 + below(most);
    world.repeats[fault] = one_in(3) ? below(5) : 0;
}

void disarm_faults(void) {
    for (int fault = 0; fault < FAULT_KINDS; fault++) world.countdown[fault] = 0;
    world.loads_to_fail = 0;
}

void world_note_fault(const char *what) {
    world.faults++;
    world_trace("fault: %s", what);
}

bool meets_fault(Fault fault) {
    static const char *const names[] = {[FAULT_WRITE] = "a write fails",
                                        [FAULT_SYNC] = "a sync fails",
                                        [FAULT_READ] = "a read fails",
                                        [FAULT_NAME] = "a name fails",
                                        [FAULT_ALLOCATION] = "memory is refused",
                                        [FAULT_CRASH] = "a crash"};
    if (!death || world.countdown[fault] == 0 || --world.countdown[fault] > 0) return false;
    if (world.repeats[fault] > 0) {
        world.repeats[fault]--;
        world.countdown[fault] = 1;
    }
    was_refused_memory |= fault == FAULT_ALLOCATION;
    world_note_fault(names[fault]);
    return true;
}

bool world_run_process(void (*run)(void *context), void *context) {
    jmp_buf here;
    EXPECT(!death, "the server was called from inside itself");
    was_refused_memory = false;
    if (setjmp(here)) return false;
    death = &here;
    run(context);
    death = NULL;
    return true;
}

void world_kill_process(void) {
    jmp_buf *to = death;
    death = NULL;
    longjmp(*to, 1);
}

/* The linker's --wrap sends the server's calls through this. */
_Noreturn void __real_abort(void);
_Noreturn void __wrap_abort(void);
_Noreturn void __real_quick_exit(int status);
_Noreturn void __wrap_quick_exit(int status);

/* The VM ends the process when it is refused memory. */
void __wrap_quick_exit(int status) {
    if (!death || !was_refused_memory) __real_quick_exit(status);
    world_kill_process();
}

/* So does the library's start-up. A failed assertion does not come this way. */
void __wrap_abort(void) {
    if (!death || !was_refused_memory) __real_abort();
    world_kill_process();
}

/* ---- The verdict ---- */

void world_trace(const char *format, ...) {
    if (!world.is_verbose) return;
    va_list arguments;
    va_start(arguments, format);
    printf("%11.6f  ", (double)world.now_ns / NS_PER_SECOND);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    (void)fflush(stdout);
}

void world_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 " failed: ", world.seed);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    (void)fflush(stdout);
    _exit(EXIT_FAILURE);
}
