/* Log entries that neither LMDB nor the heap need hold, filed by id or key until a sweep has written them:
 * all that recovery or a follower applies, and every free and system entry. Filing an entry is far cheaper
 * than loading its entity, which is why a restart is quick. */
#ifndef STORE_MEMTABLE_H
#define STORE_MEMTABLE_H

#include "core/base/array.h"
#include "core/base/hash_table.h"
#include "store/commit.h"
#include "store/entity.h"

/* The items of one id, or of one hash of system keys, form a ring from oldest to newest. The map holds the
 * newest. Only the oldest of an id can be anything but a change. */
struct BacklogItem {
    BacklogItem *next;
    uint64_t commit;
    uint32_t size; /* of the payload, which follows the key */
    uint16_t key_size;
    uint16_t kind;
    char bytes[];
};

typedef ARRAY_OF(const BacklogItem *) BacklogItems;

typedef struct BacklogChunk BacklogChunk;

/* All zeros is an empty backlog. Items stay in place until it is freed. */
typedef struct {
    HashTable entities, system;
    size_t system_entries; /* filed, the replaced ones too */
    BacklogChunk *chunks;
} Backlog;

static inline Bytes backlog_item_key(const BacklogItem *item) {
    return (Bytes){item->bytes, item->key_size};
}

static inline Bytes backlog_item_payload(const BacklogItem *item) {
    return (Bytes){item->bytes + item->key_size, item->size};
}

/* Files a copy of any entry but a note. */
MUST_USE Status backlog_add(Backlog *backlog, uint64_t commit, const CommitEntry *entry, Error *error);

/* The newest item of an entity, or of a system key; NULL if there is none. */
static inline const BacklogItem *backlog_find(const Backlog *backlog, Oid oid) {
    return hash_table_get(&backlog->entities, oid);
}
const BacklogItem *backlog_find_system(const Backlog *backlog, Bytes key);

/* Appends to `items` a pointer to the newest item of each system key that has `prefix` and is above `after`.
 */
MUST_USE Status backlog_collect_system(const Backlog *backlog, Bytes prefix, Bytes after, BacklogItems *items,
                                       Error *error);

/* Sorts such pointers by key, and for one key the newest first. */
void backlog_sort(BacklogItems *items);

void backlog_deinit(Backlog *backlog);

#endif
