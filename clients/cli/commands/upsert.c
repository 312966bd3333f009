/* `slotdb upsert`. */
#include "clients/cli/json_value.h"
#include "clients/cli/print/print.h"

static bool run_upsert(Cli *cli) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbValue slots;
    json_error_t error;
    json_t *json = json_loads(cli->operands[1], JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    const char *fault = !json                   ? error.text
                        : !json_is_object(json) ? "it is an array"
                                                : value_from_json(json, JSON_OF_REQUEST, zone, &slots);
    json_decref(json);
    if (fault) return cli_misuse(cli, "SLOTS must be a JSON object, as in '{\"id\": 7}': %s", fault);
    AUTO_RESULT SlotdbValue *result = NULL;
    if (!cli_call(cli, "upsert",
                  SLOTDB_LIST(slotdb_text(cli->operands[0]), slots,
                              SLOTDB_MAP(FIELD("outcome", slotdb_bool(true)))),
                  &result))
        return false;
    if (cli->json) {
        print_json(result);
        return true;
    }
    AUTO_TEXT char *outcome = cell_new(slotdb_field(result, "outcome"), NULL);
    AUTO_TEXT char *row = cell_new(slotdb_field(result, "row"), NULL);
    printf("%s %s\n", outcome, row);
    return true;
}

const Command command_upsert = {
    .name = "upsert",
    .usage = "CLASS SLOTS",
    .summary = "Write the instance that has these values in a unique index, or make one",
    .description = "SLOTS is a JSON object, which must cover a unique index of the class. The command prints "
                   "created, updated or unchanged, and the instance. For a whole file, use import --key.",
    .example = "slotdb upsert Person '{\"email\": \"ada@example.com\", \"name\": \"Ada\"}'",
    .min_operands = 2,
    .max_operands = 2,
    .run = run_upsert,
};
