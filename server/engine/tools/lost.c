/* Finds the ids that damaged pages of LMDB hide. Reading such a page can kill the reader, so each attempt is
 * a process of its own. */
#include "server/engine/tools/full_scan.h"

#include <sys/prctl.h>
#include <unistd.h>

static Status read_on(void *context, FullScanStatus *own, FILE *out, Error *error) {
    FullScan *scan = context;
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);
    for (Oid oid = scan->status->at;;) {
        StoredEntity stored;
        if (snapshot_next(scan->snapshot, &oid, error)) return error->status;
        if (oid == 0) return STATUS_OK;
        /* A bad checksum is the damage of one record, which the scan proper will report. */
        Status ignored = snapshot_get(scan->snapshot, oid, &stored, error);
        (void)ignored;
        atomic_store_explicit(&scan->status->at, oid, memory_order_relaxed);
    }
}

/* Reads on from `after` in a child process, and gives the last id before the damage, or `next_oid` if there
 * is none. */
static Status reach(FullScan *scan, Oid after, Oid *reached, Error *error) {
    *reached = scan->info.next_oid;
    if (after >= scan->info.next_oid) return STATUS_OK;
    FullScanProcess process;
    scan->status->at = after;
    if (full_scan_spawn(&process, read_on, scan, STDERR_FILENO, error)) return error->status;
    Status status = full_scan_reap(&process, false, error);
    if (status == ERR_STORAGE) *reached = scan->status->at;
    return status == ERR_STORAGE ? STATUS_OK : status;
}

/* Nothing can be read after `*last`. Moves `*last` on to where reading works again. The steps grow slowly, so
 * as not to pass over good pages between two bad ones. */
static Status pass_damage(FullScan *scan, Oid *last, Oid *reached, Error *error) {
    for (Oid from = *last;;) {
        Oid step = 1 + (*last - from) / 8, after = *last + step;
        if (reach(scan, after, reached, error)) return error->status;
        bool works = *reached > after || after >= scan->info.next_oid;
        if (!works || step == 1) *last = after;
        if (works && step == 1) return STATUS_OK;
        if (works) from = *last;
    }
}

Status full_scan_find_lost(FullScan *scan, Error *error) {
    Oid reached, end = scan->info.next_oid;
    if (reach(scan, 0, &reached, error)) return error->status;
    while (reached < end) {
        LostIds lost = {reached + 1, reached};
        if (pass_damage(scan, &lost.last, &reached, error)) return error->status;
        if (!array_append(&scan->lost, lost)) return store_out_of_memory(error);
    }
    scan->status->at = 0;
    return STATUS_OK;
}

const LostIds *full_scan_lost_with(const FullScan *scan, Oid oid) {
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
