/* What classes need of core/query. */
#ifndef CORE_CLASS_INVERSE_HOOKS_H
#define CORE_CLASS_INVERSE_HOOKS_H

#include "core/class/model.h"

/* Stands in for the getter of an inverse slot, and gives its Query. Always pending or raised. */
Value inverse_read(Vm *vm, Object *instance, Row row);

#endif
