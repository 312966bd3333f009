/* Listing, copying and generating an object's own slots. */
#include <ctype.h>
#include <stdlib.h>

#include "core/eval/class_hooks.h"
#include "core/lib/collections/each.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/types/map.h"
#include "core/types/sequence.h"

/* In Io, `call`, `self` and `updateSlot` are slots of every Locals. Here they are computed on demand. */
static Value implied_local(Vm *vm, Value locals, const Symbol *name) {
    if (name == SYMBOL(vm, call)) return value_or_nil(context_call(vm, locals));
    if (name == SYMBOL(vm, self)) return context_self(vm, locals);
    return object_get(vm, vm->builtins[BUILTIN_LOCALS], SYMBOL(vm, updateSlot));
}

static bool is_implied(Vm *vm, Value self, const Symbol *name) {
    return value_tag(self) == TAG_LOCALS &&
           (name == SYMBOL(vm, call) || name == SYMBOL(vm, self) || name == SYMBOL(vm, updateSlot));
}

/* A send has asked the rules already, but the library's own calls have not. */
static Object *readable_object(Vm *vm, Value self) {
    bool is_hidden = UNLIKELY(vm->restriction.has_caller) && value_tag(self) == TAG_INSTANCE &&
                     !instance_is_shown(vm, value_cell(self));
    return is_hidden ? NULL : object_of(vm, self);
}

static Value own_slot(Vm *vm, Value self, Symbol *name) {
    Object *object = readable_object(vm, self);
    Value value = object ? object_get(vm, object, name) : VALUE_ABSENT;
    return value == VALUE_ABSENT && is_implied(vm, self, name) ? implied_local(vm, self, name) : value;
}

static ValueStack own_names(Vm *vm, Value self) {
    ValueStack names = {0};
    Object *object = readable_object(vm, self);
    if (!object) return names;
    if (value_tag(self) == TAG_LOCALS) {
        value_stack_push(&names, cell_value(SYMBOL(vm, call)));
        value_stack_push(&names, cell_value(SYMBOL(vm, self)));
        value_stack_push(&names, cell_value(SYMBOL(vm, updateSlot)));
    }
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held) && vm_spend(vm, 1);)
        if (held != VALUE_ABSENT && !is_implied(vm, self, name)) value_stack_push(&names, cell_value(name));
    return names;
}

static Value slot_names(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack names = own_names(vm, self);
    return list_take(vm, &names);
}

static Value slot_values(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack slots = own_names(vm, self);
    for (size_t i = 0; i < slots.count; i++) slots.items[i] = own_slot(vm, self, value_cell(slots.items[i]));
    return list_take(vm, &slots);
}

static Value next_slot(Vm *vm, EachCursor *cursor) {
    List *names = value_as(vm_resolve(vm, cursor->position[0]), TAG_LIST);
    if (!names || !value_is_fixnum(cursor->position[1])) return each_damaged(vm);
    for (size_t i = (size_t)fixnum_of(cursor->position[1]); i < list_size(names); i++) {
        Symbol *name = symbol_of(vm, list_at(vm, names, i));
        Value value = name ? own_slot(vm, cursor->self, name) : VALUE_ABSENT;
        if (value == VALUE_ABSENT) continue;
        cursor->position[1] = value_fixnum((int64_t)i + 1);
        cursor->key = cell_value(name);
        return value;
    }
    return VALUE_ABSENT;
}

EACH_NATIVE(each_slot_native, "eachSlot", next_slot);

static int by_name(const void *left, const void *right) {
    return bytes_compare(text_bytes(value_cell(*(const Value *)left)),
                         text_bytes(value_cell(*(const Value *)right)));
}

static Value foreach_slot(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack names = own_names(vm, self);
    if (names.count) qsort(names.items, names.count, sizeof(Value), by_name);
    return each_start(vm, &each_slot_native, EACH_FOREACH, (Value[]){list_take(vm, &names), value_fixnum(0)},
                      2);
}

static Value owns_slots(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack names = own_names(vm, self);
    free(names.items);
    return value_bool(names.count);
}

static Value remove_all_slots(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_is_classed(self)) return classed_refuse(vm, self, "removeAllSlots");
    object_remove_all(vm, object_of(vm, self));
    return self;
}

