/* Runs a node in the server's turns, and gives it the network and its copies. */
#include "server/auth/users.h"
#include "server/cluster/host.h"
#include "server/cluster/net/address.h"
#include "server/cluster/net/certificates.h"
#include "server/engine/reply.h"
#include "server/live/watch.h"
#include "server/log.h"
#include "server/net/listener.h"

#include <openssl/ssl.h>

static Cluster *cluster_of(NodeHost *host) {
    return OWNER_OF(host, Cluster, host);
}

/* ---- What the node and the copier ask for ---- */

static void send_frame(NodeHost *host, uint64_t peer, Bytes head, Bytes body) {
    peer_network_send(cluster_of(host)->network, peer, LANE_NODE, head, body);
}

static size_t backlog(NodeHost *host, uint64_t peer) {
    return peer_network_backlog(cluster_of(host)->network, peer, LANE_NODE);
}

static void set_peers(NodeHost *host, const Membership *peers) {
    Cluster *cluster = cluster_of(host);
    cluster->peers = *peers;
    peer_network_set_peers(cluster->network, peers);
    if (cluster->pulse) pulse_set_peers(cluster->pulse, peers);
}

static void fetch_copy(NodeHost *host, uint64_t donor) {
    copier_fetch(cluster_of(host)->copier, donor);
}

/* A frame behind a backlog repeats a chunk that is still on its way. */
static void send_copy_frame(void *context, uint64_t peer, Bytes frame) {
    PeerNetwork *network = ((Cluster *)context)->network;
    if (peer_network_backlog(network, peer, LANE_COPY) == 0)
        peer_network_send(network, peer, LANE_COPY, frame, (Bytes){0});
}

static bool has_users(NodeHost *host) {
    return users_exist(cluster_of(host)->server->engine);
}

static Status check_founding(NodeHost *host, Error *error) {
    Server *server = cluster_of(host)->server;
    if (has_users(host) || !listeners_reach_beyond_loopback(&server->network) || server->options.trust_owner)
        return STATUS_OK;
    return error_set(error, ERR_DENIED,
                     "beyond loopback nobody could log in to a cluster with no users; first run: slotdb "
                     "--data %s user add NAME --role admin",
                     server->options.data);
}

static Status system_key_changed(NodeHost *host, Bytes key, Error *error) {
    Engine *engine = cluster_of(host)->server->engine;
    if (bytes_have_prefix(key, bytes_of(SECRET_PREFIX))) secret_load(engine);
    return bytes_have_prefix(key, bytes_of(USERS_PREFIX)) ? users_reload(engine, error) : STATUS_OK;
}

/* Disconnects clients whose watches may not be stale. They reconnect to the leader, and watch there. */
static void dismiss_watchers(NodeHost *host) {
    FOR_EACH_LINK(link, &cluster_of(host)->server->network.connections) {
        Connection *connection = OWNER_OF(link, Connection, link);
        if (session_has_watches(&connection->session) && !connection->session.accepts_stale &&
            connection->state == CONNECTION_OPEN)
            connection_dismiss(connection, NULL);
    }
}

/* ---- What the network tells ---- */

static void on_frame(void *context, uint64_t peer, Lane lane, Bytes frame) {
    Cluster *cluster = context;
    if (lane == LANE_COPY)
        copier_receive(cluster->copier, peer, frame);
    else
        cluster_node_receive(cluster->node, peer, frame);
}

static void on_loss(void *context, uint64_t peer) {
    cluster_node_lose_peer(((Cluster *)context)->node, peer);
}

static void complain(const char *message) {
    log_line("cluster: %s", message);
}

/* ---- The turn ---- */

/* Stops the server if the node has failed. Gives whether the server goes on. */
static bool goes_on(Server *server) {
    const Error *failure = cluster_node_failure(server->cluster->node);
    if (failure && !server->failure.status) server->failure = *failure;
    if (failure) server_stop(server);
    return !server->is_stopping;
}

bool cluster_begin_turn(Server *server) {
    bool may_run = cluster_node_begin_turn(server->cluster->node);
    if (!goes_on(server)) return false;
    admin_advance(server->cluster);
    return may_run;
}

void cluster_end_turn(Server *server) {
    Cluster *cluster = server->cluster;
    if (server->is_stopping) return;
    cluster_node_end_turn(cluster->node);
    if (goes_on(server)) copier_work(cluster->copier, cluster->node);
}

/* ---- Opening and closing ---- */

/* The address to which clients are redirected: --advertise, or else the first address of --listen that is not
 * a Unix socket. A wildcard host is replaced by the host of the peer address. */
static void choose_client_address(const Cluster *cluster, char chosen[NODE_ADDRESS_SIZE]) {
    const char *given = cluster->server->options.advertise;
    const char *address = given ? given : listeners_first_address(&cluster->server->network);
    int scheme = strncmp(address, "tls:", 4) == 0 ? 4 : 0;
    const char *host = address + scheme, *peer = cluster->self.address;
    if (strncmp(host, "0.0.0.0:", 8) == 0 || strncmp(host, "[::]:", 5) == 0)
        (void)snprintf(chosen, NODE_ADDRESS_SIZE, "%.*s%.*s%s", scheme, address,
                       (int)(strrchr(peer, ':') - peer), peer, strrchr(address, ':'));
    else
        (void)snprintf(chosen, NODE_ADDRESS_SIZE, "%s", address);
}

