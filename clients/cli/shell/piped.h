/* Lines from a standard input that is no terminal. Lines can be looked at before they are taken. */
#ifndef CLIENTS_CLI_SHELL_PIPED_H
#define CLIENTS_CLI_SHELL_PIPED_H

#include <stdbool.h>
#include <stddef.h>

/* All zeros is the start of the input. */
typedef struct {
    char *buffer, *line;
    size_t start, end, capacity; /* what is read but not taken lies from `start` to `end` */
    bool has_started, has_ended;
} Piped;

/* Takes the next line, which is valid until the next call. NULL at the end, or after a signal. */
const char *piped_take(Piped *piped);
/* Gives the line that starts `*ahead` bytes on, without taking it, and moves `*ahead` past it. Also NULL if
 * the writer pauses, since it may be waiting for an answer. */
const char *piped_peek(Piped *piped, size_t *ahead);
void piped_deinit(Piped *piped);

#endif
