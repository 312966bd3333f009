/* Recovers a replicated store's log, and gives up what is damaged.
 *
 * Whether a round is agreed, or void, shows only later in the log. So the whole log is first read for its
 * rounds, and then the agreed commits are replayed. */
#include "store/internal.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#define SET_ASIDE_PREFIX "damaged-"

typedef struct {
    Store *store;
    const LogCut *cuts;
    uint64_t agreed_index;
} Scan;

static uint64_t commit_before(const Round *round) {
    bool has_commits = round->kind == ROUND_COMMITS && round->body.size >= COMMIT_HEADER_SIZE;
    return has_commits ? load_le64(round->body.data + 4) - 1 : round->point.commit;
}

static Status scan_round(Scan *scan, LogPosition position, const Round *round, Error *error) {
    Store *store = scan->store;
    Rounds *rounds = &store->rounds;
    RoundPoint before = {.index = round->point.index - 1, .commit = commit_before(round)};
    if (rounds->logged.count > 0 && before.index < rounds_last_index(rounds)) {
        scan->cuts = log_cuts_make(&store->cuts, scan->cuts, position, round->point.index);
        if (!scan->cuts) return store_out_of_memory(error);
        rounds_drop_from(rounds, round->point.index);
        log_cut(&store->log, before);
    }
    if (before.index != rounds_last_index(rounds)) {
        rounds_drop_from(rounds, 0);
        rounds->base = before; /* whose term is unknown */
    }
    LoggedRound logged = {round_tagged_term(round->point), round->point.commit, position, NULL,
                          (uint32_t)round->body.size,      round->kind};
    store->log.logged = round->point.commit;
    return array_append(&rounds->logged, logged) ? STATUS_OK : store_out_of_memory(error);
}

/* A frame of plain commits is from before the store was replicated, and has been swept. */
static Status scan_frame(void *context, LogPosition position, Bytes records, Error *error) {
    Scan *scan = context;
    while (records_start_with_round(records)) {
        Round round;
        uint64_t agreed_index;
        if (round_parse(&records, &round, &agreed_index, error) ||
            (round.kind != ROUND_NOTE && scan_round(scan, position, &round, error)))
            return error->status;
        scan->agreed_index = MAX(scan->agreed_index, agreed_index);
    }
    return STATUS_OK;
}

static void restart_scan(void *context) {
    Scan *scan = context;
    rounds_deinit(&scan->store->rounds);
    *scan = (Scan){.store = scan->store};
}

/* A log that has lost a cut has void rounds in the place of agreed ones. */
static bool has_round(const Store *store, RoundPoint point) {
    const Rounds *rounds = &store->rounds;
    if (point.index < rounds->base.index || point.index > rounds_last_index(rounds)) return false;
    RoundPoint found = store_round_point(store, point.index);
    return found.commit == point.commit && (point.index == rounds->base.index || found.term == point.term);
}

/* Fits the rounds that were found to the one that LMDB names. */
static Status join_to_state(Store *store, const Scan *scan, Error *error) {
    Rounds *rounds = &store->rounds;
    RoundPoint known = store->state.rounds.agreed;
    RoundPoint last = store_round_point(store, rounds_last_index(rounds));
    if (last.index < known.index && last.commit <= known.commit &&
        known.commit == store->state.checkpoint.commit) {
        rounds_drop_from(rounds, 0);
        rounds->base = known;
    }
    if (!has_round(store, known))
        return error_set_damage(error,
                                "the log in %s lacks commits up to %" PRIu64 ", which " TABLE_NAME
                                " counts on; put back the right one, or restore a backup",
                                store->disk->path, known.commit);
    if (rounds->base.index == known.index)
        rounds->base = known;
    else
        rounds_move_base(store, rounds->base.index + 1);
    last = store_round_point(store, rounds_last_index(rounds));
    store->log.logged = last.commit;
    store->log.last_index = store->log.synced_index = last.index;
    rounds->noted_index = MIN(MAX(scan->agreed_index, known.index), last.index);
    rounds_set_agreed(store, rounds->noted_index);
    store->cuts.newest = scan->cuts;
    return STATUS_OK;
}

/* The loss is on record before its traces are erased. */
static Status record_loss(Store *store, LogLoss loss, Error *error) {
    RoundPoint last = rounds_mark(store).last;
    /* A receipt for a later commit shows that the state is from an earlier stop. */
    if (store->state.stopped && loss.synced_commit <= store->state.rounds.last.commit) {
        loss.end = store->state.rounds.last;
        loss.level = DOUBT_LOST;
    }
    if (loss.level == DOUBT_NONE || (loss.end.index == last.index && loss.end.term == last.term))
        return STATUS_OK;
    NodeFile file = store->node.file;
    node_file_add_doubt(&file, loss.level, loss.end);
    if (loss.level == DOUBT_LOST)
        store_notice(store, "the log has lost its end, after commit %" PRIu64, last.commit);
    return store_save_node_file(store, &file, error);
}

/* A node learns late that a round is agreed, so the last ones in its log may well have been answered. */
static void take_all_rounds(Store *store) {
    RoundsMark mark = rounds_mark(store);
    if (mark.last.commit > mark.agreed.commit)
        store_notice(store,
                     "the commits after %" PRIu64 ", up to %" PRIu64
                     ", are kept, though this node did not know whether they were answered",
                     mark.agreed.commit, mark.last.commit);
    rounds_set_agreed(store, mark.last.index);
}

