/* Making a reader, and finding its volumes' blocks. */
#include "store/history/reader.h"

#include "store/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

/* ---- On the store's thread ---- */

/* LMDB may be one slice ahead of the store's list of volumes, or behind it. The reader goes by LMDB. */
static bool list_volumes(HistoryReader *reader) {
    const History *history = &reader->store->history;
    const TableState *state = &reader->view.table.state;
    const HistoryMark *mark = &state->history;
    if (!array_reserve(&reader->volumes, history->volumes.count + 2)) return false;
    Volume *volumes = reader->volumes.items;
    size_t count = 0;
    for (size_t i = 0; i < history->volumes.count; i++) {
        VolumeInfo info = history->volumes.items[i];
        if (info.header.number == mark->number && info.header.own_end.size == 0) info.end = mark->end;
        if (info.header.number >= mark->first && info.header.number <= mark->number)
            volumes[count++] = (Volume){.info = info};
    }
    uint64_t first_listed = history->last_number + 1 - history->volumes.count;
    if (history->first < first_listed) reader->cut_off_by = first_listed - 1;
    reader->cut_off_code = history->cut_off_code;
    reader->lacks_last_header = mark->number > history->last_number;
    /* That volume began with the state that the store still knows. */
    VolumeHeader begun = {.number = mark->number, .oldest = reader->store->state.newest};
    if (reader->lacks_last_header) volumes[count++] = (Volume){.info = {begun, mark->end}};
    VolumeHeader tail = {
        .base = state->checkpoint, .oldest = state->newest, .time_us = mark->time_us, .id_limit = UINT64_MAX};
    volumes[count++] = (Volume){.info.header = tail, .last = reader->newest};
    reader->volumes.count = count;
    return true;
}

Status history_reader_new(Store *store, HistoryReader **out, Error *error) {
    if (store_is_broken(store)) return error_set(error, ERR_STORAGE, "%s", store->broken.message);
    HistoryReader *reader = malloc(sizeof *reader);
    if (!reader) return store_out_of_memory(error);
    *reader = (HistoryReader){
        .store = store,
        .view.table = {.nodes.disk = store->disk, .least_generation = store->state.generation},
        .files = {.disk = store->disk, .identity = store->state.identity},
        .newest = store->log.durable,
        .rewrites = store->history.rewrites,
        .lowest_needed = UINT64_MAX,
        /* Room for the commits that one state needs: a volume's, and some sweeps'. */
        .cache_limit_bytes = 2 * store->options.history_volume_bytes + 4 * store->options.sweep_bytes};
    link_init(&reader->link);
    link_init(&reader->cache);
    link_append(&store->history.readers, &reader->link);
    Status status = table_begin_read(&reader->view.table, error);
    if (!status && reader->view.table.state.newest > reader->newest)
        status = table_state_error(store->disk, EBADMSG, error);
    if (!status && (!tail_share(&store->history.tail, &reader->spans) || !list_volumes(reader)))
        status = store_out_of_memory(error);
    if (status) {
        history_reader_free(reader);
        return status;
    }
    reader->oldest = history_is_on(store) ? reader->volumes.items[0].info.header.oldest : reader->newest;
    *out = reader;
    return STATUS_OK;
}

static void close_volume(Volume *volume) {
    array_deinit(&volume->parts);
    array_deinit(&volume->holes);
    for (size_t kind = 0; kind < BLOCK_KINDS; kind++) array_deinit(&volume->blocks[kind]);
}

void history_reader_free(HistoryReader *reader) {
    if (!reader) return;
    link_remove(&reader->link);
    overlay_deinit(&reader->present);
    blocks_evict_all(reader);
    for (size_t i = 0; i < reader->volumes.count; i++) close_volume(&reader->volumes.items[i]);
    array_deinit(&reader->volumes);
    array_deinit(&reader->tail_ids);
    array_deinit(&reader->found);
    tail_spans_release(&reader->spans);
    volume_reader_deinit(&reader->files);
    view_deinit(&reader->view);
    free(reader);
}

const TableReader *history_oldest_table(const Store *store) {
    const Link *readers = &store->history.readers;
    return link_is_alone(readers) ? NULL : &OWNER_OF(readers->next, HistoryReader, link)->view.table;
}

void history_reader_drop_log(HistoryReader *reader) {
    reader->needs_no_log = true;
}

uint64_t history_lowest_segment(const Store *store, uint64_t segment) {
    FOR_EACH_LINK(link, &store->history.readers) {
        const HistoryReader *reader = OWNER_OF(link, HistoryReader, link);
        if (!reader->needs_no_log) segment = MIN(segment, reader->view.table.state.position.segment);
    }
    return segment;
}

