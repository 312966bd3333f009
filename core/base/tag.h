/* What kind of thing a cell of the heap, or a stored record, is. The kinds are part of the file format, so
 * the store can count objects by them without knowing the VM. */
#ifndef CORE_BASE_TAG_H
#define CORE_BASE_TAG_H

#include "core/base/status.h"

#include <stdbool.h>

/* The tags up to TAG_LAST_ENTITY are the `kind` of stored records: never renumber them. */
typedef enum {
    TAG_FREE = 0,
    /* Objects: they start with an Object. */
    TAG_OBJECT = 1,
    TAG_INSTANCE = 2,
    TAG_LOCALS = 3,
    TAG_BLOCK = 4,
    TAG_CFUNCTION = 5,
    TAG_MESSAGE = 6,
    TAG_CALL = 7,
    TAG_LIST = 8,
    TAG_MAP = 9,
    TAG_BUFFER = 10,
    TAG_DATE = 11,
    TAG_DURATION = 12,
    TAG_WEAK_LINK = 13,
    TAG_CONTINUATION = 14,
    TAG_FORWARDER = 15,
    TAG_REGEX = 16,
    TAG_LAYOUT = 17,
    TAG_CLASS = 18,
    TAG_TUPLE = 19,
    TAG_LAST_OBJECT = 31,
    /* Stored things that Io never sees: they start with an Entity. */
    TAG_BOX = 32,
    TAG_LIST_PART = 33,
    TAG_MAP_PART = 34,
    TAG_LAST_ENTITY = 39,
    /* Immutable values, stored inline: they start with a Cell and, but for a Text, a shape. */
    TAG_TEXT,
    TAG_INTEGER,
    TAG_FLOAT,
    TAG_DECIMAL,
    /* Memory that another cell owns. */
    TAG_VALUES,
    TAG_BLOB,
    TAG_SHAPE,
    TAG_SLOT_TABLE,
    TAG_CODE,
    TAG_COUNT
} Tag;

/* A record starts with a short array's header and its kind. Gives TAG_FREE for any other bytes. */
enum { RECORD_HEAD_SIZE = 2 };
static inline Tag record_kind(Bytes record) {
    const unsigned char *head = (const unsigned char *)record.data;
    bool has_kind = record.size >= RECORD_HEAD_SIZE && head[0] >> 4 == 9 && head[1] <= TAG_LAST_ENTITY;
    return has_kind ? (Tag)head[1] : TAG_FREE;
}

/* Whether users think of this kind as a piece of some object, and so do not count it: a part of a collection,
 * a text, a date, a message of a method, the insides of a class. */
static inline bool kind_is_piece(Tag kind) {
    return kind > TAG_LAST_OBJECT || kind == TAG_BUFFER || kind == TAG_DATE || kind == TAG_MESSAGE ||
           kind == TAG_LAYOUT || kind == TAG_TUPLE;
}

#endif
