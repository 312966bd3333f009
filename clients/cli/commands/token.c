/* `slotdb token`: signs a JSON Web Token, for development. */
#include "clients/cli/print/print.h"

#include <errno.h>
#include <jansson.h>
#include <jwt.h>
#include <string.h>
#include <time.h>

enum { SECRET_MAX_BYTES = 64 << 10, DEFAULT_SECONDS = 3600 };

/* NAME=TEXT, or NAME:=JSON. */
static bool add_claim(Cli *cli, json_t *claims, const char *given) {
    const char *equals = strchr(given, '=');
    bool is_json = equals && equals > given && equals[-1] == ':';
    int name_size = equals ? (int)(equals - given) - is_json : 0;
    if (name_size == 0) return cli_misuse(cli, "--claim takes NAME=TEXT or NAME:=JSON, not '%s'", given);
    AUTO_TEXT char *name = format_new("%.*s", name_size, given);
    json_t *value = is_json ? json_loads(equals + 1, JSON_DECODE_ANY, NULL) : json_string(equals + 1);
    if (json_object_get(claims, name)) {
        json_decref(value);
        return cli_misuse(cli, "the claim '%s' is given twice", name);
    }
    return json_object_set_new(claims, name, value) == 0 ||
           cli_misuse(cli, "the claim '%s' is not %s", name, is_json ? "JSON" : "UTF-8");
}

static bool gather_claims(Cli *cli, json_t *claims) {
    static const char *const options[][2] = {{"sub", "sub"}, {"issuer", "iss"}, {"audience", "aud"}};
    for (size_t i = 0; i < LENGTH_OF(options); i++) {
        const char *value = cli_option(cli, options[i][0]);
        if (value && json_object_set_new(claims, options[i][1], json_string(value)) != 0)
            return cli_misuse(cli, "--%s is not UTF-8", options[i][0]);
    }
    int64_t seconds = DEFAULT_SECONDS;
    if (!cli_number_option(cli, "expires", 1, INT32_MAX, &seconds)) return false;
    json_object_set_new(claims, "exp", json_integer(time(NULL) + seconds));
    for (const GivenOption *given = cli->given; given < cli->given + cli->given_count; given++)
        if (strcmp(given->option->name, "claim") == 0 && !add_claim(cli, claims, given->value)) return false;
    return true;
}

static bool set_secret(jwt_t *token, const char *path) {
    static unsigned char secret[SECRET_MAX_BYTES + 1];
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(secret, 1, sizeof secret, file) : 0;
    const char *flaw = !file || ferror(file)     ? strerror(errno)
                       : size == 0               ? "it is empty"
                       : size > SECRET_MAX_BYTES ? "it has over 64 KiB"
                                                 : NULL;
    if (file) fclose(file);
    if (!flaw && jwt_set_alg(token, JWT_ALG_HS256, secret, (int)size)) flaw = "out of memory";
    explicit_bzero(secret, size);
    return !flaw || cli_fail("cannot use %s as the secret: %s", path, flaw);
}

static bool print_token(Cli *cli, const json_t *claims) {
    AUTO_TEXT char *text = allocated(json_dumps(claims, JSON_COMPACT));
    jwt_t *token = NULL;
    allocated(jwt_new(&token) || jwt_add_grants_json(token, text) ? NULL : token);
    AUTO_TEXT char *encoded =
        set_secret(token, cli_option(cli, "secret")) ? allocated(jwt_encode_str(token)) : NULL;
    jwt_free(token);
    if (encoded) printf(cli->json ? "\"%s\"\n" : "%s\n", encoded);
    return encoded != NULL;
}

static bool run_token(Cli *cli) {
    const char *subject = cli_option(cli, "sub");
    if (!cli_option(cli, "secret") || !subject || !*subject)
        return cli_misuse(cli, "token needs --secret FILE and --sub NAME");
    json_t *claims = allocated(json_object());
    bool is_done = gather_claims(cli, claims) && print_token(cli, claims);
    json_decref(claims);
    return is_done;
}

const Command command_token = {
    .name = "token",
    .usage = "--secret FILE --sub NAME",
    .summary = "Make a token for an end user, for development",
    .description =
        "Prints a JSON Web Token that a server with the same file as its --token-secret accepts. It needs no "
        "server. To log in with the token, put it in SLOTDB_TOKEN.\n\n"
        "In production, tokens come from whatever signs your users in.",
    .example = "slotdb token --secret token.key --sub ada --claim org=acme\n"
               "slotdb token --secret token.key --sub ada --claim 'teams:=[1, 2]' --expires 60",
    .options = (const CliOption[]){{"secret", "FILE", "sign with the bytes of this file (HS256)"},
                                   {"sub", "NAME", "the user's name"},
                                   {"claim", "CLAIM...", "NAME=TEXT, or NAME:=JSON for any other value"},
                                   {"expires", "SECONDS", "how long the token lasts (3600)"},
                                   {"issuer", "TEXT", "the claim iss"},
                                   {"audience", "TEXT", "the claim aud"},
                                   {0}},
    .run = run_token,
};
