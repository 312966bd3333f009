/* How many keys a range of a Map has. Neither function tells an observer what it read. */
#ifndef CORE_TYPES_MAP_COUNT_H
#define CORE_TYPES_MAP_COUNT_H

#include "core/types/map.h"

/* Exact for a range within a few leaves, and otherwise usually within a factor of two. It visits a few nodes
 * on each level of the tree, however long the range is. */
size_t map_estimate(Vm *vm, Map *map, MapRange range);

/* Counts the first keys of a forward range, a leaf at a time, up to `most`. If there are that many, adds the
 * last of them to `last`. */
size_t map_count(Vm *vm, Map *map, MapRange range, size_t most, KeyBuilder *last);

#endif
