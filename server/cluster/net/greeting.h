/* The first frame that each end of a connection between nodes sends. Numbers are little-endian, and texts are
 * padded with zeros.
 *
 *     "SlotDBp2" | oldest protocol u32 | newest protocol u32 | lane u32 | node u64 | release, 32 bytes |
 *     peer address, 256 bytes
 *
 * Every later release keeps these fields, and may add more at the end. Two nodes speak the newest protocol
 * that both know, so a release that still knows the one before can replace that one node at a time. */
#ifndef SERVER_CLUSTER_NET_GREETING_H
#define SERVER_CLUSTER_NET_GREETING_H

#include "server/cluster/node/node.h"

/* A protocol's number covers all that passes between nodes: the node's frames, commit records and copies.
 * Protocol 1 had no such greeting. */
enum { PROTOCOL_OLDEST = 2, PROTOCOL_NEWEST = 2 };

enum { RELEASE_SIZE = 32, GREETING_SIZE = 28 + RELEASE_SIZE + NODE_ADDRESS_SIZE, GREETING_MAX = 4096 };

/* Each lane has connections of its own, so that its frames never wait behind another's. The numbers are sent.
 */
typedef enum { LANE_NODE, LANE_COPY, LANE_PULSE, LANE_COUNT } Lane;

typedef struct {
    uint32_t protocol; /* the one that both ends speak */
    Lane lane;
    Member member;
    char release[RELEASE_SIZE];
} Greeting;

void greeting_write(const Member *self, Lane lane, char frame[GREETING_SIZE]);

/* The messages of these two go on from the name of the other end. */
MUST_USE Status greeting_read(Bytes frame, Greeting *out, Error *error);

/* Says what sent these bytes, which came in place of a greeting's size. Returns the failure. */
Status greeting_refuse(Bytes start, Error *error);

#endif
