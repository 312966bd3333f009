/* What a command of `slotdb` is, and how it reaches its database. print.h has the ways to show things.
 *
 * A command is a `const Command command_NAME` in a file of its own, with a row in commands.c. Its `--help`,
 * its section of the man page and that of docs/reference/cli.md are made from that one description.
 *
 * Whatever returns false here has already told the user why, so a command just passes the failure on. */
#ifndef CLIENTS_CLI_CLI_H
#define CLIENTS_CLI_CLI_H

#include "clients/c/slotdb.h"
#include "core/base/array.h"

#include <signal.h>
#include <stdio.h>

#define CLI_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

/* ---- Commands ---- */

typedef struct {
    const char *name;  /* "class", for --class; NULL after the last */
    const char *value; /* "NAME" if it takes a value, "NAME..." if it may be repeated, else NULL */
    const char *help;  /* a short phrase */
} CliOption;

typedef struct Cli Cli;

enum { ANY_NUMBER = 1 << 30 };

typedef struct {
    const char *name;
    const char *usage;        /* what follows the name: "FILE --class NAME"; may be NULL */
    const char *summary;      /* one line, with no full stop */
    const char *description;  /* plain paragraphs between empty lines, which are wrapped; may be NULL */
    const char *example;      /* whole command lines */
    const CliOption *options; /* may be NULL */
    int min_operands, max_operands;
    bool makes_database;   /* it creates the database if --data names none, except under --dry-run */
    bool has_own_database; /* it works in a temporary one, to which --budget-ms applies */
    bool (*run)(Cli *cli);
} Command;

extern const Command *const commands[]; /* NULL after the last */
extern const CliOption global_options[];

typedef struct {
    const CliOption *option;
    const char *value; /* "" for an option that takes none */
} GivenOption;

struct Cli {
    const Command *command;
    const char **operands; /* after the command's name; NULL after the last */
    int operand_count;
    GivenOption *given; /* in the order typed, the global ones too */
    int given_count;

    bool json;
    const char *data;    /* --data, or NULL */
    const char *address; /* --connect or its default; with --data, the private server's once it runs */

    SlotdbValue as_of; /* --as-of, or nil */
    SlotdbRoom as_of_room;
    int64_t read_budget_ms; /* --read-budget-ms, or 0 */
    bool holds_snapshot;
    int64_t snapshot;

    bool may_make_database, has_made_database;
    bool skips_review_note; /* set before connecting, by a command that shows the findings itself */

    Slotdb *db; /* NULL before cli_connect */
    char *password;
    struct PrivateServer *private_server;
    bool output_is_mid_line; /* a script printed something that no newline ended */
    bool has_cut_results;    /* a value could be shown only in part, so the exit status is 1 */
    bool misused;            /* the exit status is 2 */
};

/* The value given for an option, "" for one that takes none, or NULL if it was not given. */
const char *cli_option(const Cli *cli, const char *name);

/* The same as a value: text, or nil. */
static inline SlotdbValue cli_text_option(const Cli *cli, const char *name) {
    return cli_option(cli, name) ? slotdb_text(cli_option(cli, name)) : slotdb_nil();
}

/* Reads an option that is a whole number in a range. `*number` stays as it is if the option was not given. */
bool cli_number_option(Cli *cli, const char *name, int64_t least, int64_t most, int64_t *number);

/* Reads all of `text` as digits, perhaps after a minus. False if it is anything else, or out of range. */
bool read_integer(const char *text, int64_t *integer);

/* Fails with "--NAME `reason`" if one of these options (NULL after the last) was given. */
bool cli_refuse_options(Cli *cli, const char *reason, const char *const *names);

/* These write a line to standard error, safely for a terminal. The first two return false. */
CLI_PRINTF(1) bool cli_fail(const char *format, ...);
CLI_PRINTF(2) bool cli_misuse(Cli *cli, const char *format, ...); /* points to --help */
CLI_PRINTF(1) void cli_note(const char *format, ...);

/* ---- The database ---- */

