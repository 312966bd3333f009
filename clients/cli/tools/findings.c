#include "clients/cli/tools/findings.h"

#include "clients/cli/print/print.h"

SlotdbStatus findings_request(Cli *cli, Scripts scripts, SlotdbValue **answer) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbValue *files = zone_array(zone, scripts.count, sizeof *files);
    for (size_t i = 0; i < scripts.count; i++) {
        SlotdbValue *pair = zone_array(zone, 2, sizeof *pair);
        pair[0] = slotdb_text(scripts.items[i].label);
        pair[1] = slotdb_text_sized(scripts.items[i].text, scripts.items[i].size);
        files[i] = slotdb_list(pair, 2);
    }
    SlotdbValue op = SLOTDB_LIST(slotdb_text("eval"), slotdb_text("Core Compiler lint(files)"),
                                 SLOTDB_MAP(FIELD("files", slotdb_list(files, scripts.count))));
    return cli_try(cli, "txn",
                   SLOTDB_LIST(slotdb_list(&op, 1), SLOTDB_MAP(FIELD("readonly", slotdb_bool(true)))),
                   answer);
}

void finding_print(FILE *out, const SlotdbValue *finding, const char *prefix) {
    AUTO_TEXT char *file = cell_new(slotdb_field(finding, "file"), NULL);
    AUTO_TEXT char *message = cell_new(slotdb_field(finding, "message"), NULL);
    AUTO_TEXT char *rule = cell_new(slotdb_field(finding, "rule"), NULL);
    fprintf(out, "%s:%.0f:%.0f: %s%s [%s]\n", file, number_field(finding, "line"),
            number_field(finding, "column"), prefix, message, rule);
}

void warn_of_findings(Cli *cli, Script *script) {
    AUTO_RESULT SlotdbValue *answer = NULL;
    if (findings_request(cli, (Scripts){script, 1}, &answer)) {
        if (!cli->json) cli_note("%s was not linted: %s", script->label, slotdb_message(cli->db));
        return;
    }
    const SlotdbValue *rows = slotdb_item(answer, 0);
    fflush(stdout);
    if (cli->json && slotdb_count(rows) > 0) {
        SlotdbValue wrapped = SLOTDB_MAP(FIELD("findings", *rows));
        write_json(stderr, &wrapped);
        fputc('\n', stderr);
    }
    for (uint32_t i = 0; !cli->json && i < slotdb_count(rows); i++)
        finding_print(stderr, slotdb_item(rows, i), "warning: ");
}
