/* The columns of an index. Each is a Symbol: the name of a slot or, for a derived column,
 *
 *     00, the form's letter, the name of the slot, and for words 00 and the language
 *
 * No slot's name has a zero byte, so a derived column is never taken for its slot, and two indexes are the
 * same just if their columns are. */
#ifndef CORE_CLASS_INDEX_COLUMNS_H
#define CORE_CLASS_INDEX_COLUMNS_H

#include "core/class/model.h"

/* Stored letters. */
typedef enum {
    COLUMN_PLAIN = 0,
    COLUMN_CASELESS = 'c', /* text and bytes are folded, and have the key of text */
    COLUMN_EACH = 'e',     /* the only column of its index: see index_each.h */
    COLUMN_WORDS = 'w',    /* as are all the columns of its index: see index_words.h */
} ColumnForm;

/* `language` is NULL but for COLUMN_WORDS. */
Symbol *column_new(Vm *vm, ColumnForm form, const Symbol *slot, const char *language);

static inline ColumnForm symbol_form(const Symbol *column) {
    return column->bytes[0] || text_size(column) < 2 ? COLUMN_PLAIN : (ColumnForm)column->bytes[1];
}

static inline ColumnForm column_form(Vm *vm, const Tuple *columns, size_t column) {
    return symbol_form(tuple_name(vm, columns, column));
}

static inline Symbol *column_slot(Vm *vm, const Tuple *columns, size_t column) {
    Symbol *name = tuple_name(vm, columns, column);
    return LIKELY(symbol_form(name) == COLUMN_PLAIN) ? name : symbol_intern(vm, bytes_of(name->bytes + 2));
}

/* Of the columns of a text index. */
const char *columns_language(Vm *vm, const Tuple *columns);
/* Whether some column, of any form, comes from this slot. */
bool columns_have_slot(Vm *vm, const Tuple *columns, const Symbol *slot);
/* As "age", "org,caseless(email)", "each(tags)", "text(title,body)" or "text(title; german)". */
Value columns_name(Vm *vm, const Tuple *columns);

/* Adds a slot's value as indexes order it: nil and unbound last, and a List by identity. */
void column_add(KeyBuilder *key, Value value);

/* Text can equal bytes, but their keys differ in the first byte. Each such key is called the other's
 * counterpart. This turns the value at offset `start` of the key into its counterpart. */
static inline void column_swap_with_counterpart(KeyBuilder *key, size_t start) {
    if (start < key->size) key->data[start] ^= KEY_TEXT ^ KEY_BYTES;
}

/* As column_add, but bytes get the key of the equal text, so that equal values have one key. */
void column_add_as_text(KeyBuilder *key, Value value);

/* Adds a value, or for COLUMN_EACH an item, as a column of this form has it. Only in a plain column do keys
 * have counterparts. */
void column_add_in_form(KeyBuilder *key, ColumnForm form, Value value);

#endif
