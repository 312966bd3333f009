/* Evaluates the keyword arguments of `make` and `find`. */
#include "core/class/keywords.h"

#include "core/class/code_walk.h"
#include "core/class/model.h"
#include "core/types/sequence.h"

bool keywords_from_map(Vm *vm, Tuple *pairs, Map *map) {
    MapCursor cursor;
    for (bool more = map_seek(vm, map, (MapRange){0}, NULL, &cursor); more; more = map_advance(&cursor)) {
        Symbol *name = map_is_sorted(map) ? symbol_of(vm, map_decode_key(vm, map, cursor.key))
                                          : symbol_intern(vm, cursor.key);
        if (!name) {
            vm_raise(vm, "the names of slots and keywords must be text");
            return false;
        }
        tuple_append(vm, pairs, cell_value(name));
        tuple_append(vm, pairs, vm_resolve(vm, cursor.held));
    }
    return !vm_faulted(vm);
}

static Symbol *assigned_name(Vm *vm, const Message *argument) {
    if (!argument || message_argument_count(argument) != 2 || message_following(vm, argument)) return NULL;
    const Symbol *name = argument->name;
    if (name != SYMBOL(vm, setSlot) && name != SYMBOL(vm, setSlotWithType) && name != SYMBOL(vm, updateSlot))
        return NULL;
    return message_literal_name(vm, message_argument(vm, argument, 0));
}

static Value evaluate(Vm *vm, Message *expression) {
    if (!expression) return VALUE_NIL;
    Value literal = message_next(vm, expression) ? VALUE_ABSENT : message_cached(vm, expression);
    return literal != VALUE_ABSENT ? literal : vm_eval(vm, expression, vm_sender(vm));
}

/* In `n:=-1` the parser sees one operator, `:=-`. False unless that has raised. */
static bool refuses_joined_operator(Vm *vm, const Message *argument) {
    const Message *next = argument ? message_next(vm, argument) : NULL;
    if (!next || !next->name || text_size(next->name) <= 2 || strncmp(next->name->bytes, ":=", 2) != 0)
        return false;
    vm_raise(vm, "'%s' is read as one operator; put a space after :=", next->name->bytes);
    return true;
}

static Value refuse_arguments(Vm *vm) {
    return vm_raise(vm, "the arguments must be like name := \"Ada\", or one Map; write n := -1, not n:=-1");
}

Value keywords_evaluate(Vm *vm, Tuple *pairs, Value answer) {
    size_t count = vm_argument_count(vm);
    if (count == 1 && !assigned_name(vm, vm_argument(vm, 0))) {
        if (refuses_joined_operator(vm, vm_argument(vm, 0))) return VALUE_RAISED;
        if (answer == VALUE_ABSENT) answer = evaluate(vm, vm_argument(vm, 0));
        if (must_return(answer)) return answer;
        if (value_tag(answer) != TAG_MAP) return refuse_arguments(vm);
        return keywords_from_map(vm, pairs, value_cell(answer)) ? VALUE_NIL : VALUE_RAISED;
    }
    if (answer != VALUE_ABSENT) tuple_append(vm, pairs, answer);
    for (size_t i = tuple_count(pairs) / 2; i < count; i++) {
        Message *argument = vm_argument(vm, i);
        Symbol *name = assigned_name(vm, argument);
        if (!name) return refuses_joined_operator(vm, argument) ? VALUE_RAISED : refuse_arguments(vm);
        if (!vm_spend(vm, i)) return VALUE_RAISED;
        for (size_t at = 0; at < tuple_count(pairs); at += 2)
            if (tuple_name(vm, pairs, at) == name) return vm_raise(vm, "'%s' is given twice", name->bytes);
        tuple_append(vm, pairs, cell_value(name));
        Value value = evaluate(vm, message_argument(vm, argument, 1));
        if (must_return(value)) return value;
        tuple_append(vm, pairs, value);
    }
    return VALUE_NIL;
}

bool keyword_is_known(Vm *vm, const Layout *layout, const Symbol *keyword) {
    Row row = layout_search(layout, ROW_KEYWORD, keyword), named = layout_find(layout, keyword);
    if (row.name && !(row.flags & (IS_SHARED | IS_VIRTUAL))) return true;
    const char *class = class_name(vm, layout_class(vm, layout));
    if (row.name)
        vm_raise(vm, "%s cannot be made with the keyword '%s': that slot is %s", class, keyword->bytes,
                 row.flags & IS_SHARED ? "shared; use classSlotSet" : "virtual");
    else if (named.name)
        vm_raise(vm, "%s has no keyword '%s'; that slot's keyword is '%s'", class, keyword->bytes,
                 tuple_name(vm, layout, named.at + ROW_KEYWORD)->bytes);
    else
        vm_raise(vm, "%s has no keyword '%s'", class, keyword->bytes);
    return false;
}

bool keywords_are_known(Vm *vm, const Layout *layout, const Tuple *pairs) {
    for (size_t at = 0; at < tuple_count(pairs); at += 2)
        if (!vm_spend(vm, layout_row_count(layout) / 8) ||
            !keyword_is_known(vm, layout, tuple_name(vm, pairs, at)))
            return false;
    return true;
}
