#include "core/class/index_words.h"

#include <stdlib.h>

#include "core/class/index.h"

enum { STEM_KEY = 4 };

typedef struct {
    const char *spelling;
    uint32_t size, position;
} Occurrence;

/* Goes through the distinct words of a document. */
typedef struct {
    Vm *vm;
    const Occurrence *next, *end; /* by spelling, and then by position */
    Bytes spelling;
    Posting posting;
    KeyBuilder positions;
} DocumentWords;

static Bytes occurrence_spelling(const Occurrence *occurrence) {
    return (Bytes){occurrence->spelling, occurrence->size};
}

static int compare_occurrences(const void *one, const void *other) {
    const Occurrence *left = one, *right = other;
    int order = bytes_compare(occurrence_spelling(left), occurrence_spelling(right));
    return order ? order : (left->position > right->position) - (left->position < right->position);
}

static Bytes text_in(Vm *vm, Value held) {
    const Text *text = value_as(value_unless_become(vm, held), TAG_TEXT);
    return text && !(text->cell.flags & TEXT_BINARY) ? text_bytes(text) : bytes_of("");
}

/* Starts at EVERY_WORD, whose posting has the length 0 if there are no words. */
static void document_words_open(DocumentWords *words, Vm *vm, Document document, WordFilter *filter) {
    TextBuilder spellings = {.vm = vm}, found = {.vm = vm};
    uint32_t length = 0;
    for (uint32_t slot = 0; slot < document.count; slot++)
        for (Splitter splitter = {.text = text_in(vm, document.held[slot])};
             splitter_next(&splitter) && vm_spend(vm, 8); length++) {
            Bytes spelling = splitter_spelling(&splitter);
            if (filter && !filter->wants(filter, spelling)) continue;
            /* A position is left out between slots, so that no phrase runs from one into the next. */
            Occurrence occurrence = {NULL, (uint32_t)spelling.size, length + slot};
            builder_add(&spellings, spelling);
            builder_add(&found, (Bytes){(const char *)&occurrence, sizeof occurrence});
        }
    words->vm = vm;
    words->next = words->end = NULL;
    words->spelling = EVERY_WORD;
    words->posting = (Posting){document.row, vm_faulted(vm) ? 0 : length, bytes_of("")};
    if (found.size == 0 || vm_faulted(vm)) return;
    Occurrence *all = (Occurrence *)found.blob->bytes;
    size_t count = found.size / sizeof *all;
    for (size_t i = 0, offset = 0; i < count; offset += all[i++].size)
        all[i].spelling = spellings.blob->bytes + offset;
    qsort(all, count, sizeof *all, compare_occurrences);
    words->next = all;
    words->end = all + count;
}

static bool document_words_next(DocumentWords *words) {
    if (words->next == words->end || !vm_spend(words->vm, 32)) return false;
    words->spelling = occurrence_spelling(words->next);
    key_init(&words->positions, words->vm);
    uint32_t previous = 0;
    do {
        varint_add(&words->positions, words->next->position - previous);
        previous = words->next++->position;
    } while (words->next != words->end &&
             bytes_compare(occurrence_spelling(words->next), words->spelling) == 0);
    words->posting.positions = key_bytes(&words->positions);
    return true;
}

static Bytes stem_key(KeyBuilder *key, Vm *vm, Bytes stem, Bytes spelling) {
    key_init(key, vm);
    key_add_raw(key, (Bytes){(const char[]){STEM_KEY}, 1});
    key_add_raw(key, stem);
    key_add_raw(key, (Bytes){"", 1});
    key_add_raw(key, spelling);
    return key_bytes(key);
}

static void link_stems(const WordIndex *index, Bytes spelling, bool is_added) {
    Stems stems;
    stems_of(index->language, spelling, &stems);
    for (size_t i = 1; i < stems.count; i++) {
        KeyBuilder key;
        stem_key(&key, index->vm, stems.items[i], spelling);
        if (is_added)
            map_put_encoded(index->vm, index->entries, key_bytes(&key), VALUE_TRUE);
        else
            map_remove_encoded(index->vm, index->entries, key_bytes(&key));
    }
}

