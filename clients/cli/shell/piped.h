/* Lines from a standard input that is no terminal. Lines can be looked at before they are taken. */
#ifndef CLIENTS_CLI_SHELL_PIPED_H
#define CLIENTS_CLI_SHELL_PIPED_H

#include "core/base/byte_buffer.h"

/* All zeros is the start of the input. */
typedef struct {
    ByteBuffer input;
    size_t start; /* the offset of the input that is not yet taken */
    char *line;
    bool has_started, has_ended;
} Piped;

/* Takes the next line, which is valid until the next call. NULL at the end, or after a signal. */
const char *piped_take(Piped *piped);
/* Gives the line that starts `*ahead` bytes on, without taking it, and moves `*ahead` past it. Also NULL if
 * the writer pauses, since it may be waiting for an answer. */
const char *piped_peek(Piped *piped, size_t *ahead);
void piped_deinit(Piped *piped);

#endif
