#include "store/internal.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    RESERVE_SHARE = 8, /* of the data */
    RESERVE_BYTES_MIN = 384 << 10,
    RESERVE_BYTES_MAX = 256 << 20,
    LOG_RESERVE_SHARE = 4, /* a commit that deletes rows logs about this part of their size */

    LEAF_ID_BITS_MAX = 6,
    LIKELY_SPLIT_SHARE = 8, /* room is held for splitting this part of the pages */

    SLICES_AT_ONCE = 6, /* copies of pages: in two slices and a reader's view, and all half full */
    SLICE_BYTES_MIN = 4 * DISK_BLOCK,
    SLICE_ROOM_BYTES = 24 << 20, /* with this much, slices have their full size */
    TIGHT_BYTES = 64 << 20,
    ROOMY_BYTES = 1 << 30,
    RESUME_BYTES_MAX = 1 << 20,
};

/* The reserve in eighths. Mixed and keyed commits share three, and then have one each, so that neither kind
 * can shut the other out. The last three are for the collector, and for the pages that a sweep copies. */
enum { EIGHTHS_WHOLE = 8, EIGHTHS_AFTER_SHARED = 5, EIGHTHS_AFTER_QUOTAS = 3 };

SizeText size_text(uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes / 1024;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++) size /= 1024;
    SizeText result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}

/* ---- What there is ---- */

static uint64_t reserve_bytes(const StoreSpace *space) {
    return MIN(MAX(space->usage.used_bytes / RESERVE_SHARE, RESERVE_BYTES_MIN), RESERVE_BYTES_MAX);
}

/* A database that was opened beyond its limit has its reserve on top of its data, so that it can delete. */
static uint64_t limit_bytes(const Store *store, Claim claim) {
    const StoreSpace *space = &store->space;
    uint64_t limit = store->options.map_bytes, reserve = reserve_bytes(space);
    bool is_beyond = space->used_at_open + reserve / 4 > limit;
    return is_beyond && claim != CLAIM_GROWING ? space->used_at_open + reserve : limit;
}

/* How large data.mdb could get, if it took all that is free on the disk. */
static uint64_t capacity_bytes(const Store *store, Claim claim) {
    return MIN(limit_bytes(store, claim), store->space.held_bytes + store->space.disk_free_bytes);
}

static uint64_t taken_bytes(const StoreSpace *space) {
    return space->usage.used_bytes + space->usage.pinned_bytes;
}

/* What is left for growing commits once the swept ones are counted; below 0 if the reserve is not whole. */
static int64_t headroom(const Store *store) {
    const StoreSpace *space = &store->space;
    return (int64_t)(capacity_bytes(store, CLAIM_GROWING) - taken_bytes(space) - reserve_bytes(space));
}

static uint64_t worst_bytes(const StoreSpace *space, Demand demand) {
    return demand.bytes + MIN(demand.split_bytes, space->usage.used_bytes);
}

static uint64_t likely_bytes(const StoreSpace *space, Demand demand) {
    return demand.bytes + MIN(demand.split_bytes, space->usage.used_bytes / LIKELY_SPLIT_SHARE);
}

static uint64_t disk_free_bytes(const Store *store) {
    return store->space.is_denied ? 0 : store->disk->room(store->disk);
}

static void measure_disk(Store *store) {
    store->space.disk_free_bytes = disk_free_bytes(store);
}

/* If LMDB cannot be read, the old figures stand, and whoever needs a record reports the failure. */
static void measure(Store *store) {
    StoreSpace *space = &store->space;
    Disk *disk = store->disk;
    TableUsage usage;
    if (!disk->table_usage(disk, store_oldest_read(store), 0, &usage)) space->usage = usage;
    space->held_bytes = MAX(space->held_bytes, space->usage.end_bytes);
    measure_disk(store);
    space->leaf_id_bits = 0;
    while (space->leaf_id_bits < LEAF_ID_BITS_MAX && space->usage.used_bytes / DISK_BLOCK
                                                             << (space->leaf_id_bits + 1) <=
                                                         store->state.checkpoint.entities)
        space->leaf_id_bits++;
    space->allowance_bytes = 0;
}

