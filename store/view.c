#include "store/view.h"

#include <errno.h>
#include <inttypes.h>

Status view_begin_read(View *view, Error *error) {
    int code = view->table_read ? 0 : view->disk->read_begin(view->disk, &view->table_read);
    return code ? disk_error(view->disk, code, "read", TABLE_NAME, error) : STATUS_OK;
}

void view_refresh(View *view) {
    if (view->table_read) view->disk->read_end(view->disk, view->table_read);
    view->table_read = NULL;
}

void view_deinit(View *view) {
    view_refresh(view);
    for (int i = 0; i < MEMTABLE_COUNT; i++) memtable_deinit(&view->memtables[i]);
}

/* Fails with ERR_NOT_FOUND, and no message, if there is no such key. */
static Status find(View *view, Space space, bool or_next, Bytes *key, Bytes *value, Error *error) {
    if (view_begin_read(view, error)) return error->status;
    int code = view->disk->find(view->disk, view->table_read, space, or_next, key, value);
    if (code == ENOENT) return ERR_NOT_FOUND;
    return code ? disk_error(view->disk, code, "read", TABLE_NAME, error) : STATUS_OK;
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

Status view_get(View *view, Oid oid, StoredEntity *out, bool *is_damaged, Error *error) {
    /* The newest whole record in the memtable, and the items from there on. */
    const MemtableItem *whole = NULL, *last[MEMTABLE_COUNT] = {0};
    for (int i = MEMTABLE_COUNT - 1; i >= 0 && !whole; i--) {
        last[i] = memtable_find(&view->memtables[i], oid);
        if (last[i] && last[i]->next->kind != COMMIT_CHANGE) whole = last[i]->next;
    }
    if (whole && whole->kind == COMMIT_FREE) return no_such_object(oid, error);

    EntityKey key = entity_key(oid);
    Bytes key_bytes = entity_key_bytes(&key), value;
    Status status = find(view, SPACE_ENTITIES, false, &key_bytes, &value, error);
    if (status && status != ERR_NOT_FOUND) return status;
    bool is_sound = !status && table_value_decode(key_bytes, value, out);
    if (whole && (!is_sound || out->commit < whole->commit)) {
        /* Items of the same commit that follow it are still to be applied. */
        *out = (StoredEntity){.record = memtable_item_payload(whole), .commit = whole->commit - 1};
    } else if (status) {
        if (!last[MEMTABLE_FROZEN] && !last[MEMTABLE_ACTIVE]) return no_such_object(oid, error);
        *out = (StoredEntity){0};
    } else if (!is_sound) {
        if (is_damaged) *is_damaged = true;
        return error_set(error, ERR_STORAGE,
                         "the record of object %" PRIu64
                         " is damaged; run `slotdb check`, and restore it from a backup",
                         oid);
    }
    for (int i = 0; i < MEMTABLE_COUNT; i++) {
        out->last[i] = last[i];
        out->next[i] = last[i] ? last[i]->next : NULL;
    }
    return STATUS_OK;
}

Status view_next_in_table(View *view, Oid after, Oid *out, Error *error) {
    EntityKey from = entity_key(after + 1);
    Bytes key = entity_key_bytes(&from), value;
    Status status = find(view, SPACE_ENTITIES, true, &key, &value, error);
    *out = 0;
    if (status) return status == ERR_NOT_FOUND ? STATUS_OK : status;
    if (key.size == sizeof(Oid)) *out = load_be64(key.data);
    if (*out > after && *out >> ENTRY_KIND_SHIFT == 0) return STATUS_OK;
    return error_set(error, ERR_STORAGE, "%s/" TABLE_NAME " has a damaged key; restore a backup",
                     view->disk->path);
}

static Status decode_system(Bytes key, Bytes stored, Bytes *value, Error *error) {
    StoredEntity decoded;
    if (!table_value_decode(key, stored, &decoded))
        return error_set(error, ERR_STORAGE,
                         "a system record is damaged; run `slotdb check`, and restore a backup");
    *value = decoded.record;
    return STATUS_OK;
}

Status view_system_get(View *view, Bytes key, Bytes *value, Error *error) {
    const MemtableItem *item = memtable_find_system(&view->memtables[MEMTABLE_ACTIVE], key);
    if (!item) item = memtable_find_system(&view->memtables[MEMTABLE_FROZEN], key);
    if (item && item->size > 0) {
        *value = memtable_item_payload(item);
        return STATUS_OK;
    }
    Bytes stored;
    Status status = ERR_NOT_FOUND;
    if (!item && key.size > 0 && key.size <= STORE_SYSTEM_KEY_MAX)
        status = find(view, SPACE_SYSTEM, false, &key, &stored, error);
    if (status == ERR_NOT_FOUND) return error_set(error, ERR_NOT_FOUND, "there is no such system record");
    return status ? status : decode_system(key, stored, value, error);
}

/* The first key in LMDB's system space that is above `after` and has `prefix`; an empty one if there is none.
 */
static Status next_stored(View *view, Bytes prefix, Bytes after, Bytes *key, Bytes *value, Error *error) {
    char from[STORE_SYSTEM_KEY_MAX] = {0};
    *key = prefix;
    if (after.size > 0 && bytes_compare(after, prefix) >= 0) {
        /* The least key above `after`: one zero longer, or failing that with its last byte below 0xff raised.
         */
        size_t size = after.size < sizeof from ? after.size : sizeof from;
        memcpy(from, after.data, size);
        if (size < sizeof from) {
            size++;
        } else {
            while (size > 0 && from[size - 1] == '\xff') size--;
            if (size > 0) from[size - 1] = (char)((unsigned char)from[size - 1] + 1);
        }
        *key = (Bytes){from, size};
        if (size == 0) return STATUS_OK;
    }
    Status status =
        key->size > sizeof from ? ERR_NOT_FOUND : find(view, SPACE_SYSTEM, true, key, value, error);
    if (status || !bytes_have_prefix(*key, prefix)) *key = (Bytes){0};
    return status == ERR_NOT_FOUND ? STATUS_OK : status;
}

static Status merge_system(View *view, const MemtableItems *sorted, Bytes prefix, Bytes after,
                           SystemVisitor *visit, void *context, Error *error) {
    const MemtableItem *const *items = sorted->items;
    size_t count = sorted->count;
    for (size_t i = 0;;) {
        Bytes key, value = {0};
        if (next_stored(view, prefix, after, &key, &value, error)) return error->status;
        while (i < count && bytes_compare(memtable_item_key(items[i]), after) <= 0) i++;
        if (i < count && (key.size == 0 || bytes_compare(memtable_item_key(items[i]), key) <= 0)) {
            key = memtable_item_key(items[i]);
            value = memtable_item_payload(items[i]);
        } else if (key.size == 0) {
            return STATUS_OK;
        } else if (decode_system(key, value, &value, error)) {
            return error->status;
        }
        if (value.size > 0 && !visit(context, key, value)) return STATUS_OK;
        after = key;
    }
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
