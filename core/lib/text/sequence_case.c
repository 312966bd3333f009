/* Upper and lower case, by Unicode's tables. In bytes and vectors only ASCII has a case. */
#include <glib.h>
#include <utf8proc.h>

#include "core/lib/rows.h"
#include "core/types/fold.h"
#include "core/types/sequence_items.h"

typedef enum { TO_LOWER, TO_UPPER, TO_TITLE } CaseChange;

enum {
    IOTA_BELOW = 0x345,
    CAPITAL_IOTA = 0x399,
    CAPITAL_SIGMA = 0x3a3,
    FINAL_SIGMA = 0x3c2,
    SMALL_SIGMA = 0x3c3
};

/* Whether the nearest letter on one side of `at` has a case. Marks and apostrophes are passed over. */
static bool has_cased_neighbour(Vm *vm, Items text, const char *at, bool is_after) {
    const char *end = text.data + text.size;
    while (vm_spend(vm, 1) &&
           (at = is_after ? g_utf8_find_next_char(at, end) : g_utf8_find_prev_char(text.data, at))) {
        gunichar character = g_utf8_get_char_validated(at, end - at);
        if (!g_unichar_ismark(character) && character != '\'' && character != L'’')
            return g_unichar_islower(character) || g_unichar_isupper(character) ||
                   g_unichar_istitle(character);
    }
    return false;
}

/* Sigma has a form of its own at the end of a word. */
static int32_t small_sigma(Vm *vm, Items text, const char *at) {
    return has_cased_neighbour(vm, text, at, false) && !has_cased_neighbour(vm, text, at, true) ? FINAL_SIGMA
                                                                                                : SMALL_SIGMA;
}

/* Adds a character that is not ASCII, and may become several, as ß does. GLib gets one at a time, so that it
 * allocates little and never meets a NUL. */
static void add_recased(TextBuilder *result, Form form, gunichar character, CaseChange change) {
    char bytes[6];
    int size = g_unichar_to_utf8(character, bytes);
    g_autofree char *mapped = (change == TO_LOWER ? g_utf8_strdown : g_utf8_strup)(bytes, size);
    /* In a title, only the first of several characters is a capital, unless one character stands for them. */
    int32_t title = change == TO_TITLE ? utf8proc_totitle((int32_t)character) : 0;
    if (title && (!*g_utf8_next_char(mapped) || g_unichar_istitle(title))) {
        builder_add_item(result, form, title);
        return;
    }
    bool has_capital = false;
    for (const char *at = mapped; *at; at = g_utf8_next_char(at)) {
        gunichar part = g_utf8_get_char(at);
        if (title && has_capital) part = part == CAPITAL_IOTA ? IOTA_BELOW : g_unichar_tolower(part);
        has_capital |= g_unichar_isupper(part);
        builder_add_item(result, form, part);
    }
}

/* Adds the run of ASCII that begins a short text, at most `length` characters, and gives how many those were.
 */
static size_t add_ascii_recased(TextBuilder *result, Items text, CaseChange change, size_t length) {
    char run[256];
    size_t size = 0;
    for (; size < MIN(MIN(text.size, length), sizeof run) && (unsigned char)text.data[size] < 0x80; size++)
        run[size] = (change == TO_LOWER ? g_ascii_tolower : g_ascii_toupper)(text.data[size]);
    builder_add(result, (Bytes){run, size});
    return size;
}

static Items recased(Vm *vm, Value sequence, CaseChange change, size_t length) {
    Items items = sequence_items(sequence);
    TextBuilder result = {.vm = vm};
    size_t offset = form_is_text(items.form) ? add_ascii_recased(&result, items, change, length) : 0,
           start = offset;
    length -= offset;
    for (Item item; length > 0 && items_next(vm, items, &offset, &item); length--, start = offset) {
        if (item >= 'A' && item <= 'z')
            builder_add_item(&result, items.form,
                             (change == TO_LOWER ? g_ascii_tolower : g_ascii_toupper)((char)item));
        else if (item < 0x80 || !form_is_text(items.form))
            builder_add_item(&result, items.form, item);
        else if (item == CAPITAL_SIGMA && change == TO_LOWER)
            builder_add_item(&result, items.form, small_sigma(vm, items, items.data + start));
        else if (vm_spend(vm, 4))
            add_recased(&result, items.form, (gunichar)item, change);
    }
    builder_add(&result, items_bytes(items_between(items, offset, items.size)));
    return builder_items(&result, items.form);
}

static Value has_only(Vm *vm, Value sequence, CaseChange change) {
    return value_bool(
        bytes_compare(items_bytes(recased(vm, sequence, change, SIZE_MAX)), sequence_bytes(sequence)) == 0);
}