bool history_is_read(const Store *store, uint64_t number) {
    FOR_EACH_LINK(link, &store->history.readers) {
        if (OWNER_OF(link, HistoryReader, link)->lowest_needed <= number) return true;
    }
    return false;
}

/* ---- On the reader's thread ---- */

uint64_t history_oldest(const HistoryReader *reader) {
    return reader->oldest;
}

uint64_t history_newest(const HistoryReader *reader) {
    return reader->newest;
}

static bool is_damage(int code) {
    return code == EBADMSG || code == ENOENT;
}

/* The first commit that can be read without this volume and the older ones. */
static uint64_t oldest_without(const HistoryReader *reader, uint64_t volume) {
    size_t index = 0;
    while (index < reader_tail(reader) && reader->volumes.items[index].info.header.number <= volume) index++;
    return reader->volumes.items[index].info.header.oldest;
}

static Status describe_failure(const HistoryReader *reader, uint64_t volume, int code, Error *error) {
    if (!is_damage(code))
        return disk_error(reader->files.disk, code, "read", volume_name(volume).text, error);
    return error_set(
        error, ERR_STORAGE,
        "the history file %s/%s is %s, so that part of the past cannot be read; the present is not "
        "affected. %s run `slotdb forget --before %" PRIu64 "`",
        reader->files.disk->path, volume_name(volume).text, code == ENOENT ? "missing" : "damaged",
        reader->files.disk->has_peers ? "This node mends it from another; only if every node has the damage,"
                                      : "Put back a good copy, or",
        oldest_without(reader, volume));
}

Status reader_failure(HistoryReader *reader, uint64_t volume, int code, Error *error) {
    History *history = &reader->store->history;
    if (code == ENOMEM) return store_out_of_memory(error);
    if (volume < history->first)
        return error_set(error, ERR_GAP, "that part of history was given up while it was being read");
    if (history->rewrites != reader->rewrites)
        return error_set(error, ERR_CONFLICT, "`forget` changed history while it was being read; ask again");
    if (is_damage(code)) history_note_damage(reader->store, volume);
    return describe_failure(reader, volume, code, error);
}

Status reader_prepare(HistoryReader *reader, Error *error) {
    Volume *volumes = reader->volumes.items;
    if (reader->lacks_last_header) {
        VolumeInfo *info = &volumes[reader_tail(reader) - 1].info, read = *info;
        int code = volume_read_header(&reader->files, info->header.number, &read.end, &read.header);
        if (code) return reader_failure(reader, info->header.number, code, error);
        *info = read;
        reader->oldest = MAX(reader->oldest, volumes[0].info.header.oldest);
        reader->lacks_last_header = false;
    }
    if (reader->is_prepared) return STATUS_OK;
    for (size_t i = 0; i < reader_tail(reader); i++) volumes[i].last = volumes[i + 1].info.header.base.commit;
    reader->is_prepared = true;
    return STATUS_OK;
}

Status reader_check_range(const HistoryReader *reader, uint64_t commit, Error *error) {
    if (commit > reader->newest)
        return error_set(error, ERR_GAP, "there is no commit %" PRIu64 "; the last is %" PRIu64, commit,
                         reader->newest);
    if (commit < reader->oldest)
        return error_set(error, ERR_GAP,
                         "commit %" PRIu64 " is not kept: history begins at commit %" PRIu64 " (%s)", commit,
                         reader->oldest,
                         reader->cut_off_by ? "an older file is damaged or missing; run `slotdb check`"
                                            : "see --history-days and --history-size");
    return STATUS_OK;
}

Status reader_admit(HistoryReader *reader, uint64_t commit, Error *error) {
    return reader_prepare(reader, error) ? error->status : reader_check_range(reader, commit, error);
}

size_t reader_anchor(const HistoryReader *reader, uint64_t commit) {
    size_t index = reader_tail(reader);
    while (index > 0 && reader->volumes.items[index].info.header.oldest > commit) index--;
    return index;
}

size_t reader_volume_of(const HistoryReader *reader, uint64_t commit) {
    size_t index = reader_tail(reader);
    while (index > 0 && reader->volumes.items[index].info.header.base.commit >= commit) index--;
    return index;
}

/* ---- Opening a volume ---- */

static int open_tail(HistoryReader *reader, Volume *tail) {
    const TableState *state = &reader->view.table.state;
    for (size_t i = 0; i < reader->spans.count; i++) {
        const TailSpan *span = reader->spans.items[i];
        CommitTotals before =
            span->before.commit < state->checkpoint.commit ? state->checkpoint : span->before;
        uint64_t last = i + 1 < reader->spans.count ? reader->spans.items[i + 1]->before.commit : UINT64_MAX;
        Block block = {.entry = {.kind = BLOCK_COMMITS,
                                 .first = before.commit + 1,
                                 .last = MIN(last, reader->newest),
                                 .entities = before.entities},
                       .span = span,
                       .position =
                           log_is_before(span->position, state->position) ? state->position : span->position};
        if (block.entry.first <= block.entry.last && !array_append(&tail->blocks[BLOCK_COMMITS], block))
            return ENOMEM;
    }
    return 0;
}

