/* What the gateway answers to each HTTP request, and to whom. */
#include "clients/c/handle.h"
#include "clients/web/http/frames.h"
#include "clients/web/http/headers.h"
#include "clients/web/http/http.h"
#include "clients/web/http/metrics.h"
#include "clients/web/http/rpc_json.h"
#include "clients/web/http/static_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <unistd.h>
#include <xxhash.h>

#define PACKAGE_PATH "/slotdb.js"

static const GatewayConfig *config_of(const HttpRequest *request) {
    return request->visitor->visitors->config;
}

static bool is_at(const HttpRequest *request, const char *path) {
    return strcmp(request->path, path) == 0;
}

static bool is_method(const HttpRequest *request, const char *method) {
    return strcmp(request->method, method) == 0;
}

/* ---- Responses ---- */

static void add_header(HttpRequest *request, const char *name, const char *value) {
    MHD_add_response_header(request->response, name, value);
}

/* `type` may be NULL. `tag` is the ETag of a response that may be kept, or NULL. */
static void respond(HttpRequest *request, unsigned status, const char *type, const char *tag,
                    struct MHD_Response *response) {
    bool is_inspector = config_of(request)->inspector;
    http_respond(request, status, response);
    if (type) add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (tag) add_header(request, MHD_HTTP_HEADER_ETAG, tag);
    add_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, tag && !is_inspector ? "no-cache" : "no-store");
    add_header(request, "X-Content-Type-Options", "nosniff");
    add_header(request, "Referrer-Policy", "same-origin"); /* a page's URL may hold a token */
    add_header(request, "Content-Security-Policy",
               is_inspector
                   ? "default-src 'self'; style-src 'self' 'unsafe-inline'; " /* for the code editor */
                     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                     "require-trusted-types-for 'script'"
                   : "frame-ancestors 'self'");
    add_header(request, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ORIGIN);
    if (request->shared_origin)
        add_header(request, MHD_HTTP_HEADER_ACCESS_CONTROL_ALLOW_ORIGIN, request->shared_origin);
    if (status == MHD_HTTP_UNAUTHORIZED) add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

static struct MHD_Response *empty_response(void) {
    return MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
}

static void respond_with(HttpRequest *request, unsigned status, const char *type,
                         void (*write_body)(FILE *out, const Answer *answer), const Answer *answer) {
    char *body;
    FILE *out = allocated(open_memstream(&body, &request->response_bytes));
    write_body(out, answer);
    if (fclose(out) != 0) allocated(NULL);
    respond(request, status, type, NULL,
            MHD_create_response_from_buffer(request->response_bytes, body, MHD_RESPMEM_MUST_FREE));
}

static void refuse(HttpRequest *request, unsigned status, ErrorCode code, const char *message) {
    SlotdbValue error =
        SLOTDB_MAP(FIELD("code", slotdb_text(error_code_name(code))), FIELD("message", slotdb_text(message)));
    respond_with(request, status, "application/json", rpc_write_answer, &(Answer){.error = &error});
}

/* ---- Who is let in ---- */

static bool has_inspector_token(const HttpRequest *request) {
    const char *token = config_of(request)->inspector->token;
    const char *given = bearer_token(http_header(request, MHD_HTTP_HEADER_AUTHORIZATION));
    if (!given) given = MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, "token");
    return given && strlen(given) == strlen(token) && sodium_memcmp(given, token, strlen(token)) == 0;
}

/* Gives NULL, or why the request is forbidden. */
static const char *check_access(HttpRequest *request) {
    const GatewayConfig *config = config_of(request);
    const char *host = http_header(request, MHD_HTTP_HEADER_HOST),
               *origin = http_header(request, MHD_HTTP_HEADER_ORIGIN);
    if (config->inspector && !host_is_local(host)) return "the Host must be 127.0.0.1 or localhost";
    if (origin && !origin_is_allowed(config, origin, host))
        return config->inspector ? "pages of another origin may not use the inspector"
                                 : "pages of this origin may not use the gateway; see its --origin";
    request->shared_origin = origin;
    if (!config->inspector) return NULL;
    /* Scripts and styles hold no data, and a browser asks for them without the token. */
    const BuiltInFile *file = built_in_file(request->path);
    if ((file && file != built_in_file("/")) || has_inspector_token(request)) return NULL;
    return "open the address that `slotdb web` printed, with its token";
}

