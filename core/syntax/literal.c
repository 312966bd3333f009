/* Turns number and text tokens into values, and decodes escapes. */
#include "core/syntax/literal.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "core/heap/bulk.h"

/* Whether `real` is exactly the whole number that these digits spell. */
static bool is_exactly(double real, const char *digits, bool is_hex) {
    if (is_hex) {
        errno = 0;
        unsigned long long whole = strtoull(digits, NULL, 16);
        return !errno && real < 0x1p64 && (unsigned long long)real == whole;
    }
    char spelt[DBL_MAX_10_EXP + 2];
    snprintf(spelt, sizeof spelt, "%.0f", real);
    return strcmp(spelt, digits + strspn(digits, "0")) == 0;
}

static bool number_value(Vm *vm, const Token *token, Value *value, SyntaxError *error) {
    /* Interning gives a NUL-terminated copy, which the source need not be. */
    const char *digits = symbol_intern(vm, token->text)->bytes;
    bool is_hex = token->kind == TOKEN_HEX_NUMBER;
    char *end;
    errno = 0;
    long long integer = strtoll(digits, &end, is_hex ? 16 : 10);
    if (!errno && !*end) {
        *value = value_integer(vm, integer);
        return true;
    }
    errno = 0;
    double real = strtod(digits, NULL);
    if (errno == ERANGE && (real == 0 || isinf(real)))
        return syntax_fail(error, 0, 0, "this number is too %s for a double", real == 0 ? "small" : "large");
    if (!*end && !is_exactly(real, digits, is_hex))
        return syntax_fail(
            error, 0, 0,
            "this whole number is beyond 2^63 and would be rounded; keep it as text, or write a "
            "double such as 1.5e19");
    *value = value_float(vm, real);
    return true;
}

/* Takes `size` hex digits off the front. Gives -1, and takes nothing, if they are not there. */
static int64_t take_hex(Bytes *rest, size_t size) {
    char digits[9] = {0};
    if (size == 0 || size >= sizeof digits || size > rest->size) return -1;
    memcpy(digits, rest->data, size);
    if (strspn(digits, "0123456789abcdefABCDEF") != size) return -1;
    *rest = (Bytes){rest->data + size, rest->size - size};
    return strtoll(digits, NULL, 16);
}

static bool take_prefix(Bytes *rest, const char *prefix) {
    size_t size = strlen(prefix);
    if (rest->size < size || memcmp(rest->data, prefix, size) != 0) return false;
    *rest = (Bytes){rest->data + size, rest->size - size};
    return true;
}

/* What follows `\u`: 00E9, {1F600}, or a pair of surrogates as in JSON. Gives -1 if it is none of them. */
static int64_t take_code_point(Bytes *rest) {
    if (take_prefix(rest, "{")) {
        const char *close = memchr(rest->data, '}', rest->size);
        int64_t point = close ? take_hex(rest, (size_t)(close - rest->data)) : -1;
        return take_prefix(rest, "}") ? point : -1;
    }
    int64_t high = take_hex(rest, 4);
    if (high < 0xd800 || high >= 0xdc00) return high;
    int64_t low = take_prefix(rest, "\\u") ? take_hex(rest, 4) : -1;
    return low >= 0xdc00 && low < 0xe000 ? 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00) : -1;
}

static bool add_code_point(TextBuilder *plain, int64_t point, SyntaxError *error) {
    if (point < 0 || point > INT32_MAX || !utf8proc_codepoint_valid((int32_t)point))
        return syntax_fail(error, 0, 0,
                           "\\u must name a character, as \\u00E9, \\u{1F600} and \\U0001F600 do; write \\\\ "
                           "for a backslash");
    utf8proc_uint8_t bytes[4];
    builder_add(plain, (Bytes){(char *)bytes, (size_t)utf8proc_encode_char((int32_t)point, bytes)});
    return true;
}

/* The byte that a backslash and this letter stand for, or -1. Characters that are special in a regular
 * expression give -1, since dropping their backslash would change what the pattern matches. */
