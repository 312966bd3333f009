/* `eval`, `exec` and `send`. */
#include "clients/cli/commands/dry_run.h"
#include "clients/cli/json_value.h"
#include "clients/cli/print/print.h"
#include "clients/cli/print/report.h"
#include "clients/cli/scripts.h"
#include "clients/cli/tools/findings.h"

#include <limits.h>
#include <string.h>

static void print_result(Cli *cli, const SlotdbValue *result) {
    const char *text;
    size_t size;
    end_output_line(cli);
    if (cli->json) {
        print_json(result);
    } else if (slotdb_read_text(result, &text, &size)) {
        print_text(stdout, text, size, TEXT_LINES);
        putchar('\n');
    } else {
        show_value(cli, result);
    }
}

static bool read_variables(Cli *cli, msgpack_zone *zone, SlotdbValue *variables) {
    SlotdbEntry *entries = zone_array(zone, (size_t)cli->given_count, sizeof *entries);
    uint32_t count = 0;
    for (const GivenOption *given = cli->given; given < cli->given + cli->given_count; given++) {
        bool is_json = strcmp(given->option->name, "var-json") == 0;
        if (!is_json && strcmp(given->option->name, "var") != 0) continue;
        const char *equals = strchr(given->value, '=');
        if (!equals || equals == given->value)
            return cli_misuse(cli, "--%s takes NAME=%s", given->option->name, is_json ? "JSON" : "TEXT");
        SlotdbEntry *entry = &entries[count++];
        *entry = (SlotdbEntry){zone_text(zone, given->value, (size_t)(equals - given->value)),
                               slotdb_text(equals + 1)};
        SlotdbValue earlier = slotdb_map(entries, count - 1);
        if (slotdb_field(&earlier, entry->key.via.str.ptr))
            return cli_misuse(cli, "the variable %s is given twice", entry->key.via.str.ptr);
        if (!is_json) continue;
        const char *fault = value_from_json_text(equals + 1, zone, &entry->val);
        if (fault) return cli_misuse(cli, "--var-json %s: %s", entry->key.via.str.ptr, fault);
    }
    *variables = slotdb_map(entries, count);
    return true;
}

static bool run_eval(Cli *cli) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbValue variables;
    Script script = {NULL, cli->operands[0], strlen(cli->operands[0])};
    if (!read_variables(cli, zone, &variables)) return false;
    AUTO_TEXT char *piped = NULL;
    if (strcmp(script.text, "-") == 0) script.text = piped = script_text_new("-", &script.size);
    if (!script.text || !tidy_script(&script, "the source") || !cli_connect(cli)) return false;
    AUTO_RESULT SlotdbValue *result = NULL;
    if (cli_try(cli, "eval", SLOTDB_LIST(slotdb_text_sized(script.text, (uint32_t)script.size), variables),
                &result))
        return report_failure(cli, &script, 1);
    print_result(cli, result);
    return true;
}

static bool run_exec(Cli *cli) {
    const char *path = cli->operands[0];
    Script script = {.label = strcmp(path, "-") == 0 ? "stdin" : path};
    AUTO_TEXT char *text = script_text_new(path, &script.size);
    script.text = text;
    if (!text || !tidy_script(&script, script.label) || !cli_connect(cli)) return false;
    bool is_dry = cli_option(cli, "dry-run");
    SlotdbValue options = SLOTDB_MAP(FIELD("deploy", slotdb_bool(true)), FIELD("dryRun", slotdb_bool(is_dry)),
                                     FIELD("force", slotdb_bool(cli_option(cli, "force"))),
                                     FIELD("progress", slotdb_bool(true)));
    SlotdbValue params = SLOTDB_LIST(slotdb_text_sized(script.text, (uint32_t)script.size),
                                     slotdb_text(script.label), options);
    AUTO_RESULT SlotdbValue *result = NULL;
    if (cli_try(cli, "exec", params, &result)) {
        progress_clear();
        const SlotdbValue *report = slotdb_field(slotdb_error(cli->db), "report");
        if (report && !cli->json) print_dry_run(stderr, report);
        return report_failure(cli, &script, 1);
    }
    progress_clear();
    end_output_line(cli);
    warn_of_findings(cli, &script);
    if (is_dry && !cli->json)
        print_dry_run(stdout, result);
    else if (cli->json || !slotdb_is_nil(result))
        print_result(cli, result);
    if (!is_dry) return true;
    const SlotdbValue *refusals = slotdb_field(result, "refusals");
    if (cli->json) return slotdb_count(refusals) == 0;
    print_refusals(stdout, refusals);
    cli_note("This was a dry run: nothing was stored.");
    return slotdb_count(refusals) == 0;
}