size_t word_index_enter(const WordIndex *index, Document document, WordFilter *filter) {
    Vm *vm = index->vm;
    DocumentWords words;
    document_words_open(&words, vm, document, filter);
    if (words.posting.length == 0 ||
        postings_add(vm, index->entries, EVERY_WORD, words.posting) == POSTINGS_UNCHANGED)
        return words.posting.length;
    while (document_words_next(&words))
        if (postings_add(vm, index->entries, words.spelling, words.posting) == POSTINGS_ONLY_ROW)
            link_stems(index, words.spelling, true);
    return words.posting.length;
}

void word_index_leave(const WordIndex *index, Document document) {
    Vm *vm = index->vm;
    if (postings_remove(vm, index->entries, EVERY_WORD, document.row) == POSTINGS_UNCHANGED) return;
    DocumentWords words;
    document_words_open(&words, vm, document, NULL);
    while (document_words_next(&words))
        if (postings_remove(vm, index->entries, words.spelling, document.row) == POSTINGS_ONLY_ROW)
            link_stems(index, words.spelling, false);
}

static void find_by_prefix(const WordIndex *index, Bytes prefix, Map *found) {
    for (Bytes spelling = {0}; postings_next_word(index->vm, index->entries, prefix, &spelling);)
        map_put_encoded(index->vm, found, spelling, VALUE_TRUE);
}

static void find_by_stem(const WordIndex *index, Bytes stem, Map *found) {
    Vm *vm = index->vm;
    KeyBuilder from, to;
    Bytes start = stem_key(&from, vm, stem, bytes_of(""));
    find_by_prefix(index, bytes_after(start, 1), found);
    stem_key(&to, vm, stem, bytes_of(""));
    key_pass_prefix(&to);
    MapCursor link;
    for (bool more = map_seek(vm, index->entries, (MapRange){start, key_bytes(&to), false}, NULL, &link);
         more; more = map_advance(&link))
        map_put_encoded(vm, found, bytes_after(link.key, start.size), VALUE_TRUE);
}

void word_index_find(const WordIndex *index, Bytes spelling, bool is_prefix, Map *found) {
    Stems stems;
    stems_of(index->language, spelling, &stems);
    for (size_t i = 0; i < stems.count; i++) find_by_stem(index, stems.items[i], found);
    if (is_prefix) find_by_prefix(index, spelling_plain(spelling), found);
}

static bool has_posting(const WordIndex *index, const DocumentWords *words, uint64_t *weight) {
    const Posting *wanted = &words->posting;
    PostingCursor cursor;
    postings_open(&cursor, index->vm, index->entries, words->spelling, wanted->row);
    *weight += posting_weight(wanted);
    return cursor.posting.row == wanted->row && cursor.posting.length == wanted->length &&
           bytes_compare(cursor.posting.positions, wanted->positions) == 0;
}

bool word_index_has(const WordIndex *index, Document document, uint64_t *weight) {
    DocumentWords words;
    document_words_open(&words, index->vm, document, NULL);
    bool has_all = words.posting.length == 0 || has_posting(index, &words, weight);
    while (has_all && document_words_next(&words)) has_all = has_posting(index, &words, weight);
    return has_all;
}

/* 1 unless the word in this entry has its stems, or the stem its word. */
static uint64_t broken_links(const WordIndex *index, Bytes key) {
    Vm *vm = index->vm;
    if (key.data[0] == STEM_KEY) {
        size_t start = spelling_plain(key).size + 1;
        return start >= key.size || postings_totals(vm, index->entries, bytes_after(key, start)).rows == 0;
    }
    Bytes spelling = {key.data + 1, key.size - 2};
    bool is_last_entry =
        spelling.size == spelling_plain(spelling).size + spelling_accented(spelling).size + 2;
    Stems stems = {0};
    if (is_last_entry) stems_of(index->language, spelling, &stems);
    for (size_t i = 1; i < stems.count; i++) {
        KeyBuilder link;
        if (map_at_encoded(vm, index->entries, stem_key(&link, vm, stems.items[i], spelling)) == VALUE_ABSENT)
            return 1;
    }
    return 0;
}

uint64_t word_entry_weight(const WordIndex *index, Bytes key, Value held) {
    const Text *block = value_as(vm_resolve(index->vm, held), TAG_TEXT);
    return broken_links(index, key) +
           (block ? postings_entry_weight(key, text_bytes(block)) : key.data[0] != STEM_KEY);
}
