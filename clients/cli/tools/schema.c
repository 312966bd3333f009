#include "clients/cli/tools/schema.h"

#include "clients/cli/print/print.h"
#include "protocol/wire.h"

#include <ctype.h>
#include <string.h>

const char *const keyword_call_names[CALL_COUNT] = {"make", "upsert", "find"};

/* ---- Names ---- */

static bool is_word_character(char byte) {
    return isalnum((unsigned char)byte) || byte == '_';
}

bool is_identifier(SlotdbValue text) {
    for (uint32_t i = 0; i < text.via.str.size; i++)
        if (!is_word_character(text.via.str.ptr[i])) return false;
    return text.via.str.size > 0 && isalpha((unsigned char)text.via.str.ptr[0]);
}

bool is_among(SlotdbValue text, const char *words) {
    AUTO_TEXT char *word = format_new(" %.*s ", (int)text.via.str.size, text.via.str.ptr);
    return is_identifier(text) && strstr(words, word);
}

void print_string(SlotdbValue text) {
    print_text(stdout, text.via.str.ptr, text.via.str.size, TEXT_QUOTED);
}

static bool is_taken(const Schema *schema, const Language *language, const char *name) {
    for (size_t i = 0; i < schema->class_count; i++) {
        const SchemaClass *class = schema->classes[i];
        if ((class->instance_type && strcmp(class->instance_type, name) == 0) ||
            (class->class_type && strcmp(class->class_type, name) == 0))
            return true;
    }
    return is_among(slotdb_text(name), language->reserved);
}

static const char *type_name(const Schema *schema, const Language *language, msgpack_zone *zone,
                             SlotdbValue name, const char *suffix) {
    const char *prefix = name.via.str.size > 0 && isalpha((unsigned char)name.via.str.ptr[0]) ? "" : "Class_";
    char *chosen = format_new("%s%.*s%s", prefix, (int)name.via.str.size, name.via.str.ptr, suffix);
    for (char *at = chosen; *at; at++)
        if (!is_word_character(*at)) *at = '_';
    while (is_taken(schema, language, chosen)) {
        AUTO_TEXT char *shorter = chosen;
        chosen = format_new("%s_", shorter);
    }
    const char *kept = zone_text(zone, chosen, strlen(chosen)).via.str.ptr;
    free(chosen);
    return kept;
}

/* A class whose own name will do keeps that, so those are named first. */
static void name_types(Schema *schema, const Language *language, msgpack_zone *zone) {
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < schema->class_count; i++) {
            SchemaClass *class = schema->classes[i];
            bool will_do = is_identifier(class->name) && !is_among(class->name, language->reserved);
            if (round == 2)
                class->class_type =
                    type_name(schema, language, zone, slotdb_text(class->instance_type), "Class");
            else if (will_do == (round == 0))
                class->instance_type = type_name(schema, language, zone, class->name, "");
        }
    }
}

/* ---- Classes ---- */

static SlotdbValue keep(msgpack_zone *zone, const SlotdbValue *value) {
    const char *text;
    size_t size;
    return slotdb_read_text(value, &text, &size) ? zone_text(zone, text, size) : slotdb_nil();
}

static bool flag(const SlotdbValue *map, const char *key) {
    bool is_set = false;
    slotdb_read_bool(slotdb_field(map, key), &is_set);
    return is_set;
}

static SchemaClass *class_named(const Schema *schema, const SlotdbValue *name) {
    for (size_t i = 0; name && i < schema->class_count; i++)
        if (msgpack_object_equal(schema->classes[i]->name, *name)) return schema->classes[i];
    return NULL;
}

bool class_has_member(const SchemaClass *class, const char *name) {
    for (size_t i = 0; i < class->member_count; i++)
        if (wire_is_text(&class->members[i].name, name)) return true;
    return false;
}

bool repeats_parameter(const Member *method, uint32_t index) {
    for (uint32_t i = 0; i < index; i++)
        if (msgpack_object_equal(*slotdb_item(method->parameters, i),
                                 *slotdb_item(method->parameters, index)))
            return true;
    return false;
}

bool is_mandatory(const SchemaClass *class, const Member *slot) {
    return slot->is_required && !slot->has_default && !class->has_own_keywords;
}

static Member read_slot(const Schema *schema, msgpack_zone *zone, const SlotdbValue *slot) {
    const SlotdbValue *inverse = slotdb_field(slot, "inverse");
    SlotdbValue type = keep(zone, inverse ? slotdb_field(inverse, "class") : slotdb_field(slot, "ofType"));
    const SchemaClass *class = class_named(schema, &type);
    return (Member){.name = keep(zone, slotdb_field(slot, "name")),
                    .keyword =
                        flag(slot, "stored") ? keep(zone, slotdb_field(slot, "keyword")) : slotdb_nil(),
                    .type = class || slotdb_is_nil(&type) ? "" : type.via.str.ptr,
                    .class = class,
                    .is_required = flag(slot, "required"),
                    .has_default = flag(slot, "hasDefault"),
                    .is_read_only = inverse || flag(slot, "readOnly"),
                    .is_hidden = flag(slot, "hidden"),
                    .is_inverse = inverse && class};
}

