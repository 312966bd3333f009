/* What the files of core/query share. All state is held in tuples, since a frame may be paused anywhere.
 * A row is an instance that a query reads, and a run is one execution of a query. */
#ifndef CORE_QUERY_PARTS_H
#define CORE_QUERY_PARTS_H

#include "core/class/index.h"
#include "core/eval/block.h"
#include "core/query/query.h"

/* A Query can be stored, so these field numbers must not change. */
enum {
    QUERY_CLASS,
    QUERY_FILTERS, /* expressions, all of which must hold */
    QUERY_ORDER,   /* expressions */
    QUERY_DESCENDING,
    QUERY_LIMIT,
    QUERY_OFFSET,
    QUERY_SEARCH,
    QUERY_FIELDS
};

enum { EXPRESSION_MESSAGE, EXPRESSION_CONTEXT, EXPRESSION_FIELDS };

typedef enum {
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_IN,
    OP_PREFIX,
    OP_ANY_CASE,
    OP_CONTAINS,
    OP_SLOT,       /* the value of its one slot */
    OP_EXPRESSION, /* the value of its message, for each row */
    OP_CONSTANT,   /* the value of its message, which is the same for every row */
    OP_RAISE,    /* evaluating its operand raised: NODE_OPERAND is the exception, for a row that gets here */
    OP_JUDGE,    /* a part of a rule that needs Io code: see rule_tests.h */
    OP_MENTIONS, /* a comparison; it comes last because suspended queries store these numbers */
} Operator;

static inline bool operator_orders(Operator op) {
    return op >= OP_LESS && op <= OP_AT_LEAST;
}

static inline bool operator_compares(Operator op) {
    return op < OP_SLOT || op == OP_MENTIONS;
}

/* A node is a test, or a term: a value to order by or to return. A comparison has one slot and an operand, or
 * two slots. In place of its one slot a node may have a path, as in `invoice org`. A method of the class that
 * is named with no arguments counts as a slot. */
enum {
    NODE_OPERATOR,
    NODE_MESSAGE, /* the operand's expression, until it has been evaluated */
    NODE_CONTEXT,
    NODE_OPERAND,
    NODE_FLAGS,
    NODE_YES, /* the test to go on with, or one of the verdicts */
    NODE_NO,
    NODE_OTHER_KIND, /* while in doubt: a value of the slot that is not of the operand's kind */
    NODE_ROWS_SEEN,  /* while in doubt: how many rows the test has seen */
    NODE_FORMULA,    /* nil, or how to work it out on a record (formula.h) */
    NODE_TARGETS,    /* of a path: nil, then a Map of its targets by their keys, or false for too many */
    NODE_INNER_PLAN, /* and what `explain` says of that run */
    NODE_AGGREGATE,  /* of a term of a summary */
    NODE_NAME,       /* and its key in the result, if it was given one */
    NODE_SLOTS       /* the names of the row's slots that it needs follow */
};

enum {
    NODE_NEGATED = 1 << 0,
    NODE_REQUIRED = 1 << 1, /* every row that is chosen must pass it */
    NODE_COVERED = 1 << 2,  /* the index range guarantees it */
    NODE_REACHED = 1 << 3,  /* the constant tests before it do not rule it out */
    NODE_EARLY = 1 << 4,    /* an index could serve it, so it is tried before the others even if none does */
    NODE_IN_DOUBT = 1 << 5, /* a range, for which no value of the operand's kind has turned up yet */
    NODE_NOTES_NILS = 1 << 6,    /* the scan for such a value uses and extends the slot's run of nils */
    NODE_DECIDES = 1 << 7,       /* from this test on, formulas alone can reject or take in some row */
    NODE_IS_PATH = 1 << 8,       /* each of its slots is read in the instance that the one before refers to */
    NODE_IS_STORED = 1 << 9,     /* it compares a stored slot, or a path of them, with a value */
    NODE_DESCENDS = 1 << 10,     /* a key with a direction of its own */
    NODE_IS_REQUESTED = 1 << 11, /* a client wrote it, and not Io code */
    NODE_IS_RULE = 1 << 12,      /* it comes from a rule, and so sees every instance */
    NODE_HAS_FLOAT = 1 << 16,    /* its operand is one, or is a List with one */
    NODE_HAS_DECIMAL = 1 << 17,  /* likewise */
    NODE_MAY_MIX = 1 << 18,      /* an index has held the other of the two, so the test must see the rows */
    NODE_HAS_MIXED = 1 << 19,    /* it has compared a Decimal with a float, so the query raises */
};
enum { VERDICT_ACCEPT = -1, VERDICT_REJECT = -2 };

