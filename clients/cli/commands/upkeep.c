/* `check`, `gc`, `forget`, `compact`, `census` and `why`. */
#include "clients/cli/when.h"
#include "clients/cli/whole.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Prints one object of a path, such as `Account @1043`. */
static void print_hop(const SlotdbValue *hop) {
    AUTO_TEXT char *type = cell_new(slotdb_field(hop, "type"), NULL);
    printf("%s @%.0f", type, number_field(hop, "id"));
}

static void print_problem(const SlotdbValue *problem) {
    if (!slotdb_is_nil(slotdb_field(problem, "object")))
        printf("Object @%.0f: ", number_field(problem, "object"));
    const char *text = "";
    size_t size = 0;
    slotdb_read_text(slotdb_field(problem, "problem"), &text, &size);
    print_text(stdout, text, size, TEXT_ONE_LINE);
    putchar('\n');
    const SlotdbValue *referrers = slotdb_field(problem, "referrers");
    for (uint32_t i = 0; i < slotdb_count(referrers); i++) {
        const SlotdbValue *step = slotdb_field(slotdb_item(referrers, i), "step");
        fputs("  referred to by ", stdout);
        print_hop(slotdb_item(referrers, i));
        if (!slotdb_is_nil(step)) {
            fputs(" at ", stdout);
            write_literal(stdout, step, NULL);
        }
        putchar('\n');
    }
}

/* The findings are a msgpack map for each problem, and then one of totals. */
static bool show_findings(Cli *cli, const char *findings, size_t size) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    ARRAY_OF(SlotdbValue) problems = {0};
    SlotdbValue totals = slotdb_nil();
    for (size_t at = 0; at < size && msgpack_unpack(findings, size, &at, zone, &totals) > 0;) {
        if (!slotdb_field(&totals, "problem")) break;
        must_append(&problems, totals);
    }
    double count = number_field(&totals, "problems"), objects = number_field(&totals, "objects");
    SlotdbValue report = SLOTDB_MAP(FIELD("commit", slotdb_int((int64_t)number_field(&totals, "commit"))),
                                    FIELD("objects", slotdb_int((int64_t)objects)),
                                    FIELD("problem_count", slotdb_int((int64_t)count)),
                                    FIELD("problems", slotdb_list(problems.items, (uint32_t)problems.count)));
    if (cli->json) print_json(&report);
    for (uint32_t i = 0; !cli->json && i < problems.count; i++) print_problem(&problems.items[i]);
    array_deinit(&problems);
    fflush(stdout);
    if (!slotdb_field(&totals, "problems")) return cli_fail("the check ended early");
    if (count == 1 && slotdb_field(&totals, "history_damaged"))
        return cli_fail("found 1 problem, in history; the present data is sound");
    if (count > 0)
        return cli_fail("found %s problem%s; restore a backup, drop damaged instances with `dropDamaged`, or "
                        "save the rest with `slotdb dump --salvage`; in a cluster, first let the node mend "
                        "itself from a sound one, and check again",
                        format_count(count).text, count == 1 ? "" : "s");
    if (!cli->json)
        printf("No problems in %s object%s.\n", format_count(objects).text, objects == 1 ? "" : "s");
    return true;
}

static bool run_check(Cli *cli) {
    FILE *findings = tmpfile();
    if (!findings) return cli_fail("cannot make a temporary file: %s", strerror(errno));
    bool is_done =
        cli->data ? run_offline(cli, "check", NULL, findings)
                  : stream_copy(cli, &(ReplyStream){.request = "verify", .params = slotdb_nil()}, findings);
    fseek(findings, 0, SEEK_END);
    long size = ftell(findings);
    AUTO_TEXT char *bytes = allocated(malloc(size > 0 ? (size_t)size : 1));
    rewind(findings);
    size_t got = size > 0 ? fread(bytes, 1, (size_t)size, findings) : 0;
    fclose(findings);
    return is_done && show_findings(cli, bytes, got);
}

static bool run_gc(Cli *cli) {
    int64_t grace = -1;
    if (!cli_number_option(cli, "grace", 0, UINT32_MAX, &grace)) return false;
    SlotdbValue options = SLOTDB_MAP(FIELD("grace", grace < 0 ? slotdb_nil() : slotdb_int(grace)));
    AUTO_RESULT SlotdbValue *answer = NULL;
    if (!cli_call(cli, "gc", slotdb_list(&options, 1), &answer)) return false;
    double freed = number_field(answer, "freed");
    if (cli->json)
        print_json(answer);
    else
        printf("Freed %s object%s.\n", format_count(freed).text, freed == 1 ? "" : "s");
    if (cli->data && grace < 0)
        cli_note("Opening a database renews every grace. If no client holds a reference, add --grace 0.");
    return true;
}

static bool run_forget(Cli *cli) {
    const char *before = cli_option(cli, "before");
    if (!before) return cli_misuse(cli, "say what to forget with --before WHEN");
    SlotdbRoom room;
    SlotdbValue when;
    AUTO_RESULT SlotdbValue *answer = NULL;
    if (!cli_when(cli, "before", before, &room, &when) ||
        !cli_call(cli, "forget", slotdb_list(&when, 1), &answer))
        return false;
    if (cli->json)
        print_json(answer);
    else
        printf("History now begins at commit %.0f.\n", number_field(answer, "oldest"));
    return true;
}

