/* Takes over the directory of a node that wrote format 1. Such a node kept its vote and its rounds in
 * DIR/cluster, and its store has only those commits that it had seen agreed, and had got round to.
 *
 * The rounds keep their indexes and terms, so Raft goes on as after a restart. Until DIR/cluster is
 * renamed, each start does again what is not yet done. */
#include "server/cluster/node/format_1_log.h"
#include "server/cluster/node/internal.h"
#include "store/disk/disk.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <xxhash.h>

#define OLD_DIRECTORY "cluster"
#define DONE_DIRECTORY "cluster.old"

/* Gives each round its last commit. If no round has any, they are all at `commit`. */
static Status count_commits(OldLog *log, uint64_t commit, Error *error) {
    bool is_known = log->snapshot.index > 0;
    if (is_known) commit = log->snapshot.commit;
    for (size_t i = 0; i < log->rounds.count; i++) {
        Round *round = &log->rounds.items[i];
        for (Bytes rest = round->body; round->kind == ROUND_COMMITS && rest.size > 0;) {
            Commit parsed;
            if (commit_parse(&rest, &parsed, error)) return error->status;
            for (size_t earlier = 0; !is_known && earlier < i; earlier++)
                log->rounds.items[earlier].point.commit = parsed.number - 1;
            is_known = true;
            commit = parsed.number;
        }
        round->point.commit = commit;
    }
    return STATUS_OK;
}

static void set_members(NodeFile *file, uint64_t index, Bytes members) {
    file->members_index = index;
    file->members_size = members.size <= sizeof file->members ? members.size : 0;
    if (file->members_size) memcpy(file->members, members.data, members.size);
}

/* Finds the first round that reaches the store's last commit, and so was agreed. False if the rounds and the
 * store do not meet, as when the node was taking a copy. */
static bool find_base(const OldLog *log, uint64_t commit, NodeFile *file, Bytes *commits) {
    file->base = log->snapshot;
    set_members(file, log->members_index, log->members);
    for (size_t i = 0; i < log->rounds.count && (file->base.index == 0 || file->base.commit < commit); i++) {
        const Round *round = &log->rounds.items[i];
        file->base = round->point;
        *commits = round->kind == ROUND_COMMITS ? round->body : (Bytes){0};
        if (round->kind == ROUND_MEMBERS) set_members(file, round->point.index, round->body);
    }
    return file->members_size > 0 &&
           (file->base.commit == commit || (file->base.commit > commit && commits->size > 0));
}

static Status begin_at_base(ClusterNode *node, NodeFile *file, Bytes commits, Error *error) {
    for (Commit commit; commits.size > 0;)
        if (commit_parse(&commits, &commit, error) || store_apply(node->store, commit.record, error))
            return error->status;
    if (store_sync_wait(node->store, error)) return error->status;
    file->lineage = lineage_first(XXH3_64bits(store_stats(node->store).identity, STORE_IDENTITY_SIZE));
    return joining_begin_rounds(node, file, error);
}

static Status start_empty(ClusterNode *node, const OldLog *log, NodeFile *file, Error *error) {
    static const Error cause = {.status = ERR_STORAGE,
                                .message = "the database does not meet the cluster's log of format 1"};
    file->base = (RoundPoint){0};
    set_members(file, 0, (Bytes){0});
    node_file_add_doubt(file, log->term ? DOUBT_LOST : DOUBT_FORGOT,
                        log->rounds.count ? log->rounds.items[log->rounds.count - 1].point : log->snapshot);
    if (node_write_file(node, file, error)) return error->status;
    if (store_run_commit(node->store) == 0) return STATUS_OK;
    return store_set_aside(node->store, &cause, error) ? error->status
                                                       : engine_recover(node->engine, &cause, error);
}

static Status take_log(ClusterNode *node, OldLog *log, Error *error) {
    Store *store = node->store;
    NodeFile file = {.id = node->options.id, .term = log->term, .vote = log->vote};
    Bytes commits = {0};
    if (count_commits(log, store_run_commit(store), error)) return error->status;
    if (log->doubt) node_file_add_doubt(&file, log->doubt, (RoundPoint){0});
    if (!store_is_replicated(store)) {
        bool has_started_empty = node_file(node)->id && !node_file(node)->lineage;
        if (has_started_empty || !log->term || !find_base(log, store_run_commit(store), &file, &commits))
            return start_empty(node, log, &file, error);
        if (begin_at_base(node, &file, commits, error)) return error->status;
    }
    for (const Round *round = log->rounds.items; round < log->rounds.items + log->rounds.count; round++)
        if (round->point.index > store_rounds(store).last.index && store_log_round(store, round, error))
            return error->status;
    return store_sync_wait(store, error);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    return remove(path);
}

static Status take_over(ClusterNode *node, Error *error) {
    Disk *disk = store_disk(node->store);
    char path[PATH_MAX];
    OldLog log = {0};
    (void)snprintf(path, sizeof path, "%s/" OLD_DIRECTORY "/raft", disk->path);
    bool failed = old_log_read(path, &log, error) || take_log(node, &log, error);
    old_log_deinit(&log);
    if (failed) return error->status;
    int code = disk->rename(disk, OLD_DIRECTORY, DONE_DIRECTORY);
    if (!code) code = disk->sync_names(disk);
    if (code) return disk_error(disk, code, "remove", OLD_DIRECTORY, error);
    engine_log(node->engine, "cluster: took over the log of format 1, up to commit %" PRIu64,
               store_rounds(node->store).last.commit);
    return STATUS_OK;
}

Status format_1_take_over(ClusterNode *node, Error *error) {
    enum { OPEN_DIRECTORIES_MAX = 4 };
    const StoreOptions *options = &node->engine->options.store;
    char path[PATH_MAX], text[32] = "";
    if (options->disk) return STATUS_OK; /* a model has no such past */
    (void)snprintf(path, sizeof path, "%s/" OLD_DIRECTORY "/node", options->directory);
    FILE *old = fopen(path, "re");
    if (!old && errno != ENOENT)
        return error_set(error, ERR_STORAGE, "cannot read %s: %s", path, strerror(errno));
    if (old) {
        uint64_t id = fgets(text, sizeof text, old) ? strtoull(text, NULL, 10) : 0;
        (void)fclose(old);
        if (id != node->options.id) return joining_refuse_directory(node, id, error);
        if (take_over(node, error)) return error->status;
    }
    (void)snprintf(path, sizeof path, "%s/" DONE_DIRECTORY, options->directory);
    (void)nftw(path, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS);
    return STATUS_OK;
}
