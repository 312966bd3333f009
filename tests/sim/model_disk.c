#include "tests/sim/model_disk.h"

#include "store/store.h"
#include "tests/sim/world.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { SECTOR = 512, NAMES_MAX = 512, FILES_MAX = 16, FRAMES_KEPT = 16 };

typedef struct Write {
    struct Write *next;
    uint64_t offset;
    size_t size;
    bool is_whole;
    char *bytes;
} Write;

typedef struct {
    char *bytes;
    size_t size, capacity;
} Image;

typedef struct {
    Space space;
    Bytes key, value;
    Bytes older_value; /* that it replaced, if any */
} TableRow;

/* One commit of LMDB: its rows in order. */
struct TableRead {
    size_t count;
    uint64_t bytes;
    uint64_t freed_bytes; /* by all commits up to this one */
    const TableRow *rows[];
};

typedef struct Inode {
    struct Inode *older;
    uint64_t number;
    Image seen, durable;
    Write *unsynced;
    TableRead *seen_table, *durable_table;
    char *mapped;              /* its one block, if `map` made the file */
    uint64_t held_bytes;       /* set aside by `allocate` */
    uint64_t table_file_bytes; /* which never shrinks */
} Inode;

/* A synced write to the log. */
typedef struct {
    Inode *inode; /* NULL once the file has another use */
    uint64_t offset;
    size_t size;
} LogFrame;

typedef struct {
    char name[DISK_NAME_SIZE];
    Inode *inode;
} DirectoryLink;

typedef struct {
    DirectoryLink links[NAMES_MAX];
    size_t count;
} Directory;

/* Creating has no `from`, and removing no `to`. */
typedef struct NameChange {
    struct NameChange *next;
    char from[DISK_NAME_SIZE], to[DISK_NAME_SIZE];
    Inode *inode;
    char left[DISK_NAME_SIZE]; /* the name in the child, for a file that is moved out of it */
} NameChange;

typedef struct ModelDisk {
    Disk disk;
    struct ModelDisk *subdirectory;
    struct ModelDisk *parent; /* of a child, which shares its room and its power */
    Directory seen, durable;
    NameChange *unsynced_names;
    Inode *inodes, *files[FILES_MAX], *table;
    Job *jobs[WORKER_COUNT];
    Worker readers[WORKER_COUNT]; /* those that are hired */
    size_t reader_count;
    bool is_in_reader, has_woken;
    int handles;
    uint64_t capacity;
    LogFrame frames[FRAMES_KEPT]; /* the latest ones, in a ring */
    size_t frame_count;
} ModelDisk;

/* ---- Jobs and faults ---- */

static void run_worker(ModelDisk *model, Worker worker) {
    Job *job = model->jobs[worker];
    if (!job) return;
    model->jobs[worker] = NULL;
    model->is_in_reader |= worker >= WORKER_FIRST_QUICK;
    job->run(job->context);
    model->is_in_reader &= worker < WORKER_FIRST_QUICK;
    atomic_store(&job->done, true);
    model->has_woken = true;
}

void model_disk_run_job(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    run_worker(model, (Worker)below(WORKER_FIRST_FETCH));
    /* One reader cannot run inside a call of another, which may hold a lock that it needs. */
    if (model->is_in_reader || model->reader_count == 0) return;
    run_worker(model, model->readers[below(model->reader_count)]);
}

static int hire(Disk *disk, Worker worker) {
    ModelDisk *model = (ModelDisk *)disk;
    for (size_t i = 0; i < model->reader_count; i++)
        if (model->readers[i] == worker) return 0;
    if (meets_fault(FAULT_ALLOCATION)) return EAGAIN;
    model->readers[model->reader_count++] = worker;
    return 0;
}

static void job_start(Disk *disk, Worker worker, Job *job) {
    ModelDisk *model = (ModelDisk *)disk;
    EXPECT(!model->jobs[worker], "a worker was given two jobs");
    atomic_store(&job->done, false);
    model->jobs[worker] = job;
}

static void job_wait(Disk *disk, Job *job) {
    ModelDisk *model = (ModelDisk *)disk;
    for (int worker = 0; worker < WORKER_COUNT; worker++)
        if (model->jobs[worker] == job) run_worker(model, (Worker)worker);
    EXPECT(job_is_done(job), "waited for a job that was never started");
}

