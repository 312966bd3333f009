/* The claims of the caller's token, which the server hands over as a MessagePack map. */
#ifndef CORE_LIB_OBJECTS_CLAIMS_H
#define CORE_LIB_OBJECTS_CLAIMS_H

#include "core/heap/object.h"

/* One claim, as a new value. VALUE_ABSENT if there is none of that name. */
Value claims_at(Vm *vm, Bytes claims, Bytes name);

/* A new Map of them all. */
Value claims_as_map(Vm *vm, Bytes claims);

/* Whether the Map holds claims, at any depth, for a rule that is running. */
bool claims_are_demanded(Vm *vm, Value map);

/* For the running `at` of such a Map. Raises and gives false for a missing claim with no default, since nil
 * would equal every slot that is nil. Likewise for a claim such as "false" or 0 whose default is a boolean:
 * Io takes those for true. */
MUST_USE bool claim_is_usable(Vm *vm, Value name, Value claim);

#endif
