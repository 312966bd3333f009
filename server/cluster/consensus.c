/* Runs libraft: submits rounds to its log, takes the agreed ones, and makes and restores Raft snapshots.
 *
 * These are the formats. Numbers are little-endian, and libraft wants sizes in multiples of 8.
 *
 *     round:     format u32 | size of the records u32 | commit records | zeros
 *     warning:   format u32 | 0 u32 | size of the round that follows u64
 *     snapshot:  format u64 | commit u64 */
#include "core/base/byte_order.h"
#include "server/cluster/node.h"

#include <assert.h>
#include <inttypes.h>

enum {
    FORMAT = 1,
    ROUND_HEADER_SIZE = 8,
    WARNING_SIZE = 16,
    SNAPSHOT_SIZE = 16,
    LARGE_ROUND_BYTES = 8 << 20,
    PATIENCE_MS_PER_MIB = 50,
    SNAPSHOT_ROUNDS = 8192,
    SNAPSHOT_BYTES_MIN = 64 << 10,
    TRAILING_ROUNDS_MIN = 4,
    HEARTBEATS_PER_ELECTION = 10,
    RECONNECT_MS = 100,
    INSTALL_MS = 2000,
};

_Static_assert(RAFT_VERSION_NUMBER >= 2200, "before 0.22, libraft can lose what it has committed");

typedef struct {
    struct raft_apply request;
    Cluster *cluster;
    uint64_t number; /* 0 for a warning, on which no reply waits */
} Round;

/* Lengthens the election timeout for a large round. Sending and logging the round holds up every node's loop,
 * and so the heartbeats. With the usual timeout the leader would be deposed at each try. A longer timeout is
 * safe: it only slows a failover. */
static void be_patient(Cluster *cluster, uint64_t round_bytes, bool is_agreed) {
    if (round_bytes < LARGE_ROUND_BYTES || round_bytes > UINT32_MAX) return;
    Server *server = cluster->server;
    uint64_t extra_ms = (round_bytes >> 20) * PATIENCE_MS_PER_MIB;
    uint64_t timeout_ms = server->options.election_ms + extra_ms;
    if (timeout_ms < cluster->raft.election_timeout) timeout_ms = cluster->raft.election_timeout;
    raft_set_election_timeout(&cluster->raft, (unsigned)timeout_ms);
    uv_update_time(&server->loop);
    /* An agreed round only has to be applied to the stores, which takes less time. */
    cluster->patient_until_ms = uv_now(&server->loop) + (is_agreed ? extra_ms : 2 * timeout_ms);
}

void consensus_review_patience(Cluster *cluster) {
    Server *server = cluster->server;
    if (!cluster->patient_until_ms || uv_now(&server->loop) < cluster->patient_until_ms) return;
    cluster->patient_until_ms = 0;
    raft_set_election_timeout(&cluster->raft, (unsigned)server->options.election_ms);
}

static void on_round_over(struct raft_apply *request, int status, void *result) {
    Round *round = OWNER_OF(request, Round, request);
    Cluster *cluster = round->cluster;
    if (status == 0 && round->number > cluster->confirmed) cluster->confirmed = round->number;
    if (round->number == 0 && cluster->warning == WARNING_SENT) cluster->warning = WARNING_OVER;
    server_hurry(cluster->server);
    free(round);
}

static bool submit(Cluster *cluster, uint64_t number, Bytes body, size_t records_size) {
    struct raft_buffer entry = {.len = ROUND_HEADER_SIZE + (body.size + 7) / 8 * 8};
    char *bytes = entry.base = raft_malloc(entry.len);
    Round *round = calloc(1, sizeof *round);
    if (bytes && round) {
        save_le64(bytes + entry.len - 8, 0);
        save_le32(bytes, FORMAT);
        save_le32(bytes + 4, (uint32_t)records_size);
        if (body.size > 0) memcpy(bytes + ROUND_HEADER_SIZE, body.data, body.size);
        round->cluster = cluster;
        round->number = number;
        int code = raft_apply(&cluster->raft, &round->request, &entry, 1, on_round_over);
        if (code == 0) return true;
        if (code == RAFT_NOSPACE)
            node_complain(cluster, &(Error){ERR_STORAGE, "most nodes have no room ready for their log"});
        /* After any other failure libraft has taken the round only in part, and cannot go on. */
        if (code != RAFT_NOTLEADER && code != RAFT_NOSPACE) {
            Error error;
            error_set(&error, ERR_STORAGE, "libraft cannot log a round: %s", raft_strerror(code));
            node_fail(cluster, &error);
            bytes = NULL;
        }
    }
    raft_free(bytes);
    free(round);
    return false;
}

bool consensus_submit(Cluster *cluster) {
    be_patient(cluster, cluster->batch.size, false);
    if (!submit(cluster, cluster->submitted + 1, byte_buffer_bytes(&cluster->batch), cluster->batch.size))
        return false;
    cluster->submitted++;
    cluster->warning = WARNING_NONE;
    return true;
}

