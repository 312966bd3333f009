#include "server/engine/tools/full_scan.h"

#include "core/base/reserve.h"
#include "core/heap/undo.h"
#include "core/record/record.h"
#include "core/types/time_zone.h"
#include "server/engine/engine.h"
#include "server/engine/garbage/tombstones.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CACHE_BYTES = 16 << 20, OUT_BUFFER_BYTES = 1 << 18, OUT_DESCRIPTOR = 3 };

/* ---- The process ---- */

static _Noreturn void run_child(FullScanMain *run, void *context, FullScanStatus *status, int out,
                                pid_t parent) {
    static const int signals[] = {SIGTERM, SIGINT, SIGPIPE, SIGSEGV, SIGABRT};
    static char buffer[OUT_BUFFER_BYTES];
    for (size_t i = 0; i < COUNT_OF(signals); i++) (void)signal(signals[i], SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* An inherited socket would stay open for its peer, and the directory would stay locked. */
    if (getppid() != parent || dup2(out, OUT_DESCRIPTOR) < 0) _exit(EXIT_FAILURE);
    closefrom(OUT_DESCRIPTOR + 1);
    FILE *stream = fdopen(OUT_DESCRIPTOR, "w");
    if (!stream || setvbuf(stream, buffer, _IOFBF, sizeof buffer)) _exit(EXIT_FAILURE);
    Error error;
    Status outcome = run(context, status, stream, &error);
    if ((fflush(stream) || ferror(stream)) && !outcome)
        outcome = error_set(&error, ERR_STORAGE, "cannot write the result: %s", strerror(errno));
    if (outcome) status->outcome = error;
    _exit(EXIT_SUCCESS);
}

Status full_scan_spawn(FullScanProcess *process, FullScanMain *run, void *context, int out, Error *error) {
    FullScanStatus *status =
        mmap(NULL, sizeof *status, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (status == MAP_FAILED) return store_out_of_memory(error);
    time_zones_lock();
    pid_t parent = getpid(), pid = fork();
    time_zones_unlock();
    if (pid == 0) {
        reserve_set_size(0); /* the child's share of a limit on memory; a release would count as a refusal */
        run_child(run, context, status, out, parent);
    }
    if (pid < 0) {
        error_set(error, ERR_LIMIT, "cannot start a process: %s", strerror(errno));
        munmap(status, sizeof *status);
        return ERR_LIMIT;
    }
    *process = (FullScanProcess){pid, status};
    return STATUS_OK;
}

Status full_scan_reap(FullScanProcess *process, bool stop, Error *error) {
    if (stop) kill(process->pid, SIGKILL);
    int ending = -1;
    (void)TEMP_FAILURE_RETRY(waitpid(process->pid, &ending, 0));
    int cause = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
    *error = process->status->outcome;
    if (cause == SIGSEGV || cause == SIGBUS || cause == SIGABRT || cause == SIGFPE)
        error_set_damage(error,
                         "data.mdb has a damaged page, met after object %" PRIu64 " (%s); restore a backup",
                         atomic_load(&process->status->at), strsignal(cause));
    else if (ending != 0)
        error_set(error, ERR_LIMIT, "the process that read the database ended early: %s",
                  cause ? strsignal(cause) : "it failed");
    munmap(process->status, sizeof *process->status);
    *process = (FullScanProcess){0};
    return error->status;
}

/* ---- Ids that damage hides ---- */

static Status find_lost(FullScan *scan, Error *error) {
    IdSpan span = {0};
    do {
        if (snapshot_next_span(scan->snapshot, span.last, &span, error)) return error->status;
        if (span.first == span.last) continue;
        IdSpan *previous = scan->lost.count ? &scan->lost.items[scan->lost.count - 1] : NULL;
        if (previous && previous->last + 1 == span.first)
            previous->last = span.last;
        else if (!array_append(&scan->lost, span))
            return store_out_of_memory(error);
    } while (span.last);
    return STATUS_OK;
}

const IdSpan *full_scan_lost_with(const FullScan *scan, Oid oid) {
    size_t low = 0;
    for (size_t high = scan->lost.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (scan->lost.items[middle].last < oid)
            low = middle + 1;
        else
            high = middle;
    }
    return low < scan->lost.count && scan->lost.items[low].first <= oid ? &scan->lost.items[low] : NULL;
}

/* ---- The VM ---- */

static Status get(FullScan *scan, Oid oid, StoredEntity *entity, Error *error) {
    if (full_scan_lost_with(scan, oid))
        return error_set(error, ERR_NOT_FOUND, "object %" PRIu64 " is in a damaged page", oid);
    if (!id_set_has(&scan->tombstones, oid)) return snapshot_get(scan->snapshot, oid, entity, error);
    return error_set(error, ERR_NOT_FOUND, "there is no object %" PRIu64 "; it was freed", oid);
}

/* A damaged built-in reads as unchanged, so that the others can be loaded. */
static Status find_record(RecordSource *source, Oid oid, StoredEntity *entity, Error *error) {
    static const char empty_object[] = {'\x93', TAG_OBJECT, '\x80', '\x90'};
    FullScan *scan = OWNER_OF(source, FullScan, source);
    Status status = get(scan, oid, entity, error);
    if (status && status != ERR_NOT_FOUND && oid < FIRST_USER_OID) scan->failure = *error;
    if (status && oid < FIRST_USER_OID) return ERR_NOT_FOUND;
    if (!scan->has_stand_ins || (status != ERR_STORAGE && status != ERR_NOT_FOUND)) return status;
    *entity = (StoredEntity){.record = {empty_object, sizeof empty_object}};
    return STATUS_OK;
}

Status tool_engine_open(RecordSource *source, Oid next_oid, Engine **out, Error *error) {
    VmOptions options = VM_DEFAULT_OPTIONS;
    options.budget_ms = INT32_MAX;
    options.cache_bytes = CACHE_BYTES;
    options.stack_bytes = CACHE_BYTES / 8; /* its addresses count against a limit on memory */
    options.memory_bytes = (size_t)2 * COMMIT_SIZE_MAX;
    return engine_open_reader(source, next_oid, &options, out, error);
}

static int write_out(void *out, const char *data, size_t size) {
    return fwrite_unlocked(data, 1, size, out) == size ? 0 : -1;
}

Status full_scan_open(FullScan *scan, Snapshot *snapshot, FullScanStatus *status, FILE *out,
                      bool passes_damage, Error *error) {
    *scan = (FullScan){.snapshot = snapshot, .out = out, .packer = {out, write_out}, .status = status};
    TombstoneReader reader = {.ids = &scan->tombstones};
    if (snapshot_load(snapshot, &scan->info, error)) return error->status;
    /* Without its tombstone, garbage is merely kept. */
    if (snapshot_system_scan(snapshot, bytes_of(TOMBSTONE_PREFIX), bytes_of(""), tombstones_read, &reader,
                             error) &&
        !passes_damage)
        return error->status;
    if (reader.error.status) return store_out_of_memory(error);
    status->next_oid = scan->info.next_oid;
    if (passes_damage && find_lost(scan, error)) return error->status;
    scan->source.find = find_record;
    if (tool_engine_open(&scan->source, scan->info.next_oid, &scan->engine, error)) return error->status;
    scan->vm = scan->engine->vm;
    engine_begin(scan->engine);
    return STATUS_OK;
}

void full_scan_close(FullScan *scan) {
    if (scan->engine) engine_rollback(scan->engine);
    engine_close(scan->engine);
    id_set_deinit(&scan->tombstones);
    array_deinit(&scan->lost);
    byte_buffer_deinit(&scan->merged);
}

void full_scan_safepoint(FullScan *scan) {
    if (!collector_is_due(scan->vm) && !vm_faulted(scan->vm)) return;
    engine_rollback(scan->engine);
    engine_begin(scan->engine);
}

Status full_scan_next(FullScan *scan, Oid *oid, Error *error) {
    full_scan_safepoint(scan);
    snapshot_let_go(scan->snapshot);
    do {
        Oid after = *oid;
        Status status = snapshot_next(scan->snapshot, oid, error);
        if (status && (*oid == after || !full_scan_lost_with(scan, *oid))) return status;
    } while (id_set_has(&scan->tombstones, *oid) || full_scan_lost_with(scan, *oid));
    if (*oid) atomic_store_explicit(&scan->status->at, *oid, memory_order_relaxed);
    return STATUS_OK;
}

Status full_scan_confirm_count(const FullScan *scan, uint64_t objects, Error *error) {
    if (objects + scan->tombstones.count >= scan->info.entities) return STATUS_OK;
    return error_set(error, ERR_STORAGE,
                     "only %" PRIu64 " of the %" PRIu64 " stored objects were found; run `slotdb check`",
                     objects, scan->info.entities);
}

Entity *full_scan_load(FullScan *scan, Oid oid, Error *error) {
    Entity *entity = resident_find(scan->vm, oid);
    return entity ? entity : record_load(scan->vm, oid, error);
}

Status full_scan_record(FullScan *scan, Oid oid, Bytes *record, Error *error) {
    StoredEntity stored;
    if (get(scan, oid, &stored, error)) return error->status;
    *record = stored.record;
    Bytes change;
    if (!stored_entity_next_change(&stored, &change)) return STATUS_OK;
    const Entity *entity = full_scan_load(scan, oid, error);
    if (!entity) return error->status;
    byte_buffer_clear(&scan->merged);
    msgpack_packer packer = byte_buffer_packer(&scan->merged);
    record_encode(scan->vm, entity, &packer);
    *record = byte_buffer_bytes(&scan->merged);
    return scan->merged.failed ? store_out_of_memory(error) : STATUS_OK;
}

Status full_scan_unpack(FullScan *scan, Oid oid, msgpack_zone *zone, msgpack_object_array *record,
                        Error *error) {
    Bytes bytes = {0};
    if (full_scan_record(scan, oid, &bytes, error)) return error->status;
    if (record_kind(bytes) <= TAG_LAST_OBJECT || bytes.data == scan->merged.data) {
        char *copy = msgpack_zone_malloc(zone, bytes.size + 1);
        if (!copy) return store_out_of_memory(error);
        if (bytes.size > 0) bytes.data = memcpy(copy, bytes.data, bytes.size);
    }
    msgpack_object whole;
    if (msgpack_unpack(bytes.data, bytes.size, NULL, zone, &whole) != MSGPACK_UNPACK_SUCCESS ||
        whole.type != MSGPACK_OBJECT_ARRAY || whole.via.array.size < 2 ||
        whole.via.array.ptr[RECORD_KIND].type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
        whole.via.array.ptr[RECORD_KIND].via.u64 > TAG_LAST_ENTITY)
        return error_set(error, ERR_STORAGE, "the record of object %" PRIu64 " is damaged", oid);
    *record = whole.via.array;
    return STATUS_OK;
}

const char *full_scan_type_name(Vm *vm, Entity *entity) {
    switch (entity->cell.tag) {
    case TAG_LIST_PART: return "List";
    case TAG_MAP_PART: return "Map";
    case TAG_BOX: return "Sequence";
    case TAG_CLASS:
    case TAG_LAYOUT:
    case TAG_TUPLE: return "Class";
    case TAG_FORWARDER: return "Forwarder";
    case TAG_LOCALS: return "Locals";
    default: return value_type_name(vm, cell_value(entity));
    }
}

const char *full_scan_type_of(FullScan *scan, Oid oid) {
    Error error;
    Entity *entity = full_scan_load(scan, oid, &error);
    return entity ? full_scan_type_name(scan->vm, entity) : "(damaged)";
}

void full_scan_pack_text(FullScan *scan, const char *text) {
    msgpack_pack_str_with_body(&scan->packer, text, strlen(text));
}
