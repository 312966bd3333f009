#include "store/log_index.h"

#include "store/internal.h"

#include <pthread.h>
#include <stdlib.h>

enum { FIRST_BUCKETS = 256, FEW_COMMITS = 16, SMALL_WINDOW = 64 << 10 };

/* A bit for each group of neighbouring ids says whether the index may have one of them. That spares a scan a
 * cache miss for each row. */
enum { FILTER_WORDS = 8192, FILTER_GROUP = 32, WORD_BITS = 64 };

/* Items, linked from the oldest to the newest. Readers start from `first`; only the writer uses `last`. */
typedef struct {
    MemtableItem *first, *last;
} Chain;

typedef struct {
    _Atomic Oid oid; /* 0 in an empty bucket; set after the chain */
    Chain chain;
} Bucket;

/* A table that has been outgrown stays, as a reader may be in it. It still has all that the reader needs. */
typedef struct Buckets {
    struct Buckets *outgrown;
    size_t count, capacity;
    Bucket all[];
} Buckets;

struct LogIndex {
    Disk *disk;
    Identity identity;
    const struct LogCuts *cuts;
    uint64_t checkpoint;
    LogPosition start;
    size_t users;

    _Atomic uint64_t commit, bytes;
    Buckets *_Atomic entities;
    _Atomic uint64_t filter[FILTER_WORDS];
    Chain system; /* one chain, since system keys are only ever scanned */

    pthread_mutex_t extending; /* guards the rest */
    LogPosition position;
    CommitTotals totals;
    size_t filed_entries; /* of the next commit, if memory ran out in the middle of it */
    MemtableChunk *chunks;
};

/* ---- Chains ---- */

static const MemtableItem *follow(MemtableItem *const *link, uint64_t commit) {
    const MemtableItem *item = __atomic_load_n(link, __ATOMIC_ACQUIRE);
    return item && item->commit <= commit ? item : NULL;
}

static void chain_append(Chain *chain, MemtableItem *item) {
    item->next = NULL;
    __atomic_store_n(chain->last ? &chain->last->next : &chain->first, item, __ATOMIC_RELEASE);
    chain->last = item;
}

/* The bucket of `oid`, or the empty one where it belongs. `*found` tells which. */
static Bucket *bucket_of(Buckets *buckets, Oid oid, bool *found) {
    size_t at = hash_table_home(&(HashTable){.capacity = buckets->capacity}, oid);
    for (;; at = (at + 1) & (buckets->capacity - 1)) {
        Oid there = atomic_load_explicit(&buckets->all[at].oid, memory_order_acquire);
        *found = there == oid;
        if (*found || !there) return &buckets->all[at];
    }
}

static void buckets_add(Buckets *buckets, Oid oid, Chain chain) {
    bool found;
    Bucket *bucket = bucket_of(buckets, oid, &found);
    bucket->chain = chain;
    atomic_store_explicit(&bucket->oid, oid, memory_order_release);
    buckets->count++;
}

static size_t filter_word(Oid oid) {
    return oid / FILTER_GROUP / WORD_BITS % FILTER_WORDS;
}

static uint64_t filter_bit(Oid oid) {
    return (uint64_t)1 << oid / FILTER_GROUP % WORD_BITS;
}

static bool may_have(const LogIndex *index, Oid oid) {
    return atomic_load_explicit(&index->filter[filter_word(oid)], memory_order_relaxed) & filter_bit(oid);
}

/* ---- Filing ---- */

static bool make_room(LogIndex *index) {
    Buckets *old = index->entities;
    if (old && old->count < old->capacity / 4 * 3) return true;
    size_t capacity = old ? 2 * old->capacity : FIRST_BUCKETS;
    Buckets *grown = calloc(1, sizeof *grown + capacity * sizeof(Bucket));
    if (!grown) return false;
    grown->outgrown = old;
    grown->capacity = capacity;
    for (size_t i = 0; old && i < old->capacity; i++)
        if (old->all[i].oid) buckets_add(grown, old->all[i].oid, old->all[i].chain);
    index->entities = grown;
    index->bytes += capacity * sizeof(Bucket);
    return true;
}

static bool file_entry(LogIndex *index, uint64_t commit, const CommitEntry *entry) {
    if (entry->kind == COMMIT_NOTE) return true;
    MemtableItem *item = make_room(index) ? memtable_item_new(&index->chunks, commit, entry) : NULL;
    if (!item) return false;
    if (entry->kind == COMMIT_SYSTEM) {
        chain_append(&index->system, item);
        return true;
    }
    bool found;
    Bucket *bucket = bucket_of(index->entities, entry->oid, &found);
    if (!may_have(index, entry->oid)) index->filter[filter_word(entry->oid)] |= filter_bit(entry->oid);
    Chain fresh = {0};
    chain_append(found ? &bucket->chain : &fresh, item);
    if (!found) buckets_add(index->entities, entry->oid, fresh);
    return true;
}