/* False once the request is refused. */
static bool is_within_limits(HttpRequest *request) {
    Visitor *visitor = request->visitor;
    const GatewayConfig *config = config_of(request);
    int64_t now_ms = loop_now_ms(visitor->visitors->loop);
    struct in6_addr address;
    if (config->is_behind_proxy && forwarded_address(http_header(request, "X-Forwarded-For"), &address))
        visitor_set_address(visitor, &address);
    if (visitor->visitors->count > (size_t)config->max_connections)
        refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, CODE_LIMIT, "the gateway is full (--max-connections)");
    else if (visitor_is_one_too_many(visitor))
        refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, CODE_LIMIT,
               "this address has too many connections (--max-per-address)");
    else if (allowance_is_spent(&visitor->peer->requests, now_ms))
        refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, CODE_LIMIT,
               "this address makes too many requests (--max-rate)");
    else
        allowance_use(&visitor->peer->requests, now_ms, config->max_rate, 1);
    return !request->response;
}

static void refuse_size(HttpRequest *request) {
    AUTO_TEXT char *message =
        format_new("a request may hold %" PRId64 " KiB%s", config_of(request)->max_message_bytes >> 10,
                   config_of(request)->inspector ? "; use `slotdb exec FILE`" : " (--max-message-kib)");
    refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, CODE_LIMIT, message);
}

void route_head(HttpRequest *request) {
    const char *refusal = check_access(request),
               *length = http_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (refusal)
        refuse(request, MHD_HTTP_FORBIDDEN, CODE_DENIED, refusal);
    else if (is_within_limits(request) && length &&
             strtoull(length, NULL, 10) > (uint64_t)config_of(request)->max_message_bytes)
        refuse_size(request);
}

/* ---- The database ---- */

static void on_rpc_answer(void *request, const Answer *answer) {
    respond_with(request, rpc_status(answer), "application/json", rpc_write_answer, answer);
}

static void serve_rpc(HttpRequest *request) {
    const char *authorization = http_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *token = authorization && !config_of(request)->inspector ? bearer_token(authorization) : "";
    if (!token) {
        refuse(request, MHD_HTTP_UNAUTHORIZED, CODE_DENIED,
               "the header must be `Authorization: Bearer TOKEN`");
        return;
    }
    msgpack_zone *zone = request->visitor->visitors->zone;
    const char *method;
    SlotdbValue params;
    const char *fault = rpc_read_request(byte_buffer_bytes(&request->body), zone, &method, &params);
    if (fault)
        refuse(request, MHD_HTTP_BAD_REQUEST, CODE_BAD_REQUEST, fault);
    else
        http_ask(request, token, method, params, on_rpc_answer);
    msgpack_zone_clear(zone);
}

static void write_metrics(FILE *out, const Answer *answer) {
    metrics_write(out, answer->result);
}

static void on_stats(void *request, const Answer *answer) {
    if (answer->error)
        respond_with(request, MHD_HTTP_SERVICE_UNAVAILABLE, "application/json", rpc_write_answer, answer);
    else
        respond_with(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", write_metrics, answer);
}

/* The command's --as-of, which holds for all of the page's requests. */
static void serve_moment(HttpRequest *request) {
    respond_with(request, MHD_HTTP_OK, "application/json", rpc_write_answer,
                 &(Answer){.result = &config_of(request)->inspector->db->moment});
}

static void serve_websocket(HttpRequest *request) {
    const char *key = http_header(request, "Sec-WebSocket-Key");
    char accept[ACCEPT_KEY_SIZE];
    if (!header_lists(http_header(request, MHD_HTTP_HEADER_UPGRADE), "websocket") ||
        !header_lists(http_header(request, MHD_HTTP_HEADER_CONNECTION), "upgrade") ||
        !header_lists(http_header(request, "Sec-WebSocket-Version"), "13")) {
        refuse(request, MHD_HTTP_UPGRADE_REQUIRED, CODE_BAD_REQUEST, "/ws is for a WebSocket of version 13");
        add_header(request, "Sec-WebSocket-Version", "13");
    } else if (!key || !frames_accept_key(key, accept)) {
        refuse(request, MHD_HTTP_BAD_REQUEST, CODE_BAD_REQUEST,
               "Sec-WebSocket-Key must be 16 bytes in base64");
    } else {
        http_respond_upgrade(request);
        add_header(request, MHD_HTTP_HEADER_UPGRADE, "websocket");
        add_header(request, "Sec-WebSocket-Accept", accept);
    }
}

/* ---- Files ---- */

/* libmicrohttpd leaves out the body of a 304. `version` is any bytes that change with the file. */
static void respond_with_file(HttpRequest *request, Bytes version, struct MHD_Response *response) {
    AUTO_TEXT char *tag = format_new("\"%" PRIx64 "\"", XXH3_64bits(version.data, version.size));
    bool is_known = header_lists(http_header(request, MHD_HTTP_HEADER_IF_NONE_MATCH), tag);
    respond(request, is_known ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK, content_type_of(request->path), tag,
            response);
}

/* The links of an index.html are relative to its folder, so its address must end in a slash. */
static void redirect_to_folder(HttpRequest *request) {
    AUTO_TEXT char *location = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&location, &size));
    for (const char *at = request->path; *at; at++)
        fprintf(out, *at > ' ' && *at < 0x7f && !strchr("%?#\"<>", *at) ? "%c" : "%%%02X",
                (unsigned char)*at);
    fputc('/', out);
    if (fclose(out) != 0) allocated(NULL);
    respond(request, MHD_HTTP_FOUND, NULL, NULL, empty_response());
    add_header(request, MHD_HTTP_HEADER_LOCATION, location);
}

