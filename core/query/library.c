/* Queries in Io: `where`, `orderBy` and `limit` each give a new Query, and the other methods run one. */
#include "core/class/keywords.h"
#include "core/class/rules.h"
#include "core/eval/primitive.h"
#include "core/lib/collections/each.h"
#include "core/query/parts.h"
#include "core/query/sieve.h"
#include "core/types/number.h"
#include "core/types/sequence.h"

/* A copy of the receiver if it is a Query, or else a query for all of its class. NULL, having raised. */
static Tuple *query_from(Vm *vm, Value receiver) {
    Tuple *query = tuple_new_tagged(vm, TAG_TUPLE, BUILTIN(vm, QUERY), QUERY_FIELDS),
          *from = value_as(receiver, TAG_TUPLE);
    if (!from || value_proto_at(vm, receiver, 0) != BUILTIN(vm, QUERY)) {
        Class *class = receiver_class(vm, receiver);
        tuple_set_part(vm, query, QUERY_CLASS, class);
        return class ? query : NULL;
    }
    for (size_t i = 0; i < QUERY_FIELDS; i++) tuple_set(vm, query, i, tuple_held(from, i));
    return query;
}

/* NULL, having raised, if the argument is missing or ambiguous. */
static Tuple *argument_expression(Vm *vm, const Tuple *query, size_t index) {
    Message *message = vm_argument(vm, index);
    if (!message) {
        vm_raise(vm, "this method of a query needs an expression, such as the name of a slot");
        return NULL;
    }
    Tuple *expression = tuple_new(vm, EXPRESSION_FIELDS);
    tuple_set_part(vm, expression, EXPRESSION_MESSAGE, message);
    tuple_set_part(vm, expression, EXPRESSION_CONTEXT, vm_sender(vm));
    bool is_clear =
        names_are_clear(vm, class_field(vm, query, QUERY_CLASS), message, cell_value(vm_sender(vm)));
    return is_clear ? expression : NULL;
}

static Value with_expressions(Vm *vm, Value self, size_t field, bool keeps_earlier) {
    Tuple *query = query_from(vm, self);
    if (!query) return VALUE_RAISED;
    if (query_is_cut(query)) return vm_raise(vm, "where and orderBy must come before limit and offset");
    if (field == QUERY_ORDER && tuple_has(query, QUERY_DESCENDING))
        return vm_raise(vm, "orderBy cannot follow descending; give all the keys to one orderBy, as in "
                            "orderBy(descending(age), name)");
    Tuple *expressions = tuple_copy(vm, keeps_earlier ? tuple_part(vm, query, field) : NULL);
    for (size_t i = 0; i == 0 || i < vm_argument_count(vm); i++) {
        Tuple *expression = argument_expression(vm, query, i);
        if (!expression) return VALUE_RAISED;
        tuple_append(vm, expressions, cell_value(expression));
    }
    tuple_set_part(vm, query, field, expressions);
    return cell_value(query);
}

static Value instances(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *query = query_from(vm, self);
    return query ? cell_value(query) : VALUE_RAISED;
}

static Value where(Vm *vm, Value self, const Value *args, size_t count) {
    return with_expressions(vm, self, QUERY_FILTERS, true);
}

static Value order_by(Vm *vm, Value self, const Value *args, size_t count) {
    return with_expressions(vm, self, QUERY_ORDER, false);
}

static Value search(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *query = query_from(vm, self);
    if (!query || !search_is_possible(vm, class_field(vm, query, QUERY_CLASS))) return VALUE_RAISED;
    if (query_is_cut(query)) return vm_raise(vm, "search must come before limit and offset");
    if (tuple_has(query, QUERY_SEARCH))
        return vm_raise(vm, "a query has one search; put all the words in its text");
    tuple_set(vm, query, QUERY_SEARCH, sequence_immutable(vm, args[0]));
    return cell_value(query);
}

static Value descending(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *query = query_from(vm, self);
    if (!query) return VALUE_RAISED;
    if (!tuple_has(query, QUERY_ORDER) || query_is_cut(query))
        return vm_raise(vm, "descending must come after orderBy and before limit and offset");
    tuple_set(vm, query, QUERY_DESCENDING, VALUE_TRUE);
    return cell_value(query);
}

