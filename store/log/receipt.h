/* The log's receipt: a small file that says how far the log has been synced (docs/internals/format.md).
 *
 * A log whose end is zeroed or cut looks like one that was never written that far. The receipt tells the two
 * apart. It is written after each sync of the log and before anyone is answered, so it is never ahead of a
 * sound log. It goes through the page cache, which outlasts the process, and is synced in the background. So
 * it is an aid, and no commit waits or fails for it. */
#ifndef STORE_LOG_RECEIPT_H
#define STORE_LOG_RECEIPT_H

#include "store/log/segment.h"

#define RECEIPT_NAME "synced"

typedef struct {
    Identity identity;
    LogPosition end; /* past the last synced frame; without its chain */
    uint64_t commit; /* the log has at least the commits up to this one */
    uint64_t inode;  /* of the receipt's own file */
} Receipt;

/* Gives zeros if there is none, or it is damaged. Fails with ERR_STORAGE. */
MUST_USE Status receipt_read(Disk *disk, Receipt *out, Error *error);

/* Durably. It comes before the log is cut back or begun anew. */
MUST_USE Status receipt_remove(Disk *disk, Error *error);

/* All zeros is closed. */
typedef struct {
    Disk *disk; /* NULL while it is closed */
    int file;
    ByteBuffer block;
    Receipt receipt;
    atomic_bool is_unsynced;
    bool is_new, is_syncing; /* the first until the file's name is durable */
    Job job;
} ReceiptWriter;

/* Makes the file if need be, and writes `first`. After a failure the writer stays closed. */
void receipt_open(ReceiptWriter *writer, Disk *disk, Receipt first);
void receipt_close(ReceiptWriter *writer);

/* From the thread that has synced the log. These three do nothing if the writer is closed. */
void receipt_write(ReceiptWriter *writer, LogPosition end, uint64_t commit);

/* Each syncs the file if it has been written since. The first needs `worker` to be free. */
void receipt_start_sync(ReceiptWriter *writer, Worker worker);
void receipt_sync(ReceiptWriter *writer);

static inline bool receipt_is_syncing(ReceiptWriter *writer) {
    return writer->is_syncing && !job_is_done(&writer->job);
}

#endif
