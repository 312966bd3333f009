/* Starts and stops the peer threads, and carries their calls to the loop. */
#include "server/cluster/peer_threads.h"

#include "core/base/environment.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 128 };

typedef struct {
    Link link;
    PeerThreads *threads;
    PeerWork *work;
    void *context;
    bool is_done;
} Errand;

/* With the mutex held. */
static void run_calls(PeerThreads *threads) {
    while (!link_is_alone(&threads->calls)) {
        Errand *call = OWNER_OF(threads->calls.next, Errand, link);
        link_remove(&call->link);
        pthread_mutex_unlock(&threads->mutex);
        call->work(call->context);
        pthread_mutex_lock(&threads->mutex);
        call->is_done = true;
        pthread_cond_broadcast(&threads->changed);
    }
}

static void on_wake(uv_async_t *wake) {
    PeerThreads *threads = wake->data;
    pthread_mutex_lock(&threads->mutex);
    run_calls(threads);
    pthread_mutex_unlock(&threads->mutex);
}

bool peer_threads_init(PeerThreads *threads, uv_loop_t *loop) {
    *threads = (PeerThreads){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    link_init(&threads->calls);
    link_init(&threads->sockets);
    threads->wake.data = threads;
    return uv_async_init(loop, &threads->wake, on_wake) == 0;
}

void peer_threads_stop(PeerThreads *threads) {
    pthread_mutex_lock(&threads->mutex);
    threads->is_stopping = true;
    FOR_EACH_LINK(link, &threads->sockets) {
        shutdown(OWNER_OF(link, PeerSocket, link)->fd, SHUT_RDWR);
    }
    pthread_cond_broadcast(&threads->changed);
    for (run_calls(threads); threads->count > 0; run_calls(threads))
        pthread_cond_wait(&threads->changed, &threads->mutex);
    pthread_mutex_unlock(&threads->mutex);
}

static void *run_thread(void *context) {
    Errand errand = *(Errand *)context;
    free(context);
    errand.work(errand.context);
    OPENSSL_thread_stop(); /* now, since the process may exit as soon as `count` reaches 0 */
    pthread_mutex_lock(&errand.threads->mutex);
    errand.threads->count--;
    pthread_cond_broadcast(&errand.threads->changed);
    pthread_mutex_unlock(&errand.threads->mutex);
    return NULL;
}

static bool start_thread(Errand *errand) {
    /* The new thread blocks all signals, since a signal would cut a socket's timed wait short. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, run_thread, errand) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started) pthread_detach(thread);
    return has_started;
}

bool peer_threads_spawn(PeerThreads *threads, PeerWork *work, void *context) {
    Errand *errand = malloc(sizeof *errand);
    if (!errand) return false;
    *errand = (Errand){.threads = threads, .work = work, .context = context};
    pthread_mutex_lock(&threads->mutex);
    bool has_started = !threads->is_stopping && threads->count < MAX_THREADS && start_thread(errand);
    threads->count += has_started;
    pthread_mutex_unlock(&threads->mutex);
    if (!has_started) free(errand);
    return has_started;
}

void peer_threads_call(PeerThreads *threads, PeerWork *work, void *context) {
    Errand call = {.work = work, .context = context};
    link_init(&call.link);
    pthread_mutex_lock(&threads->mutex);
    link_append(&threads->calls, &call.link);
    uv_async_send(&threads->wake);
    pthread_cond_broadcast(&threads->changed);
    while (!call.is_done) pthread_cond_wait(&threads->changed, &threads->mutex);
    pthread_mutex_unlock(&threads->mutex);
}

bool peer_threads_rest(PeerThreads *threads, unsigned ms) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += (long)ms * (NS_PER_SECOND / 1000);
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    pthread_mutex_lock(&threads->mutex);
    for (int code = 0; !threads->is_stopping && code == 0;)
        code = pthread_cond_clockwait(&threads->changed, &threads->mutex, CLOCK_MONOTONIC, &until);
    bool goes_on = !threads->is_stopping;
    pthread_mutex_unlock(&threads->mutex);
    return goes_on;
}

bool peer_threads_take_socket(PeerThreads *threads, PeerSocket *socket, int fd) {
    socket->fd = fd;
    link_init(&socket->link);
    if (fd < 0) return false;
    pthread_mutex_lock(&threads->mutex);
    link_append(&threads->sockets, &socket->link);
    bool goes_on = !threads->is_stopping;
    pthread_mutex_unlock(&threads->mutex);
    return goes_on;
}

int peer_threads_release_socket(PeerThreads *threads, PeerSocket *socket) {
    int fd = socket->fd;
    if (fd < 0) return fd;
    pthread_mutex_lock(&threads->mutex);
    link_remove(&socket->link);
    pthread_mutex_unlock(&threads->mutex);
    socket->fd = -1;
    return fd;
}

void peer_threads_close_socket(PeerThreads *threads, PeerSocket *socket) {
    int fd = peer_threads_release_socket(threads, socket);
    if (fd >= 0) close(fd);
}
