/* Buffers a transport's bytes in both directions, and cuts the input into messages. */
#include "clients/c/channel.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

enum { READ_BYTES = 64 << 10, ZONE_CHUNK_BYTES = 1024 };

/* The server enforces its own, configurable limit on replies. These limits only guard against a peer that is
 * not a SlotDB server. */
static const ScanLimits reply_limits = {.bytes = UINT32_MAX, .values = UINT32_MAX};

void received_free(Received *received) {
    if (!received) return;
    msgpack_zone_destroy(&received->zone);
    free(received);
}

void slotdb_value_free(SlotdbValue *result) {
    received_free((Received *)result);
}

void channel_close(Channel *channel) {
    transport_close(&channel->transport);
    byte_buffer_deinit(&channel->output);
    byte_buffer_deinit(&channel->input);
    *channel = (Channel){.transport = channel->transport};
}

void channel_flush(Channel *channel) {
    while (channel_unsent(channel)) {
        ssize_t written = transport_write(&channel->transport, channel->output.data + channel->output_sent,
                                          channel_unsent(channel));
        if (written == 0) return;
        if (written < 0) {
            shutdown(channel->transport.socket, SHUT_RDWR);
            break;
        }
        channel->output_sent += (size_t)written;
        if (channel_unsent(channel)) channel->active_at_ms = monotonic_ms();
    }
    channel->output.size = channel->output_sent = 0;
}

static SlotdbStatus refuse(Channel *channel, SlotdbStatus status) {
    snprintf(channel->transport.message, MESSAGE_SIZE, "%s",
             status == SLOTDB_NO_MEMORY ? "out of memory"
                                        : "the answer is not SlotDB's protocol; check the port, and whether "
                                          "the address needs tls:");
    return status;
}

static SlotdbStatus unpack(Channel *channel, Received **out) {
    size_t size = channel->scanned - channel->message_start;
    Received *received = malloc(sizeof *received + size);
    if (!received || !msgpack_zone_init(&received->zone, ZONE_CHUNK_BYTES)) {
        free(received);
        return refuse(channel, SLOTDB_NO_MEMORY);
    }
    memcpy(received->bytes, channel->input.data + channel->message_start, size);
    channel->message_start = channel->scanned;
    msgpack_unpack_return outcome =
        msgpack_unpack(received->bytes, size, NULL, &received->zone, &received->whole);
    if (outcome != MSGPACK_UNPACK_SUCCESS || wire_read_message(&received->whole, &received->parts) ||
        received->parts.kind == WIRE_REQUEST) {
        received_free(received);
        return refuse(channel, outcome == MSGPACK_UNPACK_NOMEM_ERROR ? SLOTDB_NO_MEMORY : SLOTDB_CONNECTION);
    }
    const WireMessage *parts = &received->parts;
    if (parts->kind == WIRE_NOTIFICATION)
        received->value = slotdb_list(parts->params.ptr, parts->params.size);
    else
        received->value = *(parts->error ? parts->error : parts->result);
    *out = received;
    return SLOTDB_OK;
}

static bool make_room(Channel *channel) {
    if (channel->message_start) {
        channel->input.size -= channel->message_start;
        channel->scanned -= channel->message_start;
        memmove(channel->input.data, channel->input.data + channel->message_start, channel->input.size);
        channel->message_start = 0;
    }
    return byte_buffer_reserve(&channel->input, READ_BYTES);
}

SlotdbStatus channel_receive(Channel *channel, Received **received) {
    *received = NULL;
    for (;;) {
        if (channel->scanned < channel->input.size) {
            size_t used = 0;
            ScanResult result =
                scanner_scan(&channel->scanner, &reply_limits, channel->input.data + channel->scanned,
                             channel->input.size - channel->scanned, &used);
            channel->scanned += used;
            if (result == SCAN_DONE) return unpack(channel, received);
            if (result != SCAN_MORE) return refuse(channel, SLOTDB_CONNECTION);
        }
        if (channel->input_drained) {
            channel->input_drained = false;
            return SLOTDB_OK;
        }
        if (!make_room(channel)) return refuse(channel, SLOTDB_NO_MEMORY);
        size_t room = channel->input.capacity - channel->input.size;
        ssize_t size = transport_read(&channel->transport, channel->input.data + channel->input.size, room);
        if (size <= 0) return size < 0 ? SLOTDB_CONNECTION : SLOTDB_OK;
        channel->input.size += (size_t)size;
        channel->active_at_ms = monotonic_ms();
        /* A short read shows that a plain socket is empty. Not reading again saves a system call for each
         * reply. */
        channel->input_drained = !channel->transport.tls && (size_t)size < room;
    }
}

SlotdbStatus channel_wait(Channel *channel, Deadline deadline) {
    bool wants_write = channel_unsent(channel) && !channel->transport.tls;
    return transport_wait(&channel->transport, wants_write ? POLLIN | POLLOUT : POLLIN, deadline);
}
