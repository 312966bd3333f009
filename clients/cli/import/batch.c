/* Sends rows to the server as transactions of `new` ops. They go one at a time, so the stored rows are always
 * the first rows of the file. */
#include "clients/cli/import/import.h"

#include <string.h>

enum { BATCH_ROWS = 20000, BATCH_BYTES = 16 << 20, BATCH_SLOTS = 400000 };

struct Batch {
    Import *import;
    msgpack_zone *zone;
    SlotdbValue rows[BATCH_ROWS]; /* for each row, the map of its slots */
    int64_t lines[BATCH_ROWS];
    uint32_t count, limit; /* `limit` shrinks to what the server's budget allows */
    size_t bytes, slots;
    char *definition;   /* the source that defines the class; NULL once the class exists */
    uint32_t doubtful;  /* rows of a transaction whose outcome is unknown */
    bool drops_offsets; /* the user's role may not make a Date with an offset */
};

/* The ops of one transaction. Rich values are made by ops that go before their row's. */
typedef struct {
    const Batch *batch;
    msgpack_zone *zone;
    ARRAY_OF(SlotdbValue) list;
    ARRAY_OF(int64_t) rows; /* for each op, its row in the batch; -1 for the class's definition */
    int64_t row;
    bool makes_dates;
} Ops;

static char *definition_new(const Import *import) {
    char *source;
    size_t size;
    FILE *out = allocated(open_memstream(&source, &size));
    fprintf(out, "Class define(\"%s\",", import->class_name);
    for (const Column *column = import->columns.items; column < import->columns.items + import->columns.count;
         column++) {
        if (!*column->name) continue;
        fputs("\n    slot(\"", out);
        for (const char *at = column->name; *at; at++)
            fprintf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
        /* An empty cell is nil, while a key that a JSON object lacks leaves its slot unbound. */
        fputs(import->is_json ? "\")" : "\") initValue(nil)", out);
    }
    fputs(")\nnil", out);
    return allocated(fclose(out) == 0 ? source : NULL);
}

Batch *batch_new(Import *import) {
    Batch *batch = allocated(calloc(1, sizeof *batch));
    batch->import = import;
    batch->zone = zone_new();
    batch->limit = BATCH_ROWS;
    if (!import->class_info.exists) batch->definition = definition_new(import);
    return batch;
}

void batch_free(Batch *batch) {
    if (!batch) return;
    msgpack_zone_free(batch->zone);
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

/* Adds an op, and gives the placeholder by which later ops refer to its result. */
static SlotdbValue add_op(Ops *ops, SlotdbValue op) {
    must_append(&ops->list, kept_list(ops->zone, op));
    must_append(&ops->rows, ops->row);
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
    size_t size = count * sizeof(SlotdbEntry);
    SlotdbValue copy =
        value.type == MSGPACK_OBJECT_ARRAY
            ? kept_list(ops->zone, value)
            : slotdb_map(memcpy(zone_array(ops->zone, 1, size), value.via.map.ptr, size), count);
    for (uint32_t i = 0; i < count; i++) *member_at(&copy, i) = for_wire(ops, *member_at(&value, i));
    return copy;
}

/* Sets `*failed_row` to the row that the server refused, or to -1. */
static SlotdbStatus send_rows(Batch *batch, uint32_t first, uint32_t count, int64_t *failed_row) {
    Cli *cli = batch->import->cli;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    Ops ops = {.batch = batch, .zone = zone, .row = -1};
    if (batch->definition)
        add_op(&ops, SLOTDB_LIST(slotdb_text("exec"), slotdb_text(batch->definition), slotdb_text("import")));
    for (ops.row = first; ops.row < first + count; ops.row++)
        add_op(&ops, SLOTDB_LIST(slotdb_text("new"), slotdb_text(batch->import->class_name),
                                 for_wire(&ops, batch->rows[ops.row])));
    SlotdbStatus status = cli_try(cli, "txn",
                                  SLOTDB_LIST(slotdb_list(ops.list.items, (uint32_t)ops.list.count),
                                              SLOTDB_MAP(FIELD("results", slotdb_list(NULL, 0)))),
                                  NULL);
    int64_t op = -1;
    if (status) slotdb_read_int(slotdb_field(slotdb_error(cli->db), "op"), &op);
    *failed_row = op >= 0 && op < (int64_t)ops.rows.count ? ops.rows.items[op] : -1;
    array_deinit(&ops.list);
    array_deinit(&ops.rows);
    if (status != SLOTDB_DENIED || !ops.makes_dates || batch->definition) return status;
    cli_note("Only an admin can store a date's offset, so each date is stored as the same instant in UTC.");
    batch->drops_offsets = true;
    return send_rows(batch, first, count, failed_row);
}

static bool report_row(Batch *batch, uint32_t first, uint32_t count, int64_t row, SlotdbStatus status) {
    Import *import = batch->import;
    if (status == SLOTDB_UNKNOWN_OUTCOME || status == SLOTDB_INTERRUPTED) batch->doubtful = count;
    if (row < 0 || cli_interrupted) return cli_report(import->cli);
    return import_fail(import, import->skipped + import->stored + row - first + 1, batch->lines[row],
                       "%s: %s", slotdb_status_name(status), slotdb_message(import->cli->db));
}

bool batch_finish(Batch *batch) {
    for (uint32_t first = 0; first < batch->count || batch->definition;) {
        uint32_t count = batch->count - first < batch->limit ? batch->count - first : batch->limit;
        if (cli_interrupted) return cli_fail("interrupted");
        int64_t failed_row;
        SlotdbStatus status = send_rows(batch, first, count, &failed_row);
        if ((status == SLOTDB_BUDGET || status == SLOTDB_LIMIT) && count > 1 && !cli_interrupted) {
            batch->limit = (count + 3) / 4;
            continue;
        }
        if (status) return report_row(batch, first, count, failed_row, status);
        free(batch->definition);
        batch->definition = NULL;
        batch->import->stored += count;
        first += count;
    }
    batch->count = 0;
    batch->bytes = batch->slots = 0;
    msgpack_zone_clear(batch->zone);
    return true;
}

bool batch_add(Batch *batch, SlotdbValue slots, size_t size) {
    batch->lines[batch->count] = batch->import->line;
    batch->rows[batch->count++] = slots;
    batch->bytes += size;
    batch->slots += slotdb_count(&slots);
    return (batch->count < batch->limit && batch->bytes < BATCH_BYTES && batch->slots < BATCH_SLOTS) ||
           batch_finish(batch);
}

void batch_explain(Batch *batch) {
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
