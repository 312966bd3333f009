/* Finds the instances for many keys with one query. An index serves that if there is one; if not, the class
 * is scanned once for a batch, and not once for each row. */
#include "clients/cli/import/matching.h"

#include "core/base/hash_table.h"

#include <jansson.h>
#include <string.h>
#include <utf8proc.h>

enum { PAGE_ROWS = 50000, MOST_BYTES_ASKED = 4 << 20, SPELLINGS = 3 };

typedef struct {
    Cli *cli;
    const Lookup *lookup;
    uint32_t width;
    msgpack_zone *zone;
    HashTable by_digest; /* to the Found of the first key that has it */
} Search;

static Key key_at(const Search *search, const SlotdbValue *values, size_t index) {
    Key key = {.count = search->width};
    for (uint32_t i = 0; i < key.count; i++) key.values[i] = values[index * key.count + i];
    return key;
}

static Found *found_for(const Search *search, const Key *key) {
    return hash_table_get(&search->by_digest, key_digest(key).halves[1]);
}

static void note_instance(Found *found, const SlotdbValue *reference) {
    uint64_t id = 0;
    slotdb_read_ref(reference, &id);
    if (!found->first)
        found->first = id;
    else if (id != found->first)
        found->second = id;
}

static void take_page(const Search *search, const SlotdbValue *rows) {
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        Key key = {.count = search->width};
        for (uint32_t at = 0; at < key.count; at++) {
            const SlotdbValue *value =
                slotdb_field(slotdb_item(rows, i), slotdb_item(&search->lookup->slots, at)->via.str.ptr);
            key.values[at] = value ? *value : slotdb_nil();
        }
        Found *found = found_for(search, &key);
        if (found) note_instance(found, slotdb_field(slotdb_item(rows, i), "@ref"));
    }
}

static bool read_matches(const Search *search, SlotdbValue tests) {
    AUTO_RESULT SlotdbValue *page = NULL;
    SlotdbValue after = slotdb_nil();
    do {
        SlotdbValue *next_page,
            options = SLOTDB_MAP(FIELD("where", tests), FIELD("select", search->lookup->slots),
                                 FIELD("limit", slotdb_int(PAGE_ROWS)), FIELD("after", after));
        if (!cli_call(search->cli, "query", SLOTDB_LIST(slotdb_text(search->lookup->class_name), options),
                      &next_page))
            return false;
        slotdb_value_free(page);
        page = next_page;
        take_page(search, slotdb_field(page, "rows"));
        after = slotdb_field(page, "next") ? *slotdb_field(page, "next") : slotdb_nil();
    } while (!slotdb_is_nil(&after));
    return true;
}

static SlotdbValue as_operand(msgpack_zone *zone, SlotdbValue value) {
    RichDate date;
    return rich_read_date(&value, &date) ? rich_date(zone, (RichDate){date.unix_seconds, date.nanoseconds, 0})
                                         : value;
}

static SlotdbValue in_normal_form(msgpack_zone *zone, SlotdbValue text, utf8proc_option_t form) {
    uint8_t *normal = NULL;
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)text.via.str.ptr, text.via.str.size, &normal, form);
    if (size >= 0) text = zone_text(zone, (const char *)normal, (size_t)size);
    free(normal);
    return text;
}

/* Writes the value, and its other spellings in Unicode, to `operands`. Gives how many that is. */
static uint32_t add_operands(msgpack_zone *zone, SlotdbValue value, SlotdbValue operands[SPELLINGS]) {
    static const utf8proc_option_t forms[SPELLINGS - 1] = {UTF8PROC_COMPOSE, UTF8PROC_DECOMPOSE};
    uint32_t count = 0;
    operands[count++] = as_operand(zone, value);
    for (size_t i = 0; i < LENGTH_OF(forms) && key_may_be_respelled(&value); i++) {
        operands[count] = in_normal_form(zone, value, forms[i]);
        count += !msgpack_object_equal(operands[count], value);
    }
    return count;
}

/* Asks for the keys from `*next` on, as many as make a request of a modest size. With several slots, each is
 * tested by itself, and take_page drops the combinations that no key has. */
