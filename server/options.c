#include "server/options.h"

#include "protocol/scanner.h"
#include "protocol/wire.h"
#include "store/disk/disk.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

typedef enum { FLAG_SWITCH, FLAG_TEXT, FLAG_NUMBER, FLAG_OCTAL, FLAG_SIZE } FlagKind;

typedef struct {
    const char *name;
    const char *argument;
    FlagKind kind;
    size_t offset;
    const char *preset; /* as it would be typed; see also `engine_flags` */
    const char *help;
    uint64_t least, most; /* of a number or a size */
} Flag;

#define AT(field) offsetof(Options, field)
#define KIB (UINT64_C(1) << 10)
#define GIB (UINT64_C(1) << 30)
#define HUGE_SIZE (UINT64_C(1) << 46)
#define MAX_BUDGET_BYTES (KIB * GIB) /* the evaluator reserves twice as much address space */

static const Flag flags[] = {
    {"data", "DIR", FLAG_TEXT, AT(data), "slotdb-data", "the database, made if it is not there", 0, 0},
    {"listen", "ADDRESS", FLAG_TEXT, AT(listen), WIRE_DEFAULT_ADDRESS,
     "HOST:PORT, tls:HOST:PORT or unix:PATH; several with commas", 0, 0},
    {"cache", "SIZE", FLAG_SIZE, AT(cache_bytes), NULL,
     "memory for resident objects; less under a memory limit", KIB, HUGE_SIZE},
    {"gc-grace", "SECONDS", FLAG_NUMBER, AT(gc_grace_seconds), NULL, "how long an unreachable object is kept",
     0, UINT32_MAX},
    {"retention", "SIZE", FLAG_SIZE, AT(retention_bytes), NULL, "log kept for the `changes` feed", 0,
     HUGE_SIZE},
    {"history-days", "N", FLAG_NUMBER, AT(history_days), "7", "how long the past is kept; 0 keeps none", 0,
     36500},
    {"history-size", "SIZE", FLAG_SIZE, AT(history_bytes), "4G",
     "disk for the past; less on a small disk; 0 keeps none", 0, HUGE_SIZE},
    {"history-as-before", NULL, FLAG_SWITCH, AT(history_as_before), NULL,
     "take both limits from the database's last server", 0, 0},
    {"key-retention", "SECONDS", FLAG_NUMBER, AT(key_retention_seconds), NULL,
     "how long the outcome of a `txn` with a key is kept", 0, UINT32_MAX},
    {"sweep-after", "SIZE", FLAG_SIZE, AT(sweep_bytes), NULL, "unswept commits that start a sweep", KIB,
     HUGE_SIZE},
    {"max-database", "SIZE", FLAG_SIZE, AT(max_database_bytes), NULL, "the most that data.mdb may grow to",
     KIB *KIB, HUGE_SIZE},
    {"slow-ms", "N", FLAG_NUMBER, AT(slow_ms), NULL, "a request that runs this long enters the slow log", 0,
     UINT32_MAX},
    {"budget-ms", "N", FLAG_NUMBER, AT(budget_ms), NULL, "time of one transaction", 1, UINT32_MAX},
    {"budget-memory", "SIZE", FLAG_SIZE, AT(budget_bytes), NULL,
     "memory of one transaction; less under a memory limit", KIB *KIB, MAX_BUDGET_BYTES},
    {"readers", "N", FLAG_NUMBER, AT(readers), NULL, "long reads that run at once (one for each core)", 1,
     READ_WORKERS_MAX},
    {"snapshot-growth", "SIZE", FLAG_SIZE, AT(snapshot_growth_bytes), NULL,
     "how far the files may grow for a snapshot (the data's size, or 256M)", KIB, HUGE_SIZE},
    {"max-message", "SIZE", FLAG_SIZE, AT(max_message_bytes), "64M", "one request", KIB, GIB},
    {"max-before-login", "SIZE", FLAG_SIZE, AT(max_login_bytes), "4K", "one request before a login", 2 * KIB,
     KIB *KIB},
    {"max-nesting", "N", FLAG_NUMBER, AT(max_nesting), "32", "arrays and maps inside each other in a request",
     10, SCAN_MAX_DEPTH},
    {"max-reply", "SIZE", FLAG_SIZE, AT(max_reply_bytes), NULL, "one reply", KIB, GIB},
    {"max-source", "SIZE", FLAG_SIZE, AT(max_source_bytes), NULL, "the source of one `exec` or `eval`", 1,
     GIB},
    {"max-source-depth", "N", FLAG_NUMBER, AT(max_source_depth), NULL, "brackets inside each other in source",
     16, INT32_MAX},
    {"max-unread", "SIZE", FLAG_SIZE, AT(max_unread_bytes), NULL,
     "unread output at which a connection's requests are held back", KIB, HUGE_SIZE},
    {"max-connections", "N", FLAG_NUMBER, AT(max_connections), "10000", "open connections", 1, INT32_MAX},
    {"max-watches", "N", FLAG_NUMBER, AT(max_watches), "100000", "watches of one connection", 0, INT32_MAX},
    {"max-snapshots", "N", FLAG_NUMBER, AT(max_snapshots), NULL, "snapshots that one connection holds", 0,
     INT32_MAX},
    {"max-waiting", "N", FLAG_NUMBER, AT(max_waiting), NULL,
     "suspended or waiting requests of one connection", 0, INT32_MAX},
    {"max-user-connections", "N", FLAG_NUMBER, AT(max_user_connections), NULL,
     "connections of one user below admin (four fifths of all)", 1, INT32_MAX},
    {"max-user-watches", "N", FLAG_NUMBER, AT(max_user_watches), NULL, "watches of one user below admin", 0,
     INT32_MAX},
    {"max-user-tasks", "N", FLAG_NUMBER, AT(max_user_tasks), NULL, "unfinished tasks of one user below admin",
     0, HUGE_SIZE},
    {"max-user-keys", "N", FLAG_NUMBER, AT(max_user_keys), NULL, "stored `txn` keys of one user below admin",
     0, HUGE_SIZE},
    {"tls-cert", "FILE", FLAG_TEXT, AT(tls_cert), NULL, "the certificate chain, as PEM", 0, 0},
    {"tls-key", "FILE", FLAG_TEXT, AT(tls_key), NULL, "its private key, as PEM", 0, 0},
    {"token-secret", "FILE", FLAG_TEXT, AT(token_secret), NULL,
     "take tokens signed with these bytes, by HS256", 0, 0},
    {"token-keys", "FILE", FLAG_TEXT, AT(token_keys), NULL,
     "take tokens signed for these public keys, as PEM or JWKS", 0, 0},
    {"token-issuer", "TEXT", FLAG_TEXT, AT(token_issuer), NULL, "the `iss` that a token must have", 0, 0},
    {"token-audience", "TEXT", FLAG_TEXT, AT(token_audience), NULL, "the `aud` that a token must have", 0, 0},
    {"allow-plain-passwords", NULL, FLAG_SWITCH, AT(allow_plain_passwords), NULL,
     "listen beyond loopback without TLS", 0, 0},
    {"socket-mode", "MODE", FLAG_OCTAL, AT(socket_mode), "600", "permissions of a Unix socket, in octal", 0,
     0777},
    {"trust-owner", NULL, FLAG_SWITCH, AT(trust_owner), NULL,
     "on a Unix socket, the server's own system user is admin with no login", 0, 0},
    {"test-clock", NULL, FLAG_SWITCH, AT(test_clock), NULL,
     "for tests: time stands still until the request `advance` moves it", 0, 0},
    {"offline", "MODE", FLAG_TEXT, AT(offline), NULL,
     "serve nothing, but check, compact, load, restore or salvage for `slotdb`", 0, 0},
    {"node", "ID", FLAG_NUMBER, AT(node), NULL, "this server's id in --cluster", 1, UINT32_MAX},
    {"cluster", "NODES", FLAG_TEXT, AT(cluster), NULL, "where the nodes reach each other: ID=HOST:PORT,...",
     0, 0},
    {"advertise", "ADDRESS", FLAG_TEXT, AT(advertise), NULL,
     "where other nodes send clients, if not to --listen", 0, 0},
    {"election-ms", "N", FLAG_NUMBER, AT(election_ms), "500",
     "silence of a leader after which nodes elect another", 100, 60000},
    {"peer-cert", "FILE", FLAG_TEXT, AT(peer_cert), NULL,
     "the certificate chain shown to other nodes, as PEM", 0, 0},
    {"peer-key", "FILE", FLAG_TEXT, AT(peer_key), NULL, "its private key, as PEM", 0, 0},
    {"peer-ca", "FILE", FLAG_TEXT, AT(peer_ca), NULL, "the authority whose certificates make a node, as PEM",
     0, 0},
    {"help", NULL, FLAG_SWITCH, AT(help), NULL, "show this and exit", 0, 0},
    {"version", NULL, FLAG_SWITCH, AT(version), NULL, "show the version and exit", 0, 0},
};

