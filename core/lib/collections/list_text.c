/* Lists as text, and as the bytes of asEncodedList. */
#include "core/lib/collections/each.h"
#include "core/lib/collections/sliced.h"
#include "core/lib/rows.h"
#include "core/lib/text/sequence_join.h"
#include "core/types/list.h"

/* Suspended frames store these numbers. */
typedef enum { STYLE_JOIN, STYLE_STRING, STYLE_SIMPLE } Style;
/* PRINT_OUTER is nil, or a List of each enclosing List and the index reached in it. PRINT_PIECES is nil, or a
 * List of the text printed so far. */
enum { PRINT_STYLE, PRINT_SEPARATOR, PRINT_LIST, PRINT_INDEX, PRINT_OUTER, PRINT_PIECES, PRINT_OPERANDS };
enum { PRINT_STATE_SCAN, PRINT_STATE_ITEM };
enum { SIMPLE_MAX_CHARACTERS = 40, SIMPLE_KEPT_CHARACTERS = 37, LEVELS_CHECKED_FOR_CYCLES = 32 };

typedef struct {
    Vm *vm;
    Value *operands;
    Style style;
    List *list, *outer, *pieces;
    size_t index;
    TextBuilder text;
} Printer;

static Value list_as_string(Vm *vm, Value self, const Value *args, size_t count);
static Value list_as_simple_string(Vm *vm, Value self, const Value *args, size_t count);

static Symbol *method_of(Vm *vm, Style style) {
    return style == STYLE_SIMPLE ? SYMBOL(vm, asSimpleString) : SYMBOL(vm, asString);
}

static size_t depth_of(const Printer *printer) {
    return printer->outer ? list_size(printer->outer) / 2 : 0;
}

static Bytes bytes_for(const Printer *printer, Value sequence) {
    Items items = sequence_read(printer->vm, sequence);
    bool raw = form_is_text(items.form) || (printer->style == STYLE_JOIN && !form_is_vector(items.form));
    return raw ? items_bytes(items) : sequence_as_utf8(printer->vm, sequence);
}

/* Starts the next item, with this text. */
static void add_item(Printer *printer, Bytes text) {
    Value separator = printer->operands[PRINT_SEPARATOR];
    if (printer->index++ > 0) {
        if (printer->style != STYLE_JOIN || depth_of(printer) > 0)
            builder_add(&printer->text, bytes_of(", "));
        else if (value_is_sequence(separator))
            builder_add(&printer->text, bytes_for(printer, separator));
    }
    builder_add(&printer->text, text);
}

/* Whether the item is a List that prints in the built-in way, and so can be walked here. */
static bool prints_as_list(const Printer *printer, Value item) {
    PrimitiveFunction built_in = printer->style == STYLE_SIMPLE ? list_as_simple_string : list_as_string;
    return value_tag(item) == TAG_LIST &&
           answers_with(printer->vm, item, method_of(printer->vm, printer->style), built_in);
}

/* Detects a cycle. To stay cheap it checks only the outermost levels, and one deeper level that doubles with
 * the depth. Any cycle soon repeats at that level. */
static bool is_being_printed(const Printer *printer, Value item) {
    size_t depth = depth_of(printer), level = 0;
    for (; level < depth && level < LEVELS_CHECKED_FOR_CYCLES; level++)
        if (list_at(printer->vm, printer->outer, 2 * level) == item) return true;
    while (level && 2 * level < depth) level *= 2;
    return item == cell_value(printer->list) ||
           (level < depth && list_at(printer->vm, printer->outer, 2 * level) == item);
}

static void enter(Printer *printer, Value item) {
    Vm *vm = printer->vm;
    if (is_being_printed(printer, item)) {
        add_item(printer, bytes_of("list(...)"));
        return;
    }
    add_item(printer, bytes_of("list("));
    if (!printer->outer) printer->outer = list_new(vm);
    list_append(vm, printer->outer, cell_value(printer->list));
    list_append(vm, printer->outer, value_fixnum(printer->index));
    printer->list = value_cell(item);
    printer->index = 0;
}

