#include "core/class/index_columns.h"

#include "core/class/index.h"
#include "core/class/stems.h"
#include "core/types/fold.h"
#include "core/types/sequence.h"

Symbol *column_new(Vm *vm, ColumnForm form, const Symbol *slot, const char *language) {
    TextBuilder name = {.vm = vm};
    builder_add(&name, (Bytes){(const char[]){0, (char)form}, 2});
    builder_add(&name, (Bytes){slot->bytes, text_size(slot) + (language != NULL)});
    if (language) builder_add(&name, bytes_of(language));
    return symbol_intern(vm, builder_bytes(&name));
}

static const char *slot_name(const Symbol *column) {
    return column->bytes + (symbol_form(column) == COLUMN_PLAIN ? 0 : 2);
}

const char *columns_language(Vm *vm, const Tuple *columns) {
    const Symbol *column = tuple_name(vm, columns, 0);
    const char *end = strchr(slot_name(column), 0);
    return end < column->bytes + text_size(column) ? end + 1 : end;
}

bool columns_have_slot(Vm *vm, const Tuple *columns, const Symbol *slot) {
    for (size_t i = 0; i < tuple_count(columns); i++) {
        const Symbol *column = tuple_name(vm, columns, i);
        if (symbol_form(column) == COLUMN_PLAIN ? column == slot
                                                : strcmp(slot_name(column), slot->bytes) == 0)
            return true;
    }
    return false;
}

Value columns_name(Vm *vm, const Tuple *columns) {
    ColumnForm form = column_form(vm, columns, 0);
    TextBuilder name = {.vm = vm};
    builder_format(&name, "%s", form == COLUMN_EACH ? "each(" : form == COLUMN_WORDS ? "text(" : "");
    for (size_t i = 0; i < tuple_count(columns); i++)
        builder_format(&name, column_form(vm, columns, i) == COLUMN_CASELESS ? "%scaseless(%s)" : "%s%s",
                       i ? "," : "", slot_name(tuple_name(vm, columns, i)));
    if (form == COLUMN_WORDS && strcmp(columns_language(vm, columns), DEFAULT_LANGUAGE) != 0)
        builder_format(&name, "; %s", columns_language(vm, columns));
    if (form == COLUMN_EACH || form == COLUMN_WORDS) builder_format(&name, ")");
    return text_new(vm, builder_bytes(&name));
}

void column_add(KeyBuilder *key, Value value) {
    static const char last = (char)KEY_LAST;
    if (value == VALUE_ABSENT || value == VALUE_NIL)
        key_add_raw(key, (Bytes){&last, 1});
    else if (value_tag(value) == TAG_LIST)
        key_add_id(key, entity_id(key->vm, value_cell(value)));
    else if (!key_add(key, value))
        vm_fault(key->vm, ERR_LIMIT, "a value is too large for an index");
}

void column_add_as_text(KeyBuilder *key, Value value) {
    size_t start = key->size;
    column_add(key, value);
    if (contents_of(value) == HOLDS_BYTES) column_swap_with_counterpart(key, start);
}

void column_add_in_form(KeyBuilder *key, ColumnForm form, Value value) {
    if (form == COLUMN_CASELESS && (contents_of(value) & (HOLDS_TEXT | HOLDS_BYTES))) {
        TextBuilder folded = {.vm = key->vm};
        fold_case(&folded, sequence_bytes(value));
        value = text_new_binary(key->vm, builder_bytes(&folded));
    }
    (form == COLUMN_PLAIN ? column_add : column_add_as_text)(key, value);
}