/* Makes data.mdb hold `size` bytes of the disk, if they are free. Asking for more than is free would take
 * the last blocks from everyone, and still fail. */
static bool hold(Store *store, uint64_t size) {
    StoreSpace *space = &store->space;
    Disk *disk = store->disk;
    if (size <= space->held_bytes) return true;
    size = roundup(size, DISK_ALLOCATION_UNIT);
    if (size - space->held_bytes > space->disk_free_bytes) return false;
    uint64_t held;
    int code = disk->allocate(disk, TABLE_NAME, size, &held);
    space->held_bytes = MAX(space->held_bytes, held);
    space->is_denied = disk_code_is_lack_of_room(code);
    measure_disk(store);
    /* Any other failure says nothing about room. If it lasts, the sweep reports it. */
    return !space->is_denied;
}

/* Holds a step more than `size` if it can, which spares the next commits the system calls. */
static bool hold_ahead(Store *store, uint64_t size, uint64_t step, uint64_t limit) {
    if (size <= store->space.held_bytes) return true;
    if (hold(store, MIN(size + step, limit))) return true;
    store->space.is_denied = false;
    measure_disk(store);
    return hold(store, size);
}

static bool hold_log_reserve(Store *store) {
    return log_hold_reserve(&store->log, store->space.usage.used_bytes / LOG_RESERVE_SHARE);
}

/* Deletes a spare file of the log, or else of history. History stays if all of it would not be enough. */
static bool give_way(Store *store, uint64_t lacking_bytes) {
    return log_give_way(&store->log) ||
           (lacking_bytes <= history_stats(store).bytes && history_give_way(store));
}

/* As `hold`, but the log and history give up their old files for it. */
static bool hold_at_any_cost(Store *store, uint64_t size) {
    while (!hold(store, size)) {
        if (!give_way(store, size - MIN(size, store->space.held_bytes + store->space.disk_free_bytes)))
            return false;
        store->space.is_denied = false;
        measure_disk(store);
    }
    return true;
}

/* ---- Full, and not full ---- */

static uint64_t resume_bytes(const StoreSpace *space) {
    return MIN(reserve_bytes(space) / 8, RESUME_BYTES_MAX);
}

static void look_again_soon(Store *store) {
    store->space.look_at_us =
        environment_monotonic_us(store->options.environment) + (uint64_t)STORE_RETRY_MS * 1000;
}

static const char SNAPSHOT_NOTE[] =
    ". A backup or other long read is running, and no room comes back until it ends";

bool store_lacked_room_for_snapshot(const Error *error) {
    return error->status == ERR_STORAGE && strstr(error->message, SNAPSHOT_NOTE);
}

/* Says how full the database is, and the way out. */
static Status describe(const Store *store, const char *what, const char *advice, Error *error) {
    const StoreSpace *space = &store->space;
    SizeText used = size_text(space->usage.used_bytes), reserve = size_text(reserve_bytes(space));
    bool is_at_limit =
        capacity_bytes(store, CLAIM_GROWING) == store->options.map_bytes && !store->log.is_short;
    const char *snapshot = store_is_being_read(store) ? SNAPSHOT_NOTE : "";
    if (is_at_limit)
        return error_set(error, ERR_STORAGE,
                         "%s: the data takes %s of the %s that --max-database allows, and %s is kept for "
                         "deleting. %s, or restart with a larger --max-database%s",
                         what, used.text, size_text(store->options.map_bytes).text, reserve.text, advice,
                         snapshot);
    return error_set(error, ERR_STORAGE,
                     "%s: the disk is full. The data takes %s, the disk has %s free, and %s is kept for "
                     "deleting. %s, or make room on the disk%s",
                     what, used.text, size_text(space->disk_free_bytes).text, reserve.text, advice, snapshot);
}

static Status describe_full(const Store *store, Error *error) {
    return describe(store, "the database is full", "Delete data and run `slotdb gc --grace 0`", error);
}

static void become_full(Store *store) {
    StoreSpace *space = &store->space;
    if (space->is_full) return;
    space->is_full = true;
    space->headroom_when_full = MAX(headroom(store), 0);
    look_again_soon(store);
    Error error;
    describe_full(store, &error);
    store_notice(store, "%s", error.message);
}

