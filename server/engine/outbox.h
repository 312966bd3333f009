/* A session's replies and notifications on their way out. Each is held until the commit that it shows is
 * durable, which is how no reply shows what a crash could undo. */
#ifndef SERVER_ENGINE_OUTBOX_H
#define SERVER_ENGINE_OUTBOX_H

#include "core/base/byte_buffer.h"
#include "core/base/list.h"

enum { OUTBOX_MAX_HOLDS = 4 };

/* What the outboxes of one engine share. */
typedef struct {
    Link unsent;      /* the outboxes that the next flush visits */
    uint64_t durable; /* the last commit that may be shown */
    /* In a cluster, output that shows any commit waits for this round, and `durable` counts rounds. Else 0.
     */
    uint64_t round;
    bool round_is_awaited;
} Outboxes;

/* The bytes up to `end` may leave once `commit` is durable. */
typedef struct {
    size_t end;
    uint64_t commit;
} Hold;

typedef struct {
    Link link;
    ByteBuffer bytes;
    msgpack_packer packer; /* appends to `bytes`; follow whole messages with session_post */
    size_t released;       /* how many of `bytes` may leave */
    Hold holds[OUTBOX_MAX_HOLDS];
    size_t hold_count;
    ByteBuffer sending; /* what the transport has taken, until it has left */
} Outbox;

/* The outbox must then stay where it is. */
void outbox_init(Outbox *outbox);
void outbox_deinit(Outbox *outbox);

/* Reserves room for a message with a body of this size. False, and no harm done, if there is no memory. */
bool outbox_make_room(Outbox *outbox, size_t size);

/* Lets all bytes so far leave once `commit` is durable. */
void outbox_hold(Outbox *outbox, Outboxes *outboxes, uint64_t commit);

/* Releases what waited for `durable` or less. */
void outbox_release(Outbox *outbox, uint64_t durable);

/* Removes the first `size` bytes, which are released and have been sent. */
void outbox_consume(Outbox *outbox, size_t size);

/* Makes the released bytes `sending`, and copies only the held ones. False if there is no memory for that. */
MUST_USE bool outbox_start_sending(Outbox *outbox);

/* Removes the bytes that are still held, and hands them to the caller. */
ByteBuffer outbox_take_held(Outbox *outbox);

static inline size_t outbox_unread_bytes(const Outbox *outbox) {
    return outbox->bytes.size + outbox->sending.size;
}

#endif
