/* Warnings about code that does not do what it seems to: `age := 3` in a method makes a local, which looks
 * just like writing the slot. */
#include <stdarg.h>

#include "core/class/code_walk.h"
#include "core/class/definition.h"
#include "core/types/sequence.h"

void class_warn(Vm *vm, const char *format, ...) {
    if (!vm->output) return;
    Error warning;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&warning, STATUS_OK, format, arguments);
    va_end(arguments);
    vm->output->write(vm->output, text_bytes(value_cell(text_format(vm, "warning: %s\n", warning.message))));
}

typedef struct {
    const Class *class;
    const char *method;
    Tuple *reported;
} Inspection;

static void check_name(Vm *vm, const Inspection *inspection, const Symbol *name, bool is_parameter) {
    if (!name || !layout_find(class_layout(vm, inspection->class), name).name) return;
    if (tuple_contains(vm, inspection->reported, cell_value(name))) return;
    tuple_append(vm, inspection->reported, cell_value(name));
    class_warn(vm, "in %s %s, the %s '%s' hides the slot of that name; %s", class_name(vm, inspection->class),
               inspection->method, is_parameter ? "parameter" : "local", name->bytes,
               is_parameter ? "reach the slot through self" : "write the slot with = or through self");
}

/* How many of the message's leading arguments may name variables. */
static size_t variable_count(const Message *message) {
    static const char *const binders[] = {"block",  "method",        "foreach", "reverseForeach",
                                          "map",    "mapInPlace",    "select",  "detect",
                                          "reduce", "selectInPlace", "repeat",  "foreachSlot"};
    size_t count = message_argument_count(message);
    if (count < 2 || !message->name) return 0;
    if (message_is(message, "for", count)) return 1;
    for (size_t i = 0; i < COUNT_OF(binders); i++)
        if (message_is(message, binders[i], count)) return count > 3 && i > 1 ? 2 : count - 1;
    return 0;
}

static void inspect_method(Vm *vm, const Class *class, const char *name, Value value) {
    const Block *method = value_as(value, TAG_BLOCK);
    if (!method || method->scope != VALUE_NIL) return;
    Inspection inspection = {class, name, tuple_new(vm, 0)};
    for (size_t i = 0; method->parameters && i < method->parameters->count; i++)
        check_name(vm, &inspection, symbol_of(vm, method->parameters->items[i]), true);
    CodeWalk walk = code_walk_start(vm, block_body(vm, method), NULL);
    while (code_walk_next(&walk)) {
        const Message *message = walk.message;
        if (message_is(message, "make", message_argument_count(message)) ||
            message_is(message, "upsert", message_argument_count(message)) ||
            message_is(message, "find", message_argument_count(message)))
            code_walk_skip_arguments(&walk);
        bool assigns = message->name == SYMBOL(vm, setSlot) || message->name == SYMBOL(vm, setSlotWithType);
        if (assigns && walk.is_first && message_argument_count(message) == 2)
            check_name(vm, &inspection, message_literal_name(vm, message_argument(vm, message, 0)), false);
        for (size_t i = 0; i < variable_count(message); i++)
            check_name(vm, &inspection, message_bare_name(vm, message_argument(vm, message, i)), false);
    }
}

void warn_of_init(Vm *vm, Class *class) {
    if (value_tag(object_get(vm, &class->object, SYMBOL(vm, init))) != TAG_BLOCK) return;
    class_warn(vm, "make does not run the 'init' of %s; to set up an instance, override initialize(initargs)",
               class_name(vm, class));
}

void warn_of_hidden_slots(Vm *vm, const Class *class) {
    Symbol *name;
    Value held, number = VALUE_ABSENT;
    for (size_t cursor = 0; object_next_slot(vm, &class->object, &cursor, &name, &held);)
        inspect_method(vm, class, name->bytes, vm_resolve(vm, held));
    while (map_next(vm, tuple_map(vm, class, CLASS_STEPS), &number, &held)) {
        const Text *step = value_cell(text_format(vm, "step %lld", (long long)fixnum_of(number)));
        inspect_method(vm, class, step->bytes, held);
    }
    FOR_EACH_PART(vm, slot, tuple_part(vm, class, CLASS_SLOTS)) {
        if (!(tuple_int(slot, SLOT_FLAGS) & IS_VIRTUAL)) continue;
        inspect_method(vm, class, tuple_name(vm, slot, SLOT_NAME)->bytes, tuple_at(vm, slot, SLOT_GETTER));
        inspect_method(vm, class, tuple_name(vm, slot, SLOT_NAME)->bytes, tuple_at(vm, slot, SLOT_SETTER));
    }
}
