/* Threads that talk to peers over blocking sockets, so that a handshake or a copy is straight-line code and
 * never holds up the loop. They touch the server only through peer_threads_call. */
#ifndef SERVER_CLUSTER_PEER_THREADS_H
#define SERVER_CLUSTER_PEER_THREADS_H

#include "core/base/list.h"
#include "core/base/status.h"

#include <pthread.h>
#include <uv.h>

typedef void PeerWork(void *context);

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uv_async_t wake;
    Link calls, sockets;
    size_t count;
    bool is_stopping; /* the loop may read it without the mutex */
} PeerThreads;

/* A socket that peer_threads_stop shuts down, to free the thread that waits on it. */
typedef struct {
    Link link;
    int fd;
} PeerSocket;

MUST_USE bool peer_threads_init(PeerThreads *threads, uv_loop_t *loop);

/* From the loop: ends every thread, running their calls meanwhile. The caller then closes `wake`. */
void peer_threads_stop(PeerThreads *threads);

/* Runs `work` on a new thread. False if there are too many, or the thread pool is stopping. */
MUST_USE bool peer_threads_spawn(PeerThreads *threads, PeerWork *work, void *context);

/* From a thread: runs `work` on the loop, where a transaction may be open, and waits for it. */
void peer_threads_call(PeerThreads *threads, PeerWork *work, void *context);

/* From a thread: sleeps. False if the thread pool is stopping. */
bool peer_threads_rest(PeerThreads *threads, unsigned ms);

/* Takes ownership of `fd`, which may be -1 from a failed call. False if it is -1, or if the thread pool is
 * stopping. Call peer_threads_close_socket in either case. */
bool peer_threads_take_socket(PeerThreads *threads, PeerSocket *socket, int fd);
void peer_threads_close_socket(PeerThreads *threads, PeerSocket *socket);

/* Gives the descriptor back, open. */
int peer_threads_release_socket(PeerThreads *threads, PeerSocket *socket);

#endif
