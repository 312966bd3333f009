/* `slotdb revert`. */
#include "clients/cli/print/changes.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DEFAULT_LIMIT = 20, MOST_LISTED = 1000 };

static int newest_first(const void *left, const void *right) {
    int64_t one = *(const int64_t *)left, other = *(const int64_t *)right;
    return (one < other) - (one > other);
}

static void print_report(const SlotdbValue *report, int64_t commit, bool is_dry, uint32_t most) {
    const SlotdbValue *counts = slotdb_field(report, "counts");
    double changes = number_field(counts, "changes");
    print_report_rows("change", slotdb_field(report, "changes"), changes, most);
    print_report_rows("skipped", slotdb_field(report, "conflicts"), number_field(counts, "conflicts"), most);
    print_report_rows("kept", slotdb_field(report, "kept"), number_field(counts, "kept"), most);
    ShortText count = format_count(changes);
    const char *plural = changes == 1 ? "" : "s";
    if (changes == 0)
        printf("Nothing of commit %" PRId64 " can be undone.\n", commit);
    else if (is_dry)
        printf("Reverting commit %" PRId64 " would make %s change%s. Nothing was stored.\n", commit,
               count.text, plural);
    else
        printf("Reverted commit %" PRId64 " with %s change%s, as commit %.0f.\n", commit, count.text, plural,
               number_field(report, "commit"));
}

static bool revert_one(Cli *cli, int64_t commit, uint32_t most) {
    bool is_dry = cli_option(cli, "dry-run");
    SlotdbValue options = SLOTDB_MAP(FIELD("dryRun", slotdb_bool(is_dry)),
                                     FIELD("skipConflicts", slotdb_bool(cli_option(cli, "skip-conflicts"))));
    AUTO_RESULT SlotdbValue *report = NULL;
    if (cli_try(cli, "revert", SLOTDB_LIST(slotdb_int(commit), options), &report) == SLOTDB_OK) {
        if (cli->json)
            print_json(report);
        else
            print_report(report, commit, is_dry, most);
        return true;
    }
    const SlotdbValue *conflicts = slotdb_field(slotdb_error(cli->db), "conflicts");
    if (conflicts && cli->json) print_json(slotdb_error(cli->db));
    if (conflicts && !cli->json) print_report_rows("conflict", conflicts, slotdb_count(conflicts), most);
    cli_report(cli);
    if (conflicts) cli_note("nothing of that commit was reverted; --skip-conflicts reverts the rest of it");
    return false;
}

static bool run_revert(Cli *cli) {
    int64_t most = DEFAULT_LIMIT;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    int64_t *commits = zone_array(zone, (size_t)cli->operand_count, sizeof *commits);
    for (int i = 0; i < cli->operand_count; i++)
        if (!read_integer(cli->operands[i], &commits[i]) || commits[i] <= 0)
            return cli_misuse(cli, "name a commit by its number, as `slotdb log` shows it, not '%s'",
                              cli->operands[i]);
    qsort(commits, (size_t)cli->operand_count, sizeof *commits, newest_first);
    if (!cli_number_option(cli, "limit", 0, MOST_LISTED, &most) || !cli_connect(cli)) return false;
    for (int i = 0; i < cli->operand_count; i++) {
        if ((i > 0 && commits[i] == commits[i - 1]) || revert_one(cli, commits[i], (uint32_t)most)) continue;
        if (i > 0 && !cli_option(cli, "dry-run"))
            cli_note("the commits above %" PRId64 " stay reverted; to go on, name only the others",
                     commits[i]);
        return false;
    }
    return true;
}

const Command command_revert = {
    .name = "revert",
    .usage = "COMMIT...",
    .summary = "Undo a commit, and keep all later work",
    .description =
        "The revert is a new commit, which can be reverted in turn. It is refused if something that the "
        "commit wrote has been changed since.\n\n"
        "Several commits are reverted one by one, the newest first, up to the first that is refused. "
        "A dry run tries each of them alone against the present.",
    .example = "slotdb revert 4711 --dry-run\nslotdb revert 4711",
    .options = (const CliOption[]){{"dry-run", NULL, "show what would change, and store nothing"},
                                   {"skip-conflicts", NULL,
                                    "leave what has been changed since, and revert the rest"},
                                   {"limit", "N", "list at most this many changes (20; up to 1000)"},
                                   {0}},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_revert,
};
