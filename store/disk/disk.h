/* Everything that the store asks of the machine: the files of one directory, LMDB and threads.
 * The simulation (tests/sim) puts a model in its place.
 *
 * Calls that give an int give 0, an errno value or an LMDB code. Any thread may make them. */
#ifndef STORE_DISK_DISK_H
#define STORE_DISK_DISK_H

#include "core/base/byte_buffer.h"
#include "store/disk/file_span.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Reads and writes bypass the page cache. So their offsets and sizes are multiples of DISK_BLOCK, and their
 * memory is a ByteBuffer that `is_direct`. */
enum { DISK_BLOCK = 4096, DISK_NAME_SIZE = 32, DISK_ALLOCATION_UNIT = 64 << 10 };

typedef enum { FILE_READ, FILE_WRITE, FILE_REPLACE } FileMode;

/* The named databases inside LMDB. The two old ones held format 1's data. */
typedef enum {
    SPACE_META,
    SPACE_OLD_ENTITIES,
    SPACE_OLD_SYSTEM,
    SPACE_NODES,
    SPACE_COPIES,
    SPACE_COUNT
} Space;

/* Each worker is a thread that runs one job at a time. The store's own come first. The rest exist only once
 * they are hired. They call `fetch`, or read snapshots (server/engine/readers/pool.c). The patient ones have
 * the lowest priority. */
enum { FETCH_WORKERS = 4, READ_WORKERS_MAX = 64 };
typedef enum {
    WORKER_LOG,
    WORKER_SEGMENTS,
    WORKER_SWEEP,
    WORKER_HISTORY,
    WORKER_FIRST_FETCH,
    WORKER_FIRST_QUICK = WORKER_FIRST_FETCH + FETCH_WORKERS,
    WORKER_FIRST_RELIEF = WORKER_FIRST_QUICK + READ_WORKERS_MAX,
    WORKER_FIRST_PATIENT = WORKER_FIRST_RELIEF + READ_WORKERS_MAX,
    WORKER_COUNT = WORKER_FIRST_PATIENT + READ_WORKERS_MAX
} Worker;

typedef struct Job {
    void (*run)(void *context);
    void *context;
    atomic_bool done;
} Job;

/* One write of an LMDB transaction. A batch is a run of them, each followed by its key and its value. */
typedef struct {
    uint32_t value_size; /* 0 removes the key */
    uint16_t key_size;
    uint16_t space;
} BatchItem;

/* Adds an item and its key, and reserves room for the value, which is to follow. False if memory ran out. */
static inline bool batch_begin_item(ByteBuffer *batch, Space space, Bytes key, size_t value_size) {
    BatchItem item = {(uint32_t)value_size, (uint16_t)key.size, (uint16_t)space};
    if (!byte_buffer_reserve(batch, sizeof item + key.size + value_size)) return false;
    byte_buffer_put(batch, (Bytes){(const char *)&item, sizeof item});
    byte_buffer_put(batch, key);
    return true;
}

/* Takes one item off the front of `*batch`; false at the end. */
static inline bool batch_next(Bytes *batch, Space *space, Bytes *key, Bytes *value) {
    if (batch->size == 0) return false;
    BatchItem item;
    memcpy(&item, batch->data, sizeof item);
    *space = (Space)item.space;
    *key = (Bytes){batch->data + sizeof item, item.key_size};
    *value = (Bytes){key->data + key->size, item.value_size};
    *batch = bytes_after(*batch, sizeof item + key->size + value->size);
    return true;
}

/* What the pages of LMDB's file are used for. */
typedef struct {
    uint64_t end_bytes;    /* up to the last page that was ever used */
    uint64_t used_bytes;   /* by the newest commit */
    uint64_t pinned_bytes; /* freed, but kept for a reader */
    uint64_t run_bytes;    /* free, and in runs that take pieces of the size that was asked about */
} TableUsage;

/* What the file system keeps of a file. A write sets both times. A program can set the second, and that moves
 * the first to the present. */
typedef struct {
    uint64_t inode, changed_ns, written_ns;
} FileFacts;

typedef struct TableRead TableRead;
typedef struct Disk Disk;
typedef void NameVisitor(void *context, const char *name);

struct Disk {
    const char *path;     /* of the directory, for messages */
    bool has_broken_page; /* LMDB's own structure is damaged, so the open table can only be read, by exact
                             keys */
    atomic_bool has_met_damage; /* a reader of the table, on any thread, has met a damaged record */
    atomic_bool has_peers;      /* other nodes have the database, so damage calls for no backup */

    int (*open)(Disk *disk, const char *name, FileMode mode, int *file, uint64_t *size);
    void (*close)(Disk *disk, int file);
    int (*read)(Disk *disk, int file, uint64_t offset, char *into, size_t size); /* ENODATA past the end */
    int (*write)(Disk *disk, int file, uint64_t offset, Bytes bytes);
    int (*sync)(Disk *disk, int file);
    void (*use_cache)(Disk *disk, int file); /* the page cache, after all; a model may leave it NULL */
    int (*describe)(Disk *disk, const char *name, FileFacts *out);

