/* Tells a node's own directory from a copy of it, which may be from an earlier day.
 *
 * No program can give a copied file the inode and the change time of the original. So at each start a node
 * makes an empty file anew, and keeps a hash of those two in the node's file. Two names take turns, so that
 * a crash leaves the one that is on record. */
#include "store/internal.h"

#include <errno.h>
#include <xxhash.h>

static const char *name_of(uint64_t origin) {
    return origin & 1 ? "origin-1" : "origin-0";
}

/* The lowest bit is that of `turn`, and chooses the name. The result is never 0. */
static int read_origin(Disk *disk, uint64_t turn, uint64_t *out) {
    FileFacts facts = {0};
    int code = disk->describe(disk, name_of(turn), &facts);
    char changed[sizeof facts.changed_ns];
    save_le64(changed, facts.changed_ns);
    *out = XXH3_64bits_withSeed(changed, sizeof changed, facts.inode) << 2 | 2 | (turn & 1);
    return code;
}

/* A copy that is put back within one run may leave the origin alone, as rsync does, but not the log's
 * receipt. That is then another file, or one whose times were set. */
static Status check_receipt(Disk *disk, bool *is_copy, Error *error) {
    Receipt receipt;
    FileFacts facts;
    if (receipt_read(disk, &receipt, error)) return error->status;
    if (!receipt.end.segment) return STATUS_OK;
    int code = disk->describe(disk, RECEIPT_NAME, &facts);
    if (code) return disk_error(disk, code, "read", RECEIPT_NAME, error);
    *is_copy = facts.inode != receipt.inode || facts.changed_ns != facts.written_ns;
    return STATUS_OK;
}

Status origin_check(Disk *disk, uint64_t origin, bool *is_copy, Error *error) {
    uint64_t found;
    int code = read_origin(disk, origin, &found);
    if (code && code != ENOENT) return disk_error(disk, code, "read", name_of(origin), error);
    *is_copy = code || found != origin;
    return *is_copy ? STATUS_OK : check_receipt(disk, is_copy, error);
}

int origin_make_next(Disk *disk, uint64_t origin, uint64_t *out) {
    const char *name = name_of(origin + 1);
    int file, code = disk->remove(disk, name);
    uint64_t size;
    if (!code || code == ENOENT) code = disk->open(disk, name, FILE_REPLACE, &file, &size);
    if (code) return code;
    code = disk->sync(disk, file);
    disk->close(disk, file);
    if (!code) code = disk->sync_names(disk);
    return code ? code : read_origin(disk, origin + 1, out);
}

void origin_remove_previous(Disk *disk, uint64_t origin) {
    (void)disk->remove(disk, name_of(origin + 1));
}

/* The node's file and the receipt are written from memory. So if old contents were put into the files
 * meanwhile, the next start still has the vote, and misses the rounds. */
void store_keep_origin(Store *store) {
    NodeFileState *state = &store->node;
    ReceiptWriter *writer = &store->log.receipt;
    uint64_t found;
    Error failure;
    if (!state->file.id || store_is_broken(store) || read_origin(store->disk, state->origin, &found) ||
        found == state->origin || store_sync_wait(store, &failure))
        return;
    receipt_write(writer, writer->receipt.end, writer->receipt.commit);
    receipt_sync(writer);
    NodeFile file = state->file;
    state->has_new_origin = false;
    if (store_save_node_file(store, &file, &failure)) store_notice(store, "%s", failure.message);
}
