/* A growing array of any type, outside the VM's heap. All zeros is an empty one.
 *
 *     ARRAY_OF(Oid) ids = {0};
 *     if (!array_append(&ids, oid)) return out_of_memory();
 *     for (size_t i = 0; i < ids.count; i++) visit(ids.items[i]);
 *     array_deinit(&ids);
 *
 * Growing moves the items. The macros evaluate their arguments more than once. */
#ifndef CORE_BASE_ARRAY_H
#define CORE_BASE_ARRAY_H

#include "core/base/status.h"

#include <stdbool.h>
#include <stdlib.h>

#define ARRAY_OF(Type)                                                                                       \
    struct {                                                                                                 \
        __typeof__(Type) *items;                                                                             \
        size_t count, capacity;                                                                              \
    }

/* Makes room for `extra` more items. False, with the array as it was, if memory ran out. */
#define array_reserve(array, extra)                                                                          \
    (LIKELY((extra) <= (array)->capacity - (array)->count) ||                                                \
     array_grow(&(array)->items, &(array)->capacity, (array)->count, (extra), sizeof *(array)->items))

/* Adds an item at the end, and fails as array_reserve does. */
#define array_append(array, ...)                                                                             \
    (array_reserve(array, 1) && ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, true))

/* Frees the memory, and leaves an empty array. */
#define array_deinit(array)                                                                                  \
    (free((void *)(array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

/* For array_reserve. `items` is the address of the array's pointer. */
MUST_USE bool array_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_size);

#endif
