/* docs/internals/records.md has the formats that are read here. */
#include "server/live/feed.h"

#include "core/record/record.h"
#include "core/record/references.h"
#include "core/types/tree/codec.h"
#include "core/types/tree/key.h"
#include "server/engine/ops/values.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <inttypes.h>

/* The places in the payload of a collection or of one of its parts. */
enum { NODE_HEIGHT, NODE_VALUES, NODE_KEYS, MAP_IS_SORTED = NODE_ITEMS + 1 };

typedef struct {
    Request *request;
    const Commit *commit;
    OpenContainer *rows;
    CommitEntry *made; /* the commit's new entities, by id */
    size_t made_count;
    msgpack_zone zone; /* of the entry in hand */
} Feed;

static const msgpack_object nothing = {.type = MSGPACK_OBJECT_NIL};

/* Nil for whatever is not there, so that a record of another shape gives fewer rows and no crash. */
static const msgpack_object *item(const msgpack_object *array, size_t index) {
    return array->type == MSGPACK_OBJECT_ARRAY && index < array->via.array.size ? &array->via.array.ptr[index]
                                                                                : &nothing;
}

static uint64_t number(const msgpack_object *value) {
    return value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? value->via.u64 : 0;
}

static const msgpack_object *unpack(Feed *feed, Bytes bytes) {
    msgpack_object *object = msgpack_zone_malloc(&feed->zone, sizeof *object);
    if (object && msgpack_unpack(bytes.data, bytes.size, NULL, &feed->zone, object) == MSGPACK_UNPACK_SUCCESS)
        return object;
    request_fail(feed->request, ERR_STORAGE,
                 "an entry of commit %" PRIu64 " cannot be read; run slotdb check", feed->commit->number);
    return &nothing;
}

static bool is_shown_by_value(Tag kind) {
    return kind == TAG_BOX || kind == TAG_DATE || kind == TAG_BUFFER;
}

static int compare_ids(const void *left, const void *right) {
    Oid left_id = ((const CommitEntry *)left)->oid, right_id = ((const CommitEntry *)right)->oid;
    return (left_id > right_id) - (left_id < right_id);
}

/* The record of what `reference` names, if this commit made it. */
static Bytes made_record(const Feed *feed, const msgpack_object *reference) {
    CommitEntry wanted = {0};
    const CommitEntry *found = NULL;
    if (feed->made_count > 0 && wire_read_reference(reference, &wanted.oid))
        found = bsearch(&wanted, feed->made, feed->made_count, sizeof wanted, compare_ids);
    return found ? found->payload : (Bytes){"", 0};
}

static const msgpack_object *payload_of(const msgpack_object *record) {
    return item(record, number(item(record, 0)) > TAG_LAST_OBJECT ? 1 : 1 + CHANGE_PAYLOAD);
}

static void pack_held(Feed *feed, const msgpack_object *held) {
    Request *request = feed->request;
    Vm *vm = request->vm;
    Bytes record = made_record(feed, held);
    Tag kind = record_kind(record);
    Value value;
    if (kind == TAG_BOX) {
        msgpack_pack_object(&request->packer, *payload_of(unpack(feed, record)));
    } else if (is_shown_by_value(kind)) {
        Object *copy =
            object_new_tagged(vm, kind, kind == TAG_DATE ? BUILTIN(vm, DATE) : BUILTIN(vm, SEQUENCE));
        bool is_read = vm->types[kind]->decode(vm, copy, payload_of(unpack(feed, record)));
        pack_shallow(request, is_read ? cell_value(copy) : VALUE_NIL);
    } else if (held->type == MSGPACK_OBJECT_EXT && held->via.ext.type == RECORD_EXT_LIBRARY) {
        pack_shallow(request, record_unpack_value(vm, held, &value) ? value : VALUE_NIL);
    } else {
        msgpack_pack_object(&request->packer, *held);
    }
}

static msgpack_packer *begin_row(Feed *feed, Oid oid, const char *op, size_t more_fields) {
    msgpack_packer *packer = &feed->request->packer;
    feed->rows->count++;
    msgpack_pack_map(packer, 3 + more_fields);
    wire_pack_text(packer, "commit");
    msgpack_pack_uint64(packer, feed->commit->number);
    wire_pack_text(packer, "object");
    wire_pack_reference(packer, oid);
    wire_pack_text(packer, "op");
    if (op) wire_pack_text(packer, op);
    return packer;
}

