/* `summarize` on a List or a Map. Its items are the rows, and no class declares their names, so each item
 * says which names of a term are its own: an instance its slots and methods, a Map its keys, and anything
 * else the slots that it does not just inherit from Object.
 *
 * A name that neither the item nor the caller has is nil, like an unbound slot. Once all items are read, such
 * a name raises if no item had it. So does a name that meant some items' data, but something else for others.
 */
#include "core/class/code_walk.h"
#include "core/class/rules.h"
#include "core/query/machine.h"
#include "core/query/scratch.h"
#include "core/types/sequence.h"

/* What a name has meant. NODE_OPERAND has a byte of these for each of the term's names. */
enum {
    MEANS_DATA = 1 << 0,     /* a key or slot that a user gave the item */
    MEANS_BUILT_IN = 1 << 1, /* a slot of the item's type, such as a Map's `size` */
    MEANS_CALLERS = 1 << 2,
    MEANS_NIL = 1 << 3,
    WAS_ASKED_AS_NIL = 1 << 4, /* a name can also be meant for another receiver, as in `lines map(qty)` */
    CALLER_HAS = 1 << 5,
    IS_VARIABLE = 1 << 6,
    MEANS_ITEMS = MEANS_DATA | MEANS_BUILT_IN,
};

/* Under this name, which no source can spell, an item's scope holds the term. */
#define TERM_VARIABLE "the term"

static uint8_t *meanings_of(const Tuple *term) {
    return scratch_memory(tuple_held(term, NODE_OPERAND));
}

/* Makes the term just the slot of this name, whatever the caller has. */
static void set_slot(Vm *vm, Tuple *term, Symbol *name) {
    tuple_set_int(vm, term, NODE_OPERATOR, OP_SLOT);
    tuple_truncate(vm, term, NODE_SLOTS);
    tuple_append(vm, term, cell_value(name));
    tuple_set(vm, term, NODE_OPERAND, scratch_new(vm, 1));
}

Tuple *items_term(Vm *vm, Message *code, Value context) {
    Tuple *term = node_new(vm, OP_EXPRESSION);
    tuple_set_part(vm, term, NODE_MESSAGE, code);
    tuple_set(vm, term, NODE_CONTEXT, context);
    span_row_names(vm, NULL, (Span){code, NULL}, term);
    tuple_set(vm, term, NODE_OPERAND, scratch_new(vm, node_slot_count(term)));
    for (size_t i = 0; i < node_slot_count(term); i++) {
        Symbol *name = tuple_name(vm, term, NODE_SLOTS + i);
        if (vm_lookup(vm, &(Value){context}, name, NULL) != VALUE_ABSENT) meanings_of(term)[i] |= CALLER_HAS;
        if (name_is_variable(vm, name, context)) meanings_of(term)[i] |= IS_VARIABLE;
    }
    Symbol *literal = message_literal_name(vm, code);
    if (literal) set_slot(vm, term, literal);
    return term;
}

/* MEANS_DATA, MEANS_BUILT_IN or 0. `*value` is VALUE_ABSENT if the name must be sent to the item. */
static unsigned item_meaning(Vm *vm, Value item, Symbol *name, Value *value) {
    *value = item;
    if (name == SYMBOL(vm, thisRow)) return MEANS_DATA;
    *value = VALUE_ABSENT;
    if (value_tag(item) == TAG_INSTANCE)
        return class_has_name(vm, layout_class(vm, instance_place(vm, value_cell(item)).layout), name)
                   ? MEANS_DATA
                   : 0;
    Map *map = value_as(item, TAG_MAP);
    if (map)
        *value =
            map_is_sorted(map) ? map_at(vm, map, cell_value(name)) : map_at_text(vm, map, text_bytes(name));
    if (*value != VALUE_ABSENT) return MEANS_DATA;
    Object *holder;
    Value slot = object_lookup(vm, item, name, LOOKUP_NO_GLOBALS, &holder);
    if (slot == VALUE_ABSENT || holder == vm->builtins[BUILTIN_OBJECT]) return 0;
    if (!value_is_object(slot) || !(((const Cell *)value_cell(slot))->flags & CELL_ACTIVE)) *value = slot;
    return holder->cell.flags & CELL_BUILTIN ? MEANS_BUILT_IN : MEANS_DATA;
}

static unsigned meaning_in_term(Vm *vm, const Tuple *term, size_t index, Value item, Value *value) {
    unsigned meaning = item_meaning(vm, item, tuple_name(vm, term, NODE_SLOTS + index), value);
    return meaning ? meaning : meanings_of(term)[index] & CALLER_HAS ? MEANS_CALLERS : MEANS_NIL;
}

bool item_has_name(Vm *vm, Value item, Symbol *name) {
    Value ignored;
    return item_meaning(vm, item, name, &ignored) != 0;
}

