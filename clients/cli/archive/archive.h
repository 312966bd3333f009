/* An archive is the directory that `backup --follow` keeps (docs/internals/archive.md).
 *
 * Its files are pieces, and a manifest that lists them with their sizes and checksums. Only what the manifest
 * lists is the archive. A piece is synced before the manifest names its bytes, and the manifest is replaced
 * by a rename, so a reader or a restart always finds a whole archive.
 *
 * As everywhere in the command, what returns false has told the user why. */
#ifndef CLIENTS_CLI_ARCHIVE_ARCHIVE_H
#define CLIENTS_CLI_ARCHIVE_ARCHIVE_H

#include "clients/cli/print/print.h"
#include "core/base/byte_buffer.h"

enum { MARK_MAX_BYTES = 64, US_PER_SECOND = 1000000 };

/* The server's word for where a series stands. */
typedef struct {
    unsigned char bytes[MARK_MAX_BYTES];
    size_t size;
} Mark;

/* A run of one database's commits, with none missing. Between two series lies a gap. Times are in
 * microseconds since 1970, by the server's clock. */
typedef struct {
    int64_t number;
    int64_t last;     /* commit */
    int64_t until_us; /* up to this time there was no later commit */
    Mark mark;
    char cause[256]; /* of the gap before it, or "" */
} Series;

/* A base, which is a backup file, or commits. */
typedef struct {
    int64_t number, series;
    int is_base;
    int is_partial;      /* its commits came from the server's history, without users and `txn` keys */
    int is_open;         /* bytes beyond `size` are a write that the manifest does not have yet */
    int64_t after, last; /* it has the commits above `after`; in a base, both are its commit */
    int64_t since_us;    /* when a base was taken; else the earliest time of a commit */
    int64_t made_us;     /* when a base's commit was made, or 0 if that is unknown */
    int64_t size, plain_size;
    int64_t salt, checksum; /* the seed of the first block's checksum, and the last block's checksum */
} Piece;

typedef struct {
    const char *path;
    int directory, lock; /* the second is -1 in a reader */
    int64_t next_number; /* above that of every piece and series that there has been */
    ARRAY_OF(Series) series;
    ARRAY_OF(Piece) pieces; /* in order of number */
} Archive;

#define FOR_EACH_PIECE(piece, archive)                                                                       \
    for (Piece * (piece) = (archive)->pieces.items;                                                          \
         (piece) && (piece) < (archive)->pieces.items + (archive)->pieces.count; (piece)++)

/* ---- archive.c ---- */

/* Until archive_close, a follower deletes no file that the manifest listed. Close it after a failure too. */
bool archive_open_to_read(Archive *archive, const char *path);

/* Makes the archive if the directory is missing or empty. Fails if it has another writer. */
bool archive_open_to_write(Archive *archive, const char *path);

void archive_close(Archive *archive);

/* Replaces the manifest, durably. */
bool archive_save(Archive *archive);

/* Deletes the pieces that the saved manifest does not list, but for the number `spared`. It does nothing
 * while the archive is being read, and gives whether it is done. */
bool archive_delete_unlisted(Archive *archive, int64_t spared);

/* The first and the last base of a series, or NULL if it has none yet. */
Piece *archive_first_base(const Archive *archive, const Series *series);
Piece *archive_last_base(const Archive *archive, const Series *series);

/* Says that a file could not be written, by errno, and returns false. */
bool archive_fail_to_write(const Archive *archive, const char *name);

ShortText format_time_us(int64_t time_us);

/* ---- piece.c ---- */

ShortText piece_name(const Piece *piece);

/* The number in a piece's name, or 0 if it is no such name. */
int64_t piece_number_of(const char *name);

/* Gives the piece its number, which it saves in the manifest, and makes its empty file. -1 on failure. */
int piece_create(Archive *archive, Piece *piece);

/* Appends one block, and does not sync. After a failure `piece` is as it was. */
bool piece_append(const Archive *archive, Piece *piece, int file, Bytes plain);

/* Whether the file is there and has the right size. */
bool piece_check_size(const Archive *archive, const Piece *piece);

/* Returns false to stop. */
typedef bool BlockVisitor(void *context, Bytes plain);

/* Visits each block once it has been verified. Stopping is no failure. */
bool piece_read(const Archive *archive, const Piece *piece, BlockVisitor *visit, void *context);

/* A commit in a block, or in an answer to `follow`. */
typedef struct {
    int64_t number, time_us;
    Bytes record;
} TimedCommit;

/* Takes a commit off the front of `*commits`. False at the end, or if what is left is no commit. */
bool timed_commit_take(Bytes *commits, TimedCommit *out);

/* ---- The commands ---- */

bool archive_follow(Cli *cli, const char *path);
bool archive_restore(Cli *cli, const char *path);
bool archive_list(Cli *cli, const char *path, bool verifies);

#endif
