/* How a change alters the size of an entity's record, by which a store judges the room that it needs. */
#ifndef CORE_RECORD_RESIZE_H
#define CORE_RECORD_RESIZE_H

#include "core/record/record.h"

typedef struct {
    int64_t growth;       /* in bytes; below 0 if the record shrinks */
    size_t payload_bytes; /* of the change; it grows the record by what it has more than the change back */
    size_t copied_bytes;  /* the size of a Sequence that was clean, and must now be written anew */
    bool clears_slot;
} RecordResize;

/* `change` is what record_encode_change gave, for the transaction's `slot_changes`. `growth` does not yet
 * count `payload_bytes`. */
RecordResize record_resize(const Vm *vm, const Entity *now, const Entity *before, Bytes change);

#endif
