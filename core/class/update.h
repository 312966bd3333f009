/* Moving instances to newer versions and to other classes. Functions return as primitives do. */
#ifndef CORE_CLASS_UPDATE_H
#define CORE_CLASS_UPDATE_H

#include "core/class/model.h"

/* A read-only copy of the instance, which is in no extent. */
Object *instance_view(Vm *vm, Object *instance, Layout *layout);

/* Moves a live, current instance to another class, and gives the instance. `allocated` is NULL, or supplies
 * values for the slots that the instance does not fill. */
Value instance_convert(Vm *vm, Object *instance, Class *to, Object *allocated);

/* An update that has sent `changeClass`, and is waiting for it. */
typedef struct {
    Layout *from, *to;
    Object *old; /* a view of the instance before the send */
    bool has_resent;
} Override;

bool instance_in_override(Vm *vm, Object *instance, Override *override);
/* Does what the update would have done without the override, up to its steps. Gives the instance. */
Value instance_resend_update(Vm *vm, Object *instance, const Override *override);

typedef enum {
    FAILED_UPDATE_RAISES,          /* the first update that raises ends the work */
    FAILED_UPDATE_IS_SKIPPED,      /* an instance whose update raises stays as it was */
    FAILED_UPDATE_RAISES_IF_SHOWN, /* the first, unless rules hide the instance from the caller */
} OnFailedUpdate;

/* Updates every instance of these layouts. Always pending or raised. */
Value layouts_update_all(Vm *vm, Tuple *layouts, OnFailedUpdate on_failure);

/* Updates an outdated instance and then writes the slot, or with VALUE_ABSENT makes it unbound. If the update
 * fails, the write may mend the instance (mend.c). */
Value instance_write_outdated(Vm *vm, Object *instance, Symbol *name, Value value);

/* Whether the frame updates an instance. One that changes its class does not. */
bool frame_is_update(const Frame *frame);

extern const Native update_native, update_all_native, mend_native;

#endif
