/* Backup files. Numbers are little-endian.
 *
 *     file:   "SlotDBbk" | format u64 | item...
 *     item:   id u64 | first size u32 | second size u32 | first | second | checksum u64
 *
 * A checksum covers its item and is seeded with the one before, so none can be changed, lost or moved. The
 * first item holds the identity and the totals; one with an id, a record and its changes; any other with id
 * 0, a system key and its value; and the last, nothing. */
#include "core/base/byte_order.h"
#include "core/record/references.h"
#include "server/engine/secret.h"
#include "server/engine/tools/tools.h"

#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

#define MAGIC "SlotDBbk"

enum { NUMBER_SIZE = 8, START_SIZE = 16, HEAD_SIZE = 16, TOTALS_SIZE = 3 * NUMBER_SIZE };

typedef struct {
    FILE *file;
    uint64_t checksum, offset;
    ByteBuffer buffer;
    Error *error;
    Status status;  /* of a visitor */
    bool may_go_on; /* the file, past the backup's end */
    bool has_secret;
} Stream;

typedef struct {
    Oid oid;
    Bytes first, second;
} Item;

static Status write_item(Stream *stream, Item item) {
    ByteBuffer *buffer = &stream->buffer;
    buffer->size = 0;
    if (!byte_buffer_reserve(buffer, HEAD_SIZE + item.first.size + item.second.size + NUMBER_SIZE))
        return store_out_of_memory(stream->error);
    save_le64(buffer->data, item.oid);
    save_le32(buffer->data + 8, (uint32_t)item.first.size);
    save_le32(buffer->data + 12, (uint32_t)item.second.size);
    buffer->size = HEAD_SIZE;
    byte_buffer_put(buffer, item.first);
    byte_buffer_put(buffer, item.second);
    stream->checksum = XXH3_64bits_withSeed(buffer->data, buffer->size, stream->checksum);
    save_le64(buffer->data + buffer->size, stream->checksum);
    if (fwrite_unlocked(buffer->data, buffer->size + NUMBER_SIZE, 1, stream->file) == 1) return STATUS_OK;
    return error_set(stream->error, ERR_STORAGE, "cannot write the backup: %s", strerror(errno));
}

static bool write_system_entry(void *context, Bytes key, Bytes value) {
    Stream *stream = context;
    stream->status = write_item(stream, (Item){0, key, value});
    return !stream->status;
}

static Status write_entities(FullScan *scan, Stream *stream, ByteBuffer *changes, Error *error) {
    uint64_t objects = 0;
    for (Oid oid = 0;;) {
        StoredEntity entity;
        snapshot_let_go(scan->snapshot);
        if (snapshot_next(scan->snapshot, &oid, error)) return error->status;
        if (oid == 0) return full_scan_confirm_count(scan, objects, error);
        atomic_store_explicit(&scan->status->at, oid, memory_order_relaxed);
        if (snapshot_get(scan->snapshot, oid, &entity, error)) return error->status;
        objects += oid >= FIRST_USER_OID && !kind_is_piece(record_kind(entity.record));
        changes->size = 0;
        for (Bytes change; stored_entity_next_change(&entity, &change);) {
            char size[sizeof(uint32_t)];
            save_be32(size, (uint32_t)change.size);
            if (!byte_buffer_append(changes, size, sizeof size) ||
                !byte_buffer_append(changes, change.data, change.size))
                return store_out_of_memory(error);
        }
        if (write_item(stream, (Item){oid, entity.record, byte_buffer_bytes(changes)})) return error->status;
    }
}

Status backup_write(FullScan *scan, Error *error) {
    const SnapshotInfo *info = &scan->info;
    char start[START_SIZE] = MAGIC, totals[TOTALS_SIZE];
    save_le64(start + 8, FORMAT_VERSION);
    save_le64(totals, info->commit);
    save_le64(totals + 8, info->next_oid);
    save_le64(totals + 16, info->entities);
    (void)fwrite(start, sizeof start, 1, scan->out);
    Stream stream = {.file = scan->out, .checksum = XXH3_64bits(start, sizeof start), .error = error};
    ByteBuffer changes = {0};
    Item first = {0, {(const char *)info->identity, STORE_IDENTITY_SIZE}, {totals, sizeof totals}};
    bool failed = write_item(&stream, first) || write_entities(scan, &stream, &changes, error) ||
                  snapshot_system_scan(scan->snapshot, bytes_of(""), bytes_of(""), write_system_entry,
                                       &stream, error) ||
                  stream.status || write_item(&stream, (Item){0});
    byte_buffer_deinit(&changes);
    byte_buffer_deinit(&stream.buffer);
    return failed ? error->status : STATUS_OK;
}

