/* `backup --follow`: keeps an archive level with a server.
 *
 * One loop takes turns on one connection between the commits and, while a base is being taken, the chunks of
 * that base. So the commits stay current however long a base takes. A base counts only if its connection
 * lasts until the series has reached its commit: that proves both to be of one history. */
#include "clients/cli/archive/writer.h"
#include "clients/cli/when.h"

#include <inttypes.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

enum {
    WAIT_MS = 1000,     /* for a commit; each answer also tells the archive that it is current */
    TIMEOUT_MS = 60000, /* after which a silent server is asked again */
    RETRY_MS = 250,
    STORAGE_TRIES = 4, /* a passing fault of the server's disk must not make a gap */
    BASE_RETRY_SECONDS = 60,
    BASE_EVERY_SECONDS = 86400,
    REPORT_SECONDS = 60,
    LEAST_REPLAY_BYTES = 64 << 20, /* fewer commits than this are not worth a base */
};

/* Commits gather for this long, so that a busy server does not keep the archive's disk syncing. */
static const double gather_seconds = 0.1;

/* What a step came to. After a setback, such as a lost connection, the loop pauses and goes on. */
typedef enum { STEP_DONE, STEP_SETBACK, STEP_FAILED } Step;

typedef struct {
    Cli *cli;
    Writer writer;
    int64_t base_every_us, keep_us;

    bool has_lost_connection; /* since the base was begun */
    bool needs_series;        /* the last one cannot go on */
    char cause[sizeof((Series *)NULL)->cause];
    int64_t stream;             /* of the base; 0 once all of it has come */
    bool is_base_confirmed;     /* the server has accepted the series' mark since the base was begun */
    double base_at, commits_at; /* when each may next be asked for */
    int storage_failures;

    bool is_troubled; /* the user has been told of a setback */
    int64_t newest, reported;
    double reported_at;
    ProgressLine progress;
    ByteBuffer commits;
} Follower;

static int64_t integer_field(const SlotdbValue *map, const char *key) {
    int64_t integer = 0;
    slotdb_read_int(slotdb_field(map, key), &integer);
    return integer;
}

static bool is_set(const SlotdbValue *map, const char *key) {
    bool truth = false;
    slotdb_read_bool(slotdb_field(map, key), &truth);
    return truth;
}

static Bytes bytes_field(const SlotdbValue *map, const char *key) {
    const void *data = "";
    size_t size = 0;
    slotdb_read_bytes(slotdb_field(map, key), &data, &size);
    return (Bytes){data, size};
}

static Mark mark_of(const SlotdbValue *answer) {
    Bytes given = bytes_field(answer, "mark");
    Mark mark = {.size = MIN(given.size, MARK_MAX_BYTES)};
    memcpy(mark.bytes, given.data, mark.size);
    return mark;
}

static bool is_taking_base(const Follower *follower) {
    return follower->writer.base_file >= 0;
}

/* ---- Telling the user ---- */

/* Takes the message. */
static void report(const Follower *follower, const char *event, int64_t commit, char *message) {
    progress_clear();
    if (follower->cli->json) {
        SlotdbValue line = SLOTDB_MAP(FIELD("event", slotdb_text(event)), FIELD("commit", slotdb_int(commit)),
                                      FIELD("message", slotdb_text(message)));
        print_json(&line);
    } else {
        print_text(stdout, message, strlen(message), TEXT_ONE_LINE);
        putchar('\n');
    }
    fflush(stdout);
    free(message);
}

/* A series that has no base yet cannot be restored, so its commits do not count as saved. */
static void report_progress(Follower *follower, bool is_last) {
    const Series *series = writer_series(&follower->writer);
    if (!series || !archive_first_base(&follower->writer.archive, series)) {
        progress_update(&follower->progress, (double)follower->writer.base.plain_size, -1);
        return;
    }
    ProgressLine *line = &follower->progress;
    *line = (ProgressLine){"saved", "commits", line->started_at, line->drawn_at};
    progress_update(line, (double)series->last, -1);
    bool is_due = follower->cli->json || seconds_now() >= follower->reported_at + REPORT_SECONDS;
    if (!is_last && (!is_due || series->last == follower->reported)) return;
    follower->reported = series->last;
    follower->reported_at = seconds_now();
    int64_t behind = follower->newest - series->last;
    report(follower, "saved", series->last,
           behind > 0
               ? format_new("Saved up to commit %" PRId64 ", of %" PRId64 ".", series->last, follower->newest)
               : format_new("Saved up to commit %" PRId64 ".", series->last));
}

