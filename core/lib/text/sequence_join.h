/* Joining values whose text may have to be asked of Io code. */
#ifndef CORE_LIB_TEXT_SEQUENCE_JOIN_H
#define CORE_LIB_TEXT_SEQUENCE_JOIN_H

#include "core/eval/primitive.h"
#include "core/types/list.h"
#include "core/types/sequence_items.h"

/* The operands of a native frame that joins. The last is the frame's own. */
enum { JOIN_PIECES, JOIN_NEXT, JOIN_OUTPUT, JOIN_EXTRA, JOIN_OPERANDS };

#define JOIN_NATIVE(stored_name, function)                                                                   \
    { .name = (stored_name), .states = {"start", "convert"}, .operands = JOIN_OPERANDS, .step = (function) }

Value join_start(Vm *vm, const Native *native, List *pieces, Value extra);
/* Returns as a frame's step does, in the end with a new Buffer of all the pieces. Immutable text stands for
 * itself, and the other pieces are sent `selector`. */
Value join_step(Vm *vm, Frame *frame, Value result, Symbol *selector);

/* These give the Buffer, or VALUE_RAISED. `answer` is what `selector` gave, and must be a Sequence. */
Value buffer_append_text(Vm *vm, Value self, Bytes text);
Value buffer_append_answer(Vm *vm, Value buffer, Value answer, const Symbol *selector);

static inline Value buffer_append(Vm *vm, Value buffer, Items items) {
    if (LIKELY(items.form == FORM_UTF8)) return buffer_append_text(vm, buffer, items_bytes(items));
    size_t end = sequence_items(buffer).size;
    return buffer_splice(vm, buffer, end, end, items);
}

/* Appends what the value's `asString` would give. False if only Io code can tell what that is. */
bool buffer_append_plain(Vm *vm, Value buffer, Value value);

/* Whether sending `name` to the value would run this primitive, so that C may do its work instead. */
bool answers_with(Vm *vm, Value value, Symbol *name, PrimitiveFunction run);
/* Whether `asString` of a number is still the built-in, so that number_format may stand for it. */
bool number_prints_plainly(Vm *vm);

#endif
