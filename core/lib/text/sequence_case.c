/* Upper and lower case, by Unicode's tables. In bytes and vectors only ASCII has a case. */
#include <utf8proc.h>

#include "core/lib/rows.h"
#include "core/types/fold.h"
#include "core/types/sequence_items.h"

typedef int32_t (*CaseChange)(int32_t character);

static Items recased(Vm *vm, Value sequence, CaseChange change, size_t length) {
    Items items = sequence_items(sequence);
    TextBuilder result = {.vm = vm};
    size_t offset = 0;
    for (Item item; length > 0 && items_next(vm, items, &offset, &item); length--) {
        bool has_case = form_is_text(items.form) || (item >= 'A' && item <= 'z');
        builder_add_item(&result, items.form, has_case ? change((int32_t)item) : item);
    }
    builder_add(&result, items_bytes(items_between(items, offset, items.size)));
    return builder_items(&result, items.form);
}

static Value has_only(Vm *vm, Value sequence, CaseChange change) {
    return value_bool(
        bytes_compare(items_bytes(recased(vm, sequence, change, SIZE_MAX)), sequence_bytes(sequence)) == 0);
}

SHORT_PRIMITIVE(sequence_as_lowercase, immutable_from(vm, recased(vm, self, utf8proc_tolower, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_as_uppercase, immutable_from(vm, recased(vm, self, utf8proc_toupper, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_as_capitalized, immutable_from(vm, recased(vm, self, utf8proc_totitle, 1)))
SHORT_PRIMITIVE(sequence_lowercase, buffer_assign(vm, self, recased(vm, self, utf8proc_tolower, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_uppercase, buffer_assign(vm, self, recased(vm, self, utf8proc_toupper, SIZE_MAX)))
SHORT_PRIMITIVE(sequence_capitalize, buffer_assign(vm, self, recased(vm, self, utf8proc_totitle, 1)))
SHORT_PRIMITIVE(sequence_lower_first, buffer_assign(vm, self, recased(vm, self, utf8proc_tolower, 1)))
SHORT_PRIMITIVE(sequence_is_lowercase, has_only(vm, self, utf8proc_tolower))
SHORT_PRIMITIVE(sequence_is_uppercase, has_only(vm, self, utf8proc_toupper))

static Items folded(Vm *vm, Value sequence) {
    if (!sequence_is_text(sequence)) return recased(vm, sequence, utf8proc_tolower, SIZE_MAX);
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
    ROW("asUppercase", sequence_as_uppercase, "", "An immutable copy in upper case.", "\"éa\" asUppercase", "\"ÉA\""),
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
