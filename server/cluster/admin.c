/* The `cluster` request. Its wait outlasts a change of leader. */
#include "server/cluster/node.h"
#include "server/log.h"

#include <inttypes.h>

enum { MAX_INQUIRIES = 16, POLL_MS = 100, TAKE_OVER_MS = 3000 };

typedef enum {
    STEP_WAIT, /* for a thread or for libraft */
    STEP_REMOVE,
    STEP_ADD,
    STEP_PROMOTE,
    STEP_TRANSFER,
    STEP_SEE_LEADER,
    STEP_ANSWER,
} Step;

typedef struct Inquiry {
    Link link;
    Cluster *cluster;
    Request *request; /* NULL if its connection has closed, or if nobody asked */
    Error error;

    Member subject;
    Step step, next_step;
    uint64_t deadline_ms;
    bool readmits; /* it removes the subject only to add it again */

    Roster roster;
    Greeting greetings[MAX_NODES]; /* a role of 0 is a node that did not answer */
} Inquiry;

typedef struct {
    Inquiry *inquiry;
} Waiter;

static void abandon(Request *request) {
    REQUEST_DATA(request, Waiter)->inquiry->request = NULL;
}

static Inquiry *inquiry_new(Cluster *cluster) {
    size_t count = 0;
    FOR_EACH_LINK(link, &cluster->inquiries) count++;
    Inquiry *inquiry = count < MAX_INQUIRIES ? calloc(1, sizeof *inquiry) : NULL;
    if (!inquiry) return NULL;
    inquiry->cluster = cluster;
    link_init(&inquiry->link);
    link_append(&cluster->inquiries, &inquiry->link);
    return inquiry;
}

static void inquiry_free(Inquiry *inquiry) {
    if (inquiry->cluster->change == inquiry) inquiry->cluster->change = NULL;
    link_remove(&inquiry->link);
    free(inquiry);
}

void admin_stop(Cluster *cluster) {
    FOR_EACH_LINK(link, &cluster->inquiries) inquiry_free(OWNER_OF(link, Inquiry, link));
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

static void pack_row(msgpack_packer *packer, const Inquiry *inquiry, size_t index, uint64_t newest) {
    const Member *member = &inquiry->roster.members[index];
    const Greeting *greeting = &inquiry->greetings[index];
    msgpack_pack_map(packer, greeting->role ? 7 : 4);
    msgpack_pack_uint64(field(packer, "node"), member->id);
    wire_pack_text(field(packer, "role"), greeting->role ? node_role_name(greeting->role) : "unreachable");
    (votes(inquiry->cluster, member->id) ? msgpack_pack_true : msgpack_pack_false)(field(packer, "votes"));
    pack_mended_text(field(packer, "peer"), bytes_of(member->address));
    if (!greeting->role) return;
    pack_mended_text(field(packer, "address"), bytes_of(greeting->client_address));
    msgpack_pack_uint64(field(packer, "commit"), greeting->commit);
    msgpack_pack_uint64(field(packer, "lag"), newest - greeting->commit);
}

static void answer_status(void *context) {
    Inquiry *inquiry = context;
    Request *request = inquiry->request;
    uint64_t newest = 0;
    for (size_t i = 0; i < inquiry->roster.count; i++)
        if (inquiry->greetings[i].role && inquiry->greetings[i].commit > newest)
            newest = inquiry->greetings[i].commit;
    if (request) {
        msgpack_pack_array(&request->packer, inquiry->roster.count);
        for (size_t i = 0; i < inquiry->roster.count; i++) pack_row(&request->packer, inquiry, i, newest);
        request_answer_result(request, true);
    }
    inquiry_free(inquiry);
}

static void ask_members(void *context) {
    Inquiry *inquiry = context;
    Cluster *cluster = inquiry->cluster;
    for (size_t i = 0; i < inquiry->roster.count; i++) {
        const Member *member = &inquiry->roster.members[i];
        Error error;
        if (member->id == cluster->self.id) continue;
        if (peers_ask(cluster, member, &inquiry->greetings[i], &error)) inquiry->greetings[i].role = 0;
    }
    crew_call(&cluster->crew, answer_status, inquiry);
}

static Progress refuse_crowd(Request *request, Inquiry *inquiry) {
    if (inquiry) inquiry_free(inquiry);
    return request_fail(request, ERR_LIMIT, "%d `cluster` requests are waiting already", MAX_INQUIRIES);
}

/* Has a thread do `job`, and the request wait for the inquiry's end. */
static Progress launch(Request *request, Inquiry *inquiry, void (*job)(void *)) {
    static const WaitType for_peers = {.is_brief = true, .is_steadfast = true, .abandon = abandon};
    if (request_wait(request, &for_peers, NULL) != PROGRESS_WAITING) {
        inquiry_free(inquiry);
        return PROGRESS_FAILED;
    }
    REQUEST_DATA(request, Waiter)->inquiry = inquiry;
    inquiry->request = request;
    return crew_spawn(&inquiry->cluster->crew, job, inquiry) ? PROGRESS_WAITING
                                                             : refuse_crowd(request, inquiry);
}

static Progress start_status(Cluster *cluster, Request *request) {
    if (!request_uses_params(request, 1)) return PROGRESS_FAILED;
    Inquiry *inquiry = inquiry_new(cluster);
    if (!inquiry) return refuse_crowd(request, inquiry);
    consensus_roster(cluster, &inquiry->roster);
    for (size_t i = 0; i < inquiry->roster.count; i++)
        if (inquiry->roster.members[i].id == cluster->self.id)
            peers_describe_self(cluster, &inquiry->greetings[i]);
    return launch(request, inquiry, ask_members);
}

/* ---- Changes ---- */

static void go_on(void *context) {
    Inquiry *change = context;
    change->step = change->error.status ? STEP_ANSWER : change->next_step;
    server_hurry(change->cluster->server);
}

/* A node that cannot answer must not count towards a majority, so it first has to have the database. */
static void await_newcomer(void *context) {
    Inquiry *change = context;
    Crew *crew = &change->cluster->crew;
    Greeting answer;
    while (!peers_ask(change->cluster, &change->subject, &answer, &change->error) &&
           answer.role == NODE_JOINING && crew_rest(crew, POLL_MS))
        continue;
    crew_call(crew, go_on, change);
}

static bool takes_part(Inquiry *change, const Member *member) {
    Greeting answer;
    Error error;
    return member->id == change->cluster->self.id ||
           (!peers_ask(change->cluster, member, &answer, &error) && answer.role != NODE_JOINING);
}

/* A removal counts as soon as it is logged, so one that leaves no majority running could not be taken back.
 */
static void check_remaining(void *context) {
    Inquiry *change = context;
    size_t running = 0, voters = change->roster.count;
    for (size_t i = 0; i < voters && running <= voters / 2; i++)
        running += takes_part(change, &change->roster.members[i]);
    if (running <= voters / 2)
        error_set(&change->error, ERR_CONFLICT,
                  "without node %" PRIu64 " only %zu of %zu nodes would be running, which is no majority; "
                  "first start or remove those that `slotdb cluster` shows as unreachable",
                  change->subject.id, running, voters);
    crew_call(&change->cluster->crew, go_on, change);
}

static void begin_transfer(void *context) {
    Inquiry *change = context;
    Cluster *cluster = change->cluster;
    if (!change->error.status && cluster->phase != PHASE_LEADING) (void)node_refuse(cluster, &change->error);
    if (!change->error.status) node_yield(cluster, change->subject.id);
    go_on(change);
}

/* Nothing is served during a handover, so a hopeless one is not begun. */
static void check_successor(void *context) {
    Inquiry *change = context;
    for (size_t i = 0; i < change->roster.count; i++) {
        const Member *member = &change->roster.members[i];
        if (member->id == change->subject.id && !takes_part(change, member))
            error_set(&change->error, ERR_CONFLICT, "node %" PRIu64 " cannot take over; is it running?",
                      member->id);
    }
    crew_call(&change->cluster->crew, begin_transfer, change);
}

static void list_voters(const Cluster *cluster, uint64_t left_out, Roster *roster) {
    consensus_roster(cluster, roster);
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++)
        if (roster->members[i].id != left_out && votes(cluster, roster->members[i].id))
            roster->members[kept++] = roster->members[i];
    roster->count = kept;
}

