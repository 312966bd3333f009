/* Carries a database, with its history, from a running store to another as a stream of bytes
 * (docs/internals/replication.md). The caller moves the bytes, whole and in order.
 *
 * The receiver builds the copy in a subdirectory, and keeps what it has when a stream breaks off, also across
 * a restart. It then describes that in a *wish*. Any store with the same commits can answer the wish with a
 * new stream, which leaves out the rows and the history files that the receiver has and that are still
 * current.
 *
 * The calls that read or write files may come from any one thread at a time. The others say that they are for
 * the store's thread. */
#ifndef STORE_TRANSFER_TRANSFER_H
#define STORE_TRANSFER_TRANSFER_H

#include "core/base/byte_buffer.h"
#include "store/snapshot.h"

#define TRANSFER_DIRECTORY "copy.new"

/* ---- Sending ---- */

typedef struct TransferSource TransferSource;

/* On the store's thread. It takes over the snapshot, also if it fails: one that snapshot_new has just made.
 * Two stores with the same identity and `lineage` must mean the same commit by the same number. Fails with
 * ERR_GAP if the snapshot is older than what the receiver has, and with ERR_BAD_REQUEST for a malformed wish.
 */
MUST_USE Status transfer_source_new(Store *store, Snapshot *snapshot, uint64_t lineage, Bytes wish,
                                    TransferSource **out, Error *error);

/* Appends up to `most` bytes of the stream. It may append none, as the work of one call is bounded. After a
 * failure the source can only be freed. */
MUST_USE Status transfer_source_read(TransferSource *source, size_t most, ByteBuffer *out, Error *error);

/* On the store's thread, between reads: frees the snapshot once the rest of the stream needs none. */
void transfer_source_let_go(TransferSource *source);

/* On the store's thread. Takes NULL. */
void transfer_source_free(TransferSource *source);

/* ---- Receiving ---- */

typedef struct TransferSink TransferSink;

typedef struct {
    uint64_t commit;        /* of the stream, once it has begun */
    uint64_t rows;          /* that the stream has brought */
    uint64_t kept_rows;     /* that an earlier stream had brought, and that are still current */
    uint64_t history_files; /* that the copy has so far */
    uint64_t gaps;          /* runs of rows that the sender could not read */
    bool has_begun, is_whole;
} TransferProgress;

/* On the store's thread: opens the subdirectory, and makes it if need be. */
MUST_USE Status transfer_sink_new(Store *store, TransferSink **out, Error *error);

/* Drops what is left of the last stream, and appends the wish for the next. */
MUST_USE Status transfer_sink_wish(TransferSink *sink, ByteBuffer *out, Error *error);

/* Takes the next bytes of the stream. After a failure, begin again with a wish. */
MUST_USE Status transfer_sink_write(TransferSink *sink, Bytes bytes, Error *error);

TransferProgress transfer_sink_progress(const TransferSink *sink);

/* On the store's thread, between transactions, for a whole copy with gaps, once the store has the copy's
 * commit: lets transfer_sink_finish fill the gaps from the store's own rows. The caller sees to it that the
 * store has the sender's lineage. Fails with ERR_CONFLICT if one of those rows has changed since. After a
 * success the sink can only be finished or freed. */
MUST_USE Status transfer_sink_offer_rows(TransferSink *sink, Error *error);

/* Makes a whole copy a stopped database, for store_replace. The sink can then only be freed. */
MUST_USE Status transfer_sink_finish(TransferSink *sink, Error *error);

/* On the store's thread. The files stay. Takes NULL. */
void transfer_sink_free(TransferSink *sink);

/* On the store's thread, with no sink open: removes the subdirectory, if there is one. */
void transfer_discard(Store *store);

#endif