SHORT_PRIMITIVE(sequence_as_lowercase, immutable_from(vm, recased(vm, self, TO_LOWER, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_as_uppercase, immutable_from(vm, recased(vm, self, TO_UPPER, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_as_capitalized, immutable_from(vm, recased(vm, self, TO_TITLE, 1)))
SHORT_PRIMITIVE(sequence_lowercase, buffer_assign(vm, self, recased(vm, self, TO_LOWER, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_uppercase, buffer_assign(vm, self, recased(vm, self, TO_UPPER, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_capitalize, buffer_assign(vm, self, recased(vm, self, TO_TITLE, 1)))
SHORT_PRIMITIVE(sequence_lower_first, buffer_assign(vm, self, recased(vm, self, TO_LOWER, 1)))
SHORT_PRIMITIVE(sequence_is_lowercase, has_only(vm, self, TO_LOWER))
SHORT_PRIMITIVE(sequence_is_uppercase, has_only(vm, self, TO_UPPER))

static Items folded(Vm *vm, Value sequence) {
    if (!sequence_is_text(sequence)) return recased(vm, sequence, TO_LOWER, SIZE_MAX);
    Items items = sequence_items(sequence);
    TextBuilder result = {.vm = vm};
    Item item;
    for (size_t offset = 0; items_next(vm, items, &offset, &item);) {
        int32_t characters[4];
        utf8proc_ssize_t count =
            utf8proc_decompose_char((int32_t)item, characters, COUNT_OF(characters), UTF8PROC_CASEFOLD, NULL);
        for (utf8proc_ssize_t i = 0; i < count && i < (utf8proc_ssize_t)COUNT_OF(characters); i++)
            builder_add_item(&result, FORM_UTF8, characters[i]);
    }
    return builder_items(&result, FORM_UTF8);
}

static Value contains_folded(Vm *vm, Value sequence, Value other, bool as_a_whole) {
    Items items = folded(vm, sequence), part = items_unified(vm, &items, folded(vm, other));
    return value_bool((!as_a_whole || items.size == part.size) && items_find(vm, items, part, 0) != NO_MATCH);
}

static Value sequence_equals_any_case(Vm *vm, Value self, const Value *args, size_t count) {
    if (form_is_vector(sequence_items(self).form) || form_is_vector(sequence_items(args[0]).form))
        return contains_folded(vm, self, args[0], true);
    return value_bool(texts_equal_any_case(vm, self, args[0]));
}

SHORT_PRIMITIVE(sequence_contains_any_case, contains_folded(vm, self, args[0], false))

// clang-format off
static const Primitive cases[] = {
    ROW("asLowercase", sequence_as_lowercase, "", "An immutable copy in lower case.", "\"ÉA\" asLowercase", "\"éa\""),
    ROW("asUppercase", sequence_as_uppercase, "", "An immutable copy in upper case.", "\"éß\" asUppercase", "\"ÉSS\""),
    ROW("asCapitalized", sequence_as_capitalized, "", "An immutable copy that starts with a capital.",
        "\"éa\" asCapitalized", "\"Éa\""),
    MUTATING_ROW("lowercase", sequence_lowercase, "", "Changes it to lower case.", "\"AB\" asMutable lowercase", "\"ab\""),
    MUTATING_ROW("uppercase", sequence_uppercase, "", "Changes it to upper case.", "\"ab\" asMutable uppercase", "\"AB\""),
    MUTATING_ROW("capitalize", sequence_capitalize, "", "Makes the first character a capital.",
                 "\"ab\" asMutable capitalize", "\"Ab\""),
    MUTATING_ROW("makeFirstCharacterUppercase", sequence_capitalize, "", "The same as `capitalize`.",
                 "\"ab\" asMutable makeFirstCharacterUppercase", "\"Ab\""),
    MUTATING_ROW("makeFirstCharacterLowercase", sequence_lower_first, "", "Makes the first character a small letter.",
                 "\"AB\" asMutable makeFirstCharacterLowercase", "\"aB\""),
    ROW("isLowercase", sequence_is_lowercase, "", "Whether it has no capital.", "\"a1\" isLowercase", "true"),
    ROW("isUppercase", sequence_is_uppercase, "", "Whether it has no small letter.", "\"Ab\" isUppercase", "false"),
    ROW("isEqualAnyCase", sequence_equals_any_case, "other: text", "Whether the two are equal once case is folded and accents are normalized.",
        "\"Maß\" isEqualAnyCase(\"MASS\")", "true"),
    ROW("containsAnyCaseSeq", sequence_contains_any_case, "part: text", "Whether the part occurs once case is folded.",
        "\"Stone\" containsAnyCaseSeq(\"sT\")", "true"),
};
// clang-format on

const Library sequence_case_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(SEQUENCE, "text", cases), {0}},
};