typedef enum {
    GOAL_LIST,
    GOAL_VISIT, /* the same or, for many rows, a row set */
    GOAL_FIRST,
    GOAL_COUNT,
    GOAL_EXPLAIN,
    GOAL_PAGE, /* these four give the run itself: here for its RUN_ROWS and RUN_NEXT, */
    GOAL_ROWS, /* here for its RUN_ROWS, */
    GOAL_PLAN, /* and for these two see sieve.h */
    GOAL_SIFT,
    GOAL_SUM,
    GOAL_MIN,
    GOAL_MAX,
    GOAL_AVERAGE,
    GOAL_GROUP,
    GOAL_SUMMARY
} Goal;

typedef enum {
    AGGREGATE_KEY,
    AGGREGATE_SUM,
    AGGREGATE_AVERAGE,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
    AGGREGATE_COUNT
} Aggregate;

enum { MOST_IN_BATCH = 256, MOST_SCANNED_AT_ONCE = 2048, MOST_MERGED = 4096 };

typedef enum {
    READ_FORWARD,  /* a range in the order of its keys */
    READ_GROUPED,  /* a range, with some columns from the greatest value down: see groups.c */
    READ_GATHERED, /* all the ranges, merged into the order of ids */
    READ_MERGED,   /* all the ranges, merged into the order of their next columns: see merge.c */
    READ_GIVEN,    /* RUN_GIVEN, in its order */
    READ_MATCHES,  /* those of RUN_SEARCH */
} Reading;

enum { BRANCH_COLUMNS, BRANCH_RANGES, BRANCH_PREFIXES, BRANCH_FIELDS };

/* One run of a query. */
enum {
    RUN_CLASS,  /* nil if RUN_ITEMS has the rows */
    RUN_ITEMS,  /* the List or Map to summarize */
    RUN_GIVEN,  /* nil, or the instances to choose from, in place of all of the class's */
    RUN_SEARCH, /* nil, or the state of a search: see search.c */
    RUN_GOAL,
    RUN_IS_INNER,      /* whether it finds the targets of another run's path */
    RUN_IS_REQUEST,    /* whether it is the `query` request, whose mistakes are `bad_request` */
    RUN_IS_RESTRICTED, /* whether rules hide some instances of its class from the caller */
    RUN_RULES,         /* nil, or those rules, prepared (rule_tests.c) */
    RUN_PREPARES_RULE, /* whether it only gives a rule's tests their operands */
    RUN_TESTS,         /* the program, which starts at its last test */
    RUN_EARLY_TESTS,   /* nil, or those of a long program that have NODE_EARLY */
    RUN_ORDER,
    RUN_DESCENDING,
    RUN_TERMS,    /* to work out for each row that is chosen */
    RUN_HAS_KEYS, /* whether some of those are keys of a summary */
    RUN_LIMIT,
    RUN_OFFSET,
    RUN_AFTER,       /* the sort key of the last row of the page before */
    RUN_EXPLANATION, /* true if one is wanted, and in the end that Map */
    /* Planning. */
    RUN_CONJUNCTION, /* the required tests that an index could serve */
    RUN_UPDATED,     /* the layouts whose instances it has had updated */
    RUN_AWAITED,     /* the path test whose inner run is under way */
    RUN_UNASKED,     /* nil, or the further path tests whose targets the chosen plan needs */
    RUN_IS_WARY,     /* whether it has abandoned a plan */
    RUN_EXAMINED,    /* rows that such a plan and the inner runs examined, and in the end all */
    /* The plan. plan_abandon clears the fields from here to RUN_ROWS_READ. */
    RUN_COLUMNS,    /* of the index; nil for the extents */
    RUN_EQUALITIES, /* how many of the index's columns have one value in each range */
    RUN_PREFIXES,   /* for each range, those values as a key */
    RUN_RANGES,     /* from, to, from, to... */
    RUN_BRANCHES,   /* for a union: BRANCH_FIELDS for each further index */
    RUN_READING,
    RUN_ORDERED_COLUMNS, /* these three are an Ordering (plan.h) */
    RUN_FALLING,
    RUN_NEGATED,
    RUN_PATIENCE, /* nil, or how many rows to read before another plan would be better */
    RUN_SORTS,    /* whether the rows must be sorted, since they are read in another order */
    /* The scan. */
    RUN_SCANS,        /* whether rows are read in their records; nil until that is settled */
    RUN_SCAN_COLUMNS, /* the names of the slots that the formulas read */
    RUN_SCAN_CELLS,   /* keeps their constants from the collector */
    RUN_SCAN_LAYOUTS, /* older versions whose instances need no update to be read */
    /* The source. */
    RUN_LAST, /* the key of the last row that was read */
    RUN_GROUP,
    RUN_PROBED,
    RUN_BATCH,
    RUN_BATCH_IS_COVERED,
    RUN_EXHAUSTED,
    RUN_ROWS_READ,
    /* The row at hand. */
    RUN_ROW,      /* the row for which Io code is running */
    RUN_NIL_STOP, /* the exception that ends such code when it cannot go on with a nil slot */
    RUN_VALUES,   /* of the slots that the node at hand needs */
    RUN_TERM_VALUES,
    /* The outcome. */
    RUN_ROWS,
    RUN_SKIPPED, /* the chosen rows that RUN_OFFSET has taken away so far */
    RUN_SORTED,
    RUN_RANKED, /* how many of RUN_GIVEN have been offered to it */
    RUN_NEXT,
    RUN_RESULT,
    RUN_FIELDS
};