bool model_disk_wakes(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    bool wakes = model->has_woken;
    model->has_woken = false;
    for (int worker = 0; worker < WORKER_FIRST_QUICK; worker++) wakes |= model->jobs[worker] != NULL;
    for (size_t i = 0; i < model->reader_count; i++) wakes |= model->jobs[model->readers[i]] != NULL;
    return wakes;
}

/* Every call starts here, and the process may not live to make it. */
static void begin_call(Disk *disk) {
    if (one_in(8)) model_disk_run_job(disk);
    world.now_ns += (int64_t)below(world.disk_call_ns);
    if (meets_fault(FAULT_CRASH)) world_kill_process();
}

static bool call_fails(Disk *disk, Fault fault) {
    begin_call(disk);
    return meets_fault(fault);
}

static uint64_t space_of(const Inode *inode) {
    return MAX(inode->seen.size + inode->table_file_bytes, inode->held_bytes);
}

static ModelDisk *child_of(const ModelDisk *model) {
    return model->subdirectory;
}

static ModelDisk *root_of(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    return model->parent ? model->parent : model;
}

uint64_t model_disk_used_bytes(const Disk *disk) {
    const ModelDisk *model = (const ModelDisk *)disk;
    const Directory *seen = &model->seen;
    uint64_t bytes = child_of(model) ? model_disk_used_bytes(&child_of(model)->disk) : 0;
    for (size_t i = 0; i < seen->count; i++) bytes += space_of(seen->links[i].inode);
    return bytes;
}

void model_disk_set_capacity(Disk *disk, uint64_t bytes) {
    ((ModelDisk *)disk)->capacity = bytes;
}

static bool cannot_grow(Disk *disk, uint64_t from, uint64_t to) {
    disk = &root_of(disk)->disk;
    uint64_t capacity = ((ModelDisk *)disk)->capacity;
    if (to <= from || capacity == UINT64_MAX || model_disk_used_bytes(disk) + (to - from) <= capacity)
        return false;
    world_note_fault("the disk is full");
    return true;
}

/* ---- Names ---- */

static DirectoryLink *link_of(Directory *directory, const char *name) {
    for (size_t i = 0; i < directory->count; i++)
        if (strcmp(directory->links[i].name, name) == 0) return &directory->links[i];
    return NULL;
}

static bool is_segment(const DirectoryLink *link) {
    return strncmp(link->name, "log-", 4) == 0;
}

static bool is_in_log(const ModelDisk *model, const Inode *inode) {
    for (size_t i = 0; i < model->seen.count; i++)
        if (model->seen.links[i].inode == inode) return is_segment(&model->seen.links[i]);
    return false;
}

static void apply_name_change(Directory *directory, const NameChange *change) {
    DirectoryLink *from = link_of(directory, change->from);
    if (from && from->inode == change->inode) *from = directory->links[--directory->count];
    if (!change->to[0]) return;
    DirectoryLink *to = link_of(directory, change->to);
    EXPECT(to || directory->count < NAMES_MAX, "the log's files pile up");
    if (!to) to = &directory->links[directory->count++];
    memcpy(to->name, change->to, sizeof to->name);
    to->inode = change->inode;
}

static NameChange *change_name(ModelDisk *model, const char *from, const char *to, Inode *inode) {
    NameChange *change = world_allocate(sizeof *change), **end = &model->unsynced_names;
    (void)snprintf(change->from, sizeof change->from, "%s", from);
    (void)snprintf(change->to, sizeof change->to, "%.*s", (int)sizeof change->to - 1, to);
    change->inode = inode;
    while (*end) end = &(*end)->next;
    *end = change;
    apply_name_change(&model->seen, change);
    for (size_t i = 0; i < FRAMES_KEPT; i++)
        if (model->frames[i].inode == inode) model->frames[i].inode = NULL;
    return change;
}

static Inode *create_inode(ModelDisk *model, const char *name) {
    static uint64_t count;
    Inode *inode = world_allocate(sizeof *inode);
    inode->number = ++count;
    inode->older = root_of(&model->disk)->inodes;
    root_of(&model->disk)->inodes = inode;
    change_name(model, "", name, inode);
    return inode;
}

