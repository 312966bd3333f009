/* `backup` and `restore`, `dump` and `load`. */
#include "clients/cli/archive/archive.h"
#include "clients/cli/whole.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool sync_directory_of(const char *path) {
    AUTO_TEXT char *copy = format_new("%s", path);
    int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = directory >= 0 && fsync(directory) == 0;
    if (directory >= 0) close(directory);
    return is_synced;
}

bool is_database_file(const char *name) {
    return fnmatch(
               "@(data.mdb|lock.mdb|@(log|history)-+([0-9])|reserve|synced|@(data|log|history|compact).new)",
               name, FNM_EXTMATCH) == 0;
}

bool may_write_to(const char *path) {
    AUTO_TEXT char *copy = format_new("%s", path);
    AUTO_TEXT char *table = format_new("%s/data.mdb", dirname(copy));
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    return !is_database_file(name) || access(table, F_OK) != 0 ||
           cli_fail("%s is, or would pass for, a file of the database there; choose another name", path);
}

/* The file is renamed into place only once it is complete and synced, so a failure never destroys an older
 * backup. */
static bool write_file(Cli *cli, ReplyStream *stream, const char *path) {
    AUTO_TEXT char *draft = format_new("%s.XXXXXX", path);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0) return cli_fail("cannot make %s: %s", path, strerror(errno));
    FILE *out = allocated(fdopen(descriptor, "w"));
    bool is_written = stream_copy(cli, stream, out);
    if (is_written && (fsync(descriptor) != 0 || rename(draft, path) != 0 || !sync_directory_of(path)))
        is_written = cli_fail("cannot write %s: %s", path, strerror(errno));
    fclose(out);
    if (!is_written) unlink(draft);
    return is_written;
}

static bool back_up_to_file(Cli *cli, const char *path) {
    SlotdbValue options = SLOTDB_MAP(FIELD("asOf", cli->as_of));
    ReplyStream stream = {.request = "backup",
                          .params = slotdb_list(&options, !slotdb_is_nil(&cli->as_of)),
                          .label = "backing up"};
    if (strcmp(path, "-") == 0 && cli->json)
        return cli_misuse(cli, "a backup is not JSON; name a file, or leave out --json");
    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO) ? cli_misuse(cli, "a backup is not text; send it to a file or a pipe")
                                     : stream_copy(cli, &stream, stdout);
    struct stat file;
    if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return cli_fail("%s is not a plain file; name one, or - for standard output", path);
    if (!may_write_to(path) || !cli_connect(cli) || !write_file(cli, &stream, path)) return false;
    if (cli->json)
        printf("{\"commit\":%" PRId64 ",\"bytes\":%" PRId64 "}\n", stream.commit, stream.bytes);
    else
        printf("Backed up commit %" PRId64 ": %s.\n", stream.commit, format_bytes((double)stream.bytes).text);
    return true;
}

static bool run_backup(Cli *cli) {
    const char *path = cli->operands[0];
    bool follows = cli_option(cli, "follow"), lists = cli_option(cli, "list"),
         verifies = cli_option(cli, "verify");
    if (follows + lists + verifies > 1)
        return cli_misuse(cli, "give only one of --follow, --list and --verify");
    if (!follows &&
        !cli_refuse_options(cli, "goes with --follow", (const char *const[]){"keep", "base-every", NULL}))
        return false;
    if (!follows && !lists && !verifies) return back_up_to_file(cli, path);
    return cli_refuse_options(cli, "is for a backup file; an archive has each moment",
                              (const char *const[]){"as-of", NULL}) &&
           (follows ? archive_follow(cli, path) : archive_list(cli, path, verifies));
}

static bool run_rebuild(Cli *cli) {
    if (!run_offline(cli, cli->command->name, cli->operands[0], NULL)) return false;
    puts(cli->json ? "{\"ready\":true}" : "The database is ready.");
    return true;
}

static bool run_restore(Cli *cli) {
    const char *path = cli->operands[0];
    struct stat file;
    if (strcmp(path, "-") != 0 && stat(path, &file) != 0)
        return cli_fail("cannot open %s: %s", path, strerror(errno));
    if (strcmp(path, "-") != 0 && S_ISDIR(file.st_mode)) return archive_restore(cli, path);
    return cli_refuse_options(cli, "is for the archive of `backup --follow`; a backup file has one moment",
                              (const char *const[]){"until", "base", NULL}) &&
           run_rebuild(cli);
}

