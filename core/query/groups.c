/* Reads an index with some of its columns from the greatest value down.
 *
 * That is not simply reading backward: ties still come by rising id, nil is still last, and other columns may
 * rise. So the entries are taken in groups. A group is those that agree up to the last falling column, and is
 * itself read forward. This file finds each next group, with a search for each column that changes. */
#include "core/query/parts.h"

Bytes group_tail_mark(bool is_negated) {
    static const char nil[] = {(char)KEY_LAST}, nan[] = {KEY_NUMBER, (char)0xff, (char)0xff};
    return is_negated ? (Bytes){nan, sizeof nan} : (Bytes){nil, sizeof nil};
}

typedef struct {
    Vm *vm;
    const Tuple *maps;
    MapRange range;
    KeyBuilder *key; /* the values of the columns so far */
} Search;

/* Tells a watch of the empty part of the range before `found`. It hears of the entries under that key as they
 * are read. */
static void observe_gap(const Search *search, MapRange range, Bytes found) {
    KeyBuilder past;
    key_from(&past, search->vm, found);
    key_pass_prefix(&past);
    range = ranges_intersect(range,
                             range.backward ? (MapRange){.from = key_bytes(&past)} : (MapRange){.to = found});
    if (!range_is_empty(range))
        maps_observe(search->vm, search->maps, (KeySpan){range.from, range.to, false});
}

/* Replaces the value at `start` of the key with that of the first entry of `range`, in its direction. */
static bool take_first(Search *search, size_t start, MapRange range) {
    Vm *vm = search->vm;
    range = ranges_intersect(range, search->range);
    if (range_is_empty(range)) return false;
    KeyRoom room;
    Bytes first = {0};
    for (size_t i = 0; i < search->maps->count; i++) {
        MapCursor cursor;
        if (!map_seek_unobserved(vm, value_cell(tuple_held(search->maps, i)), range, NULL, &cursor)) continue;
        if (first.size == 0 || (bytes_compare(cursor.key, first) > 0) == range.backward)
            first = map_copy_key(&cursor, &room);
    }
    if (first.size <= start) {
        maps_observe(vm, search->maps, (KeySpan){range.from, range.to, false});
        return false;
    }
    size_t size = column_size(vm, bytes_after(first, start));
    if (size == 0) vm_fault(vm, ERR_STORAGE, "a key of an index is damaged; run slotdb check");
    if (vm->reads) observe_gap(search, range, (Bytes){first.data, start + size});
    search->key->size = start;
    key_add_raw(search->key, (Bytes){first.data + start, size});
    return !vm_faulted(vm);
}

/* Moves the key's last value, which is at `start`, on to the next. If there is no value there, adds the
 * first. */
static bool next_value(Search *search, size_t start, bool is_falling, bool is_negated) {
    Bytes current = key_bytes(search->key), parent = {current.data, start};
    bool has_value = current.size > start;
    KeyBuilder from, to;
    key_from(&from, search->vm, parent);
    /* What comes last in both directions is read rising, after the rest. */
    if (is_falling) key_add_raw(&from, group_tail_mark(is_negated));
    if (is_falling && (!has_value || bytes_compare(current, key_bytes(&from)) < 0)) {
        if (take_first(search, start, (MapRange){parent, has_value ? current : key_bytes(&from), true}))
            return true;
    } else if (has_value) {
        key_from(&from, search->vm, current);
        key_pass_prefix(&from);
    }
    key_from(&to, search->vm, parent);
    key_pass_prefix(&to);
    return !vm_faulted(search->vm) &&
           take_first(search, start, (MapRange){key_bytes(&from), key_bytes(&to), false});
}

size_t group_size(Vm *vm, const Tuple *run, Bytes columns) {
    size_t size = 0;
    for (int64_t falling = tuple_int(run, RUN_FALLING); falling; falling >>= 1)
        size += column_size(vm, bytes_after(columns, size));
    return size;
}

bool group_find_next(Vm *vm, const Tuple *run, const Tuple *maps, MapRange range, Bytes prefix,
                     KeyBuilder *group) {
    unsigned falling = (unsigned)tuple_int(run, RUN_FALLING), negated = (unsigned)tuple_int(run, RUN_NEGATED);
    Search search = {vm, maps, range, group};
    size_t starts[MAX_INDEX_COLUMNS + 1] = {prefix.size}, column = 0;
    for (; group->size && falling >> (column + 1); column++)
        starts[column + 1] = starts[column] + column_size(vm, bytes_after(key_bytes(group), starts[column]));
    if (group->size == 0) key_add_raw(group, prefix);
    while (vm_spend(vm, 4)) {
        if (next_value(&search, starts[column], falling >> column & 1, negated >> column & 1)) {
            if (falling >> (column + 1) == 0) break;
            starts[++column] = group->size;
        } else if (column > 0) {
            group->size = starts[column--];
        } else {
            return false;
        }
    }
    return !vm_faulted(vm);
}

bool group_advance(Vm *vm, Tuple *run, const Tuple *maps) {
    KeyBuilder group;
    key_from(&group, vm, tuple_bytes(vm, run, RUN_GROUP));
    if (!group_find_next(vm, run, maps, range_in(vm, tuple_part(vm, run, RUN_RANGES), 0),
                         source_key_prefix(vm, run), &group))
        return false;
    tuple_set(vm, run, RUN_GROUP, key_value(&group));
    tuple_set(vm, run, RUN_LAST, VALUE_NIL);
    return !vm_faulted(vm);
}

static Bytes without_id(Bytes key) {
    return (Bytes){key.data, key.size > ID_KEY_BYTES ? key.size - ID_KEY_BYTES : 0};
}

void group_take_singles(Vm *vm, Tuple *run, const Tuple *maps, size_t most) {
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    size_t columns = tuple_count(tuple_part(vm, run, RUN_COLUMNS));
    if (vm->reads || maps->count != 1 || batch->count >= most ||
        columns != (size_t)tuple_int(run, RUN_EQUALITIES) + 1)
        return;
    Bytes prefix = tuple_bytes(vm, tuple_part(vm, run, RUN_PREFIXES), 0),
          group = tuple_bytes(vm, run, RUN_GROUP), taken = {0};
    if (bytes_compare(bytes_after(group, prefix.size), group_tail_mark(tuple_int(run, RUN_NEGATED))) >= 0)
        return;
    MapRange range =
        ranges_intersect((MapRange){prefix, group, true}, range_in(vm, tuple_part(vm, run, RUN_RANGES), 0));
    MapCursor cursor;
    bool more = !range_is_empty(range) &&
                map_seek_unobserved(vm, value_cell(tuple_held(maps, 0)), range, NULL, &cursor);
    KeyRoom rooms[2]; /* for `key` and `taken`, by turns */
    while (more && batch->count < most) {
        Bytes key = map_copy_key(&cursor, &rooms[batch->count % 2]);
        Value held = cursor.held;
        more = map_advance(&cursor);
        if (more && bytes_compare(without_id(key), without_id(cursor.key)) == 0) break;
        tuple_append(vm, batch, held);
        taken = key;
    }
    if (taken.size == 0) return;
    tuple_set(vm, run, RUN_GROUP, text_new_binary(vm, without_id(taken)));
    tuple_set(vm, run, RUN_LAST, text_new_binary(vm, taken));
}