Status rounds_recover(Store *store, SegmentRange files, bool has_log, Error *error) {
    const StoreOptions *options = &store->options;
    Scan scan = {.store = store};
    LogLoss loss = {0};
    LogScanner scanner = {scan_frame, restart_scan, &scan};
    if (!store->node.exists) store->node.file.doubt.level = DOUBT_FORGOT;
    store->rounds = (Rounds){0};
    Status status = has_log ? log_scan(&store->log, files, store->state.position, &scanner, &loss, error) : 0;
    if (!status && loss.level == DOUBT_LOST) {
        status = log_damaged_at(store->disk, store->log.tail, store->log.logged, error);
        if (store_has_peers(store))
            store_notice(store, "%.*s", (int)strcspn(error->message, ";"), error->message);
        if (store_has_peers(store)) status = STATUS_OK;
    }
    Error later;
    if (status && options->salvages && !join_to_state(store, &scan, &later)) take_all_rounds(store);
    if (status || join_to_state(store, &scan, error)) return error->status;
    if (options->salvages) take_all_rounds(store);
    store->rounds.was_stopped = store->state.stopped;
    if (options->read_only) return STATUS_OK;
    if (!has_log && store_has_peers(store) &&
        log_check_receipt(&store->log, store->state.position, &loss, error))
        return error->status;
    if (record_loss(store, loss, error)) return error->status;
    if (!has_log) return STATUS_OK;
    if (loss.has_bad_file)
        store_notice(
            store,
            "a file at the log's end is cut short or damaged; this node keeps the commits up to %" PRIu64,
            store->log.logged);
    bool erases_all = loss.level == DOUBT_LOST || loss.has_bad_file;
    return loss.level ? log_erase_from_tail(&store->log, files, erases_all, error) : STATUS_OK;
}

/* ---- Setting a database aside ---- */

bool store_failed_for_damage(const Error *error) {
    return error->status == ERR_STORAGE && error->is_damage;
}

bool store_has_met_damage(const Store *store) {
    return store->disk->has_met_damage || store_is_frozen(store);
}

void store_expect_copy(Store *store, bool expects) {
    store->rounds.expects_copy = expects;
}

void store_note_damage(Store *store) {
    store->disk->has_met_damage = true;
}

bool store_note_deleted_files(Store *store) {
    store->rounds.has_deleted_files = store_has_peers(store);
    if (store->options.is_node) store_note_damage(store);
    return store->rounds.has_deleted_files;
}

bool store_has_deleted_files(const Store *store) {
    return store->rounds.has_deleted_files;
}

void store_note_failure(Store *store, const Error *error) {
    if (store_failed_for_damage(error)) store_note_damage(store);
}

static int rename_aside(Disk *disk, const char *prefix, const char *name) {
    char aside[NAME_MAX];
    (void)snprintf(aside, sizeof aside, "%s%s", prefix, name);
    int code = disk->rename(disk, name, aside);
    return code == ENOENT ? 0 : code ? code : disk->sync_names(disk);
}

Status rounds_rename_files(Disk *disk, const char *prefix, Error *error) {
    SegmentRange files;
    if (log_list(disk, &files, error)) return error->status;
    /* A start that finds a log but no table sets the rest aside. */
    int code = rename_aside(disk, prefix, TABLE_NAME);
    for (uint64_t number = files.lowest; !code && number && number <= files.highest; number++)
        code = rename_aside(disk, prefix, segment_name(number).text);
    return code ? disk_error(disk, code, "set aside", TABLE_NAME, error) : receipt_remove(disk, error);
}

Status rounds_set_files_aside(Store *store, const Error *cause, Error *error) {
    NodeFile file = store->node.file;
    store_notice(store,
                 "%.*s; this node sets its database aside, as " SET_ASIDE_PREFIX "*, and will take a peer's",
                 (int)strcspn(cause->message, ";"), cause->message);
    node_file_add_doubt(&file, DOUBT_LOST, (RoundPoint){0});
    if (store_save_node_file(store, &file, error)) return error->status;
    return rounds_rename_files(store->disk, SET_ASIDE_PREFIX, error);
}

static void find_set_aside(void *found, const char *name) {
    if (strncmp(name, SET_ASIDE_PREFIX, strlen(SET_ASIDE_PREFIX)) == 0)
        (void)snprintf(found, DISK_NAME_SIZE, "%s", name);
}

static void find_old_file(void *found, const char *name) {
    if (fnmatch(SET_ASIDE_PREFIX "*", name, 0) == 0 || fnmatch("replaced-*", name, 0) == 0)
        *(bool *)found = true;
}

bool store_has_old_database(const Store *store) {
    Disk *disk = store->disk;
    bool found = false;
    return disk->list(disk, find_old_file, &found) == 0 && found;
}

void store_drop_set_aside(Store *store) {
    Disk *disk = store->disk;
    for (;;) {
        char name[DISK_NAME_SIZE] = "";
        if (disk->list(disk, find_set_aside, name) || !name[0] || disk->remove(disk, name)) return;
    }
}
