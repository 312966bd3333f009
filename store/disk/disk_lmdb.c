/* The real disk's LMDB file. */
#include "store/disk/real_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { READERS_MAX = 1024, NEARLY_FULL_BYTES = 1 << 20 };

static const char *const SPACE_NAMES[SPACE_COUNT] = {"meta", "entities", "system", "nodes", "copies"};

static MDB_val value_of(Bytes bytes) {
    return (MDB_val){bytes.size, (void *)bytes.data};
}

static Bytes bytes_of_value(MDB_val value) {
    return (Bytes){value.mv_data, value.mv_size};
}

/* LMDB aborts when this returns. */
static void explain_assertion(MDB_env *env, const char *message) {
    const Disk *disk = mdb_env_get_userctx(env);
    (void)fprintf(stderr, "%s/data.mdb has a damaged page; run `slotdb check`, or restore a backup\n",
                  disk->path);
}

/* A file of format 1 lacks some, until its first write. */
static int open_spaces(RealDisk *real, MDB_txn *txn, unsigned flags, MDB_dbi spaces[SPACE_COUNT]) {
    for (int i = 0; i < SPACE_COUNT; i++) {
        spaces[i] = real->spaces[i];
        int code = spaces[i] ? 0 : mdb_dbi_open(txn, SPACE_NAMES[i], flags, &spaces[i]);
        if (code && (code != MDB_NOTFOUND || i < SPACE_NODES)) return code;
    }
    return 0;
}

/* Commits unless `code` is a failure. Handles that the transaction opened last only if it commits. */
static int end_transaction(RealDisk *real, MDB_txn *txn, int code, const MDB_dbi spaces[SPACE_COUNT]) {
    if (code)
        mdb_txn_abort(txn);
    else
        code = mdb_txn_commit(txn);
    for (int i = 0; i < SPACE_COUNT && !code; i++)
        if (!real->spaces[i]) real->spaces[i] = spaces[i];
    return code;
}

static void guard_map(RealDisk *real, MDB_txn *txn) {
    MDB_envinfo info;
    MDB_dbi main;
    MDB_cursor *cursor;
    MDB_val key, value;
    if (mdb_env_info(real->env, &info) || mdb_dbi_open(txn, NULL, 0, &main) ||
        mdb_cursor_open(txn, main, &cursor))
        return;
    const char *start = mdb_cursor_get(cursor, &key, &value, MDB_FIRST)
                            ? NULL
                            : lmdb_pages_map_start(real->page_size, bytes_of_value(key));
    real->map_start = start;
    if (start) real->guard = map_guard_new((Bytes){start, info.me_mapsize});
    mdb_cursor_close(cursor);
}

static int begin_using(RealDisk *real, bool create) {
    MDB_stat figures;
    MDB_txn *txn;
    MDB_dbi spaces[SPACE_COUNT];
    int code = mdb_env_stat(real->env, &figures);
    if (!code) code = mdb_txn_begin(real->env, NULL, create ? 0 : MDB_RDONLY, &txn);
    if (code) return code;
    real->page_size = figures.ms_psize;
    if (!create) guard_map(real, txn);
    return end_transaction(real, txn, open_spaces(real, txn, create ? MDB_CREATE : 0, spaces), spaces);
}

/* LMDB reports a short write as EIO. */
static int explain_write_failure(RealDisk *real, int code) {
    struct statvfs room;
    if (code != EIO || fstatvfs(real->directory, &room) < 0) return code;
    return room.f_bavail * room.f_frsize < NEARLY_FULL_BYTES ? ENOSPC : EIO;
}

static void table_close(Disk *disk) {
    RealDisk *real = (RealDisk *)disk;
    map_guard_free(real->guard);
    real->guard = NULL;
    real->map_start = NULL;
    if (real->env) mdb_env_close(real->env);
    real->env = NULL;
    memset(real->spaces, 0, sizeof real->spaces);
    lmdb_pages_close(&real->broken);
}

