/* The tree's invariants, for heap_check. */
#ifndef CORE_TYPES_TREE_CHECK_H
#define CORE_TYPES_TREE_CHECK_H

#include "core/types/tree/node.h"

/* CellType.check for a List, a Map or a Part. It loads nothing: it compares a branch only with those of its
 * children that are in memory, and long keys only as far as a node holds them. */
const char *node_check(Vm *vm, const void *holder);

#endif
