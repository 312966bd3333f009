/* Sends rows to the server as transactions of `new` or `upsert` ops. They go one at a time, so the stored
 * rows are always the first rows of the file. */
#include "clients/cli/import/matching.h"

#include "core/base/status.h"

#include <string.h>

enum { BATCH_ROWS = 20000, BATCH_BYTES = 16 << 20, BATCH_SLOTS = 400000 };

struct Batch {
    Import *import;
    msgpack_zone *zone;
    PendingRow rows[BATCH_ROWS];
    Links links;
    uint32_t count, limit; /* `limit` shrinks to what the server's budget allows */
    size_t bytes, slots;
    char *definition;   /* the source that defines the class; NULL once the class exists */
    uint32_t doubtful;  /* rows of a transaction whose outcome is unknown */
    bool drops_offsets; /* the user's role may not make a Date with an offset */
};

/* What an op is for. */
typedef struct {
    int64_t row; /* in the batch; -1 for the class's definition */
    enum { MAKES_VALUE, STORES_ROW, WRITES_LINK } kind;
} Purpose;

/* The ops of one transaction. Rich values are made by ops that go before their row's, and references to later
 * rows are written by ops that come last. */
typedef struct {
    const Batch *batch;
    msgpack_zone *zone;
    ARRAY_OF(SlotdbValue) list;
    ARRAY_OF(Purpose) purposes;
    ARRAY_OF(SlotdbValue) wanted; /* the indexes of the ops whose results are needed */
    ARRAY_OF(SlotdbValue) stored; /* for each row so far, the placeholder of its instance */
    ARRAY_OF(LateLink) forward;
    int64_t row, first_number;
    bool makes_dates;
} Ops;

static void print_literal_text(FILE *out, const char *text) {
    fputc('"', out);
    for (; *text; text++) fprintf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    fputc('"', out);
}

static char *definition_new(const Import *import) {
    char *source;
    size_t size;
    FILE *out = allocated(open_memstream(&source, &size));
    fprintf(out, "Class define(\"%s\",", import->class_name);
    for (const Column *column = import->columns.items; column < import->columns.items + import->columns.count;
         column++) {
        if (!*column->name) continue;
        fputs("\n    slot(", out);
        print_literal_text(out, column->name);
        if (column->reference) fputs(") references(", out);
        if (column->reference) print_literal_text(out, column->reference->class_name);
        /* An empty cell is nil, while a key that a JSON object lacks leaves its slot unbound. */
        fputs(import->is_json ? ")" : ") initValue(nil)", out);
    }
    for (uint32_t i = 0; i < import->matching->key_count; i++) {
        fputs(i ? ", " : "\n    uniqueIndex(", out);
        print_literal_text(out, import->matching->key[i]->name);
    }
    fputs(import->matching->key_count ? "))\nnil" : ")\nnil", out);
    return allocated(fclose(out) == 0 ? source : NULL);
}

Batch *batch_new(Import *import) {
    Batch *batch = allocated(calloc(1, sizeof *batch));
    batch->import = import;
    batch->zone = zone_new();
    batch->limit = BATCH_ROWS;
    if (!import->class_info.exists) batch->definition = definition_new(import);
    if (!import->matching->has_own_references || links_init(&batch->links, import->row_count)) return batch;
    batch_free(batch);
    return NULL;
}

void batch_free(Batch *batch) {
    if (!batch) return;
    msgpack_zone_free(batch->zone);
    links_deinit(&batch->links);
    free(batch->definition);
    free(batch);
}

msgpack_zone *batch_zone(Batch *batch) {
    return batch->zone;
}

static SlotdbValue kept_list(msgpack_zone *zone, SlotdbValue list) {
    size_t size = slotdb_count(&list) * sizeof list;
    return slotdb_list(memcpy(zone_array(zone, 1, size), list.via.array.ptr, size), slotdb_count(&list));
}

static SlotdbValue kept_map(msgpack_zone *zone, SlotdbValue map) {
    size_t size = slotdb_count(&map) * sizeof(SlotdbEntry);
    return slotdb_map(memcpy(zone_array(zone, 1, size), map.via.map.ptr, size), slotdb_count(&map));
}

/* Adds an op, and gives the placeholder by which later ops refer to its result. */
static SlotdbValue add_op(Ops *ops, SlotdbValue op) {
    must_append(&ops->list, kept_list(ops->zone, op));
    must_append(&ops->purposes, (Purpose){ops->row, MAKES_VALUE});
    return slotdb_result_of(zone_array(ops->zone, 1, sizeof(SlotdbRoom)), (uint32_t)ops->list.count - 1);
}

static SlotdbValue add_send(Ops *ops, SlotdbValue target, const char *name, SlotdbValue arguments) {
    return add_op(
        ops, SLOTDB_LIST(slotdb_text("send"), target, slotdb_text(name), kept_list(ops->zone, arguments)));
}

