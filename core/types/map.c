#include "core/types/map.h"

#include "core/heap/hooks.h"
#include "core/types/hooks.h"
#include "core/types/list.h"
#include "core/types/sequence.h"
#include "core/types/tree/check.h"
#include "core/types/tree/codec.h"
#include "core/types/tree/node_keys.h"
#include "core/types/tree/tree.h"

struct Map {
    Object object;
    Node root;
    uint64_t size;
    bool sorted;
};

/* A Map's record has its size and kind after its root. */
enum { MAP_EXTRA_ITEMS = 2 };

Map *map_new(Vm *vm) {
    return object_new_tagged(vm, TAG_MAP, BUILTIN(vm, MAP));
}

Map *sorted_map_new(Vm *vm) {
    Map *map = object_new_tagged(vm, TAG_MAP, BUILTIN(vm, SORTED_MAP));
    map->sorted = true;
    return map;
}

Map *map_new_like(Vm *vm, Map *model) {
    Map *map = object_new_tagged(vm, TAG_MAP, collection_proto(vm, &model->object));
    map->sorted = model->sorted;
    return map;
}

void map_make_sorted(Map *map) {
    map->sorted = true;
}

bool map_is_sorted(const Map *map) {
    return map->sorted;
}

size_t map_size(Vm *vm, const Map *map) {
    if (observer_wants_keys(vm->reads, map)) observer_tell(vm->reads, ASPECT_SIZE, map, NULL);
    return map->size;
}

static inline void report_key(Observer *observer, const Map *map, Bytes key) {
    if (observer_wants_keys(observer, map)) observer_tell_keys(observer, map, (KeySpan){key, key, true});
}

Value map_held_at(Vm *vm, Map *map, Bytes key) {
    report_key(vm->reads, map, key);
    return tree_held_at(vm, (Tree *)map, key);
}

Value map_at_encoded(Vm *vm, Map *map, Bytes key) {
    return vm_resolve(vm, map_held_at(vm, map, key));
}

static void announce(Vm *vm, Map *map, Bytes key) {
    if (UNLIKELY(collection_will_change(vm, &map->object))) followers_note_key(vm, map, key);
}

Value map_put_encoded(Vm *vm, Map *map, Bytes key, Value value) {
    announce(vm, map, key);
    Path path;
    bool found;
    report_key(vm->reads, map, key);
    const Node *leaf = tree_find_key(vm, (Tree *)map, key, &path, &found);
    report_key(vm->writes, map, key);
    if (found) {
        Value old = leaf->values->items[path.indexes[path.leaf]];
        tree_set_value(vm, &path, value);
        return old;
    }
    Entry entry = {.value = value, .key = key};
    if (key.size >= NODE_LONG_KEY) {
        entry.long_key = text_new_binary(vm, key);
        entry.key.size = NODE_LONG_KEY;
    }
    if (vm_faulted(vm)) return VALUE_ABSENT;
    vm_write(vm, map);
    map->size++;
    tree_insert(vm, &path, entry);
    return VALUE_ABSENT;
}

Value map_remove_encoded(Vm *vm, Map *map, Bytes key) {
    Path path;
    bool found;
    report_key(vm->reads, map, key);
    const Node *leaf = tree_find_key(vm, (Tree *)map, key, &path, &found);
    if (!found) return VALUE_ABSENT;
    announce(vm, map, key);
    report_key(vm->writes, map, key);
    Value old = leaf->values->items[path.indexes[path.leaf]];
    vm_write(vm, map);
    map->size -= map->size > 0;
    tree_remove(vm, &path);
    return old;
}

/* The key's bytes, which for a Map are the Sequence's own. False with an exception. */
static inline bool encode(const Map *map, Value key, KeyBuilder *builder, Bytes *encoded) {
    Vm *vm = builder->vm;
    if (map->sorted) {
        if (!key_add(builder, key)) return false;
        *encoded = key_bytes(builder);
        if (!builder->has_reference) return true;
        vm_raise(vm, "a SortedMap's key must be nil, a boolean, a Number, a Date, a Sequence or a List of "
                     "these; for an object, use its uniqueId");
        return false;
    }
    const Text *text = value_as(key, TAG_TEXT);
    if (LIKELY(text && !(text->cell.flags & TEXT_BINARY))) {
        *encoded = text_bytes(text);
    } else if (value_is_sequence(key) && sequence_is_text(key)) {
        *encoded = sequence_bytes(key);
    } else {
        vm_raise(vm, "a Map's key must be text, not %s; a SortedMap takes other keys",
                 value_is_sequence(key) ? "bytes" : value_type_name(vm, key));
        return false;
    }
    return encoded->size < NODE_LONG_KEY || vm_spend(vm, encoded->size / 16);
}