/* The flags that set one of the engine's options, a word of 64 bits. Their defaults are the engine's. */
#define SETS(field, engine_field)                                                                            \
    { AT(field), offsetof(EngineOptions, engine_field) }
static const struct {
    size_t offset, engine_offset;
} engine_flags[] = {
    SETS(cache_bytes, vm.cache_bytes),
    SETS(budget_bytes, vm.memory_bytes),
    SETS(budget_ms, vm.budget_ms),
    SETS(max_source_depth, vm.source_depth),
    SETS(sweep_bytes, store.sweep_bytes),
    SETS(retention_bytes, store.retention_bytes),
    SETS(max_database_bytes, store.map_bytes),
    SETS(max_snapshots, readers.max_snapshots),
    SETS(gc_grace_seconds, gc_grace_seconds),
    SETS(key_retention_seconds, key_retention_seconds),
    SETS(slow_ms, slow_ms),
    SETS(max_reply_bytes, max_reply_bytes),
    SETS(max_source_bytes, max_source_bytes),
    SETS(max_unread_bytes, max_unread_bytes),
    SETS(max_waiting, max_waiting),
    SETS(max_user_watches, user_limits.watches),
    SETS(max_user_tasks, user_limits.tasks),
    SETS(max_user_keys, user_limits.keys),
};
_Static_assert(sizeof(size_t) == sizeof(uint64_t), "some of the engine's options are sizes");

