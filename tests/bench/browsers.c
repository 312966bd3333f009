/* Plays many browsers before a gateway. Each watches its tenant's cards, and they take turns to change one.
 *
 *     browsers PORT TOKENS_FILE TENANTS WRITES_PER_SECOND SECONDS
 *
 * There is a client for each line of the file, and client i is of tenant i % TENANTS. It prints `ready` once
 * all watch, starts to write when it has read a line, and ends with a line of JSON.
 *
 * A write sets a card's `version` to the next number of its tenant. One client of each tenant writes, so the
 * numbers commit in order, and an update shows every write up to its highest version. The delay of each write
 * to each of the tenant's clients is counted, also where the server skipped that value. It runs from when the
 * write was due to be sent, so it includes the commit and its sync, and any time by which this program is
 * late. */
#include "clients/cli/cli.h"
#include "core/base/byte_buffer.h"
#include "protocol/wire.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { LOGIN_ID = 1, WATCH_ID, WRITE_ID, CARDS = 20, STARTING_AT_ONCE = 64, PATIENCE_MS = 60000 };

typedef struct {
    ARRAY_OF(int64_t) due_ns; /* of each write; that of version n is at n - 1 */
    ByteBuffer cards[CARDS];  /* the writer's packed references */
} Tenant;

typedef struct {
    int socket;
    char *token;
    Tenant *tenant;
    bool is_writer, is_upgraded;
    ByteBuffer input;
    size_t seen_version;
} Browser;

static struct {
    ARRAY_OF(Browser) browsers;
    ARRAY_OF(float) delays_ms;
    msgpack_zone *zone;
    int poller;
    size_t watching, updates, acknowledged;
} run;

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    cli_fail("%s", otherwise);
    exit(EXIT_FAILURE);
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void send_all(const Browser *browser, const void *data, size_t size) {
    require(send(browser->socket, data, size, MSG_NOSIGNAL) == (ssize_t)size, "cannot send to the gateway");
}

/* `target` is packed, and may be empty. The frame's mask is all zeros. */
static void send_request(const Browser *browser, uint32_t id, const char *method, Bytes target,
                         SlotdbValue rest) {
    enum { HEAD_BYTES = 8, SHORT_BYTES = 125 };
    ByteBuffer frame = {0};
    msgpack_packer packer = byte_buffer_packer(&frame);
    byte_buffer_append(&frame, (char[HEAD_BYTES]){0}, HEAD_BYTES);
    wire_pack_request(&packer, id, method, (target.size > 0) + slotdb_count(&rest));
    byte_buffer_append(&frame, target.data, target.size);
    for (uint32_t i = 0; i < slotdb_count(&rest); i++) msgpack_pack_object(&packer, *slotdb_item(&rest, i));
    size_t size = frame.size - HEAD_BYTES, start = size > SHORT_BYTES ? 0 : 2;
    const uint8_t long_head[] = {0x82, 0xfe, size >> 8, size & 0xff}, short_head[] = {0x82, 0x80 | size};
    memcpy(frame.data + start, start ? short_head : long_head, sizeof long_head - start);
    send_all(browser, frame.data + start, frame.size - start);
    byte_buffer_deinit(&frame);
}

static void start_browser(Browser *browser, uint16_t port) {
    static const char handshake[] =
        "GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    browser->socket = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(browser->socket, (struct sockaddr *)&address, sizeof address) == 0,
            "cannot connect; is `ulimit -n` high enough?");
    setsockopt(browser->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    epoll_ctl(run.poller, EPOLL_CTL_ADD, browser->socket, &(struct epoll_event){EPOLLIN, {.ptr = browser}});
    send_all(browser, handshake, strlen(handshake));
}

static void log_in_and_watch(const Browser *browser) {
    SlotdbValue query =
        SLOTDB_MAP(FIELD("order", slotdb_text("position")),
                   FIELD("select", SLOTDB_LIST(slotdb_text("title"), slotdb_text("version"))));
    send_request(browser, LOGIN_ID, "login", (Bytes){0}, SLOTDB_LIST(slotdb_text(browser->token)));
    send_request(browser, WATCH_ID, "watch", (Bytes){0},
                 SLOTDB_LIST(SLOTDB_LIST(slotdb_text("query"), slotdb_text("Card"), query)));
}

