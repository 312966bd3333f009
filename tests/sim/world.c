#include "tests/sim/world.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

World world;
bool without_log_sync;

/* The linker's --wrap sends the store's allocations through these. */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset);

void *__wrap_malloc(size_t size) {
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_realloc(memory, size);
}

void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return meets_fault(FAULT_ALLOCATION) ? MAP_FAILED
                                         : __real_mmap64(at, size, protection, flags, file, offset);
}

typedef struct Allocation {
    struct Allocation *older;
    max_align_t bytes[];
} Allocation;

static Allocation *allocations;

void *world_allocate(size_t size) {
    Allocation *allocation = __real_calloc(1, sizeof *allocation + size);
    if (!allocation) abort();
    allocation->older = allocations;
    allocations = allocation;
    return allocation->bytes;
}

/* A failed assertion or a bad address must name its seed too. */
static void on_fatal_signal(int signal_number) {
    world_fail("%s", strsignal(signal_number));
}

static int64_t now_ns(Environment *environment) {
    return (int64_t)world.now_us * 1000;
}

static void fill_random(Environment *environment, void *into, size_t size) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)into)[i] = (unsigned char)below(256);
}

void world_begin(uint64_t seed) {
    struct sigaction action = {.sa_handler = on_fatal_signal};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    world = (World){.environment = {now_ns, now_ns, fill_random},
                    .seed = seed,
                    .random = seed * 0xd1342543de82ef95U,
                    .now_us = 1};
}

void world_end(void) {
    while (allocations) {
        Allocation *older = allocations->older;
        free(allocations);
        allocations = older;
    }
}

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

bool meets_fault(Fault fault) {
    if (world.countdown[fault] == 0 || --world.countdown[fault] > 0) return false;
    world.faults++;
    return true;
}

void calm_down(void) {
    memset(world.countdown, 0, sizeof world.countdown);
    world.is_full = false;
}

void world_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 " failed: ", world.seed);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nreplay: slotdb-sim --first %" PRIu64 " --seeds 1%s\n", world.seed,
           without_log_sync ? " --without-log-sync" : "");
    (void)fflush(stdout);
    _exit(1);
}
