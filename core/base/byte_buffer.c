#include "core/base/byte_buffer.h"

#include "core/base/huge_pages.h"
#include "core/base/short_copy.h"

#include <arpa/inet.h>
#include <sys/mman.h>

enum {
    FIRST_CAPACITY = 256,
    MODEST_STEP = 1 << 20,
    HUGE_CAPACITY = 16 << 20,
    ARRAY_32 = 0xdd,
    MAP_32 = 0xdf
};

/* open(2) warns that a fork during O_DIRECT I/O can corrupt data in both processes, as copy-on-write takes
 * the pages from under the device. Memory that is advised MADV_DONTFORK is exempt, so any thread may fork at
 * any time. */
static char *grow_direct(const ByteBuffer *buffer, size_t capacity) {
    char *data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return NULL;
    if (madvise(data, capacity, MADV_DONTFORK) != 0) {
        munmap(data, capacity);
        return NULL;
    }
    if (capacity >= HUGE_CAPACITY) prefer_huge_pages(data, capacity);
    if (buffer->data) {
        memcpy(data, buffer->data, buffer->size);
        munmap(buffer->data, buffer->capacity);
    }
    return data;
}

static char *grow_to(const ByteBuffer *buffer, size_t capacity) {
    if (buffer->is_direct) return grow_direct(buffer, capacity);
    char *data = realloc(buffer->data, capacity);
    if (data && capacity >= HUGE_CAPACITY) prefer_huge_pages(data, capacity);
    return data;
}

bool byte_buffer_grow(ByteBuffer *buffer, size_t extra) {
    size_t limit = buffer->limit ? buffer->limit : SIZE_MAX / 2;
    char *data = NULL;
    bool is_within_limit = extra <= limit - buffer->size;
    if (is_within_limit) {
        size_t capacity = buffer->capacity ? 2 * buffer->capacity : FIRST_CAPACITY;
        if (capacity < buffer->size + extra) capacity = buffer->size + extra;
        if (capacity > limit) capacity = limit;
        data = grow_to(buffer, capacity);
        /* Near a limit on memory, a large buffer that cannot double may still grow. */
        if (!data && capacity > buffer->size + extra + MODEST_STEP) {
            capacity = buffer->size + extra + MODEST_STEP;
            data = grow_to(buffer, capacity);
        }
        if (data) buffer->capacity = capacity;
    }
    if (data) {
        buffer->data = data;
        return true;
    }
    buffer->failed = true;
    buffer->was_refused = is_within_limit;
    return false;
}

void byte_buffer_deinit(ByteBuffer *buffer) {
    if (!buffer->is_direct)
        free(buffer->data);
    else if (buffer->data)
        munmap(buffer->data, buffer->capacity);
    *buffer = (ByteBuffer){.limit = buffer->limit, .is_direct = buffer->is_direct};
}

static __attribute__((noinline)) int append_slowly(ByteBuffer *buffer, const char *data, size_t size) {
    return byte_buffer_append(buffer, data, size) ? 0 : -1;
}

static int write_packed(void *context, const char *data, size_t size) {
    ByteBuffer *buffer = context;
    if (UNLIKELY(size == 0 || size > buffer->capacity - buffer->size))
        return append_slowly(buffer, data, size);
    buffer->size += size;
    short_copy(buffer->data + buffer->size - size, data, size);
    return 0;
}

msgpack_packer byte_buffer_packer(ByteBuffer *buffer) {
    return (msgpack_packer){buffer, write_packed};
}

static OpenContainer open_container(ByteBuffer *buffer, uint8_t format) {
    OpenContainer container = {.offset = buffer->size};
    const uint8_t header[5] = {format};
    byte_buffer_append(buffer, header, sizeof header);
    return container;
}

OpenContainer byte_buffer_open_array(ByteBuffer *buffer) {
    return open_container(buffer, ARRAY_32);
}

OpenContainer byte_buffer_open_map(ByteBuffer *buffer) {
    return open_container(buffer, MAP_32);
}

void byte_buffer_close(ByteBuffer *buffer, OpenContainer container) {
    uint32_t count = htonl(container.count);
    if (!buffer->failed) memcpy(buffer->data + container.offset + 1, &count, sizeof count);
}
