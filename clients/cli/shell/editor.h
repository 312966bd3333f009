/* The shell's line editor: libedit, with history and Tab completion of live slot names. */
#ifndef CLIENTS_CLI_SHELL_EDITOR_H
#define CLIENTS_CLI_SHELL_EDITOR_H

#include "clients/cli/cli.h"

typedef struct Editor Editor;

/* `shell_commands` are the dot commands to complete; NULL after the last. */
Editor *editor_new(Cli *cli, const char *const *shell_commands);
void editor_free(Editor *editor);

/* Gives a line, which lasts until the next. NULL at the end of input, or with `cli_interrupted` set. */
const char *editor_read(Editor *editor, const char *prompt);

/* Adds a whole input, of any number of lines, to the history. */
void editor_remember(Editor *editor, const char *input);

#endif
