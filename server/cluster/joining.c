/* Founds a cluster, or joins one by fetching its database.
 *
 * Only the node with the lowest id founds a cluster, from its own database, and only when a majority has told
 * it that no cluster exists yet. Every other node fetches that database before it starts libraft. So empty
 * nodes can never outvote a full one, and a node that comes back empty joins instead of founding.
 *
 * The file cluster/node holds the node's id and one of the words below. */
#include "server/auth/users.h"
#include "server/cluster/node.h"
#include "server/engine/readers/readers.h"
#include "server/log.h"
#include "server/net/listener.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define WORD_JOINING "joining" /* its database is to be replaced */
#define WORD_FOUNDER "founder" /* its log starts with the members of --cluster */
#define WORD_MEMBER "member"

enum { ASK_AGAIN_MS = 50, COPY_AGAIN_MS = 1000, QUIET_TRIES = 40, WORD_SIZE = 16 };

/* ---- --cluster ---- */

static int compare_ids(const void *left, const void *right) {
    uint64_t left_id = ((const Member *)left)->id, right_id = ((const Member *)right)->id;
    return (left_id > right_id) - (left_id < right_id);
}

static Status add_member(Membership *membership, const char *text, size_t size, Error *error) {
    char *rest = NULL, host[ADDRESS_SIZE];
    uint64_t id = text[0] >= '1' && text[0] <= '9' ? strtoull(text, &rest, 10) : 0;
    if (id == 0 || id > UINT32_MAX || *rest != '=' || size >= ADDRESS_SIZE)
        return error_set(error, ERR_BAD_REQUEST,
                         "--cluster takes ID=HOST:PORT for each node, with ids from 1, not '%.*s'",
                         SHOWN(((Bytes){text, size})));
    if (membership->count == MAX_NODES)
        return error_set(error, ERR_LIMIT, "a cluster has at most %d nodes", MAX_NODES);
    Member *member = &membership->members[membership->count];
    member->id = id;
    (void)snprintf(member->address, ADDRESS_SIZE, "%.*s", (int)(text + size - rest - 1), rest + 1);
    if (peer_connection_split_address(member->address, host, error)) return error->status;
    for (const Member *other = membership->members; other < member; other++)
        if (other->id == id || strcmp(other->address, member->address) == 0)
            return error_set(error, ERR_BAD_REQUEST, "--cluster repeats the id or the address of '%.*s'",
                             (int)size, text);
    membership->count++;
    return STATUS_OK;
}

Status joining_read_membership(Cluster *cluster, Error *error) {
    const Options *options = &cluster->server->options;
    Membership *listed = &cluster->listed;
    for (const char *text = options->cluster; *text;) {
        size_t size = strcspn(text, ", ");
        if (size > 0 && add_member(listed, text, size, error)) return error->status;
        text += size > 0 ? size : 1;
    }
    qsort(listed->members, listed->count, sizeof(Member), compare_ids);
    for (size_t i = 0; i < listed->count; i++)
        if (listed->members[i].id == options->node) cluster->self = listed->members[i];
    if (cluster->self.id) return STATUS_OK;
    return error_set(error, ERR_BAD_REQUEST, "--cluster must list this node, %" PRIu64, options->node);
}

uint64_t joining_membership_hash(const Cluster *cluster) {
    uint64_t hash = 0;
    for (size_t i = 0; i < cluster->listed.count; i++) {
        const Member *member = &cluster->listed.members[i];
        hash = XXH3_64bits_withSeed(member->address, strlen(member->address), hash + member->id);
    }
    return hash | 1;
}

static bool is_first(const Cluster *cluster) {
    return cluster->listed.members[0].id == cluster->self.id;
}

/* ---- The node's file ---- */

static bool sync_and_close(int fd) {
    bool is_synced = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0) close(fd);
    return is_synced;
}

static bool make_directory(int parent, const char *name) {
    return mkdirat(parent, name, S_IRWXU) == 0 || errno == EEXIST;
}