/* Only room that has really come ends it, so a database at the edge does not flicker. */
static void resume_if_there_is_room(Store *store) {
    StoreSpace *space = &store->space;
    int64_t demand = (int64_t)worst_bytes(space, demand_sum(space->unswept, space->sweeping));
    if (!space->is_full ||
        headroom(store) - demand < space->headroom_when_full + (int64_t)resume_bytes(space))
        return;
    space->is_full = false;
    store_notice(store, "the database is no longer full, and takes all writes again");
}

/* Near the end of the room, estimates would refuse commits that fit, so sweeps come early. */
static void plan_sweeps(Store *store) {
    StoreSpace *space = &store->space;
    int64_t demand = (int64_t)worst_bytes(space, demand_sum(space->unswept, space->sweeping));
    int64_t room = headroom(store);
    bool is_unswept = store->run.commit > store->state.checkpoint.commit;
    /* Under a snapshot a sweep frees no pages, and its copies use up the reserve. But it may free the log. */
    bool helps = is_unswept && !store_is_being_read(store);
    bool log_waits = is_unswept && store->log.is_short &&
                     store->state.position.segment < store_lowest_segment(store, store->log.tail.segment);
    space->must_sweep = log_waits || (helps && (space->is_full || 2 * demand > room));
    space->wants_sweep = space->must_sweep || (helps && 4 * demand > room) ||
                         (helps && store->state.position.segment < store->log.tail.segment &&
                          log_space_since(&store->log, store->state.position) > space->disk_free_bytes);
}

/* Measures, and makes the reserve whole as far as it can. */
static void review(Store *store) {
    StoreSpace *space = &store->space;
    bool was_denied = space->is_denied;
    space->is_denied = false;
    if (history_stats(store).files > 0) (void)history_leave_room(store);
    measure(store);
    bool is_whole = hold_log_reserve(store);
    measure_disk(store);
    /* Only asking again shows whether a quota has room. */
    if (was_denied) (void)hold(store, space->held_bytes + resume_bytes(space));
    if (is_whole && space->disk_free_bytes >= 2 * store->options.segment_bytes) store->log.is_short = false;
    uint64_t wanted = taken_bytes(space) + reserve_bytes(space) + (space->is_full ? resume_bytes(space) : 0);
    is_whole &= hold_at_any_cost(store, MIN(wanted, limit_bytes(store, CLAIM_MIXED)));
    /* Slices are sized by what is held. With only the reserve, a sweep of a small database would take fifty.
     */
    if (headroom(store) > ROOMY_BYTES)
        (void)hold(store, taken_bytes(space) + MIN(space->usage.used_bytes, SLICE_ROOM_BYTES));
    while (space->is_full && capacity_bytes(store, CLAIM_GROWING) < store->options.map_bytes &&
           headroom(store) < space->headroom_when_full + (int64_t)resume_bytes(space) && give_way(store, 0))
        measure_disk(store);
    if (headroom(store) >= -(int64_t)reserve_bytes(space) / EIGHTHS_WHOLE)
        space->mixed_bytes = space->keyed_bytes = 0;
    resume_if_there_is_room(store);
    plan_sweeps(store);
    space->look_at_us = 0;
    if (!is_whole || space->is_full || store->log.is_short) look_again_soon(store);
}

void space_open(Store *store) {
    StoreSpace *space = &store->space;
    (void)store->disk->allocate(store->disk, TABLE_NAME, 0, &space->held_bytes);
    measure(store);
    if (!space->used_at_open) space->used_at_open = space->usage.used_bytes;
    review(store);
    if (headroom(store) < (int64_t)resume_bytes(space)) become_full(store);
}

/* On a full disk, has the log leave its one large file, so that the file is empty for the next large commit.
 */
static void free_large_segment(Store *store) {
    Log *log = &store->log;
    Error error;
    if (!store->is_active || store_is_being_read(store)) return;
    if (log_tail_is_in_the_way(log) && log_leave_tail(log, &error) == ERR_UNKNOWN_OUTCOME) {
        store_break(store, &error);
        return;
    }
    if (!store_sweep_move_position(store, &error)) store_maintain_log(store);
}

