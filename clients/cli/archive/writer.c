#include "clients/cli/archive/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { BASE_BLOCK_BYTES = 1 << 20, PIECE_PLAIN_BYTES = 64 << 20 };

Series *writer_series(const Writer *writer) {
    const Archive *archive = &writer->archive;
    return archive->series.count ? &archive->series.items[archive->series.count - 1] : NULL;
}

static Piece *open_piece(const Writer *writer) {
    FOR_EACH_PIECE(piece, &writer->archive) {
        if (piece->is_open) return piece;
    }
    return NULL;
}

/* The next save has it. */
static void finish_piece(Writer *writer) {
    Piece *piece = open_piece(writer);
    if (piece) piece->is_open = false;
    if (writer->commits_file >= 0) close(writer->commits_file);
    writer->commits_file = -1;
}

/* ---- Removing ---- */

static void delete_unlisted(Writer *writer) {
    if (writer->has_unlisted)
        writer->has_unlisted =
            !archive_delete_unlisted(&writer->archive, writer->base_file < 0 ? 0 : writer->base.number);
}

static bool is_needed(const Piece *piece, const Piece *oldest_base) {
    if (piece->series != oldest_base->series) return piece->series > oldest_base->series;
    return piece->is_base ? piece->number >= oldest_base->number
                          : piece->last > oldest_base->last || piece->is_open;
}

/* Keeps the series that have a base, or are waiting for theirs. */
static void drop_empty_series(Writer *writer) {
    Archive *archive = &writer->archive;
    size_t kept = 0;
    for (size_t i = 0; i < archive->series.count; i++) {
        const Series *series = &archive->series.items[i];
        if (archive_first_base(archive, series) ||
            (writer->base_file >= 0 && writer->base.series == series->number))
            archive->series.items[kept++] = *series;
    }
    archive->series.count = kept;
}

bool writer_keep_since(Writer *writer, int64_t time_us) {
    Archive *archive = &writer->archive;
    Piece oldest = {0};
    FOR_EACH_PIECE(piece, archive) {
        if (piece->is_base && oldest.number && piece->since_us > time_us) break;
        if (piece->is_base) oldest = *piece;
    }
    size_t kept = 0, count = archive->pieces.count;
    FOR_EACH_PIECE(piece, archive) {
        if (is_needed(piece, &oldest)) archive->pieces.items[kept++] = *piece;
    }
    archive->pieces.count = kept;
    if (kept < count) drop_empty_series(writer);
    if (kept < count && !archive_save(archive)) return false;
    writer->has_unlisted |= kept < count;
    delete_unlisted(writer);
    return true;
}

bool writer_drop_base(Writer *writer) {
    Archive *archive = &writer->archive;
    if (writer->base_file >= 0) close(writer->base_file);
    writer->base_file = -1;
    writer->pending.size = 0;
    const Series *series = writer_series(writer);
    if (series && !archive_first_base(archive, series)) {
        finish_piece(writer);
        while (archive->pieces.count &&
               archive->pieces.items[archive->pieces.count - 1].series == series->number)
            archive->pieces.count--;
        archive->series.count--;
        if (!archive_save(archive)) return false;
    }
    writer->has_unlisted = true;
    delete_unlisted(writer);
    return true;
}

/* ---- Commits ---- */

bool writer_add_commits(Writer *writer, Bytes commits, bool is_partial, const Series *reached) {
    Archive *archive = &writer->archive;
    Series *series = writer_series(writer);
    int64_t last = series->last, since_us = INT64_MAX;
    Bytes rest = commits;
    for (TimedCommit commit; timed_commit_take(&rest, &commit) && commit.number == last + 1; last++)
        since_us = MIN(since_us, commit.time_us);
    if (rest.size > 0 || last != reached->last)
        return cli_fail("the server's commits after %" PRId64 " are malformed", last);
    if (commits.size > 0) {
        Piece *open = open_piece(writer);
        bool goes_on = open && open->is_partial == is_partial && open->plain_size < PIECE_PLAIN_BYTES;
        Piece piece = goes_on ? *open
                              : (Piece){.series = series->number,
                                        .is_partial = is_partial,
                                        .is_open = true,
                                        .after = series->last,
                                        .since_us = since_us};
        if (!goes_on) {
            finish_piece(writer);
            writer->commits_file = piece_create(archive, &piece);
        }
        if (writer->commits_file < 0 || !piece_append(archive, &piece, writer->commits_file, commits))
            return false;
        if (fdatasync(writer->commits_file) != 0)
            return archive_fail_to_write(archive, piece_name(&piece).text);
        piece.last = last;
        piece.since_us = MIN(piece.since_us, since_us);
        if (goes_on)
            *open = piece;
        else
            must_append(&archive->pieces, piece);
    }
    *series = *reached;
    return archive_save(archive);
}

