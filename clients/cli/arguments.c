/* Parses the command line, and prints help.
 *
 * getopt is not used: it would take `slotdb eval -1` for an option, and its abbreviations would break scripts
 * whenever an option is added. */
#include "clients/cli/arguments.h"

#include "clients/cli/print/print.h"

#include <errno.h>
#include <string.h>

enum { HELP_COLUMNS = 80, OPTION_COLUMNS = 26 };

const CliOption global_options[] = {
    {"connect", "ADDRESS", "HOST:PORT, tls:HOST:PORT or unix:PATH; several between commas for a cluster"},
    {"data", "DIR", "work on this directory, with no server running"},
    {"json", NULL, "print results as JSON"},
    {"user", "NAME", "log in, with the password from SLOTDB_PASSWORD or the terminal"},
    {"token-file", "FILE", "log in with the token in this file, in place of SLOTDB_TOKEN"},
    {"tls-ca", "FILE", "trust these certificates in place of the system's"},
    {"stale", NULL, "accept stale reads from a follower"},
    {"budget-ms", "N", "with --data, the time that a transaction may take"},
    {"test-clock", NULL, "with --data, time stands still until `slotdb advance` moves it"},
    {"as-of", "WHEN", "read the past: a commit, a time in RFC 3339, or so long ago, as 10m, 2h or 3d"},
    {"read-budget-ms", "N", "the time that a long read may take; for an admin"},
    {"help", NULL, "describe the program, or a command"},
    {"version", NULL, "print the version"},
    {0},
};

const Command *command_named(const char *name) {
    for (const Command *const *command = commands; *command; command++)
        if (strcmp((*command)->name, name) == 0) return *command;
    return NULL;
}

static const CliOption *option_named(const CliOption *options, const char *name, size_t size) {
    for (; options && options->name; options++)
        if (strlen(options->name) == size && memcmp(options->name, name, size) == 0) return options;
    return NULL;
}

/* Takes the option at `words[*at]`, and its value. */
static bool take_option(Cli *cli, char **words, int *at) {
    const char *name = strcmp(words[*at], "-h") == 0 ? "help" : words[*at] + 2;
    size_t size = strcspn(name, "=");
    const CliOption *option = option_named(cli->command ? cli->command->options : NULL, name, size);
    if (!option) option = option_named(global_options, name, size);
    if (!option) return cli_misuse(cli, "there is no option --%.*s", (int)size, name);
    const char *value = name[size] ? name + size + 1 : option->value ? words[++*at] : "";
    if (!value)
        return cli_misuse(cli, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    if (!option->value && name[size]) return cli_misuse(cli, "--%s takes no value", option->name);
    if (cli_option(cli, option->name) && !(option->value && strstr(option->value, "...")))
        return cli_misuse(cli, "--%s is given twice", option->name);
    cli->given[cli->given_count++] = (GivenOption){option, value};
    return true;
}

bool arguments_parse(Cli *cli, int count, char **words) {
    cli->operands = allocated(calloc((size_t)count + 1, sizeof *cli->operands));
    cli->given = allocated(calloc((size_t)count + 1, sizeof *cli->given));
    bool options_ended = false;
    for (int at = 1; at < count; at++) {
        const char *word = words[at];
        if (!options_ended && strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (!options_ended && (strncmp(word, "--", 2) == 0 || strcmp(word, "-h") == 0)) {
            if (!take_option(cli, words, &at)) return false;
        } else if (cli->command) {
            cli->operands[cli->operand_count++] = word;
        } else {
            cli->command = command_named(word);
            if (!cli->command) return cli_misuse(cli, "there is no command '%s'", word);
        }
    }
    return true;
}

const char *cli_option(const Cli *cli, const char *name) {
    for (int i = cli->given_count; i-- > 0;)
        if (strcmp(cli->given[i].option->name, name) == 0) return cli->given[i].value;
    return NULL;
}

bool cli_refuse_options(Cli *cli, const char *reason, const char *const *names) {
    for (; *names; names++)
        if (cli_option(cli, *names)) return cli_misuse(cli, "--%s %s", *names, reason);
    return true;
}

bool read_integer(const char *text, int64_t *integer) {
    char *end;
    errno = 0;
    *integer = strtoll(text, &end, 10);
    return (*text == '-' || (*text >= '0' && *text <= '9')) && end > text && !*end && !errno;
}

bool cli_number_option(Cli *cli, const char *name, int64_t least, int64_t most, int64_t *number) {
    const char *text = cli_option(cli, name);
    if (!text) return true;
    int64_t parsed;
    if (!read_integer(text, &parsed) || parsed < least)
        return cli_misuse(cli, "--%s takes a whole number from %lld, not '%s'", name, (long long)least, text);
    if (parsed > most) return cli_misuse(cli, "--%s can be %lld at most", name, (long long)most);
    *number = parsed;
    return true;
}

/* Prints wrapped text. The cursor is at `column`, and later lines are indented to that column. */
static void print_wrapped(const char *text, int column) {
    for (int at = column; *text;) {
        int size = (int)strcspn(text, " \n");
        if (at > column && at + 1 + size > HELP_COLUMNS) at = printf("\n%*s", column, "") - 1;
        at += printf("%s%.*s", at > column ? " " : "", size, text);
        text += size;
        if (*text == '\n') at = printf("\n%*s", column, "") - 1;
        if (*text) text++;
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *help, int column) {
    printf("  %-*s  ", column - 4, term);
    if ((int)strlen(term) > column - 4) printf("\n%*s", column, "");
    print_wrapped(help, column);
}

static void print_options(const CliOption *options) {
    puts("\nOptions:");
    for (; options->name; options++) {
        AUTO_TEXT char *term = format_new("--%s %s", options->name, options->value ? options->value : "");
        print_entry(term, options->help, OPTION_COLUMNS);
    }
}

static void print_examples(const char *lines) {
    puts("\nExamples:");
    while (*lines) {
        int size = (int)strcspn(lines, "\n");
        printf("  %.*s\n", size, lines);
        lines += size + (lines[size] != '\0');
    }
}

static void print_program_help(void) {
    puts("Usage: slotdb [--connect ADDRESS | --data DIR] [--json] [COMMAND ...]\n\n"
         "Works with a SlotDB database. With no command, it is the shell.\n\nCommands:");
    for (const Command *const *command = commands; *command; command++)
        print_entry((*command)->name, (*command)->summary, 13);
    print_options(global_options);
    print_examples("slotdb --data shop\nslotdb eval '6 * 7'\nslotdb import --help");
}

void print_help(const Command *command) {
    if (!command) {
        print_program_help();
        return;
    }
    printf("Usage: slotdb %s%s%s\n\n%s.\n", command->name, command->usage ? " " : "",
           command->usage ? command->usage : "", command->summary);
    if (command->description) {
        putchar('\n');
        print_wrapped(command->description, 0);
    }
    if (command->options) print_options(command->options);
    print_examples(command->example);
    puts("\nslotdb --help lists the options of every command, such as --connect and --json.");
}

static bool run_help(Cli *cli) {
    const Command *command = cli->operand_count ? command_named(cli->operands[0]) : NULL;
    if (cli->operand_count && !command) return cli_fail("there is no command '%s'", cli->operands[0]);
    print_help(command);
    return true;
}

const Command command_help = {
    .name = "help",
    .usage = "[COMMAND]",
    .summary = "Describe a command",
    .example = "slotdb help import",
    .max_operands = 1,
    .run = run_help,
};
