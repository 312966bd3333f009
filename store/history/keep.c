#include "store/history/forget.h"
#include "store/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#define PIN_KEY "history/pin"

enum {
    OPEN_TRIES = 3,  /* a passing fault must not pass for damage */
    DISK_SHARE = 10, /* by default history takes at most this part of the disk */
    PIN_SIZE = 9,
    MSGPACK_UINT64 = 0xcf,
};

static const uint64_t DEFAULT_LIMIT_BYTES = UINT64_C(4) << 30;

/* ---- The pin ---- */

Status history_pin(Store *store, uint64_t commit, Error *error) {
    char value[PIN_SIZE] = {(char)MSGPACK_UINT64};
    save_be64(value + 1, commit);
    return store_system_put(store, bytes_of(PIN_KEY), (Bytes){value, commit ? sizeof value : 0}, error);
}

static uint64_t pin_of(Bytes value) {
    return value.size == PIN_SIZE ? load_be64(value.data + 1) : 0;
}

Status history_pinned(Store *store, uint64_t *commit, Error *error) {
    Bytes value = {0};
    Status status = store_system_get(store, bytes_of(PIN_KEY), &value, error);
    *commit = status ? 0 : pin_of(value);
    return status == ERR_NOT_FOUND ? STATUS_OK : status;
}

static uint64_t lower_pin(uint64_t one, uint64_t other) {
    return one && other ? MIN(one, other) : one | other;
}

static uint64_t older_pin(const Store *store) {
    return store->history.pin_commit > store->log.durable ? store->history.older_pin : 0;
}

void history_note_system(Store *store, uint64_t commit, const CommitEntry *entry) {
    History *history = &store->history;
    if (system_key_rule(entry->key) != KEY_IS_HIDDEN) tail_note_id(&history->tail, 0);
    if (bytes_compare(entry->key, bytes_of(PIN_KEY)) != 0) return;
    history->older_pin = lower_pin(older_pin(store), history->pin);
    history->pin = pin_of(entry->payload);
    history->pin_commit = commit;
}

static uint64_t oldest_on_disk(const Store *store) {
    const History *history = &store->history;
    return history->volumes.count ? history->volumes.items[0].header.oldest
                                  : MAX(store->state.newest, history->unkept);
}

static uint64_t first_listed(const History *history) {
    return history->volumes.count ? history->volumes.items[0].header.number : history->last_number + 1;
}

/* Files that are out of reach may have any commit. */
uint64_t history_held_commit(const Store *store) {
    bool is_cut_off = store->history.first < first_listed(&store->history);
    uint64_t oldest = is_cut_off ? 0 : oldest_on_disk(store), pin = store->history.pin,
             older = older_pin(store);
    return lower_pin(pin >= oldest ? pin : 0, older >= oldest ? older : 0);
}

static bool has_limits(const Store *store) {
    return store->history.limit_bytes > 0 && store->history.limit_seconds > 0;
}

bool history_is_on(const Store *store) {
    return has_limits(store) || history_held_commit(store);
}

uint64_t history_floor(const Store *store) {
    return history_is_on(store) ? oldest_on_disk(store) : store->log.durable;
}

/* ---- The list of volumes ---- */

void history_list(History *history, const VolumeInfo *volume) {
    size_t *count = &history->volumes.count;
    if (*count && history->volumes.items[*count - 1].header.number == volume->header.number)
        history->bytes -= volume_file_bytes(&history->volumes.items[--*count].end);
    assert(*count < history->volumes.capacity);
    history->volumes.items[(*count)++] = *volume;
    history->bytes += volume_file_bytes(&volume->end);
}

void history_drop_below(History *history, uint64_t number) {
    if (number <= history->first) return;
    size_t count = 0;
    for (; count < history->volumes.count && history->volumes.items[count].header.number < number; count++)
        history->bytes -= volume_file_bytes(&history->volumes.items[count].end);
    history->volumes.count -= count;
    if (count)
        memmove(history->volumes.items, history->volumes.items + count,
                history->volumes.count * sizeof(VolumeInfo));
    history->first = number;
    history->cut_off_bytes = 0;
    if (history->damaged >= number) return;
    history->damaged = 0;
    history->has_told_damage = false;
}

/* ---- Deleting ---- */