static void pack_field(Feed *feed, const char *name, const msgpack_object *held) {
    wire_pack_text(&feed->request->packer, name);
    pack_held(feed, held);
}

static void pack_slots(Feed *feed, Oid oid, const msgpack_object *slots) {
    for (uint32_t i = 0; slots->type == MSGPACK_OBJECT_MAP && i < slots->via.map.size; i++) {
        const msgpack_object_kv *slot = &slots->via.map.ptr[i];
        bool is_removed = slot->val.type == MSGPACK_OBJECT_EXT && slot->val.via.ext.type == RECORD_EXT_ABSENT;
        begin_row(feed, oid, is_removed ? "remove" : "set", is_removed ? 1 : 2);
        pack_field(feed, "slot", &slot->key);
        if (!is_removed) pack_field(feed, "value", &slot->val);
    }
}

static void pack_key(Feed *feed, const msgpack_object *key, bool is_sorted) {
    Request *request = feed->request;
    if (key->type == MSGPACK_OBJECT_ARRAY) {
        Bytes whole = made_record(feed, item(key, 1));
        key = record_kind(whole) == TAG_BOX ? payload_of(unpack(feed, whole)) : item(key, 0);
    }
    bool has_bytes = key->type == MSGPACK_OBJECT_BIN || key->type == MSGPACK_OBJECT_STR;
    Bytes encoded = has_bytes ? param_text(key) : bytes_of(""), rest = encoded;
    Value value = is_sorted ? key_take(request->vm, &rest) : VALUE_ABSENT;
    if (!is_sorted)
        pack_mended_text(&request->packer, encoded);
    else if (value != VALUE_ABSENT && rest.size == 0)
        pack_copy(request, value);
    else
        msgpack_pack_bin_with_body(&request->packer, encoded.data, encoded.size);
}

/* `sorted` is NULL for a List. Each level is lower than the last, which bounds the recursion. */
static void pack_node(Feed *feed, const msgpack_object *node, uint64_t above, const msgpack_object *sorted,
                      OpenContainer *contents) {
    uint64_t height = number(item(node, NODE_HEIGHT));
    const msgpack_object *values = item(node, NODE_VALUES);
    if (height >= above || values->type != MSGPACK_OBJECT_ARRAY) return;
    for (uint32_t i = 0; i < values->via.array.size && !feed->request->result.failed; i++) {
        if (height > 0) {
            Bytes part = made_record(feed, item(values, i));
            if (part.size > 0) pack_node(feed, payload_of(unpack(feed, part)), height, sorted, contents);
            continue;
        }
        contents->count++;
        char id_key[ID_KEY_BYTES];
        Bytes key;
        if (sorted && item(node, NODE_KEYS)->type == MSGPACK_OBJECT_NIL &&
            node_unpack_id_key(item(values, i), id_key, &key))
            pack_key(feed,
                     &(msgpack_object){.type = MSGPACK_OBJECT_BIN, .via.bin = {(uint32_t)key.size, key.data}},
                     true);
        else if (sorted)
            pack_key(feed, item(item(node, NODE_KEYS), i),
                     sorted->type == MSGPACK_OBJECT_BOOLEAN && sorted->via.boolean);
        pack_held(feed, item(values, i));
    }
}

static bool has_rows(Tag kind) {
    return !kind_is_piece(kind) && kind != TAG_CALL;
}

static void pack_creation(Feed *feed, const CommitEntry *entry) {
    Tag kind = record_kind(entry->payload);
    if (kind == TAG_FREE || !has_rows(kind)) return;
    const msgpack_object *record = unpack(feed, entry->payload);
    bool is_collection = kind == TAG_LIST || kind == TAG_MAP;
    msgpack_packer *packer = begin_row(feed, entry->oid, "create", is_collection ? 2 : 1);
    pack_field(feed, "protos", item(record, 1 + CHANGE_PROTOS));
    if (is_collection) {
        ByteBuffer *result = &feed->request->result;
        const msgpack_object *root = payload_of(record);
        wire_pack_text(packer, "value");
        OpenContainer contents =
            kind == TAG_MAP ? byte_buffer_open_map(result) : byte_buffer_open_array(result);
        pack_node(feed, root, TREE_MAX_LEVELS, kind == TAG_MAP ? item(root, MAP_IS_SORTED) : NULL, &contents);
        byte_buffer_close(result, contents);
    }
    pack_slots(feed, entry->oid, item(record, 1 + CHANGE_SLOTS));
}