static bool leave(Printer *printer) {
    Vm *vm = printer->vm;
    size_t size = list_size(printer->outer);
    builder_add(&printer->text, bytes_of(")"));
    printer->list = value_as(list_at(vm, printer->outer, size - 2), TAG_LIST);
    bool whole = printer->list && operand_as_size(list_at(vm, printer->outer, size - 1), &printer->index);
    list_remove_at(vm, printer->outer, size - 1);
    list_remove_at(vm, printer->outer, size - 2);
    return whole;
}

static Items all_text(Printer *printer) {
    if (!printer->pieces)
        return items_guessed(printer->vm, items_bytes(builder_items(&printer->text, FORM_UINT8)));
    TextBuilder all = {.vm = printer->vm};
    for (size_t i = 0; i < list_size(printer->pieces) && vm_spend(printer->vm, 1); i++) {
        Value piece = list_at(printer->vm, printer->pieces, i);
        if (value_is_sequence(piece)) builder_add(&all, sequence_bytes(piece));
    }
    builder_add(&all, items_bytes(builder_items(&printer->text, FORM_UINT8)));
    return items_guessed(printer->vm, items_bytes(builder_items(&all, FORM_UINT8)));
}

/* VALUE_ABSENT while the simple form is short enough to go on. */
static Value cut_short(Printer *printer) {
    Items text = all_text(printer);
    if (items_count(printer->vm, text) <= SIMPLE_MAX_CHARACTERS) return VALUE_ABSENT;
    TextBuilder cut = {.vm = printer->vm};
    builder_add(&cut, (Bytes){text.data, items_skip(text, 0, SIMPLE_KEPT_CHARACTERS)});
    builder_add(&cut, bytes_of("..."));
    return immutable_from(printer->vm, builder_items(&cut, text.form));
}

static Value finish(Printer *printer) {
    if (printer->style == STYLE_JOIN) return buffer_from(printer->vm, all_text(printer));
    builder_add(&printer->text, bytes_of(")"));
    Value cut = printer->style == STYLE_SIMPLE ? cut_short(printer) : VALUE_ABSENT;
    return cut != VALUE_ABSENT ? cut : immutable_from(printer->vm, all_text(printer));
}

static void save(Printer *printer) {
    Vm *vm = printer->vm;
    if (!printer->pieces) printer->pieces = list_new(vm);
    if (printer->text.size)
        list_append(vm, printer->pieces, text_new_binary(vm, builder_bytes(&printer->text)));
    printer->operands[PRINT_LIST] = cell_value(printer->list);
    printer->operands[PRINT_INDEX] = value_fixnum(printer->index);
    printer->operands[PRINT_OUTER] = printer->outer ? cell_value(printer->outer) : VALUE_NIL;
    printer->operands[PRINT_PIECES] = cell_value(printer->pieces);
}

/* Prints a slice of the items. Gives the finished text, or VALUE_ABSENT if there is more to do. In that case
 * `*unprinted` is the next item if Io code must give its text, and otherwise VALUE_ABSENT. */
static Value print_slice(Printer *printer, Value *unprinted) {
    Vm *vm = printer->vm;
    bool simple = printer->style == STYLE_SIMPLE, plain_numbers = !simple && number_prints_plainly(vm);
    *unprinted = VALUE_ABSENT;
    for (size_t done = 0; done < SLICE_ITEMS && *unprinted == VALUE_ABSENT; done++) {
        if (!vm_spend(vm, 1) || vm_faulted(vm)) return VALUE_RAISED;
        Value cut = simple ? cut_short(printer) : VALUE_ABSENT;
        if (cut != VALUE_ABSENT) return cut;
        if (printer->index >= list_size(printer->list)) {
            if (depth_of(printer) == 0) return finish(printer);
            if (!leave(printer)) return each_damaged(vm);
            continue;
        }
        char digits[NUMBER_TEXT_SIZE];
        Value item = list_at(vm, printer->list, printer->index);
        if (!simple && value_is_sequence(item))
            add_item(printer, bytes_for(printer, item));
        else if (plain_numbers && value_is_number(item))
            add_item(printer, number_format(item, digits));
        else if (prints_as_list(printer, item))
            enter(printer, item);
        else
            *unprinted = item;
    }
    save(printer);
    return VALUE_ABSENT;
}

