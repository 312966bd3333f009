/* Digests of keys, and a table of the file's rows by them. */
#include "clients/cli/import/matching.h"

#include <math.h>
#include <sodium.h>
#include <string.h>
#include <sys/mman.h>
#include <utf8proc.h>

static void mix(Digest *digest, char kind, const void *data, size_t size) {
    static unsigned char secret[crypto_shorthash_siphashx24_KEYBYTES];
    static bool has_secret;
    if (!has_secret) randombytes_buf(secret, sizeof secret);
    has_secret = true;
    uint64_t words[] = {0, 0, digest->halves[0], digest->halves[1], (uint64_t)kind};
    crypto_shorthash_siphashx24((unsigned char *)words, data, size, secret);
    crypto_shorthash_siphashx24((unsigned char *)digest->halves, (unsigned char *)words, sizeof words,
                                secret);
}

bool key_may_be_respelled(const SlotdbValue *value) {
    for (uint32_t i = 0; value->type == MSGPACK_OBJECT_STR && i < value->via.str.size; i++)
        if (value->via.str.ptr[i] & 0x80) return true;
    return false;
}

static void mix_text(Digest *digest, const SlotdbValue *value, bool is_caseless) {
    const char *text = value->via.str.ptr;
    size_t size = value->via.str.size;
    uint8_t *folded = NULL;
    utf8proc_option_t options = is_caseless ? UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD : UTF8PROC_DECOMPOSE;
    utf8proc_ssize_t folded_size =
        is_caseless || key_may_be_respelled(value)
            ? utf8proc_map((const uint8_t *)text, (utf8proc_ssize_t)size, &folded, options)
            : -1;
    if (folded_size < 0)
        mix(digest, 't', text, size);
    else
        mix(digest, 't', folded, (size_t)folded_size);
    free(folded);
}

/* Every number counts by its plain digits, with no zeros at the end of a fraction. */
static void mix_number(Digest *digest, const SlotdbValue *number) {
    enum { EXACT_PLACES = 1074, MOST_DIGITS = 1400 };
    char digits[MOST_DIGITS];
    int64_t whole;
    int size;
    if (slotdb_read_int(number, &whole))
        size = snprintf(digits, sizeof digits, "%lld", (long long)whole);
    else if (is_decimal(number))
        size = snprintf(digits, sizeof digits, "%.*s", (int)number->via.ext.size, number->via.ext.ptr);
    else
        size = snprintf(digits, sizeof digits, "%.*f",
                        number->via.f64 == trunc(number->via.f64) ? 0 : EXACT_PLACES, number->via.f64 + 0.0);
    if (size >= MOST_DIGITS) size = MOST_DIGITS - 1;
    if (memchr(digits, '.', (size_t)size)) {
        while (digits[size - 1] == '0') size--;
        size -= digits[size - 1] == '.';
    }
    mix(digest, 'n', digits, (size_t)size);
}

static void mix_value(Digest *digest, const SlotdbValue *value, bool is_caseless) {
    RichDate date;
    if (is_number(value) || is_decimal(value))
        mix_number(digest, value);
    else if (rich_read_date(value, &date))
        mix(digest, 'd', (int64_t[]){date.unix_seconds, date.nanoseconds}, 2 * sizeof(int64_t));
    else if (value->type == MSGPACK_OBJECT_STR || value->type == MSGPACK_OBJECT_BIN)
        mix_text(digest, value, is_caseless);
    else if (value->type == MSGPACK_OBJECT_EXT)
        mix(digest, (char)value->via.ext.type, value->via.ext.ptr, value->via.ext.size);
    else
        mix(digest, value->type != MSGPACK_OBJECT_BOOLEAN ? '?' : value->via.boolean ? 'y' : 'f', "", 0);
}

Digest key_digest(const Key *key) {
    Digest digest = {{0}};
    for (uint32_t i = 0; i < key->count; i++) mix_value(&digest, &key->values[i], key->caseless >> i & 1);
    digest.halves[0] |= 1;
    return digest;
}

bool row_table_init(RowTable *table, int64_t rows) {
    table->capacity = (size_t)(rows + rows / 2 + 2);
    table->entries = spool_map(table->capacity * sizeof(RowEntry));
    return table->entries != NULL;
}

void row_table_deinit(RowTable *table) {
    if (table->entries) munmap(table->entries, table->capacity * sizeof(RowEntry));
}

RowEntry *row_table_place(const RowTable *table, const Key *key) {
    Digest digest = key_digest(key);
    size_t at = digest.halves[1] % table->capacity;
    while (table->entries[at].row && memcmp(&table->entries[at].digest, &digest, sizeof digest) != 0)
        at = (at + 1) % table->capacity;
    table->entries[at].digest = digest;
    return &table->entries[at];
}
