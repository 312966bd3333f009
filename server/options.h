/* The command line of slotdb-server. Each flag is one row in options.c. */
#ifndef SERVER_OPTIONS_H
#define SERVER_OPTIONS_H

#include "server/engine/engine.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *data;
    const char *listen; /* addresses, separated by commas */
    uint64_t cache_bytes;
    uint64_t gc_grace_seconds;
    uint64_t retention_bytes;
    uint64_t history_days, history_bytes;
    bool history_as_before;
    uint64_t key_retention_seconds;
    uint64_t sweep_bytes;
    uint64_t max_database_bytes;
    uint64_t slow_ms;

    uint64_t budget_ms;
    uint64_t budget_bytes;
    uint64_t readers;             /* 0 for as many as there are cores */
    uint64_t reader_budget_bytes; /* 0, unless memory_fit gives a reader less than `budget_bytes` */
    uint64_t snapshot_growth_bytes;
    uint64_t max_snapshots;
    uint64_t max_message_bytes;
    uint64_t max_login_bytes;
    uint64_t max_nesting;
    uint64_t max_reply_bytes;
    uint64_t max_source_bytes;
    uint64_t max_source_depth;
    uint64_t max_unread_bytes;
    uint64_t max_connections;
    uint64_t max_watches;
    uint64_t max_waiting;
    uint64_t max_user_connections; /* 0 for the default, which depends on `max_connections` */
    uint64_t max_user_watches, max_user_tasks, max_user_keys;

    const char *tls_cert, *tls_key;
    const char *token_secret, *token_keys, *token_issuer, *token_audience;
    uint64_t socket_mode;
    bool allow_plain_passwords;
    bool trust_owner;
    bool test_clock;

    const char *offline;
    const char *cluster; /* NULL for a single node */
    uint64_t node, election_ms;
    const char *advertise, *peer_cert, *peer_key, *peer_ca;

    bool help, version;
    bool gives_cache, gives_budget, gives_max_database,
        gives_readers; /* otherwise memory_fit may lower them */
    bool gives_history_days, gives_history_size;
} Options;

/* Fills in the defaults, then the arguments, from which `options` borrows. Fails with ERR_BAD_REQUEST. */
MUST_USE Status options_parse(Options *options, int count, char **arguments, Error *error);

uint64_t options_reader_count(const Options *options);

/* The engine's share of them. */
EngineOptions options_for_engine(const Options *options);

void options_print_help(FILE *stream);

#endif