static bool run_send(Cli *cli) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    size_t count = (size_t)cli->operand_count - 2;
    SlotdbValue target, *args = zone_array(zone, count, sizeof *args);
    for (size_t i = 0; i < count; i++) {
        const char *fault = value_from_json_text(cli->operands[2 + i], zone, &args[i]);
        if (fault)
            return cli_misuse(cli, "argument %zu is not JSON (%s); write a text as '\"text\"'", i + 1, fault);
    }
    AUTO_RESULT SlotdbValue *result = NULL;
    if (!cli_target(cli, cli->operands[0], zone, &target) ||
        !cli_call(cli, "send", SLOTDB_LIST(target, slotdb_text(cli->operands[1]), slotdb_list(args, count)),
                  &result))
        return false;
    print_result(cli, result);
    return true;
}

const Command command_eval = {
    .name = "eval",
    .usage = "SOURCE",
    .summary = "Run Io source as one transaction, and print its value",
    .description =
        "SOURCE runs as the body of a method of Lobby, so `x := 1` makes a local; `Lobby x := 1` is "
        "stored. A SOURCE of - is read from standard input. Pass values with --var, so that they are "
        "never taken for code.",
    .example = "slotdb eval 'accounts size'\nslotdb eval 'accounts at(key) balance' --var key=a:17",
    .options =
        (const CliOption[]){{"var", "NAME=TEXT...", "a local that holds this text; may be repeated"},
                            {"var-json", "NAME=JSON...", "a local that holds this value; may be repeated"},
                            {0}},
    .min_operands = 1,
    .max_operands = 1,
    .makes_database = true,
    .run = run_eval,
};

const Command command_exec = {
    .name = "exec",
    .usage = "FILE",
    .summary = "Run an Io file as one transaction, storing what it defines",
    .description =
        "FILE runs in Lobby, so `x := 1` is stored. If it raises, nothing is. Its last value is printed, "
        "unless that is nil. A FILE of - is standard input. The file is refused if an instance would not "
        "survive its definitions, if it would replace data in Lobby or remove a slot that a waiting task "
        "needs, or if it changes a once that has run. A dry run exits with 1 if the file would be refused.",
    .example = "slotdb exec schema.io --dry-run\nslotdb exec schema.io",
    .options = (const CliOption[]){{"dry-run", NULL, "report what it would change, and store nothing"},
                                   {"force", NULL, "skip those checks"},
                                   {0}},
    .min_operands = 1,
    .max_operands = 1,
    .makes_database = true,
    .run = run_exec,
};

const Command command_send = {
    .name = "send",
    .usage = "PATH METHOD [JSON...]",
    .summary = "Call a method of a stored object, and print its result",
    .description =
        "Each argument is one JSON value. Unlike eval, this works for every role, with the methods that are "
        "exposed to it. A reference that the role call was given is @TEXT in a PATH.",
    .example =
        "slotdb send accounts/a:17 deposit 50\nslotdb --user shop send cart add '{\"@ref\": \"TEXT\"}' 2",
    .min_operands = 2,
    .max_operands = INT_MAX,
    .run = run_send,
};