static void unlink_name(Directory *directory, const char *name) {
    DirectoryLink *link = link_of(directory, name);
    if (link) *link = directory->links[--directory->count];
}

static void show_durable_names(ModelDisk *model) {
    model->seen.count = model->durable.count;
    memcpy(model->seen.links, model->durable.links, model->durable.count * sizeof(DirectoryLink));
}

static void settle_names(ModelDisk *model, bool by_chance) {
    for (const NameChange *change = model->unsynced_names; change; change = change->next) {
        if (by_chance && one_in(2)) continue;
        apply_name_change(&model->durable, change);
        if (change->left[0] && child_of(model)) unlink_name(&child_of(model)->durable, change->left);
    }
    model->unsynced_names = NULL;
    show_durable_names(model);
}

/* The file arrives and leaves in one step, which a loss of power may undo. */
static int move_out_of_child(ModelDisk *model, const char *from, const char *to) {
    ModelDisk *child = child_of(model);
    const DirectoryLink *link = link_of(&child->seen, from);
    if (!link) return ENOENT;
    NameChange *change = change_name(model, "", to, link->inode);
    (void)snprintf(change->left, sizeof change->left, "%s", from);
    unlink_name(&child->seen, from);
    return 0;
}

static int names_rename(Disk *disk, const char *from, const char *to) {
    if (call_fails(disk, FAULT_NAME)) return EIO;
    if (strchr(from, '/') && !child_of((ModelDisk *)disk)) return ENOENT;
    if (strchr(from, '/')) return move_out_of_child((ModelDisk *)disk, strchr(from, '/') + 1, to);
    const DirectoryLink *link = link_of(&((ModelDisk *)disk)->seen, from);
    if (link) change_name((ModelDisk *)disk, from, to, link->inode);
    return link ? 0 : ENOENT;
}

static int names_remove(Disk *disk, const char *name) {
    return names_rename(disk, name, "");
}

static int names_list(Disk *disk, NameVisitor *visit, void *context) {
    if (call_fails(disk, FAULT_READ)) return EIO;
    const Directory *seen = &((ModelDisk *)disk)->seen;
    for (size_t i = 0; i < seen->count; i++) visit(context, seen->links[i].name);
    return 0;
}

static int names_sync(Disk *disk) {
    if (call_fails(disk, FAULT_SYNC)) return EIO;
    /* A file system logs a move out of a child before the child's later changes. */
    for (const NameChange *change = root_of(disk)->unsynced_names; change; change = change->next)
        if (change->left[0]) settle_names(root_of(disk), false);
    settle_names((ModelDisk *)disk, false);
    return 0;
}

/* ---- Files ---- */

static void forget_unsynced(Inode *inode) {
    while (inode->unsynced) {
        Write *write = inode->unsynced;
        inode->unsynced = write->next;
        free(write->bytes);
        free(write);
    }
}

static char *image_at(Image *image, uint64_t offset, size_t size) {
    if (offset + size > image->capacity) {
        image->capacity = 2 * image->capacity + offset + size;
        char *grown = world_allocate(image->capacity);
        if (image->size) memcpy(grown, image->bytes, image->size);
        image->bytes = grown;
    }
    if (offset + size > image->size) image->size = offset + size;
    return image->bytes + offset;
}

/* Each unsynced write arrives whole, not at all, or sector by sector, some of them as garbage. */
static void settle_by_chance(Inode *inode) {
    for (const Write *write = inode->unsynced; write; write = write->next) {
        enum { WHOLE, DROPPED, TORN, FATES } fate = below(FATES);
        for (size_t at = 0; at < write->size && fate != DROPPED; at += SECTOR) {
            if (fate == TORN && one_in(3)) continue;
            char *sector = image_at(&inode->durable, write->offset + at, SECTOR);
            memcpy(sector, write->bytes + at, SECTOR);
            if (fate == TORN && one_in(8)) memset(sector, (int)below(256), SECTOR);
        }
    }
    if (inode->unsynced) {
        if (inode->seen.size) memset(inode->seen.bytes, 0, inode->seen.size);
        inode->seen.size = 0;
        if (inode->durable.size)
            memcpy(image_at(&inode->seen, 0, inode->durable.size), inode->durable.bytes, inode->durable.size);
    }
    forget_unsynced(inode);
}

