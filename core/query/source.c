/* Reading rows from the extents or one index of every class of a family. Between batches only the last key
 * is kept, so the maps may change meanwhile, as they do when a row is updated. */
#include <stdlib.h>

#include "core/class/extent.h"
#include "core/heap/tables.h"
#include "core/query/parts.h"

enum {
    FEW_ROWS = 32,
    LEAST_GATHERED = 4096,
    /* When ranges hold this many times the rows that are wanted, reading the extent probably finds the wanted
     * rows sooner.
     */
    PROBE_RATIO = 16,
    PROBED_PER_WANTED = 4,
};

static Tuple *family_maps(Vm *vm, const Tuple *run, const Tuple *columns) {
    Tuple *maps = tuple_new_with_room(vm, 1);
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY)) {
        if (columns) {
            tuple_append(vm, maps,
                         cell_value(tuple_map(vm, class_index_on(vm, member, columns), INDEX_ENTRIES)));
            continue;
        }
        FOR_EACH_PART(vm, layout, class_layouts(vm, member))
            tuple_append(vm, maps, cell_value(tuple_map(vm, layout, LAYOUT_EXTENT)));
    }
    return maps;
}

static Map *map_of(const Tuple *maps, size_t index) {
    return value_cell(tuple_held(maps, index));
}

static MapRange range_at(Vm *vm, const Tuple *run, size_t index) {
    Tuple *ranges = tuple_part(vm, run, RUN_RANGES);
    return (MapRange){tuple_bytes(vm, ranges, 2 * index), tuple_bytes(vm, ranges, 2 * index + 1), false};
}

static bool range_is_empty(MapRange range) {
    return range.to.size > 0 && bytes_compare(range.from, range.to) >= 0;
}

static MapRange intersect(MapRange left, MapRange right) {
    if (bytes_compare(right.from, left.from) > 0) left.from = right.from;
    if (right.to.size > 0 && (left.to.size == 0 || bytes_compare(right.to, left.to) < 0)) left.to = right.to;
    return left;
}

/* The cursors here read ahead of the rows that are taken, so what a watch depends on is reported apart. */
static void observe_maps(Vm *vm, const Tuple *maps, KeySpan span) {
    for (size_t i = 0; vm->reads && i < maps->count; i++) map_observe_keys(vm, map_of(maps, i), span);
}

/* Adds to the batch, until it has `most`, the rows after RUN_LAST in the order of their keys. */
static void read_forward(Vm *vm, Tuple *run, const Tuple *maps, MapRange range, size_t most) {
    if (range_is_empty(range)) return;
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    MapCursor few[4], *cursors = maps->count <= COUNT_OF(few)
                                     ? few
                                     : (MapCursor *)blob_new(vm, maps->count * sizeof *cursors)->bytes;
    Bytes last = tuple_bytes(vm, run, RUN_LAST);
    bool resumes = last.size > 0 && bytes_compare(last, range.from) >= 0;
    size_t open = 0;
    for (size_t i = 0; i < maps->count; i++)
        open += map_seek_unobserved(vm, map_of(maps, i), range, resumes ? &last : NULL, &cursors[open]);
    while (open > 0 && tuple_count(batch) < most) {
        MapCursor *least = cursors;
        for (size_t i = 1; i < open; i++)
            if (bytes_compare(cursors[i].key, least->key) < 0) least = &cursors[i];
        tuple_append(vm, batch, least->held);
        if (tuple_count(batch) == most) {
            tuple_set(vm, run, RUN_LAST, text_new_binary(vm, least->key));
        } else if (!map_advance(least)) {
            *least = cursors[--open];
        }
    }
    if (LIKELY(!vm->reads)) return;
    bool is_cut = tuple_count(batch) >= most;
    observe_maps(
        vm, maps,
        (KeySpan){resumes ? last : range.from, is_cut ? tuple_bytes(vm, run, RUN_LAST) : range.to, is_cut});
}

