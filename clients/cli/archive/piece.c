/* A piece is a run of blocks. Numbers are little-endian.
 *
 *     block:  0x184d2a50 u32 | 16 u32 | size u64 | checksum u64 | a Zstandard frame of that size
 *
 * A checksum covers its frame and is seeded with the one before, or with the piece's salt. Zstandard takes a
 * block's head for a frame to skip, so `zstd -d` makes a backup file of a base. */
#include "clients/cli/archive/archive.h"
#include "core/base/byte_order.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

enum { HEAD_BYTES = 24, SKIPPED_BYTES = 16, SIZE_AT = 8, CHECKSUM_AT = 16, LEVEL = 1 };

/* A commit is its time, and then its record, which starts with its size and its number. */
enum { RECORD_AT = 8, NUMBER_AT = 12, LEAST_COMMIT_BYTES = 20 };

bool timed_commit_take(Bytes *commits, TimedCommit *out) {
    if (commits->size < LEAST_COMMIT_BYTES) return false;
    size_t size = load_le32(commits->data + RECORD_AT);
    if (size < LEAST_COMMIT_BYTES - RECORD_AT || size > commits->size - RECORD_AT) return false;
    *out = (TimedCommit){(int64_t)load_le64(commits->data + NUMBER_AT),
                         (int64_t)load_le64(commits->data),
                         {commits->data + RECORD_AT, size}};
    *commits = bytes_after(*commits, RECORD_AT + size);
    return true;
}

ShortText piece_name(const Piece *piece) {
    ShortText name;
    snprintf(name.text, sizeof name.text, "%s-%09" PRId64 ".zst", piece->is_base ? "base" : "commits",
             piece->number);
    return name;
}

int64_t piece_number_of(const char *name) {
    return fnmatch("@(base|commits)-+([0-9]).zst", name, FNM_EXTMATCH) == 0
               ? strtoll(strchr(name, '-') + 1, NULL, 10)
               : 0;
}

/* ---- Writing ---- */

int piece_create(Archive *archive, Piece *piece) {
    piece->number = archive->next_number++;
    randombytes_buf(&piece->salt, sizeof piece->salt);
    piece->checksum = piece->salt;
    if (!archive_save(archive)) return -1;
    ShortText name = piece_name(piece);
    int file =
        openat(archive->directory, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file >= 0 && fsync(archive->directory) == 0) return file;
    archive_fail_to_write(archive, name.text);
    if (file >= 0) close(file);
    return -1;
}

bool piece_append(const Archive *archive, Piece *piece, int file, Bytes plain) {
    size_t room = ZSTD_compressBound(plain.size);
    AUTO_TEXT char *block = allocated(malloc(HEAD_BYTES + room));
    size_t size = ZSTD_compress(block + HEAD_BYTES, room, plain.data, plain.size, LEVEL);
    if (ZSTD_isError(size)) return cli_fail("cannot compress: %s", ZSTD_getErrorName(size));
    uint64_t checksum = XXH3_64bits_withSeed(block + HEAD_BYTES, size, (uint64_t)piece->checksum);
    save_le32(block, ZSTD_MAGIC_SKIPPABLE_START);
    save_le32(block + sizeof(uint32_t), SKIPPED_BYTES);
    save_le64(block + SIZE_AT, size);
    save_le64(block + CHECKSUM_AT, checksum);
    size += HEAD_BYTES;
    for (size_t done = 0; done < size;) {
        ssize_t step = TEMP_FAILURE_RETRY(pwrite(file, block + done, size - done, piece->size + (off_t)done));
        if (step < 0) return archive_fail_to_write(archive, piece_name(piece).text);
        done += (size_t)step;
    }
    piece->size += (int64_t)size;
    piece->plain_size += (int64_t)plain.size;
    piece->checksum = (int64_t)checksum;
    return true;
}

/* ---- Reading ---- */

static bool fail_to_read(const Archive *archive, const Piece *piece) {
    return errno == ENOENT
               ? cli_fail("%s/%s is missing", archive->path, piece_name(piece).text)
               : cli_fail("cannot read %s/%s: %s", archive->path, piece_name(piece).text, strerror(errno));
}

bool piece_check_size(const Archive *archive, const Piece *piece) {
    struct stat file;
    if (fstatat(archive->directory, piece_name(piece).text, &file, 0) != 0)
        return fail_to_read(archive, piece);
    return file.st_size == piece->size || (piece->is_open && file.st_size > piece->size) ||
           cli_fail("%s/%s is %s, or is another file: it has %" PRId64 " bytes, not %" PRId64, archive->path,
                    piece_name(piece).text, file.st_size < piece->size ? "cut short" : "too long",
                    (int64_t)file.st_size, piece->size);
}

typedef struct {
    const Piece *piece;
    FILE *file;
    int64_t offset;
    uint64_t checksum;
} Reading;

/* The next block's contents, for the caller to free. NULL if it is not as it was written. */
static char *read_block(Reading *reading, size_t *plain_size) {
    const Piece *piece = reading->piece;
    char head[HEAD_BYTES];
    int64_t left = piece->size - reading->offset - HEAD_BYTES;
    if (left <= 0 || fread(head, sizeof head, 1, reading->file) != 1) return NULL;
    uint64_t size = load_le64(head + SIZE_AT);
    if (load_le32(head) != ZSTD_MAGIC_SKIPPABLE_START ||
        load_le32(head + sizeof(uint32_t)) != SKIPPED_BYTES || size == 0 || size > (uint64_t)left ||
        size > UINT32_MAX)
        return NULL;
    AUTO_TEXT char *frame = allocated(malloc(size));
    if (fread(frame, size, 1, reading->file) != 1) return NULL;
    reading->checksum = XXH3_64bits_withSeed(frame, size, reading->checksum);
    if (reading->checksum != load_le64(head + CHECKSUM_AT) ||
        (size == (uint64_t)left && reading->checksum != (uint64_t)piece->checksum))
        return NULL;
    *plain_size = ZSTD_getFrameContentSize(frame, size);
    if (*plain_size == 0 || *plain_size > (uint64_t)piece->plain_size) return NULL;
    char *plain = allocated(malloc(*plain_size));
    if (ZSTD_decompress(plain, *plain_size, frame, size) != *plain_size) {
        free(plain);
        return NULL;
    }
    reading->offset += HEAD_BYTES + (int64_t)size;
    return plain;
}

bool piece_read(const Archive *archive, const Piece *piece, BlockVisitor *visit, void *context) {
    if (!piece_check_size(archive, piece)) return false;
    AUTO_TEXT char *path = format_new("%s/%s", archive->path, piece_name(piece).text);
    Reading reading = {piece, fopen(path, "re"), 0, (uint64_t)piece->salt};
    if (!reading.file) return fail_to_read(archive, piece);
    bool is_sound = true;
    for (bool goes_on = true; goes_on && reading.offset < piece->size;) {
        size_t size = 0;
        AUTO_TEXT char *plain = read_block(&reading, &size);
        if (!plain && ferror(reading.file))
            is_sound = fail_to_read(archive, piece);
        else if (!plain)
            is_sound = cli_fail("%s is altered after byte %" PRId64 "%s", path, reading.offset,
                                reading.offset ? "" : ", or is another file");
        goes_on = is_sound && visit(context, (Bytes){plain, size});
    }
    fclose(reading.file);
    return is_sound;
}
