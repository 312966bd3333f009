/* The `query` request: a Question as a run, and its cursors. */
#include <sodium.h>

#include "core/class/references.h"
#include "core/class/rules.h"
#include "core/query/parts.h"

void page_blame_request(Vm *vm) {
    if (!vm_faulted(vm))
        vm_fault(vm, ERR_BAD_REQUEST, "query: %s", ((Text *)value_cell(catch_message(vm)))->bytes);
}

Tuple *condition_of_test(Vm *vm, Tuple *path, Bytes operator, Value operand) {
    static const char *const operators[] = {
        [OP_EQUAL] = "==",
        [OP_NOT_EQUAL] = "!=",
        [OP_LESS] = "<",
        [OP_AT_MOST] = "<=",
        [OP_GREATER] = ">",
        [OP_AT_LEAST] = ">=",
        [OP_IN] = "in",
        [OP_PREFIX] = "prefix",
        [OP_ANY_CASE] = "equalsAnyCase",
        [OP_CONTAINS] = "contains",
        [OP_MENTIONS] = "mentions",
    };
    size_t op = 0;
    while (op < COUNT_OF(operators) &&
           (!operators[op] || bytes_compare(operator, bytes_of(operators[op])) != 0))
        op++;
    if (op == COUNT_OF(operators)) {
        vm_fault(vm, ERR_BAD_REQUEST,
                 "query: the operator for '%s' must be one of == != < <= > >= in prefix contains "
                 "equalsAnyCase mentions",
                 tuple_name(vm, path, path->count - 1)->bytes);
        return NULL;
    }
    Tuple *test = tuple_new(vm, TEST_FIELDS);
    tuple_set_int(vm, test, CONDITION_KIND, CONDITION_TEST);
    tuple_set_part(vm, test, TEST_PATH, path);
    tuple_set_int(vm, test, TEST_OPERATOR, (int64_t)op);
    tuple_set(vm, test, TEST_OPERAND, operand);
    return test;
}

/* ---- Cursors ---- */

/* A cursor starts with a letter for the order: I by id, R by relevance, A ascending, D descending. The rest
 * is Base64 of a hash and the sort key. The hash covers the name of the class, and the keys to order by with
 * their directions. The letter is that of the first key. A cursor that a user kept from format 1 has the
 * letter in lower case, and no hash. */
enum { BASE64 = sodium_base64_VARIANT_URLSAFE_NO_PADDING };

static char order_letter(Vm *vm, const Tuple *run) {
    const Tuple *first = tuple_part(vm, tuple_part(vm, run, RUN_ORDER), 0);
    if (!first) return tuple_has(run, RUN_SEARCH) ? 'R' : 'I';
    return term_descends(run, first) ? 'D' : 'A';
}

typedef struct {
    unsigned char digest[crypto_shorthash_BYTES];
} OrderHash;

static void hash_name(OrderHash *hash, const Symbol *name) {
    unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    memcpy(key, hash->digest, sizeof hash->digest);
    crypto_shorthash(hash->digest, (const unsigned char *)name->bytes, text_size(name), key);
}

static OrderHash order_hash(Vm *vm, const Tuple *page) {
    OrderHash hash = {{0}};
    hash_name(&hash, tuple_name(vm, class_field(vm, page, RUN_CLASS), CLASS_NAME));
    const Tuple *first = tuple_part(vm, tuple_part(vm, page, RUN_ORDER), 0);
    FOR_EACH_PART(vm, term, tuple_part(vm, page, RUN_ORDER)) {
        if (term != first) hash_name(&hash, symbol_named(vm, term_descends(page, term) ? " down" : " up"));
        for (size_t i = 0; i < node_slot_count(term); i++)
            hash_name(&hash, tuple_name(vm, term, NODE_SLOTS + i));
    }
    if (order_letter(vm, page) == 'R') hash_name(&hash, symbol_intern(vm, search_text(vm, page)));
    return hash;
}

Value page_cursor(Vm *vm, const Tuple *run, Bytes sort_key) {
    OrderHash hash = order_hash(vm, run);
    KeyBuilder plain;
    key_init(&plain, vm);
    key_add_raw(&plain, (Bytes){(const char *)hash.digest, sizeof hash});
    key_add_raw(&plain, sort_key);
    Blob *text = blob_new(vm, 1 + sodium_base64_encoded_len(plain.size, BASE64));
    text->bytes[0] = order_letter(vm, run);
    sodium_bin2base64(text->bytes + 1, text->size - 1, (const unsigned char *)plain.data, plain.size, BASE64);
    return text_new(vm, bytes_of(text->bytes));
}

