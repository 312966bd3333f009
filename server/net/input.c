/* From a connection's socket to whole messages. */
#include "server/net/connection.h"

#include "protocol/wire.h"
#include "server/net/tls.h"

#include <inttypes.h>
#include <string.h>

enum {
    READ_ROOM_BYTES = 16 << 10,
    /* Most connections never need more, and room that lies unused still comes to be resident. */
    FIRST_READ_ROOM_BYTES = 1 << 10,
    LOGIN_BACKLOG_BYTES = 4 << 10,
    BACKLOG_BYTES = 1 << 20, /* of input behind a waiting message, past which the socket is left unread */
    BYTES_PER_VALUE = 4,     /* bounds what unpacking allocates, at 24 bytes a value */
    TLS_HANDSHAKE_RECORD = 0x16,
};

static const ScanLimits no_limits = {.bytes = UINT64_MAX, .values = UINT64_MAX};

static ScanLimits limits_of(const Connection *connection) {
    const Options *options = connection->network->options;
    uint64_t bytes = connection->role == ROLE_NONE ? options->max_login_bytes : options->max_message_bytes;
    uint64_t values = bytes / BYTES_PER_VALUE;
    return (ScanLimits){bytes, values > BACKLOG_BYTES ? values : BACKLOG_BYTES,
                        (unsigned)options->max_nesting};
}

static Bytes unconsumed(const Connection *connection) {
    if (connection->start == connection->input.size) return (Bytes){"", 0};
    return (Bytes){connection->input.data + connection->start, connection->input.size - connection->start};
}

void connection_consume(Connection *connection) {
    size_t size = connection->scanned;
    connection->start += size;
    connection->looked = connection->looked > size ? connection->looked - size : 0;
    connection->foreseen = connection->foreseen > size ? connection->foreseen - size : 0;
    connection->scanned = 0;
    connection->is_whole = false;
}

static void refuse(Connection *connection, ScanResult result, bool is_being_skipped) {
    ScanLimits limits = limits_of(connection);
    Error error;
    if (result == SCAN_MALFORMED)
        error_set(&error, ERR_BAD_REQUEST, "not MessagePack: it holds the unused format 0xc1");
    else if (result == SCAN_TOO_DEEP)
        error_set(&error, ERR_LIMIT,
                  "the request is nested over %u levels deep (--max-nesting); keep values to %u",
                  limits.depth, limits.depth - (SCAN_MAX_DEPTH - WIRE_MAX_VALUE_DEPTH));
    else if (connection->role == ROLE_NONE)
        error_set(&error, ERR_LIMIT,
                  "a request may have %" PRIu64 " bytes before login (--max-before-login); send auth first",
                  limits.bytes);
    else if (result == SCAN_TOO_LARGE)
        error_set(&error, ERR_LIMIT,
                  "the request is over %" PRIu64 " bytes (--max-message); send it in parts", limits.bytes);
    else
        error_set(&error, ERR_LIMIT,
                  "the request holds over %" PRIu64 " values (--max-message); send it in parts",
                  limits.values);
    Bytes message = unconsumed(connection);
    uint32_t id;
    bool has_id = !is_being_skipped && wire_peek_request_id(message.data, message.size, &id);
    if (has_id) connection_send_error(connection, id, &error, 0);
    if (!has_id || result == SCAN_MALFORMED) connection_dismiss(connection, has_id ? NULL : &error);
}

/* Scans until the first message is whole, dropping refused ones as they arrive. */
static bool find_message(Connection *connection) {
    while (!connection->is_whole) {
        Bytes input = unconsumed(connection);
        if (input.size == connection->scanned || connection->state > CONNECTION_ENDING) return false;
        bool is_being_skipped = connection->scanner.refused;
        ScanLimits limits = limits_of(connection);
        size_t used;
        ScanResult result = scanner_scan(&connection->scanner, &limits, input.data + connection->scanned,
                                         input.size - connection->scanned, &used);
        connection->scanned += used;
        if (result != SCAN_DONE && result != SCAN_MORE) refuse(connection, result, is_being_skipped);
        if (is_being_skipped || connection->scanner.refused)
            connection_consume(connection);
        else
            connection->is_whole = result == SCAN_DONE;
        if (result == SCAN_MORE) return false;
    }
    return true;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room) {
    Connection *connection = handle->data;
    ByteBuffer *input = &connection->input;
    /* Moving what is left costs no more than consuming what came before it did. */
    size_t left = input->size - connection->start;
    if (connection->start > 0 && connection->start >= left) {
        memmove(input->data, input->data + connection->start, left);
        input->size = left;
        connection->start = 0;
    }
    if (connection->tls || connection->state >= CONNECTION_DISMISSED)
        *room = uv_buf_init(connection->network->ciphertext, NETWORK_READ_BYTES);
    else if (!byte_buffer_reserve(input, left == 0 || connection->role == ROLE_NONE ? FIRST_READ_ROOM_BYTES
                                                                                    : READ_ROOM_BYTES))
        *room = uv_buf_init(NULL, 0);
    else {
        size_t free_bytes = input->capacity - input->size;
        *room =
            uv_buf_init(input->data + input->size, free_bytes < BACKLOG_BYTES ? free_bytes : BACKLOG_BYTES);
    }
}

