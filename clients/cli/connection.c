/* A command's connection: opening it, sending requests, and cancelling them at Ctrl-C. */
#include "clients/cli/cli.h"

#include "clients/cli/print/print.h"
#include "clients/cli/private_server.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

volatile sig_atomic_t cli_interrupted;
static Slotdb *volatile interruptible;

static void on_interrupt(int number) {
    cli_interrupted = number;
    if (interruptible) slotdb_interrupt(interruptible);
}

char *cli_ask_password(const char *prompt) {
    FILE *terminal = fopen("/dev/tty", "re");
    if (!terminal) {
        cli_fail("there is no terminal to ask for the password at; set SLOTDB_PASSWORD");
        return NULL;
    }
    fclose(terminal);
    char *typed = getpass(prompt);
    char *password = format_new("%s", typed ? typed : "");
    if (typed) explicit_bzero(typed, strlen(typed));
    return password;
}

static void show_progress(const SlotdbValue *params) {
    static ProgressLine line;
    int64_t done, total;
    if (!slotdb_read_int(slotdb_item(params, 1), &done) || !slotdb_read_int(slotdb_item(params, 2), &total))
        return;
    if (!line.label) line = progress_start("checking", "rows");
    progress_update(&line, (double)done, done < total ? (double)done / (double)total : 1);
}

static void show_output(void *context, const char *method, const SlotdbValue *params) {
    Cli *cli = context;
    const char *text;
    size_t size;
    if (strcmp(method, "progress") == 0) show_progress(params);
    if (strcmp(method, "output") != 0 || !slotdb_read_text(slotdb_item(params, 1), &text, &size) || !size)
        return;
    FILE *out = cli->json ? stderr : stdout;
    print_text(out, text, size, TEXT_LINES);
    fflush(out);
    cli->output_is_mid_line = text[size - 1] != '\n';
}

