/* `restore ARCHIVE`: finds a moment, and gives slotdb-server the base and the commits that lead to it. */
#include "clients/cli/archive/archive.h"
#include "clients/cli/when.h"
#include "clients/cli/whole.h"
#include "core/base/byte_order.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

typedef struct {
    enum { WANTS_NEWEST, WANTS_COMMIT, WANTS_TIME } kind;
    int64_t number; /* a commit, or a time in microseconds */
} Wanted;

typedef struct {
    Archive archive;
    const Series *series;
    const Piece *base;
    int64_t commit;  /* to restore */
    int64_t made_us; /* its time, once that is known; else 0 */
    bool is_partial;

    FILE *out;
    int64_t reached, sent_bytes, total_bytes;
    ProgressLine progress;
} Restore;

static bool read_wanted(Cli *cli, Wanted *wanted) {
    const char *text = cli_option(cli, "until");
    SlotdbRoom room;
    SlotdbValue when;
    int64_t seconds;
    uint32_t nanoseconds;
    *wanted = (Wanted){text ? WANTS_COMMIT : WANTS_NEWEST, 0};
    if (text && !cli_when(cli, "until", text, &room, &when)) return false;
    if (text && !slotdb_read_int(&when, &wanted->number) && slotdb_read_date(&when, &seconds, &nanoseconds))
        *wanted = (Wanted){WANTS_TIME, MAX(seconds, -1) * US_PER_SECOND + nanoseconds / 1000};
    return true;
}

/* ---- Finding the moment ---- */

static bool holds(const Series *series, const Piece *base, Wanted wanted) {
    if (wanted.kind == WANTS_COMMIT) return wanted.number >= base->last && wanted.number <= series->last;
    return wanted.kind == WANTS_NEWEST ||
           (wanted.number >= base->since_us && wanted.number <= series->until_us);
}

static void note_series(const Series *series, const Piece *base) {
    if (*series->cause) cli_note("  a gap: %s", series->cause);
    cli_note("  from %s: commits %" PRId64 " to %" PRId64 ", from %s to %s", piece_name(base).text,
             base->last, series->last, format_time_us(base->since_us).text,
             format_time_us(series->until_us).text);
}

static void note_all_series(const Archive *archive) {
    for (size_t i = 0; i < archive->series.count; i++) {
        const Piece *base = archive_first_base(archive, &archive->series.items[i]);
        if (base) note_series(&archive->series.items[i], base);
    }
}

/* Leaves in `restore->base` the named base, or else the series' first. */
static bool find_series(Restore *restore, const char *base_name, Wanted wanted) {
    const Archive *archive = &restore->archive;
    const Piece *named = NULL;
    FOR_EACH_PIECE(piece, archive) {
        if (base_name && piece->is_base && strcmp(piece_name(piece).text, base_name) == 0) named = piece;
    }
    if (base_name && !named)
        return cli_fail("%s has no base '%s'; `slotdb backup --list` names them", archive->path, base_name);
    size_t usable = 0, found = 0;
    for (size_t i = 0; i < archive->series.count; i++) {
        const Series *series = &archive->series.items[i];
        const Piece *base = named ? named : archive_first_base(archive, series);
        if (!base || base->series != series->number) continue;
        usable++;
        if (!holds(series, base, wanted)) continue;
        found++;
        restore->series = series;
        restore->base = base;
    }
    if (usable == 0) return cli_fail("%s has no whole base yet", archive->path);
    if (found == 1) return true;
    if (wanted.kind == WANTS_NEWEST) {
        cli_note("The archive has a gap, and this is the end of what came after it. It holds:");
    } else if (found > 1) {
        cli_fail("%s has that moment more than once; choose a base with --base. It holds:", archive->path);
    } else {
        cli_fail("%s does not have that moment%s. It holds:", archive->path,
                 named ? " from that base on" : "");
    }
    note_all_series(archive);
    return wanted.kind == WANTS_NEWEST;
}

typedef struct {
    int64_t time_us, commit;
} TimeSearch;

static bool search_block(void *context, Bytes commits) {
    TimeSearch *search = context;
    for (TimedCommit commit; timed_commit_take(&commits, &commit);)
        if (commit.time_us <= search->time_us) search->commit = MAX(search->commit, commit.number);
    return true;
}

/* The last commit that is not later. Times may fall, where a wrong clock was put right. */
static bool find_commit_at(Restore *restore, int64_t time_us) {
    TimeSearch search = {time_us, restore->base->last};
    const Piece *latest = NULL;
    FOR_EACH_PIECE(piece, &restore->archive) {
        if (piece->series != restore->series->number || piece->since_us > time_us) continue;
        if (piece->is_base)
            search.commit = MAX(search.commit, piece->last);
        else
            latest = piece;
    }
    if (latest && latest->last > search.commit &&
        !piece_read(&restore->archive, latest, search_block, &search))
        return false;
    restore->commit = search.commit;
    return true;
}

