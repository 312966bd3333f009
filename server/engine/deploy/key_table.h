/* The unique keys that a trial has met: a hash table from their digests to instances. A large one lives in a
 * nameless file, whose pages the system can evict, so a trial's memory does not grow with the class. */
#ifndef SERVER_ENGINE_DEPLOY_KEY_TABLE_H
#define SERVER_ENGINE_DEPLOY_KEY_TABLE_H

#include "core/deploy/trial.h"

typedef struct {
    uint64_t digest; /* 0 in a free entry */
    Oid holder;
} KeyEntry;

typedef struct {
    KeyLedger ledger;
    const char *directory;
    size_t expected; /* the number of keys to make room for at the first use */
    KeyEntry *entries;
    size_t count, capacity;
} KeyTable;

/* `directory` is borrowed. */
void key_table_init(KeyTable *table, const char *directory);
void key_table_deinit(KeyTable *table);

#endif
