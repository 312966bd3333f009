/* Reads the shell's input from a pipe or a file, with lookahead. */
#include "clients/cli/shell/piped.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clients/cli/cli.h"

enum { READ_BYTES = 64 * 1024, PAUSE_MS = 100, NO_TIMEOUT = -1 };

/* False if nothing came: at the end, after a signal, or within the time. */
static bool read_more(Piped *piped, int timeout_ms) {
    if (piped->has_ended || poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) <= 0)
        return false;
    if (piped->start > 0)
        memmove(piped->input.data, piped->input.data + piped->start, piped->input.size - piped->start);
    piped->input.size -= piped->start;
    piped->start = 0;
    if (!byte_buffer_reserve(&piped->input, READ_BYTES)) allocated(NULL);
    ssize_t size =
        read(STDIN_FILENO, piped->input.data + piped->input.size, piped->input.capacity - piped->input.size);
    piped->has_ended = size <= 0;
    if (size > 0) piped->input.size += (size_t)size;
    return size > 0;
}

static const char *line_at(Piped *piped, size_t *ahead, int timeout_ms) {
    size_t size = 0;
    bool is_whole = false;
    while (!is_whole) {
        if (piped->start + *ahead + size == piped->input.size && !read_more(piped, timeout_ms)) break;
        is_whole = piped->input.data[piped->start + *ahead + size++] == '\n';
    }
    if (size == 0 || (!is_whole && !piped->has_ended)) return NULL;
    free(piped->line);
    piped->line = allocated(strndup(piped->input.data + piped->start + *ahead, size));
    *ahead += size;
    return piped->line;
}

const char *piped_take(Piped *piped) {
    size_t size = 0;
    const char *line = line_at(piped, &size, NO_TIMEOUT);
    piped->start += size;
    bool has_byte_order_mark = line && !piped->has_started && strncmp(line, "\xef\xbb\xbf", 3) == 0;
    piped->has_started = true;
    return has_byte_order_mark ? line + 3 : line;
}

const char *piped_peek(Piped *piped, size_t *ahead) {
    return line_at(piped, ahead, PAUSE_MS);
}

void piped_deinit(Piped *piped) {
    byte_buffer_deinit(&piped->input);
    free(piped->line);
}
