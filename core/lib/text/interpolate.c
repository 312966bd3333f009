/* Replacing each #{code} in a text by its value. */
#include <sys/param.h>

#include "core/eval/fragments.h"
#include "core/lib/rows.h"
#include "core/lib/text/literals.h"
#include "core/lib/text/sequence_join.h"

static const Items opening = {TEMPLATE_OPENING, sizeof TEMPLATE_OPENING - 1, FORM_UTF8};

enum {
    TEMPLATE_TEXT,
    TEMPLATE_OFFSET,
    TEMPLATE_OUTPUT,
    TEMPLATE_CONTEXT,
    TEMPLATE_IN_PLACE,
    TEMPLATE_OPERANDS
};
enum { TEMPLATE_SCANNING, TEMPLATE_EVALUATING, TEMPLATE_CONVERTING };

/* Copies up to the next #{...} and evaluates that, or ends the frame. */
static Value interpolate_next(Vm *vm, Frame *frame) {
    Value *operands = frame->base, output = operands[TEMPLATE_OUTPUT];
    Items items = sequence_items(operands[TEMPLATE_TEXT]);
    size_t offset = fixnum_of(operands[TEMPLATE_OFFSET]);
    if (offset > items.size || (offset > 0 && items.data[offset - 1] != '}')) return frame_damaged(vm, frame);
    size_t start, end;
    for (;; offset = end + 1) {
        start = items_find(vm, items, opening, offset);
        end = items_find(vm, items, (Items){"}", 1, FORM_UTF8}, start);
        buffer_append(vm, output, items_between(items, offset, end == NO_MATCH ? items.size : start));
        if (end == NO_MATCH || end > start + 2) break;
    }
    if (end == NO_MATCH) {
        if (operands[TEMPLATE_IN_PLACE] != VALUE_TRUE) return sequence_immutable(vm, output);
        if (!sequence_is_mutable(frame_self(frame))) return frame_damaged(vm, frame);
        return buffer_assign(vm, frame_self(frame), sequence_items(output));
    }
    operands[TEMPLATE_OFFSET] = value_fixnum((int64_t)end + 1);
    frame->state = TEMPLATE_EVALUATING;
    Value code = parse_fragment(vm, items_bytes(items_between(items, start + 2, end)));
    if (code == VALUE_RAISED) return code;
    Value context = frame->base[TEMPLATE_CONTEXT];
    if (value_is_object(context)) return vm_eval(vm, value_cell(code), value_cell(context));
    return vm_eval_on(vm, value_cell(code), context, vm_sender(vm));
}

static Value interpolate_step(Vm *vm, Frame *frame, Value result) {
    Value output = frame->base[TEMPLATE_OUTPUT];
    if (value_tag(frame->base[TEMPLATE_TEXT]) != TAG_TEXT || !value_is_fixnum(frame->base[TEMPLATE_OFFSET]) ||
        !sequence_is_mutable(output))
        return frame_damaged(vm, frame);
    if (frame->state == TEMPLATE_EVALUATING && !buffer_append_plain(vm, output, result)) {
        frame->state = TEMPLATE_CONVERTING;
        return vm_send(vm, result, SYMBOL(vm, asString), NULL, 0);
    }
    if (frame->state == TEMPLATE_CONVERTING &&
        buffer_append_answer(vm, output, result, SYMBOL(vm, asString)) == VALUE_RAISED)
        return VALUE_RAISED;
    return interpolate_next(vm, frame);
}

static const Native interpolate_native = {.name = "interpolate",
                                          .states = {"start", "evaluate", "convert"},
                                          .operands = TEMPLATE_OPERANDS,
                                          .step = interpolate_step};

static Value interpolate(Vm *vm, Value self, Value context, bool in_place) {
    enum { ROOM_FOR_VALUES = 32 };
    bool is_text = value_tag(self) == TAG_TEXT && sequence_is_text(self);
    Value text = is_text ? self : text_new(vm, sequence_as_utf8(vm, self)),
          output = buffer_new(vm, bytes_of(""));
    if (!buffer_reserve(vm, output,
                        MIN(sequence_bytes(text).size + ROOM_FOR_VALUES, (size_t)SEQUENCE_MAX_BYTES)))
        return VALUE_RAISED;
    Value operands[] = {text, value_fixnum(0), output,
                        context == VALUE_NIL ? cell_value(vm_sender(vm)) : context, value_bool(in_place)};
    return vm_start(vm, &interpolate_native, operands, TEMPLATE_OPERANDS);
}

static Value interpolate_literal(Vm *vm, Value self, Value context, bool in_place) {
    Bytes text = sequence_as_utf8(vm, self);
    bool has_code = items_find(vm, items_from(text, FORM_UTF8), opening, 0) != NO_MATCH;
    if (!has_code || sender_has_literal(vm, text)) return interpolate(vm, self, context, in_place);
    return vm_raise(vm,
                    "'%s' runs only a literal of the method or file that sends it, since other text may be "
                    "anybody's data; put the data in a #{variable}, or use interpolateCode to run any text",
                    in_place ? "interpolateInPlace" : "interpolate");
}

SHORT_PRIMITIVE(sequence_interpolate, interpolate_literal(vm, self, args[0], false))
SHORT_PRIMITIVE(sequence_interpolate_in_place, interpolate_literal(vm, self, args[0], true))
SHORT_PRIMITIVE(sequence_interpolate_code, interpolate(vm, self, args[0], false))

// clang-format off
static const Primitive rows[] = {
    ROW("interpolate", sequence_interpolate, "context?",
        "Immutable text with each `#{code}` replaced by its value, in the caller's scope by default. Text with a "
        "`#{` must be a literal of the method or file that sends this.",
        "\"#{6 * 7}!\" interpolate", "\"42!\""),
    MUTATING_ROW("interpolateInPlace", sequence_interpolate_in_place, "context?", "As `interpolate`, in place.",
                 "\"#{6 * 7}!\" asMutable interpolateInPlace", "\"42!\""),
    ROW("interpolateCode", sequence_interpolate_code, "context?",
        "As `interpolate`, for any text. Whoever wrote the text can run any code, as with `doString`.",
        "(\"#{6 * \" .. 7 .. \"}!\") interpolateCode", "\"42!\""),
};
// clang-format on

const Library interpolate_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(SEQUENCE, "text", rows), {0}},
    .natives = (const Native *const[]){&interpolate_native, NULL},
};
