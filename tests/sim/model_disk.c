#include "tests/sim/model_disk.h"

#include "tests/sim/world.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

enum { SECTOR = 512, NAMES_MAX = 512, FILES_MAX = 16, ROWS_MAX = 256 };

typedef struct Write {
    struct Write *next;
    uint64_t offset;
    size_t size;
    char bytes[];
} Write;

typedef struct {
    char *bytes;
    size_t size, capacity;
} Image;

typedef struct {
    Space space;
    Bytes key, value;
} TableRow;

/* One commit of LMDB: its rows in order. */
struct TableRead {
    size_t count;
    const TableRow *rows[];
};

typedef struct Inode {
    struct Inode *older;
    Image seen, durable;
    Write *unsynced;
    TableRead *seen_table, *durable_table;
    uint64_t held_bytes; /* set aside by `allocate` */
} Inode;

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
} NameChange;

typedef struct {
    Disk disk;
    Directory seen, durable;
    NameChange *unsynced_names;
    Inode *inodes, *files[FILES_MAX], *table;
    Job *jobs[WORKER_COUNT];
    int handles;
} ModelDisk;

/* ---- Jobs and faults ---- */

static void run_worker(ModelDisk *model, Worker worker) {
    Job *job = model->jobs[worker];
    if (!job) return;
    model->jobs[worker] = NULL;
    job->run(job->context);
    atomic_store(&job->done, true);
}