static int file_open(Disk *disk, const char *name, FileMode mode, int *file, uint64_t *size) {
    ModelDisk *model = (ModelDisk *)disk;
    if (call_fails(disk, FAULT_NAME)) return EIO;
    const DirectoryLink *link = link_of(&model->seen, name);
    if (!link && mode != FILE_REPLACE) return ENOENT;
    Inode *inode = link ? link->inode : create_inode(model, name);
    /* Truncating is the worst for a file that a crash could bring back under an older name. */
    if (mode == FILE_REPLACE) *inode = (Inode){.older = inode->older, .number = inode->number};
    for (*file = 0; model->files[*file]; ++*file) EXPECT(*file + 1 < FILES_MAX, "files are left open");
    model->files[*file] = inode;
    model->handles++;
    *size = inode->seen.size;
    return 0;
}

static Inode *inode_of(Disk *disk, int file) {
    EXPECT(file >= 0 && file < FILES_MAX && ((ModelDisk *)disk)->files[file], "a closed file was used");
    return ((ModelDisk *)disk)->files[file];
}

static void file_close(Disk *disk, int file) {
    (void)inode_of(disk, file);
    ((ModelDisk *)disk)->files[file] = NULL;
    ((ModelDisk *)disk)->handles--;
}

static void expect_aligned(uint64_t offset, const char *memory, size_t size) {
    EXPECT((offset | (uintptr_t)memory | size) % DISK_BLOCK == 0, "a transfer is not aligned");
}

static int file_read(Disk *disk, int file, uint64_t offset, char *into, size_t size) {
    expect_aligned(offset, into, size);
    if (call_fails(disk, FAULT_READ)) return EIO;
    const Image *seen = &inode_of(disk, file)->seen;
    if (offset + size > seen->size) return ENODATA;
    memcpy(into, seen->bytes + offset, size);
    return 0;
}

static int file_write(Disk *disk, int file, uint64_t offset, Bytes bytes) {
    expect_aligned(offset, bytes.data, bytes.size);
    begin_call(disk);
    Inode *inode = inode_of(disk, file);
    int code = meets_fault(FAULT_WRITE)                                  ? EIO
               : cannot_grow(disk, space_of(inode), offset + bytes.size) ? ENOSPC
                                                                         : 0;
    size_t size = code ? below(bytes.size / SECTOR + 1) * SECTOR : bytes.size;
    if (code == ENOSPC) size = 0;
    if (size == 0) return code;
    Write *write = world_allocate(sizeof *write), **end = &inode->unsynced;
    *write =
        (Write){.offset = offset, .size = size, .is_whole = !code, .bytes = world_copy(bytes.data, size)};
    while (*end) end = &(*end)->next;
    *end = write;
    memcpy(image_at(&inode->seen, offset, size), bytes.data, size);
    return code;
}

static void make_durable(ModelDisk *model, Inode *inode) {
    for (const Write *write = inode->unsynced; write; write = write->next) {
        memcpy(image_at(&inode->durable, write->offset, write->size), write->bytes, write->size);
        if (write->is_whole && is_in_log(model, inode))
            model->frames[model->frame_count++ % FRAMES_KEPT] = (LogFrame){inode, write->offset, write->size};
    }
    forget_unsynced(inode);
}

static int file_sync(Disk *disk, int file) {
    begin_call(disk);
    Inode *inode = inode_of(disk, file);
    if (meets_fault(FAULT_SYNC)) {
        /* The writes may be lost for good, so that a second sync would succeed without them. */
        if (one_in(2)) settle_by_chance(inode);
        return EIO;
    }
    make_durable((ModelDisk *)disk, inode);
    return 0;
}

static int file_describe(Disk *disk, const char *name, FileFacts *out) {
    if (call_fails(disk, FAULT_READ)) return EIO;
    const DirectoryLink *link = link_of(&((ModelDisk *)disk)->seen, name);
    if (link) *out = (FileFacts){.inode = link->inode->number};
    return link ? 0 : ENOENT;
}

