#include "core/lib/objects/proto_guard.h"

#include "core/eval/evaluator.h"
#include "core/lib/objects/access.h"
#include "core/record/peek.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "core/types/list.h"

/* The guards are a List that holds each object, followed by the index in vm->held of its outline as it was.
 */
static List *guards_of(Vm *vm) {
    size_t at = vm->evaluator->guards;
    return at ? value_cell(vm->held.items[at - 1]) : NULL;
}

/* The protos, and then the name and the value of each slot. Nothing is loaded. */
static Values *outline(Vm *vm, const Object *object) {
    const Values *protos = object->shape->protos;
    Values *all = values_new(vm, protos->count + 2 * (size_t)object->shape->count);
    size_t count = 0;
    for (; count < protos->count; count++) all->items[count] = protos->items[count];
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held) && vm_spend(vm, 1);) {
        all->items[count++] = cell_value(name);
        all->items[count++] = value_id_if_stored(held);
    }
    return all;
}

static bool has_outline(Vm *vm, Value value, const Values *before) {
    if (!value_is_object(value)) return false;
    const Values *now = outline(vm, value_cell(value));
    for (size_t i = 0; i < now->count || i < before->count; i++) {
        Value one = i < now->count ? now->items[i] : VALUE_NIL;
        Value other = i < before->count ? before->items[i] : VALUE_NIL;
        if (one != other && !value_identical(vm_resolve(vm, one), vm_resolve(vm, other))) return false;
    }
    return true;
}

void proto_guard_add(Vm *vm, Value value) {
    if (LIKELY(!access_may_have_clones(vm, value)) || value == BUILTIN(vm, LOBBY)) return;
    if (!guards_of(vm)) vm->evaluator->guards = 1 + vm_hold(vm, cell_value(list_new(vm)));
    List *guards = guards_of(vm);
    for (size_t i = 0; i < list_size(guards) && vm_spend(vm, 1); i += 2)
        if (list_at(vm, guards, i) == value) return;
    list_append(vm, guards, value);
    list_append(vm, guards, value_fixnum((int64_t)vm_hold(vm, cell_value(outline(vm, value_cell(value))))));
}

static bool inherits_directly(Vm *vm, Oid oid, const Object *proto) {
    Bytes record, protos;
    size_t fields;
    if (!resident_find(vm, oid) && record_peek(vm, oid, &record)) {
        if (record_kind(record) > TAG_LAST_OBJECT) return false;
        if (peek_container(&record, PACKED_ARRAY, &fields) && packed_take_value(&record, &protos) &&
            packed_take_value(&record, &protos) && packed_take_value(&record, &protos)) {
            for (Oid held; record_next_reference(&protos, &held);)
                if (held == proto->oid) return true;
            return false;
        }
    }
    Value found = vm_find(vm, oid);
    for (size_t i = 0; value_is_object(found) && i < value_proto_count(vm, found); i++)
        if (value_proto_at(vm, found, i) == cell_value(proto)) return true;
    return false;
}

void proto_guard_forget_search(Vm *vm) {
    vm->evaluator->clone_search.proto = 0;
}

/* Nothing lists an object's clones, so this goes through the ids, upwards and then downwards from the proto's
 * own. A clone is usually near. A search that runs out of time goes on when the call is sent again, and a
 * proto that proves to have no clones is marked, so that it is not searched again. */
static bool has_clones(Vm *vm, Object *proto) {
    enum { WORK_PER_ID = 64 };
    if (!(proto->cell.flags & CELL_STORED) || (proto->cell.flags & CELL_BUILTIN) ||
        proto->cell.tag == TAG_CLASS)
        return true;
    CloneSearch *search = &vm->evaluator->clone_search;
    if (search->proto != proto->oid) *search = (CloneSearch){proto->oid, proto->oid - 1, proto->oid + 1};
    while (search->below >= FIRST_USER_OID || search->above < vm->next_oid) {
        bool goes_up = search->above < vm->next_oid;
        Oid *next = goes_up ? &search->above : &search->below;
        if (inherits_directly(vm, *next, proto) || !vm_spend(vm, WORK_PER_ID) || vm_faulted(vm)) return true;
        *next = goes_up ? *next + 1 : *next - 1;
    }
    search->proto = 0;
    access_note_no_clones(vm, proto);
    return false;
}

bool proto_guards_end(Vm *vm) {
    List *guards = guards_of(vm);
    vm->evaluator->guards = 0;
    for (size_t i = 0; guards && i < list_size(guards) && !vm_faulted(vm); i += 2) {
        Value proto = list_at(vm, guards, i);
        const Values *before = value_cell(vm->held.items[fixnum_of(list_at(vm, guards, i + 1))]);
        if (has_outline(vm, proto, before) || (value_is_object(proto) && !has_clones(vm, value_cell(proto))))
            continue;
        vm_fault(
            vm, ERR_DENIED,
            "only an admin's call may change the slots of %.80s, which is a class or has clones; send the "
            "method to an instance or a clone, or keep the value in a shared slot or another object",
            value_type_name(vm, proto));
    }
    return !guards || !vm_faulted(vm);
}

Value proto_guards_save(Vm *vm) {
    List *guards = guards_of(vm);
    if (LIKELY(!guards)) return VALUE_NIL;
    List *saved = list_new(vm);
    for (size_t i = 0; i < list_size(guards); i += 2) list_append(vm, saved, list_at(vm, guards, i));
    access_seal(vm, saved);
    return cell_value(saved);
}

void proto_guards_restore(Vm *vm, Value saved) {
    List *list = value_as(saved, TAG_LIST);
    for (size_t i = 0; list && i < list_size(list); i++) proto_guard_add(vm, list_at(vm, list, i));
}
