/* Reads --key and --ref, and finds the columns, classes and slots that they name. */
#include "clients/cli/import/matching.h"

#include <string.h>

static const char *tidy_part(Import *import, const char *text, size_t size) {
    return tidy_name(import->zone, zone_text(import->zone, text, size).via.str.ptr);
}

bool refuse_mixed_keys(const char *class_name, const char *slot, const Held *held) {
    return cli_fail(
        "%s has keys of type %s and of type %s in '%s', so a cell could mean either. First convert the "
        "stored keys to one type",
        class_name, column_type_names[held->type], column_type_names[held->other_type], slot);
}

/* ---- --ref ---- */

static bool study_target(Import *import, Reference *reference) {
    ClassInfo info;
    if (!class_info_read(import->cli, reference->class_name, import->zone, &info)) return false;
    reference->class_exists = info.exists;
    reference->may_be_own = strcmp(reference->class_name, import->class_name) == 0 ||
                            class_info_inherits(&import->class_info, reference->class_name);
    if (!info.exists)
        return reference->may_be_own || cli_fail("--ref %s: there is no class %s; import its file first",
                                                 reference->option, reference->class_name);
    int64_t slot = find_slot(&info, reference->slot.via.str.ptr);
    if (slot < 0) {
        SlotdbValue names = slotdb_list(info.names, info.slot_count);
        AUTO_TEXT char *listed = cell_new(&names, NULL);
        return cli_fail("--ref %s: %s has no slot '%s'; its slots are %s", reference->option,
                        reference->class_name, reference->slot.via.str.ptr, listed + strlen("list"));
    }
    reference->slot = info.names[slot];
    uint32_t caseless = 0;
    reference->is_caseless = class_info_is_unique(&info, &reference->slot, 1, &caseless) && caseless;
    AUTO_RESULT SlotdbValue *samples = NULL;
    if (!sample_instances(import->cli, reference->class_name, SLOTDB_LIST(reference->slot), &samples))
        return false;
    Held *held = &reference->held;
    if (!held_read(import->cli, &info, (uint32_t)slot, samples, true, held)) return false;
    if (held->other_type) return refuse_mixed_keys(reference->class_name, reference->slot.via.str.ptr, held);
    if (held->type == TYPE_JSON) held->type = TYPE_UNKNOWN;
    return true;
}

static bool read_reference(Import *import, const char *option) {
    const char *equals = strrchr(option, '='), *dot = equals ? strchr(equals, '.') : NULL;
    if (!dot || equals == option || dot == equals + 1 || !dot[1])
        return cli_misuse(import->cli, "--ref takes COLUMN=Class.slot, as in customer=Customer.id, not '%s'",
                          option);
    Reference reference = {.option = option,
                           .column_name = tidy_part(import, option, (size_t)(equals - option)),
                           .class_name = tidy_part(import, equals + 1, (size_t)(dot - equals - 1)),
                           .slot = slotdb_text(tidy_name(import->zone, dot + 1))};
    if (matching_reference_for(import, reference.column_name))
        return cli_misuse(import->cli, "--ref is given twice for the column '%s'", reference.column_name);
    if (!study_target(import, &reference)) return false;
    must_append(&import->matching->references, reference);
    return true;
}

bool matching_read_references(Import *import) {
    const Cli *cli = import->cli;
    for (const GivenOption *given = cli->given; given < cli->given + cli->given_count; given++)
        if (strcmp(given->option->name, "ref") == 0 && !read_reference(import, given->value)) return false;
    return true;
}

Reference *matching_reference_for(const Import *import, const char *name) {
    Reference *references = import->matching->references.items;
    for (size_t i = 0; i < import->matching->references.count; i++)
        if (strcmp(references[i].column_name, name) == 0) return &references[i];
    return NULL;
}

/* ---- Columns ---- */

Column *column_for_slot(const Import *import, const char *slot) {
    for (size_t i = 0; i < import->columns.count; i++)
        if (*import->columns.items[i].name && strcmp(import->columns.items[i].slot, slot) == 0)
            return &import->columns.items[i];
    return NULL;
}