static Member read_member(msgpack_zone *zone, const SlotdbValue *row) {
    Member member = {.name = keep(zone, slotdb_field(row, "name")),
                     .type = "",
                     .takes_more = flag(row, "takesMore"),
                     .is_read_only = true,
                     .is_of_class = true};
    const SlotdbValue *names = slotdb_field(row, "parameters");
    if (slotdb_is_nil(names)) return member;
    /* The list comes first, and then its items. */
    SlotdbValue *parameters = zone_array(zone, slotdb_count(names) + 1, sizeof *parameters);
    for (uint32_t i = 0; i < slotdb_count(names); i++) parameters[i + 1] = keep(zone, slotdb_item(names, i));
    parameters[0] = slotdb_list(parameters + 1, slotdb_count(names));
    member.parameters = parameters;
    return member;
}

static void add_member(SchemaClass *class, Member member) {
    class->has_own_keywords |= wire_is_text(&member.name, "make") || wire_is_text(&member.name, "initialize");
    for (size_t i = 0; i < class->member_count; i++)
        if (msgpack_object_equal(class->members[i].name, member.name)) return;
    class->members[class->member_count++] = member;
}

static const SlotdbValue *row_named(const SlotdbValue *rows, const SlotdbValue *name) {
    for (uint32_t i = 0; i < slotdb_count(rows); i++)
        if (msgpack_object_equal(*slotdb_field(slotdb_item(rows, i), "name"), *name))
            return slotdb_item(rows, i);
    return NULL;
}

static void read_class(const Schema *schema, msgpack_zone *zone, const SlotdbValue *rows,
                       SchemaClass *class) {
    const SlotdbValue *row = row_named(rows, &class->name), *slots = slotdb_field(row, "slots");
    const SlotdbValue *supers = slotdb_field(row, "superclasses"),
                      *ancestors = slotdb_field(row, "precedence");
    class->supers = zone_array(zone, slotdb_count(supers), sizeof(SchemaClass *));
    for (uint32_t i = 0; i < slotdb_count(supers); i++) {
        SchemaClass *super = class_named(schema, slotdb_item(supers, i));
        if (super) class->supers[class->super_count++] = super;
    }
    size_t room = slotdb_count(slots);
    class->rank = slotdb_count(ancestors);
    for (uint32_t i = 0; i < slotdb_count(ancestors); i++)
        room += slotdb_count(slotdb_field(row_named(rows, slotdb_item(ancestors, i)), "members"));
    class->members = zone_array(zone, room, sizeof(Member));
    for (uint32_t i = 0; i < slotdb_count(slots); i++)
        add_member(class, read_slot(schema, zone, slotdb_item(slots, i)));
    for (uint32_t i = 0; i < slotdb_count(ancestors); i++) {
        const SlotdbValue *members = slotdb_field(row_named(rows, slotdb_item(ancestors, i)), "members");
        for (uint32_t j = 0; j < slotdb_count(members); j++)
            add_member(class, read_member(zone, slotdb_item(members, j)));
    }
}

static int by_rank(const void *left, const void *right) {
    const SchemaClass *one = *(SchemaClass *const *)left, *other = *(SchemaClass *const *)right;
    if (one->rank != other->rank) return one->rank < other->rank ? -1 : 1;
    return strcmp(one->name.via.str.ptr, other->name.via.str.ptr);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const Member *)left)->name.via.str.ptr, ((const Member *)right)->name.via.str.ptr);
}

/* ---- The whole ---- */

static bool read_globals(Cli *cli, msgpack_zone *zone, Schema *schema) {
    enum { MOST_SLOTS_OF_AN_OBJECT = 1000000 };
    AUTO_RESULT SlotdbValue *lobby = NULL;
    SlotdbValue options = SLOTDB_MAP(FIELD("limit", slotdb_int(MOST_SLOTS_OF_AN_OBJECT)));
    if (!cli_call(cli, "inspect", SLOTDB_LIST(slotdb_nil(), options), &lobby)) return false;
    const SlotdbValue *slots = slotdb_field(lobby, "slots");
    schema->globals = zone_array(zone, slotdb_count(slots), sizeof(Member));
    for (uint32_t i = 0; i < slotdb_count(slots); i++) {
        SlotdbValue name = keep(zone, &slots->via.map.ptr[i].key);
        if (!is_among(name, " Lobby Protos type "))
            schema->globals[schema->global_count++] =
                (Member){.name = name, .type = "", .class = class_named(schema, &name)};
    }
    if (schema->global_count) qsort(schema->globals, schema->global_count, sizeof(Member), by_name);
    return true;
}

bool schema_read(Cli *cli, const Language *language, msgpack_zone *zone, Schema *schema) {
    AUTO_RESULT SlotdbValue *rows = NULL;
    if (!cli_call(cli, "classes", slotdb_nil(), &rows)) return false;
    *schema =
        (Schema){zone_array(zone, slotdb_count(rows), sizeof(SchemaClass *)), slotdb_count(rows), NULL, 0};
    for (uint32_t i = 0; i < schema->class_count; i++) {
        schema->classes[i] = zone_array(zone, 1, sizeof(SchemaClass));
        *schema->classes[i] = (SchemaClass){.name = keep(zone, slotdb_field(slotdb_item(rows, i), "name"))};
    }
    for (size_t i = 0; i < schema->class_count; i++) read_class(schema, zone, rows, schema->classes[i]);
    if (schema->class_count)
        qsort((void *)schema->classes, schema->class_count, sizeof(SchemaClass *), by_rank);
    name_types(schema, language, zone);
    return read_globals(cli, zone, schema);
}
