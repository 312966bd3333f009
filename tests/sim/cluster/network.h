/* The network between the machines, which are numbered from 1. It loses, delays, repeats and reorders whole
 * frames, and never changes one. */
#ifndef TESTS_SIM_CLUSTER_NETWORK_H
#define TESTS_SIM_CLUSTER_NETWORK_H

#include "core/base/bytes.h"

#include <stdbool.h>
#include <stdint.h>

enum { MACHINES = 7 };

#define NEVER INT64_MAX

typedef enum { FRAME_FOR_NODE, FRAME_FOR_COPY, FRAME_HANG_UP } FrameKind;

typedef struct PeerFrame {
    struct PeerFrame *next;
    FrameKind kind;
    int from, to;
    int64_t due_ns;
    size_t size;
    char bytes[];
} PeerFrame;

typedef struct {
    int64_t delay_ns; /* the most that an ordinary frame takes */
    int64_t late_ns;  /* and a late one */
    /* One frame in so many meets each fault; with 0 none does. */
    uint64_t loses, repeats, delays, reorders;
    bool is_cut[MACHINES + 1][MACHINES + 1]; /* by sender and receiver */
} Network;

extern Network network;

/* Ends every fault. Late frames still arrive. */
void network_heal(void);

void network_send(FrameKind kind, int from, int to, Bytes head, Bytes body);

/* When the next frame arrives, or NEVER. */
int64_t network_due_ns(void);

/* That frame, which the caller frees. */
PeerFrame *network_take(void);

#endif
