/* Reading a mapped page that the disk cannot give, or that was cut off the file, raises SIGBUS. Within a
 * guarded map such a page turns into zeros instead, which no checksum passes, and the guard remembers it. */
#ifndef STORE_DISK_MAP_GUARD_H
#define STORE_DISK_MAP_GUARD_H

#include "core/base/bytes.h"

typedef struct MapGuard MapGuard;

/* NULL, which the other calls accept, if the process has too many maps to guard. */
MapGuard *map_guard_new(Bytes map);
void map_guard_free(MapGuard *guard);

/* Whether the map no longer shows the whole file. */
bool map_guard_has_faulted(const MapGuard *guard);

#endif
