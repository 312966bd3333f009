/* A build tool. It copies a man page's source, putting the options and the commands in for their marks. Given
 * a file with the server's --help, it takes the options from there. */
#include "clients/cli/cli.h"

#include <string.h>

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

int main(int count, char **words) {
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