static int simple_escape(char letter) {
    static const char letters[] = "abefnrtv0", meanings[] = "\a\b\x1b\f\n\r\t\v";
    const char *found = memchr(letters, letter, sizeof letters - 1);
    if (found) return meanings[found - letters];
    return letter && strchr("\"\\'`/ !%&,:;<=>@_~", letter) ? letter : -1;
}

/* `rest` starts after the backslash. */
static bool add_escape(TextBuilder *plain, Bytes *rest, SyntaxError *error) {
    /* A backslash at the very end, which only `unescape` can meet, stays as it is. */
    if (rest->size == 0) *rest = bytes_of("\\");
    if (take_prefix(rest, "u")) return add_code_point(plain, take_code_point(rest), error);
    if (take_prefix(rest, "U")) return add_code_point(plain, take_hex(rest, 8), error);
    int64_t byte;
    if (take_prefix(rest, "x")) {
        byte = take_hex(rest, 2);
        if (byte < 0) return syntax_fail(error, 0, 0, "\\x needs two hex digits; write \\\\ for a backslash");
    } else {
        const char *letter = isgraph((unsigned char)*rest->data) ? rest->data : " ";
        if (*letter == '0' && rest->size > 1 && isdigit((unsigned char)letter[1]))
            return syntax_fail(error, 0, 0, "there are no octal escapes; write the byte in hex, as in \\x1B");
        byte = simple_escape(*rest->data);
        if (byte < 0)
            return syntax_fail(
                error, 0, 0,
                "\\%.*s is not an escape; write \\\\ for a backslash, or put the text in triple quotes",
                *letter != ' ', letter);
        *rest = (Bytes){rest->data + 1, rest->size - 1};
    }
    builder_add(plain, (Bytes){&(char){(char)byte}, 1});
    return true;
}

bool text_unescape(Vm *vm, Bytes *text, bool is_utf8, SyntaxError *error) {
    if (text->size == 0 || !memchr(text->data, '\\', text->size)) return true;
    TextBuilder plain = {.vm = vm};
    Bytes rest = *text;
    for (const char *found; vm_spend(vm, 1) && (found = memchr(rest.data, '\\', rest.size));) {
        size_t before = (size_t)(found - rest.data);
        builder_add(&plain, (Bytes){rest.data, before});
        rest = (Bytes){found + 1, rest.size - before - 1};
        if (!add_escape(&plain, &rest, error)) return false;
    }
    builder_add(&plain, rest);
    *text = builder_bytes(&plain);
    return !is_utf8 || bulk_is_utf8(vm, *text) ||
           syntax_fail(error, 0, 0,
                       "the bytes that \\x gives here are not UTF-8; for a character, write \\u00E9");
}

static bool is_word(Bytes text, const char *word) {
    return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

static bool text_value(Vm *vm, const Token *token, Value *value, SyntaxError *error) {
    size_t quotes = token->kind == TOKEN_TRIPLE_QUOTE ? 3 : 1;
    Bytes text = {token->text.data + quotes, token->text.size - 2 * quotes};
    if (token->kind == TOKEN_QUOTE && !text_unescape(vm, &text, true, error)) return false;
    *value = cell_value(symbol_intern(vm, text));
    return true;
}

bool token_value(Vm *vm, const Token *token, Value *value, SyntaxError *error) {
    if (token->kind == TOKEN_NAME) {
        *value = is_word(token->text, "nil")     ? VALUE_NIL
                 : is_word(token->text, "true")  ? VALUE_TRUE
                 : is_word(token->text, "false") ? VALUE_FALSE
                                                 : VALUE_ABSENT;
        return true;
    }
    bool is_number = token->kind == TOKEN_NUMBER || token->kind == TOKEN_HEX_NUMBER;
    if (is_number ? number_value(vm, token, value, error) : text_value(vm, token, value, error)) return true;
    error->line = token->line;
    error->column = token->column;
    return false;
}