/* A page looks one row further, to know whether it is the last. */
static inline size_t run_rows_needed(const Tuple *run) {
    if (!tuple_has(run, RUN_LIMIT)) return SIZE_MAX;
    return (size_t)tuple_int(run, RUN_OFFSET) + (size_t)tuple_int(run, RUN_LIMIT) +
           (tuple_int(run, RUN_GOAL) == GOAL_PAGE);
}

/* Whether each row goes into the outcome as it is chosen, so that no list of the rows is kept. */
static inline bool run_folds(const Tuple *run) {
    return tuple_int(run, RUN_GOAL) >= GOAL_SUM && !tuple_has(run, RUN_SORTS) && !tuple_has(run, RUN_OFFSET);
}

static inline bool run_only_counts(const Tuple *run) {
    return tuple_int(run, RUN_GOAL) == GOAL_COUNT || tuple_int(run, RUN_GOAL) == GOAL_EXPLAIN;
}

/* Whether neither an index nor a limit spares the run any instance. */
static inline bool run_reads_every_row(const Tuple *run) {
    return !tuple_has(run, RUN_COLUMNS) && !tuple_has(run, RUN_GIVEN) &&
           (!tuple_has(run, RUN_LIMIT) || tuple_has(run, RUN_SORTS));
}

static inline Operator node_operator(const Tuple *node) {
    return (Operator)tuple_int(node, NODE_OPERATOR);
}

static inline size_t node_slot_count(const Tuple *node) {
    return tuple_count(node) > NODE_SLOTS ? node->count - NODE_SLOTS : 0;
}

static inline bool node_is(const Tuple *node, int64_t flag) {
    return tuple_int(node, NODE_FLAGS) & flag;
}

static inline void node_mark(Vm *vm, Tuple *node, int64_t flag, bool is_set) {
    int64_t flags = tuple_int(node, NODE_FLAGS);
    tuple_set_int(vm, node, NODE_FLAGS, is_set ? flags | flag : flags & ~flag);
}

/* Whether the node compares one slot of the row with another. */
static inline bool node_has_two_slots(const Tuple *node) {
    return node_slot_count(node) > 1 && !node_is(node, NODE_IS_PATH);
}

static inline bool term_descends(const Tuple *run, const Tuple *term) {
    return node_is(term, NODE_DESCENDS) != tuple_has(run, RUN_DESCENDING);
}

static inline void key_from(KeyBuilder *key, Vm *vm, Bytes start) {
    key_init(key, vm);
    key_add_raw(key, start);
}

static inline Value key_value(KeyBuilder *key) {
    return text_new_binary(key->vm, key_bytes(key));
}

