/* Copies a database, a chunk at a time, from a store snapshot on one node to a builder on another. Numbers
 * are little-endian.
 *
 *     stream:  chunk... | an empty chunk
 *     chunk:   size of the items u64 | their XXH3 u64 | item...
 *     item:    id u64 | two sizes, each u32 | two runs of bytes
 *
 * The first item has the identity, and then commit, next id and number of entities, each u64. An item with an
 * id has that entity's record and its changes, as LMDB keeps them. One with id 0 has a system key and value.
 */
#include "core/base/byte_order.h"
#include "server/cluster/node.h"
#include "server/log.h"

#include <inttypes.h>
#include <xxhash.h>

enum { CHUNK_BYTES = 256 << 10, HEADER_SIZE = 16, FIGURES_SIZE = 24, PATIENCE_MS = 30000 };

#define CHUNK_MAX_BYTES (UINT64_C(4) << 30)

typedef struct {
    Cluster *cluster;
    PeerConnection *connection;
    Snapshot *snapshot;
    ByteBuffer chunk, changes;
    Error *error;
} Sender;

typedef struct {
    Oid oid;
    Bytes first, second;
} Item;

static Status flush(Sender *sender) {
    ByteBuffer *chunk = &sender->chunk;
    if (chunk->failed || sender->changes.failed) return store_out_of_memory(sender->error);
    char header[HEADER_SIZE];
    save_le64(header, chunk->size);
    save_le64(header + 8, XXH3_64bits(chunk->data, chunk->size));
    if (peer_connection_write(sender->connection, header, sizeof header, sender->error) ||
        peer_connection_write(sender->connection, chunk->data, chunk->size, sender->error))
        return sender->error->status;
    byte_buffer_clear(chunk);
    return STATUS_OK;
}

static Status send_item(Sender *sender, Item item) {
    char header[HEADER_SIZE];
    save_le64(header, item.oid);
    save_le32(header + 8, (uint32_t)item.first.size);
    save_le32(header + 12, (uint32_t)item.second.size);
    byte_buffer_append(&sender->chunk, header, sizeof header);
    byte_buffer_append(&sender->chunk, item.first.data, item.first.size);
    byte_buffer_append(&sender->chunk, item.second.data, item.second.size);
    bool is_due = sender->chunk.size >= CHUNK_BYTES || sender->chunk.failed || sender->changes.failed;
    return is_due ? flush(sender) : STATUS_OK;
}

static Status send_entity(Sender *sender, Oid oid) {
    StoredEntity entity;
    if (snapshot_get(sender->snapshot, oid, &entity, sender->error)) return sender->error->status;
    byte_buffer_clear(&sender->changes);
    for (Bytes change; stored_entity_next_change(&entity, &change);) {
        char size[4];
        save_be32(size, (uint32_t)change.size);
        byte_buffer_append(&sender->changes, size, sizeof size);
        byte_buffer_append(&sender->changes, change.data, change.size);
    }
    return send_item(sender, (Item){oid, entity.record, byte_buffer_bytes(&sender->changes)});
}

static bool send_system(void *context, Bytes key, Bytes value) {
    return send_item(context, (Item){0, key, value}) == STATUS_OK;
}

static Status send_all(Sender *sender) {
    Error *error = sender->error;
    SnapshotInfo info;
    if (snapshot_load(sender->snapshot, &info, error)) return error->status;
    char figures[FIGURES_SIZE];
    save_le64(figures, info.commit);
    save_le64(figures + 8, info.next_oid);
    save_le64(figures + 16, info.entities);
    if (send_item(sender,
                  (Item){0, {(char *)info.identity, sizeof info.identity}, {figures, sizeof figures}}))
        return error->status;
    Oid oid = 0;
    do {
        if (snapshot_next(sender->snapshot, &oid, error) || (oid && send_entity(sender, oid)))
            return error->status;
    } while (oid);
    error->status = STATUS_OK;
    if (snapshot_system_scan(sender->snapshot, bytes_of(""), bytes_of(""), send_system, sender, error) ||
        error->status || (sender->chunk.size > 0 && flush(sender)))
        return error->status;
    return flush(sender);
}

static void take_snapshot(void *context) {
    Sender *sender = context;
    Store *store = sender->cluster->server->engine->store;
    if (store_sync_wait(store, sender->error) || snapshot_new(store, &sender->snapshot, sender->error))
        sender->snapshot = NULL;
}

