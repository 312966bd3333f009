/* Classes as Maps and Lists, for people and tools. */
#ifndef CORE_CLASS_REPORT_H
#define CORE_CLASS_REPORT_H

#include "core/class/model.h"

/* The Map that `classInfo` gives, and a List of those of every class. */
Value class_describe(Vm *vm, Class *class);
Value classes_describe(Vm *vm);

/* Runs a file, tries the updates that it would cause and gives a report, which refers to no object that the
 * file made. The caller rolls back. Returns as a primitive does. */
Value dry_run_start(Vm *vm, Bytes source, Bytes label);

/* For filling a report. */
void report_put(Vm *vm, Map *report, const char *key, Value value);
void report_put_count(Vm *vm, Map *report, const char *key, size_t count);

#endif
