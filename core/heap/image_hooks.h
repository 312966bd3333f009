/* What the write barrier tells the tasks of `spawnEach`. core/each fills this in. */
#ifndef CORE_HEAP_IMAGE_HOOKS_H
#define CORE_HEAP_IMAGE_HOOKS_H

#include "core/heap/pages.h"

/* Whether a change of this cell may concern a task of `spawnEach`. */
static inline bool images_are_wanted(const Vm *vm, const Cell *cell) {
    return ((cell->flags & CELL_STORED) || cell->stamp < vm->images.wanted_before) && !vm->images.are_off &&
           vm->stamp != LOADING_STAMP;
}

/* The object is about to change. The tasks that are still choosing their rows keep what it holds. */
void images_keep(Vm *vm, Object *object);

#endif
