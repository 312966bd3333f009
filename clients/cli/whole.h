/* Moving a whole database: the streams of a server, and the offline modes of slotdb-server. */
#ifndef CLIENTS_CLI_WHOLE_H
#define CLIENTS_CLI_WHOLE_H

#include "clients/cli/print/print.h"

typedef struct {
    const char *request; /* "backup", "dump" or "verify" */
    SlotdbValue params;
    const char *label; /* of the progress bar; NULL for none */
    int64_t commit;    /* these two are set by stream_copy */
    int64_t bytes;
} ReplyStream;

/* Whether a database has a file of this name in its directory. */
bool is_database_file(const char *name);

/* False, having said why, if writing `path` would replace a file of a database. */
bool may_write_to(const char *path);

/* Makes the name of a new file or directory durable. Sets errno. */
bool sync_directory_of(const char *path);

/* Writes all of the stream to `out`, and flushes it. */
bool stream_copy(Cli *cli, ReplyStream *stream, FILE *out);

/* Runs `slotdb-server --offline MODE` on --data, which must be given. It reads the file `input` ("-" for
 * standard input) and writes to `out`; either may be NULL. */
bool run_offline(Cli *cli, const char *mode, const char *input, FILE *out);

/* Writes the input of slotdb-server. A failed write is no failure here: a server that stops reading reports
 * its own reason. */
typedef bool OfflineFeeder(void *context, FILE *pipe);

/* As run_offline, with input that `feed` makes. */
bool feed_offline(Cli *cli, const char *mode, OfflineFeeder *feed, void *context, FILE *out);

#endif
