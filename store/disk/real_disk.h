/* What the parts of the real disk share: disk.c (files), and the other files named disk_*.c. */
#ifndef STORE_DISK_REAL_DISK_H
#define STORE_DISK_REAL_DISK_H

#include "store/disk/disk.h"
#include "store/disk/lmdb_pages.h"
#include "store/store.h"

#include <lmdb.h>
#include <pthread.h>

enum { FREE_LIST_DBI = 0 };
enum { PRIVATE_FILE_MODE = 0600, PRIVATE_DIRECTORY_MODE = 0700 };

typedef struct RealDisk RealDisk;

typedef struct {
    RealDisk *disk; /* NULL until the worker is hired */
    pthread_t thread;
    pthread_cond_t has_job;
    Job *job;
} WorkerThread;

struct RealDisk {
    Disk disk;
    DiskOptions options;
    int directory;

    MDB_env *env;
    MDB_dbi spaces[SPACE_COUNT]; /* 0 for one that the file lacks so far */
    size_t page_size;
    const char *map_start; /* of LMDB's map; NULL if that is unknown */
    MapGuard *guard;       /* of LMDB's map */
    uint64_t found_cached; /* values in a row that the kernel had, or was trusted to have */
    long major_faults;     /* of the thread that asks, when they were last counted */
    LmdbPages broken;      /* in place of `env`, if the disk `has_broken_page` */

    pthread_mutex_t mutex; /* guards each worker's `job`, and `stopping` */
    pthread_cond_t job_done;
    WorkerThread workers[WORKER_COUNT];
    bool stopping;
};

/* Each fills in its part of the interface. */
void disk_lmdb_usage_init(RealDisk *real);
void disk_lmdb_init(RealDisk *real);
void disk_page_cache_init(RealDisk *real);
int disk_workers_init(RealDisk *real);
void disk_workers_deinit(RealDisk *real);

#endif
