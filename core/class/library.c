/* Gathers the methods, cell types and native frames of classes into one Library. */
#include "core/class/library.h"

#include <stdlib.h>

#include "core/class/delete.h"
#include "core/class/report.h"
#include "core/class/slots.h"
#include "core/class/stems.h"
#include "core/class/update.h"
#include "core/class/upgrade.h"
#include "core/class/upsert.h"
#include "core/eval/primitive.h"

static Value class_info(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    return class ? class_describe(vm, class) : VALUE_RAISED;
}

static Value precedence_list(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    return class ? tuple_as_list(vm, tuple_part(vm, class, CLASS_PRECEDENCE)) : VALUE_RAISED;
}

static Value upgrade_notes(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    if (!class) return VALUE_RAISED;
    List *lines = list_new(vm);
    class_upgrade_notes(vm, class, UINT64_MAX, lines);
    return unless_faulted(vm, cell_value(lines));
}

static const Primitive reflection_rows[] = {
    {.name = "classInfo",
     .run = class_info,
     .params = "",
     .help = "A Map of the class's name, count, version, slots, indexes and the progress of its migration.",
     .example = "Class define(\"Pet\", slot(\"name\")) classInfo at(\"slots\") first at(\"name\")",
     .answer = "\"name\""},
    {.name = "precedenceList",
     .run = precedence_list,
     .params = "",
     .help = "The class and its ancestors, in the order in which methods are found.",
     .example = "Class define(\"Dog\", Class define(\"Pet\"), nil) precedenceList map(type)",
     .answer = "list(\"Dog\", \"Pet\")"},
    {.name = "upgradeNotes",
     .run = upgrade_notes,
     .params = "",
     .help = "For a class stored in format 1: what now behaves differently in it, with the steps to take.",
     .example = "Class define(\"Pet\", slot(\"name\")) upgradeNotes",
     .answer = "list()"},
    {.name = "failedInstances",
     .run = failed_instances,
     .params = "",
     .help = "A List of the first 10,000 instances that the background pass has failed to update.",
     .example = "Class define(\"Pet\", slot(\"name\")) failedInstances",
     .answer = "list()"},
    {.name = "dropDamaged",
     .run = drop_damaged,
     .params = "ids: list, substitute?",
     .help = "Deletes the instances with these ids, whose records are damaged. References to them get the "
             "substitute, or nil. Gives the class.",
     .example = "Class define(\"Pet\", slot(\"name\")) dropDamaged(list) type",
     .answer = "\"Pet\""},
    {.name = "catchUp",
     .run = catch_up,
     .params = "most?: int",
     .help = "Does now, for at most so many instances of any class, what the background pass would. Gives "
             "whether all is "
             "done.",
     .example = "Class catchUp",
     .answer = "true"},
};

static const PrimitiveTable tables[] = {
    PRIMITIVE_TABLE(OBJECT, NULL, accessor_rows),
    PRIMITIVE_TABLE(CLASS, NULL, definition_rows),
    PRIMITIVE_TABLE(CLASS, NULL, instance_rows),
    PRIMITIVE_TABLE(CLASS, NULL, class_accessor_rows),
    PRIMITIVE_TABLE(CLASS, NULL, reflection_rows),
    PRIMITIVE_TABLE(CLASS_BODY, NULL, body_rows),
    PRIMITIVE_TABLE(CLASS_BODY, NULL, index_body_rows),
    PRIMITIVE_TABLE(TEXT_INDEX_DEFINITION, NULL, text_index_rows),
    PRIMITIVE_TABLE(SLOT_DEFINITION, NULL, slot_definition_rows),
    {0},
};

static const CellType instance_type = {.tag = TAG_INSTANCE, .name = "Instance", .size = sizeof(Object)};
static const CellType *const types[] = {&instance_type, &class_type, &layout_type, &tuple_type, NULL};

static const Native *const natives[] = {
    &slot_write_native,      &slot_bound_native, &after_update_native,
    &step_get_native,        &slot_stack_native, &make_native,
    &initialize_native,      &define_native,     &update_native,
    &update_all_native,      &catch_up_native,   &mend_native,
    &update_and_send_native, &init_value_native, &change_class_native,
    &delete_native,          &upsert_native,     NULL,
};

static void start(Vm *vm) {
    ClassState *state = vm_reallocate(NULL, sizeof *state);
    *state = (ClassState){0};
    vm->states[STATE_CLASSES] = state;
}

static void stop(Vm *vm) {
    languages_free(class_state(vm)->languages);
    free(class_state(vm));
}

const Library classes_library = {
    .tables = tables, .types = types, .natives = natives, .start = start, .stop = stop};
