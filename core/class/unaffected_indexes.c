/* Decides which indexes a pending update cannot change. Those indexes serve queries and uniqueness checks
 * throughout a migration. For the others, the instances have to be updated first. In doubt the answer is
 * "might change". An update that changes an index despite the answer is refused (index.c). */
#include "core/class/code_walk.h"
#include "core/class/index.h"
#include "core/class/transition.h"

static bool is_one_of(const Symbol *name, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(name->bytes, names[i]) == 0) return true;
    return false;
}

static bool writes_by_name(const Symbol *name) {
    static const char *const writers[] = {"updateSlot", "setSlot", "setSlotWithType", "newSlot", "slotSet",
                                          "slotPush",   "slotPop", "removeSlot",      "lazySlot"};
    return is_one_of(name, writers, COUNT_OF(writers));
}

static bool runs_unseen_code(const Symbol *name) {
    static const char *const runners[] = {
        "perform",     "performWithArgList", "performOn",          "doString",  "doMessage",
        "doInContext", "slotSetUsingClass",  "interpolate",        "getSlot",   "callWithArgList",
        "delegateTo",  "interpolateCode",    "interpolateInPlace", "mapFromKey"};
    return is_one_of(name, runners, COUNT_OF(runners));
}

typedef struct {
    const Layout *layout; /* the instance's layout while the code runs */
    const Tuple *columns;
    Tuple *methods; /* the methods still to search for writes */
} Search;

static void search_method(Vm *vm, Search *search, Value method) {
    const Block *block = value_as(method, TAG_BLOCK);
    if (block && !block->entry && !tuple_contains(vm, search->methods, method))
        tuple_append(vm, search->methods, method);
}

static void search_slot(Vm *vm, Search *search, Symbol *name) {
    Row row = layout_find(search->layout, name);
    if (row.flags & IS_COMPUTED) {
        search_method(vm, search, row_field(vm, row, SLOT_GETTER));
        search_method(vm, search, row_field(vm, row, SLOT_SETTER));
    } else if (!row.name) {
        search_method(vm, search, object_lookup(vm, cell_value(search->layout), name, LOOKUP_ALL, NULL));
    }
}

static bool message_may_write(Vm *vm, Search *search, const Message *message) {
    if (!message->name || message_cached(vm, message) != VALUE_ABSENT) return false;
    if (runs_unseen_code(message->name)) return true;
    search_slot(vm, search, message->name);
    if (!writes_by_name(message->name)) return false;
    Symbol *written = message_literal_name(vm, message_argument(vm, message, 0));
    if (!written || columns_have_slot(vm, search->columns, written)) return true;
    search_slot(vm, search, written);
    return false;
}

static bool methods_may_write(Vm *vm, Search *search) {
    for (size_t i = 0; i < tuple_count(search->methods); i++) {
        const Block *method = value_cell(tuple_at(vm, search->methods, i));
        CodeWalk walk = code_walk_start(vm, block_body(vm, method), NULL);
        while (code_walk_next(&walk))
            if (message_may_write(vm, search, walk.message)) return true;
    }
    return vm_faulted(vm);
}

/* Any override may be reached by `resend`, so all of them count. */
static void search_overrides(Vm *vm, Search *search) {
    Object *holder;
    Value override = transition_override(vm, search->layout, &holder);
    if (override == VALUE_NIL) return;
    search_method(vm, search, override);
    Symbol *const names[] = {SYMBOL(vm, changeClass), SYMBOL(vm, changeObjectClass)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        search_slot(vm, search, names[i]);
        FOR_EACH_PART(vm, class, tuple_part(vm, layout_class(vm, search->layout), CLASS_PRECEDENCE))
            search_method(vm, search, object_get(vm, &class->object, names[i]));
    }
}

static bool steps_may_write(Vm *vm, const Layout *from, const Layout *to, const Tuple *columns) {
    Search search = {to, columns, tuple_new(vm, 0)};
    Tuple *steps = tuple_part(vm, to, LAYOUT_STEPS);
    for (size_t at = 0; at < tuple_count(steps); at += 2) {
        Class *class = class_field(vm, steps, at);
        Value number = value_fixnum(layout_step(vm, from, class)), method;
        while (map_next(vm, tuple_map(vm, class, CLASS_STEPS), &number, &method) &&
               fixnum_of(number) <= tuple_int(steps, at + 1))
            search_method(vm, &search, method);
    }
    search_overrides(vm, &search);
    for (size_t i = 0; i < layout_row_count(to); i++) {
        Row row = layout_row(to, i);
        if ((row.flags & IS_CUSTOM) ||
            ((row.flags & IS_VIRTUAL) && transition_calls_setter(vm, layout_find(from, row.name), row)))
            search_slot(vm, &search, row.name);
    }
    return methods_may_write(vm, &search);
}

static bool column_is_unaffected(Vm *vm, Row before, Row after) {
    if (!row_is_stored(after)) return !row_is_stored(before);
    return (!before.name || row_is_stored(before)) && !row_brings_default(vm, before, after);
}

static bool is_unaffected_by_every_transition(Vm *vm, const Layout *layout, const Tuple *columns) {
    for (Layout *next; (next = layout_successor(vm, layout)) != NULL; layout = next) {
        for (size_t i = 0; i < tuple_count(columns); i++) {
            Symbol *name = column_slot(vm, columns, i);
            if (!column_is_unaffected(vm, layout_find(layout, name), layout_find(next, name))) return false;
        }
        if (!vm_spend(vm, 10) || steps_may_write(vm, layout, next, columns)) return false;
    }
    return true;
}

bool index_is_unaffected(Vm *vm, const Layout *layout, const Tuple *columns) {
    ClassState *state = class_state(vm);
    if (!state->attempting || !layout || !columns || !layout->object.oid || !columns->object.oid)
        return is_unaffected_by_every_transition(vm, layout, columns);
    if (state->judged_layout != layout->object.oid || state->judged_columns != columns->object.oid) {
        state->is_unaffected = is_unaffected_by_every_transition(vm, layout, columns);
        state->judged_layout = layout->object.oid;
        state->judged_columns = columns->object.oid;
    }
    return state->is_unaffected;
}
