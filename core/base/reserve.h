/* Memory that the process holds and never uses, to give up when the system refuses an allocation that cannot
 * fail. The allocation then succeeds, and the running transaction fails in place of the process.
 *
 * A limit on memory is the process's, so the reserve is too. Any thread may make these calls. */
#ifndef CORE_BASE_RESERVE_H
#define CORE_BASE_RESERVE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Sets the reserve's size, which is at first 0, and takes the reserve. */
void reserve_set_size(size_t bytes);

/* Takes the reserve again, or as much of it as the system gives. */
void reserve_refill(void);

/* Gives up the reserve, and counts that in `reserve_releases`. False if there was none left. */
bool reserve_release(void);
extern atomic_uint reserve_releases;

/* Whether an allocation of this size is sure to succeed, if need be by releasing the reserve. */
bool reserve_covers(size_t bytes);

/* Whether the system would give this much now, with no need of the reserve. */
bool reserve_is_spared_by(size_t bytes);

#endif