static bool has_database(const char *directory) {
    AUTO_TEXT char *file = format_new("%s/data.mdb", directory);
    return access(file, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

bool cli_database_exists(const Cli *cli) {
    return has_database(cli->data) || cli_fail("there is no database in %s", cli->data);
}

static bool start_private_server(Cli *cli) {
    if (!cli->may_make_database && !cli_database_exists(cli)) return false;
    bool is_new = !has_database(cli->data);
    cli->private_server =
        private_server_start(cli->data, cli_option(cli, "budget-ms"), cli_option(cli, "test-clock"));
    if (!cli->private_server) return false;
    cli->address = private_server_address(cli->private_server);
    cli->has_made_database = is_new;
    if (is_new && isatty(STDERR_FILENO)) cli_note("Made a new database in %s.", cli->data);
    return true;
}

/* Reads the file each time, so that a long command follows whatever keeps the token in it fresh. */
static const char *read_token(void *path) {
    static _Thread_local char token[32 << 10];
    FILE *file = fopen(path, "re");
    if (!file) {
        cli_fail("cannot read %s: %s", (const char *)path, strerror(errno));
        return NULL;
    }
    token[fread(token, 1, sizeof token - 1, file)] = '\0';
    fclose(file);
    char *start = strncmp(token, "\xef\xbb\xbf", 3) == 0 ? token + 3 : token, *end = strchr(start, '\0');
    while (end > start && strchr(" \t\r\n", end[-1])) *--end = '\0';
    return start + strspn(start, " \t\r\n");
}

Slotdb *cli_open_connection(Cli *cli) {
    const char *user = cli_option(cli, "user"), *token_file = cli_option(cli, "token-file"), *token = NULL;
    if (!user && !token_file && !cli->data) {
        user = getenv("SLOTDB_USER");
        token = getenv("SLOTDB_TOKEN");
    }
    if (token && !*token) token = NULL;
    if (user && *user && (token || token_file)) {
        cli_misuse(cli, token ? "SLOTDB_USER and SLOTDB_TOKEN are both set; unset one"
                              : "give --user or --token-file, not both");
        return NULL;
    }
    if (user && *user && !cli->password) {
        const char *known = getenv("SLOTDB_PASSWORD");
        cli->password = known ? format_new("%s", known) : cli_ask_password("Password: ");
        if (!cli->password) return NULL;
    }
    if (cli->data && !cli->private_server && !start_private_server(cli)) return NULL;

    Slotdb *db = allocated(slotdb_new(cli->address));
    SlotdbStatus status = slotdb_set_tls_ca(db, cli_option(cli, "tls-ca"));
    if (!status && cli->password) status = slotdb_set_login(db, user, cli->password);
    if (!status && token) status = slotdb_set_token(db, token);
    if (token_file) slotdb_set_token_source(db, read_token, (char *)token_file);
    if (!status) status = slotdb_connect(db);
    if (!status && cli_option(cli, "stale")) status = slotdb_stale(db, true);
    if (!status) status = slotdb_set_moment(db, cli->as_of);
    slotdb_set_read_budget(db, (unsigned)cli->read_budget_ms);
    if (!status) return db;
    cli_fail("%s", slotdb_message(db));
    if (status == SLOTDB_CONNECTION && !cli->data)
        cli_note("Start slotdb-server, name another with --connect ADDRESS, or work on a directory with "
                 "--data DIR.");
    if (status == SLOTDB_TLS && !cli_option(cli, "tls-ca"))
        cli_note("To trust a private authority, give --tls-ca FILE.");
    slotdb_free(db);
    return NULL;
}

/* Tells the user of lint findings after an upgrade, since nobody reads a private server's log. Asking before
 * the command runs also lets the command's commit close a review that found nothing. */
static void note_review(Cli *cli) {
    AUTO_RESULT SlotdbValue *answer = NULL;
    if (cli_try(cli, "lint", slotdb_nil(), &answer) != SLOTDB_OK) return;
    double total = number_field(answer, "total");
    if (total > 0)
        cli_note("Rules that changed in this version touch %s place%s in the stored code. See `slotdb --data "
                 "%s lint`.",
                 format_count(total).text, total == 1 ? "" : "s", cli->data);
}

bool cli_connect(Cli *cli) {
    if (cli->db) return true;
    interruptible = cli->db = cli_open_connection(cli);
    if (!cli->db) return false;
    slotdb_listen(cli->db, show_output, cli);
    /* With no SA_RESTART, so that a read of the terminal or of a pipe ends too. */
    struct sigaction action = {.sa_handler = on_interrupt};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* A closed pipe must give a write error and not a signal, so that the private server is still stopped
     * cleanly. */
    if (cli->private_server) signal(SIGPIPE, SIG_IGN);
    if (!cli->private_server || cli->skips_review_note) return true;
    note_review(cli);
    return !cli_interrupted || cli_fail("interrupted");
}

static bool has_no_commit(Slotdb *db) {
    AUTO_RESULT SlotdbValue *stats = NULL;
    int64_t commit;
    return db && !slotdb_stats(db, &stats) && slotdb_read_int(slotdb_field(stats, "commit"), &commit) &&
           commit == 0;
}

bool cli_disconnect(Cli *cli, bool has_failed) {
    interruptible = NULL;
    bool was_refused = has_failed && cli->db && slotdb_error(cli->db);
    bool is_unused = cli->has_made_database && has_no_commit(cli->db);
    if (is_unused && has_failed) private_server_discard_data(cli->private_server);
    if (is_unused && !cli->json && (has_failed ? was_refused : !isatty(STDERR_FILENO)))
        cli_note("There was no database in %s, so this ran in a new, empty one.", cli->data);
    slotdb_free(cli->db);
    free(cli->password);
    bool stopped = !cli->private_server || private_server_stop(cli->private_server);
    cli->db = NULL;
    cli->password = NULL;
    cli->private_server = NULL;
    return stopped;
}

SlotdbStatus cli_try(Cli *cli, const char *method, SlotdbValue params, SlotdbValue **result) {
    if (result) *result = NULL;
    uint32_t id;
    SlotdbStatus status = slotdb_start(cli->db, method, params, &id);
    if (status) return status;
    /* An interrupt from before this request, at the shell's prompt, may still be pending in the library. */
    do status = slotdb_finish(cli->db, id, result);
    while (status == SLOTDB_INTERRUPTED && !cli_interrupted);
    /* The reply to a cancelled request tells whether it ran, so wait for it, unless Ctrl-C is pressed
     * again. */
    if (status == SLOTDB_INTERRUPTED && slotdb_cancel(cli->db, id, NULL) != SLOTDB_INTERRUPTED)
        status = slotdb_finish(cli->db, id, result);
    slotdb_abandon(cli->db, id);
    return status;
}

bool cli_call(Cli *cli, const char *method, SlotdbValue params, SlotdbValue **result) {
    if (result) *result = NULL;
    return cli_connect(cli) && (cli_try(cli, method, params, result) == SLOTDB_OK || cli_report(cli));
}