static int add_part(Volume *volume, const BlockEntry *entries, size_t count) {
    Part part = {0};
    for (size_t kind = 0; kind < BLOCK_KINDS; kind++) part.from[kind] = volume->blocks[kind].count;
    for (const BlockEntry *entry = entries; entry < entries + count; entry++) {
        Block block = {.entry = *entry, .volume = volume->info.header.number};
        if (!array_append(&volume->blocks[entry->kind], block)) return ENOMEM;
        part.count[entry->kind]++;
    }
    return array_append(&volume->parts, part) ? 0 : ENOMEM;
}

/* The links lead from the last part to the first, and from there to the header. */
static int read_parts(HistoryReader *reader, Volume *volume) {
    const VolumeHeader *header = &volume->info.header;
    BlockEntries entries = {0};
    ARRAY_OF(size_t) starts = {0};
    PartHead head = {.previous = volume->info.end};
    int code = 0;
    while (!code && head.previous.size > 0) {
        VolumeEnd end = head.previous;
        code = array_append(&starts, entries.count)
                   ? volume_read_part(&reader->files, header->number, &end, &head, &entries)
                   : ENOMEM;
    }
    if (!code && head.previous.checksum != volume_header_checksum(&reader->files.identity, header))
        code = EBADMSG;
    for (size_t i = starts.count, end = entries.count; !code && i-- > 0; end = starts.items[i])
        if (end > starts.items[i])
            code = add_part(volume, entries.items + starts.items[i], end - starts.items[i]);
    array_deinit(&starts);
    array_deinit(&entries);
    return code;
}

/* The blocks of commits must cover the volume's commits exactly. */
static int settle_blocks(Volume *volume) {
    uint64_t last = volume->info.header.base.commit;
    for (size_t kind = 0; kind < BLOCK_KINDS; kind++) {
        for (size_t i = 0; i < volume->blocks[kind].count; i++) {
            Block *block = &volume->blocks[kind].items[i];
            link_init(&block->cached);
            if (kind != BLOCK_COMMITS) continue;
            if (block->entry.first != last + 1 || block->entry.last <= last) return EBADMSG;
            if (!block->span && block->entry.size == 0 && !array_append(&volume->holes, block)) return ENOMEM;
            last = block->entry.last;
        }
    }
    return last == volume->last ? 0 : EBADMSG;
}

Status reader_open_volume(HistoryReader *reader, Volume *volume, Error *error) {
    if (LIKELY(volume->is_open)) return STATUS_OK;
    uint64_t number = volume->info.header.number;
    int code = number ? read_parts(reader, volume) : open_tail(reader, volume);
    if (!code) code = settle_blocks(volume);
    volume->is_open = !code;
    if (!code) return STATUS_OK;
    close_volume(volume);
    if (number || code == ENOMEM) return reader_failure(reader, number, code, error);
    return table_state_error(reader->files.disk, code, error);
}

/* ---- Checking ---- */

static Status check_volume(HistoryReader *reader, Volume *volume, Error *error) {
    VolumeInfo stored = volume->info;
    uint64_t number = stored.header.number;
    if (stored.header.own_end.size) stored.end.checksum = stored.header.replaced;
    int code = volume_read_header(&reader->files, number, &stored.end, &stored.header);
    if (code) return reader_failure(reader, number, code, error);
    if (reader_open_volume(reader, volume, error)) return error->status;
    for (size_t kind = 0; kind < BLOCK_KINDS; kind++) {
        for (size_t i = 0; i < volume->blocks[kind].count; i++) {
            if (block_use(reader, &volume->blocks[kind].items[i], true, error)) return error->status;
            block_release(reader, &volume->blocks[kind].items[i]);
            blocks_evict_all(reader);
        }
    }
    return STATUS_OK;
}

Status history_check(HistoryReader *reader, Error *error) {
    if (reader->cut_off_by) return describe_failure(reader, reader->cut_off_by, reader->cut_off_code, error);
    Status status = reader_prepare(reader, error);
    for (size_t i = 0; i < reader_tail(reader) && !status; i++) {
        status = check_volume(reader, &reader->volumes.items[i], error);
        if (status == ERR_GAP || status == ERR_CONFLICT) status = STATUS_OK;
    }
    return status == ERR_GAP ? STATUS_OK : status;
}