/* Oldest first, and each durably, since a volume that is missing between two others is damage. */
static int delete_volumes(Disk *disk, uint64_t *from, uint64_t to) {
    for (uint64_t first = *from; *from < to; ++*from) {
        int code = disk->remove(disk, volume_name(*from).text);
        /* An earlier call may have removed the first, and then failed to sync. */
        if (!code || (code == ENOENT && *from == first)) code = disk->sync_names(disk);
        if (code && code != ENOENT) return code;
    }
    return 0;
}

static void run_deletion(void *context) {
    Store *store = context;
    (void)delete_volumes(store->disk, &store->history.deleted_to, store->history.deleting_to);
}

bool history_is_busy(const Store *store) {
    return store->history.job && !job_is_done(store->history.job);
}

void history_start_job(Store *store, Job *job) {
    assert(!history_is_busy(store));
    store->history.job = job;
    store->disk->start(store->disk, WORKER_HISTORY, job);
}

void history_end_job(Store *store, Job *job) {
    if (store->history.job != job) return;
    store->disk->wait(store->disk, job);
    store->history.job = NULL;
}

static void collect_deletion(Store *store) {
    History *history = &store->history;
    history_end_job(store, &history->deletion);
    history->undeleted = MAX(history->undeleted, history->deleted_to);
}

int history_delete_now(Store *store) {
    collect_deletion(store);
    return delete_volumes(store->disk, &store->history.undeleted, store->history.first);
}

/* Deleting a large file takes long. One that cannot be deleted is tried again with the next, or at a tick. */
static void delete_soon(Store *store) {
    History *history = &store->history;
    if (history->deleting_to >= history->first || history_is_busy(store)) return;
    collect_deletion(store);
    history->deleted_to = history->undeleted;
    history->deleting_to = history->first;
    history->deletion = (Job){.run = run_deletion, .context = store};
    if (history->undeleted < history->first) history_start_job(store, &history->deletion);
}

static bool is_being_written(const Store *store, uint64_t number) {
    return store->sweep.writing.state == SLICE_WRITING && store->history.last_number == number;
}

static bool pin_lets_oldest_go(const Store *store) {
    const History *history = &store->history;
    uint64_t held = history_held_commit(store);
    return !held || (history->volumes.count > 1 && history->volumes.items[1].header.oldest <= held);
}

bool history_give_way(Store *store) {
    History *history = &store->history;
    if (store->options.read_only) return false;
    collect_deletion(store);
    uint64_t number = first_listed(history);
    if (history->undeleted >= history->first && history->first == number) {
        if (history->volumes.count == 0 || !pin_lets_oldest_go(store)) return false;
        if (is_being_written(store, number)) store->disk->wait(store->disk, &store->sweep.job);
        history_drop_below(history, number + 1);
        store_notice(store, "the disk is nearly full, so history now begins at commit %" PRIu64,
                     history_floor(store));
    } else if (history->undeleted >= history->first) {
        if (history_held_commit(store)) return false;
        history_drop_below(history, number);
    }
    return history_delete_now(store) == 0;
}

bool history_leave_room(Store *store) {
    uint64_t wanted = log_usual_room_bytes(&store->log);
    while (store->disk->room(store->disk) < wanted)
        if (!history_give_way(store)) return false;
    return true;
}

/* ---- The limits ---- */

static uint64_t limit_ns(const Store *store) {
    return MIN(store->history.limit_seconds, UINT64_MAX / 2 / NS_PER_SECOND) * NS_PER_SECOND;
}

static bool is_beyond_limits(const Store *store) {
    const History *history = &store->history;
    uint64_t ended_ns = history->volumes.items[0].end.age_ns;
    return !has_limits(store) || history->bytes > history->limit_bytes ||
           (ended_ns && history->age_ns >= ended_ns + limit_ns(store));
}

static bool waits_for_reader(const Store *store) {
    const History *history = &store->history;
    return history->bytes - history->bytes / HISTORY_VOLUME_SHARE <= history->limit_bytes &&
           history_is_read(store, first_listed(history));
}

static bool may_trim(Store *store) {
    History *history = &store->history;
    uint64_t damaged = history->damaged;
    if (damaged < history->first || !history_is_on(store)) return !history->forgetting;
    if (!history->has_told_damage)
        store_notice(store, "%s/%s is damaged or missing, so no history is deleted for its age or size; %s",
                     store->disk->path, volume_name(damaged).text,
                     store_has_peers(store) ? "this node takes a copy from one with sound history"
                                            : "put back a good copy and restart, or run `slotdb forget`");
    history->has_told_damage = true;
    return false;
}

