/* Asks the database what type a slot holds, so that a second file is read as the first was. */
#include "clients/cli/import/import.h"

#include <string.h>

enum { SAMPLED_INSTANCES = 100 };

ColumnType column_type_of(const SlotdbValue *value) {
    if (is_number(value)) return TYPE_NUMBER;
    if (is_decimal(value)) return TYPE_DECIMAL;
    if (rich_read_date(value, &(RichDate){0})) return TYPE_DATE;
    return value->type == MSGPACK_OBJECT_STR       ? TYPE_TEXT
           : value->type == MSGPACK_OBJECT_BOOLEAN ? TYPE_BOOL
                                                   : TYPE_JSON;
}

static ColumnType declared_type(const char *name) {
    static const struct {
        const char *name;
        ColumnType type;
    } types[] = {{"Sequence", TYPE_TEXT},   {"Number", TYPE_NUMBER}, {"Integer", TYPE_NUMBER},
                 {"Decimal", TYPE_DECIMAL}, {"Date", TYPE_DATE},     {"List", TYPE_JSON},
                 {"Map", TYPE_JSON}};
    for (size_t i = 0; i < LENGTH_OF(types); i++)
        if (strcmp(types[i].name, name) == 0) return types[i].type;
    return TYPE_UNKNOWN;
}

void held_add(Held *held, const SlotdbValue *value) {
    if (slotdb_is_nil(value)) return;
    ColumnType own = column_type_of(value);
    bool is_integer = slotdb_read_int(value, &(int64_t){0});
    held->has_integer |= is_integer;
    held->has_float |= own == TYPE_NUMBER && !is_integer;
    held->has_reference |= slotdb_read_ref(value, &(uint64_t){0});
    /* Amounts often stand beside a plain 0. */
    if (!held->type || (held->type == TYPE_NUMBER && own == TYPE_DECIMAL))
        held->type = own;
    else if (own != held->type && !(held->type == TYPE_DECIMAL && own == TYPE_NUMBER))
        held->other_type = own;
}

static void add_page(Held *held, const SlotdbValue *page, const char *slot) {
    const SlotdbValue *rows = slotdb_field(page, "rows");
    for (uint32_t i = 0; i < slotdb_count(rows); i++)
        held_add(held, slotdb_field(slotdb_item(rows, i), slot));
}

/* `*page` stays NULL if the values are too large for one reply. */
static bool ask(Cli *cli, const char *class_name, SlotdbValue options, SlotdbValue **page) {
    SlotdbStatus status = cli_try(cli, "query", SLOTDB_LIST(slotdb_text(class_name), options), page);
    return !status || status == SLOTDB_LIMIT || cli_report(cli);
}

bool sample_instances(Cli *cli, const char *class_name, SlotdbValue slots, SlotdbValue **samples) {
    return ask(cli, class_name,
               SLOTDB_MAP(FIELD("limit", slotdb_int(SAMPLED_INSTANCES)), FIELD("select", slots)), samples);
}

typedef enum { FIRST_VALUES, LEAST_VALUE, GREATEST_VALUE } Probe;

static bool add_values(Cli *cli, const char *class_name, SlotdbValue slot, Probe probe, Held *held) {
    SlotdbValue options =
        SLOTDB_MAP(FIELD("where", SLOTDB_LIST(SLOTDB_LIST(slot, slotdb_text("!="), slotdb_nil()))),
                   FIELD("select", SLOTDB_LIST(slot)),
                   FIELD("limit", slotdb_int(probe == FIRST_VALUES ? SAMPLED_INSTANCES : 1)),
                   FIELD("order", slot), FIELD("descending", slotdb_bool(probe == GREATEST_VALUE)));
    if (probe == FIRST_VALUES) options.via.map.size -= 2;
    AUTO_RESULT SlotdbValue *page = NULL;
    if (!ask(cli, class_name, options, &page)) return false;
    add_page(held, page, slot.via.str.ptr);
    return page || probe != FIRST_VALUES || add_values(cli, class_name, slot, LEAST_VALUE, held);
}

bool held_read(Cli *cli, const ClassInfo *info, uint32_t slot, const SlotdbValue *samples, bool is_key,
               Held *held) {
    SlotdbValue name = info->names[slot];
    *held = (Held){.declared = info->types[slot], .has_reference = info->is_reference[slot]};
    add_page(held, samples, name.via.str.ptr);
    held->is_sampled = held->type;
    ColumnType declared = declared_type(held->declared);
    bool has_more = !samples || !slotdb_is_nil(slotdb_field(samples, "next"));
    if (has_more && !declared && !info->is_reference[slot]) {
        if (!held->type && !add_values(cli, info->name, name, FIRST_VALUES, held)) return false;
        /* Values are ordered by their type first, so the two ends show whether there are several types. */
        if (is_key && held->type &&
            !(add_values(cli, info->name, name, LEAST_VALUE, held) &&
              add_values(cli, info->name, name, GREATEST_VALUE, held)))
            return false;
        held->is_sampled = held->type;
    }
    if (!held->type) held->type = declared;
    return true;
}
