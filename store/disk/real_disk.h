/* What the parts of the real disk share: disk.c (files), disk_lmdb.c and disk_lanes.c. */
#ifndef STORE_DISK_REAL_DISK_H
#define STORE_DISK_REAL_DISK_H

#include "store/disk/disk.h"
#include "store/store.h"

#include <lmdb.h>
#include <pthread.h>

enum { PRIVATE_FILE_MODE = 0600, PRIVATE_DIRECTORY_MODE = 0700 };

typedef struct RealDisk RealDisk;

typedef struct {
    RealDisk *disk;
    pthread_t thread;
    pthread_cond_t has_job;
    Job *job;
} LaneThread;

struct RealDisk {
    Disk disk;
    DiskOptions options;
    int directory;

    MDB_env *env;
    MDB_dbi spaces[SPACE_COUNT];

    pthread_mutex_t mutex; /* guards each lane's `job`, and `stopping` */
    pthread_cond_t job_done;
    LaneThread lanes[LANE_COUNT];
    int lanes_started;
    bool stopping;
};

/* Each fills in its part of the interface. */
void disk_lmdb_init(RealDisk *real);
int disk_lanes_init(RealDisk *real);
void disk_lanes_deinit(RealDisk *real);

#endif
