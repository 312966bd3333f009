/* References from one row of the file to another. A row can be referred to only once it is stored, so a
 * reference to a later row is written afterwards: by batch.c if both are in one transaction, and else here.
 */
#include "clients/cli/import/matching.h"

#include "protocol/wire.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { EXT_FILE_ROW = -102 /* beside those of rich_value.c */, LINKS_AT_ONCE = 1000 };

SlotdbValue file_row_value(msgpack_zone *zone, int64_t row) {
    const char *bytes = memcpy(zone_array(zone, 1, sizeof row), &row, sizeof row);
    return (SlotdbValue){.type = MSGPACK_OBJECT_EXT, .via.ext = {EXT_FILE_ROW, sizeof row, bytes}};
}

bool read_file_row(const SlotdbValue *value, int64_t *row) {
    if (!value || value->type != MSGPACK_OBJECT_EXT || value->via.ext.type != EXT_FILE_ROW) return false;
    memcpy(row, value->via.ext.ptr, sizeof *row);
    return true;
}

Outcome outcome_of(const SlotdbValue *result) {
    const SlotdbValue *word = slotdb_field(result, "outcome");
    for (Outcome outcome = 0; word && outcome < OUTCOME_COUNT; outcome++)
        if (wire_is_text(word, outcome_names[outcome])) return outcome;
    return OUTCOME_CREATED;
}

bool links_init(Links *links, int64_t rows) {
    links->size = (size_t)(rows + 1) * sizeof(StoredRow);
    links->rows = spool_map(links->size);
    links->late = links->rows ? spool_open() : NULL;
    return links->late != NULL;
}

void links_deinit(Links *links) {
    if (links->rows) munmap(links->rows, links->size);
    if (links->late) fclose(links->late);
}

static bool fail_for_spool(void) {
    return cli_fail("cannot use a temporary file: %s; set TMPDIR", strerror(errno));
}

void links_defer(Links *links, LateLink link) {
    links->late_count++;
    fwrite(&link, sizeof link, 1, links->late);
}

void links_note_outcome(Import *import, Links *links, int64_t row, const SlotdbValue *result) {
    if (outcome_of(result) != OUTCOME_UPDATED || links->rows[row].outcome != OUTCOME_UNCHANGED) return;
    links->rows[row].outcome = OUTCOME_UPDATED;
    import->outcomes[OUTCOME_UNCHANGED]--;
    import->outcomes[OUTCOME_UPDATED]++;
}

static bool write_links(Import *import, Links *links, const LateLink *late, uint32_t count) {
    struct {
        SlotdbRoom row, target;
        SlotdbEntry slot;
        SlotdbValue parts[4];
    } rooms[LINKS_AT_ONCE];
    SlotdbValue ops[LINKS_AT_ONCE], options = SLOTDB_MAP(FIELD("outcome", slotdb_bool(true)));
    for (uint32_t i = 0; i < count; i++) {
        rooms[i].slot = (SlotdbEntry){late[i].column->keyword,
                                      slotdb_ref(&rooms[i].target, links->rows[late[i].target].id)};
        rooms[i].parts[0] = slotdb_text("upsert");
        rooms[i].parts[1] = slotdb_ref(&rooms[i].row, links->rows[late[i].row].id);
        rooms[i].parts[2] = slotdb_map(&rooms[i].slot, 1);
        rooms[i].parts[3] = options;
        ops[i] = slotdb_list(rooms[i].parts, LENGTH_OF(rooms[i].parts));
    }
    Cli *cli = import->cli;
    AUTO_RESULT SlotdbValue *results = NULL;
    SlotdbStatus status = cli_try(cli, "txn", SLOTDB_LIST(slotdb_list(ops, count)), &results);
    int64_t op = -1;
    if (status) slotdb_read_int(slotdb_field(slotdb_error(cli->db), "op"), &op);
    if (status && (op < 0 || op >= count)) return cli_report(cli);
    if (status)
        return import_fail(import, late[op].row, late[op].line, "%s: %s", slotdb_status_name(status),
                           slotdb_message(cli->db));
    for (uint32_t i = 0; i < count; i++)
        links_note_outcome(import, links, late[i].row, slotdb_item(results, i));
    return true;
}

bool links_write_late(Import *import, Links *links) {
    if (links->late_count > 0 && (fseeko(links->late, 0, SEEK_SET) != 0 || ferror(links->late)))
        return fail_for_spool();
    while (links->late_count > 0) {
        LateLink late[LINKS_AT_ONCE];
        uint32_t count = (uint32_t)fread(late, sizeof *late, LINKS_AT_ONCE, links->late);
        if (count == 0) return fail_for_spool();
        if (cli_interrupted) return cli_fail("interrupted");
        if (!write_links(import, links, late, count)) return false;
        links->late_count -= count;
    }
    return true;
}