/* The buffer grows with what arrives, since the size may be an altered one. */
static Status read_more(Stream *stream, size_t size) {
    enum { STEP_BYTES = 1 << 20 };
    ByteBuffer *buffer = &stream->buffer;
    for (size_t step; size > 0; size -= step) {
        step = size < STEP_BYTES ? size : STEP_BYTES;
        if (!byte_buffer_reserve(buffer, step)) return store_out_of_memory(stream->error);
        if (fread_unlocked(buffer->data + buffer->size, 1, step, stream->file) != step)
            return error_set(stream->error, ERR_STORAGE,
                             "the backup is cut short, or damaged, after byte %" PRIu64 "; use another copy",
                             stream->offset);
        buffer->size += step;
    }
    return STATUS_OK;
}

static Status altered(Stream *stream) {
    return error_set(stream->error, ERR_STORAGE,
                     "the backup is damaged: it was altered after byte %" PRIu64 "; use another copy",
                     stream->offset);
}

static Status read_item(Stream *stream, Item *item) {
    ByteBuffer *buffer = &stream->buffer;
    buffer->size = 0;
    if (read_more(stream, HEAD_SIZE)) return stream->error->status;
    size_t first = load_le32(buffer->data + 8), second = load_le32(buffer->data + 12);
    if (read_more(stream, first + second + NUMBER_SIZE)) return stream->error->status;
    stream->checksum = XXH3_64bits_withSeed(buffer->data, buffer->size - NUMBER_SIZE, stream->checksum);
    if (load_le64(buffer->data + buffer->size - NUMBER_SIZE) != stream->checksum) return altered(stream);
    const char *data = buffer->data + HEAD_SIZE;
    *item = (Item){load_le64(buffer->data), {data, first}, {data + first, second}};
    stream->offset += buffer->size;
    return STATUS_OK;
}

static Status read_start(Stream *stream, SnapshotInfo *info) {
    char start[START_SIZE];
    if (fread(start, sizeof start, 1, stream->file) != 1 || memcmp(start, MAGIC, strlen(MAGIC)) != 0)
        return error_set(
            stream->error, ERR_BAD_REQUEST,
            "this is not a SlotDB backup, or its start is damaged; a dump is read by `slotdb load`");
    stream->checksum = XXH3_64bits(start, sizeof start);
    stream->offset = sizeof start;
    if (load_le64(start + 8) > FORMAT_VERSION)
        return error_set(stream->error, ERR_STORAGE,
                         "the backup has format %" PRIu64 ", and SlotDB " SLOTDB_VERSION
                         " reads up to format %d; restore it with a newer one",
                         load_le64(start + 8), FORMAT_VERSION);
    Item item = {0};
    if (read_item(stream, &item)) return stream->error->status;
    if (item.first.size != STORE_IDENTITY_SIZE || item.second.size != TOTALS_SIZE) return altered(stream);
    const char *totals = item.second.data;
    *info = (SnapshotInfo){
        .commit = load_le64(totals), .next_oid = load_le64(totals + 8), .entities = load_le64(totals + 16)};
    memcpy(info->identity, item.first.data, STORE_IDENTITY_SIZE);
    return STATUS_OK;
}

static Status read_items(Stream *stream, StoreBuilder *builder, Error *error) {
    for (Item item = {0}; !read_item(stream, &item);) {
        if (item.oid == 0 && item.first.size == 0)
            return stream->may_go_on || fgetc(stream->file) == EOF ? STATUS_OK : altered(stream);
        stream->has_secret |= item.oid == 0 && secret_read_key(item.first, &(Oid){0});
        StoredEntity entity = {.record = item.first, .folded = item.second};
        if (item.oid ? store_builder_put(builder, item.oid, &entity, error)
                     : store_builder_put_system(builder, item.first, item.second, error))
            break;
    }
    return error->status;
}

static Status build(FILE *in, bool may_go_on, const StoreOptions *options, Error *error) {
    Stream stream = {.file = in, .error = error, .may_go_on = may_go_on};
    SnapshotInfo info = {0};
    StoreBuilder *builder = NULL;
    bool failed = read_start(&stream, &info) || store_builder_new(options, &info, false, &builder, error) ||
                  read_items(&stream, builder, error);
    if (!failed && stream.has_secret && !may_go_on)
        failed = secret_begin_era(builder, options->environment, info.next_oid, error);
    failed = failed || store_builder_finish(builder, error);
    store_builder_free(builder);
    byte_buffer_deinit(&stream.buffer);
    return failed ? error->status : STATUS_OK;
}

Status backup_restore_start(FILE *in, const StoreOptions *options, Error *error) {
    return build(in, true, options, error);
}

static Status restore(FILE *in, const StoreOptions *options, Error *error) {
    return build(in, false, options, error);
}

Status backup_restore(FILE *in, const StoreOptions *options, Error *error) {
    return build_in_empty_directory(restore, in, options, error);
}
