/* Finds two cells of a column that are written differently and would be one value, such as 1.10 and 1.1.
 * Every value goes into a hash table, which is kept in a temporary file so that memory does not grow with the
 * rows. */
#include "clients/cli/import/import.h"

#include <sodium.h>
#include <string.h>
#include <sys/mman.h>

/* Bit n of the notations, from 1 to MOST_DECIMALS, is a plain number with exactly n decimals. SHORTEST_FLOAT
 * is how Python and Java write floats: in the shortest way, but with a whole one as 12.0. */
enum { SHORTEST_NUMBER = 1, MOST_DECIMALS = 24, SHORTEST_FLOAT = 2 << MOST_DECIMALS };

typedef struct {
    uint64_t value;                       /* a hash of the column and the value; 0 in an empty entry */
    uint32_t spelling : 31, has_mark : 1; /* a hash of the cell, and whether `unguarded` changes it */
    uint32_t line;                        /* at most UINT32_MAX */
} SpellingEntry;

struct Spellings {
    SpellingEntry *entries;
    size_t capacity, count;
    unsigned char key[crypto_shorthash_KEYBYTES];
};

uint32_t cell_notations(const char *text) {
    static const char digits[] = "0123456789";
    if (strcmp(text, "-0") == 0) return 0;
    text += *text == '-';
    size_t whole = strspn(text, digits);
    if (!whole || (text[whole] && text[whole] != '.')) return 0;
    if (!text[whole]) return SHORTEST_NUMBER;
    const char *fraction = text + whole + 1;
    size_t decimals = strspn(fraction, digits);
    if (!decimals || decimals > MOST_DECIMALS || fraction[decimals]) return 0;
    return 1U << decimals | (fraction[decimals - 1] != '0' ? SHORTEST_NUMBER | SHORTEST_FLOAT
                             : decimals == 1               ? SHORTEST_FLOAT
                                                           : 0);
}

/* Whether the last word of a column's name, as in "Unit Price" or "unit_price", shows that it holds
 * quantities. */
static bool names_quantity(const char *name) {
    static const char *const words[] = {"price",   "amount", "cost",    "total",    "balance", "salary",
                                        "revenue", "fee",    "weight",  "quantity", "qty",     "preis",
                                        "betrag",  "prix",   "montant", "precio",   "importe"};
    const char *word = strchr(name, '\0');
    while (word > name && !strchr(" _-.", word[-1])) word--;
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        if (strcasecmp(word, words[i]) == 0) return true;
    return false;
}

bool spellings_may_merge(const Column *column) {
    if (column->reading == AS_TEXT) return column->has_tidied_text && !column->is_exact;
    /* A boolean, a date or a quantity means the same however it is spelt. The versions 1.1 and 1.10 do
     * not. */
    return type_of_reading[column->reading] == TYPE_NUMBER && !column->type && !column->notations &&
           !column->numbers[column->reading].is_quantity && !names_quantity(column->name);
}

Spellings *spellings_new(const Import *import) {
    size_t capacity = 2;
    for (size_t i = 0; i < import->columns.count; i++)
        if (import->columns.items[i].is_compared) capacity += (size_t)(import->row + import->row / 2 + 1);
    SpellingEntry *entries = spool_map(capacity * sizeof(SpellingEntry));
    if (!entries) return NULL;
    Spellings *spellings = allocated(malloc(sizeof *spellings));
    *spellings = (Spellings){.entries = entries, .capacity = capacity};
    randombytes_buf(spellings->key, sizeof spellings->key);
    return spellings;
}

void spellings_free(Spellings *spellings) {
    if (spellings) munmap(spellings->entries, spellings->capacity * sizeof(SpellingEntry));
    free(spellings);
}

static uint64_t hash_bytes(const Spellings *spellings, const void *data, size_t size) {
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, data, size, spellings->key);
    return hash;
}

