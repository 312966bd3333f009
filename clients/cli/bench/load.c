/* The load generator's event loop, and its histogram of latencies. */
#include "clients/cli/bench/load.h"

#include "clients/cli/print/print.h"
#include "core/base/byte_buffer.h"
#include "protocol/scanner.h"
#include "protocol/wire.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    INPUT_BYTES = 64 << 10, /* also the limit on a reply's size */
    MAX_HOLES = 16,
    MAX_EVENTS = 256,
    PATIENCE_MS = 60000,
    SHOWN_REPLY_BYTES = 300,
    /* A latency's bucket is its power of two and the next FRACTION_BITS bits. */
    FRACTION_BITS = 7,
    BUCKETS = 64 << FRACTION_BITS,
};

typedef enum { FILL_KEY, FILL_OTHER, FILL_VALUE, FILL_ID, FILL_ODD, FILL_COUNT } Fill;

typedef struct {
    size_t offset, size;
    Fill fill;
} Hole;

typedef struct {
    ClientTransport *transport;
    double *sent_at; /* by id */
    size_t oldest_id;
    ByteBuffer output;
    size_t output_sent;
    bool awaits_room;
    size_t input_size;
    char input[INPUT_BYTES];
} Client;

typedef struct {
    const Load *load;
    Hole holes[MAX_HOLES];
    size_t hole_count;
    int poller;
    unsigned short random[3];
    uint64_t sent, answered;
    double stop_at, worst_seconds;
    uint64_t latencies[BUCKETS];
} LoadRun;

Reply load_read_slotdb(const char *data, size_t size) {
    Scanner scanner = {0};
    size_t used;
    ScanResult result =
        scanner_scan(&scanner, &(ScanLimits){INPUT_BYTES, INPUT_BYTES, SCAN_MAX_DEPTH}, data, size, &used);
    if (result == SCAN_MORE) return (Reply){0};
    /* [1, id, nil, result], where the id is as short as it can be or has 1, 2 or 4 bytes after its type. */
    const unsigned char *bytes = (const unsigned char *)data;
    Reply reply = {.size = size, .is_failure = true};
    if (result != SCAN_DONE || bytes[0] != 0x94 || bytes[1] != WIRE_RESPONSE) return reply;
    size_t id_size = bytes[2] >= 0xcc && bytes[2] <= 0xce ? 1U << (bytes[2] - 0xcc) : 0;
    reply.id = id_size ? 0 : bytes[2];
    for (size_t i = 0; i < id_size; i++) reply.id = reply.id << 8 | bytes[3 + i];
    reply.size = used;
    reply.is_failure = bytes[3 + id_size] != 0xc0;
    return reply;
}

static bool find_holes(LoadRun *run) {
    static const struct {
        const char *mark;
        Fill fill;
    } kinds[] = {{HOLE_KEY, FILL_KEY},        {HOLE_OTHER, FILL_OTHER},        {HOLE_VALUE, FILL_VALUE},
                 {HOLE_KEY_BINARY, FILL_KEY}, {HOLE_VALUE_BINARY, FILL_VALUE}, {HOLE_ID_BINARY, FILL_ID},
                 {HOLE_ODD_BINARY, FILL_ODD}};
    const char *start = run->load->request, *end = start + run->load->request_size;
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) {
        size_t size = strlen(kinds[i].mark);
        for (const char *at = start; (at = memmem(at, (size_t)(end - at), kinds[i].mark, size)); at += size) {
            if (run->hole_count == MAX_HOLES) return cli_fail("a request has over %d holes", MAX_HOLES);
            run->holes[run->hole_count++] = (Hole){(size_t)(at - start), size, kinds[i].fill};
        }
    }
    return true;
}

static uint32_t draw_below(LoadRun *run, uint32_t limit) {
    return (uint32_t)((uint64_t)nrand48(run->random) * limit >> 31);
}

static void queue_request(LoadRun *run, Client *client, size_t id, double now) {
    const Load *load = run->load;
    uint32_t key = draw_below(run, load->key_count);
    uint32_t fills[FILL_COUNT] = {
        [FILL_KEY] = LOAD_FIRST_NUMBER + key,
        [FILL_OTHER] = LOAD_FIRST_NUMBER + (key + 1 + draw_below(run, load->key_count - 1)) % load->key_count,
        [FILL_VALUE] = LOAD_FIRST_NUMBER + (uint32_t)((load->first_value + run->sent++) % LOAD_NUMBERS),
        [FILL_ID] = (uint32_t)id,
    };
    fills[FILL_ODD] = 2 * fills[FILL_VALUE] + 1;
    if (!byte_buffer_append(&client->output, load->request, load->request_size)) allocated(NULL);
    char *request = client->output.data + client->output.size - load->request_size;
    for (const Hole *hole = run->holes; hole < run->holes + run->hole_count; hole++) {
        uint32_t number = fills[hole->fill];
        if (hole->size == sizeof number)
            memcpy(request + hole->offset, &(uint32_t){htonl(number)}, sizeof number);
        else
            for (size_t i = hole->size; i-- > 0; number /= 10)
                request[hole->offset + i] = (char)('0' + number % 10);
    }
    client->sent_at[id] = now;
}

static bool listen_to(LoadRun *run, Client *client, int operation) {
    struct epoll_event event = {.events = EPOLLIN | (client->awaits_room ? EPOLLOUT : 0), .data.ptr = client};
    return epoll_ctl(run->poller, operation, client->transport->socket, &event) == 0 ||
           cli_fail("cannot wait for a connection: %s", strerror(errno));
}

