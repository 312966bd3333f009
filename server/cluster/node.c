/* A node's part in each turn of the loop: it leads or follows, submits rounds, and applies the agreed commits
 * to the store. */
#include "server/cluster/node.h"

#include "server/auth/users.h"
#include "server/live/watch.h"
#include "server/log.h"
#include "server/net/listener.h"

#include <inttypes.h>
#include <openssl/ssl.h>

enum {
    ROUNDS_IN_FLIGHT = 2,  /* further commits gather in the batch while this many rounds await agreement */
    BATCH_BYTES = 4 << 20, /* requests wait while the batch is this large */
    RECORD_MAX_MIB = 256,  /* limited because heartbeats queue behind a round */
    LOCAL_SYNC_MS = 10,    /* only sweeps and `changes` wait for the store's own log */
    RETRY_MS = 50,
    YIELD_MS = 3000,
    KEPT_BYTES = 1 << 20,
    COMPLAINT_MS = 60000,
    OTHER_COMPLAINT_MS = 1000,
};

void node_fail(Cluster *cluster, const Error *error) {
    if (!cluster->server->failure.status) cluster->server->failure = *error;
    server_stop(cluster->server);
}

void node_complain(Cluster *cluster, const Error *error) {
    uint64_t now_ms = uv_now(&cluster->server->loop);
    bool is_same = strcmp(error->message, cluster->last_complaint.message) == 0;
    if (cluster->threads.is_stopping ||
        now_ms < cluster->complained_ms + (is_same ? COMPLAINT_MS : OTHER_COMPLAINT_MS))
        return;
    cluster->last_complaint = *error;
    cluster->complained_ms = now_ms;
    log_line("cluster: %s", error->message);
}

static bool runs_ahead(const Cluster *cluster) {
    return cluster->phase >= PHASE_LEADING;
}

uint64_t node_logged_commit(const Cluster *cluster) {
    return runs_ahead(cluster) ? cluster->floor : store_run_commit(cluster->server->engine->store);
}

NodeRole node_role(Cluster *cluster) {
    if (!cluster->is_member) return NODE_JOINING;
    if (node_logged_commit(cluster) < cluster->floor) return NODE_COPYING;
    return runs_ahead(cluster) ? NODE_LEADER : NODE_FOLLOWER;
}

const char *node_role_name(NodeRole role) {
    static const char *const names[] = {
        [NODE_JOINING] = "joining",
        [NODE_COPYING] = "copying",
        [NODE_FOLLOWER] = "follower",
        [NODE_LEADER] = "leader",
    };
    return names[role];
}

Status node_refuse(const Cluster *cluster, Error *error) {
    const char *leader = cluster->server->engine->replica.leader;
    if (leader)
        return error_set(error, ERR_NOT_LEADER, "node %" PRIu64 " is not the leader; ask %s",
                         cluster->self.id, leader);
    return error_set(error, ERR_NOT_LEADER, "node %" PRIu64 " %s; try again, or ask another node",
                     cluster->self.id,
                     cluster->is_member ? "knows of no leader" : "has not yet joined its cluster");
}

static bool admits(void *context, Request *request, RequestKind kind) {
    const Cluster *cluster = context;
    switch (kind) {
    case REQUEST_PING:
    case REQUEST_CANCEL:
    case REQUEST_STATS:
    case REQUEST_STALE:
    case REQUEST_CLUSTER:
    case REQUEST_LOGIN:
    case REQUEST_RELEASE:
    case REQUEST_FORGET: /* each node has files of its own */
    case REQUEST_UNWATCH: return true;
    case REQUEST_AUTH:
        if (cluster->is_member && users_exist(request->engine)) return true;
        break;
    case REQUEST_USER:
    case REQUEST_GC: break;
    default:
        if (cluster->is_member && request->session && request->session->accepts_stale &&
            !request_rows[kind].writes)
            return true;
    }
    node_refuse(cluster, &request->error);
    return false;
}

