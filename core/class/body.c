/* The methods of a class body: slot, migrate and the rest; index_body.c has those for indexes. They only
 * record what was declared, and define.c installs it. */
#include "core/class/definition.h"
#include "core/class/library.h"
#include "core/class/rules.h"
#include "core/lib/objects/access.h"
#include "core/types/sequence.h"

/* The slot of the body's context that holds the definition. Its name has a space, so it cannot hide any of
 * the caller's names. */
static Symbol *definition_slot(Vm *vm) {
    return symbol_named(vm, "class definition");
}

static void add_words(Vm *vm, Object *words, const Primitive *rows, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Symbol *word = symbol_named(vm, rows[i].name);
        Value meaning = object_get(vm, vm->builtins[BUILTIN_CLASS_BODY], word);
        if (meaning != VALUE_ABSENT) object_set(vm, words, word, meaning);
    }
}

Tuple *definition_new(Vm *vm, Symbol *name, Value sender) {
    Tuple *definition = tuple_new(vm, DEFINITION_FIELDS);
    for (size_t i = 0; i < DEFINITION_FIELDS; i++) tuple_set_part(vm, definition, i, tuple_new(vm, 0));
    tuple_set_part(vm, definition, DEFINITION_NAME, name);
    tuple_set_part(vm, definition, DEFINITION_STEPS, sorted_map_new(vm));

    Object *words = &locals_new(vm, sender)->object;
    object_set(vm, words, definition_slot(vm), cell_value(definition));
    add_words(vm, words, body_rows, BODY_ROWS);
    add_words(vm, words, index_body_rows, INDEX_BODY_ROWS);
    add_words(vm, words, rule_body_rows, RULE_BODY_ROWS);
    tuple_set_part(vm, definition, DEFINITION_BODY, locals_new(vm, cell_value(words)));
    return definition;
}

Tuple *open_definition(Vm *vm, Value self) {
    Object *words = value_as(self, TAG_LOCALS);
    Tuple *definition = words ? as_tuple(object_get(vm, words, definition_slot(vm))) : NULL;
    if (!definition) vm_raise(vm, "this word belongs in the body of a Class define");
    return definition;
}

Symbol *checked_name(Vm *vm, Value value) {
    Symbol *name = symbol_of(vm, value);
    if (name && text_size(name) > 0 && text_size(name) <= MAX_NAME_BYTES &&
        !memchr(name->bytes, 0, text_size(name)))
        return name;
    vm_raise(vm, "a name must be text of 1 to %d bytes, not %s", MAX_NAME_BYTES, value_label(vm, value));
    return NULL;
}

static bool is_reserved(Vm *vm, const Symbol *name) {
    return name == SYMBOL(vm, initialize) || name == SYMBOL(vm, slotUnbound) ||
           name == SYMBOL(vm, slotMissing) || name == SYMBOL(vm, setSlot) ||
           name == SYMBOL(vm, setSlotWithType) || name == SYMBOL(vm, updateSlot);
}

static Value body_slot(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *definition = open_definition(vm, self), *slots = tuple_part(vm, definition, DEFINITION_SLOTS);
    Symbol *name = definition ? checked_name(vm, args[0]) : NULL;
    if (!name) return VALUE_RAISED;
    if (is_reserved(vm, name))
        return vm_raise(vm, "a slot cannot be called '%s': classes depend on that method", name->bytes);
    if (strcmp(name->bytes, "@ref") == 0)
        return vm_raise(vm, "a slot cannot be called '@ref': a query's rows have their reference there");
    if (tuple_count(slots) >= MAX_CLASS_SLOTS)
        return vm_fault(vm, ERR_LIMIT, "a class has at most %d slots", MAX_CLASS_SLOTS);
    FOR_EACH_PART(vm, other, slots)
        if (tuple_name(vm, other, SLOT_NAME) == name)
            return vm_raise(vm, "the slot '%s' is declared twice", name->bytes);
    Tuple *slot = slot_open(vm, name);
    tuple_append(vm, slots, cell_value(slot));
    return cell_value(slot);
}