static void pack_change(Feed *feed, const CommitEntry *entry) {
    const msgpack_object *change = unpack(feed, entry->payload);
    if (item(change, CHANGE_SLOTS)->type != MSGPACK_OBJECT_MAP) {
        /* Either `become`, or a part of a collection, whose change has a note of its own. */
        const msgpack_object *became = item(item(change, 1 + CHANGE_PROTOS), 0);
        if (number(item(change, 0)) != TAG_FORWARDER || item(change, 1)->type != MSGPACK_OBJECT_MAP) return;
        begin_row(feed, entry->oid, "become", 1);
        pack_field(feed, "value", became);
        return;
    }
    pack_slots(feed, entry->oid, item(change, CHANGE_SLOTS));
    if (item(change, CHANGE_PROTOS)->type == MSGPACK_OBJECT_ARRAY) {
        begin_row(feed, entry->oid, "setProtos", 1);
        pack_field(feed, "protos", item(change, CHANGE_PROTOS));
    }
    const msgpack_object *payload = item(change, CHANGE_PAYLOAD);
    bool is_node = item(payload, NODE_CHANGE_ITEMS - 1) != &nothing &&
                   item(payload, NODE_HEIGHT)->type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
                   item(payload, NODE_VALUES)->type == MSGPACK_OBJECT_ARRAY;
    if (payload != &nothing && !is_node) begin_row(feed, entry->oid, "rewrite", 0);
}

static void pack_note(Feed *feed, const CommitEntry *entry) {
    const msgpack_object *note = unpack(feed, entry->payload), *op = item(note, 0), *key = item(note, 1);
    bool has_key = key->type != MSGPACK_OBJECT_NIL, has_value = has_key && !wire_is_text(op, "removeAt");
    msgpack_pack_object(begin_row(feed, entry->oid, NULL, (size_t)has_key + has_value), *op);
    if (has_key) pack_field(feed, "key", key);
    if (has_value) pack_field(feed, "value", item(note, 2));
}

static bool index_creations(Feed *feed, ByteBuffer *made) {
    CommitEntry entry;
    for (Bytes entries = feed->commit->entries; commit_next_entry(&entries, &entry);)
        if (entry.kind == COMMIT_CREATE) byte_buffer_append(made, &entry, sizeof entry);
    feed->made = (CommitEntry *)made->data;
    feed->made_count = made->size / sizeof entry;
    if (feed->made_count > 1) qsort(feed->made, feed->made_count, sizeof entry, compare_ids);
    return !made->failed;
}

void feed_pack_commit(Request *request, const Commit *commit, OpenContainer *rows) {
    Feed feed = {.request = request, .commit = commit, .rows = rows};
    ByteBuffer made = {0};
    if (!index_creations(&feed, &made) || !msgpack_zone_init(&feed.zone, MSGPACK_ZONE_CHUNK_SIZE)) {
        request_out_of_memory(request);
        byte_buffer_deinit(&made);
        return;
    }
    CommitEntry entry;
    for (Bytes entries = commit->entries; !request->result.failed && commit_next_entry(&entries, &entry);) {
        if (entry.kind == COMMIT_CREATE)
            pack_creation(&feed, &entry);
        else if (entry.kind == COMMIT_CHANGE)
            pack_change(&feed, &entry);
        else if (entry.kind == COMMIT_NOTE)
            pack_note(&feed, &entry);
        else if (entry.kind == COMMIT_WHOLE)
            begin_row(&feed, entry.oid, "rewrite", 0);
        else if (entry.kind == COMMIT_FREE && has_rows(record_kind(entry.payload)))
            begin_row(&feed, entry.oid, "free", 0);
        msgpack_zone_clear(&feed.zone);
    }
    msgpack_zone_destroy(&feed.zone);
    byte_buffer_deinit(&made);
}
