#include "clients/web/http/http.h"

#include <limits.h>

struct Http {
    struct MHD_Daemon *daemon;
    uv_poll_t poll;     /* of the daemon's epoll descriptor */
    uv_idle_t when_due; /* active while the daemon has work that no socket announces */
    HashTable visitors; /* by `pipe_key` */
    int open_handles;   /* while it closes */
};

static void run_daemon(Http *http);

static void on_due(uv_idle_t *when_due) {
    run_daemon(OWNER_OF(when_due, Http, when_due));
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    run_daemon(OWNER_OF(poll, Http, poll));
}

static void run_soon(Http *http) {
    uv_idle_start(&http->when_due, on_due);
}

static void run_daemon(Http *http) {
    MHD_UNSIGNED_LONG_LONG wait_ms;
    uv_idle_stop(&http->when_due);
    MHD_run(http->daemon);
    if (MHD_get_timeout(http->daemon, &wait_ms) == MHD_YES && wait_ms == 0) run_soon(http);
}

/* ---- Requests ---- */

typedef struct {
    const char *name, *value;
} Header;

static enum MHD_Result match_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value) {
    Header *wanted = context;
    if (strcasecmp(name, wanted->name) == 0) wanted->value = value;
    return MHD_YES;
}

const char *http_header(const HttpRequest *request, const char *name) {
    Header wanted = {.name = name};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, match_header, &wanted);
    return wanted.value;
}

static void resume(HttpRequest *request) {
    request->exchange = NULL;
    MHD_resume_connection(request->connection);
    run_soon(request->visitor->visitors->http);
}

void http_respond(HttpRequest *request, unsigned status, struct MHD_Response *response) {
    request->response = allocated(response);
    request->status = status;
    visitor_set_phase(request->visitor, PHASE_RESPONDING);
    if (request->exchange) resume(request);
}

static void on_upgraded(void *http, struct MHD_Connection *connection, void *state, const char *early,
                        size_t early_size, MHD_socket socket, struct MHD_UpgradeResponseHandle *handle) {
    HttpRequest *request = state;
    if (request->visitor) visitor_upgrade(request->visitor, socket, (Bytes){early, early_size});
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
    run_soon(http);
}

void http_respond_upgrade(HttpRequest *request) {
    http_respond(request, MHD_HTTP_SWITCHING_PROTOCOLS,
                 MHD_create_response_for_upgrade(on_upgraded, request->visitor->visitors->http));
}

void http_ask(HttpRequest *request, const char *token, const char *method, SlotdbValue params,
              OnAnswer *on_answer) {
    visitor_set_phase(request->visitor, PHASE_ASKING);
    request->exchange =
        exchange_start(&request->visitor->visitors->exchanges, token, method, params, on_answer, request);
    MHD_suspend_connection(request->connection);
}

static HttpRequest *begin_request(Http *http, struct MHD_Connection *connection, const char *method,
                                  const char *path) {
    int key = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Visitor *visitor = hash_table_get(&http->visitors, (uint64_t)key);
    if (!visitor) return NULL;
    visitor->request = allocated(malloc(sizeof *visitor->request));
    *visitor->request = (HttpRequest){.visitor = visitor,
                                      .connection = connection,
                                      .method = method,
                                      .path = path,
                                      .body.limit = (size_t)visitor->visitors->config->max_message_bytes};
    return visitor->request;
}

/* libmicrohttpd calls this for the headers, for each piece of the body, at the end, and after a resume. */
static enum MHD_Result on_request(void *http, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state) {
    bool is_head = !*state;
    if (is_head) *state = begin_request(http, connection, method, path);
    HttpRequest *request = *state;
    if (!request || !request->visitor) return MHD_NO;
    if (is_head) {
        route_head(request);
    } else if (*piece_size) {
        /* No response can be queued in the middle of a body, so the rest of one that is too large is dropped.
         */
        request->is_too_large |= !byte_buffer_append(&request->body, piece, *piece_size);
        *piece_size = 0;
    } else if (!request->response) {
        route_request(request);
        byte_buffer_deinit(&request->body);
    }
    if (!request->response) return MHD_YES;
    enum MHD_Result queued = MHD_queue_response(connection, request->status, request->response);
    MHD_destroy_response(request->response);
    request->response = NULL;
    return queued;
}

static void on_request_end(void *http, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode why) {
    HttpRequest *request = *state;
    if (!request) return;
    assert(!request->exchange); /* a suspended connection does not end */
    if (request->visitor) {
        request->visitor->request = NULL;
        visitor_set_phase(request->visitor, PHASE_AWAITED);
    }
    if (request->response) MHD_destroy_response(request->response);
    byte_buffer_deinit(&request->body);
    free(request);
    *state = NULL;
}

size_t http_buffered(const HttpRequest *request) {
    return request->body.size + request->response_bytes +
           (request->exchange ? exchange_buffered(request->exchange) : 0);
}

/* A %00 would end the path early, so it becomes a character that no served name has. */
static size_t unescape(void *context, struct MHD_Connection *connection, char *text) {
    size_t size = MHD_http_unescape(text);
    for (size_t i = 0; i < size; i++)
        if (!text[i]) text[i] = '\1';
    return size;
}

/* ---- Connections ---- */

bool http_adopt(Visitor *visitor) {
    Http *http = visitor->visitors->http;
    if (!hash_table_put(&http->visitors, (uint64_t)visitor->pipe_key, visitor)) allocated(NULL);
    run_soon(http);
    return MHD_add_connection(http->daemon, visitor->pipe_key, &(struct sockaddr){.sa_family = AF_UNIX},
                              sizeof(struct sockaddr)) == MHD_YES;
}

void http_forget(Visitor *visitor) {
    Http *http = visitor->visitors->http;
    /* If libmicrohttpd has closed its end, that descriptor may be another visitor's by now. */
    if (hash_table_get(&http->visitors, (uint64_t)visitor->pipe_key) == visitor)
        hash_table_remove(&http->visitors, (uint64_t)visitor->pipe_key);
    HttpRequest *request = visitor->request;
    if (!request) return;
    if (request->exchange) {
        exchange_abandon(request->exchange);
        resume(request);
    }
    request->visitor = NULL;
    visitor->request = NULL;
}

Http *http_open(Loop *loop) {
    Http *http = allocated(calloc(1, sizeof *http));
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                                        MHD_ALLOW_UPGRADE,
                                    0, NULL, NULL, on_request, http, MHD_OPTION_NOTIFY_COMPLETED,
                                    on_request_end, http, MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
                                    MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, MHD_OPTION_END);
    if (!http->daemon) {
        free(http);
        cli_fail("libmicrohttpd cannot start");
        return NULL;
    }
    uv_idle_init(&loop->uv, &http->when_due);
    uv_poll_init(&loop->uv, &http->poll,
                 MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_poll_start(&http->poll, UV_READABLE, on_poll);
    return http;
}

static void free_http(uv_handle_t *handle) {
    Http *http = handle->data;
    if (--http->open_handles == 0) free(http);
}

void http_close(Http *http) {
    run_daemon(http); /* takes back the connections that were resumed */
    http->poll.data = http->when_due.data = http;
    http->open_handles = 2;
    uv_close((uv_handle_t *)&http->poll, free_http);
    MHD_stop_daemon(http->daemon);
    hash_table_deinit(&http->visitors);
    uv_close((uv_handle_t *)&http->when_due, free_http);
}
