/* The `cluster` request: reports the nodes' status, and adds, removes or hands over to a node. The request
 * keeps waiting through a change of leader. */
#include "server/cluster/node.h"
#include "server/log.h"

#include <inttypes.h>

enum { MAX_ADMIN_JOBS = 16, POLL_MS = 100, TAKE_OVER_MS = 3000 };

typedef enum {
    STEP_WAIT, /* for a thread or for libraft */
    STEP_REMOVE,
    STEP_ADD,
    STEP_PROMOTE,
    STEP_TRANSFER,
    STEP_SEE_LEADER,
    STEP_ANSWER,
} Step;

typedef struct AdminJob {
    Link link;
    Cluster *cluster;
    Request *request; /* NULL if the client has gone, or if the node started the job itself */
    Error error;

    Member subject;
    Step step, next_step;
    uint64_t deadline_ms;
    bool readmits; /* the subject is removed and then added again */

    Membership membership;
    Greeting greetings[MAX_NODES]; /* a role of 0 is a node that did not answer */
} AdminJob;

typedef struct {
    AdminJob *admin_job;
} Waiter;

static void abandon(Request *request) {
    REQUEST_DATA(request, Waiter)->admin_job->request = NULL;
}

static AdminJob *admin_job_new(Cluster *cluster) {
    size_t count = 0;
    FOR_EACH_LINK(link, &cluster->admin_jobs) count++;
    AdminJob *admin_job = count < MAX_ADMIN_JOBS ? calloc(1, sizeof *admin_job) : NULL;
    if (!admin_job) return NULL;
    admin_job->cluster = cluster;
    link_init(&admin_job->link);
    link_append(&cluster->admin_jobs, &admin_job->link);
    return admin_job;
}

static void admin_job_free(AdminJob *admin_job) {
    if (admin_job->cluster->change == admin_job) admin_job->cluster->change = NULL;
    link_remove(&admin_job->link);
    free(admin_job);
}

void admin_stop(Cluster *cluster) {
    FOR_EACH_LINK(link, &cluster->admin_jobs) admin_job_free(OWNER_OF(link, AdminJob, link));
}

static const struct raft_server *find_member(const Cluster *cluster, uint64_t id) {
    const struct raft_configuration *configuration = &cluster->raft.configuration;
    for (unsigned i = 0; cluster->is_member && i < configuration->n; i++)
        if (configuration->servers[i].id == id) return &configuration->servers[i];
    return NULL;
}

static bool votes(const Cluster *cluster, uint64_t id) {
    const struct raft_server *member = find_member(cluster, id);
    return member && member->role == RAFT_VOTER;
}

/* ---- status ---- */

static msgpack_packer *field(msgpack_packer *packer, const char *name) {
    wire_pack_text(packer, name);
    return packer;
}

static void pack_row(msgpack_packer *packer, const AdminJob *admin_job, size_t index, uint64_t newest) {
    const Member *member = &admin_job->membership.members[index];
    const Greeting *greeting = &admin_job->greetings[index];
    msgpack_pack_map(packer, greeting->role ? 7 : 4);
    msgpack_pack_uint64(field(packer, "node"), member->id);
    wire_pack_text(field(packer, "role"), greeting->role ? node_role_name(greeting->role) : "unreachable");
    (votes(admin_job->cluster, member->id) ? msgpack_pack_true : msgpack_pack_false)(field(packer, "votes"));
    pack_mended_text(field(packer, "peer"), bytes_of(member->address));
    if (!greeting->role) return;
    pack_mended_text(field(packer, "address"), bytes_of(greeting->client_address));
    msgpack_pack_uint64(field(packer, "commit"), greeting->commit);
    msgpack_pack_uint64(field(packer, "lag"), newest - greeting->commit);
}

static void answer_status(void *context) {
    AdminJob *admin_job = context;
    Request *request = admin_job->request;
    uint64_t newest = 0;
    for (size_t i = 0; i < admin_job->membership.count; i++)
        if (admin_job->greetings[i].role && admin_job->greetings[i].commit > newest)
            newest = admin_job->greetings[i].commit;
    if (request) {
        msgpack_pack_array(&request->packer, admin_job->membership.count);
        for (size_t i = 0; i < admin_job->membership.count; i++)
            pack_row(&request->packer, admin_job, i, newest);
        request_answer_result(request, true);
    }
    admin_job_free(admin_job);
}

