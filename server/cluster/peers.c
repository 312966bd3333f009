/* Accepts and dials connections between nodes.
 *
 * Each connection opens with a greeting from the caller and one in answer. Numbers are little-endian, and
 * texts are padded with zeros.
 *
 *     "SlotDBp1" | purpose u64 | role u64 | commit u64 | last index u64 | founders u64 | node u64 |
 *     identity, 16 bytes | peer address, 256 bytes | client address, 256 bytes */
#include "core/base/byte_order.h"
#include "server/cluster/node.h"

#include <inttypes.h>
#include <unistd.h>

#define MAGIC "SlotDBp1"

enum { ACCEPT_RETRY_MS = 100 };

typedef struct {
    char magic[8];
    char purpose[8], role[8], commit[8], last_index[8], founders[8], node[8];
    char identity[STORE_IDENTITY_SIZE];
    char address[ADDRESS_SIZE], client_address[ADDRESS_SIZE];
} PackedGreeting;

static Status send_greeting(PeerConnection *connection, const Greeting *greeting, Error *error) {
    PackedGreeting packed = {.magic = MAGIC};
    save_le64(packed.purpose, greeting->purpose);
    save_le64(packed.role, greeting->role);
    save_le64(packed.commit, greeting->commit);
    save_le64(packed.last_index, greeting->last_index);
    save_le64(packed.founders, greeting->founders);
    save_le64(packed.node, greeting->member.id);
    memcpy(packed.identity, greeting->identity, sizeof packed.identity);
    memcpy(packed.address, greeting->member.address, strlen(greeting->member.address));
    memcpy(packed.client_address, greeting->client_address, strlen(greeting->client_address));
    return peer_connection_write(connection, &packed, sizeof packed, error);
}

static Status read_greeting(PeerConnection *connection, Greeting *greeting, Error *error) {
    PackedGreeting packed;
    if (peer_connection_read(connection, packed.magic, sizeof packed.magic, error)) return error->status;
    if (memcmp(packed.magic, MAGIC, sizeof packed.magic) != 0)
        return error_set(error, ERR_BAD_REQUEST,
                         "%s does not speak as a node: it may be a client, or differ in its use of TLS",
                         connection->peer);
    if (peer_connection_read(connection, (char *)&packed + sizeof packed.magic,
                             sizeof packed - sizeof packed.magic, error))
        return error->status;
    *greeting = (Greeting){.purpose = load_le64(packed.purpose),
                           .role = load_le64(packed.role),
                           .commit = load_le64(packed.commit),
                           .last_index = load_le64(packed.last_index),
                           .founders = load_le64(packed.founders),
                           .member.id = load_le64(packed.node)};
    memcpy(greeting->identity, packed.identity, sizeof packed.identity);
    memcpy(greeting->member.address, packed.address, ADDRESS_SIZE - 1);
    memcpy(greeting->client_address, packed.client_address, ADDRESS_SIZE - 1);
    if (greeting->role >= NODE_JOINING && greeting->role <= NODE_LEADER && greeting->member.id)
        return STATUS_OK;
    return error_set(error, ERR_BAD_REQUEST, "%s sent a malformed greeting", connection->peer);
}

void peers_describe_self(Cluster *cluster, Greeting *greeting) {
    struct raft *raft = &cluster->raft;
    bool has_had_leader = cluster->is_member && (raft_current_term(raft) != 1 || raft_last_index(raft) != 1);
    *greeting = (Greeting){.role = node_role(cluster),
                           .commit = node_logged_commit(cluster),
                           .last_index = cluster->is_member ? raft_last_index(raft) : 0,
                           .founders = has_had_leader ? 0 : joining_membership_hash(cluster),
                           .member = cluster->self};
    memcpy(greeting->identity, store_stats(cluster->server->engine->store).identity, STORE_IDENTITY_SIZE);
    memcpy(greeting->client_address, cluster->client_address, ADDRESS_SIZE);
}

KnownPeer *peers_find(Cluster *cluster, uint64_t id) {
    for (size_t i = 0; i < MAX_NODES; i++)
        if (cluster->known_peers[i].greeting.member.id == id) return &cluster->known_peers[i];
    return NULL;
}

static void remember(Cluster *cluster, const Greeting *greeting) {
    KnownPeer *known = peers_find(cluster, greeting->member.id);
    if (!known) known = &cluster->known_peers[cluster->known_peers_met++ % MAX_NODES];
    known->greeting = *greeting;
    raft_index matched = 0;
    known->has_lost_log = cluster->is_member && raft_state(&cluster->raft) == RAFT_LEADER &&
                          raft_match_index(&cluster->raft, greeting->member.id, &matched) == 0 &&
                          greeting->last_index < matched;
}

