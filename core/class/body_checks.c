/* Finds the parts of a class body that would be ignored, and refuses them. */
#include "core/class/code_walk.h"
#include "core/class/definition.h"

static bool ends_statement(const Message *message) {
    return !message || message_is_end_of_line(message);
}

static bool is_method(Value value) {
    return value_is_object(value) && (((const Cell *)value_cell(value))->flags & CELL_ACTIVE);
}

/* Refuses a message after `slot(...)` that is no option. A slot's definition is an object, so `slot("age")
 * type(Number)` would silently read its `type`. */
static bool options_are_known(Vm *vm, const Message *slot) {
    for (Message *option = message_next(vm, slot); !ends_statement(option) && vm_spend(vm, 1);
         option = message_next(vm, option)) {
        if (option->name && message_cached(vm, option) == VALUE_ABSENT &&
            is_method(object_lookup(vm, BUILTIN(vm, SLOT_DEFINITION), option->name, LOOKUP_ALL, NULL)))
            continue;
        Bytes name = message_name(option);
        vm_raise(vm, "'%.*s', in line %u, is not an option of a slot; SlotDefinition slotNames lists them",
                 (int)name.size, name.data, (unsigned)option->line);
        return false;
    }
    return true;
}

/* Whether the message, as a whole statement, only gives a value. `nil` is how an empty body is written. */
static bool only_gives_value(Vm *vm, const Message *message, Value context) {
    if (message->name == symbol_named(vm, "nil")) return false;
    size_t count = message_argument_count(message);
    if (message_cached(vm, message) != VALUE_ABSENT || message_is(message, "method", count) ||
        message_is(message, "block", count))
        return true;
    Value found = message->name ? vm_lookup(vm, &context, message->name, NULL) : VALUE_ABSENT;
    return value_tag(found) == TAG_CLASS;
}

bool statements_have_effect(Vm *vm, Message *body, Value context) {
    bool is_first = true;
    for (Message *message = body; message && vm_spend(vm, 1); message = message_next(vm, message)) {
        bool starts = is_first;
        is_first = message_is_end_of_line(message);
        if (!starts || is_first) continue;
        if (message_is(message, "slot", 1) && !options_are_known(vm, message)) return false;
        if (message_is(message, "caseless", 1)) {
            vm_raise(vm, "caseless, in line %u, belongs in an index, as in uniqueIndex(caseless(\"email\"))",
                     (unsigned)message->line);
            return false;
        }
        if (!ends_statement(message_next(vm, message)) || !only_gives_value(vm, message, context)) continue;
        Bytes name = message_name(message);
        vm_raise(vm,
                 "%.*s, in line %u, does nothing in a class body; a superclass is a class followed by a "
                 "comma, and "
                 "a method or value needs `name :=`",
                 (int)name.size, name.data, (unsigned)message->line);
        return false;
    }
    return !vm_faulted(vm);
}

static bool declares_nothing(Vm *vm, const Tuple *definition) {
    static const size_t lists[] = {DEFINITION_SLOTS, DEFINITION_INDEXES, DEFINITION_DROPS,
                                   DEFINITION_EXPOSURES};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (tuple_count(tuple_part(vm, definition, lists[i])) > 0) return false;
    Object *body = value_as(tuple_at(vm, definition, DEFINITION_BODY), TAG_LOCALS);
    Symbol *name;
    Value held;
    return map_size(vm, tuple_map(vm, definition, DEFINITION_STEPS)) == 0 &&
           !(body && object_next_slot(vm, body, &(size_t){0}, &name, &held));
}

bool declarations_have_effect(Vm *vm, const Tuple *definition, Value result) {
    if (value_tag(result) == TAG_CLASS && declares_nothing(vm, definition)) {
        vm_raise(
            vm,
            "the last argument is the body, but it only gives the class %s; add `, nil` after a superclass",
            class_name(vm, value_cell(result)));
        return false;
    }
    Tuple *drops = tuple_part(vm, definition, DEFINITION_DROPS);
    FOR_EACH_PART(vm, slot, tuple_part(vm, definition, DEFINITION_SLOTS)) {
        Symbol *name = tuple_name(vm, slot, SLOT_NAME);
        if (!vm_spend(vm, tuple_count(drops))) return false;
        if ((tuple_int(slot, SLOT_FLAGS) & (IS_SHARED | IS_VIRTUAL)) ||
            !tuple_contains(vm, drops, cell_value(name)))
            continue;
        vm_raise(vm,
                 "the slot '%s' is both declared and dropped; to forget its values, use removeSlot in a "
                 "migrate step",
                 name->bytes);
        return false;
    }
    return true;
}

static bool answers(Vm *vm, const Class *class, Symbol *name) {
    return layout_find(class_layout(vm, class), name).name ||
           object_lookup(vm, cell_value(class), name, LOOKUP_NO_GLOBALS, NULL) != VALUE_ABSENT ||
           object_lookup(vm, cell_value(class), SYMBOL(vm, forward), LOOKUP_NO_GLOBALS, NULL) != VALUE_ABSENT;
}

bool exposures_have_effect(Vm *vm, const Class *class) {
    Tuple *exposures = tuple_part(vm, class, CLASS_EXPOSURES);
    for (size_t at = 0; at < tuple_count(exposures); at += 2) {
        Symbol *name = tuple_name(vm, exposures, at);
        if (answers(vm, class, name)) continue;
        vm_raise(vm, "%s exposes '%s', but has no method or slot of that name", class_name(vm, class),
                 name->bytes);
        return false;
    }
    return true;
}
