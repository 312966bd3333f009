#include "server/cluster/net/pulse.h"

#include <openssl/ssl.h>
#include <pthread.h>

enum { PULSES_PER_ELECTION = 10 };

struct Pulse {
    ClusterNode *node;
    pthread_t thread;
    uv_loop_t loop;
    uv_timer_t timer;
    uv_async_t wake;
    PeerNetwork *network;
    Membership peers;

    /* What the server's thread leaves for this one. */
    pthread_mutex_t mutex;
    Membership next_peers;
    SSL_CTX *next_tls;
    bool is_stopping;
};

static void on_timer(uv_timer_t *timer) {
    Pulse *pulse = OWNER_OF(timer, Pulse, timer);
    char frame[NODE_PULSE_SIZE];
    if (!cluster_node_pulse(pulse->node, frame)) return;
    for (size_t i = 0; i < pulse->peers.count; i++) {
        uint64_t peer = pulse->peers.members[i].id;
        if (peer_network_backlog(pulse->network, peer, LANE_PULSE) == 0)
            peer_network_send(pulse->network, peer, LANE_PULSE, (Bytes){frame, sizeof frame}, (Bytes){0});
    }
}

static void close_handles(Pulse *pulse) {
    peer_network_close(pulse->network);
    uv_close((uv_handle_t *)&pulse->timer, NULL);
    uv_close((uv_handle_t *)&pulse->wake, NULL);
}

static void on_wake(uv_async_t *wake) {
    Pulse *pulse = OWNER_OF(wake, Pulse, wake);
    pthread_mutex_lock(&pulse->mutex);
    bool is_stopping = pulse->is_stopping;
    SSL_CTX *tls = pulse->next_tls;
    pulse->next_tls = NULL;
    pulse->peers = pulse->next_peers;
    pthread_mutex_unlock(&pulse->mutex);
    if (tls) peer_network_set_tls(pulse->network, tls);
    SSL_CTX_free(tls);
    if (is_stopping)
        close_handles(pulse);
    else
        peer_network_set_peers(pulse->network, &pulse->peers);
}

static void *run(void *pulse) {
    uv_run(&((Pulse *)pulse)->loop, UV_RUN_DEFAULT);
    return NULL;
}

void pulse_set_peers(Pulse *pulse, const Membership *peers) {
    pthread_mutex_lock(&pulse->mutex);
    pulse->next_peers = *peers;
    pthread_mutex_unlock(&pulse->mutex);
    uv_async_send(&pulse->wake);
}

void pulse_set_tls(Pulse *pulse, SSL_CTX *tls) {
    SSL_CTX_up_ref(tls);
    pthread_mutex_lock(&pulse->mutex);
    SSL_CTX_free(pulse->next_tls);
    pulse->next_tls = tls;
    pthread_mutex_unlock(&pulse->mutex);
    uv_async_send(&pulse->wake);
}

static void free_pulse(Pulse *pulse) {
    uv_run(&pulse->loop, UV_RUN_DEFAULT);
    uv_loop_close(&pulse->loop);
    pthread_mutex_destroy(&pulse->mutex);
    free(pulse);
}

static Status refuse_start(int code, Error *error) {
    return error_set(error, ERR_LIMIT, "cannot start a thread: %s", uv_strerror(code));
}

Status pulse_start(ClusterNode *node, const PeerNetworkOptions *options, const Membership *peers, Pulse **out,
                   Error *error) {
    Pulse *pulse = malloc(sizeof *pulse);
    if (!pulse) return store_out_of_memory(error);
    *pulse = (Pulse){.node = node, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int code = uv_loop_init(&pulse->loop);
    if (code) {
        free(pulse);
        return refuse_start(code, error);
    }
    /* This cannot fail, as the loop has made the descriptor that it needs. */
    (void)uv_async_init(&pulse->loop, &pulse->wake, on_wake);
    uv_timer_init(&pulse->loop, &pulse->timer);
    uint64_t interval_ms = options->election_ms / PULSES_PER_ELECTION;
    uv_timer_start(&pulse->timer, on_timer, interval_ms, interval_ms);
    pulse_set_peers(pulse, peers);
    const PeerNetworkOptions own = {.loop = &pulse->loop,
                                    .self = options->self,
                                    .tls = options->tls,
                                    .kept_lane = LANE_PULSE,
                                    .election_ms = options->election_ms};
    Status status = peer_network_new(&own, &pulse->network, error);
    if (!status && (code = pthread_create(&pulse->thread, NULL, run, pulse)))
        status = refuse_start(uv_translate_sys_error(code), error);
    if (status) {
        close_handles(pulse);
        free_pulse(pulse);
        return status;
    }
    *out = pulse;
    return STATUS_OK;
}

void pulse_stop(Pulse *pulse) {
    if (!pulse) return;
    /* The thread must not close `wake` before it has been sent. */
    pthread_mutex_lock(&pulse->mutex);
    pulse->is_stopping = true;
    uv_async_send(&pulse->wake);
    pthread_mutex_unlock(&pulse->mutex);
    pthread_join(pulse->thread, NULL);
    free_pulse(pulse);
}