static void release_snapshot(void *context) {
    snapshot_free(context);
}

Status copy_send(Cluster *cluster, PeerConnection *connection, Error *error) {
    Sender sender = {.cluster = cluster, .connection = connection, .error = error};
    peer_connection_set_patience(connection, PATIENCE_MS, PATIENCE_MS);
    peer_threads_call(&cluster->threads, take_snapshot, &sender);
    if (!sender.snapshot) return error->status;
    Status status = send_all(&sender);
    peer_threads_call(&cluster->threads, release_snapshot, sender.snapshot);
    byte_buffer_deinit(&sender.chunk);
    byte_buffer_deinit(&sender.changes);
    return status;
}

typedef struct {
    const Options *options;
    PeerConnection *connection;
    ByteBuffer chunk;
    StoreBuilder *builder;
} Receiver;

static Status refuse_damage(const Receiver *receiver, Error *error) {
    return error_set(error, ERR_STORAGE, "the copy from %s was damaged on its way",
                     receiver->connection->peer);
}

static Status read_chunk(Receiver *receiver, Error *error) {
    ByteBuffer *chunk = &receiver->chunk;
    char header[HEADER_SIZE];
    if (peer_connection_read(receiver->connection, header, sizeof header, error)) return error->status;
    uint64_t size = load_le64(header);
    if (size > CHUNK_MAX_BYTES) return refuse_damage(receiver, error);
    byte_buffer_clear(chunk);
    if (!byte_buffer_reserve(chunk, size)) return store_out_of_memory(error);
    if (peer_connection_read(receiver->connection, chunk->data, size, error)) return error->status;
    chunk->size = size;
    return XXH3_64bits(chunk->data, size) == load_le64(header + 8) ? STATUS_OK
                                                                   : refuse_damage(receiver, error);
}

static bool take_item(Bytes *items, Item *item) {
    if (items->size < HEADER_SIZE) return false;
    size_t first = load_le32(items->data + 8), second = load_le32(items->data + 12);
    if (first + second > items->size - HEADER_SIZE) return false;
    const char *body = items->data + HEADER_SIZE;
    *item = (Item){load_le64(items->data), {body, first}, {body + first, second}};
    *items = bytes_after(*items, HEADER_SIZE + first + second);
    return true;
}

static Status start_building(Receiver *receiver, const Item *item, Error *error) {
    if (item->first.size != STORE_IDENTITY_SIZE || item->second.size != FIGURES_SIZE)
        return refuse_damage(receiver, error);
    const char *figures = item->second.data;
    SnapshotInfo info = {.commit = load_le64(figures),
                         .next_oid = load_le64(figures + 8),
                         .entities = load_le64(figures + 16)};
    memcpy(info.identity, item->first.data, sizeof info.identity);
    log_line("copying the database from %s: %" PRIu64 " objects, at commit %" PRIu64,
             receiver->connection->peer, info.entities, info.commit);
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/" COPY_DIRECTORY, receiver->options->data);
    StoreOptions options = store_default_options(path);
    options.map_bytes = receiver->options->max_database_bytes;
    return store_builder_new(&options, &info, true, &receiver->builder, error);
}

static Status build(Receiver *receiver, const Item *item, Error *error) {
    if (!receiver->builder) return start_building(receiver, item, error);
    if (item->oid == 0) return store_builder_put_system(receiver->builder, item->first, item->second, error);
    StoredEntity entity = {.record = item->first, .folded = item->second};
    return store_builder_put(receiver->builder, item->oid, &entity, error);
}

static Status receive_all(Receiver *receiver, Error *error) {
    do {
        if (read_chunk(receiver, error)) return error->status;
        for (Bytes items = byte_buffer_bytes(&receiver->chunk); items.size > 0;) {
            Item item;
            if (!take_item(&items, &item)) return refuse_damage(receiver, error);
            if (build(receiver, &item, error)) return error->status;
        }
    } while (receiver->chunk.size > 0);
    return receiver->builder ? store_builder_finish(receiver->builder, error)
                             : refuse_damage(receiver, error);
}

Status copy_receive(Cluster *cluster, PeerConnection *connection, Error *error) {
    Receiver receiver = {.options = &cluster->server->options, .connection = connection};
    peer_connection_set_patience(connection, PATIENCE_MS, PATIENCE_MS);
    Status status = receive_all(&receiver, error);
    store_builder_free(receiver.builder);
    byte_buffer_deinit(&receiver.chunk);
    return status;
}
