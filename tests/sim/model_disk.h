/* A disk in memory that keeps only the promises that a real one makes: what was not synced may be dropped,
 * torn or reordered by a power loss, file names included, and a failed call may have done part of its work.
 * LMDB is modelled as atomic commits. Background jobs run when chance says so, also between another's disk
 * calls. */
#ifndef TESTS_SIM_MODEL_DISK_H
#define TESTS_SIM_MODEL_DISK_H

#include "store/disk/disk.h"

Disk *model_disk_new(void);

/* Replaces the disk's one subdirectory, which gets the room that is free now. `rename` takes files out of it.
 */
Disk *model_disk_new_subdirectory(Disk *disk);

/* As `cp -a` makes one, without the subdirectory. The two share LMDB's rows, and so any damage to those. */
Disk *model_disk_copy(Disk *disk);

/* Runs one waiting background job, if there is any. */
void model_disk_run_job(Disk *disk);

/* Whether a job has ended since the last call, or has yet to. */
bool model_disk_wakes(Disk *disk);

/* The process has died: its files close, and its jobs never run. */
void model_disk_end_process(Disk *disk);

/* The kernel gets round to all that is unsynced. */
void model_disk_write_back(Disk *disk);

/* Settles every unsynced write by chance. */
void model_disk_lose_power(Disk *disk);

/* Deletes the log's files, as an operator may after a clean stop. */
void model_disk_delete_log(Disk *disk);

bool model_disk_has(Disk *disk, const char *name);

/* Deletes a file behind the server's back. */
void model_disk_delete(Disk *disk, const char *name);

/* Open files and read transactions. */
int model_disk_handles(Disk *disk);
uint64_t model_disk_log_bytes(Disk *disk);

/* Files cannot grow once they would take more than the capacity, which is at first UINT64_MAX. */
void model_disk_set_capacity(Disk *disk, uint64_t bytes);
uint64_t model_disk_used_bytes(const Disk *disk);

/* A bit of the disk, in each copy that the model has of it; or a value of LMDB, and the older one that a lost
 * write would leave in its place. All zeros is none. */
typedef struct {
    char *bytes[2];
    int bit;
    Bytes *value, *older_value;
} Damage;

/* Never in the log's last frame, where damage cannot be told from a torn write. */
Damage model_disk_pick_in_log(Disk *disk);
Damage model_disk_pick_in_last_frame(Disk *disk);
Damage model_disk_pick_in_table(Disk *disk);
/* In the first value of LMDB that has this text. */
Damage model_disk_pick_in_text(Disk *disk, const char *text);
Damage model_disk_pick_in_history(Disk *disk);
/* Any whose name starts so. */
Damage model_disk_pick_in_file(Disk *disk, const char *prefix);

/* Zeroes the log's last synced writes, and gives how many. */
size_t model_disk_zero_last_frames(Disk *disk, size_t most);

/* Does the damage. A second call mends the damage, if nothing has been written since. */
void damage_toggle(Damage damage);

#endif