Value item_relay_target(Vm *vm, Locals *scope, Symbol *name) {
    const Tuple *term = as_tuple(object_get(vm, &scope->object, symbol_named(vm, TERM_VARIABLE)));
    if (!term || (term->object.cell.flags & CELL_STORED) ||
        value_tag(tuple_held(term, NODE_OPERAND)) != TAG_TEXT)
        return VALUE_PENDING;
    Value item = object_get(vm, &scope->object, SYMBOL(vm, thisRow));
    if (item != VALUE_ABSENT && item_has_name(vm, item, name)) return item;
    for (size_t i = 0; i < node_slot_count(term); i++)
        if (tuple_name(vm, term, NODE_SLOTS + i) == name) meanings_of(term)[i] |= WAS_ASKED_AS_NIL;
    return VALUE_ABSENT;
}

/* What the term's name stands for in this item's scope. Returns as a primitive does. */
static Value name_value(Machine *machine, const Tuple *term, size_t index, Value item) {
    Vm *vm = machine->vm;
    Symbol *name = tuple_name(vm, term, NODE_SLOTS + index);
    bool is_alone = node_operator(term) == OP_SLOT;
    Value value;
    unsigned meaning = meaning_in_term(vm, term, index, item, &value);
    meanings_of(term)[index] |= meaning | (meaning == MEANS_NIL && is_alone ? WAS_ASKED_AS_NIL : 0);
    if ((meaning & MEANS_ITEMS) && (meanings_of(term)[index] & IS_VARIABLE))
        return vm_raise(
            vm, "in this summary '%s' is both a name of the items and a local variable; rename the variable",
            name->bytes);
    if (value != VALUE_ABSENT) return value;
    if ((meaning & MEANS_ITEMS) && value_tag(item) == TAG_INSTANCE)
        return rules_admit(vm, value_cell(item)) ? row_slot(machine, value_cell(item), name, !is_alone)
                                                 : VALUE_RAISED;
    if (!is_alone) return row_relay(vm);
    if (meaning == MEANS_NIL) return VALUE_NIL;
    begin_row_work(machine, item, METHOD);
    return vm_send(vm, item, name, NULL, 0);
}

static Value evaluate_for_item(Machine *machine, Tuple *term, Value item) {
    Vm *vm = machine->vm;
    Object *scope = &locals_new(vm, tuple_at(vm, term, NODE_CONTEXT))->object;
    object_set(vm, scope, SYMBOL(vm, thisRow), item);
    object_set(vm, scope, symbol_named(vm, TERM_VARIABLE), cell_value(term));
    for (size_t i = 0; i < node_slot_count(term); i++) {
        Value value = tuple_held(machine->values, i), ignored;
        if (meaning_in_term(vm, term, i, item, &ignored) == MEANS_CALLERS) continue;
        object_set(vm, scope, tuple_name(vm, term, NODE_SLOTS + i),
                   value == VALUE_ABSENT ? VALUE_NIL : value);
    }
    begin_row_work(machine, item, EXPRESSION);
    return evaluate(machine, term, cell_value(scope), EXPRESSION);
}

static bool has_used_items(const Tuple *term) {
    for (size_t i = 0; i < node_slot_count(term); i++)
        if (meanings_of(term)[i] & (MEANS_ITEMS | WAS_ASKED_AS_NIL)) return true;
    return false;
}

/* False, having raised, if a name that no item has had so far asked the caller about itself. */
static bool subjects_were_clear(Vm *vm, const Tuple *term) {
    Message *code = value_as(tuple_at(vm, term, NODE_MESSAGE), TAG_MESSAGE);
    for (size_t i = 0; i < node_slot_count(term); i++)
        if ((meanings_of(term)[i] & (MEANS_CALLERS | MEANS_ITEMS)) == MEANS_CALLERS &&
            !subjects_are_clear(vm, NULL, code, tuple_at(vm, term, NODE_CONTEXT),
                                tuple_name(vm, term, NODE_SLOTS + i)))
            return false;
    return true;
}

static Value term_value(Machine *machine, Tuple *term, Value item) {
    Vm *vm = machine->vm;
    Tuple *values = machine->values;
    if (node_operator(term) == OP_CONSTANT) return VALUE_NIL;
    for (size_t i = values->count; i < node_slot_count(term); i++) {
        Value value = name_value(machine, term, i, item);
        if (must_return(value)) return value;
        tuple_append(vm, values, value);
    }
    if (node_operator(term) == OP_SLOT) return tuple_held(values, 0);
    Value value =
        machine->answer != VALUE_ABSENT ? take_answer(machine) : evaluate_for_item(machine, term, item);
    if (must_return(value) || has_used_items(term) || value_is_numeric(value)) return value;
    if (!subjects_were_clear(vm, term)) return VALUE_RAISED;
    /* As in a query, a key that does not depend on the row names a slot. */
    Symbol *name = symbol_of(vm, value);
    if (!name) return refuse_constant_key(vm, value);
    set_slot(vm, term, name);
    tuple_truncate(vm, values, 0);
    return term_value(machine, term, item);
}

