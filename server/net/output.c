/* From a session's outbox to its socket. */
#include "server/net/connection.h"

#include "server/net/tls.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

enum { WRITE_MAX_BYTES = 1 << 30 };

static void on_written(uv_write_t *write, int status) {
    Connection *connection = write->handle->data;
    byte_buffer_deinit(&connection->session.outbox.sending);
    if (status < 0) connection_close(connection);
    if (connection->state != CONNECTION_CLOSED) session_schedule_flush(&connection->session);
}

/* How much of `bytes` the socket took at once. A failure shows again when the rest is queued. */
static size_t write_now(Connection *connection, Bytes bytes) {
    uv_buf_t piece = {(char *)bytes.data, bytes.size < WRITE_MAX_BYTES ? bytes.size : WRITE_MAX_BYTES};
    int written = uv_try_write(&connection->socket.stream, &piece, 1);
    return written > 0 ? (size_t)written : 0;
}

/* Leaves `sending` from `offset` on to libuv. */
static bool write_later(Connection *connection, size_t offset) {
    Outbox *outbox = &connection->session.outbox;
    uv_buf_t rest = {outbox->sending.data + offset, outbox->sending.size - offset};
    return uv_write(&connection->write, &connection->socket.stream, &rest, 1, on_written) == 0;
}

static bool write_plain(Connection *connection) {
    Outbox *outbox = &connection->session.outbox;
    size_t size = outbox->released;
    if (size == 0) return true;
    size_t written = write_now(connection, (Bytes){outbox->bytes.data, size});
    /* The smaller part is copied, as there may be no memory for the larger. */
    if (size - written > outbox->bytes.size - size)
        return outbox_start_sending(outbox) && write_later(connection, written);
    if (written < size && !byte_buffer_append(&outbox->sending, outbox->bytes.data + written, size - written))
        return false;
    outbox_consume(outbox, size);
    return written == size || write_later(connection, 0);
}

static bool write_encrypted(Connection *connection) {
    Outbox *outbox = &connection->session.outbox;
    ByteBuffer *sending = &outbox->sending;
    size_t size = SSL_is_init_finished(connection->tls) ? outbox->released : 0;
    if (!tls_encrypt(connection->tls, (Bytes){outbox->bytes.data, size}, sending)) return false;
    outbox_consume(outbox, size);
    if (sending->size == 0) return true;
    size_t written = write_now(connection, (Bytes){sending->data, sending->size});
    if (written < sending->size) return write_later(connection, written);
    byte_buffer_deinit(sending);
    return true;
}

void connection_send(Session *session) {
    Connection *connection = connection_of(session);
    if (session->outbox.sending.size > 0 || connection->state == CONNECTION_CLOSED) return;
    if (!(connection->tls ? write_encrypted(connection) : write_plain(connection))) {
        connection_close(connection);
        return;
    }
    if (UNLIKELY(connection->is_stalled) && session->blocked != BLOCKS_ALL && !session_is_backed_up(session))
        connection_unblock(session);
    connection_close_if_done(connection);
}

bool connection_has_undelivered(const Connection *connection) {
    if (connection->session.outbox.sending.size > 0) return true;
    /* What is written to a Unix socket is with its peer at once. */
    const uv_handle_t *handle = &connection->socket.handle;
    uv_os_fd_t descriptor;
    int bytes;
    return handle->type == UV_TCP && uv_fileno(handle, &descriptor) == 0 &&
           ioctl(descriptor, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}
