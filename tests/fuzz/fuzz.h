/* The fuzz targets. libfuzzer.c and replay.c each drive them; docs/internals/testing.md says how. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "core/heap/vm.h"

#include <string.h>

typedef void Emit(Bytes bytes);

typedef struct {
    const char *name;
    /* Takes any bytes, and aborts if a promise is broken. */
    void (*run)(Bytes input);
    /* Gives well-formed inputs to start from. */
    void (*seeds)(Emit *emit);
    /* Gives a dictionary. May be NULL. */
    void (*words)(Emit *emit);
} Target;

extern const Target target_scanner, target_requests, target_parser, target_evaluator, target_record,
    target_change, target_frames, target_log, target_backup, target_websocket, target_http;
extern const Target *const targets[]; /* ends with NULL */

/* Exits if there is none. */
const Target *target_named(const char *name);

/* Aborts, so that the driver keeps the input. */
#define REQUIRE(holds, ...) ((holds) ? (void)0 : broken(__VA_ARGS__))
PRINTF_LIKE(1) _Noreturn void broken(const char *format, ...);

static inline bool same_bytes(Bytes left, Bytes right) {
    return left.size == right.size && (left.size == 0 || memcmp(left.data, right.data, left.size) == 0);
}

/* Takes a little-endian number off the front; missing bytes count as zeros. */
size_t take_number(Bytes *input, size_t width);

/* The process's own directory under TMPDIR, emptied at each call and removed at exit. */
const char *scratch_directory(void);

#endif
