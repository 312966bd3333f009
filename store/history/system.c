/* The system space, as history shows it: LMDB's, behind an overlay of what images and commits say. */
#include "store/history/reader.h"

enum { ZONE_CHUNK_BYTES = 8 << 10 };

typedef struct {
    SystemOverlay *overlay;
    KeyRule rule; /* of the entries to take */
    bool failed;
} Loading;

static bool add(Loading *loading, Bytes key, Bytes value, bool is_lost) {
    SystemOverlay *overlay = loading->overlay;
    if (!overlay->zone) overlay->zone = msgpack_zone_new(ZONE_CHUNK_BYTES);
    char *copy = overlay->zone ? msgpack_zone_malloc_no_align(overlay->zone, key.size + value.size) : NULL;
    if (copy && key.size) memcpy(copy, key.data, key.size);
    if (copy && value.size) memcpy(copy + key.size, value.data, value.size);
    size_t rank = overlay->entries.count;
    loading->failed |=
        !copy || !array_append(&overlay->entries,
                               (SystemEntry){{copy, key.size}, {copy + key.size, value.size}, rank, is_lost});
    return !loading->failed;
}

static bool add_entry(void *context, uint64_t commit, const CommitEntry *entry) {
    Loading *loading = context;
    return system_key_rule(entry->key) != loading->rule || add(loading, entry->key, entry->payload, false);
}

/* The newest come first, so that a key's first image ranks highest. */
static Status add_images(HistoryReader *reader, Loading *loading, size_t anchor, Error *error) {
    BlockList *blocks = &reader->found;
    blocks->count = 0;
    for (size_t i = anchor; i < reader_tail(reader); i++)
        if (blocks_find(reader, &reader->volumes.items[i], BLOCK_IMAGES, 0, blocks, error))
            return error->status;
    for (size_t i = blocks->count; i-- > 0;) {
        Block *block = blocks->items[i];
        if (block_use(reader, block, true, error)) return error->status;
        for (size_t at = 0; at < block->ids.count && block->ids.items[at].oid == 0; at++) {
            Image image = block_image(block, &block->ids.items[at]);
            add(loading, image.folded, image.record, image.form == IMAGE_LOST);
        }
        block_release(reader, block);
    }
    return STATUS_OK;
}

static int compare_entries(const void *left, const void *right) {
    const SystemEntry *one = left, *other = right;
    int order = bytes_compare(one->key, other->key);
    return order ? order : (one->rank < other->rank) - (one->rank > other->rank);
}

static void keep_highest_ranks(SystemOverlay *overlay) {
    SystemEntry *entries = overlay->entries.items;
    if (overlay->entries.count < 2) return;
    qsort(entries, overlay->entries.count, sizeof *entries, compare_entries);
    size_t kept = 1;
    for (size_t i = 1; i < overlay->entries.count; i++)
        if (bytes_compare(entries[i].key, entries[kept - 1].key) != 0) entries[kept++] = entries[i];
    overlay->entries.count = kept;
}

Status overlay_load(HistoryReader *reader, SystemOverlay *overlay, uint64_t commit, Error *error) {
    if (overlay->is_loaded) return STATUS_OK;
    if (reader_prepare(reader, error)) return error->status;
    size_t anchor = reader_anchor(reader, commit);
    uint64_t base = reader->volumes.items[anchor].info.header.base.commit;
    uint64_t checkpoint = reader->view.table.state.checkpoint.commit;
    Loading past = {overlay, .rule = KEY_HAS_PAST}, present = {overlay, .rule = KEY_IS_PRESENT};
    bool failed = add_images(reader, &past, anchor, error) ||
                  past_visit_entries(reader, 0, base, commit, add_entry, &past, error) ||
                  past_visit_entries(reader, 0, checkpoint, reader->newest, add_entry, &present, error) ||
                  ((past.failed || present.failed) && store_out_of_memory(error));
    if (failed) {
        overlay_deinit(overlay);
        return error->status;
    }
    keep_highest_ranks(overlay);
    overlay->is_loaded = true;
    return STATUS_OK;
}

void overlay_deinit(SystemOverlay *overlay) {
    array_deinit(&overlay->entries);
    msgpack_zone_free(overlay->zone);
    *overlay = (SystemOverlay){0};
}

/* The index of the first entry whose key is at least `key`. */
static size_t find(const SystemOverlay *overlay, Bytes key) {
    size_t low = 0;
    for (size_t high = overlay->entries.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (bytes_compare(overlay->entries.items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

typedef struct {
    const SystemOverlay *overlay;
    size_t next;
    Bytes prefix;
    SystemVisitor *visit;
    void *context;
    bool has_stopped, has_met_damage;
} Merge;

/* Visits the overlay's entries up to `key`, or with NULL all. Gives whether `key` was among them. */
static bool visit_overlay(Merge *merge, const Bytes *key) {
    for (; merge->next < merge->overlay->entries.count && !merge->has_stopped; merge->next++) {
        const SystemEntry *entry = &merge->overlay->entries.items[merge->next];
        int order = key ? bytes_compare(entry->key, *key) : -1;
        if (order > 0 || !bytes_have_prefix(entry->key, merge->prefix)) return false;
        merge->has_met_damage |= entry->is_lost;
        merge->has_stopped = entry->value.size > 0 && !merge->visit(merge->context, entry->key, entry->value);
        if (order < 0) continue;
        merge->next++;
        return true;
    }
    return false;
}

static bool visit_stored(void *context, Bytes key, Bytes value) {
    Merge *merge = context;
    if (!visit_overlay(merge, &key) && !merge->has_stopped && system_key_rule(key) != KEY_IS_HIDDEN)
        merge->has_stopped = !merge->visit(merge->context, key, value);
    return !merge->has_stopped;
}

Status overlay_scan(HistoryReader *reader, const SystemOverlay *overlay, Bytes prefix, Bytes after,
                    SystemVisitor *visit, void *context, Error *error) {
    Merge merge = {overlay, find(overlay, bytes_compare(after, prefix) > 0 ? after : prefix), prefix, visit,
                   .context = context};
    if (merge.next < overlay->entries.count &&
        bytes_compare(overlay->entries.items[merge.next].key, after) == 0)
        merge.next++;
    Status status = view_system_scan(&reader->view, prefix, after, visit_stored, &merge, error);
    (void)visit_overlay(&merge, NULL);
    return !status && merge.has_met_damage ? table_system_damage(error) : status;
}

Status history_system_scan(HistoryReader *reader, Bytes prefix, Bytes after, SystemVisitor *visit,
                           void *context, Error *error) {
    if (overlay_load(reader, &reader->present, reader->newest, error)) return error->status;
    return overlay_scan(reader, &reader->present, prefix, after, visit, context, error);
}

Status history_system_get(HistoryReader *reader, Bytes key, Bytes *value, Error *error) {
    const SystemOverlay *overlay = &reader->present;
    if (overlay_load(reader, &reader->present, reader->newest, error)) return error->status;
    size_t at = find(overlay, key);
    bool is_overlaid = at < overlay->entries.count && bytes_compare(overlay->entries.items[at].key, key) == 0;
    if (!is_overlaid && system_key_rule(key) != KEY_IS_HIDDEN)
        return view_system_get(&reader->view, key, value, error);
    *value = is_overlaid ? overlay->entries.items[at].value : (Bytes){0};
    return value->size ? STATUS_OK : error_set(error, ERR_NOT_FOUND, "there is no such system record");
}
