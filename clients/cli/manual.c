/* A build tool that writes documentation from the table of commands.
 *
 *     manual < PAGE.scd             copies a man page, filling in "; options" and "; commands"
 *     manual HELP < PAGE.scd        the same, with the options from a file of the server's --help
 *     manual --reference PAGE.md    rewrites the Markdown page from REFERENCE_MARK on */
#include "clients/cli/cli.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define REFERENCE_MARK "<!-- The rest of this page is generated"

/* ---- Man pages, for scdoc ---- */

static void put_escaped(const char *text) {
    for (const char *at = text; *at; at++) {
        bool starts_line = at == text || at[-1] == '\n';
        if (strchr("\\*_", *at) || (starts_line && strchr("#-.[|];`", *at))) putchar('\\');
        putchar(*at);
    }
}

static void put_options(const CliOption *options) {
    for (; options && options->name; options++) {
        printf(options->value ? "*--%s* _%s_\n\t" : "*--%s*\n\t", options->name, options->value);
        put_escaped(options->help);
        puts("\n");
    }
}

static void put_command(const Command *command) {
    printf("## slotdb %s %s\n\n", command->name, command->usage ? command->usage : "");
    put_escaped(command->summary);
    puts(".\n");
    if (command->description) {
        put_escaped(command->description);
        puts("\n");
    }
    put_options(command->options);
    puts("```");
    for (const char *at = command->example; *at; at++) printf(*at == '\\' ? "\\%c" : "%c", *at);
    puts("\n```\n");
}

/* From the lines of `slotdb-server --help` that read "  --name VALUE   what it does". */
static void put_options_of_help(const char *path) {
    FILE *help = allocated(fopen(path, "re"));
    for (char line[1024]; fgets(line, sizeof line, help);) {
        char name[64], value[64] = "";
        int used = 0, value_size = 0;
        if (strncmp(line, "  --", 4) != 0 || sscanf(line, " --%63s%n", name, &used) != 1) continue;
        if (line[used + 1] >= 'A' && line[used + 1] <= 'Z')
            sscanf(line + used, " %63s%n", value, &value_size);
        char *text = line + used + value_size;
        text[strcspn(text, "\n")] = '\0';
        put_options((const CliOption[]){{name, *value ? value : NULL, text + strspn(text, " ")}, {0}});
    }
    fclose(help);
}

/* ---- The reference, in Markdown ---- */

/* Backquotes pass, since help marks code with them too. */
static void write_markdown(FILE *page, const char *text) {
    bool is_code = false;
    for (const char *at = text; *at; at++) {
        is_code ^= *at == '`';
        if (!is_code && strchr("\\*<[|", *at)) fputc('\\', page);
        fputc(*at, page);
    }
}

static void write_command(FILE *page, const Command *command) {
    fprintf(page, "\n### slotdb %s\n\n```text\nslotdb %s%s%s\n```\n\n", command->name, command->name,
            command->usage ? " " : "", command->usage ? command->usage : "");
    write_markdown(page, command->summary);
    fputs(command->description ? ".\n\n" : ".", page);
    if (command->description) write_markdown(page, command->description);
    fputs(command->options ? "\n\n| Option | Meaning |\n|---|---|\n" : "\n", page);
    for (const CliOption *option = command->options; option && option->name; option++) {
        fprintf(page, option->value ? "| `--%s %s` | " : "| `--%s` | ", option->name, option->value);
        write_markdown(page, option->help);
        fputs(" |\n", page);
    }
}

static bool rewrite_reference(const char *path) {
    FILE *page = fopen(path, "r+e");
    if (!page) return cli_fail("cannot open %s: %s", path, strerror(errno));
    bool has_mark = false;
    for (char line[1024]; !has_mark && fgets(line, sizeof line, page);)
        has_mark = strncmp(line, REFERENCE_MARK, strlen(REFERENCE_MARK)) == 0;
    if (!has_mark) {
        fclose(page);
        return cli_fail("%s has no line that begins with " REFERENCE_MARK, path);
    }
    /* A stream must seek between reading and writing. */
    bool is_written = fseeko(page, 0, SEEK_CUR) == 0 && ftruncate(fileno(page), ftello(page)) == 0;
    for (const Command *const *command = commands; is_written && *command; command++)
        write_command(page, *command);
    is_written &= !ferror(page);
    return (fclose(page) == 0 && is_written) || cli_fail("cannot write %s: %s", path, strerror(errno));
}

int main(int count, char **words) {
    if (count == 3 && strcmp(words[1], "--reference") == 0) return !rewrite_reference(words[2]);
    char line[1024];
    while (fgets(line, sizeof line, stdin)) {
        if (strcmp(line, "; options\n") == 0 && count > 1)
            put_options_of_help(words[1]);
        else if (strcmp(line, "; options\n") == 0)
            put_options(global_options);
        else if (strcmp(line, "; commands\n") == 0)
            for (const Command *const *command = commands; *command; command++) put_command(*command);
        else
            fputs(line, stdout);
    }
    return fflush(stdout) != 0;
}
