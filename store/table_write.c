/* The loop only lists edits. All the work of turning them into nodes is table_write's, on the sweep's thread.
 */
#include "core/base/array.h"
#include "core/base/tag.h"
#include "store/table.h"
#include "store/tree/template.h"

#include <errno.h>

enum { SIZE_BYTES = 4, BIN32_SIZE = 5, ZONE_CHUNK_BYTES = 64 << 10 };

/* LMDB's values, and so a node of one row, stay below 4 GiB. */
static const size_t BODY_BYTES_MAX = UINT32_MAX - NODE_BYTES;

/* In a list of edits, each is followed by its key and its body. */
typedef struct {
    uint64_t stamp;
    uint32_t body_size;
    uint16_t key_size;
    uint8_t form;
    bool is_system : 1, removes : 1;
} EditHeader;

/* Reserves room for the body, which is to follow. */
static Status begin_edit(ByteBuffer *edits, EditHeader header, Bytes key, size_t body_size, Error *error) {
    if (body_size > BODY_BYTES_MAX) return error_set(error, ERR_STORAGE, "a record is larger than 4 GiB");
    header.body_size = (uint32_t)body_size;
    header.key_size = (uint16_t)key.size;
    if (!byte_buffer_reserve(edits, sizeof header + key.size + body_size)) return store_out_of_memory(error);
    byte_buffer_put(edits, (Bytes){(const char *)&header, sizeof header});
    byte_buffer_put(edits, key);
    return STATUS_OK;
}

static void put_size(ByteBuffer *edits, size_t size) {
    save_be32(edits->data + edits->size, (uint32_t)size);
    edits->size += SIZE_BYTES;
}

static Status put_entity(ByteBuffer *edits, Oid oid, EditHeader header, StoredEntity *entity, Error *error) {
    char key[sizeof oid];
    save_be64(key, oid);
    size_t changes_size = 0;
    StoredEntity counted = *entity;
    for (Bytes change; stored_entity_next_change(&counted, &change);)
        changes_size += SIZE_BYTES + change.size;
    if (changes_size && header.form == ROW_WHOLE) header.form = ROW_CHANGED;
    size_t size = (changes_size ? BIN32_SIZE + changes_size : 0) + entity->record.size;
    if (begin_edit(edits, header, (Bytes){key, sizeof key}, size, error)) return error->status;
    if (changes_size) {
        byte_buffer_put(edits, bytes_of("\xc6"));
        put_size(edits, changes_size);
    }
    for (Bytes change; changes_size && stored_entity_next_change(entity, &change);) {
        put_size(edits, change.size);
        byte_buffer_put(edits, change);
    }
    byte_buffer_put(edits, entity->record);
    return STATUS_OK;
}

Status edits_put_entity(ByteBuffer *edits, Oid oid, uint64_t commit, StoredEntity *entity, Error *error) {
    return put_entity(edits, oid, (EditHeader){.stamp = commit, .removes = !entity},
                      entity ? entity : &(StoredEntity){0}, error);
}

Status edits_put_damaged(ByteBuffer *edits, Oid oid, uint64_t commit, StoredEntity *changes, Error *error) {
    changes->record = (Bytes){0};
    return put_entity(edits, oid, (EditHeader){.stamp = commit, .form = ROW_LOST}, changes, error);
}

Status edits_put_system(ByteBuffer *edits, Bytes key, uint64_t commit, Bytes value, Error *error) {
    EditHeader header = {.stamp = commit, .is_system = true, .removes = value.size == 0};
    if (begin_edit(edits, header, key, value.size, error)) return error->status;
    byte_buffer_put(edits, value);
    return STATUS_OK;
}

Status edits_put_damaged_system(ByteBuffer *edits, Bytes key, Error *error) {
    return begin_edit(edits, (EditHeader){.form = ROW_LOST, .is_system = true}, key, 0, error);
}

bool edits_next_key(Bytes *edits, Bytes *key, bool *is_system) {
    if (edits->size == 0) return false;
    EditHeader header;
    memcpy(&header, edits->data, sizeof header);
    *key = (Bytes){edits->data + sizeof header, header.key_size};
    *is_system = header.is_system;
    *edits = bytes_after(*edits, sizeof header + header.key_size + header.body_size);
    return true;
}

/* ---- From edits to rows ---- */

typedef ARRAY_OF(TreeEdit) TreeEdits;

/* Takes the template out of a record. `*last` is the one before, which is used again if it is the same. */
static bool split_record(Row *row, Bytes *last, msgpack_zone *zone) {
    char shared[ROW_SHARED_MAX], values[NODE_BYTES];
    size_t shared_size, body_size;
    if (row->body.size > NODE_BYTES || record_kind(row->body) > TAG_LAST_OBJECT) return true;
    if (!template_split(row->body, shared, &shared_size, values, &body_size)) return true;
    char *body = msgpack_zone_malloc_no_align(zone, body_size + 1);
    if (!body) return false;
    if (bytes_compare(*last, (Bytes){shared, shared_size}) != 0) {
        char *kept = msgpack_zone_malloc_no_align(zone, shared_size);
        if (!kept) return false;
        *last = (Bytes){memcpy(kept, shared, shared_size), shared_size};
    }
    row->form = ROW_TEMPLATED;
    row->shared = *last;
    row->body = (Bytes){memcpy(body, values, body_size), body_size};
    return true;
}

