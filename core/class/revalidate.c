/* Before a commit, runs the validators of the slots whose collections were changed in place. */
#include "core/class/revalidate.h"

#include <stdlib.h>

#include "core/class/defaults.h"
#include "core/class/slots.h"
#include "core/class/unfinished.h"
#include "core/eval/evaluator.h"
#include "core/eval/run.h"
#include "core/heap/undo.h"

enum { ID_DIGITS = 16 };

/* A slot to check before the commit. The slots that this transaction validated are listed in vm->held. */
enum {
    DUE_INSTANCE,
    DUE_NAME,
    DUE_STAMP /* a part with this stamp or a later one has changed */,
    DUE_FIELDS
};

static Value due_new(Vm *vm, Value instance, Symbol *name, uint32_t stamp) {
    Tuple *due = tuple_new(vm, DUE_FIELDS);
    tuple_set(vm, due, DUE_INSTANCE, instance);
    tuple_set_part(vm, due, DUE_NAME, name);
    tuple_set_int(vm, due, DUE_STAMP, stamp);
    return cell_value(due);
}

void validated_note(Vm *vm, Object *instance, Row row, Value value) {
    if (!row_is_stored(row) || !value_is_collection(value)) return;
    transaction_renew_stamp(vm);
    class_state(vm)->has_validated = true;
    vm_hold(vm, due_new(vm, cell_value(instance), row.name, vm->stamp));
}

static Bytes key_of(Vm *vm, void *part, Oid instance, const Symbol *name) {
    return text_bytes(
        value_cell(text_format(vm, "%0*llx %0*llx %s", ID_DIGITS, (unsigned long long)entity_id(vm, part),
                               ID_DIGITS, (unsigned long long)instance, name->bytes)));
}

/* Removes the keys of the collections that a stored instance's slots no longer hold. */
static void forget_replaced(Vm *vm, Map *keys, Object *now, Object *before) {
    const Layout *layout = instance_place(vm, before).layout;
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        int32_t index = row.flags & HAS_VALIDATOR ? shape_find(before->shape, row.name) : NO_SLOT;
        if (index == NO_SLOT) continue;
        Value old = vm_resolve(vm, slot_held_before(vm, before, (size_t)index));
        if (!value_is_collection(old) ||
            (now->shape->protos == before->shape->protos && object_get(vm, now, row.name) == old))
            continue;
        Tuple *parts = collection_parts(vm, old);
        for (size_t at = 0; at < tuple_count(parts); at++)
            map_remove_encoded(vm, keys, key_of(vm, value_cell(tuple_at(vm, parts, at)), now->oid, row.name));
    }
}

/* Lists for checking each slot that holds `part`. `seen` has the "INSTANCE NAME" of the slots already
 * listed. */
static void find_holders(Vm *vm, Map *keys, Entity *part, Map *seen) {
    Bytes prefix = {key_of(vm, part, 0, SYMBOL(vm, self)).data, ID_DIGITS + 1};
    MapCursor entry;
    for (bool more = map_seek(vm, keys, (MapRange){.from = prefix}, NULL, &entry);
         more && entry.key.size > 2 * prefix.size && memcmp(entry.key.data, prefix.data, prefix.size) == 0;
         more = map_advance(&entry)) {
        Bytes slot = {entry.key.data + prefix.size, entry.key.size - prefix.size};
        if (map_put_encoded(vm, seen, slot, VALUE_TRUE) != VALUE_ABSENT) continue;
        Value instance = vm_find(vm, strtoull(((Text *)value_cell(text_new(vm, slot)))->bytes, NULL, 16));
        Symbol *name = symbol_intern(vm, (Bytes){slot.data + prefix.size, slot.size - prefix.size});
        if (value_tag(instance) == TAG_INSTANCE) vm_hold(vm, due_new(vm, instance, name, 0));
    }
}

/* An index that starts to follow a List sets a flag in it, which no validator can see. */
static bool has_only_new_flag(const Entity *now, const Entity *before) {
    const List *list = (const List *)now, *old = (const List *)before;
    return now->cell.tag == TAG_LIST && list_is_indexed(list) != list_is_indexed(old) &&
           list->root.values == old->root.values && list->root.count == old->root.count;
}