/* Of a tuple like RUN_RANGES. */
static inline MapRange range_in(Vm *vm, const Tuple *ranges, size_t index) {
    return (MapRange){tuple_bytes(vm, ranges, 2 * index), tuple_bytes(vm, ranges, 2 * index + 1), false};
}

/* A test or term with no value, VALUE_ABSENT, is false. */
static inline bool test_passes(const Tuple *test, Value value) {
    return (value != VALUE_ABSENT && value_is_true(value)) != node_is(test, NODE_NEGATED);
}

/* The messages of a chain from `first` up to but not including `end`. */
typedef struct {
    Message *first, *end;
} Span;

/* names.c */

/* Whether the class declares a slot of this name, or it or a superclass has such a method. A NULL class
 * stands for the items of a collection, which may have any name. */
bool class_has_name(Vm *vm, const Class *class, Symbol *name);
/* Appends the names by which the span refers to the row, and gives how many. `names` may be NULL. */
size_t span_row_names(Vm *vm, const Class *class, Span span, Tuple *names);
/* Cuts ends of lines off the span, and gives its last message; NULL if it has none, or several statements. */
Message *span_trim(Vm *vm, Span *span);
/* Cuts ends of lines, and parentheses around all of it, off the span. Gives its last message; NULL if it has
 * none, or several statements. */
Message *span_unwrap(Vm *vm, Span *span);
/* The slot that the message assigns to, if it is `name = value` or `name := value`. */
Symbol *message_assigned_name(Vm *vm, const Message *message);
/* Whether the name is a local variable of the context, or of a scope around it. */
bool name_is_variable(Vm *vm, Symbol *name, Value context);
/* These raise and give false if the code names a slot or method of the row that is also a variable of its
 * context, or compares a part of the row with itself. */
MUST_USE bool names_are_clear(Vm *vm, const Class *class, Message *code, Value context);
MUST_USE bool comparisons_are_clear(Vm *vm, const Class *class, Message *code);
/* Raises and gives false if a test or key has a question that is meant for the row but would go to the
 * caller, as `?age` and `isKindOf(Refund)` would. Items have no class, so for them it checks `only` that
 * name. */
MUST_USE bool subjects_are_clear(Vm *vm, const Class *class, Message *code, Value context,
                                 const Symbol *only);
/* A row's scope holds row_relay under each name that must be sent on to the row. row_relay_run is its
 * primitive. */
Value row_relay(Vm *vm);
Value row_relay_run(Vm *vm, Value self, const Value *args, size_t count);
/* Sends `map`, `select` or `detect` as rows_send does, with the rows' names in scope. Returns as a primitive
 * does. */
Value rows_perform(Vm *vm, const Class *class, Message *message, Value rows, Object *sender);

/* program.c. What gives false or NULL has raised. */

Tuple *node_new(Vm *vm, Operator op);
/* The span as a chain that can be evaluated. A copy shares the arguments. */
Value span_message(Vm *vm, Span span);
/* The operator that a message stands for, with the slot as its receiver; OP_EXPRESSION if none. */
Operator message_operator(const Message *message);
/* These two add tests that run before those already there. */
MUST_USE bool program_add_filter(Vm *vm, Tuple *run, const Tuple *expression);
MUST_USE bool program_add_condition(Vm *vm, Tuple *run, Symbol *slot, Operator op, Value operand);
/* As program_add_condition, for a Condition of query.h. */
MUST_USE bool program_add_tree(Vm *vm, Tuple *run, const Tuple *condition);
/* False, having raised, unless the class declares the slot. */
MUST_USE bool class_declares(Vm *vm, const Class *class, const Symbol *slot);
/* The same for a slot that the `query` request names, which a rule may also forbid. */
MUST_USE bool request_may_name(Vm *vm, const Class *class, const Symbol *slot);
/* Gives the test at `*at` the value of its message. A Map becomes several tests, and `*at` the first. */
MUST_USE bool program_set_operand(Vm *vm, Tuple *run, size_t *at, Value operand);
Tuple *term_of_slot(Vm *vm, const Class *class, Symbol *slot);
Tuple *term_of_path(Vm *vm, const Class *class, const Tuple *names);
/* A key to order by, which may be written `descending(key)`. */
Tuple *order_of_code(Vm *vm, const Class *class, Message *code, Value context);
Tuple *term_of_code(Vm *vm, const Class *class, Message *code, Value context);
/* Raises for a key that has this value for every row. */
Value refuse_constant_key(Vm *vm, Value value);
/* Gives a constant term its value. Text names a slot. */
MUST_USE bool term_set_constant(Vm *vm, const Class *class, Tuple *term, Value value, bool is_order);