static bool run_dump(Cli *cli) {
    if (cli_option(cli, "salvage") &&
        !cli_refuse_options(cli, "does not go with --salvage", (const char *const[]){"as-of", NULL}))
        return false;
    /* No server is needed, as the damage may keep one from starting. */
    if (cli->data && cli_option(cli, "salvage"))
        return run_offline(cli, cli_option(cli, "users") ? "salvage-users" : "salvage", NULL, stdout);
    SlotdbValue options =
        SLOTDB_MAP(FIELD("users", slotdb_bool(cli_option(cli, "users"))),
                   FIELD("salvage", slotdb_bool(cli_option(cli, "salvage"))), FIELD("asOf", cli->as_of));
    options.via.map.size -= slotdb_is_nil(&cli->as_of);
    ReplyStream stream = {.request = "dump",
                          .params = slotdb_list(&options, 1),
                          .label = isatty(STDOUT_FILENO) ? NULL : "dumping"};
    if (!stream_copy(cli, &stream, stdout)) return false;
    if (cli_option(cli, "salvage")) cli_note("The dump's last line lists the losses.");
    return true;
}

const Command command_backup = {
    .name = "backup",
    .usage = "FILE | --follow ARCHIVE | --list ARCHIVE | --verify ARCHIVE",
    .summary = "Copy the database into a checksummed file, or keep an archive of each commit",
    .description =
        "The server goes on serving. FILE is replaced only once the new backup is whole and on the "
        "disk; - is standard output. A backup holds the users and the hashes of their passwords.\n\n"
        "With --follow, keeps the directory ARCHIVE within about a second of the server, until Ctrl-C. It "
        "goes on "
        "where it was after either side restarts, and `restore` gives any moment out of it.",
    .example = "slotdb backup shop.backup\nslotdb backup - | zstd > shop.backup.zst\n"
               "slotdb backup --follow shop.archive --keep 30d\nslotdb backup --verify shop.archive",
    .options =
        (const CliOption[]){{"follow", NULL, "save a base, and then each commit"},
                            {"keep", "AGE", "with --follow, delete what only moments older than this need"},
                            {"base-every", "AGE", "with --follow, take a new base this often; 1d by default"},
                            {"list", NULL, "show an archive's moments and pieces"},
                            {"verify", NULL, "the same, and read each piece for damage"},
                            {0}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_backup,
};

const Command command_restore = {
    .name = "restore",
    .usage = "FILE|ARCHIVE --data DIR",
    .summary = "Make a database from a backup, or from any moment of an archive",
    .description =
        "DIR must be new or empty. A file that was cut or altered is refused, and DIR stays as it "
        "was. - is standard input.\n\n"
        "Of an archive, which `backup --follow` may still be writing, it gives the newest moment or that of "
        "--until.",
    .example = "slotdb --data shop restore shop.backup\nslotdb --data shop restore shop.archive --until 10m",
    .options =
        (const CliOption[]){{"until", "WHEN", "a commit, a time in RFC 3339, or how long ago, such as 2h"},
                            {"base", "NAME", "start from this base of the archive"},
                            {0}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_restore,
};

const Command command_dump = {
    .name = "dump",
    .summary = "Write the whole database to standard output as JSON Lines",
    .description = "A dump is of one commit, and keeps ids, cycles, methods, classes and tasks. Any program "
                   "that reads JSON can read it.",
    .example = "slotdb dump > shop.jsonl",
    .options = (const CliOption[]){{"users", NULL, "include the users and the hashes of their passwords"},
                                   {"salvage", NULL, "go on past damage, and save all that can be read"},
                                   {0}},
    .run = run_dump,
};

const Command command_load = {
    .name = "load",
    .usage = "FILE --data DIR",
    .summary = "Make a database from a dump",
    .description =
        "DIR must be new or empty, and stays so if anything in the dump is wrong. - is standard input.",
    .example = "slotdb --data copy load shop.jsonl",
    .min_operands = 1,
    .max_operands = 1,
    .run = run_rebuild,
};
