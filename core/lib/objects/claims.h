/* The claims of the caller's token, which the server hands over as a MessagePack map. */
#ifndef CORE_LIB_OBJECTS_CLAIMS_H
#define CORE_LIB_OBJECTS_CLAIMS_H

#include "core/heap/object.h"

/* One claim, as a new value. VALUE_ABSENT if there is none of that name. */
Value claims_at(Vm *vm, Bytes claims, Bytes name);

/* The same, still packed. Empty if there is none. */
Bytes claims_find(Bytes claims, Bytes name);

/* Whether it is one of the claims, such as `exp`, that change when a token is renewed. */
bool claim_is_of_one_token(Bytes name);

/* Whether the two differ in nothing but those claims. */
bool claims_are_alike(Bytes left, Bytes right);

/* Who lacks a claim that the caller lacks, for a message. */
const char *claim_lacker(const Vm *vm);

/* A new Map of them all. */
Value claims_as_map(Vm *vm, Bytes claims);

/* Whether the Map holds claims, at any depth, for a rule that is running. */
bool claims_are_demanded(Vm *vm, Value map);

/* For the running `at` of such a Map. Raises and gives false for a missing claim with no default, since nil
 * would equal every slot that is nil. Likewise for a claim such as "false" or 0 whose default is a boolean:
 * Io takes those for true. */
MUST_USE bool claim_is_usable(Vm *vm, Value name, Value claim);

#endif