void space_maintain(Store *store) {
    StoreSpace *space = &store->space;
    if (LIKELY(!space->look_at_us && !store->log.is_short)) return;
    if (store->log.is_short) free_large_segment(store);
    if (store_is_broken(store)) return;
    if (environment_monotonic_us(store->options.environment) >= space->look_at_us)
        review(store);
    else
        plan_sweeps(store);
}

/* ---- Admitting ---- */

/* LMDB uses the pages that a transaction freed only after one more has committed. */
static void age_free_pages(Store *store) {
    if (store->space.has_aged) return;
    store->space.has_aged = !table_write_again(store->disk, &store->state.generation);
    store->space.run_piece_bytes = 0;
    view_refresh(&store->view);
}

/* LMDB puts a large record into consecutive pages. If the file cannot grow by that much, runs of free pages
 * must take the rest. */
static bool has_runs_for(Store *store, Demand demand, uint64_t limit) {
    StoreSpace *space = &store->space;
    uint64_t end = space->usage.end_bytes + demand.bytes + reserve_bytes(space) / 4;
    if (demand.large_bytes == 0 || (end <= limit && hold_ahead(store, end, demand.large_bytes / 4, limit)))
        return true;
    if (store->sweep.state == SWEEP_IDLE) age_free_pages(store);
    if (space->run_piece_bytes != demand.largest_bytes) {
        TableUsage usage;
        if (store->disk->table_usage(store->disk, store_oldest_read(store), demand.largest_bytes, &usage))
            return false;
        space->run_piece_bytes = demand.largest_bytes;
        space->run_bytes = usage.run_bytes;
    }
    uint64_t held = MIN(space->held_bytes, limit), beyond = held - MIN(space->usage.end_bytes, held);
    /* The pages that the sweep copies are taken from the runs too. */
    uint64_t wanted = demand.bytes + reserve_bytes(space) / 2;
    return wanted <= space->run_bytes + beyond - beyond % demand.largest_bytes ||
           (end <= limit && hold_at_any_cost(store, end));
}

static bool has_room_for(Store *store, Demand demand, Claim claim, uint64_t eighths_left) {
    StoreSpace *space = &store->space;
    uint64_t base = taken_bytes(space) + reserve_bytes(space) / EIGHTHS_WHOLE * eighths_left;
    uint64_t worst = base + worst_bytes(space, demand), likely = base + likely_bytes(space, demand);
    if (worst > limit_bytes(store, claim)) return false;
    if (worst > capacity_bytes(store, claim)) return hold_at_any_cost(store, worst);
    uint64_t step = MAX(reserve_bytes(space), likely_bytes(space, demand)) / 4;
    return hold_ahead(store, likely, step, limit_bytes(store, claim)) || hold_at_any_cost(store, likely);
}

/* Until the allowance is spent, all that has_room_for and plan_sweeps have found stays true. */
static void renew_allowance(Store *store, Demand demand) {
    StoreSpace *space = &store->space;
    int64_t held = (int64_t)(space->held_bytes - taken_bytes(space) - reserve_bytes(space) -
                             likely_bytes(space, demand));
    int64_t unhurried = headroom(store) / 4 - (int64_t)worst_bytes(space, demand);
    space->allowance_bytes =
        space->is_full || store->log.is_short ? 0 : (uint64_t)MAX(MIN(held, unhurried), 0);
}

static Status refuse(Store *store, Claim claim, Error *error) {
    static const char *const advice[] = {
        [CLAIM_GROWING] = "Write less at once, delete data and run `slotdb gc --grace 0`",
        [CLAIM_MIXED] = "Run `slotdb gc --grace 0`, delete less at once and add nothing in that transaction",
        [CLAIM_KEYED] = "Run `slotdb gc --grace 0`, delete without a txn key as `slotdb eval` does"};
    StoreSpace *space = &store->space;
    if (claim == CLAIM_GROWING && space->peers_are_full && !space->is_full)
        return error_set(
            error, ERR_STORAGE,
            "the disk is full on most nodes. Delete data and run `slotdb gc --grace 0`, or make room on "
            "the nodes that `slotdb cluster` shows as full");
    /* One huge write does not stop the small ones while they have plenty of room. */
    if (headroom(store) < (int64_t)MIN(capacity_bytes(store, CLAIM_GROWING) / 8, TIGHT_BYTES))
        become_full(store);
    plan_sweeps(store);
    if (claim == CLAIM_GROWING && space->is_full) return describe_full(store, error);
    if (claim == CLAIM_GROWING && headroom(store) > 2 * (int64_t)store->effect.demand.bytes &&
        store->effect.demand.large_bytes > 0)
        return describe(store, "the free pages are too scattered for a value of this size",
                        "Delete more, stop the server and run `slotdb compact`", error);
    return describe(store,
                    claim == CLAIM_GROWING ? "there is no room for this write"
                                           : "the reserve has no room for this write",
                    advice[claim], error);
}