static void ask_members(void *context) {
    AdminJob *admin_job = context;
    Cluster *cluster = admin_job->cluster;
    for (size_t i = 0; i < admin_job->membership.count; i++) {
        const Member *member = &admin_job->membership.members[i];
        Error error;
        if (member->id == cluster->self.id) continue;
        if (peers_ask(cluster, member, &admin_job->greetings[i], &error)) admin_job->greetings[i].role = 0;
    }
    peer_threads_call(&cluster->threads, answer_status, admin_job);
}

static Progress refuse_crowd(Request *request, AdminJob *admin_job) {
    if (admin_job) admin_job_free(admin_job);
    return request_fail(request, ERR_LIMIT, "%d `cluster` requests are waiting already", MAX_ADMIN_JOBS);
}

/* Has a thread do `job`, and the request wait for the job's end. */
static Progress launch(Request *request, AdminJob *admin_job, void (*job)(void *)) {
    static const WaitType for_peers = {.is_brief = true, .is_steadfast = true, .abandon = abandon};
    if (request_wait(request, &for_peers, NULL) != PROGRESS_WAITING) {
        admin_job_free(admin_job);
        return PROGRESS_FAILED;
    }
    REQUEST_DATA(request, Waiter)->admin_job = admin_job;
    admin_job->request = request;
    return peer_threads_spawn(&admin_job->cluster->threads, job, admin_job)
               ? PROGRESS_WAITING
               : refuse_crowd(request, admin_job);
}

static Progress start_status(Cluster *cluster, Request *request) {
    if (!request_uses_params(request, 1)) return PROGRESS_FAILED;
    AdminJob *admin_job = admin_job_new(cluster);
    if (!admin_job) return refuse_crowd(request, admin_job);
    consensus_membership(cluster, &admin_job->membership);
    for (size_t i = 0; i < admin_job->membership.count; i++)
        if (admin_job->membership.members[i].id == cluster->self.id)
            peers_describe_self(cluster, &admin_job->greetings[i]);
    return launch(request, admin_job, ask_members);
}

/* ---- Changes ---- */

static void go_on(void *context) {
    AdminJob *change = context;
    change->step = change->error.status ? STEP_ANSWER : change->next_step;
    server_hurry(change->cluster->server);
}

/* Waits until the new node has the database. Until then it cannot answer, and must not count towards a
 * majority. */
static void await_newcomer(void *context) {
    AdminJob *change = context;
    PeerThreads *threads = &change->cluster->threads;
    Greeting answer;
    while (!peers_ask(change->cluster, &change->subject, &answer, &change->error) &&
           answer.role == NODE_JOINING && peer_threads_rest(threads, POLL_MS))
        continue;
    peer_threads_call(threads, go_on, change);
}

static bool takes_part(AdminJob *change, const Member *member) {
    Greeting answer;
    Error error;
    return member->id == change->cluster->self.id ||
           (!peers_ask(change->cluster, member, &answer, &error) && answer.role != NODE_JOINING);
}

/* Refuses a removal that would leave no majority running. A removal takes effect as soon as it is logged, so
 * it could not be reversed. */
static void check_remaining(void *context) {
    AdminJob *change = context;
    size_t running = 0, voters = change->membership.count;
    for (size_t i = 0; i < voters && running <= voters / 2; i++)
        running += takes_part(change, &change->membership.members[i]);
    if (running <= voters / 2)
        error_set(&change->error, ERR_CONFLICT,
                  "without node %" PRIu64 " only %zu of %zu nodes would be running, which is no majority; "
                  "first start or remove those that `slotdb cluster` shows as unreachable",
                  change->subject.id, running, voters);
    peer_threads_call(&change->cluster->threads, go_on, change);
}

static void begin_transfer(void *context) {
    AdminJob *change = context;
    Cluster *cluster = change->cluster;
    if (!change->error.status && cluster->phase != PHASE_LEADING) (void)node_refuse(cluster, &change->error);
    if (!change->error.status) node_yield(cluster, change->subject.id);
    go_on(change);
}

/* Checks that the successor is running. No request is served during a handover, so one that must fail is not
 * begun. */
static void check_successor(void *context) {
    AdminJob *change = context;
    for (size_t i = 0; i < change->membership.count; i++) {
        const Member *member = &change->membership.members[i];
        if (member->id == change->subject.id && !takes_part(change, member))
            error_set(&change->error, ERR_CONFLICT, "node %" PRIu64 " cannot take over; is it running?",
                      member->id);
    }
    peer_threads_call(&change->cluster->threads, begin_transfer, change);
}

static void list_voters(const Cluster *cluster, uint64_t left_out, Membership *membership) {
    consensus_membership(cluster, membership);
    size_t kept = 0;
    for (size_t i = 0; i < membership->count; i++)
        if (membership->members[i].id != left_out && votes(cluster, membership->members[i].id))
            membership->members[kept++] = membership->members[i];
    membership->count = kept;
}

