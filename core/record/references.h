/* What can be told of records and changes without decoding them. */
#ifndef CORE_RECORD_REFERENCES_H
#define CORE_RECORD_REFERENCES_H

#include "core/base/tag.h"

/* Takes msgpack off the front of `*packed` up to and including its next ext of 8 bytes; false at the end, or
 * where the bytes are cut short. */
bool record_next_id(Bytes *packed, int8_t *ext, Oid *oid);

/* The same for the next reference that keeps an entity alive. */
bool record_next_reference(Bytes *packed, Oid *oid);

#endif
