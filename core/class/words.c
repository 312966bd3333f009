#include "core/class/words.h"

#include <utf8proc.h>

#include "core/base/array.h"

enum {
    /* Of a word, before it is folded. No accents or compatibility forms shrink so many below
     * MOST_WORD_BYTES. */
    MOST_RAW_BYTES = 4 * MOST_WORD_BYTES,
    MOST_EXPANSION = 6, /* characters for each byte: the three bytes of U+FDFA become 18 */
    MOST_DECOMPOSED = 4,
    MOST_CLUSTER_BYTES = 24, /* of a character with its marks, which folded must fit in a word */
};

typedef enum {
    SEPARATOR,
    LETTER,   /* or a digit */
    UNSPACED, /* a letter that is a word by itself */
    MARK,     /* belongs to the character before it */
} Role;

typedef struct {
    int32_t first, last;
} Range;

static bool is_within(int32_t character, const Range *ranges, size_t count) {
    for (size_t i = 0; i < count && ranges[i].first <= character; i++)
        if (character <= ranges[i].last) return true;
    return false;
}

#define IS_WITHIN(character, ranges) is_within(character, ranges, COUNT_OF(ranges))

/* Korean has spaces, but joins its particles to the word before. */
static const Range unspaced_scripts[] = {
    {0x0e00, 0x0eff},   /* Thai, Lao */
    {0x1000, 0x109f},   /* Myanmar */
    {0x1100, 0x115f},   /* the first letters of decomposed Hangul */
    {0x1780, 0x17ff},   /* Khmer */
    {0x3005, 0x9fff},   /* kana, Bopomofo, Han */
    {0xac00, 0xd7a3},   /* Hangul */
    {0xf900, 0xfaff},   /* Han */
    {0xff66, 0xffdc},   /* half-width kana and Hangul */
    {0x20000, 0x3ffff}, /* Han */
};

/* Letters that go on with a syllable: those of decomposed Hangul, and the half-width voicing marks. */
static const Range syllable_ends[] = {{0x1160, 0x11ff}, {0xff9e, 0xff9f}};

enum { MODIFIER_APOSTROPHE = 0x02bc, ZERO_WIDTH_SPACE = 0x200b };

static bool is_apostrophe(int32_t character) {
    return character == '\'' || character == 0x2019 || character == MODIFIER_APOSTROPHE ||
           character == 0xff07;
}

static Role role_beyond_ascii(int32_t character) {
    if (character == MODIFIER_APOSTROPHE || character == ZERO_WIDTH_SPACE) return SEPARATOR;
    utf8proc_category_t category = utf8proc_category(character);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) {
        if (IS_WITHIN(character, syllable_ends)) return MARK;
        return IS_WITHIN(character, unspaced_scripts) ? UNSPACED : LETTER;
    }
    if (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) return LETTER;
    bool is_mark = category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
    return is_mark || category == UTF8PROC_CATEGORY_CF ? MARK : SEPARATOR;
}

static inline Role role_of(int32_t character) {
    if (character >= 0x80) return role_beyond_ascii(character);
    return (unsigned)((character | 0x20) - 'a') < 26 || (unsigned)(character - '0') < 10 ? LETTER : SEPARATOR;
}

int32_t text_next_character(Bytes text, size_t *offset) {
    int32_t character = (unsigned char)text.data[*offset];
    utf8proc_ssize_t size = character < 0x80
                                ? 1
                                : utf8proc_iterate((const uint8_t *)text.data + *offset,
                                                   (utf8proc_ssize_t)(text.size - *offset), &character);
    *offset += size > 0 ? (size_t)size : 1;
    return size > 0 ? character : ' ';
}

static int32_t next_or_space(Bytes text, size_t *offset) {
    return *offset < text.size ? text_next_character(text, offset) : ' ';
}

/* Adds the character to a word, unless that is full. */
static bool append(char word[MOST_WORD_BYTES], size_t *size, int32_t character) {
    uint8_t bytes[4];
    size_t added = (size_t)utf8proc_encode_char(character, bytes);
    if (*size + added > MOST_WORD_BYTES) return false;
    memcpy(word + *size, bytes, added);
    *size += added;
    return true;
}

/* The letters that Unicode does not decompose, but that people type without their stroke or as two. */
static const char *plain_letters(int32_t character) {
    switch (character) {
    case 0x00e6: return "ae";
    case 0x00f8: return "o";
    case 0x0111: return "d";
    case 0x0127: return "h";
    case 0x0131: return "i";
    case 0x0142: return "l";
    case 0x0153: return "oe";
    case 0x0451: return "\u0435";
    default: return NULL;
    }
}

/* In other scripts a mark makes another letter, or is a vowel that is always written. */
static const Range accented_scripts[] = {{0x0000, 0x03ff}, {0x1e00, 0x1fff}};
static const Range optional_marks[] = {
    {0x0300, 0x036f}, /* accents that no letter has absorbed */
    {0x0591, 0x05c7}, /* the points of Hebrew */
    {0x064b, 0x0652}, /* the short vowels of Arabic */
};