/* The sort key, or VALUE_ABSENT if the cursor belongs to no such query. */
static Value cursor_key(Vm *vm, const Tuple *page, Bytes cursor) {
    char letter = order_letter(vm, page);
    if (cursor.size == 0 || (cursor.data[0] != letter && cursor.data[0] != letter - 'A' + 'a'))
        return VALUE_ABSENT;
    Blob *plain = blob_new(vm, cursor.size);
    OrderHash hash = order_hash(vm, page);
    size_t size, hash_size = cursor.data[0] == letter ? sizeof hash : 0;
    if (sodium_base642bin((unsigned char *)plain->bytes, plain->size, cursor.data + 1, cursor.size - 1, NULL,
                          &size, NULL, BASE64) != 0 ||
        size < hash_size + ID_KEY_BYTES || memcmp(plain->bytes, hash.digest, hash_size) != 0)
        return VALUE_ABSENT;
    Bytes key = {plain->bytes + hash_size, size - hash_size};
    if ((key.size > ID_KEY_BYTES) != (letter != 'I') || key.data[key.size - ID_KEY_BYTES] != KEY_REFERENCE)
        return VALUE_ABSENT;
    return text_new_binary(vm, key);
}

/* ---- Questions ---- */

/* The functions below give false if they raised or faulted. */

static bool set_cursor(Vm *vm, Tuple *run, Bytes cursor) {
    Value key = cursor_key(vm, run, cursor);
    if (key == VALUE_ABSENT)
        vm_fault(vm, ERR_BAD_REQUEST,
                 "query: `after` must be the `next` of a query with the same order, on the same class, and "
                 "for relevance with the same search");
    else
        tuple_set(vm, run, RUN_AFTER, key);
    return key != VALUE_ABSENT;
}

static bool set_order(Vm *vm, Tuple *run, const Question *question) {
    const Tuple *keys = tuple_part(vm, question, QUESTION_ORDER);
    if (!keys) return true;
    Tuple *order = tuple_new_with_room(vm, keys->count / 2);
    for (size_t at = 0; at < keys->count; at += 2) {
        Tuple *term = term_of_path(vm, class_field(vm, run, RUN_CLASS), tuple_part(vm, keys, at));
        if (!term) return false;
        node_mark(vm, term, NODE_DESCENDS, tuple_has(keys, at + 1));
        tuple_append(vm, order, cell_value(term));
    }
    tuple_set_part(vm, run, RUN_ORDER, order);
    tuple_set(vm, run, RUN_DESCENDING, tuple_held(question, QUESTION_DESCENDING));
    return true;
}

static bool add_to_summary(Vm *vm, Tuple *run, const Text *function, Symbol *name, const Tuple *path) {
    Aggregate aggregate = function ? aggregate_named(text_bytes(function)) : AGGREGATE_KEY;
    if (function && (aggregate == AGGREGATE_KEY || (aggregate == AGGREGATE_COUNT) != (path == NULL))) {
        vm_fault(vm, ERR_BAD_REQUEST,
                 "query: in `summarize`, '%s' must be \"count\", or a list of \"sum\", \"min\", \"max\" or "
                 "\"average\" and a slot",
                 name->bytes);
        return false;
    }
    Tuple *term = path ? term_of_path(vm, class_field(vm, run, RUN_CLASS), path) : node_new(vm, OP_CONSTANT);
    if (term)
        summary_add_term(vm, run, term, aggregate, function ? name : symbol_named(vm, path_label(vm, term)));
    return term != NULL;
}

static bool set_summary(Vm *vm, Tuple *run, const Tuple *parts) {
    tuple_set_part(vm, run, RUN_TERMS, tuple_new(vm, 0));
    for (size_t at = 0; at < parts->count; at += 3)
        if (!add_to_summary(vm, run, value_as(tuple_held(parts, at), TAG_TEXT), tuple_name(vm, parts, at + 1),
                            tuple_part(vm, parts, at + 2)))
            return false;
    return summary_names(vm, run) != NULL;
}

static bool add_search(Vm *vm, Tuple *run, const Question *question) {
    if (!tuple_has(question, QUESTION_SEARCH)) return true;
    if (!search_allows_request(vm, class_field(vm, run, RUN_CLASS))) return false;
    if (!tuple_has(run, RUN_GIVEN)) return search_add(vm, run, tuple_at(vm, question, QUESTION_SEARCH));
    vm_raise(vm, "`search` is for a class, an inverse or a Query, and not for a List");
    return false;
}

static bool add_where(Vm *vm, Tuple *run, const Question *question) {
    if (!add_search(vm, run, question)) return false;
    return !tuple_has(question, QUESTION_WHERE) ||
           program_add_tree(vm, run, tuple_part(vm, question, QUESTION_WHERE));
}

static bool set_outcome(Vm *vm, Tuple *run, const Question *question, size_t limit) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (goal == GOAL_COUNT) return true;
    if (goal == GOAL_SUMMARY) return set_summary(vm, run, tuple_part(vm, question, QUESTION_SUMMARY));
    tuple_set_int(vm, run, RUN_LIMIT, (int64_t)limit);
    tuple_set(vm, run, RUN_OFFSET, tuple_held(question, QUESTION_OFFSET));
    tuple_set(vm, run, RUN_EXPLANATION, tuple_held(question, QUESTION_EXPLAIN));
    return set_order(vm, run, question) && (!tuple_has(question, QUESTION_AFTER) ||
                                            set_cursor(vm, run, tuple_bytes(vm, question, QUESTION_AFTER)));
}

