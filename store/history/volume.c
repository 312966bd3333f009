#include "store/history/volume_format.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <xxhash.h>

#define NAME_PREFIX "history-"

SegmentName volume_name(uint64_t number) {
    SegmentName name;
    (void)snprintf(name.text, sizeof name.text, NAME_PREFIX "%012" PRIu64, number);
    return name;
}

uint64_t volume_number_of(const char *name) {
    if (!bytes_have_prefix(bytes_of(name), bytes_of(NAME_PREFIX))) return 0;
    uint64_t number = strtoull(name + strlen(NAME_PREFIX), NULL, 10);
    return strcmp(name, volume_name(number).text) == 0 ? number : 0;
}

static void note_name(void *context, const char *name) {
    VolumeNumbers *listing = context;
    uint64_t number = volume_number_of(name);
    listing->failed |= number && !array_append(&listing->numbers, number);
}

int volumes_list(Disk *disk, VolumeNumbers *out) {
    *out = (VolumeNumbers){0};
    int code = disk->list(disk, note_name, out);
    return !code && out->failed ? ENOMEM : code;
}

/* A key that is not listed has no past, so that a new kind of secret is safe from the start. */
KeyRule system_key_rule(Bytes key) {
    static const char *const with_past[] = {"condemned/", "history/pin", "name/", "retraction/", "upgrade"};
    if (bytes_have_prefix(key, bytes_of("key/"))) return KEY_IS_HIDDEN;
    for (size_t i = 0; i < COUNT_OF(with_past); i++)
        if (bytes_have_prefix(key, bytes_of(with_past[i]))) return KEY_HAS_PAST;
    return KEY_IS_PRESENT;
}

Oid volume_id_limit(const TableReader *table) {
    return MAX(table->trees.entities.id_limit, table->state.checkpoint.next_oid);
}

void volume_begin_at(VolumeHeader *header, const TableReader *table) {
    header->base = table->state.checkpoint;
    header->oldest = table->state.newest;
    header->time_us = table->state.history.time_us;
    if (header->time_us) header->reach_us = header->time_us;
    header->id_limit = volume_id_limit(table);
}

void volume_header_encode(char *block, const Identity *identity, const VolumeHeader *header) {
    static const char magic[VOLUME_VERSION_AT] = {'S', 'l', 'o', 't', 'D', 'B', 'h', 'i'};
    memcpy(block, magic, sizeof magic);
    save_le64(block + VOLUME_VERSION_AT, FORMAT_VERSION);
    memcpy(block + VOLUME_IDENTITY_AT, identity->bytes, sizeof identity->bytes);
    copy_fields(block + VOLUME_FIELDS_AT, header, sizeof *header);
    save_le64(block + VOLUME_CHECKSUM_AT, XXH3_64bits(block, VOLUME_CHECKSUM_AT));
}

/* The first part's link cannot cover the volume's own end, which depends on that link. */
uint64_t volume_header_checksum(const Identity *identity, const VolumeHeader *header) {
    char block[VOLUME_CHECKSUM_AT + sizeof(uint64_t)];
    VolumeHeader endless = *header;
    endless.own_end = (VolumeEnd){0};
    volume_header_encode(block, identity, &endless);
    return load_le64(block + VOLUME_CHECKSUM_AT);
}

int volume_open(Disk *disk, const char *name, FileMode mode, int *file) {
    uint64_t size;
    int code = disk->open(disk, name, mode, file, &size);
    if (!code && disk->use_cache) disk->use_cache(disk, *file);
    return code;
}