static bool send_queued(LoadRun *run, Client *client) {
    ByteBuffer *output = &client->output;
    while (client->output_sent < output->size) {
        ssize_t size = transport_write(client->transport, output->data + client->output_sent,
                                       output->size - client->output_sent);
        if (size < 0) return cli_fail("%s", client->transport->message);
        if (size == 0) break;
        client->output_sent += (size_t)size;
    }
    if (client->output_sent == output->size) client->output_sent = output->size = 0;
    if (client->awaits_room == (output->size > 0)) return true;
    client->awaits_room = !client->awaits_room;
    return listen_to(run, client, EPOLL_CTL_MOD);
}

static void count_latency(LoadRun *run, double seconds) {
    uint64_t ns = (uint64_t)(seconds * 1e9);
    int dropped = ns >> FRACTION_BITS ? 63 - __builtin_clzll(ns) - FRACTION_BITS : 0;
    run->latencies[((size_t)dropped << FRACTION_BITS) + (ns >> dropped)]++;
    if (seconds > run->worst_seconds) run->worst_seconds = seconds;
    run->answered++;
}

static double percentile_ms(const LoadRun *run, double share) {
    size_t bucket = 0;
    for (uint64_t seen = 0; (double)(seen += run->latencies[bucket]) < share * (double)run->answered;)
        bucket++;
    size_t dropped = bucket >> FRACTION_BITS ? (bucket >> FRACTION_BITS) - 1 : 0;
    return ldexp((double)(bucket - (dropped << FRACTION_BITS)), (int)dropped) / 1e6;
}

/* Shows the printable part of the reply. Every protocol that is measured has its errors as plain text. */
static bool report_failure(const char *reply, size_t size) {
    char shown[SHOWN_REPLY_BYTES + 1] = "";
    for (size_t i = 0; i < size && i < SHOWN_REPLY_BYTES; i++)
        shown[i] = isascii(reply[i]) && isprint(reply[i]) ? reply[i] : ' ';
    return cli_fail("a request failed: %s", shown);
}

static bool take_replies(LoadRun *run, Client *client) {
    const Load *load = run->load;
    double now = seconds_now();
    const char *at = client->input, *end = at + client->input_size;
    for (Reply reply; at < end && (reply = load->read_reply(at, (size_t)(end - at))).size; at += reply.size) {
        size_t id = reply.id < 0 ? client->oldest_id++ % load->depth : (size_t)reply.id;
        if (reply.is_failure || id >= load->depth) return report_failure(at, reply.size);
        count_latency(run, now - client->sent_at[id]);
        if (now < run->stop_at && !cli_interrupted) queue_request(run, client, id, now);
    }
    client->input_size = (size_t)(end - at);
    memmove(client->input, at, client->input_size);
    return client->input_size < INPUT_BYTES || cli_fail("a reply is over %d bytes", INPUT_BYTES);
}

static bool serve(LoadRun *run, Client *client) {
    ClientTransport *transport = client->transport;
    do {
        ssize_t size =
            transport_read(transport, client->input + client->input_size, INPUT_BYTES - client->input_size);
        if (size < 0) return cli_fail("%s", transport->message);
        client->input_size += (size_t)size;
        if (!take_replies(run, client)) return false;
    } while (transport->tls && SSL_pending(transport->tls) > 0);
    return send_queued(run, client);
}

static bool drive(LoadRun *run, Client *clients) {
    const Load *load = run->load;
    for (Client *client = clients; client < clients + load->client_count; client++) {
        for (size_t id = 0; id < load->depth; id++) queue_request(run, client, id, seconds_now());
        if (!listen_to(run, client, EPOLL_CTL_ADD) || !send_queued(run, client)) return false;
    }
    while (run->answered < run->sent) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(run->poller, events, MAX_EVENTS, PATIENCE_MS);
        if (count == 0) return cli_fail("the server has not answered for %d s", PATIENCE_MS / 1000);
        if (count < 0 && cli_interrupted) break;
        for (int i = 0; i < count; i++)
            if (!serve(run, events[i].data.ptr)) return false;
    }
    return true;
}

bool load_run(const Load *load, LoadReport *report) {
    LoadRun *run = allocated(calloc(1, sizeof *run));
    Client *clients = allocated(calloc(load->client_count, sizeof *clients));
    for (size_t i = 0; i < load->client_count; i++) {
        clients[i].transport = load->clients[i];
        clients[i].sent_at = allocated(calloc(load->depth, sizeof(double)));
    }
    double started_at = seconds_now();
    run->load = load;
    run->stop_at = started_at + load->seconds;
    run->poller = epoll_create1(EPOLL_CLOEXEC);
    memcpy(run->random, &load->first_value, sizeof run->random);

    bool succeeded = find_holes(run) && drive(run, clients);
    double seconds = seconds_now() - started_at;
    *report = (LoadReport){.requests = run->answered,
                           .seconds = seconds,
                           .per_second = (double)run->answered / seconds,
                           .p50_ms = percentile_ms(run, 0.5),
                           .p99_ms = percentile_ms(run, 0.99),
                           .p999_ms = percentile_ms(run, 0.999),
                           .worst_ms = run->worst_seconds * 1000};

    close(run->poller);
    for (size_t i = 0; i < load->client_count; i++) {
        byte_buffer_deinit(&clients[i].output);
        free(clients[i].sent_at);
    }
    free(clients);
    free(run);
    return succeeded;
}