static Status propose(void *context, const Commit *commit, Error *error) {
    Cluster *cluster = context;
    if (!runs_ahead(cluster)) return node_refuse(cluster, error);
    if (commit->record.size > (size_t)RECORD_MAX_MIB << 20)
        return error_set(error, ERR_LIMIT, "in a cluster a transaction may log at most %d MiB; split it",
                         RECORD_MAX_MIB);
    if (byte_buffer_append(&cluster->batch, commit->record.data, commit->record.size)) return STATUS_OK;
    return store_out_of_memory(error);
}

/* ---- Changing roles ---- */

static bool leads_raft(Cluster *cluster) {
    return cluster->is_member && raft_state(&cluster->raft) == RAFT_LEADER;
}

static bool keeps_its_term(Cluster *cluster) {
    return leads_raft(cluster) && raft_current_term(&cluster->raft) == cluster->term;
}

/* Drops the heap, and with it every commit that is not in the store's log. */
static bool start_afresh(Cluster *cluster, const char *why) {
    Server *server = cluster->server;
    Error cause, error;
    error_set(&cause, ERR_UNKNOWN_OUTCOME, "%s", why);
    /* If the store's log fails here, the lost commits leave the store behind `floor`, and the node fetches a
     * copy. */
    if (store_sync_wait(server->engine->store, &error)) log_line("the log failed: %s", error.message);
    if (!engine_recover(server->engine, &cause, &error)) return true;
    node_fail(cluster, &error);
    return false;
}

/* Disconnects clients whose watches may not be stale. They reconnect to the leader, and watch there. */
static void dismiss_watchers(Server *server) {
    FOR_EACH_LINK(link, &server->network.connections) {
        Connection *connection = OWNER_OF(link, Connection, link);
        if (session_has_watches(&connection->session) && !connection->session.accepts_stale &&
            connection->state == CONNECTION_OPEN)
            connection_dismiss(connection, NULL);
    }
}

static void step_down(Cluster *cluster, const char *why) {
    Server *server = cluster->server;
    bool ran_ahead = runs_ahead(cluster);
    cluster->phase = PHASE_FOLLOWING;
    server->engine->replica.is_follower = true;
    if (ran_ahead) {
        log_line("no longer the leader: %s", why);
        sessions_flush(server->engine, cluster->confirmed);
        start_afresh(cluster, why);
        dismiss_watchers(server);
    }
    byte_buffer_deinit(&cluster->batch);
    cluster->warning = WARNING_NONE;
    cluster->confirmed = cluster->submitted;
    server->engine->outboxes.round = server->engine->outboxes.durable = cluster->confirmed;
    server->engine->outboxes.round_is_awaited = false;
    server_hurry(server);
}

static void lead(Cluster *cluster) {
    Server *server = cluster->server;
    /* The services begin as after a restart, from what is stored. */
    if (!start_afresh(cluster, "this node has become the leader")) return;
    if (store_run_commit(server->engine->store) < cluster->floor) return;
    cluster->floor = store_run_commit(server->engine->store);
    cluster->phase = PHASE_LEADING;
    server->engine->replica.is_follower = false;
    server->engine->outboxes.durable = cluster->confirmed;
    server->engine->outboxes.round = cluster->submitted + 1;
    log_line("the leader, in term %llu, at commit %" PRIu64, cluster->term, cluster->floor);
    engine_tick(server->engine);
    if (cluster->floor > 0) return;
    /* A reply that shows commit 0 would wait for no round, so a new database gets an empty first commit. */
    Error error;
    if (store_system_put(server->engine->store, bytes_of(CLUSTER_DIRECTORY), bytes_of(""), &error) ||
        engine_commit(server->engine, &error))
        step_down(cluster, error.message);
}

void node_yield(Cluster *cluster, uint64_t successor) {
    cluster->successor = successor;
    cluster->phase = PHASE_YIELDING;
    cluster->yield_by_ms = uv_now(&cluster->server->loop) + YIELD_MS;
    cluster->server->engine->replica.is_follower = true;
}

