/* A disk in memory that keeps only the promises that a real one makes: what was not synced may be dropped,
 * torn or reordered by a power loss, file names included, and a failed call may have done part of its work.
 * LMDB is modelled as atomic commits. Background jobs run when chance says so, also between another's disk
 * calls. */
#ifndef TESTS_SIM_MODEL_DISK_H
#define TESTS_SIM_MODEL_DISK_H

#include "store/disk/disk.h"

Disk *model_disk_new(void);

/* Runs one waiting background job, if there is any. */
void model_disk_run_job(Disk *disk);

/* Settles every unsynced write by chance. */
void model_disk_lose_power(Disk *disk);

/* Deletes the log's files, as an operator may after a clean stop. */
void model_disk_delete_log(Disk *disk);

/* Open files and read transactions. */
int model_disk_handles(Disk *disk);
uint64_t model_disk_log_bytes(Disk *disk);

#endif
