/* The tables and frames that library.c gathers from the other files. */
#ifndef CORE_CLASS_LIBRARY_H
#define CORE_CLASS_LIBRARY_H

#include "core/class/model.h"
#include "core/eval/block.h"

enum {
    ACCESSOR_ROWS = 8,
    CLASS_ACCESSOR_ROWS = 6,
    INSTANCE_ROWS = 13,
    BODY_ROWS = 6,
    SLOT_DEFINITION_ROWS = 13,
    INDEX_BODY_ROWS = 5,
    TEXT_INDEX_ROWS = 1,
    DEFINITION_ROWS = 3,
};

extern const Primitive accessor_rows[ACCESSOR_ROWS], class_accessor_rows[CLASS_ACCESSOR_ROWS],
    instance_rows[INSTANCE_ROWS], body_rows[BODY_ROWS], slot_definition_rows[SLOT_DEFINITION_ROWS],
    definition_rows[DEFINITION_ROWS];

extern const Primitive index_body_rows[INDEX_BODY_ROWS], text_index_rows[TEXT_INDEX_ROWS];

extern const Native step_get_native, slot_stack_native, make_native, initialize_native, define_native,
    catch_up_native, init_value_native, change_class_native;

Value allocate_instance(Vm *vm, Value self, const Value *args, size_t count);
Value change_object_class(Vm *vm, Value self, const Value *args, size_t count);
Value failed_instances(Vm *vm, Value self, const Value *args, size_t count);
Value drop_damaged(Vm *vm, Value self, const Value *args, size_t count);
Value catch_up(Vm *vm, Value self, const Value *args, size_t count);

/* Whether a send of `name` to the object would run this primitive, and so is not overridden. */
bool runs_primitive(Vm *vm, Value object, Symbol *name, PrimitiveFunction primitive);

#endif
