/* The items that a List or Map had when `spawnEach` was called.
 *
 * The job reads a stored collection in place, and follows it: the collection tells the job before each
 * change. Only a change among the items that are still to come needs to be remembered.
 *
 *   A Map     remembers the first old value of each such key, or that the key is new.
 *   A List    logs such edits. Before its next row, the job then copies the rest of the List, undoes the
 * edits in that copy, and goes on with the copy. It does all that in steps too. */
#include "core/each/job.h"
#include "core/heap/shape.h"
#include "core/lib/objects/access.h"
#include "core/types/hooks.h"

/* A job's own fields. The numbers are stored. */
enum {
    JOB_IS_FOLLOWING = JOB_OWN_FIELDS,
    /* For a List. The items to come are those of JOB_COPY and then those of the source from JOB_POSITION up
     * to JOB_END, with the edits undone. */
    JOB_POSITION,
    JOB_END,
    JOB_COPY,
    JOB_EDITS, /* a SortedMap from 0, 1, 2... to each edit; nil if there is none */
    /* For a Map. */
    JOB_TAKEN_KEY = JOB_POSITION, /* encoded; nil at first */
    JOB_GREATEST_KEY,
    JOB_OLD_VALUES,
    JOB_NEW_KEYS,
};

enum { EDIT_KIND, EDIT_INDEX, EDIT_OLD_ITEM, EDIT_FIELDS };

enum { COPIED_AT_ONCE = 256 };

/* At most what it takes to remember a change, besides its key and old value. A full database admits that. */
enum { CHANGE_BYTES = 128 };

/* Reads this without reporting it, and on every change of a stored collection. */
static Map *all_followed(Vm *vm) {
    const Object *scheduler = vm->builtins[BUILTIN_SCHEDULER];
    int32_t index = shape_find(scheduler->shape, SYMBOL(vm, followed));
    return LIKELY(index == NO_SLOT) ? NULL
                                    : value_as(vm_resolve(vm, object_slots(scheduler)[index]), TAG_MAP);
}

static Tuple *followers_of(Vm *vm, const Object *collection) {
    Map *followed = collection->cell.flags & CELL_STORED ? all_followed(vm) : NULL;
    return followed ? value_as(table_at(vm, followed, (int64_t)collection->oid), TAG_TUPLE) : NULL;
}

bool collection_is_followed(Vm *vm, const Object *collection) {
    return followers_of(vm, collection) != NULL;
}

static void set_followers(Vm *vm, const Object *collection, const Tuple *jobs) {
    Object *scheduler = vm->builtins[BUILTIN_SCHEDULER];
    Map *followed = task_table(vm, scheduler, SLOT_followed, true);
    if (tuple_count(jobs) > 0)
        table_put(vm, followed, (int64_t)collection->oid, cell_value(jobs));
    else
        table_remove(vm, followed, (int64_t)collection->oid);
    if (map_size(vm, followed) == 0) task_set(vm, scheduler, SLOT_followed, VALUE_NIL);
}

void items_stop(Vm *vm, Job *job) {
    const Object *source = object_of(vm, tuple_at(vm, job, JOB_SOURCE));
    if (!tuple_has(job, JOB_IS_FOLLOWING) || !source) return;
    Tuple *others = tuple_new(vm, 0);
    FOR_EACH_PART(vm, other, followers_of(vm, source))
        if (other != job) tuple_append(vm, others, cell_value(other));
    set_followers(vm, source, others);
    tuple_set(vm, job, JOB_IS_FOLLOWING, VALUE_NIL);
}

static Value sealed(Vm *vm, void *collection) {
    access_seal(vm, collection);
    return cell_value(collection);
}

size_t items_start(Vm *vm, Job *job) {
    Object *source = value_cell(tuple_at(vm, job, JOB_SOURCE));
    if (source->cell.flags & CELL_STORED) {
        Tuple *jobs = tuple_copy(vm, followers_of(vm, source));
        tuple_append(vm, jobs, cell_value(job));
        set_followers(vm, source, jobs);
        tuple_set(vm, job, JOB_IS_FOLLOWING, VALUE_TRUE);
    } else {
        /* This transaction has made the collection, so a copy costs no more than that did. */
        source = value_cell(bare_copy(vm, source));
        tuple_set(vm, job, JOB_SOURCE, sealed(vm, source));
    }
    if (job_kind(job) == OVER_LIST) {
        tuple_set_int(vm, job, JOB_POSITION, 0);
        tuple_set_int(vm, job, JOB_END, (int64_t)list_size((List *)source));
        return list_size((List *)source);
    }
    MapCursor last;
    if (map_seek(vm, (Map *)source, (MapRange){.backward = true}, NULL, &last))
        tuple_set(vm, job, JOB_GREATEST_KEY, text_new_binary(vm, last.key));
    return map_size(vm, (Map *)source);
}