bool map_encode_key(const Map *map, Value key, KeyBuilder *encoded) {
    Bytes bytes;
    if (!encode(map, key, encoded, &bytes)) return false;
    if (!map->sorted) key_add_raw(encoded, bytes);
    return true;
}

static void report_damaged_key(Vm *vm, const Map *map) {
    vm_fault(vm, ERR_STORAGE, "a key of the Map %llu is damaged; run slotdb check",
             (unsigned long long)map->object.oid);
}

Value map_decode_key(Vm *vm, const Map *map, Bytes encoded) {
    Value key = VALUE_ABSENT;
    if (map->sorted)
        key = key_take(vm, &encoded);
    else if (bytes_are_utf8(encoded))
        return text_new(vm, encoded);
    if (key != VALUE_ABSENT && encoded.size == 0) return key;
    List *values = list_new(vm);
    for (; key != VALUE_ABSENT; key = key_take(vm, &encoded)) {
        list_append(vm, values, key);
        if (encoded.size == 0) return cell_value(values);
    }
    report_damaged_key(vm, map);
    return VALUE_NIL;
}

/* `key` is VALUE_ABSENT if there is no value for it yet. The note keeps a key that cannot change. */
static void note(Vm *vm, Map *map, const char *operation, Value key, Bytes encoded, Value value, Value old) {
    if (!(map->object.cell.flags & CELL_STORED)) return;
    if (key == VALUE_ABSENT || value_is_object(key)) key = map_decode_key(vm, map, encoded);
    vm_note(vm, &map->object, operation, key, value, old);
}

Value map_at(Vm *vm, Map *map, Value key) {
    KeyBuilder builder;
    key_init(&builder, vm);
    Bytes encoded;
    return encode(map, key, &builder, &encoded) ? map_at_encoded(vm, map, encoded) : VALUE_RAISED;
}

bool map_put(Vm *vm, Map *map, Value key, Value value) {
    KeyBuilder builder;
    key_init(&builder, vm);
    Bytes encoded;
    if (!encode(map, key, &builder, &encoded)) return false;
    note(vm, map, "atPut", key, encoded, value, map_put_encoded(vm, map, encoded, value));
    return true;
}

bool map_remove(Vm *vm, Map *map, Value key) {
    KeyBuilder builder;
    key_init(&builder, vm);
    Bytes encoded;
    if (!encode(map, key, &builder, &encoded)) return false;
    Value old = map_remove_encoded(vm, map, encoded);
    if (old != VALUE_ABSENT) note(vm, map, "removeAt", key, encoded, VALUE_NIL, old);
    return true;
}

Value map_at_text(Vm *vm, Map *map, Bytes key) {
    if (!map->sorted) return map_at_encoded(vm, map, key);
    Value value = map_at(vm, map, text_new(vm, key));
    return value == VALUE_RAISED ? VALUE_ABSENT : value;
}

void map_put_text(Vm *vm, Map *map, Bytes key, Value value) {
    KeyBuilder builder;
    key_init(&builder, vm);
    if (map->sorted && !encode(map, text_new(vm, key), &builder, &key)) return;
    note(vm, map, "atPut", VALUE_ABSENT, key, value, map_put_encoded(vm, map, key, value));
}

void map_clear(Vm *vm, Map *map) {
    if (map->root.count == 0) return;
    if (UNLIKELY(collection_will_change(vm, &map->object))) {
        Map *heir = map->sorted ? sorted_map_new(vm) : map_new(vm);
        heir->root = map->root;
        heir->size = map->size;
        followers_hand_over(vm, &map->object, &heir->object);
    }
    observer_tell_keys(vm->writes, map, (KeySpan){0});
    vm_write(vm, map);
    map->root = (Node){0};
    map->size = 0;
    if (map->object.cell.flags & CELL_STORED)
        vm_note(vm, &map->object, "empty", VALUE_NIL, VALUE_NIL, VALUE_ABSENT);
}

