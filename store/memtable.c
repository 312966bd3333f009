#include "store/memtable.h"

#include "core/base/bytes.h"
#include "core/base/huge_pages.h"
#include "store/store.h"

#include <stdalign.h>
#include <stdlib.h>
#include <xxhash.h>

enum { FIRST_CHUNK_BYTES = 4096, CHUNK_BYTES_MAX = 16 << 20 };

struct MemtableChunk {
    MemtableChunk *older;
    size_t used, capacity;
    alignas(MemtableItem) char bytes[];
};

static MemtableItem *allocate(MemtableChunk **chunks, size_t bytes) {
    size_t size = (sizeof(MemtableItem) + bytes + alignof(MemtableItem) - 1) & ~(alignof(MemtableItem) - 1);
    MemtableChunk *chunk = *chunks;
    if (!chunk || size > chunk->capacity - chunk->used) {
        size_t capacity = chunk ? 2 * chunk->capacity : FIRST_CHUNK_BYTES;
        if (capacity > CHUNK_BYTES_MAX) capacity = CHUNK_BYTES_MAX;
        if (capacity < size) capacity = size;
        chunk = malloc(sizeof *chunk + capacity);
        if (!chunk) return NULL;
        prefer_huge_pages(chunk, sizeof *chunk + capacity);
        *chunk = (MemtableChunk){.older = *chunks, .capacity = capacity};
        *chunks = chunk;
    }
    chunk->used += size;
    return (MemtableItem *)(chunk->bytes + chunk->used - size);
}

MemtableItem *memtable_item_new(MemtableChunk **chunks, uint64_t commit, const CommitEntry *entry) {
    MemtableItem *item = allocate(chunks, entry->key.size + entry->payload.size);
    if (!item) return NULL;
    *item = (MemtableItem){.next = item,
                           .commit = commit,
                           .size = (uint32_t)entry->payload.size,
                           .key_size = (uint16_t)entry->key.size,
                           .kind = (uint16_t)entry->kind};
    if (entry->kind == COMMIT_SYSTEM) memcpy(item->bytes, entry->key.data, entry->key.size);
    memcpy(item->bytes + entry->key.size, entry->payload.data, entry->payload.size);
    return item;
}

void memtable_chunks_free(MemtableChunk **chunks) {
    while (*chunks) {
        MemtableChunk *chunk = *chunks;
        *chunks = chunk->older;
        free(chunk);
    }
}

/* Clients choose keys, so the seed is an address that they cannot know. */
static uint64_t key_hash(Bytes key) {
    static const char seed;
    return XXH3_64bits_withSeed(key.data, key.size, (uintptr_t)&seed);
}

/* Takes the item of `key` out of a ring. Returns the ring's newest item, if any is left. */
static MemtableItem *ring_without(MemtableItem *newest, Bytes key) {
    MemtableItem *before = newest;
    do {
        MemtableItem *item = before->next;
        if (bytes_compare(memtable_item_key(item), key) == 0) {
            before->next = item->next;
            return item == before ? NULL : before;
        }
        before = item;
    } while (before != newest);
    return newest;
}

Status memtable_add(Memtable *memtable, uint64_t commit, const CommitEntry *entry, Error *error) {
    bool is_system = entry->kind == COMMIT_SYSTEM;
    MemtableItem *item = memtable_item_new(&memtable->chunks, commit, entry);
    if (!item || (is_system && !array_reserve(&memtable->system_log, 1))) return store_out_of_memory(error);
    HashSlot *slot = is_system ? hash_table_claim(&memtable->system, key_hash(entry->key))
                               : hash_table_claim(&memtable->entities, entry->oid);
    if (!slot) return store_out_of_memory(error);

    MemtableItem *newest = slot->value;
    if (newest && entry->kind != COMMIT_CHANGE) newest = is_system ? ring_without(newest, entry->key) : NULL;
    if (newest) {
        item->next = newest->next;
        newest->next = item;
    }
    slot->value = item;
    if (is_system) memtable->system_log.items[memtable->system_log.count++] = item;
    return STATUS_OK;
}

const MemtableItem *memtable_find_system(const Memtable *memtable, Bytes key) {
    const MemtableItem *first = hash_table_get(&memtable->system, key_hash(key));
    for (const MemtableItem *item = first; item; item = item->next == first ? NULL : item->next)
        if (bytes_compare(memtable_item_key(item), key) == 0) return item;
    return NULL;
}

Status memtable_collect_system(const Memtable *memtable, Bytes prefix, Bytes after, MemtableItems *items,
                               Error *error) {
    for (size_t i = 0; i < memtable->system.capacity; i++) {
        const MemtableItem *first = memtable->system.slots[i].value;
        for (const MemtableItem *item = first; item; item = item->next == first ? NULL : item->next) {
            Bytes key = memtable_item_key(item);
            if (bytes_have_prefix(key, prefix) && bytes_compare(key, after) > 0 && !array_append(items, item))
                return store_out_of_memory(error);
        }
    }
    return STATUS_OK;
}

static int compare_items(const void *left_pointer, const void *right_pointer) {
    const MemtableItem *left = *(const MemtableItem *const *)left_pointer;
    const MemtableItem *right = *(const MemtableItem *const *)right_pointer;
    int order = bytes_compare(memtable_item_key(left), memtable_item_key(right));
    return order ? order : (left->commit < right->commit) - (left->commit > right->commit);
}

void memtable_sort(MemtableItems *items) {
    if (items->count) qsort((void *)items->items, items->count, sizeof *items->items, compare_items);
}

void memtable_deinit(Memtable *memtable) {
    memtable_chunks_free(&memtable->chunks);
    hash_table_deinit(&memtable->entities);
    hash_table_deinit(&memtable->system);
    array_deinit(&memtable->system_log);
}
