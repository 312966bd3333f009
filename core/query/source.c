/* Reading rows from the extents or one index of every class of a family. Between batches only the last key
 * is kept, so the maps may change meanwhile, as they do when a row is updated. */
#include <stdlib.h>

#include "core/class/extent.h"
#include "core/heap/tables.h"
#include "core/query/parts.h"
#include "core/types/map_count.h"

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

static MapRange first_range(Vm *vm, const Tuple *run) {
    return range_in(vm, tuple_part(vm, run, RUN_RANGES), 0);
}

Bytes source_key_prefix(Vm *vm, const Tuple *run) {
    return tuple_int(run, RUN_READING) == READ_MERGED ? bytes_of("")
                                                      : tuple_bytes(vm, tuple_part(vm, run, RUN_PREFIXES), 0);
}

MapRange ranges_intersect(MapRange left, MapRange right) {
    if (bytes_compare(right.from, left.from) > 0) left.from = right.from;
    if (right.to.size > 0 && (left.to.size == 0 || bytes_compare(right.to, left.to) < 0)) left.to = right.to;
    return left;
}

/* The cursors here read ahead of the rows that are taken, so what a watch depends on is reported apart. */
void maps_observe(Vm *vm, const Tuple *maps, KeySpan span) {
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
    maps_observe(
        vm, maps,
        (KeySpan){resumes ? last : range.from, is_cut ? tuple_bytes(vm, run, RUN_LAST) : range.to, is_cut});
}

MapRange range_within(Vm *vm, MapRange range, Bytes prefix, KeyBuilder *end) {
    key_from(end, vm, prefix);
    key_pass_prefix(end);
    return ranges_intersect(range, (MapRange){prefix, key_bytes(end), false});
}

static void read_grouped(Vm *vm, Tuple *run, const Tuple *maps, size_t most) {
    if (!tuple_has(run, RUN_GROUP) && !group_advance(vm, run, maps)) return;
    do {
        KeyBuilder end;
        read_forward(vm, run, maps,
                     range_within(vm, first_range(vm, run), tuple_bytes(vm, run, RUN_GROUP), &end), most);
        group_take_singles(vm, run, maps, most);
    } while (tuple_count(tuple_part(vm, run, RUN_BATCH)) < most && group_advance(vm, run, maps));
}

static void read_given(Vm *vm, Tuple *run, size_t most) {
    const Tuple *given = tuple_part(vm, run, RUN_GIVEN);
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    for (size_t at = (size_t)tuple_int(run, RUN_ROWS_READ); at < given->count && batch->count < most; at++)
        tuple_append(vm, batch, tuple_held(given, at));
}

static int compare_ids(const void *left, const void *right) {
    Oid a = held_id(*(const Value *)left), b = held_id(*(const Value *)right);
    return (a > b) - (a < b);
}

/* Sorts the batch by id, and keeps the first `most` rows, each once. */
static void keep_least(Vm *vm, Tuple *batch, size_t most) {
    if (batch->count < 2) return;
    Value *rows = tuple_writable_fields(vm, batch);
    qsort(rows, batch->count, sizeof(Value), compare_ids);
    vm_spend(vm, batch->count);
    size_t kept = 1;
    for (size_t at = 1; at < batch->count && kept < most; at++)
        if (held_id(rows[at]) != held_id(rows[kept - 1])) rows[kept++] = rows[at];
    tuple_truncate(vm, batch, kept);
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
    maps_observe(vm, maps, (KeySpan){last, is_cut ? tuple_bytes(vm, run, RUN_LAST) : (Bytes){0}, is_cut});
}

/* Collects in the batch the `most` rows with the least ids between two bounds. */
typedef struct {
    Tuple *batch;
    Oid after, before;
    size_t most;
    size_t patience; /* how many more entries to look at */
} Gathering;

static bool gather_ranges(Vm *vm, Gathering *gathering, const Tuple *maps, const Tuple *ranges) {
    Tuple *batch = gathering->batch;
    for (size_t at = 0; at < tuple_count(ranges) / 2 * maps->count && vm_spend(vm, 4); at++) {
        MapRange range = range_in(vm, ranges, at / maps->count);
        MapCursor cursor;
        bool more =
            !range_is_empty(range) && map_seek(vm, map_of(maps, at % maps->count), range, NULL, &cursor);
        for (; more; more = map_advance(&cursor)) {
            if (gathering->patience-- == 0) return false;
            Oid oid = held_id(cursor.held);
            if (oid > gathering->after && oid < gathering->before) tuple_append(vm, batch, cursor.held);
            if (batch->count / 2 < gathering->most) continue;
            keep_least(vm, batch, gathering->most);
            if (batch->count == gathering->most)
                gathering->before = held_id(tuple_held(batch, batch->count - 1));
        }
    }
    return true;
}

