/* The rules by which a derived index made its keys, such as the version of Unicode. They are the value of the
 * key 00 in its entries. An index with other rules than this server's, or none, is stale: nothing reads it,
 * and it is built again. */
#include <utf8proc.h>

#include "core/class/background.h"
#include "core/class/index.h"
#include "core/class/stems.h"

#define RULES_KEY ((Bytes){"", 1})

ColumnForm index_form(Vm *vm, const Tuple *index) {
    const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
    for (size_t i = 0; i < tuple_count(columns); i++)
        if (column_form(vm, columns, i) != COLUMN_PLAIN) return column_form(vm, columns, i);
    return COLUMN_PLAIN;
}

static Bytes current_rules(Vm *vm, const Tuple *index, ColumnForm form) {
    if (form == COLUMN_WORDS)
        return language_rules(language_named(vm, columns_language(vm, tuple_part(vm, index, INDEX_COLUMNS))));
    return bytes_of(form == COLUMN_CASELESS ? utf8proc_unicode_version() : "1");
}

bool index_is_stale(Vm *vm, const Tuple *index) {
    ColumnForm form = index_form(vm, index);
    if (LIKELY(form == COLUMN_PLAIN)) return false;
    const Text *rules =
        value_as(map_at_encoded(vm, tuple_map(vm, index, INDEX_ENTRIES), RULES_KEY), TAG_TEXT);
    if (vm_faulted(vm) || (rules && bytes_compare(text_bytes(rules), current_rules(vm, index, form)) == 0))
        return false;
    class_state(vm)->has_met_stale_index = true;
    return true;
}

void index_enlist_for_lists(Vm *vm, const Class *class, const Tuple *index) {
    if (index_form(vm, index) == COLUMN_EACH)
        map_put_encoded(vm, class_registry(vm, REGISTRY_LIST_INDEXES, true),
                        tuple_bytes(vm, class, CLASS_NAME), cell_value(class));
}

void index_start_over(Vm *vm, const Class *class, Tuple *index) {
    Map *entries = hidden_map_new(vm);
    tuple_set_part(vm, index, INDEX_ENTRIES, entries);
    for (size_t field = INDEX_UNBUILT; field <= INDEX_DUPLICATES; field++)
        tuple_set(vm, index, field, VALUE_NIL);
    FOR_EACH_PART(vm, layout, class_layouts(vm, class))
        if (map_size(vm, tuple_map(vm, layout, LAYOUT_EXTENT)) > 0)
            tuple_set(vm, index, INDEX_UNBUILT, tuple_held(layout, LAYOUT_VERSION));
    ColumnForm form = index_form(vm, index);
    if (form != COLUMN_PLAIN)
        map_put_encoded(vm, entries, RULES_KEY, text_new(vm, current_rules(vm, index, form)));
    index_enlist_for_lists(vm, class, index);
}

void index_renew_if_stale(Vm *vm, const Class *class, Tuple *index) {
    if (LIKELY(!index_is_stale(vm, index))) return;
    bool opened = bookkeeping_open(vm);
    index_start_over(vm, class, index);
    class_add_to_backlog(vm, class);
    bookkeeping_close(vm, opened);
}
