#include "clients/web/http/rpc_json.h"

#include "clients/cli/json_value.h"
#include "clients/cli/print/print.h"

#include <microhttpd.h>

/* These act on the connection, of which an HTTP request has none to itself. */
static const char *const connection_methods[] = {"auth",   "login",   "stale",  "snapshot", "release",
                                                 "watch",  "unwatch", "cancel", "backup",   "dump",
                                                 "verify", "chunk",   "follow"};

static const unsigned statuses[CODE_COUNT] = {
    [CODE_NONE] = MHD_HTTP_INTERNAL_SERVER_ERROR,
    [CODE_BAD_REQUEST] = MHD_HTTP_BAD_REQUEST,
    [CODE_SYNTAX] = MHD_HTTP_BAD_REQUEST,
    [CODE_EXCEPTION] = MHD_HTTP_UNPROCESSABLE_CONTENT,
    [CODE_NOT_FOUND] = MHD_HTTP_NOT_FOUND,
    [CODE_CONFLICT] = MHD_HTTP_CONFLICT,
    [CODE_CONSTRAINT] = MHD_HTTP_CONFLICT,
    [CODE_BUDGET] = MHD_HTTP_UNPROCESSABLE_CONTENT,
    [CODE_LIMIT] = MHD_HTTP_TOO_MANY_REQUESTS,
    [CODE_DENIED] = MHD_HTTP_FORBIDDEN,
    [CODE_STORAGE] = MHD_HTTP_INSUFFICIENT_STORAGE,
    [CODE_GAP] = MHD_HTTP_GONE,
    [CODE_NOT_LEADER] = MHD_HTTP_SERVICE_UNAVAILABLE,
    [CODE_UNKNOWN_OUTCOME] = MHD_HTTP_BAD_GATEWAY,
};

static const char *read_parsed(json_t *json, msgpack_zone *zone, const char **method, SlotdbValue *params) {
    json_t *name = json_object_get(json, "method"), *given = json_object_get(json, "params");
    if (!json_is_string(name) || strlen(json_string_value(name)) != json_string_length(name) ||
        (given && !json_is_array(given)) || json_object_size(json) != (given ? 2U : 1U))
        return "the body must be the JSON {\"method\": \"NAME\", \"params\": [...]}, with no other key";
    *method = zone_text(zone, json_string_value(name), json_string_length(name)).via.str.ptr;
    for (size_t i = 0; i < LENGTH_OF(connection_methods); i++)
        if (strcmp(*method, connection_methods[i]) == 0)
            return "this request needs a connection of its own; send it over /ws";
    size_t count = json_array_size(given);
    SlotdbValue *items = zone_array(zone, count, sizeof *items);
    *params = slotdb_list(items, count);
    const char *fault = NULL;
    for (size_t i = 0; i < count && !fault; i++)
        fault = value_from_json(json_array_get(given, i), JSON_OF_REQUEST, zone, &items[i]);
    return fault;
}

const char *rpc_read_request(Bytes json, msgpack_zone *zone, const char **method, SlotdbValue *params) {
    Bytes byte_order_mark = bytes_of("\xef\xbb\xbf"); /* `curl -d @FILE` sends what an editor saved */
    if (bytes_have_prefix(json, byte_order_mark)) json = bytes_after(json, byte_order_mark.size);
    json_error_t error;
    json_t *parsed =
        json_loadb(json.size ? json.data : "", json.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!parsed) {
        /* jansson's text goes on to quote the input, which may not be UTF-8. */
        const char *near = strstr(error.text, " near ");
        AUTO_TEXT char *fault = format_new("the body is not JSON: %.*s, at line %d, column %d",
                                           near ? (int)(near - error.text) : JSON_ERROR_TEXT_LENGTH,
                                           error.text, error.line, error.column);
        return zone_text(zone, fault, strlen(fault)).via.str.ptr;
    }
    const char *fault = read_parsed(parsed, zone, method, params);
    json_decref(parsed);
    return fault;
}

void rpc_write_answer(FILE *out, const Answer *answer) {
    SlotdbEntry fields[] = {answer->error ? FIELD("error", *answer->error) : FIELD("result", *answer->result),
                            FIELD("output", slotdb_text_sized(answer->output.data, answer->output.size))};
    SlotdbValue body = slotdb_map(fields, answer->output.size ? 2 : 1);
    write_json_object(out, &body);
    fputc('\n', out);
}

unsigned rpc_status(const Answer *answer) {
    if (!answer->error) return MHD_HTTP_OK;
    ErrorCode code = error_code_of(answer->error);
    bool needs_login = answer->lacks_login || slotdb_field(answer->error, "expired");
    return code == CODE_DENIED && needs_login ? MHD_HTTP_UNAUTHORIZED : statuses[code];
}