static void note_failure(AdminJob *change, int code) {
    uint64_t id = change->subject.id;
    if (code == RAFT_NOTLEADER || code == RAFT_LEADERSHIPLOST)
        error_set(&change->error, ERR_UNKNOWN_OUTCOME, "the leader changed meanwhile; see `slotdb cluster`");
    else if (code == RAFT_NOCONNECTION)
        error_set(&change->error, ERR_CONFLICT,
                  "node %" PRIu64 " has not caught up, so it has no vote; add it again", id);
    else if (code)
        error_set(&change->error, ERR_CONFLICT, "cannot change node %" PRIu64 ": %s", id,
                  raft_strerror(code));
}

static void on_changed(struct raft_change *request, int code) {
    AdminJob *change = OWNER_OF(request, Cluster, change_request)->change;
    if (!change) return;
    note_failure(change, code);
    go_on(change);
}

static void on_transferred(struct raft_transfer *request) {
    Cluster *cluster = OWNER_OF(request, Cluster, transfer_request);
    AdminJob *change = cluster->change;
    cluster->is_transferring = false;
    change->subject.id = request->id;
    change->deadline_ms = uv_now(&cluster->server->loop) + TAKE_OVER_MS;
    change->step = STEP_SEE_LEADER;
    server_hurry(cluster->server);
}

/* Waits a little longer for the successor. libraft gives up after one election timeout, when the successor
 * may be about to win. */
static void see_leader(Cluster *cluster, AdminJob *change) {
    raft_id leader;
    const char *address;
    raft_leader(&cluster->raft, &leader, &address);
    bool is_late = uv_now(&cluster->server->loop) >= change->deadline_ms;
    if (leader != change->subject.id && is_late)
        error_set(&change->error, ERR_CONFLICT, "node %" PRIu64 " did not take over; is it running?",
                  change->subject.id);
    if (leader == change->subject.id || is_late)
        change->step = STEP_ANSWER;
    else
        server_wake_in(cluster->server, POLL_MS);
}

static void answer_change(AdminJob *change) {
    if (change->error.status) log_line("cluster: %s", change->error.message);
    if (change->request && change->error.status)
        request_refuse(change->request, &change->error);
    else if (change->request)
        request_answer(change->request, true, PACKED_NIL);
    admin_job_free(change);
}

static int take_step(Cluster *cluster, AdminJob *change, Step step) {
    struct raft *raft = &cluster->raft;
    struct raft_change *request = &cluster->change_request;
    const Member *subject = &change->subject;
    change->next_step = STEP_ANSWER;
    if (step == STEP_TRANSFER) {
        int code = raft_transfer(raft, &cluster->transfer_request, subject->id, on_transferred);
        cluster->is_transferring = code == 0;
        return code;
    }
    if (step == STEP_PROMOTE) return raft_assign(raft, request, subject->id, RAFT_VOTER, on_changed);
    log_line("%s node %" PRIu64, step == STEP_ADD ? "adding" : "removing", subject->id);
    if (step == STEP_ADD) {
        change->next_step = STEP_PROMOTE;
        return raft_add(raft, request, subject->id, subject->address, on_changed);
    }
    if (change->readmits) change->next_step = STEP_ADD;
    return raft_remove(raft, request, subject->id, on_changed);
}

/* Removes and adds again a member that has lost its log, since libraft assumes that a member never loses
 * entries. */
static void readmit_forgetful(Cluster *cluster) {
    for (size_t i = 0; i < MAX_NODES && !cluster->change; i++) {
        KnownPeer *known = &cluster->known_peers[i];
        if (!known->has_lost_log || !(cluster->change = admin_job_new(cluster))) continue;
        known->has_lost_log = false;
        log_line("node %" PRIu64 " has lost its log", known->greeting.member.id);
        cluster->change->subject = known->greeting.member;
        cluster->change->readmits = true;
        cluster->change->step = STEP_REMOVE;
    }
}

void admin_advance(Cluster *cluster) {
    if (cluster->phase == PHASE_LEADING) readmit_forgetful(cluster);
    AdminJob *change = cluster->change;
    if (change && change->step == STEP_SEE_LEADER) see_leader(cluster, change);
    if (!change || change->step == STEP_WAIT || change->step == STEP_SEE_LEADER ||
        (change->step == STEP_TRANSFER && cluster->phase == PHASE_YIELDING))
        return;
    Step step = change->step;
    change->step = STEP_WAIT;
    if (step != STEP_ANSWER) note_failure(change, take_step(cluster, change, step));
    if (step == STEP_ANSWER || change->error.status) answer_change(change);
}

