/* `summarize`, and the aggregates `sum`, `min`, `max` and `average`, each of which is a summary of one term.
 *
 * A group is a tuple: its Tallies, and then for each term the key's value, the extreme so far or, once a sum
 * has met a Decimal, a DecimalSum. With keys, RUN_RESULT is a SortedMap of groups by their sort keys.
 * Without, it is the one group. */
#include "core/class/code_walk.h"
#include "core/class/defaults.h"
#include "core/class/rules.h"
#include "core/query/parts.h"
#include "core/query/scratch.h"
#include "core/record/peek.h"
#include "core/syntax/printer.h"
#include "core/types/decimal_arithmetic.h"
#include "core/types/number.h"

enum { GROUP_TALLIES, GROUP_VALUES };

typedef struct {
    NumberSum sum;
    int64_t count;
    uint64_t rank; /* of the row that has the extreme, or that gave the key */
} Tally;

static const char *const aggregate_names[] = {[AGGREGATE_SUM] = "sum",
                                              [AGGREGATE_AVERAGE] = "average",
                                              [AGGREGATE_MIN] = "min",
                                              [AGGREGATE_MAX] = "max",
                                              [AGGREGATE_COUNT] = "count"};

static Aggregate aggregate_of(const Tuple *term) {
    return (Aggregate)tuple_int(term, NODE_AGGREGATE);
}

/* ---- The arguments of summarize ---- */

#define USAGE "as in summarize(by(org), n := count, billed := sum(total))"

static const char *source_of(Vm *vm, Span span) {
    TextBuilder source = {.vm = vm};
    span_unwrap(vm, &span);
    Message *alone = value_as(span_message(vm, span), TAG_MESSAGE);
    return ((const Text *)value_cell(text_new(
                vm, print_tree(&source, alone, PRINT_READABLE) ? builder_bytes(&source) : bytes_of(""))))
        ->bytes;
}

/* The message, if it is all that the argument has. */
static Message *lone_message(Vm *vm, Message *argument) {
    Span span = {argument, NULL};
    Message *last = span_unwrap(vm, &span);
    return last && last == span.first && last->name && message_cached(vm, last) == VALUE_ABSENT ? last : NULL;
}

Aggregate aggregate_named(Bytes name) {
    Aggregate aggregate = AGGREGATE_COUNT;
    while (aggregate != AGGREGATE_KEY && bytes_compare(name, bytes_of(aggregate_names[aggregate])) != 0)
        aggregate--;
    return aggregate;
}

static Aggregate aggregate_called(const Message *message) {
    return message ? aggregate_named(text_bytes(message->name)) : AGGREGATE_KEY;
}

void summary_add_term(Vm *vm, Tuple *run, Tuple *term, Aggregate aggregate, Symbol *name) {
    tuple_set_int(vm, term, NODE_AGGREGATE, aggregate);
    tuple_set(vm, term, NODE_NAME, name ? cell_value(name) : VALUE_NIL);
    tuple_append(vm, tuple_part(vm, run, RUN_TERMS), cell_value(term));
    if (aggregate == AGGREGATE_KEY) tuple_set(vm, run, RUN_HAS_KEYS, VALUE_TRUE);
}

static bool add_term(Vm *vm, Tuple *run, Aggregate aggregate, Symbol *name, Message *code, Value context) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    Tuple *term = NULL;
    if (!code)
        term = node_new(vm, OP_CONSTANT);
    else if (!class)
        term = items_term(vm, code, context);
    else if (names_are_clear(vm, class, code, context))
        term = term_of_code(vm, class, code, context);
    if (term) summary_add_term(vm, run, term, aggregate, name);
    return term != NULL;
}

static bool add_keys(Vm *vm, Tuple *run, const Message *by, Value context) {
    if (message_argument_count(by) == 0) {
        vm_raise(
            vm,
            "`by` needs a slot or an expression, as in by(org); leave `by` out for one group of all rows");
        return false;
    }
    for (size_t i = 0; i < message_argument_count(by); i++) {
        Message *key = message_argument(vm, by, i), *lone = lone_message(vm, key);
        Symbol *name = message_assigned_name(vm, lone);
        if (name && lone->name == SYMBOL(vm, updateSlot)) {
            vm_raise(vm, "in `by`, name a key with %s := ..., or compare with ==", name->bytes);
            return false;
        }
        if (name) key = message_argument(vm, lone, 1);
        if (!key || !add_term(vm, run, AGGREGATE_KEY, name, key, context)) return false;
    }
    return true;
}

