#include "core/base/byte_buffer.h"

#include "core/base/short_copy.h"

#include <arpa/inet.h>

enum { FIRST_CAPACITY = 256, ARRAY_32 = 0xdd, MAP_32 = 0xdf };

bool byte_buffer_grow(ByteBuffer *buffer, size_t extra) {
    size_t limit = buffer->limit ? buffer->limit : SIZE_MAX / 2;
    char *data = NULL;
    if (extra <= limit - buffer->size) {
        size_t capacity = buffer->capacity ? 2 * buffer->capacity : FIRST_CAPACITY;
        if (capacity < buffer->size + extra) capacity = buffer->size + extra;
        if (capacity > limit) capacity = limit;
        data = realloc(buffer->data, capacity);
        if (data) buffer->capacity = capacity;
    }
    if (data)
        buffer->data = data;
    else
        buffer->failed = true;
    return data != NULL;
}

void byte_buffer_deinit(ByteBuffer *buffer) {
    free(buffer->data);
    *buffer = (ByteBuffer){.limit = buffer->limit};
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
