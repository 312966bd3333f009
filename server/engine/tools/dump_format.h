/* What dump.c and load.c agree on. docs/reference/dump.md describes the format. */
#ifndef SERVER_ENGINE_TOOLS_DUMP_FORMAT_H
#define SERVER_ENGINE_TOOLS_DUMP_FORMAT_H

#include "core/heap/value.h"

enum { DUMP_FORMAT = 1, DUMP_FIELDS_MAX = 8 };

/* A payload that is an array has a name for each item, of which the last may be missing. Any other payload
 * is the field "value". Lists and Maps have a form of their own. */
typedef struct {
    const char *name; /* NULL for a kind that has no line */
    const char *fields[DUMP_FIELDS_MAX];
} DumpKind;

extern const DumpKind dump_kinds[TAG_LAST_OBJECT + 1];

/* The first form of a mutable Sequence that is not text. */
enum { FIRST_BINARY_FORM = 3 };

#endif