static const SlotdbValue *cards_of(const SlotdbValue *page) {
    const SlotdbValue *rows = slotdb_field(page, "rows");
    require(slotdb_count(rows) == CARDS, "a client does not see exactly its tenant's cards");
    return rows;
}

static void take_first_value(Browser *browser, const SlotdbValue *rows) {
    for (uint32_t i = 0; browser->is_writer && i < CARDS; i++) {
        msgpack_packer packer = byte_buffer_packer(&browser->tenant->cards[i]);
        msgpack_pack_object(&packer, *slotdb_field(slotdb_item(rows, i), "@ref"));
    }
    run.watching++;
}

static void take_update(Browser *browser, const SlotdbValue *rows) {
    size_t highest = 0;
    for (uint32_t i = 0; i < CARDS; i++) {
        size_t version = (size_t)number_field(slotdb_item(rows, i), "version");
        if (version > highest) highest = version;
    }
    require(highest > browser->seen_version && highest <= browser->tenant->due_ns.count,
            "an update is out of order");
    for (int64_t now = now_ns(); browser->seen_version < highest; browser->seen_version++)
        must_append(&run.delays_ms,
                    (float)(now - browser->tenant->due_ns.items[browser->seen_version]) / 1e6F);
    run.updates++;
}

static void take_message(Browser *browser, Bytes packed) {
    msgpack_object unpacked;
    WireMessage message;
    require(msgpack_unpack(packed.data, packed.size, NULL, run.zone, &unpacked) == MSGPACK_UNPACK_SUCCESS &&
                !wire_read_message(&unpacked, &message),
            "a frame is not one message");
    if (message.kind == WIRE_NOTIFICATION) {
        require(message.params.size == 3, "a watch has failed");
        take_update(browser, cards_of(&message.params.ptr[2]));
    } else if (message.error) {
        msgpack_object_print(stderr, *message.error);
        require(false, "a request has failed");
    } else if (message.id == WATCH_ID) {
        take_first_value(browser, cards_of(slotdb_item(message.result, 1)));
    } else {
        run.acknowledged += message.id == WRITE_ID;
    }
    msgpack_zone_clear(run.zone);
}

/* Gives how many bytes the handshake's answer or the first frame takes, or 0 if that is not whole. */
static size_t take_next(Browser *browser, Bytes input) {
    if (!browser->is_upgraded) {
        const char *end = memmem(input.data, input.size, "\r\n\r\n", 4);
        if (!end) return 0;
        require(bytes_have_prefix(input, bytes_of("HTTP/1.1 101")), "the gateway has refused a WebSocket");
        browser->is_upgraded = true;
        log_in_and_watch(browser);
        return (size_t)(end + 4 - input.data);
    }
    const uint8_t *at = (const uint8_t *)input.data;
    size_t head = input.size >= 2 && at[1] < 126 ? 2 : 4;
    if (input.size < head) return 0;
    size_t size = head == 2 ? at[1] : (size_t)at[2] << 8 | at[3];
    if (input.size < head + size) return 0;
    require(at[0] == 0x82 || at[0] == 0x89, "the gateway has closed a WebSocket");
    if (at[0] == 0x82)
        take_message(browser, (Bytes){input.data + head, size});
    else
        send_all(browser, "\x8a\x80\0\0\0\0", 6); /* a pong */
    return head + size;
}

static void receive(Browser *browser) {
    ByteBuffer *input = &browser->input;
    require(byte_buffer_reserve(input, 4096), "out of memory");
    ssize_t size = recv(browser->socket, input->data + input->size, input->capacity - input->size, 0);
    require(size > 0, "the gateway has closed a connection");
    input->size += (size_t)size;
    Bytes rest = byte_buffer_bytes(input);
    for (size_t used; (used = take_next(browser, rest)) > 0;) rest = bytes_after(rest, used);
    memmove(input->data, rest.data, rest.size);
    input->size = rest.size;
}