static int file_allocate(Disk *disk, const char *name, uint64_t size, uint64_t *held) {
    ModelDisk *model = (ModelDisk *)disk;
    *held = 0;
    if (call_fails(disk, FAULT_NAME)) return EIO;
    const DirectoryLink *link = link_of(&model->seen, name);
    if (!link && size == 0) return ENOENT;
    Inode *inode = link ? link->inode : create_inode(model, name);
    *held = space_of(inode);
    if (cannot_grow(disk, *held, size)) return ENOSPC;
    *held = inode->held_bytes = MAX(size, *held);
    return 0;
}

static int file_map(Disk *disk, const char *name, FileMode mode, void **block) {
    ModelDisk *model = (ModelDisk *)disk;
    if (call_fails(disk, FAULT_NAME)) return EIO;
    const DirectoryLink *link = link_of(&model->seen, name);
    if (!link && mode != FILE_REPLACE) return ENOENT;
    if (cannot_grow(disk, link ? DISK_BLOCK : 0, DISK_BLOCK)) return ENOSPC;
    Inode *inode = link ? link->inode : create_inode(model, name);
    if (mode == FILE_REPLACE) inode->mapped = world_allocate(DISK_BLOCK);
    inode->held_bytes = DISK_BLOCK;
    model->handles++;
    *block = inode->mapped;
    return 0;
}

static void file_unmap(Disk *disk, void *block) {
    ((ModelDisk *)disk)->handles--;
}

static uint64_t disk_room(Disk *disk) {
    disk = &root_of(disk)->disk;
    uint64_t capacity = ((ModelDisk *)disk)->capacity, used = model_disk_used_bytes(disk);
    if (capacity == UINT64_MAX) return UINT64_C(1) << 40;
    world.faults++; /* a write may be refused on this answer alone */
    return capacity - MIN(used, capacity);
}

/* ---- LMDB ---- */

static int table_open(Disk *disk, const char *name, FileMode mode) {
    ModelDisk *model = (ModelDisk *)disk;
    EXPECT(!model->table, "LMDB was opened twice");
    if (call_fails(disk, FAULT_NAME)) return EIO;
    const DirectoryLink *link = link_of(&model->seen, name);
    if (mode == FILE_REPLACE) {
        model->table = create_inode(model, name);
        model->table->seen_table = world_allocate(sizeof(TableRead));
        return 0;
    }
    if (!link || !link->inode->seen_table) return link ? ENODATA : ENOENT;
    model->table = link->inode;
    return 0;
}

static void table_close(Disk *disk) {
    ((ModelDisk *)disk)->table = NULL;
}

static int row_order(const TableRow *row, Space space, Bytes key) {
    return row->space != space ? (int)row->space - (int)space : bytes_compare(row->key, key);
}

