/* A gateway's process: its listener, its certificate, its signals and its clock. */
#include "clients/web/gateway.h"

#include "clients/web/http/visitor.h"
#include "protocol/tls_context.h"

#include <errno.h>
#include <netdb.h>
#include <sodium.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    TICK_MS = 100,
    STOP_MS = 2000, /* for the requests that are under way */
    ACCEPTS_AT_ONCE = 64,
    /* A WebSocket takes two descriptors. These are for the rest, such as HTTP requests, which take up to
       four. */
    SPARE_DESCRIPTORS = 512,
};

struct Gateway {
    GatewayConfig *config;
    Loop loop;
    Relays *relays;
    Visitors visitors;
    SSL_CTX *tls; /* or NULL */
    int listener; /* -1 once it is stopping */
    char *address;
    uv_poll_t listener_poll;
    uv_timer_t ticker;
    uv_signal_t signals[3];
    int64_t stop_at_ms;
};

/* Allows as many descriptors as the system will, and gives the number of connections that fit. */
static int64_t connections_possible(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    int64_t descriptors = limit.rlim_max < INT32_MAX ? (int64_t)limit.rlim_max : INT32_MAX;
    return descriptors < 2 * SPARE_DESCRIPTORS ? descriptors / 4 : (descriptors - SPARE_DESCRIPTORS) / 2;
}

GatewayConfig gateway_default_config(const Cli *cli) {
    return (GatewayConfig){.servers = cli->address,
                           .servers_ca = cli_option(cli, "tls-ca"),
                           .max_connections = 10000,
                           .max_per_address = 1000,
                           .max_rate = 2000,
                           .max_message_bytes = 1 << 20,
                           .max_buffered_bytes = 512 << 20,
                           .idle_ms = 60000,
                           .failover_ms = -1};
}

/* ---- Listening ---- */

static void on_connection(uv_poll_t *poll, int status, int events) {
    Gateway *gateway = poll->data;
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        struct sockaddr_storage address;
        int socket = accept4(gateway->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address},
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            bool lacks_descriptors = errno == EMFILE || errno == ENFILE;
            if (lacks_descriptors && !visitors_evict_stranger(&gateway->visitors))
                uv_poll_stop(poll); /* until a tick */
            return;
        }
        SSL *tls = gateway->tls ? allocated(SSL_new(gateway->tls)) : NULL;
        if (tls) SSL_set_accept_state(tls);
        visitors_admit(&gateway->visitors, socket, tls, (struct sockaddr *)&address);
    }
}

/* NULL, and reported, if `listen` is not an address. */
static struct addrinfo *resolve(const char *listen) {
    AUTO_TEXT char *text = format_new("%s", listen);
    char *host = text, *colon = strrchr(text, ':');
    int64_t port;
    if (!colon || colon == host || !read_integer(colon + 1, &port) || port < 0 || port > UINT16_MAX) {
        cli_fail("cannot listen on '%s': write HOST:PORT, such as 127.0.0.1:8080", listen);
        return NULL;
    }
    *colon = '\0';
    if (*host == '[' && colon[-1] == ']') host++, colon[-1] = '\0';
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int failure = getaddrinfo(host, colon + 1, &hints, &found);
    if (failure) cli_fail("cannot listen on %s: %s", listen, gai_strerror(failure));
    return failure ? NULL : found;
}

static bool listen_on(Gateway *gateway, const struct addrinfo *wanted) {
    GatewayConfig *config = gateway->config;
    struct in6_addr mapped = address_of_socket(wanted->ai_addr);
    if (!address_is_loopback(&mapped) && !config->tls_cert && !config->is_behind_proxy)
        return cli_fail("%s is beyond loopback, where tokens need TLS; give --tls-cert and --tls-key, or "
                        "--behind-proxy if a proxy has the certificate",
                        config->listen);
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char port[NI_MAXSERV];
    int listener = gateway->listener =
        socket(wanted->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, wanted->ai_addr, wanted->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, NULL, 0, port, sizeof port, NI_NUMERICSERV) != 0)
        return cli_fail("cannot listen on %s: %s", config->listen, strerror(errno));
    gateway->address =
        format_new("%.*s:%s", (int)(strrchr(config->listen, ':') - config->listen), config->listen, port);
    return true;
}

