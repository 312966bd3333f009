/* A check must change nothing, and can read only the current format. So it reads an older database through an
 * upgraded copy, in a folder of its own under TMPDIR. */
#ifndef SERVER_OLD_COPY_H
#define SERVER_OLD_COPY_H

#include "store/store.h"

#include <limits.h>

/* Copies the stopped database in `directory`. `copy` must start empty; old_copy_remove follows either way. */
MUST_USE Status old_copy_make(const char *directory, char copy[PATH_MAX], Error *error);
void old_copy_remove(const char *copy);

#endif