/* Moves RUN_GROUP, the key of one value, to the next lower value, and finally to nil. False after nil. */
static bool next_group(Vm *vm, Tuple *run, const Tuple *maps) {
    static const char nil_kind = (char)KEY_LAST;
    KeyBuilder nil_group;
    key_init(&nil_group, vm);
    key_add_raw(&nil_group, tuple_bytes(vm, tuple_part(vm, run, RUN_PREFIXES), 0));
    key_add_raw(&nil_group, (Bytes){&nil_kind, 1});
    Bytes group = tuple_bytes(vm, run, RUN_GROUP), greatest = {0};
    if (bytes_compare(group, key_bytes(&nil_group)) >= 0) return false;

    MapRange below =
        intersect(range_at(vm, run, 0), (MapRange){.to = group.size ? group : key_bytes(&nil_group)});
    below.backward = true;
    for (size_t i = 0; i < maps->count && !range_is_empty(below); i++) {
        MapCursor cursor;
        if (!map_seek_unobserved(vm, map_of(maps, i), below, NULL, &cursor) ||
            cursor.key.size <= ID_KEY_BYTES)
            continue;
        Bytes value = {cursor.key.data, cursor.key.size - ID_KEY_BYTES};
        if (bytes_compare(value, greatest) > 0) greatest = text_bytes(value_cell(text_new_binary(vm, value)));
    }
    if (vm->reads) {
        KeyBuilder above;
        key_init(&above, vm);
        key_add_raw(&above, greatest);
        key_pass_prefix(&above);
        observe_maps(vm, maps, (KeySpan){greatest.size ? key_bytes(&above) : below.from, below.to, false});
    }
    tuple_set(vm, run, RUN_GROUP, text_new_binary(vm, greatest.size ? greatest : key_bytes(&nil_group)));
    tuple_set(vm, run, RUN_LAST, VALUE_NIL);
    return !vm_faulted(vm);
}

static void read_backward(Vm *vm, Tuple *run, const Tuple *maps, size_t most) {
    if (!tuple_has(run, RUN_GROUP) && !next_group(vm, run, maps)) return;
    do {
        Bytes group = tuple_bytes(vm, run, RUN_GROUP);
        KeyBuilder end;
        key_init(&end, vm);
        key_add_raw(&end, group);
        key_pass_prefix(&end);
        read_forward(vm, run, maps,
                     intersect(range_at(vm, run, 0), (MapRange){group, key_bytes(&end), false}), most);
    } while (tuple_count(tuple_part(vm, run, RUN_BATCH)) < most && next_group(vm, run, maps));
}

static int compare_ids(const void *left, const void *right) {
    Oid a = held_id(*(const Value *)left), b = held_id(*(const Value *)right);
    return (a > b) - (a < b);
}

/* Sorts the batch by id, and keeps the first `most` rows. */
static void keep_least(Vm *vm, Tuple *batch, size_t most) {
    if (batch->count < 2) return;
    qsort(tuple_writable_fields(vm, batch), batch->count, sizeof(Value), compare_ids);
    vm_spend(vm, batch->count);
    tuple_truncate(vm, batch, most);
}

static Oid last_id(Vm *vm, const Tuple *run) {
    Bytes last = tuple_bytes(vm, run, RUN_LAST);
    Oid oid = 0;
    for (size_t i = 1; i < last.size && i < ID_KEY_BYTES; i++) oid = oid << 8 | (unsigned char)last.data[i];
    return oid;
}

static void set_last_id(Vm *vm, Tuple *run, Oid oid) {
    KeyBuilder key;
    key_init(&key, vm);
    key_add_id(&key, oid);
    tuple_set(vm, run, RUN_LAST, text_new_binary(vm, key_bytes(&key)));
}

/* Adds to the batch, which is in the order of ids, as many of these rows as are among the first `most`. */
static void merge_rows(Vm *vm, Tuple *batch, const Value *added, size_t count, size_t most) {
    size_t old = batch->count;
    if (count == 0 || !tuple_extend(vm, batch, count)) return;
    Value *rows = tuple_writable_fields(vm, batch);
    while (old > 0 && count > 0) {
        size_t place = old + count - 1;
        rows[place] = held_id(rows[old - 1]) > held_id(added[count - 1]) ? rows[--old] : added[--count];
    }
    memcpy(rows, added, count * sizeof *rows);
    tuple_truncate(vm, batch, most);
}

