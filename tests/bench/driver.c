/* The load generator of `slotdb bench`, for run.py, with what it needs to drive SlotDB's peers too.
 *
 *     driver PROTOCOL ADDRESS CLIENTS DEPTH KEYS FIRST_VALUE SECONDS REQUEST [GREETING]
 *
 * REQUEST is a template (load.h) and GREETING what logs a connection in, both in hex. It prints
 * JSON. */
#include "clients/cli/bench/load.h"
#include "clients/cli/cli.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>

enum { PATIENCE_MS = 60000, TARANTOOL_GREETING_BYTES = 128, MAX_TEMPLATE_BYTES = 4096 };

static uint32_t number_at(const char *data) {
    uint32_t number;
    memcpy(&number, data, sizeof number);
    return ntohl(number);
}

/* In each of these readers, a reply that found nothing is a failure too. */

static Reply read_redis(const char *data, size_t size) {
    const char *line_end = memchr(data, '\n', size);
    bool has_text = line_end && data[0] == '$' && data[1] != '-';
    if (has_text) line_end = memchr(line_end + 1, '\n', size - (size_t)(line_end + 1 - data));
    if (!line_end) return (Reply){0};
    return (Reply){(size_t)(line_end + 1 - data), -1, !has_text && data[0] != ':'};
}

/* Tarantool writes the length, the header {code, sync, schema} and the count of rows at full width. */
static Reply read_tarantool(const char *data, size_t size) {
    enum { LENGTH_AT = 1, LENGTH_END = 5, CODE_AT = 8, LOW_SYNC_AT = 18, ROWS_AT = 31, LEAST_BYTES = 35 };
    if (size < LENGTH_END || size - LENGTH_END < number_at(data + LENGTH_AT)) return (Reply){0};
    size = LENGTH_END + number_at(data + LENGTH_AT);
    if (size < LEAST_BYTES) return (Reply){size, -1, true};
    return (Reply){size, number_at(data + LOW_SYNC_AT),
                   number_at(data + CODE_AT) || !number_at(data + ROWS_AT)};
}

/* All the messages up to ReadyForQuery. Each is a letter and a length that counts itself. */
static Reply read_postgresql(const char *data, size_t size) {
    bool is_failure = false;
    for (size_t at = 0; size - at >= 5 && size - at > number_at(data + at + 1);) {
        char type = data[at];
        at += 1 + number_at(data + at + 1);
        is_failure |= type == 'E' || (type == 'C' && memcmp(data + at - 3, " 0", 3) == 0);
        if (type == 'Z') return (Reply){at, -1, is_failure};
    }
    return (Reply){0};
}

/* The frames of HTTP/2 up to a stream's end. A failed call has no DATA among them. For a depth of 1 only. */
static Reply read_grpc(const char *data, size_t size) {
    enum { HEADER_BYTES = 9, DATA = 0, HEADERS = 1, RESET = 3, GO_AWAY = 7, END_STREAM = 1 };
    bool has_data = false;
    for (size_t at = 0; size - at >= HEADER_BYTES && size - at - HEADER_BYTES >= number_at(data + at) >> 8;) {
        char type = data[at + 3], flags = data[at + 4];
        at += HEADER_BYTES + (number_at(data + at) >> 8);
        has_data |= type == DATA;
        if (type == RESET || type == GO_AWAY) return (Reply){at, -1, true};
        if (type == HEADERS && flags & END_STREAM) return (Reply){at, -1, !has_data};
    }
    return (Reply){0};
}

/* The server's SETTINGS, and its acknowledgement of ours. */
static Reply read_grpc_greeting(const char *data, size_t size) {
    static const char acknowledgement[] = {0, 0, 0, 4, 1, 0, 0, 0, 0};
    return (Reply){.size = memmem(data, size, acknowledgement, sizeof acknowledgement) ? size : 0};
}

static Reply read_tarantool_greeting(const char *data, size_t size) {
    return (Reply){.size = size < TARANTOOL_GREETING_BYTES ? 0 : size};
}

/* The answers to the start-up message and to the statements that are prepared behind it. */
static Reply read_postgresql_greeting(const char *data, size_t size) {
    Reply first = read_postgresql(data, size);
    return !first.size || first.is_failure ? first : read_postgresql(data + first.size, size - first.size);
}

typedef struct {
    const char *name;
    ReplyReader *read_reply, *read_greeting;
} Protocol;

static const Protocol protocols[] = {
    {"slotdb", load_read_slotdb, NULL},
    {"slotdb-login", load_read_slotdb, load_read_slotdb},
    {"redis", read_redis, NULL},
    {"grpc", read_grpc, read_grpc_greeting},
    {"tarantool", read_tarantool, read_tarantool_greeting},
    {"postgresql", read_postgresql, read_postgresql_greeting},
};

typedef struct {
    char data[MAX_TEMPLATE_BYTES];
    size_t size;
} WireMessage;

static bool read_hex(const char *hex, WireMessage *message) {
    return sodium_hex2bin((unsigned char *)message->data, sizeof message->data, hex, strlen(hex), NULL,
                          &message->size, NULL) == 0;
}

static bool open_client(ClientTransport *client, const char *address, const Protocol *protocol,
                        const WireMessage *greeting) {
    Deadline deadline = monotonic_ms() + PATIENCE_MS;
    if (!transport_init(client) || transport_open(client, address, deadline)) return false;
    if (greeting->size && transport_write(client, greeting->data, greeting->size) < 0) return false;
    WireMessage answer = {0};
    Reply reply = {0};
    while (protocol->read_greeting && !reply.size) {
        if (transport_wait(client, POLLIN, deadline)) return false;
        ssize_t size = transport_read(client, answer.data + answer.size, sizeof answer.data - answer.size);
        if (size < 0) return false;
        answer.size += (size_t)size;
        reply = protocol->read_greeting(answer.data, answer.size);
    }
    return !reply.is_failure;
}

int main(int argc, char **argv) {
    const Protocol *protocol = NULL;
    for (size_t i = 0; argc >= 9 && i < LENGTH_OF(protocols); i++)
        if (strcmp(argv[1], protocols[i].name) == 0) protocol = &protocols[i];
    WireMessage request, greeting = {0};
    if (!protocol || !read_hex(argv[8], &request) || (argc > 9 && !read_hex(argv[9], &greeting)))
        return !cli_fail("this is run.py's driver; use ./dev bench");

    size_t count = strtoul(argv[3], NULL, 10);
    ClientTransport **clients = allocated(calloc(count, sizeof *clients));
    for (size_t i = 0; i < count; i++) {
        clients[i] = allocated(calloc(1, sizeof **clients));
        if (!open_client(clients[i], argv[2], protocol, &greeting))
            return !cli_fail("cannot open a connection to %s: %s", argv[1], clients[i]->message);
    }
    Load load = {.clients = clients,
                 .client_count = count,
                 .depth = strtoul(argv[4], NULL, 10),
                 .request = request.data,
                 .request_size = request.size,
                 .read_reply = protocol->read_reply,
                 .key_count = (uint32_t)strtoul(argv[5], NULL, 10),
                 .first_value = strtoull(argv[6], NULL, 10),
                 .seconds = strtod(argv[7], NULL)};
    LoadReport report;
    if (!load_run(&load, &report)) return 1;
    printf("{\"requests\": %" PRIu64 ", \"per_second\": %f, \"p99_ms\": %f, \"worst_ms\": %f}\n",
           report.requests, report.per_second, report.p99_ms, report.worst_ms);
    return 0;
}
