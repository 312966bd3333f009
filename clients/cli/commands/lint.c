/* `slotdb lint`: lists the code that changed rules affect. */
#include "clients/cli/print/print.h"

static void print_field(const SlotdbValue *row, const char *name) {
    const char *text = "";
    size_t size = 0;
    slotdb_read_text(slotdb_field(row, name), &text, &size);
    print_text(stdout, text, size, TEXT_ONE_LINE);
}

static void print_finding(const SlotdbValue *row) {
    if (!slotdb_is_nil(slotdb_field(row, "file"))) {
        print_field(row, "file");
        printf(":%.0f:%.0f: ", number_field(row, "line"), number_field(row, "column"));
    }
    print_field(row, "name");
    fputs(": ", stdout);
    print_field(row, "message");
    putchar('\n');
}

static bool run_lint(Cli *cli) {
    AUTO_RESULT SlotdbValue *answer = NULL;
    cli->skips_review_note = true;
    if (!cli_call(cli, "lint", slotdb_nil(), &answer)) return false;
    const SlotdbValue *rows = slotdb_field(answer, "rows");
    double total = number_field(answer, "total");
    if (cli->json) print_json(answer);
    for (uint32_t i = 0; !cli->json && i < slotdb_count(rows); i++) print_finding(slotdb_item(rows, i));
    fflush(stdout);
    if (total > slotdb_count(rows)) cli_note("… and %s more.", format_count(total - slotdb_count(rows)).text);
    if (cli_option(cli, "accept")) {
        SlotdbValue options = SLOTDB_MAP(FIELD("accept", slotdb_bool(true)));
        if (!cli_call(cli, "lint", slotdb_list(&options, 1), NULL)) return false;
        if (!cli->json) cli_note("Accepted %s finding%s.", format_count(total).text, total == 1 ? "" : "s");
        return true;
    }
    if (total > 0 && !cli->json)
        cli_fail("%s finding%s; correct the source and run it again, or keep the code as it is with --accept",
                 format_count(total).text, total == 1 ? "" : "s");
    return total == 0;
}

const Command command_lint = {
    .name = "lint",
    .summary = "List the stored code and classes that an upgrade's changed rules touch",
    .description =
        "Prints each finding as `file:line:column: Name: message`, and then exits with 1. It looks "
        "only at what an older version stored, and runs none of it.",
    .example = "slotdb lint\nslotdb --data shop lint --accept",
    .options =
        (const CliOption[]){{"accept", NULL, "list the findings one last time, and end the review"}, {0}},
    .run = run_lint,
};
