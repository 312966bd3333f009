/* What can be done with a whole database. docs/internals/format.md and docs/reference/dump.md have the
 * formats.
 */
#ifndef SERVER_ENGINE_TOOLS_TOOLS_H
#define SERVER_ENGINE_TOOLS_TOOLS_H

#include "server/engine/tools/full_scan.h"
#include "store/history/history.h"

/* ---- Full scans ---- */

MUST_USE Status backup_write(FullScan *scan, Error *error);

typedef struct {
    const char *const *system_prefixes; /* of the system entries to write; NULL after the last */
    bool salvages;                      /* goes on past damage, and lists the losses in the last line */
    Bytes known_losses;                 /* to list too, each ended by a newline */
    FILE *report;                       /* is given that list as well, unless it is NULL */
} DumpOptions;

MUST_USE Status dump_write(FullScan *scan, const DumpOptions *options, Error *error);

/* Writes a msgpack map for each problem, and last one of totals. Problems are no failure. `log_problem` is
 * one more to report, or NULL. It checks the files of `history` too, unless that is NULL. */
MUST_USE Status check_write(FullScan *scan, HistoryReader *history, const char *log_problem, Error *error);

/* These write one msgpack value, the request's result. `served` is this process's copy of the server's VM. */
MUST_USE Status census_write(FullScan *scan, Vm *served, Error *error);
MUST_USE Status why_write(FullScan *scan, Oid target, Error *error);
/* The findings in the code and classes with ids below `watermark`. */
MUST_USE Status lint_write(FullScan *scan, Oid watermark, Error *error);

/* Packs how `holder` refers to `held`: a slot's name, a key, an index, "proto", or nil. */
void full_scan_pack_step(FullScan *scan, Oid holder, Oid held);

/* ---- Making databases ---- */

/* Each makes a database in a directory that is missing or empty, and on failure leaves it so. */
MUST_USE Status backup_restore(FILE *in, const StoreOptions *options, Error *error);
MUST_USE Status dump_load(FILE *in, const StoreOptions *options, Error *error);

/* The same for a backup that commits follow (docs/internals/format.md). They are replayed in the database
 * that `scratch` names, which is the caller's to remove. It does not look at what the directory holds. */
MUST_USE Status backup_replay(FILE *in, const StoreOptions *scratch, const StoreOptions *options,
                              Error *error);

/* Builds the backup that `in` starts with, and leaves `in` just past it. */
MUST_USE Status backup_restore_start(FILE *in, const StoreOptions *options, Error *error);

/* The subdirectory in which a restore replays commits. */
#define REPLAY_SCRATCH_NAME "restore.new"

/* Runs `build` if the directory is missing or empty, and removes it again if it was missing and that fails.
 */
MUST_USE Status build_in_empty_directory(Status (*build)(FILE *in, const StoreOptions *options, Error *error),
                                         FILE *in, const StoreOptions *options, Error *error);

#endif
