/* A memtable holds log entries in memory, by id or by key, until a sweep has written them into LMDB. It takes
 * the entries that the heap does not hold: all that recovery or a follower applies, and every free and system
 * entry. Filing an entry here is far cheaper than loading its entity, which is why a restart is quick. */
#ifndef STORE_MEMTABLE_H
#define STORE_MEMTABLE_H

#include "core/base/array.h"
#include "core/base/hash_table.h"
#include "store/commit.h"
#include "store/entity.h"

/* The items of one id, or of one hash of system keys, form a ring from oldest to newest. The hash table holds
 * the newest. A record or a free replaces the ring, so all of an id's items but the oldest are changes. */
struct MemtableItem {
    MemtableItem *next;
    uint64_t commit;
    uint32_t size; /* of the payload, which follows the key */
    uint16_t key_size;
    uint16_t kind;
    char bytes[];
};

typedef ARRAY_OF(const MemtableItem *) MemtableItems;

typedef struct MemtableChunk MemtableChunk;

/* All zeros is an empty memtable. Items stay in place until it is freed. */
typedef struct {
    HashTable entities, system;
    MemtableItems system_log; /* every system item in the order of filing, replaced ones too */
    MemtableChunk *chunks;
} Memtable;

static inline Bytes memtable_item_key(const MemtableItem *item) {
    return (Bytes){item->bytes, item->key_size};
}

static inline Bytes memtable_item_payload(const MemtableItem *item) {
    return (Bytes){item->bytes + item->key_size, item->size};
}

/* Copies an entry into `*chunks`, as a ring of one. NULL without memory. */
MemtableItem *memtable_item_new(MemtableChunk **chunks, uint64_t commit, const CommitEntry *entry);
void memtable_chunks_free(MemtableChunk **chunks);

/* Files a copy of any entry but a note. */
MUST_USE Status memtable_add(Memtable *memtable, uint64_t commit, const CommitEntry *entry, Error *error);

/* The newest item of an entity, or of a system key; NULL if there is none. */
static inline const MemtableItem *memtable_find(const Memtable *memtable, Oid oid) {
    return hash_table_get(&memtable->entities, oid);
}
const MemtableItem *memtable_find_system(const Memtable *memtable, Bytes key);

/* Appends to `items` a pointer to the newest item of each system key that has `prefix` and is above `after`.
 */
MUST_USE Status memtable_collect_system(const Memtable *memtable, Bytes prefix, Bytes after,
                                        MemtableItems *items, Error *error);

/* Sorts items by key, and for one key the newest first. */
void memtable_sort(MemtableItems *items);

void memtable_deinit(Memtable *memtable);

#endif