void model_disk_run_job(Disk *disk) {
    run_worker((ModelDisk *)disk, (Worker)below(WORKER_COUNT));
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

/* Every call starts here. Returns false if the process has crashed. */
static bool is_alive(Disk *disk) {
    if (one_in(8)) model_disk_run_job(disk);
    world.now_us += below(1000);
    if (meets_fault(FAULT_CRASH)) world.is_dead = true;
    world.faults += world.is_dead;
    return !world.is_dead;
}

static bool finds_no_room(void) {
    world.faults += world.is_full;
    return world.is_full;
}

/* ---- Names ---- */

static DirectoryLink *link_of(Directory *directory, const char *name) {
    for (size_t i = 0; i < directory->count; i++)
        if (strcmp(directory->links[i].name, name) == 0) return &directory->links[i];
    return NULL;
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

static void change_name(ModelDisk *model, const char *from, const char *to, Inode *inode) {
    NameChange *change = world_allocate(sizeof *change), **end = &model->unsynced_names;
    (void)snprintf(change->from, sizeof change->from, "%s", from);
    (void)snprintf(change->to, sizeof change->to, "%s", to);
    change->inode = inode;
    while (*end) end = &(*end)->next;
    *end = change;
    apply_name_change(&model->seen, change);
}

static Inode *create_inode(ModelDisk *model, const char *name) {
    Inode *inode = world_allocate(sizeof *inode);
    inode->older = model->inodes;
    model->inodes = inode;
    change_name(model, "", name, inode);
    return inode;
}

static int names_rename(Disk *disk, const char *from, const char *to) {
    if (!is_alive(disk) || meets_fault(FAULT_NAME)) return EIO;
    const DirectoryLink *link = link_of(&((ModelDisk *)disk)->seen, from);
    if (link) change_name((ModelDisk *)disk, from, to, link->inode);
    return link ? 0 : ENOENT;
}

static int names_remove(Disk *disk, const char *name) {
    return names_rename(disk, name, "");
}

static int names_list(Disk *disk, NameVisitor *visit, void *context) {
    if (!is_alive(disk) || meets_fault(FAULT_READ)) return EIO;
    const Directory *seen = &((ModelDisk *)disk)->seen;
    for (size_t i = 0; i < seen->count; i++) visit(context, seen->links[i].name);
    return 0;
}

static void settle_names(ModelDisk *model, bool by_chance) {
    for (const NameChange *change = model->unsynced_names; change; change = change->next)
        if (!by_chance || one_in(2)) apply_name_change(&model->durable, change);
    model->unsynced_names = NULL;
    model->seen.count = model->durable.count;
    memcpy(model->seen.links, model->durable.links, model->durable.count * sizeof(DirectoryLink));
}

static int names_sync(Disk *disk) {
    if (!is_alive(disk) || meets_fault(FAULT_SYNC)) return EIO;
    settle_names((ModelDisk *)disk, false);
    return 0;
}

/* ---- Files ---- */

static char *image_at(Image *image, uint64_t offset, size_t size) {
    if (offset + size > image->capacity) {
        image->capacity = 2 * (offset + size);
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
    inode->unsynced = NULL;
}

static int file_open(Disk *disk, const char *name, FileMode mode, int *file, uint64_t *size) {
    ModelDisk *model = (ModelDisk *)disk;
    if (!is_alive(disk) || meets_fault(FAULT_NAME)) return EIO;
    const DirectoryLink *link = link_of(&model->seen, name);
    if (!link && mode != FILE_REPLACE) return ENOENT;
    Inode *inode = link ? link->inode : create_inode(model, name);
    /* Truncating is the worst for a file that a crash could bring back under an older name. */
    if (mode == FILE_REPLACE) *inode = (Inode){.older = inode->older};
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
    if (!is_alive(disk) || meets_fault(FAULT_READ)) return EIO;
    const Image *seen = &inode_of(disk, file)->seen;
    if (offset + size > seen->size) return ENODATA;
    memcpy(into, seen->bytes + offset, size);
    return 0;
}

static int file_write(Disk *disk, int file, uint64_t offset, Bytes bytes) {
    expect_aligned(offset, bytes.data, bytes.size);
    if (!is_alive(disk)) return EIO;
    Inode *inode = inode_of(disk, file);
    int code = meets_fault(FAULT_WRITE)                                                            ? EIO
               : offset + bytes.size > MAX(inode->seen.size, inode->held_bytes) && finds_no_room() ? ENOSPC
                                                                                                   : 0;
    size_t size = code ? below(bytes.size / SECTOR + 1) * SECTOR : bytes.size;
    if (size == 0) return code;
    Write *write = world_allocate(sizeof *write + size), **end = &inode->unsynced;
    *write = (Write){.offset = offset, .size = size};
    memcpy(write->bytes, bytes.data, size);
    while (*end) end = &(*end)->next;
    *end = write;
    memcpy(image_at(&inode->seen, offset, size), bytes.data, size);
    return code;
}

static int file_sync(Disk *disk, int file) {
    if (!is_alive(disk)) return EIO;
    Inode *inode = inode_of(disk, file);
    if (meets_fault(FAULT_SYNC)) {
        /* The writes may be lost for good, so that a second sync would succeed without them. */
        if (one_in(2)) settle_by_chance(inode);
        return EIO;
    }
    const DirectoryLink *being_made = link_of(&((ModelDisk *)disk)->seen, "log.new");
    if (without_log_sync && !(being_made && being_made->inode == inode)) return 0;
    for (const Write *write = inode->unsynced; write; write = write->next)
        memcpy(image_at(&inode->durable, write->offset, write->size), write->bytes, write->size);
    inode->unsynced = NULL;
    return 0;
}

static int file_allocate(Disk *disk, const char *name, uint64_t size, uint64_t *held) {
    ModelDisk *model = (ModelDisk *)disk;
    *held = 0;
    if (!is_alive(disk) || meets_fault(FAULT_NAME)) return EIO;
    const DirectoryLink *link = link_of(&model->seen, name);
    if (!link && size == 0) return ENOENT;
    Inode *inode = link ? link->inode : create_inode(model, name);
    *held = MAX(inode->seen.size, inode->held_bytes);
    if (size > *held && finds_no_room()) return ENOSPC;
    *held = inode->held_bytes = MAX(size, *held);
    return 0;
}

static uint64_t disk_room(Disk *disk) {
    return finds_no_room() ? 0 : (uint64_t)1 << 40;
}

/* ---- LMDB ---- */

static int table_open(Disk *disk, const char *name, FileMode mode) {
    ModelDisk *model = (ModelDisk *)disk;
    EXPECT(!model->table, "LMDB was opened twice");
    if (!is_alive(disk) || meets_fault(FAULT_NAME)) return EIO;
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

/* The index of the first row at or above a key. */
static size_t row_index(const TableRow *const *rows, size_t count, Space space, Bytes key, bool *is_equal) {
    size_t index = 0;
    int order = 1;
    while (index < count && (order = rows[index]->space != space ? (int)rows[index]->space - (int)space
                                                                 : bytes_compare(rows[index]->key, key)) < 0)
        index++;
    *is_equal = index < count && order == 0;
    return index;
}

static TableRead *table_with(const TableRead *before, Bytes batch) {
    char *kept = world_allocate(batch.size);
    if (batch.size) memcpy(kept, batch.data, batch.size);
    batch.data = kept;
    const TableRow *rows[ROWS_MAX];
    size_t count = before->count;
    memcpy(rows, before->rows, count * sizeof(TableRow *));
    for (TableRow item; batch_next(&batch, &item.space, &item.key, &item.value);) {
        bool exists;
        size_t index = row_index(rows, count, item.space, item.key, &exists);
        if (exists) memmove(&rows[index], &rows[index + 1], (--count - index) * sizeof(TableRow *));
        if (item.value.size == 0) continue;
        EXPECT(count < ROWS_MAX, "freed entities pile up in LMDB");
        memmove(&rows[index + 1], &rows[index], (count++ - index) * sizeof(TableRow *));
        TableRow *row = world_allocate(sizeof *row);
        *row = item;
        rows[index] = row;
    }
    TableRead *after = world_allocate(sizeof *after + count * sizeof(TableRow *));
    after->count = count;
    memcpy(after->rows, rows, count * sizeof(TableRow *));
    return after;
}

static int table_write(Disk *disk, Bytes batch) {
    if (!is_alive(disk)) return EIO;
    if (!one_in(4) && finds_no_room()) return ENOSPC;
    Inode *table = ((ModelDisk *)disk)->table;
    bool fails = meets_fault(FAULT_WRITE) || meets_fault(FAULT_SYNC);
    if (fails && one_in(2)) return EIO;
    table->seen_table = table_with(table->seen_table, batch);
    if (!fails || one_in(2)) table->durable_table = table->seen_table;
    return is_alive(disk) && !fails ? 0 : EIO;
}

static int table_usage(Disk *disk, TableRead *oldest, uint64_t piece_bytes, TableUsage *out) {
    if (!is_alive(disk) || meets_fault(FAULT_READ)) return EIO;
    const TableRead *table = ((ModelDisk *)disk)->table->seen_table;
    *out = (TableUsage){0};
    for (size_t i = 0; i < table->count; i++)
        out->used_bytes += table->rows[i]->key.size + table->rows[i]->value.size;
    out->end_bytes = out->used_bytes;
    return 0;
}

static int read_begin(Disk *disk, TableRead **out) {
    if (!is_alive(disk) || meets_fault(FAULT_READ)) return EIO;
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
    size_t index = row_index(table_read->rows, table_read->count, space, *key, &is_equal);
    if (!is_equal && !(or_next && index < table_read->count && table_read->rows[index]->space == space))
        return ENOENT;
    *key = table_read->rows[index]->key;
    *value = table_read->rows[index]->value;
    return 0;
}

/* ---- The disk ---- */

Disk *model_disk_new(void) {
    ModelDisk *model = world_allocate(sizeof *model);
    model->disk = (Disk){.path = "sim",
                         .open = file_open,
                         .close = file_close,
                         .read = file_read,
                         .write = file_write,
                         .sync = file_sync,
                         .allocate = file_allocate,
                         .room = disk_room,
                         .list = names_list,
                         .rename = names_rename,
                         .remove = names_remove,
                         .sync_names = names_sync,
                         .table_open = table_open,
                         .table_close = table_close,
                         .table_write = table_write,
                         .table_usage = table_usage,
                         .read_begin = read_begin,
                         .read_end = read_end,
                         .find = find,
                         .start = job_start,
                         .wait = job_wait};
    return &model->disk;
}

void model_disk_lose_power(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    settle_names(model, true);
    for (Inode *inode = model->inodes; inode; inode = inode->older) {
        settle_by_chance(inode);
        inode->seen_table = inode->durable_table;
    }
}

static bool is_segment(const DirectoryLink *link) {
    return strncmp(link->name, "log-", 4) == 0;
}

void model_disk_delete_log(Disk *disk) {
    ModelDisk *model = (ModelDisk *)disk;
    for (size_t i = model->seen.count; i-- > 0;) {
        DirectoryLink link = model->seen.links[i];
        if (is_segment(&link)) change_name(model, link.name, "", link.inode);
    }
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
