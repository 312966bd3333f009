#include "server/engine/tools/lint_names.h"

#include "core/class/model.h"
#include "core/task/task.h"
#include "core/types/sequence.h"

#include <inttypes.h>

static bool is_root(size_t index) {
    return index == FROM_BUILTINS || index == FROM_KEPT_RESULT;
}

/* NULL if it is damaged, or no object. */
static Object *object_at(const Reach *reach, size_t index) {
    Error ignored;
    Entity *entity = full_scan_load(reach->scan, reach->visits.items[index].oid, &ignored);
    return entity && entity->cell.tag <= TAG_LAST_OBJECT ? (Object *)entity : NULL;
}

static Oid id_of(const Object *object) {
    return ((const Entity *)object)->oid;
}

static const Symbol *slot_holding(Vm *vm, const Object *holder, Oid oid) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, holder, &cursor, &name, &held);) {
        held = vm_resolve(vm, held);
        if (value_is_object(held) && id_of(value_cell(held)) == oid) return name;
    }
    return NULL;
}

static void add_object(TextBuilder *name, Object *object) {
    Vm *vm = name->vm;
    Oid oid = id_of(object);
    const Symbol *global = slot_holding(vm, vm->builtins[BUILTIN_LOBBY], oid);
    const char *type = value_type_name(vm, cell_value(object));
    if (oid >= 1 && oid <= BUILTIN_COUNT)
        builder_format(name, "%s", builtin_name((Builtin)(oid - 1)));
    else if (object->cell.tag == TAG_CLASS)
        builder_format(name, "%s", class_name(vm, (const Class *)object));
    else if (object_get(vm, object, SYMBOL(vm, type)) != VALUE_ABSENT)
        builder_format(name, "%s", type);
    else if (global)
        builder_add(name, text_bytes(global));
    else
        builder_format(name, "%s @%" PRIu64, type, oid);
}

static void add_slot(TextBuilder *name, Object *holder, const Symbol *slot) {
    if (holder && holder != name->vm->builtins[BUILTIN_LOBBY]) {
        add_object(name, holder);
        builder_format(name, ".");
    }
    builder_add(name, text_bytes(slot));
}

static void add_frame(TextBuilder *name, const LintFinding *finding) {
    Vm *vm = name->vm;
    Value sent = finding->frame ? vm_resolve(vm, finding->frame[FRAME_MESSAGE]) : VALUE_NIL;
    const Message *message = value_as(sent, TAG_MESSAGE);
    Symbol *method = message ? message->name : symbol_of(vm, sent);
    if (!method) {
        builder_add(name, finding->body ? message_label(finding->body) : bytes_of("a file"));
        return;
    }
    Object *holder = NULL;
    Value receiver = vm_resolve(vm, finding->frame[FRAME_RECEIVER]);
    if (object_lookup(vm, receiver, method, LOOKUP_ALL, &holder) == VALUE_ABSENT)
        holder = object_of(vm, receiver);
    add_slot(name, holder, method);
}

/* Names the nearest slot or class on the path back to the root. */
static void add_path(TextBuilder *name, const Reach *reach, size_t index, const char *noun) {
    Vm *vm = name->vm;
    const Visit *visits = reach->visits.items;
    for (size_t held = index, at; !is_root(at = visits[held].from); held = at) {
        Object *holder = object_at(reach, at);
        if (!holder || holder->cell.tag == TAG_LOCALS) continue;
        if (value_is_task(vm, cell_value(holder)) && at != visits[index].from) {
            builder_format(name, "%s in task @%" PRIu64, noun, visits[at].oid);
            return;
        }
        const Symbol *slot = slot_holding(vm, holder, visits[held].oid);
        if (!slot && holder->cell.tag != TAG_CLASS) continue;
        if (!slot || held != index) builder_format(name, "%s in ", noun);
        if (slot)
            add_slot(name, holder, slot);
        else
            add_object(name, holder);
        return;
    }
    builder_format(name, "%s @%" PRIu64, noun, visits[index].oid);
}

Oid lint_name_visit(TextBuilder *name, const Reach *reach, size_t index, const LintFinding *finding) {
    Visit visit = reach->visits.items[index];
    Object *object = object_at(reach, index);
    switch (object ? object->cell.tag : TAG_FREE) {
    case TAG_CLASS: add_object(name, object); break;
    case TAG_BLOCK:
        add_path(name, reach, index, ((Block *)object)->scope == VALUE_NIL ? "a method" : "a block");
        break;
    case TAG_MESSAGE: add_path(name, reach, index, "a message"); break;
    case TAG_TUPLE: add_path(name, reach, index, "a query"); break;
    case TAG_CONTINUATION: {
        Object *holder = is_root(visit.from) ? NULL : object_at(reach, visit.from);
        bool is_task = holder && value_is_task(name->vm, cell_value(holder));
        builder_format(name, "%s in ", is_task ? "a task" : "a continuation");
        add_frame(name, finding);
        return is_task ? id_of(holder) : visit.oid;
    }
    default: add_path(name, reach, index, "an object");
    }
    return visit.oid;
}