/* ThreadSanitizer leaves a process too little address space for maps of the default size. */
static size_t map_size(const RealDisk *real, const char *path) {
#ifdef __SANITIZE_THREAD__
    const uint64_t most = (uint64_t)16 << 30;
    if (real->options.map_bytes > most) return most;
#endif
    struct stat status;
    bool is_larger = stat(path, &status) == 0 && (uint64_t)status.st_size > real->options.map_bytes;
    return (is_larger ? (uint64_t)status.st_size : real->options.map_bytes) + real->options.map_margin_bytes;
}

static int open_environment(RealDisk *real, const char *path, FileMode mode, bool is_being_built) {
    /* Opening the directory puts the readers' table in lock.mdb, where LMDB's own tools look for it. A file
     * that is still being built has one user, and needs none. */
    unsigned flags = MDB_NOTLS | (mode == FILE_READ ? MDB_RDONLY : 0);
    if (is_being_built) flags |= MDB_NOSUBDIR | MDB_NOLOCK;
    int code = mdb_env_create(&real->env);
    if (!code) code = mdb_env_set_userctx(real->env, real);
    if (!code) code = mdb_env_set_assert(real->env, explain_assertion);
    if (!code) code = mdb_env_set_mapsize(real->env, map_size(real, path));
    if (!code) code = mdb_env_set_maxdbs(real->env, SPACE_COUNT);
    if (!code) code = mdb_env_set_maxreaders(real->env, READERS_MAX);
    if (code) return code;
    code = mdb_env_open(real->env, is_being_built ? path : real->disk.path, flags, PRIVATE_FILE_MODE);
    /* These are mmap's: the first under a limit of address space, the second under valgrind. */
    return code == ENOMEM || code == EINVAL ? EADDRNOTAVAIL : code;
}

