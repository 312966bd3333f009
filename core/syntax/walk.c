/* Walks a message tree without recursion, and detects cycles. */
#include "core/syntax/walk.h"

#include <stdlib.h>

#include "core/heap/hooks.h"

static void unmark_down_to(MessageWalk *walk, size_t count) {
    while (walk->path.count > count)
        ((Cell *)value_cell(walk->path.items[--walk->path.count]))->flags &= ~CELL_VISITED;
}

static bool enter(MessageWalk *walk) {
    Cell *cell = (Cell *)&walk->upcoming->object.cell;
    walk->failed = cell->flags & CELL_VISITED;
    if (walk->failed) return false;
    cell->flags |= CELL_VISITED;
    value_stack_push(&walk->open, walk->path.count);
    value_stack_push(&walk->open, 0);
    value_stack_push(&walk->path, cell_value(cell));
    walk->event = WALK_MESSAGE;
    walk->message = walk->upcoming;
    walk->upcoming = NULL;
    return true;
}

bool walk_next(MessageWalk *walk) {
    if (!vm_spend(walk->vm, 2) || vm_faulted(walk->vm)) return false;
    if (walk->upcoming) return enter(walk);
    if (!walk->open.count) return false;

    Value *top = walk->open.items + walk->open.count - 2;
    unmark_down_to(walk, top[0] + 1);
    walk->message = value_cell(walk->path.items[top[0]]);
    if (top[1] < message_argument_count(walk->message)) {
        walk->event = WALK_ARGUMENT;
        walk->argument = top[1]++;
        walk->upcoming = message_argument(walk->vm, walk->message, walk->argument);
        walk->failed = !walk->upcoming;
        return !walk->failed;
    }
    walk->event = WALK_DONE;
    walk->upcoming = message_next(walk->vm, walk->message);
    walk->open.count -= 2;
    return true;
}

bool walk_end(MessageWalk *walk) {
    unmark_down_to(walk, 0);
    free(walk->path.items);
    free(walk->open.items);
    if (vm_faulted(walk->vm)) return false;
    if (walk->failed)
        vm_raise(walk->vm, walk->upcoming ? "this message contains itself"
                                          : "an argument of this message is no longer a Message");
    return !walk->failed;
}
