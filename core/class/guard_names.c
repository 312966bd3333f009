/* The guard of a forced deploy. Its steps have not been tried, so this follows the names in their code,
 * through the methods and objects that those names may stand for. */
#include "core/class/code_walk.h"
#include "core/class/defaults.h"
#include "core/class/guards.h"

typedef struct {
    Vm *vm;
    Guard *guard;
    const Class *class;
    Tuple *own_code;   /* blocks that run with the instance as their receiver */
    Tuple *other_code; /* blocks of other receivers */
    Tuple *names, *holders;
    bool has_grown;
} Search;

static void include(Search *search, Tuple *set, Value value) {
    if (tuple_contains(search->vm, set, value)) return;
    tuple_append(search->vm, set, value);
    search->has_grown = true;
}

static bool is_own_slot(const Search *search, Symbol *name) {
    return row_is_stored(layout_find(class_layout(search->vm, search->class), name));
}

static bool stands_for_instance(Vm *vm, const Block *block, const Message *message) {
    return message->name == SYMBOL(vm, self) || (block->parameters && block->parameters->count > 0 &&
                                                 block->parameters->items[0] == cell_value(message->name));
}

/* A step's parameter is the instance as it was. */
static void collect_names(Search *search, const Block *block, bool is_own, bool is_step) {
    Vm *vm = search->vm;
    CodeWalk walk = code_walk_start(vm, block ? block_body(vm, block) : NULL, NULL);
    bool follows_instance = false;
    while (code_walk_next(&walk)) {
        Message *message = walk.message;
        bool goes_to_instance = is_own && (walk.is_first || follows_instance);
        follows_instance =
            walk.is_first && message->name &&
            (is_step ? stands_for_instance(vm, block, message) : message->name == SYMBOL(vm, self));
        if (!message->name || message_cached(vm, message) != VALUE_ABSENT) continue;
        if (!goes_to_instance || !is_own_slot(search, message->name))
            include(search, search->names, cell_value(message->name));
    }
}

static void follow_value(Search *search, Value holder, Value value) {
    if (!value_is_object(value) || (((const Cell *)value_cell(value))->flags & CELL_BUILTIN)) return;
    Tag tag = value_tag(value);
    if (tag == TAG_BLOCK)
        include(search, holder == cell_value(search->class) ? search->own_code : search->other_code, value);
    if (tag == TAG_OBJECT || tag == TAG_INSTANCE) include(search, search->holders, value);
    if (tag == TAG_OBJECT || tag == TAG_INSTANCE || value_is_collection(value))
        guard_note_entity(search->vm, search->guard, value_cell(value));
}

static void follow_name(Search *search, Value holder, Symbol *name) {
    Vm *vm = search->vm;
    const Class *class = value_as(holder, TAG_CLASS);
    Row row = class ? layout_find(class_layout(vm, class), name) : (Row){0};
    Value value = row.flags & IS_VIRTUAL ? row_field(vm, row, SLOT_GETTER)
                                         : object_lookup(vm, holder, name, LOOKUP_NO_GLOBALS, NULL);
    if (value != VALUE_ABSENT) follow_value(search, holder, value);
}

static void collect_from_steps(Search *search) {
    Vm *vm = search->vm;
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, search->class, CLASS_PRECEDENCE)) {
        int64_t passed = FIXNUM_MAX;
        FOR_EACH_PART(vm, layout, tuple_part(vm, search->class, CLASS_PENDING))
            if (layout_step(vm, layout, ancestor) < passed) passed = layout_step(vm, layout, ancestor);
        Value number = value_fixnum(passed), step;
        while (map_next(vm, tuple_map(vm, ancestor, CLASS_STEPS), &number, &step))
            collect_names(search, value_as(step, TAG_BLOCK), true, true);
    }
}

void guard_note_names(Vm *vm, Guard *guard, const Class *class) {
    Search search = {
        vm, guard, class, tuple_new(vm, 0), tuple_new(vm, 0), tuple_new(vm, 0), tuple_new(vm, 0), true};
    tuple_append(vm, search.holders, BUILTIN(vm, LOBBY));
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    for (Value name = VALUE_ABSENT, other; classes && map_next(vm, classes, &name, &other);)
        tuple_append(vm, search.holders, other);
    collect_from_steps(&search);
    for (size_t own = 0, other = 0; search.has_grown && !vm_faulted(vm);) {
        search.has_grown = false;
        for (size_t i = 0; i < tuple_count(search.names); i++)
            for (size_t j = 0; j < tuple_count(search.holders) && vm_spend(vm, 4); j++)
                follow_name(&search, tuple_at(vm, search.holders, j), tuple_name(vm, search.names, i));
        while (own < tuple_count(search.own_code))
            collect_names(&search, value_cell(tuple_at(vm, search.own_code, own++)), true, false);
        while (other < tuple_count(search.other_code))
            collect_names(&search, value_cell(tuple_at(vm, search.other_code, other++)), false, false);
    }
    for (size_t i = 0; i < tuple_count(search.names); i++)
        guard_note_slots(guard, tuple_name(vm, search.names, i));
}
