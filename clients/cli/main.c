/* The entry point of `slotdb`: checks the global options, runs the command and sets the exit status. */
#include "clients/cli/arguments.h"
#include "clients/cli/print/print.h"
#include "protocol/wire.h"

#include <errno.h>
#include <string.h>

enum { EXIT_MISUSE = 2 };

static bool run(Cli *cli) {
    if (cli_option(cli, "version")) return puts("slotdb " SLOTDB_VERSION) >= 0;
    if (cli_option(cli, "help")) {
        print_help(cli->command);
        return true;
    }
    if (!cli->command) cli->command = command_named("shell");
    const Command *command = cli->command;
    if (cli->operand_count < command->min_operands)
        return cli_misuse(cli, "something is missing: slotdb %s %s", command->name, command->usage);
    if (cli->operand_count > command->max_operands)
        return cli_misuse(cli, "did not expect '%s'; put what has spaces in it between quotes",
                          cli->operands[command->max_operands]);

    cli->json = cli_option(cli, "json");
    cli->data = cli_option(cli, "data");
    cli->address = cli_option(cli, "connect");
    if (cli->data && cli->address) return cli_misuse(cli, "give --connect or --data, not both");
    if ((cli->data && !*cli->data) || (cli->address && !*cli->address))
        return cli_misuse(cli, "--%s is empty", cli->data ? "data" : "connect");
    if (!cli->data && !command->has_own_database && cli_option(cli, "budget-ms"))
        return cli_misuse(cli, "--budget-ms goes with --data; a running server has its own, which "
                               "--read-budget-ms raises for reads");
    if (!cli->data && !command->has_own_database && cli_option(cli, "test-clock"))
        return cli_misuse(cli, "--test-clock goes with --data, or with slotdb-server");
    if (!cli_number_option(cli, "budget-ms", 0, INT64_MAX, &(int64_t){0}) ||
        (cli->data && !cli_refuse_options(cli, "is for a running server, not for --data",
                                          (const char *const[]){"tls-ca", "stale", "token-file", NULL})))
        return false;
    if (!cli_read_moment_options(cli)) return false;
    cli->may_make_database =
        command->makes_database && !cli_option(cli, "as-of") && !cli_option(cli, "dry-run");
    if (!cli->address) cli->address = getenv("SLOTDB_ADDRESS");
    if (!cli->address || !*cli->address) cli->address = WIRE_DEFAULT_ADDRESS;
    /* A user who gives --tls-ca believes that the connection is encrypted. */
    if (cli_option(cli, "tls-ca") && !strstr(cli->address, "tls:"))
        return cli_misuse(cli, "--tls-ca needs an address that begins with tls:, and %s does not",
                          cli->address);
    return command->run(cli);
}

static bool flush_results(void) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return true;
    return errno != EPIPE && cli_fail("cannot write the results: %s", strerror(errno));
}

int main(int count, char **words) {
    Cli cli = {0};
    bool succeeded = arguments_parse(&cli, count, words) && run(&cli) && !cli.has_cut_results;
    progress_clear();
    succeeded &= flush_results();
    succeeded &= cli_disconnect(&cli, !succeeded);
    free(cli.given);
    free(cli.operands);
    return succeeded ? EXIT_SUCCESS : cli.misused ? EXIT_MISUSE : EXIT_FAILURE;
}
