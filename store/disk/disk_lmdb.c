/* The real disk's LMDB file. */
#include "store/disk/real_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READERS_MAX = 1024, NEARLY_FULL_BYTES = 1 << 20 };

static const char *const SPACE_NAMES[SPACE_COUNT] = {"meta", "entities", "system"};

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

static void leave_probe(int signal_number) {
    _exit(1);
}

static size_t count_free_pages_from(MDB_env *env, size_t first) {
    MDB_txn *txn;
    MDB_cursor *cursor;
    if (mdb_txn_begin(env, NULL, MDB_RDONLY, &txn) || mdb_cursor_open(txn, FREE_LIST_DBI, &cursor)) return 0;
    size_t count = 0;
    for (MDB_val key, pages; mdb_cursor_get(cursor, &key, &pages, MDB_NEXT) == 0;) {
        for (size_t at = sizeof(size_t); at < pages.mv_size; at += sizeof(size_t)) { /* a count comes first */
            size_t page;
            memcpy(&page, (char *)pages.mv_data + at, sizeof page);
            count += page >= first;
        }
    }
    return count;
}

/* LMDB opens a file that was cut short, and reading a missing page then raises SIGBUS. But a whole file may
 * end early too, as LMDB does not write a page that one transaction took and freed. So a file is whole if its
 * missing pages are all on the free list. A child process reads that list, whose own pages may be missing. */
static bool is_whole(MDB_env *env, const char *path, size_t file_size) {
    MDB_envinfo info;
    MDB_stat figures;
    if (mdb_env_info(env, &info) || mdb_env_stat(env, &figures)) return false;
    size_t present = file_size / figures.ms_psize;
    if (present > info.me_last_pgno) return true;
    pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGBUS, leave_probe);
        MDB_env *own;
        if (mdb_env_create(&own) || mdb_env_open(own, path, MDB_NOSUBDIR | MDB_RDONLY | MDB_NOLOCK, 0))
            _exit(1);
        _exit(count_free_pages_from(own, present) == info.me_last_pgno + 1 - present ? 0 : 1);
    }
    int status = 1;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

static int open_spaces(RealDisk *real, bool create) {
    MDB_txn *txn;
    int code = mdb_txn_begin(real->env, NULL, create ? 0 : MDB_RDONLY, &txn);
    if (code) return code;
    for (int i = 0; i < SPACE_COUNT && !code; i++)
        code = mdb_dbi_open(txn, SPACE_NAMES[i], create ? MDB_CREATE : 0, &real->spaces[i]);
    if (!code) return mdb_txn_commit(txn);
    mdb_txn_abort(txn);
    return code;
}

/* LMDB reports a short write as EIO. */
static int explain_write_failure(RealDisk *real, int code) {
    struct statvfs room;
    if (code != EIO || fstatvfs(real->directory, &room) < 0) return code;
    return room.f_bavail * room.f_frsize < NEARLY_FULL_BYTES ? ENOSPC : EIO;
}

