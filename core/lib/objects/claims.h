/* The claims of the caller's token, which the server hands over as a MessagePack map. */
#ifndef CORE_LIB_OBJECTS_CLAIMS_H
#define CORE_LIB_OBJECTS_CLAIMS_H

#include "core/heap/object.h"

/* One claim, as a new value. VALUE_ABSENT if there is none of that name. */
Value claims_at(Vm *vm, Bytes claims, Bytes name);

/* A new Map of them all. */
Value claims_as_map(Vm *vm, Bytes claims);

#endif
