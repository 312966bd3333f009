#include "store/view.h"

#include <inttypes.h>

void view_refresh(View *view) {
    table_end_read(&view->table);
}

void view_deinit(View *view) {
    table_reader_deinit(&view->table);
    view->swept_to = view->table.least_generation = 0;
    for (int i = 0; i < MEMTABLE_COUNT; i++) memtable_deinit(&view->memtables[i]);
}

bool view_is_freed(const View *view, Oid oid) {
    const MemtableItem *newest = memtable_find(&view->memtables[MEMTABLE_ACTIVE], oid);
    if (!newest) newest = memtable_find(&view->memtables[MEMTABLE_FROZEN], oid);
    return newest && newest->next->kind == COMMIT_FREE;
}

static Status no_such_object(Oid oid, Error *error) {
    return error_set(error, ERR_NOT_FOUND, "there is no object %" PRIu64 ": it was freed, or never stored",
                     oid);
}

Status entity_assemble(TableReader *table, Oid oid, const EntityItems *items, Oid swept_to, StoredEntity *out,
                       bool *is_damaged, Error *error) {
    const MemtableItem *whole = items->whole;
    if (whole && whole->kind == COMMIT_FREE) return no_such_object(oid, error);

    bool is_lost = false;
    Status status = table_get(table, oid, out, &is_lost, error);
    if (status && status != ERR_NOT_FOUND && !is_lost) return status;
    if (whole && (status ? !is_lost || oid > swept_to : out->commit < whole->commit)) {
        /* Items of the same commit that follow it are still to be applied. */
        *out = (StoredEntity){.record = memtable_item_payload(whole), .commit = whole->commit - 1};
        is_lost = false;
    } else if (status == ERR_NOT_FOUND) {
        if (!items->last[MEMTABLE_FROZEN] && !items->last[MEMTABLE_ACTIVE]) return no_such_object(oid, error);
        *out = (StoredEntity){0};
    }
    for (int i = 0; i < MEMTABLE_COUNT; i++) {
        out->next[i] = items->first[i];
        out->last[i] = items->last[i];
    }
    if (is_damaged) *is_damaged = is_lost;
    return is_lost ? ERR_STORAGE : STATUS_OK;
}

size_t view_read_in_place(View *view, const Oid *ids, size_t count, RawRecord *records) {
    count = table_read_in_place(&view->table, ids, count, records);
    for (int layer = 0; layer < MEMTABLE_COUNT; layer++)
        for (size_t i = 0; i < count; i++)
            if (memtable_find(&view->memtables[layer], ids[i])) records[i] = (RawRecord){0};
    return count;
}

Status view_get(View *view, Oid oid, StoredEntity *out, bool *is_damaged, Error *error) {
    EntityItems items = {0};
    for (int i = MEMTABLE_COUNT - 1; i >= 0 && !items.whole; i--) {
        items.last[i] = memtable_find(&view->memtables[i], oid);
        if (!items.last[i]) continue;
        items.first[i] = items.last[i]->next;
        if (items.first[i]->kind != COMMIT_CHANGE) items.whole = items.first[i];
    }
    return entity_assemble(&view->table, oid, &items, view->swept_to, out, is_damaged, error);
}

static const MemtableItem *find_unswept(const View *view, Bytes key) {
    const MemtableItem *item = memtable_find_system(&view->memtables[MEMTABLE_ACTIVE], key);
    return item ? item : memtable_find_system(&view->memtables[MEMTABLE_FROZEN], key);
}

Status view_system_get(View *view, Bytes key, Bytes *value, Error *error) {
    const MemtableItem *item = find_unswept(view, key);
    if (item && item->size > 0) {
        *value = memtable_item_payload(item);
        return STATUS_OK;
    }
    Status status = item || key.size == 0 || key.size > STORE_SYSTEM_KEY_MAX
                        ? ERR_NOT_FOUND
                        : table_system_get(&view->table, key, value, error);
    return status == ERR_NOT_FOUND ? error_set(error, ERR_NOT_FOUND, "there is no such system record")
                                   : status;
}

/* Goes through LMDB's system keys that have a prefix. */
typedef struct {
    TableReader *table;
    Bytes prefix;
    TreeEntry entry;
    bool has_entry;
} StoredKeys;

static Status seek_stored(StoredKeys *keys, Bytes from, Error *error) {
    Status status = table_system_seek(keys->table, from, &keys->entry, error);
    keys->has_entry = !status && bytes_have_prefix(keys->entry.row.key, keys->prefix);
    return status == ERR_NOT_FOUND ? STATUS_OK : status;
}

