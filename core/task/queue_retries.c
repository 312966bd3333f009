/* A queue's settings for items that fail: how often they are tried, how far apart, and where they end up.
 * A clone follows its proto's settings until it has its own. */
#include <math.h>

#include "core/lib/reflection.h"
#include "core/task/queue.h"

/* No message has these names, so they meet no slot that a user gave the queue. */
static const char MAX_ATTEMPTS[] = "(maxAttempts)", BACKOFF[] = "(backoff)", MOST_BACKOFF[] = "(mostBackoff)";

static Value setting(Vm *vm, Object *queue, const char *name) {
    return object_lookup(vm, cell_value(queue), symbol_named(vm, name), LOOKUP_ALL, NULL);
}

static bool is_queue_clone(Vm *vm, Value value) {
    return value_tag(value) == TAG_OBJECT && value != BUILTIN(vm, QUEUE) &&
           value_is_kind_of(vm, value, BUILTIN(vm, QUEUE));
}

static Object *receiver(Vm *vm, Value self, const char *name) {
    if (is_queue_clone(vm, self)) return value_cell(self);
    vm_raise(vm, "'%s' needs a clone of Queue as its receiver", name);
    return NULL;
}

Object *queue_dead_letters(Vm *vm, Object *queue) {
    return value_as(setting(vm, queue, "deadLetterQueue"), TAG_OBJECT);
}

bool queue_is_last_attempt(Vm *vm, Object *queue, int64_t attempts) {
    Value most = setting(vm, queue, MAX_ATTEMPTS);
    return value_is_fixnum(most) && attempts >= fixnum_of(most) && queue_dead_letters(vm, queue);
}

double queue_backoff_seconds(Vm *vm, Object *queue, int64_t attempts) {
    enum { MOST_DOUBLINGS = 1000 };
    Value first = setting(vm, queue, BACKOFF);
    if (!value_is_number(first)) return -1;
    double seconds = ldexp(double_of(first), attempts > MOST_DOUBLINGS ? MOST_DOUBLINGS : (int)attempts - 1);
    Value most = setting(vm, queue, MOST_BACKOFF);
    return value_is_number(most) ? fmin(seconds, double_of(most)) : seconds;
}

Value queue_set_max_attempts(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = receiver(vm, self, "setMaxAttempts");
    if (!queue) return VALUE_RAISED;
    if (args[0] != VALUE_NIL && fixnum_of(args[0]) < 1)
        return vm_raise(vm, "an item needs at least 1 attempt; give nil for no limit");
    object_set(vm, queue, symbol_named(vm, MAX_ATTEMPTS), args[0]);
    queue_list(vm, queue);
    if (args[0] == VALUE_NIL || queue_dead_letters(vm, queue)) return self;
    Object *dead = object_new(vm, BUILTIN(vm, QUEUE));
    task_set(vm, queue, SLOT_deadLetterQueue, cell_value(dead));
    queue_list(vm, dead);
    return self;
}

Value queue_set_backoff(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = receiver(vm, self, "setBackoff");
    if (!queue) return VALUE_RAISED;
    double first = args[0] == VALUE_NIL ? 0 : double_of(args[0]);
    if (!isfinite(first) || first < 0)
        return vm_raise(vm, "a backoff must be a finite number of seconds from 0");
    if (args[1] != VALUE_NIL && !(double_of(args[1]) >= first))
        return vm_raise(vm, "the longest backoff must be at least the first");
    object_set(vm, queue, symbol_named(vm, BACKOFF), args[0]);
    object_set(vm, queue, symbol_named(vm, MOST_BACKOFF), args[1]);
    queue_list(vm, queue);
    return self;
}

static bool is_in_lobby(Vm *vm, Object *queue) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0;
         object_next_slot(vm, vm->builtins[BUILTIN_LOBBY], &cursor, &name, &held) && vm_spend(vm, 1);)
        if (value_id_if_stored(held) == value_id_if_stored(cell_value(queue))) return true;
    return false;
}

Value queue_set_dead_letters(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = receiver(vm, self, "setDeadLetters");
    if (!queue) return VALUE_RAISED;
    if (!is_queue_clone(vm, args[0])) return vm_raise(vm, "dead letters must go to a clone of Queue");
    Object *dead = value_cell(args[0]);
    for (Object *next = dead; next && vm_spend(vm, 1); next = queue_dead_letters(vm, next))
        if (next == queue || value_is_kind_of(vm, cell_value(next), self))
            return vm_raise(vm, "dead letters cannot lead back to their own queue, or to a clone of it");
    Object *former = value_as(task_get(vm, queue, SLOT_deadLetterQueue), TAG_OBJECT);
    if (former && former != dead && queue_depth(vm, former) > 0 && !is_in_lobby(vm, former))
        return vm_raise(vm, "the queue has dead letters that would be lost; put them back first, or keep "
                            "its deadLetters in a slot of Lobby");
    task_set(vm, queue, SLOT_deadLetterQueue, args[0]);
    queue_list(vm, queue);
    queue_list(vm, dead);
    return self;
}
