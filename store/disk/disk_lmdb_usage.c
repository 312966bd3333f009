/* What the pages of the real disk's LMDB file are used for. */
#include "store/disk/real_disk.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

enum { MAIN_DBI = 1, META_PAGES = 2 };

/* LMDB gives up its search for a run after this many records of the free list, for each page of the run. */
enum { RECORDS_SEARCHED_PER_PAGE = 60 };

static int add_tree_pages(MDB_txn *txn, MDB_dbi dbi, uint64_t *pages) {
    MDB_stat tree;
    int code = mdb_stat(txn, dbi, &tree);
    if (!code) *pages += tree.ms_branch_pages + tree.ms_leaf_pages + tree.ms_overflow_pages;
    return code;
}

/* A bit for each page of the file. */
typedef struct {
    unsigned char *bits;
    size_t pages;
    size_t records_max; /* of the free list, that are read into it */
} PageSet;

/* The free list maps a transaction to the pages that it freed, after their count. Counts those from the
 * transaction `first_pinned` on, and puts those that the next transaction can use into `reusable`. */
static int read_free_list(MDB_txn *txn, size_t first_pinned, PageSet reusable, uint64_t *pinned_pages) {
    MDB_cursor *cursor;
    int code = mdb_cursor_open(txn, FREE_LIST_DBI, &cursor);
    if (code) return code;
    MDB_val key = {sizeof first_pinned, &first_pinned}, pages;
    for (code = mdb_cursor_get(cursor, &key, &pages, reusable.bits ? MDB_FIRST : MDB_SET_RANGE); !code;
         code = mdb_cursor_get(cursor, &key, &pages, MDB_NEXT)) {
        size_t freed_by, count, page;
        if (key.mv_size != sizeof freed_by || pages.mv_size < sizeof count) continue;
        memcpy(&freed_by, key.mv_data, sizeof freed_by);
        memcpy(&count, pages.mv_data, sizeof count);
        if (count >= pages.mv_size / sizeof page) continue;
        if (freed_by >= first_pinned) *pinned_pages += count;
        if (freed_by >= first_pinned || freed_by >= mdb_txn_id(txn) || reusable.records_max == 0) continue;
        reusable.records_max--;
        for (size_t i = 1; i <= count; i++) {
            memcpy(&page, (char *)pages.mv_data + i * sizeof page, sizeof page);
            if (page < reusable.pages) reusable.bits[page / CHAR_BIT] |= 1U << page % CHAR_BIT;
        }
    }
    mdb_cursor_close(cursor);
    return code == MDB_NOTFOUND ? 0 : code;
}

/* How many runs of `length` pages can be cut from the set. */
static uint64_t count_runs(PageSet set, size_t length) {
    uint64_t runs = 0;
    for (size_t page = 0, run = 0; page < set.pages; page++) {
        run = set.bits[page / CHAR_BIT] >> page % CHAR_BIT & 1 ? run + 1 : 0;
        if (run < length) continue;
        runs++;
        run = 0;
    }
    return runs;
}

static int read_usage(RealDisk *real, MDB_txn *txn, MDB_txn *oldest, uint64_t piece_bytes, TableUsage *out) {
    MDB_envinfo info;
    MDB_stat figures;
    uint64_t used = META_PAGES, pinned = 0;
    int code = mdb_env_info(real->env, &info);
    if (!code) code = mdb_env_stat(real->env, &figures);
    if (!code) code = add_tree_pages(txn, FREE_LIST_DBI, &used);
    if (!code) code = add_tree_pages(txn, MAIN_DBI, &used);
    for (int i = 0; i < SPACE_COUNT && !code; i++)
        if (real->spaces[i]) code = add_tree_pages(txn, real->spaces[i], &used);
    if (code) return code;
    size_t page_size = figures.ms_psize;
    PageSet reusable = {.pages = info.me_last_pgno + 1,
                        .records_max = piece_bytes / page_size * RECORDS_SEARCHED_PER_PAGE};
    if (piece_bytes) reusable.bits = calloc(reusable.pages / CHAR_BIT + 1, 1);
    if (piece_bytes && !reusable.bits) return ENOMEM;
    if (oldest || piece_bytes)
        code = read_free_list(txn, oldest ? mdb_txn_id(oldest) : SIZE_MAX, reusable, &pinned);
    *out = (TableUsage){.end_bytes = reusable.pages * page_size,
                        .used_bytes = used * page_size,
                        .pinned_bytes = pinned * page_size};
    if (piece_bytes) out->run_bytes = count_runs(reusable, piece_bytes / page_size) * piece_bytes;
    free(reusable.bits);
    return code;
}

static int table_usage(Disk *disk, TableRead *oldest, uint64_t piece_bytes, TableUsage *out) {
    RealDisk *real = (RealDisk *)disk;
    if (disk->has_broken_page) return EBADMSG;
    MDB_txn *txn;
    int code = mdb_txn_begin(real->env, NULL, MDB_RDONLY, &txn);
    if (code) return code;
    code = read_usage(real, txn, (MDB_txn *)oldest, piece_bytes, out);
    mdb_txn_abort(txn);
    return code;
}

void disk_lmdb_usage_init(RealDisk *real) {
    real->disk.table_usage = table_usage;
}
