/* What the rules that changed after format 1 mean for a class that was stored in that format. */
#ifndef CORE_CLASS_UPGRADE_H
#define CORE_CLASS_UPGRADE_H

#include "core/class/model.h"

/* Appends a line of text for each thing in the class's own definition that now behaves differently, or may
 * have harmed its instances. Each line starts with the class's name and ends with the upgrade step. Needs an
 * open transaction, which may be read-only, and visits no instance. Methods whose code has an id of `below`
 * or more were written for the current rules, and are skipped. */
void class_upgrade_notes(Vm *vm, const Class *class, Oid below, List *lines);

#endif