/* A snapshot keeps the log's segments from being used again, so what is left of them is for deleting. */
static bool log_is_finite(const Store *store) {
    return store_is_being_read(store) && store->log.is_short &&
           store->space.disk_free_bytes < store->log.reserve_wanted_bytes;
}

/* Under a snapshot no sweep is planned, so the room that is held for unswept commits stays held. */
static bool waits_for_readers(const Store *store) {
    const StoreSpace *space = &store->space;
    int64_t demand = (int64_t)worst_bytes(space, demand_sum(space->unswept, space->sweeping));
    return log_is_finite(store) ||
           (store_is_being_read(store) && headroom(store) - demand < (int64_t)resume_bytes(space));
}

static bool admits_growth(Store *store, Demand demand) {
    if (store->space.is_full || store->space.peers_are_full || log_is_finite(store)) return false;
    return has_room_for(store, demand, CLAIM_GROWING, EIGHTHS_WHOLE) &&
           has_runs_for(store, demand, store->options.map_bytes);
}

static bool reserve_admits(Store *store, Demand demand, Claim claim) {
    StoreSpace *space = &store->space;
    if (claim == CLAIM_GROWING || claim == CLAIM_FREEING) return claim == CLAIM_FREEING;
    if (has_room_for(store, demand, claim, EIGHTHS_AFTER_SHARED)) return true;
    uint64_t *spent = claim == CLAIM_MIXED ? &space->mixed_bytes : &space->keyed_bytes;
    uint64_t cost = store->effect.demand.bytes;
    if (*spent + cost > reserve_bytes(space) / EIGHTHS_WHOLE ||
        !has_room_for(store, demand, claim, EIGHTHS_AFTER_QUOTAS))
        return false;
    *spent += cost;
    return true;
}

static __attribute__((noinline)) Status admit_slowly(Store *store, Error *error) {
    StoreSpace *space = &store->space;
    Demand demand = demand_sum(demand_sum(space->unswept, space->sweeping), store->effect.demand);
    if (!admits_growth(store, demand)) {
        review(store);
        if (!admits_growth(store, demand)) {
            Claim claim = demand_claim(store);
            space->allowance_bytes = 0;
            if (!reserve_admits(store, demand, claim)) return refuse(store, claim, error);
            if (headroom(store) < 0) become_full(store);
            return STATUS_OK;
        }
    }
    renew_allowance(store, demand);
    return STATUS_OK;
}

Status space_admit(Store *store, Error *error) {
    StoreSpace *space = &store->space;
    const Demand *demand = &store->effect.demand;
    uint64_t cost = demand->bytes + demand->split_bytes;
    if (UNLIKELY(cost >= space->allowance_bytes || demand->large_bytes > 0 || store->log.is_short))
        return admit_slowly(store, error);
    space->allowance_bytes -= cost;
    return STATUS_OK;
}

void space_count_commit(Store *store) {
    StoreSpace *space = &store->space;
    if (store->effect.demand.bytes > 0) space->unswept = demand_sum(space->unswept, store->effect.demand);
    if (UNLIKELY(space->allowance_bytes == 0)) plan_sweeps(store);
}

Status space_explain_full_log(Store *store, Error *error) {
    measure(store);
    plan_sweeps(store);
    return describe(store, "the log has no room for this write", "Write or delete less at once", error);
}

void store_note_full_peers(Store *store, bool are_full) {
    store->space.peers_are_full = are_full;
    if (are_full) store->space.allowance_bytes = 0;
}

