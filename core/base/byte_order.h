/* Numbers of fixed width, little-endian and big-endian, at any alignment. */
#ifndef CORE_BASE_BYTE_ORDER_H
#define CORE_BASE_BYTE_ORDER_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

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
