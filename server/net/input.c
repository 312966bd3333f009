/* From a connection's socket to whole messages. */
#include "server/net/connection.h"

#include "protocol/wire.h"
#include "server/net/tls.h"

#include <inttypes.h>
#include <string.h>

enum {
    READ_ROOM_BYTES = 16 << 10,
    /* Most connections never need more, and even unused room ends up as resident memory. */
    FIRST_READ_ROOM_BYTES = 1 << 10,
    QUEUED_BYTES_BEFORE_LOGIN = 4 << 10,
    QUEUED_BYTES = 1 << 20, /* of input behind a waiting message, past which the socket is left unread */
    BYTES_PER_VALUE = 4,    /* bounds what unpacking allocates, at 24 bytes a value */
    LEAST_VALUES = 1 << 20,
    TLS_HANDSHAKE_RECORD = 0x16,
};

static const ScanLimits no_limits = {.bytes = UINT64_MAX, .values = UINT64_MAX};

static ScanLimits limits_of(const Connection *connection) {
    const Options *options = connection->network->options;
    uint64_t bytes =
        connection->session.login.role == ROLE_NONE ? options->max_login_bytes : options->max_message_bytes;
    uint64_t values = bytes / BYTES_PER_VALUE;
    return (ScanLimits){bytes, values > LEAST_VALUES ? values : LEAST_VALUES, (unsigned)options->max_nesting};
}

static Bytes unconsumed(const Connection *connection) {
    if (connection->inbox.start == connection->inbox.bytes.size) return (Bytes){"", 0};
    return (Bytes){connection->inbox.bytes.data + connection->inbox.start,
                   connection->inbox.bytes.size - connection->inbox.start};
}

void connection_consume(Connection *connection) {
    size_t size = connection->inbox.scanned;
    connection->inbox.start += size;
    connection->inbox.looked = connection->inbox.looked > size ? connection->inbox.looked - size : 0;
    connection->inbox.foreseen = connection->inbox.foreseen > size ? connection->inbox.foreseen - size : 0;
    connection->inbox.scanned = 0;
    connection->inbox.is_whole = false;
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
    else if (connection->session.login.role == ROLE_NONE)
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
    if (has_id) session_send_error(&connection->session, id, &error);
    if (!has_id || result == SCAN_MALFORMED) connection_dismiss(connection, has_id ? NULL : &error);
}

/* Scans until the first message is whole, dropping refused ones as they arrive. */
static bool find_message(Connection *connection) {
    while (!connection->inbox.is_whole) {
        Bytes input = unconsumed(connection);
        if (input.size == connection->inbox.scanned || connection->state > CONNECTION_ENDING) return false;
        bool is_being_skipped = connection->inbox.scanner.refused;
        ScanLimits limits = limits_of(connection);
        size_t used;
        ScanResult result =
            scanner_scan(&connection->inbox.scanner, &limits, input.data + connection->inbox.scanned,
                         input.size - connection->inbox.scanned, &used);
        connection->inbox.scanned += used;
        if (result != SCAN_DONE && result != SCAN_MORE) refuse(connection, result, is_being_skipped);
        if (is_being_skipped || connection->inbox.scanner.refused)
            connection_consume(connection);
        else
            connection->inbox.is_whole = result == SCAN_DONE;
        if (result == SCAN_MORE) return false;
    }
    return true;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room) {
    Connection *connection = handle->data;
    ByteBuffer *input = &connection->inbox.bytes;
    /* Moving what is left costs no more than consuming what came before it did. */
    size_t left = input->size - connection->inbox.start;
    if (connection->inbox.start > 0 && connection->inbox.start >= left) {
        memmove(input->data, input->data + connection->inbox.start, left);
        input->size = left;
        connection->inbox.start = 0;
    }
    if (connection->tls || connection->state >= CONNECTION_DISMISSED)
        *room = uv_buf_init(connection->network->ciphertext, NETWORK_READ_BYTES);
    else if (!byte_buffer_reserve(input, left == 0 || connection->session.login.role == ROLE_NONE
                                             ? FIRST_READ_ROOM_BYTES
                                             : READ_ROOM_BYTES))
        *room = uv_buf_init(NULL, 0);
    else {
        size_t free_bytes = input->capacity - input->size;
        *room = uv_buf_init(input->data + input->size, free_bytes < QUEUED_BYTES ? free_bytes : QUEUED_BYTES);
    }
}

