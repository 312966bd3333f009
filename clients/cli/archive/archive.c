/* An archive's directory: its locks and its manifest. */
#include "clients/cli/archive/archive.h"
#include "clients/cli/whole.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* In capitals, so that a program that copies files in the order of their names takes it before the pieces. */
#define MANIFEST_NAME "MANIFEST"
#define DRAFT_NAME "MANIFEST.new"
#define LOCK_NAME "lock"

#define SERIES_FORM "{sI sI sI ss ss}"
#define PIECE_FORM "{sI sI sb sb sb sI sI sI sI sI sI sI sI}"

/* The arguments for PIECE_FORM. `pass` makes of each field its value, or its address. */
#define PIECE_FIELDS(piece, pass, pass_flag)                                                                 \
    "number", pass((piece).number), "series", pass((piece).series), "base", pass_flag((piece).is_base),      \
        "partial", pass_flag((piece).is_partial), "open", pass_flag((piece).is_open), "after",               \
        pass((piece).after), "last", pass((piece).last), "since_us", pass((piece).since_us), "made_us",      \
        pass((piece).made_us), "size", pass((piece).size), "plain_size", pass((piece).plain_size), "salt",   \
        pass((piece).salt), "checksum", pass((piece).checksum)

enum { ARCHIVE_FORMAT = 1, CHECKSUM_LINE_BYTES = 17 };

ShortText format_time_us(int64_t time_us) {
    return format_date((RichDate){time_us / US_PER_SECOND, (uint32_t)(time_us % US_PER_SECOND) * 1000, 0});
}

bool archive_fail_to_write(const Archive *archive, const char *name) {
    return cli_fail(
        "cannot write %s/%s: %s. All that was saved before is intact, and the same command goes on "
        "from there%s",
        archive->path, name, strerror(errno),
        errno == ENOSPC || errno == EDQUOT ? " once there is room; --keep bounds the archive" : "");
}

Piece *archive_first_base(const Archive *archive, const Series *series) {
    FOR_EACH_PIECE(piece, archive) {
        if (piece->is_base && piece->series == series->number) return piece;
    }
    return NULL;
}

Piece *archive_last_base(const Archive *archive, const Series *series) {
    Piece *last = NULL;
    FOR_EACH_PIECE(piece, archive) {
        if (piece->is_base && piece->series == series->number) last = piece;
    }
    return last;
}

/* ---- The manifest ---- */

static ShortText checksum_line(const char *text, size_t size) {
    ShortText line;
    snprintf(line.text, sizeof line.text, "%016" PRIx64 "\n", (uint64_t)XXH3_64bits(text, size));
    return line;
}

static char *manifest_new(const Archive *archive) {
    json_t *all_series = allocated(json_array()), *pieces = allocated(json_array());
    for (size_t i = 0; i < archive->series.count; i++) {
        const Series *series = &archive->series.items[i];
        char mark[2 * MARK_MAX_BYTES + 1];
        sodium_bin2hex(mark, sizeof mark, series->mark.bytes, series->mark.size);
        json_t *row =
            json_pack(SERIES_FORM, "number", (json_int_t)series->number, "last", (json_int_t)series->last,
                      "until_us", (json_int_t)series->until_us, "mark", mark, "cause", series->cause);
        allocated(json_array_append_new(all_series, row) == 0 ? row : NULL);
    }
    FOR_EACH_PIECE(piece, archive) {
        json_t *row = json_pack(PIECE_FORM, PIECE_FIELDS(*piece, (json_int_t), (int)));
        allocated(json_array_append_new(pieces, row) == 0 ? row : NULL);
    }
    json_auto_t *manifest =
        json_pack("{si sI so so}", "slotdb_archive", ARCHIVE_FORMAT, "next", (json_int_t)archive->next_number,
                  "series", all_series, "pieces", pieces);
    AUTO_TEXT char *text = allocated(json_dumps(allocated(manifest), JSON_COMPACT));
    return format_new("%s\n%s", text, checksum_line(text, strlen(text)).text);
}

