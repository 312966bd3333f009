/* Checks the keys of the file's rows, and turns the cells of references into instances. */
#include "clients/cli/import/matching.h"

#include <string.h>

static bool add_unique_columns(Import *import, const UniqueIndex *index) {
    UniqueColumns unique = {.index = index};
    for (uint32_t i = 0; i < slotdb_count(&index->slots); i++) {
        const Column *column = column_for_slot(import, slotdb_item(&index->slots, i)->via.str.ptr);
        if (!column || i == MAX_KEY_COLUMNS) return true;
        unique.columns[i] = column;
    }
    if (!row_table_init(&unique.rows, import->row_count)) return false;
    must_append(&import->matching->uniques, unique);
    return true;
}

bool matching_prepare(Import *import) {
    Matching *matching = import->matching;
    for (uint32_t i = 0; import->is_dry && i < import->class_info.unique_index_count; i++)
        if (!add_unique_columns(import, &import->class_info.unique_indexes[i])) return false;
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
    for (size_t i = 0; i < matching->uniques.count; i++) row_table_deinit(&matching->uniques.items[i].rows);
    array_deinit(&matching->uniques);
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

/* A JSON file can have both 7 and "7", which would be two instances, and no later file could say which it
 * means. */
static bool check_key_type(const Import *import, Column *column, const SlotdbValue *value) {
    Held *keys = &column->keys;
    if (!keys->type) keys->type = column->held.type;
    held_add(keys, value);
    return !keys->other_type ||
           import_fail(import, import->row, import->line,
                       "the key '%s' is of type %s, and others are of type %s. Mend it%s", column->name,
                       column_type_names[keys->other_type], column_type_names[keys->type],
                       column->held.type ? "" : ", or give all one type with --type");
}

static bool index_key(Import *import, SlotdbValue slots) {
    Matching *matching = import->matching;
    Key key = {.count = matching->key_count, .caseless = matching->caseless_keys};
    for (uint32_t i = 0; i < key.count; i++) {
        Column *column = matching->key[i];
        const SlotdbValue *value = row_cell(slots, column);
        if (is_empty(value) || is_collection(value))
            return import_fail(import, import->row, import->line, "the key '%s' is %s", column->name,
                               is_empty(value) ? "empty" : "a list or a map");
        matching->has_respelled_keys |= key_may_be_respelled(value);
        if (!column->reference && !check_key_type(import, column, value)) return false;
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

static bool index_unique(Import *import, const UniqueColumns *unique, SlotdbValue slots) {
    const SlotdbValue *names = &unique->index->slots;
    Key key = {.count = slotdb_count(names), .caseless = unique->index->caseless};
    for (uint32_t i = 0; i < key.count; i++) {
        const SlotdbValue *value = row_cell(slots, unique->columns[i]);
        if (slotdb_is_nil(value) || is_collection(value) ||
            (unique->columns[i]->reference && is_empty(value)))
            return true;
        key.values[i] = *value;
    }
    RowEntry *entry = row_table_place(&unique->rows, &key);
    if (entry->row) {
        AUTO_TEXT char *shown = key_text_new(names->via.array.ptr, key.values, key.count);
        return import_fail(import, import->row, import->line, "line %lld also has %s, which must be unique",
                           (long long)entry->line, shown);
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
    if (matching->key_count > 0 && !index_key(import, slots)) return false;
    for (size_t i = 0; i < matching->uniques.count; i++)
        if (!index_unique(import, &matching->uniques.items[i], slots)) return false;
    return true;
}

/* ---- Batches ---- */

bool is_in_key(const Matching *matching, const Column *column) {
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
            "'%s' is ambiguous: %s @%llu and @%llu both have %s. Refer to a slot that is unique", name,
            reference->class_name, (unsigned long long)found.first, (unsigned long long)found.second, shown);
    AUTO_TEXT char *near = reference->class_exists ? lookup_near_miss_new(import->cli, reference->class_name,
                                                                          reference->slot, value)
                                                   : NULL;
    if (near)
        return import_fail(import, row->number, row->line,
                           "in '%s', no %s has %s, but one has %s, which differs in spaces. Mend one of them",
                           name, reference->class_name, shown, near);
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

/* A unique index finds a key only as it is spelt. A key with a row of the file in it cannot be asked for. */
static bool needs_lookup(const Import *import, const SlotdbValue *key) {
    if (!import->matching->key_is_unique) return true;
    bool may_be_respelled = false;
    for (uint32_t i = 0; i < import->matching->key_count; i++) {
        if (read_file_row(&key[i], &(int64_t){0})) return false;
        may_be_respelled |= key_may_be_respelled(&key[i]) && !(import->matching->caseless_keys >> i & 1);
    }
    return may_be_respelled;
}

/* An instance that was found keeps its key as it is stored. */
static void drop_key_cells(const Matching *matching, PendingRow *row) {
    msgpack_object_map *cells = &row->slots.via.map;
    for (uint32_t i = 0; i < matching->key_count; i++) {
        SlotdbEntry *entry = OWNER_OF(row_cell(row->slots, matching->key[i]), SlotdbEntry, val);
        memmove(entry, entry + 1, (size_t)(cells->ptr + --cells->size - entry) * sizeof *entry);
    }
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
    for (size_t i = 0; i < count; i++)
        if (!needs_lookup(import, &sought[i * width])) sought[i * width] = slotdb_nil();
    Lookup lookup = {import->class_name, slotdb_list(matching->key_slots, matching->key_count), false};
    if (!lookup_instances(import->cli, &lookup, sought, count, found)) return false;
    for (uint32_t i = 0; i < count; i++) {
        rows[i].id = found[i].first;
        if (rows[i].id) drop_key_cells(matching, &rows[i]);
        if (!found[i].second) continue;
        AUTO_TEXT char *shown = key_text_new(matching->key_slots, sought + i * width, matching->key_count);
        return import_fail(
            import, rows[i].number, rows[i].line,
            "the key is ambiguous: %s @%llu and @%llu both have %s. Delete one of them, or add "
            "a column to --key",
            import->class_name, (unsigned long long)found[i].first, (unsigned long long)found[i].second,
            shown);
    }
    return true;
}

bool matching_seeks_keys(const Import *import) {
    const Matching *matching = import->matching;
    return matching->key_count > 0 && import->class_info.exists &&
           (!matching->key_is_unique || matching->has_respelled_keys);
}

bool matching_resolve(Import *import, PendingRow *rows, uint32_t count, msgpack_zone *zone) {
    const Matching *matching = import->matching;
    for (size_t i = 0; i < matching->references.count; i++)
        if (!resolve_reference(import, &matching->references.items[i], rows, count, zone)) return false;
    return !matching_seeks_keys(import) || find_by_key(import, rows, count, zone);
}
