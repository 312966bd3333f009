#include "store/memtable.h"

#include "core/base/bytes.h"
#include "core/base/huge_pages.h"
#include "store/store.h"

#include <stdalign.h>
#include <stdlib.h>
#include <xxhash.h>

enum { FIRST_CHUNK_BYTES = 4096, CHUNK_BYTES_MAX = 16 << 20 };

struct BacklogChunk {
    BacklogChunk *older;
    size_t used, capacity;
    alignas(BacklogItem) char bytes[];
};

static BacklogItem *item_new(Backlog *backlog, size_t bytes) {
    size_t size = (sizeof(BacklogItem) + bytes + alignof(BacklogItem) - 1) & ~(alignof(BacklogItem) - 1);
    BacklogChunk *chunk = backlog->chunks;
    if (!chunk || size > chunk->capacity - chunk->used) {
        size_t capacity = chunk ? 2 * chunk->capacity : FIRST_CHUNK_BYTES;
        if (capacity > CHUNK_BYTES_MAX) capacity = CHUNK_BYTES_MAX;
        if (capacity < size) capacity = size;
        chunk = malloc(sizeof *chunk + capacity);
        if (!chunk) return NULL;
        prefer_huge_pages(chunk, sizeof *chunk + capacity);
        *chunk = (BacklogChunk){.older = backlog->chunks, .capacity = capacity};
        backlog->chunks = chunk;
    }
    chunk->used += size;
    return (BacklogItem *)(chunk->bytes + chunk->used - size);
}

/* Clients choose keys, so the seed is an address that they cannot know. */
static uint64_t key_hash(Bytes key) {
    static const char seed;
    return XXH3_64bits_withSeed(key.data, key.size, (uintptr_t)&seed);
}

/* Takes the item of `key` out of a ring. Returns the ring's newest item, if any is left. */
static BacklogItem *ring_without(BacklogItem *newest, Bytes key) {
    BacklogItem *before = newest;
    do {
        BacklogItem *item = before->next;
        if (bytes_compare(backlog_item_key(item), key) == 0) {
            before->next = item->next;
            return item == before ? NULL : before;
        }
        before = item;
    } while (before != newest);
    return newest;
}

Status backlog_add(Backlog *backlog, uint64_t commit, const CommitEntry *entry, Error *error) {
    bool is_system = entry->kind == COMMIT_SYSTEM;
    BacklogItem *item = item_new(backlog, entry->key.size + entry->payload.size);
    if (!item) return store_out_of_memory(error);
    HashSlot *slot = is_system ? hash_table_claim(&backlog->system, key_hash(entry->key))
                               : hash_table_claim(&backlog->entities, entry->oid);
    if (!slot) return store_out_of_memory(error);
    *item = (BacklogItem){.next = item,
                          .commit = commit,
                          .size = (uint32_t)entry->payload.size,
                          .key_size = (uint16_t)entry->key.size,
                          .kind = (uint16_t)entry->kind};
    if (is_system) memcpy(item->bytes, entry->key.data, entry->key.size);
    memcpy(item->bytes + entry->key.size, entry->payload.data, entry->payload.size);

    BacklogItem *newest = slot->value;
    if (newest && entry->kind != COMMIT_CHANGE) newest = is_system ? ring_without(newest, entry->key) : NULL;
    if (newest) {
        item->next = newest->next;
        newest->next = item;
    }
    slot->value = item;
    backlog->system_entries += is_system;
    return STATUS_OK;
}

const BacklogItem *backlog_find_system(const Backlog *backlog, Bytes key) {
    const BacklogItem *first = hash_table_get(&backlog->system, key_hash(key));
    for (const BacklogItem *item = first; item; item = item->next == first ? NULL : item->next)
        if (bytes_compare(backlog_item_key(item), key) == 0) return item;
    return NULL;
}

Status backlog_collect_system(const Backlog *backlog, Bytes prefix, Bytes after, BacklogItems *items,
                              Error *error) {
    for (size_t i = 0; i < backlog->system.capacity; i++) {
        const BacklogItem *first = backlog->system.slots[i].value;
        for (const BacklogItem *item = first; item; item = item->next == first ? NULL : item->next) {
            Bytes key = backlog_item_key(item);
            if (bytes_have_prefix(key, prefix) && bytes_compare(key, after) > 0 && !array_append(items, item))
                return store_out_of_memory(error);
        }
    }
    return STATUS_OK;
}

static int compare_items(const void *left_pointer, const void *right_pointer) {
    const BacklogItem *left = *(const BacklogItem *const *)left_pointer;
    const BacklogItem *right = *(const BacklogItem *const *)right_pointer;
    int order = bytes_compare(backlog_item_key(left), backlog_item_key(right));
    return order ? order : (left->commit < right->commit) - (left->commit > right->commit);
}

void backlog_sort(BacklogItems *items) {
    if (items->count) qsort((void *)items->items, items->count, sizeof *items->items, compare_items);
}

void backlog_deinit(Backlog *backlog) {
    while (backlog->chunks) {
        BacklogChunk *chunk = backlog->chunks;
        backlog->chunks = chunk->older;
        free(chunk);
    }
    hash_table_deinit(&backlog->entities);
    hash_table_deinit(&backlog->system);
}