/* alternatives.c */

/* A Condition that holds when this `any` does, with fewer parts if it can. */
Tuple *alternatives_join(Vm *vm, const Tuple *any);

/* compare.c */

/* Whether the two values can be equal or ordered: numbers are one kind, and so are text and bytes. */
bool values_are_one_kind(Value left, Value right);
/* Whether an index finds every equal value under this value's key, or under that key's counterpart (index.h).
 */
bool value_is_keyed(Value value);
/* The proto that `ofType` or `references` gave, or VALUE_ABSENT. */
Value slot_declared_type(Vm *vm, const Class *class, const Symbol *slot);
/* False, having raised, if the slot has a declared type and `operand` is not of that type. */
MUST_USE bool operand_fits_type(Vm *vm, const Class *class, Symbol *slot, Value operand);
/* As operand_fits_type, for a comparison of two slots. A range between slots that lack a type is put in
 * doubt. */
MUST_USE bool slot_types_agree(Vm *vm, const Class *class, Tuple *test);
/* False, having raised, if the operand does not suit the operator or the slot. */
MUST_USE bool comparison_set_operand(Vm *vm, const Class *class, Tuple *test, Value operand);
/* Has a test of OP_ANY_CASE take any of these texts. Its operand becomes a Map of them. */
void comparison_set_spellings(Vm *vm, Tuple *test, List *texts);
/* The NODE_OPERAND of a test with `in`. */
Value comparison_members(Vm *vm, List *list);
/* Whether a slot of this type may be compared with the operand. All numbers are one kind, but a Decimal and a
 * float do not mix. */
bool type_compares_with(Vm *vm, Value type, Value operand);
/* Whether the slot is declared `ofType(Decimal)`. */
bool slot_is_decimal(Vm *vm, const Class *class, const Symbol *slot);
/* Whether the value is a float and the index's column has held a Decimal, or the other way round. */
bool column_may_mix(const Tuple *index, size_t column, Value value);
/* Whether comparison_holds can decide for this value. If not, the value must be sent `contains`. */
bool comparison_can_tell(const Tuple *test, Value value);
/* Leaves NODE_NEGATED to the caller. VALUE_ABSENT is nil. Notes the kind of `value` if it is in doubt. */
bool comparison_holds(Vm *vm, Tuple *test, Value value, Value operand);

/* kinds.c */

/* Call this once the rows are chosen. It settles the tests in doubt that need no scan, and gives true if any
 * are left. */
bool kinds_need_scan(Vm *vm, Tuple *run, bool chose_rows);
/* Gives the id after which the scan must start. */
Oid kinds_start_scan(Vm *vm, const Tuple *run);
/* Records that the scan has covered every row up to this id. */
void kinds_note_progress(Vm *vm, const Tuple *run, Oid last);
/* Whether a scan that has found only nil in many rows should go on. */
bool kinds_scan_is_affordable(Vm *vm, const Tuple *run);
typedef enum { DOUBT_NONE, DOUBT_ONLY_NILS, DOUBT_OTHER_KINDS } Doubt;
/* DOUBT_OTHER_KINDS if any test in doubt has seen a value of another kind, and DOUBT_NONE if no test is in
 * doubt. */
Doubt kinds_doubt(Vm *vm, const Tuple *run);
/* After the scan. False, having raised, if a range has met values, but none of its operand's kind. */
MUST_USE bool kinds_agree(Vm *vm, const Tuple *run);

/* plan.c */

/* What must be done before a plan can be followed. Both are NULL if nothing. */
typedef struct {
    Tuple *outdated; /* layouts whose instances must be updated */
    Tuple *path;     /* a test whose targets must be found */
} Prerequisite;

/* Chooses how to read the rows, once the tests have their operands. If there is a prerequisite, meet it and
 * call this again. */