static void lower_limit(Vm *vm, Tuple *tuple, size_t field, int64_t most) {
    if (!tuple_has(tuple, field) || tuple_int(tuple, field) > most) tuple_set_int(vm, tuple, field, most);
}

/* -1, having raised, unless it is a count of rows. */
static int64_t row_count(Vm *vm, Value number, const char *what) {
    double count = double_of(number);
    const int64_t most = MOST_ROWS;
    if (count >= 0 && count == trunc(count)) return count < (double)most ? (int64_t)count : most;
    if (count < 0)
        vm_raise(vm, "%s cannot be negative", what);
    else
        vm_raise(vm, "%s must be a whole number, not %s", what, value_label(vm, number));
    return -1;
}

static Value limit(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *query = query_from(vm, self);
    int64_t most = query ? row_count(vm, args[0], "a limit") : -1;
    if (most < 0) return VALUE_RAISED;
    lower_limit(vm, query, QUERY_LIMIT, most);
    return cell_value(query);
}

static Value offset(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *query = query_from(vm, self);
    int64_t skipped = query ? row_count(vm, args[0], "an offset") : -1;
    if (skipped < 0) return VALUE_RAISED;
    /* In SQL that would mean another page, and for a List fewer rows. */
    if (tuple_has(query, QUERY_LIMIT)) return vm_raise(vm, "offset must come before limit");
    skipped += tuple_int(query, QUERY_OFFSET);
    tuple_set_int(vm, query, QUERY_OFFSET, skipped < MOST_ROWS ? skipped : MOST_ROWS);
    return cell_value(query);
}

static Aggregate goal_aggregate(Goal goal) {
    switch (goal) {
    case GOAL_SUM: return AGGREGATE_SUM;
    case GOAL_AVERAGE: return AGGREGATE_AVERAGE;
    case GOAL_MIN: return AGGREGATE_MIN;
    case GOAL_MAX: return AGGREGATE_MAX;
    default: return AGGREGATE_KEY;
    }
}

static bool set_terms(Vm *vm, Tuple *run, size_t field, Tuple *expressions) {
    if (expressions) tuple_set_part(vm, run, field, tuple_new(vm, 0));
    FOR_EACH_PART(vm, expression, expressions) {
        Tuple *term = (field == RUN_ORDER ? order_of_code : term_of_code)(
            vm, class_field(vm, run, RUN_CLASS),
            value_as(tuple_at(vm, expression, EXPRESSION_MESSAGE), TAG_MESSAGE),
            tuple_at(vm, expression, EXPRESSION_CONTEXT));
        if (!term) return false;
        tuple_set_int(vm, term, NODE_AGGREGATE, goal_aggregate((Goal)tuple_int(run, RUN_GOAL)));
        tuple_append(vm, tuple_part(vm, run, field), cell_value(term));
    }
    return true;
}

bool run_take_query(Vm *vm, Tuple *run, const Tuple *query) {
    const Tuple *filters = tuple_part(vm, query, QUERY_FILTERS);
    for (size_t i = tuple_count(filters); i > 0; i--)
        if (!program_add_filter(vm, run, tuple_part(vm, filters, i - 1))) return false;
    if (tuple_has(query, QUERY_SEARCH) && !search_add(vm, run, tuple_at(vm, query, QUERY_SEARCH)))
        return false;
    tuple_set(vm, run, RUN_DESCENDING, tuple_held(query, QUERY_DESCENDING));
    tuple_set(vm, run, RUN_LIMIT, tuple_held(query, QUERY_LIMIT));
    tuple_set(vm, run, RUN_OFFSET, tuple_held(query, QUERY_OFFSET));
    return set_terms(vm, run, RUN_ORDER, tuple_part(vm, query, QUERY_ORDER));
}