static Value body_migrate(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *definition = open_definition(vm, self);
    if (!definition) return VALUE_RAISED;
    long long number = fixnum_of(args[0]);
    Map *steps = tuple_map(vm, definition, DEFINITION_STEPS);
    if (number < 1) return vm_raise(vm, "steps are numbered from 1, not %lld", number);
    if (((Block *)value_cell(args[1]))->scope != VALUE_NIL)
        return vm_raise(vm, "step %lld must be a method, whose self is the instance, and not a block",
                        number);
    if (map_at(vm, steps, args[0]) != VALUE_ABSENT) return vm_raise(vm, "step %lld is given twice", number);
    return map_put(vm, steps, args[0], args[1]) ? VALUE_NIL : VALUE_RAISED;
}

static Value body_drop_slot(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *definition = open_definition(vm, self);
    Symbol *name = definition ? checked_name(vm, args[0]) : NULL;
    if (!name) return VALUE_RAISED;
    tuple_append(vm, tuple_part(vm, definition, DEFINITION_DROPS), cell_value(name));
    return VALUE_NIL;
}

/* `args` are the name, and the role as it is stored. */
static Value body_expose(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *exposures = tuple_part(vm, open_definition(vm, self), DEFINITION_EXPOSURES);
    if (!exposures) return VALUE_RAISED;
    for (size_t at = 0; at < exposures->count; at += 2)
        if (tuple_at(vm, exposures, at) == args[0] && tuple_at(vm, exposures, at + 1) != args[1])
            return vm_raise(vm, "'%s' is exposed twice, in different ways",
                            tuple_name(vm, exposures, at)->bytes);
    tuple_append(vm, exposures, args[0]);
    tuple_append(vm, exposures, args[1]);
    return VALUE_NIL;
}

static Value body_expose_reader(Vm *vm, Value self, const Value *args, size_t count) {
    Value role = text_format(vm, "%s" EXPOSURE_READER_MARK, ((const Symbol *)value_cell(args[1]))->bytes);
    return body_expose(vm, self, (Value[]){args[0], cell_value(symbol_of(vm, role))}, count);
}

static Value body_new_slot(Vm *vm, Value self, const Value *args, size_t count) {
    const char *name = ((Symbol *)value_cell(args[0]))->bytes;
    return vm_raise(vm, "in a class body, write slot(\"%s\") initValue(...) rather than %s ::= ...", name,
                    name);
}

#define PET(body) "Class define(\"Pet\", " body "); "

const Primitive body_rows[BODY_ROWS] = {
    {.name = "slot",
     .run = body_slot,
     .params = "name",
     .help = "In a class body: declares a slot, and gives its SlotDefinition for options.",
     .example = PET("slot(\"name\")") "Pet make(name := \"Rex\") name",
     .answer = "\"Rex\""},
    {.name = "migrate",
     .run = body_migrate,
     .params = "number: int, step: block",
     .help =
         "In a class body: a method that each older instance runs once, with its old self as the argument.",
     .example = "rex := Class define(\"Cub\", slot(\"age\")) make(age := 2); "
                "Class define(\"Cub\", slot(\"age\"); migrate(1, method(old, age = old age * 12))); rex age",
     .answer = "24"},
    {.name = "dropSlot",
     .run = body_drop_slot,
     .params = "name",
     .help = "In a class body: agrees to lose the values of a slot that instances no longer keep.",
     .example = "rex := Class define(\"Pup\", slot(\"age\")) make; Class define(\"Pup\", dropSlot(\"age\")); "
                "rex slotExists(\"age\")",
     .answer = "false"},
    {.name = "expose",
     .run = body_expose,
     .params = "name: name, role: name",
     .help = "In a class body: lets this role and higher ones call a method.",
     .example = PET("bark := method(\"woof\"); expose(\"bark\", \"call\")") "Pet make bark",
     .answer = "\"woof\""},
    {.name = "exposeReader",
     .run = body_expose_reader,
     .params = "name: name, role: name",
     .help = "In a class body: as `expose`, for a method that may not write.",
     .example = PET("bark := method(\"woof\"); exposeReader(\"bark\", \"call\")") "Pet make bark",
     .answer = "\"woof\""},
    {.name = "newSlot",
     .run = body_new_slot,
     .params = "name: name, value",
     .help = "In a class body `::=` raises: slots are declared with `slot`.",
     .example = "try(Class define(\"Pet\", name ::= 1)) isKindOf(Exception)",
     .answer = "true"},
};
