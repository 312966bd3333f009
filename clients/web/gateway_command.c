/* `slotdb gateway`: its options. */
#include "clients/web/gateway.h"
#include "clients/web/http/headers.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

static bool read_origins(Cli *cli, GatewayConfig *config) {
    for (int i = 0; i < cli->given_count; i++) {
        if (strcmp(cli->given[i].option->name, "origin") != 0) continue;
        char *origin = origin_new(cli->given[i].value);
        if (!origin)
            return cli_misuse(
                cli, "--origin takes one origin with no path, such as https://app.example.com, not '%s'",
                cli->given[i].value);
        must_append(&config->origins, origin);
    }
    return true;
}

/* For an option that counts in units of 2^`shift` bytes. */
static bool read_size(Cli *cli, const char *name, int shift, int64_t most, int64_t *bytes) {
    int64_t units = *bytes >> shift;
    if (!cli_number_option(cli, name, 1, most, &units)) return false;
    *bytes = units << shift;
    return true;
}

static bool read_limits(Cli *cli, GatewayConfig *config) {
    return cli_number_option(cli, "max-connections", 1, INT32_MAX, &config->max_connections) &&
           cli_number_option(cli, "max-per-address", 1, INT32_MAX, &config->max_per_address) &&
           cli_number_option(cli, "max-rate", 1, 1000000, &config->max_rate) &&
           read_size(cli, "max-message-kib", 10, 1 << 20, &config->max_message_bytes) &&
           read_size(cli, "max-buffers-mib", 20, 1 << 30, &config->max_buffered_bytes) &&
           cli_number_option(cli, "idle-ms", 200, INT32_MAX, &config->idle_ms) &&
           cli_number_option(cli, "failover-ms", 0, INT32_MAX, &config->failover_ms);
}

static bool is_inside(const char *file, const char *folder) {
    AUTO_TEXT char *inner = realpath(file, NULL);
    AUTO_TEXT char *outer = realpath(folder, NULL);
    return inner && outer && strncmp(inner, outer, strlen(outer)) == 0 && inner[strlen(outer)] == '/';
}

/* Catches `--static .` in a project's folder, which would publish its data and its keys. */
static bool check_folder(const GatewayConfig *config) {
    const char *path = config->static_folder;
    if (config->tls_key && is_inside(config->tls_key, path))
        return cli_fail("--static would give the key %s to anyone; serve a folder of pages alone",
                        config->tls_key);
    DIR *folder = opendir(path);
    if (!folder) return cli_fail("cannot serve %s: %s", path, strerror(errno));
    bool is_safe = true;
    for (const struct dirent *entry; is_safe && (entry = readdir(folder));) {
        bool is_hidden = entry->d_name[0] == '.' && entry->d_name[1];
        AUTO_TEXT char *data = format_new("%s/data.mdb", entry->d_name);
        if (!is_hidden && faccessat(dirfd(folder), data, F_OK, 0) == 0)
            is_safe =
                cli_fail("%s/%s is a database's directory, which --static would give to anyone; serve a "
                         "folder of pages alone",
                         path, entry->d_name);
    }
    closedir(folder);
    return is_safe;
}

static bool read_options(Cli *cli, GatewayConfig *config) {
    config->listen = cli_option(cli, "listen");
    config->tls_cert = cli_option(cli, "tls-cert");
    config->tls_key = cli_option(cli, "tls-key");
    config->static_folder = cli_option(cli, "static");
    config->is_behind_proxy = cli_option(cli, "behind-proxy");
    config->refuses_passwords = cli_option(cli, "no-passwords");
    if (!config->listen) return cli_misuse(cli, "give --listen HOST:PORT");
    if (!config->tls_cert != !config->tls_key) return cli_misuse(cli, "--tls-cert and --tls-key go together");
    return cli_refuse_options(
               cli, "is not for the gateway, which has no login of its own and needs a running server",
               (const char *const[]){"data", "user", "stale", "read-budget-ms", NULL}) &&
           read_origins(cli, config) && read_limits(cli, config) &&
           (!config->static_folder || check_folder(config));
}

static bool run_gateway(Cli *cli) {
    GatewayConfig config = gateway_default_config(cli);
    Gateway *gateway = read_options(cli, &config) ? gateway_open(&config) : NULL;
    bool has_started = gateway != NULL;
    if (has_started) {
        printf("ready %s\n", gateway_address(gateway));
        fflush(stdout);
        gateway_run(gateway);
    }
    for (size_t i = 0; i < config.origins.count; i++) free(config.origins.items[i]);
    array_deinit(&config.origins);
    return has_started;
}

const Command command_gateway = {
    .name = "gateway",
    .usage = "--listen HOST:PORT",
    .summary = "Let browsers reach the database, over HTTP and WebSocket",
    .description =
        "Prints `ready HOST:PORT`, and serves until SIGTERM or Ctrl-C. POST /rpc takes a request as JSON "
        "with a bearer token, /ws carries MessagePack-RPC, and /slotdb.js is the TypeScript package "
        "for browsers. SIGHUP loads the certificate again.\n\n"
        "The gateway has no login of its own: each client logs in, and the server decides what it may "
        "do. It refuses a server that has no users.",
    .example = "slotdb gateway --listen 127.0.0.1:8080 --static public\n"
               "slotdb gateway --listen 0.0.0.0:443 --tls-cert site.pem --tls-key site.key",
    .options =
        (const CliOption[]){
            {"listen", "HOST:PORT", "where to listen; port 0 is any free one"},
            {"static", "DIR", "serve the files of this folder to anyone"},
            {"origin", "ORIGIN...", "let pages of this origin in, besides the gateway's own"},
            {"tls-cert", "FILE", "serve HTTPS with this PEM certificate chain"},
            {"tls-key", "FILE", "the certificate's PEM key"},
            {"behind-proxy", NULL,
             "a proxy has the certificate, and gives each client's address in X-Forwarded-For"},
            {"no-passwords", NULL, "refuse auth, so that only tokens log in"},
            {"max-connections", "N", "of all clients (10000)"},
            {"max-per-address", "N", "connections of one address other than loopback (1000)"},
            {"max-rate", "N", "requests a second, of one WebSocket or of one address over HTTP (2000)"},
            {"max-message-kib", "N", "the size of a request (1024)"},
            {"max-buffers-mib", "N", "all requests and replies that wait in the gateway (512)"},
            {"idle-ms", "N",
             "how long a client may take to send a request, log in, read or answer a ping (60000)"},
            {"failover-ms", "N",
             "how long requests wait for a server (3000, or 10000 with several addresses)"},
            {0}},
    .run = run_gateway,
};