static void review_changes(Vm *vm, Map *keys) {
    const Transaction *transaction = vm->transaction;
    Map *seen = NULL;
    for (size_t at = 0, end = transaction->saved.count; at < end; at += 2) {
        Entity *now = value_cell(transaction->saved.items[at]),
               *before = value_cell(transaction->saved.items[at + 1]);
        if (!(now->cell.flags & CELL_STORED)) continue;
        if (before->cell.tag == TAG_INSTANCE) forget_replaced(vm, keys, (Object *)now, (Object *)before);
        if (value_is_changeable_part(cell_value(now)) && !has_only_new_flag(now, before))
            find_holders(vm, keys, now, seen = seen ? seen : map_new(vm));
    }
    /* A change deep in a large collection need not write its root, but it is recorded in the transaction's
     * notes. */
    Value last = VALUE_NIL;
    for (size_t at = NOTE_COLLECTION; at < transaction->notes.count; at += NOTE_FIELDS) {
        if (transaction->notes.items[at] == last) continue;
        last = transaction->notes.items[at];
        find_holders(vm, keys, value_cell(last), seen = seen ? seen : map_new(vm));
    }
}

/* False if something raised. */
static bool recheck(Vm *vm, const Tuple *due) {
    Object *instance = value_as(tuple_at(vm, due, DUE_INSTANCE), TAG_INSTANCE);
    if (!instance || !instance_is_in_extent(vm, instance)) return true;
    bool has_changed = tuple_int(due, DUE_STAMP) == 0;
    if (has_changed && !instance_is_current(vm, instance) &&
        !vm_run_to_end(vm, instance_update(vm, instance)))
        return false;
    Row row = layout_find(instance_place(vm, instance).layout, tuple_name(vm, due, DUE_NAME));
    Value value = row.flags & HAS_VALIDATOR ? object_get(vm, instance, row.name) : VALUE_ABSENT;
    if (!value_is_collection(value)) return true;

    Map *keys = class_registry(vm, REGISTRY_VALIDATED, true);
    Tuple *parts = collection_parts(vm, value);
    for (size_t at = 0; at < tuple_count(parts); at++) {
        Entity *part = value_cell(tuple_at(vm, parts, at));
        has_changed |= part->cell.stamp >= tuple_int(due, DUE_STAMP);
        Bytes key = key_of(vm, part, instance->oid, row.name);
        if (map_at_encoded(vm, keys, key) == VALUE_ABSENT) map_put_encoded(vm, keys, key, VALUE_TRUE);
    }
    if (!has_changed) return true;
    vm_hold(vm, value);
    vm_hold(vm, cell_value(row.layout));
    return vm_run_to_end(vm,
                         vm_call(vm, row_field(vm, row, SLOT_VALIDATOR), cell_value(instance), &value, 1)) &&
           slot_validated(vm, row, value, vm->result);
}

void validated_recheck(Vm *vm) {
    /* Every commit comes here, and the lookup cache knows at a glance that a slot is missing. */
    bool has_registry = lookup_held(vm, BUILTIN(vm, CLASS), SYMBOL(vm, classValidated), NULL) != VALUE_ABSENT;
    Map *keys = has_registry ? class_registry(vm, REGISTRY_VALIDATED, false) : NULL;
    if (LIKELY(!keys && !class_state(vm)->has_validated) || vm_faulted(vm)) return;
    size_t result = vm_hold(vm, vm->result);
    /* Writes are permitted since an update may have validated during a read-only request. The scope also
     * keeps a validator from suspending. */
    scope_begin(vm);
    scope_permit_writes(vm);
    if (keys) review_changes(vm, keys);
    for (size_t at = 0; at < vm->held.count && !vm_faulted(vm); at++) {
        const Tuple *due = value_as(vm->held.items[at], TAG_TUPLE);
        if (tuple_count(due) != DUE_FIELDS || recheck(vm, due) || vm_faulted(vm)) continue;
        vm_fault(vm, ERR_CONSTRAINT, "the transaction changed a collection in place: %s",
                 ((const Text *)value_cell(catch_message(vm)))->bytes);
    }
    if (!vm_faulted(vm)) scope_keep(vm);
    class_state(vm)->has_validated = false;
    vm->result = vm->held.items[result];
}