static void serve_file(HttpRequest *request) {
    const GatewayConfig *config = config_of(request);
    const BuiltInFile *file =
        config->inspector || is_at(request, PACKAGE_PATH) ? built_in_file(request->path) : NULL;
    if (file) {
        respond_with_file(
            request, (Bytes){(const char *)file->bytes, file->size},
            MHD_create_response_from_buffer(file->size, (void *)file->bytes, MHD_RESPMEM_PERSISTENT));
        return;
    }
    struct stat status;
    errno = ENOENT;
    int opened = config->static_folder ? static_file_open(config->static_folder, request->path, &status) : -1;
    if (opened < 0 && errno == ENOENT) {
        refuse(request, MHD_HTTP_NOT_FOUND, CODE_NOT_FOUND, "there is no such page");
    } else if (opened < 0) {
        refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, CODE_STORAGE, strerror(errno));
    } else if (S_ISDIR(status.st_mode)) {
        close(opened);
        redirect_to_folder(request);
    } else {
        const int64_t version[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                   (int64_t)status.st_ino};
        fcntl(opened, F_SETFL, 0); /* libmicrohttpd wants a descriptor that blocks */
        respond_with_file(request, (Bytes){(const char *)version, sizeof version},
                          MHD_create_response_from_fd64((uint64_t)status.st_size, opened));
    }
}

/* ---- Routing ---- */

static void serve_preflight(HttpRequest *request, const char *methods) {
    respond(request, MHD_HTTP_NO_CONTENT, NULL, NULL, empty_response());
    add_header(request, MHD_HTTP_HEADER_ALLOW, methods);
    if (!request->shared_origin) return;
    add_header(request, "Access-Control-Allow-Methods", methods);
    add_header(request, "Access-Control-Allow-Headers", "Authorization, Content-Type");
    add_header(request, "Access-Control-Max-Age", "600");
}

void route_request(HttpRequest *request) {
    const char *methods = is_at(request, "/rpc") ? "POST" : is_at(request, "/ws") ? "GET" : "GET, HEAD";
    if (request->is_too_large) {
        refuse_size(request);
    } else if (is_method(request, MHD_HTTP_METHOD_OPTIONS)) {
        serve_preflight(request, methods);
    } else if (!header_lists(methods, request->method)) {
        AUTO_TEXT char *message = format_new("this path takes %s", methods);
        refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, CODE_BAD_REQUEST, message);
        add_header(request, MHD_HTTP_HEADER_ALLOW, methods);
    } else if (is_at(request, "/rpc")) {
        serve_rpc(request);
    } else if (is_at(request, "/ws")) {
        serve_websocket(request);
    } else if (is_at(request, "/metrics") && config_of(request)->inspector) {
        http_ask(request, "", "stats", slotdb_list(NULL, 0), on_stats);
    } else if (is_at(request, "/moment") && config_of(request)->inspector) {
        serve_moment(request);
    } else {
        serve_file(request);
    }
}
