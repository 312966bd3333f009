/* What Sequence's own files share: a sequence as a run of items, and the ways to change a Buffer.
 *
 * An item is a character of text or a number of one machine type. Offsets count bytes; indexes count items.
 */
#ifndef CORE_TYPES_SEQUENCE_ITEMS_H
#define CORE_TYPES_SEQUENCE_ITEMS_H

#include "core/heap/bulk.h"
#include "core/heap/hooks.h"
#include "core/types/number.h"
#include "core/types/sequence.h"

enum { SEQUENCE_MAX_BYTES = 1 << 30 };
#define NO_MATCH SIZE_MAX
#define WHITE_SPACE " \f\n\r\t\v"

/* Records hold these numbers. All three kinds of text are kept as UTF-8: UCS-2 and UCS-4 show only to
 * what asks for the bytes (sequence_raw). */
typedef enum {
    FORM_UTF8 = 0,
    FORM_UCS2 = 1,
    FORM_UCS4 = 2,
    FORM_UINT8 = 3,
    FORM_UINT16 = 4,
    FORM_UINT32 = 5,
    FORM_UINT64 = 6,
    FORM_INT8 = 7,
    FORM_INT16 = 8,
    FORM_INT32 = 9,
    FORM_INT64 = 10,
    FORM_FLOAT32 = 11,
    FORM_FLOAT64 = 12,
    FORM_COUNT
} Form;

/* Wide enough to hold an item of any type exactly. */
typedef long double Item;

/* Borrowed, like sequence_bytes. Text is valid UTF-8, and numbers fill `size` exactly. */
typedef struct {
    const char *data;
    size_t size;
    Form form;
} Items;

/* A character whose offset is known, so that a walk through text does not start afresh at each step. */
typedef struct {
    size_t index, offset;
} Bookmark;

typedef struct {
    Object object;
    Blob *blob; /* NULL until it has held something */
    size_t size, length;
    Bookmark bookmark; /* a cache, which needs no barrier */
    Form form;
} Buffer;

static inline Items buffer_items(const Buffer *buffer) {
    return (Items){buffer->blob ? buffer->blob->bytes : "", buffer->size, buffer->form};
}
int items_compare(Vm *vm, Items left, Items right);
/* Gives a buffer that is new, or being loaded, a copy of these items. */
void buffer_fill(Vm *vm, Buffer *buffer, Items items);

extern const CellType buffer_type;

static inline bool form_is_text(Form form) {
    return form <= FORM_UCS4;
}

static inline bool form_is_float(Form form) {
    return form >= FORM_FLOAT32;
}

/* Neither text nor plain bytes. */
static inline bool form_is_vector(Form form) {
    return form > FORM_UINT8;
}

/* The bytes of one item, or for text of one code unit. */
size_t form_width(Form form);
const char *form_type_name(Form form);
/* The form with that item type. False, with an exception, if `name` names none. */
MUST_USE bool form_named(Vm *vm, Value name, Form *form);

/* A number of a form that is not text, at any alignment. Storing an integer wraps around. */
Item item_load(const char *place, Form form);
void item_store(char *place, Form form, Item item);
/* Whether the form holds the item: an integer type exactly, and float32 rounded but without overflow. */
bool item_fits(Item item, Form form);
/* The same, with an exception if it does not. */
MUST_USE bool item_check(Vm *vm, Item item, Form form);
Item item_of(Value number);
/* The nearest Number. */
Value item_value(Vm *vm, Item item, Form form);
/* Raises for a uint64 that no Number holds exactly. */
Value item_value_exactly(Vm *vm, Item item, Form form);
/* As its Number prints, but with every digit of a uint64. */
Bytes item_format(Vm *vm, Item item, Form form, char buffer[NUMBER_TEXT_SIZE]);
/* -1, 0 or 1. NaN equals itself and comes last. */
int item_compare(Item left, Item right);
/* Whether text can hold it. */
bool item_is_character(Item item);

static inline Bytes items_bytes(Items items) {
    return (Bytes){items.data, items.size};
}

static inline Items items_from(Bytes bytes, Form form) {
    return (Items){bytes.data, bytes.size, form};
}

static inline Items items_between(Items items, size_t start, size_t end) {
    return (Items){items.data + start, end - start, items.form};
}

/* Text if the bytes are valid UTF-8, else bytes. */
Items items_guessed(Vm *vm, Bytes bytes);

