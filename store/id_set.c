#include "store/id_set.h"

#include "store/store.h"

#include <assert.h>
#include <stdlib.h>

enum { WORD_BITS = 64 };

static uint64_t bit_of(Oid oid) {
    return (uint64_t)1 << (oid % WORD_BITS);
}

static uint64_t *add_run(IdSet *set, uint64_t run) {
    assert(!set->sorted);
    uint64_t *words = calloc(ID_RUN_WORDS, sizeof *words);
    if (words && hash_table_put(&set->runs, run, words)) return words;
    free(words);
    return NULL;
}

Status id_set_add_run(IdSet *set, uint64_t run, const uint64_t *added, Error *error) {
    uint64_t *words = hash_table_get(&set->runs, run);
    if (!words) words = add_run(set, run);
    if (!words) return store_out_of_memory(error);
    for (size_t i = 0; i < ID_RUN_WORDS; i++) {
        set->count += (uint64_t)__builtin_popcountll(added[i] & ~words[i]);
        words[i] |= added[i];
    }
    return STATUS_OK;
}

Status id_set_add_many(IdSet *set, const Oid *ids, size_t count, Error *error) {
    uint64_t *words = NULL;
    for (size_t i = 0; i < count; i++) {
        uint64_t run = ids[i] / ID_RUN_SIZE;
        if (i == 0 || run != ids[i - 1] / ID_RUN_SIZE) {
            words = hash_table_get(&set->runs, run);
            if (!words && (words = add_run(set, run)) == NULL) return store_out_of_memory(error);
        }
        uint64_t *word = &words[ids[i] % ID_RUN_SIZE / WORD_BITS];
        set->count += !(*word & bit_of(ids[i]));
        *word |= bit_of(ids[i]);
    }
    return STATUS_OK;
}

Status id_set_add_all(IdSet *set, const IdSet *added, Error *error) {
    for (size_t i = 0; i < added->runs.capacity; i++) {
        const HashSlot *slot = &added->runs.slots[i];
        if (slot->value && id_set_add_run(set, slot->key, slot->value, error)) return error->status;
    }
    return STATUS_OK;
}

bool id_set_has(const IdSet *set, Oid oid) {
    const uint64_t *words = hash_table_get(&set->runs, oid / ID_RUN_SIZE);
    return words && (words[oid % ID_RUN_SIZE / WORD_BITS] & bit_of(oid));
}

Status id_set_add(IdSet *set, Oid oid, Error *error) {
    uint64_t *words = hash_table_get(&set->runs, oid / ID_RUN_SIZE);
    if (UNLIKELY(!words)) words = add_run(set, oid / ID_RUN_SIZE);
    if (UNLIKELY(!words)) return store_out_of_memory(error);
    uint64_t *word = &words[oid % ID_RUN_SIZE / WORD_BITS];
    set->count += !(*word & bit_of(oid));
    *word |= bit_of(oid);
    return STATUS_OK;
}

void id_set_prefetch(const IdSet *set, const Oid *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const uint64_t *words = hash_table_get(&set->runs, ids[i] / ID_RUN_SIZE);
        if (words) __builtin_prefetch(&words[ids[i] % ID_RUN_SIZE / WORD_BITS]);
    }
}

bool id_set_remove(IdSet *set, Oid oid) {
    uint64_t *words = hash_table_get(&set->runs, oid / ID_RUN_SIZE);
    if (!words || !(words[oid % ID_RUN_SIZE / WORD_BITS] & bit_of(oid))) return false;
    words[oid % ID_RUN_SIZE / WORD_BITS] &= ~bit_of(oid);
    set->count--;
    return true;
}

static int compare_keys(const void *left, const void *right) {
    uint64_t left_key = ((const HashSlot *)left)->key, right_key = ((const HashSlot *)right)->key;
    return (left_key > right_key) - (left_key < right_key);
}

Status id_set_freeze(IdSet *set, Error *error) {
    set->sorted = calloc(set->runs.count + 1, sizeof(HashSlot));
    if (!set->sorted) return store_out_of_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < set->runs.capacity; i++)
        if (set->runs.slots[i].value) set->sorted[count++] = set->runs.slots[i];
    qsort(set->sorted, count, sizeof(HashSlot), compare_keys);
    return STATUS_OK;
}

Oid id_run_next(uint64_t run, const uint64_t *words, Oid from) {
    for (Oid oid = from; oid / ID_RUN_SIZE == run; oid = (oid | (WORD_BITS - 1)) + 1) {
        uint64_t rest = words[oid % ID_RUN_SIZE / WORD_BITS] >> (oid % WORD_BITS);
        if (rest) return oid + (Oid)__builtin_ctzll(rest);
    }
    return 0;
}

Oid id_set_next(const IdSet *set, Oid after) {
    uint64_t run = (after + 1) / ID_RUN_SIZE;
    const uint64_t *words = hash_table_get(&set->runs, run);
    Oid found = words ? id_run_next(run, words, after + 1) : 0;
    if (found) return found;
    size_t low = 0, high = set->runs.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->sorted[middle].key <= run)
            low = middle + 1;
        else
            high = middle;
    }
    for (const HashSlot *slot = &set->sorted[low]; slot->value && !found; slot++)
        found = id_run_next(slot->key, slot->value, slot->key * ID_RUN_SIZE);
    return found;
}

void id_set_deinit(IdSet *set) {
    for (size_t i = 0; i < set->runs.capacity; i++) free(set->runs.slots[i].value);
    hash_table_deinit(&set->runs);
    free(set->sorted);
    *set = (IdSet){0};
}