static bool add_aggregate(Vm *vm, Tuple *run, Symbol *name, Message *code, Value context) {
    Message *call = lone_message(vm, code);
    Aggregate aggregate = aggregate_called(call);
    if (aggregate == AGGREGATE_KEY)
        vm_raise(
            vm,
            "in summarize, '%s' must be just count, or sum, min, max or average of one expression, not `%s`",
            name->bytes, source_of(vm, (Span){code, NULL}));
    else if (aggregate == AGGREGATE_COUNT && message_argument_count(call) > 0)
        vm_raise(vm,
                 "count takes no argument; to count some of the rows, write %s := sum(if(condition, 1, 0))",
                 name->bytes);
    else if (aggregate != AGGREGATE_COUNT && message_argument_count(call) != 1)
        vm_raise(vm, "%s needs one slot or expression, as in %s := %s(total)", call->name->bytes, name->bytes,
                 call->name->bytes);
    else
        return add_term(vm, run, aggregate, name, message_argument(vm, call, 0), context);
    return false;
}

static bool add_argument(Vm *vm, Tuple *run, Message *argument, Value context) {
    Message *lone = lone_message(vm, argument);
    Symbol *name = message_assigned_name(vm, lone);
    if (name) return add_aggregate(vm, run, name, message_argument(vm, lone, 1), context);
    if (lone && message_is(lone, "by", message_argument_count(lone))) return add_keys(vm, run, lone, context);
    const char *source = source_of(vm, (Span){argument, NULL});
    if (aggregate_called(lone) != AGGREGATE_KEY)
        vm_raise(vm, "in summarize, `%s` needs a name, as in result := %s", source, source);
    else
        vm_raise(vm, "`%s` is neither by(...) nor a named aggregate; write it " USAGE, source);
    return false;
}

/* A key with no name of its own has that of its slot, or else its source. */
static Symbol *term_name(Vm *vm, const Tuple *term) {
    if (tuple_has(term, NODE_NAME)) return tuple_name(vm, term, NODE_NAME);
    if (node_operator(term) == OP_SLOT) return tuple_name(vm, term, NODE_SLOTS);
    Message *code = value_as(tuple_at(vm, term, NODE_MESSAGE), TAG_MESSAGE);
    Symbol *literal = code ? message_literal_name(vm, code) : NULL;
    return literal ? literal
                   : symbol_named(vm, code ? source_of(vm, (Span){code, NULL})
                                           : value_label(vm, tuple_held(term, NODE_OPERAND)));
}

Tuple *summary_names(Vm *vm, const Tuple *run) {
    Tuple *names = tuple_new(vm, 0);
    FOR_EACH_PART(vm, term, tuple_part(vm, run, RUN_TERMS)) {
        Symbol *name = term_name(vm, term);
        if (!vm_spend(vm, names->count)) return NULL;
        if (tuple_contains(vm, names, cell_value(name))) {
            vm_raise(vm, "this summary has '%s' twice; give each part a name of its own", name->bytes);
            return NULL;
        }
        tuple_append(vm, names, cell_value(name));
    }
    return names;
}

bool summary_read_arguments(Vm *vm, Tuple *run, Value context) {
    tuple_set_part(vm, run, RUN_TERMS, tuple_new(vm, 0));
    if (vm_argument_count(vm) == 0) {
        vm_raise(vm, "summarize needs something to work out, " USAGE);
        return false;
    }
    for (size_t i = 0; i < vm_argument_count(vm); i++)
        if (!vm_spend(vm, 10) || !add_argument(vm, run, vm_argument(vm, i), context)) return false;
    return summary_names(vm, run) != NULL;
}

/* ---- Taking in rows ---- */

static Value group_new(Vm *vm, const Tuple *terms, const Value *values) {
    Tuple *group = tuple_new(vm, GROUP_VALUES + terms->count);
    tuple_set(vm, group, GROUP_TALLIES, scratch_new(vm, terms->count * sizeof(Tally)));
    for (size_t i = 0; values && i < terms->count; i++)
        if (aggregate_of(value_cell(tuple_held(terms, i))) == AGGREGATE_KEY && values[i] != VALUE_ABSENT)
            tuple_set(vm, group, GROUP_VALUES + i, value_id_if_stored(value_to_keep(vm, values[i])));
    return cell_value(group);
}

