/* LMDB trusts its pages. A broken one makes it fault or assert, or write over a page that is in use. So
 * before LMDB opens a file, its structure is audited here: both meta pages, the free list, and every branch
 * and leaf. The contents of overflow pages, which are nearly all of the file, are not read.
 *
 * A file that fails is never given to LMDB again. It is only read, by lookups that check every offset. */
#ifndef STORE_DISK_LMDB_PAGES_H
#define STORE_DISK_LMDB_PAGES_H

#include "store/disk/map_guard.h"

/* A file, mapped for reading. All zeros is none. */
typedef struct {
    Bytes file;
    MapGuard *guard;
    size_t page_size, main_root;
    bool is_broken;
} LmdbPages;

/* Fails with an errno value: ENODATA if the file is cut short, EBADMSG if nothing in it can be trusted. */
int lmdb_pages_audit(const char *path, LmdbPages *out);
/* The same with no audit, for a file in any state but empty. */
int lmdb_pages_open(const char *path, LmdbPages *out);
void lmdb_pages_close(LmdbPages *pages);

/* Finds a key in a named database, as far as the pages allow. */
bool lmdb_pages_find(const LmdbPages *pages, const char *name, Bytes key, Bytes *value);

/* Visits all that may be a value, in free pages too. What follows a page's header is visited as if the page
 * began an overflow: with no key, and up to the end of the file. */
typedef void PageValueVisitor(void *context, Bytes key, Bytes value);
void lmdb_pages_search(const LmdbPages *pages, PageValueVisitor *visit, void *context);

/* Where LMDB's own map starts, given any key that LMDB has found in it. */
const char *lmdb_pages_map_start(size_t page_size, Bytes key);

/* Whether LMDB can free this value, which it has just given out: the header of its overflow pages is sound.
 */
bool lmdb_pages_can_free(size_t page_size, Bytes key, Bytes value);

#endif