/* Whether the successor has the whole log. libraft would otherwise tell it to take over too early, and the
 * handover would fail. */
static bool successor_is_level(Cluster *cluster) {
    raft_index matched = 0;
    return raft_match_index(&cluster->raft, cluster->successor, &matched) != 0 ||
           matched == raft_last_index(&cluster->raft);
}

static bool has_yielded(Cluster *cluster) {
    const Server *server = cluster->server;
    return uv_now(&server->loop) >= cluster->yield_by_ms ||
           (!server->engine->current && cluster->confirmed == cluster->submitted &&
            cluster->batch.size == 0 && !server->engine->outboxes.round_is_awaited &&
            successor_is_level(cluster));
}

static void on_passed_on(struct raft_transfer *request) {
    OWNER_OF(request, Cluster, transfer_request)->is_transferring = false;
}

/* Hands the leadership to another node, when this one was elected but cannot serve. */
static void pass_on(Cluster *cluster) {
    if (!leads_raft(cluster) || cluster->is_transferring) return;
    cluster->is_transferring =
        raft_transfer(&cluster->raft, &cluster->transfer_request, 0, on_passed_on) == 0;
}

static void take_office(Cluster *cluster) {
    Server *server = cluster->server;
    if (cluster->phase == PHASE_FOLLOWING && leads_raft(cluster) && !cluster->is_transferring) {
        cluster->term = raft_current_term(&cluster->raft);
        if (consensus_submit(cluster))
            cluster->phase = PHASE_ELECTED;
        else
            server_wake_in(server, RETRY_MS);
    }
    if (cluster->phase != PHASE_ELECTED || cluster->confirmed < cluster->submitted) return;
    if (node_role(cluster) == NODE_COPYING || uv_now(&server->loop) < cluster->retry_ms)
        pass_on(cluster);
    else if (!node_has_unapplied(cluster) && !cluster->is_transferring)
        lead(cluster);
}

static void note_leader(Cluster *cluster) {
    raft_id id = 0;
    const char *address;
    if (cluster->is_member && cluster->server->engine->replica.is_follower)
        raft_leader(&cluster->raft, &id, &address);
    const KnownPeer *leader = id && id != cluster->self.id ? peers_find(cluster, id) : NULL;
    cluster->server->engine->replica.leader = leader ? leader->greeting.client_address : NULL;
}

/* ---- Applying ---- */

static bool changes_users(const Commit *commit) {
    CommitEntry entry;
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry);)
        if (entry.kind == COMMIT_SYSTEM && entry.key.size > strlen(USERS_PREFIX) &&
            memcmp(entry.key.data, USERS_PREFIX, strlen(USERS_PREFIX)) == 0)
            return true;
    return false;
}

static Status apply_next(Cluster *cluster, Error *error) {
    Server *server = cluster->server;
    Bytes rest = {cluster->agreed.data + cluster->agreed_start, cluster->agreed.size - cluster->agreed_start};
    Commit commit;
    if (commit_parse(&rest, &commit, error)) {
        node_fail(cluster, error);
        return error->status;
    }
    if (commit.number - 1 > cluster->floor) cluster->floor = commit.number - 1;
    if (node_logged_commit(cluster) < cluster->floor) return STATUS_OK;
    bool is_news = commit.number > store_run_commit(server->engine->store);
    if (store_apply(server->engine->store, commit.record, error)) return error->status;
    if (commit.number > cluster->floor) cluster->floor = commit.number;
    cluster->agreed_start += commit.record.size;
    return is_news && changes_users(&commit) ? users_reload(server->engine, error) : STATUS_OK;
}

static void drop_applied(Cluster *cluster) {
    ByteBuffer *agreed = &cluster->agreed;
    if (cluster->agreed_start == 0 || cluster->agreed_start < agreed->size / 2) return;
    agreed->size -= cluster->agreed_start;
    memmove(agreed->data, agreed->data + cluster->agreed_start, agreed->size);
    cluster->agreed_start = 0;
    if (agreed->size == 0 && agreed->capacity > KEPT_BYTES) byte_buffer_deinit(agreed);
}