size_t word_strip_accents(Bytes word, char plain[MOST_WORD_BYTES]) {
    size_t size = 0;
    for (size_t offset = 0; offset < word.size;) {
        int32_t parts[MOST_DECOMPOSED] = {text_next_character(word, &offset)};
        if (IS_WITHIN(parts[0], optional_marks)) continue;
        if (IS_WITHIN(parts[0], accented_scripts))
            utf8proc_decompose_char(parts[0], parts, COUNT_OF(parts), UTF8PROC_DECOMPOSE, NULL);
        const char *letters = plain_letters(parts[0]);
        if (!letters && !append(plain, &size, parts[0])) break;
        for (size_t at = 0; letters && letters[at];)
            append(plain, &size, text_next_character(bytes_of(letters), &at));
    }
    return size;
}

static void spell_ascii(Splitter *splitter, Bytes raw) {
    size_t size = raw.size < MOST_WORD_BYTES ? raw.size : MOST_WORD_BYTES;
    for (size_t i = 0; i < size; i++) splitter->spelling[i] = (char)(raw.data[i] | 0x20);
    splitter->spelling[size] = splitter->spelling[size + 1] = 0;
    splitter->size = size + 2;
}

/* Folds by NFKC_Casefold. Case is folded last, since a compatibility form may be a capital. */
static size_t fold_word(Bytes raw, char word[MOST_WORD_BYTES]) {
    enum { OPTIONS = UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_IGNORE };
    int32_t characters[2][MOST_EXPANSION * MOST_RAW_BYTES + 1];
    utf8proc_ssize_t room = COUNT_OF(characters[0]) - 1;
    utf8proc_ssize_t count = utf8proc_decompose((const uint8_t *)raw.data, (utf8proc_ssize_t)raw.size,
                                                characters[0], room, (utf8proc_option_t)OPTIONS);
    if (count <= 0 || count > room) return 0;
    count = utf8proc_decompose((const uint8_t *)characters[0], utf8proc_reencode(characters[0], count, 0),
                               characters[1], room, OPTIONS | UTF8PROC_CASEFOLD);
    if (count <= 0 || count > room) return 0;
    count = utf8proc_normalize_utf32(characters[1], count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    size_t size = 0;
    for (utf8proc_ssize_t i = 0; i < count && append(word, &size, characters[1][i]);) i++;
    return size;
}

/* False if nothing is left of the word. */
static bool spell(Splitter *splitter, Bytes raw) {
    if (raw.size > MOST_RAW_BYTES)
        for (raw.size = MOST_RAW_BYTES; (raw.data[raw.size] & 0xc0) == 0x80;) raw.size--;
    char folded[MOST_WORD_BYTES];
    Bytes accented = {folded, fold_word(raw, folded)};
    Bytes plain = {splitter->spelling, word_strip_accents(accented, splitter->spelling)};
    if (bytes_compare(plain, accented) == 0) accented.size = 0;
    splitter->spelling[plain.size] = 0;
    memcpy(splitter->spelling + plain.size + 1, accented.data, accented.size);
    splitter->size = plain.size + accented.size + 2;
    splitter->spelling[splitter->size - 1] = 0;
    return plain.size > 0;
}

/* The offset after the 's that follows a word, or else `offset`. */
static size_t skip_possessive(Bytes text, size_t offset) {
    size_t end = offset;
    if (!is_apostrophe(next_or_space(text, &end)) || (next_or_space(text, &end) | 0x20) != 's') return offset;
    size_t beyond = end;
    return role_of(next_or_space(text, &beyond)) == SEPARATOR ? end : offset;
}

bool splitter_next(Splitter *splitter) {
    Bytes text = splitter->text;
    while (splitter->end < text.size) {
        size_t start = splitter->end;
        int32_t bits = text_next_character(text, &splitter->end);
        Role first = role_of(bits);
        if (first == SEPARATOR || first == MARK) continue;
        for (size_t next = splitter->end; next < text.size; splitter->end = next) {
            int32_t character = text_next_character(text, &next);
            Role role = role_of(character);
            if (role != MARK && (role != LETTER || first != LETTER)) break;
            bits |= character;
        }
        Bytes raw = {text.data + start, splitter->end - start};
        splitter->start = start;
        splitter->end = skip_possessive(text, splitter->end);
        splitter->is_unspaced = first == UNSPACED;
        if (bits < 0x80) spell_ascii(splitter, raw);
        if (bits < 0x80 || spell(splitter, raw)) return true;
    }
    return false;
}

Bytes text_next_plain(Bytes text, size_t *offset, char plain[MOST_WORD_BYTES]) {
    size_t start = *offset, size = 0;
    for (; *offset < text.size && size < MOST_WORD_BYTES && (unsigned char)text.data[*offset] < 0x80;
         ++*offset) {
        char byte = text.data[*offset];
        plain[size++] = (char)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
    }
    if (size > 0) return (Bytes){plain, size};
    if (is_apostrophe(text_next_character(text, offset))) return bytes_of("'");
    if (*offset == start + 1) return (Bytes){text.data + start, 1}; /* a byte that is not UTF-8 */
    for (size_t next = *offset;
         next - start < MOST_CLUSTER_BYTES && role_of(next_or_space(text, &next)) == MARK;)
        *offset = next;
    char folded[MOST_WORD_BYTES];
    Bytes accented = {folded, fold_word((Bytes){text.data + start, *offset - start}, folded)};
    return (Bytes){plain, word_strip_accents(accented, plain)};
}
