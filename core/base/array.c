#include "core/base/array.h"

#include <assert.h>
#include <string.h>

enum { FIRST_CAPACITY = 8 };

bool array_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_size) {
    assert(count <= *capacity);
    size_t most = SIZE_MAX / 4 / item_size;
    if (count > most || extra > most - count) return false;
    size_t wanted = *capacity ? 2 * *capacity : FIRST_CAPACITY;
    if (wanted < count + extra) wanted = count + extra;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = realloc(memory, wanted * item_size);
    if (!memory) return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = wanted;
    return true;
}
