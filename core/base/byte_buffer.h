/* A growing run of bytes outside the VM's heap. All zeros is an empty one with no limit. */
#ifndef CORE_BASE_BYTE_BUFFER_H
#define CORE_BASE_BYTE_BUFFER_H

#include "core/base/bytes.h"

#include <assert.h>
#include <msgpack.h>
#include <stdbool.h>

typedef struct {
    char *data;
    size_t size, capacity;
    size_t limit;     /* of `size`; 0 for none */
    bool failed;      /* something did not fit, so packing needs only one check at its end */
    bool was_refused; /* if `failed`: it was for want of memory, and not for the limit */
    /* Set before first use, for a file opened with O_DIRECT: the memory is aligned to a page, and a forked
     * process does not inherit it. */
    bool is_direct;
} ByteBuffer;

/* For byte_buffer_reserve. */
bool byte_buffer_grow(ByteBuffer *buffer, size_t extra);

/* Makes room for `extra` bytes past `size`. False, with `failed` set, past the limit or without memory. */
static inline bool byte_buffer_reserve(ByteBuffer *buffer, size_t extra) {
    return LIKELY(extra <= buffer->capacity - buffer->size) || byte_buffer_grow(buffer, extra);
}

/* Appends into room that is reserved. */
static inline void byte_buffer_put(ByteBuffer *buffer, Bytes bytes) {
    assert(bytes.size <= buffer->capacity - buffer->size);
    if (bytes.size > 0) memcpy(buffer->data + buffer->size, bytes.data, bytes.size);
    buffer->size += bytes.size;
}

static inline bool byte_buffer_append(ByteBuffer *buffer, const void *data, size_t size) {
    if (size == 0) return true;
    if (!byte_buffer_reserve(buffer, size)) return false;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

static inline Bytes byte_buffer_bytes(const ByteBuffer *buffer) {
    return (Bytes){buffer->data, buffer->size};
}

static inline void byte_buffer_clear(ByteBuffer *buffer) {
    buffer->size = 0;
    buffer->failed = false;
}

/* Frees the memory. The buffer stays usable, with its limit. */
void byte_buffer_deinit(ByteBuffer *buffer);

/* Clears the buffer, and frees its memory if one large use made it grow far. */
static inline void byte_buffer_recycle(ByteBuffer *buffer) {
    enum { KEPT_CAPACITY = 8 << 20 };
    if (UNLIKELY(buffer->capacity > KEPT_CAPACITY)) byte_buffer_deinit(buffer);
    byte_buffer_clear(buffer);
}

/* A packer that appends to `buffer`, which must stay where it is. */
msgpack_packer byte_buffer_packer(ByteBuffer *buffer);

/* An array or a map whose count is known only at its end: open it, pack, counting, and close it. */
typedef struct {
    size_t offset;
    uint32_t count;
} OpenContainer;

OpenContainer byte_buffer_open_array(ByteBuffer *buffer);
OpenContainer byte_buffer_open_map(ByteBuffer *buffer);
void byte_buffer_close(ByteBuffer *buffer, OpenContainer container);

#endif
