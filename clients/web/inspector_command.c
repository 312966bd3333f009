/* `slotdb web`: a gateway on loopback that serves the inspector, and lends its login to whoever has its
 * token. */
#include "clients/cli/print/print.h"
#include "clients/web/gateway.h"
#include "protocol/wire.h"

#include <sodium.h>
#include <string.h>
#include <unistd.h>

enum { TOKEN_RANDOM_BYTES = 16, SHORTEST_TOKEN = 16, LARGEST_REQUEST_BYTES = 4 << 20 };

#define URL_SAFE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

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

static void announce(const Cli *cli, const Gateway *gateway, const char *token) {
    AUTO_TEXT char *url = format_new("http://%s/?token=%s", gateway_address(gateway), token);
    SlotdbValue answer = SLOTDB_MAP(FIELD("url", slotdb_text(url)));
    if (cli->json)
        print_json(&answer);
    else
        puts(url);
    fflush(stdout);
    if (isatty(STDERR_FILENO)) cli_note("Open this address in a browser. Ctrl-C stops the inspector.");
}

/* The role `call`, which is that of every token, could be shown nothing. */
static bool login_may_read(Cli *cli) {
    SlotdbValue *login;
    if (!cli_call(cli, "whoami", slotdb_list(NULL, 0), &login)) return false;
    bool may_read = !wire_is_text(slotdb_field(login, "role"), "call");
    slotdb_value_free(login);
    return may_read ||
           cli_fail("the inspector needs the role read, and this login has the role call; give --user");
}

static bool run_web(Cli *cli) {
    int64_t port = 0;
    if (!cli_number_option(cli, "port", 0, UINT16_MAX, &port)) return false;
    if (sodium_init() < 0) return cli_fail("there is no source of random numbers for the token");
    AUTO_TEXT char *token = token_new();
    if (!token || !cli_connect(cli) || !login_may_read(cli)) return false;
    AUTO_TEXT char *address = format_new("127.0.0.1:%d", (int)port);
    GatewayConfig config = gateway_default_config(cli);
    config.listen = address;
    config.max_message_bytes = LARGEST_REQUEST_BYTES;
    config.inspector = &(InspectorConfig){.token = token, .db = cli->db};
    Gateway *gateway = gateway_open(&config);
    if (!gateway) return false;
    announce(cli, gateway, token);
    gateway_run(gateway);
    return true;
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