static bool blame_request_unless(Vm *vm, bool is_sound) {
    if (!is_sound) page_blame_request(vm);
    return is_sound;
}

Value page_start(Vm *vm, const Answer *answer, Goal goal, size_t limit) {
    const Question *question = tuple_part(vm, answer, ANSWER_QUESTION);
    Tuple *source = tuple_part(vm, answer, ANSWER_SOURCE);
    bool is_query = source->object.cell.tag != TAG_CLASS;
    Tuple *run = run_new(vm, is_query ? class_field(vm, source, QUERY_CLASS) : source, goal);
    tuple_set(vm, run, RUN_IS_REQUEST, VALUE_TRUE);
    tuple_set(vm, run, RUN_GIVEN, tuple_held(answer, ROWS_GIVEN));
    bool is_sound = rules_allow_naming(vm, class_field(vm, run, RUN_CLASS), NULL) &&
                    blame_request_unless(vm, add_where(vm, run, question)) &&
                    (!is_query || run_take_query(vm, run, source)) &&
                    (!tuple_has(answer, ROWS_OWNER) ||
                     program_add_condition(vm, run, tuple_name(vm, answer, ROWS_SLOT), OP_EQUAL,
                                           tuple_at(vm, answer, ROWS_OWNER))) &&
                    blame_request_unless(vm, set_outcome(vm, run, question, limit));
    return run_start(vm, run, is_sound);
}

bool question_suits_one_row(Vm *vm, const Question *question, const Symbol *slot) {
    for (size_t field = 0; field < QUESTION_SELECT; field++) {
        if (!tuple_has(question, field)) continue;
        vm_fault(vm, ERR_BAD_REQUEST,
                 "query: '%s' refers to one instance, so it takes no option but `select`", slot->bytes);
        return false;
    }
    return true;
}

/* With "@class" among its items, a `select` may name the slots of subclasses too. */
static bool selects_class(Vm *vm, const Tuple *select) {
    for (size_t at = 0; at < tuple_count(select) && !rules_bind(vm); at += 2)
        if (select_names_class(tuple_name(vm, select, at))) return true;
    return false;
}

bool select_names_class(const Symbol *name) {
    return bytes_compare(text_bytes(name), bytes_of("@class")) == 0;
}

bool question_check_select(Vm *vm, const Question *question, const Class *class) {
    const Tuple *select = tuple_part(vm, question, QUESTION_SELECT);
    bool may_lack = selects_class(vm, select);
    for (size_t at = 0; at < tuple_count(select) && vm_spend(vm, 4); at += 2) {
        const Symbol *name = tuple_name(vm, select, at);
        if (may_lack && !layout_find(class_layout(vm, class), name).name) continue;
        if (!blame_request_unless(vm, request_may_name(vm, class, name))) return false;
    }
    return !vm_faulted(vm);
}

static bool check_subclass_slot(Vm *vm, const Class *class, const Symbol *name) {
    if (select_names_class(name)) return true;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (layout_find(class_layout(vm, member), name).name) return true;
    return blame_request_unless(vm, class_declares(vm, class, name));
}

static bool check_inverse(Vm *vm, const Question *question, Row slot) {
    Inverse inverse;
    if (!inverse_resolve(vm, slot, &inverse)) return false;
    bool summarizes = tuple_has(question, QUESTION_SUMMARY);
    if (summarizes || tuple_has(question, QUESTION_WHERE) || tuple_has(question, QUESTION_SEARCH) ||
        tuple_has(question, QUESTION_ORDER)) {
        Tuple *run = run_allocate(vm, inverse.class, summarizes ? GOAL_SUMMARY : GOAL_ROWS);
        if (!blame_request_unless(vm, add_where(vm, run, question) && set_outcome(vm, run, question, 0)))
            return false;
    }
    return question_check(vm, question, inverse.class);
}

bool question_check(Vm *vm, const Question *question, const Class *class) {
    if (!question_check_select(vm, question, class)) return false;
    const Tuple *select = tuple_part(vm, question, QUESTION_SELECT);
    for (size_t at = 0; at < tuple_count(select); at += 2) {
        const Question *nested = tuple_part(vm, select, at + 1);
        const Symbol *name = tuple_name(vm, select, at);
        Row slot = layout_find(class_layout(vm, class), name);
        if (!slot.name && !check_subclass_slot(vm, class, name)) return false;
        if (!slot.name || !nested) continue;
        const Class *target = slot_target(vm, class, slot.name);
        if ((slot.flags & IS_INVERSE) && !check_inverse(vm, nested, slot)) return false;
        if (target && !(question_suits_one_row(vm, nested, slot.name) && question_check(vm, nested, target)))
            return false;
    }
    return true;
}
