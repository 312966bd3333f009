/* The `query` request: its options as a run, and its cursors. */
#include <sodium.h>

#include "core/query/parts.h"
#include "core/query/query.h"

void page_blame_request(Vm *vm) {
    if (!vm_faulted(vm))
        vm_fault(vm, ERR_BAD_REQUEST, "query: %s", ((Text *)value_cell(catch_message(vm)))->bytes);
}

Page *page_new(Vm *vm, Value class, uint64_t limit) {
    if (value_tag(class) == TAG_CLASS)
        vm_observe(vm, value_cell(class), NULL);
    else
        vm_fault(vm, ERR_BAD_REQUEST, "query needs a class that Class define made, not %s",
                 value_label(vm, class));
    Page *page = run_new(vm, value_as(class, TAG_CLASS), GOAL_PAGE);
    tuple_set_int(vm, page, RUN_LIMIT, limit < FIXNUM_MAX ? (int64_t)limit : FIXNUM_MAX);
    return page;
}

void page_where(Vm *vm, Page *page, Symbol *slot, Bytes operator, Value value) {
    static const char *const operators[] = {
        [OP_EQUAL] = "==",  [OP_NOT_EQUAL] = "!=", [OP_LESS] = "<", [OP_AT_MOST] = "<=",
        [OP_GREATER] = ">", [OP_AT_LEAST] = ">=",  [OP_IN] = "in",  [OP_PREFIX] = "prefix",
    };
    size_t op = 0;
    while (op < COUNT_OF(operators) && bytes_compare(operator, bytes_of(operators[op])) != 0) op++;
    if (op == COUNT_OF(operators))
        vm_fault(vm, ERR_BAD_REQUEST, "query: the operator for '%s' must be one of == != < <= > >= in prefix",
                 slot->bytes);
    else if (!program_add_condition(vm, page, slot, (Operator)op, value))
        page_blame_request(vm);
}

static void add_term(Vm *vm, Page *page, size_t field, Symbol *slot) {
    if (!tuple_has(page, field)) tuple_set_part(vm, page, field, tuple_new(vm, 0));
    if (!slot) return;
    Tuple *terms = tuple_part(vm, page, field);
    FOR_EACH_PART(vm, known, terms)
        if (tuple_name(vm, known, NODE_SLOTS) == slot) return;
    Tuple *term = term_of_slot(vm, class_field(vm, page, RUN_CLASS), slot);
    if (term)
        tuple_append(vm, terms, cell_value(term));
    else
        page_blame_request(vm);
}

void page_order(Vm *vm, Page *page, Symbol *slot, bool descending) {
    if (slot)
        add_term(vm, page, RUN_ORDER, slot);
    else if (descending)
        vm_fault(vm, ERR_BAD_REQUEST, "query: `descending` needs an `order`");
    tuple_set(vm, page, RUN_DESCENDING, value_bool(descending));
}

void page_select(Vm *vm, Page *page, Symbol *slot) {
    add_term(vm, page, RUN_TERMS, slot);
}

void page_summarize(Vm *vm, Page *page) {
    tuple_set_int(vm, page, RUN_GOAL, GOAL_SUMMARY);
    tuple_set(vm, page, RUN_LIMIT, VALUE_NIL);
    tuple_set_part(vm, page, RUN_TERMS, tuple_new(vm, 0));
}

static void add_to_summary(Vm *vm, Page *page, Aggregate aggregate, Symbol *name, Symbol *slot) {
    Tuple *term = slot ? term_of_slot(vm, class_field(vm, page, RUN_CLASS), slot) : node_new(vm, OP_CONSTANT);
    if (term)
        summary_add_term(vm, page, term, aggregate, name);
    else
        page_blame_request(vm);
}

void page_group_by(Vm *vm, Page *page, Symbol *slot) {
    add_to_summary(vm, page, AGGREGATE_KEY, NULL, slot);
}

void page_aggregate(Vm *vm, Page *page, Symbol *name, Bytes function, Symbol *slot) {
    Aggregate aggregate = aggregate_named(function);
    if (aggregate == AGGREGATE_KEY || (aggregate == AGGREGATE_COUNT) != (slot == NULL))
        vm_fault(vm, ERR_BAD_REQUEST,
                 "query: in `summarize`, '%s' must be \"count\", or a list of \"sum\", \"min\", \"max\" or "
                 "\"average\" and a slot",
                 name->bytes);
    else
        add_to_summary(vm, page, aggregate, name, slot);
}

