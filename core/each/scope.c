/* The variables that a `spawnEach` body sees.
 *
 * The body shares its caller's variables, and runs after the caller has gone on. A loop around the call, as
 * in `rates foreach(kind, rate, rowsOf(kind) spawnEach(row, row scale(rate)))`, would by then have given
 * every task its last rate. So the task gets a copy of each variable that such a loop sets. */
#include "core/class/code_walk.h"
#include "core/each/job.h"
#include "core/eval/block.h"
#include "core/eval/code.h"

/* How many of the first arguments name variables, if the message is a loop. Otherwise -1. */
static int loop_variable_count(const Message *message) {
    static const char *const plain[] = {"while", "loop"};
    static const char *const naming[] = {"foreach",    "reverseForeach", "foreachSlot", "map",
                                         "mapInPlace", "select",         "detect",      "repeat",
                                         "reduce",     "reverseReduce"};
    size_t count = message_argument_count(message);
    if (count == 0) return -1;
    if (message_is(message, "for", count)) return 1;
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (message_is(message, plain[i], count)) return 0;
    for (size_t i = 0; i < COUNT_OF(naming); i++)
        if (message_is(message, naming[i], count)) return (int)count - 1;
    return -1;
}

/* Over one message and its arguments. */
static CodeWalk walk_message(Vm *vm, Message *message) {
    return code_walk_start(vm, message, message_next(vm, message));
}

/* The frames of a task that has waited may each run their own copy of the code. */
static bool is_same_place(const Message *one, const Message *other) {
    return one->name == other->name && one->label == other->label && one->line == other->line &&
           one->column == other->column;
}

static bool encloses(Vm *vm, Message *outer, const Message *inner) {
    for (CodeWalk walk = walk_message(vm, outer); code_walk_next(&walk);)
        if (is_same_place(walk.message, inner)) return true;
    return false;
}

static Symbol *variable_assigned(Vm *vm, const CodeWalk *walk) {
    const Symbol *name = walk->is_first ? walk->message->name : NULL;
    if (name != SYMBOL(vm, setSlot) && name != SYMBOL(vm, updateSlot)) return NULL;
    return message_literal_name(vm, message_argument(vm, walk->message, 0));
}

static void add_name(Vm *vm, Tuple *names, Symbol *name) {
    if (name && vm_spend(vm, names->count) && !tuple_contains(vm, names, cell_value(name)))
        tuple_append(vm, names, cell_value(name));
}

/* Adds the variables that the loop sets, but not one that is yet to get the result of `call`. */
static void add_loop_variables(Vm *vm, Tuple *names, Message *loop, const Message *call) {
    for (CodeWalk walk = walk_message(vm, loop); code_walk_next(&walk);) {
        if (is_same_place(walk.message, call)) code_walk_skip_arguments(&walk);
        for (int i = loop_variable_count(walk.message); i > 0; i--)
            add_name(vm, names, message_bare_name(vm, message_argument(vm, walk.message, (size_t)i - 1)));
        Symbol *assigned = variable_assigned(vm, &walk);
        if (assigned && !encloses(vm, walk.message, call)) add_name(vm, names, assigned);
    }
}

/* Whether `scope` is the context, or one around it. */
static bool is_in_scope(Vm *vm, const Object *scope, Value context) {
    for (const Locals *locals; context != cell_value(scope); context = vm_resolve(vm, locals->outer))
        if (!(locals = value_as(context, TAG_LOCALS)) || !vm_spend(vm, 1)) return false;
    return true;
}

static Tuple *variables_of_loops_around(Vm *vm, const Message *call, Value context) {
    Tuple *names = tuple_new(vm, 0);
    for (Frame *frame = vm->frame; frame && vm_spend(vm, 1); frame = frame_parent(vm, frame)) {
        if (!frame->code || !is_in_scope(vm, frame->context, context)) continue;
        for (CodeWalk walk = code_walk_start(vm, frame->code->root, NULL); code_walk_next(&walk);) {
            if (loop_variable_count(walk.message) < 0) continue;
            code_walk_skip_arguments(&walk);
            if (encloses(vm, walk.message, call)) add_loop_variables(vm, names, walk.message, call);
        }
    }
    return names;
}

static bool updates(Vm *vm, Message *body, const Symbol *name) {
    for (CodeWalk walk = code_walk_start(vm, body, NULL); code_walk_next(&walk);)
        if (walk.message->name == SYMBOL(vm, updateSlot) && variable_assigned(vm, &walk) == name) return true;
    return false;
}

Object *body_scope(Vm *vm, Message *body) {
    Object *caller = vm_sender(vm), *scope = caller;
    const Tuple *names = variables_of_loops_around(vm, vm_message(vm), cell_value(caller));
    for (size_t i = 0; i < names->count; i++) {
        Symbol *name = tuple_name(vm, names, i);
        Object *holder = NULL;
        Value value = vm_lookup(vm, &(Value){cell_value(caller)}, name, &holder);
        bool is_variable = value != VALUE_ABSENT && (holder == caller || holder->cell.tag == TAG_LOCALS ||
                                                     holder == vm->builtins[BUILTIN_LOBBY]);
        if (!is_variable || updates(vm, body, name)) continue;
        if (scope == caller) scope = &locals_new(vm, cell_value(caller))->object;
        object_set(vm, scope, name, value);
    }
    return scope;
}
