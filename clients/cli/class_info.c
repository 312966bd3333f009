/* Asks the server about a class and its slots, for import and export. */
#include "clients/cli/class_info.h"

#include "protocol/wire.h"

static void read_slots(const SlotdbValue *slots, msgpack_zone *zone, ClassInfo *info) {
    info->names = zone_array(zone, slotdb_count(slots), sizeof *info->names);
    info->keywords = zone_array(zone, slotdb_count(slots), sizeof *info->keywords);
    info->types = zone_array(zone, slotdb_count(slots), sizeof *info->types);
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
        bool has_type = slotdb_read_text(slotdb_field(slot, "ofType"), &text, &size);
        info->types[info->slot_count++] = has_type ? zone_text(zone, text, size).via.str.ptr : "";
    }
}

bool class_info_read(Cli *cli, const char *name, msgpack_zone *zone, ClassInfo *info) {
    *info = (ClassInfo){0};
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
    }
    return true;
}