static Tuple *keyed_group(Vm *vm, Map *groups, const Tuple *terms, const Value *values, uint64_t rank) {
    KeyBuilder key;
    key_init(&key, vm);
    for (size_t i = 0; i < terms->count; i++)
        if (aggregate_of(value_cell(tuple_held(terms, i))) == AGGREGATE_KEY)
            sort_key_add(&key, values[i], false);
    Value group = map_at_encoded(vm, groups, key_bytes(&key));
    if (group != VALUE_ABSENT) return value_cell(group);
    map_put_encoded(vm, groups, key_bytes(&key), group = group_new(vm, terms, values));
    Tally *tallies = scratch_memory(tuple_held(value_cell(group), GROUP_TALLIES));
    for (size_t i = 0; i < terms->count; i++) tallies[i].rank = rank;
    return value_cell(group);
}

static Value groups_so_far(Vm *vm, Tuple *run, const Tuple *terms) {
    if (UNLIKELY(tuple_held(run, RUN_RESULT) == VALUE_NIL))
        tuple_set(vm, run, RUN_RESULT,
                  tuple_has(run, RUN_HAS_KEYS) ? cell_value(sorted_map_new(vm)) : group_new(vm, terms, NULL));
    return tuple_held(run, RUN_RESULT);
}

static int sort_order(Vm *vm, Value left, Value right) {
    if (value_is_numeric(left) && value_is_numeric(right)) return numeric_compare(left, right);
    const Text *one = value_as(left, TAG_TEXT), *other = value_as(right, TAG_TEXT);
    if (one && other && !((one->cell.flags ^ other->cell.flags) & TEXT_BINARY))
        return bytes_compare(text_bytes(one), text_bytes(other));
    KeyBuilder first, second;
    key_init(&first, vm);
    key_init(&second, vm);
    sort_key_add(&first, left, false);
    sort_key_add(&second, right, false);
    return bytes_compare(key_bytes(&first), key_bytes(&second));
}

/* Among equal values, such as 4 and 4.0, the row of the least rank wins, so the result does not depend on the
 * index. */
static void add_to_extreme(Vm *vm, Tuple *group, size_t term, Tally *tally, Aggregate aggregate, Value value,
                           uint64_t rank) {
    if (tally->count++ > 0) {
        StandIn stand_in;
        int order = sort_order(vm, value, peek_held(vm, tuple_held(group, GROUP_VALUES + term), &stand_in));
        if (aggregate == AGGREGATE_MAX) order = -order;
        if (order > 0 || (order == 0 && rank > tally->rank)) return;
    }
    tuple_set(vm, group, GROUP_VALUES + term, value_to_keep(vm, value));
    tally->rank = rank;
}

static bool refuse_to_add(Vm *vm, const Tuple *run, Aggregate aggregate, Value value, Value row) {
    if (value_is_numeric(value))
        vm_raise(vm,
                 "%s cannot mix Decimals with floats, which are not exact, but %s gives the %s %s; use "
                 "asDecimal on each",
                 aggregate_names[aggregate], value_label(vm, vm_resolve(vm, row)),
                 value_is_float(value) ? "float" : "Decimal", value_label(vm, value));
    else
        vm_raise(vm, "%s needs numbers, but %s gives %s", aggregate_names[aggregate],
                 value_label(vm, vm_resolve(vm, row)),
                 value_label(vm, vm_resolve(vm, value_to_keep(vm, value))));
    if (tuple_has(run, RUN_IS_REQUEST)) page_blame_request(vm);
    return false;
}

static DecimalSum *decimals_of(Vm *vm, Tuple *group, size_t term) {
    if (UNLIKELY(!tuple_has(group, GROUP_VALUES + term)))
        tuple_set(vm, group, GROUP_VALUES + term, scratch_new(vm, sizeof(DecimalSum)));
    return scratch_memory(tuple_held(group, GROUP_VALUES + term));
}

bool summary_add(Vm *vm, Tuple *run, const Value *values, Value row, uint64_t rank) {
    const Tuple *terms = value_cell(tuple_held(run, RUN_TERMS));
    Tuple *group = value_cell(groups_so_far(vm, run, terms));
    if (tuple_has(run, RUN_HAS_KEYS)) group = keyed_group(vm, (Map *)group, terms, values, rank);
    Tally *tallies = scratch_memory(tuple_held(group, GROUP_TALLIES));
    for (size_t i = 0; i < terms->count; i++) {
        Aggregate aggregate = aggregate_of(value_cell(tuple_held(terms, i)));
        Value value = values[i];
        Tally *tally = &tallies[i];
        if (aggregate == AGGREGATE_COUNT) tally->count++;
        if (aggregate == AGGREGATE_KEY || aggregate == AGGREGATE_COUNT || value == VALUE_NIL ||
            value == VALUE_ABSENT)
            continue;
        if (aggregate == AGGREGATE_MIN || aggregate == AGGREGATE_MAX) {
            add_to_extreme(vm, group, i, tally, aggregate, value, rank);
            continue;
        }
        if (LIKELY(value_is_fixnum(value)))
            tally->sum.integers += fixnum_of(value);
        else if (value_is_number(value) &&
                 (tuple_held(group, GROUP_VALUES + i) == VALUE_NIL || value_is_integer(value)))
            number_sum_add(&tally->sum, value);
        else if (value_is_decimal(value) && tally->sum.double_count == 0)
            decimal_sum_add(decimals_of(vm, group, i), decimal_of(value));
        else
            return refuse_to_add(vm, run, aggregate, value, row);
        tally->count++;
    }
    return true;
}

