/* What reading and writing a volume share. Numbers of fixed width are little-endian. */
#ifndef STORE_HISTORY_VOLUME_FORMAT_H
#define STORE_HISTORY_VOLUME_FORMAT_H

#include "store/history/volume.h"

/* Offsets in a volume's header. */
enum {
    VOLUME_VERSION_AT = 8,
    VOLUME_IDENTITY_AT = 16,
    VOLUME_FIELDS_AT = 32,
    VOLUME_CHECKSUM_AT = VOLUME_FIELDS_AT + sizeof(VolumeHeader),
};

/* Offsets in a commit record. */
enum { COMMIT_NUMBER_AT = 4, COMMIT_NEXT_OID_AT = 12 };

/* The stamp's time is what lies below the entry's kind. */
#define STAMP_TIME_MASK ((UINT64_C(1) << ENTRY_KIND_SHIFT) - 1)

/* Copies between a struct of uint64_t alone and its stored form, in either direction. */
static inline void copy_fields(void *to, const void *from, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t field = load_le64((const char *)from + at);
        memcpy((char *)to + at, &field, sizeof field);
    }
}

/* Fills in the first VOLUME_CHECKSUM_AT + 8 bytes. */
void volume_header_encode(char *block, const Identity *identity, const VolumeHeader *header);

/* Opens a volume so that it goes through the page cache, as the same blocks are read again and again. */
int volume_open(Disk *disk, const char *name, FileMode mode, int *file);

#endif
