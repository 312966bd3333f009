#include "core/deploy/changes.h"

#include "core/class/definition.h"
#include "core/deploy/file.h"
#include "core/lib/objects/access.h"
#include "core/record/slot_changes.h"

const void *entity_before(Vm *vm, const void *entity) {
    const Transaction *transaction = vm->transaction;
    const Cell *cell = entity;
    if (!(cell->flags & (CELL_STORED | CELL_BUILTIN))) return NULL;
    for (size_t at = 0; cell->stamp >= transaction->scopes.items->start && at < transaction->saved.count;
         at += 2)
        if (transaction->saved.items[at] == cell_value(cell))
            return value_cell(transaction->saved.items[at + 1]);
    return entity;
}

static void add_change(Vm *vm, Tuple *changes, Object *holder, SlotChange slot) {
    Value before = vm_resolve(vm, slot.before), now = vm_resolve(vm, slot.now);
    bool was_method = value_tag(before) == TAG_BLOCK, is_method = value_tag(now) == TAG_BLOCK;
    bool is_of_interest = was_method || is_method || holder == vm->builtins[BUILTIN_LOBBY] ||
                          deploy_defines(vm, slot.name) || access_holds_exposures(vm, slot.name);
    if (!is_of_interest || value_identical(before, now)) return;
    if (was_method && is_method &&
        value_identical(signature_of(vm, before, SIGN_CODE), signature_of(vm, now, SIGN_CODE)))
        return;
    Tuple *change = tuple_new(vm, CHANGE_FIELDS);
    tuple_set_part(vm, change, CHANGE_HOLDER, holder);
    tuple_set_part(vm, change, CHANGE_NAME, slot.name);
    tuple_set(vm, change, CHANGE_BEFORE, before);
    tuple_set(vm, change, CHANGE_NOW, now);
    tuple_append(vm, changes, cell_value(change));
}

Tuple *changed_slots(Vm *vm) {
    const ValueStack *saved = &vm->transaction->saved;
    Tuple *changes = tuple_new(vm, 0);
    SlotChanges slots = {0};
    for (size_t at = 0, end = saved->count; at < end && vm_spend(vm, 4); at += 2) {
        Object *now = value_cell(saved->items[at]);
        const Object *before = value_cell(saved->items[at + 1]);
        Tag tag = now->cell.tag;
        if (tag > TAG_LAST_OBJECT || tag == TAG_INSTANCE || tag == TAG_LOCALS || tag != before->cell.tag ||
            !(now->cell.flags & (CELL_STORED | CELL_BUILTIN)))
            continue;
        slot_changes_list(vm, now, before, false, &slots);
        for (size_t i = 0; i < slots.count; i++) add_change(vm, changes, now, slots.items[i]);
    }
    array_deinit(&slots);
    return changes;
}

Tuple *all_classes(Vm *vm) {
    Tuple *all = tuple_new(vm, 0);
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    Value name = VALUE_ABSENT, class;
    while (classes && map_next(vm, classes, &name, &class))
        if (value_tag(class) == TAG_CLASS) tuple_append(vm, all, class);
    return all;
}