/* ---- Requests ---- */

static void on_notification(void *follower, const char *method, const SlotdbValue *params) {
    if (strcmp(method, "disconnected") == 0) ((Follower *)follower)->has_lost_connection = true;
}

/* Nothing here writes, so an interrupted request needs no `cancel`, which a hung server would not answer. */
static SlotdbStatus ask(Follower *follower, const char *method, SlotdbValue params, SlotdbValue **answer) {
    return slotdb_call(follower->cli->db, method, params, answer);
}

static Step judge(Follower *follower, SlotdbStatus status) {
    if (cli_interrupted) return STEP_SETBACK;
    if (status == SLOTDB_DENIED || status == SLOTDB_BAD_REQUEST || status == SLOTDB_NO_MEMORY) {
        cli_report(follower->cli);
        return STEP_FAILED;
    }
    if (!follower->is_troubled) cli_note("Waiting for the server: %s", slotdb_message(follower->cli->db));
    follower->is_troubled = true;
    return STEP_SETBACK;
}

/* ---- Bases ---- */

/* A stream ends only when it has been read, or with its connection. */
static bool drop_base(Follower *follower) {
    for (bool has_more = follower->stream != 0;
         has_more && !follower->has_lost_connection && !cli_interrupted;) {
        AUTO_RESULT SlotdbValue *chunk = NULL;
        has_more = !ask(follower, "chunk", SLOTDB_LIST(slotdb_int(follower->stream)), &chunk) &&
                   !slotdb_is_nil(chunk);
    }
    follower->stream = 0;
    const Series *series = writer_series(&follower->writer);
    if (series && !archive_first_base(&follower->writer.archive, series)) follower->needs_series = true;
    return writer_drop_base(&follower->writer);
}

/* The commits go on meanwhile, if there is a series for them. */
static Step fail_base(Follower *follower, SlotdbStatus status) {
    Step step = STEP_SETBACK;
    if (!follower->needs_series) follower->base_at = seconds_now() + 1;
    if (status == SLOTDB_STORAGE || status == SLOTDB_LIMIT || status == SLOTDB_GAP) {
        cli_note("Cannot take a base, and will try again in a minute: %s", slotdb_message(follower->cli->db));
        follower->base_at = seconds_now() + BASE_RETRY_SECONDS;
    } else if (status) {
        step = judge(follower, status);
    }
    return drop_base(follower) ? step : STEP_FAILED;
}

static bool is_base_due(const Follower *follower) {
    const Archive *archive = &follower->writer.archive;
    if (is_taking_base(follower) || seconds_now() < follower->base_at) return false;
    if (follower->needs_series || follower->writer.is_damaged) return true;
    const Series *series = writer_series(&follower->writer);
    const Piece *base = archive_last_base(archive, series);
    int64_t replay_bytes = 0;
    FOR_EACH_PIECE(piece, archive) {
        if (piece->series != series->number || piece->last <= base->last) continue;
        if (piece->is_partial) return true;
        replay_bytes += piece->plain_size;
    }
    return replay_bytes >= MAX(base->plain_size, LEAST_REPLAY_BYTES) ||
           (replay_bytes > 0 && series->until_us - base->since_us >= follower->base_every_us);
}

static Step begin_base(Follower *follower) {
    AUTO_RESULT SlotdbValue *opened = NULL;
    AUTO_RESULT SlotdbValue *start = NULL;
    SlotdbStatus status = ask(follower, "backup", slotdb_nil(), &opened);
    if (status) return fail_base(follower, status);
    follower->has_lost_connection = follower->is_base_confirmed = false;
    follower->stream = integer_field(opened, "stream");
    int64_t commit = integer_field(opened, "commit");
    status = ask(follower, "follow", SLOTDB_LIST(slotdb_int(commit)), &start);
    if (status || follower->has_lost_connection) return fail_base(follower, status);
    Piece base = {.after = commit,
                  .last = commit,
                  .since_us = integer_field(start, "now_us"),
                  .made_us = integer_field(start, "time_us")};
    Series series = {.last = commit, .until_us = base.since_us, .mark = mark_of(start)};
    memcpy(series.cause, follower->cause, sizeof series.cause);
    if (!writer_begin_base(&follower->writer, base, follower->needs_series ? &series : NULL))
        return STEP_FAILED;
    follower->needs_series = false;
    follower->commits_at = 0;
    return STEP_DONE;
}

