/* `slotdb shell`: reads statements and dot commands, runs them and shows the results. */
#include "clients/cli/print/print.h"
#include "clients/cli/print/report.h"
#include "clients/cli/print/show.h"
#include "clients/cli/shell/editor.h"
#include "clients/cli/shell/piped.h"
#include "clients/cli/shell/scan.h"
#include "protocol/wire.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

enum { KEPT_INPUTS = 256, HELP_IN_FULL = 6 };

typedef struct {
    Cli *cli;
    Editor *editor; /* NULL when the input is no terminal */
    Piped piped;
    SlotdbValue
        *operators; /* the database's binary operators; fetched on demand, and again after each input */
    Script inputs[KEPT_INPUTS]; /* a ring, so that an error in a method typed earlier shows its line */
    size_t input_count;
    bool shows_time, is_done;
} Shell;

static void print_help_row(const SlotdbValue *row, bool in_full) {
    const SlotdbValue *params = slotdb_field(row, "params"), *example = slotdb_field(row, "example");
    AUTO_TEXT char *name = cell_new(slotdb_field(row, "name"), NULL);
    AUTO_TEXT char *signature = cell_new(slotdb_is_nil(params) ? NULL : params, NULL);
    AUTO_TEXT char *help = cell_new(slotdb_field(row, "help"), NULL);
    AUTO_TEXT char *sample = cell_new(slotdb_is_nil(example) ? NULL : example, NULL);
    AUTO_TEXT char *heading = format_new(*signature ? "%s(%s)" : "%s%s", name, signature);
    size_t columns = terminal_columns(stdout);
    print_style(stdout, STYLE_BOLD);
    size_t used = print_cut(stdout, heading, columns);
    print_style(stdout, STYLE_PLAIN);
    if (in_full) {
        printf("\n  %s\n", help);
        const SlotdbValue *answer = slotdb_field(row, "answer");
        AUTO_TEXT char *result = cell_new(slotdb_is_nil(answer) ? NULL : answer, NULL);
        if (*sample) printf("  Example: %s%s%s\n", sample, *result ? "  // => " : "", result);
        return;
    }
    if (used + 3 < columns) print_cut(stdout, help, columns - used - (size_t)printf("  "));
    putchar('\n');
}

/* Prints the help rows with this name. If there are none, prints all whose name contains it, such as the
 * methods of List. */
static bool describe(Cli *cli, const char *topic) {
    AUTO_RESULT SlotdbValue *named = NULL;
    AUTO_RESULT SlotdbValue *all = NULL;
    cli_try(cli, "help", SLOTDB_LIST(slotdb_text(topic)), &named);
    for (uint32_t i = 0; i < slotdb_count(named); i++)
        print_help_row(slotdb_item(named, i), slotdb_count(named) <= HELP_IN_FULL);
    if (slotdb_count(named)) return true;
    if (!cli_call(cli, "help", slotdb_nil(), &all)) return false;
    bool found = false;
    for (uint32_t i = 0; i < slotdb_count(all); i++) {
        AUTO_TEXT char *name = cell_new(slotdb_field(slotdb_item(all, i), "name"), NULL);
        if (!strcasestr(name, topic)) continue;
        print_help_row(slotdb_item(all, i), false);
        found = true;
    }
    return found || cli_fail("there is no help on '%s'", topic);
}

static bool do_help(Shell *shell, const char *topic);

static bool do_inspect(Shell *shell, const char *path) {
    return inspect_path(shell->cli, path, 0, NULL, true);
}

static void add_names(Table *table, const SlotdbValue *rows) {
    AUTO_TEXT char *names = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&names, &size));
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        AUTO_TEXT char *name = cell_new(slotdb_field(slotdb_item(rows, i), "name"), NULL);
        fprintf(out, "%s%s", i ? ", " : "", name);
    }
    table_add_text(table, allocated(fclose(out) == 0 ? names : NULL));
}

static bool do_classes(Shell *shell, const char *unused) {
    AUTO_RESULT SlotdbValue *classes = NULL;
    if (!cli_call(shell->cli, "classes", slotdb_nil(), &classes)) return false;
    Table *table = table_new(4);
    const char *const headings[] = {"name", "count", "slots", "indexes"};
    for (size_t i = 0; i < LENGTH_OF(headings); i++) table_add_text(table, headings[i]);
    for (uint32_t i = 0; i < slotdb_count(classes); i++) {
        const SlotdbValue *row = slotdb_item(classes, i);
        table_add(table, slotdb_field(row, "name"), NULL);
        table_add(table, slotdb_field(row, "count"), NULL);
        add_names(table, slotdb_field(row, "slots"));
        add_names(table, slotdb_field(row, "indexes"));
    }
    table_print_and_free(table);
    return true;
}

static bool do_time(Shell *shell, const char *unused) {
    shell->shows_time = !shell->shows_time;
    cli_note("Timing is %s.", shell->shows_time ? "on" : "off");
    return true;
}

static bool do_quit(Shell *shell, const char *unused) {
    shell->is_done = true;
    return true;
}