/* False if the flag is not among `engine_flags`. */
static bool engine_default(const Flag *flag, uint64_t *number) {
    EngineOptions defaults = engine_default_options(NULL);
    size_t i = 0;
    while (i < COUNT_OF(engine_flags) && engine_flags[i].offset != flag->offset) i++;
    if (i < COUNT_OF(engine_flags))
        memcpy(number, (char *)&defaults + engine_flags[i].engine_offset, sizeof *number);
    return i < COUNT_OF(engine_flags);
}

/* As it would be typed. */
static void print_default(FILE *stream, const Flag *flag, uint64_t number) {
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; flag->kind == FLAG_SIZE && number >= KIB && number % KIB == 0 && unit + 1 < COUNT_OF(units);
         unit++)
        number /= KIB;
    (void)fprintf(stream, " (%" PRIu64 "%s)", number, units[unit]);
}

/* Takes "512", "32M", "32mb" and "32MiB" alike. */
static bool apply_size_unit(const char *unit, uint64_t *number) {
    static const char prefixes[] = "KMGT";
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        unit++;
        if (__builtin_mul_overflow(*number, KIB << 10 * (prefix - prefixes), number)) *number = UINT64_MAX;
    }
    return *unit == '\0' || strcasecmp(unit, "B") == 0 || (prefix && strcasecmp(unit, "iB") == 0);
}

static Status parse_number(const Flag *flag, const char *text, uint64_t *number, Error *error) {
    char *rest;
    *number = strtoull(text, &rest, flag->kind == FLAG_OCTAL ? 8 : 10);
    if (flag->kind == FLAG_OCTAL && (*rest != '\0' || *number > flag->most))
        return error_set(error, ERR_BAD_REQUEST, "--%s takes octal permissions such as 660, not '%s'",
                         flag->name, text);
    bool is_size = flag->kind == FLAG_SIZE;
    if (!isdigit((unsigned char)text[0]) || !(is_size ? apply_size_unit(rest, number) : *rest == '\0'))
        return error_set(error, ERR_BAD_REQUEST, "--%s takes %s, not '%s'", flag->name,
                         is_size ? "a size such as 512K, 64M or 2G" : "a whole number", text);
    if (*number < flag->least || *number > flag->most)
        return error_set(error, ERR_BAD_REQUEST, "--%s must be from %" PRIu64 " to %" PRIu64 "%s, not %s",
                         flag->name, flag->least, flag->most, is_size ? " bytes" : "", text);
    return STATUS_OK;
}

static Status set_flag(Options *options, const Flag *flag, const char *text, Error *error) {
    void *field = (char *)options + flag->offset;
    if (flag->kind == FLAG_SWITCH)
        *(bool *)field = true;
    else if (flag->kind != FLAG_TEXT)
        return parse_number(flag, text, field, error);
    else if (text[0] == '\0')
        return error_set(error, ERR_BAD_REQUEST, "--%s is empty", flag->name);
    else
        *(const char **)field = text;
    return STATUS_OK;
}

