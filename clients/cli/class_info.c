/* Asks the server about a class and its slots, for import and export. */
#include "clients/cli/class_info.h"

#include "protocol/wire.h"

#include <string.h>

static void read_slots(const SlotdbValue *slots, msgpack_zone *zone, ClassInfo *info) {
    info->names = zone_array(zone, slotdb_count(slots), sizeof *info->names);
    info->keywords = zone_array(zone, slotdb_count(slots), sizeof *info->keywords);
    info->types = zone_array(zone, slotdb_count(slots), sizeof *info->types);
    info->is_reference = zone_array(zone, slotdb_count(slots), sizeof *info->is_reference);
    for (uint32_t i = 0; i < slotdb_count(slots); i++) {
        const SlotdbValue *slot = slotdb_item(slots, i);
        const char *text;
        size_t size;
        bool is_stored = false;
        slotdb_read_bool(slotdb_field(slot, "stored"), &is_stored);
        if (!is_stored || !slotdb_read_text(slotdb_field(slot, "name"), &text, &size)) continue;
        info->names[info->slot_count] = zone_text(zone, text, size);
        slotdb_read_text(slotdb_field(slot, "keyword"), &text, &size);
        info->keywords[info->slot_count] = zone_text(zone, text, size);
        info->is_reference[info->slot_count] = !slotdb_is_nil(slotdb_field(slot, "references"));
        bool has_type = slotdb_read_text(slotdb_field(slot, "ofType"), &text, &size);
        info->types[info->slot_count++] = has_type ? zone_text(zone, text, size).via.str.ptr : "";
    }
}

static SlotdbValue kept_names(const SlotdbValue *names, msgpack_zone *zone) {
    SlotdbValue *kept = zone_array(zone, slotdb_count(names), sizeof *kept);
    for (uint32_t i = 0; i < slotdb_count(names); i++)
        kept[i] = zone_text(zone, slotdb_item(names, i)->via.str.ptr, slotdb_item(names, i)->via.str.size);
    return slotdb_list(kept, slotdb_count(names));
}

/* An index's name is like "org,caseless(email)". */
static void read_indexes(const SlotdbValue *indexes, msgpack_zone *zone, ClassInfo *info) {
    info->unique_indexes = zone_array(zone, slotdb_count(indexes), sizeof *info->unique_indexes);
    for (uint32_t i = 0; i < slotdb_count(indexes); i++) {
        const SlotdbValue *index = slotdb_item(indexes, i);
        bool is_unique = false;
        if (!slotdb_read_bool(slotdb_field(index, "unique"), &is_unique) || !is_unique) continue;
        UniqueIndex kept = {kept_names(slotdb_field(index, "slots"), zone), 0};
        const SlotdbValue *name = slotdb_field(index, "name");
        for (uint32_t at = 0; at < slotdb_count(&kept.slots); at++) {
            AUTO_TEXT char *column = format_new("caseless(%s)", slotdb_item(&kept.slots, at)->via.str.ptr);
            kept.caseless |=
                (uint32_t) !!memmem(name->via.str.ptr, name->via.str.size, column, strlen(column)) << at;
        }
        info->unique_indexes[info->unique_index_count++] = kept;
    }
}

bool class_info_read(Cli *cli, const char *name, msgpack_zone *zone, ClassInfo *info) {
    *info = (ClassInfo){.name = name};
    AUTO_RESULT SlotdbValue *classes = NULL;
    if (!cli_call(cli, "classes", slotdb_nil(), &classes)) return false;
    for (uint32_t i = 0; i < slotdb_count(classes); i++) {
        const SlotdbValue *row = slotdb_item(classes, i), *row_name = slotdb_field(row, "name");
        const SlotdbValue *superclasses = slotdb_field(row, "superclasses");
        for (uint32_t super = 0; row_name && super < slotdb_count(superclasses); super++)
            if (wire_is_text(slotdb_item(superclasses, super), name) && number_field(row, "count") > 0)
                info->subclass = zone_text(zone, row_name->via.str.ptr, row_name->via.str.size).via.str.ptr;
        if (!row_name || !wire_is_text(row_name, name)) continue;
        info->exists = true;
        slotdb_read_int(slotdb_field(row, "count"), &info->instance_count);
        read_slots(slotdb_field(row, "slots"), zone, info);
        read_indexes(slotdb_field(row, "indexes"), zone, info);
        info->ancestors = kept_names(slotdb_field(row, "precedence"), zone);
    }
    return true;
}

static int64_t position_in(const SlotdbValue *list, SlotdbValue item) {
    for (uint32_t i = 0; i < slotdb_count(list); i++)
        if (msgpack_object_equal(*slotdb_item(list, i), item)) return i;
    return -1;
}

bool class_info_inherits(const ClassInfo *info, const char *ancestor) {
    return position_in(&info->ancestors, slotdb_text(ancestor)) >= 0;
}

bool class_info_is_unique(const ClassInfo *info, const SlotdbValue *slots, uint32_t count,
                          uint32_t *caseless) {
    bool is_unique = false;
    for (const UniqueIndex *index = info->unique_indexes;
         index < info->unique_indexes + info->unique_index_count; index++) {
        bool matches = slotdb_count(&index->slots) == count;
        uint32_t folded = 0;
        for (uint32_t i = 0; matches && i < count; i++) {
            int64_t at = position_in(&index->slots, slots[i]);
            matches = at >= 0;
            if (matches) folded |= (index->caseless >> at & 1) << i;
        }
        if (matches) *caseless |= folded;
        is_unique |= matches;
    }
    return is_unique;
}
