/* The `cluster` request: reports the nodes' status, changes the members or the leader, and recovers from the
 * loss of a majority. A change keeps waiting through a change of leader. */
#include "server/cluster/host.h"
#include "server/cluster/net/address.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <inttypes.h>
#include <sys/param.h>

enum { US_PER_SECOND = 1000000, NS_PER_US = 1000 };

const char *node_role_name(NodeRole role) {
    static const char *const names[] = {
        [NODE_UNREACHABLE] = "unreachable", [NODE_JOINING] = "joining", [NODE_COPYING] = "copying",
        [NODE_FOLLOWER] = "follower",       [NODE_LEADER] = "leader",
    };
    return names[role];
}

static void pack_flag(msgpack_packer *packer, bool flag) {
    (flag ? msgpack_pack_true : msgpack_pack_false)(packer);
}

/* ---- status ---- */

static void pack_row(Cluster *cluster, Request *request, const Member *member, uint64_t newest) {
    static const Greeting own = {.protocol = PROTOCOL_NEWEST, .release = SLOTDB_VERSION};
    NodeStatus status = cluster_node_status(cluster->node, member->id);
    const Greeting *greeting =
        member->id == cluster->self.id ? &own : peer_network_greeting(cluster->network, member->id);
    const char *trouble = peer_network_trouble(cluster->network, member->id);
    char kinship[ERROR_MESSAGE_SIZE];
    if (status.kinship) {
        (void)snprintf(kinship, sizeof kinship, "node %" PRIu64 " %s", member->id,
                       kinship_trouble(status.kinship));
        trouble = kinship;
    }
    if (!greeting) status.role = NODE_UNREACHABLE;
    OpenContainer row = byte_buffer_open_map(&request->result);
    msgpack_pack_uint64(result_field(request, &row, "node"), member->id);
    wire_pack_text(result_field(request, &row, "role"), node_role_name(status.role));
    pack_flag(result_field(request, &row, "votes"), member->votes);
    pack_mended_text(result_field(request, &row, "peer"), bytes_of(member->address));
    if (trouble) pack_mended_text(result_field(request, &row, "trouble"), bytes_of(trouble));
    if (status.role != NODE_UNREACHABLE) {
        pack_mended_text(result_field(request, &row, "address"), bytes_of(status.client_address));
        msgpack_pack_uint64(result_field(request, &row, "commit"), status.commit);
        msgpack_pack_uint64(result_field(request, &row, "lag"), newest - status.commit);
        pack_flag(result_field(request, &row, "damaged"), status.is_in_doubt || status.is_damaged);
        pack_flag(result_field(request, &row, "full"), status.is_full);
        pack_mended_text(result_field(request, &row, "version"), bytes_of(greeting->release));
        msgpack_pack_uint64(result_field(request, &row, "protocol"), greeting->protocol);
    }
    byte_buffer_close(&request->result, row);
}

static Progress report_status(Cluster *cluster, Request *request) {
    if (!request_uses_params(request, 1)) return PROGRESS_FAILED;
    Membership membership;
    cluster_node_members(cluster->node, &membership);
    uint64_t newest = 0;
    for (size_t i = 0; i < membership.count; i++)
        newest = MAX(newest, cluster_node_status(cluster->node, membership.members[i].id).commit);
    msgpack_pack_array(&request->packer, membership.count);
    for (size_t i = 0; i < membership.count; i++) pack_row(cluster, request, &membership.members[i], newest);
    return PROGRESS_DONE;
}

/* ---- Changes ---- */

typedef struct {
    Cluster *cluster;
} Waiter;

static void abandon(Request *request) {
    REQUEST_DATA(request, Waiter)->cluster->waiting = NULL;
}

static bool may_begin(const Cluster *cluster, Request *request) {
    if (cluster->admin == ADMIN_IDLE) return request_may_wait(request);
    request_fail(request, ERR_CONFLICT, "another change of the cluster is under way; try again");
    return false;
}

static Progress begin(Cluster *cluster, Request *request, AdminState state) {
    static const WaitType for_peers = {.is_brief = true, .is_steadfast = true, .abandon = abandon};
    cluster->admin = state;
    cluster->waiting = request;
    REQUEST_DATA(request, Waiter)->cluster = cluster;
    server_hurry(cluster->server);
    return request_wait(request, &for_peers, NULL);
}

/* Gives the request to answer, or NULL if its client has gone. */
static Request *conclude(Cluster *cluster) {
    Request *request = cluster->waiting;
    cluster->waiting = NULL;
    cluster->admin = ADMIN_IDLE;
    return request;
}

static void advance_change(Cluster *cluster) {
    const char *trouble = peer_network_trouble(cluster->network, cluster->subject);
    if (trouble) error_set(&cluster->subject_trouble, ERR_NOT_FOUND, "%s", trouble);
    if (peer_network_greeting(cluster->network, cluster->subject)) {
        NodeStatus status = cluster_node_status(cluster->node, cluster->subject);
        error_set(&cluster->subject_trouble, status.role != NODE_UNREACHABLE ? STATUS_OK : ERR_CONFLICT,
                  "it %s",
                  status.kinship ? kinship_trouble(status.kinship) : "is connected, but it is silent");
    }
    Error outcome;
    if (!cluster_node_change_is_over(cluster->node, &outcome)) return;
    if (outcome.status && cluster->subject_trouble.status) {
        Error cause = outcome;
        error_set(&outcome, cause.status, "%s (%s)", cause.message, cluster->subject_trouble.message);
    }
    Request *request = conclude(cluster);
    if (request && outcome.status)
        request_refuse(request, &outcome);
    else if (request)
        request_answer(request, true, PACKED_NIL);
}