/* Puts into the batch the `most` rows of the ranges with the least ids after RUN_LAST. Gives up, with
 * false, once it has looked at `patience` entries. */
static bool gather(Vm *vm, Tuple *run, const Tuple *maps, size_t most, size_t patience) {
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    Gathering gathering = {batch, last_id(vm, run), UINT64_MAX, most, patience};
    if (!gather_ranges(vm, &gathering, maps, tuple_part(vm, run, RUN_RANGES))) return false;
    const Tuple *branches = tuple_part(vm, run, RUN_BRANCHES);
    for (size_t at = 0; at < tuple_count(branches); at += BRANCH_FIELDS)
        if (!gather_ranges(vm, &gathering, family_maps(vm, run, tuple_part(vm, branches, at)),
                           tuple_part(vm, branches, at + BRANCH_RANGES)))
            return false;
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
    if (count > 0)
        residents_prefetch(vm, ids, count,
                           (tuple_has(run, RUN_TERMS) || tuple_has(run, RUN_IS_REQUEST)) &&
                               count <= FEW_ROWS);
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

static void count_as_read(Vm *vm, Tuple *run, size_t count) {
    uint64_t read = (uint64_t)tuple_int(run, RUN_ROWS_READ) + count;
    tuple_set_int(vm, run, RUN_ROWS_READ, (int64_t)read);
    QueryTally *tally = &class_state(vm)->tally;
    tally->rows += count;
    if (tuple_has(run, RUN_COLUMNS) || tuple_has(run, RUN_GIVEN) || read <= tally->scanned_rows) return;
    const Symbol *name = tuple_name(vm, class_field(vm, run, RUN_CLASS), CLASS_NAME);
    size_t size =
        text_size(name) < sizeof tally->scanned_class ? text_size(name) : sizeof tally->scanned_class - 1;
    memcpy(tally->scanned_class, name->bytes, size);
    tally->scanned_class[size] = '\0';
    tally->scanned_rows = read;
}

bool source_next_batch(Vm *vm, Tuple *run, size_t wanted) {
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    if (!batch || tuple_has(run, RUN_EXHAUSTED)) return false;
    size_t taken_before = batch->count, most = wanted > 2 * taken_before ? wanted : 2 * taken_before;
    /* Each batch costs a search in every range. */
    size_t width = tuple_int(run, RUN_READING) == READ_MERGED ? merge_width(vm, run) : 1;
    /* A watch would also depend on the rows that were read past its limit. */
    if (vm->reads && (size_t)tuple_int(run, RUN_ROWS_READ) * width < LEAST_GATHERED) most = wanted;
    bool is_long_scan =
        most >= MOST_IN_BATCH && !tuple_has(run, RUN_COLUMNS) && tuple_int(run, RUN_READING) == READ_FORWARD;
    size_t room = is_long_scan ? MOST_SCANNED_AT_ONCE : width > MOST_IN_BATCH ? width : MOST_IN_BATCH;
    if (most > room) most = room;
    tuple_truncate(vm, batch, 0);
    tuple_set(vm, run, RUN_BATCH_IS_COVERED, VALUE_TRUE);
    Tuple *maps = family_maps(vm, run, tuple_part(vm, run, RUN_COLUMNS));
    switch ((Reading)tuple_int(run, RUN_READING)) {
    case READ_FORWARD:
        if (is_long_scan)
            read_extents(vm, run, maps, most);
        else
            read_forward(vm, run, maps, first_range(vm, run), most);
        break;
    case READ_GROUPED: read_grouped(vm, run, maps, most); break;
    case READ_MERGED: merge_read(vm, run, most); break;
    case READ_MATCHES: search_read(vm, run, most); break;
    case READ_GIVEN: read_given(vm, run, most); break;
    case READ_GATHERED: most = read_gathered(vm, run, maps, wanted, taken_before); break;
    }
    if (batch->count < most) tuple_set(vm, run, RUN_EXHAUSTED, VALUE_TRUE);
    count_as_read(vm, run, batch->count);
    if (tuple_int(run, RUN_GOAL) != GOAL_COUNT && !is_long_scan) prefetch_rows(vm, run, batch);
    if (UNLIKELY(vm->scans && vm->scans->reach)) report_reached(vm, batch);
    return batch->count > 0 && !vm_faulted(vm);
}

bool source_next_witness(Vm *vm, Tuple *run) {
    if (tuple_has(run, RUN_EXHAUSTED) || tuple_int(run, RUN_READING) == READ_GATHERED ||
        tuple_int(run, RUN_READING) == READ_MERGED || tuple_has(run, RUN_SEARCH))
        return source_next_batch(vm, run, 1);
    Tuple *maps = family_maps(vm, run, tuple_part(vm, run, RUN_COLUMNS));
    Observer *reads = vm->reads;
    vm->reads = NULL;
    tuple_truncate(vm, tuple_part(vm, run, RUN_BATCH), 0);
    bool found = source_next_batch(vm, run, 1);
    vm->reads = reads;
    MapRange range = first_range(vm, run);
    Bytes key = tuple_bytes(vm, run, RUN_LAST);
    maps_observe(vm, maps, found ? (KeySpan){key, key, true} : (KeySpan){range.from, range.to, false});
    return found;
}

size_t source_skip(Vm *vm, Tuple *run, size_t most) {
    enum { MOST_SKIPPED_AT_ONCE = 16384 };
    if (tuple_int(run, RUN_READING) != READ_FORWARD || !tuple_has(run, RUN_COLUMNS) ||
        tuple_has(run, RUN_EXHAUSTED))
        return 0;
    const Tuple *maps = family_maps(vm, run, tuple_part(vm, run, RUN_COLUMNS));
    if (maps->count != 1) return 0;
    MapRange range = first_range(vm, run);
    KeyBuilder next, last;
    key_from(&next, vm, tuple_bytes(vm, run, RUN_LAST));
    if (next.size > 0) key_add_raw(&next, (Bytes){"", 1});
    range = ranges_intersect(range, (MapRange){.from = key_bytes(&next)});
    key_init(&last, vm);
    if (most > MOST_SKIPPED_AT_ONCE) most = MOST_SKIPPED_AT_ONCE;
    size_t count = map_count(vm, map_of(maps, 0), range, most, &last);
    bool is_cut = count == most;
    if (!range_is_empty(range))
        maps_observe(vm, maps, (KeySpan){range.from, is_cut ? key_bytes(&last) : range.to, is_cut});
    tuple_set(vm, run, is_cut ? RUN_LAST : RUN_EXHAUSTED, is_cut ? key_value(&last) : VALUE_TRUE);
    return count;
}

/* The parts of the ranges in which the prefix is followed by `columns`. */
static Tuple *ranges_narrowed(Vm *vm, const Tuple *ranges, const Tuple *prefixes, Bytes columns) {
    Tuple *narrowed = tuple_new_with_room(vm, tuple_count(ranges));
    for (size_t i = 0; i < tuple_count(prefixes); i++) {
        KeyBuilder start, end;
        key_from(&start, vm, tuple_bytes(vm, prefixes, i));
        key_add_raw(&start, columns);
        MapRange range = range_within(vm, range_in(vm, ranges, i), key_bytes(&start), &end);
        tuple_append(vm, narrowed, text_new_binary(vm, range.from));
        tuple_append(vm, narrowed, text_new_binary(vm, range.to));
    }
    return narrowed;
}

void source_end_with_ties(Vm *vm, Tuple *run) {
    Bytes last = bytes_after(tuple_bytes(vm, run, RUN_LAST), source_key_prefix(vm, run).size),
          tied = {last.data, 0};
    for (int64_t left = tuple_int(run, RUN_ORDERED_COLUMNS); left > 0 && tied.size < last.size; left--)
        tied.size += column_size(vm, bytes_after(last, tied.size));
    tuple_set_part(
        vm, run, RUN_RANGES,
        ranges_narrowed(vm, tuple_part(vm, run, RUN_RANGES), tuple_part(vm, run, RUN_PREFIXES), tied));
    if (tuple_int(run, RUN_READING) == READ_GROUPED) tuple_set_int(vm, run, RUN_READING, READ_FORWARD);
    tuple_set_int(vm, run, RUN_ORDERED_COLUMNS, 0);
}

void source_rewind_to_extents(Vm *vm, Tuple *run, Oid after) {
    static const size_t cleared[] = {RUN_COLUMNS, RUN_RANGES, RUN_BRANCHES, RUN_EXHAUSTED};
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
