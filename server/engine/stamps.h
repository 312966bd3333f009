/* Each commit has a stamp, which says when it was made, by which user and by what kind of work.
 *
 * The user and the label are names. A stamp holds a name's number, and the system space maps the number to
 * the text under "name/" NUMBER, written by the first commit that uses it and never changed. So the names
 * travel with backups and to followers. Once STAMP_NAMES_MAX are taken, a stamp holds a new name's text. */
#ifndef SERVER_ENGINE_STAMPS_H
#define SERVER_ENGINE_STAMPS_H

#include "core/base/hash_table.h"
#include "server/engine/clock.h"

enum { STAMP_NAMES_MAX = 4096, STAMP_NAME_MAX_BYTES = 96 };

/* Who commits. The label is `verb owner.subject`, as far as those are given, and is cut at
 * STAMP_NAME_MAX_BYTES. They are names from code or of files: never a value, a key or source. */
typedef struct {
    Bytes user; /* empty without a login, and for the server's own work */
    Bytes verb, owner, subject;
    uint64_t reverted; /* a commit whose number ends the label, or 0 */
} Author;

typedef struct StoredName StoredName;

/* The stored names, for writing. All zeros until the first commit reads them. */
typedef struct {
    HashTable by_hash;
    const StoredName *last_user, *last_label; /* most commits are like the one before */
    size_t count;                             /* of the numbers that are taken */
    bool is_loaded;
} StampNames;

void stamp_names_deinit(StampNames *names);

/* Commits the store's added entries with a stamp, and with the clock's entry if that is due. After a failure
 * the caller drops the entries. */
MUST_USE Status stamps_commit(Engine *engine, const Author *author, Error *error);

typedef struct {
    int64_t time_ns; /* since 1970, and never before that of an earlier commit */
    char user[STAMP_NAME_MAX_BYTES + 1], label[STAMP_NAME_MAX_BYTES + 1];
} Stamp;

/* Reads the stamp of a commit that the store has. Fails with ERR_NOT_FOUND for a commit of format 1, which
 * has none, and with ERR_STORAGE. */
MUST_USE Status stamp_read(SystemSpace system, const Commit *commit, Stamp *out, Error *error);

#endif