static Value shallow_copy(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) != TAG_OBJECT && value_tag(self) != TAG_LOCALS)
        return vm_raise(vm, "shallowCopy is for plain objects; use clone for a %s",
                        value_type_name(vm, self));
    Object *copy = object_new(vm, BUILTIN(vm, OBJECT));
    ValueStack names = own_names(vm, self);
    for (size_t i = 0; i < names.count; i++) {
        Symbol *name = value_cell(names.items[i]);
        if (!is_implied(vm, self, name)) object_set(vm, copy, name, own_slot(vm, self, name));
    }
    free(names.items);
    return cell_value(copy);
}

/* What a trait's slot is called in `object`; NULL, with an exception, if that is not settled. */
static Symbol *trait_name(Vm *vm, Object *object, Value trait, Symbol *name, Map *renames) {
    if (object_get(vm, object, name) == VALUE_ABSENT) return name;
    Symbol *other = renames ? symbol_of(vm, map_at_text(vm, renames, text_bytes(name))) : NULL;
    bool is_taken =
        other && other != name &&
        (object_get(vm, object, other) != VALUE_ABSENT || own_slot(vm, trait, other) != VALUE_ABSENT);
    if (other && !is_taken) return other;
    vm_raise(vm, "Slot '%s' already exists in %s; give addTrait a Map with an unused name for it",
             name->bytes, value_type_name(vm, cell_value(object)));
    return NULL;
}

static Value add_trait(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_INSTANCE) return classed_refuse(vm, self, "addTrait");
    Object *object = object_of(vm, self);
    ValueStack names = own_names(vm, args[0]), additions = {0};
    bool settled = true;
    for (size_t i = 0; settled && i < names.count; i++) {
        Symbol *name = value_cell(names.items[i]);
        if (name == SYMBOL(vm, type) && object_get(vm, object, name) != VALUE_ABSENT) continue;
        Symbol *new_name = trait_name(vm, object, args[0], name, value_as(args[1], TAG_MAP));
        settled = new_name != NULL;
        value_stack_push(&additions, cell_value(new_name));
        value_stack_push(&additions, own_slot(vm, args[0], name));
    }
    for (size_t i = 0; settled && i < additions.count; i += 2)
        object_set(vm, object, value_cell(additions.items[i]), additions.items[i + 1]);
    free(names.items);
    free(additions.items);
    return settled ? self : VALUE_RAISED;
}

/* `name(first, second)` followed by `next`; each may be NULL. */
static Message *compose(Vm *vm, const char *name, Message *first, Message *second, Message *next) {
    Message *message = message_new(vm, symbol_named(vm, name));
    if (first) message_append_argument(vm, message, first);
    if (second) message_append_argument(vm, message, second);
    message_link(message, next);
    return message;
}

static Message *word(Vm *vm, const char *name, Message *next) {
    return compose(vm, name, NULL, NULL, next);
}

static Value method_new(Vm *vm, Message *body, Symbol *parameter) {
    Values *parameters = values_new(vm, parameter != NULL);
    if (parameter) parameters->items[0] = cell_value(parameter);
    return cell_value(block_new(vm, body, parameters, VALUE_NIL));
}

/* The slots are set by sending `setSlot`, which the receiver may have overridden. */
static Value new_slot(Vm *vm, Value self, const Value *args, size_t count) {
    const Symbol *name = value_cell(args[0]);
    Symbol *parameter = symbol_named(vm, "newValue");
    Message *argument = compose(vm, "getSlot", message_new_literal(vm, cell_value(parameter)), NULL, NULL);
    Message *update = compose(vm, "updateSlot", message_new_literal(vm, args[0]), argument,
                              word(vm, ";", word(vm, "self", NULL)));
    Value setter = method_new(vm, word(vm, "self", update), parameter);
    Value setter_name =
        text_size(name) ? text_format(vm, "set%c%s", toupper((unsigned char)name->bytes[0]), name->bytes + 1)
                        : text_format(vm, "set");

    Message *steps =
        word(vm, ";",
             compose(vm, "setSlot", message_new_literal(vm, cell_value(symbol_of(vm, setter_name))),
                     message_new_literal(vm, setter), NULL));
    steps = compose(vm, "setSlot", message_new_literal(vm, args[0]), message_new_literal(vm, args[1]), steps);
    return eval_then_give(vm, steps, object_of(vm, self), args[1]);
}

