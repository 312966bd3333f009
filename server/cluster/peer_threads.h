/* Threads that talk to peers over blocking sockets, so that a handshake or a copy reads from top to bottom
 * and never holds up the loop. They touch the server only through crew_call. */
#ifndef SERVER_CLUSTER_PEER_THREADS_H
#define SERVER_CLUSTER_PEER_THREADS_H

#include "core/base/list.h"
#include "core/base/status.h"

#include <pthread.h>
#include <uv.h>

typedef void CrewWork(void *context);

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uv_async_t wake;
    Link calls, sockets;
    size_t threads;
    bool is_stopping; /* the loop may read it without the mutex */
} Crew;

/* A socket that crew_stop shuts down, to free the thread that waits on it. */
typedef struct {
    Link link;
    int fd;
} CrewSocket;

MUST_USE bool crew_init(Crew *crew, uv_loop_t *loop);

/* From the loop: ends every thread, running their calls meanwhile. The caller then closes `wake`. */
void crew_stop(Crew *crew);

/* Runs `work` on a new thread. False if there are too many, or the crew is stopping. */
MUST_USE bool crew_spawn(Crew *crew, CrewWork *work, void *context);

/* From a thread: runs `work` on the loop, where a transaction may be open, and waits for it. */
void crew_call(Crew *crew, CrewWork *work, void *context);

/* From a thread: sleeps. False if the crew is stopping. */
bool crew_rest(Crew *crew, unsigned ms);

/* Takes `fd`, which may be -1 from a failed call. False if it is, or if the crew is stopping. Either way
 * crew_close_socket follows. */
bool crew_take_socket(Crew *crew, CrewSocket *socket, int fd);
void crew_close_socket(Crew *crew, CrewSocket *socket);

/* Gives the descriptor back, open. */
int crew_release_socket(Crew *crew, CrewSocket *socket);

#endif
