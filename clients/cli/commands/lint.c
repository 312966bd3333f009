/* `slotdb lint`: lists the likely mistakes in files or, with none, the stored code that changed rules affect.
 */
#include "clients/cli/print/print.h"
#include "clients/cli/tools/findings.h"
#include "clients/cli/tools/scratch.h"

enum { PROBE_TIMEOUT_MS = 5000 };

/* ---- Files ---- */

/* A database that the user named must be there. The default one is used only if it is. */
static bool has_database(Cli *cli) {
    if (cli_option(cli, "files-only")) return false;
    if (cli->data || cli_option(cli, "connect")) return true;
    Slotdb *probe = allocated(slotdb_new(cli->address));
    slotdb_set_timeout(probe, PROBE_TIMEOUT_MS);
    bool is_absent = slotdb_connect(probe) == SLOTDB_CONNECTION;
    slotdb_free(probe);
    const char *chosen = getenv("SLOTDB_ADDRESS");
    if (is_absent && chosen && *chosen && !cli->json)
        cli_note("No server answers at %s, so only the files count.", cli->address);
    return !is_absent;
}

static bool list_findings(Cli *cli, Scripts scripts) {
    AUTO_RESULT SlotdbValue *answer = NULL;
    if (!cli_connect(cli)) return false;
    SlotdbStatus status = findings_request(cli, scripts, &answer);
    if (status) {
        cli_report(cli);
        if (status == SLOTDB_DENIED) cli_note("To lint without the database, give --files-only.");
        return false;
    }
    const SlotdbValue *rows = slotdb_item(answer, 0);
    uint32_t total = slotdb_count(rows);
    SlotdbValue whole = SLOTDB_MAP(FIELD("rows", *rows), FIELD("total", slotdb_int(total)));
    if (cli->json) print_json(&whole);
    for (uint32_t i = 0; !cli->json && i < total; i++) finding_print(stdout, slotdb_item(rows, i), "");
    if (total > 0 && !cli->json)
        cli_fail("%s finding%s; to keep a line as it is, end it with `// lint: ignore`",
                 format_count(total).text, total == 1 ? "" : "s");
    return total == 0;
}

static bool lint_files(Cli *cli) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    Scripts scripts;
    if (!cli_refuse_options(cli, "ends the review after an upgrade, and takes no files",
                            (const char *const[]){"accept", NULL}) ||
        !scripts_read(cli, zone, &scripts))
        return false;
    if (has_database(cli)) return list_findings(cli, scripts);
    Scratch scratch;
    bool is_clean = scratch_open(&scratch, cli, false) && list_findings(&scratch.cli, scripts);
    return scratch_close(&scratch) && is_clean;
}

/* ---- The review after an upgrade ---- */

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
    if (cli->operand_count > 0) return lint_files(cli);
    if (cli_option(cli, "files-only")) return cli_misuse(cli, "--files-only needs files");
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
    .usage = "[FILE...]",
    .summary = "List the likely mistakes in Io files, or what an upgrade changes in stored code",
    .description =
        "Prints each finding as `file:line:column: message`, and then exits with 1. It runs none of the "
        "code. What exists is taken from the files and, if a server answers, from its database.\n\n"
        "With no FILE, it lists the code and classes that an older version stored and a changed rule "
        "touches.",
    .example = "slotdb lint shop.io shop_test.io\nslotdb lint\nslotdb --data shop lint --accept",
    .options =
        (const CliOption[]){{"files-only", NULL, "take nothing from a database"},
                            {"accept", NULL, "list an upgrade's findings one last time, and end the review"},
                            {0}},
    .max_operands = ANY_NUMBER,
    .run = run_lint,
};