void history_maintain(Store *store) {
    History *history = &store->history;
    if (!store->is_active) return;
    if (may_trim(store)) {
        history_drop_below(history, first_listed(history));
        while (history->volumes.count > 0 && is_beyond_limits(store) && pin_lets_oldest_go(store) &&
               !is_being_written(store, first_listed(history)) && !waits_for_reader(store))
            history_drop_below(history, first_listed(history) + 1);
    }
    delete_soon(store);
}

/* A volume goes only when all of it is too old. So none spans more than a share of the limit, and no commit
 * waits longer than that for its sweep. */
void history_tick(Store *store, uint64_t age_ns) {
    History *history = &store->history;
    uint64_t share_ns = limit_ns(store) / HISTORY_VOLUME_SHARE;
    history->age_ns = age_ns;
    if (history->job != &history->deletion || job_is_done(history->job)) history->deleting_to = 0;
    /* An offline tool does not know the age, and a damaged clock starts it again. */
    for (size_t i = 0; i < history->volumes.count; i++) {
        uint64_t *ended_ns = &history->volumes.items[i].end.age_ns;
        if (*ended_ns == 0 || *ended_ns > age_ns) *ended_ns = age_ns;
    }
    if (!history->began_ns || history->began_ns > age_ns) history->began_ns = age_ns;
    if (age_ns - history->began_ns >= share_ns && has_limits(store))
        history->closed_number = history->last_number;
    if (store->unswept_bytes == 0 || !history->unswept_since_ns) history->unswept_since_ns = age_ns;
    if (has_limits(store) && age_ns > history->unswept_since_ns + share_ns) (void)store_sweep_request(store);
}

HistoryStats history_stats(const Store *store) {
    const History *history = &store->history;
    uint64_t oldest = history_floor(store);
    uint64_t time_us = store->state.history.time_us ? store->state.history.time_us : history->first_time_us;
    if (history->volumes.count) time_us = history->volumes.items[0].header.reach_us;
    return (HistoryStats){.oldest = oldest,
                          .oldest_time_us = history_is_on(store) ? time_us : history->time_us,
                          .last_time_us = history->time_us,
                          .bytes = history->bytes + history->cut_off_bytes,
                          .limit_bytes = has_limits(store) ? history->limit_bytes : 0,
                          .files = history->last_number + 1 - history->first,
                          .is_damaged = history->damaged >= history->first};
}

uint64_t history_damaged_file(const Store *store) {
    uint64_t damaged = store->history.damaged;
    return damaged >= store->history.first ? damaged : 0;
}

void history_note_damage(Store *store, uint64_t file) {
    for (uint64_t known = store->history.damaged; known < file;)
        if (atomic_compare_exchange_weak(&store->history.damaged, &known, file)) break;
}

/* ---- Opening ---- */

static int read_volume(History *history, VolumeReader *reader, uint64_t number, VolumeInfo *volume) {
    int code = volume_read_header(reader, number, &volume->end, &volume->header);
    if (code || number != history->last_number) return code;
    /* More is appended only to a file that really ends as the state says. */
    BlockEntries entries = {0};
    code = volume_read_part(reader, number, &volume->end, &history->append.head, &entries);
    array_deinit(&entries);
    history->append.head.previous = volume->end;
    history->append.header = volume->header;
    if (!code && volume->header.own_end.size == 0) history->closed_number = number - 1;
    return code;
}

/* Follows the links back from the state. */
static int read_chain(Store *store, uint64_t lowest) {
    History *history = &store->history;
    VolumeReader reader = {.disk = store->disk, .identity = store->state.identity};
    VolumeEnd end = history->last_end;
    int code = 0;
    uint64_t number = history->last_number;
    for (; number >= lowest && end.size > 0; number--) {
        VolumeInfo volume;
        code = -1;
        for (int i = 0; i < OPEN_TRIES && code; i++) {
            volume.end = end;
            code = read_volume(history, &reader, number, &volume);
        }
        if (!code && !array_append(&history->volumes, volume)) code = ENOMEM;
        if (code) break;
        history->bytes += volume_file_bytes(&volume.end);
        end = volume.header.previous;
    }
    volume_reader_deinit(&reader);
    history->first = code ? lowest : number + 1;
    history->cut_off_code = code;
    if (code) history->damaged = number;
    Error cause;
    if (code && code != EBADMSG && code != ENOENT &&
        disk_error(store->disk, code, "read", volume_name(number).text, &cause))
        store_notice(store, "%s; the history up to that file is out of reach until the next start",
                     cause.message);
    for (size_t low = 0, high = history->volumes.count; low + 1 < high; low++, high--) {
        VolumeInfo volume = history->volumes.items[low];
        history->volumes.items[low] = history->volumes.items[high - 1];
        history->volumes.items[high - 1] = volume;
    }
    return code == ENOMEM ? code : 0;
}