static Value print_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    Printer printer = {.vm = vm,
                       .operands = operands,
                       .style = fixnum_of(operands[PRINT_STYLE]),
                       .list = value_as(operands[PRINT_LIST], TAG_LIST),
                       .outer = value_as(operands[PRINT_OUTER], TAG_LIST),
                       .pieces = value_as(operands[PRINT_PIECES], TAG_LIST),
                       .text = {.vm = vm}};
    if (!printer.list || !operand_as_size(operands[PRINT_INDEX], &printer.index))
        return frame_damaged(vm, frame);
    Symbol *method = method_of(vm, printer.style);
    if (frame->state == PRINT_STATE_ITEM) {
        if (!value_is_sequence(result))
            return vm_raise(vm, "'%s' of the item at index %zu must give a Sequence, not %s", method->bytes,
                            printer.index, value_type_name(vm, result));
        add_item(&printer, bytes_for(&printer, result));
    }
    Value item, outcome = print_slice(&printer, &item);
    if (outcome != VALUE_ABSENT) return outcome;
    frame->state = item == VALUE_ABSENT ? PRINT_STATE_SCAN : PRINT_STATE_ITEM;
    return item == VALUE_ABSENT ? frame_again(vm) : vm_send(vm, item, method, NULL, 0);
}

static const Native print_native = {
    .name = "join", .states = {"scan", "item"}, .operands = PRINT_OPERANDS, .step = print_step};

static Value print(Vm *vm, Value self, Style style, Value separator) {
    Value operands[PRINT_OPERANDS] = {value_fixnum(style), separator};
    Printer printer = {
        .vm = vm, .operands = operands, .style = style, .list = value_cell(self), .text = {.vm = vm}};
    if (style != STYLE_JOIN) builder_add(&printer.text, bytes_of("list("));
    Value item, outcome = print_slice(&printer, &item);
    return outcome == VALUE_ABSENT ? vm_start(vm, &print_native, operands, PRINT_OPERANDS) : outcome;
}

SHORT_PRIMITIVE(list_as_string, print(vm, self, STYLE_STRING, VALUE_NIL))
SHORT_PRIMITIVE(list_as_simple_string, print(vm, self, STYLE_SIMPLE, VALUE_NIL))

static Value list_join(Vm *vm, Value self, const Value *args, size_t count) {
    char digits[NUMBER_TEXT_SIZE];
    Value separator = value_is_number(args[0]) ? text_new(vm, number_format(args[0], digits)) : args[0];
    if (value_is_true(separator) && !value_is_sequence(separator))
        return vm_raise(vm, "the separator of 'join' must be a Sequence, not %s",
                        value_type_name(vm, separator));
    return print(vm, self, STYLE_JOIN, separator);
}

/* In an encoded List each item has three bytes, as in Io: its kind, an encoding and an item type. A number
 * follows in that type; a Sequence as a count of items, in 4 bytes, and the items; a reference in 4 bytes. */
typedef enum { ENCODED_NIL, ENCODED_NUMBER, ENCODED_SEQUENCE, ENCODED_REFERENCE } EncodedKind;
enum { ENCODING_ASCII = 0, ENCODING_UTF8 = 1, ENCODING_NUMBER = 4, HEADER_BYTES = 3, COUNT_BYTES = 4 };
/* The index or offset of the next item, the bytes, and the List. */
enum { CODE_POSITION, CODE_BYTES, CODE_LIST, CODE_OPERANDS };
enum { CODE_STATE_START, CODE_STATE_REFERENCE };

static void add_header(TextBuilder *bytes, EncodedKind kind, int encoding, Form form) {
    builder_add(bytes, (Bytes){(char[]){kind, encoding, form - FORM_UINT8}, HEADER_BYTES});
}