static Status read_address(const msgpack_object *address, Member *subject, Error *error) {
    PeerAddress parts;
    if (!address || address->via.str.size >= NODE_ADDRESS_SIZE)
        return error_set(error, ERR_BAD_REQUEST,
                         "cluster add needs the node's HOST:PORT, as in its --cluster");
    (void)snprintf(subject->address, NODE_ADDRESS_SIZE, "%.*s", (int)address->via.str.size,
                   address->via.str.ptr);
    return peer_address_split(subject->address, &parts, error);
}

static Progress start_change(Cluster *cluster, Request *request, ChangeKind kind) {
    const msgpack_object *node = param_at(request->params, 1);
    Member subject = {.id = node ? node->via.u64 : 0};
    Error *error = &request->error;
    if (kind != CHANGE_TRANSFER && subject.id == 0)
        return request_fail(request, ERR_BAD_REQUEST, "cluster: the node's id is missing");
    if (subject.id > UINT32_MAX)
        return request_fail(request, ERR_BAD_REQUEST, "cluster: a node's id is at most %u", UINT32_MAX);
    if (kind == CHANGE_ADD ? read_address(param_at(request->params, 2), &subject, error) != STATUS_OK
                           : !request_uses_params(request, 2))
        return PROGRESS_FAILED;
    if (!may_begin(cluster, request) || cluster_node_change(cluster->node, kind, &subject, error))
        return PROGRESS_FAILED;
    cluster->subject = subject.id;
    cluster->subject_trouble.status = STATUS_OK;
    return begin(cluster, request, ADMIN_CHANGING);
}

/* ---- Recovery ---- */

static void pack_recovery(Request *request, const Recovery *recovery) {
    OpenContainer map = byte_buffer_open_map(&request->result);
    msgpack_pack_uint64(result_field(request, &map, "agreedCommit"), recovery->agreed_commit);
    msgpack_pack_uint64(result_field(request, &map, "lastCommit"), recovery->last_commit);
    const msgpack_timestamp time = {(int64_t)(recovery->last_time_us / US_PER_SECOND),
                                    (uint32_t)(recovery->last_time_us % US_PER_SECOND * NS_PER_US)};
    if (recovery->last_time_us) msgpack_pack_timestamp(result_field(request, &map, "lastTime"), &time);
    pack_flag(result_field(request, &map, "wasLeader"), recovery->was_leader);
    pack_flag(result_field(request, &map, "wasDamaged"), recovery->was_in_doubt);
    size_t count = 0;
    while (count < MAX_NODES && recovery->old_databases[count]) count++;
    msgpack_pack_array(result_field(request, &map, "oldDatabases"), count);
    for (size_t i = 0; i < count; i++) msgpack_pack_uint64(&request->packer, recovery->old_databases[i]);
    byte_buffer_close(&request->result, map);
}

static void recover(Cluster *cluster) {
    Recovery recovery;
    Error error = request_cancelled;
    bool failed = !cluster->waiting || cluster_node_recover(cluster->node, &recovery, &error);
    Request *request = conclude(cluster);
    if (request && failed) {
        request_refuse(request, &error);
    } else if (request) {
        pack_recovery(request, &recovery);
        request_answer_result(request, true);
    }
}

/* The request names the node, since a client with several addresses may have reached any. */
static Progress start_recovery(Cluster *cluster, Request *request) {
    const msgpack_object *node = param_at(request->params, 1);
    if (!request_uses_params(request, 2)) return PROGRESS_FAILED;
    if (!node || node->via.u64 != cluster->self.id)
        return request_fail(
            request, ERR_BAD_REQUEST,
            "cluster recover needs the id of the node that is to be kept, and must be sent to "
            "that node; this is node %" PRIu64,
            cluster->self.id);
    return may_begin(cluster, request) ? begin(cluster, request, ADMIN_RECOVERING) : PROGRESS_FAILED;
}

/* ---- The request ---- */

void admin_advance(Cluster *cluster) {
    if (cluster->admin == ADMIN_CHANGING) advance_change(cluster);
    if (cluster->admin == ADMIN_RECOVERING && !cluster->server->engine->current &&
        cluster_node_has_listened(cluster->node))
        recover(cluster);
}

Progress cluster_handle(Cluster *cluster, Request *request) {
    const msgpack_object *action = param_at(request->params, 0);
    if (!action || wire_is_text(action, "status")) return report_status(cluster, request);
    if (request->login.role < ROLE_ADMIN)
        return request_fail(request, ERR_DENIED, "changing a cluster needs the role admin");
    if (wire_is_text(action, "add")) return start_change(cluster, request, CHANGE_ADD);
    if (wire_is_text(action, "remove")) return start_change(cluster, request, CHANGE_REMOVE);
    if (wire_is_text(action, "transfer")) return start_change(cluster, request, CHANGE_TRANSFER);
    if (wire_is_text(action, "recover")) return start_recovery(cluster, request);
    return request_fail(request, ERR_BAD_REQUEST,
                        "cluster: the action must be status, add, remove, transfer or recover");
}
