#include "core/base/hash_table.h"

#include "core/base/huge_pages.h"

#include <assert.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

static bool grow(HashTable *table) {
    HashTable grown = {.count = table->count,
                       .capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY};
    grown.slots = calloc(grown.capacity, sizeof(HashSlot));
    if (!grown.slots) return false;
    prefer_huge_pages(grown.slots, grown.capacity * sizeof(HashSlot));
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].value) *hash_table_slot(&grown, table->slots[i].key) = table->slots[i];
    free(table->slots);
    *table = grown;
    return true;
}

HashSlot *hash_table_claim(HashTable *table, uint64_t key) {
    if (4 * table->count >= 3 * table->capacity && !grow(table)) return NULL;
    HashSlot *slot = hash_table_slot(table, key);
    table->count += !slot->value;
    slot->key = key;
    return slot;
}

bool hash_table_put(HashTable *table, uint64_t key, void *value) {
    assert(value);
    HashSlot *slot = hash_table_claim(table, key);
    if (slot) slot->value = value;
    return slot != NULL;
}

void hash_table_remove(HashTable *table, uint64_t key) {
    if (!hash_table_get(table, key)) return;
    HashSlot *slots = table->slots;
    size_t mask = table->capacity - 1, hole = (size_t)(hash_table_slot(table, key) - slots);
    /* A search stops at an empty slot, so each later entry whose search passes the hole moves back into it.
     */
    for (size_t at = (hole + 1) & mask; slots[at].value; at = (at + 1) & mask) {
        if (((at - hash_table_home(table, slots[at].key)) & mask) < ((at - hole) & mask)) continue;
        slots[hole] = slots[at];
        hole = at;
    }
    slots[hole] = (HashSlot){0};
    table->count--;
}

void hash_table_deinit(HashTable *table) {
    free(table->slots);
    *table = (HashTable){0};
}