/* The path to a built-in object. It goes through Core, since a user's global may hide the name. */
static SlotdbValue built_in(Ops *ops, const char *name) {
    return kept_list(ops->zone, SLOTDB_LIST(slotdb_text("Core"), slotdb_text(name)));
}

/* Gives `value` in a form that can be sent: each rich value is replaced by the result of an op that makes
 * it. */
static SlotdbValue for_wire(Ops *ops, SlotdbValue value) {
    if (!rich_is_inside(&value)) return value;
    RichDate date;
    SlotdbValue sorted;
    if (rich_read_date(&value, &date)) {
        if (ops->batch->drops_offsets)
            return rich_date(ops->zone, (RichDate){date.unix_seconds, date.nanoseconds, 0});
        ops->makes_dates = true;
        ShortText text = format_date(date);
        return add_send(ops, built_in(ops, "Date"), "fromIso8601",
                        SLOTDB_LIST(zone_text(ops->zone, text.text, strlen(text.text))));
    }
    if (rich_read_sorted_map(&value, &sorted)) {
        SlotdbValue map = add_op(ops, SLOTDB_LIST(slotdb_text("new"), built_in(ops, "SortedMap")));
        for (uint32_t i = 0; i < slotdb_count(&sorted); i++)
            add_send(ops, map, "atPut",
                     SLOTDB_LIST(sorted.via.map.ptr[i].key, for_wire(ops, *member_at(&sorted, i))));
        return map;
    }
    uint32_t count = slotdb_count(&value);
    SlotdbValue copy = (value.type == MSGPACK_OBJECT_ARRAY ? kept_list : kept_map)(ops->zone, value);
    for (uint32_t i = 0; i < count; i++) *member_at(&copy, i) = for_wire(ops, *member_at(&value, i));
    return copy;
}

/* ---- Rows as ops ---- */

/* Adds an op whose result is needed if there is a key or a reference between rows. */
static SlotdbValue add_write(Ops *ops, SlotdbValue op, bool is_link) {
    const Matching *matching = ops->batch->import->matching;
    if (matching->key_count > 0 || matching->has_own_references)
        must_append(&ops->wanted, slotdb_int((int64_t)ops->list.count));
    SlotdbValue result = add_op(ops, op);
    ops->purposes.items[ops->purposes.count - 1].kind = is_link ? WRITES_LINK : STORES_ROW;
    return result;
}

static SlotdbValue reference_to(Ops *ops, uint64_t id) {
    return slotdb_ref(zone_array(ops->zone, 1, sizeof(SlotdbRoom)), id);
}

/* The instance of a row that is stored, or that an earlier op stores. */
static SlotdbValue instance_of_row(Ops *ops, int64_t number) {
    return number < ops->first_number ? reference_to(ops, ops->batch->links.rows[number].id)
                                      : ops->stored.items[number - ops->first_number];
}

/* The row's slots, with its references to earlier rows filled in, and those to later rows set aside. */
static SlotdbValue linked_slots(Ops *ops, const PendingRow *row) {
    const Matching *matching = ops->batch->import->matching;
    SlotdbValue slots = matching->has_own_references ? kept_map(ops->zone, row->slots) : row->slots;
    for (size_t i = 0; matching->has_own_references && i < matching->references.count; i++) {
        const Column *column = matching->references.items[i].column;
        SlotdbValue *cell = row_cell(slots, column);
        int64_t target;
        if (!read_file_row(cell, &target)) continue;
        if (target < row->number) {
            *cell = instance_of_row(ops, target);
        } else {
            must_append(&ops->forward, (LateLink){row->number, row->line, target, column});
            *OWNER_OF(cell, SlotdbEntry, val) = slots.via.map.ptr[--slots.via.map.size];
        }
    }
    return slots;
}

/* The keywords of the row's empty cells. An instance that exists gets there what a new one would. */
static SlotdbValue empty_cells(Ops *ops, const PendingRow *row) {
    const Import *import = ops->batch->import;
    if (import->is_json) return slotdb_list(NULL, 0);
    SlotdbValue *keywords =
        zone_array(ops->zone, import->columns.count - slotdb_count(&row->slots), sizeof *keywords);
    uint32_t count = 0, next = 0;
    /* The row's cells are in the order of the columns. */
    for (const Column *column = import->columns.items; column < import->columns.items + import->columns.count;
         column++) {
        if (next < slotdb_count(&row->slots) &&
            row->slots.via.map.ptr[next].key.via.str.ptr == column->keyword.via.str.ptr)
            next++;
        else if (*column->name && !is_in_key(import->matching, column))
            keywords[count++] = column->keyword;
    }
    return slotdb_list(keywords, count);
}

