#include "core/types/sequence_items.h"

#include <math.h>
#include <stdio.h>
#include <utf8proc.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records hold a vector's items little-endian");

enum { REPLACEMENT_CHARACTER = 0xfffd };

static const struct {
    const char *type_name;
    size_t width;
} forms[FORM_COUNT] = {
    [FORM_UTF8] = {"uint8", 1},      [FORM_UCS2] = {"uint16", 2},   [FORM_UCS4] = {"uint32", 4},
    [FORM_UINT8] = {"uint8", 1},     [FORM_UINT16] = {"uint16", 2}, [FORM_UINT32] = {"uint32", 4},
    [FORM_UINT64] = {"uint64", 8},   [FORM_INT8] = {"int8", 1},     [FORM_INT16] = {"int16", 2},
    [FORM_INT32] = {"int32", 4},     [FORM_INT64] = {"int64", 8},   [FORM_FLOAT32] = {"float32", 4},
    [FORM_FLOAT64] = {"float64", 8},
};

size_t form_width(Form form) {
    return forms[form].width;
}

const char *form_type_name(Form form) {
    return forms[form].type_name;
}

bool form_named(Vm *vm, Value name, Form *form) {
    for (*form = FORM_UINT8; value_is_sequence(name) && *form < FORM_COUNT; ++*form)
        if (bytes_compare(sequence_bytes(name), bytes_of(forms[*form].type_name)) == 0) return true;
    vm_raise(vm, "an item type is one of uint8, uint16, uint32, uint64, int8, int16, int32, int64, float32 "
                 "and float64");
    return false;
}

typedef union {
    uint64_t bits;
    float single;
    double real;
} Word;

Item item_load(const char *place, Form form) {
    Word word = {0};
    memcpy(&word, place, forms[form].width);
    switch (form) {
    case FORM_INT8: return (int8_t)word.bits;
    case FORM_INT16: return (int16_t)word.bits;
    case FORM_INT32: return (int32_t)word.bits;
    case FORM_INT64: return (int64_t)word.bits;
    case FORM_FLOAT32: return word.single;
    case FORM_FLOAT64: return word.real;
    default: return word.bits;
    }
}

void item_store(char *place, Form form, Item item) {
    Word word = {0};
    if (form == FORM_FLOAT32) {
        word.single = (float)item;
    } else if (form == FORM_FLOAT64) {
        word.real = (double)item;
    } else if (isfinite(item)) {
        if (fabsl(item) >= 0x1p64L) item = fmodl(item, 0x1p64L);
        word.bits = item < 0 ? -(uint64_t)-item : (uint64_t)item;
    }
    memcpy(place, &word, forms[form].width);
}

bool item_fits(Item item, Form form) {
    if (form_is_float(form)) return form == FORM_FLOAT64 || !isfinite(item) || isfinite((float)item);
    if (item != truncl(item)) return false;
    if (form_is_text(form)) return item_is_character(item);
    Item half = (Item)(UINT64_C(1) << (8 * forms[form].width - 1));
    return form >= FORM_INT8 ? item >= -half && item < half : item >= 0 && item < 2 * half;
}

static const char *misfit_message(Vm *vm, Item item, Form form) {
    char buffer[NUMBER_TEXT_SIZE];
    const char *digits =
        number_format(item_value(vm, item, item == truncl(item) ? FORM_INT64 : FORM_FLOAT64), buffer).data;
    Value message =
        form_is_text(form)
            ? text_format(vm, "text cannot hold %s, which is no character; use setItemType for numbers",
                          digits)
            : text_format(vm, "%s cannot hold %s; round it, or use another item type", forms[form].type_name,
                          digits);
    return sequence_bytes(message).data;
}

bool item_check(Vm *vm, Item item, Form form) {
    if (item_fits(item, form)) return true;
    vm_raise(vm, "%s", misfit_message(vm, item, form));
    return false;
}

Item item_of(Value number) {
    return value_is_integer(number) ? (Item)integer_of(number) : (Item)double_of(number);
}

Value item_value(Vm *vm, Item item, Form form) {
    if (form_is_float(form) || !(item >= -0x1p63L && item < 0x1p63L)) return value_float(vm, (double)item);
    return value_integer(vm, (int64_t)item);
}

Value item_value_exactly(Vm *vm, Item item, Form form) {
    Value number = item_value(vm, item, form);
    if (form != FORM_UINT64 || item_of(number) == item) return number;
    return vm_raise(vm, "no Number holds %llu exactly; read it as a signed integer",
                    (unsigned long long)item);
}

Bytes item_format(Vm *vm, Item item, Form form, char buffer[NUMBER_TEXT_SIZE]) {
    if (form != FORM_UINT64) return number_format(item_value(vm, item, form), buffer);
    return (Bytes){buffer, (size_t)snprintf(buffer, NUMBER_TEXT_SIZE, "%llu", (unsigned long long)item)};
}

int item_compare(Item left, Item right) {
    return isnan(left) || isnan(right) ? !!isnan(left) - !!isnan(right) : (left > right) - (left < right);
}

