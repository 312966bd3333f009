#include "server/engine/deploy/key_table.h"

#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LEAST_ENTRIES = 64, MOST_ENTRIES_IN_MEMORY = 1 << 20 };

/* The blocks are allocated now, since a write to a mapping cannot report a full disk. */
static KeyEntry *map_file(const char *directory, size_t bytes, Error *error) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/keys-XXXXXX", directory);
    int file = mkostemp(path, O_CLOEXEC);
    int code = file < 0 || unlink(path) != 0 ? errno : posix_fallocate(file, 0, (off_t)bytes);
    void *memory = code ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        error_set(error, ERR_LIMIT, "cannot use %zu MiB in %s to compare unique keys: %s", bytes >> 20,
                  directory, strerror(code ? code : errno));
    if (file >= 0) close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

static KeyEntry *entry_for(const KeyTable *table, uint64_t digest) {
    size_t at = digest % table->capacity;
    while (table->entries[at].digest && table->entries[at].digest != digest) at = (at + 1) % table->capacity;
    return &table->entries[at];
}

static bool grow(KeyTable *table, Error *error) {
    KeyTable grown = *table;
    grown.capacity =
        2 * (table->capacity > table->expected ? table->capacity : table->expected) + LEAST_ENTRIES + 1;
    if (grown.capacity > MOST_ENTRIES_IN_MEMORY)
        grown.entries = map_file(table->directory, grown.capacity * sizeof(KeyEntry), error);
    else if ((grown.entries = calloc(grown.capacity, sizeof(KeyEntry))) == NULL)
        store_out_of_memory(error);
    if (!grown.entries) return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].digest) *entry_for(&grown, table->entries[i].digest) = table->entries[i];
    key_table_deinit(table);
    *table = grown;
    return true;
}

static Oid *place(KeyLedger *ledger, uint64_t digest, Error *error) {
    KeyTable *table = OWNER_OF(ledger, KeyTable, ledger);
    if (table->count >= table->capacity / 4 * 3 && !grow(table, error)) return NULL;
    KeyEntry *entry = entry_for(table, digest);
    table->count += entry->digest == 0;
    entry->digest = digest;
    return &entry->holder;
}

void key_table_init(KeyTable *table, const char *directory) {
    *table = (KeyTable){.ledger = {place}, .directory = directory};
}

void key_table_deinit(KeyTable *table) {
    if (table->capacity > MOST_ENTRIES_IN_MEMORY)
        munmap(table->entries, table->capacity * sizeof(KeyEntry));
    else
        free(table->entries);
}