static bool ask(Search *search, const SlotdbValue *values, size_t count, Found *found, size_t *next) {
    size_t room = (count - *next) * SPELLINGS, bytes = 0;
    uint32_t asked[MAX_KEY_COLUMNS] = {0};
    SlotdbValue *operands = zone_array(search->zone, room * search->width, sizeof *operands);
    for (; *next < count && bytes < MOST_BYTES_ASKED; ++*next) {
        Key key = key_at(search, values, *next);
        if (slotdb_is_nil(&key.values[0])) continue;
        HashSlot *slot = allocated(hash_table_claim(&search->by_digest, key_digest(&key).halves[1]));
        if (slot->value) continue;
        slot->value = &found[*next];
        for (uint32_t i = 0; i < key.count; i++) {
            uint32_t added = add_operands(search->zone, key.values[i], &operands[i * room + asked[i]]);
            asked[i] += added;
            bytes +=
                key.values[i].type == MSGPACK_OBJECT_STR ? (size_t)added * key.values[i].via.str.size : 0;
        }
    }
    SlotdbValue parts[MAX_KEY_COLUMNS][3], tests[MAX_KEY_COLUMNS];
    for (uint32_t i = 0; i < search->width; i++) {
        parts[i][0] = *slotdb_item(&search->lookup->slots, i);
        parts[i][1] = slotdb_text("in");
        parts[i][2] = slotdb_list(operands + i * room, asked[i]);
        tests[i] = slotdb_list(parts[i], LENGTH_OF(parts[i]));
    }
    return asked[0] == 0 || read_matches(search, slotdb_list(tests, search->width));
}

static bool ask_in_any_case(const Search *search, SlotdbValue text, Found *found) {
    SlotdbValue test =
        SLOTDB_LIST(*slotdb_item(&search->lookup->slots, 0), slotdb_text("equalsAnyCase"), text);
    SlotdbValue options = SLOTDB_MAP(FIELD("where", SLOTDB_LIST(test)), FIELD("limit", slotdb_int(2)));
    AUTO_RESULT SlotdbValue *page = NULL;
    if (!cli_call(search->cli, "query", SLOTDB_LIST(slotdb_text(search->lookup->class_name), options), &page))
        return false;
    const SlotdbValue *rows = slotdb_field(page, "rows");
    for (uint32_t i = 0; i < slotdb_count(rows); i++) note_instance(found, slotdb_item(rows, i));
    return true;
}

bool lookup_instances(Cli *cli, const Lookup *lookup, const SlotdbValue *values, size_t count, Found *found) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    Search search = {cli, lookup, slotdb_count(&lookup->slots), zone, {0}};
    for (size_t i = 0; i < count; i++) found[i] = (Found){0};
    bool is_answered = true;
    for (size_t next = 0; is_answered && next < count;)
        is_answered = ask(&search, values, count, found, &next);
    for (size_t i = 0; is_answered && i < count; i++) {
        Key key = key_at(&search, values, i);
        const Found *first = slotdb_is_nil(&key.values[0]) ? NULL : found_for(&search, &key);
        if (first) found[i] = *first;
        if (first == &found[i] && !first->first && lookup->is_caseless &&
            key.values[0].type == MSGPACK_OBJECT_STR)
            is_answered = ask_in_any_case(&search, key.values[0], &found[i]);
    }
    hash_table_deinit(&search.by_digest);
    return is_answered;
}

char *lookup_near_miss_new(Cli *cli, const char *class_name, SlotdbValue slot, const SlotdbValue *value) {
    enum { CANDIDATES = 1000 };
    if (value->type != MSGPACK_OBJECT_STR) return NULL;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    const char *sought =
        tidy_name(zone, zone_text(zone, value->via.str.ptr, value->via.str.size).via.str.ptr);
    SlotdbValue options = SLOTDB_MAP(
        FIELD("where", SLOTDB_LIST(SLOTDB_LIST(slot, slotdb_text("contains"), slotdb_text(sought)))),
        FIELD("select", SLOTDB_LIST(slot)), FIELD("limit", slotdb_int(CANDIDATES)));
    AUTO_RESULT SlotdbValue *page = NULL;
    if (cli_try(cli, "query", SLOTDB_LIST(slotdb_text(class_name), options), &page)) return NULL;
    const SlotdbValue *rows = slotdb_field(page, "rows");
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        const char *text;
        size_t size;
        if (!slotdb_read_text(slotdb_field(slotdb_item(rows, i), slot.via.str.ptr), &text, &size) ||
            strcmp(tidy_name(zone, zone_text(zone, text, size).via.str.ptr), sought) != 0)
            continue;
        json_t *json = json_stringn(text, size);
        char *shown = json_dumps(json, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        json_decref(json);
        return shown;
    }
    return NULL;
}