static bool read_edits(Bytes edits, msgpack_zone *zone, TreeEdits *entities, TreeEdits *system) {
    for (Bytes last_template = {0}; edits.size > 0;) {
        EditHeader header;
        memcpy(&header, edits.data, sizeof header);
        Bytes key = {edits.data + sizeof header, header.key_size};
        Row row = {.key = key,
                   .body = {key.data + key.size, header.body_size},
                   .stamp = header.stamp,
                   .form = header.form};
        edits = bytes_after(edits, sizeof header + key.size + row.body.size);
        if (!header.is_system && row.form == ROW_WHOLE && !split_record(&row, &last_template, zone))
            return false;
        row.checksum = row_checksum(row.body);
        TreeEdits *list = header.is_system ? system : entities;
        if (!array_append(list, (TreeEdit){row, header.removes})) return false;
    }
    return true;
}

/* By key, and for one key in the order of the list, where the keys still lie. */
static int compare_edits(const void *left_edit, const void *right_edit) {
    Bytes left = ((const TreeEdit *)left_edit)->row.key, right = ((const TreeEdit *)right_edit)->row.key;
    int order = bytes_compare(left, right);
    return order ? order : (left.data > right.data) - (left.data < right.data);
}

/* A sweep's edits are in order already; those of a dump that is being loaded need not be. */
static void put_in_order(TreeEdits *edits) {
    TreeEdit *items = edits->items;
    size_t rising = 1, kept = 0;
    while (rising < edits->count && bytes_compare(items[rising - 1].row.key, items[rising].row.key) < 0)
        rising++;
    if (rising >= edits->count) return;
    qsort(items, edits->count, sizeof *items, compare_edits);
    for (size_t i = 0; i < edits->count; i++)
        if (i + 1 == edits->count || bytes_compare(items[i].row.key, items[i + 1].row.key) != 0)
            items[kept++] = items[i];
    edits->count = kept;
}

static int update_trees(TreeReader *reader, Bytes edits, TableTrees *trees, ByteBuffer *batch) {
    TreeEdits entities = {0}, system = {0};
    TreeWriter writer = {reader, msgpack_zone_new(ZONE_CHUNK_BYTES), batch, trees->last_number};
    int code = writer.zone && read_edits(edits, writer.zone, &entities, &system) ? 0 : ENOMEM;
    put_in_order(&entities);
    put_in_order(&system);
    if (!code) code = tree_update(&writer, &trees->entities, entities.items, entities.count);
    if (!code) code = tree_update(&writer, &trees->system, system.items, system.count);
    trees->last_number = writer.last_number;
    array_deinit(&entities);
    array_deinit(&system);
    msgpack_zone_free(writer.zone);
    return code;
}

int table_write(Disk *disk, Bytes edits, TableState *state, Bytes batch) {
    ByteBuffer writes = {0};
    TreeReader reader = {.disk = disk};
    TableState old = {0}, next = *state;
    TableTrees trees;
    int code = byte_buffer_append(&writes, batch.data, batch.size)
                   ? disk->read_begin(disk, &reader.table_read)
                   : ENOMEM;
    if (!code) code = table_read_state(disk, reader.table_read, &old, &trees);
    if (!code && old.generation < state->generation) code = EBADMSG;
    next.generation = old.generation + 1;
    if (!code && edits.size > 0) code = update_trees(&reader, edits, &trees, &writes);
    tree_reader_deinit(&reader);
    if (!code)
        code = table_put_state(&writes, &next, &trees) ? disk->table_write(disk, byte_buffer_bytes(&writes))
                                                       : ENOMEM;
    byte_buffer_deinit(&writes);
    if (!code) *state = next;
    return code;
}

Status table_write_state(Disk *disk, TableState *state, Error *error) {
    int code = table_write(disk, (Bytes){0}, state, (Bytes){0});
    return code ? disk_error(disk, code, "write", TABLE_NAME, error) : STATUS_OK;
}

int table_write_again(Disk *disk, uint64_t *generation) {
    TableRead *table_read;
    TableState state;
    TableTrees trees;
    int code = disk->read_begin(disk, &table_read);
    if (code) return code;
    code = table_read_state(disk, table_read, &state, &trees);
    disk->read_end(disk, table_read);
    if (!code && state.generation < *generation) code = EBADMSG;
    if (!code) code = table_write(disk, (Bytes){0}, &state, (Bytes){0});
    if (!code) *generation = state.generation;
    return code;
}

/* ---- A new table ---- */

Status table_create(Disk *disk, Error *error) {
    int code = disk->table_open(disk, TABLE_NEW_NAME, FILE_REPLACE);
    if (code) return disk_error(disk, code, "make", TABLE_NAME, error);
    return table_start(disk, &(TableState){.phase = TABLE_BUILDING}, error);
}

Status table_publish(Disk *disk, Identity identity, CommitTotals totals, HistoryMark history,
                     RoundsMark rounds, Error *error) {
    TableState state = {.identity = identity,
                        .checkpoint = totals,
                        .newest = totals.commit,
                        .stopped = true,
                        .history = history,
                        .rounds = rounds};
    Status status = table_write_state(disk, &state, error);
    disk->table_close(disk);
    if (status) return status;
    int code = disk->rename(disk, TABLE_NEW_NAME, TABLE_NAME);
    if (!code) code = disk->sync_names(disk);
    return code ? disk_error(disk, code, "make", TABLE_NAME, error) : STATUS_OK;
}
