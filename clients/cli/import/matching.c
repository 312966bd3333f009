/* Checks the keys of the file's rows, and turns the cells of references into instances. */
#include "clients/cli/import/matching.h"

#include <string.h>

bool matching_prepare(Import *import) {
    Matching *matching = import->matching;
    for (size_t i = 0; i < matching->references.count; i++) {
        Reference *reference = &matching->references.items[i];
        Column *column = reference->column;
        if (column_follows_target(import, column)) {
            column->type = reference->target->type;
            column->reading = reference->target->reading;
            column->is_exact = reference->target->is_exact;
        }
        if (reference->target && !row_table_init(&reference->rows, import->row_count)) return false;
    }
    if (matching->key_count > 0 && !matching->key_is_unique)
        cli_note("%s has no uniqueIndex on the key, so nothing keeps other writers from adding a second row "
                 "with the same key.",
                 import->class_name);
    return matching->key_count == 0 || row_table_init(&matching->keys, import->row_count);
}

void matching_deinit(Matching *matching) {
    for (size_t i = 0; i < matching->references.count; i++)
        row_table_deinit(&matching->references.items[i].rows);
    array_deinit(&matching->references);
    row_table_deinit(&matching->keys);
}

SlotdbValue *row_cell(SlotdbValue slots, const Column *column) {
    for (uint32_t i = 0; i < slots.via.map.size; i++)
        if (slots.via.map.ptr[i].key.via.str.ptr == column->keyword.via.str.ptr)
            return &slots.via.map.ptr[i].val;
    return NULL;
}

static bool is_empty(const SlotdbValue *value) {
    return slotdb_is_nil(value) || (value->type == MSGPACK_OBJECT_STR && value->via.str.size == 0);
}

static bool is_collection(const SlotdbValue *value) {
    return value->type == MSGPACK_OBJECT_ARRAY || value->type == MSGPACK_OBJECT_MAP ||
           rich_read_sorted_map(value, &(SlotdbValue){0});
}

/* As `id 7`, or `org "a" and id 7`. */
static char *key_text_new(const SlotdbValue *slots, const SlotdbValue *values, uint32_t count) {
    char *text = format_new("%s", "");
    for (uint32_t i = 0; i < count; i++) {
        AUTO_TEXT char *earlier = text, *value = json_new(&values[i]);
        size_t size = strnlen(value, SHOWN_CELL_BYTES);
        while ((value[size] & 0xc0) == 0x80) size--;
        text = format_new("%s%s%s %.*s%s", earlier, i ? " and " : "", slots[i].via.str.ptr, (int)size, value,
                          value[size] ? "…" : "");
    }
    return text;
}

/* ---- The first pass ---- */

static bool index_key(Import *import, SlotdbValue slots) {
    Matching *matching = import->matching;
    Key key = {.count = matching->key_count, .caseless = matching->caseless_keys};
    for (uint32_t i = 0; i < key.count; i++) {
        const Column *column = matching->key[i];
        const SlotdbValue *value = row_cell(slots, column);
        if (is_empty(value) || is_collection(value))
            return import_fail(import, import->row, import->line, "the key '%s' is %s", column->name,
                               is_empty(value) ? "empty" : "a list or a map");
        key.values[i] = *value;
        key.caseless |= (uint32_t)(column->reference && column->reference->is_caseless) << i;
    }
    RowEntry *entry = row_table_place(&matching->keys, &key);
    if (entry->row) {
        AUTO_TEXT char *shown = key_text_new(matching->key_slots, key.values, key.count);
        return import_fail(import, import->row, import->line,
                           "line %lld also has %s%s. Remove one of them, or add a column to --key",
                           (long long)entry->line, shown, key.caseless ? ", in any case" : "");
    }
    entry->row = import->row;
    entry->line = import->line;
    return true;
}

static RowEntry *target_entry(const Reference *reference, SlotdbValue value) {
    return row_table_place(&reference->rows, &(Key){{value}, 1, reference->is_caseless});
}

bool matching_index_row(Import *import, SlotdbValue slots) {
    const Matching *matching = import->matching;
    for (size_t i = 0; i < matching->references.count; i++) {
        const Reference *reference = &matching->references.items[i];
        const SlotdbValue *value = reference->target ? row_cell(slots, reference->target) : NULL;
        if (is_empty(value) || is_collection(value)) continue;
        RowEntry *entry = target_entry(reference, *value);
        if (entry->row) {
            entry->other_line = import->line;
        } else {
            entry->row = import->row;
            entry->line = import->line;
        }
    }
    return matching->key_count == 0 || index_key(import, slots);
}

/* ---- Batches ---- */

static bool is_in_key(const Matching *matching, const Column *column) {
    for (uint32_t i = 0; i < matching->key_count; i++)
        if (matching->key[i] == column) return true;
    return false;
}

