#include "server/cluster/peer_threads.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 128, NS_PER_SECOND = 1000000000 };

typedef struct {
    Link link;
    Crew *crew;
    CrewWork *work;
    void *context;
    bool is_done;
} Errand;

/* With the mutex held. */
static void run_calls(Crew *crew) {
    while (!link_is_alone(&crew->calls)) {
        Errand *call = OWNER_OF(crew->calls.next, Errand, link);
        link_remove(&call->link);
        pthread_mutex_unlock(&crew->mutex);
        call->work(call->context);
        pthread_mutex_lock(&crew->mutex);
        call->is_done = true;
        pthread_cond_broadcast(&crew->changed);
    }
}

static void on_wake(uv_async_t *wake) {
    Crew *crew = wake->data;
    pthread_mutex_lock(&crew->mutex);
    run_calls(crew);
    pthread_mutex_unlock(&crew->mutex);
}

bool crew_init(Crew *crew, uv_loop_t *loop) {
    *crew = (Crew){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    link_init(&crew->calls);
    link_init(&crew->sockets);
    crew->wake.data = crew;
    return uv_async_init(loop, &crew->wake, on_wake) == 0;
}

void crew_stop(Crew *crew) {
    pthread_mutex_lock(&crew->mutex);
    crew->is_stopping = true;
    FOR_EACH_LINK(link, &crew->sockets) {
        shutdown(OWNER_OF(link, CrewSocket, link)->fd, SHUT_RDWR);
    }
    pthread_cond_broadcast(&crew->changed);
    for (run_calls(crew); crew->threads > 0; run_calls(crew)) pthread_cond_wait(&crew->changed, &crew->mutex);
    pthread_mutex_unlock(&crew->mutex);
}

static void *run_thread(void *context) {
    Errand errand = *(Errand *)context;
    free(context);
    errand.work(errand.context);
    OPENSSL_thread_stop(); /* now, as the process may exit once the count is down */
    pthread_mutex_lock(&errand.crew->mutex);
    errand.crew->threads--;
    pthread_cond_broadcast(&errand.crew->changed);
    pthread_mutex_unlock(&errand.crew->mutex);
    return NULL;
}

static bool start_thread(Errand *errand) {
    /* A signal would cut a socket's timed wait short, so the loop gets them all. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, run_thread, errand) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started) pthread_detach(thread);
    return has_started;
}

bool crew_spawn(Crew *crew, CrewWork *work, void *context) {
    Errand *errand = malloc(sizeof *errand);
    if (!errand) return false;
    *errand = (Errand){.crew = crew, .work = work, .context = context};
    pthread_mutex_lock(&crew->mutex);
    bool has_started = !crew->is_stopping && crew->threads < MAX_THREADS && start_thread(errand);
    crew->threads += has_started;
    pthread_mutex_unlock(&crew->mutex);
    if (!has_started) free(errand);
    return has_started;
}

void crew_call(Crew *crew, CrewWork *work, void *context) {
    Errand call = {.work = work, .context = context};
    link_init(&call.link);
    pthread_mutex_lock(&crew->mutex);
    link_append(&crew->calls, &call.link);
    uv_async_send(&crew->wake);
    pthread_cond_broadcast(&crew->changed);
    while (!call.is_done) pthread_cond_wait(&crew->changed, &crew->mutex);
    pthread_mutex_unlock(&crew->mutex);
}

bool crew_rest(Crew *crew, unsigned ms) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += (long)ms * (NS_PER_SECOND / 1000);
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    pthread_mutex_lock(&crew->mutex);
    for (int code = 0; !crew->is_stopping && code == 0;)
        code = pthread_cond_clockwait(&crew->changed, &crew->mutex, CLOCK_MONOTONIC, &until);
    bool goes_on = !crew->is_stopping;
    pthread_mutex_unlock(&crew->mutex);
    return goes_on;
}

bool crew_take_socket(Crew *crew, CrewSocket *socket, int fd) {
    socket->fd = fd;
    link_init(&socket->link);
    if (fd < 0) return false;
    pthread_mutex_lock(&crew->mutex);
    link_append(&crew->sockets, &socket->link);
    bool goes_on = !crew->is_stopping;
    pthread_mutex_unlock(&crew->mutex);
    return goes_on;
}

int crew_release_socket(Crew *crew, CrewSocket *socket) {
    int fd = socket->fd;
    if (fd < 0) return fd;
    pthread_mutex_lock(&crew->mutex);
    link_remove(&socket->link);
    pthread_mutex_unlock(&crew->mutex);
    socket->fd = -1;
    return fd;
}

void crew_close_socket(Crew *crew, CrewSocket *socket) {
    int fd = crew_release_socket(crew, socket);
    if (fd >= 0) close(fd);
}
