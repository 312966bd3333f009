/* docs/internals/records.md has the formats that are read here. */
#include "server/live/feed.h"

#include "core/base/msgpack_walk.h"
#include "core/class/model.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "core/types/tree/codec.h"
#include "core/types/tree/key.h"
#include "server/engine/history/note.h"
#include "server/engine/ops/values.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <inttypes.h>

/* The places in the payload of a collection or of one of its parts. */
enum { NODE_HEIGHT, NODE_VALUES, NODE_KEYS, MAP_IS_SORTED = NODE_ITEMS + 1 };

enum { MOST_ROWS_THROUGH_LENS = 1000, MOST_ROWS_WHILE_ROAMING = 200 };

typedef struct {
    Request *request;
    const Commit *commit;
    OpenContainer *rows;
    Lens *lens;              /* NULL for the whole commit */
    uint64_t room, left_out; /* in rows */
    CommitEntry *made;       /* the commit's new entities, by id */
    size_t made_count;
    ItemOrigin item; /* for a lens that follows one; its `note` is cleared once passed, and `index` kept up */
    Oid last_layout; /* for a lens that roams: the last instance's, and whether its class was wanted */
    bool was_of_class;
    const char
        *builtin; /* for a lens that roams: the name of the object in hand or of its proto, if built in */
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

/* Nil is a value, so the lack of one is `NULL`. */
static const msgpack_object *unpack_if_any(Feed *feed, Bytes bytes) {
    return bytes.size > 0 ? unpack(feed, bytes) : NULL;
}

/* The entity that `held` names, as of a commit. Without a lens, only those that this commit made are known.
 */
static StoredEntity entity_at(Feed *feed, const msgpack_object *held, uint64_t commit) {
    StoredEntity entity = {.record = commit == feed->commit->number ? made_record(feed, held) : (Bytes){0}};
    Oid oid;
    if (entity.record.size > 0 || !feed->lens || !wire_read_reference(held, &oid) || oid < FIRST_USER_OID)
        return entity;
    return lens_look_up(feed->lens, feed->request, oid, commit, &entity) ? entity : (StoredEntity){0};
}

/* A copy of a stored Date or Sequence. */
static Value decode_value(Feed *feed, StoredEntity *entity) {
    Vm *vm = feed->request->vm;
    Tag kind = record_kind(entity->record);
    const CellType *type = vm->types[kind];
    Object *copy = object_new_tagged(vm, kind, kind == TAG_DATE ? BUILTIN(vm, DATE) : BUILTIN(vm, SEQUENCE));
    bool is_read = type->decode(vm, copy, payload_of(unpack(feed, entity->record)));
    for (Bytes change; is_read && stored_entity_next_change(entity, &change);) {
        const msgpack_object *payload = item(unpack(feed, change), CHANGE_PAYLOAD);
        if (payload != &nothing)
            is_read = (type->apply_change ? type->apply_change : type->decode)(vm, copy, payload);
    }
    return is_read ? cell_value(copy) : VALUE_NIL;
}

static void pack_held_at(Feed *feed, const msgpack_object *held, uint64_t commit) {
    Request *request = feed->request;
    StoredEntity entity = entity_at(feed, held, commit);
    Tag kind = record_kind(entity.record);
    Value value;
    if (kind == TAG_BOX)
        msgpack_pack_object(&request->packer, *payload_of(unpack(feed, entity.record)));
    else if (is_shown_by_value(kind))
        pack_shallow(request, decode_value(feed, &entity));
    else if (held->type == MSGPACK_OBJECT_EXT && held->via.ext.type == RECORD_EXT_LIBRARY)
        pack_shallow(request, record_unpack_value(request->vm, held, &value) ? value : VALUE_NIL);
    else
        msgpack_pack_object(&request->packer, *held);
}

static void pack_held(Feed *feed, const msgpack_object *held) {
    pack_held_at(feed, held, feed->commit->number);
}

/* ---- Rows ---- */

static bool is_narrowed(const Feed *feed) {
    return feed->lens && feed->lens->place.size > 0;
}

/* False if the row is only counted. Otherwise `more_fields` fields follow, and with `op` NULL first the op.
 */
static bool begin_row(Feed *feed, Oid oid, const char *op, size_t more_fields) {
    msgpack_packer *packer = &feed->request->packer;
    if (feed->room == 0) {
        feed->left_out++;
        return false;
    }
    feed->room--;
    feed->rows->count++;
    msgpack_pack_map(packer, 3 + (feed->builtin != NULL) + more_fields);
    if (feed->builtin) {
        wire_pack_text(packer, "builtin");
        wire_pack_text(packer, feed->builtin);
    }
    wire_pack_text(packer, "commit");
    msgpack_pack_uint64(packer, feed->commit->number);
    wire_pack_text(packer, "object");
    wire_pack_reference(packer, feed->lens && feed->lens->shown_as ? feed->lens->shown_as : oid);
    wire_pack_text(packer, "op");
    if (op) wire_pack_text(packer, op);
    return true;
}

static void pack_field(Feed *feed, const char *name, const msgpack_object *held) {
    wire_pack_text(&feed->request->packer, name);
    pack_held(feed, held);
}

static void pack_flag(Feed *feed, const char *name, bool truth) {
    wire_pack_text(&feed->request->packer, name);
    (truth ? msgpack_pack_true : msgpack_pack_false)(&feed->request->packer);
}

static size_t old_fields(const Feed *feed, const msgpack_object *old) {
    return !feed->lens ? 0 : old ? 1 : 2;
}

static void pack_old(Feed *feed, const msgpack_object *old) {
    if (!feed->lens) return;
    wire_pack_text(&feed->request->packer, "old");
    pack_held_at(feed, old ? old : &nothing, feed->commit->number - 1);
    if (!old) pack_flag(feed, "added", true);
}

/* `value` is NULL for a removal. */
static void pack_slot(Feed *feed, Oid oid, const msgpack_object *name, const msgpack_object *value) {
    if (is_narrowed(feed) && !msgpack_object_equal(*name, *unpack(feed, feed->lens->place))) return;
    const msgpack_object *old = feed->lens && name->type == MSGPACK_OBJECT_STR
                                    ? unpack_if_any(feed, lens_slot(feed->lens, param_text(name)))
                                    : NULL;
    if (!begin_row(feed, oid, value ? "set" : "remove", 1 + (value != NULL) + old_fields(feed, old))) return;
    pack_field(feed, "slot", name);
    if (value) pack_field(feed, "value", value);
    pack_old(feed, old);
}

static void pack_slots(Feed *feed, Oid oid, const msgpack_object *slots) {
    for (uint32_t i = 0; slots->type == MSGPACK_OBJECT_MAP && i < slots->via.map.size; i++) {
        const msgpack_object_kv *slot = &slots->via.map.ptr[i];
        bool is_removed = slot->val.type == MSGPACK_OBJECT_EXT && slot->val.via.ext.type == RECORD_EXT_ABSENT;
        pack_slot(feed, oid, &slot->key, is_removed ? NULL : &slot->val);
    }
}

/* Equal numbers are one key, however they are written. */
static bool keys_match(Vm *vm, const msgpack_object *left, const msgpack_object *right) {
    Value one, other;
    if (record_unpack_value(vm, left, &one) && value_is_numeric(one) &&
        record_unpack_value(vm, right, &other))
        return value_identical(one, other);
    return msgpack_object_equal(*left, *right);
}

/* Takes back the key that was packed from `start` on, and gives whether it is the lens's. */
static bool take_back_key(Feed *feed, size_t start) {
    ByteBuffer *result = &feed->request->result;
    bool matches = !result->failed &&
                   keys_match(feed->request->vm, unpack(feed, bytes_after(byte_buffer_bytes(result), start)),
                              unpack(feed, feed->lens->place));
    result->size = start;
    return matches;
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

static bool is_true(const msgpack_object *value) {
    return value->type == MSGPACK_OBJECT_BOOLEAN && value->via.boolean;
}

/* A new collection's entries. Through a narrowed lens, the one entry becomes a row. */
typedef struct {
    Oid oid;
    const msgpack_object *sorted; /* NULL for a List */
    OpenContainer packed;
} Contents;

static void pack_entry(Feed *feed, Contents *contents, const msgpack_object *leaf, size_t at) {
    const msgpack_object *held = item(item(leaf, NODE_VALUES), at);
    msgpack_object key = *item(item(leaf, NODE_KEYS), at);
    char id_key[ID_KEY_BYTES];
    Bytes implied;
    if (item(leaf, NODE_KEYS)->type == MSGPACK_OBJECT_NIL && node_unpack_id_key(held, id_key, &implied))
        key = (msgpack_object){.type = MSGPACK_OBJECT_BIN, .via.bin = {(uint32_t)implied.size, implied.data}};
    size_t start = feed->request->result.size, index = contents->packed.count++;
    if (contents->sorted) pack_key(feed, &key, is_true(contents->sorted));
    if (!contents->oid) {
        pack_held(feed, held);
        return;
    }
    if (!contents->sorted) msgpack_pack_uint64(&feed->request->packer, index);
    bool matches = take_back_key(feed, start);
    if (feed->lens->follows_item) matches = index == feed->lens->index;
    if (!matches || !begin_row(feed, contents->oid, "atPut", 2 + old_fields(feed, NULL))) return;
    const msgpack_object position = {MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = index};
    pack_field(feed, "key", contents->sorted ? unpack(feed, feed->lens->place) : &position);
    pack_field(feed, "value", held);
    pack_old(feed, NULL);
}

/* Each level is lower than the last, which bounds the recursion. */
static void pack_node(Feed *feed, const msgpack_object *node, uint64_t above, Contents *contents) {
    uint64_t height = number(item(node, NODE_HEIGHT));
    const msgpack_object *values = item(node, NODE_VALUES);
    if (height >= above || values->type != MSGPACK_OBJECT_ARRAY) return;
    for (uint32_t i = 0; i < values->via.array.size && !feed->request->result.failed; i++) {
        Bytes part = height > 0 ? made_record(feed, item(values, i)) : (Bytes){0};
        if (part.size > 0) pack_node(feed, payload_of(unpack(feed, part)), height, contents);
        if (height == 0) pack_entry(feed, contents, node, i);
    }
}

/* With `oid` 0, as one array or map. */
static void pack_contents(Feed *feed, const msgpack_object *record, Oid oid) {
    ByteBuffer *result = &feed->request->result;
    const msgpack_object *root = payload_of(record);
    Contents contents = {oid, number(item(record, 0)) == TAG_MAP ? item(root, MAP_IS_SORTED) : NULL, {0}};
    if (!oid)
        contents.packed = contents.sorted ? byte_buffer_open_map(result) : byte_buffer_open_array(result);
    pack_node(feed, root, TREE_MAX_LEVELS, &contents);
    if (!oid) byte_buffer_close(result, contents.packed);
}

static bool has_rows(Tag kind) {
    return !kind_is_piece(kind) && kind != TAG_CALL;
}

static void pack_shared(Feed *feed, const msgpack_object *payload) {
    pack_slot(feed, feed->lens->oid, unpack(feed, feed->lens->place),
              is_true(item(payload, SHARED_BOUND)) ? item(payload, SHARED_VALUE) : NULL);
}

static void pack_creation(Feed *feed, const CommitEntry *entry) {
    Tag kind = record_kind(entry->payload);
    if (kind == TAG_FREE || ((!feed->lens || feed->lens->roams) && !has_rows(kind))) return;
    const msgpack_object *record = unpack(feed, entry->payload);
    bool is_collection = kind == TAG_LIST || kind == TAG_MAP;
    /* A page of history has many commits, so it shows the contents only of a collection that has no parts. */
    bool has_value = is_collection && !(feed->lens && number(item(payload_of(record), NODE_HEIGHT)) > 0);
    if (is_narrowed(feed)) {
        if (is_collection) pack_contents(feed, record, entry->oid);
        if (feed->lens->shown_as && is_true(item(payload_of(record), SHARED_BOUND)))
            pack_shared(feed, payload_of(record));
    } else if (begin_row(feed, entry->oid, "create", 1 + has_value)) {
        pack_field(feed, "protos", item(record, 1 + CHANGE_PROTOS));
        if (has_value) wire_pack_text(&feed->request->packer, "value");
        if (has_value) pack_contents(feed, record, 0);
    }
    pack_slots(feed, entry->oid, item(record, 1 + CHANGE_SLOTS));
}

/* Whether these are the protos of a deleted instance. */
static bool show_deletion(Feed *feed, const msgpack_object *protos, uint64_t commit) {
    Bytes record = entity_at(feed, item(protos, 0), commit).record;
    return record_kind(record) == TAG_LAYOUT &&
           number(item(payload_of(unpack(feed, record)), LAYOUT_INSTANCE_STATE)) == INSTANCE_DELETED;
}

static void pack_protos(Feed *feed, Oid oid, const msgpack_object *protos) {
    const msgpack_object *old =
        feed->lens ? unpack_if_any(feed, byte_buffer_bytes(&feed->lens->protos)) : NULL;
    bool is_deleted = feed->lens && show_deletion(feed, protos, feed->commit->number);
    if (is_narrowed(feed) && !is_deleted) return;
    bool tells_deletion = is_deleted || (old && show_deletion(feed, old, feed->commit->number - 1));
    if (!begin_row(feed, oid, "setProtos", 1 + (old != NULL) + tells_deletion)) return;
    pack_field(feed, "protos", protos);
    if (old) pack_field(feed, "old", old);
    if (tells_deletion) pack_flag(feed, "deleted", is_deleted);
}

/* Through a lens, a Date or Sequence that was changed in place shows both its values. */
static void pack_rewrite(Feed *feed, Oid oid) {
    StoredEntity entity;
    uint64_t commit = feed->commit->number;
    bool has_values = feed->lens && feed->room > 0 &&
                      lens_look_up(feed->lens, feed->request, oid, commit, &entity) &&
                      is_shown_by_value(record_kind(entity.record));
    if (is_narrowed(feed) && oid != feed->lens->held) return;
    if (!begin_row(feed, oid, "rewrite", has_values ? 2 : 0) || !has_values) return;
    wire_pack_text(&feed->request->packer, "value");
    pack_shallow(feed->request, decode_value(feed, &entity));
    wire_pack_text(&feed->request->packer, "old");
    bool is_known = lens_look_up(feed->lens, feed->request, oid, commit - 1, &entity);
    pack_shallow(feed->request, is_known ? decode_value(feed, &entity) : VALUE_NIL);
}

static void pack_change(Feed *feed, const CommitEntry *entry) {
    const msgpack_object *change = unpack(feed, entry->payload);
    if (item(change, CHANGE_SLOTS)->type != MSGPACK_OBJECT_MAP) {
        /* Either `become`, or a part of a collection, whose change has a note of its own. */
        const msgpack_object *became = item(item(change, 1 + CHANGE_PROTOS), 0);
        if (number(item(change, 0)) != TAG_FORWARDER || item(change, 1)->type != MSGPACK_OBJECT_MAP) return;
        if (begin_row(feed, entry->oid, "become", 1)) pack_field(feed, "value", became);
        return;
    }
    pack_slots(feed, entry->oid, item(change, CHANGE_SLOTS));
    if (item(change, CHANGE_PROTOS)->type == MSGPACK_OBJECT_ARRAY)
        pack_protos(feed, entry->oid, item(change, CHANGE_PROTOS));
    const msgpack_object *payload = item(change, CHANGE_PAYLOAD);
    bool is_node = item(payload, NODE_CHANGE_ITEMS - 1) != &nothing &&
                   item(payload, NODE_HEIGHT)->type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
                   item(payload, NODE_VALUES)->type == MSGPACK_OBJECT_ARRAY;
    if (payload == &nothing || is_node) return;
    if (feed->lens && feed->lens->shown_as)
        pack_shared(feed, payload);
    else
        pack_rewrite(feed, entry->oid);
}

/* A key that is a List is a new one, made for the note. Through a lens it is shown by its items. */
static void pack_noted_key(Feed *feed, const msgpack_object *key) {
    Bytes record = made_record(feed, key);
    if (feed->lens && record_kind(record) == TAG_LIST)
        pack_contents(feed, unpack(feed, record), 0);
    else
        pack_held(feed, key);
}

/* Takes a List's notes in order, and gives whether this one wrote the followed item. */
static bool writes_item(ItemOrigin *item, Bytes packed) {
    if (item->note) {
        if (item->note == packed.data) item->note = NULL;
        return !item->note;
    }
    Note note = note_parse(packed);
    uint64_t edited = note_index(&note);
    if (note.edit == EDIT_INSERT && edited <= item->index) item->index++;
    if (note.edit == EDIT_REMOVE && edited < item->index) item->index--;
    return note.edit == EDIT_PUT && edited == item->index;
}

static void pack_note(Feed *feed, const CommitEntry *entry) {
    enum { NOTE_OP, NOTE_KEY, NOTE_VALUE, NOTE_OLD };
    const msgpack_object *note = unpack(feed, entry->payload), *op = item(note, NOTE_OP),
                         *key = item(note, NOTE_KEY);
    const msgpack_object *old = item(note, NOTE_OLD) == &nothing ? NULL : item(note, NOTE_OLD);
    bool has_key = !wire_is_text(op, "empty") && !wire_is_text(op, "rewrite");
    bool has_value = has_key && !wire_is_text(op, "removeAt");
    if (feed->lens && feed->lens->follows_item) {
        if (!writes_item(&feed->item, entry->payload)) return;
    } else if (has_key && is_narrowed(feed)) {
        size_t start = feed->request->result.size;
        pack_noted_key(feed, key);
        if (!take_back_key(feed, start)) return;
    }
    if (!begin_row(feed, entry->oid, NULL, has_key ? 1 + has_value + old_fields(feed, old) : 0)) return;
    msgpack_pack_object(&feed->request->packer, *op);
    if (!has_key) return;
    wire_pack_text(&feed->request->packer, "key");
    pack_noted_key(feed, key);
    if (has_value) pack_field(feed, "value", item(note, NOTE_VALUE));
    pack_old(feed, old);
}

/* ---- Commits ---- */

static bool index_creations(Feed *feed, ByteBuffer *made) {
    CommitEntry entry;
    for (Bytes entries = feed->commit->entries; commit_next_entry(&entries, &entry);)
        if (entry.kind == COMMIT_CREATE) byte_buffer_append(made, &entry, sizeof entry);
    feed->made = (CommitEntry *)made->data;
    feed->made_count = made->size / sizeof entry;
    if (feed->made_count > 1) qsort(feed->made, feed->made_count, sizeof entry, compare_ids);
    return !made->failed;
}

/* The id in a field that a layout has from its making on, or 0. */
static Oid part_of_layout(Feed *feed, Oid layout, size_t field) {
    StoredEntity entity;
    Oid part;
    return layout && lens_look_up(feed->lens, feed->request, layout, feed->commit->number, &entity) &&
                   wire_read_reference(item(payload_of(unpack(feed, entity.record)), field), &part)
               ? part
               : 0;
}

static bool is_of_lens_class(Feed *feed, const CommitEntry *entry) {
    Lens *lens = feed->lens;
    StoredEntity entity = {.record = entry->payload};
    if (entry->kind == COMMIT_NOTE || entry->kind == COMMIT_FREE ||
        (entry->kind != COMMIT_CREATE &&
         !lens_look_up(lens, feed->request, entry->oid, feed->commit->number, &entity)) ||
        record_kind(entity.record) != TAG_INSTANCE)
        return false;
    const msgpack_object *protos = item(unpack(feed, entity.record), 1 + CHANGE_PROTOS);
    for (Bytes change; stored_entity_next_change(&entity, &change);) {
        const msgpack_object *later = item(unpack(feed, change), CHANGE_PROTOS);
        if (later->type == MSGPACK_OBJECT_ARRAY) protos = later;
    }
    Oid layout;
    if (!wire_read_reference(item(protos, 0), &layout)) return false;
    if (layout == feed->last_layout) return feed->was_of_class;
    feed->last_layout = layout;
    feed->was_of_class = false;
    /* The layout of a deleted instance is a variant, whose base has the class. */
    Oid class = part_of_layout(feed, layout, LAYOUT_CLASS);
    if (!class) class = part_of_layout(feed, part_of_layout(feed, layout, LAYOUT_BASE), LAYOUT_CLASS);
    for (size_t i = 0; i < lens->classes.count; i++) feed->was_of_class |= lens->classes.items[i] == class;
    return feed->was_of_class;
}

/* The lens must have the entry's object as it was before the commit. */
static const char *builtin_behind(Feed *feed, const CommitEntry *entry) {
    Oid oid = entry->oid;
    if (oid > BUILTIN_COUNT) {
        const msgpack_object *protos = entry->kind == COMMIT_CREATE
                                           ? item(unpack(feed, entry->payload), 1 + CHANGE_PROTOS)
                                           : unpack_if_any(feed, byte_buffer_bytes(&feed->lens->protos));
        if (!protos || !wire_read_reference(item(protos, 0), &oid)) return NULL;
    }
    return oid >= 1 && oid <= BUILTIN_COUNT ? builtin_name((Builtin)(oid - 1)) : NULL;
}

/* Turns a lens that roams to the entry's object, or to none. */
static void roam(Feed *feed, const CommitEntry *entry) {
    Lens *lens = feed->lens;
    lens->oid = lens->classes.count == 0 || is_of_lens_class(feed, entry) ? entry->oid : 0;
    feed->builtin = NULL;
    if (!lens->oid || entry->kind == COMMIT_NOTE) return;
    lens->kind = entry->kind == COMMIT_CHANGE ? TAG_OBJECT : record_kind(entry->payload);
    if (feed->room > 0) lens_rewind(lens, feed->request, feed->commit->number - 1);
    /* The parts of classes and of stacks would bury what people look for. */
    Tag kind = lens->kind;
    if (kind == TAG_LAYOUT || kind == TAG_TUPLE || kind == TAG_CONTINUATION || kind == TAG_LOCALS)
        lens->oid = 0;
    else if (feed->room > 0 &&
             (entry->kind == COMMIT_CHANGE || (entry->kind == COMMIT_CREATE && has_rows(kind))))
        feed->builtin = builtin_behind(feed, entry);
}

/* Gives the number of rows that had no room. */
static uint64_t pack_commit(Feed feed) {
    Request *request = feed.request;
    const Commit *commit = feed.commit;
    ByteBuffer made = {0};
    if (!index_creations(&feed, &made) || !msgpack_zone_init(&feed.zone, MSGPACK_ZONE_CHUNK_SIZE)) {
        request_out_of_memory(request);
        byte_buffer_deinit(&made);
        return 0;
    }
    if (feed.lens && feed.lens->follows_item) feed.item = lens_trace_item(feed.lens, request, commit);
    CommitEntry entry;
    for (Bytes entries = commit->entries; !request->result.failed && commit_next_entry(&entries, &entry);) {
        if (feed.lens && feed.lens->roams) {
            if (feed.left_out > 0 || request->error.status)
                break; /* to count the rest would take a lookup for each */
            roam(&feed, &entry);
        }
        if (feed.lens && entry.oid != feed.lens->oid) {
            bool is_edit = entry.kind == COMMIT_CHANGE || entry.kind == COMMIT_WHOLE;
            if (is_edit && entry.oid == feed.lens->held) pack_rewrite(&feed, entry.oid);
        } else if (entry.kind == COMMIT_CREATE)
            pack_creation(&feed, &entry);
        else if (entry.kind == COMMIT_CHANGE)
            pack_change(&feed, &entry);
        else if (entry.kind == COMMIT_NOTE)
            pack_note(&feed, &entry);
        else if (entry.kind == COMMIT_WHOLE)
            begin_row(&feed, entry.oid, "rewrite", 0);
        else if (entry.kind == COMMIT_FREE && !is_narrowed(&feed) && has_rows(record_kind(entry.payload)))
            begin_row(&feed, entry.oid, "free", 0);
        msgpack_zone_clear(&feed.zone);
    }
    msgpack_zone_destroy(&feed.zone);
    byte_buffer_deinit(&made);
    return feed.left_out;
}

void feed_pack_commit(Request *request, const Commit *commit, OpenContainer *rows) {
    pack_commit((Feed){request, commit, rows, .room = UINT64_MAX});
}

uint64_t feed_pack_through(Request *request, const Commit *commit, Lens *lens, OpenContainer *rows) {
    return pack_commit((Feed){request, commit, rows, lens,
                              .room = lens->roams ? MOST_ROWS_WHILE_ROAMING : MOST_ROWS_THROUGH_LENS});
}

bool lens_sees(Lens *lens, Request *request, const Commit *commit) {
    return pack_commit((Feed){request, commit, .lens = lens}) > 0;
}

uint64_t feed_count_writes(const Commit *commit) {
    uint64_t count = 0;
    CommitEntry entry;
    for (Bytes entries = commit->entries; commit_next_entry(&entries, &entry);) {
        PackedToken fields, slots;
        if (entry.kind == COMMIT_NOTE ||
            (entry.kind == COMMIT_CREATE && has_rows(record_kind(entry.payload))))
            count++;
        else if (entry.kind == COMMIT_CHANGE && packed_take_token(&entry.payload, &fields) &&
                 packed_take_token(&entry.payload, &slots) && slots.kind == PACKED_MAP)
            count += slots.length + (fields.length == CHANGE_PROTOS + 1);
    }
    return count;
}
