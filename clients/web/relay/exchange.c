#include "clients/web/relay/exchange.h"

#include "core/base/byte_buffer.h"

#include <sodium.h>

enum { LOGIN_ID = 1, REQUEST_ID, CANCEL_ID };
enum { MOST_IDLE = 256, IDLE_MS = 5000, KEPT_OUTPUT_BYTES = 1 << 20 };

struct Exchange {
    Exchanges *exchanges;
    Link link;        /* among the idle or the abandoned */
    int64_t since_ms; /* in that list */
    bool is_idle;
    Relay *relay;
    Deferred start;
    OnAnswer *on_answer; /* NULL unless someone waits */
    void *context;
    ByteBuffer request; /* until it is submitted */
    ByteBuffer output;
    size_t token_size;
    char token[];
};

static void exchange_free(Exchange *exchange) {
    exchange->exchanges->idle_count -= exchange->is_idle;
    link_remove(&exchange->link);
    link_remove(&exchange->start.link);
    relay_close(exchange->relay);
    byte_buffer_deinit(&exchange->request);
    byte_buffer_deinit(&exchange->output);
    free(exchange);
}

static void shelve(Exchange *exchange, Link *list) {
    exchange->on_answer = NULL;
    exchange->since_ms = loop_now_ms(exchange->exchanges->loop);
    link_append(list, &exchange->link);
}

static void make_idle(Exchange *exchange) {
    Exchanges *exchanges = exchange->exchanges;
    byte_buffer_deinit(&exchange->output);
    shelve(exchange, &exchanges->idle);
    exchange->is_idle = true;
    if (++exchanges->idle_count > MOST_IDLE) exchange_free(OWNER_OF(exchanges->idle.next, Exchange, link));
}

static ByteBuffer pack_request(uint32_t id, const char *method, SlotdbValue params) {
    ByteBuffer packed = {0};
    msgpack_packer packer = byte_buffer_packer(&packed);
    wire_pack_request(&packer, id, method, slotdb_count(&params));
    for (uint32_t i = 0; i < slotdb_count(&params); i++)
        msgpack_pack_object(&packer, *slotdb_item(&params, i));
    if (packed.failed) allocated(NULL);
    return packed;
}

/* Gives a message that is known to be well formed. Its parts point into `packed` and `unpacked`. */
static WireMessage unpack_message(const ByteBuffer *packed, msgpack_unpacked *unpacked) {
    WireMessage message;
    msgpack_unpacked_init(unpacked);
    if (msgpack_unpack_next(unpacked, packed->data, packed->size, NULL) != MSGPACK_UNPACK_SUCCESS ||
        wire_read_message(&unpacked->data, &message))
        allocated(NULL);
    return message;
}

/* Takes `packed`. The answer may come, and free the exchange, before this returns. */
static void submit(Exchange *exchange, ByteBuffer packed) {
    msgpack_unpacked unpacked;
    WireMessage request = unpack_message(&packed, &unpacked);
    relay_submit(exchange->relay, &request, byte_buffer_bytes(&packed));
    msgpack_unpacked_destroy(&unpacked);
    byte_buffer_deinit(&packed);
}

static void submit_request(Exchange *exchange) {
    ByteBuffer packed = exchange->request;
    exchange->request = (ByteBuffer){0};
    submit(exchange, packed);
}

static void keep_output(Exchange *exchange, const WireMessage *notification) {
    static const char cut[] = "\n(further output is not shown)\n";
    Bytes text, method = {notification->method.ptr, notification->method.size};
    if (bytes_compare(method, bytes_of("output")) != 0 || notification->params.size < 2 ||
        !slotdb_read_text(&notification->params.ptr[1], &text.data, &text.size) ||
        exchange->output.size > KEPT_OUTPUT_BYTES)
        return;
    byte_buffer_append(&exchange->output, text.data, text.size);
    if (exchange->output.size > KEPT_OUTPUT_BYTES) byte_buffer_append(&exchange->output, cut, strlen(cut));
}

static void take_response(Exchange *exchange, const WireMessage *response) {
    if (response->id == CANCEL_ID) return;
    if (!exchange->on_answer) {
        exchange_free(exchange);
    } else if (response->id == LOGIN_ID && !response->error) {
        submit_request(exchange);
    } else {
        Answer answer = {response->error, response->result, byte_buffer_bytes(&exchange->output),
                         response->id == LOGIN_ID || !relay_is_logged_in(exchange->relay)};
        exchange->on_answer(exchange->context, &answer);
        if (response->id == LOGIN_ID)
            exchange_free(exchange);
        else
            make_idle(exchange);
    }
}

