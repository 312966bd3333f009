/* Adds to an archive, and takes from it. The last series is the one that grows. What returns false has lost
 * nothing that was saved, but only writer_close may follow. */
#ifndef CLIENTS_CLI_ARCHIVE_WRITER_H
#define CLIENTS_CLI_ARCHIVE_WRITER_H

#include "clients/cli/archive/archive.h"

typedef struct {
    Archive archive;
    int commits_file;   /* of the open piece, or -1 */
    Piece base;         /* that is being written, which the manifest does not list yet */
    int base_file;      /* -1 if there is none */
    ByteBuffer pending; /* of the base, until there is a block's worth */
    bool is_damaged;    /* a piece that the newest moment needs is missing or has the wrong size */
    bool has_unlisted;  /* files to delete */
} Writer;

/* Takes away what a kill has left unfinished. Close it after a failure too. */
bool writer_open(Writer *writer, const char *path);

/* Finishes the open piece, unless something `has_failed`. */
bool writer_close(Writer *writer, bool has_failed);

/* NULL if there is none. It lasts until the next call that begins or drops a base. */
Series *writer_series(const Writer *writer);

/* Saves the commits that follow the series' last, which may be none. `reached` is the series after them. */
bool writer_add_commits(Writer *writer, Bytes commits, bool is_partial, const Series *reached);

/* `base` has its commit and its times. It starts `series`, or with NULL belongs to the last one. */
bool writer_begin_base(Writer *writer, Piece base, const Series *series);
bool writer_add_to_base(Writer *writer, Bytes data);

/* The series must have reached the base's commit. */
bool writer_finish_base(Writer *writer);

/* Gives up the base, if there is one. A series goes with its first base. */
bool writer_drop_base(Writer *writer);

/* Removes what no moment from that time on needs. */
bool writer_keep_since(Writer *writer, int64_t time_us);

#endif
