/* `upsert`: writes the instance that has the given values in a unique index, or makes one. */
#ifndef CORE_CLASS_UPSERT_H
#define CORE_CLASS_UPSERT_H

#include "core/class/model.h"

typedef struct {
    Value key;   /* nil, or a List of the slots of the one unique index to go by */
    Value reset; /* nil, or a List of keywords whose slots get what `make` would give them */
    /* The values come straight from a client below admin, so no readOnly slot may change, nor a method go. */
    bool is_by_writer;
    bool gives_outcome; /* the result is a tuple of UPSERTED_FIELDS, and not just the instance */
} UpsertOptions;

enum { UPSERTED_ROW, UPSERTED_OUTCOME /* "created", "updated" or "unchanged" */, UPSERTED_FIELDS };

/* `target` is a class, or an instance that is already known to be the one. `keywords` is a Map. Returns as a
 * primitive does. */
Value class_upsert(Vm *vm, Value target, Value keywords, UpsertOptions options);

/* The primitive. */
Value upsert(Vm *vm, Value self, const Value *args, size_t count);
extern const Native upsert_native;

#endif