void followers_hand_over(Vm *vm, const Object *collection, Object *heir) {
    FOR_EACH_PART(vm, job, followers_of(vm, collection)) {
        items_stop(vm, job);
        tuple_set(vm, job, JOB_SOURCE, sealed(vm, heir));
    }
    vm_note_dropping(vm, CHANGE_BYTES + NODE_MAX_WEIGHT);
}

/* ---- Lists ---- */

static void log_edit(Vm *vm, Job *job, ListEdit kind, int64_t offset, Value old) {
    if (!tuple_has(job, JOB_EDITS)) {
        tuple_set_part(vm, job, JOB_EDITS, hidden_map_new(vm));
        tuple_set(vm, job, JOB_COPY, sealed(vm, list_new(vm)));
    }
    const List *copy = value_as(tuple_at(vm, job, JOB_COPY), TAG_LIST);
    Tuple *edit = tuple_new(vm, EDIT_FIELDS);
    tuple_set_int(vm, edit, EDIT_KIND, kind);
    tuple_set_int(vm, edit, EDIT_INDEX, offset + (copy ? (int64_t)list_size(copy) : 0));
    tuple_set(vm, edit, EDIT_OLD_ITEM, old);
    Map *edits = tuple_map(vm, job, JOB_EDITS);
    table_put(vm, edits, (int64_t)map_size(vm, edits), cell_value(edit));
    vm_note_dropping(vm, CHANGE_BYTES + value_weight(old));
}

void followers_note_edit(Vm *vm, List *list, ListEdit kind, size_t index) {
    int64_t at = (int64_t)index, shift = kind == LIST_INSERT ? 1 : kind == LIST_REMOVE ? -1 : 0;
    FOR_EACH_PART(vm, job, followers_of(vm, &list->object)) {
        int64_t position = tuple_int(job, JOB_POSITION), end = tuple_int(job, JOB_END);
        if (at >= end) continue;
        size_t count;
        if (at < position || (at == position && kind == LIST_INSERT))
            tuple_set_int(vm, job, JOB_POSITION, position + shift);
        else
            log_edit(vm, job, kind, at - position,
                     kind == LIST_INSERT ? VALUE_NIL : *list_run(vm, list, index, &count));
        tuple_set_int(vm, job, JOB_END, end + shift);
    }
}

/* Undoes the latest edit in the copy, which is whole. After the earliest, the copy becomes the source. */
static void undo_edit(Vm *vm, Job *job, List *copy) {
    Map *edits = tuple_map(vm, job, JOB_EDITS);
    int64_t latest = (int64_t)map_size(vm, edits) - 1;
    const Tuple *edit = value_as(table_at(vm, edits, latest), TAG_TUPLE);
    ListEdit kind = (ListEdit)tuple_int(edit, EDIT_KIND);
    size_t index = (size_t)tuple_int(edit, EDIT_INDEX);
    if (!edit || index >= list_size(copy) + (kind == LIST_REMOVE))
        job_damaged(vm);
    else if (kind == LIST_INSERT)
        list_remove_at(vm, copy, index);
    else
        (kind == LIST_REMOVE ? list_insert : list_put)(vm, copy, index, tuple_held(edit, EDIT_OLD_ITEM));
    table_remove(vm, edits, latest);
    vm_note_dropping(vm, CHANGE_BYTES + value_weight(tuple_held(edit, EDIT_OLD_ITEM)));
    if (latest > 0) return;
    items_stop(vm, job);
    tuple_set_part(vm, job, JOB_SOURCE, copy);
    tuple_set_int(vm, job, JOB_POSITION, 0);
    tuple_set_int(vm, job, JOB_END, (int64_t)list_size(copy));
    tuple_set(vm, job, JOB_COPY, VALUE_NIL);
    tuple_set(vm, job, JOB_EDITS, VALUE_NIL);
}

