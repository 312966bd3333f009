/* Reads long runs of an extent. Its leaves stay in their records, so a scan does not fill the cache. */
#ifndef CORE_CLASS_EXTENT_H
#define CORE_CLASS_EXTENT_H

#include "core/class/model.h"

/* Gives, not resolved, the first `most` instances whose ids are above `after`, and says how many there are.
 * It may stop once it has passed the id `last`. The caller tells a watch which keys its answer depends on
 * (map_observe_keys). */
size_t extent_read(Vm *vm, Map *extent, Oid after, Oid last, Value *held, size_t most);

#endif