static int poll_once(int timeout_ms) {
    struct epoll_event events[64];
    int count = epoll_wait(run.poller, events, LENGTH_OF(events), timeout_ms);
    for (int i = 0; i < count; i++) receive(events[i].data.ptr);
    return count;
}

static void await_more(void) {
    require(poll_once(PATIENCE_MS) != 0, "the gateway has fallen silent");
}

/* Gives the number of delays that the writes will add. */
static size_t write_cards(size_t tenants, double per_second, size_t count) {
    size_t expected = 0;
    unsigned short seed[3] = {1, 2, 3};
    int64_t start_ns = now_ns();
    for (size_t i = 0; i < count; i++) {
        int64_t due_ns = start_ns + (int64_t)((double)i * 1e9 / per_second);
        do poll_once(now_ns() < due_ns ? 1 : 0);
        while (now_ns() < due_ns);
        size_t number = (size_t)nrand48(seed) % tenants;
        Browser *writer = &run.browsers.items[number];
        must_append(&writer->tenant->due_ns, due_ns);
        send_request(writer, WRITE_ID, "set",
                     byte_buffer_bytes(&writer->tenant->cards[nrand48(seed) % CARDS]),
                     SLOTDB_LIST(slotdb_text("version"), slotdb_int((int64_t)writer->tenant->due_ns.count)));
        expected += (run.browsers.count - number + tenants - 1) / tenants;
    }
    return expected;
}

static int compare_floats(const void *left, const void *right) {
    return (*(const float *)left > *(const float *)right) - (*(const float *)left < *(const float *)right);
}

static void report(void) {
    const float *delays = run.delays_ms.items;
    size_t count = run.delays_ms.count;
    qsort(run.delays_ms.items, count, sizeof *delays, compare_floats);
    printf("{\"writes\": %zu, \"updates\": %zu, \"p50_ms\": %g, \"p99_ms\": %g, \"worst_ms\": %g}\n",
           run.acknowledged, run.updates, delays[count / 2], delays[count * 99 / 100], delays[count - 1]);
}

int main(int count, char **words) {
    require(count == 6, "usage: browsers PORT TOKENS_FILE TENANTS WRITES_PER_SECOND SECONDS");
    size_t tenant_count = strtoul(words[3], NULL, 10), capacity = 0;
    double per_second = strtod(words[4], NULL);
    size_t writes = (size_t)(per_second * strtod(words[5], NULL));
    FILE *tokens = fopen(words[2], "re");
    require(tokens && tenant_count > 0 && writes > 0, "there are no tokens, tenants or writes");
    Tenant *tenants = allocated(calloc(tenant_count, sizeof *tenants));
    for (char *line = NULL; getline(&line, &capacity, tokens) > 0; line = NULL) {
        size_t i = run.browsers.count;
        line[strcspn(line, "\n")] = '\0';
        must_append(
            &run.browsers,
            (Browser){.token = line, .tenant = &tenants[i % tenant_count], .is_writer = i < tenant_count});
    }
    require(run.browsers.count >= tenant_count, "there are more tenants than clients");
    run.zone = zone_new();
    run.poller = epoll_create1(0);

    for (size_t i = 0; i < run.browsers.count; i++) {
        while (i - run.watching >= STARTING_AT_ONCE) await_more();
        start_browser(&run.browsers.items[i], (uint16_t)strtoul(words[1], NULL, 10));
    }
    while (run.watching < run.browsers.count) await_more();
    puts("ready");
    fflush(stdout);
    getchar();
    size_t expected = write_cards(tenant_count, per_second, writes);
    while (run.delays_ms.count < expected || run.acknowledged < writes) await_more();
    report();
    fflush(stdout);
    getchar(); /* the connections stay open while memory is measured */
    _exit(EXIT_SUCCESS);
}