/* ---- Bases ---- */

bool writer_begin_base(Writer *writer, Piece base, const Series *series) {
    Archive *archive = &writer->archive;
    finish_piece(writer); /* so that the commits before the base can be deleted */
    if (series) {
        must_append(&archive->series, *series);
        writer_series(writer)->number = archive->next_number;
    }
    writer->base = base;
    writer->base.is_base = true;
    writer->base.series = writer_series(writer)->number;
    writer->base_file = piece_create(archive, &writer->base);
    return writer->base_file >= 0;
}

static bool flush_base(Writer *writer) {
    Bytes block = byte_buffer_bytes(&writer->pending);
    writer->pending.size = 0;
    if (block.size == 0) return true;
    if (!piece_append(&writer->archive, &writer->base, writer->base_file, block)) return false;
    /* Else the last sync would have all of the base to write, and the commits would wait for that. */
    (void)sync_file_range(writer->base_file, 0, 0, SYNC_FILE_RANGE_WRITE);
    return true;
}

bool writer_add_to_base(Writer *writer, Bytes data) {
    allocated(byte_buffer_append(&writer->pending, data.data, data.size) ? writer : NULL);
    return writer->pending.size < BASE_BLOCK_BYTES || flush_base(writer);
}

bool writer_finish_base(Writer *writer) {
    Archive *archive = &writer->archive;
    if (!flush_base(writer)) return false;
    if (fdatasync(writer->base_file) != 0)
        return archive_fail_to_write(archive, piece_name(&writer->base).text);
    close(writer->base_file);
    writer->base_file = -1;
    writer->is_damaged = false;
    must_append(&archive->pieces, writer->base);
    Piece *place = &archive->pieces.items[archive->pieces.count - 1];
    for (; place > archive->pieces.items && place[-1].number > writer->base.number; place--)
        place[0] = place[-1];
    *place = writer->base;
    return archive_save(archive);
}

/* ---- Opening and closing ---- */

/* What lies beyond the listed size was never saved, and the server still has it. */
static bool cut_torn_tail(Writer *writer) {
    const Archive *archive = &writer->archive;
    const Piece *piece = open_piece(writer);
    if (!piece) return true;
    int file = openat(archive->directory, piece_name(piece).text, O_WRONLY | O_CLOEXEC);
    bool is_cut = file < 0 || lseek(file, 0, SEEK_END) <= piece->size ||
                  (ftruncate(file, piece->size) == 0 && fdatasync(file) == 0) ||
                  archive_fail_to_write(archive, piece_name(piece).text);
    if (file >= 0) close(file);
    finish_piece(writer);
    return is_cut;
}

bool writer_open(Writer *writer, const char *path) {
    *writer = (Writer){.commits_file = -1, .base_file = -1};
    Archive *archive = &writer->archive;
    if (!archive_open_to_write(archive, path) || !cut_torn_tail(writer) || !writer_drop_base(writer))
        return false;
    const Piece *base = writer_series(writer) ? archive_last_base(archive, writer_series(writer)) : NULL;
    FOR_EACH_PIECE(piece, archive) {
        if (base && is_needed(piece, base) && !piece_check_size(archive, piece)) writer->is_damaged = true;
    }
    return true;
}

bool writer_close(Writer *writer, bool has_failed) {
    Archive *archive = &writer->archive;
    /* After a failure the manifest may or may not have the last change. But it never has an unfinished base,
     * whose room is wanted if the disk is full. */
    if (has_failed && writer->base_file >= 0) {
        close(writer->base_file);
        (void)unlinkat(archive->directory, piece_name(&writer->base).text, 0);
    }
    finish_piece(writer);
    bool is_saved = !has_failed && writer_drop_base(writer) && archive_save(archive);
    byte_buffer_deinit(&writer->pending);
    archive_close(archive);
    return is_saved;
}
