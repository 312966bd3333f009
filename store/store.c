/* Committing, applying and reading. */
#include "core/base/tag.h"
#include "store/internal.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const Error out_of_memory = {.status = ERR_LIMIT, .message = "the server is out of memory"};

Status store_out_of_memory(Error *error) {
    *error = out_of_memory;
    return error->status;
}

bool store_lacked_memory(const Error *error) {
    return error->status == out_of_memory.status && strcmp(error->message, out_of_memory.message) == 0;
}

void store_notice(const Store *store, const char *format, ...) {
    if (!store->options.notice) return;
    char message[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    store->options.notice(store->options.context, message);
}

Status store_break(Store *store, Error *error) {
    error->status = ERR_UNKNOWN_OUTCOME;
    if (!store->broken.status) store->broken = *error;
    return ERR_UNKNOWN_OUTCOME;
}

Disk *store_disk(const Store *store) {
    return store->disk;
}

bool store_is_broken(const Store *store) {
    return store->broken.status != STATUS_OK;
}

bool store_is_frozen(const Store *store) {
    return store->disk->has_broken_page;
}

static Status check_unbroken(const Store *store, Error *error) {
    if (UNLIKELY(store_is_broken(store))) *error = store->broken;
    return store->broken.status;
}

void store_assert_invariants(const Store *store) {
    assert(store->state.checkpoint.commit <= store->state.newest);
    assert(store->state.newest <= store->log.durable); /* nothing is swept before it is logged */
    assert(store->log.durable <= store->log.logged);
    assert(store->log.durable <= store->run.commit);
    assert(store->log.logged <= store->run.commit || store_is_replicated(store));
}

void store_set_heap(Store *store, const StoreHeap *heap) {
    store->heap = *heap;
}

void store_set_proposer(Store *store, CommitProposer *propose, void *context) {
    store->propose = propose;
    store->propose_context = context;
}

bool store_is_being_read(const Store *store) {
    return store->snapshots || !link_is_alone(&store->history.readers);
}

TableRead *store_oldest_read(const Store *store) {
    const TableReader *snapshot = snapshots_oldest_table(store), *past = history_oldest_table(store);
    const TableReader *oldest =
        !past || (snapshot && snapshot->state.generation < past->state.generation) ? snapshot : past;
    return oldest ? oldest->nodes.table_read : NULL;
}

uint64_t store_lowest_segment(const Store *store, uint64_t segment) {
    return history_lowest_segment(store, snapshots_lowest_segment(store, segment));
}

/* ---- Into memory ---- */

void totals_add(CommitTotals *totals, const Commit *commit, const CommitEntry *entry) {
    totals->commit = commit->number;
    totals->next_oid = commit->next_oid;
    if (!entry || kind_is_piece(record_kind(entry->payload))) return;
    if (entry->kind == COMMIT_CREATE) totals->entities++;
    if (entry->kind == COMMIT_FREE && totals->entities > 0) totals->entities--;
}

static Status absorb_entry(Store *store, const Commit *commit, const CommitEntry *entry, Origin origin,
                           Error *error) {
    bool is_entity = entry->kind != COMMIT_NOTE && entry->kind != COMMIT_SYSTEM;
    bool heap_has_it = origin == ORIGIN_HEAP && is_entity && entry->kind != COMMIT_FREE;
    if (origin == ORIGIN_HEAP && entry->kind == COMMIT_CREATE) assert(entry->oid < commit->next_oid);
    totals_add(&store->run, commit, entry);
    store->entries++;
    if (UNLIKELY(origin != ORIGIN_HEAP)) space_note_logged(&store->space, entry);
    if (is_entity && id_set_add(&store->dirty, entry->oid, error)) return error->status;
    if (entry->oid) tail_note_id(&store->history.tail, entry->oid);
    if (entry->kind == COMMIT_SYSTEM) history_note_system(store, commit->number, entry);
    /* An entity that comes back under its old id must replace its free in the memtable. */
    if (heap_has_it && (entry->kind != COMMIT_CREATE || LIKELY(!view_is_freed(&store->view, entry->oid))))
        return STATUS_OK;
    /* The heap comes first: if it loads the entity to apply a change, it must not find that change filed. */
    bool tell_heap = origin == ORIGIN_LEADER || (origin == ORIGIN_HEAP && entry->kind == COMMIT_FREE);
    if (tell_heap && store->heap.apply && store->heap.apply(store->heap.context, entry, error))
        return error->status;
    if (entry->kind == COMMIT_NOTE) return STATUS_OK;
    return memtable_add(&store->view.memtables[MEMTABLE_ACTIVE], commit->number, entry, error);
}

Status store_absorb(Store *store, const Commit *commit, Origin origin, Error *error) {
    assert(commit->number == store->run.commit + 1);
    tail_note_commit(&store->history.tail, &store->run, log_next_position(&store->log));
    /* A follower files new entities first, as applying a change may load one that comes later in the record.
     */
    bool creates_first = origin == ORIGIN_LEADER;
    CommitEntry entry;
    for (Bytes rest = commit->entries; creates_first && commit_next_entry(&rest, &entry);)
        if (entry.kind == COMMIT_CREATE && absorb_entry(store, commit, &entry, origin, error))
            return error->status;
    Bytes rest = commit->entries;
    while (commit_next_entry(&rest, &entry)) {
        if (creates_first && entry.kind == COMMIT_CREATE) continue;
        if (absorb_entry(store, commit, &entry, origin, error)) return error->status;
    }
    CommitStamp stamp;
    store->history.time_us = commit_stamp(&(Commit){.entries = rest}, &stamp) ? stamp.time_us : 0;
    if (UNLIKELY(!store->history.first_time_us)) store->history.first_time_us = store->history.time_us;
    totals_add(&store->run, commit, NULL);
    store->unswept_bytes += commit->record.size;
    return STATUS_OK;
}

/* ---- Committing ---- */

static Status add_entry(Store *store, CommitEntryKind kind, uint64_t id, Bytes key, Bytes payload,
                        Error *error) {
    ByteBuffer *draft = &store->draft;
    size_t start = draft->size ? draft->size : COMMIT_HEADER_SIZE;
    size_t end = start + ENTRY_HEADER_SIZE + key.size + payload.size;
    if (UNLIKELY(end > COMMIT_SIZE_MAX))
        return error_set(error, ERR_LIMIT, "a transaction may log at most %d MiB; split it",
                         COMMIT_SIZE_MAX >> 20);
    if (!byte_buffer_reserve(draft, end - draft->size)) return store_out_of_memory(error);
    save_le64(draft->data + start, (uint64_t)kind << ENTRY_KIND_SHIFT | id);
    save_le32(draft->data + start + sizeof id, (uint32_t)(key.size + payload.size));
    draft->size = start + ENTRY_HEADER_SIZE;
    byte_buffer_put(draft, key);
    byte_buffer_put(draft, payload);
    if (kind != COMMIT_CHANGE && kind != COMMIT_NOTE && kind != COMMIT_STAMP)
        space_note_entry(&store->effect, kind, key, payload);
    return STATUS_OK;
}

Status store_add(Store *store, CommitEntryKind kind, Oid oid, Bytes payload, Error *error) {
    assert(kind != COMMIT_SYSTEM);
    assert(oid != 0 || kind == COMMIT_NOTE || kind == COMMIT_STAMP);
    assert(oid >> ENTRY_KIND_SHIFT == 0);
    return add_entry(store, kind, oid, (Bytes){0}, payload, error);
}

Status store_system_put(Store *store, Bytes key, Bytes value, Error *error) {
    if (key.size == 0 || key.size > STORE_SYSTEM_KEY_MAX)
        return error_set(error, ERR_LIMIT, "a system key has 1 to %d bytes, not %zu", STORE_SYSTEM_KEY_MAX,
                         key.size);
    return add_entry(store, COMMIT_SYSTEM, key.size, key, value, error);
}

void store_expect_changes(const Store *store, const Oid *ids, size_t count) {
    id_set_prefetch(&store->dirty, ids, count);
}

bool store_is_gathering(const Store *store) {
    return store->log.pending.size > 0 && store->log.write.state == WRITE_IDLE;
}

bool store_has_entries(const Store *store) {
    return store->draft.size > 0;
}

void store_abort(Store *store) {
    byte_buffer_recycle(&store->draft);
    store->effect = (CommitEffect){0};
}

Status store_check_writable(Store *store, Error *error) {
    if (check_unbroken(store, error)) return error->status;
    if (UNLIKELY(store->options.read_only))
        return error_set(error, ERR_DENIED, "%s is open for reading only", store->disk->path);
    if (UNLIKELY(!store->is_active) && store_activate(store, error)) return error->status;
    return UNLIKELY(store->sweep.failure.status) ? sweep_admit(store, error) : STATUS_OK;
}

Status store_reserve_log(Store *store, size_t bytes, Error *error) {
    /* A snapshot may have let go of its segments since the last store_work. */
    if (UNLIKELY(store->log.is_short)) store_maintain_log(store);
    Status status = log_reserve(&store->log, bytes, error);
    while (UNLIKELY(status == ERR_STORAGE) && store->log.is_short &&
           bytes <= store->disk->room(store->disk) + history_stats(store).bytes && history_give_way(store))
        status = log_reserve(&store->log, bytes, error);
    if (UNLIKELY(status == ERR_STORAGE) && store->log.is_short) return space_explain_full_log(store, error);
    return status == ERR_UNKNOWN_OUTCOME ? store_break(store, error) : status;
}

static void append(Store *store, const Commit *commit) {
    assert(commit->number == store->log.logged + 1);
    assert(commit->number <= store->run.commit);
    log_append(&store->log, commit->record);
    store->log_bytes += commit->record.size;
    store->commits++;
}

/* A commit of its own would make a node's database differ from its peers'. */
static Status refuse_plain_commit(const Store *store, Error *error) {
    return error_set(error, ERR_CONFLICT, "%s belongs to a cluster, so only its leader can write",
                     store->disk->path);
}

static Status commit_draft(Store *store, Oid next_oid, Error *error) {
    Bytes record = byte_buffer_bytes(&store->draft);
    Commit commit = {store->run.commit + 1, next_oid, record, bytes_after(record, COMMIT_HEADER_SIZE)};
    save_le32(store->draft.data, (uint32_t)record.size);
    save_le64(store->draft.data + 4, commit.number);
    save_le64(store->draft.data + 12, next_oid);
    if (UNLIKELY(store_is_replicated(store)) && !store->propose) return refuse_plain_commit(store, error);
    if (store_check_writable(store, error) || space_admit(store, error)) return error->status;
    if (store->propose ? store->propose(store->propose_context, &commit, error)
                       : store_reserve_log(store, commit.record.size, error))
        return error->status;
    /* Half a commit in memory cannot be undone, only forgotten. */
    if (store_absorb(store, &commit, ORIGIN_HEAP, error)) return store_break(store, error);
    if (!store->propose) append(store, &commit);
    space_count_commit(store);
    return STATUS_OK;
}

Status store_commit(Store *store, Oid next_oid, Error *error) {
    if (store->draft.size == 0) return STATUS_OK;
    Status status = commit_draft(store, next_oid, error);
    store_abort(store);
    return status;
}

Status store_apply(Store *store, Bytes record, Error *error) {
    Commit commit;
    if (commit_parse(&record, &commit, error) || check_unbroken(store, error)) return error->status;
    if (store_is_replicated(store)) return refuse_plain_commit(store, error);
    if (commit.number <= store->log.logged) return STATUS_OK;
    if (commit.number != store->log.logged + 1)
        return error_set(error, ERR_GAP, "commit %" PRIu64 " cannot follow commit %" PRIu64, commit.number,
                         store->log.logged);
    if (store_check_writable(store, error) || store_reserve_log(store, commit.record.size, error))
        return error->status;
    if (commit.number > store->run.commit && store_absorb(store, &commit, ORIGIN_LEADER, error))
        return store_break(store, error);
    append(store, &commit);
    return STATUS_OK;
}

static Status sync_log(Store *store, bool wait, Error *error) {
    if (check_unbroken(store, error)) return error->status;
    if (log_sync(&store->log, wait, error)) return store_break(store, error);
    store_assert_invariants(store);
    return STATUS_OK;
}

Status store_sync(Store *store, Error *error) {
    return sync_log(store, false, error);
}

Status store_sync_wait(Store *store, Error *error) {
    return sync_log(store, true, error);
}

/* ---- Reading ---- */

uint64_t store_run_commit(const Store *store) {
    return store->run.commit;
}

uint64_t store_durable_commit(const Store *store) {
    return store->log.durable;
}

Oid store_next_oid(const Store *store) {
    return store->run.next_oid;
}

Status store_load(Store *store, Oid oid, StoredEntity *out, Error *error) {
    store->loads++;
    return view_get(&store->view, oid, out, NULL, error);
}

size_t store_read_in_place(Store *store, const Oid *ids, size_t count, RawRecord *records) {
    count = table_read_in_place(&store->view.table, ids, count, records);
    for (size_t i = 0; i < count && (store->dirty.count > 0 || store->sweep.ids.count > 0); i++)
        if (id_set_has(&store->dirty, ids[i]) || id_set_has(&store->sweep.ids, ids[i]))
            records[i] = (RawRecord){0};
    return count;
}

uint64_t store_loads(const Store *store) {
    return store->loads;
}

void store_prefetch(Store *store, const Oid *ids, size_t count, Bytes *records) {
    _Static_assert((int)STORE_PREFETCH_MAX <= (int)TREE_PREFETCH_MAX, "the tree takes a whole batch");
    FileSpan ignored;
    store_refuse_uncached(store, &ignored);
    table_prefetch(&store->view.table, ids, count, records);
    store_refuse_uncached(store, NULL);
}

void store_refuse_uncached(Store *store, FileSpan *uncached) {
    store->view.table.nodes.uncached = uncached;
}

Status store_peek(Store *store, Oid oid, StoredEntity *out, Error *error) {
    return view_get(&store->view, oid, out, NULL, error);
}

bool store_is_damaged(Store *store, Oid oid) {
    StoredEntity entity;
    Error error;
    bool is_damaged = false;
    return view_get(&store->view, oid, &entity, &is_damaged, &error) && is_damaged;
}

bool store_may_become_readable(Store *store, Oid oid) {
    TableReader *table = &store->view.table;
    StoredEntity entity;
    Error error;
    bool is_damaged = false;
    if (table_begin_read(table, &error) || !view_get(&store->view, oid, &entity, &is_damaged, &error))
        return true;
    /* LMDB's own codes are negative, and for a read they all mean damage. */
    return !is_damaged && table->failure > 0 && table->failure != EBADMSG;
}

Status store_next_swept(Store *store, Oid after, Oid *out, Error *error) {
    enum { LISTED_SPAN_MAX = 1 << 20 };
    IdSpan span = {after, after};
    do {
        if (table_next(&store->view.table, span.last, &span, error)) return error->status;
    } while (span.last - span.first > LISTED_SPAN_MAX);
    *out = span.first;
    return STATUS_OK;
}

/* Until it is swept a free takes far more memory than log, so the log's size is too weak a limit. This one
 * still lets each sweep free as many as writers can make. */
bool store_has_many_frees(const Store *store) {
    enum { LEAST_LOG_BYTES_PER_CREATE = 32 };
    return store->view.memtables[MEMTABLE_ACTIVE].entities.count * LEAST_LOG_BYTES_PER_CREATE >
           store->options.sweep_bytes;
}

Status store_system_get(Store *store, Bytes key, Bytes *value, Error *error) {
    return view_system_get(&store->view, key, value, error);
}

Status store_system_scan(Store *store, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                         Error *error) {
    return view_system_scan(&store->view, prefix, after, visit, context, error);
}

Status store_system_scan_swept(Store *store, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                               Error *error) {
    return view_system_scan_swept(&store->view, prefix, after, visit, context, error);
}

void store_system_scan_unswept(const Store *store, Bytes prefix, uint64_t *from_commit, SystemVisitor *visit,
                               void *context) {
    view_system_scan_unswept(&store->view, prefix, from_commit, visit, context);
}

Status store_read_commits(Store *store, uint64_t after, CommitVisitor *visit, void *context, Error *error) {
    if (store_is_broken(store)) return error_set(error, ERR_STORAGE, "%s", store->broken.message);
    return log_read_commits(&store->log, after, visit, context, error);
}

uint64_t store_oldest_commit(const Store *store) {
    uint64_t logged = log_floor(&store->log), kept = history_floor(store);
    return logged < kept ? logged : kept;
}

StoreStats store_stats(const Store *store) {
    StoreStats stats = {
        .run = store->run.commit,
        .durable = store->log.durable,
        .checkpoint = store->state.checkpoint.commit,
        .feed_floor = log_floor(&store->log),
        .entities = store->run.entities,
        .dirty = store->dirty.count + store->sweep.remaining,
        .log_bytes = store->log_bytes,
        .log_file_bytes = log_file_bytes(&store->log),
        .commits = store->commits,
        .syncs = store->log.syncs,
        .sweeps = store->sweeps,
        .loads = store->loads,
        .replayed = store->replayed,
        .sweeping = store->sweep.state != SWEEP_IDLE,
        .syncs_off_loop = store->log.disk && log_syncs_off_loop(&store->log),
    };
    memcpy(stats.identity, store->state.identity.bytes, sizeof stats.identity);
    return stats;
}
