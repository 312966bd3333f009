/* Reads a data.mdb whose LMDB structure is broken or cut short, by searching the whole file for the nodes of
 * the table (docs/internals/table.md#salvage). */
#ifndef STORE_SCAVENGE_H
#define STORE_SCAVENGE_H

#include "store/store.h"

/* Gives a disk for a store that `salvages`, which shows what was found as a sound table. The `notice` of
 * `options` hears of each thing that is not proven. The disk lasts, and holds the directory's lock, until the
 * process ends. Fails with ERR_NOT_FOUND if the file holds nothing of the present format. */
MUST_USE Status scavenge(const StoreOptions *options, Disk **out, Error *error);

#endif