static void note_failure(Inquiry *change, int code) {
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
    Inquiry *change = OWNER_OF(request, Cluster, change_request)->change;
    if (!change) return;
    note_failure(change, code);
    go_on(change);
}

static void on_transferred(struct raft_transfer *request) {
    Cluster *cluster = OWNER_OF(request, Cluster, transfer_request);
    Inquiry *change = cluster->change;
    cluster->is_transferring = false;
    change->subject.id = request->id;
    change->deadline_ms = uv_now(&cluster->server->loop) + TAKE_OVER_MS;
    change->step = STEP_SEE_LEADER;
    server_hurry(cluster->server);
}

/* libraft stops waiting after one election timeout, when the successor may be just about to win. */
static void see_leader(Cluster *cluster, Inquiry *change) {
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

static void answer_change(Inquiry *change) {
    if (change->error.status) log_line("cluster: %s", change->error.message);
    if (change->request && change->error.status)
        request_refuse(change->request, &change->error);
    else if (change->request)
        request_answer(change->request, true, PACKED_NIL);
    inquiry_free(change);
}

static int take_step(Cluster *cluster, Inquiry *change, Step step) {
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

/* libraft takes a member never to lose what it once had, so one that came back empty joins anew. */
static void readmit_forgetful(Cluster *cluster) {
    for (size_t i = 0; i < MAX_NODES && !cluster->change; i++) {
        Acquaintance *known = &cluster->acquaintances[i];
        if (!known->has_lost_log || !(cluster->change = inquiry_new(cluster))) continue;
        known->has_lost_log = false;
        log_line("node %" PRIu64 " has lost its log", known->greeting.member.id);
        cluster->change->subject = known->greeting.member;
        cluster->change->readmits = true;
        cluster->change->step = STEP_REMOVE;
    }
}

void admin_advance(Cluster *cluster) {
    if (cluster->phase == PHASE_LEADING) readmit_forgetful(cluster);
    Inquiry *change = cluster->change;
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
    if (line_split_address(subject->address, host, error)) return error->status;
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
    Inquiry *change = cluster->change = inquiry_new(cluster);
    if (!change) return refuse_crowd(request, change);
    change->subject = subject;
    server_hurry(cluster->server);
    change->next_step = step == STEP_ADD && find_member(cluster, subject.id) ? STEP_PROMOTE : step;
    list_voters(cluster, step == STEP_REMOVE ? subject.id : 0, &change->roster);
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
