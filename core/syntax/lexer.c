/* Cuts Io source into tokens. */
#include "core/syntax/lexer.h"

#include "core/heap/bulk.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

bool syntax_fail(SyntaxError *error, uint32_t line, uint32_t column, const char *format, ...) {
    *error = (SyntaxError){.status = ERR_SYNTAX, .line = line, .column = column};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

const char *bracket_name(char bracket) {
    return bracket == '[' ? "squareBrackets" : bracket == '{' ? "curlyBrackets" : "";
}

/* The byte that far ahead; 0 past the end. */
static int peek(const Lexer *lexer, size_t ahead) {
    return ahead < (size_t)(lexer->end - lexer->at) ? (unsigned char)lexer->at[ahead] : 0;
}

static bool sees(const Lexer *lexer, size_t ahead, const char *text) {
    for (; *text; text++, ahead++)
        if (peek(lexer, ahead) != (unsigned char)*text) return false;
    return true;
}

static bool is_line_end(int byte) {
    return byte == '\n' || byte == '\r';
}

static bool is_blank(int byte) {
    return byte == ' ' || byte == '\t' || byte == '\f' || byte == '\v';
}

static void advance(Lexer *lexer, size_t size) {
    for (; size && lexer->at < lexer->end; size--) {
        char byte = *lexer->at++;
        if (is_line_end(byte)) {
            lexer->line++;
            lexer->column = 1;
        } else if ((byte & 0xc0) != 0x80) {
            lexer->column++;
        }
    }
}

static bool fail_at_bad_encoding(Lexer *lexer) {
    if (sees(lexer, 0, "\xff\xfe") || sees(lexer, 0, "\xfe\xff"))
        return syntax_fail(lexer->error, 1, 1, "the source is UTF-16; save it as UTF-8");
    for (;;) {
        int lead = peek(lexer, 0);
        size_t size = lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        if (size > (size_t)(lexer->end - lexer->at) || !bytes_are_utf8((Bytes){lexer->at, size}))
            return syntax_fail(lexer->error, lexer->line, lexer->column,
                               "byte 0x%02x is not UTF-8; save the source as UTF-8", (unsigned)lead);
        advance(lexer, size);
    }
}

static Bytes without_crlf(Vm *vm, Bytes source) {
    TextBuilder builder = {.vm = vm};
    for (const char *found; vm_spend(vm, 1) && (found = memmem(source.data, source.size, "\r\n", 2));) {
        size_t before = (size_t)(found - source.data), kept = before;
        /* Every CR before the LF is dropped. Otherwise a literal would change each time that it is printed
         * and parsed again. */
        while (kept > 0 && source.data[kept - 1] == '\r') kept--;
        builder_add(&builder, (Bytes){source.data, kept});
        source = (Bytes){found + 1, source.size - before - 1};
    }
    builder_add(&builder, source);
    return builder_bytes(&builder);
}

bool lexer_init(Lexer *lexer, Vm *vm, Bytes source, SyntaxError *error) {
    if (source.size && memchr(source.data, '\r', source.size)) source = without_crlf(vm, source);
    if (!source.size) source = bytes_of("");
    *lexer = (Lexer){source.data, source.data + source.size, 1, 1, error};
    if (sees(lexer, 0, "\xef\xbb\xbf")) lexer->at += 3;
    return bulk_is_utf8(vm, source) || fail_at_bad_encoding(lexer);
}

/* The size of a backslash with the line end that it hides, or 0. */
static size_t continuation_size(const Lexer *lexer, size_t ahead) {
    if (peek(lexer, ahead) != '\\') return 0;
    size_t size = 1;
    while (is_blank(peek(lexer, ahead + size))) size++;
    return is_line_end(peek(lexer, ahead + size)) ? size + 1 : 0;
}

static bool skip_nested_comment(Lexer *lexer) {
    Lexer start = *lexer;
    size_t depth = 0;
    do {
        if (lexer->at == lexer->end)
            return syntax_fail(lexer->error, start.line, start.column, "this comment has no closing */");
        bool opens = sees(lexer, 0, "/*"), closes = sees(lexer, 0, "*/");
        depth = depth + opens - closes;
        advance(lexer, opens || closes ? 2 : 1);
    } while (depth);
    return true;
}

static bool skip_padding(Lexer *lexer) {
    for (;;) {
        if (is_blank(peek(lexer, 0))) {
            advance(lexer, 1);
        } else if (peek(lexer, 0) == '#' || sees(lexer, 0, "//")) {
            while (lexer->at < lexer->end && !is_line_end(*lexer->at)) advance(lexer, 1);
        } else if (sees(lexer, 0, "/*")) {
            if (!skip_nested_comment(lexer)) return false;
        } else if (continuation_size(lexer, 0)) {
            advance(lexer, continuation_size(lexer, 0));
        } else {
            return true;
        }
    }
}

static size_t digits_end(const Lexer *lexer, size_t from) {
    while (isdigit(peek(lexer, from))) from++;
    return from;
}

/* 0 unless a whole number is here: `1.x` and `2e` are names, as in Io. */
static size_t decimal_size(const Lexer *lexer) {
    size_t size = digits_end(lexer, 0);
    if (peek(lexer, size) == '.') {
        if (!isdigit(peek(lexer, size + 1))) return 0;
        size = digits_end(lexer, size + 1);
    }
    if (size && tolower(peek(lexer, size)) == 'e') {
        size += peek(lexer, size + 1) == '-' || peek(lexer, size + 1) == '+' ? 2 : 1;
        return isdigit(peek(lexer, size)) ? digits_end(lexer, size) : 0;
    }
    return size;
}

static size_t hex_size(const Lexer *lexer) {
    if (peek(lexer, 0) != '0' || tolower(peek(lexer, 1)) != 'x' || !isxdigit(peek(lexer, 2))) return 0;
    size_t size = 2;
    while (isxdigit(peek(lexer, size))) size++;
    return size;
}

static size_t operator_size(const Lexer *lexer) {
    size_t size = 0;
    while (peek(lexer, size) && strchr(":'~!@$%^&*-+=|\\<>?/", peek(lexer, size)) &&
           !sees(lexer, size, "//") && !sees(lexer, size, "/*") && !continuation_size(lexer, size))
        size++;
    return size;
}

/* Detects the characters that word processors and web pages put in place of a space or a quote. Inside a name
 * they would go unnoticed. */
static const char *lookalike(const Lexer *lexer, size_t ahead) {
    if (sees(lexer, ahead, "\xc2\xa0")) return "a no-break space; use a plain one";
    if (sees(lexer, ahead, "\xe2\x80\x9c") || sees(lexer, ahead, "\xe2\x80\x9d"))
        return "a curly quote; text goes between straight ones (\")";
    if (sees(lexer, ahead, "\xef\xbb\xbf") || sees(lexer, ahead, "\xe2\x80\x8b"))
        return "a character of no width; delete it";
    return NULL;
}

static size_t identifier_size(const Lexer *lexer) {
    for (size_t size = 0;; size++) {
        int byte = peek(lexer, size);
        bool belongs = byte >= 0x80  ? !lookalike(lexer, size)
                       : byte == ':' ? !sees(lexer, size, ":=") && !sees(lexer, size, "::=")
                                     : isalnum(byte) || byte == '_' || byte == '.';
        if (!belongs) return size;
    }
}

/* 0 if the text does not end. */
static size_t quote_size(const Lexer *lexer, TokenKind kind) {
    size_t left = (size_t)(lexer->end - lexer->at);
    if (kind == TOKEN_TRIPLE_QUOTE) {
        const char *close = memmem(lexer->at + 3, left - 3, "\"\"\"", 3);
        return close ? (size_t)(close - lexer->at) + 3 : 0;
    }
    for (size_t size = 1; size < left; size += lexer->at[size] == '\\' ? 2 : 1)
        if (lexer->at[size] == '"') return size + 1;
    return 0;
}

/* The size of the token that starts here, or 0 if none does. */
static size_t measure(const Lexer *lexer, TokenKind *kind) {
    switch (peek(lexer, 0)) {
    case '(':
    case '[':
    case '{': *kind = TOKEN_OPEN; return 1;
    case ')':
    case ']':
    case '}': *kind = TOKEN_CLOSE; return 1;
    case ',': *kind = TOKEN_COMMA; return 1;
    case ';':
    case '\r':
    case '\n': *kind = TOKEN_TERMINATOR; return 1;
    case '"':
        *kind = sees(lexer, 0, "\"\"\"") ? TOKEN_TRIPLE_QUOTE : TOKEN_QUOTE;
        return quote_size(lexer, *kind);
    default: break;
    }
    size_t size = hex_size(lexer);
    *kind = size ? TOKEN_HEX_NUMBER : TOKEN_NUMBER;
    if (!size) size = decimal_size(lexer);
    if (size) return size;
    *kind = TOKEN_NAME;
    size = operator_size(lexer);
    return size ? size : identifier_size(lexer);
}

static bool fail_at_token(const Lexer *lexer) {
    int byte = peek(lexer, 0);
    SyntaxError *error = lexer->error;
    uint32_t line = lexer->line, column = lexer->column;
    if (byte == '"') return syntax_fail(error, line, column, "this text has no closing quote");
    if (byte >= 0x80) return syntax_fail(error, line, column, "this is %s", lookalike(lexer, 0));
    if (isprint(byte)) return syntax_fail(error, line, column, "unexpected character '%c'", byte);
    return syntax_fail(error, line, column, "unexpected control character 0x%02x", (unsigned)byte);
}

bool lexer_next(Lexer *lexer, Token *token) {
    if (!skip_padding(lexer)) return false;
    *token = (Token){TOKEN_END, {lexer->at, 0}, lexer->line, lexer->column};
    if (lexer->at == lexer->end) return true;
    token->text.size = measure(lexer, &token->kind);
    if (!token->text.size) return fail_at_token(lexer);
    advance(lexer, token->text.size);
    return true;
}

bool lexer_reads_as_name(Vm *vm, Bytes text) {
    SyntaxError error;
    Lexer lexer;
    Token token;
    return lexer_init(&lexer, vm, text, &error) && lexer_next(&lexer, &token) && token.kind == TOKEN_NAME &&
           token.text.size == text.size;
}