static bool is_replayed(const Restore *restore, const Piece *piece) {
    return !piece->is_base && piece->series == restore->series->number &&
           MAX(piece->after, restore->base->last) < MIN(piece->last, restore->commit);
}

static bool plan(Restore *restore, const char *base_name, Wanted wanted) {
    const Archive *archive = &restore->archive;
    if (!find_series(restore, base_name, wanted)) return false;
    restore->commit = wanted.kind == WANTS_COMMIT ? wanted.number : restore->series->last;
    if (wanted.kind == WANTS_TIME && !find_commit_at(restore, wanted.number)) return false;
    FOR_EACH_PIECE(piece, archive) {
        if (!base_name && piece->is_base && piece->series == restore->series->number &&
            piece->last <= restore->commit)
            restore->base = piece;
    }
    restore->made_us = restore->base->made_us;
    restore->reached = restore->base->last;
    bool is_sound = true;
    FOR_EACH_PIECE(piece, archive) {
        if (piece != restore->base && !is_replayed(restore, piece)) continue;
        is_sound &= piece_check_size(archive, piece);
        restore->is_partial |= piece->is_partial;
        restore->total_bytes += piece->plain_size;
    }
    return is_sound;
}

/* ---- Feeding the server ---- */

static bool send_bytes(void *context, Bytes bytes) {
    Restore *restore = context;
    double sent = (double)(restore->sent_bytes += (int64_t)bytes.size);
    progress_update(&restore->progress, sent, sent / (double)restore->total_bytes);
    return fwrite(bytes.data, bytes.size, 1, restore->out) == 1;
}

static bool send_commits(void *context, Bytes commits) {
    Restore *restore = context;
    for (TimedCommit commit; restore->reached < restore->commit && timed_commit_take(&commits, &commit);) {
        if (commit.number != restore->reached + 1) continue;
        if (!send_bytes(restore, commit.record)) return false;
        restore->reached = commit.number;
        restore->made_us = commit.time_us;
    }
    return restore->reached < restore->commit;
}

/* The server makes no database of input that lacks its end (server/engine/tools/replay.c). */
static bool feed(void *context, FILE *out) {
    Restore *restore = context;
    const Archive *archive = &restore->archive;
    restore->out = out;
    restore->progress = progress_start("restoring", NULL);
    if (!piece_read(archive, restore->base, send_bytes, restore)) return false;
    FOR_EACH_PIECE(piece, archive) {
        if (is_replayed(restore, piece) && !ferror(out) && !piece_read(archive, piece, send_commits, restore))
            return false;
    }
    if (ferror(out) || restore->commit == restore->base->last) return true;
    if (restore->reached < restore->commit)
        return cli_fail("%s lacks commit %" PRId64, archive->path, restore->reached + 1);
    char end[2 * sizeof(uint32_t)] = {0};
    save_le32(end + sizeof(uint32_t), !restore->is_partial);
    send_bytes(restore, (Bytes){end, sizeof end});
    return true;
}

static void print_outcome(const Cli *cli, const Restore *restore) {
    ShortText made = format_time_us(restore->made_us);
    if (restore->is_partial)
        cli_note(
            "The archive got commits before this one from the server's history, which has no users or `txn` "
            "keys. So changes to users in those commits are missing, and there are no keys. Check `slotdb "
            "user list`.");
    if (cli->json) {
        SlotdbValue outcome =
            SLOTDB_MAP(FIELD("ready", slotdb_bool(true)), FIELD("commit", slotdb_int(restore->commit)),
                       FIELD("at", slotdb_text(restore->made_us ? made.text : NULL)),
                       FIELD("partial", slotdb_bool(restore->is_partial)));
        print_json(&outcome);
        return;
    }
    printf("Restored commit %" PRId64 "%s%s.\n", restore->commit, restore->made_us ? ", made at " : "",
           restore->made_us ? made.text : "");
    puts("The database is ready.");
}

bool archive_restore(Cli *cli, const char *path) {
    Wanted wanted;
    Restore restore = {0};
    if (!read_wanted(cli, &wanted)) return false;
    bool succeeded =
        archive_open_to_read(&restore.archive, path) && plan(&restore, cli_option(cli, "base"), wanted) &&
        feed_offline(cli, restore.commit == restore.base->last ? "restore" : "replay", feed, &restore, NULL);
    if (succeeded) print_outcome(cli, &restore);
    archive_close(&restore.archive);
    return succeeded;
}
