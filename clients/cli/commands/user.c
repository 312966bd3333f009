/* `slotdb user`: manages logins and their roles. */
#include "clients/cli/print/print.h"

#include <string.h>
#include <unistd.h>

static void release_password(char **password) {
    if (*password) explicit_bzero(*password, strlen(*password));
    release_text(password);
}

#define AUTO_PASSWORD __attribute__((cleanup(release_password)))

/* Reads the first line of the input, without what an editor may have added around it. */
static char *read_password(void) {
    AUTO_PASSWORD char *line = NULL;
    size_t capacity = 0;
    ssize_t size = getline(&line, &capacity, stdin);
    if (size < 0) {
        if (line) line[0] = '\0';
        cli_fail("there is no password on standard input");
        return NULL;
    }
    const char *start = strncmp(line, "\xef\xbb\xbf", 3) == 0 ? line + 3 : line;
    const char *end = start + strcspn(start, "\r\n");
    if (end + strspn(end, "\r\n") == line + size) return format_new("%.*s", (int)(end - start), start);
    cli_fail("the password has a NUL or a carriage return in it; save it as one line of UTF-8");
    return NULL;
}

static char *ask_new_password(void) {
    AUTO_PASSWORD char *first = cli_ask_password("New password: ");
    AUTO_PASSWORD char *second = first ? cli_ask_password("Again: ") : NULL;
    if (!second) return NULL;
    if (strcmp(first, second) == 0) return format_new("%s", first);
    cli_fail("the passwords differ");
    return NULL;
}

static bool list_users(Cli *cli) {
    AUTO_RESULT SlotdbValue *users = NULL;
    if (!cli_call(cli, "user", SLOTDB_LIST(slotdb_text("list")), &users)) return false;
    if (cli->json)
        print_json(users);
    else if (slotdb_count(users) == 0)
        cli_note("There are no users, so the server is open on loopback.");
    else
        print_rows(users, (const char *const[]){"name", "role", NULL});
    return true;
}

static bool set_password(Cli *cli, SlotdbValue action, SlotdbValue name, const char *role) {
    if (!cli_connect(cli)) return false;
    AUTO_PASSWORD char *password = isatty(STDIN_FILENO) ? ask_new_password() : read_password();
    if (!password) return false;
    SlotdbEntry secret = FIELD("password", slotdb_text(password));
    SlotdbValue options = role ? SLOTDB_MAP(secret, FIELD("role", slotdb_text(role))) : SLOTDB_MAP(secret);
    return cli_call(cli, "user", SLOTDB_LIST(action, name, options), NULL);
}

static bool run_user(Cli *cli) {
    const char *action = cli->operands[0], *name = cli->operands[1], *role = cli_option(cli, "role");
    bool adds = strcmp(action, "add") == 0, removes = strcmp(action, "remove") == 0;
    bool lists = strcmp(action, "list") == 0;
    if (!adds && !removes && !lists && strcmp(action, "passwd") != 0)
        return cli_misuse(cli, "the action must be add, list, passwd or remove");
    if (lists == (name != NULL)) return cli_misuse(cli, "user %s takes %s name", action, lists ? "no" : "a");
    if (adds && !role) return cli_misuse(cli, "user add needs --role call, read, write or admin");
    if (!adds && role) return cli_misuse(cli, "only user add takes --role");
    cli->may_make_database = adds;
    if (lists) return list_users(cli);
    bool is_done = removes ? cli_call(cli, "user", SLOTDB_LIST(slotdb_text(action), slotdb_text(name)), NULL)
                           : set_password(cli, slotdb_text(action), slotdb_text(name), role);
    if (is_done && cli->json) print_json(&(SlotdbValue){.type = MSGPACK_OBJECT_NIL});
    return is_done;
}

const Command command_user = {
    .name = "user",
    .usage = "add NAME --role ROLE | list | passwd NAME | remove NAME",
    .summary = "Manage who may log in",
    .description =
        "A new password is asked for at the terminal, or is the first line of standard input. Once there "
        "is a user, every client must log in, so add an admin first. Removing a user ends that user's "
        "connections.\n\n"
        "With --data no login is needed, which is the way back in after losing a password.",
    .example = "slotdb user add ada --role admin\nslotdb --user ada user add shop --role call < password.txt",
    .options = (const CliOption[]){{"role", "ROLE", "call, read, write or admin"}, {0}},
    .min_operands = 1,
    .max_operands = 2,
    .makes_database = true,
    .run = run_user,
};