/* ---- The result ---- */

static Value decimal_result(Vm *vm, DecimalSum sum, const Tally *tally, Aggregate aggregate) {
    decimal_sum_add(&sum, (Decimal){tally->sum.integers, 0});
    Decimal result;
    DecimalFault fault = decimal_sum_result(&sum, &result);
    if (!fault && aggregate == AGGREGATE_AVERAGE)
        fault = decimal_divide(result, (Decimal){tally->count, 0}, &result);
    return fault ? decimal_raise(vm, "the sum", fault,
                                 "; round what is added, as in sum((total / 3) round(10))")
                 : value_decimal(vm, result);
}

/* The sum of no Decimals is a Decimal too, where the slot's type tells. */
static Value empty_sum(Vm *vm, const Tuple *run, const Tuple *term) {
    const Class *class = path_last_class(vm, class_field(vm, run, RUN_CLASS), term);
    bool is_decimal = class && node_operator(term) == OP_SLOT &&
                      slot_is_decimal(vm, class, tuple_name(vm, term, term->count - 1));
    return is_decimal ? value_decimal(vm, (Decimal){0}) : value_fixnum(0);
}

static Value group_result(Vm *vm, const Tuple *run, const Tuple *group, size_t at) {
    const Tally *tally = (const Tally *)scratch_memory(tuple_held(group, GROUP_TALLIES)) + at;
    const Tuple *term = tuple_part(vm, tuple_part(vm, run, RUN_TERMS), at);
    Aggregate aggregate = aggregate_of(term);
    Value held = tuple_at(vm, group, GROUP_VALUES + at);
    if (aggregate == AGGREGATE_COUNT) return value_fixnum(tally->count);
    if (aggregate != AGGREGATE_SUM && aggregate != AGGREGATE_AVERAGE) {
        /* This may be the row's own List. A change to it counts as a write only of a row that was shown. */
        if (UNLIKELY(tuple_has(run, RUN_IS_RESTRICTED)) && value_is_changeable_part(held))
            rules_note_shown(vm, tally->rank);
        return held;
    }
    if (tally->count == 0) return aggregate == AGGREGATE_SUM ? empty_sum(vm, run, term) : VALUE_NIL;
    if (held != VALUE_NIL)
        return decimal_result(vm, *(const DecimalSum *)scratch_memory(held), tally, aggregate);
    return aggregate == AGGREGATE_SUM ? number_sum_result(vm, &tally->sum)
                                      : number_sum_average(vm, &tally->sum, tally->count);
}

/* False if it raised. */
static bool append_group(Vm *vm, List *maps, const Tuple *run, const Tuple *group, const Tuple *names) {
    Map *map = map_new(vm);
    for (size_t i = 0; i < names->count; i++) {
        Value result = group_result(vm, run, group, i);
        if (result == VALUE_RAISED) return false;
        map_put_text(vm, map, tuple_bytes(vm, names, i), result);
    }
    list_append(vm, maps, cell_value(map));
    return true;
}

Value summary_finish(Vm *vm, Tuple *run) {
    const Tuple *terms = tuple_part(vm, run, RUN_TERMS);
    Value groups = groups_so_far(vm, run, terms);
    if (tuple_int(run, RUN_GOAL) != GOAL_SUMMARY) return group_result(vm, run, value_cell(groups), 0);
    const Tuple *names = summary_names(vm, run);
    if (!names) return VALUE_RAISED;
    List *maps = list_new(vm);
    MapCursor cursor;
    if (!tuple_has(run, RUN_HAS_KEYS))
        return append_group(vm, maps, run, value_cell(groups), names) ? cell_value(maps) : VALUE_RAISED;
    for (bool more = map_seek(vm, value_cell(groups), (MapRange){0}, NULL, &cursor);
         more && vm_spend(vm, 20 * terms->count); more = map_advance(&cursor))
        if (!append_group(vm, maps, run, value_cell(cursor.held), names)) return VALUE_RAISED;
    return cell_value(maps);
}
