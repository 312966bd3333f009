#include "server/cluster/node/message.h"

#include "core/base/byte_order.h"

enum { COMMON_SIZE = 32 };

#define SIZE_OF(field) sizeof((PeerMessage){0}.field)

static const size_t NUMBERS_SIZE[MESSAGE_KINDS] = {
    [MESSAGE_PULSE] = SIZE_OF(pulse),         [MESSAGE_STATUS] = SIZE_OF(status),
    [MESSAGE_PIECE] = SIZE_OF(piece),         [MESSAGE_APPEND] = SIZE_OF(append),
    [MESSAGE_APPENDED] = SIZE_OF(appended),   [MESSAGE_ASK_VOTE] = SIZE_OF(ask_vote),
    [MESSAGE_VOTE] = SIZE_OF(vote),           [MESSAGE_TAKE_OVER] = SIZE_OF(take_over),
    [MESSAGE_ASK_CONFIRM] = SIZE_OF(confirm), [MESSAGE_CONFIRM] = SIZE_OF(confirm),
};

_Static_assert(COMMON_SIZE + SIZE_OF(pulse) == NODE_PULSE_SIZE, "a pulse fills its frame");

size_t message_encode_head(const PeerMessage *message, char *head) {
    size_t size = NUMBERS_SIZE[message->kind];
    save_le64(head, message->kind);
    save_le64(head + 8, message->lineage);
    save_le64(head + 16, message->term);
    save_le64(head + 24, message->incarnation);
    for (size_t i = 0; i < size / 8; i++) save_le64(head + COMMON_SIZE + 8 * i, message->numbers[i]);
    return COMMON_SIZE + size;
}

bool message_decode(Bytes frame, PeerMessage *out) {
    *out = (PeerMessage){.body = frame};
    if (!number_take(&out->body, &out->kind) || !number_take(&out->body, &out->lineage) ||
        !number_take(&out->body, &out->term) || !number_take(&out->body, &out->incarnation) ||
        out->kind == 0 || out->kind >= MESSAGE_KINDS)
        return false;
    for (size_t i = 0; i < NUMBERS_SIZE[out->kind] / 8; i++)
        if (!number_take(&out->body, &out->numbers[i])) return false;
    return true;
}

void number_put(ByteBuffer *out, uint64_t number) {
    char bytes[8];
    save_le64(bytes, number);
    byte_buffer_append(out, bytes, sizeof bytes);
}

bool number_take(Bytes *rest, uint64_t *out) {
    if (rest->size < 8) return false;
    *out = load_le64(rest->data);
    *rest = bytes_after(*rest, 8);
    return true;
}

void text_put(ByteBuffer *out, Bytes text) {
    number_put(out, text.size);
    byte_buffer_append(out, text.data, text.size);
}

bool text_take(Bytes *rest, Bytes *out) {
    uint64_t size;
    if (!number_take(rest, &size) || size > rest->size) return false;
    *out = (Bytes){rest->data, size};
    *rest = bytes_after(*rest, size);
    return true;
}

bool address_take(Bytes *rest, char out[NODE_ADDRESS_SIZE]) {
    Bytes text;
    if (!text_take(rest, &text) || text.size >= NODE_ADDRESS_SIZE) return false;
    memcpy(out, text.data, text.size);
    out[text.size] = '\0';
    return true;
}

void round_put(ByteBuffer *out, const Round *round) {
    number_put(out, round->kind);
    number_put(out, round_tagged_term(round->point));
    text_put(out, round->body);
}

bool round_take(Bytes *rest, Round *out) {
    uint64_t kind, term;
    *out = (Round){0};
    if (!number_take(rest, &kind) || !number_take(rest, &term) || !text_take(rest, &out->body)) return false;
    out->kind = (RoundKind)kind;
    out->point = round_point_of(0, term, 0);
    return out->point.term > 0 && (kind == ROUND_COMMITS || (kind == ROUND_MEMBERS && out->body.size > 0));
}

void membership_put(ByteBuffer *out, const Membership *membership) {
    number_put(out, membership->count);
    for (const Member *member = membership->members; member < membership->members + membership->count;
         member++) {
        number_put(out, member->id);
        number_put(out, member->votes);
        text_put(out, bytes_of(member->address));
    }
}

bool membership_take(Bytes *rest, Membership *out) {
    uint64_t count, votes;
    if (!number_take(rest, &count) || count > MAX_NODES) return false;
    for (out->count = 0; out->count < count; out->count++) {
        Member *member = &out->members[out->count];
        if (!number_take(rest, &member->id) || !number_take(rest, &votes) ||
            !address_take(rest, member->address))
            return false;
        member->votes = votes;
    }
    return true;
}