Prerequisite plan_choose(Vm *vm, Tuple *run);
/* Forgets the plan and all that was found by it. The next plan will not count on stopping early. */
void plan_abandon(Vm *vm, Tuple *run);

/* access.c */

bool index_is_built_throughout(Vm *vm, const Class *class, const Tuple *columns);
/* The instances of the run's family. No watch hears of the count, since the answer does not depend on it. */
double family_size(Vm *vm, const Tuple *run);

/* order.c */

/* Adds a value to a sort key, which ends with the row's id. */
void sort_key_add(KeyBuilder *key, Value value, bool descending);
/* Adds the rest of an index's key so that it sorts as it is read. The masks are those of an Ordering
 * (plan.h). */
void sort_key_add_columns(KeyBuilder *key, Bytes columns, unsigned falling, unsigned negated);
/* The size of the first value in a key of an index; 0 if the bytes are no such value. */
size_t column_size(Vm *vm, Bytes key);

/* explain.c */

/* The Map that `explain` gives, once the rows are chosen. */
Value plan_describe(Vm *vm, Tuple *run, size_t chosen, size_t examined);

/* path.c */

/* The class whose instances the slot refers to, if all of the family declare the same; else NULL. */
Class *slot_target(Vm *vm, const Class *class, const Symbol *slot);
/* Whether the instances of the class, and of every subclass, keep the slot in themselves. */
bool slot_is_stored_throughout(Vm *vm, const Class *class, const Symbol *slot);
/* The class that declares the node's last slot; NULL if a slot on the way has no target. */
const Class *path_last_class(Vm *vm, const Class *class, const Tuple *node);
/* The node's slots, as in "invoice org". Valid until the evaluator's next step. */
const char *path_label(Vm *vm, const Tuple *node);
/* Sets NODE_IS_STORED and NODE_EARLY of a comparison with a value. */
void test_note_storage(Vm *vm, const Tuple *run, Tuple *test);
/* The instance that `value`, found in `slot`, refers to, brought up to date. Nil if there is none that the
 * caller can see. Returns as a primitive does: after VALUE_PENDING, ask again. */
Value row_follow(Vm *vm, Value value, const Symbol *slot);
/* Starts the inner run of the test, and returns as a primitive does. Pass its result to path_take_targets. */
Value path_find_targets(Vm *vm, Tuple *run, Tuple *test);
/* With a NULL `inner`, each row is tested along its path. */
void path_take_targets(Vm *vm, Tuple *run, const Tuple *inner);

/* groups.c */

/* How the keys start that come last in a falling column: nil, and for a negated key NaN before it. */
Bytes group_tail_mark(bool is_negated);
/* The size of the group's key at the start of an entry's key, both without the prefix. */
size_t group_size(Vm *vm, const Tuple *run, Bytes columns);
/* Moves `group` on to the next group in a range of an index's `maps`, or from no bytes to the first. All keys
 * of the range start with `prefix`. False after the last. */
bool group_find_next(Vm *vm, const Tuple *run, const Tuple *maps, MapRange range, Bytes prefix,
                     KeyBuilder *group);
/* Moves RUN_GROUP on to the next group of the index's `maps`. False after the last. */
bool group_advance(Vm *vm, Tuple *run, const Tuple *maps);
/* The group at hand has been read. Where only an index's last column falls, this adds to the batch, up to
 * `most`, the next groups that have one row each. That is one walk backward in place of two searches for each
 * row. */
void group_take_singles(Vm *vm, Tuple *run, const Tuple *maps, size_t most);

/* merge.c */

/* How many ranges of how many classes the run merges. */
size_t merge_width(Vm *vm, const Tuple *run);
/* Adds to RUN_BATCH, until it has `most`, the rows after RUN_LAST. */
void merge_read(Vm *vm, Tuple *run, size_t most);

/* source.c */

/* What RUN_LAST starts with. A merge keeps that key without the prefix of its range. */
Bytes source_key_prefix(Vm *vm, const Tuple *run);
/* Refills RUN_BATCH with rows, not resolved, of which about `wanted` are needed. False if there are no more.
 */
bool source_next_batch(Vm *vm, Tuple *run, size_t wanted);
/* The same for one row of which only the existence matters. A watch then depends on that row's key, and not
 * on the gap before it. */
