#include "store/memtable.h"
#include "store/table.h"
#include "store/tree/template.h"

#include <errno.h>
#include <inttypes.h>

enum { SIZE_BYTES = 4, BIN32_SIZE = 5 };

Status table_begin_read(TableReader *reader, Error *error) {
    TreeReader *nodes = &reader->nodes;
    if (LIKELY(nodes->table_read)) return STATUS_OK;
    int code = nodes->disk->read_begin(nodes->disk, &nodes->table_read);
    if (!code) code = table_read_state(nodes->disk, nodes->table_read, &reader->state, &reader->trees);
    if (!code && reader->state.generation < reader->least_generation) code = EBADMSG;
    if (!code) return STATUS_OK;
    tree_reader_end(nodes);
    if (code == EBADMSG) reader->nodes.disk->has_met_damage = true;
    return table_state_error(nodes->disk, code, error);
}

void table_end_read(TableReader *reader) {
    tree_reader_end(&reader->nodes);
    reader->failure = 0;
    byte_buffer_recycle(&reader->record);
}

void table_reader_deinit(TableReader *reader) {
    tree_reader_deinit(&reader->nodes);
    byte_buffer_deinit(&reader->record);
}

static Status status_of(TableReader *reader, int code, Error *error) {
    if (code == 0 || code == ENOENT) return code ? ERR_NOT_FOUND : STATUS_OK;
    if (code == EWOULDBLOCK) return error_set(error, ERR_STORAGE, "the kernel has not cached the record");
    if (!reader->failure) reader->failure = code;
    return disk_error(reader->nodes.disk, code, "read", TABLE_NAME, error);
}

/* ---- Entities ---- */

bool table_changes_are_sound(Bytes changes) {
    while (changes.size >= SIZE_BYTES && load_be32(changes.data) <= changes.size - SIZE_BYTES)
        changes = bytes_after(changes, SIZE_BYTES + (size_t)load_be32(changes.data));
    return changes.size == 0;
}

bool stored_entity_next_change(StoredEntity *entity, Bytes *change) {
    if (entity->folded.size > 0) {
        *change = (Bytes){entity->folded.data + SIZE_BYTES, load_be32(entity->folded.data)};
        entity->folded = bytes_after(entity->folded, SIZE_BYTES + change->size);
        return true;
    }
    for (int i = 0; i < MEMTABLE_COUNT; i++) {
        while (entity->next[i]) {
            const MemtableItem *item = entity->next[i];
            entity->next[i] = item == entity->last[i] ? NULL : item->next;
            if (item->kind != COMMIT_CHANGE || item->commit <= entity->commit) continue;
            *change = memtable_item_payload(item);
            return true;
        }
    }
    return false;
}

/* The body is a bin of changes, and then the record if there is one. */
static bool take_changes(Bytes body, StoredEntity *out) {
    if (body.size < BIN32_SIZE || load_be32(body.data + 1) > body.size - BIN32_SIZE) return false;
    Bytes changes = {body.data + BIN32_SIZE, load_be32(body.data + 1)};
    if (!table_changes_are_sound(changes)) return false;
    out->folded = changes;
    out->record = bytes_after(body, BIN32_SIZE + changes.size);
    return true;
}

Status table_get(TableReader *reader, Oid oid, StoredEntity *out, bool *is_damaged, Error *error) {
    char key[sizeof oid];
    save_be64(key, oid);
    Row row;
    Status status = table_begin_read(reader, error);
    if (!status)
        status = status_of(
            reader, tree_get(&reader->nodes, &reader->trees.entities, (Bytes){key, sizeof key}, &row), error);
    if (status) return status;
    *out = (StoredEntity){.commit = row.stamp};
    if (row.form == ROW_WHOLE) {
        out->record = row.body;
        return STATUS_OK;
    }
    if (row.form == ROW_TEMPLATED) {
        size_t size = row.shared.size + row.body.size;
        if (!byte_buffer_reserve(&reader->record, size)) return store_out_of_memory(error);
        out->record = (Bytes){reader->record.data, size};
        if (template_join(row.shared, row.body, reader->record.data)) return STATUS_OK;
    } else if (take_changes(row.body, out) && row.form == ROW_CHANGED) {
        return STATUS_OK;
    }
    *is_damaged = true;
    reader->nodes.disk->has_met_damage = true;
    return error_set(
        error, ERR_STORAGE,
        "the record of object %" PRIu64 " is damaged; run `slotdb check`, and restore it from a backup", oid);
}

size_t table_read_in_place(TableReader *reader, const Oid *ids, size_t count, RawRecord *records) {
    Error ignored;
    size_t taken = 0;
    if (!table_begin_read(reader, &ignored)) {
        const Tree *tree = &reader->trees.entities;
        for (; taken < count && ids[taken] >= tree->id_limit; taken++) records[taken] = (RawRecord){0};
        const Node *leaf;
        if (taken == 0 && !status_of(reader, tree_scan_leaf(&reader->nodes, tree, ids[0], &leaf), &ignored))
            taken = tree_node_pick(leaf, ids, count, records);
    }
    if (taken == 0) records[taken++] = (RawRecord){0};
    return taken;
}

void table_prefetch(TableReader *reader, const Oid *ids, size_t count, Bytes *records) {
    Error ignored;
    if (table_begin_read(reader, &ignored))
        memset(records, 0, count * sizeof *records);
    else
        tree_prefetch(&reader->nodes, &reader->trees.entities, ids, count, records);
}

Status table_next(TableReader *reader, Oid after, IdSpan *out, Error *error) {
    char from[sizeof after];
    save_be64(from, after + 1);
    TreeEntry entry;
    *out = (IdSpan){0};
    if (table_begin_read(reader, error)) return error->status;
    int code = tree_seek(&reader->nodes, &reader->trees.entities, (Bytes){from, sizeof from}, &entry);
    if (code) return code == ENOENT ? STATUS_OK : status_of(reader, code, error);
    out->first = load_be64(entry.key.bytes);
    out->last = entry.row.form == ROW_LOST ? load_be64(entry.end.bytes) - 1 : out->first;
    return STATUS_OK;
}

/* ---- The system space ---- */

Status table_system_damage(Error *error) {
    return error_set_damage(error, "a system record is damaged; run `slotdb check`, and restore a backup");
}

Status table_system_get(TableReader *reader, Bytes key, Bytes *value, Error *error) {
    Row row;
    Status status = table_begin_read(reader, error);
    if (!status)
        status = status_of(reader, tree_get(&reader->nodes, &reader->trees.system, key, &row), error);
    if (status) return status;
    if (row.form != ROW_WHOLE) {
        reader->nodes.disk->has_met_damage = true;
        return table_system_damage(error);
    }
    *value = row.body;
    return STATUS_OK;
}

Status table_system_seek(TableReader *reader, Bytes from, TreeEntry *out, Error *error) {
    if (table_begin_read(reader, error)) return error->status;
    return status_of(reader, tree_seek(&reader->nodes, &reader->trees.system, from, out), error);
}
