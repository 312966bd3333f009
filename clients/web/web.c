/* `slotdb web`: the HTTP side of the inspector, and who may use it. */
#include "clients/cli/print/print.h"
#include "clients/web/files.h"
#include "clients/web/gateway.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TOKEN_RANDOM_BYTES = 16,
    SHORTEST_TOKEN = 16,
    LARGEST_BODY_BYTES = 4 << 20,
    MOST_CONNECTIONS = 64,
    IDLE_SECONDS = 60,
};

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define URL_SAFE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

typedef struct {
    Gateway *gateway;
    const char *token;
} WebSite;

/* The body of a request that was let in, as it arrives. */
typedef struct {
    char *bytes;
    size_t size, expected;
} Upload;

typedef struct MHD_Connection Browser;

static const char *const response_headers[][2] = {
    {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; "
                                "frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"}, /* the page's URL contains the token */
    {"Cache-Control", "no-store"},
};

static enum MHD_Result respond(Browser *browser, unsigned status, const char *type, const void *body,
                               size_t size) {
    struct MHD_Response *response =
        allocated(MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    for (size_t i = 0; i < LENGTH_OF(response_headers); i++)
        MHD_add_response_header(response, response_headers[i][0], response_headers[i][1]);
    enum MHD_Result queued = MHD_queue_response(browser, status, response);
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result refuse(Browser *browser, unsigned status, const char *reason) {
    return respond(browser, status, PLAIN_TEXT, reason, strlen(reason));
}

static const char *header(Browser *browser, const char *name) {
    return MHD_lookup_connection_value(browser, MHD_HEADER_KIND, name);
}

/* Guards against DNS rebinding: any other host name may be an attacker's that resolves to 127.0.0.1. Any port
 * is allowed, for tunnels. */
static bool is_local_host(const char *host) {
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < LENGTH_OF(names); i++) {
        if (strncasecmp(host, names[i], strlen(names[i])) != 0) continue;
        const char *port = host + strlen(names[i]);
        return !*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]);
    }
    return false;
}

static bool is_own_origin(const char *origin, const char *host) {
    AUTO_TEXT char *own = format_new("http://%s", host);
    return !origin || strcasecmp(origin, own) == 0;
}

static bool has_token(Browser *browser, const char *token) {
    static const char scheme[] = "Bearer ";
    const char *given = header(browser, MHD_HTTP_HEADER_AUTHORIZATION);
    if (given && strncasecmp(given, scheme, strlen(scheme)) == 0)
        given += strlen(scheme);
    else
        given = MHD_lookup_connection_value(browser, MHD_GET_ARGUMENT_KIND, "token");
    return given && strlen(given) == strlen(token) && sodium_memcmp(given, token, strlen(token)) == 0;
}

static const WebFile *find_file(const char *path) {
    for (const WebFile *file = web_files; file->path; file++)
        if (strcmp(file->path, strcmp(path, "/") == 0 ? "/index.html" : path) == 0) return file;
    return NULL;
}