bool archive_save(Archive *archive) {
    AUTO_TEXT char *text = manifest_new(archive);
    int directory = archive->directory;
    int file = openat(directory, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    bool is_saved = file >= 0 && dprintf(file, "%s", text) >= 0 && fdatasync(file) == 0 &&
                    renameat(directory, DRAFT_NAME, directory, MANIFEST_NAME) == 0 && fsync(directory) == 0;
    if (!is_saved) archive_fail_to_write(archive, MANIFEST_NAME);
    if (file >= 0) close(file);
    return is_saved;
}

static bool read_rows(Archive *archive, json_t *manifest) {
    json_t *all_series, *pieces, *row;
    size_t i;
    if (json_unpack(manifest, "{sI so so}", "next", &archive->next_number, "series", &all_series, "pieces",
                    &pieces))
        return false;
    json_array_foreach(all_series, i, row) {
        Series series = {0};
        const char *mark, *cause;
        if (json_unpack(row, SERIES_FORM, "number", &series.number, "last", &series.last, "until_us",
                        &series.until_us, "mark", &mark, "cause", &cause) ||
            sodium_hex2bin(series.mark.bytes, MARK_MAX_BYTES, mark, strlen(mark), NULL, &series.mark.size,
                           NULL))
            return false;
        snprintf(series.cause, sizeof series.cause, "%s", cause);
        must_append(&archive->series, series);
    }
    json_array_foreach(pieces, i, row) {
        Piece piece = {0};
        if (json_unpack(row, PIECE_FORM, PIECE_FIELDS(piece, &, &))) return false;
        must_append(&archive->pieces, piece);
    }
    return true;
}

static bool read_manifest(Archive *archive) {
    AUTO_TEXT char *path = format_new("%s/" MANIFEST_NAME, archive->path), *text = NULL;
    FILE *file = fopen(path, "re");
    if (!file) return cli_fail("cannot open %s: %s", path, strerror(errno));
    ssize_t size = getdelim(&text, &(size_t){0}, '\0', file);
    int code = ferror(file) ? errno : 0;
    fclose(file);
    if (code) return cli_fail("cannot read %s: %s", path, strerror(code));
    size_t length = size > CHECKSUM_LINE_BYTES ? (size_t)size - CHECKSUM_LINE_BYTES - 1 : 0;
    bool is_sound =
        length && text[length] == '\n' && strcmp(text + length + 1, checksum_line(text, length).text) == 0;
    json_auto_t *manifest = is_sound ? json_loadb(text, length, 0, NULL) : NULL;
    if (json_integer_value(json_object_get(manifest, "slotdb_archive")) > ARCHIVE_FORMAT)
        return cli_fail("%s is of a newer format than SlotDB " SLOTDB_VERSION " reads", path);
    return (manifest && read_rows(archive, manifest)) ||
           cli_fail("%s is cut short or altered; use another copy", path);
}

/* ---- The directory ---- */

typedef struct {
    bool has_manifest, has_others;
    ShortText highest; /* the name of the piece with the highest number, or "" */
} Contents;

static bool read_contents(const Archive *archive, Contents *contents) {
    DIR *directory = opendir(archive->path);
    if (!directory) return cli_fail("cannot open %s: %s", archive->path, strerror(errno));
    *contents = (Contents){0};
    for (const struct dirent *entry; (entry = readdir(directory));) {
        static const char *const harmless[] = {".", "..", "lost+found", LOCK_NAME, DRAFT_NAME};
        const char *name = entry->d_name;
        size_t at = 0;
        while (at < LENGTH_OF(harmless) && strcmp(name, harmless[at]) != 0) at++;
        contents->has_others |= at == LENGTH_OF(harmless);
        contents->has_manifest |= strcmp(name, MANIFEST_NAME) == 0;
        if (piece_number_of(name) > piece_number_of(contents->highest.text))
            snprintf(contents->highest.text, sizeof contents->highest.text, "%.40s", name);
    }
    closedir(directory);
    return true;
}

/* A piece's number is saved before its file is made. So a higher one shows that the manifest is an old one,
 * which would hide the later commits. */
static bool load(Archive *archive, const Contents *contents) {
    if (!contents->has_manifest && *contents->highest.text)
        return cli_fail("%s/" MANIFEST_NAME " is missing; put it back, or use another copy", archive->path);
    if (!contents->has_manifest)
        return cli_fail("%s is not an archive of `slotdb backup --follow`", archive->path);
    return read_manifest(archive) &&
           (piece_number_of(contents->highest.text) < archive->next_number ||
            cli_fail("%s/%s is of another archive, or " MANIFEST_NAME " is older than the pieces",
                     archive->path, contents->highest.text));
}

static bool open_directory(Archive *archive, const char *path) {
    *archive = (Archive){.path = path, .lock = -1, .next_number = 1};
    archive->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return archive->directory >= 0 || cli_fail("cannot open %s: %s", path, strerror(errno));
}

bool archive_open_to_read(Archive *archive, const char *path) {
    Contents contents;
    if (!open_directory(archive, path) || !read_contents(archive, &contents)) return false;
    /* A server holds this lock on its own directory for good. */
    if (contents.has_manifest) (void)flock(archive->directory, LOCK_SH);
    return load(archive, &contents);
}

bool archive_open_to_write(Archive *archive, const char *path) {
    *archive = (Archive){.directory = -1, .lock = -1};
    if (mkdir(path, S_IRWXU) == 0 ? !sync_directory_of(path) : errno != EEXIST)
        return cli_fail("cannot make %s: %s", path, strerror(errno));
    Contents contents;
    if (!open_directory(archive, path) || !read_contents(archive, &contents)) return false;
    if (contents.has_others && !contents.has_manifest && !*contents.highest.text)
        return cli_fail("%s is not empty, and is no archive; name a new or empty directory", path);
    archive->lock = openat(archive->directory, LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (archive->lock < 0 || flock(archive->lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? cli_fail("another `slotdb backup --follow` is writing to %s", path)
                                    : cli_fail("cannot lock %s: %s", path, strerror(errno));
    return read_contents(archive, &contents) &&
           (contents.has_others ? load(archive, &contents) : archive_save(archive));
}

void archive_close(Archive *archive) {
    if (archive->directory >= 0) close(archive->directory);
    if (archive->lock >= 0) close(archive->lock);
    array_deinit(&archive->series);
    array_deinit(&archive->pieces);
}

static int compare_numbers(const void *number, const void *piece) {
    int64_t left = *(const int64_t *)number, right = ((const Piece *)piece)->number;
    return (left > right) - (left < right);
}

bool archive_delete_unlisted(Archive *archive, int64_t spared) {
    if (flock(archive->directory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    /* A reader that comes from now on finds the saved manifest, and so needs none of these files. */
    (void)flock(archive->directory, LOCK_UN);
    DIR *directory = opendir(archive->path);
    if (!directory) return false;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int64_t number = piece_number_of(entry->d_name);
        bool is_listed =
            archive->pieces.count &&
            bsearch(&number, archive->pieces.items, archive->pieces.count, sizeof(Piece), compare_numbers);
        if (number && number < archive->next_number && number != spared && !is_listed &&
            unlinkat(archive->directory, entry->d_name, 0) != 0)
            cli_note("Cannot delete %s/%s: %s", archive->path, entry->d_name, strerror(errno));
    }
    closedir(directory);
    return true;
}
