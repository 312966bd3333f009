#include "server/cluster/net/greeting.h"

#include "core/base/byte_order.h"

#include <sys/param.h>

#define MAGIC "SlotDBp2"
#define PROTOCOL_1_START "Slot" /* of "SlotDBp1", which came with no size before it */

typedef struct {
    char magic[8];
    char oldest[4], newest[4], lane[4], node[8];
    char release[RELEASE_SIZE], address[NODE_ADDRESS_SIZE];
} PackedGreeting;

_Static_assert(sizeof(PackedGreeting) == GREETING_SIZE, "a greeting has no padding");

void greeting_write(const Member *self, Lane lane, char frame[GREETING_SIZE]) {
    PackedGreeting packed = {.magic = MAGIC, .release = SLOTDB_VERSION};
    save_le32(packed.oldest, PROTOCOL_OLDEST);
    save_le32(packed.newest, PROTOCOL_NEWEST);
    save_le32(packed.lane, lane);
    save_le64(packed.node, self->id);
    memcpy(packed.address, self->address, strlen(self->address));
    memcpy(frame, &packed, sizeof packed);
}

Status greeting_refuse(Bytes start, Error *error) {
    if (bytes_have_prefix(start, bytes_of(PROTOCOL_1_START)))
        return error_set(error, ERR_CONFLICT,
                         "it runs a release of format 1, which cannot be in one cluster with this one; stop "
                         "all nodes, and start them all with the new server");
    return error_set(error, ERR_BAD_REQUEST,
                     "it does not speak as a node: it may be a client, or differ in its use of TLS");
}

Status greeting_read(Bytes frame, Greeting *out, Error *error) {
    PackedGreeting packed;
    if (frame.size < sizeof packed || !bytes_have_prefix(frame, bytes_of(MAGIC)))
        return greeting_refuse((Bytes){0}, error);
    memcpy(&packed, frame.data, sizeof packed);
    uint32_t oldest = load_le32(packed.oldest), newest = load_le32(packed.newest);
    uint32_t lane = load_le32(packed.lane);
    *out = (Greeting){.protocol = MIN(newest, PROTOCOL_NEWEST), .member.id = load_le64(packed.node)};
    memcpy(out->release, packed.release, RELEASE_SIZE - 1);
    memcpy(out->member.address, packed.address, NODE_ADDRESS_SIZE - 1);
    if (out->protocol < MAX(oldest, PROTOCOL_OLDEST))
        return error_set(error, ERR_CONFLICT,
                         "it runs SlotDB %s, with the protocols %u to %u, and this node runs " SLOTDB_VERSION
                         ", with %d to %d; upgrade the older of the two",
                         out->release, oldest, newest, PROTOCOL_OLDEST, PROTOCOL_NEWEST);
    if (lane >= LANE_COUNT || out->member.id == 0)
        return error_set(error, ERR_BAD_REQUEST, "its greeting is malformed");
    out->lane = (Lane)lane;
    return STATUS_OK;
}