bool store_must_sweep(const Store *store) {
    return store->space.must_sweep;
}

bool store_is_full(const Store *store) {
    return store->space.is_full;
}

SpaceStats store_space_stats(const Store *store) {
    const StoreSpace *space = &store->space;
    uint64_t disk_free = disk_free_bytes(store), reserve = reserve_bytes(space);
    int64_t room =
        (int64_t)(MIN(store->options.map_bytes, space->held_bytes + disk_free) - taken_bytes(space) -
                  reserve - likely_bytes(space, demand_sum(space->unswept, space->sweeping)));
    int64_t held = (int64_t)(MIN(limit_bytes(store, CLAIM_MIXED), space->held_bytes) - taken_bytes(space));
    return (SpaceStats){.data_bytes = space->usage.used_bytes,
                        .data_file_bytes = space->usage.end_bytes,
                        .room_bytes = space->is_full ? 0 : (uint64_t)MAX(room, 0),
                        .reserve_bytes = reserve,
                        .reserve_held_bytes = MIN((uint64_t)MAX(held, 0), reserve),
                        .disk_free_bytes = disk_free,
                        .waits_for_readers = waits_for_readers(store)};
}

/* ---- Sweeping ---- */

void space_sweep_began(StoreSpace *space) {
    space->sweeping = space->unswept;
    space->unswept = (Demand){0};
    space->wants_sweep = false;
}

static uint64_t slice_room(const Store *store) {
    const StoreSpace *space = &store->space;
    uint64_t held = MIN(space->held_bytes, limit_bytes(store, CLAIM_MIXED));
    return held - MIN(taken_bytes(space), held);
}

void space_slice_written(Store *store, int code) {
    StoreSpace *space = &store->space;
    uint64_t before = space->usage.used_bytes;
    space->run_piece_bytes = 0;
    space->has_aged = false;
    measure(store);
    /* What the slice added is no longer to come. */
    Demand *left = &space->sweeping;
    left->bytes -= MIN(left->bytes, space->usage.used_bytes - MIN(before, space->usage.used_bytes));
    left->large_bytes = MIN(left->large_bytes, left->bytes);
    /* A follower admits no commit, and so has held no room for it. Its slices would stay at the smallest
     * size. */
    if (!code && store_is_replicated(store) && headroom(store) > TIGHT_BYTES &&
        slice_room(store) < SLICE_ROOM_BYTES)
        (void)hold(store, taken_bytes(space) + MIN(space->usage.used_bytes, SLICE_ROOM_BYTES));
    if (!disk_code_is_lack_of_room(code)) return;
    /* The estimates were too low, or the room was never held. Each failure gives the slice more: first the
     * pages that were freed last, then the log's spare files, and at last its reserve. */
    if (!store->sweep.failure.status)
        age_free_pages(store);
    else if (!give_way(store, 0) && !store_is_being_read(store))
        log_drop_reserve(&store->log);
    become_full(store);
}

void space_sweep_ended(Store *store) {
    store->space.sweeping = (Demand){0};
    if (store->sweeps == 1 && store->replayed > 0) store->space.used_at_open = store->space.usage.used_bytes;
    store_maintain_log(store);
    review(store);
}

bool space_ends_slice(const Store *store, uint64_t slice_bytes, uint64_t entities) {
    uint64_t room = slice_room(store);
    if (LIKELY(room >= SLICE_ROOM_BYTES)) return false;
    /* When there is nothing to fall back on, each entity counts as a page of its own. */
    if (headroom(store) < TIGHT_BYTES) slice_bytes = MAX(slice_bytes, entities * DISK_BLOCK);
    return slice_bytes >= MAX(room / SLICES_AT_ONCE, SLICE_BYTES_MIN);
}

Status space_admit_slice(Store *store, uint64_t slice_bytes, Error *error) {
    if (LIKELY(!store_is_being_read(store))) return STATUS_OK;
    StoreSpace *space = &store->space;
    uint64_t size = taken_bytes(space) + slice_bytes + reserve_bytes(space) / 4;
    if (size <= limit_bytes(store, CLAIM_MIXED) && hold_at_any_cost(store, size)) return STATUS_OK;
    return describe(store, "there is no room to sweep", "Try again later", error);
}