/* A copy of a key that is short enough to lie in a cursor; any other key itself. */
static Bytes copy_if_short(Bytes key, KeyRoom *room) {
    if (key.size > 0 && key.size <= sizeof room->bytes) key.data = memmove(room->bytes, key.data, key.size);
    return key;
}

Bytes map_copy_key(const MapCursor *cursor, KeyRoom *room) {
    return copy_if_short(cursor->key, room);
}

Bytes map_keep_key(const MapCursor *cursor) {
    if (cursor->key.data != cursor->room.bytes) return cursor->key;
    return text_bytes(value_cell(text_new_binary(cursor->vm, cursor->key)));
}

/* Shows the entry that the cursor has come to, if it is within the range. */
static bool arrive(MapCursor *cursor) {
    MapRange range = cursor->range;
    cursor->key = node_whole_key(cursor->vm, cursor->leaf, cursor->index, &cursor->room);
    /* Few tests have a packed leaf, so under stress every key lasts as briefly as a packed one. */
    if (UNLIKELY(cursor->vm->options.stress)) cursor->key = map_copy_key(cursor, &cursor->room);
    cursor->held = cursor->leaf->values->items[cursor->index];
    if (!vm_spend(cursor->vm, 1 + cursor->key.size / 16) || vm_faulted(cursor->vm)) return false;
    if (range.backward) return range.from.size == 0 || bytes_compare(cursor->key, range.from) >= 0;
    return range.to.size == 0 || bytes_compare(cursor->key, range.to) < 0;
}

bool map_seek_unobserved(Vm *vm, Map *map, MapRange range, const Bytes *after, MapCursor *cursor) {
    Bytes start = range.backward ? range.to : range.from;
    if (after && start.size &&
        (range.backward ? bytes_compare(*after, start) > 0 : bytes_compare(*after, start) < 0))
        after = NULL;
    Path path;
    bool found = false;
    const Node *leaf = after || start.size
                           ? tree_find_key(vm, (Tree *)map, after ? *after : start, &path, &found)
                           : tree_find_edge(vm, (Tree *)map, range.backward, &path);
    if (!leaf) return false;
    /* The path leads to a gap between entries; the cursor's first entry is on one side of it. */
    if (found && after && !range.backward) path.indexes[path.leaf]++;
    if (path.indexes[path.leaf] == (range.backward ? 0 : leaf->count))
        leaf = tree_next_leaf(vm, &path, range.backward);
    if (!leaf) return false;
    KeyRoom room;
    const Bytes passed =
        after ? copy_if_short(*after, &room) : (Bytes){0}; /* which may be the cursor's own key */
    cursor->vm = vm;
    cursor->map = map;
    cursor->range = range;
    cursor->leaf = leaf;
    cursor->index = path.indexes[path.leaf] - range.backward;
    cursor->is_observed = false;
    if (!arrive(cursor)) return false;
    /* Each part is checked as it loads, but not the order between parts, and a walk must not go in circles.
     */
    if (!after ||
        (range.backward ? bytes_compare(cursor->key, passed) < 0 : bytes_compare(cursor->key, passed) > 0))
        return true;
    report_damaged_key(vm, map);
    return false;
}

/* Reports a move in `range` from `after`, or from its start, to `reached`, or to its end. */
static void observe_move(Vm *vm, const Map *map, MapRange range, const Bytes *after, const Bytes *reached) {
    KeySpan span = {range.from, range.to, false};
    const Bytes *low = range.backward ? reached : after, *high = range.backward ? after : reached;
    if (low && bytes_compare(*low, span.from) > 0) span.from = *low;
    if (high && (span.to.size == 0 || bytes_compare(*high, span.to) < 0))
        span = (KeySpan){span.from, *high, true};
    map_observe_keys(vm, map, span);
}

bool map_seek(Vm *vm, Map *map, MapRange range, const Bytes *after, MapCursor *cursor) {
    if (!observer_wants_keys(vm->reads, map)) return map_seek_unobserved(vm, map, range, after, cursor);
    KeyRoom room;
    const Bytes start =
        after ? copy_if_short(*after, &room) : (Bytes){0}; /* which may be the cursor's own key */
    bool found = map_seek_unobserved(vm, map, range, after, cursor);
    observe_move(vm, map, range, after ? &start : NULL, found ? &cursor->key : NULL);
    cursor->is_observed = true;
    return found;
}

