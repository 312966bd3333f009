#include "tests/sim/cluster/network.h"

#include "tests/sim/cluster/paths.h"

#include <string.h>

Network network;

static PeerFrame *in_flight;                            /* by the time at which they are due */
static int64_t last_due_ns[MACHINES + 1][MACHINES + 1]; /* of the frames that keep their order */

void network_heal(void) {
    network = (Network){.delay_ns = network.delay_ns, .late_ns = network.late_ns};
}

static bool strikes(uint64_t odds, Path path) {
    if (odds == 0 || !one_in(odds)) return false;
    reach(path);
    world.faults++;
    return true;
}

static int64_t draw_due_ns(int from, int to) {
    int64_t due_ns = world.now_ns + (int64_t)below((uint64_t)network.delay_ns),
            *last = &last_due_ns[from][to];
    if (strikes(network.delays, PATH_FRAME_LATE)) return due_ns + (int64_t)below((uint64_t)network.late_ns);
    if (due_ns < *last && strikes(network.reorders, PATH_FRAME_REORDERED)) return due_ns;
    if (due_ns > *last) *last = due_ns;
    return *last;
}

static void launch(FrameKind kind, int from, int to, Bytes head, Bytes body) {
    PeerFrame *frame = world_allocate(sizeof *frame + head.size + body.size), **place = &in_flight;
    *frame = (PeerFrame){NULL, kind, from, to, draw_due_ns(from, to), head.size + body.size};
    if (head.size) memcpy(frame->bytes, head.data, head.size);
    if (body.size) memcpy(frame->bytes + head.size, body.data, body.size);
    while (*place && (*place)->due_ns <= frame->due_ns) place = &(*place)->next;
    frame->next = *place;
    *place = frame;
}

void network_send(FrameKind kind, int from, int to, Bytes head, Bytes body) {
    if (network.is_cut[from][to]) {
        if (!network.is_cut[to][from]) reach(PATH_ONE_WAY_PARTITION);
        return;
    }
    if (strikes(network.loses, PATH_FRAME_LOST)) return;
    launch(kind, from, to, head, body);
    if (strikes(network.repeats, PATH_FRAME_REPEATED)) launch(kind, from, to, head, body);
}

int64_t network_due_ns(void) {
    return in_flight ? in_flight->due_ns : NEVER;
}

PeerFrame *network_take(void) {
    PeerFrame *frame = in_flight;
    in_flight = frame->next;
    return frame;
}
