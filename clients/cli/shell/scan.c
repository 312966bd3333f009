/* Follows brackets, texts and comments from line to line, to find where an input ends. */
#include "clients/cli/shell/scan.h"

#include <ctype.h>
#include <string.h>

static const char triple_quote[] = "\"\"\"", quote[] = "\"", comment_end[] = "*/";

static bool starts(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Each gives the number of bytes that it passed. */
static size_t scan_enclosed(Scan *scan, const char *at) {
    if (scan->closer == quote && *at == '\\' && at[1]) return 2;
    if (!starts(at, scan->closer)) return 1;
    size_t size = strlen(scan->closer);
    scan->closer = NULL;
    return size;
}

/* The size of the operator or the word that starts here, or 0. */
static size_t name_size(const char *at) {
    size_t size = 0;
    while (at[size] && strchr(":'~!@$%^&*-+=|<>?/", at[size]) && !starts(at + size, "//") &&
           !starts(at + size, "/*"))
        size++;
    if (size > 0) return size;
    while (isalnum((unsigned char)at[size]) || (at[size] & 0x80) || at[size] == '_' || at[size] == '.')
        size++;
    return size;
}

static void note_token(Scan *scan, const char *at, size_t size) {
    size_t kept = size < SCAN_NAME_SIZE ? size : 0;
    memcpy(scan->last, at, kept);
    scan->last[kept] = '\0';
    bool is_negation = strcmp(scan->last, "-") == 0 && at[1] && !isspace((unsigned char)at[1]);
    bool assigns =
        strcmp(scan->last, ":=") == 0 || strcmp(scan->last, "=") == 0 || strcmp(scan->last, "::=") == 0;
    if (scan->tokens == 0 && !is_negation) memcpy(scan->first, scan->last, kept + 1);
    if (scan->tokens == 1 && assigns) scan->first[0] = '\0';
    scan->tokens++;
}

static size_t scan_code(Scan *scan, const char *at) {
    if (*at == '#' || starts(at, "//")) return strlen(at);
    if (starts(at, "/*")) {
        scan->closer = comment_end;
        return 2;
    }
    if (strchr(" \t\r\n", *at)) return 1;
    scan->is_continued = *at == '\\';
    if (scan->is_continued) return 1;
    size_t size = name_size(at);
    note_token(scan, at, size);
    if (size > 0) return size;
    if (*at == '"') {
        scan->closer = starts(at, triple_quote) ? triple_quote : quote;
        return strlen(scan->closer);
    }
    scan->open_brackets += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
    return 1;
}

void scan_line(Scan *scan, const char *line) {
    scan->is_continued = false;
    while (*line) line += scan->closer ? scan_enclosed(scan, line) : scan_code(scan, line);
}

bool scan_is_closed(const Scan *scan) {
    return scan->open_brackets <= 0 && !scan->closer && !scan->is_continued;
}