bool source_next_witness(Vm *vm, Tuple *run);
/* Passes up to `most` rows without reading them, and gives how many. 0 if the source cannot do that. */
size_t source_skip(Vm *vm, Tuple *run, size_t most);
/* Reads on only while the rows tie with the last one in the RUN_ORDERED_COLUMNS. */
void source_end_with_ties(Vm *vm, Tuple *run);
MapRange ranges_intersect(MapRange left, MapRange right);
/* The part of the range whose keys start with `prefix`. The result may lie in `end`. */
MapRange range_within(Vm *vm, MapRange range, Bytes prefix, KeyBuilder *end);
static inline bool range_is_empty(MapRange range) {
    return range.to.size > 0 && bytes_compare(range.from, range.to) >= 0;
}
/* Tells a watch that the answer depends on these keys of each Map. */
void maps_observe(Vm *vm, const Tuple *maps, KeySpan span);
/* From now on the batches are all the instances whose ids are above `after`. */
void source_rewind_to_extents(Vm *vm, Tuple *run, Oid after);
/* Some row, not resolved, in this range of the family's indexes on `columns`; or VALUE_ABSENT. */
Value source_any_row(Vm *vm, const Tuple *run, const Tuple *columns, MapRange range);
/* The same for the keys that go on from `prefix` with a value of a kind from `least` to `greatest`. */
Value source_any_of_kinds(Vm *vm, const Tuple *run, const Tuple *columns, Bytes prefix, KeyKind least,
                          KeyKind greatest);
/* What that column of the family's indexes has held: see column_contents. */
unsigned source_contents(Vm *vm, const Tuple *run, const Tuple *columns, size_t column);
size_t source_family_count(Vm *vm, const Tuple *run);

/* search.c. The first two give false, having raised, if the class has no text index. */

MUST_USE bool search_is_possible(Vm *vm, const Class *class);
/* False, with a fault, if the `query` request would search a slot that is hidden from its caller. */
MUST_USE bool search_allows_request(Vm *vm, const Class *class);
/* Has the run choose among the rows that match the text, which is any Sequence. */
MUST_USE bool search_add(Vm *vm, Tuple *run, Value text);
Bytes search_text(Vm *vm, const Tuple *run);
/* Adds matches to RUN_BATCH until it has `most`: the best first, unless the order is another or none. */
void search_read(Vm *vm, Tuple *run, size_t most);
/* Adds what comes before the id in the sort key of a ranked row that has been read. */
void search_add_place(KeyBuilder *key, const Tuple *run, Value row);
/* For `explain`: nil if the search had to scan. */
Value search_index_name(Vm *vm, const Tuple *run);

/* scan.c */

/* Whether the rows that are read from now on should go through formulas. The first yes or no is final, but a
 * run that uses an index starts with neither, and says no until it has read many rows. */
bool scan_is_possible(Vm *vm, Tuple *run);

/* inverse.c */

typedef struct {
    size_t count;
    Value held[MOST_IN_BATCH];
} FewRows;

/* The index of the reference `slot`, if it alone tells which rows the caller's query would give. NULL for
 * subclasses or rules, and during a migration. */
const Tuple *inverse_index(Vm *vm, const Class *class, const Symbol *slot);
/* Finds in that index, by id, the first `limit` instances that refer to `owner`, without the cost of a run.
 * False if they are too many. */
bool inverse_find_few(Vm *vm, const Tuple *index, Value owner, size_t limit, FewRows *rows);

enum { MOST_PREFETCHED_OWNERS = 32 };
/* Makes the cache misses of inverse_find_few for these owners overlap. */
void inverse_prefetch(Vm *vm, const Tuple *index, const Oid *owners, size_t count);

extern const Native inverse_native;

/* items.c */

/* A term for the items of a collection. NULL, having raised. */
Tuple *items_term(Vm *vm, Message *code, Value context);
bool item_has_name(Vm *vm, Value item, Symbol *name);
/* Where a name that the scope relays must go: to the item, or nowhere (VALUE_ABSENT) as the name is nil.
 * VALUE_PENDING if the scope is not that of an item. */
Value item_relay_target(Vm *vm, Locals *scope, Symbol *name);

/* row_set.c */