/* A cursor starts with a letter for the order: I by id, A ascending, D descending. The rest is Base64 of a
 * hash and the sort key. The hash covers the names of the class and of the slot to order by. A cursor that a
 * user kept from format 1 has the letter in lower case, and no hash. */
enum { BASE64 = sodium_base64_VARIANT_URLSAFE_NO_PADDING };

static char order_letter(const Page *page) {
    return !tuple_has(page, RUN_ORDER) ? 'I' : tuple_has(page, RUN_DESCENDING) ? 'D' : 'A';
}

typedef struct {
    unsigned char digest[crypto_shorthash_BYTES];
} OrderHash;

static void hash_name(OrderHash *hash, const Symbol *name) {
    unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    memcpy(key, hash->digest, sizeof hash->digest);
    crypto_shorthash(hash->digest, (const unsigned char *)name->bytes, name->size, key);
}

static OrderHash order_hash(Vm *vm, const Page *page) {
    OrderHash hash = {{0}};
    hash_name(&hash, tuple_name(vm, class_field(vm, page, RUN_CLASS), CLASS_NAME));
    FOR_EACH_PART(vm, term, tuple_part(vm, page, RUN_ORDER))
        hash_name(&hash, tuple_name(vm, term, NODE_SLOTS));
    return hash;
}

Value page_cursor(Vm *vm, const Tuple *run, Bytes sort_key) {
    OrderHash hash = order_hash(vm, run);
    KeyBuilder plain;
    key_init(&plain, vm);
    key_add_raw(&plain, (Bytes){(const char *)hash.digest, sizeof hash});
    key_add_raw(&plain, sort_key);
    Blob *text = blob_new(vm, 1 + sodium_base64_encoded_len(plain.size, BASE64));
    text->bytes[0] = order_letter(run);
    sodium_bin2base64(text->bytes + 1, text->size - 1, (const unsigned char *)plain.data, plain.size, BASE64);
    return text_new(vm, bytes_of(text->bytes));
}

/* The sort key, or VALUE_ABSENT if the cursor belongs to no such query. */
static Value cursor_key(Vm *vm, const Page *page, Bytes cursor) {
    char letter = order_letter(page);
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
    if ((key.size > ID_KEY_BYTES) != tuple_has(page, RUN_ORDER) ||
        key.data[key.size - ID_KEY_BYTES] != KEY_REFERENCE)
        return VALUE_ABSENT;
    return text_new_binary(vm, key);
}

void page_after(Vm *vm, Page *page, Bytes cursor) {
    Value key = cursor_key(vm, page, cursor);
    if (key == VALUE_ABSENT)
        vm_fault(vm, ERR_BAD_REQUEST,
                 "query: `after` must be the `next` of a query with the same order, on the same class");
    else
        tuple_set(vm, page, RUN_AFTER, key);
}

Value page_run(Vm *vm, Page *page) {
    tuple_set(vm, page, RUN_IS_REQUEST, VALUE_TRUE);
    if (tuple_int(page, RUN_GOAL) == GOAL_SUMMARY && !vm_faulted(vm)) {
        if (tuple_count(tuple_part(vm, page, RUN_TERMS)) == 0)
            vm_fault(vm, ERR_BAD_REQUEST, "query: `summarize` needs `by` or an aggregate");
        else if (!summary_names(vm, page))
            page_blame_request(vm);
    }
    return run_start(vm, page, !vm_faulted(vm) && vm->stop == STOP_NONE);
}

PageRows page_rows(Vm *vm, const Page *page) {
    Tuple *terms = tuple_part(vm, page, RUN_TERMS);
    return (PageRows){.cells = tuple_part(vm, page, terms ? RUN_RESULT : RUN_ROWS),
                      .width = 1 + tuple_count(terms),
                      .has_selection = terms != NULL,
                      .next = tuple_held(page, RUN_NEXT)};
}

Symbol *page_selected_name(Vm *vm, const Page *page, size_t index) {
    const Tuple *terms = value_cell(tuple_held(page, RUN_TERMS));
    return tuple_name(vm, value_cell(tuple_held(terms, index)), NODE_SLOTS);
}
