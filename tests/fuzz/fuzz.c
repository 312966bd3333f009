#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const Target *const targets[] = {
    &target_scanner, &target_requests, &target_parser, &target_evaluator, &target_record, &target_change,
    &target_frames,  &target_log,      &target_backup, &target_websocket, &target_http,   NULL,
};

const Target *target_named(const char *name) {
    REQUIRE(sodium_init() >= 0, "cannot start libsodium");
    for (size_t i = 0; name && targets[i]; i++)
        if (strcmp(targets[i]->name, name) == 0) return targets[i];
    fputs("name one of the targets:", stderr);
    for (size_t i = 0; targets[i]; i++) fprintf(stderr, " %s", targets[i]->name);
    fputc('\n', stderr);
    exit(2);
}

void broken(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("broken promise: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

size_t take_number(Bytes *input, size_t width) {
    size_t number = 0;
    for (size_t i = 0; i < width && input->size > 0; i++, input->size--)
        number |= (size_t)(uint8_t)*input->data++ << 8 * i;
    return number;
}

static char scratch[PATH_MAX];

static int remove_below_top(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return place->level > 0 ? remove(path) : 0;
}

static void empty_scratch(void) {
    enum { DESCRIPTORS = 4 };
    REQUIRE(nftw(scratch, remove_below_top, DESCRIPTORS, FTW_DEPTH | FTW_PHYS) == 0, "cannot empty %s",
            scratch);
}

static void remove_scratch(void) {
    empty_scratch();
    rmdir(scratch);
}

const char *scratch_directory(void) {
    if (!*scratch) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch, sizeof scratch, "%s/slotdb-fuzz-XXXXXX", parent ? parent : P_tmpdir);
        REQUIRE(mkdtemp(scratch), "cannot make %s", scratch);
        atexit(remove_scratch);
    }
    empty_scratch();
    return scratch;
}
