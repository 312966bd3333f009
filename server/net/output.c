/* From replies to a connection's socket, each held until the commit that it shows is durable. */
#include "server/net/connection.h"

#include "protocol/codes.h"
#include "protocol/wire.h"
#include "server/net/tls.h"

#include <string.h>
#include <utf8proc.h>

enum { LOGIN_UNREAD_BYTES = 16 << 10, WRITE_MAX_BYTES = 1 << 30 };

_Static_assert((int)CODE_UNKNOWN_OUTCOME == (int)ERR_UNKNOWN_OUTCOME, "a Status is its wire code");

void pack_mended_text(msgpack_packer *packer, Bytes text) {
    msgpack_pack_str(packer, text.size);
    size_t packed = 0;
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t width = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                                  (utf8proc_ssize_t)(text.size - at), &code);
        if (width > 0) {
            at += (size_t)width;
            continue;
        }
        msgpack_pack_str_body(packer, text.data + packed, at - packed);
        msgpack_pack_str_body(packer, "?", 1);
        packed = ++at;
    }
    if (packed < text.size) msgpack_pack_str_body(packer, text.data + packed, text.size - packed);
}

void pack_error(msgpack_packer *packer, Status status, Bytes message, size_t more_fields) {
    msgpack_pack_map(packer, 2 + more_fields);
    wire_pack_text(packer, "code");
    wire_pack_text(packer, error_code_name((ErrorCode)status));
    wire_pack_text(packer, "message");
    pack_mended_text(packer, message);
}

void pack_leader(msgpack_packer *packer, const Network *network) {
    wire_pack_text(packer, "leader");
    pack_mended_text(packer, (Bytes){network->leader, strlen(network->leader)});
}

void connection_send_error(Connection *connection, uint32_t id, const Error *error, uint64_t commit) {
    wire_pack_response(&connection->packer, id);
    bool names_leader = error_names_leader(connection->network, error->status);
    pack_error(&connection->packer, error->status, (Bytes){error->message, strlen(error->message)},
               names_leader);
    if (names_leader) pack_leader(&connection->packer, connection->network);
    msgpack_pack_nil(&connection->packer);
    connection_post(connection, commit);
}

void connection_post(Connection *connection, uint64_t commit) {
    if (UNLIKELY(connection->output.failed)) connection_close(connection);
    if (UNLIKELY(connection->state >= CONNECTION_LINGERING)) {
        connection->output.size = 0;
        return;
    }
    link_append(&connection->network->unflushed, &connection->flush_link);
    if (UNLIKELY(connection->network->round != 0) && commit > 0) {
        commit = connection->network->round;
        connection->network->round_is_awaited |= commit > connection->network->durable;
    }
    size_t count = connection->hold_count;
    if (count == 0 && commit <= connection->network->durable) {
        connection->released = connection->output.size;
        return;
    }
    /* Past the first few, replies share the last hold, so older ones never wait for newer commits. */
    if (count == 0 || (count < CONNECTION_MAX_HOLDS && commit > connection->holds[count - 1].commit))
        connection->holds[connection->hold_count++].commit = commit;
    Hold *last = &connection->holds[connection->hold_count - 1];
    last->end = connection->output.size;
    if (commit > last->commit) last->commit = commit;
}

bool connection_is_backed_up(const Connection *connection) {
    return connection_unread_bytes(connection) > (connection->role == ROLE_NONE
                                                      ? LOGIN_UNREAD_BYTES
                                                      : connection->network->options->max_unread_bytes);
}

static void release_durable(Connection *connection) {
    size_t passed = 0;
    while (passed < connection->hold_count &&
           connection->holds[passed].commit <= connection->network->durable)
        connection->released = connection->holds[passed++].end;
    connection->hold_count -= passed;
    for (size_t i = 0; i < connection->hold_count; i++) connection->holds[i] = connection->holds[i + passed];
}

static void drop_output(Connection *connection, size_t size) {
    if (size == 0) return;
    ByteBuffer *output = &connection->output;
    output->size -= size;
    if (output->size > 0) memmove(output->data, output->data + size, output->size);
    connection->released -= size;
    for (size_t i = 0; i < connection->hold_count; i++) connection->holds[i].end -= size;
}