static void add_row(Ops *ops, const PendingRow *row) {
    const Import *import = ops->batch->import;
    const Matching *matching = import->matching;
    SlotdbValue class = slotdb_text(import->class_name), slots = for_wire(ops, linked_slots(ops, row)),
                stored;
    if (matching->key_is_unique || row->id) {
        SlotdbValue key = row->id ? slotdb_nil() : slotdb_list(matching->key_slots, matching->key_count);
        SlotdbValue options = SLOTDB_MAP(FIELD("key", key), FIELD("reset", empty_cells(ops, row)),
                                         FIELD("outcome", slotdb_bool(true)));
        stored = add_write(ops,
                           SLOTDB_LIST(slotdb_text("upsert"), row->id ? reference_to(ops, row->id) : class,
                                       slots, kept_map(ops->zone, options)),
                           false);
    } else {
        stored = add_write(ops, SLOTDB_LIST(slotdb_text("new"), class, slots), false);
    }
    if (matching->has_own_references) must_append(&ops->stored, stored);
}

static bool is_in_transaction(const Ops *ops, int64_t number) {
    return number < ops->first_number + (int64_t)ops->stored.count;
}

static void add_links(Ops *ops) {
    SlotdbValue options = kept_map(ops->zone, SLOTDB_MAP(FIELD("outcome", slotdb_bool(true))));
    for (size_t i = 0; i < ops->forward.count; i++) {
        const LateLink *link = &ops->forward.items[i];
        if (!is_in_transaction(ops, link->target)) continue;
        SlotdbValue slots =
            SLOTDB_MAP((SlotdbEntry){link->column->keyword, instance_of_row(ops, link->target)});
        ops->row = link->row - ops->batch->rows[0].number;
        add_write(ops,
                  SLOTDB_LIST(slotdb_text("upsert"), instance_of_row(ops, link->row),
                              kept_map(ops->zone, slots), options),
                  true);
    }
}

/* ---- Sending ---- */

static void take_results(Batch *batch, const Ops *ops, const SlotdbValue *results) {
    for (size_t i = 0; i < ops->wanted.count; i++) {
        uint32_t op = (uint32_t)ops->wanted.items[i].via.u64;
        const SlotdbValue *result = slotdb_item(results, op), *row = slotdb_field(result, "row");
        int64_t number = batch->rows[ops->purposes.items[op].row].number;
        if (ops->purposes.items[op].kind == WRITES_LINK) {
            links_note_outcome(batch->import, &batch->links, number, result);
            continue;
        }
        uint64_t id = 0;
        slotdb_read_ref(row ? row : result, &id);
        batch->import->outcomes[outcome_of(result)]++;
        if (batch->links.rows) batch->links.rows[number] = (StoredRow){id, outcome_of(result)};
    }
    for (size_t i = 0; i < ops->forward.count; i++)
        if (!is_in_transaction(ops, ops->forward.items[i].target))
            links_defer(&batch->links, ops->forward.items[i]);
}

/* Sets `*failed_row` to the row that the server refused, or to -1. */
static SlotdbStatus send_rows(Batch *batch, uint32_t first, uint32_t count, int64_t *failed_row) {
    Cli *cli = batch->import->cli;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    Ops ops = {.batch = batch, .zone = zone, .row = -1, .first_number = batch->rows[first].number};
    if (batch->definition)
        add_op(&ops, SLOTDB_LIST(slotdb_text("exec"), slotdb_text(batch->definition), slotdb_text("import")));
    for (ops.row = first; ops.row < first + count; ops.row++) add_row(&ops, &batch->rows[ops.row]);
    add_links(&ops);
    SlotdbValue options =
        SLOTDB_MAP(FIELD("results", slotdb_list(ops.wanted.items, (uint32_t)ops.wanted.count)),
                   FIELD("dryRun", slotdb_bool(batch->import->is_dry)));
    AUTO_RESULT SlotdbValue *results = NULL;
    SlotdbStatus status = cli_try(
        cli, "txn", SLOTDB_LIST(slotdb_list(ops.list.items, (uint32_t)ops.list.count), options), &results);
    int64_t op = -1;
    if (status)
        slotdb_read_int(slotdb_field(slotdb_error(cli->db), "op"), &op);
    else
        take_results(batch, &ops, results);
    *failed_row = op >= 0 && op < (int64_t)ops.purposes.count ? ops.purposes.items[op].row : -1;
    array_deinit(&ops.list);
    array_deinit(&ops.purposes);
    array_deinit(&ops.wanted);
    array_deinit(&ops.stored);
    array_deinit(&ops.forward);
    if (status != SLOTDB_DENIED || !ops.makes_dates || batch->definition) return status;
    cli_note("Only an admin can store a date's offset, so each date is stored as the same instant in UTC.");
    batch->drops_offsets = true;
    return send_rows(batch, first, count, failed_row);
}

