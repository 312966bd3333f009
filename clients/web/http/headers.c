#include "clients/web/http/headers.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#define BLANKS " \t"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"

static bool is_port_or_end(const char *text) {
    return !*text || (*text == ':' && text[1] && !text[1 + strspn(text + 1, DIGITS)]);
}

char *origin_new(const char *typed) {
    AUTO_TEXT char *origin = format_new("%s", typed);
    size_t size = 0;
    for (; origin[size]; size++) origin[size] = (char)tolower((unsigned char)origin[size]);
    if (size > 0 && origin[size - 1] == '/') origin[size - 1] = '\0';
    char *host = origin + strspn(origin, LETTERS DIGITS "+-.");
    if (host == origin || strncmp(host, "://", 3) != 0) return NULL;
    host += 3;
    char *port =
        host + (*host == '[' ? 1 + strspn(host + 1, DIGITS "abcdef:.") : strspn(host, LETTERS DIGITS "-._"));
    if (port == host || (*host == '[' && *port++ != ']') || !is_port_or_end(port)) return NULL;
    if ((strncmp(origin, "http:", 5) == 0 && strcmp(port, ":80") == 0) ||
        (strncmp(origin, "https:", 6) == 0 && strcmp(port, ":443") == 0))
        *port = '\0';
    return format_new("%s", origin);
}

bool host_is_local(const char *host) {
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < LENGTH_OF(names); i++)
        if (strncasecmp(host, names[i], strlen(names[i])) == 0)
            return is_port_or_end(host + strlen(names[i]));
    return false;
}

static bool is_origin_of(const char *origin, const char *scheme, const char *host) {
    return strncasecmp(origin, scheme, strlen(scheme)) == 0 && strcasecmp(origin + strlen(scheme), host) == 0;
}

bool origin_is_allowed(const GatewayConfig *config, const char *origin, const char *host) {
    for (size_t i = 0; i < config->origins.count; i++)
        if (strcasecmp(origin, config->origins.items[i]) == 0) return true;
    if (!host) return false;
    if (config->tls_cert || config->is_behind_proxy) return is_origin_of(origin, "https://", host);
    /* Without a certificate, nothing shows that another name is really this machine's. */
    return host_is_local(host) && is_origin_of(origin, "http://", host);
}

const char *bearer_token(const char *authorization) {
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) return NULL;
    const char *token = authorization + strlen(scheme);
    token += strspn(token, BLANKS);
    return *token ? token : NULL;
}

bool header_lists(const char *header, const char *word) {
    while (header && *header) {
        header += strspn(header, BLANKS ",");
        size_t size = strcspn(header, BLANKS ",");
        if (size == strlen(word) && strncasecmp(header, word, size) == 0) return true;
        header += size;
    }
    return false;
}

bool forwarded_address(const char *header, struct in6_addr *address) {
    if (!header) return false;
    const char *comma = strrchr(header, ','), *last = comma ? comma + 1 : header;
    last += strspn(last, BLANKS);
    AUTO_TEXT char *text =
        format_new("%s%.*s", strchr(last, ':') ? "" : "::ffff:", (int)strcspn(last, BLANKS), last);
    return inet_pton(AF_INET6, text, address) == 1;
}
