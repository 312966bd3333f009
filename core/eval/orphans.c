#include "core/eval/orphans.h"

#include <stdlib.h>

#include "core/eval/class_hooks.h"
#include "core/eval/task_hooks.h"
#include "core/heap/undo.h"

typedef struct {
    Tracer tracer;
    uint32_t since;
    ValueStack found;
} Search;

/* Undo has taken out of every older cell whatever referred to a newer one, so the search stops at older
 * cells. */
static void visit_cell(Tracer *tracer, void *visited) {
    Search *search = (Search *)tracer;
    Cell *cell = visited;
    if (!cell || cell->stamp < search->since || (cell->flags & CELL_VISITED)) return;
    cell->flags |= CELL_VISITED;
    value_stack_push(&search->found, cell_value(cell));
}

static void visit_value(Tracer *tracer, Value *location) {
    if (value_is_cell(*location)) visit_cell(tracer, value_cell(*location));
}

static void retire_made_since(Vm *vm, Value exception, uint32_t since) {
    Search search = {{visit_value, visit_cell, visit_cell}, since, {0}};
    ValueStack *found = &search.found;
    visit_value(&search.tracer, &exception);
    for (size_t i = 0; i < found->count; i++) cell_trace(vm, value_cell(found->items[i]), &search.tracer);
    for (size_t i = 0; i < found->count; i++) ((Cell *)value_cell(found->items[i]))->flags &= ~CELL_VISITED;
    for (size_t i = 0; i < found->count; i++) {
        if (value_tag(found->items[i]) == TAG_INSTANCE) instance_retire(vm, value_cell(found->items[i]));
        if (value_tag(found->items[i]) == TAG_OBJECT) task_retire(vm, value_cell(found->items[i]));
    }
    (void)vm_spend(vm, found->count);
    free(found->items);
}

void scope_abandon(Vm *vm) {
    uint32_t since = vm->transaction->scopes.items[vm->transaction->scopes.count - 1].start;
    scope_undo(vm);
    if (vm->stop != STOP_NONE && !vm_faulted(vm)) retire_made_since(vm, vm->stop_value, since);
}

void orphans_retire(Vm *vm, Value exception) {
    retire_made_since(vm, exception, vm->transaction->scopes.items->start);
}