Value query_run(Vm *vm, Value self, Goal goal) {
    Tuple *query = query_from(vm, self), *terms = NULL;
    if (!query) return VALUE_RAISED;
    Object *sender = goal == GOAL_SUMMARY ? vm_sender(vm) : NULL;
    if (goal >= GOAL_SUM && !sender) {
        Tuple *expression = argument_expression(vm, query, 0);
        if (!expression) return VALUE_RAISED;
        tuple_append(vm, terms = tuple_new(vm, 0), cell_value(expression));
    }
    Tuple *run = run_new(vm, class_field(vm, query, QUERY_CLASS), goal);
    bool is_sound = run_take_query(vm, run, query);
    if (goal == GOAL_FIRST) lower_limit(vm, run, RUN_LIMIT, 1);
    if (goal == GOAL_EXPLAIN) tuple_set(vm, run, RUN_EXPLANATION, VALUE_TRUE);
    return run_start(vm, run,
                     is_sound && (sender ? summary_read_arguments(vm, run, cell_value(sender))
                                         : set_terms(vm, run, RUN_TERMS, terms)));
}

Value query_plan(Vm *vm, Value query) {
    return query_run(vm, query, tuple_has(as_tuple(query), QUERY_SEARCH) ? GOAL_ROWS : GOAL_PLAN);
}

#define GOAL_PRIMITIVE(function, goal)                                                                       \
    static Value function(Vm *vm, Value self, const Value *args, size_t count) {                             \
        return query_run(vm, self, goal);                                                                    \
    }

GOAL_PRIMITIVE(query_as_list, GOAL_LIST)
GOAL_PRIMITIVE(query_rows_to_visit, GOAL_VISIT)
GOAL_PRIMITIVE(query_first, GOAL_FIRST)
GOAL_PRIMITIVE(query_count, GOAL_COUNT)
GOAL_PRIMITIVE(query_explain, GOAL_EXPLAIN)
GOAL_PRIMITIVE(query_sum, GOAL_SUM)
GOAL_PRIMITIVE(query_min, GOAL_MIN)
GOAL_PRIMITIVE(query_max, GOAL_MAX)
GOAL_PRIMITIVE(query_average, GOAL_AVERAGE)
GOAL_PRIMITIVE(query_group_by, GOAL_GROUP)
GOAL_PRIMITIVE(query_summarize, GOAL_SUMMARY)

static Value collection_summarize(Vm *vm, Value self, const Value *args, size_t count) {
    Value context = cell_value(vm_sender(vm));
    Tuple *run = run_new(vm, NULL, GOAL_SUMMARY);
    tuple_set(vm, run, RUN_ITEMS, self);
    return run_start(vm, run, summary_read_arguments(vm, run, context));
}

static Value send_to_rows(Vm *vm, Value self, const Value *args, size_t count) {
    const Tuple *query = query_from(vm, self);
    if (!query) return VALUE_RAISED;
    const Call *call = value_cell(args[0]);
    Message *message = value_as(vm_resolve(vm, call->message), TAG_MESSAGE);
    if (!message) return vm_raise(vm, "this call has no message to send");
    if (value_tag(args[1]) != TAG_LIST && value_tag(args[1]) != TAG_TUPLE)
        return vm_raise(vm, "sendToRows needs a List, or what rowsToVisit gives, not %s",
                        value_label(vm, args[1]));
    Object *sender = context_for(vm, vm_resolve(vm, call->sender));
    if (message_is(message, "foreach", message_argument_count(message)))
        return rows_send(vm, message, args[1], sender);
    return rows_perform(vm, class_field(vm, query, QUERY_CLASS), message, args[1], sender);
}

/* Adds the value to the key. False if one key is not enough for an exact match: equal values may have another
 * key, or unequal values this one. */
static bool add_only_key(Vm *vm, const Tuple *index, size_t column, KeyBuilder *key, Value value) {
    size_t start = key->size;
    if (!value_is_keyed(value) || column_may_mix(index, column, value) ||
        ((column_contents(index, column) & HOLDS_VECTOR) && key_kind(value) == KEY_BYTES))
        return false;
    column_add(key, value);
    if (!column_may_hold_counterpart(index, column, value)) return true;
    column_swap_with_counterpart(key, start);
    bool has_counterpart = index_first_with_prefix(vm, index, key_bytes(key)) != VALUE_ABSENT;
    column_swap_with_counterpart(key, start);
    return !has_counterpart;
}

/* The fast path of `find`: one index lookup, which takes a third of the instructions of a query. VALUE_ABSENT
 * unless the class has an index on exactly these slots, no subclasses, no pending updates, and no rules that
 * bind the caller. */
