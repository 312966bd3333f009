/* Drives a target without libFuzzer, so that any build can replay inputs and try seeded mutations. */
#include "core/base/byte_buffer.h"
#include "tests/fuzz/fuzz.h"

#include <ctype.h>
#include <msgpack.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: fuzz list\n"
    "       fuzz replay TARGET FILE...\n"
    "       fuzz mutate TARGET SEED COUNT   leaves the input that it is trying in ./input\n"
    "       fuzz seeds TARGET               writes ./seed-N, and prints a dictionary\n";

enum { MAX_INPUT_BYTES = 1 << 16, MAX_EDITS = 4, MAX_SPAN = 24, MAX_PIECES = 1 << 13 };

typedef struct {
    ByteBuffer items[MAX_PIECES];
    size_t count;
} Pieces;

static Pieces seeds, words;

static void add_piece(Pieces *pieces, Bytes bytes) {
    REQUIRE(pieces->count < MAX_PIECES && bytes.size <= MAX_INPUT_BYTES,
            "the seeds have outgrown the driver");
    if (bytes.size > 0) byte_buffer_append(&pieces->items[pieces->count++], bytes.data, bytes.size);
}

static void add_seed(Bytes bytes) {
    add_piece(&seeds, bytes);
}

static void add_word(Bytes bytes) {
    add_piece(&words, bytes);
}

static size_t below(size_t bound) {
    return (size_t)lrand48() % bound;
}

static Bytes any_of(const Pieces *pieces) {
    const ByteBuffer *piece = &pieces->items[below(pieces->count)];
    return (Bytes){piece->data, piece->size};
}

static size_t span_within(size_t size) {
    return below((size < MAX_SPAN ? size : MAX_SPAN) + 1);
}

/* Gives the new size. Most edits keep it, since most formats here state their lengths. */
static size_t edit(char *input, size_t size) {
    size_t at = below(size + 1), removed = at < size;
    char byte = (char)below(UINT8_MAX + 1);
    Bytes added = {&byte, 1};
    switch (below(5)) {
    case 0: byte = (char)(at < size ? input[at] ^ 1 << below(8) : 0); break;
    case 1: byte = (char)(at < size ? input[at] + (int)below(7) - 3 : 0); break;
    case 2:
        if (words.count == 0) break;
        added = any_of(&words);
        removed = span_within(size - at);
        break;
    case 3: {
        Bytes other = any_of(&seeds);
        size_t from = below(other.size);
        added = (Bytes){other.data + from, span_within(other.size - from)};
        removed = span_within(size - at);
        break;
    }
    default: break;
    }
    if (size - removed + added.size > MAX_INPUT_BYTES) return size;
    memmove(input + at + added.size, input + at + removed, size - at - removed);
    memcpy(input + at, added.data, added.size);
    return size - removed + added.size;
}

static void save(const char *path, Bytes bytes) {
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0,
            "cannot write %s", path);
}

/* In a block of its own size, so that a sanitizer sees any read past its end. */
static void run_copy(const Target *target, Bytes input) {
    char *copy = malloc(input.size ? input.size : 1);
    REQUIRE(copy, "out of memory");
    memcpy(copy, input.data, input.size);
    target->run((Bytes){copy, input.size});
    free(copy);
}

static void replay(const Target *target, const char *path) {
    static char input[MAX_INPUT_BYTES + 1];
    FILE *file = fopen(path, "rb");
    REQUIRE(file, "cannot read %s", path);
    size_t size = fread(input, 1, sizeof input, file);
    REQUIRE(feof(file), "cannot read all of %s", path);
    fclose(file);
    run_copy(target, (Bytes){input, size});
}

static void mutate(const Target *target, long count) {
    static char input[MAX_INPUT_BYTES];
    for (long run = 0; run < count; run++) {
        Bytes seed = any_of(&seeds);
        size_t size = seed.size;
        memcpy(input, seed.data, size);
        for (size_t edits = below(MAX_EDITS); edits > 0; edits--) size = edit(input, size);
        save("input", (Bytes){input, size});
        run_copy(target, (Bytes){input, size});
    }
    printf("ran %ld\n", count);
}

static void write_seeds(void) {
    for (size_t i = 0; i < seeds.count; i++) {
        char name[32];
        snprintf(name, sizeof name, "seed-%zu", i);
        save(name, (Bytes){seeds.items[i].data, seeds.items[i].size});
    }
    puts("\"\\x00\""); /* libFuzzer refuses an empty dictionary */
    for (size_t i = 0; i < words.count; i++) {
        putchar('"');
        for (size_t at = 0; at < words.items[i].size; at++) {
            uint8_t byte = (uint8_t)words.items[i].data[at];
            printf(isalnum(byte) ? "%c" : "\\x%02x", byte);
        }
        puts("\"");
    }
}

int main(int count, char **arguments) {
    const char *command = count > 1 ? arguments[1] : "";
    if (strcmp(command, "list") == 0) {
        for (size_t i = 0; targets[i]; i++) puts(targets[i]->name);
    } else if (strcmp(command, "replay") == 0 && count > 3) {
        const Target *target = target_named(arguments[2]);
        for (int i = 3; i < count; i++) replay(target, arguments[i]);
        printf("ran %d\n", count - 3);
    } else if ((strcmp(command, "seeds") == 0 && count == 3) ||
               (strcmp(command, "mutate") == 0 && count == 5)) {
        const Target *target = target_named(arguments[2]);
        target->seeds(add_seed);
        if (target->words) target->words(add_word);
        if (count == 3) {
            write_seeds();
        } else {
            srand48(strtol(arguments[3], NULL, 10));
            mutate(target, strtol(arguments[4], NULL, 10));
        }
    } else {
        fputs(usage, stderr);
        return 2;
    }
    return 0;
}