static bool write_node_file(int data, uint64_t id, const char *word) {
    if (!make_directory(data, CLUSTER_DIRECTORY) || !make_directory(data, RAFT_DIRECTORY)) return false;
    int file = openat(data, CLUSTER_DIRECTORY "/node.new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                      S_IRUSR | S_IWUSR);
    bool is_written = file >= 0 && dprintf(file, "%" PRIu64 " %s\n", id, word) > 0;
    return sync_and_close(file) && is_written &&
           renameat(data, CLUSTER_DIRECTORY "/node.new", data, CLUSTER_DIRECTORY "/node") == 0 &&
           sync_and_close(openat(data, CLUSTER_DIRECTORY, O_RDONLY | O_CLOEXEC)) && fsync(data) == 0;
}

static Status record(const Cluster *cluster, const char *word, Error *error) {
    const char *path = cluster->server->options.data;
    int data = open(path, O_RDONLY | O_CLOEXEC);
    bool is_written = data >= 0 && write_node_file(data, cluster->self.id, word);
    if (!is_written)
        error_set(error, ERR_STORAGE, "cannot write %s/" CLUSTER_DIRECTORY "/node: %s", path,
                  strerror(errno));
    if (data >= 0) close(data);
    return is_written ? STATUS_OK : error->status;
}

/* `word` is empty if there is no such file. */
static Status recall(const Cluster *cluster, char word[WORD_SIZE], Error *error) {
    char path[PATH_MAX], text[64] = "";
    (void)snprintf(path, sizeof path, "%s/" CLUSTER_DIRECTORY "/node", cluster->server->options.data);
    word[0] = '\0';
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? STATUS_OK
                               : error_set(error, ERR_STORAGE, "cannot read %s: %s", path, strerror(errno));
    char *rest = fgets(text, sizeof text, file);
    (void)fclose(file);
    uint64_t id = rest ? strtoull(text, &rest, 10) : 0;
    if (id == 0 || sscanf(rest, "%15s", word) != 1 ||
        (strcmp(word, WORD_JOINING) != 0 && strcmp(word, WORD_FOUNDER) != 0 &&
         strcmp(word, WORD_MEMBER) != 0))
        return error_set(error, ERR_STORAGE, "%s is damaged; start this node on an empty directory", path);
    if (id == cluster->self.id) return STATUS_OK;
    return error_set(error, ERR_CONFLICT, "%s is the directory of node %" PRIu64 ", not of node %" PRIu64,
                     cluster->server->options.data, id, cluster->self.id);
}

Status joining_start(Cluster *cluster, Error *error) {
    Server *server = cluster->server;
    char word[WORD_SIZE];
    if (recall(cluster, word, error)) return error->status;
    if (word[0] && strcmp(word, WORD_JOINING) != 0)
        return consensus_start(cluster, strcmp(word, WORD_FOUNDER) == 0, error);
    cluster->may_found = !word[0] && is_first(cluster);
    if (word[0] || is_first(cluster) || store_run_commit(server->engine->store) == 0) return STATUS_OK;
    return error_set(error, ERR_CONFLICT,
                     "%s holds a database, which only the first node (%" PRIu64
                     ") may bring to a cluster; start this one on an empty directory",
                     server->options.data, cluster->listed.members[0].id);
}

/* ---- Fetching, on a thread ---- */

typedef struct {
    Cluster *cluster;
    /* Copied from the loop's state before each try. */
    Membership membership;
    bool is_wanted, is_member, may_found;
    uint64_t needed, founders;
    /* What the peers said. */
    size_t answers;
    Member donor;
    Greeting offer;
    Error trouble;
} Fetch;

static void plan(void *context) {
    Fetch *fetch = context;
    Cluster *cluster = fetch->cluster;
    *fetch = (Fetch){.cluster = cluster,
                     .is_wanted = node_role(cluster) < NODE_FOLLOWER && !cluster->server->is_stopping,
                     .is_member = cluster->is_member,
                     .may_found = cluster->may_found,
                     .needed = cluster->floor,
                     .founders = joining_membership_hash(cluster)};
    consensus_membership(cluster, &fetch->membership);
}

static void ask_peers(Fetch *fetch) {
    error_set(&fetch->trouble, ERR_NOT_FOUND, "%s",
              fetch->is_member ? "no peer has the commits that this node lacks"
                               : "waiting for the first node to found the cluster");
    for (size_t i = 0; i < fetch->membership.count; i++) {
        const Member *member = &fetch->membership.members[i];
        Greeting answer;
        if (member->id == fetch->cluster->self.id ||
            peers_ask(fetch->cluster, member, &answer, &fetch->trouble))
            continue;
        bool is_offer = answer.role != NODE_JOINING;
        fetch->may_found &= !is_offer;
        if (!fetch->is_member && answer.founders && answer.founders != fetch->founders) {
            error_set(&fetch->trouble, ERR_CONFLICT,
                      "node %" PRIu64 " has another --cluster; the founding nodes must have the same",
                      member->id);
            continue;
        }
        fetch->answers++;
        if (is_offer && answer.commit >= fetch->needed &&
            (!fetch->donor.id || answer.commit > fetch->offer.commit)) {
            fetch->donor = *member;
            fetch->offer = answer;
        }
    }
}

static void found(void *context) {
    Cluster *cluster = context;
    Server *server = cluster->server;
    Error error;
    if (server->is_stopping) return;
    if (!users_exist(server->engine) && listeners_reach_beyond_loopback(&server->network) &&
        !server->options.trust_owner)
        error_set(
            &error, ERR_DENIED,
            "beyond loopback nobody could log in to a cluster with no users; first run: slotdb --data %s "
            "user add NAME --role admin",
            server->options.data);
    else if (!record(cluster, WORD_FOUNDER, &error) && !consensus_start(cluster, true, &error)) {
        cluster->may_found = false;
        log_line("founded a cluster of %zu", cluster->listed.count);
        return;
    }
    node_fail(cluster, &error);
}

/* Checks that a copy would replace only an empty database, or this node's replica of the cluster's. */
static void permit_copy(void *context) {
    Fetch *fetch = context;
    Cluster *cluster = fetch->cluster;
    Server *server = cluster->server;
    Error error;
    if (cluster->is_member) return;
    if (cluster->may_found && store_run_commit(server->engine->store) > 0)
        error_set(&error, ERR_CONFLICT,
                  "%s holds a database, but node %" PRIu64
                  " is in a cluster already; start this node on an empty directory to join it",
                  server->options.data, fetch->donor.id);
    else if (!record(cluster, WORD_JOINING, &error)) {
        cluster->may_found = false;
        return;
    }
    fetch->is_wanted = false;
    node_fail(cluster, &error);
}

static Status copy(Fetch *fetch) {
    PeerConnection connection;
    Status status =
        peers_dial(fetch->cluster, &fetch->donor, PURPOSE_COPY, &connection, &fetch->offer, &fetch->trouble);
    if (!status) status = copy_receive(fetch->cluster, &connection, &fetch->trouble);
    peer_connection_close(&connection);
    return status;
}

static void announce_copy(void *context) {
    const Fetch *fetch = context;
    fetch->cluster->has_copy = true;
    fetch->cluster->copy_is_founding = fetch->offer.founders == fetch->founders;
}

static void end_fetch(void *context) {
    Cluster *cluster = context;
    cluster->is_fetching = false;
    server_hurry(cluster->server);
}

static void run_fetch(void *context) {
    Cluster *cluster = context;
    PeerThreads *threads = &cluster->threads;
    Fetch fetch = {.cluster = cluster};
    for (unsigned tries = 1;; tries++) {
        peer_threads_call(threads, plan, &fetch);
        if (!fetch.is_wanted) break;
        ask_peers(&fetch);
        if (fetch.may_found && fetch.answers + 1 > fetch.membership.count / 2) {
            peer_threads_call(threads, found, cluster);
            break;
        }
        if (fetch.donor.id) peer_threads_call(threads, permit_copy, &fetch);
        if (!fetch.is_wanted) break;
        if (fetch.donor.id && !copy(&fetch)) {
            peer_threads_call(threads, announce_copy, &fetch);
            break;
        }
        if (fetch.donor.id || tries % QUIET_TRIES == 0) peers_complain(cluster, &fetch.trouble);
        if (!peer_threads_rest(threads, fetch.donor.id ? COPY_AGAIN_MS : ASK_AGAIN_MS)) break;
    }
    peer_threads_call(threads, end_fetch, cluster);
}

/* ---- Taking the copy ---- */

static Status take_copy(Cluster *cluster, Error *error) {
    static const Error cause = {ERR_UNKNOWN_OUTCOME, "this node has taken a copy of the database"};
    Server *server = cluster->server;
    readers_drop_all(server->engine, &cause);
    Status status = store_replace(server->engine->store, COPY_DIRECTORY, error);
    /* A backup or a peer still reads the old database; try again later. */
    if (status == ERR_CONFLICT) return STATUS_OK;
    if (status || engine_recover(server->engine, &cause, error)) return error->status;
    cluster->has_copy = false;
    cluster->copies++;
    log_line("took the copy, at commit %" PRIu64, store_run_commit(server->engine->store));
    server_hurry(server);
    if (cluster->is_member) return STATUS_OK;
    if (record(cluster, cluster->copy_is_founding ? WORD_FOUNDER : WORD_MEMBER, error)) return error->status;
    return consensus_start(cluster, cluster->copy_is_founding, error);
}

void joining_advance(Cluster *cluster) {
    Error error;
    if (cluster->is_fetching) return;
    if (!cluster->has_copy)
        cluster->is_fetching = peer_threads_spawn(&cluster->threads, run_fetch, cluster);
    else if (take_copy(cluster, &error))
        node_fail(cluster, &error);
}
