/* Tracks and reports what would be lost if the exported file were imported again. */
#include "clients/cli/export/export.h"

#include "clients/cli/import/import.h"

#include <math.h>
#include <string.h>

typedef enum {
    KIND_TEXT = 1,
    KIND_INTEGER = 2,
    KIND_FLOAT = 4,
    KIND_BOOL = 8,
    KIND_DATE = 16,
    KIND_JSON = 32,
    KIND_DECIMAL = 64
} CellKind;

static const char *const descriptions[LOSS_COUNT] = {
    [LOSS_REFERENCE] = "refers to objects by their ids, which import refuses",
    [LOSS_SPECIAL_OBJECT] = "loses a Vector's type, a collection's own slots or an offset's seconds",
    [LOSS_ZONE] = "has dates in named zones, and keeps only their offsets",
    [LOSS_FAR_DATE] = "has a date outside the years 0 to 9999, which import does not read",
    [LOSS_NAME] = "has spaces or control characters in its name that import drops",
    [LOSS_UNBOUND] = "is unbound in some rows, which import cannot tell from nil",
    [LOSS_MIXED] = "has values of several types, and import gives a column one",
    [LOSS_WHOLE_NUMBERS] = "has both integers and floats, and import makes them all floats",
    [LOSS_DECIMAL] = "has Decimals, which import reads as such only into a Decimal slot or with --type",
    [LOSS_JSON] = "has lists, maps, bytes, NaN or infinities as JSON, which import reads only with --type",
    [LOSS_TEXT] = "has text that import would read as something else",
};

static CellKind kind_of(const SlotdbValue *value) {
    switch (column_type_of(value)) {
    case TYPE_TEXT: return KIND_TEXT;
    case TYPE_BOOL: return KIND_BOOL;
    case TYPE_DATE: return KIND_DATE;
    case TYPE_DECIMAL: return KIND_DECIMAL;
    case TYPE_NUMBER:
        return slotdb_read_int(value, &(int64_t){0}) ? KIND_INTEGER
               : isfinite(value->via.f64)            ? KIND_FLOAT
                                                     : KIND_JSON;
    default: return KIND_JSON;
    }
}

static bool is_far(RichDate date) {
    const int64_t year_0 = -62167219200, year_10000 = 253402300800;
    return date.unix_seconds < year_0 - date.offset_seconds ||
           date.unix_seconds >= year_10000 - date.offset_seconds;
}

/* The losses of a value that no format avoids. */
static unsigned losses_inside(const SlotdbValue *value) {
    RichDate date;
    SlotdbValue sorted;
    if (rich_read_date(value, &date)) return (unsigned)is_far(date) << LOSS_FAR_DATE;
    if (rich_read_sorted_map(value, &sorted)) return losses_inside(&sorted);
    unsigned losses = (unsigned)slotdb_read_ref(value, &(uint64_t){0}) << LOSS_REFERENCE;
    for (uint32_t i = 0; i < slotdb_count(value); i++) losses |= losses_inside(member_at(value, i));
    return losses;
}

void losses_observe(const Export *export, ExportColumn *column, const SlotdbValue *value) {
    if (!value) column->losses |= 1U << LOSS_UNBOUND;
    if (slotdb_is_nil(value)) return;
    column->kinds |= kind_of(value);
    column->losses |= losses_inside(value);
    if (value->type != MSGPACK_OBJECT_STR) return;
    msgpack_object_str text = value->via.str;
    bool loses_mark = !export->guards_formulas && text.size > 1 && cell_is_formula(text.ptr, text.size) &&
                      (text.ptr[0] == '\'' || memcmp(text.ptr, "=\"", 2) == 0);
    if (loses_mark || memchr(text.ptr, 0, text.size)) column->losses |= 1U << LOSS_TEXT;
}

static unsigned losses_of(const ExportColumn *column, const char *name) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    unsigned losses = column->losses, kinds = column->kinds;
    if (strcmp(tidy_name(zone, name), name) != 0) losses |= 1U << LOSS_NAME;
    if (kinds == (KIND_INTEGER | KIND_FLOAT))
        losses |= 1U << LOSS_WHOLE_NUMBERS;
    else if (kinds & (kinds - 1))
        losses |= 1U << LOSS_MIXED;
    else if (kinds == KIND_DECIMAL)
        losses |= 1U << LOSS_DECIMAL;
    else if (kinds == KIND_JSON && !(losses & 1U << LOSS_REFERENCE))
        losses |= 1U << LOSS_JSON;
    if (column->has_typed_text && !column->has_plain_text && !column->has_marked_text)
        losses |= 1U << LOSS_TEXT;
    return losses;
}

void losses_report(Export *export) {
    static const char by_dump[] = "`slotdb dump` keeps that", by_json[] = "--format jsonl keeps that";
    bool is_delimited = export->format < FORMAT_JSON;
    for (uint32_t i = 0; i < export->info.slot_count; i++) {
        const char *name = export->info.names[i].via.str.ptr;
        unsigned losses = losses_of(&export->columns[i], name);
        for (Loss loss = 0; loss < (is_delimited ? LOSS_COUNT : LOSS_UNBOUND); loss++)
            if (losses & 1U << loss)
                cli_note("Column '%s' %s; %s.", name, descriptions[loss],
                         loss < LOSS_UNBOUND ? by_dump : by_json);
    }
    if (export->empty_row_count)
        cli_note("%lld of the rows %s only empty cells, and import leaves such a row out; %s.",
                 (long long)export->empty_row_count, export->empty_row_count == 1 ? "has" : "have", by_json);
    if (export->info.subclass)
        cli_note("Instances of subclasses, such as %s, are written as a plain %s, without their class and "
                 "its own slots; %s.",
                 export->info.subclass, export->class_name, by_dump);
    if (export->lacks_details)
        cli_note("Only an admin can see a date's offset and a collection's type, so dates are written in "
                 "UTC, and a "
                 "SortedMap with text keys as a Map.");
}
