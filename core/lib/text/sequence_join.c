/* Text made from other values: `..`, appending and printing. */
#include "core/lib/text/sequence_join.h"

#include <sys/param.h>

#include "core/base/short_copy.h"
#include "core/eval/block.h"
#include "core/lib/rows.h"
#include "core/syntax/parser.h"
#include "core/syntax/printer.h"

enum { SHORT_TEXT_BYTES = 256 };

bool answers_with(Vm *vm, Value value, Symbol *name, PrimitiveFunction run) {
    const CFunction *function = value_as(vm_lookup(vm, &value, name, NULL), TAG_CFUNCTION);
    return function && function->row->run == run;
}

static inline Items shown_items(Vm *vm, Value sequence) {
    Items items = sequence_read(vm, sequence);
    return form_is_vector(items.form) ? items_from(sequence_as_utf8(vm, sequence), FORM_UTF8) : items;
}

static Value sequence_as_string(Vm *vm, Value self, const Value *args, size_t count) {
    return value_tag(self) == TAG_TEXT ? self : immutable_from(vm, shown_items(vm, self));
}

/* What `asString` would give, if no Io code is needed for it. `digits` holds a number's text. */
static inline bool plain_items(Vm *vm, Value value, char digits[NUMBER_TEXT_SIZE], Items *items) {
    if (value_is_number(value)) {
        *items = items_from(number_format(value, digits), FORM_UTF8);
        return number_prints_plainly(vm);
    }
    if (!value_is_sequence(value)) return false;
    *items = shown_items(vm, value);
    return value_tag(value) == TAG_TEXT || answers_with(vm, value, SYMBOL(vm, asString), sequence_as_string);
}

Value buffer_append_text(Vm *vm, Value self, Bytes text) {
    Buffer *buffer = value_cell(self);
    Blob *blob = buffer->blob;
    bool is_scratch = buffer->object.cell.stamp == vm->stamp && blob && blob->cell.stamp == vm->stamp;
    if (!is_scratch || buffer->form != FORM_UTF8 || text.size > SHORT_TEXT_BYTES ||
        buffer->size + text.size > MIN(blob->size, (size_t)SEQUENCE_MAX_BYTES))
        return buffer_splice(vm, self, buffer->size, buffer->size, items_from(text, FORM_UTF8));
    if (!vm_spend(vm, text.size / 16)) return VALUE_RAISED;
    buffer->length += utf8_length(text);
    if (text.size > 0) short_copy(blob->bytes + buffer->size, text.data, text.size);
    buffer->size += text.size;
    return self;
}

bool buffer_append_plain(Vm *vm, Value buffer, Value value) {
    char digits[NUMBER_TEXT_SIZE];
    Items items;
    if (!plain_items(vm, value, digits, &items)) return false;
    buffer_append(vm, buffer, items);
    return true;
}

Value buffer_append_answer(Vm *vm, Value buffer, Value answer, const Symbol *selector) {
    if (value_is_sequence(answer)) return buffer_append(vm, buffer, shown_items(vm, answer));
    return vm_raise(vm, "%s must give a Sequence, not %s", selector->bytes, value_type_name(vm, answer));
}

Value join_start(Vm *vm, const Native *native, List *pieces, Value extra) {
    Value operands[] = {cell_value(pieces), value_fixnum(0), buffer_new(vm, bytes_of("")), extra};
    return vm_start(vm, native, operands, JOIN_OPERANDS);
}

Value join_step(Vm *vm, Frame *frame, Value result, Symbol *selector) {
    List *pieces = value_as(frame->base[JOIN_PIECES], TAG_LIST);
    Value output = frame->base[JOIN_OUTPUT];
    if (!pieces || !value_is_fixnum(frame->base[JOIN_NEXT]) || !sequence_is_mutable(output))
        return frame_damaged(vm, frame);
    if (frame->state != 0 && buffer_append_answer(vm, output, result, selector) == VALUE_RAISED)
        return VALUE_RAISED;
    for (size_t next = fixnum_of(frame->base[JOIN_NEXT]); next < list_size(pieces); next++) {
        Value piece = list_at(vm, pieces, next);
        if (value_tag(piece) != TAG_TEXT) {
            frame->base[JOIN_NEXT] = value_fixnum((int64_t)next + 1);
            frame->state = 1;
            return vm_send(vm, piece, selector, NULL, 0);
        }
        if (buffer_append(vm, output, sequence_items(piece)) == VALUE_RAISED) return VALUE_RAISED;
    }
    return output;
}