/* Connects `cli->db` and logs in, starting a private server first for --data. A second call does nothing. */
bool cli_connect(Cli *cli);

/* Whether --data names a database; if not, says so. */
bool cli_database_exists(const Cli *cli);

/* Another connection to the same database, for the caller to free. NULL on failure. */
Slotdb *cli_open_connection(Cli *cli);

/* Connects if need be, sends a request and reports its failure. Ctrl-C cancels it. `result` may be NULL. */
bool cli_call(Cli *cli, const char *method, SlotdbValue params, SlotdbValue **result);

/* Like cli_call, but needs a connection and does not report a failure. The caller may use `cli_report`. */
SlotdbStatus cli_try(Cli *cli, const char *method, SlotdbValue params, SlotdbValue **result);

/* Reports the last failure of `cli->db`, with its stack. Returns false. */
bool cli_report(Cli *cli);

/* Reads --as-of and --read-budget-ms, which every connection then follows. */
bool cli_read_moment_options(Cli *cli);

/* Makes the requests from now until cli_release_moment read one moment, as the pages of a loop must. */
bool cli_hold_moment(Cli *cli);
void cli_release_moment(Cli *cli);

/* Set by Ctrl-C and SIGTERM once connected, for a command's long loops. */
extern volatile sig_atomic_t cli_interrupted;

/* Turns a PATH as users type it (accounts/a:17, @17, a JSON array) into a target, allocated in `zone`. */
bool cli_target(Cli *cli, const char *path, msgpack_zone *zone, SlotdbValue *target);
/* The slot, key or index of `container` that a typed word names. The word must end in a NUL. */
SlotdbValue cli_step(Cli *cli, SlotdbValue container, SlotdbValue word);

/* Asks at the terminal without echo. The caller frees the answer. NULL on failure. */
char *cli_ask_password(const char *prompt);

/* The path of slotdb-server, for its offline modes. The caller frees it. */
char *cli_server_program(void);

/* Closes the connection and stops the private server. Fails if that server did not stop cleanly. If the
 * command `has_failed` before it stored anything, a database that it created is removed. */
bool cli_disconnect(Cli *cli, bool has_failed);

/* ---- Memory ---- */

/* Gives its argument, or ends the program if that is NULL: `allocated(malloc(size))`. */
void *allocated(void *memory);
CLI_PRINTF(1) char *format_new(const char *format, ...);

/* As array_append, but exits if memory ran out. */
#define must_append(array, ...) ((void)allocated(array_append(array, __VA_ARGS__) ? (array) : NULL))

/* `AUTO_RESULT SlotdbValue *result = NULL;` is freed as it goes out of scope, and so are the other two. */
#define AUTO_RESULT __attribute__((cleanup(release_result)))
#define AUTO_TEXT __attribute__((cleanup(release_text)))
#define AUTO_ZONE __attribute__((cleanup(release_zone)))
void release_result(SlotdbValue **result);
void release_text(char **text);
void release_zone(msgpack_zone **zone);

msgpack_zone *zone_new(void);
void *zone_array(msgpack_zone *zone, size_t count, size_t item_size);
SlotdbValue zone_text(msgpack_zone *zone, const char *text, size_t size); /* a copy, with a NUL after it */

/* A map's entry under a text key: `SLOTDB_MAP(FIELD("limit", slotdb_int(10)))`. */
#define FIELD(key, value) ((SlotdbEntry){slotdb_text(key), value})

/* A list's item, or the value of a map's entry, below `slotdb_count(collection)`. */
SlotdbValue *member_at(const SlotdbValue *collection, uint32_t index);

bool is_number(const SlotdbValue *value); /* an integer of any size, or a float */
bool is_decimal(const SlotdbValue *value);

/* A decimal that is kept in the zone. Gives NULL, or what is wrong with the digits. */
const char *zone_decimal(msgpack_zone *zone, const char *digits, SlotdbValue *value);

/* The number in a map's field, or 0. */
double number_field(const SlotdbValue *map, const char *key);

#endif