static Step copy_chunk(Follower *follower) {
    AUTO_RESULT SlotdbValue *chunk = NULL;
    SlotdbStatus status = ask(follower, "chunk", SLOTDB_LIST(slotdb_int(follower->stream)), &chunk);
    if (status || follower->has_lost_connection) return fail_base(follower, status);
    if (slotdb_is_nil(chunk)) follower->stream = 0;
    return writer_add_to_base(&follower->writer, bytes_field(chunk, "data")) ? STEP_DONE : STEP_FAILED;
}

static Step finish_base(Follower *follower) {
    const Piece *base = &follower->writer.base;
    if (!writer_finish_base(&follower->writer)) return STEP_FAILED;
    report(follower, "base", base->last,
           format_new("Took a base at commit %" PRId64 ": %s, %s.", base->last, piece_name(base).text,
                      format_bytes((double)base->size).text));
    return STEP_DONE;
}

/* ---- Commits ---- */

static Step end_series(Follower *follower) {
    const Series *series = writer_series(&follower->writer);
    bool has_base = archive_first_base(&follower->writer.archive, series);
    const char *cause = slotdb_message(follower->cli->db);
    if (has_base) {
        size_t size = MIN(strlen(cause), sizeof follower->cause - 1);
        while (size > 0 && (cause[size] & 0xc0) == 0x80) size--; /* not inside a character */
        snprintf(follower->cause, sizeof follower->cause, "%.*s", (int)size, cause);
        report(follower, "gap", series->last,
               format_new("A gap begins after commit %" PRId64
                          ", at %s: %s. The archive goes on from a new base.",
                          series->last, format_time_us(series->until_us).text, cause));
    } else {
        cli_note("Taking the base again: %s", cause);
    }
    follower->needs_series = true;
    follower->storage_failures = 0;
    return drop_base(follower) ? STEP_SETBACK : STEP_FAILED;
}

/* Leaves all of the answer's data in `follower->commits`. */
static SlotdbStatus fetch_commits(Follower *follower, const Series *series, SlotdbValue **answer) {
    SlotdbValue after = slotdb_int(series->last);
    SlotdbValue options = SLOTDB_MAP(FIELD("mark", slotdb_bytes(series->mark.bytes, series->mark.size)),
                                     FIELD("wait_ms", slotdb_int(is_taking_base(follower) ? 0 : WAIT_MS)));
    ByteBuffer *commits = &follower->commits;
    byte_buffer_recycle(commits);
    SlotdbStatus status = ask(follower, "follow", SLOTDB_LIST(after, options), answer);
    if (status) return status;
    size_t size = (size_t)integer_field(*answer, "size");
    Bytes data = bytes_field(*answer, "data");
    allocated(byte_buffer_reserve(commits, size) && byte_buffer_append(commits, data.data, data.size)
                  ? commits
                  : NULL);
    while (commits->size < size) {
        AUTO_RESULT SlotdbValue *more = NULL;
        status =
            ask(follower, "follow",
                SLOTDB_LIST(after, SLOTDB_MAP(FIELD("offset", slotdb_int((int64_t)commits->size)))), &more);
        if (status) return status;
        data = bytes_field(more, "data");
        allocated(byte_buffer_append(commits, data.data, data.size) ? commits : NULL);
    }
    return SLOTDB_OK;
}

static Step copy_commits(Follower *follower) {
    Series reached = *writer_series(&follower->writer);
    AUTO_RESULT SlotdbValue *answer = NULL;
    SlotdbStatus status = fetch_commits(follower, &reached, &answer);
    if (status == SLOTDB_GAP || (status == SLOTDB_STORAGE && ++follower->storage_failures == STORAGE_TRIES))
        return end_series(follower);
    if (status) return judge(follower, status);
    if (follower->is_troubled) cli_note("The server is back.");
    follower->is_troubled = false;
    follower->is_base_confirmed = true;
    follower->newest = integer_field(answer, "newest");
    Bytes commits = byte_buffer_bytes(&follower->commits);
    reached.last = integer_field(answer, "commit");
    reached.mark = mark_of(answer);
    if (commits.size > 0) reached.until_us = integer_field(answer, "time_us");
    if (is_set(answer, "current"))
        reached.until_us = MAX(integer_field(answer, "time_us"), integer_field(answer, "now_us"));
    if (commits.size > 0 || reached.last == follower->newest) follower->storage_failures = 0;
    follower->commits_at = reached.last < follower->newest ? 0 : seconds_now() + gather_seconds;
    return writer_add_commits(&follower->writer, commits, is_set(answer, "partial"), &reached) ? STEP_DONE
                                                                                               : STEP_FAILED;
}