static void apply_agreed(Cluster *cluster, uint64_t until_ns) {
    enum { COMMITS_PER_LOOK_AT_CLOCK = 64 };
    Server *server = cluster->server;
    if (uv_now(&server->loop) < cluster->retry_ms) return;
    Error error;
    for (unsigned count = 1; node_has_unapplied(cluster) && node_role(cluster) >= NODE_FOLLOWER; count++) {
        if (apply_next(cluster, &error)) {
            node_complain(cluster, &error);
            cluster->retry_ms = uv_now(&server->loop) + STORE_RETRY_MS;
            if (runs_ahead(cluster)) step_down(cluster, error.message);
            break;
        }
        /* A follower applies for a limited time. The leader has already run these commits and only logs them,
         * so it never stops early. */
        if (!runs_ahead(cluster) && count % COMMITS_PER_LOOK_AT_CLOCK == 0 && uv_hrtime() >= until_ns) {
            server_hurry(server);
            break;
        }
    }
    drop_applied(cluster);
}

/* ---- The turn ---- */

bool cluster_begin_turn(Server *server) {
    enum { APPLY_SLICES = 5 };
    Cluster *cluster = server->cluster;
    consensus_review_patience(cluster);
    if (cluster->phase != PHASE_FOLLOWING && !keeps_its_term(cluster))
        step_down(cluster, "this node lost its majority, or another was elected");
    if (!server->engine->current && !server->is_stopping) {
        apply_agreed(cluster, uv_hrtime() + APPLY_SLICES * SLICE_NS);
        if (node_role(cluster) < NODE_FOLLOWER || cluster->has_copy) joining_advance(cluster);
    }
    if (server->is_stopping) return false;
    if (cluster->phase == PHASE_YIELDING && has_yielded(cluster)) step_down(cluster, "it is handing over");
    if (cluster->phase == PHASE_YIELDING) server_wake_in(server, RETRY_MS);
    admin_advance(cluster);
    take_office(cluster);
    note_leader(cluster);
    return !server->is_stopping && cluster->batch.size < BATCH_BYTES;
}

static void submit_round(Cluster *cluster) {
    Outboxes *outboxes = &cluster->server->engine->outboxes;
    if (!runs_ahead(cluster) || (cluster->batch.size == 0 && !outboxes->round_is_awaited) ||
        cluster->submitted - cluster->confirmed >= ROUNDS_IN_FLIGHT)
        return;
    bool may_submit = keeps_its_term(cluster) && consensus_warn(cluster);
    if (may_submit && cluster->warning == WARNING_SENT) return;
    if (!may_submit || !consensus_submit(cluster)) {
        step_down(cluster, "its commits cannot be replicated");
        return;
    }
    outboxes->round = cluster->submitted + 1;
    outboxes->round_is_awaited = false;
    if (cluster->batch.capacity > KEPT_BYTES) byte_buffer_deinit(&cluster->batch);
    byte_buffer_clear(&cluster->batch);
}

static void sync_store(Cluster *cluster) {
    Server *server = cluster->server;
    uint64_t now_ms = uv_now(&server->loop);
    Error error = {ERR_UNKNOWN_OUTCOME, "a write to its log failed"};
    bool is_unsynced = store_durable_commit(server->engine->store) < node_logged_commit(cluster);
    if (is_unsynced && now_ms >= cluster->synced_ms + LOCAL_SYNC_MS) {
        cluster->synced_ms = now_ms;
        if (store_sync(server->engine->store, &error)) node_complain(cluster, &error);
    }
    if (is_unsynced) server_wake_in(server, LOCAL_SYNC_MS);
    if (!store_is_broken(server->engine->store)) return;
    if (runs_ahead(cluster))
        step_down(cluster, error.message);
    else
        start_afresh(cluster, error.message);
}