bool consensus_warn(Cluster *cluster) {
    if (cluster->batch.size < LARGE_ROUND_BYTES || cluster->warning != WARNING_NONE) return true;
    char size[WARNING_SIZE - ROUND_HEADER_SIZE];
    save_le64(size, cluster->batch.size);
    be_patient(cluster, cluster->batch.size, false);
    cluster->warning = WARNING_SENT;
    return submit(cluster, 0, (Bytes){size, sizeof size}, 0);
}

static void refuse_format(Cluster *cluster) {
    node_fail(cluster, &(Error){ERR_STORAGE, "the cluster's log has a newer format; use a newer server"});
}

/* Queues an agreed round's records for the next turn, since a transaction may be open now. It always returns
 * 0, since libraft cannot recover from a failure here. */
static int take_round(struct raft_fsm *fsm, const struct raft_buffer *entry, void **result) {
    Cluster *cluster = fsm->data;
    const char *bytes = entry->base;
    *result = NULL;
    if (entry->len < ROUND_HEADER_SIZE || load_le32(bytes) != FORMAT ||
        load_le32(bytes + 4) > entry->len - ROUND_HEADER_SIZE)
        refuse_format(cluster);
    else if (!byte_buffer_append(&cluster->agreed, bytes + ROUND_HEADER_SIZE, load_le32(bytes + 4)))
        node_fail(cluster, &out_of_memory);
    be_patient(cluster, entry->len, true);
    /* libraft keeps its log in memory too, and limits it only by entries. So a snapshot is also forced by
     * size. */
    cluster->unsnapped_rounds++;
    cluster->unsnapped_bytes += entry->len;
    if (cluster->unsnapped_bytes >= SNAPSHOT_BYTES_MIN &&
        cluster->unsnapped_bytes >= cluster->server->options.retention_bytes / 2)
        raft_set_snapshot_threshold(&cluster->raft, 1);
    server_hurry(cluster->server);
    return 0;
}

/* Makes a Raft snapshot. libraft then forgets the earlier rounds, so the store must have them on disk. After
 * RAFT_BUSY, libraft asks again later. */
static int take_snapshot(struct raft_fsm *fsm, struct raft_buffer *parts[], unsigned *count) {
    Cluster *cluster = fsm->data;
    Server *server = cluster->server;
    Error error;
    if (server->is_stopping || node_has_unapplied(cluster) || node_role(cluster) < NODE_FOLLOWER ||
        store_sync_wait(server->engine->store, &error))
        return RAFT_BUSY;
    assert(store_durable_commit(server->engine->store) >= cluster->floor);
    char *bytes = raft_malloc(SNAPSHOT_SIZE);
    *parts = bytes ? raft_malloc(sizeof **parts) : NULL;
    if (!*parts) {
        raft_free(bytes);
        return RAFT_NOMEM;
    }
    save_le64(bytes, FORMAT);
    save_le64(bytes + 8, cluster->floor);
    **parts = (struct raft_buffer){bytes, SNAPSHOT_SIZE};
    *count = 1;
    raft_set_snapshot_trailing(&cluster->raft, cluster->unsnapped_rounds + TRAILING_ROUNDS_MIN);
    raft_set_snapshot_threshold(&cluster->raft, SNAPSHOT_ROUNDS);
    cluster->unsnapped_rounds = 0;
    cluster->unsnapped_bytes = 0;
    return 0;
}

static int restore_snapshot(struct raft_fsm *fsm, struct raft_buffer *snapshot) {
    Cluster *cluster = fsm->data;
    const char *bytes = snapshot->base;
    if (snapshot->len != SNAPSHOT_SIZE || load_le64(bytes) != FORMAT)
        refuse_format(cluster);
    else if (load_le64(bytes + 8) > cluster->floor)
        cluster->floor = load_le64(bytes + 8);
    byte_buffer_deinit(&cluster->agreed);
    cluster->agreed_start = 0;
    raft_free(snapshot->base);
    server_hurry(cluster->server);
    return 0;
}

/* Works around a bug in libraft 0.22.1. A follower records a membership change under the index of the first
 * entry in the same message, and then never sees the change committed. So a message is cut before any change
 * that is not its first entry. The leader sends the rest once the follower reports that it lacks them. */
static int send_message(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb on_sent) {
    struct raft_message cut = *message;
    struct raft_append_entries *append = &cut.append_entries;
    for (unsigned i = 1; cut.type == RAFT_APPEND_ENTRIES && i < append->n_entries; i++)
        if (append->entries[i].type == RAFT_CHANGE) append->n_entries = i;
    return OWNER_OF(io, Cluster, io)->send_message(io, request, &cut, on_sent);
}

/* Acts on warnings as they arrive. A follower cannot wait until a warning is agreed, since it would learn
 * that only from the large round itself. */