/* False if the item has no encoding of its own, so that the caller must supply a reference for it. */
static bool encode_item(Vm *vm, TextBuilder *bytes, Value item) {
    if (item == VALUE_NIL) {
        add_header(bytes, ENCODED_NIL, 0, FORM_UINT8);
    } else if (value_is_number(item)) {
        Form form = (float)double_of(item) == item_of(item) ? FORM_FLOAT32
                    : value_is_integer(item)                ? FORM_INT64
                                                            : FORM_FLOAT64;
        add_header(bytes, ENCODED_NUMBER, ENCODING_NUMBER, form);
        builder_add_item(bytes, form, item_of(item));
    } else if (value_is_sequence(item)) {
        Items items = sequence_read(vm, item);
        Form form = form_is_text(items.form) ? FORM_UINT8 : items.form;
        int encoding = !form_is_text(items.form)              ? ENCODING_NUMBER
                       : items_count(vm, items) == items.size ? ENCODING_ASCII
                                                              : ENCODING_UTF8;
        add_header(bytes, ENCODED_SEQUENCE, encoding, form);
        size_t count = items.size / form_width(form);
        builder_add_item(bytes, FORM_UINT32, count);
        builder_add(bytes, items_bytes(items));
    } else {
        return false;
    }
    return true;
}

static Value ask_sender(Vm *vm, Frame *frame, const char *name, Value argument) {
    frame->state = CODE_STATE_REFERENCE;
    return vm_send(vm, cell_value(vm_sender(vm)), symbol_intern(vm, bytes_of(name)), &argument, 1);
}

static Value encode_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    List *list = value_as(operands[CODE_LIST], TAG_LIST);
    size_t index;
    if (!list || !operand_as_size(operands[CODE_POSITION], &index) ||
        value_tag(operands[CODE_BYTES]) != TAG_BUFFER)
        return frame_damaged(vm, frame);
    TextBuilder bytes = {.vm = vm};
    if (frame->state == CODE_STATE_REFERENCE) {
        int64_t id;
        if (!value_is_number(result) || !number_as_integer(result, &id) || id < 0 || id > UINT32_MAX)
            return vm_raise(vm, "referenceIdForObject must give a whole number from 0 to %u", UINT32_MAX);
        add_header(&bytes, ENCODED_REFERENCE, 0, FORM_UINT8);
        builder_add_item(&bytes, FORM_UINT32, id);
    }
    while (index < list_size(list) && vm_spend(vm, 1) && encode_item(vm, &bytes, list_at(vm, list, index)))
        index++;
    size_t end = sequence_bytes(operands[CODE_BYTES]).size;
    Value buffer = buffer_splice(vm, operands[CODE_BYTES], end, end, builder_items(&bytes, FORM_UINT8));
    if (buffer == VALUE_RAISED || index >= list_size(list) || vm_faulted(vm))
        return unless_faulted(vm, buffer);
    operands[CODE_POSITION] = value_fixnum(index + 1);
    return ask_sender(vm, frame, "referenceIdForObject", list_at(vm, list, index));
}

/* Decodes the item at `*offset` and moves past it. For a reference, `*item` is its number. False if the item
 * is cut short. */
static bool decode_item(Vm *vm, Bytes bytes, size_t *offset, Value *item) {
    if (bytes.size - *offset < HEADER_BYTES) return false;
    const uint8_t *header = (const uint8_t *)bytes.data + *offset;
    Bytes rest = {bytes.data + *offset + HEADER_BYTES, bytes.size - *offset - HEADER_BYTES};
    if (header[0] > ENCODED_REFERENCE || header[2] >= FORM_COUNT - FORM_UINT8) return false;
    Form form = FORM_UINT8 + header[2], first = header[0] == ENCODED_NUMBER ? form : FORM_UINT32;
    size_t size = header[0] == ENCODED_NIL ? 0 : form_width(first);
    if (size > rest.size) return false;
    *item = header[0] == ENCODED_NIL ? VALUE_NIL : item_value(vm, item_load(rest.data, first), first);
    if (header[0] == ENCODED_NUMBER && form == FORM_FLOAT32) *item = number_from_double(vm, double_of(*item));
    if (header[0] == ENCODED_SEQUENCE) {
        Bytes content = {rest.data + COUNT_BYTES, integer_of(*item) * form_width(form)};
        size += content.size;
        if (size > rest.size) return false;
        bool is_text = header[1] != ENCODING_NUMBER && form == FORM_UINT8;
        *item = buffer_from(vm, is_text ? items_guessed(vm, content) : items_from(content, form));
    }
    *offset += HEADER_BYTES + size;
    return true;
}