typedef struct {
    Cluster *cluster;
    Greeting own;
    const Greeting *caller; /* NULL if this node calls */
} Meeting;

static Status check_same_cluster(const Greeting *own, const Greeting *other, Error *error) {
    if (own->role == NODE_JOINING || other->role == NODE_JOINING ||
        memcmp(own->identity, other->identity, STORE_IDENTITY_SIZE) == 0)
        return STATUS_OK;
    return error_set(error, ERR_CONFLICT, "%s holds the database of another cluster", other->member.address);
}

static void meet(void *context) {
    Meeting *meeting = context;
    Error error;
    peers_describe_self(meeting->cluster, &meeting->own);
    if (meeting->caller && meeting->caller->purpose == PURPOSE_RAFT &&
        !check_same_cluster(&meeting->own, meeting->caller, &error))
        remember(meeting->cluster, meeting->caller);
}

Status peers_dial(Cluster *cluster, const Member *member, Purpose purpose, PeerConnection *connection,
                  Greeting *answer, Error *error) {
    if (peer_connection_dial(connection, &cluster->threads, cluster->tls, member->address, error))
        return error->status;
    Meeting meeting = {.cluster = cluster};
    peer_threads_call(&cluster->threads, meet, &meeting);
    meeting.own.purpose = purpose;
    if (send_greeting(connection, &meeting.own, error) || read_greeting(connection, answer, error))
        return error->status;
    if (answer->member.id != member->id)
        return error_set(error, ERR_CONFLICT, "%s is node %" PRIu64 ", not node %" PRIu64, member->address,
                         answer->member.id, member->id);
    return check_same_cluster(&meeting.own, answer, error);
}

Status peers_ask(Cluster *cluster, const Member *member, Greeting *answer, Error *error) {
    PeerConnection connection;
    Status status = peers_dial(cluster, member, PURPOSE_STATUS, &connection, answer, error);
    peer_connection_close(&connection);
    return status;
}

typedef struct {
    Cluster *cluster;
    const Error *error;
} Complaint;

static void complain(void *context) {
    const Complaint *complaint = context;
    node_complain(complaint->cluster, complaint->error);
}

void peers_complain(Cluster *cluster, const Error *error) {
    peer_threads_call(&cluster->threads, complain, &(Complaint){cluster, error});
}

typedef struct {
    Cluster *cluster;
    int fd;
} Visit;

static Status serve(Cluster *cluster, PeerConnection *connection, Error *error) {
    Greeting caller;
    if (read_greeting(connection, &caller, error)) return error->status;
    Meeting meeting = {.cluster = cluster, .caller = &caller};
    peer_threads_call(&cluster->threads, meet, &meeting);
    if (send_greeting(connection, &meeting.own, error) || check_same_cluster(&meeting.own, &caller, error))
        return error->status;
    if (meeting.own.role == NODE_JOINING) return STATUS_OK;
    if (caller.purpose == PURPOSE_RAFT) transport_accept(cluster, connection, &caller.member);
    return caller.purpose == PURPOSE_COPY ? copy_send(cluster, connection, error) : STATUS_OK;
}

static void answer_visit(void *context) {
    Visit visit = *(Visit *)context;
    free(context);
    Cluster *cluster = visit.cluster;
    PeerConnection connection;
    Error error;
    Status status = peer_connection_answer(&connection, &cluster->threads, cluster->tls, visit.fd, &error);
    if (!status) status = serve(cluster, &connection, &error);
    peer_connection_close(&connection);
    if (status && status != ERR_NOT_FOUND) peers_complain(cluster, &error);
}

static void accept_visits(void *context) {
    Cluster *cluster = context;
    for (;;) {
        int fd = accept4(cluster->listener.fd, NULL, NULL, SOCK_CLOEXEC);
        Visit *visit = fd >= 0 ? malloc(sizeof *visit) : NULL;
        if (visit) *visit = (Visit){cluster, fd};
        if (visit && peer_threads_spawn(&cluster->threads, answer_visit, visit)) continue;
        free(visit);
        if (fd >= 0) close(fd);
        if (!peer_threads_rest(&cluster->threads, ACCEPT_RETRY_MS)) return;
    }
}

Status peers_listen(Cluster *cluster, Error *error) {
    int fd;
    if (peer_connection_listen(cluster->self.address, &fd, error)) return error->status;
    if (peer_threads_take_socket(&cluster->threads, &cluster->listener, fd) &&
        peer_threads_spawn(&cluster->threads, accept_visits, cluster))
        return STATUS_OK;
    return error_set(error, ERR_LIMIT, "cannot start a thread");
}
