/* Images: what objects held when a Query's `spawnEach` was called.
 *
 * A condition is ordinary Io, which may read any object. So while rows are being chosen, the write barrier
 * leaves an image of each object before its first change. To test some rows, a scope puts back the images of
 * what the tests read, and is undone afterwards. */
#include <stdlib.h>

#include "core/each/job.h"
#include "core/heap/image_hooks.h"
#include "core/heap/undo.h"
#include "core/types/tree/node.h"

/* Stored numbers. */
enum {
    KEEPER_IMAGES,
    KEEPER_FIRST_NEW_INSTANCE,
    KEEPER_FIRST_NEW_OBJECT, /* nil at first: other objects get their ids only when they are stored */
    KEEPER_FIELDS
};

enum {
    IMAGE_ID,
    IMAGE_INSTANCE, /* keeps a row alive that was deleted since, as it still counts towards a limit */
    IMAGE_TAG,
    IMAGE_PAYLOAD, /* a copy of what the object holds besides slots; or nil for none, or PAYLOAD_UNKNOWN */
    IMAGE_PROTO_COUNT,
    IMAGE_PROTOS /* the protos follow, and then the name and value of each slot */
};

#define PAYLOAD_UNKNOWN VALUE_FALSE

/* A larger List or Map is not copied, or one write would cost its size. */
enum { MOST_COPIED_ITEMS = 1000 };

/* Reads this without reporting it, and on every write to a stored object. */
static Tuple *all_keepers(Vm *vm) {
    const Object *scheduler = vm->builtins[BUILTIN_SCHEDULER];
    int32_t index = shape_find(scheduler->shape, SYMBOL(vm, choosing));
    return LIKELY(index == NO_SLOT) ? NULL
                                    : value_as(vm_resolve(vm, object_slots(scheduler)[index]), TAG_TUPLE);
}

static void set_keepers(Vm *vm, const Tuple *keepers) {
    task_set(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_choosing,
             tuple_count(keepers) > 0 ? cell_value(keepers) : VALUE_NIL);
}

Keeper *images_start(Vm *vm, Oid first_new) {
    Keeper *keeper = tuple_new(vm, KEEPER_FIELDS);
    tuple_set_part(vm, keeper, KEEPER_IMAGES, hidden_map_new(vm));
    tuple_set_int(vm, keeper, KEEPER_FIRST_NEW_INSTANCE, (int64_t)first_new);
    Tuple *keepers = tuple_copy(vm, all_keepers(vm));
    tuple_append(vm, keepers, cell_value(keeper));
    set_keepers(vm, keepers);
    /* What this transaction has made or written so far must pass the barrier again. */
    transaction_renew_stamp(vm);
    vm->images.wanted_before = vm->stamp;
    return keeper;
}

void images_stop(Vm *vm, Keeper *keeper) {
    Tuple *others = tuple_new(vm, 0);
    FOR_EACH_PART(vm, other, all_keepers(vm))
        if (other != keeper) tuple_append(vm, others, cell_value(other));
    set_keepers(vm, others);
}

void images_ignore_new_objects(Vm *vm, Keeper *keeper) {
    if (!tuple_has(keeper, KEEPER_FIRST_NEW_OBJECT))
        tuple_set_int(vm, keeper, KEEPER_FIRST_NEW_OBJECT, (int64_t)vm->next_oid);
}

Map *images_map(Vm *vm, const Keeper *keeper) {
    return tuple_map(vm, keeper, KEEPER_IMAGES);
}

Tuple *images_find(Vm *vm, const Keeper *keeper, Oid oid) {
    return keeper ? value_as(table_at(vm, images_map(vm, keeper), (int64_t)oid), TAG_TUPLE) : NULL;
}

Value image_instance(const Tuple *image) {
    return tuple_held(image, IMAGE_INSTANCE);
}

Layout *image_layout(Vm *vm, const Tuple *image) {
    return layout_field(vm, image, IMAGE_PROTOS);
}

/* ---- Taking images ---- */

static void copy_payload(Vm *vm, Object *to, const Object *from) {
    enum { OWN_FLAGS = CELL_OWN_1 | CELL_OWN_2 };
    const CellType *type = vm->types[from->cell.tag];
    to->cell.flags = (to->cell.flags & ~OWN_FLAGS) | (from->cell.flags & OWN_FLAGS);
    memset(to + 1, 0, type->size - sizeof(Object));
    if (type->clone)
        type->clone(vm, to, from);
    else
        memcpy(to + 1, from + 1, type->size - sizeof(Object));
}

Value bare_copy(Vm *vm, const Object *object) {
    Object *copy = object_new_tagged(vm, object->cell.tag, BUILTIN(vm, OBJECT));
    copy_payload(vm, copy, object);
    return cell_value(copy);
}

