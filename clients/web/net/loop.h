/* The gateway's one event loop, and work that is put off until the loop is about to sleep.
 *
 * Callbacks put work off in place of calling each other back. So no object is entered twice or freed under
 * its caller, and all that one turn writes to a socket leaves in one system call. */
#ifndef CLIENTS_WEB_NET_LOOP_H
#define CLIENTS_WEB_NET_LOOP_H

#include "core/base/list.h"

#include <uv.h>

typedef struct {
    uv_loop_t uv;
    uv_prepare_t before_sleep;
    Link deferred;
} Loop;

typedef struct Deferred {
    Link link;
    void (*run)(struct Deferred *deferred); /* may free the Deferred */
} Deferred;

/* Gives 0, or libuv's error. */
int loop_init(Loop *loop);
/* Runs what is still put off, and closes every handle that is still open. */
void loop_deinit(Loop *loop);

void deferred_init(Deferred *deferred, void (*run)(Deferred *deferred));

/* Does nothing if `deferred` is already due. */
static inline void loop_defer(Loop *loop, Deferred *deferred) {
    link_append(&loop->deferred, &deferred->link);
}

static inline int64_t loop_now_ms(const Loop *loop) {
    return (int64_t)uv_now(&loop->uv);
}

#endif