static void end_input(Connection *connection) {
    uv_read_stop(&connection->socket.stream);
    connection->is_reading = false;
    if (connection->state == CONNECTION_LINGERING) connection_close(connection);
    if (connection->state != CONNECTION_OPEN) return;
    connection_move(connection, CONNECTION_ENDING);
    connection_enqueue(connection);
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
    if (!tls_decrypt(connection->tls, received, &connection->inbox.bytes)) end_input(connection);
    if (connection->state >= CONNECTION_DISMISSED) connection->inbox.bytes.size = connection->inbox.start;
    if (connection->state != CONNECTION_CLOSED) session_schedule_flush(&connection->session);
}

static bool has_room(Connection *connection) {
    if (connection->state >= CONNECTION_DISMISSED) return true;
    size_t most = connection->session.login.role == ROLE_NONE ? QUEUED_BYTES_BEFORE_LOGIN : QUEUED_BYTES;
    if (connection->inbox.bytes.size - connection->inbox.start <= most) return true;
    if (connection->session.blocked == BLOCKS_ALL || session_is_backed_up(&connection->session)) return false;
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
        connection->inbox.bytes.size += (size_t)size;
    if (connection->state != CONNECTION_OPEN) return;
    connection->inbox.looked_last = false;
    connection_enqueue(connection);
    if (!has_room(connection)) {
        uv_read_stop(stream);
        connection->is_reading = false;
    }
}

void connection_read_if_room(Connection *connection) {
    bool may_read = connection->state == CONNECTION_OPEN || connection->state == CONNECTION_DISMISSED;
    if (connection->is_reading || !may_read || !has_room(connection) || connection->is_reading) return;
    connection->is_reading = true;
    if (uv_read_start(&connection->socket.stream, on_allocate, on_read) != 0) connection_close(connection);
}

bool connection_peek(Connection *connection, Bytes *message) {
    if (connection->state > CONNECTION_ENDING) return false;
    connection->is_stalled =
        connection->session.blocked == BLOCKS_ALL || session_is_backed_up(&connection->session);
    if (UNLIKELY(!connection->is_reading)) connection_read_if_room(connection);
    if (!connection->is_stalled && find_message(connection)) {
        *message = (Bytes){connection->inbox.bytes.data + connection->inbox.start, connection->inbox.scanned};
        return true;
    }
    connection_dequeue(connection);
    if (connection->state == CONNECTION_ENDING) session_schedule_flush(&connection->session);
    return false;
}

void connection_unblock(Session *session) {
    Connection *connection = connection_of(session);
    if (connection->state <= CONNECTION_ENDING) connection_enqueue(connection);
}

ByteBuffer connection_detach_input(Session *session) {
    Connection *connection = connection_of(session);
    Bytes rest = unconsumed(connection);
    ByteBuffer detached = connection->inbox.bytes;
    connection->inbox.bytes = (ByteBuffer){0};
    connection->inbox.start = 0;
    if (rest.size > 0 && !byte_buffer_append(&connection->inbox.bytes, rest.data, rest.size))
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
    if (!connection->inbox.is_whole || connection->inbox.looked_last) return false;
    if (connection->inbox.looked < connection->inbox.scanned)
        connection->inbox.looked = connection->inbox.scanned;
    connection->inbox.looked_last = !message_at(connection, connection->inbox.looked, message);
    if (!connection->inbox.looked_last) connection->inbox.looked += message->size;
    return !connection->inbox.looked_last;
}

bool connection_strike(Bytes message) {
    uint32_t id;
    if (!wire_peek_request_id(message.data, message.size, &id)) return false;
    /* It becomes a response, which the server ignores; cutting it out would move all that follows. */
    ((char *)message.data)[1] = WIRE_RESPONSE;
    return true;
}

bool connection_withdraw(Session *session, uint32_t id) {
    Connection *connection = connection_of(session);
    Bytes message;
    uint32_t found;
    for (size_t at = 0; at < connection->inbox.looked && message_at(connection, at, &message);
         at += message.size)
        if (wire_peek_request_id(message.data, message.size, &found) && found == id)
            return connection_strike(message);
    return false;
}
