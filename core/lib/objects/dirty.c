/* Dirty marks as Io code sees them. The write barrier sets them, and undo and sweeps take them back. They are
 * only for show: what is logged and swept does not depend on them, so clearing them loses nothing. */
#include <stdlib.h>

#include "core/eval/class_hooks.h"
#include "core/heap/undo.h"
#include "core/lib/heap_hooks.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/types/tree/tree.h"

/* A write to a large List or Map may touch one leaf alone. Gives whether any part of the object is changed,
 * and with `clean` clears their marks. A changed leaf is in memory, but the branches above it may have to be
 * loaded. */
static bool visit_parts(Vm *vm, Object *object, bool clean) {
    if (object->cell.tag != TAG_LIST && object->cell.tag != TAG_MAP) return false;
    bool has_changed = false;
    ValueStack branches = {0};
    if (node_of(object)->height > 0) value_stack_push(&branches, cell_value(object));
    while (branches.count > 0 && (clean || !has_changed)) {
        const Entity *holder = value_cell(branches.items[--branches.count]);
        const Node *branch = node_of(holder);
        for (size_t i = 0; i < branch->count && vm_spend(vm, 1); i++) {
            Value held = node_values(branch)[i];
            bool is_evicted_leaf =
                branch->height == 1 && value_is_id(held) && !resident_peek(vm->tables, value_id(held));
            Part *part = is_evicted_leaf ? NULL : tree_child(vm, holder, i);
            if (!part) continue;
            has_changed |= (part->entity.cell.flags & PART_CHANGED) != 0;
            if (clean) entity_mark_clean(part);
            if (part->node.height > 0) value_stack_push(&branches, cell_value(part));
        }
    }
    free(branches.items);
    return has_changed;
}

/* Whether users can see the object as dirty. The library's methods are made at start-up and never stored, and
 * nil, true and false are values to Io code. */
static bool is_users(Vm *vm, const Object *object) {
    return (!(object->cell.flags & CELL_BUILTIN) || object->oid - 1 < BUILTIN_COUNT) &&
           object != vm->builtins[BUILTIN_NIL] && object != vm->builtins[BUILTIN_TRUE] &&
           object != vm->builtins[BUILTIN_FALSE];
}

static bool may_be_dirty(Vm *vm, Object *object, const void *data) {
    bool has_parts =
        (object->cell.tag == TAG_LIST || object->cell.tag == TAG_MAP) && node_of(object)->height > 0;
    return (!object->is_clean || has_parts) && is_users(vm, object);
}

static Value dirty_objects(Vm *vm, Value self, const Value *args, size_t count) {
    if (!rules_allow_heap_access(vm, "list objects")) return VALUE_RAISED;
    ValueStack objects = {0};
    size_t candidates = heap_gather(vm, may_be_dirty, NULL, &objects) ? objects.count : 0;
    objects.count = 0;
    for (size_t i = 0; i < candidates; i++) {
        Object *object = value_cell(objects.items[i]);
        if (!object->is_clean || visit_parts(vm, object, false))
            objects.items[objects.count++] = objects.items[i];
    }
    return list_take(vm, &objects);
}

static bool clean_page(char *start, char *end, size_t stride, void *data) {
    Vm *vm = data;
    for (char *at = start; at < end; at += stride)
        if (value_is_entity(cell_value(at)) && heap_claim(vm, at)) entity_mark_clean(at);
    return vm_spend(vm, (size_t)(end - start) / stride);
}

/* Renewing the stamp makes the next write to each cell pass the barrier again, and so mark the cell dirty. */
static Value clean_all_objects(Vm *vm, Value self, const Value *args, size_t count) {
    heap_walk(vm, clean_page, vm);
    transaction_renew_stamp(vm);
    return self;
}

static Value has_dirty_slot(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_INSTANCE && !instance_admit(vm, value_cell(self))) return VALUE_RAISED;
    const Object *object = object_of(vm, self);
    return value_bool(object && object_slot_is_dirty(object, value_cell(args[0])));
}

static Value mark_clean(Vm *vm, Value self, const Value *args, size_t count) {
    Object *object = object_of(vm, self);
    if (!object) return self;
    entity_mark_clean(object);
    visit_parts(vm, object, true);
    transaction_renew_stamp(vm);
    return self;
}

static const Primitive collector_rows[] = {
    ROW("dirtyObjects", dirty_objects, "",
        "A List of the objects in memory that are new, or whose slots, protos or contents have changed, "
        "since the "
        "sweep that flushed them or `markClean`.",
        "x := 1; Collector dirtyObjects containsIdenticalTo(Lobby)", "true"),
    ROW("cleanAllObjects", clean_all_objects, "", "Does `markClean` for them all. No write is lost.",
        "x := 1; Collector cleanAllObjects; hasDirtySlot(\"x\")", "false"),
};

static const Primitive object_rows[] = {
    ROW("hasDirtySlot", has_dirty_slot, "name: name",
        "True from a write to the slot until the sweep that flushes it, or `markClean`.",
        "Object clone do(x := 1) hasDirtySlot(\"x\")", "true"),
    ROW("markClean", mark_clean, "",
        "Clears those marks; the writes are kept all the same. Gives the receiver.",
        "Object clone do(x := 1) markClean hasDirtySlot(\"x\")", "false"),
};

const Library dirty_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(COLLECTOR, NULL, collector_rows),
                                       PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       {0}},
};