static void on_message(void *owner, Bytes head, Bytes tail) {
    ByteBuffer packed = {0};
    if (!byte_buffer_append(&packed, head.data, head.size) ||
        !byte_buffer_append(&packed, tail.data, tail.size))
        allocated(NULL);
    msgpack_unpacked unpacked;
    WireMessage message = unpack_message(&packed, &unpacked);
    if (message.kind == WIRE_RESPONSE)
        take_response(owner, &message);
    else
        keep_output(owner, &message);
    msgpack_unpacked_destroy(&unpacked);
    byte_buffer_deinit(&packed);
}

static void on_end(void *owner, const char *reason);

static const RelayEvents relay_events = {.on_message = on_message, .on_end = on_end};

static void on_end(void *owner, const char *reason) {
    Exchange *exchange = owner;
    if (link_is_alone(&exchange->start.link)) {
        exchange_free(exchange);
        return;
    }
    /* It was idle, and has been taken for a request that has yet to start. */
    relay_close(exchange->relay);
    exchange->relay = relay_new(exchange->exchanges->relays, &relay_events, exchange);
}

static void start(Deferred *deferred) {
    Exchange *exchange = OWNER_OF(deferred, Exchange, start);
    if (exchange->token_size == 0)
        submit_request(exchange);
    else
        submit(exchange, pack_request(LOGIN_ID, "login", SLOTDB_LIST(slotdb_text(exchange->token))));
}

static Exchange *take_idle(Exchanges *exchanges, Bytes token) {
    for (Link *link = exchanges->idle.previous; link != &exchanges->idle; link = link->previous) {
        Exchange *exchange = OWNER_OF(link, Exchange, link);
        /* Tokens of one issuer begin alike and end with their signatures, so the ends are compared first. */
        size_t ending = token.size < 16 ? token.size : 16, start = token.size - ending;
        if (exchange->token_size != token.size ||
            sodium_memcmp(exchange->token + start, token.data + start, ending) != 0 ||
            sodium_memcmp(exchange->token, token.data, start) != 0)
            continue;
        link_remove(link);
        exchange->is_idle = false;
        exchanges->idle_count--;
        return exchange;
    }
    return NULL;
}

static Exchange *exchange_new(Exchanges *exchanges, Bytes token) {
    Exchange *exchange = allocated(calloc(1, sizeof *exchange + token.size + 1));
    exchange->exchanges = exchanges;
    exchange->relay = relay_new(exchanges->relays, &relay_events, exchange);
    exchange->token_size = token.size;
    memcpy(exchange->token, token.data, token.size);
    link_init(&exchange->link);
    deferred_init(&exchange->start, start);
    return exchange;
}

Exchange *exchange_start(Exchanges *exchanges, const char *token, const char *method, SlotdbValue params,
                         OnAnswer *on_answer, void *context) {
    Exchange *exchange = take_idle(exchanges, bytes_of(token));
    if (!exchange) exchange = exchange_new(exchanges, bytes_of(token));
    exchange->on_answer = on_answer;
    exchange->context = context;
    exchange->request = pack_request(REQUEST_ID, method, params);
    loop_defer(exchanges->loop, &exchange->start);
    return exchange;
}

void exchange_abandon(Exchange *exchange) {
    if (exchange->request.size > 0) {
        exchange_free(exchange);
        return;
    }
    shelve(exchange, &exchange->exchanges->abandoned);
    submit(exchange, pack_request(CANCEL_ID, "cancel", SLOTDB_LIST(slotdb_int(REQUEST_ID))));
}

size_t exchange_buffered(const Exchange *exchange) {
    return exchange->request.size + exchange->output.size + relay_buffered(exchange->relay);
}

void exchanges_init(Exchanges *exchanges, Loop *loop, Relays *relays) {
    *exchanges = (Exchanges){.loop = loop, .relays = relays};
    link_init(&exchanges->idle);
    link_init(&exchanges->abandoned);
}

static void free_older(Link *list, int64_t before_ms) {
    FOR_EACH_LINK(link, list) {
        Exchange *exchange = OWNER_OF(link, Exchange, link);
        if (exchange->since_ms >= before_ms) return;
        exchange_free(exchange);
    }
}

void exchanges_tick(Exchanges *exchanges) {
    free_older(&exchanges->idle, loop_now_ms(exchanges->loop) - IDLE_MS);
    free_older(&exchanges->abandoned, loop_now_ms(exchanges->loop) - IDLE_MS);
}

void exchanges_deinit(Exchanges *exchanges) {
    free_older(&exchanges->idle, INT64_MAX);
    free_older(&exchanges->abandoned, INT64_MAX);
}