static inline bool step(MapCursor *cursor) {
    cursor->index += cursor->range.backward ? -1 : 1;
    if (cursor->index < cursor->leaf->count) return arrive(cursor);
    Bytes last = cursor->key;
    return map_seek_unobserved(cursor->vm, cursor->map, cursor->range, &last, cursor);
}

bool map_advance(MapCursor *cursor) {
    if (LIKELY(!cursor->is_observed)) return step(cursor);
    KeyRoom room;
    Bytes last = map_copy_key(cursor, &room);
    bool found = step(cursor);
    observe_move(cursor->vm, cursor->map, cursor->range, &last, found ? &cursor->key : NULL);
    cursor->is_observed = true;
    return found;
}

bool map_next(Vm *vm, Map *map, Value *key, Value *value) {
    KeyBuilder builder;
    key_init(&builder, vm);
    Bytes after;
    MapCursor cursor;
    if (*key != VALUE_ABSENT && !encode(map, *key, &builder, &after)) return false;
    if (!map_seek(vm, map, (MapRange){0}, *key == VALUE_ABSENT ? NULL : &after, &cursor)) return false;
    *key = map_decode_key(vm, map, cursor.key);
    *value = vm_resolve(vm, cursor.held);
    return true;
}

static void map_clone(Vm *vm, void *cell, const void *model) {
    Map *copy = cell, *original = (Map *)model;
    copy->sorted = original->sorted;
    if (original->root.height == 0) {
        map_observe_keys(vm, original, (KeySpan){0});
        if (original->root.count) node_copy(vm, copy, 0, original, 0, original->root.count);
        copy->size = original->size;
        return;
    }
    MapCursor cursor;
    for (bool more = map_seek(vm, original, (MapRange){0}, NULL, &cursor); more; more = map_advance(&cursor))
        map_put_encoded(vm, copy, cursor.key, cursor.held);
}

static void pack_extras(const Map *map, msgpack_packer *packer) {
    msgpack_pack_uint64(packer, map->size);
    (map->sorted ? msgpack_pack_true : msgpack_pack_false)(packer);
}

static void map_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    node_pack(vm, cell, MAP_EXTRA_ITEMS, packer);
    pack_extras(cell, packer);
}

static void report_size(Vm *vm, const Map *map, uint64_t old_size) {
    if (observer_wants_keys(vm->writes, map) && map->size != old_size)
        observer_tell(vm->writes, ASPECT_SIZE, map, NULL);
}

static void map_encode_change(Vm *vm, const void *cell, const void *before, msgpack_packer *packer) {
    report_size(vm, cell, ((const Map *)before)->size);
    node_pack_change(vm, cell, before, MAP_EXTRA_ITEMS, packer);
    pack_extras(cell, packer);
}

static bool unpack_extras(Map *map, const msgpack_object *extras) {
    if (extras[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER || extras[0].via.u64 > FIXNUM_MAX / 2 ||
        extras[1].type != MSGPACK_OBJECT_BOOLEAN)
        return false;
    map->size = extras[0].via.u64;
    map->sorted = extras[1].via.boolean;
    return map->root.height ? map->root.count > 0 : map->size == map->root.count;
}

static bool map_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    return node_unpack(vm, cell, payload, MAP_EXTRA_ITEMS) &&
           unpack_extras(cell, payload->via.array.ptr + NODE_ITEMS);
}

static bool map_apply_change(Vm *vm, void *cell, const msgpack_object *change) {
    uint64_t old_size = ((Map *)cell)->size;
    bool applied = node_unpack_change(vm, cell, change, MAP_EXTRA_ITEMS) &&
                   unpack_extras(cell, change->via.array.ptr + NODE_CHANGE_ITEMS);
    report_size(vm, cell, old_size);
    return applied;
}

const CellType map_type = {
    .tag = TAG_MAP,
    .name = "Map",
    .size = sizeof(Map),
    .trace = node_trace,
    .clone = map_clone,
    .before_commit = node_trim,
    .encode = map_encode,
    .decode = map_decode,
    .encode_change = map_encode_change,
    .apply_change = map_apply_change,
    .check = node_check,
};