static Value payload_of(Vm *vm, Object *object) {
    switch (object->cell.tag) {
    case TAG_OBJECT:
    case TAG_INSTANCE:
    case TAG_LOCALS: return VALUE_NIL;
    case TAG_LAYOUT:
    case TAG_CLASS:
    case TAG_TUPLE: return cell_value(tuple_copy(vm, (Tuple *)object));
    case TAG_LIST:
        return list_size((List *)object) > MOST_COPIED_ITEMS ? PAYLOAD_UNKNOWN : bare_copy(vm, object);
    case TAG_MAP:
        return map_size(vm, (Map *)object) > MOST_COPIED_ITEMS ? PAYLOAD_UNKNOWN : bare_copy(vm, object);
    case TAG_BUFFER:
    case TAG_DATE:
    case TAG_DURATION: return bare_copy(vm, object);
    default: return PAYLOAD_UNKNOWN;
    }
}

/* A full database must still delete, so it is told about the room that the image takes. */
static void excuse_image(Vm *vm, const Tuple *image) {
    enum { RECORD_BYTES = 96, ITEM_BYTES = 24 };
    Value payload = tuple_held(image, IMAGE_PAYLOAD);
    size_t items = value_tag(payload) == TAG_LIST  ? list_size(value_cell(payload))
                   : value_tag(payload) == TAG_MAP ? map_size(vm, value_cell(payload))
                                                   : tuple_count(as_tuple(payload));
    size_t bytes = RECORD_BYTES + items * ITEM_BYTES;
    for (size_t i = 0; i < image->count; i++) bytes += value_weight(tuple_held(image, i));
    vm_note_dropping(vm, bytes);
}

static Tuple *image_of(Vm *vm, Object *object) {
    Tuple *image = tuple_new(vm, IMAGE_PROTOS);
    const Values *protos = object->shape->protos;
    tuple_set_int(vm, image, IMAGE_ID, (int64_t)object->oid);
    if (object->cell.tag == TAG_INSTANCE) tuple_set_part(vm, image, IMAGE_INSTANCE, object);
    tuple_set_int(vm, image, IMAGE_TAG, object->cell.tag);
    tuple_set(vm, image, IMAGE_PAYLOAD, payload_of(vm, object));
    tuple_set_int(vm, image, IMAGE_PROTO_COUNT, (int64_t)protos->count);
    for (size_t i = 0; i < protos->count; i++) tuple_append(vm, image, protos->items[i]);
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held);) {
        tuple_append(vm, image, cell_value(name));
        tuple_append(vm, image, held);
    }
    excuse_image(vm, image);
    return image;
}

static bool is_newer_than(const Keeper *keeper, const Object *object) {
    size_t field = object->cell.tag == TAG_INSTANCE ? KEEPER_FIRST_NEW_INSTANCE : KEEPER_FIRST_NEW_OBJECT;
    return tuple_has(keeper, field) && object->oid >= (Oid)tuple_int(keeper, field);
}

static __attribute__((noinline)) void leave_image(Vm *vm, Tuple *keepers, Object *object) {
    /* Under a ban on writes, the write either faults or is part of an update, which has left its image. */
    const Transaction *transaction = vm->transaction;
    if (transaction->scopes.items[transaction->scopes.count - 1].floor || vm_faulted(vm)) return;
    vm->images.are_off = true;
    Oid oid = entity_id(vm, object);
    Tuple *image = NULL;
    FOR_EACH_PART(vm, keeper, keepers) {
        if (is_newer_than(keeper, object) || images_find(vm, keeper, oid)) continue;
        if (!image) image = image_of(vm, object);
        table_put(vm, images_map(vm, keeper), (int64_t)oid, cell_value(image));
    }
    vm->images.are_off = false;
}

void images_keep(Vm *vm, Object *object) {
    Tuple *keepers = all_keepers(vm);
    if (UNLIKELY(keepers != NULL)) leave_image(vm, keepers, object);
}

/* ---- Putting them back ---- */

void images_enter(Vm *vm) {
    scope_begin(vm);
    vm->images.are_off = true;
}

void images_leave(Vm *vm) {
    scope_undo(vm);
    vm->images.are_off = false;
}

static void restore_payload(Vm *vm, Object *object, const Object *payload) {
    Tuple *tuple = as_tuple(cell_value(object));
    const Tuple *fields = as_tuple(cell_value(payload));
    if (tuple && fields) {
        tuple_truncate(vm, tuple, 0);
        for (size_t i = 0; i < fields->count; i++) tuple_append(vm, tuple, tuple_held(fields, i));
        /* The code that reads a layout takes its slots' names for symbols. */
        for (size_t i = 0; object->cell.tag == TAG_LAYOUT && i < layout_row_count(tuple); i++) {
            size_t at = LAYOUT_ROWS + i * ROW_FIELDS;
            for (size_t field = at + ROW_NAME; field <= at + ROW_KEYWORD; field++)
                if (tuple_has(tuple, field)) tuple_set_part(vm, tuple, field, tuple_name(vm, tuple, field));
        }
    } else if (object->cell.tag == payload->cell.tag) {
        vm_write(vm, object);
        copy_payload(vm, object, payload);
    } else {
        job_damaged(vm);
    }
    cell_replaced(vm, &object->cell);
}