static void table_close(Disk *disk) {
    RealDisk *real = (RealDisk *)disk;
    if (real->env) mdb_env_close(real->env);
    real->env = NULL;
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

static int open_environment(RealDisk *real, const char *path, FileMode mode) {
    /* Opening the directory puts the readers' table in lock.mdb, where LMDB's own tools look for it. A file
     * that is still being built has one user, and needs none. */
    unsigned flags = MDB_NOTLS | (mode == FILE_READ ? MDB_RDONLY : 0);
    if (mode == FILE_REPLACE) flags |= MDB_NOSUBDIR | MDB_NOLOCK;
    int code = mdb_env_create(&real->env);
    if (!code) code = mdb_env_set_userctx(real->env, real);
    if (!code) code = mdb_env_set_assert(real->env, explain_assertion);
    if (!code) code = mdb_env_set_mapsize(real->env, map_size(real, path));
    if (!code) code = mdb_env_set_maxdbs(real->env, SPACE_COUNT);
    if (!code) code = mdb_env_set_maxreaders(real->env, READERS_MAX);
    if (code) return code;
    code = mdb_env_open(real->env, mode == FILE_REPLACE ? path : real->disk.path, flags, PRIVATE_FILE_MODE);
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
    struct stat status = {0};
    int code = 0;
    if (mode == FILE_REPLACE) {
        if (unlink(path) < 0 && errno != ENOENT) return errno;
    } else {
        if (stat(path, &status) < 0) return errno;
        if (status.st_size == 0) return ENODATA; /* LMDB would take it for a new database */
        code = allocate_lock_file(real);
    }
    if (!code) code = open_environment(real, path, mode);
    if (!code && mode != FILE_REPLACE && !is_whole(real->env, path, (size_t)status.st_size)) code = ENODATA;
    if (!code) code = open_spaces(real, mode == FILE_REPLACE);
    if (code) table_close(disk);
    return explain_write_failure(real, code);
}

/* Puts through one cursor, which spares most of the search when keys come in order. */
typedef struct {
    MDB_cursor *cursor;
    char last_key[sizeof(Oid)]; /* the highest id so far */
} EntityWriter;

static int entity_writer_init(EntityWriter *writer, MDB_txn *txn, MDB_dbi dbi) {
    MDB_val key = {0}, value;
    int code = mdb_cursor_open(txn, dbi, &writer->cursor);
    if (!code) code = mdb_cursor_get(writer->cursor, &key, &value, MDB_LAST);
    if (!code && key.mv_size == sizeof writer->last_key) memcpy(writer->last_key, key.mv_data, key.mv_size);
    return code == MDB_NOTFOUND ? 0 : code;
}

static int entity_writer_put(EntityWriter *writer, MDB_val key, MDB_val value) {
    bool is_last = memcmp(key.mv_data, writer->last_key, sizeof writer->last_key) > 0;
    if (is_last) memcpy(writer->last_key, key.mv_data, sizeof writer->last_key);
    return mdb_cursor_put(writer->cursor, &key, &value, is_last ? MDB_APPEND : 0); /* appending fills pages */
}

static int write_items(RealDisk *real, MDB_txn *txn, Bytes batch) {
    EntityWriter entities = {0};
    int code = entity_writer_init(&entities, txn, real->spaces[SPACE_ENTITIES]);
    Space space;
    for (Bytes key_bytes, value_bytes; !code && batch_next(&batch, &space, &key_bytes, &value_bytes);) {
        MDB_val key = value_of(key_bytes), value = value_of(value_bytes);
        if (value.mv_size == 0) {
            code = mdb_del(txn, real->spaces[space], &key, NULL);
            if (code == MDB_NOTFOUND) code = 0;
        } else if (space == SPACE_ENTITIES) {
            code = entity_writer_put(&entities, key, value);
        } else {
            code = mdb_put(txn, real->spaces[space], &key, &value, 0);
        }
    }
    return code;
}

static int table_write(Disk *disk, Bytes batch) {
    RealDisk *real = (RealDisk *)disk;
    int dead_readers; /* of a killed tool, which would keep free pages from being used again */
    (void)mdb_reader_check(real->env, &dead_readers);
    MDB_txn *txn;
    int code = mdb_txn_begin(real->env, NULL, 0, &txn);
    if (code) return code;
    code = write_items(real, txn, batch);
    if (code)
        mdb_txn_abort(txn);
    else
        code = mdb_txn_commit(txn);
    return explain_write_failure(real, code);
}

static int read_begin(Disk *disk, TableRead **out) {
    return mdb_txn_begin(((RealDisk *)disk)->env, NULL, MDB_RDONLY, (MDB_txn **)out);
}

static void read_end(Disk *disk, TableRead *table_read) {
    mdb_txn_abort((MDB_txn *)table_read);
}

static int find(Disk *disk, TableRead *table_read, Space space, bool or_next, Bytes *key, Bytes *value) {
    MDB_txn *txn = (MDB_txn *)table_read;
    MDB_dbi dbi = ((RealDisk *)disk)->spaces[space];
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

void disk_lmdb_init(RealDisk *real) {
    real->disk.table_open = table_open;
    real->disk.table_close = table_close;
    real->disk.table_write = table_write;
    real->disk.read_begin = read_begin;
    real->disk.read_end = read_end;
    real->disk.find = find;
}
