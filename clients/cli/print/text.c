/* Text that is safe for a terminal, and the short forms of counts, sizes, times and dates. */
#include "clients/cli/print/print.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <utf8proc.h>

enum { REPLACEMENT_CHARACTER = 0xfffd, DEFAULT_COLUMNS = 80 };

/* Decodes the first character, and gives its size in bytes. `*character` is -1 for invalid UTF-8. */
static size_t next_character(const char *text, size_t size, int32_t *character) {
    *character = (uint8_t)*text;
    if (*character < 0x80) return 1;
    utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)size, character);
    return used > 0 ? (size_t)used : 1;
}

/* Whether `c` is a control character, or a bidirectional mark that could make a line read as something
 * else. */
static bool steers_terminal(int32_t c) {
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

static bool needs_escape(int32_t c, TextForm form) {
    if (c == '\n' || c == '\t') return form != TEXT_LINES;
    return steers_terminal(c) || (form == TEXT_QUOTED && (c == '"' || c == '\\'));
}

static void print_escape(FILE *out, int32_t c) {
    static const char plain[] = "\n\t\r\"\\", letters[] = "ntr\"\\";
    const char *found = c > 0 && c < 0x80 ? strchr(plain, c) : NULL;
    if (found)
        fprintf(out, "\\%c", letters[found - plain]);
    else
        fprintf(out, "\\u%04x", c < 0 ? REPLACEMENT_CHARACTER : c);
}

void print_text(FILE *out, const char *text, size_t size, TextForm form) {
    if (form == TEXT_QUOTED) putc_unlocked('"', out);
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        int32_t character;
        size_t used = next_character(text + at, size - at, &character);
        if (needs_escape(character, form)) {
            fwrite_unlocked(text + written, 1, at - written, out);
            print_escape(out, character);
            written = at + used;
        }
        at += used;
    }
    if (size) fwrite_unlocked(text + written, 1, size - written, out); /* an empty text may be NULL */
    if (form == TEXT_QUOTED) putc_unlocked('"', out);
}

static size_t measure(const char *text, size_t size, size_t columns, size_t *width) {
    size_t at = 0;
    for (*width = 0; at < size;) {
        int32_t character;
        size_t used = next_character(text + at, size - at, &character);
        size_t own = character < 0x80 ? 1 : (size_t)utf8proc_charwidth(character);
        if (*width + own > columns) break;
        *width += own;
        at += used;
    }
    return at;
}

size_t text_width(const char *text, size_t size) {
    size_t width;
    measure(text, size, SIZE_MAX, &width);
    return width;
}

size_t text_fitting(const char *text, size_t size, size_t columns) {
    size_t width;
    return measure(text, size, columns, &width);
}

size_t print_cut(FILE *out, const char *text, size_t columns) {
    size_t size = strlen(text), width;
    bool cut = measure(text, size, columns, &width) < size;
    if (cut) size = measure(text, size, columns ? columns - 1 : 0, &width);
    fwrite(text, 1, size, out);
    if (cut) fputs("…", out);
    return width + cut;
}

size_t terminal_columns(FILE *out) {
    struct winsize window;
    if (ioctl(fileno(out), TIOCGWINSZ, &window) != 0) return SIZE_MAX;
    return window.ws_col ? window.ws_col : DEFAULT_COLUMNS;
}

void print_style(FILE *out, Style style) {
    static const char *const codes[] = {[STYLE_PLAIN] = "0",
                                        [STYLE_BOLD] = "1",
                                        [STYLE_DIM] = "2",
                                        [STYLE_ERROR] = "1;31",
                                        [STYLE_NAME] = "36"};
    static int is_terminal[] = {-1, -1};
    int *known = &is_terminal[out == stderr];
    if (out != stdout && out != stderr) return;
    if (*known < 0) {
        const char *kind = getenv("TERM"), *refusal = getenv("NO_COLOR");
        *known = isatty(fileno(out)) && kind && strcmp(kind, "dumb") != 0 && !(refusal && *refusal);
    }
    if (*known) fprintf(out, "\033[%sm", codes[style]);
}

ShortText format_count(double count) {
    char digits[32];
    ShortText result = {""};
    int size = snprintf(digits, sizeof digits, "%.0f", fmin(fabs(count), 1e20));
    char *end = result.text;
    if (count < 0) *end++ = '-';
    for (int i = 0; i < size; i++) {
        if (i && (size - i) % 3 == 0) *end++ = ',';
        *end++ = digits[i];
    }
    return result;
}

ShortText format_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < LENGTH_OF(units); unit++) bytes /= 1024;
    ShortText result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
    return result;
}

ShortText format_seconds(double seconds) {
    ShortText result;
    int whole = (int)fmin(seconds, 2e9);
    if (seconds < 1)
        snprintf(result.text, sizeof result.text, "%.*f ms", seconds < 0.01, seconds * 1000);
    else if (seconds < 60)
        snprintf(result.text, sizeof result.text, "%.1f s", seconds);
    else if (seconds < 3600)
        snprintf(result.text, sizeof result.text, "%dm %ds", whole / 60, whole % 60);
    else if (seconds < 86400)
        snprintf(result.text, sizeof result.text, "%dh %dm", whole / 3600, whole / 60 % 60);
    else
        snprintf(result.text, sizeof result.text, "%dd %dh", whole / 86400, whole / 3600 % 24);
    return result;
}

ShortText format_float(double number) {
    ShortText result;
    for (int digits = isnormal(number) ? DBL_DIG : 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(result.text, sizeof result.text, "%.*g", digits, isnan(number) ? NAN : number);
        if (strtod(result.text, NULL) == number) break;
    }
    return result;
}

ShortText format_date(RichDate date) {
    ShortText result;
    struct tm parts;
    if (!gmtime_r(&(time_t){date.unix_seconds + date.offset_seconds}, &parts)) {
        snprintf(result.text, sizeof result.text, "%lld s after 1970", (long long)date.unix_seconds);
        return result;
    }
    size_t size = (size_t)snprintf(result.text, sizeof result.text, "%04ld", parts.tm_year + 1900L);
    size += strftime(result.text + size, sizeof result.text - size, "-%m-%dT%H:%M:%S", &parts);
    if (date.nanoseconds) {
        size += (size_t)snprintf(result.text + size, sizeof result.text - size, ".%09u", date.nanoseconds);
        while (result.text[size - 1] == '0') size--;
    }
    int minutes = abs(date.offset_seconds) / 60;
    snprintf(result.text + size, sizeof result.text - size, minutes ? "%c%02d:%02d" : "Z",
             date.offset_seconds < 0 ? '-' : '+', minutes / 60, minutes % 60);
    return result;
}
