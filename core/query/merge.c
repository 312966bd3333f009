/* Reads several ranges as one, in the order of the columns that follow their prefixes. This serves `org
 * in(orgs)` on an index of org and date, ordered by date, with one search in each range and then one step for
 * each row.
 *
 * A strand is one range of one class's index. A heap keeps the strand with the next row on top. Between
 * batches only RUN_LAST is kept, from which every strand finds its place again. */
#include "core/query/parts.h"
#include "core/query/scratch.h"

typedef struct {
    const Tuple *maps; /* just one */
    MapRange range;
    Bytes prefix;
    MapCursor cursor;
    KeyBuilder group, group_end; /* only with falling columns: see groups.c */
    KeyBuilder rank;             /* the cursor's key, as strands are compared */
} Strand;

typedef struct {
    Vm *vm;
    const Tuple *run;
    unsigned falling, negated;
    Strand *strands; /* the first `count` were opened */
    Strand **heap;
    size_t count;
} Merge;

static bool seek(const Merge *merge, Strand *strand, const Bytes *after) {
    MapRange range = strand->range;
    if (merge->falling) range = range_within(merge->vm, range, key_bytes(&strand->group), &strand->group_end);
    if (after && bytes_compare(*after, range.from) < 0) after = NULL;
    return !range_is_empty(range) &&
           map_seek(merge->vm, value_cell(tuple_held(strand->maps, 0)), range, after, &strand->cursor);
}

/* Call it after each move of the cursor. False if the strand has ended. */
static bool settle(const Merge *merge, Strand *strand, bool has_entry) {
    while (!has_entry) {
        if (!merge->falling || !group_find_next(merge->vm, merge->run, strand->maps, strand->range,
                                                strand->prefix, &strand->group))
            return false;
        has_entry = seek(merge, strand, NULL);
    }
    strand->rank.size = 0;
    sort_key_add_columns(&strand->rank, bytes_after(strand->cursor.key, strand->prefix.size), merge->falling,
                         merge->negated);
    return true;
}

static bool open_strand(const Merge *merge, Strand *strand) {
    Vm *vm = merge->vm;
    Bytes last = tuple_bytes(vm, merge->run, RUN_LAST);
    key_init(&strand->group, vm);
    key_init(&strand->rank, vm);
    if (last.size == 0) return settle(merge, strand, !merge->falling && seek(merge, strand, NULL));
    KeyBuilder key;
    key_from(&key, vm, strand->prefix);
    key_add_raw(&key, last);
    Bytes after = key_bytes(&key);
    key_add_raw(&strand->group, (Bytes){after.data, strand->prefix.size + group_size(vm, merge->run, last)});
    return settle(merge, strand, seek(merge, strand, &after));
}

static void open_index(Merge *merge, const Tuple *columns, const Tuple *ranges, const Tuple *prefixes) {
    Vm *vm = merge->vm;
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, merge->run, RUN_CLASS), CLASS_FAMILY)) {
        Tuple *maps = tuple_new_with_room(vm, 1);
        tuple_append(vm, maps, cell_value(tuple_map(vm, class_index_on(vm, member, columns), INDEX_ENTRIES)));
        for (size_t i = 0; i < tuple_count(prefixes) && vm_spend(vm, 4); i++) {
            Strand *strand = &merge->strands[merge->count];
            strand->maps = maps;
            strand->range = range_in(vm, ranges, i);
            strand->prefix = tuple_bytes(vm, prefixes, i);
            if (open_strand(merge, strand)) merge->heap[merge->count++] = strand;
        }
    }
}

static bool comes_before(const Strand *left, const Strand *right) {
    return bytes_compare(key_bytes(&left->rank), key_bytes(&right->rank)) < 0;
}

static void sift_down(const Merge *merge, size_t at) {
    Strand **heap = merge->heap, *strand = heap[at];
    for (size_t child; (child = 2 * at + 1) < merge->count; at = child) {
        if (child + 1 < merge->count && comes_before(heap[child + 1], heap[child])) child++;
        if (!comes_before(heap[child], strand)) break;
        heap[at] = heap[child];
    }
    heap[at] = strand;
}

size_t merge_width(Vm *vm, const Tuple *run) {
    const Tuple *branches = tuple_part(vm, run, RUN_BRANCHES);
    size_t ranges = tuple_count(tuple_part(vm, run, RUN_PREFIXES));
    for (size_t at = 0; at < tuple_count(branches); at += BRANCH_FIELDS)
        ranges += tuple_count(tuple_part(vm, branches, at + BRANCH_PREFIXES));
    return ranges * tuple_count(tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY));
}

void merge_read(Vm *vm, Tuple *run, size_t most) {
    size_t width = merge_width(vm, run);
    Merge merge = {.vm = vm,
                   .run = run,
                   .falling = (unsigned)tuple_int(run, RUN_FALLING),
                   .negated = (unsigned)tuple_int(run, RUN_NEGATED),
                   .strands = scratch_memory(scratch_new(vm, width * sizeof(Strand))),
                   .heap = scratch_memory(scratch_new(vm, width * sizeof(Strand *)))};
    open_index(&merge, tuple_part(vm, run, RUN_COLUMNS), tuple_part(vm, run, RUN_RANGES),
               tuple_part(vm, run, RUN_PREFIXES));
    const Tuple *branches = tuple_part(vm, run, RUN_BRANCHES);
    for (size_t at = 0; at < tuple_count(branches); at += BRANCH_FIELDS)
        open_index(&merge, tuple_part(vm, branches, at + BRANCH_COLUMNS),
                   tuple_part(vm, branches, at + BRANCH_RANGES),
                   tuple_part(vm, branches, at + BRANCH_PREFIXES));
    for (size_t at = merge.count / 2; at-- > 0;) sift_down(&merge, at);

    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    while (merge.count > 0 && vm_spend(vm, 1)) {
        Strand *first = merge.heap[0];
        /* A row that is in several ranges has the same rank in each. */
        if (batch->count == 0 || held_id(tuple_held(batch, batch->count - 1)) != held_id(first->cursor.held))
            tuple_append(vm, batch, first->cursor.held);
        if (batch->count == most) {
            tuple_set(vm, run, RUN_LAST,
                      text_new_binary(vm, bytes_after(first->cursor.key, first->prefix.size)));
            return;
        }
        if (!settle(&merge, first, map_advance(&first->cursor))) merge.heap[0] = merge.heap[--merge.count];
        sift_down(&merge, 0);
    }
}