static const struct {
    const char *name, *operand, *help;
    bool (*run)(Shell *shell, const char *operand);
} shell_commands[] = {
    {"help", "[NAME]", "this, or what the server says of a method, a proto or a request", do_help},
    {"inspect", "[PATH]", "an object in full, with protos, dirty slots and source", do_inspect},
    {"classes", "", "the classes, with their slots and sizes", do_classes},
    {"time", "", "show how long each input takes, or stop that", do_time},
    {"quit", "", "leave; so does Ctrl-D", do_quit},
};

static bool do_help(Shell *shell, const char *topic) {
    if (*topic) return describe(shell->cli, topic);
    puts("Type Io. Each input runs in Lobby as one transaction, so `x := 1` is stored.\n"
         "It goes on while a bracket is open, or a line ends with an operator. Tab\n"
         "completes slot names, Ctrl-R searches the history, and Ctrl-C cancels.\n");
    for (size_t i = 0; i < LENGTH_OF(shell_commands); i++)
        printf("  .%-7s %-7s %s\n", shell_commands[i].name, shell_commands[i].operand,
               shell_commands[i].help);
    return true;
}

static bool run_command(Shell *shell, const char *line) {
    size_t size = strcspn(line, " \t");
    for (size_t i = 0; i < LENGTH_OF(shell_commands); i++)
        if (strlen(shell_commands[i].name) == size && memcmp(shell_commands[i].name, line, size) == 0)
            return shell_commands[i].run(shell, line + size + strspn(line + size, " \t"));
    return cli_fail("there is no command .%.*s; .help lists them", (int)size, line);
}

/* Keeps an input for error messages, under a label that is a hash of its text. Stored methods keep their
 * label, so a counter would confuse an earlier shell's inputs with this one's. */
static const Script *keep_input(Shell *shell, const char *text) {
    Script *script = &shell->inputs[shell->input_count++ % KEPT_INPUTS];
    free((char *)script->label);
    free((char *)script->text);
    uint8_t hash[crypto_shorthash_BYTES];
    crypto_shorthash(hash, (const uint8_t *)text, strlen(text),
                     (const uint8_t[crypto_shorthash_KEYBYTES]){0});
    *script = (Script){format_new("input-%02x%02x%02x", hash[0], hash[1], hash[2]), format_new("%s", text),
                       strlen(text)};
    return script;
}

static bool is_one_name(const char *text) {
    while (*text == '_' || (*text >= 'a' && *text <= 'z') || (*text >= 'A' && *text <= 'Z')) text++;
    return !*text;
}

/* If `name` is a large collection, gives its first page, and otherwise NULL. Typing the name of a collection
 * should not fetch millions of items. */
static SlotdbValue *large_collection_new(Cli *cli, const char *name) {
    enum { LARGE = 1000 };
    SlotdbValue *page = NULL;
    if (is_one_name(name))
        cli_try(cli, "inspect", SLOTDB_LIST(slotdb_text(name), SLOTDB_MAP(FIELD("limit", slotdb_int(1)))),
                &page);
    if (number_field(page, "size") > LARGE && number_field(page, "id") > 0) return page;
    slotdb_value_free(page);
    return NULL;
}

static bool run_source(Shell *shell, const char *text) {
    Cli *cli = shell->cli;
    AUTO_RESULT SlotdbValue *result = shell->editor && !cli->json ? large_collection_new(cli, text) : NULL;
    int64_t id;
    if (slotdb_read_int(slotdb_field(result, "id"), &id)) {
        SlotdbValue reference = SLOTDB_REF((uint64_t)id);
        show_value(cli, &reference);
        return true;
    }
    const Script *script = keep_input(shell, text);
    double started_at = seconds_now();
    if (cli_try(cli, "exec", SLOTDB_LIST(slotdb_text(text), slotdb_text(script->label)), &result))
        return report_failure(cli, shell->inputs,
                              shell->input_count < KEPT_INPUTS ? shell->input_count : KEPT_INPUTS);
    double seconds = seconds_now() - started_at;
    end_output_line(cli);
    if (cli->json)
        print_json(result);
    else
        show_value(cli, result);
    if (shell->shows_time) cli_note("(%s)", format_seconds(seconds).text);
    return true;
}

static bool is_command(const char *text) {
    return text[0] == '.' && text[1] >= 'a' && text[1] <= 'z';
}

static bool asks_for_help(const char *text) {
    return strncmp(text, "help ", strlen("help ")) == 0 && !strpbrk(text, "=(");
}

static bool run_input(Shell *shell, const char *text) {
    if (shell->editor) editor_remember(shell->editor, text);
    if (is_command(text)) return run_command(shell, text + 1);
    /* Newcomers try these before they learn of .quit. */
    if (strcmp(text, "exit") == 0 || strcmp(text, "quit") == 0) return do_quit(shell, "");
    if (strcmp(text, "help") == 0 || asks_for_help(text)) return run_command(shell, text);
    return run_source(shell, text);
}

static const char *read_line(Shell *shell, bool is_first) {
    fflush(stdout);
    if (shell->editor) return editor_read(shell->editor, is_first ? "slotdb> " : "   ...> ");
    return piped_take(&shell->piped);
}

