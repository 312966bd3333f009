#include "server/engine/lookahead.h"

#include "core/base/msgpack_walk.h"
#include "core/heap/tables.h"
#include "core/record/peek.h"
#include "core/types/map.h"
#include "core/types/tree/key.h"
#include "protocol/wire.h"

#include <endian.h>
#include <xxhash.h>

enum {
    MOST_TOKENS = 1024,
    FIXSTR = 0xa0,
    STR_8 = 0xd9,
    FIXEXT_8 = 0xd7,
    ARRAY_OF_4 = 0x94,
};

void lookahead_learn(Lookahead *lookahead, const msgpack_object *cue, Oid map) {
    bool is_text = cue->type == MSGPACK_OBJECT_STR;
    if (!is_text && cue->type != MSGPACK_OBJECT_EXT) return;
    Bytes word =
        is_text ? (Bytes){cue->via.str.ptr, cue->via.str.size} : (Bytes){cue->via.ext.ptr, cue->via.ext.size};
    if (word.size > LOOKAHEAD_LONGEST_KEY) return;
    uint64_t hash = XXH3_64bits(word.data, word.size);
    lookahead->cues[hash % LOOKAHEAD_WORDS].hash = hash;
    lookahead->cues[hash % LOOKAHEAD_WORDS].map = map;
}

/* False if the word is a cue, which then sets `*map`, or if it has been met lately. */
static bool is_news(Lookahead *lookahead, Bytes word, Oid *map) {
    uint64_t hash = XXH3_64bits(word.data, word.size);
    size_t at = hash % LOOKAHEAD_WORDS;
    if (lookahead->cues[at].hash == hash) {
        *map = lookahead->cues[at].map;
        return false;
    }
    if (!*map || lookahead->seen[at] == hash) return false;
    lookahead->seen[at] = hash;
    return true;
}

static void want_key(LookaheadBatch *batch, Oid oid, Bytes key) {
    Entity *map = resident_peek(batch->vm->tables, oid);
    if (!map || map->cell.tag != TAG_MAP) return;
    if (map_is_sorted((Map *)map)) {
        /* The key's terminator is left off: a search for this prefix passes through the same nodes. */
        char *encoded = batch->encoded[batch->count];
        encoded[0] = KEY_TEXT;
        memcpy(encoded + 1, key.data, key.size);
        key = (Bytes){encoded, 1 + key.size};
    }
    batch->wanted[batch->count++] = (Prefetch){.oid = oid, .key = key};
}

static void see_token(LookaheadBatch *batch, const char *token, size_t size, Oid *map) {
    uint8_t head = (uint8_t)token[0];
    size_t header = head >> 5 == FIXSTR >> 5 ? 1 : head == STR_8 || head == FIXEXT_8 ? 2 : size;
    Bytes word = {token + header, size - header};
    if (word.size == 0 || word.size > LOOKAHEAD_LONGEST_KEY) return;
    bool is_key = is_news(batch->lookahead, word, map);
    if (head == FIXEXT_8 && token[1] == WIRE_EXT_REFERENCE) {
        Oid oid;
        memcpy(&oid, word.data, sizeof oid);
        batch->wanted[batch->count++] = (Prefetch){.oid = be64toh(oid)};
    } else if (is_key && head != FIXEXT_8) {
        want_key(batch, *map, word);
    }
}

void lookahead_begin(LookaheadBatch *batch, Lookahead *lookahead, const Vm *vm) {
    batch->lookahead = lookahead;
    batch->vm = vm;
    batch->tokens = batch->count = 0;
}

bool lookahead_has_room(const LookaheadBatch *batch) {
    return batch->count < LOOKAHEAD_LOOKUPS && batch->tokens < MOST_TOKENS;
}

size_t lookahead_add(LookaheadBatch *batch, Bytes queued, Oid *map) {
    const char *input = queued.data;
    size_t at = 0, end = queued.size;
    for (size_t size; at < end && lookahead_has_room(batch); at += size, batch->tokens++) {
        size = packed_token_size((const uint8_t *)input + at, end - at);
        if (size > end - at) break;
        if (size > 1)
            see_token(batch, input + at, size, map);
        else if ((uint8_t)input[at] == ARRAY_OF_4 && at + 1 < end && input[at + 1] == WIRE_REQUEST)
            *map = 0;
    }
    return at;
}

_Static_assert((int)LOOKAHEAD_LOOKUPS <= (int)STORE_PREFETCH_MAX, "the store takes a whole batch");

/* Goes on in the store with the lookups that have come to an entity which is not in memory. Those that have a
 * key yet to find are at a Map's leaf, whose record leads them on. */
static void fetch_records(LookaheadBatch *batch, Store *store, bool at_leaves) {
    Prefetch *cold[LOOKAHEAD_LOOKUPS];
    Oid ids[LOOKAHEAD_LOOKUPS];
    Bytes records[LOOKAHEAD_LOOKUPS];
    size_t count = 0;
    for (Prefetch *wanted = batch->wanted; wanted < batch->wanted + batch->count; wanted++) {
        if ((wanted->key.size > 0) != at_leaves || resident_peek(batch->vm->tables, wanted->oid)) continue;
        cold[count] = wanted;
        ids[count++] = wanted->oid;
    }
    if (count > 0) store_prefetch(store, ids, count, records);
    for (size_t i = 0; at_leaves && i < count; i++) {
        Oid found = scalar_reference(leaf_record_at(records[i], cold[i]->key));
        if (!found) continue;
        *cold[i] = (Prefetch){.oid = found};
        __builtin_prefetch(residents_first_place(&batch->vm->tables->residents, found));
    }
}

void lookahead_fetch(LookaheadBatch *batch, Store *store) {
    /* A lone lookup has nothing to overlap with. */
    if (batch->count < 2) return;
    prefetch_together(batch->vm, batch->wanted, batch->count);
    /* If the last batch needed the store, this one probably will. */
    if (batch->lookahead->loads != store_loads(store)) {
        batch->lookahead->loads = store_loads(store);
        fetch_records(batch, store, true);
        fetch_records(batch, store, false);
    }
    /* If the last batch wrote, this one probably will. */
    if (batch->lookahead->commit == store_run_commit(store)) return;
    batch->lookahead->commit = store_run_commit(store);
    Oid reached[LOOKAHEAD_LOOKUPS];
    for (size_t i = 0; i < batch->count; i++) reached[i] = batch->wanted[i].oid;
    store_expect_changes(store, reached, batch->count);
}