static Value lazy_slot(Vm *vm, Value self, const Value *args, size_t count) {
    bool is_named = vm_argument_count(vm) > 1;
    Message *code = vm_argument(vm, is_named);
    if (!code) return vm_raise(vm, "lazySlot needs the code that gives the slot's value");
    code = message_copy_tree(vm, code, 0);
    if (!code) return VALUE_RAISED;
    Message *slot = word(vm, "call", word(vm, "message", word(vm, "name", NULL)));
    Value method = method_new(vm, word(vm, "self", compose(vm, "setSlot", slot, code, NULL)), NULL);
    if (!is_named) return method;
    Message *install = message_new_literal(vm, self);
    message_link(install, compose(vm, "setSlot", vm_argument(vm, 0), message_new_literal(vm, method), NULL));
    return eval_then_give(vm, install, vm_sender(vm), VALUE_NIL);
}

static Value inline_method(Vm *vm, Value self, const Value *args, size_t count) {
    if (!vm_argument(vm, 0)) return vm_raise(vm, "inlineMethod needs the code to run");
    Message *code = message_copy_tree(vm, vm_argument(vm, 0), 0);
    if (!code) return VALUE_RAISED;
    code->object.cell.flags |= CELL_ACTIVE;
    return cell_value(code);
}

static Value is_activatable(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(value_is_object(self) && (((Cell *)value_cell(self))->flags & CELL_ACTIVE));
}

static Value set_is_activatable(Vm *vm, Value self, const Value *args, size_t count) {
    Cell *cell = &object_of(vm, self)->cell;
    if (cell->flags & CELL_BUILTIN)
        return vm_raise(vm, "a built-in %s cannot change whether it activates", value_type_name(vm, self));
    vm_write(vm, cell);
    cell->flags = value_is_true(args[0]) ? cell->flags | CELL_ACTIVE : cell->flags & ~CELL_ACTIVE;
    return self;
}

static const Primitive object_rows[] = {
    ROW("slotNames", slot_names, "", "The names of the receiver's own slots.",
        "Object clone do(x := 1) slotNames", "list(\"x\")"),
    ROW("slotValues", slot_values, "", "What its own slots hold, in the order of `slotNames`.",
        "Object clone do(x := 1) slotValues", "list(1)"),
    ROW("foreachSlot", foreach_slot, "~name?, value?, body?",
        "Runs the body for each own slot, in the order of their names.",
        "Object clone do(b := 1; a := 2) foreachSlot(name, value, name .. value)", "\"b1\""),
    ROW("ownsSlots", owns_slots, "", "Whether it has any slot of its own.", "Object clone ownsSlots",
        "false"),
    ROW("shallowCopy", shallow_copy, "", "A new clone of Object with the receiver's own slots.",
        "Object clone do(x := 1) shallowCopy x", "1"),
    MUTATING_ROW("lazySlot", lazy_slot, "~name?, code?",
                 "`x := lazySlot(code)` or `lazySlot(\"x\", code)` makes a method that runs the code once "
                 "and leaves its value in the slot.",
                 "o := Object clone; o lazySlot(\"x\", 6 * 7); o x", "42"),
    ROW("inlineMethod", inline_method, "~code",
        "Code that, read from a slot, runs directly in the receiver, with no locals.",
        "Object clone do(mark := inlineMethod(x := 1); mark) x", "1"),
    ROW("isActivatable", is_activatable, "", "Whether reading it from a slot runs it.",
        "method(1) isActivatable", "true"),
};

static const Primitive checked_object_rows[] = {
    MUTATING_ROW("removeAllSlots", remove_all_slots, "", "Removes its own slots. Gives the receiver.",
                 "Object clone do(x := 1) removeAllSlots slotNames", "list"),
    MUTATING_ROW(
        "addTrait", add_trait, "trait: object, renames?: map",
        "Copies in the trait's own slots. A name that is taken raises, unless `renames` gives another.",
        "Object clone addTrait(Object clone do(x := 1)) x", "1"),
    MUTATING_ROW("newSlot", new_slot, "name: name, value?",
                 "What `::=` sends: makes a slot `x` and a method `setX`, which gives its receiver.",
                 "Object clone newSlot(\"x\", 1)", "1"),
    MUTATING_ROW("setIsActivatable", set_is_activatable, "on",
                 "Sets whether reading it from a slot runs it, or for a plain object its `activate`.",
                 "Object clone do(activate := 7) setIsActivatable(true) isActivatable", "true"),
};

const Library own_slots_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(OBJECT, "object", checked_object_rows),
                                       {0}},
    .natives = (const Native *const[]){&each_slot_native, NULL},
};