    /* Has `size` bytes of the disk set aside for a file, which is made if need be, so that writing up to
     * there cannot fail for lack of room. The file's length stays. `size` is a multiple of
     * DISK_ALLOCATION_UNIT; 0 only asks. `*held` is what the file has then, also after a failure. */
    int (*allocate)(Disk *disk, const char *name, uint64_t size, uint64_t *held);
    uint64_t (*room)(Disk *disk); /* the bytes that are free */
    uint64_t (*size)(Disk *disk); /* of the whole file system; a model may leave it NULL */

    /* Maps a file of one block, which FILE_REPLACE makes zeroed. What is stored in the block outlasts the
     * process, and perhaps not a power cut. A model may leave these two NULL. */
    int (*map)(Disk *disk, const char *name, FileMode mode, void **block);
    void (*unmap)(Disk *disk, void *block);

    /* A change of names is durable only after sync_names. */
    int (*list)(Disk *disk, NameVisitor *visit, void *context);
    int (*rename)(Disk *disk, const char *from, const char *to);
    int (*remove)(Disk *disk, const char *name);
    int (*sync_names)(Disk *disk);

    /* A subdirectory, made if need be, as a disk of its own that starts no jobs. `rename` moves its files out
     * by names of the form CHILD/FILE. remove_child deletes a closed one with its files. A model that is
     * never a node's disk may leave these three NULL. */
    Status (*open_child)(Disk *disk, const char *name, Disk **out, Error *error);
    void (*close_child)(Disk *disk, Disk *child);
    int (*remove_child)(Disk *disk, const char *name);

    /* One LMDB file is open at a time. FILE_REPLACE makes an empty one; otherwise ENOENT if there is none,
     * ENODATA if it is empty or cut, and EADDRNOTAVAIL if `map_bytes` cannot be mapped. While a file is being
     * built, no read transaction may outlast a write. */
    int (*table_open)(Disk *disk, const char *name, FileMode mode);
    void (*table_close)(Disk *disk);
    /* One atomic, synced transaction. After a failure it may or may not have happened. */
    int (*table_write)(Disk *disk, Bytes batch);
    /* `oldest` is the oldest read transaction that will last, or NULL. With a `piece_bytes` other than 0 it
     * reads the whole list of free pages. */
    int (*table_usage)(Disk *disk, TableRead *oldest, uint64_t piece_bytes, TableUsage *out);

    /* What a read transaction gives out is valid until it ends. One thread uses it at a time. */
    int (*read_begin)(Disk *disk, TableRead **out);
    void (*read_end)(Disk *disk, TableRead *table_read);
    /* Finds `*key`, or with `or_next` the first key at or above it, and puts it in `*key`; else ENOENT. */
    int (*find)(Disk *disk, TableRead *table_read, Space space, bool or_next, Bytes *key, Bytes *value);
    /* Whether a value that `find` gave can be read without waiting for the disk; if not, where it lies. A
     * model may leave these two NULL. */
    bool (*is_cached)(Disk *disk, Bytes value, FileSpan *span);
    /* Waits until the kernel has cached these parts of LMDB's file, which need not be open. A failure is left
     * for whoever reads them next. */
    void (*fetch)(Disk *disk, const FileSpan *spans, size_t count);
    /* Whether a damaged header of a page would make the next write of some value fail. It reads a page of
     * each value. A model may leave it NULL. */
    bool (*has_bad_header)(Disk *disk, TableRead *table_read);

    /* Makes sure that the worker exists. Only the thread that starts jobs may call it. */
    int (*hire)(Disk *disk, Worker worker);
    /* The worker must be free. The job must stay in place until it is done. */
    void (*start)(Disk *disk, Worker worker, Job *job);
    void (*wait)(Disk *disk, Job *job);
};

static inline bool job_is_done(Job *job) {
    return atomic_load_explicit(&job->done, memory_order_acquire);
}

typedef struct {
    const char *directory;
    bool create; /* the directory, if it is missing */
    uint64_t map_bytes;
    uint64_t map_margin_bytes;   /* mapped beyond `map_bytes`, or beyond a file that is larger than that */
    void (*wake)(void *context); /* called after each job; may be NULL */
    void *context;
} DiskOptions;

/* The real disk. Locks the directory: ERR_CONFLICT if another process has it, else ERR_STORAGE. */
MUST_USE Status disk_open(const DiskOptions *options, Disk **out, Error *error);
void disk_close(Disk *disk);

/* Opens the real disk's directory again, without its lock, in a forked process that only reads. */
MUST_USE Status disk_reopen(Disk *disk, Error *error);

/* Describes `code` as the failure to `verb` the file `name`. Returns ERR_STORAGE. */
Status disk_error(const Disk *disk, int code, const char *verb, const char *name, Error *error);

/* Whether nothing more can be read or written in LMDB until it is opened again. */
bool disk_code_is_fatal(int code);
bool disk_code_is_lack_of_room(int code);

#endif