static Value find_at_once(Vm *vm, const Class *class, const Tuple *pairs) {
    if (tuple_count(tuple_part(vm, class, CLASS_FAMILY)) != 1 ||
        tuple_count(tuple_part(vm, class, CLASS_PENDING)) > 0 || rules_hide_rows_of(vm, class))
        return VALUE_ABSENT;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
        bool suits = index_is_built(vm, index) && 2 * tuple_count(columns) == pairs->count;
        KeyBuilder key;
        key_init(&key, vm);
        for (size_t i = 0; suits && i < tuple_count(columns); i++) {
            Value value = tuple_at(vm, pairs, 2 * i + 1);
            suits = value_identical(tuple_held(columns, i), tuple_held(pairs, 2 * i)) &&
                    add_only_key(vm, index, i, &key, value);
        }
        if (!suits) continue;
        Value held = index_first_with_prefix(vm, index, key_bytes(&key));
        if (held != VALUE_ABSENT) return vm_resolve(vm, held);
        /* A value that was found must fit its slot, so types need checking only after a miss. */
        for (size_t at = 0; at < pairs->count; at += 2)
            if (!operand_fits_type(vm, class, tuple_name(vm, pairs, at), tuple_at(vm, pairs, at + 1)))
                return VALUE_RAISED;
        return VALUE_NIL;
    }
    return VALUE_ABSENT;
}

static Value find_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == 2) return result;
    Class *class = value_as(frame->base[0], TAG_CLASS);
    Tuple *pairs = value_as(frame->base[1], TAG_TUPLE);
    if (!class || !pairs) return frame_damaged(vm, frame);
    frame->state = 1;
    Value outcome = keywords_evaluate(vm, pairs, result);
    if (must_return(outcome)) return outcome;
    if (pairs->count == 0)
        return vm_raise(vm, "find needs a slot and its value, as in find(email := address)");
    outcome = find_at_once(vm, class, pairs);
    if (outcome != VALUE_ABSENT) return outcome;

    frame->state = 2;
    Tuple *run = run_new(vm, class, GOAL_FIRST);
    tuple_set_int(vm, run, RUN_LIMIT, 1);
    bool is_sound = true;
    for (size_t at = 0; is_sound && at < pairs->count; at += 2)
        is_sound =
            program_add_condition(vm, run, tuple_name(vm, pairs, at), OP_EQUAL, tuple_at(vm, pairs, at + 1));
    return run_start(vm, run, is_sound);
}

static const Native find_native = {
    .name = "find", .states = {"start", "argument", "query"}, .operands = 2, .step = find_step};

static Value find(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    return class ? vm_start(vm, &find_native, (Value[]){cell_value(class), cell_value(tuple_new(vm, 0))}, 2)
                 : VALUE_RAISED;
}

#define PETS                                                                                                 \
    "Class define(\"Cat\", slot(\"age\"); index(\"age\")); Cat instances foreach(delete); "                  \
    "list(5, 2, 9) foreach(n, Cat make(age := n)); "

#define WHERE_ROW                                                                                            \
    {                                                                                                        \
        .name = "where", .run = where, .params = "~conditions...",                                           \
        .help = "A Query for the instances for which the expression holds. In it, a slot's name means the "  \
                "row's.",                                                                                    \
        .example = PETS "Cat where(age > 3) where(age < 7) count", .answer = "1"                             \
    }

#define ORDER_BY_ROW                                                                                         \
    {                                                                                                        \
        .name = "orderBy", .run = order_by, .params = "~keys...",                                            \
        .help =                                                                                              \
            "A Query in the order of these slots or expressions, with nil and unbound last and ties by id. " \
            "`descending(key)` reverses one key.",                                                           \
        .example = PETS "Cat orderBy(age) orderBy(-age) map(age)", .answer = "list(9, 5, 2)"                 \
    }