static int64_t size_of_files(const char *path) {
    DIR *directory = path ? opendir(path) : NULL;
    if (!directory) return 0;
    int64_t bytes = 0;
    struct stat file;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
        if (fstatat(dirfd(directory), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode))
            bytes += file.st_size;
    closedir(directory);
    return bytes;
}

static bool run_compact(Cli *cli) {
    int64_t before = size_of_files(cli->data);
    if (!run_offline(cli, "compact", NULL, NULL)) return false;
    int64_t after = size_of_files(cli->data);
    SlotdbValue sizes =
        SLOTDB_MAP(FIELD("bytes_before", slotdb_int(before)), FIELD("bytes", slotdb_int(after)));
    if (cli->json)
        print_json(&sizes);
    else
        printf("Compacted from %s to %s.\n", format_bytes((double)before).text,
               format_bytes((double)after).text);
    return true;
}

static bool run_census(Cli *cli) {
    AUTO_RESULT SlotdbValue *rows = NULL;
    if (!cli_call(cli, "census", slotdb_nil(), &rows)) return false;
    if (cli->json) {
        print_json(rows);
        return true;
    }
    static const char *const columns[] = {"type", "stored", "stored_bytes", "resident", "resident_bytes"};
    Table *table = table_new(LENGTH_OF(columns));
    for (size_t column = 0; column < LENGTH_OF(columns); column++) table_add_text(table, columns[column]);
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        table_add(table, slotdb_field(slotdb_item(rows, i), "type"), NULL);
        for (size_t column = 1; column < LENGTH_OF(columns); column++) {
            double figure = number_field(slotdb_item(rows, i), columns[column]);
            table_add_number(table, (column % 2 ? format_count(figure) : format_bytes(figure)).text);
        }
    }
    table_print_and_free(table);
    return true;
}

static bool run_why(Cli *cli) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    AUTO_RESULT SlotdbValue *answer = NULL;
    SlotdbValue target;
    if (!cli_target(cli, cli->operands[0], zone, &target) ||
        !cli_call(cli, "why", slotdb_list(&target, 1), &answer))
        return false;
    const SlotdbValue *root = slotdb_field(answer, "root"), *path = slotdb_field(answer, "path");
    if (cli->json) {
        print_json(answer);
        return true;
    }
    AUTO_TEXT char *root_name = cell_new(root, NULL);
    puts(slotdb_is_nil(root) ? "No root leads to it, so it will be freed after its grace." : root_name);
    for (uint32_t i = 0; i < slotdb_count(path); i++) {
        const SlotdbValue *step = slotdb_field(slotdb_item(path, i), "step");
        AUTO_TEXT char *name = slotdb_is_nil(step) ? format_new("(inside)") : cell_new(step, NULL);
        printf("  %s -> ", name);
        print_hop(slotdb_item(path, i));
        putchar('\n');
    }
    return true;
}

const Command command_check = {
    .name = "check",
    .summary = "Verify every checksum, reference and index",
    .description =
        "Names each damaged object and who refers to it, and then exits with 1. It changes nothing. "
        "It verifies history's files too. With --data it also reads the log that is kept for the change "
        "feed.",
    .example = "slotdb check\nslotdb --data shop check --json",
    .run = run_check,
};

const Command command_gc = {
    .name = "gc",
    .summary = "Free the unreachable objects that are past their grace",
    .description = "The server also does this by itself, in the background.",
    .example = "slotdb gc\nslotdb --data shop gc --grace 0",
    .options =
        (const CliOption[]){{"grace", "SECONDS", "a shorter grace than the server's, for this once"}, {0}},
    .run = run_gc,
};

const Command command_forget = {
    .name = "forget",
    .usage = "--before WHEN",
    .summary = "Remove the history before a commit or a time, for good",
    .description =
        "That moment itself can still be read. The values that were gone by then leave history's "
        "files and the log's. They may stay in free pages of data.mdb until `slotdb compact`, and in "
        "backups. In a cluster it reaches every node.",
    .example = "slotdb forget --before 3d\nslotdb --data shop forget --before now",
    .options =
        (const CliOption[]){{"before", "WHEN", "a commit, a time in RFC 3339, now, or 10m, 2h, 3d ago"}, {0}},
    .run = run_forget,
};

const Command command_compact = {
    .name = "compact",
    .usage = "--data DIR",
    .summary = "Give a stopped database's free space back to the file system",
    .description = "It needs room for a second copy of what is in use. History is kept.",
    .example = "slotdb --data shop compact",
    .run = run_compact,
};

const Command command_census = {
    .name = "census",
    .summary = "Count the objects and their bytes by type, stored and in memory",
    .example = "slotdb census",
    .run = run_census,
};

const Command command_why = {
    .name = "why",
    .usage = "PATH",
    .summary = "Show the path from a root that keeps an object alive",
    .example = "slotdb why @1043\nslotdb why accounts/a:17",
    .min_operands = 1,
    .max_operands = 1,
    .run = run_why,
};