static Status seek_stored_after(StoredKeys *keys, Bytes key, Error *error) {
    TreeKey from = tree_key_after(&keys->table->trees.system, key);
    return seek_stored(keys, tree_key_bytes(&from), error);
}

static Status pass_stored(StoredKeys *keys, Error *error) {
    const Row *row = &keys->entry.row;
    if (row->form != ROW_LOST) return seek_stored_after(keys, row->key, error);
    keys->has_entry = false;
    return row->shared.size ? seek_stored(keys, row->shared, error) : STATUS_OK;
}

/* Whether the stored entry stands for this key and no other, so that a newer item of the key replaces it. */
static bool is_only(const StoredKeys *keys, Bytes key) {
    const Row *row = &keys->entry.row;
    return bytes_compare(row->key, key) == 0 &&
           (row->form != ROW_LOST ||
            (row->shared.size == key.size + 1 && bytes_have_prefix(row->shared, key) &&
             row->shared.data[key.size] == 0));
}

static Status merge_system(View *view, const MemtableItems *sorted, Bytes prefix, Bytes after,
                           SystemVisitor *visit, void *context, Error *error) {
    StoredKeys stored = {.table = &view->table, .prefix = prefix};
    if (prefix.size > STORE_SYSTEM_KEY_MAX) return STATUS_OK;
    if (after.size > STORE_SYSTEM_KEY_MAX) after.size = STORE_SYSTEM_KEY_MAX;
    Status status = after.size > 0 && bytes_compare(after, prefix) >= 0
                        ? seek_stored_after(&stored, after, error)
                        : seek_stored(&stored, prefix, error);
    bool met_damage = false, goes_on = true;
    for (size_t i = 0; !status && goes_on && (stored.has_entry || i < sorted->count);) {
        const Row *row = &stored.entry.row;
        Bytes key = i < sorted->count ? memtable_item_key(sorted->items[i]) : (Bytes){0};
        if (i < sorted->count && (!stored.has_entry || bytes_compare(key, row->key) <= 0)) {
            Bytes value = memtable_item_payload(sorted->items[i]);
            goes_on = value.size == 0 || visit(context, key, value);
            while (i < sorted->count && bytes_compare(memtable_item_key(sorted->items[i]), key) == 0) i++;
            if (!stored.has_entry || !is_only(&stored, key)) continue;
        } else if (row->form == ROW_LOST) {
            met_damage = true;
        } else {
            goes_on = visit(context, row->key, row->body);
        }
        if (goes_on) status = pass_stored(&stored, error);
    }
    return !status && met_damage ? table_system_damage(error) : status;
}

Status view_system_scan(View *view, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                        Error *error) {
    MemtableItems items = {0};
    Status status = STATUS_OK;
    for (int i = 0; i < MEMTABLE_COUNT && !status; i++)
        status = memtable_collect_system(&view->memtables[i], prefix, after, &items, error);
    memtable_sort(&items);
    if (!status) status = merge_system(view, &items, prefix, after, visit, context, error);
    array_deinit(&items);
    return status;
}

typedef struct {
    const View *view;
    SystemVisitor *visit;
    void *context;
} SweptScan;

static bool visit_swept(void *context, Bytes key, Bytes value) {
    SweptScan *scan = context;
    return scan->visit(scan->context, key, find_unswept(scan->view, key) ? bytes_of("") : value);
}

Status view_system_scan_swept(View *view, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                              Error *error) {
    return merge_system(view, &(MemtableItems){0}, prefix, after, visit_swept,
                        &(SweptScan){view, visit, context}, error);
}

static size_t first_from_commit(const MemtableItems *log, uint64_t commit) {
    size_t low = 0;
    for (size_t high = log->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (log->items[middle]->commit < commit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void view_system_scan_unswept(const View *view, Bytes prefix, uint64_t *from_commit, SystemVisitor *visit,
                              void *context) {
    for (int layer = 0; layer < MEMTABLE_COUNT; layer++) {
        const MemtableItems *log = &view->memtables[layer].system_log;
        for (size_t i = first_from_commit(log, *from_commit); i < log->count; i++) {
            const MemtableItem *item = log->items[i];
            Bytes key = memtable_item_key(item);
            *from_commit = item->commit;
            if (item->size > 0 && bytes_have_prefix(key, prefix) && find_unswept(view, key) == item &&
                !visit(context, key, memtable_item_payload(item)))
                return;
        }
        if (log->count > 0 && log->items[log->count - 1]->commit == *from_commit) ++*from_commit;
    }
}
