/* Fetches what the wire leaves out of exported values: a Date's offset, and a collection's exact type. */
#include "clients/cli/export/export.h"

#include "protocol/wire.h"

/* Gives a list(cell, position, detail) for each value that has a detail: a Date's offset, which is in a list
 * if its zone has a name, "sorted" or "special". The values of a cell are numbered from 0, each before those
 * inside it. */
static const char find_details[] =
    "found := Core List clone; cell := 0; position := 0\n"
    "visit := block(value,\n"
    "    isList := value isKindOf(Core List); isMap := value isKindOf(Core Map); detail := nil\n"
    "    if(value isKindOf(Core Date) and value gmtOffsetSeconds != 0, detail = value gmtOffsetSeconds)\n"
    "    if(value isKindOf(Core Date) and value hasNamedZone, detail = list(value gmtOffsetSeconds))\n"
    "    if(value isKindOf(Core Sequence) and value itemType != \"uint8\", detail = \"special\")\n"
    "    if(isList or isMap,\n"
    "        if(value isKindOf(Core SortedMap), detail = \"sorted\")\n"
    "        plain := if(isList, Core List, if(detail, Core SortedMap, Core Map))\n"
    "        if(value type != plain type or value slotNames size > 0, detail = \"special\")\n"
    "    )\n"
    "    if(detail, found append(list(cell, position, detail)))\n"
    "    position = position + 1\n"
    "    if(isList, value foreach(item, visit call(item)))\n"
    "    if(isMap, value foreach(key, item, visit call(item)))\n"
    ")\n"
    "rows foreach(number, row,\n"
    "    cell = number; position = 0\n"
    "    if(row slotBound(names at(number)), visit call(row slotRef(names at(number))))\n"
    ")\n"
    "found";

/* The cells that may have details. */
typedef struct {
    SlotdbValue *rows, *names, **values;
    ExportColumn **columns;
    uint32_t count;
} Cells;

typedef struct {
    msgpack_zone *zone;
    const SlotdbValue *details;
    uint32_t next; /* the index of the next entry of `details` */
    int64_t cell, position;
    ExportColumn *column;
} Walk;

static bool holds_reference(const SlotdbValue *value) {
    for (uint32_t i = 0; i < slotdb_count(value); i++)
        if (holds_reference(member_at(value, i))) return true;
    return slotdb_read_ref(value, &(uint64_t){0});
}

static bool may_have_details(const SlotdbValue *value) {
    return value && !is_decimal(value) &&
           (value->type == MSGPACK_OBJECT_EXT || value->type == MSGPACK_OBJECT_BIN ||
            value->type == MSGPACK_OBJECT_ARRAY || value->type == MSGPACK_OBJECT_MAP) &&
           !holds_reference(value);
}

/* Whether the server would infer from the keys alone that this map is a SortedMap. */
static bool keys_show_sorted(const SlotdbValue *map) {
    bool has_other_than_text = false;
    for (uint32_t i = 0; i < slotdb_count(map); i++) {
        msgpack_object_type type = map->via.map.ptr[i].key.type;
        if (type == MSGPACK_OBJECT_NIL || type == MSGPACK_OBJECT_BOOLEAN) return false;
        has_other_than_text |= type != MSGPACK_OBJECT_STR;
    }
    return has_other_than_text;
}

/* The detail of the value at the walk's position, or NULL. */
static const SlotdbValue *take_detail(Walk *walk) {
    for (const SlotdbValue *found; (found = slotdb_item(walk->details, walk->next)); walk->next++) {
        int64_t cell = 0, position = 0;
        slotdb_read_int(slotdb_item(found, 0), &cell);
        slotdb_read_int(slotdb_item(found, 1), &position);
        if (cell == walk->cell && position == walk->position) return slotdb_item(found, 2);
        if (cell > walk->cell || (cell == walk->cell && position > walk->position)) break;
    }
    return NULL;
}

/* A cell may have been written since its page was read. Details that no longer match its value are
 * ignored. */
static void apply_details(Walk *walk, SlotdbValue *value) {
    const SlotdbValue *detail = take_detail(walk);
    walk->position++;
    for (uint32_t i = 0; i < slotdb_count(value); i++) apply_details(walk, member_at(value, i));
    if (!detail) return;
    if (detail->type == MSGPACK_OBJECT_ARRAY) {
        walk->column->losses |= 1U << LOSS_ZONE;
        detail = slotdb_item(detail, 0);
    }
    RichDate date;
    int64_t offset;
    if (slotdb_read_int(detail, &offset) && offset % 60 == 0 && rich_read_date(value, &date))
        *value = rich_date(walk->zone, (RichDate){date.unix_seconds, date.nanoseconds, (int32_t)offset});
    else if (!wire_is_text(detail, "sorted"))
        walk->column->losses |= 1U << LOSS_SPECIAL_OBJECT;
    else if (value->type == MSGPACK_OBJECT_MAP && !keys_show_sorted(value))
        *value = rich_sorted_map(walk->zone, *value);
}

static Cells gather(const Export *export, const SlotdbValue *rows, msgpack_zone *zone) {
    size_t most = (size_t)slotdb_count(rows) * export->info.slot_count;
    Cells cells = {.rows = zone_array(zone, most, sizeof(SlotdbValue)),
                   .names = zone_array(zone, most, sizeof(SlotdbValue)),
                   .values = zone_array(zone, most, sizeof(SlotdbValue *)),
                   .columns = zone_array(zone, most, sizeof(ExportColumn *))};
    for (uint32_t row = 0; row < slotdb_count(rows); row++)
        for (uint32_t i = 0; i < export->info.slot_count; i++) {
            const SlotdbValue *value =
                slotdb_field(slotdb_item(rows, row), export->info.names[i].via.str.ptr);
            if (!may_have_details(value)) continue;
            cells.rows[cells.count] = *slotdb_field(slotdb_item(rows, row), "@ref");
            cells.names[cells.count] = export->info.names[i];
            cells.columns[cells.count] = &export->columns[i];
            cells.values[cells.count++] = (SlotdbValue *)value;
        }
    return cells;
}

SlotdbStatus details_add(Export *export, const SlotdbValue *rows, msgpack_zone *zone) {
    Cells cells = export->lacks_details ? (Cells){0} : gather(export, rows, zone);
    if (!cells.count) return SLOTDB_OK;
    SlotdbValue variables = SLOTDB_MAP(FIELD("rows", slotdb_list(cells.rows, cells.count)),
                                       FIELD("names", slotdb_list(cells.names, cells.count)));
    SlotdbValue op = SLOTDB_LIST(slotdb_text("eval"), slotdb_text(find_details), variables);
    AUTO_RESULT SlotdbValue *results = NULL;
    SlotdbStatus status =
        cli_try(export->cli, "txn",
                SLOTDB_LIST(SLOTDB_LIST(op), SLOTDB_MAP(FIELD("readonly", slotdb_bool(true)))), &results);
    export->lacks_details = status == SLOTDB_DENIED;
    if (status) return export->lacks_details ? SLOTDB_OK : status;
    Walk walk = {.zone = zone, .details = slotdb_item(results, 0)};
    for (; walk.cell < cells.count; walk.cell++) {
        walk.position = 0;
        walk.column = cells.columns[walk.cell];
        apply_details(&walk, cells.values[walk.cell]);
    }
    return SLOTDB_OK;
}