/* LMDB maps its lock file while it is sparse, and a write to that map on a full disk is SIGBUS. */
static int allocate_lock_file(RealDisk *real) {
    enum { READER_SLOT_SIZE = 64, LOCK_HEADER_ROOM = 4096 };
    int file = openat(real->directory, "lock.mdb", O_RDWR | O_CREAT | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (file < 0) return errno == EROFS ? 0 : errno;
    int code = posix_fallocate(file, 0, READERS_MAX * READER_SLOT_SIZE + LOCK_HEADER_ROOM);
    close(file);
    return code;
}

static int table_open(Disk *disk, const char *name, FileMode mode) {
    RealDisk *real = (RealDisk *)disk;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", disk->path, name) >= (int)sizeof path) return ENAMETOOLONG;
    bool is_being_built = mode == FILE_REPLACE || strcmp(name, TABLE_NEW_NAME) == 0;
    int code = 0;
    disk->has_broken_page = false;
    if (mode == FILE_REPLACE) {
        if (unlink(path) < 0 && errno != ENOENT) return errno;
    } else {
        code = lmdb_pages_audit(path, &real->broken);
        disk->has_broken_page = real->broken.is_broken;
        if (code || disk->has_broken_page) return code;
        lmdb_pages_close(&real->broken);
        if (!is_being_built) code = allocate_lock_file(real);
    }
    if (!code) code = open_environment(real, path, mode, is_being_built);
    if (!code) code = begin_using(real, mode == FILE_REPLACE);
    if (code) table_close(disk);
    return explain_write_failure(real, code);
}

static int write_item(const RealDisk *real, MDB_cursor *cursor, MDB_val key, MDB_val value) {
    MDB_val old_key = key, old_value;
    int code = mdb_cursor_get(cursor, &old_key, &old_value, MDB_SET_RANGE);
    if (code && code != MDB_NOTFOUND) return code;
    bool exists = !code && bytes_compare(bytes_of_value(old_key), bytes_of_value(key)) == 0;
    /* LMDB would free as many pages as a damaged header says. A value that nothing needs can stay instead. */
    if (exists && !lmdb_pages_can_free(real->page_size, bytes_of_value(old_key), bytes_of_value(old_value)))
        return value.mv_size ? EBADMSG : 0;
    if (value.mv_size == 0) return exists ? mdb_cursor_del(cursor, 0) : 0;
    return mdb_cursor_put(cursor, &key, &value, code ? MDB_APPEND : 0); /* appending fills pages */
}

/* A cursor for each space spares most of the search, as keys mostly come in order. */
static int write_items(const RealDisk *real, MDB_txn *txn, const MDB_dbi spaces[SPACE_COUNT], Bytes batch) {
    MDB_cursor *cursors[SPACE_COUNT];
    int code = 0;
    for (int i = 0; i < SPACE_COUNT && !code; i++) code = mdb_cursor_open(txn, spaces[i], &cursors[i]);
    Space space;
    for (Bytes key, value; !code && batch_next(&batch, &space, &key, &value);)
        code = write_item(real, cursors[space], value_of(key), value_of(value));
    return code;
}

static int table_write(Disk *disk, Bytes batch) {
    RealDisk *real = (RealDisk *)disk;
    /* A page that could not be read looks damaged, but may be whole. Nothing must be built on that. */
    if (disk->has_broken_page || map_guard_has_faulted(real->guard)) return EBADMSG;
    int dead_readers; /* of a killed tool, which would keep free pages from being used again */
    (void)mdb_reader_check(real->env, &dead_readers);
    MDB_txn *txn;
    MDB_dbi spaces[SPACE_COUNT];
    int code = mdb_txn_begin(real->env, NULL, 0, &txn);
    if (code) return code;
    code = open_spaces(real, txn, MDB_CREATE, spaces);
    if (!code) code = write_items(real, txn, spaces, batch);
    if (!code && map_guard_has_faulted(real->guard)) code = EBADMSG;
    return explain_write_failure(real, end_transaction(real, txn, code, spaces));
}

/* A broken file does not change, so all its readers are one. */
static int read_begin(Disk *disk, TableRead **out) {
    RealDisk *real = (RealDisk *)disk;
    if (!disk->has_broken_page) return mdb_txn_begin(real->env, NULL, MDB_RDONLY, (MDB_txn **)out);
    *out = (TableRead *)&real->broken;
    return 0;
}

static void read_end(Disk *disk, TableRead *table_read) {
    if (!disk->has_broken_page) mdb_txn_abort((MDB_txn *)table_read);
}

static int find(Disk *disk, TableRead *table_read, Space space, bool or_next, Bytes *key, Bytes *value) {
    const RealDisk *real = (RealDisk *)disk;
    if (UNLIKELY(disk->has_broken_page))
        return !or_next && lmdb_pages_find(&real->broken, SPACE_NAMES[space], *key, value) ? 0 : EBADMSG;
    MDB_txn *txn = (MDB_txn *)table_read;
    MDB_dbi dbi = real->spaces[space];
    if (!dbi) return ENOENT;
    MDB_val found_key = value_of(*key), found_value = {0};
    MDB_cursor *cursor = NULL;
    int code = or_next ? mdb_cursor_open(txn, dbi, &cursor) : mdb_get(txn, dbi, &found_key, &found_value);
    if (cursor) {
        code = mdb_cursor_get(cursor, &found_key, &found_value, key->size ? MDB_SET_RANGE : MDB_FIRST);
        mdb_cursor_close(cursor);
    }
    if (code) return code == MDB_NOTFOUND ? ENOENT : code;
    *key = bytes_of_value(found_key);
    *value = bytes_of_value(found_value);
    return 0;
}

static bool has_bad_header(Disk *disk, TableRead *table_read) {
    const RealDisk *real = (RealDisk *)disk;
    bool is_bad = false;
    for (Space space = SPACE_NODES; space <= SPACE_COPIES && !disk->has_broken_page; space++) {
        MDB_cursor *cursor;
        MDB_val key, value;
        if (!real->spaces[space] || mdb_cursor_open((MDB_txn *)table_read, real->spaces[space], &cursor))
            continue;
        while (!is_bad && !mdb_cursor_get(cursor, &key, &value, MDB_NEXT))
            is_bad = !lmdb_pages_can_free(real->page_size, bytes_of_value(key), bytes_of_value(value));
        mdb_cursor_close(cursor);
    }
    return is_bad;
}

void disk_lmdb_init(RealDisk *real) {
    real->disk.has_bad_header = has_bad_header;
    real->disk.table_open = table_open;
    real->disk.table_close = table_close;
    real->disk.table_write = table_write;
    real->disk.read_begin = read_begin;
    real->disk.read_end = read_end;
    real->disk.find = find;
}
