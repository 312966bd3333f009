/* Applies core/lint to the code that the roots lead to. Code that only awaits collection is left out. */
#include "server/engine/tools/lint_names.h"
#include "server/engine/tools/tools.h"

#include <xxhash.h>

enum { ROWS_MAX = 10000 };

typedef struct {
    Oid object;
    const char *rule;
    char *name, *file, *message; /* `file` is NULL if the finding has no place */
    uint32_t line, column;
} FindingRow;

/* Nothing in it is freed, as the process ends. */
typedef struct {
    Linter linter;
    Reach reach;
    size_t at;        /* the visit that is being examined */
    HashTable listed; /* hashes of the findings */
    ARRAY_OF(FindingRow) rows;
} Review;

/* ---- Findings ---- */

static char *copy_text(Review *review, Bytes text) {
    char *copy = strndup(text.size ? text.data : "", text.size);
    review->linter.is_out_of_memory |= !copy;
    return copy;
}

static uint64_t hash_more(uint64_t hash, Bytes bytes) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, hash);
}

/* Tasks in one method may each have their own copy of its code, and those are listed once. */
static void report(Linter *linter, const LintFinding *finding) {
    Review *review = OWNER_OF(linter, Review, linter);
    TextBuilder name = {.vm = linter->vm};
    FindingRow row = {.object = lint_name_visit(&name, &review->reach, review->at, finding),
                      .rule = finding->rule};
    Bytes file = {0};
    if (finding->place) {
        file = message_label(finding->place);
        row.line = finding->place->line;
        row.column = finding->place->column;
    }
    uint64_t hash = (uint64_t)row.line << 32 | row.column;
    hash = hash_more(hash_more(hash_more(hash, file), builder_bytes(&name)), finding->message);
    if (hash_table_get(&review->listed, hash)) return;
    linter->is_out_of_memory |= !hash_table_put(&review->listed, hash, review);
    if (review->rows.count == ROWS_MAX) return;
    row.name = copy_text(review, builder_bytes(&name));
    row.file = finding->place ? copy_text(review, file) : NULL;
    row.message = copy_text(review, finding->message);
    if (!array_append(&review->rows, row)) linter->is_out_of_memory = true;
}

static int compare_numbers(uint64_t left, uint64_t right) {
    return (left > right) - (left < right);
}

static int by_place(const void *left, const void *right) {
    const FindingRow *one = left, *other = right;
    int order = strcmp(one->file ? one->file : "", other->file ? other->file : "");
    if (!order) order = compare_numbers(one->line, other->line);
    if (!order) order = compare_numbers(one->column, other->column);
    if (!order) order = strcmp(one->name, other->name);
    return order ? order : strcmp(one->message, other->message);
}

static void pack_text_field(FullScan *scan, const char *key, const char *text) {
    full_scan_pack_text(scan, key);
    if (text)
        full_scan_pack_text(scan, text);
    else
        msgpack_pack_nil(&scan->packer);
}

/* Lines, columns and ids start at 1, so 0 is nil. */
static void pack_number_field(FullScan *scan, const char *key, uint64_t number) {
    full_scan_pack_text(scan, key);
    if (number)
        msgpack_pack_uint64(&scan->packer, number);
    else
        msgpack_pack_nil(&scan->packer);
}

static void pack_result(FullScan *scan, Review *review) {
    if (review->rows.count) qsort(review->rows.items, review->rows.count, sizeof(FindingRow), by_place);
    msgpack_pack_map(&scan->packer, 2);
    full_scan_pack_text(scan, "rows");
    msgpack_pack_array(&scan->packer, review->rows.count);
    for (size_t i = 0; i < review->rows.count; i++) {
        const FindingRow *row = &review->rows.items[i];
        msgpack_pack_map(&scan->packer, 7);
        pack_number_field(scan, "object", row->object);
        pack_text_field(scan, "name", row->name);
        pack_text_field(scan, "file", row->file);
        pack_number_field(scan, "line", row->line);
        pack_number_field(scan, "column", row->column);
        pack_text_field(scan, "rule", row->rule);
        pack_text_field(scan, "message", row->message);
    }
    full_scan_pack_text(scan, "total");
    msgpack_pack_uint64(&scan->packer, review->listed.count);
}

/* ---- The passes over what was reached ---- */

static bool has_holder(const Review *review, size_t index) {
    return review->reach.visits.items[index].from < review->reach.visits.count;
}

