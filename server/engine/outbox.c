#include "server/engine/outbox.h"

#include <assert.h>

void outbox_init(Outbox *outbox) {
    *outbox = (Outbox){.packer = byte_buffer_packer(&outbox->bytes)};
    link_init(&outbox->link);
}

void outbox_deinit(Outbox *outbox) {
    link_remove(&outbox->link);
    byte_buffer_deinit(&outbox->bytes);
    byte_buffer_deinit(&outbox->sending);
}

bool outbox_make_room(Outbox *outbox, size_t size) {
    enum { ENVELOPE_BYTES = 64 };
    ByteBuffer trial = outbox->bytes;
    if (!byte_buffer_reserve(&trial, size + ENVELOPE_BYTES)) return false;
    outbox->bytes = trial;
    return true;
}

void outbox_hold(Outbox *outbox, Outboxes *outboxes, uint64_t commit) {
    link_append(&outboxes->unsent, &outbox->link);
    if (UNLIKELY(outboxes->round != 0) && commit > 0) {
        commit = outboxes->round;
        outboxes->round_is_awaited |= commit > outboxes->durable;
    }
    size_t count = outbox->hold_count;
    if (count == 0 && commit <= outboxes->durable) {
        outbox->released = outbox->bytes.size;
        return;
    }
    /* There are only OUTBOX_MAX_HOLDS holds. Further replies join the last one, so the replies in the earlier
     * holds never wait for newer commits. */
    if (count == 0 || (count < OUTBOX_MAX_HOLDS && commit > outbox->holds[count - 1].commit))
        outbox->holds[outbox->hold_count++].commit = commit;
    Hold *last = &outbox->holds[outbox->hold_count - 1];
    last->end = outbox->bytes.size;
    if (commit > last->commit) last->commit = commit;
}

void outbox_release(Outbox *outbox, uint64_t durable) {
    size_t passed = 0;
    while (passed < outbox->hold_count && outbox->holds[passed].commit <= durable)
        outbox->released = outbox->holds[passed++].end;
    outbox->hold_count -= passed;
    for (size_t i = 0; i < outbox->hold_count; i++) outbox->holds[i] = outbox->holds[i + passed];
}

void outbox_consume(Outbox *outbox, size_t size) {
    assert(size <= outbox->released);
    if (size == 0) return;
    ByteBuffer *bytes = &outbox->bytes;
    bytes->size -= size;
    if (bytes->size > 0) memmove(bytes->data, bytes->data + size, bytes->size);
    outbox->released -= size;
    for (size_t i = 0; i < outbox->hold_count; i++) outbox->holds[i].end -= size;
}

bool outbox_start_sending(Outbox *outbox) {
    size_t size = outbox->released;
    ByteBuffer held = {0};
    if (!byte_buffer_append(&held, outbox->bytes.data + size, outbox->bytes.size - size)) return false;
    byte_buffer_deinit(&outbox->sending);
    outbox->sending = outbox->bytes;
    outbox->sending.size = size;
    outbox->bytes = held;
    outbox->released = 0;
    for (size_t i = 0; i < outbox->hold_count; i++) outbox->holds[i].end -= size;
    return true;
}

ByteBuffer outbox_take_held(Outbox *outbox) {
    ByteBuffer held = {0};
    byte_buffer_append(&held, outbox->bytes.data + outbox->released, outbox->bytes.size - outbox->released);
    outbox->bytes.size = outbox->released;
    outbox->hold_count = 0;
    return held;
}