/* As read_forward over the extents, for a long scan: their leaves are not loaded. */
static void read_extents(Vm *vm, Tuple *run, const Tuple *maps, size_t most) {
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    Bytes last = tuple_bytes(vm, run, RUN_LAST);
    Oid after = last_id(vm, run);
    Value held[MOST_SCANNED_AT_ONCE];
    for (size_t i = 0; i < maps->count; i++) {
        Oid last_wanted = batch->count == most ? held_id(tuple_held(batch, most - 1)) : UINT64_MAX;
        merge_rows(vm, batch, held, extent_read(vm, map_of(maps, i), after, last_wanted, held, most), most);
    }
    bool is_cut = batch->count == most;
    if (is_cut) set_last_id(vm, run, held_id(tuple_held(batch, most - 1)));
    observe_maps(vm, maps, (KeySpan){last, is_cut ? tuple_bytes(vm, run, RUN_LAST) : (Bytes){0}, is_cut});
}

/* Puts into the batch the `most` rows of the ranges with the least ids after RUN_LAST. Gives up, with
 * false, once it has looked at `patience` entries. */
static bool gather(Vm *vm, Tuple *run, const Tuple *maps, size_t most, size_t patience) {
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    Oid after = last_id(vm, run), before = UINT64_MAX;
    for (size_t at = 0; at < tuple_count(tuple_part(vm, run, RUN_RANGES)) / 2 * maps->count; at++) {
        MapRange range = range_at(vm, run, at / maps->count);
        MapCursor cursor;
        bool more =
            !range_is_empty(range) && map_seek(vm, map_of(maps, at % maps->count), range, NULL, &cursor);
        for (; more; more = map_advance(&cursor)) {
            if (patience-- == 0) return false;
            Oid oid = held_id(cursor.held);
            if (oid > after && oid < before) tuple_append(vm, batch, cursor.held);
            if (batch->count / 2 < most) continue;
            keep_least(vm, batch, most);
            before = held_id(tuple_held(batch, most - 1));
        }
    }
    keep_least(vm, batch, most);
    if (batch->count == most) set_last_id(vm, run, held_id(tuple_held(batch, most - 1)));
    return true;
}

/* Gives the number of rows that it tried to read. Each pass over the ranges takes more rows than the last, so
 * there are few passes. */
static size_t read_gathered(Vm *vm, Tuple *run, const Tuple *maps, size_t wanted, size_t taken_before) {
    bool is_limited = wanted < SIZE_MAX / PROBE_RATIO / 2,
         may_probe = is_limited && !tuple_has(run, RUN_PROBED);
    size_t most =
        !is_limited ? SIZE_MAX : (wanted > taken_before ? wanted : taken_before) * 4 + LEAST_GATHERED;
    tuple_set(vm, run, RUN_PROBED, VALUE_TRUE);
    if (gather(vm, run, maps, most, may_probe ? wanted * PROBE_RATIO + LEAST_GATHERED : SIZE_MAX))
        return most;
    tuple_truncate(vm, tuple_part(vm, run, RUN_BATCH), 0);
    tuple_set(vm, run, RUN_BATCH_IS_COVERED, VALUE_FALSE);
    most = wanted * PROBED_PER_WANTED + MOST_IN_BATCH;
    read_forward(vm, run, family_maps(vm, run, NULL), (MapRange){0}, most);
    return most;
}

/* Rows are scattered in memory, so prefetching makes their cache misses overlap. */
static void prefetch_rows(Vm *vm, const Tuple *run, const Tuple *batch) {
    Oid ids[MOST_IN_BATCH];
    size_t count = batch->count < MOST_IN_BATCH ? batch->count : MOST_IN_BATCH;
    for (size_t i = 0; i < count; i++) ids[i] = held_id(tuple_held(batch, i));
    if (count > 0) residents_prefetch(vm, ids, count, tuple_has(run, RUN_TERMS) && count <= FEW_ROWS);
}

static void report_reached(Vm *vm, const Tuple *batch) {
    Oid ids[MOST_IN_BATCH];
    for (size_t at = 0; at < batch->count;) {
        size_t count = 0;
        for (; at < batch->count && count < COUNT_OF(ids); at++)
            if (value_is_id(tuple_held(batch, at))) ids[count++] = value_id(tuple_held(batch, at));
        vm->scans->reach(vm->scans, ids, count);
    }
}