static void end_input(Connection *connection) {
    uv_read_stop(&connection->socket.stream);
    connection->reading = false;
    if (connection->state == CONNECTION_LINGERING) connection_close(connection);
    if (connection->state != CONNECTION_OPEN) return;
    connection->state = CONNECTION_ENDING;
    link_append(&connection->network->runnable, &connection->run_link);
}

static void decrypt(Connection *connection, Bytes received) {
    if (SSL_in_before(connection->tls) && received.data[0] != TLS_HANDSHAKE_RECORD) {
        SSL_free(connection->tls);
        connection->tls = NULL;
        Error error;
        error_set(&error, ERR_DENIED, "this address takes only TLS; connect to it as tls:HOST:PORT");
        connection_dismiss(connection, &error);
        return;
    }
    if (!tls_decrypt(connection->tls, received, &connection->input)) end_input(connection);
    if (connection->state >= CONNECTION_DISMISSED) connection->input.size = connection->start;
    if (connection->state != CONNECTION_CLOSED)
        link_append(&connection->network->unflushed, &connection->flush_link);
}

static bool has_room(Connection *connection) {
    if (connection->state >= CONNECTION_DISMISSED) return true;
    size_t backlog = connection->role == ROLE_NONE ? LOGIN_BACKLOG_BYTES : BACKLOG_BYTES;
    if (connection->input.size - connection->start <= backlog) return true;
    if (connection->held || connection_is_backed_up(connection)) return false;
    return !find_message(connection);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room) {
    Connection *connection = stream->data;
    if (size == UV_EOF)
        end_input(connection);
    else if (size < 0)
        connection_close(connection);
    if (size <= 0) return;
    if (connection->tls)
        decrypt(connection, (Bytes){room->base, (size_t)size});
    else if (connection->state == CONNECTION_OPEN)
        connection->input.size += (size_t)size;
    if (connection->state != CONNECTION_OPEN) return;
    connection->looked_last = false;
    link_append(&connection->network->runnable, &connection->run_link);
    if (!has_room(connection)) {
        uv_read_stop(stream);
        connection->reading = false;
    }
}

void connection_read_if_room(Connection *connection) {
    bool may_read = connection->state == CONNECTION_OPEN || connection->state == CONNECTION_DISMISSED;
    if (connection->reading || !may_read || !has_room(connection) || connection->reading) return;
    connection->reading = true;
    if (uv_read_start(&connection->socket.stream, on_allocate, on_read) != 0) connection_close(connection);
}

bool connection_peek(Connection *connection, Bytes *message) {
    if (connection->state > CONNECTION_ENDING) return false;
    connection->stalled = connection->held || connection_is_backed_up(connection);
    if (UNLIKELY(!connection->reading)) connection_read_if_room(connection);
    if (!connection->stalled && find_message(connection)) {
        *message = (Bytes){connection->input.data + connection->start, connection->scanned};
        return true;
    }
    link_remove(&connection->run_link);
    if (connection->state == CONNECTION_ENDING)
        link_append(&connection->network->unflushed, &connection->flush_link);
    return false;
}

void connection_release(Connection *connection) {
    connection->held = false;
    if (connection->state <= CONNECTION_ENDING)
        link_append(&connection->network->runnable, &connection->run_link);
}

ByteBuffer connection_detach_input(Connection *connection) {
    Bytes rest = unconsumed(connection);
    ByteBuffer detached = connection->input;
    connection->input = (ByteBuffer){0};
    connection->start = 0;
    if (rest.size > 0 && !byte_buffer_append(&connection->input, rest.data, rest.size))
        connection_close(connection);
    return detached;
}

/* The whole message at `offset` of the unconsumed input. */
static bool message_at(const Connection *connection, size_t offset, Bytes *message) {
    Bytes input = unconsumed(connection);
    Scanner scanner = {0};
    message->data = input.data + offset;
    return scanner_scan(&scanner, &no_limits, message->data, input.size - offset, &message->size) ==
           SCAN_DONE;
}

bool connection_look_ahead(Connection *connection, Bytes *message) {
    if (!connection->is_whole || connection->looked_last) return false;
    if (connection->looked < connection->scanned) connection->looked = connection->scanned;
    connection->looked_last = !message_at(connection, connection->looked, message);
    if (!connection->looked_last) connection->looked += message->size;
    return !connection->looked_last;
}

bool connection_strike(Bytes message) {
    uint32_t id;
    if (!wire_peek_request_id(message.data, message.size, &id)) return false;
    /* It becomes a response, which the server ignores; cutting it out would move all that follows. */
    ((char *)message.data)[1] = WIRE_RESPONSE;
    return true;
}

bool connection_withdraw(Connection *connection, uint32_t id) {
    Bytes message;
    uint32_t found;
    for (size_t at = 0; at < connection->looked && message_at(connection, at, &message); at += message.size)
        if (wire_peek_request_id(message.data, message.size, &found) && found == id)
            return connection_strike(message);
    return false;
}