#define SEARCH_ROW                                                                                           \
    {                                                                                                        \
        .name = "search", .run = search, .params = "words: text",                                            \
        .help =                                                                                              \
            "A Query for the rows that have all these words in their textIndex, the most relevant first. "   \
            "Quotes make a phrase, and a final * a prefix.",                                                 \
        .example =                                                                                           \
            "Class define(\"Memo\", slot(\"text\"); textIndex(\"text\")); Memo instances foreach(delete); "  \
            "Memo make(text := \"Refunds requested\"); Memo search(\"refund req*\") count",                  \
        .answer = "1"                                                                                        \
    }

static const Primitive class_rows[] = {
    {.name = "instances",
     .run = instances,
     .params = "",
     .help = "A Query for all the instances of the class and its subclasses.",
     .example = PETS "Cat instances count",
     .answer = "3"},
    {.name = "find",
     .run = find,
     .params = "~slots...",
     .help =
         "The first instance whose slots have these values, given as `slot := value` pairs or a Map; or nil.",
     .example = PETS "Cat find(age := 9) age",
     .answer = "9"},
    WHERE_ROW,
    ORDER_BY_ROW,
    SEARCH_ROW,
};

#define ON_ROWS(method, use, result)                                                                         \
    {                                                                                                        \
        .name = #method, .source = "method(call relayStopStatus(self sendToRows(call, self rowsToVisit)))",  \
        .params = "~index?, row?, body?",                                                                    \
        .help = "As a List's. A lone expression is sent to each row, and in its arguments too the names of " \
                "slots and methods are the row's.",                                                          \
        .example = PETS use, .answer = (result)                                                              \
    }