static Status check_loopback(const Membership *listed, Error *error) {
    for (size_t i = 0; i < listed->count; i++) {
        const char *address = listed->members[i].address;
        struct addrinfo *found = NULL;
        if (peer_address_resolve(address, &found, error)) return error->status;
        Status status = peer_address_check_loopback(address, found, error);
        freeaddrinfo(found);
        if (status) return status;
    }
    return STATUS_OK;
}

static Status start(Cluster *cluster, SSL_CTX *tls, Error *error) {
    Server *server = cluster->server;
    const Options *options = &server->options;
    NodeOptions node = {
        .id = options->node, .election_ms = options->election_ms, .copy_directory = TRANSFER_DIRECTORY};
    if (membership_read(options, &node.listed, &cluster->self, error) ||
        (!tls && check_loopback(&node.listed, error)))
        return error->status;
    choose_client_address(cluster, node.client_address);
    const PeerNetworkOptions network = {.loop = &server->loop,
                                        .self = cluster->self,
                                        .tls = tls,
                                        .kept_lane = LANE_NODE,
                                        .election_ms = options->election_ms,
                                        .context = cluster,
                                        .on_frame = on_frame,
                                        .on_loss = on_loss,
                                        .complain = complain};
    const CopierOptions copier = {.id = options->node,
                                  .election_ms = options->election_ms,
                                  .chunk_bytes = COPY_CHUNK_BYTES,
                                  .retention_bytes = options->retention_bytes,
                                  .send = send_copy_frame,
                                  .context = cluster};
    if (peer_network_new(&network, &cluster->network, error) ||
        peer_network_listen(cluster->network, error) ||
        copier_new(server->engine, &copier, &cluster->copier, error) ||
        cluster_node_open(server->engine, &node, &cluster->host, &cluster->node, error))
        return error->status;
    return pulse_start(cluster->node, &network, &cluster->peers, &cluster->pulse, error);
}

/* Nothing more comes from the other nodes, and they can elect a leader at once. */
static void hang_up(Cluster *cluster) {
    pulse_stop(cluster->pulse);
    cluster->pulse = NULL;
    copier_free(cluster->copier);
    cluster->copier = NULL;
    if (cluster->network) peer_network_hang_up(cluster->network);
}

Status cluster_open(Server *server, Error *error) {
    Cluster *cluster = server->cluster = malloc(sizeof *cluster);
    if (!cluster) return store_out_of_memory(error);
    *cluster = (Cluster){.server = server,
                         .host = {.send = send_frame,
                                  .backlog = backlog,
                                  .set_peers = set_peers,
                                  .fetch_copy = fetch_copy,
                                  .check_founding = check_founding,
                                  .system_key_changed = system_key_changed,
                                  .has_users = has_users,
                                  .stepped_down = dismiss_watchers}};
    SSL_CTX *tls;
    if (certificates_load(&server->options, &tls, error)) return error->status;
    Status status = start(cluster, tls, error);
    SSL_CTX_free(tls);
    if (status) hang_up(cluster);
    return status;
}

void cluster_reload_certificates(Server *server) {
    Cluster *cluster = server->cluster;
    SSL_CTX *tls;
    Error error;
    if (!server->options.peer_cert || !cluster->pulse) return;
    if (certificates_load(&server->options, &tls, &error) ||
        certificates_check_own(tls, cluster->self.address, &error)) {
        SSL_CTX_free(tls);
        log_line("%s; the old peer certificates stay in use", error.message);
        return;
    }
    peer_network_set_tls(cluster->network, tls);
    pulse_set_tls(cluster->pulse, tls);
    SSL_CTX_free(tls);
    log_line("read the peer certificates %s and %s again", server->options.peer_cert,
             server->options.peer_ca);
}

Status cluster_leave(Server *server, Error *error) {
    hang_up(server->cluster);
    return cluster_node_leave(server->cluster->node, error);
}

void cluster_close(Server *server) {
    Cluster *cluster = server->cluster;
    hang_up(cluster);
    cluster_node_close(cluster->node);
    peer_network_close(cluster->network);
    free(cluster);
    server->cluster = NULL;
}

void cluster_add_stats(Cluster *cluster, Request *request, OpenContainer *map) {
    NodeStatus status = cluster_node_status(cluster->node, cluster->self.id);
    NodeStats stats = cluster_node_stats(cluster->node);
    msgpack_pack_uint64(result_field(request, map, "node"), cluster->self.id);
    wire_pack_text(result_field(request, map, "role"), node_role_name(status.role));
    msgpack_pack_uint64(result_field(request, map, "term"), status.term);
    msgpack_pack_int(result_field(request, map, "node_damaged"), status.is_in_doubt || status.is_damaged);
    msgpack_pack_uint64(result_field(request, map, "rounds"), stats.rounds);
    msgpack_pack_uint64(result_field(request, map, "confirmations"), stats.confirmations);
    msgpack_pack_uint64(result_field(request, map, "copies"), stats.copies);
}