static inline size_t items_count(Vm *vm, Items items) {
    return LIKELY(form_is_text(items.form)) ? bulk_utf8_length(vm, items_bytes(items))
                                            : items.size / form_width(items.form);
}

/* The offset `count` items after `offset`, or the end. */
size_t items_skip(Items items, size_t offset, size_t count);
/* The offset of the item that ends at `offset`. */
size_t items_back(Items items, size_t offset);
/* Reads the item at `*offset` and moves past it. False at the end, or when the budget is spent. */
bool items_next(Vm *vm, Items items, size_t *offset, Item *item);
/* Adds an item in that form. For text, what is no character becomes U+FFFD. */
void builder_add_item(TextBuilder *builder, Form form, Item item);

static inline Items builder_items(const TextBuilder *builder, Form form) {
    return builder->size ? items_from(builder_bytes(builder), form) : (Items){"", 0, form};
}

/* The same items, one by one, in another form. Those that do not fit wrap around. */
Items items_converted(Vm *vm, Items items, Form form);
Items items_unified_slowly(Vm *vm, Items *items, Items other);

/* Gives `other` in the form of `*items`, so that their bytes can be compared and joined. Text that meets
 * bytes that are not UTF-8 becomes bytes itself. An item that the form cannot hold is a fault. */
static inline Items items_unified(Vm *vm, Items *items, Items other) {
    return LIKELY(items->form == FORM_UTF8 && other.form == FORM_UTF8)
               ? other
               : items_unified_slowly(vm, items, other);
}

/* False, with an exception, unless the two have as many items as each other. */
MUST_USE bool sequences_pair_up(Vm *vm, Value left, Value right);
size_t bytes_find(Vm *vm, Bytes bytes, Bytes part, size_t start, size_t width);

/* The offset of the first `part` from `start` on, or NO_MATCH. They have one form. In UTF-8 a match cannot
 * start inside a character. */
static inline size_t items_find(Vm *vm, Items items, Items part, size_t start) {
    return bytes_find(vm, items_bytes(items), items_bytes(part), start,
                      form_is_text(items.form) ? 1 : form_width(items.form));
}

bool items_start_with(Items items, Items part);
bool items_end_with(Items items, Items part);

static inline Items sequence_items(Value sequence) {
    const Text *text = value_as(sequence, TAG_TEXT);
    if (!text) return buffer_items(value_cell(sequence));
    return (Items){text->bytes, text_size(text), text->cell.flags & TEXT_BINARY ? FORM_UINT8 : FORM_UTF8};
}

/* The same, for work that reads all of it, which is counted against the budget. */
static inline Items sequence_read(Vm *vm, Value sequence) {
    Items items = sequence_items(sequence);
    vm_spend(vm, items.size / 16);
    return items;
}

/* Its bytes, as its encoding has them. */
Bytes sequence_raw(Vm *vm, Value sequence);
size_t sequence_length(Value sequence);
/* The item as a Number; nil past the end. Raises as item_value_exactly does. */
Value sequence_item_at(Vm *vm, Value sequence, size_t index);
/* The offset of an index, or of the end for one past it. */
size_t sequence_offset(Vm *vm, Value sequence, size_t index);
size_t sequence_index(Vm *vm, Value sequence, size_t offset);
/* An index from 0 to the length, for one that counts from the end if negative. */
size_t sequence_wrap(Value sequence, int64_t index);
/* The same for the index after `last`, which is where a range that includes `last` ends. */
size_t sequence_wrap_past(Value sequence, int64_t last);
bool sequence_is_mutable(Value sequence);

Value immutable_from(Vm *vm, Items items);
Value buffer_from(Vm *vm, Items items);
/* One or the other, as `model` is. */
Value sequence_like(Vm *vm, Value model, Items items);

/* These pass the barrier and give `self`, a Buffer, or VALUE_RAISED. `items` may be a part of the buffer. */
Value buffer_assign(Vm *vm, Value self, Items items);
/* Replaces the bytes from `start` to `end` by `items`, converted as by items_unified. */
Value buffer_splice(Vm *vm, Value self, size_t start, size_t end, Items items);
/* Cuts it, or fills it up with zeros. */
Value buffer_resize(Vm *vm, Value self, size_t length);
/* Grows it if need be. Raises unless the item fits. */
Value buffer_put(Vm *vm, Value self, size_t index, Item item);
/* Makes room for `size` bytes and gives them for changing in place; NULL after a fault. */
char *buffer_reserve(Vm *vm, Value self, size_t size);

#endif