static const Primitive query_rows[] = {
    WHERE_ROW,
    ORDER_BY_ROW,
    SEARCH_ROW,
    {.name = "descending",
     .run = descending,
     .params = "",
     .help = "After orderBy: the greatest first. Nil and unbound are still last, and ties still by id.",
     .example = PETS "Cat orderBy(age) descending first age",
     .answer = "9"},
    {.name = "limit",
     .run = limit,
     .params = "most: number",
     .help = "A Query for only the first so many rows.",
     .example = PETS "Cat orderBy(age) limit(2) map(age)",
     .answer = "list(2, 5)"},
    {.name = "offset",
     .run = offset,
     .params = "skipped: number",
     .help = "A Query without the first so many rows. It comes before a limit.",
     .example = PETS "Cat orderBy(age) offset(1) limit(1) map(age)",
     .answer = "list(5)"},
    {.name = "asList",
     .run = query_as_list,
     .params = "",
     .help = "The rows, by id unless an order was asked for.",
     .example = PETS "Cat instances asList map(age)",
     .answer = "list(5, 2, 9)"},
    {.name = "first",
     .run = query_first,
     .params = "",
     .help = "The first row, or nil.",
     .example = PETS "Cat where(age > 10) first",
     .answer = "nil"},
    {.name = "count",
     .run = query_count,
     .params = "",
     .help = "How many rows there are.",
     .example = PETS "Cat where(age > 3) count",
     .answer = "2"},
    {.name = "size",
     .run = query_count,
     .params = "",
     .help = "The same as count.",
     .example = PETS "Cat instances size",
     .answer = "3"},
    {.name = "isEmpty",
     .source = "method(self first == nil)",
     .params = "",
     .help = "Whether there is no row.",
     .example = PETS "Cat where(age > 10) isEmpty",
     .answer = "true"},
    {.name = "explain",
     .run = query_explain,
     .params = "",
     .help = "Runs the query, and gives a Map: the `index` that it used or nil, how many rows it `examined` "
             "and how many "
             "`rows` it found, how many `filters` look at rows, whether it `sorts`, whether a `scan` read "
             "\"records\" or "
             "\"objects\", and the plans of the references that it went `through`.",
     .example = PETS "Cat where(age > 3) explain at(\"index\")",
     .answer = "\"age\""},
    {.name = "sum",
     .run = query_sum,
     .params = "~term",
     .help = "The total of a slot or expression over the rows, leaving out nil and unbound.",
     .example = PETS "Cat instances sum(age)",
     .answer = "16"},
    {.name = "min",
     .run = query_min,
     .params = "~term",
     .help = "The least value of a slot or expression, or nil if there is none.",
     .example = PETS "Cat instances min(age)",
     .answer = "2"},
    {.name = "max",
     .run = query_max,
     .params = "~term",
     .help = "The greatest value of a slot or expression, or nil if there is none.",
     .example = PETS "Cat instances max(age * 12)",
     .answer = "108"},
    {.name = "average",
     .run = query_average,
     .params = "~term",
     .help = "The mean of a slot or expression, leaving out nil and unbound; nil if there is no value.",
     .example = PETS "Cat where(age > 3) average(age)",
     .answer = "7"},
    {.name = "summarize",
     .run = query_summarize,
     .params = "~parts...",
     .help = "A List with a Map for each group of rows, in the order of the keys in `by(...)`. The other "
             "parts name a `count`, `sum`, `min`, `max` or `average`.",
     .example =
         PETS "Cat instances summarize(by(odd := age % 2), n := count, years := sum(age)) map(at(\"years\"))",
     .answer = "list(2, 14)"},
    {.name = "groupBy",
     .run = query_group_by,
     .params = "~term",
     .help = "A SortedMap from each value of a slot or expression to the List of its rows.",
     .example = PETS "Cat instances groupBy(age % 2) at(1) size",
     .answer = "2"},
    {.name = "foreach",
     .source = "method(call relayStopStatus(self sendToRows(call, self rowsToVisit)))",
     .params = "~index?, row?, body?",
     .help = "As a List's, over the rows that there were when it began.",
     .example = PETS "n := 0; Cat instances foreach(cat, n = n + cat age); n",
     .answer = "16"},
    ON_ROWS(map, "Cat instances map(age * age)", "list(25, 4, 81)"),
    ON_ROWS(select, "Cat instances select(age isOdd) size", "2"),
    ON_ROWS(detect, "Cat instances detect(age isEven) age", "2"),
    {.name = "sendToRows",
     .run = send_to_rows,
     .params = "call: call, rows",
     .help = "Behind foreach, map, select and detect: sends the call's message to the rows. For the last "
             "three, the rows' names are in scope.",
     .example = PETS
     "Object clone do(map := method(Cat instances sendToRows(call, Cat instances asList))) map(1 + age)",
     .answer = "list(6, 3, 10)"},
    {.name = "rowsToVisit",
     .run = query_rows_to_visit,
     .params = "",
     .help = "For sendToRows: the rows as a List or, if there are very many, in a packed form.",
     .example = PETS "Cat instances rowsToVisit size",
     .answer = "3"},
    {.name = "visitRows",
     .run = row_set_visit,
     .params = EACH_PARAMS,
     .help = "Behind sendToRows: the loop over rows in the packed form.",
     .example = PETS "try(Cat instances visitRows(age)) error containsSeq(\"no rows here\")",
     .answer = "true"},
    {.name = "relayToRow",
     .run = row_relay_run,
     .params = "~arguments...",
     .help =
         "Stands for a name of the row inside a query's expression, and passes the message on to the row.",
     .example = PETS "Cat instances map(1 + age)",
     .answer = "list(6, 3, 10)"},
};

#define SUMMARIZE_ROW(rows, collection)                                                                      \
    {                                                                                                        \
        .name = "summarize", .run = collection_summarize, .params = "~parts...",                             \
        .help = "As a Query's, with its " rows                                                               \
                " as the rows. A row's names are its slots or, for a Map, its keys.",                        \
        .example = collection " summarize(by(size), n := count) map(at(\"n\"))", .answer = "list(2, 1)"      \
    }

static const Primitive list_rows[] = {SUMMARIZE_ROW("items", "list(\"a\", \"bc\", \"d\")")};
static const Primitive map_rows[] = {
    SUMMARIZE_ROW("values", "Map with(\"x\", \"a\", \"y\", \"bc\", \"z\", \"d\")")};

static const PrimitiveTable tables[] = {PRIMITIVE_TABLE(CLASS, NULL, class_rows),
                                        PRIMITIVE_TABLE(QUERY, NULL, query_rows),
                                        PRIMITIVE_TABLE(LIST, "list", list_rows),
                                        PRIMITIVE_TABLE(MAP, "map", map_rows),
                                        {0}};
static const Native *const natives[] = {&query_native,   &find_native,   &row_set_native,
                                        &inverse_native, &select_native, NULL};

const Library queries_library = {.tables = tables, .natives = natives};
