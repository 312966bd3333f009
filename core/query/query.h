/* Queries over the instances of a class and its subclasses. docs/guides/queries.md has the rules.
 *
 * A Query only notes what was asked. Each time it is run, its expressions become a program of tests
 * (program.c, names.c, compare.c), the planner chooses indexes for them (plan.c), rows are read from those in
 * batches (source.c), and one frame takes the rows through the program (run.c).
 *
 * This header is for the `query` request. Its options are a Question, and what it comes to is an Answer. Both
 * are trees of tuples. Whatever is wrong with a question is a `bad_request` fault. */
#ifndef CORE_QUERY_QUERY_H
#define CORE_QUERY_QUERY_H

#include "core/class/model.h"

enum {
    PAGE_DEFAULT_ROWS = 1000,
    MOST_PATH_SLOTS = 8,
    MOST_ORDER_KEYS = 32,
    MOST_CONDITION_DEPTH = 16,
    MOST_SELECT_DEPTH = 8,
    MOST_NESTED_ROWS = 100000, /* in one answer */
};

/* Limits and offsets are cut to this, so that their sum cannot overflow. */
#define MOST_ROWS (FIXNUM_MAX / 4)

static inline bool value_is_query(Vm *vm, Value value) {
    return value_tag(value) == TAG_TUPLE && value_proto_at(vm, value, 0) == BUILTIN(vm, QUERY);
}

Class *query_class(Vm *vm, const Tuple *query);

/* A field is nil if its option is not given. A path is a tuple of Symbols. */
typedef Tuple Question;
enum {
    QUESTION_WHERE, /* a Condition */
    QUESTION_ORDER, /* path, whether it descends, path... */
    QUESTION_DESCENDING,
    QUESTION_SEARCH,
    QUESTION_SUMMARY, /* function, name, path or nil, function...; for a key of `by` the function is nil */
    QUESTION_LIMIT,
    QUESTION_OFFSET,
    QUESTION_AFTER,
    QUESTION_TOTAL,
    QUESTION_EXPLAIN,
    QUESTION_SELECT,     /* name, nested Question or nil, name... */
    QUESTION_IS_PAGE,    /* whether many rows come as a map with `rows`, and not as a bare list */
    QUESTION_TOLERANT,   /* of the outermost: whether a slot that cannot be read gives an ANSWER_ERROR */
    QUESTION_COPY_LIMIT, /* of the outermost: nil, or the most items of a collection that is copied */
    QUESTION_FIELDS
};

/* A Condition is its kind and then its parts: other Conditions, or for a test the fields below. */
typedef enum { CONDITION_TEST, CONDITION_ALL, CONDITION_ANY, CONDITION_NOT } ConditionKind;
enum { CONDITION_KIND, CONDITION_PARTS };
enum {
    TEST_PATH = CONDITION_PARTS,
    TEST_OPERATOR,
    TEST_OPERAND,
    TEST_SPELLINGS, /* nil, or for `equalsAnyCase` a List of texts, any of which will do */
    TEST_FIELDS
};

/* NULL, having faulted, if there is no such operator. */
Tuple *condition_of_test(Vm *vm, Tuple *path, Bytes operator, Value operand);

/* Returns as a primitive does. What that comes to is an Answer of the kind ANSWER_ROWS. */
Value question_ask(Vm *vm, Value class, const Question *question);

typedef Tuple Answer;
typedef enum {
    ANSWER_ROW,   /* its parts are the selected values, with VALUE_ABSENT for unbound, and Answers where they
                     nest */
    ANSWER_ROWS,  /* its parts are instances, Answers for them if slots are selected, or the Maps of a summary
                   */
    ANSWER_ERROR, /* stands for a selected value; its source is the message */
} AnswerKind;
enum {
    ANSWER_MARK, /* VALUE_ABSENT, by which an Answer is told from any value */
    ANSWER_KIND,
    ANSWER_QUESTION,
    ANSWER_SOURCE, /* of a row: the instance. Of rows: a class, a Query or a List. */
    ROW_PARTS,
    ROWS_NEXT = ROW_PARTS,
    ROWS_TOTAL,
    ROWS_EXPLANATION,
    /* Private. */
    ROWS_SLOT,  /* the slot that gave the source or, for an inverse, the reference to search */
    ROWS_OWNER, /* for an inverse: the instance that the rows refer to */
    ROWS_GIVEN, /* the instances that have been found in the List */
    ROWS_STAGE,
    ROWS_PARTS
};

static inline Answer *as_answer(Value value) {
    Tuple *tuple = value_as(value, TAG_TUPLE);
    return tuple && tuple_held(tuple, ANSWER_MARK) == VALUE_ABSENT ? tuple : NULL;
}

#endif