static bool open_listener(Gateway *gateway) {
    struct addrinfo *found = resolve(gateway->config->listen);
    bool is_open = found && listen_on(gateway, found);
    if (found) freeaddrinfo(found);
    return is_open;
}

/* On failure the old certificate stays. */
static bool load_certificate(Gateway *gateway) {
    SSL_CTX *loaded;
    Error error;
    if (!gateway->config->tls_cert) return true;
    if (tls_context_new(gateway->config->tls_cert, gateway->config->tls_key, &loaded, &error))
        return cli_fail("%s", error.message);
    SSL_CTX_free(gateway->tls);
    gateway->tls = loaded;
    return true;
}

/* ---- Running ---- */

static void on_tick(uv_timer_t *ticker) {
    Gateway *gateway = ticker->data;
    relays_tick(gateway->relays);
    visitors_tick(&gateway->visitors);
    if (gateway->listener >= 0) {
        if (!uv_is_active((uv_handle_t *)&gateway->listener_poll))
            uv_poll_start(&gateway->listener_poll, UV_READABLE, on_connection);
        return;
    }
    visitors_dismiss(&gateway->visitors);
    if (gateway->visitors.count == 0 || loop_now_ms(&gateway->loop) >= gateway->stop_at_ms)
        uv_stop(ticker->loop);
}

static void on_signal(uv_signal_t *signal, int number) {
    Gateway *gateway = signal->data;
    if (number == SIGHUP) {
        if (gateway->tls && load_certificate(gateway))
            cli_note("Loaded %s again.", gateway->config->tls_cert);
    } else if (gateway->listener >= 0) {
        uv_close((uv_handle_t *)&gateway->listener_poll, NULL);
        close(gateway->listener);
        gateway->listener = -1;
        gateway->stop_at_ms = loop_now_ms(&gateway->loop) + STOP_MS;
    }
}

static void start_handles(Gateway *gateway) {
    /* The inspector runs in a terminal, and ends with it. */
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    uv_loop_t *loop = &gateway->loop.uv;
    for (size_t i = 0; i < LENGTH_OF(numbers) - (gateway->config->inspector != NULL); i++) {
        uv_signal_init(loop, &gateway->signals[i]);
        gateway->signals[i].data = gateway;
        uv_signal_start(&gateway->signals[i], on_signal, numbers[i]);
    }
    uv_poll_init(loop, &gateway->listener_poll, gateway->listener);
    uv_timer_init(loop, &gateway->ticker);
    gateway->listener_poll.data = gateway->ticker.data = gateway;
    uv_timer_start(&gateway->ticker, on_tick, 0, TICK_MS);
}

static void gateway_free(Gateway *gateway) {
    if (gateway->relays) relays_close(gateway->relays);
    loop_deinit(&gateway->loop);
    if (gateway->listener >= 0) close(gateway->listener);
    SSL_CTX_free(gateway->tls);
    free(gateway->address);
    free(gateway);
}

Gateway *gateway_open(GatewayConfig *config) {
    signal(SIGPIPE, SIG_IGN); /* OpenSSL writes with write(2) */
    int64_t possible = connections_possible();
    if (config->max_connections > possible) {
        config->max_connections = possible;
        if (!config->inspector) cli_note("`ulimit -n` allows only %lld connections.", (long long)possible);
    }
    Gateway *gateway = allocated(malloc(sizeof *gateway));
    *gateway = (Gateway){.config = config, .listener = -1};
    if (sodium_init() < 0 || loop_init(&gateway->loop) != 0) {
        free(gateway);
        cli_fail("cannot start the event loop");
        return NULL;
    }
    if (load_certificate(gateway) && open_listener(gateway))
        gateway->relays = relays_open(&gateway->loop, config);
    if (!gateway->relays || !visitors_init(&gateway->visitors, &gateway->loop, config, gateway->relays)) {
        gateway_free(gateway);
        return NULL;
    }
    start_handles(gateway);
    return gateway;
}

const char *gateway_address(const Gateway *gateway) {
    return gateway->address;
}

void gateway_run(Gateway *gateway) {
    uv_run(&gateway->loop.uv, UV_RUN_DEFAULT);
    visitors_deinit(&gateway->visitors);
    gateway_free(gateway);
}
