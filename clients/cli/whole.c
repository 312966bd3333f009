/* Copies a whole database: from a server's stream, or through `slotdb-server --offline`. */
#include "clients/cli/whole.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

bool stream_copy(Cli *cli, ReplyStream *stream, FILE *out) {
    AUTO_RESULT SlotdbValue *opened = NULL;
    /* A stream's own options name its moment. */
    if (!cli_connect(cli) || (slotdb_set_moment(cli->db, slotdb_nil()) && !cli_report(cli))) return false;
    if (!cli_call(cli, stream->request, stream->params, &opened)) return false;
    slotdb_read_int(slotdb_field(opened, "commit"), &stream->commit);
    SlotdbValue id = slotdb_int((int64_t)number_field(opened, "stream"));
    ProgressLine progress = progress_start(stream->label, NULL);
    for (;;) {
        AUTO_RESULT SlotdbValue *chunk = NULL;
        if (cli_interrupted) return cli_fail("interrupted");
        if (!cli_call(cli, "chunk", slotdb_list(&id, 1), &chunk)) return false;
        const void *data;
        size_t size;
        if (!slotdb_read_bytes(slotdb_field(chunk, "data"), &data, &size)) break;
        if (fwrite(data, 1, size, out) != size) break;
        stream->bytes += (int64_t)size;
        if (stream->label) progress_update(&progress, (double)stream->bytes, number_field(chunk, "progress"));
    }
    progress_clear();
    return (fflush(out) == 0 && !ferror(out)) ||
           cli_fail("cannot write the %s: %s", stream->request, strerror(errno));
}

static bool feed_file(void *path, FILE *pipe) {
    const char *name = path;
    FILE *in = strcmp(name, "-") == 0 ? stdin : fopen(name, "re");
    if (!in) return cli_fail("cannot open %s: %s", name, strerror(errno));
    struct stat file;
    double total = fstat(fileno(in), &file) == 0 && S_ISREG(file.st_mode) ? (double)file.st_size : 0,
           done = 0;
    ProgressLine progress = progress_start("reading", NULL);
    char block[1 << 16];
    for (size_t size; (size = fread(block, 1, sizeof block, in)) > 0 && fwrite(block, size, 1, pipe) == 1;) {
        done += (double)size;
        progress_update(&progress, done, total > 0 ? done / total : -1);
    }
    bool is_read = !ferror(in) || cli_fail("cannot read %s: %s", name, strerror(errno));
    if (in != stdin) fclose(in);
    return is_read;
}

/* Waits for the child, and prints its messages with control characters escaped. A child that was not fed can
 * only say that its input is cut short, so that is left out. */
static bool await_offline(pid_t pid, FILE *log, bool was_fed) {
    int status = -1;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
    progress_clear();
    if (!was_fed) return false;
    static const char prefix[] = "slotdb-server: ";
    char said[4096] = "";
    rewind(log);
    size_t size = fread(said, 1, sizeof said - 1, log);
    if (size > 0 && said[size - 1] == '\n') said[size - 1] = '\0';
    if (status == 0) {
        for (char *rest = said, *line; size > 0 && (line = strsep(&rest, "\n")) != NULL;)
            cli_note("%s", line);
        return true;
    }
    if (WIFSIGNALED(status)) return cli_fail("slotdb-server ended: %s", strsignal(WTERMSIG(status)));
    const char *last = strstr(said, prefix);
    return cli_fail("%s", last ? last + strlen(prefix) : said);
}

static bool spawn_offline(Cli *cli, const char *mode, const int descriptors[3], pid_t *pid) {
    AUTO_TEXT char *program = cli_server_program();
    const char *arguments[] = {program, "--data", cli->data, "--offline", mode, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++) posix_spawn_file_actions_adddup2(&actions, descriptors[i], i);
    int code = posix_spawnp(pid, program, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code == 0 || cli_fail("cannot run %s: %s", program, strerror(code));
}

bool feed_offline(Cli *cli, const char *mode, OfflineFeeder *feed, void *context, FILE *out) {
    if (!cli->data)
        return cli_misuse(cli, "%s works on a directory, not on a server; give --data DIR",
                          cli->command->name);
    if (!cli_refuse_options(cli, "does nothing here, since no server runs",
                            (const char *const[]){"user", "budget-ms", NULL}) ||
        (!feed && !cli_database_exists(cli)))
        return false;
    FILE *log = tmpfile();
    int ends[2];
    pid_t pid = 0;
    bool succeeded = log && pipe2(ends, O_CLOEXEC) == 0;
    if (!succeeded) {
        cli_fail("cannot start slotdb-server: %s", strerror(errno));
    } else {
        succeeded = spawn_offline(cli, mode, (int[]){ends[0], fileno(out ? out : log), fileno(log)}, &pid);
        close(ends[0]);
        signal(SIGPIPE, SIG_IGN);
        FILE *pipe = allocated(fdopen(ends[1], "w"));
        bool is_fed = succeeded && (!feed || feed(context, pipe));
        fclose(pipe);
        succeeded = succeeded && await_offline(pid, log, is_fed);
    }
    if (log) fclose(log);
    return succeeded;
}

bool run_offline(Cli *cli, const char *mode, const char *input, FILE *out) {
    return feed_offline(cli, mode, input ? feed_file : NULL, (void *)input, out);
}
