/* A hash table from 64-bit keys to pointers, with open addressing. Keys need no mixing, but must not be of a
 * client's choosing: pass those through a seeded hash first.
 *
 * The heap keeps tables of its own (core/heap/tables.h, shape.c), because their jobs differ. The table of
 * resident entities finds each key in the entity itself, and so takes half the memory of this one: 16 MiB
 * instead of 32 for a million objects. The weak tables hold several cells under one hash. A shape's index is
 * a cell of the heap. */
#ifndef CORE_BASE_HASH_TABLE_H
#define CORE_BASE_HASH_TABLE_H

#include "core/base/status.h"

#include <stdbool.h>

typedef struct {
    uint64_t key;
    void *value; /* NULL in an empty slot */
} HashSlot;

/* All zeros is an empty table. To visit every entry, go through `capacity` slots and skip the empty ones. */
typedef struct {
    HashSlot *slots;
    size_t count, capacity;
} HashTable;

/* Where the search for `key` starts, in a table that has a capacity. */
static inline size_t hash_table_home(const HashTable *table, uint64_t key) {
    return (key * 0x9e3779b97f4a7c15U) >> __builtin_clzll(table->capacity - 1);
}

/* The slot of `key`, or the empty one where it belongs, in a table that has a capacity. */
static inline HashSlot *hash_table_slot(const HashTable *table, uint64_t key) {
    size_t at = hash_table_home(table, key);
    while (table->slots[at].value && table->slots[at].key != key) at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

/* NULL if the table lacks the key. */
static inline void *hash_table_get(const HashTable *table, uint64_t key) {
    return table->count ? hash_table_slot(table, key)->value : NULL;
}

/* Finds or adds the slot of `key`. The caller gives a new one its value at once. NULL if memory ran out. */
MUST_USE HashSlot *hash_table_claim(HashTable *table, uint64_t key);

/* Sets the value of `key`, which is not NULL. False, with the table as it was, if memory ran out. */
MUST_USE bool hash_table_put(HashTable *table, uint64_t key, void *value);

/* Does nothing if the table lacks the key. Other entries may move. */
void hash_table_remove(HashTable *table, uint64_t key);

/* Frees the slots, but not what the values point to, and leaves an empty table. */
void hash_table_deinit(HashTable *table);

#endif
