#include "store/log/receipt.h"

#include <errno.h>
#include <xxhash.h>

static const char MAGIC[8] = {'S', 'l', 'o', 't', 'D', 'B', 's', 'y'};

enum {
    IDENTITY_AT = 8,
    SEGMENT_AT = 24,
    OFFSET_AT = 32,
    COMMIT_AT = 40,
    INODE_AT = 48,
    CHECKSUM_AT = 56,
};

static void decode(const char *block, Receipt *out) {
    if (memcmp(block, MAGIC, sizeof MAGIC) != 0 ||
        load_le64(block + CHECKSUM_AT) != XXH3_64bits(block, CHECKSUM_AT))
        return;
    memcpy(out->identity.bytes, block + IDENTITY_AT, sizeof out->identity.bytes);
    out->end =
        (LogPosition){.segment = load_le64(block + SEGMENT_AT), .offset = load_le64(block + OFFSET_AT)};
    out->commit = load_le64(block + COMMIT_AT);
    out->inode = load_le64(block + INODE_AT);
}

static void encode(char *block, const Receipt *receipt) {
    memcpy(block, MAGIC, sizeof MAGIC);
    memcpy(block + IDENTITY_AT, receipt->identity.bytes, sizeof receipt->identity.bytes);
    save_le64(block + SEGMENT_AT, receipt->end.segment);
    save_le64(block + OFFSET_AT, receipt->end.offset);
    save_le64(block + COMMIT_AT, receipt->commit);
    save_le64(block + INODE_AT, receipt->inode);
    save_le64(block + CHECKSUM_AT, XXH3_64bits(block, CHECKSUM_AT));
}

Status receipt_read(Disk *disk, Receipt *out, Error *error) {
    int file;
    uint64_t size;
    *out = (Receipt){0};
    int code = disk->open(disk, RECEIPT_NAME, FILE_READ, &file, &size);
    if (code) return code == ENOENT ? STATUS_OK : disk_error(disk, code, "open", RECEIPT_NAME, error);
    ByteBuffer block = {.is_direct = true};
    code =
        byte_buffer_reserve(&block, DISK_BLOCK) ? disk->read(disk, file, 0, block.data, DISK_BLOCK) : ENOMEM;
    if (!code) decode(block.data, out);
    byte_buffer_deinit(&block);
    disk->close(disk, file);
    return code && code != ENODATA ? disk_error(disk, code, "read", RECEIPT_NAME, error) : STATUS_OK;
}

Status receipt_remove(Disk *disk, Error *error) {
    int code = disk->remove(disk, RECEIPT_NAME);
    if (!code || code == ENOENT) code = disk->sync_names(disk);
    return code ? disk_error(disk, code, "remove", RECEIPT_NAME, error) : STATUS_OK;
}

static int write_block(ReceiptWriter *writer) {
    encode(writer->block.data, &writer->receipt);
    int code = writer->disk->write(writer->disk, writer->file, 0, (Bytes){writer->block.data, DISK_BLOCK});
    writer->is_unsynced = true;
    return code;
}

static void sync_file(void *context) {
    ReceiptWriter *writer = context;
    Disk *disk = writer->disk;
    (void)disk->sync(disk, writer->file);
    if (writer->is_new) writer->is_new = disk->sync_names(disk) != 0;
}

void receipt_open(ReceiptWriter *writer, Disk *disk, Receipt first) {
    int file;
    uint64_t size;
    FileFacts facts = {0};
    int code = disk->open(disk, RECEIPT_NAME, FILE_WRITE, &file, &size);
    if (code == ENOENT) code = disk->open(disk, RECEIPT_NAME, FILE_REPLACE, &file, &size);
    if (code) return;
    if (disk->use_cache) disk->use_cache(disk, file);
    code = disk->describe(disk, RECEIPT_NAME, &facts);
    first.inode = facts.inode;
    *writer = (ReceiptWriter){.disk = disk,
                              .file = file,
                              .block.is_direct = true,
                              .receipt = first,
                              .is_new = size == 0,
                              .job = {.run = sync_file, .context = writer}};
    if (!code && byte_buffer_reserve(&writer->block, DISK_BLOCK)) {
        memset(writer->block.data, 0, DISK_BLOCK);
        if (!write_block(writer)) return;
    }
    receipt_close(writer);
}

static void await_sync(ReceiptWriter *writer) {
    if (writer->is_syncing) writer->disk->wait(writer->disk, &writer->job);
    writer->is_syncing = false;
}

void receipt_close(ReceiptWriter *writer) {
    if (!writer->disk) return;
    await_sync(writer);
    writer->disk->close(writer->disk, writer->file);
    byte_buffer_deinit(&writer->block);
    *writer = (ReceiptWriter){0};
}

void receipt_write(ReceiptWriter *writer, LogPosition end, uint64_t commit) {
    if (!writer->disk) return;
    writer->receipt.end = end;
    writer->receipt.commit = commit;
    (void)write_block(writer); /* an earlier receipt is as true */
}

void receipt_start_sync(ReceiptWriter *writer, Worker worker) {
    if (receipt_is_syncing(writer) || !atomic_exchange(&writer->is_unsynced, false)) return;
    writer->is_syncing = true;
    writer->disk->start(writer->disk, worker, &writer->job);
}

void receipt_sync(ReceiptWriter *writer) {
    await_sync(writer);
    if (atomic_exchange(&writer->is_unsynced, false)) sync_file(writer);
}
