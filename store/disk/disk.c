#include "store/disk/real_disk.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int directory_of(Disk *disk) {
    return ((RealDisk *)disk)->directory;
}

static int code_of(int result) {
    return result < 0 ? errno : 0;
}

static int file_open(Disk *disk, const char *name, FileMode mode, int *file, uint64_t *size) {
    static const int flags[] = {
        [FILE_READ] = O_RDONLY, [FILE_WRITE] = O_RDWR, [FILE_REPLACE] = O_RDWR | O_CREAT | O_TRUNC};
    int opened = openat(directory_of(disk), name, flags[mode] | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (opened < 0) return errno;
    struct stat status;
    if (fstat(opened, &status) < 0) {
        int code = errno;
        close(opened);
        return code;
    }
    /* Going past the page cache makes a sync faster. If the file system refuses, all is as safe. */
    (void)fcntl(opened, F_SETFL, O_DIRECT);
    *file = opened;
    *size = (uint64_t)status.st_size;
    return 0;
}

static void file_use_cache(Disk *disk, int file) {
    (void)fcntl(file, F_SETFL, 0);
}

static uint64_t nanoseconds_of(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static int file_describe(Disk *disk, const char *name, FileFacts *out) {
    struct stat status;
    if (fstatat(directory_of(disk), name, &status, 0) < 0) return errno;
    *out = (FileFacts){status.st_ino, nanoseconds_of(status.st_ctim), nanoseconds_of(status.st_mtim)};
    return 0;
}

static void file_close(Disk *disk, int file) {
    close(file);
}

static void assert_aligned(uint64_t offset, const char *memory, size_t size) {
    assert(offset % DISK_BLOCK == 0);
    assert((uintptr_t)memory % DISK_BLOCK == 0);
    assert(size % DISK_BLOCK == 0);
}

static int file_read(Disk *disk, int file, uint64_t offset, char *into, size_t size) {
    assert_aligned(offset, into, size);
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(file, into + done, size - done, (off_t)(offset + done)));
        if (count <= 0) return count < 0 ? errno : ENODATA;
        done += (size_t)count;
    }
    return 0;
}

static int file_write(Disk *disk, int file, uint64_t offset, Bytes bytes) {
    assert_aligned(offset, bytes.data, bytes.size);
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pwrite(file, bytes.data + done, bytes.size - done, (off_t)(offset + done)));
        if (count < 0) return errno;
        done += (size_t)count;
    }
    return 0;
}

static int file_sync(Disk *disk, int file) {
    int code = code_of(fdatasync(file));
    /* Linux marks the pages that it failed to write as clean. Drop them, or a recovery would read from the
     * cache what the disk lacks. */
    if (code) (void)posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    return code;
}

/* The count of blocks includes the file system's own for the file, so it is rounded down. */
static uint64_t held_bytes(int file) {
    struct stat status;
    if (fstat(file, &status) < 0) return 0;
    uint64_t allocated = (uint64_t)status.st_blocks * S_BLKSIZE;
    return allocated - allocated % DISK_ALLOCATION_UNIT;
}

static int file_allocate(Disk *disk, const char *name, uint64_t size, uint64_t *held) {
    *held = 0;
    int file =
        openat(directory_of(disk), name, O_WRONLY | O_CLOEXEC | (size ? O_CREAT : 0), PRIVATE_FILE_MODE);
    if (file < 0) return errno;
    uint64_t from = held_bytes(file);
    int code = 0;
    if (from < size)
        code = code_of(
            TEMP_FAILURE_RETRY(fallocate(file, FALLOC_FL_KEEP_SIZE, (off_t)from, (off_t)(size - from))));
    /* A file system that sets nothing aside must not stop all writes. */
    if (code == EOPNOTSUPP) code = 0;
    *held = code ? held_bytes(file) : MAX(from, size);
    close(file);
    return code;
}

