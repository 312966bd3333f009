/* Paths as users type them. */
#include "clients/cli/cli.h"

#include "protocol/wire.h"

#include <jansson.h>
#include <string.h>

static bool steps_from_json(const char *path, msgpack_zone *zone, SlotdbValue *steps, uint32_t *count) {
    json_error_t error;
    json_t *array = json_loads(path, 0, &error);
    if (!array) return cli_fail("the path %s is not a JSON array: %s", path, error.text);
    bool valid = true;
    for (; valid && *count < json_array_size(array); ++*count) {
        json_t *step = json_array_get(array, *count);
        if (json_is_string(step))
            steps[*count] = zone_text(zone, json_string_value(step), json_string_length(step));
        else if (json_is_number(step))
            steps[*count] = json_is_integer(step) ? slotdb_int(json_integer_value(step))
                                                  : slotdb_float(json_real_value(step));
        else
            valid = cli_fail("the steps of the path %s must be strings or numbers", path);
    }
    json_decref(array);
    return valid;
}

/* Digits are an index of a List and a number in a SortedMap, but text to a Map or an object. */
static bool takes_numbers(Cli *cli, SlotdbValue container) {
    AUTO_RESULT SlotdbValue *page = NULL;
    if (cli_try(cli, "inspect", SLOTDB_LIST(container, SLOTDB_MAP(FIELD("limit", slotdb_int(1)))), &page))
        return false;
    const SlotdbValue *type = slotdb_field(page, "type");
    return type && slotdb_field(page, "items") && !wire_is_text(type, "Map");
}

SlotdbValue cli_step(Cli *cli, SlotdbValue container, SlotdbValue word) {
    int64_t number;
    return read_integer(word.via.str.ptr, &number) && takes_numbers(cli, container) ? slotdb_int(number)
                                                                                    : word;
}

static SlotdbValue step_from_word(Cli *cli, SlotdbValue word, SlotdbValue before, msgpack_zone *zone) {
    const char *text = word.via.str.ptr;
    int64_t number;
    if (slotdb_count(&before)) return cli_step(cli, before, word);
    SlotdbValue given;
    if (*text == '@' && slotdb_ref_from_text(zone_array(zone, 1, sizeof(SlotdbSignedRoom)), text + 1, &given))
        return given;
    if (!read_integer(text + (*text == '@' || *text == '#'), &number) || number < 0) return word;
    return slotdb_ref(zone_array(zone, 1, sizeof(SlotdbRoom)), (uint64_t)number);
}

bool cli_target(Cli *cli, const char *path, msgpack_zone *zone, SlotdbValue *target) {
    if (!cli_connect(cli)) return false;
    SlotdbValue *steps = zone_array(zone, strlen(path) + 1, sizeof *steps);
    uint32_t count = 0;
    if (*path == '[' && !steps_from_json(path, zone, steps, &count)) return false;
    const char *dividers = strchr(path, '/') ? "/" : ". ";
    for (const char *at = *path == '[' ? "" : path; *(at += strspn(at, dividers));) {
        if (*at == '"') {
            const char *end = strchr(at + 1, '"');
            if (!end) return cli_fail("a quote in the path %s is not closed", path);
            steps[count++] = zone_text(zone, at + 1, (size_t)(end - at - 1));
            at = end + 1;
            continue;
        }
        SlotdbValue word = zone_text(zone, at, strcspn(at, dividers));
        at += word.via.str.size;
        if (count == 0 && wire_is_text(&word, "Lobby")) continue;
        steps[count] = step_from_word(cli, word, slotdb_list(steps, count), zone);
        count++;
    }
    *target = count ? slotdb_list(steps, count) : slotdb_nil();
    return true;
}