/* Users can add operators, so the server is asked. If that fails, running the input will report the error. */
static bool is_binary_operator(Shell *shell, const char *name) {
    if (!*name || isdigit((unsigned char)*name)) return false;
    if (!shell->operators)
        cli_try(shell->cli, "exec", SLOTDB_LIST(slotdb_text("Core OperatorTable binaryOperators")),
                &shell->operators);
    for (uint32_t i = 0; i < slotdb_count(shell->operators); i++) {
        const char *text;
        size_t size;
        if (slotdb_read_text(slotdb_item(shell->operators, i), &text, &size) && size == strlen(name) &&
            memcmp(text, name, size) == 0)
            return true;
    }
    return false;
}

/* Whether the next piped line of code begins with a binary operator. */
static bool next_line_goes_on(Shell *shell) {
    Scan next = {0};
    size_t ahead = 0;
    for (const char *line; next.tokens == 0 && (line = piped_peek(&shell->piped, &ahead));)
        scan_line(&next, line);
    return is_binary_operator(shell, next.first);
}

/* Whether the statement continues on another line. `*awaited` remembers the token count at which a
 * continuation line was seen ahead, so that blank lines and comments before that line are read too. */
static bool wants_line(Shell *shell, const Scan *scan, size_t *awaited) {
    if (!scan_is_closed(scan) || is_binary_operator(shell, scan->last)) return true;
    if (scan->tokens == 0 || shell->editor) return false;
    if (scan->tokens != *awaited && next_line_goes_on(shell)) *awaited = scan->tokens;
    return scan->tokens == *awaited;
}

/* Reads lines until the statement ends. Gives NULL if there is nothing to run. */
static char *input_new(Shell *shell, Scan *scan) {
    char *text;
    size_t size, awaited = 0;
    FILE *lines = allocated(open_memstream(&text, &size));
    for (bool is_first = true; is_first || wants_line(shell, scan, &awaited); is_first = false) {
        const char *line = read_line(shell, is_first);
        if (!line) {
            if (shell->editor) putchar('\n');
            /* An unfinished input at the end of a pipe is sent all the same, for its error. */
            if (shell->editor || cli_interrupted) scan->tokens = 0;
            shell->is_done = !cli_interrupted && (is_first || !shell->editor);
            break;
        }
        fputs(line, lines);
        if (is_first && (is_command(line) || asks_for_help(line))) {
            scan->tokens = 1;
            break;
        }
        scan_line(scan, line);
    }
    allocated(fclose(lines) == 0 ? text : NULL);
    while (size && strchr(" \t\r\n", text[size - 1])) text[--size] = '\0';
    if (scan->tokens > 0) return text;
    free(text);
    return NULL;
}

static bool read_and_run(Shell *shell) {
    Scan scan = {0};
    AUTO_TEXT char *text = input_new(shell, &scan);
    bool comes_late = text && shell->input_count > 0 && is_binary_operator(shell, scan.first);
    slotdb_value_free(shell->operators);
    shell->operators = NULL;
    if (!comes_late) return !text || run_input(shell, text);
    return cli_fail("a line that begins with '%s' goes on from the one before, which has run already; "
                    "put the operator at the end of that line, or both lines in parentheses",
                    scan.first);
}

static bool run_shell(Cli *cli) {
    if (!cli_connect(cli)) return false;
    const char *names[LENGTH_OF(shell_commands) + 1] = {0};
    for (size_t i = 0; i < LENGTH_OF(shell_commands); i++) names[i] = shell_commands[i].name;
    Shell shell = {.cli = cli};
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) {
        shell.editor = editor_new(cli, names);
        cli_note("SlotDB " SLOTDB_VERSION " on %s. Type .help for help.",
                 cli->data ? cli->data : cli->address);
    }
    bool succeeded = true;
    while (!shell.is_done && !ferror(stdout)) {
        bool ran = read_and_run(&shell);
        if (shell.editor && cli_interrupted != SIGTERM) cli_interrupted = 0;
        /* A piped script stops at its first failure, since its later lines assume that the earlier ones
         * worked. */
        if (cli_interrupted || (!ran && !isatty(STDIN_FILENO))) succeeded = false;
        shell.is_done |= !succeeded;
    }
    for (size_t i = 0; i < KEPT_INPUTS; i++) {
        free((char *)shell.inputs[i].label);
        free((char *)shell.inputs[i].text);
    }
    piped_deinit(&shell.piped);
    if (shell.editor) editor_free(shell.editor);
    return succeeded;
}

const Command command_shell = {
    .name = "shell",
    .summary = "Type Io and see the results; the default",
    .description =
        "Each input runs in Lobby as one transaction, so `x := 1` is stored. It goes on while a bracket "
        "is open, or a line ends with an operator. Tab completes slot names, Ctrl-C cancels the running "
        "script, and .help "
        "lists the shell's own commands.\n\nReading from a pipe, it shows no prompts and stops at the "
        "first failure.",
    .example = "slotdb\nslotdb --data shop\necho 'accounts size' | slotdb",
    .makes_database = true,
    .run = run_shell,
};