static void restore_slots(Vm *vm, Object *object, const Tuple *image) {
    size_t protos = (size_t)tuple_int(image, IMAGE_PROTO_COUNT);
    if (protos > image->count - IMAGE_PROTOS) {
        job_damaged(vm);
        return;
    }
    Values *resolved = values_new(vm, protos);
    for (size_t i = 0; i < protos; i++) resolved->items[i] = tuple_at(vm, image, IMAGE_PROTOS + i);
    object_remove_all(vm, object);
    object_set_protos(vm, object, resolved->items, protos);
    for (size_t at = IMAGE_PROTOS + protos; at + 1 < image->count && vm_spend(vm, 4); at += 2)
        object_set(vm, object, tuple_name(vm, image, at), tuple_held(image, at + 1));
}

bool images_restore(Vm *vm, const Tuple *images) {
    for (size_t i = 0; i < tuple_count(images); i++) {
        const Tuple *image = tuple_part(vm, images, i);
        Oid oid = (Oid)tuple_int(image, IMAGE_ID);
        Value found = vm_find(vm, oid), payload = tuple_at(vm, image, IMAGE_PAYLOAD);
        Object *object = object_of(vm, found);
        if (!object || object->oid != oid || object->cell.tag != tuple_int(image, IMAGE_TAG) ||
            payload == PAYLOAD_UNKNOWN || tuple_count(image) < IMAGE_PROTOS) {
            vm_raise_as(vm, BUILTIN_CONFLICT,
                        "the condition reads %s (@%llu) that has changed since spawnEach was called, and of "
                        "which no copy was kept; no row has been run, and a retry starts anew",
                        value_label(vm, found), (unsigned long long)oid);
            return false;
        }
        if (value_is_object(payload)) restore_payload(vm, object, value_cell(payload));
        restore_slots(vm, object, image);
    }
    return !vm_faulted(vm);
}

/* ---- Finding out which are needed ---- */

/* An item of `seen` is an id, shifted left, with this bit if an update of an instance read it. */
enum { SEEN_BY_UPDATE = 1, RECENT_READS = 8, MOST_SEEN = 1 << 16 };

static int compare_seen(const void *left, const void *right) {
    Value a = *(const Value *)left, b = *(const Value *)right;
    return (a > b) - (a < b);
}

/* Sorts the reads and keeps one for each object: a test's, if there is one. */
static void drop_repeats(ValueStack *seen) {
    if (seen->count == 0) return;
    qsort(seen->items, seen->count, sizeof(Value), compare_seen);
    size_t kept = 1;
    for (size_t i = 1; i < seen->count; i++)
        if (seen->items[i] >> 1 != seen->items[kept - 1] >> 1) seen->items[kept++] = seen->items[i];
    seen->count = kept;
}

static void note_read(Observer *observer, const Access *access) {
    EachState *state = OWNER_OF(observer, EachState, observer);
    const Transaction *transaction = state->vm->transaction;
    ValueStack *seen = &state->seen;
    Value item = access->oid << 1 | transaction->scopes.items[transaction->scopes.count - 1].is_in_exempt;
    for (size_t back = 1; back <= RECENT_READS && back <= seen->count; back++)
        if (seen->items[seen->count - back] == item) return;
    if (seen->count >= MOST_SEEN && seen->count == seen->capacity) {
        drop_repeats(seen);
        while (!array_reserve(seen, seen->count)) vm_out_of_memory(seen->count * sizeof(Value));
    }
    value_stack_push(seen, item);
}

void images_watch_reads(Vm *vm) {
    EachState *state = each_state(vm);
    state->seen.count = 0;
    state->observer = (Observer){.saw = note_read};
    vm_observe_reads(vm, &state->observer);
}

void images_stop_watching(Vm *vm) {
    if (vm->reads == &each_state(vm)->observer) vm->reads = NULL;
}

Tuple *images_of_reads(Vm *vm, const Keeper *keeper) {
    ValueStack *seen = &each_state(vm)->seen;
    drop_repeats(seen);
    Tuple *images = tuple_new(vm, 0);
    for (size_t i = 0; i < seen->count && vm_spend(vm, 8); i++) {
        Tuple *image = images_find(vm, keeper, seen->items[i] >> 1);
        /* An update reads extents and indexes only to keep them current, and the scope undoes that. */
        bool is_bookkeeping =
            (seen->items[i] & SEEN_BY_UPDATE) && tuple_held(image, IMAGE_PAYLOAD) == PAYLOAD_UNKNOWN;
        if (image && !is_bookkeeping) tuple_append(vm, images, cell_value(image));
    }
    if (seen->capacity > MOST_SEEN) array_deinit(seen);
    return images;
}
