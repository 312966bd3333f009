/* A growing run of bytes, and the fixed-width numbers of the stored formats. */
#ifndef STORE_BUFFER_H
#define STORE_BUFFER_H

#include "core/base/status.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

/* All zeros is an empty buffer. */
typedef struct {
    char *data;
    size_t size, capacity;
    size_t alignment; /* of `data`, if it needs more than malloc gives */
} StoreBuffer;

/* Makes room for `extra` bytes past `size`. */
MUST_USE Status store_buffer_grow(StoreBuffer *buffer, size_t extra, Error *error);
MUST_USE static inline Status store_buffer_reserve(StoreBuffer *buffer, size_t extra, Error *error) {
    bool has_room = buffer->data && extra <= buffer->capacity - buffer->size;
    return LIKELY(has_room) ? STATUS_OK : store_buffer_grow(buffer, extra, error);
}

/* Empties the buffer, and gives its memory back if one large use blew it up. */
void store_buffer_clear(StoreBuffer *buffer);
void store_buffer_deinit(StoreBuffer *buffer);

Status store_out_of_memory(Error *error);

/* Orders as memcmp does, the shorter first. */
int store_key_compare(Bytes left, Bytes right);

static inline bool store_key_has_prefix(Bytes key, Bytes prefix) {
    return key.size >= prefix.size && (prefix.size == 0 || memcmp(key.data, prefix.data, prefix.size) == 0);
}

/* Appends into reserved room. */
static inline void store_buffer_put(StoreBuffer *buffer, Bytes bytes) {
    if (bytes.size > 0) memcpy(buffer->data + buffer->size, bytes.data, bytes.size);
    buffer->size += bytes.size;
}

MUST_USE static inline Status store_buffer_append(StoreBuffer *buffer, Bytes bytes, Error *error) {
    if (store_buffer_reserve(buffer, bytes.size, error)) return error->status;
    store_buffer_put(buffer, bytes);
    return STATUS_OK;
}

static inline Bytes store_buffer_bytes(const StoreBuffer *buffer) {
    return (Bytes){buffer->data, buffer->size};
}

static inline Bytes bytes_after(Bytes bytes, size_t count) {
    return (Bytes){bytes.data + count, bytes.size - count};
}

static inline uint32_t load_le32(const char *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

static inline uint64_t load_le64(const char *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return le64toh(value);
}

static inline uint32_t load_be32(const char *at) {
    return __builtin_bswap32(load_le32(at));
}

static inline uint64_t load_be64(const char *at) {
    return __builtin_bswap64(load_le64(at));
}

static inline void save_le32(char *at, uint32_t value) {
    value = htole32(value);
    memcpy(at, &value, sizeof value);
}

static inline void save_le64(char *at, uint64_t value) {
    value = htole64(value);
    memcpy(at, &value, sizeof value);
}

static inline void save_be32(char *at, uint32_t value) {
    save_le32(at, __builtin_bswap32(value));
}

static inline void save_be64(char *at, uint64_t value) {
    save_le64(at, __builtin_bswap64(value));
}

#endif
