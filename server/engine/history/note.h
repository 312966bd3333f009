/* A note of a commit: one operation on a List or Map (docs/internals/format.md). */
#ifndef SERVER_ENGINE_HISTORY_NOTE_H
#define SERVER_ENGINE_HISTORY_NOTE_H

#include "server/engine/history/list_trail.h"

/* Its values are packed, and borrowed from the commit. Those that the operation lacks are empty. */
typedef struct {
    TrailEdit edit;
    Bytes key, value, old;
} Note;

/* What cannot be read counts as EDIT_ALL, which claims nothing. */
Note note_parse(Bytes packed);

/* The key of a List's note. */
uint64_t note_index(const Note *note);

#endif