/* ---- The loop ---- */

/* Of the two clocks the earlier one counts, so that neither deletes anything by leaping ahead. */
static bool prune(Follower *follower) {
    const Series *series = writer_series(&follower->writer);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t now_us = series ? MIN(series->until_us, now.tv_sec * US_PER_SECOND + now.tv_nsec / 1000) : 0;
    return writer_keep_since(&follower->writer, now_us - follower->keep_us);
}

static Step take_step(Follower *follower) {
    if (is_taking_base(follower) && follower->has_lost_connection) return fail_base(follower, SLOTDB_OK);
    if (is_base_due(follower)) return begin_base(follower);
    if (follower->needs_series) return STEP_SETBACK;
    if (is_taking_base(follower) && !follower->stream && follower->is_base_confirmed &&
        writer_series(&follower->writer)->last >= follower->writer.base.last)
        return finish_base(follower);
    Step step = follower->stream ? copy_chunk(follower) : STEP_DONE;
    double left = follower->commits_at - seconds_now();
    if (step != STEP_DONE || (follower->stream && left > 0)) return step;
    if (left > 0 && !is_taking_base(follower)) (void)poll(NULL, 0, (int)(left * 1000));
    return copy_commits(follower);
}

static bool follow(Follower *follower) {
    Slotdb *db = follower->cli->db;
    slotdb_listen(db, on_notification, follower);
    slotdb_set_timeout(db, TIMEOUT_MS);
    const Series *series = writer_series(&follower->writer);
    follower->needs_series = !series;
    if (series)
        report(follower, "resumed", series->last,
               format_new("Going on after commit %" PRId64 ".", series->last));
    if (follower->writer.is_damaged)
        cli_note("Taking a new base, so that later moments do not need what is damaged.");
    while (!cli_interrupted) {
        Step step = prune(follower) ? take_step(follower) : STEP_FAILED;
        if (step == STEP_FAILED) return false;
        report_progress(follower, false);
        if (step == STEP_SETBACK && !cli_interrupted) (void)poll(NULL, 0, RETRY_MS);
    }
    if (!drop_base(follower)) return false;
    if (!writer_series(&follower->writer))
        cli_note("Stopped before the first base was whole, so nothing is saved.");
    report_progress(follower, true);
    return true;
}

static bool read_age_option(Cli *cli, const char *name, int64_t default_seconds, int64_t *age_us) {
    const char *text = cli_option(cli, name);
    int64_t seconds = default_seconds;
    if (text && !read_seconds_ago(text, &seconds))
        return cli_misuse(cli, "--%s takes a length of time, such as 12h or 7d; not '%s'", name, text);
    *age_us = MIN(seconds, INT64_MAX / 2 / US_PER_SECOND) * US_PER_SECOND;
    return true;
}

bool archive_follow(Cli *cli, const char *path) {
    Follower follower = {.cli = cli,
                         .reported = -1,
                         .reported_at = seconds_now(),
                         .progress = progress_start("taking a base", NULL)};
    if (cli->data) return cli_misuse(cli, "--follow needs a running server; give --connect, not --data");
    if (!read_age_option(cli, "keep", INT64_MAX, &follower.keep_us) ||
        !read_age_option(cli, "base-every", BASE_EVERY_SECONDS, &follower.base_every_us))
        return false;
    if (sodium_init() < 0) return cli_fail("cannot start libsodium");
    /* A limit on a file's size is an error to report, and a reader of the output that leaves is no reason to
     * stop. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    if (!cli_connect(cli)) return false;
    bool succeeded = writer_open(&follower.writer, path) && follow(&follower);
    slotdb_listen(cli->db, NULL, NULL);
    byte_buffer_deinit(&follower.commits);
    return writer_close(&follower.writer, !succeeded);
}
