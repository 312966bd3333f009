/* Whole messages over a transport. */
#ifndef CLIENTS_C_CHANNEL_H
#define CLIENTS_C_CHANNEL_H

#include "clients/c/transport.h"
#include "core/base/byte_buffer.h"
#include "protocol/scanner.h"
#include "protocol/wire.h"

/* A message that owns its bytes. Callers of the library hold a pointer to `value`, the first member. */
typedef struct {
    SlotdbValue value;
    WireMessage parts;
    msgpack_object whole;
    msgpack_zone zone;
    char bytes[];
} Received;

void received_free(Received *received);

typedef struct {
    ClientTransport transport;
    ByteBuffer output;
    size_t output_sent;
    ByteBuffer input;
    size_t message_start, scanned; /* offsets into `input` */
    Scanner scanner;
    bool input_drained;
    int64_t active_at_ms; /* when bytes last arrived, or part of a long message was last written */
} Channel;

static inline bool channel_is_open(const Channel *channel) {
    return channel->transport.socket >= 0;
}

static inline size_t channel_unsent(const Channel *channel) {
    return channel->output.size - channel->output_sent;
}

/* Closes the stream and drops what was buffered. */
void channel_close(Channel *channel);

/* Writes as much of `output` as the stream takes. A failure shows in `channel_receive`, after the messages
 * that came before it. */
void channel_flush(Channel *channel);

/* Gives the next message, or NULL if no complete one has arrived. Fails with CONNECTION or NO_MEMORY, and
 * says why in the transport's message. */
SlotdbStatus channel_receive(Channel *channel, Received **received);

/* Waits until there may be more to read or to write. */
SlotdbStatus channel_wait(Channel *channel, Deadline deadline);

#endif