static Take take_from_list(Vm *vm, Job *job, JobRow *row) {
    List *list = value_as(tuple_at(vm, job, JOB_SOURCE), TAG_LIST),
         *copy = value_as(tuple_at(vm, job, JOB_COPY), TAG_LIST);
    size_t position = (size_t)tuple_int(job, JOB_POSITION), end = (size_t)tuple_int(job, JOB_END);
    if (!list || end > list_size(list) || position + !copy > end) {
        job_damaged(vm);
    } else if (!copy) {
        row->value = list_at(vm, list, position);
        tuple_set_int(vm, job, JOB_POSITION, (int64_t)position + 1);
        return TAKE_ROW;
    } else if (position < end) {
        size_t count;
        const Value *items = list_run(vm, list, position, &count);
        if (count > end - position) count = end - position;
        if (count > COPIED_AT_ONCE) count = COPIED_AT_ONCE;
        for (size_t i = 0; i < count; i++) {
            list_append(vm, copy, items[i]);
            vm_note_dropping(vm, 2 * value_weight(items[i]));
        }
        tuple_set_int(vm, job, JOB_POSITION, (int64_t)(position + count));
    } else {
        undo_edit(vm, job, copy);
    }
    return TAKE_BUSY;
}

/* ---- Maps ---- */

/* The job's Map in this field, of the source's kind. */
static Map *map_in(Vm *vm, Job *job, size_t field, const Map *source) {
    if (!tuple_has(job, field))
        tuple_set(vm, job, field, sealed(vm, map_is_sorted(source) ? sorted_map_new(vm) : map_new(vm)));
    return tuple_map(vm, job, field);
}

static bool has_key(Vm *vm, const Job *job, size_t field, Bytes key) {
    return tuple_has(job, field) && map_at_encoded(vm, tuple_map(vm, job, field), key) != VALUE_ABSENT;
}

void followers_note_key(Vm *vm, Map *map, Bytes key) {
    FOR_EACH_PART(vm, job, followers_of(vm, (Object *)map)) {
        if ((tuple_has(job, JOB_TAKEN_KEY) && bytes_compare(key, tuple_bytes(vm, job, JOB_TAKEN_KEY)) <= 0) ||
            bytes_compare(key, tuple_bytes(vm, job, JOB_GREATEST_KEY)) > 0 ||
            has_key(vm, job, JOB_OLD_VALUES, key) || has_key(vm, job, JOB_NEW_KEYS, key))
            continue;
        Value old = map_at_encoded(vm, map, key);
        bool is_new = old == VALUE_ABSENT;
        map_put_encoded(vm, map_in(vm, job, is_new ? JOB_NEW_KEYS : JOB_OLD_VALUES, map), key,
                        is_new ? VALUE_TRUE : old);
        if (!is_new) vm_note_dropping(vm, CHANGE_BYTES + key.size + value_weight(old));
    }
}

static Take take_from_map(Vm *vm, Job *job, JobRow *row) {
    Map *map = value_as(tuple_at(vm, job, JOB_SOURCE), TAG_MAP);
    Bytes taken = tuple_bytes(vm, job, JOB_TAKEN_KEY);
    const Bytes *after = tuple_has(job, JOB_TAKEN_KEY) ? &taken : NULL;
    MapCursor live, old;
    bool has_live = map && map_seek(vm, map, (MapRange){0}, after, &live),
         has_old = map && tuple_has(job, JOB_OLD_VALUES) &&
                   map_seek(vm, tuple_map(vm, job, JOB_OLD_VALUES), (MapRange){0}, after, &old);
    if (!has_live && !has_old) {
        job_damaged(vm);
        return TAKE_BUSY;
    }
    const MapCursor *next = has_old && (!has_live || bytes_compare(old.key, live.key) <= 0) ? &old : &live;
    tuple_set(vm, job, JOB_TAKEN_KEY, text_new_binary(vm, next->key));
    if (next == &live && has_key(vm, job, JOB_NEW_KEYS, live.key)) return TAKE_BUSY;
    *row = (JobRow){map_decode_key(vm, map, next->key), vm_resolve(vm, next->held)};
    return TAKE_ROW;
}

Take items_take(Vm *vm, Job *job, JobRow *row) {
    return job_kind(job) == OVER_LIST ? take_from_list(vm, job, row) : take_from_map(vm, job, row);
}