Status options_parse(Options *options, int count, char **arguments, Error *error) {
    enum { FIRST_FLAG = 256 };
    *options = (Options){0};
    struct option known[COUNT_OF(flags) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        known[i] = (struct option){flags[i].name, flags[i].argument ? required_argument : no_argument, NULL,
                                   FIRST_FLAG + (int)i};
        if (flags[i].preset && set_flag(options, &flags[i], flags[i].preset, error)) return error->status;
        (void)engine_default(&flags[i], (uint64_t *)((char *)options + flags[i].offset));
    }
    for (int at = optind, found; (found = getopt_long(count, arguments, "+:h", known, NULL)) != -1;
         at = optind) {
        if (found == 'h')
            options->help = true;
        else if (found == ':')
            return error_set(error, ERR_BAD_REQUEST, "%s needs a value", arguments[at]);
        else if (found < FIRST_FLAG)
            return error_set(error, ERR_BAD_REQUEST, "unknown option %s; see --help", arguments[at]);
        else if (set_flag(options, &flags[found - FIRST_FLAG], optarg, error))
            return error->status;
        size_t given = found < FIRST_FLAG ? SIZE_MAX : flags[found - FIRST_FLAG].offset;
        options->gives_cache |= given == AT(cache_bytes);
        options->gives_max_database |= given == AT(max_database_bytes);
        options->gives_readers |= given == AT(readers);
        options->gives_history_days |= given == AT(history_days);
        options->gives_history_size |= given == AT(history_bytes);
        options->gives_budget |= given == AT(budget_bytes);
    }
    if (optind < count)
        return error_set(error, ERR_BAD_REQUEST, "unexpected argument '%s'; name a database with --data",
                         arguments[optind]);
    if (options->history_as_before && (options->gives_history_days || options->gives_history_size))
        return error_set(error, ERR_BAD_REQUEST,
                         "--history-as-before goes with neither --history-days nor --history-size");
    if (!options->tls_cert != !options->tls_key)
        return error_set(error, ERR_BAD_REQUEST, "--tls-cert and --tls-key go together");
    if ((options->token_issuer || options->token_audience) && !options->token_secret && !options->token_keys)
        return error_set(error, ERR_BAD_REQUEST,
                         "--token-issuer and --token-audience need --token-secret or --token-keys");
    if (!options->node != !options->cluster)
        return error_set(error, ERR_BAD_REQUEST, "--node and --cluster go together");
    if (options->test_clock && options->cluster)
        return error_set(error, ERR_BAD_REQUEST, "--test-clock is for a single server, not for --cluster");
    if (!options->cluster && (options->advertise || options->peer_cert))
        return error_set(error, ERR_BAD_REQUEST,
                         "--advertise and --peer-cert are for a node; add --node and --cluster");
    if (!options->peer_cert != !options->peer_key || !options->peer_cert != !options->peer_ca)
        return error_set(error, ERR_BAD_REQUEST, "--peer-cert, --peer-key and --peer-ca go together");
    return STATUS_OK;
}

void options_print_help(FILE *stream) {
    (void)fputs("Usage: slotdb-server [OPTION...]\n"
                "Serves a database of live objects. Prints `ready ADDRESS` once it answers requests.\n\n",
                stream);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        const Flag *flag = &flags[i];
        char usage[48];
        (void)snprintf(usage, sizeof usage, "--%s %s", flag->name, flag->argument ? flag->argument : "");
        (void)fprintf(stream, "  %-26s%s", usage, flag->help);
        if (flag->preset) (void)fprintf(stream, " (%s)", flag->preset);
        uint64_t number;
        if (engine_default(flag, &number)) print_default(stream, flag, number);
        (void)fputc('\n', stream);
    }
    (void)fputs("\nExample: slotdb-server --data shop --listen unix:shop.sock --cache 4G\n", stream);
}

uint64_t options_reader_count(const Options *options) {
    uint64_t count = options->readers ? options->readers : uv_available_parallelism();
    return count < READ_WORKERS_MAX ? count : READ_WORKERS_MAX;
}

EngineOptions options_for_engine(const Options *options) {
    EngineOptions engine = engine_default_options(options->data);
    for (size_t i = 0; i < COUNT_OF(engine_flags); i++)
        memcpy((char *)&engine + engine_flags[i].engine_offset,
               (const char *)options + engine_flags[i].offset, sizeof(uint64_t));
    engine.vm.checks_heap = false;
    engine.has_test_clock = options->test_clock;
    engine.readers.count = options_reader_count(options);
    engine.readers.memory_bytes = options->reader_budget_bytes;
    engine.readers.growth_bytes = options->snapshot_growth_bytes;
    engine.store.history_seconds = options->history_days * 86400;
    if (options->gives_history_size) engine.store.history_bytes = options->history_bytes;
    engine.store.history_as_before = options->history_as_before;
    engine.store.is_node = options->cluster != NULL;
    return engine;
}
