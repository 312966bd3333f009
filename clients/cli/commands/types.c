/* `slotdb types`: prints declarations of the classes, for a client's type checker. */
#include "clients/cli/scripts.h"
#include "clients/cli/tools/schema.h"
#include "clients/cli/tools/scratch.h"

static bool print_declarations(Cli *cli, const Language *language, msgpack_zone *zone) {
    Schema schema;
    if (!schema_read(cli, language, zone, &schema)) return false;
    language->write(&schema);
    return true;
}

static bool load(Cli *cli, Scripts scripts) {
    /* What the files print must not end up among the declarations. */
    slotdb_listen(cli->db, NULL, NULL);
    for (const Script *script = scripts.items; script < scripts.items + scripts.count; script++)
        if (cli_try(cli, "exec",
                    SLOTDB_LIST(slotdb_text_sized(script->text, script->size), slotdb_text(script->label)),
                    NULL))
            return report_failure(cli, scripts.items, scripts.count);
    return true;
}

static bool run_types(Cli *cli) {
    bool is_python = cli_option(cli, "python"), is_typescript = cli_option(cli, "typescript");
    if (is_python == is_typescript) return cli_misuse(cli, "give either --python or --typescript");
    if (!cli_refuse_options(cli, "does not go with declarations", (const char *const[]){"json", NULL}))
        return false;
    const Language *language = is_python ? &python_language : &typescript_language;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    if (cli->operand_count == 0) return print_declarations(cli, language, zone);
    Scripts scripts;
    if (!scripts_read(cli, zone, &scripts)) return false;
    Scratch scratch;
    bool is_printed = scratch_open(&scratch, cli, false) && load(&scratch.cli, scripts) &&
                      print_declarations(&scratch.cli, language, zone);
    return scratch_close(&scratch) && is_printed;
}

const Command command_types = {
    .name = "types",
    .usage = "--python | --typescript [FILE...]",
    .summary = "Print declarations of the classes, for mypy or tsc",
    .description =
        "It describes the database. Given files, it runs those in a temporary database, and describes "
        "that one.",
    .example = "slotdb types --python > shop_types.py\nslotdb types --typescript shop.io > shop-types.ts",
    .options = (const CliOption[]){{"python", NULL, "write a Python module"},
                                   {"typescript", NULL, "write a TypeScript module"},
                                   {0}},
    .max_operands = ANY_NUMBER,
    .run = run_types,
};