static Status file_commit(void *context, const Commit *commit, Error *error) {
    LogIndex *index = context;
    CommitEntry entry;
    size_t seen = 0;
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry);) {
        if (seen++ < index->filed_entries) continue;
        if (!file_entry(index, commit->number, &entry)) return store_out_of_memory(error);
        totals_add(&index->totals, commit, &entry);
        index->filed_entries++;
    }
    totals_add(&index->totals, commit, NULL);
    index->filed_entries = 0;
    index->bytes += commit->entries.size + seen * sizeof(MemtableItem);
    index->commit = commit->number;
    return STATUS_OK;
}

Status log_index_extend(LogIndex *index, uint64_t commit, Error *error) {
    if (index->commit >= commit) return STATUS_OK;
    pthread_mutex_lock(&index->extending);
    uint64_t filed = index->commit;
    SegmentReader reader = {.disk = index->disk,
                            .identity = index->identity,
                            .cuts = index->cuts,
                            .window_bytes = commit < filed + FEW_COMMITS ? SMALL_WINDOW : LOG_REPLAY_WINDOW};
    Status status = log_replay(&reader, &index->position, filed, commit, file_commit, index, error);
    segment_reader_deinit(&reader);
    pthread_mutex_unlock(&index->extending);
    return status;
}

/* ---- Looking up ---- */

EntityItems log_index_find(const LogIndex *index, Oid oid, uint64_t commit) {
    EntityItems items = {0};
    Buckets *buckets = index->entities;
    bool found = false;
    const Bucket *bucket = buckets && oid && may_have(index, oid) ? bucket_of(buckets, oid, &found) : NULL;
    for (const MemtableItem *item = found ? follow(&bucket->chain.first, commit) : NULL; item;
         item = follow(&item->next, commit)) {
        if (!items.first[0] || item->kind != COMMIT_CHANGE) items.first[0] = item;
        if (item->kind != COMMIT_CHANGE) items.whole = item;
        items.last[0] = item;
    }
    return items;
}

void log_index_overlay(const LogIndex *index, uint64_t commit, const Oid *ids, size_t count,
                       RawRecord *records) {
    for (size_t i = 0; i < count; i++) {
        if (LIKELY(!may_have(index, ids[i]))) continue;
        EntityItems items = log_index_find(index, ids[i], commit);
        bool is_whole = items.whole && items.whole == items.last[0] && items.whole->kind != COMMIT_FREE;
        if (items.last[0])
            records[i] = (RawRecord){.body = is_whole ? memtable_item_payload(items.whole) : (Bytes){0}};
    }
}

Status log_index_collect_ids(const LogIndex *index, uint64_t commit, IdSet *ids, Error *error) {
    const Buckets *buckets = index->entities;
    for (size_t i = 0; buckets && i < buckets->capacity; i++) {
        Oid oid = buckets->all[i].oid;
        if (oid && follow(&buckets->all[i].chain.first, commit) && id_set_add(ids, oid, error))
            return error->status;
    }
    return STATUS_OK;
}

Status log_index_collect_system(const LogIndex *index, uint64_t commit, Bytes prefix, Bytes after,
                                Memtable *newest, Error *error) {
    for (const MemtableItem *item = follow(&index->system.first, commit); item;
         item = follow(&item->next, commit)) {
        Bytes key = memtable_item_key(item);
        if (!bytes_have_prefix(key, prefix) || bytes_compare(key, after) <= 0) continue;
        if (memtable_add(newest, item->commit,
                         &(CommitEntry){COMMIT_SYSTEM, 0, key, memtable_item_payload(item)}, error))
            return error->status;
    }
    return STATUS_OK;
}

uint64_t log_index_commit(const LogIndex *index) {
    return index->commit;
}

uint64_t log_index_bytes(const LogIndex *index) {
    return index->bytes;
}

CommitTotals log_index_totals(const LogIndex *index) {
    return index->totals;
}

/* ---- Making and freeing ---- */

LogIndex *log_index_new(Disk *disk, const struct LogCuts *cuts, const TableState *state) {
    LogIndex *index = malloc(sizeof *index);
    if (!index) return NULL;
    *index = (LogIndex){.disk = disk,
                        .identity = state->identity,
                        .cuts = cuts,
                        .checkpoint = state->checkpoint.commit,
                        .start = state->position,
                        .users = 1,
                        .commit = state->checkpoint.commit,
                        .extending = PTHREAD_MUTEX_INITIALIZER,
                        .position = state->position,
                        .totals = state->checkpoint};
    return index;
}

bool log_index_follows(const LogIndex *index, const TableState *state) {
    return index->checkpoint == state->checkpoint.commit && index->start.segment == state->position.segment &&
           index->start.offset == state->position.offset;
}

LogIndex *log_index_retain(LogIndex *index) {
    index->users++;
    return index;
}

void log_index_release(LogIndex *index) {
    if (!index || --index->users > 0) return;
    for (Buckets *buckets = index->entities, *outgrown; buckets; buckets = outgrown) {
        outgrown = buckets->outgrown;
        free(buckets);
    }
    memtable_chunks_free(&index->chunks);
    pthread_mutex_destroy(&index->extending);
    free(index);
}