static Column *column_named(const Import *import, const char *name) {
    for (size_t i = 0; *name && i < import->columns.count; i++)
        if (strcmp(import->columns.items[i].name, name) == 0) return &import->columns.items[i];
    return column_for_slot(import, name);
}

static bool refuse_column(Import *import, const char *option, const char *value, const char *name) {
    SlotdbValue *names = zone_array(import->zone, import->columns.count, sizeof *names);
    for (size_t i = 0; i < import->columns.count; i++) names[i] = slotdb_text(import->columns.items[i].name);
    SlotdbValue list = slotdb_list(names, (uint32_t)import->columns.count);
    AUTO_TEXT char *listed = cell_new(&list, NULL);
    return cli_misuse(import->cli, "--%s %s: there is no column '%s'; those of %s are %s", option, value,
                      name, import->source.name, listed + strlen("list"));
}

static bool find_reference_columns(Import *import, Reference *reference) {
    for (size_t i = 0; i < import->columns.count; i++)
        if (import->columns.items[i].reference == reference) reference->column = &import->columns.items[i];
    if (!reference->column) return refuse_column(import, "ref", reference->option, reference->column_name);
    const char *slot = reference->slot.via.str.ptr;
    if (reference->may_be_own) reference->target = column_for_slot(import, slot);
    if (!reference->target && !reference->class_exists)
        return refuse_column(import, "ref", reference->option, slot);
    if (reference->target && reference->target->reference)
        return cli_misuse(import->cli,
                          "--ref %s: '%s' is a reference itself, so no cell can name a row by it",
                          reference->option, slot);
    import->matching->has_own_references |= reference->target != NULL;
    return true;
}

bool matching_is_key(const Import *import, const Column *column) {
    const char *option = cli_option(import->cli, "key");
    if (!option) return false;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    if (column_has_name(column, tidy_name(zone, option))) return true;
    for (const char *at = option; *at; at += *at == ',') {
        size_t size = strcspn(at, ",");
        if (column_has_name(column, tidy_name(zone, zone_text(zone, at, size).via.str.ptr))) return true;
        at += size;
    }
    return false;
}

static bool find_key_columns(Import *import, const char *option) {
    Matching *matching = import->matching;
    /* A column's own name may have a comma. */
    const char *separators = column_named(import, option) ? "" : ",";
    for (const char *at = option;; at++) {
        size_t size = strcspn(at, separators);
        const char *name = tidy_part(import, at, size);
        Column *column = column_named(import, name);
        if (!column) return refuse_column(import, "key", option, name);
        for (uint32_t i = 0; i < matching->key_count; i++)
            if (matching->key[i] == column) return cli_misuse(import->cli, "--key names '%s' twice", name);
        if (matching->key_count == MAX_KEY_COLUMNS)
            return cli_misuse(import->cli, "--key takes at most %d columns", MAX_KEY_COLUMNS);
        matching->key_slots[matching->key_count] = slotdb_text(column->slot);
        matching->key[matching->key_count++] = column;
        at += size;
        if (!*at) break;
    }
    matching->key_is_unique =
        !import->class_info.exists || class_info_is_unique(&import->class_info, matching->key_slots,
                                                           matching->key_count, &matching->caseless_keys);
    for (uint32_t i = 0; i < matching->key_count && !matching->key_is_unique; i++)
        if (matching->key[i]->reference && matching->key[i]->reference->target)
            return cli_fail(
                "--key %s has a reference to other rows of the file, so %s needs a uniqueIndex on "
                "just those slots",
                option, import->class_name);
    return true;
}

bool matching_find_columns(Import *import) {
    Matching *matching = import->matching;
    /* A JSON file with no rows shows no columns. */
    if (import->columns.count == 0) matching->references.count = 0;
    for (size_t i = 0; i < matching->references.count; i++)
        if (!find_reference_columns(import, &matching->references.items[i])) return false;
    if (matching->has_own_references && import->skipped)
        return cli_misuse(import->cli,
                          "--skip would lose references between the file's rows; import the whole "
                          "file with --key, which leaves the stored rows as they are");
    const char *key = cli_option(import->cli, "key");
    return !key || import->columns.count == 0 || find_key_columns(import, key);
}
