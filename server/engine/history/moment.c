#include "server/engine/history/moment.h"

#include "server/engine/engine.h"

/* Only an update runs Io here, and it has ended once before. */
enum { BUDGET_MS = 600000, STACK_BYTES = 4 << 20, MOMENTS_AT_ONCE = 4 };

static Status find_record(RecordSource *source, Oid oid, StoredEntity *entity, Error *error) {
    Snapshot *snapshot = OWNER_OF(source, Moment, source)->snapshot;
    snapshot_let_go(snapshot);
    return snapshot_get(snapshot, oid, entity, error);
}

Status moment_open(Moment *moment, HistoryReader *reader, uint64_t commit, const Engine *model,
                   Error *error) {
    *moment = (Moment){.source = {.find = find_record}};
    SnapshotInfo info;
    VmOptions options = model->options.vm;
    options.budget_ms = BUDGET_MS;
    options.cache_bytes /= MOMENTS_AT_ONCE;
    if (!options.stack_bytes || options.stack_bytes > STACK_BYTES) options.stack_bytes = STACK_BYTES;
    if (history_snapshot(reader, commit, &moment->snapshot, error) ||
        snapshot_load(moment->snapshot, &info, error) ||
        engine_open_reader(&moment->source, info.next_oid, &options, &moment->engine, error))
        return error->status;
    moment->vm = moment->engine->vm;
    vm_begin(moment->vm, false);
    return error->status = STATUS_OK;
}

void moment_close(Moment *moment) {
    if (moment->vm) vm_rollback(moment->vm);
    engine_close(moment->engine);
    snapshot_free(moment->snapshot);
    *moment = (Moment){0};
}

Status moment_refresh(Moment *moment, Error *error) {
    if (vm_faulted(moment->vm)) {
        *error = moment->vm->fault;
        return error->status;
    }
    vm_rollback(moment->vm);
    vm_begin(moment->vm, false);
    return STATUS_OK;
}