/* The index of the first row at or above a key. */
static size_t row_index(const TableRead *table, Space space, Bytes key, bool *is_equal) {
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (row_order(table->rows[middle], space, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *is_equal = low < table->count && row_order(table->rows[low], space, key) == 0;
    return low;
}

static TableRead *table_with(const TableRead *before, Bytes batch) {
    batch.data = world_copy(batch.data, batch.size);
    TableRow item;
    size_t most = before->count;
    for (Bytes rest = batch; batch_next(&rest, &item.space, &item.key, &item.value);) most++;
    TableRead *after = world_allocate(sizeof *after + most * sizeof(TableRow *));
    memcpy(after, before, sizeof *before + before->count * sizeof(TableRow *));
    while (batch_next(&batch, &item.space, &item.key, &item.value)) {
        bool exists;
        size_t index = row_index(after, item.space, item.key, &exists);
        const TableRow **at = &after->rows[index];
        item.older_value = exists ? (*at)->value : (Bytes){0};
        if (exists) {
            after->freed_bytes += (*at)->key.size + (*at)->value.size;
            after->bytes -= MIN(after->bytes, (*at)->key.size + (*at)->value.size);
            memmove(at, at + 1, (--after->count - index) * sizeof(TableRow *));
        }
        if (item.value.size == 0) continue;
        memmove(at + 1, at, (after->count++ - index) * sizeof(TableRow *));
        *at = world_copy(&item, sizeof item);
        after->bytes += item.key.size + item.value.size;
    }
    return after;
}

static int table_write(Disk *disk, Bytes batch) {
    begin_call(disk);
    Inode *table = ((ModelDisk *)disk)->table;
    /* LMDB writes the new pages beside the old ones. */
    uint64_t needed = table->seen_table->bytes + batch.size;
    if (cannot_grow(disk, space_of(table), needed)) return ENOSPC;
    if (needed > table->table_file_bytes) table->table_file_bytes = needed;
    bool fails = meets_fault(FAULT_WRITE) || meets_fault(FAULT_SYNC);
    if (fails && one_in(2)) return EIO;
    table->seen_table = table_with(table->seen_table, batch);
    if (!fails || one_in(2)) table->durable_table = table->seen_table;
    begin_call(disk);
    return fails ? EIO : 0;
}

static int table_usage(Disk *disk, TableRead *oldest, uint64_t piece_bytes, TableUsage *out) {
    if (call_fails(disk, FAULT_READ)) return EIO;
    const Inode *table = ((ModelDisk *)disk)->table;
    uint64_t used = table->seen_table->bytes;
    *out = (TableUsage){.end_bytes = table->table_file_bytes,
                        .used_bytes = used,
                        .pinned_bytes = oldest ? table->seen_table->freed_bytes - oldest->freed_bytes : 0,
                        .run_bytes = table->table_file_bytes - used};
    return 0;
}

static int read_begin(Disk *disk, TableRead **out) {
    if (call_fails(disk, FAULT_READ)) return EIO;
    *out = ((ModelDisk *)disk)->table->seen_table;
    ((ModelDisk *)disk)->handles++;
    return 0;
}

static void read_end(Disk *disk, TableRead *table_read) {
    EXPECT(((ModelDisk *)disk)->table, "LMDB was closed under a read transaction");
    ((ModelDisk *)disk)->handles--;
}

static int find(Disk *disk, TableRead *table_read, Space space, bool or_next, Bytes *key, Bytes *value) {
    bool is_equal;
    size_t index = row_index(table_read, space, *key, &is_equal);
    if (!is_equal && !(or_next && index < table_read->count && table_read->rows[index]->space == space))
        return ENOENT;
    *key = table_read->rows[index]->key;
    *value = table_read->rows[index]->value;
    return 0;
}

/* Some seeds have a file that is far larger than the kernel's cache. */
static bool is_cached(Disk *disk, Bytes value, FileSpan *span) {
    if (world.seed % 3 == 0 || !one_in(world.seed % 3 == 1 ? 2 : 20)) return true;
    *span = (FileSpan){0, value.size};
    return false;
}

static void fetch(Disk *disk, const FileSpan *spans, size_t count) {
    EXPECT(count > 0 && spans[count - 1].size > 0, "a fetch was for nothing");
}

/* ---- The disk ---- */

static Status child_open(Disk *disk, const char *name, Disk **out, Error *error) {
    ModelDisk *model = (ModelDisk *)disk;
    if (call_fails(disk, FAULT_NAME)) return disk_error(disk, EIO, "make", name, error);
    if (!child_of(model)) model->subdirectory = (ModelDisk *)model_disk_new();
    model->subdirectory->parent = model;
    model->handles++;
    *out = &model->subdirectory->disk;
    return STATUS_OK;
}

static void child_close(Disk *disk, Disk *child) {
    EXPECT(model_disk_handles(child) == 0, "a subdirectory was closed with a file open");
    table_close(child);
    ((ModelDisk *)disk)->handles--;
}

static int child_remove(Disk *disk, const char *name) {
    ModelDisk *model = (ModelDisk *)disk;
    if (call_fails(disk, FAULT_NAME)) return EIO;
    if (!child_of(model)) return ENOENT;
    model->subdirectory = NULL;
    return 0;
}

Disk *model_disk_new(void) {
    ModelDisk *model = world_allocate(sizeof *model);
    model->disk = (Disk){.path = "sim",
                         .open = file_open,
                         .close = file_close,
                         .read = file_read,
                         .write = file_write,
                         .sync = file_sync,
                         .allocate = file_allocate,
                         .describe = file_describe,
                         .room = disk_room,
                         .map = file_map,
                         .unmap = file_unmap,
                         .list = names_list,
                         .rename = names_rename,
                         .remove = names_remove,
                         .sync_names = names_sync,
                         .open_child = child_open,
                         .close_child = child_close,
                         .remove_child = child_remove,
                         .table_open = table_open,
                         .table_close = table_close,
                         .table_write = table_write,
                         .table_usage = table_usage,
                         .read_begin = read_begin,
                         .read_end = read_end,
                         .is_cached = is_cached,
                         .fetch = fetch,
                         .find = find,
                         .hire = hire,
                         .start = job_start,
                         .wait = job_wait};
    model->capacity = UINT64_MAX;
    return &model->disk;
}

Disk *model_disk_new_subdirectory(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    model->subdirectory = (ModelDisk *)model_disk_new();
    model->subdirectory->parent = model;
    return &model->subdirectory->disk;
}

static void copy_image(Image *to, const Image *from) {
    if (from->size) memcpy(image_at(to, 0, from->size), from->bytes, from->size);
}

Disk *model_disk_copy(Disk *disk) {
    ModelDisk *copy = (ModelDisk *)model_disk_new();
    const Directory *seen = &((ModelDisk *)disk)->seen;
    for (const DirectoryLink *link = seen->links; link < seen->links + seen->count; link++) {
        if (link->inode->mapped) continue;
        Inode *inode = create_inode(copy, link->name);
        copy_image(&inode->seen, &link->inode->seen);
        copy_image(&inode->durable, &link->inode->seen);
        inode->seen_table = inode->durable_table = link->inode->seen_table;
        inode->table_file_bytes = link->inode->table_file_bytes;
    }
    settle_names(copy, false);
    return &copy->disk;
}

void model_disk_end_process(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    memset(model->files, 0, sizeof model->files);
    memset(model->jobs, 0, sizeof model->jobs);
    model->reader_count = 0;
    model->is_in_reader = false;
    model->table = NULL;
    model->handles = 0;
    if (child_of(model)) model_disk_end_process(&child_of(model)->disk);
}

static char *mapped_block(const ModelDisk *model) {
    for (size_t i = 0; i < model->seen.count; i++)
        if (model->seen.links[i].inode->mapped) return model->seen.links[i].inode->mapped;
    return NULL;
}

void model_disk_write_back(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    for (Inode *inode = model->inodes; inode; inode = inode->older) make_durable(model, inode);
    settle_names(model, false);
}

void model_disk_lose_power(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    char *block = mapped_block(model);
    if (child_of(model)) settle_names(child_of(model), true);
    settle_names(model, true);
    if (child_of(model)) show_durable_names(child_of(model));
    if (block && (mapped_block(model) != block || one_in(8))) {
        memset(block, 0, DISK_BLOCK);
        world.mapped_blocks_lost++;
    }
    for (Inode *inode = model->inodes; inode; inode = inode->older) {
        settle_by_chance(inode);
        inode->seen_table = inode->durable_table;
    }
}

void model_disk_delete_log(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    for (size_t i = model->seen.count; i-- > 0;) {
        DirectoryLink link = model->seen.links[i];
        if (is_segment(&link)) change_name(model, link.name, "", link.inode);
    }
    settle_names(model, false);
}

bool model_disk_has(Disk *disk, const char *name) {
    return link_of(&((ModelDisk *)disk)->seen, name) != NULL;
}

void model_disk_delete(Disk *disk, const char *name) {
    ModelDisk *model = (ModelDisk *)disk;
    change_name(model, name, "", link_of(&model->seen, name)->inode);
    settle_names(model, false);
}

int model_disk_handles(Disk *disk) {
    return ((ModelDisk *)disk)->handles;
}

uint64_t model_disk_log_bytes(Disk *disk) {
    const Directory *seen = &((ModelDisk *)disk)->seen;
    uint64_t bytes = 0;
    for (size_t i = 0; i < seen->count; i++)
        bytes += is_segment(&seen->links[i]) ? seen->links[i].inode->seen.size : 0;
    return bytes;
}

/* ---- Damage ---- */

void damage_toggle(Damage damage) {
    for (size_t i = 0; i < COUNT_OF(damage.bytes); i++)
        if (damage.bytes[i]) *damage.bytes[i] = (char)(*damage.bytes[i] ^ damage.bit);
    if (!damage.value) return;
    Bytes value = *damage.value;
    *damage.value = *damage.older_value;
    *damage.older_value = value;
}

static Damage pick_in_frame(const LogFrame *frame) {
    uint64_t at = frame->offset + below(one_in(2) ? 128 : frame->size);
    if (!frame->inode || at >= frame->inode->durable.size) return (Damage){0};
    return (Damage){.bytes = {frame->inode->seen.bytes + at, frame->inode->durable.bytes + at},
                    .bit = 1 << below(8)};
}

Damage model_disk_pick_in_log(Disk *disk) {
    const ModelDisk *model = (ModelDisk *)disk;
    if (model->frame_count < 2) return (Damage){0};
    size_t older = model->frame_count < FRAMES_KEPT ? model->frame_count - 1 : FRAMES_KEPT - 1;
    return pick_in_frame(&model->frames[(model->frame_count - 2 - below(older)) % FRAMES_KEPT]);
}

Damage model_disk_pick_in_last_frame(Disk *disk) {
    const ModelDisk *model = (ModelDisk *)disk;
    return model->frame_count ? pick_in_frame(&model->frames[(model->frame_count - 1) % FRAMES_KEPT])
                              : (Damage){0};
}

size_t model_disk_zero_last_frames(Disk *disk, size_t most) {
    ModelDisk *model = (ModelDisk *)disk;
    size_t count = 0;
    for (; count < MIN(most, MIN(model->frame_count, FRAMES_KEPT)); count++) {
        const LogFrame *frame = &model->frames[(model->frame_count - 1 - count) % FRAMES_KEPT];
        if (!frame->inode || frame->offset + frame->size > frame->inode->durable.size) break;
        memset(frame->inode->seen.bytes + frame->offset, 0, frame->size);
        memset(frame->inode->durable.bytes + frame->offset, 0, frame->size);
    }
    return count;
}

Damage model_disk_pick_in_table(Disk *disk) {
    const DirectoryLink *link = link_of(&((ModelDisk *)disk)->seen, TABLE_NAME);
    const TableRead *table = link ? link->inode->seen_table : NULL;
    if (!table || table->count == 0) return (Damage){0};
    TableRow *row = (TableRow *)table->rows[below(table->count)];
    world_trace("the victim is a row of space %d, with %zu bytes", row->space, row->value.size);
    if (row->older_value.size && one_in(3))
        return (Damage){.value = &row->value, .older_value = &row->older_value};
    Bytes victim = one_in(4) ? row->key : row->value;
    return (Damage){.bytes = {(char *)victim.data + below(victim.size)}, .bit = 1 << below(8)};
}

Damage model_disk_pick_in_text(Disk *disk, const char *text) {
    const DirectoryLink *link = link_of(&((ModelDisk *)disk)->seen, TABLE_NAME);
    const TableRead *table = link ? link->inode->seen_table : NULL;
    for (size_t i = 0; table && i < table->count; i++) {
        char *found = memmem(table->rows[i]->value.data, table->rows[i]->value.size, text, strlen(text));
        if (found) return (Damage){.bytes = {found + below(strlen(text))}, .bit = (int)(1 + below(255))};
    }
    return (Damage){0};
}

Damage model_disk_pick_in_file(Disk *disk, const char *prefix) {
    const Directory *seen = &((ModelDisk *)disk)->seen;
    for (size_t i = 0, from = below(seen->count + 1); i < seen->count; i++) {
        const DirectoryLink *link = &seen->links[(from + i) % seen->count];
        const Inode *inode = link->inode;
        size_t size = MIN(inode->seen.size, inode->durable.size);
        if (strncmp(link->name, prefix, strlen(prefix)) != 0 || size < DISK_BLOCK) continue;
        /* Most of a small part's block is padding. */
        size_t at = below(size / DISK_BLOCK) * DISK_BLOCK + below(one_in(2) ? 256 : DISK_BLOCK);
        return (Damage){.bytes = {inode->seen.bytes + at, inode->durable.bytes + at}, .bit = 1 << below(8)};
    }
    return (Damage){0};
}

Damage model_disk_pick_in_history(Disk *disk) {
    return model_disk_pick_in_file(disk, "history-");
}