bool item_is_character(Item item) {
    return item >= 0 && item <= 0x10ffff && utf8proc_codepoint_valid((int32_t)item);
}

Items items_guessed(Vm *vm, Bytes bytes) {
    return items_from(bytes, bulk_is_utf8(vm, bytes) ? FORM_UTF8 : FORM_UINT8);
}

static bool is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

size_t items_skip(Items items, size_t offset, size_t count) {
    if (!form_is_text(items.form)) {
        size_t width = forms[items.form].width;
        return count < (items.size - offset) / width ? offset + count * width : items.size;
    }
    for (; count > 0 && offset < items.size; count--)
        for (offset++; offset < items.size && is_continuation(items.data[offset]);) offset++;
    return offset;
}

size_t items_back(Items items, size_t offset) {
    if (!form_is_text(items.form)) return offset - forms[items.form].width;
    for (offset--; is_continuation(items.data[offset]);) offset--;
    return offset;
}

bool items_next(Vm *vm, Items items, size_t *offset, Item *item) {
    if (*offset >= items.size || !vm_spend(vm, 1)) return false;
    if (form_is_text(items.form)) {
        int32_t character;
        *offset += utf8proc_iterate((const uint8_t *)items.data + *offset, items.size - *offset, &character);
        *item = character;
    } else {
        *item = item_load(items.data + *offset, items.form);
        *offset += forms[items.form].width;
    }
    return true;
}

void builder_add_item(TextBuilder *builder, Form form, Item item) {
    char bytes[sizeof(Word)];
    size_t size = forms[form].width;
    if (form_is_text(form))
        size = utf8proc_encode_char(item_is_character(item) ? (int32_t)item : REPLACEMENT_CHARACTER,
                                    (uint8_t *)bytes);
    else
        item_store(bytes, form, item);
    builder_add(builder, (Bytes){bytes, size});
}

Items items_converted(Vm *vm, Items items, Form form) {
    if (items.form == form || (form_is_text(items.form) && form_is_text(form)))
        return (Items){items.data, items.size, form};
    TextBuilder converted = {.vm = vm};
    Item item;
    for (size_t offset = 0; items_next(vm, items, &offset, &item);) builder_add_item(&converted, form, item);
    return builder_items(&converted, form);
}

Items items_unified_slowly(Vm *vm, Items *items, Items other) {
    if (form_is_vector(items->form) || form_is_vector(other.form)) {
        Item item;
        for (size_t offset = 0; other.form != items->form && items_next(vm, other, &offset, &item);) {
            if (item_fits(item, items->form)) continue;
            vm_fault(vm, ERR_EXCEPTION, "%s", misfit_message(vm, item, items->form));
            break;
        }
        return items_converted(vm, other, items->form);
    }
    if (form_is_text(items->form) && !form_is_text(other.form) && !bulk_is_utf8(vm, items_bytes(other)))
        items->form = FORM_UINT8;
    other.form = items->form;
    return other;
}

bool sequences_pair_up(Vm *vm, Value left, Value right) {
    if (sequence_length(left) == sequence_length(right)) return true;
    vm_raise(vm, "the sequences must have one size, not %zu and %zu", sequence_length(left),
             sequence_length(right));
    return false;
}

static bool same_bytes(Vm *vm, const char *left, const char *right, size_t size) {
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = size - done < BULK_PIECE_BYTES ? size - done : BULK_PIECE_BYTES;
        if (!vm_spend(vm, piece / 16) || memcmp(left + done, right + done, piece) != 0) return false;
    }
    return true;
}

/* A match starts at a multiple of `width`, which is a power of two. */
size_t bytes_find(Vm *vm, Bytes bytes, Bytes part, size_t start, size_t width) {
    /* memmem cannot be left, so it looks for a long part's head alone, and in one piece at a time. */
    size_t head = part.size < BULK_PIECE_BYTES ? part.size : BULK_PIECE_BYTES, tail = part.size - head;
    while (part.size <= bytes.size && start <= bytes.size - part.size) {
        size_t left = bytes.size - tail - start, piece = BULK_PIECE_BYTES + 2 * head;
        if (piece > left) piece = left;
        const char *match = memmem(bytes.data + start, piece, part.data, head);
        size_t offset = match ? (size_t)(match - bytes.data) : start + piece;
        if (!vm_spend(vm, 1 + (offset - start + head) / 16) || (!match && piece == left)) break;
        size_t excess = offset & (width - 1);
        if (match && excess == 0 && (tail == 0 || same_bytes(vm, match + head, part.data + head, tail)))
            return offset;
        start = match ? offset + width - excess : offset - head;
    }
    return NO_MATCH;
}

bool items_start_with(Items items, Items part) {
    return part.size <= items.size && memcmp(items.data, part.data, part.size) == 0;
}

bool items_end_with(Items items, Items part) {
    return part.size <= items.size && memcmp(items.data + items.size - part.size, part.data, part.size) == 0;
}
