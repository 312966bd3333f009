#include "core/base/reserve.h"

#include <sys/mman.h>

enum { LEAST_BYTES = 1 << 20 };

atomic_uint reserve_releases;

static atomic_flag is_locked = ATOMIC_FLAG_INIT;
static void *memory;
static atomic_size_t wanted_bytes, held_bytes;

/* Untouched, so it counts against a limit but takes no real memory. */
static void *map(size_t bytes) {
    void *mapped =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static void unmap(void) {
    if (memory) (void)munmap(memory, held_bytes);
    memory = NULL;
    held_bytes = 0;
}

void reserve_set_size(size_t bytes) {
    wanted_bytes = bytes;
    reserve_refill();
}

void reserve_refill(void) {
    if (held_bytes == wanted_bytes) return;
    while (atomic_flag_test_and_set(&is_locked)) continue;
    unmap();
    size_t bytes = wanted_bytes;
    while (bytes >= LEAST_BYTES && (memory = map(bytes)) == NULL) bytes = bytes / 4 * 3;
    if (memory) held_bytes = bytes;
    atomic_flag_clear(&is_locked);
}

bool reserve_release(void) {
    while (atomic_flag_test_and_set(&is_locked)) continue;
    bool was_held = memory != NULL;
    unmap();
    atomic_flag_clear(&is_locked);
    reserve_releases += was_held;
    return was_held;
}

bool reserve_is_spared_by(size_t bytes) {
    void *trial = map(bytes);
    if (trial) (void)munmap(trial, bytes);
    return trial != NULL;
}

bool reserve_covers(size_t bytes) {
    return held_bytes == wanted_bytes || bytes <= held_bytes / 2 || reserve_is_spared_by(bytes);
}
