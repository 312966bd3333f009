#include "clients/web/net/loop.h"

static void run_deferred(uv_prepare_t *before_sleep) {
    Loop *loop = OWNER_OF(before_sleep, Loop, before_sleep);
    while (!link_is_alone(&loop->deferred)) {
        Deferred *deferred = OWNER_OF(loop->deferred.next, Deferred, link);
        link_remove(&deferred->link);
        deferred->run(deferred);
    }
}

int loop_init(Loop *loop) {
    int failure = uv_loop_init(&loop->uv);
    if (failure) return failure;
    link_init(&loop->deferred);
    uv_prepare_init(&loop->uv, &loop->before_sleep);
    return uv_prepare_start(&loop->before_sleep, run_deferred);
}

static void close_handle(uv_handle_t *handle, void *unused) {
    if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

void loop_deinit(Loop *loop) {
    run_deferred(&loop->before_sleep);
    uv_walk(&loop->uv, close_handle, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
}

void deferred_init(Deferred *deferred, void (*run)(Deferred *deferred)) {
    link_init(&deferred->link);
    deferred->run = run;
}
