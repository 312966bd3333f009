/* Turns HTTP requests into database requests, over a pool of connections. */
#include "clients/web/gateway.h"

#include "core/base/array.h"

#include "clients/cli/json_value.h"
#include "clients/cli/print/print.h"
#include "clients/web/metrics.h"

#include <microhttpd.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LOOK_UP_EVERY_MS = 200, KEPT_OUTPUT_BYTES = 1 << 20 };

struct Gateway {
    Cli *cli;
    pthread_mutex_t lock;
    ARRAY_OF(Slotdb *) idle; /* each request has a connection to itself, so none waits behind another */
};

/* One request, from borrowing a connection to giving it back. */
typedef struct {
    Slotdb *db;
    SlotdbValue *result;
    const char *code, *message; /* of a failure */
    char *output;
    size_t output_size;
} Exchange;

/* These requests would change the state of a pooled connection, which later requests reuse. */
static const char *const refused_methods[] = {"auth", "snapshot", "stale", "watch"};

static void give_back(Gateway *gateway, Slotdb *db) {
    pthread_mutex_lock(&gateway->lock);
    if (!array_append(&gateway->idle, db)) allocated(NULL);
    pthread_mutex_unlock(&gateway->lock);
}

static Slotdb *borrow(Gateway *gateway) {
    pthread_mutex_lock(&gateway->lock);
    Slotdb *db =
        gateway->idle.count ? gateway->idle.items[--gateway->idle.count] : cli_open_connection(gateway->cli);
    pthread_mutex_unlock(&gateway->lock);
    return db;
}

Gateway *gateway_open(Cli *cli) {
    if (!cli_connect(cli)) return NULL;
    Slotdb *first = cli_open_connection(cli);
    if (!first) return NULL;
    Gateway *gateway = allocated(calloc(1, sizeof *gateway));
    gateway->cli = cli;
    pthread_mutex_init(&gateway->lock, NULL);
    give_back(gateway, first);
    return gateway;
}

void gateway_close(Gateway *gateway) {
    for (size_t i = 0; i < gateway->idle.count; i++) slotdb_free(gateway->idle.items[i]);
    pthread_mutex_destroy(&gateway->lock);
    array_deinit(&gateway->idle);
    free(gateway);
}

static void keep_output(void *context, const char *method, const SlotdbValue *params) {
    FILE *printed = context;
    const char *text;
    size_t size;
    if (strcmp(method, "output") != 0 || !slotdb_read_text(slotdb_item(params, 1), &text, &size)) return;
    if (ftell(printed) > KEPT_OUTPUT_BYTES) return;
    fwrite(text, 1, size, printed);
    if (ftell(printed) > KEPT_OUTPUT_BYTES) fputs("\n(further output is not shown)\n", printed);
}

static bool has_hung_up(int browser) {
    return poll(&(struct pollfd){.fd = browser, .events = POLLRDHUP}, 1, 0) > 0;
}

static SlotdbStatus wait_for_reply(Slotdb *db, uint32_t id, int browser, SlotdbValue **result) {
    SlotdbStatus status;
    slotdb_set_timeout(db, LOOK_UP_EVERY_MS);
    do status = slotdb_finish(db, id, result);
    while (status == SLOTDB_TIMEOUT && !has_hung_up(browser));
    if (status == SLOTDB_TIMEOUT) {
        slotdb_cancel(db, id, NULL);
        slotdb_abandon(db, id);
    }
    slotdb_set_timeout(db, 0);
    return status;
}

static void exchange_run(Exchange *exchange, Gateway *gateway, int browser, const char *method,
                         SlotdbValue params) {
    *exchange = (Exchange){.db = borrow(gateway)};
    if (!exchange->db) {
        exchange->code = slotdb_status_name(SLOTDB_CONNECTION);
        exchange->message = "the database cannot be reached";
        return;
    }
    FILE *printed = allocated(open_memstream(&exchange->output, &exchange->output_size));
    slotdb_listen(exchange->db, keep_output, printed);
    uint32_t id;
    SlotdbStatus status = slotdb_start(exchange->db, method, params, &id);
    if (!status) status = wait_for_reply(exchange->db, id, browser, &exchange->result);
    slotdb_listen(exchange->db, NULL, NULL);
    fclose(printed);
    if (!status) return;
    exchange->code = slotdb_status_name(status);
    exchange->message = slotdb_message(exchange->db);
}

static void exchange_end(Exchange *exchange, Gateway *gateway) {
    slotdb_value_free(exchange->result);
    free(exchange->output);
    if (exchange->db) give_back(gateway, exchange->db);
}

static void write_reply(FILE *out, const Exchange *exchange) {
    const SlotdbValue *error = exchange->db ? slotdb_error(exchange->db) : NULL;
    SlotdbValue own_error = SLOTDB_MAP(FIELD("code", slotdb_text(exchange->code)),
                                       FIELD("message", slotdb_text(exchange->message)));
    SlotdbValue output = slotdb_text_sized(exchange->output, (uint32_t)exchange->output_size);
    SlotdbValue reply = SLOTDB_MAP(exchange->code ? FIELD("error", error ? *error : own_error)
                                                  : FIELD("result", *exchange->result),
                                   FIELD("output", exchange->output_size ? output : slotdb_text("")));
    write_json(out, &reply);
}

/* Gives NULL, or what is wrong with the request. */
static const char *read_request(json_t *json, msgpack_zone *zone, const char **method, SlotdbValue *params) {
    *method = json_string_value(json_array_get(json, 0));
    if (!*method || !json_is_array(json_array_get(json, 1)))
        return "the body must be the JSON [method, params]";
    for (size_t i = 0; i < LENGTH_OF(refused_methods); i++)
        if (strcmp(*method, refused_methods[i]) == 0) return "this request needs a connection of its own";
    return value_from_json(json_array_get(json, 1), JSON_OF_REQUEST, zone, params);
}

unsigned gateway_call(Gateway *gateway, int browser, const char *json, size_t size, FILE *out) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    json_t *request = json_loadb(json, size, JSON_ALLOW_NUL, NULL);
    const char *method;
    SlotdbValue params;
    const char *problem = read_request(request, zone, &method, &params);
    Exchange exchange = {.code = slotdb_status_name(SLOTDB_BAD_REQUEST), .message = problem};
    if (!problem) exchange_run(&exchange, gateway, browser, method, params);
    write_reply(out, &exchange);
    exchange_end(&exchange, gateway);
    json_decref(request);
    return problem ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_OK;
}

unsigned gateway_metrics(Gateway *gateway, int browser, FILE *out) {
    Exchange exchange;
    exchange_run(&exchange, gateway, browser, "stats", slotdb_nil());
    if (exchange.code)
        fprintf(out, "%s\n", exchange.message);
    else
        metrics_write(out, exchange.result);
    unsigned status = exchange.code ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
    exchange_end(&exchange, gateway);
    return status;
}