bool source_next_batch(Vm *vm, Tuple *run, size_t wanted) {
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    if (!batch || tuple_has(run, RUN_EXHAUSTED)) return false;
    size_t taken_before = batch->count, most = wanted > 2 * taken_before ? wanted : 2 * taken_before;
    /* A watch would also depend on the rows that were read past its limit. */
    if (vm->reads && tuple_int(run, RUN_ROWS_READ) < LEAST_GATHERED) most = wanted;
    bool is_long_scan =
        most >= MOST_IN_BATCH && !tuple_has(run, RUN_COLUMNS) && tuple_int(run, RUN_READING) == READ_FORWARD;
    size_t room = is_long_scan ? MOST_SCANNED_AT_ONCE : MOST_IN_BATCH;
    if (most > room) most = room;
    tuple_truncate(vm, batch, 0);
    tuple_set(vm, run, RUN_BATCH_IS_COVERED, VALUE_TRUE);
    Tuple *maps = family_maps(vm, run, tuple_part(vm, run, RUN_COLUMNS));
    switch ((Reading)tuple_int(run, RUN_READING)) {
    case READ_FORWARD:
        if (is_long_scan)
            read_extents(vm, run, maps, most);
        else
            read_forward(vm, run, maps, range_at(vm, run, 0), most);
        break;
    case READ_BACKWARD: read_backward(vm, run, maps, most); break;
    case READ_GATHERED: most = read_gathered(vm, run, maps, wanted, taken_before); break;
    }
    if (batch->count < most) tuple_set(vm, run, RUN_EXHAUSTED, VALUE_TRUE);
    tuple_set_int(vm, run, RUN_ROWS_READ, tuple_int(run, RUN_ROWS_READ) + (int64_t)batch->count);
    if (tuple_int(run, RUN_GOAL) != GOAL_COUNT && !is_long_scan) prefetch_rows(vm, run, batch);
    if (UNLIKELY(vm->scans && vm->scans->reach)) report_reached(vm, batch);
    return batch->count > 0 && !vm_faulted(vm);
}

bool source_next_witness(Vm *vm, Tuple *run) {
    if (tuple_has(run, RUN_EXHAUSTED) || tuple_int(run, RUN_READING) == READ_GATHERED)
        return source_next_batch(vm, run, 1);
    Tuple *maps = family_maps(vm, run, tuple_part(vm, run, RUN_COLUMNS));
    Observer *reads = vm->reads;
    vm->reads = NULL;
    tuple_truncate(vm, tuple_part(vm, run, RUN_BATCH), 0);
    bool found = source_next_batch(vm, run, 1);
    vm->reads = reads;
    MapRange range = range_at(vm, run, 0);
    Bytes key = tuple_bytes(vm, run, RUN_LAST);
    observe_maps(vm, maps, found ? (KeySpan){key, key, true} : (KeySpan){range.from, range.to, false});
    return found;
}

void source_rewind_to_extents(Vm *vm, Tuple *run, Oid after) {
    static const size_t cleared[] = {RUN_COLUMNS, RUN_RANGES, RUN_EXHAUSTED};
    set_last_id(vm, run, after);
    for (size_t i = 0; i < COUNT_OF(cleared); i++) tuple_set(vm, run, cleared[i], VALUE_NIL);
    tuple_set_int(vm, run, RUN_READING, READ_FORWARD);
    tuple_truncate(vm, tuple_part(vm, run, RUN_BATCH), 0);
}

Value source_any_row(Vm *vm, const Tuple *run, const Tuple *columns, MapRange range) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY)) {
        MapCursor cursor;
        if (map_seek(vm, tuple_map(vm, class_index_on(vm, member, columns), INDEX_ENTRIES), range, NULL,
                     &cursor))
            return cursor.held;
    }
    return VALUE_ABSENT;
}

Value source_any_of_kinds(Vm *vm, const Tuple *run, const Tuple *columns, Bytes prefix, KeyKind least,
                          KeyKind greatest) {
    const char kinds[] = {(char)least, (char)(greatest + 1)};
    KeyBuilder ends[2];
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        key_init(&ends[i], vm);
        key_add_raw(&ends[i], prefix);
        key_add_raw(&ends[i], (Bytes){&kinds[i], 1});
    }
    return source_any_row(vm, run, columns, (MapRange){key_bytes(&ends[0]), key_bytes(&ends[1]), false});
}

size_t source_family_count(Vm *vm, const Tuple *run) {
    size_t count = 0;
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY))
        count += class_own_count(vm, member);
    return count;
}

unsigned source_contents(Vm *vm, const Tuple *run, const Tuple *columns, size_t column) {
    unsigned contents = 0;
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY))
        contents |= column_contents(class_index_on(vm, member, columns), column);
    return contents;
}