static Value decode_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    List *list = value_as(operands[CODE_LIST], TAG_LIST);
    size_t offset;
    if (!list || !operand_as_size(operands[CODE_POSITION], &offset) ||
        !value_is_sequence(operands[CODE_BYTES]))
        return frame_damaged(vm, frame);
    if (frame->state == CODE_STATE_REFERENCE) list_append(vm, list, result);
    Bytes bytes = sequence_bytes(operands[CODE_BYTES]);
    while (offset < bytes.size && vm_spend(vm, 1)) {
        bool is_reference = bytes.data[offset] == ENCODED_REFERENCE;
        Value item;
        if (!decode_item(vm, bytes, &offset, &item)) return VALUE_NIL;
        operands[CODE_POSITION] = value_fixnum(offset);
        if (is_reference) return ask_sender(vm, frame, "objectForReferenceId", item);
        list_append(vm, list, item);
    }
    return cell_value(list);
}

static const Native encode_native = {.name = "asEncodedList",
                                     .states = {"start", "reference"},
                                     .operands = CODE_OPERANDS,
                                     .step = encode_step};
static const Native decode_native = {.name = "fromEncodedList",
                                     .states = {"start", "reference"},
                                     .operands = CODE_OPERANDS,
                                     .step = decode_step};

SHORT_PRIMITIVE(list_as_encoded,
                vm_start(vm, &encode_native,
                         (Value[]){value_fixnum(0), buffer_from(vm, (Items){"", 0, FORM_UINT8}), self},
                         CODE_OPERANDS))
SHORT_PRIMITIVE(list_from_encoded,
                vm_start(vm, &decode_native, (Value[]){value_fixnum(0), args[0], cell_value(list_new(vm))},
                         CODE_OPERANDS))

static const Primitive rows[] = {
    ROW("join", list_join, "separator?",
        "A mutable Sequence of the items as text, with the separator between them.",
        "list(4, \"a\", nil) join(\"-\")", "\"4-a-nil\""),
    ROW("asString", list_as_string, "",
        "The items as text, within list( and ). A List inside itself shows as list(...).",
        "list(4, list(\"a\")) asString", "\"list(4, list(a))\""),
    ROW("asSimpleString", list_as_simple_string, "",
        "As asString, with the items' asSimpleString, cut to 40 characters.", "list(4, nil) asSimpleString",
        "\"list(4, nil)\""),
    SOURCE_ROW("justSerialized",
               "method(stream, stream write(\"list(\", self map(item, getSlot(\"item\") serialized) join(\", "
               "\"), \");\"))",
               "stream", "Writes source that makes an equal List.", "list(4, nil) serialized",
               "\"list(4, nil);\""),
    ROW("asEncodedList", list_as_encoded, "",
        "Bytes that hold the items: nil, numbers, Sequences, and for any other object the caller's "
        "referenceIdForObject(object).",
        "list(4, nil) asEncodedList size", "10"),
    ROW("fromEncodedList", list_from_encoded, "bytes: text",
        "The List that asEncodedList encoded, with the caller's objectForReferenceId(id) for each object; "
        "nil for other bytes.",
        "List fromEncodedList(list(4, \"a\") asEncodedList)", "list(4, \"a\")"),
};

static const Primitive sequence_rows[] = {
    SOURCE_ROW("asDecodedList", "method(List fromEncodedList(self))", "",
               "The List that asEncodedList made into these bytes.",
               "list(1, nil) asEncodedList asDecodedList", "list(1, nil)"),
};

const Library list_text_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(LIST, "list", rows),
                                       PRIMITIVE_TABLE(SEQUENCE, "text", sequence_rows),
                                       {0}},
    .natives = (const Native *const[]){&print_native, &encode_native, &decode_native, NULL},
};
