#include "tests/sim/cluster/raft_rules.h"

#include "tests/sim/cluster/nemesis.h"

#include <raft.h>
#include <sys/param.h>

enum { TERMS_MAX = 1024, INDEXES_MAX = 1 << 14 };

/* What another node has heard from one, so that the message has surely left it. */
typedef struct {
    raft_term term;
    raft_id votes[TERMS_MAX];
    raft_term acknowledged_term;
    raft_index acknowledged;
    bool is_forgiven;        /* for good, as frames from before the harm may still arrive */
    raft_term forgiven_term; /* the last in which it may have stood before the harm */
} Promises;

static struct {
    Promises promises[MACHINES + 1];
    raft_id leaders[TERMS_MAX];
    raft_term committed[INDEXES_MAX]; /* the term of each entry that a node has taken for committed */
} known;

void raft_rules_forgive(int id, uint64_t term) {
    known.promises[id].forgiven_term = MAX(known.promises[id].forgiven_term, term);
    known.promises[id].is_forgiven = true;
}

void raft_rules_restart(void) {
    memset(&known, 0, sizeof known);
    FOR_EACH_MACHINE(machine) known.promises[machine->id].is_forgiven = true;
}

/* 0 if the log lacks the entry. */
static raft_term term_at(const struct raft *raft, raft_index index) {
    const struct raft_trail *trail = &raft->trail;
    if (index == trail->snapshot.index) return trail->snapshot.term;
    for (unsigned i = trail->front; index > trail->offset && i != trail->back; i = (i + 1) % trail->size)
        if (index <= trail->records[i].index) return trail->records[i].term;
    return 0;
}

static void see_vote(raft_id voter, raft_term term, raft_id candidate) {
    EXPECT(term < TERMS_MAX, "the elections never end");
    raft_id *vote = &known.promises[voter].votes[term];
    /* No node need have heard that one stood before it was wiped. That candidate is gone, and cannot win. */
    if (term <= known.promises[voter].forgiven_term) {
        if (candidate == voter) return;
        if (*vote == voter) *vote = 0;
    }
    EXPECT(!*vote || *vote == candidate, "in term %llu node %llu voted for %llu, and for %llu", term, voter,
           *vote, candidate);
    *vote = candidate;
}

static void see_message(const struct raft *receiver, const struct raft_message *message) {
    Promises *promises = &known.promises[message->server_id];
    const struct raft_request_vote *request = &message->request_vote;
    const struct raft_request_vote_result *vote = &message->request_vote_result;
    const struct raft_append_entries_result *result = &message->append_entries_result;
    raft_term term = 0;
    /* A node makes up a request with an empty log to raise its own term. */
    if (message->type == RAFT_REQUEST_VOTE && !request->pre_vote && request->last_log_index > 0)
        see_vote(message->server_id, term = request->term, message->server_id);
    if (message->type == RAFT_REQUEST_VOTE_RESULT && !vote->pre_vote && vote->vote_granted)
        see_vote(message->server_id, term = vote->term, receiver->id);
    if (message->type == RAFT_APPEND_ENTRIES_RESULT && !result->rejected &&
        result->term == receiver->current_term &&
        (result->term > promises->acknowledged_term || result->last_log_index > promises->acknowledged)) {
        promises->acknowledged_term = term = result->term;
        promises->acknowledged = result->last_log_index;
    }
    if (term > promises->term) promises->term = term;
}

static void see_start(const struct raft *raft) {
    const Promises *promises = &known.promises[raft->id];
    if (promises->is_forgiven) return;
    raft_term term = raft->current_term;
    EXPECT(term >= promises->term, "node %llu spoke in term %llu, and starts in term %llu", raft->id,
           promises->term, term);
    /* A node that doubts its vote puts down its own id, and so gives none for the rest of the term. */
    EXPECT(!promises->votes[term] || promises->votes[term] == raft->voted_for || raft->voted_for == raft->id,
           "node %llu has forgotten its vote of term %llu", raft->id, term);
    EXPECT(term > promises->acknowledged_term || raft->last_stored >= promises->acknowledged,
           "node %llu acknowledged entry %llu, and starts with a log up to %llu", raft->id,
           promises->acknowledged, raft->last_stored);
}

static void see_leader(const struct raft *raft) {
    EXPECT(raft->current_term < TERMS_MAX, "the elections never end");
    raft_id *leader = &known.leaders[raft->current_term];
    EXPECT(!*leader || *leader == raft->id, "the nodes %llu and %llu both lead in term %llu", *leader,
           raft->id, raft->current_term);
    *leader = raft->id;
}

static void see_commits(const struct raft *raft, raft_index after) {
    EXPECT(raft->commit_index < INDEXES_MAX, "the log grows without end");
    for (raft_index index = after + 1; index <= raft->commit_index; index++) {
        raft_term term = term_at(raft, index), *committed = &known.committed[index];
        EXPECT(!term || !*committed || term == *committed,
               "entry %llu was committed with the term %llu, and on node %llu with %llu", index, *committed,
               raft->id, term);
        if (term) *committed = term;
    }
}

static void trace_step(const struct raft *raft, const struct raft_event *event) {
    const struct raft_message *message = event->type == RAFT_RECEIVE ? event->receive.message : NULL;
    if (event->type == RAFT_START)
        world_trace("%llu starts libraft in term %llu, with the entries from %llu to %llu", raft->id,
                    event->start.term, event->start.start_index,
                    event->start.start_index + event->start.n_entries - 1);
    if (!message) return;
    const struct raft_append_entries *append = &message->append_entries;
    const struct raft_append_entries_result *result = &message->append_entries_result;
    const struct raft_request_vote_result *vote = &message->request_vote_result;
    if (message->type == RAFT_APPEND_ENTRIES && append->n_entries)
        world_trace("%llu > %llu: in term %llu, %u entries after %llu of term %llu; committed %llu",
                    message->server_id, raft->id, append->term, append->n_entries, append->prev_log_index,
                    append->prev_log_term, append->leader_commit);
    if (message->type == RAFT_APPEND_ENTRIES_RESULT && result->rejected)
        world_trace("%llu > %llu: rejects %llu, and has %llu", message->server_id, raft->id, result->rejected,
                    result->last_log_index);
    if (message->type == RAFT_REQUEST_VOTE_RESULT)
        world_trace("%llu > %llu: %s a %s in term %llu", message->server_id, raft->id,
                    vote->vote_granted ? "grants" : "refuses", vote->pre_vote ? "pre-vote" : "vote",
                    vote->term);
}

/* The linker's --wrap sends the node's calls through this. */
int __real_raft_step(struct raft *raft, struct raft_event *event, struct raft_update *update);
int __wrap_raft_step(struct raft *raft, struct raft_event *event, struct raft_update *update);

int __wrap_raft_step(struct raft *raft, struct raft_event *event, struct raft_update *update) {
    raft_index committed = raft->commit_index, last = raft_last_index(raft);
    if (world.is_verbose) trace_step(raft, event);
    if (event->type == RAFT_RECEIVE) see_message(raft, event->receive.message);
    int code = __real_raft_step(raft, event, update);
    if (code) return code;
    if (event->type == RAFT_START) see_start(raft);
    if (raft->state == RAFT_LEADER) see_leader(raft);
    see_commits(raft, committed);
    if (update->flags & RAFT_UPDATE_ENTRIES && update->entries.index <= last) {
        reach(PATH_SUFFIX_CUT);
        nemesis_see_cut(&machines[raft->id]);
    }
    if (update->flags & RAFT_UPDATE_VOTED_FOR && raft->voted_for) nemesis_tempt(&machines[raft->id]);
    return 0;
}