/* Once there are many, moves the RUN_ROWS of a run with GOAL_VISIT into a row set in RUN_RESULT. */
void row_set_absorb(Vm *vm, Tuple *run);
/* Sends a loop's message to a List or a row set. Returns as a primitive does. */
Value rows_send(Vm *vm, Message *message, Value rows, Object *sender);
/* The primitive that runs such a loop over a row set. */
Value row_set_visit(Vm *vm, Value self, const Value *args, size_t count);
extern const Native row_set_native;

/* summary.c */

/* Makes RUN_TERMS of the arguments of the running `summarize`. False if it raised. */
MUST_USE bool summary_read_arguments(Vm *vm, Tuple *run, Value context);
/* AGGREGATE_KEY if it is the name of no aggregate. */
Aggregate aggregate_named(Bytes name);
/* Adds a key or an aggregate to RUN_TERMS. `name` may be NULL for a key. */
void summary_add_term(Vm *vm, Tuple *run, Tuple *term, Aggregate aggregate, Symbol *name);
/* The key of each term in the result. NULL, having raised, if two terms have the same. */
Tuple *summary_names(Vm *vm, const Tuple *run);
/* As outcome_add. Of two rows with equal extremes, that of the lesser `rank` counts. */
MUST_USE bool summary_add(Vm *vm, Tuple *run, const Value *values, Value row, uint64_t rank);
Value summary_finish(Vm *vm, Tuple *run);

/* library.c */

static inline bool query_is_cut(const Tuple *query) {
    return tuple_has(query, QUERY_LIMIT) || tuple_has(query, QUERY_OFFSET);
}

/* Returns as a primitive does. From GOAL_SUM on, the running message's arguments are the terms. */
Value query_run(Vm *vm, Value self, Goal goal);
/* Gives the run the tests, order, limit and offset of a Query. False if it raised. */
MUST_USE bool run_take_query(Vm *vm, Tuple *run, const Tuple *query);

/* run.c */

/* run_new opens the scope in which the run is set up and carried out, so run_start must follow. run_start
 * returns as a primitive does. If `is_sound` is false, it only closes the scope and passes on the
 * exception. */
Tuple *run_new(Vm *vm, Class *class, Goal goal);
/* The same as two steps, for a run that may never be started. */
Tuple *run_allocate(Vm *vm, Class *class, Goal goal);
void run_open_scope(Vm *vm);
Value run_start(Vm *vm, Tuple *run, bool is_sound);
extern const Native query_native;

/* What the Io code that is running works out for a row. */
typedef enum { WORK_NONE, WORK_TEST, WORK_TERM, WORK_GETTER } RowWork;
/* Also sets `*run` to the running query, unless the answer is WORK_NONE. */
RowWork run_row_work(Vm *vm, const Tuple **run);

/* page.c */

/* Turns the exception that is being raised into a `bad_request` fault, as the `query` request needs. */
void page_blame_request(Vm *vm);
/* The `next` of a page that ends at this sort key. */
Value page_cursor(Vm *vm, const Tuple *run, Bytes sort_key);

/* Runs the Question of an ANSWER_ROWS on its source, and returns as a primitive does. */
Value page_start(Vm *vm, const Answer *answer, Goal goal, size_t limit);
/* These give false, having faulted or raised. The first checks the selection at every depth to which the
 * classes are declared, so that a mistake shows also where there are no rows. */
MUST_USE bool question_check(Vm *vm, const Question *question, const Class *class);
MUST_USE bool question_check_select(Vm *vm, const Question *question, const Class *class);
/* Whether an item of `select` is "@class", which stands for the name of the row's class. */
bool select_names_class(const Symbol *name);
MUST_USE bool question_suits_one_row(Vm *vm, const Question *question, const Symbol *slot);

/* select.c */

extern const Native select_native;

/* sieve.c */

/* Ends a run whose goal is GOAL_PLAN, once its tests have their operands. */
void sieve_plan(Vm *vm, Tuple *run, bool can_accept);

/* outcome.c */

/* Takes in a chosen row, which need not be resolved, with the value of each of RUN_TERMS. Those may be
 * stand-ins (core/record/peek.h). False if it raised. */
MUST_USE bool outcome_add(Vm *vm, Tuple *run, const Value *values, Value row);
Value outcome_finish(Vm *vm, Tuple *run);

#endif