static void on_written(uv_write_t *write, int status) {
    Connection *connection = write->handle->data;
    byte_buffer_deinit(&connection->writing);
    if (status < 0) connection_close(connection);
    if (connection->state != CONNECTION_CLOSED)
        link_append(&connection->network->unflushed, &connection->flush_link);
}

/* How much of `bytes` the socket took at once. A failure shows again when the rest is queued. */
static size_t write_now(Connection *connection, Bytes bytes) {
    uv_buf_t piece = {(char *)bytes.data, bytes.size < WRITE_MAX_BYTES ? bytes.size : WRITE_MAX_BYTES};
    int written = uv_try_write(&connection->socket.stream, &piece, 1);
    return written > 0 ? (size_t)written : 0;
}

/* Leaves `writing` from `offset` on to libuv. */
static bool write_later(Connection *connection, size_t offset) {
    uv_buf_t rest = {connection->writing.data + offset, connection->writing.size - offset};
    return uv_write(&connection->write, &connection->socket.stream, &rest, 1, on_written) == 0;
}

static bool write_plain(Connection *connection) {
    size_t size = connection->released;
    if (size == 0) return true;
    size_t written = write_now(connection, (Bytes){connection->output.data, size});
    if (written < size && size == connection->output.size) {
        connection->writing = connection->output;
        connection->output = (ByteBuffer){0};
        connection->released = 0;
        return write_later(connection, written);
    }
    if (written < size &&
        !byte_buffer_append(&connection->writing, connection->output.data + written, size - written))
        return false;
    drop_output(connection, size);
    return written == size || write_later(connection, 0);
}

static bool write_encrypted(Connection *connection) {
    ByteBuffer *writing = &connection->writing;
    size_t size = SSL_is_init_finished(connection->tls) ? connection->released : 0;
    if (!tls_encrypt(connection->tls, (Bytes){connection->output.data, size}, writing)) return false;
    drop_output(connection, size);
    if (writing->size == 0) return true;
    size_t written = write_now(connection, (Bytes){writing->data, writing->size});
    if (written < writing->size) return write_later(connection, written);
    byte_buffer_deinit(writing);
    return true;
}

static void flush(Network *network, Connection *connection) {
    release_durable(connection);
    if (connection->hold_count == 0) link_remove(&connection->flush_link);
    if (connection->writing.size > 0) return;
    if (!(connection->tls ? write_encrypted(connection) : write_plain(connection))) {
        connection_close(connection);
        return;
    }
    if (UNLIKELY(connection->stalled) && !connection->held && !connection_is_backed_up(connection))
        connection_release(connection);
    if (UNLIKELY(connection->wants_drain) && connection->writing.size == 0) {
        connection->wants_drain = false;
        network->on_drain(network, connection);
    }
    connection_close_if_done(connection);
}

void network_flush(Network *network, uint64_t durable) {
    network->durable = durable;
    FOR_EACH_LINK(link, &network->unflushed) {
        flush(network, OWNER_OF(link, Connection, flush_link));
    }
}

static void fail_held_replies(Connection *connection, const Error *error) {
    ByteBuffer held = {0};
    if (!byte_buffer_append(&held, connection->output.data + connection->released,
                            connection->output.size - connection->released))
        connection_close(connection);
    connection->output.size = connection->released;
    connection->hold_count = 0;
    Scanner scanner = {0};
    const ScanLimits no_limits = {.bytes = UINT64_MAX, .values = UINT64_MAX};
    for (size_t at = 0, size; at < held.size; at += size) {
        /* A request's id stands where its response's does. */
        held.data[at + 1] -= WIRE_RESPONSE;
        uint32_t id;
        if (wire_peek_request_id(held.data + at, held.size - at, &id))
            connection_send_error(connection, id, error, 0);
        while (scanner_scan(&scanner, &no_limits, held.data + at, held.size - at, &size) == SCAN_TOO_DEEP)
            at += size;
    }
    byte_buffer_deinit(&held);
}

void network_fail_undurable(Network *network, const Error *error) {
    FOR_EACH_LINK(link, &network->unflushed) {
        Connection *connection = OWNER_OF(link, Connection, flush_link);
        release_durable(connection);
        if (connection->hold_count > 0) fail_held_replies(connection, error);
    }
}