static void heed_warnings(Cluster *cluster, const struct raft_append_entries *append) {
    for (unsigned i = 0; i < append->n_entries; i++) {
        const struct raft_entry *entry = &append->entries[i];
        const char *bytes = entry->buf.base;
        bool is_warning =
            entry->type == RAFT_COMMAND && entry->buf.len == WARNING_SIZE && load_le32(bytes + 4) == 0;
        be_patient(cluster, is_warning ? load_le64(bytes + ROUND_HEADER_SIZE) : entry->buf.len, false);
    }
}

/* libraft 0.22.1 ignores a snapshot that comes while it installs one, but does not free it. */
static void receive_message(struct raft_io *io, struct raft_message *message) {
    Cluster *cluster = OWNER_OF(io, Cluster, io);
    if (message->type == RAFT_APPEND_ENTRIES) heed_warnings(cluster, &message->append_entries);
    if (message->type != RAFT_INSTALL_SNAPSHOT || !cluster->raft.snapshot.installing) {
        cluster->receive_message(io, message);
        return;
    }
    raft_configuration_close(&message->install_snapshot.conf);
    raft_free(message->install_snapshot.data.base);
}

static int start_io(struct raft_io *io, unsigned tick_ms, raft_io_tick_cb on_tick,
                    raft_io_recv_cb on_message) {
    Cluster *cluster = OWNER_OF(io, Cluster, io);
    cluster->receive_message = on_message;
    return cluster->start_io(io, tick_ms, on_tick, receive_message);
}

static int bootstrap(Cluster *cluster) {
    struct raft_configuration founders;
    raft_configuration_init(&founders);
    int code = 0;
    for (size_t i = 0; !code && i < cluster->listed.count; i++) {
        const Member *member = &cluster->listed.members[i];
        code = raft_configuration_add(&founders, member->id, member->address, RAFT_VOTER);
    }
    if (!code) code = raft_bootstrap(&cluster->raft, &founders);
    raft_configuration_close(&founders);
    return code == RAFT_CANTBOOTSTRAP ? 0 : code;
}

Status consensus_start(Cluster *cluster, bool is_founder, Error *error) {
    Server *server = cluster->server;
    struct raft *raft = &cluster->raft;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/" RAFT_DIRECTORY, server->options.data);
    peer_transport_init(cluster);
    cluster->has_io = raft_uv_init(&cluster->io, &server->loop, path, &cluster->transport) == 0;
    if (!cluster->has_io) return error_set(error, ERR_STORAGE, "cannot use %s: %s", path, cluster->io.errmsg);
    raft_uv_set_connect_retry_delay(&cluster->io, RECONNECT_MS);
    /* libraft would silently drop a damaged part of the log. */
    raft_uv_set_auto_recovery(&cluster->io, false);
    cluster->send_message = cluster->io.send;
    cluster->io.send = send_message;
    cluster->start_io = cluster->io.start;
    cluster->io.start = start_io;
    cluster->fsm = (struct raft_fsm){.version = 1,
                                     .data = cluster,
                                     .apply = take_round,
                                     .snapshot = take_snapshot,
                                     .restore = restore_snapshot};
    int code = raft_init(raft, &cluster->io, &cluster->fsm, cluster->self.id, cluster->self.address);
    cluster->has_raft = code == 0;
    if (!code) {
        raft_set_pre_vote(raft, true);
        raft_set_election_timeout(raft, (unsigned)server->options.election_ms);
        raft_set_heartbeat_timeout(raft, (unsigned)server->options.election_ms / HEARTBEATS_PER_ELECTION);
        raft_set_install_snapshot_timeout(raft, INSTALL_MS);
        raft_set_snapshot_threshold(raft, SNAPSHOT_ROUNDS);
    }
    if (!code && is_founder) code = bootstrap(cluster);
    if (!code) code = raft_start(raft);
    cluster->is_member = code == 0;
    if (!code) return STATUS_OK;
    return error_set(error, ERR_STORAGE,
                     "cannot use the cluster's log in %s (%s: %s); if it is damaged, start this node on an "
                     "empty directory",
                     path, raft_strerror(code), raft_errmsg(raft));
}

static void on_stopped(struct raft *raft) {
    OWNER_OF(raft, Cluster, raft)->has_raft = false;
}

void consensus_stop(Cluster *cluster) {
    cluster->is_member = false;
    if (cluster->has_raft) raft_close(&cluster->raft, on_stopped);
    if (cluster->transport_closed) cluster->transport_closed(&cluster->transport);
    while (cluster->has_raft) uv_run(&cluster->server->loop, UV_RUN_ONCE);
    if (cluster->has_io) raft_uv_close(&cluster->io);
}

void consensus_membership(const Cluster *cluster, Membership *membership) {
    const struct raft_configuration *configuration = &cluster->raft.configuration;
    *membership = cluster->listed;
    if (!cluster->is_member || configuration->n == 0) return;
    for (membership->count = 0; membership->count < configuration->n && membership->count < MAX_NODES;
         membership->count++) {
        Member *member = &membership->members[membership->count];
        member->id = configuration->servers[membership->count].id;
        (void)snprintf(member->address, ADDRESS_SIZE, "%s",
                       configuration->servers[membership->count].address);
    }
}