void cluster_end_turn(Server *server) {
    Cluster *cluster = server->cluster;
    if (server->is_stopping) return;
    submit_round(cluster);
    sessions_flush(server->engine, cluster->confirmed);
    if (!server->is_stopping) sync_store(cluster);
}

/* ---- Opening and closing ---- */

/* The address to which clients are redirected: --advertise, or else the first address of --listen that is not
 * a Unix socket. A wildcard host is replaced by the host of the peer address. */
static void choose_client_address(Cluster *cluster) {
    const char *given = cluster->server->options.advertise;
    const char *address = given ? given : listeners_first_address(&cluster->server->network);
    int scheme = strncmp(address, "tls:", 4) == 0 ? 4 : 0;
    const char *host = address + scheme, *peer = cluster->self.address;
    if (strncmp(host, "0.0.0.0:", 8) == 0 || strncmp(host, "[::]:", 5) == 0)
        (void)snprintf(cluster->client_address, ADDRESS_SIZE, "%.*s%.*s%s", scheme, address,
                       (int)(strrchr(peer, ':') - peer), peer, strrchr(address, ':'));
    else
        (void)snprintf(cluster->client_address, ADDRESS_SIZE, "%s", address);
}

Status cluster_open(Server *server, Error *error) {
    Cluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster || !peer_threads_init(&cluster->threads, &server->loop)) {
        free(cluster);
        return store_out_of_memory(error);
    }
    cluster->server = server;
    cluster->listener.fd = -1;
    link_init(&cluster->admin_jobs);
    server->cluster = cluster;
    server->engine->replica = (Replica){.is_follower = true, .admits = admits, .context = cluster};
    server->engine->outboxes.round = server->engine->outboxes.durable = cluster->submitted =
        cluster->confirmed = 1;
    store_set_proposer(server->engine->store, propose, cluster);
    if (joining_read_membership(cluster, error) ||
        peer_connection_tls_new(&server->options, &cluster->tls, error))
        return error->status;
    for (size_t i = 0; i < cluster->listed.count; i++)
        if (peer_connection_check_exposure(cluster->listed.members[i].address, cluster->tls, error))
            return error->status;
    choose_client_address(cluster);
    return peers_listen(cluster, error) ? error->status : joining_start(cluster, error);
}

Status cluster_leave(Server *server, Error *error) {
    Cluster *cluster = server->cluster;
    if (!server->engine->current && (cluster->phase == PHASE_FOLLOWING || keeps_its_term(cluster)))
        apply_agreed(cluster, UINT64_MAX);
    step_down(cluster, "it is stopping");
    *error = server->failure;
    return error->status;
}

static void free_cluster(uv_handle_t *wake) {
    free(OWNER_OF(wake, Cluster, threads.wake));
}

void cluster_close(Server *server) {
    Cluster *cluster = server->cluster;
    peer_threads_stop(&cluster->threads);
    peer_threads_close_socket(&cluster->threads, &cluster->listener);
    consensus_stop(cluster);
    admin_stop(cluster);
    store_set_proposer(server->engine->store, NULL, NULL);
    SSL_CTX_free(cluster->tls);
    byte_buffer_deinit(&cluster->batch);
    byte_buffer_deinit(&cluster->agreed);
    server->engine->replica = (Replica){0};
    server->cluster = NULL;
    uv_close((uv_handle_t *)&cluster->threads.wake, free_cluster);
}

void cluster_add_stats(Cluster *cluster, Request *request, OpenContainer *map) {
    msgpack_pack_uint64(result_field(request, map, "node"), cluster->self.id);
    wire_pack_text(result_field(request, map, "role"), node_role_name(node_role(cluster)));
    msgpack_pack_uint64(result_field(request, map, "term"),
                        cluster->is_member ? raft_current_term(&cluster->raft) : 0);
    msgpack_pack_uint64(result_field(request, map, "rounds"), cluster->submitted - 1);
    msgpack_pack_uint64(result_field(request, map, "copies"), cluster->copies);
}
