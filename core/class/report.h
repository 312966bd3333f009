/* Classes as Maps and Lists, for people and tools. */
#ifndef CORE_CLASS_REPORT_H
#define CORE_CLASS_REPORT_H

#include "core/class/model.h"

/* The Map that `classInfo` gives, and a List of those of every class. */
Value class_describe(Vm *vm, Class *class);
Value classes_describe(Vm *vm);

/* Two parts of it: a slot, and the class's own methods and constants. */
Value class_describe_slot(Vm *vm, Row row);
Value class_describe_members(Vm *vm, const Class *class);

/* For filling a report. */
void report_put(Vm *vm, Map *report, const char *key, Value value);
void report_put_count(Vm *vm, Map *report, const char *key, size_t count);

#endif
