/* The methods of a class body: slot, index, migrate and the rest. They only record what was declared, and
 * define.c installs it. */
#include "core/class/definition.h"
#include "core/class/library.h"
#include "core/types/sequence.h"

/* The slot of the body's context that holds the definition. Its name has a space, so it cannot hide any of
 * the caller's names. */
static Symbol *definition_slot(Vm *vm) {
    return symbol_named(vm, "class definition");
}

Tuple *definition_new(Vm *vm, Symbol *name, Value sender) {
    Tuple *definition = tuple_new(vm, DEFINITION_FIELDS);
    for (size_t i = 0; i < DEFINITION_FIELDS; i++) tuple_set_part(vm, definition, i, tuple_new(vm, 0));
    tuple_set_part(vm, definition, DEFINITION_NAME, name);
    tuple_set_part(vm, definition, DEFINITION_STEPS, sorted_map_new(vm));

    Object *words = &locals_new(vm, sender)->object;
    object_set(vm, words, definition_slot(vm), cell_value(definition));
    for (size_t i = 0; i < BODY_ROWS; i++) {
        Symbol *word = symbol_named(vm, body_rows[i].name);
        Value meaning = object_get(vm, vm->builtins[BUILTIN_CLASS_BODY], word);
        if (meaning != VALUE_ABSENT) object_set(vm, words, word, meaning);
    }
    tuple_set_part(vm, definition, DEFINITION_BODY, locals_new(vm, cell_value(words)));
    return definition;
}

static Tuple *open_definition(Vm *vm, Value self) {
    Object *words = value_as(self, TAG_LOCALS);
    Tuple *definition = words ? as_tuple(object_get(vm, words, definition_slot(vm))) : NULL;
    if (!definition) vm_raise(vm, "this word belongs in the body of a Class define");
    return definition;
}

Symbol *checked_name(Vm *vm, Value value) {
    Symbol *name = symbol_of(vm, value);
    if (name && name->size > 0 && name->size <= MAX_NAME_BYTES && !memchr(name->bytes, 0, name->size))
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

static Value request_index(Vm *vm, Value self, const Value *args, size_t count, bool unique) {
    Tuple *definition = open_definition(vm, self), *columns = tuple_new(vm, 0);
    if (!definition) return VALUE_RAISED;
    if (count == 0 || count > MAX_INDEX_COLUMNS)
        return vm_raise(vm, "an index is on 1 to %d slots", MAX_INDEX_COLUMNS);
    for (size_t i = 0; i < count; i++) {
        Symbol *name = checked_name(vm, args[i]);
        if (!name) return VALUE_RAISED;
        if (tuple_contains(vm, columns, cell_value(name)))
            return vm_raise(vm, "an index names '%s' twice", name->bytes);
        tuple_append(vm, columns, cell_value(name));
    }
    Tuple *spec = tuple_new(vm, INDEX_SPEC_FIELDS);
    tuple_set_part(vm, spec, INDEX_SPEC_COLUMNS, columns);
    tuple_set(vm, spec, INDEX_SPEC_UNIQUE, value_bool(unique));
    tuple_append(vm, tuple_part(vm, definition, DEFINITION_INDEXES), cell_value(spec));
    return VALUE_NIL;
}

static Value body_index(Vm *vm, Value self, const Value *args, size_t count) {
    return request_index(vm, self, args, count, false);
}

static Value body_unique_index(Vm *vm, Value self, const Value *args, size_t count) {
    return request_index(vm, self, args, count, true);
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

static Value body_expose(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *exposures = tuple_part(vm, open_definition(vm, self), DEFINITION_EXPOSURES);
    if (!exposures) return VALUE_RAISED;
    for (size_t at = 0; at < exposures->count; at += 2)
        if (tuple_at(vm, exposures, at) == args[0] && tuple_at(vm, exposures, at + 1) != args[1])
            return vm_raise(vm, "'%s' is exposed twice, to different roles",
                            tuple_name(vm, exposures, at)->bytes);
    tuple_append(vm, exposures, args[0]);
    tuple_append(vm, exposures, args[1]);
    return VALUE_NIL;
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
    {.name = "index",
     .run = body_index,
     .params = "names...",
     .help = "In a class body: keeps the instances in the order of these slots, for queries.",
     .example = PET("slot(\"age\"); index(\"age\")") "Pet where(age > 3) explain at(\"index\")",
     .answer = "\"age\""},
    {.name = "uniqueIndex",
     .run = body_unique_index,
     .params = "names...",
     .help = "In a class body: an index in which no two instances have the same values.",
     .example =
         PET("slot(\"tag\"); uniqueIndex(\"tag\")") "try(2 repeat(Pet make(tag := 7))) isKindOf(Constraint)",
     .answer = "true"},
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
    {.name = "newSlot",
     .run = body_new_slot,
     .params = "name: name, value",
     .help = "In a class body `::=` raises: slots are declared with `slot`.",
     .example = "try(Class define(\"Pet\", name ::= 1)) isKindOf(Exception)",
     .answer = "true"},
};