/* Answers /api with the upload, or /metrics without one. */
static enum MHD_Result ask_database(const WebSite *site, Browser *browser, const Upload *upload) {
    int socket = MHD_get_connection_info(browser, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    AUTO_TEXT char *body = NULL;
    size_t size = 0;
    FILE *out = allocated(open_memstream(&body, &size));
    unsigned status = upload ? gateway_call(site->gateway, socket, upload->bytes, upload->size, out)
                             : gateway_metrics(site->gateway, socket, out);
    fclose(out);
    const char *type = upload ? "application/json" : "text/plain; version=0.0.4; charset=utf-8";
    return respond(browser, status, type, body, size);
}

static enum MHD_Result begin_upload(Browser *browser, void **state) {
    const char *length = header(browser, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (!length) return refuse(browser, MHD_HTTP_LENGTH_REQUIRED, "Content-Length is missing.\n");
    size_t expected = strtoull(length, NULL, 10);
    if (expected > LARGEST_BODY_BYTES)
        return refuse(browser, MHD_HTTP_CONTENT_TOO_LARGE,
                      "A request may hold 4 MiB; use `slotdb exec FILE`.\n");
    Upload *upload = allocated(malloc(sizeof *upload));
    *upload = (Upload){.bytes = allocated(malloc(expected + 1)), .expected = expected};
    *state = upload;
    return MHD_YES;
}

static enum MHD_Result route(const WebSite *site, Browser *browser, const char *path, const char *method,
                             void **state) {
    const char *host = header(browser, MHD_HTTP_HEADER_HOST);
    if (!is_local_host(host))
        return refuse(browser, MHD_HTTP_FORBIDDEN, "The Host must be 127.0.0.1 or localhost.\n");
    if (!is_own_origin(header(browser, MHD_HTTP_HEADER_ORIGIN), host))
        return refuse(browser, MHD_HTTP_FORBIDDEN, "Pages of another Origin may not use the inspector.\n");

    /* Scripts and styles hold no data, and a browser asks for them without the token. */
    const WebFile *file = find_file(path);
    if ((!file || file == find_file("/")) && !has_token(browser, site->token))
        return refuse(browser, MHD_HTTP_FORBIDDEN,
                      "Open the address that `slotdb web` printed, with its token.\n");

    bool is_api = strcmp(path, "/api") == 0;
    if (!file && !is_api && strcmp(path, "/metrics") != 0)
        return refuse(browser, MHD_HTTP_NOT_FOUND, "There is no such page.\n");
    bool reads = strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
    if (is_api ? strcmp(method, MHD_HTTP_METHOD_POST) != 0 : !reads)
        return refuse(browser, MHD_HTTP_METHOD_NOT_ALLOWED, is_api ? "Use POST.\n" : "Use GET.\n");
    if (is_api) return begin_upload(browser, state);
    if (file) return respond(browser, MHD_HTTP_OK, file->content_type, file->bytes, file->size);
    return ask_database(site, browser, NULL);
}

static enum MHD_Result on_request(void *site, Browser *browser, const char *path, const char *method,
                                  const char *version, const char *chunk, size_t *chunk_size, void **state) {
    (void)version;
    Upload *upload = *state;
    if (!upload) return route(site, browser, path, method, state);
    if (!*chunk_size) return ask_database(site, browser, upload);
    if (*chunk_size > upload->expected - upload->size) return MHD_NO;
    memcpy(upload->bytes + upload->size, chunk, *chunk_size);
    upload->size += *chunk_size;
    *chunk_size = 0;
    return MHD_YES;
}

static void on_request_end(void *context, Browser *browser, void **state,
                           enum MHD_RequestTerminationCode why) {
    (void)context, (void)browser, (void)why;
    Upload *upload = *state;
    if (upload) free(upload->bytes);
    free(upload);
}

static char *token_new(void) {
    const char *chosen = getenv("SLOTDB_WEB_TOKEN");
    if (chosen && *chosen) {
        if (strlen(chosen) >= SHORTEST_TOKEN && !chosen[strspn(chosen, URL_SAFE)])
            return format_new("%s", chosen);
        cli_fail("SLOTDB_WEB_TOKEN must be at least %d letters, digits, - or _", SHORTEST_TOKEN);
        return NULL;
    }
    unsigned char random[TOKEN_RANDOM_BYTES];
    char hex[2 * TOKEN_RANDOM_BYTES + 1];
    randombytes_buf(random, sizeof random);
    return format_new("%s", sodium_bin2hex(hex, sizeof hex, random, sizeof random));
}

static void announce(const Cli *cli, struct MHD_Daemon *daemon, const char *token) {
    unsigned port = MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
    AUTO_TEXT char *url = format_new("http://127.0.0.1:%u/?token=%s", port, token);
    SlotdbValue answer = SLOTDB_MAP(FIELD("url", slotdb_text(url)));
    if (cli->json)
        print_json(&answer);
    else
        puts(url);
    fflush(stdout);
    if (isatty(STDERR_FILENO)) cli_note("Open this address in a browser. Ctrl-C stops the inspector.");
}

static bool serve(Cli *cli, WebSite *site, uint16_t port) {
    /* libmicrohttpd's threads inherit the signal mask, so only this thread receives these signals. */
    sigset_t stops, before;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, &before);

    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, port, NULL, NULL,
                         on_request, site, MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_NOTIFY_COMPLETED,
                         on_request_end, NULL, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (daemon) {
        announce(cli, daemon, site->token);
        int number;
        sigwait(&stops, &number);
        MHD_stop_daemon(daemon);
    } else {
        cli_fail("cannot listen on 127.0.0.1:%u: %s; choose another with --port", port, strerror(errno));
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return daemon != NULL;
}

static bool run_web(Cli *cli) {
    int64_t port = 0;
    if (!cli_number_option(cli, "port", 0, UINT16_MAX, &port)) return false;
    if (sodium_init() < 0) return cli_fail("there is no source of random numbers for the token");
    AUTO_TEXT char *token = token_new();
    WebSite site = {.token = token, .gateway = token ? gateway_open(cli) : NULL};
    if (!site.gateway) return false;
    bool served = serve(cli, &site, (uint16_t)port);
    gateway_close(site.gateway);
    return served;
}

const Command command_web = {
    .name = "web",
    .summary = "Serve an inspector for the browser, and metrics for Prometheus",
    .description =
        "Prints an address on 127.0.0.1 and serves it until Ctrl-C. The address holds a token, and "
        "whoever has that can do all that this command's login can.\n\n"
        "The path /metrics takes the same token, in the address or as a bearer token. To keep one "
        "token across restarts, set SLOTDB_WEB_TOKEN.",
    .example = "slotdb web\nslotdb --data slotdb-data web --port 7569",
    .options = (const CliOption[]){{"port", "PORT", "listen on this port, not on any free one"}, {0}},
    .makes_database = true,
    .run = run_web,
};