static Value concatenate_step(Vm *vm, Frame *frame, Value result) {
    Value joined = join_step(vm, frame, result, SYMBOL(vm, asString));
    return value_is_cell(joined) ? sequence_immutable(vm, joined) : joined;
}
static const Native concatenate_native = JOIN_NATIVE("concatenate", concatenate_step);

static inline Value concatenated(Vm *vm, Items left, Items right) {
    right = items_unified(vm, &left, right);
    Items both = {NULL, left.size + right.size, left.form};
    char nearby[SHORT_TEXT_BYTES], *bytes = nearby;
    if (both.size > sizeof nearby) {
        if (!heap_can_allocate(vm, both.size, 1)) return VALUE_RAISED;
        bytes = blob_new(vm, both.size)->bytes;
    }
    bulk_copy(vm, bytes, left.data, left.size);
    bulk_copy(vm, bytes + left.size, right.data, right.size);
    both.data = bytes;
    return immutable_from(vm, both);
}

static Value object_concatenate(Vm *vm, Value self, const Value *args, size_t count) {
    char left_digits[NUMBER_TEXT_SIZE], right_digits[NUMBER_TEXT_SIZE];
    Items left, right;
    if (plain_items(vm, self, left_digits, &left) && plain_items(vm, args[0], right_digits, &right))
        return concatenated(vm, left, right);
    return join_start(vm, &concatenate_native, list_from(vm, (Value[]){self, args[0]}, 2), VALUE_NIL);
}

/* `place` is an index, or nil for the end. */
static Value insert_items(Vm *vm, Value buffer, Value place, Items items) {
    if (place == VALUE_NIL) return buffer_append(vm, buffer, items);
    int64_t index = number_as_index(place);
    if (index < 0 || index > (int64_t)sequence_length(buffer))
        return vm_raise(vm, "index %lld is outside a sequence of %zu", (long long)index,
                        sequence_length(buffer));
    size_t offset = sequence_offset(vm, buffer, index);
    return buffer_splice(vm, buffer, offset, offset, items);
}

static Value insert_step(Vm *vm, Frame *frame, Value result) {
    Value self = frame_self(frame), place = frame->base[JOIN_EXTRA];
    if (!sequence_is_mutable(self) || (place != VALUE_NIL && !value_is_number(place)))
        return frame_damaged(vm, frame);
    Value joined = join_step(vm, frame, result, SYMBOL(vm, asString));
    return value_is_cell(joined) ? insert_items(vm, self, place, sequence_items(joined)) : joined;
}
static const Native insert_native = JOIN_NATIVE("insertText", insert_step);

static Value insert_values(Vm *vm, Value self, Value place, const Value *values, size_t count) {
    if (count == 0) return vm_raise(vm, "there is nothing to add: give at least one value");
    char digits[NUMBER_TEXT_SIZE];
    Items items = sequence_items(self);
    if (form_is_text(items.form) && count == 1 && plain_items(vm, values[0], digits, &items))
        return insert_items(vm, self, place, items);
    if (form_is_text(sequence_items(self).form) || !value_is_sequence(values[0]))
        return join_start(vm, &insert_native, list_from(vm, values, count), place);
    /* A sequence of numbers appends the items of other sequences, not their text. */
    Value joined = buffer_from(vm, items_between(items, 0, 0));
    for (size_t i = 0; i < count; i++) {
        if (!value_is_sequence(values[i]))
            return vm_raise(vm, "cannot add %s to a sequence of numbers", value_type_name(vm, values[i]));
        buffer_append(vm, joined, sequence_items(values[i]));
    }
    return insert_items(vm, self, place, sequence_items(joined));
}

SHORT_PRIMITIVE(sequence_append_text, insert_values(vm, self, VALUE_NIL, args, count))
SHORT_PRIMITIVE(sequence_prepend_text, insert_values(vm, self, value_fixnum(0), args, count))
SHORT_PRIMITIVE(sequence_insert_text, insert_values(vm, self, args[0], args + 1, 1))