static Status check_addition(Cluster *cluster, Member *subject, const msgpack_object *address, Error *error) {
    char host[ADDRESS_SIZE];
    if (!address || address->via.str.size >= ADDRESS_SIZE)
        return error_set(error, ERR_BAD_REQUEST,
                         "cluster add needs the node's HOST:PORT, as in its --cluster");
    (void)snprintf(subject->address, ADDRESS_SIZE, "%.*s", (int)address->via.str.size, address->via.str.ptr);
    if (peer_connection_split_address(subject->address, host, error)) return error->status;
    const struct raft_server *member = find_member(cluster, subject->id);
    if (member && (member->role == RAFT_VOTER || strcmp(member->address, subject->address) != 0))
        return error_set(error, ERR_CONFLICT, "node %" PRIu64 " is a member already, at %s", subject->id,
                         member->address);
    if (!member && cluster->raft.configuration.n >= MAX_NODES)
        return error_set(error, ERR_LIMIT, "a cluster has at most %d nodes", MAX_NODES);
    return STATUS_OK;
}

static Status check_change(Cluster *cluster, Step step, Member *subject, const msgpack_object *address,
                           Error *error) {
    if (cluster->phase != PHASE_LEADING) return node_refuse(cluster, error);
    if (cluster->change)
        return error_set(error, ERR_CONFLICT, "another change of the cluster is under way; try again");
    if (step != STEP_TRANSFER && subject->id == 0)
        return error_set(error, ERR_BAD_REQUEST, "cluster: the node's id is missing");
    if (step == STEP_ADD) return check_addition(cluster, subject, address, error);
    if (subject->id && !find_member(cluster, subject->id))
        return error_set(error, ERR_NOT_FOUND, "the cluster has no node %" PRIu64, subject->id);
    bool has_successor = false;
    for (unsigned i = 0; i < cluster->raft.configuration.n; i++) {
        const struct raft_server *member = &cluster->raft.configuration.servers[i];
        has_successor |= member->role == RAFT_VOTER && member->id != cluster->self.id;
    }
    if (step == STEP_REMOVE && subject->id == cluster->self.id && !has_successor)
        return error_set(error, ERR_CONFLICT, "node %" PRIu64 " is the last with a vote", subject->id);
    if (step == STEP_TRANSFER && (subject->id ? !votes(cluster, subject->id) : !has_successor))
        return error_set(error, ERR_CONFLICT, "only another node with a vote can take over");
    return STATUS_OK;
}

static Progress start_change(Cluster *cluster, Request *request, Step step) {
    const msgpack_object *node = param_at(request->params, 1);
    Member subject = {.id = node ? node->via.u64 : 0};
    if (request->login.role < ROLE_ADMIN)
        return request_fail(request, ERR_DENIED, "changing a cluster needs the role admin");
    if (step != STEP_ADD && !request_uses_params(request, 2)) return PROGRESS_FAILED;
    if (check_change(cluster, step, &subject, param_at(request->params, 2), &request->error))
        return PROGRESS_FAILED;
    if (step == STEP_TRANSFER && subject.id == cluster->self.id) {
        msgpack_pack_nil(&request->packer);
        return PROGRESS_DONE;
    }
    AdminJob *change = cluster->change = admin_job_new(cluster);
    if (!change) return refuse_crowd(request, change);
    change->subject = subject;
    server_hurry(cluster->server);
    change->next_step = step == STEP_ADD && find_member(cluster, subject.id) ? STEP_PROMOTE : step;
    list_voters(cluster, step == STEP_REMOVE ? subject.id : 0, &change->membership);
    void (*prepare)(void *) = step == STEP_ADD      ? await_newcomer
                              : step == STEP_REMOVE ? check_remaining
                                                    : check_successor;
    return launch(request, change, prepare);
}

Progress cluster_handle(Cluster *cluster, Request *request) {
    const msgpack_object *action = param_at(request->params, 0);
    if (!action || wire_is_text(action, "status")) return start_status(cluster, request);
    if (wire_is_text(action, "add")) return start_change(cluster, request, STEP_ADD);
    if (wire_is_text(action, "remove")) return start_change(cluster, request, STEP_REMOVE);
    if (wire_is_text(action, "transfer")) return start_change(cluster, request, STEP_TRANSFER);
    return request_fail(request, ERR_BAD_REQUEST,
                        "cluster: the action must be status, add, remove or transfer");
}
