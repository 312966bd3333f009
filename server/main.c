#include "server/memory.h"
#include "server/offline.h"
#include "server/server.h"

#include <sodium.h>
#include <sys/stat.h>

enum { EXIT_USAGE = 2 };

/* Each message about damage advises a backup. */
static bool salvage_could_help(const Options *options, const Error *error) {
    bool opens = !options->offline || strcmp(options->offline, "check") == 0 ||
                 strcmp(options->offline, "compact") == 0;
    return opens && error->status == ERR_STORAGE && strstr(error->message, "a backup") &&
           !strstr(error->message, "salvage");
}

int main(int count, char **arguments) {
    Options options;
    Error error;
    if (options_parse(&options, count, arguments, &error) ||
        (!options.help && !options.version && memory_fit(&options, &error))) {
        (void)fprintf(stderr, "slotdb-server: %s\n", error.message);
        return EXIT_USAGE;
    }
    if (options.help)
        options_print_help(stdout);
    else if (options.version)
        (void)puts("slotdb-server " SLOTDB_VERSION);
    if (options.help || options.version) return EXIT_SUCCESS;

    /* A closed socket and a file size limit are errors to report, not reasons to die. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    umask(S_IRWXG | S_IRWXO);
    if (sodium_init() < 0)
        error_set(&error, ERR_LIMIT, "cannot start libsodium");
    else if (!(options.offline ? offline_run : server_serve)(&options, &error))
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "slotdb-server: %s\n", error.message);
    if (salvage_could_help(&options, &error))
        (void)fprintf(stderr,
                      "With no backup, `slotdb --data %s dump --salvage --users` saves what can be read.\n",
                      options.data);
    return EXIT_FAILURE;
}