static Value sequence_with(Vm *vm, Value self, const Value *args, size_t count) {
    Value joined = buffer_from(vm, sequence_items(self));
    for (size_t i = 0; i < count; i++) {
        if (!value_is_sequence(args[i]))
            return vm_raise(vm, "with joins sequences, not %s", value_type_name(vm, args[i]));
        buffer_append(vm, joined, sequence_items(args[i]));
    }
    return sequence_is_mutable(self) ? joined : sequence_immutable(vm, joined);
}

static Value sequence_clone_append(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_is_sequence(args[0]))
        return concatenated(vm, sequence_read(vm, self), sequence_read(vm, args[0]));
    if (value_is_numeric(args[0])) return object_concatenate(vm, self, args, count);
    return vm_raise(vm, "cloneAppendSeq needs a Sequence or a Number, not %s", value_type_name(vm, args[0]));
}

static Value sequence_as_message(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes label = args[0] == VALUE_NIL ? bytes_of("[asMessage]") : sequence_as_utf8(vm, args[0]);
    return parse_or_raise(vm, sequence_as_utf8(vm, self), symbol_intern(vm, label));
}

static Value sequence_print(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm->output) vm->output->write(vm->output, sequence_as_utf8(vm, self));
    return self;
}

static Value sequence_as_simple_string(Vm *vm, Value self, const Value *args, size_t count) {
    if (form_is_vector(sequence_items(self).form)) return sequence_as_string(vm, self, args, count);
    TextBuilder quoted = {.vm = vm};
    print_quoted(&quoted, sequence_as_utf8(vm, self));
    return text_new(vm, builder_bytes(&quoted));
}

// clang-format off
static const Primitive any_value[] = {
    ROW("..", object_concatenate, "other", "The `asString` of both values as one immutable text.", "1 .. nil",
        "\"1nil\""),
};

static const Primitive joining[] = {
    ROW("..", object_concatenate, "other", "The receiver and the other's `asString` as one immutable text.",
        "\"n\" .. 1", "\"n1\""),
    ROW("cloneAppendSeq", sequence_clone_append, "other", "An immutable copy with a sequence or number added.",
        "\"a\" cloneAppendSeq(\"b\")", "\"ab\""),
    ROW("with", sequence_with, "parts...", "A copy with the parts added, mutable if the receiver is.",
        "String with(\"a\", \"b\")", "\"ab\""),
    MUTATING_ROW("appendSeq", sequence_append_text, "values...", "Adds each value's `asString` at the end.",
                 "\"a\" asMutable appendSeq(\"b\", 1)", "\"ab1\""),
    MUTATING_ROW("prependSeq", sequence_prepend_text, "values...", "Adds the values' `asString` at the start.",
                 "\"a\" asMutable prependSeq(1, 2)", "\"12a\""),
    MUTATING_ROW("atInsertSeq", sequence_insert_text, "index: position, value",
                 "Inserts the value's `asString` before an index.", "\"ac\" asMutable atInsertSeq(1, \"b\")", "\"abc\""),
    ROW("asMessage", sequence_as_message, "label?: text", "The text parsed as Io source.", "\"f(1)\" asMessage name",
        "\"f\""),
    ROW("asString", sequence_as_string, "", "The same text, immutable; for a vector, its numbers as text.",
        "vector(1, 2) asString", "\"vector(1, 2)\""),
    ROW("asSimpleString", sequence_as_simple_string, "", "The text between quotes, with escapes.",
        "\"a\" asSimpleString size", "3"),
    SOURCE_ROW("justSerialized",
               "method(stream, stream write(if(self encoding == \"number\","
               " \"\\\"#{self asBase64 asMutable strip}\\\" fromBase64 asMutable setItemType(\\\"#{self itemType}\\\")\""
               " interpolate, self asSimpleString)))",
               "stream", "Writes source for the sequence to a stream.", "doString(vector(1, 2) serialized)",
               "vector(1, 2)"),
    ROW("print", sequence_print, "", "Prints it, and gives it.", "\"\" print", "\"\""),
    SOURCE_ROW("linePrint", "method(self print; \"\\n\" print; self)", "", "Prints it and a newline, and gives it.",
               "\"\" linePrint", "\"\""),
};
// clang-format on

const Library sequence_join_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, any_value),
                                       PRIMITIVE_TABLE(SEQUENCE, "text", joining),
                                       {0}},
    .natives = (const Native *const[]){&concatenate_native, &insert_native, NULL},
};
