#include "clients/cli/tools/scratch.h"

#include "clients/cli/private_server.h"

#include <errno.h>
#include <ftw.h>
#include <string.h>

bool scratch_open(Scratch *scratch, const Cli *owner, bool has_test_clock) {
    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary) temporary = "/tmp";
    *scratch = (Scratch){.cli = {.command = owner->command, .json = owner->json, .skips_review_note = true}};
    AUTO_TEXT char *pattern = format_new("%s/slotdb-scratch-XXXXXX", temporary);
    if (!mkdtemp(pattern)) return cli_fail("cannot make a directory in %s: %s", temporary, strerror(errno));
    Cli *cli = &scratch->cli;
    scratch->directory = format_new("%s", pattern);
    cli->data = scratch->data = format_new("%s/data", pattern);
    cli->private_server = private_server_start(cli->data, cli_option(owner, "budget-ms"), has_test_clock);
    if (!cli->private_server) return false;
    cli->address = private_server_address(cli->private_server);
    return cli_connect(cli);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return remove(path);
}

bool scratch_close(Scratch *scratch) {
    enum { OPEN_DIRECTORIES = 4 };
    bool is_closed = cli_disconnect(&scratch->cli, false);
    if (scratch->directory &&
        nftw(scratch->directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS) != 0)
        is_closed = cli_fail("cannot remove %s: %s", scratch->directory, strerror(errno));
    free(scratch->directory);
    free(scratch->data);
    return is_closed;
}