static Tag holder_kind(const Review *review, size_t index) {
    const Reach *reach = &review->reach;
    return has_holder(review, index) ? (Tag)reach->kinds.items[reach->visits.items[index].from] : TAG_FREE;
}

static void report_damage(Review *review) {
    const char *message = "It is damaged, so the code that it holds cannot be examined. Run `slotdb check`.";
    full_scan_safepoint(review->reach.scan);
    report(&review->linter, &(LintFinding){.rule = "unreadable", .message = bytes_of(message)});
}

static Entity *load(Review *review, size_t index) {
    Error ignored;
    full_scan_safepoint(review->reach.scan);
    return full_scan_load(review->reach.scan, review->reach.visits.items[index].oid, &ignored);
}

static void declare_methods(Review *review) {
    const Reach *reach = &review->reach;
    size_t declared = FROM_BUILTINS; /* what one holder leads to is queued in a row */
    for (size_t i = 0; i < reach->visits.count; i++) {
        Tag kind = (Tag)reach->kinds.items[i];
        if ((kind != TAG_BLOCK && kind != TAG_CFUNCTION) || !has_holder(review, i) ||
            reach->visits.items[i].from == declared)
            continue;
        const Entity *holder = load(review, declared = reach->visits.items[i].from);
        if (holder && holder->cell.tag <= TAG_LAST_OBJECT)
            lint_declare_methods(&review->linter, (const Object *)holder);
    }
}

/* Whole methods come before the blocks, queries and messages that may be parts of them. */
typedef enum { PASS_METHODS, PASS_BLOCKS, PASS_OTHERS, PASS_MESSAGES, PASS_COUNT } Pass;

static bool is_in_pass(const Review *review, Pass pass, size_t index) {
    Tag kind = (Tag)review->reach.kinds.items[index], holder = holder_kind(review, index);
    switch (pass) {
    case PASS_METHODS:
    case PASS_BLOCKS: return kind == TAG_BLOCK;
    case PASS_OTHERS: return kind == TAG_CONTINUATION || kind == TAG_CLASS || kind == TAG_TUPLE;
    default:
        return kind == TAG_MESSAGE && holder != TAG_MESSAGE && holder != TAG_BLOCK && holder != TAG_CALL &&
               holder != TAG_CONTINUATION;
    }
}

/* A method that only a frame holds has been replaced, and is listed with that frame's task. */
static void examine_block(Review *review, Pass pass, const Block *block) {
    bool is_method = block->scope == VALUE_NIL;
    if (is_method && holder_kind(review, review->at) == TAG_CONTINUATION) return;
    if (is_method == (pass == PASS_METHODS)) lint_block(&review->linter, block);
}

static void examine(Review *review, Pass pass) {
    Linter *linter = &review->linter;
    Entity *entity = load(review, review->at);
    switch (entity ? entity->cell.tag : TAG_FREE) {
    case TAG_BLOCK: examine_block(review, pass, (const Block *)entity); break;
    case TAG_CONTINUATION: lint_continuation(linter, (const Continuation *)entity); break;
    case TAG_CLASS: lint_class(linter, cell_value(entity)); break;
    case TAG_TUPLE: lint_query(linter, cell_value(entity)); break;
    case TAG_MESSAGE: lint_message(linter, (Message *)entity); break;
    default: break;
    }
    if (!entity || vm_faulted(linter->vm)) report_damage(review);
}

Status lint_write(FullScan *scan, Oid watermark, Error *error) {
    Review review = {.linter = {.vm = scan->vm, .report = report, .below = watermark},
                     .reach = {.scan = scan}};
    const Reach *reach = &review.reach;
    if (reach_search(&review.reach, error)) return error->status;
    declare_methods(&review);
    for (Pass pass = 0; pass < PASS_COUNT; pass++)
        for (review.at = 0; review.at < reach->visits.count; review.at++)
            if (is_in_pass(&review, pass, review.at)) examine(&review, pass);
    for (review.at = 0; review.at < reach->visits.count; review.at++) {
        Oid oid = reach->visits.items[review.at].oid;
        bool is_old = oid >= FIRST_USER_OID && oid < watermark;
        if (is_old && reach->kinds.items[review.at] == TAG_FREE && has_holder(&review, review.at))
            report_damage(&review);
    }
    if (review.linter.is_out_of_memory) return store_out_of_memory(error);
    pack_result(scan, &review);
    return STATUS_OK;
}