static bool report_row(Batch *batch, uint32_t count, int64_t row, SlotdbStatus status) {
    Import *import = batch->import;
    if (status == SLOTDB_UNKNOWN_OUTCOME || status == SLOTDB_INTERRUPTED) batch->doubtful = count;
    if (row < 0 || cli_interrupted) return cli_report(import->cli);
    return import_fail(import, batch->rows[row].number, batch->rows[row].line, "%s: %s",
                       slotdb_status_name(status), slotdb_message(import->cli->db));
}

/* Ends the sending of a dry run, which then checks only the file. */
static bool stop_trying(Import *import, const char *reason) {
    cli_note("From row %lld on, the database was not asked whether it would take the rows: %s.",
             (long long)import->skipped + import->stored + 1, reason);
    import->is_untried = true;
    return true;
}

static bool store_rows(Batch *batch) {
    Import *import = batch->import;
    for (uint32_t first = 0; first < batch->count || batch->definition;) {
        uint32_t count = batch->count - first < batch->limit ? batch->count - first : batch->limit;
        if (cli_interrupted) return cli_fail("interrupted");
        if (import->is_dry && import->stored && import->matching->has_own_references)
            return stop_trying(import, "they may refer to rows that a dry run has not stored");
        int64_t failed_row;
        SlotdbStatus status = send_rows(batch, first, count, &failed_row);
        if ((status == SLOTDB_BUDGET || status == SLOTDB_LIMIT) && count > 1 && !cli_interrupted) {
            batch->limit = (count + 3) / 4;
            continue;
        }
        if (import->is_dry && status == SLOTDB_DENIED)
            return stop_trying(import, slotdb_message(import->cli->db));
        if (status) return report_row(batch, count, failed_row, status);
        free(batch->definition);
        batch->definition = NULL;
        import->stored += count;
        first += count;
    }
    return true;
}

static bool flush(Batch *batch) {
    Import *import = batch->import;
    if (import->pass != PASS_INDEX && !matching_resolve(import, batch->rows, batch->count, batch->zone))
        return false;
    if (import->pass == PASS_STORE && !import->is_untried && !store_rows(batch)) return false;
    batch->count = 0;
    batch->bytes = batch->slots = 0;
    msgpack_zone_clear(batch->zone);
    return true;
}

bool batch_finish(Batch *batch) {
    return flush(batch) && (batch->import->is_dry || links_write_late(batch->import, &batch->links));
}

bool batch_add(Batch *batch, SlotdbValue slots, size_t size) {
    Import *import = batch->import;
    if (import->pass == PASS_INDEX) return matching_index_row(import, slots) && flush(batch);
    batch->rows[batch->count++] = (PendingRow){slots, import->row, import->line, 0};
    batch->bytes += size;
    batch->slots += slotdb_count(&slots);
    return (batch->count < batch->limit && batch->bytes < BATCH_BYTES && batch->slots < BATCH_SLOTS) ||
           flush(batch);
}

/* With a key, or references between the rows, the way to go on is to import the whole file again. */
static bool explain_repeating(const Batch *batch) {
    const Import *import = batch->import;
    const Matching *matching = import->matching;
    const char *target = NULL;
    for (size_t i = 0; i < matching->references.count; i++)
        if (matching->references.items[i].target) target = matching->references.items[i].target->name;
    if ((!matching->key_count && !target) || !(import->stored || batch->doubtful)) return false;
    AUTO_TEXT char *option =
        matching->key_count ? format_new("%s", "again") : format_new("with --key '%s'", target);
    cli_note("Rows %lld to %lld %s stored%s. To go on, run the same command %s.",
             (long long)import->skipped + 1, (long long)import->skipped + import->stored + batch->doubtful,
             batch->doubtful ? "may be" : "are",
             batch->links.late_count ? ", but some lack their references to later rows" : "", option);
    return true;
}

void batch_explain(Batch *batch) {
    if (explain_repeating(batch)) return;
    const Import *import = batch->import;
    long long done = import->skipped + import->stored,
              instances = import->class_info.instance_count + import->stored;
    if (batch->doubtful)
        cli_note("Rows %lld to %lld are either all stored or not at all. If `%s instances count` is %lld, go "
                 "on with "
                 "--skip %lld; if it is %lld, with --skip %lld.",
                 done + 1, done + batch->doubtful, import->class_name, instances, done,
                 instances + batch->doubtful, done + batch->doubtful);
    else if (import->stored)
        cli_note("Rows %lld to %lld are stored, and no later one. To go on, run the same command with --skip "
                 "%lld.",
                 (long long)import->skipped + 1, done, done);
    else
        cli_note("Nothing was stored.");
}