static uint64_t hash_value(const Spellings *spellings, const SlotdbValue *value) {
    if (value->type == MSGPACK_OBJECT_STR)
        return hash_bytes(spellings, value->via.str.ptr, value->via.str.size);
    /* A whole float must hash as its integer does. 1000000000000000000 stays an integer even among floats,
     * and equals 1e+18. */
    double number = value->via.f64;
    bool is_whole = value->type == MSGPACK_OBJECT_FLOAT64 && number > -0x1p63 && number < 0x1p63 &&
                    number == (double)(int64_t)number && number != 0;
    uint64_t words[] = {value->type == MSGPACK_OBJECT_FLOAT64 && !is_whole,
                        is_whole ? (uint64_t)(int64_t)number : value->via.u64};
    return hash_bytes(spellings, words, sizeof words);
}

/* Two texts became equal by tidying. If they differ in spaces or line ends, that is only layout, and they
 * stay equal. If they differ in a spreadsheet's guard, that may be real data, so the column is no longer
 * tidied. */
static bool settle_text_clash(const Import *import, Column *column, bool differs_in_marks,
                              long long earlier_line) {
    if (differs_in_marks) {
        cli_note(
            "Keeping the cells of column '%s' as they stand, because lines %lld and %lld differ only in what "
            "looks like a spreadsheet's mark.",
            column->name, earlier_line, (long long)import->line);
        column->is_exact = true;
        column->is_compared = false;
    } else if (!column->has_merged_text) {
        cli_note(
            "In column '%s', lines %lld and %lld differ only in outer spaces or line ends, and get the same "
            "text. --exact keeps such cells apart.",
            column->name, earlier_line, (long long)import->line);
        column->has_merged_text = true;
    }
    return true;
}

static bool settle_clash(const Import *import, Column *column, InputCell cell, long long earlier_line) {
    Witness shown = {0};
    witness(import, &shown, cell.text);
    if (!cell.is_quoted || cell_needs_quotes(cell.text, strlen(cell.text)))
        return import_fail(
            import, import->row, import->line,
            "'%s' in column '%s' is written differently from the cell on line %lld, but is the same number. "
            "Make them one with --type '%s=number', or keep them apart with --type '%s=text'",
            shown.text, column->name, earlier_line, column->name, column->name);
    cli_note(
        "Column '%s' is text, because '%s' on line %lld and the cell on line %lld would be the same number.",
        column->name, shown.text, (long long)import->line, earlier_line);
    column->type = TYPE_TEXT;
    column->reading = AS_TEXT;
    column->is_compared = false;
    return true;
}

bool spellings_compare(Import *import, Column *column, InputCell cell) {
    Spellings *spellings = import->spellings;
    SlotdbValue value;
    if (!column_convert(import, column, cell, import->scratch, &value) ||
        spellings->count + 1 == spellings->capacity)
        return import_fail(import, import->row, import->line, FILE_HAS_CHANGED);
    if (slotdb_is_nil(&value)) return true;
    /* Spaces around a number only align it, and are no difference in spelling. */
    const char *text = column->reading == AS_TEXT ? cell.exact : cell.text + strspn(cell.text, " ");
    size_t size = strlen(text);
    while (column->reading != AS_TEXT && text[size - 1] == ' ') size--;
    uint64_t identity[] = {(uint64_t)(column - import->columns.items), hash_value(spellings, &value)};
    SpellingEntry own = {hash_bytes(spellings, identity, sizeof identity) | 1,
                         hash_bytes(spellings, text, size) & INT32_MAX,
                         unguarded(cell.text, &(size_t){0}) != cell.text,
                         import->line < UINT32_MAX ? (uint32_t)import->line : UINT32_MAX};
    size_t at = (own.value >> 1) % spellings->capacity;
    while (spellings->entries[at].value && spellings->entries[at].value != own.value)
        at = (at + 1) % spellings->capacity;
    SpellingEntry *entry = &spellings->entries[at];
    if (entry->value && entry->spelling == own.spelling) return true;
    if (entry->value && column->reading != AS_TEXT) return settle_clash(import, column, cell, entry->line);
    if (entry->value) return settle_text_clash(import, column, entry->has_mark != own.has_mark, entry->line);
    *entry = own;
    spellings->count++;
    return true;
}
