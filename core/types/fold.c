#include "core/types/fold.h"

#include <utf8proc.h>

#include "core/types/sequence.h"

enum {
    /* Putting accents in order takes the square of their number, so a longer run is ordered in pieces. */
    MOST_MARKS = 32,
    MOST_EXPANSION = 4, /* of one character, by decomposing or by folding */
};

static int32_t next_character(Bytes text, size_t *offset) {
    int32_t character;
    *offset += (size_t)utf8proc_iterate((const uint8_t *)text.data + *offset,
                                        (utf8proc_ssize_t)(text.size - *offset), &character);
    return character;
}

/* The size of the first character with its marks. */
static size_t cluster_size(Bytes text) {
    size_t size = 0;
    next_character(text, &size);
    for (size_t marks = 0, end = size; size < text.size && marks < MOST_MARKS; marks++, size = end) {
        utf8proc_category_t category = utf8proc_category(next_character(text, &end));
        if (category != UTF8PROC_CATEGORY_MN && category != UTF8PROC_CATEGORY_MC) break;
    }
    return size;
}

static Bytes decompose(Bytes text, utf8proc_option_t options, int32_t *buffer, utf8proc_ssize_t room) {
    utf8proc_ssize_t count = utf8proc_decompose((const uint8_t *)text.data, (utf8proc_ssize_t)text.size,
                                                buffer, room - 1, options | UTF8PROC_DECOMPOSE);
    assert(count >= 0 && count < room);
    return (Bytes){(const char *)buffer, (size_t)utf8proc_reencode(buffer, count, 0)};
}

/* The marks are ordered before they are folded, since one of them (U+0345) folds to a letter. */
static void fold_cluster(TextBuilder *folded, Bytes cluster) {
    int32_t ordered[(MOST_MARKS + 2) * MOST_EXPANSION], result[COUNT_OF(ordered) * MOST_EXPANSION];
    builder_add(folded, decompose(decompose(cluster, 0, ordered, COUNT_OF(ordered)), UTF8PROC_CASEFOLD,
                                  result, COUNT_OF(result)));
}

static void fold_ascii(TextBuilder *folded, Bytes text) {
    size_t start = folded->size;
    builder_add(folded, text);
    for (size_t i = start; i < folded->size; i++)
        if (folded->blob->bytes[i] >= 'A' && folded->blob->bytes[i] <= 'Z')
            folded->blob->bytes[i] += 'a' - 'A';
}

void fold_case(TextBuilder *folded, Bytes text) {
    bool is_text = bytes_are_utf8(text);
    while (text.size > 0) {
        size_t plain = is_text ? 0 : text.size;
        while (plain < text.size && (unsigned char)text.data[plain] < 0x80) plain++;
        size_t size = plain > 0 ? plain : cluster_size(text);
        (plain > 0 ? fold_ascii : fold_cluster)(folded, (Bytes){text.data, size});
        text = bytes_after(text, size);
        if (!vm_spend(folded->vm, 4 + size / 16)) return;
    }
}

bool texts_equal_any_case(Vm *vm, Value left, Value right) {
    TextBuilder one = {.vm = vm}, other = {.vm = vm};
    fold_case(&one, sequence_bytes(left));
    fold_case(&other, sequence_bytes(right));
    return bytes_compare(builder_bytes(&one), builder_bytes(&other)) == 0;
}