static int file_map(Disk *disk, const char *name, FileMode mode, void **block) {
    int file = -1;
    uint64_t size;
    int code = file_open(disk, name, mode, &file, &size);
    if (code) return code;
    /* A write to a sparse file's mapping on a full disk is SIGBUS. */
    code = posix_fallocate(file, 0, DISK_BLOCK);
    if (!code) *block = mmap(NULL, DISK_BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (!code && *block == MAP_FAILED) code = errno;
    close(file);
    return code;
}

static void file_unmap(Disk *disk, void *block) {
    (void)munmap(block, DISK_BLOCK);
}

static uint64_t disk_bytes(Disk *disk, bool free_only) {
    static const uint64_t plenty = (uint64_t)1 << 60;
    struct statvfs figures;
    /* A file system that has no size, such as ramfs, gives zeros. */
    if (fstatvfs(directory_of(disk), &figures) < 0 || figures.f_blocks == 0) return plenty;
    return MIN((free_only ? figures.f_bavail : figures.f_blocks) * figures.f_frsize, plenty);
}

static uint64_t disk_room(Disk *disk) {
    return disk_bytes(disk, true);
}

static uint64_t disk_size(Disk *disk) {
    return disk_bytes(disk, false);
}

static int names_list(Disk *disk, NameVisitor *visit, void *context) {
    struct dirent **entries;
    int count = scandirat(directory_of(disk), ".", &entries, NULL, NULL);
    if (count < 0) return errno;
    for (int i = 0; i < count; i++) {
        visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return 0;
}

static int names_rename(Disk *disk, const char *from, const char *to) {
    return code_of(renameat(directory_of(disk), from, directory_of(disk), to));
}

static int names_remove(Disk *disk, const char *name) {
    return code_of(unlinkat(directory_of(disk), name, 0));
}

static int names_sync(Disk *disk) {
    return code_of(fsync(directory_of(disk)));
}

static Status child_open(Disk *disk, const char *name, Disk **out, Error *error) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", disk->path, name) >= (int)sizeof path)
        return disk_error(disk, ENAMETOOLONG, "make", name, error);
    DiskOptions options = ((RealDisk *)disk)->options;
    options.directory = path;
    options.create = true;
    return disk_open(&options, out, error);
}

static void child_close(Disk *disk, Disk *child) {
    disk_close(child);
}

static int child_remove(Disk *disk, const char *name) {
    int directory = openat(directory_of(disk), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = directory < 0 ? NULL : fdopendir(directory);
    if (!listing) {
        int code = errno;
        if (directory >= 0) close(directory);
        return code;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) (void)unlinkat(directory, entry->d_name, 0);
    closedir(listing);
    return code_of(unlinkat(directory_of(disk), name, AT_REMOVEDIR));
}

static int sync_parent(int directory) {
    int parent = openat(directory, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0) return errno;
    int code = code_of(fsync(parent));
    close(parent);
    return code;
}

static Status open_directory(RealDisk *real, Error *error) {
    const char *path = real->disk.path;
    bool made = real->options.create && mkdir(path, PRIVATE_DIRECTORY_MODE) == 0;
    if (real->options.create && !made && errno != EEXIST)
        return error_set(error, ERR_STORAGE, "cannot make the data directory %s: %s", path, strerror(errno));
    real->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = code_of(real->directory);
    if (!code && made) code = sync_parent(real->directory);
    if (code)
        return error_set(error, ERR_STORAGE, "cannot open the data directory %s: %s", path, strerror(code));
    return STATUS_OK;
}

Status disk_reopen(Disk *disk, Error *error) {
    RealDisk *real = (RealDisk *)disk;
    real->options.create = false;
    return open_directory(real, error);
}

/* The lock is on the directory itself, so there is no lock file to delete by mistake or to find room for. */
static Status lock_directory(RealDisk *real, Error *error) {
    if (flock(real->directory, LOCK_EX | LOCK_NB) == 0) return STATUS_OK;
    if (errno != EWOULDBLOCK)
        return error_set(error, ERR_STORAGE, "cannot lock %s: %s", real->disk.path, strerror(errno));
    return error_set(error, ERR_CONFLICT,
                     "%s is in use: another server holds its lock; connect to that server, or stop it first",
                     real->disk.path);
}

static Status start_workers(RealDisk *real, Error *error) {
    int code = disk_workers_init(real);
    return code ? error_set(error, ERR_STORAGE, "cannot start a thread: %s", strerror(code)) : STATUS_OK;
}

Status disk_open(const DiskOptions *options, Disk **out, Error *error) {
    if (sodium_init() < 0) return error_set(error, ERR_STORAGE, "libsodium cannot start");
    size_t path_size = strlen(options->directory) + 1;
    RealDisk *real = malloc(sizeof *real + path_size);
    if (!real) return store_out_of_memory(error);
    *real = (RealDisk){
        .disk = {.path = (char *)(real + 1),
                 .open = file_open,
                 .close = file_close,
                 .read = file_read,
                 .write = file_write,
                 .sync = file_sync,
                 .allocate = file_allocate,
                 .use_cache = file_use_cache,
                 .describe = file_describe,
                 .room = disk_room,
                 .size = disk_size,
                 .map = file_map,
                 .unmap = file_unmap,
                 .list = names_list,
                 .rename = names_rename,
                 .remove = names_remove,
                 .sync_names = names_sync,
                 .open_child = child_open,
                 .close_child = child_close,
                 .remove_child = child_remove},
        .options = *options,
        .directory = -1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .job_done = PTHREAD_COND_INITIALIZER,
    };
    memcpy(real + 1, options->directory, path_size);
    disk_lmdb_init(real);
    disk_page_cache_init(real);
    disk_lmdb_usage_init(real);
    if (open_directory(real, error) || lock_directory(real, error) || start_workers(real, error)) {
        disk_close(&real->disk);
        return error->status;
    }
    *out = &real->disk;
    return STATUS_OK;
}

void disk_close(Disk *disk) {
    RealDisk *real = (RealDisk *)disk;
    disk_workers_deinit(real);
    disk->table_close(disk);
    if (real->directory >= 0) close(real->directory);
    free(real);
}

Status disk_error(const Disk *disk, int code, const char *verb, const char *name, Error *error) {
    const char *cause = mdb_strerror(code), *remedy = "";
    bool is_damage = false;
    if (code == ENOSPC || code == EDQUOT) {
        cause = "the disk is full";
        remedy = "; writes go on once there is room";
    } else if (code == ENODATA) {
        cause = "the file is empty or cut short";
        remedy = "; put back a whole copy, or restore a backup into an empty directory";
        is_damage = true;
    } else if (code == MDB_MAP_FULL) {
        cause = "it has reached its size limit";
        remedy = "; start slotdb-server with a larger --max-database";
    } else if (code == EADDRNOTAVAIL) {
        cause = "there is no room in the address space to map it at its largest size";
        remedy = "; give slotdb-server a smaller --max-database, or lift the limit (ulimit -v, valgrind)";
    } else if (code == EBADMSG && strcmp(verb, "write") == 0) {
        cause = "it has a damaged page";
        remedy = "; run `slotdb check`, and restore a backup or move the data with `slotdb dump --salvage`";
        is_damage = true;
    } else if (code == EBADMSG || code == MDB_BAD_TXN || code == MDB_INVALID || code == MDB_CORRUPTED ||
               code == MDB_PAGE_NOTFOUND || code == MDB_NOTFOUND) {
        cause = "it is damaged, or is not a SlotDB file";
        remedy = "; restore a backup into an empty directory";
        is_damage = true;
    }
    if (is_damage && disk->has_peers)
        remedy = "; start this node again if it stops, and it takes a peer's database";
    error_set(error, ERR_STORAGE, "cannot %s %s/%s: %s%s", verb, disk->path, name, cause, remedy);
    error->is_damage = is_damage;
    return ERR_STORAGE;
}

bool disk_code_is_fatal(int code) {
    return code == MDB_PANIC;
}

bool disk_code_is_lack_of_room(int code) {
    return code == ENOSPC || code == EDQUOT || code == MDB_MAP_FULL;
}