static uint64_t file_bytes(Disk *disk, uint64_t number) {
    int file;
    uint64_t size;
    if (disk->open(disk, volume_name(number).text, FILE_READ, &file, &size)) return 0;
    disk->close(disk, file);
    return size;
}

/* What no link reaches is left over from a crash, or from the database that this one replaced. */
static void sort_out_files(Store *store, const VolumeNumbers *listing) {
    History *history = &store->history;
    Disk *disk = store->disk;
    history->undeleted = history->first;
    for (size_t i = 0; i < listing->numbers.count; i++) {
        uint64_t number = listing->numbers.items[i];
        if (number < history->first)
            history->undeleted = MIN(history->undeleted, number);
        else if (number < first_listed(history))
            history->cut_off_bytes += file_bytes(disk, number);
        else if (number > history->last_number && !store->options.read_only)
            (void)disk->remove(disk, volume_name(number).text);
    }
    if (!store->options.read_only) (void)disk->remove(disk, VOLUME_NEW_NAME);
}

static void read_pin(Store *store) {
    History *history = &store->history;
    Error error;
    Status status = ERR_STORAGE;
    for (int i = 0; i < OPEN_TRIES && status; i++) status = history_pinned(store, &history->pin, &error);
    if (status) history->pin = MAX(oldest_on_disk(store), 1); /* it may have been any commit */
}

/* The state remembers the limits, so that a tool does not cut history down to the default ones. */
static void settle_limits(Store *store) {
    History *history = &store->history;
    Disk *disk = store->disk;
    HistoryLimits *limits = &store->state.history.limits;
    if (!store->options.history_as_before || !limits->are_known)
        *limits = (HistoryLimits){true, store->options.history_seconds, store->options.history_bytes};
    history->limit_seconds = limits->seconds;
    history->limit_bytes = limits->bytes;
    if (limits->bytes == HISTORY_BYTES_DEFAULT)
        history->limit_bytes =
            MIN(DEFAULT_LIMIT_BYTES, disk->size ? disk->size(disk) / DISK_SHARE : UINT64_MAX);
}

Status history_open(Store *store, Error *error) {
    History *history = &store->history;
    Disk *disk = store->disk;
    const HistoryMark *mark = &store->state.history;
    settle_limits(store);
    history->closed_number = history->last_number = mark->number;
    history->last_end = mark->end;
    history->time_us = mark->time_us;
    history->forgotten = store->state.forgotten;
    history->first_time_us = 0;
    history->tail.open = (TailSpan){.before = store->state.checkpoint, .position = store->state.position};
    VolumeNumbers listing;
    int code = volumes_list(disk, &listing);
    uint64_t lowest = mark->number + 1;
    for (size_t i = 0; i < listing.numbers.count; i++)
        if (listing.numbers.items[i] >= mark->first) lowest = MIN(lowest, listing.numbers.items[i]);
    if (!code) code = read_chain(store, lowest);
    if (!code) sort_out_files(store, &listing);
    array_deinit(&listing.numbers);
    if (code) return code == ENOMEM ? store_out_of_memory(error) : disk_error(disk, code, "list", "", error);
    read_pin(store);
    return STATUS_OK;
}

void history_close(Store *store) {
    History *history = &store->history;
    forget_cancel(store);
    collect_deletion(store);
    array_deinit(&history->volumes);
    id_set_deinit(&history->append.imaged);
    tail_spans_release(&history->tail.closed);
    history->append = (HistoryAppend){0};
    history->undeleted = history->deleting_to = history->deleted_to = 0;
    history->bytes = history->cut_off_bytes = history->pin = history->pin_commit = 0;
    history->has_told_damage = false;
    history->damaged = history->unkept = 0;
}