/* Settles a cell that is empty or names a row of the file, and leaves any other as it is. */
static bool resolve_in_file(Import *import, const Reference *reference, const PendingRow *row,
                            SlotdbValue *cell, msgpack_zone *zone) {
    const char *name = reference->column->name;
    if (is_empty(cell)) *cell = slotdb_nil();
    if (is_collection(cell))
        return import_fail(import, row->number, row->line, "'%s' is a list or a map, and cannot name a %s",
                           name, reference->class_name);
    const RowEntry *entry = reference->target && !slotdb_is_nil(cell) ? target_entry(reference, *cell) : NULL;
    if (!entry || !entry->row) return true;
    if (entry->other_line) {
        AUTO_TEXT char *shown = key_text_new(&reference->slot, cell, 1);
        return import_fail(import, row->number, row->line,
                           "'%s' is ambiguous: lines %lld and %lld both have %s", name,
                           (long long)entry->line, (long long)entry->other_line, shown);
    }
    if (entry->row >= row->number && is_in_key(import->matching, reference->column))
        return import_fail(
            import, row->number, row->line,
            "'%s' is part of the key, so the row that it names, on line %lld, must come earlier", name,
            (long long)entry->line);
    *cell = file_row_value(zone, entry->row);
    return true;
}

static bool refuse_target(Import *import, const Reference *reference, const PendingRow *row,
                          const SlotdbValue *value, Found found) {
    AUTO_TEXT char *shown = key_text_new(&reference->slot, value, 1);
    const char *name = reference->column->name;
    if (found.second)
        return import_fail(
            import, row->number, row->line,
            "'%s' is ambiguous: %s #%llu and #%llu both have %s. Refer to a slot that is unique", name,
            reference->class_name, (unsigned long long)found.first, (unsigned long long)found.second, shown);
    bool is_mark =
        value->type == MSGPACK_OBJECT_STR && !import->is_json && cell_is_missing_mark(value->via.str.ptr);
    return import_fail(import, row->number, row->line, "in '%s', no %s%s has %s. %s", name,
                       reference->class_name, reference->target ? " and no row of the file" : "", shown,
                       is_mark ? "If that means an empty cell, give it to --null"
                               : "Add that one first, or empty the cell");
}

static bool resolve_reference(Import *import, const Reference *reference, PendingRow *rows, uint32_t count,
                              msgpack_zone *zone) {
    SlotdbValue *sought = zone_array(zone, count, sizeof *sought);
    Found *found = memset(zone_array(zone, count, sizeof *found), 0, count * sizeof *found);
    for (uint32_t i = 0; i < count; i++) {
        SlotdbValue *cell = row_cell(rows[i].slots, reference->column);
        if (cell && !resolve_in_file(import, reference, &rows[i], cell, zone)) return false;
        sought[i] = !cell || read_file_row(cell, &(int64_t){0}) ? slotdb_nil() : *cell;
    }
    Lookup lookup = {reference->class_name, SLOTDB_LIST(reference->slot), reference->is_caseless};
    if (reference->class_exists && !lookup_instances(import->cli, &lookup, sought, count, found))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (slotdb_is_nil(&sought[i])) continue;
        if (!found[i].first || found[i].second)
            return refuse_target(import, reference, &rows[i], &sought[i], found[i]);
        *row_cell(rows[i].slots, reference->column) =
            slotdb_ref(zone_array(zone, 1, sizeof(SlotdbRoom)), found[i].first);
    }
    return true;
}

static bool find_by_key(Import *import, PendingRow *rows, uint32_t count, msgpack_zone *zone) {
    const Matching *matching = import->matching;
    size_t width = matching->key_count;
    SlotdbValue *sought = zone_array(zone, count * width, sizeof *sought);
    Found *found = zone_array(zone, count, sizeof *found);
    for (size_t i = 0; i < count * width; i++) {
        const SlotdbValue *cell = row_cell(rows[i / width].slots, matching->key[i % width]);
        if (!cell) return import_fail(import, 0, rows[i / width].line, FILE_HAS_CHANGED);
        sought[i] = *cell;
    }
    Lookup lookup = {import->class_name, slotdb_list(matching->key_slots, matching->key_count), false};
    if (!lookup_instances(import->cli, &lookup, sought, count, found)) return false;
    for (uint32_t i = 0; i < count; i++) {
        rows[i].id = found[i].first;
        if (!found[i].second) continue;
        AUTO_TEXT char *shown = key_text_new(matching->key_slots, sought + i * width, matching->key_count);
        return import_fail(
            import, rows[i].number, rows[i].line,
            "the key is ambiguous: %s #%llu and #%llu both have %s. Delete one of them, or add "
            "a column to --key",
            import->class_name, (unsigned long long)found[i].first, (unsigned long long)found[i].second,
            shown);
    }
    return true;
}

bool matching_resolve(Import *import, PendingRow *rows, uint32_t count, msgpack_zone *zone) {
    const Matching *matching = import->matching;
    for (size_t i = 0; i < matching->references.count; i++)
        if (!resolve_reference(import, &matching->references.items[i], rows, count, zone)) return false;
    return matching->key_count == 0 || matching->key_is_unique || find_by_key(import, rows, count, zone);
}