/* Gives the item, up to date. Returns as a primitive does. */
static Value touch_item(Machine *machine, Value held) {
    Vm *vm = machine->vm;
    Value item = vm_resolve(vm, held);
    Object *instance = value_as(item, TAG_INSTANCE);
    if (instance && instance_place(vm, instance).state == INSTANCE_DELETED)
        return vm_raise(vm, "%s is deleted, and cannot be summarized; take it out of the collection",
                        instance_label(vm, instance));
    return instance ? touch_row(machine, item) : item;
}

static bool names_were_clear(Vm *vm, const Tuple *run) {
    FOR_EACH_PART(vm, term, tuple_part(vm, run, RUN_TERMS)) {
        if (!subjects_were_clear(vm, term)) return false;
        for (size_t i = 0; i < node_slot_count(term); i++) {
            unsigned meant = meanings_of(term)[i];
            const char *name = tuple_name(vm, term, NODE_SLOTS + i)->bytes;
            if ((meant & WAS_ASKED_AS_NIL) && !(meant & MEANS_ITEMS))
                vm_raise(vm, "none of the items has '%s'", name);
            else if ((meant & MEANS_ITEMS) && (meant & MEANS_CALLERS))
                vm_raise(vm,
                         "only some of the items have '%s', and for the others it would mean the caller's; "
                         "for theirs, write \"%s\" as the whole key",
                         name, name);
            else if ((meant & MEANS_DATA) && (meant & MEANS_BUILT_IN))
                vm_raise(vm,
                         "only some of the items have '%s', and for the others it would mean a built-in "
                         "slot; for a Map's key, write at(\"%s\")",
                         name, name);
            else
                continue;
            return false;
        }
    }
    return true;
}

/* Refills RUN_BATCH. False if there are no more items. */
static bool next_batch(Vm *vm, Tuple *run) {
    Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    Value items = tuple_at(vm, run, RUN_ITEMS);
    size_t read = (size_t)tuple_int(run, RUN_ROWS_READ), count = 0;
    tuple_truncate(vm, batch, 0);
    List *list = value_as(items, TAG_LIST);
    const Value *held = list && read < list_size(list) ? list_run(vm, list, read, &count) : NULL;
    for (size_t i = 0; held && i < count && i < MOST_IN_BATCH; i++) tuple_append(vm, batch, held[i]);
    Map *map = value_as(items, TAG_MAP);
    Bytes last = tuple_bytes(vm, run, RUN_LAST);
    MapCursor cursor;
    bool more = map && !tuple_has(run, RUN_EXHAUSTED) &&
                map_seek(vm, map, (MapRange){0}, read > 0 ? &last : NULL, &cursor);
    for (; more; more = map_advance(&cursor)) {
        tuple_append(vm, batch, cursor.held);
        if (batch->count == MOST_IN_BATCH) break;
    }
    tuple_set(vm, run, more ? RUN_LAST : RUN_EXHAUSTED, more ? text_new_binary(vm, cursor.key) : VALUE_TRUE);
    tuple_set_int(vm, run, RUN_ROWS_READ, (int64_t)(read + batch->count));
    return batch->count > 0 && !vm_faulted(vm);
}

Value items_summarize(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *batch = tuple_part(vm, run, RUN_BATCH),
          *terms = tuple_part(vm, run, RUN_TERMS);
    while (vm_spend(vm, 4)) {
        size_t at = (size_t)operand(machine, POSITION);
        if (at >= batch->count) {
            if (!next_batch(vm, run)) break;
            next_row(machine, 0);
            continue;
        }
        Value item = touch_item(machine, tuple_held(batch, at));
        if (must_return(item)) return item;
        for (size_t i = machine->term_values->count; i < terms->count; i++) {
            Value value =
                machine->stopped_at_nil ? VALUE_ABSENT : term_value(machine, tuple_part(vm, terms, i), item);
            machine->stopped_at_nil = false;
            if (must_return(value)) return value;
            tuple_truncate(vm, machine->values, 0);
            tuple_append(vm, machine->term_values, value);
        }
        uint64_t rank = (uint64_t)tuple_int(run, RUN_ROWS_READ) - batch->count + at;
        if (!summary_add(vm, run, machine->term_values->fields->items, item, rank)) return VALUE_RAISED;
        next_row(machine, (int64_t)at + 1);
        if (vm->fuel <= 0) return let_collector_run(machine);
    }
    return !vm_faulted(vm) && names_were_clear(vm, run) ? summary_finish(vm, run) : VALUE_RAISED;
}
