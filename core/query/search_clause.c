#include "core/query/search_clause.h"

#include <stdlib.h>

#include "core/query/scratch.h"

/* The postings of one spelling in one index. */
typedef struct {
    Map *entries;
    Bytes spelling;
    uint64_t rows;
    PostingCursor cursor;
} Source;

/* A prefix may have thousands of sources, so the heap has a copy of the row that each is at. */
typedef struct {
    Oid row;
    Source *source;
} Place;

/* A word of the search, which stands for all the spellings that it matches. */
typedef struct {
    Place *heap; /* the least row first */
    size_t count;
    uint64_t postings;
    bool has_one_spelling; /* in each index, so that `postings` is the number of its rows */
} Word;

struct ClauseCursor {
    const Corpus *corpus;
    Word *words;
    size_t count;
    Oid row;
    size_t visible_at;
    TextBuilder starts, positions; /* arrays of uint32_t, for a phrase */
};

static Oid row_at(const Word *word, size_t at) {
    return at < word->count ? word->heap[at].row : NO_ROW;
}

static void sift_down(Word *word, size_t at) {
    Place *heap = word->heap, moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < word->count; at = child) {
        child += row_at(word, child + 1) < heap[child].row;
        if (heap[child].row >= moved.row) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void make_heap(Word *word) {
    for (size_t i = word->count / 2; i > 0; i--) sift_down(word, i - 1);
}

static inline Oid word_seek(Word *word, Oid least) {
    Place *top = word->heap;
    while (top->row < least) {
        postings_seek(&top->source->cursor, least);
        top->row = top->source->cursor.posting.row;
        if (word->count > 1) sift_down(word, 0);
    }
    return top->row;
}

static void word_open(Word *word, const Corpus *corpus, SearchWord wanted) {
    Vm *vm = corpus->vm;
    TextBuilder sources = {.vm = vm};
    *word = (Word){.has_one_spelling = true};
    for (size_t i = 0; i < corpus->maps->count; i++) {
        WordIndex index = corpus_index(corpus, i);
        Map *found = sorted_map_new(vm);
        word_index_find(&index, wanted.spelling, wanted.is_prefix, found);
        word->has_one_spelling &= map_size(vm, found) <= 1;
        MapCursor spelling;
        for (bool more = map_seek(vm, found, (MapRange){0}, NULL, &spelling); more && vm_spend(vm, 64);
             more = map_advance(&spelling)) {
            Source source = {.entries = index.entries,
                             .spelling = map_keep_key(&spelling),
                             .rows = postings_totals(vm, index.entries, spelling.key).rows};
            builder_add(&sources, (Bytes){(const char *)&source, sizeof source});
            word->postings += source.rows;
        }
    }
    if (vm_faulted(vm)) return;
    word->count = sources.size / sizeof(Source);
    word->heap = scratch_memory(scratch_new(vm, word->count * sizeof(Place)));
    for (size_t i = 0; i < word->count; i++) word->heap[i].source = (Source *)sources.blob->bytes + i;
}

void clause_rewind(ClauseCursor *cursor) {
    Vm *vm = cursor->corpus->vm;
    cursor->row = 0;
    cursor->visible_at = 0;
    for (Word *word = cursor->words; word < cursor->words + cursor->count; word++) {
        for (Place *place = word->heap; place < word->heap + word->count; place++) {
            Source *source = place->source;
            postings_open(&source->cursor, vm, source->entries, source->spelling, 0);
            place->row = source->cursor.posting.row;
        }
        make_heap(word);
    }
}

ClauseCursor *clause_open(const Corpus *corpus, SearchClause clause) {
    Vm *vm = corpus->vm;
    ClauseCursor *cursor = scratch_memory(scratch_new(vm, sizeof *cursor + clause.count * sizeof(Word)));
    *cursor = (ClauseCursor){corpus, (Word *)(cursor + 1), clause.count, .starts.vm = vm, .positions.vm = vm};
    for (size_t i = 0; i < clause.count; i++) {
        word_open(&cursor->words[i], corpus, clause.words[i]);
        if (cursor->words[i].count == 0) return NULL;
    }
    clause_rewind(cursor);
    return cursor;
}

/* The sources that are at the heap's least row are a tree at its top. These two walk that tree. */
static size_t count_from(const Word *word, size_t at) {
    if (row_at(word, at) != row_at(word, 0)) return 0;
    return posting_count(&word->heap[at].source->cursor.posting) + count_from(word, 2 * at + 1) +
           count_from(word, 2 * at + 2);
}

static void add_positions_from(const Word *word, size_t at, TextBuilder *positions) {
    if (row_at(word, at) != row_at(word, 0)) return;
    uint32_t position = 0;
    for (Bytes packed = word->heap[at].source->cursor.posting.positions; packed.size > 0;) {
        position += (uint32_t)varint_take(&packed);
        builder_add(positions, (Bytes){(const char *)&position, sizeof position});
    }
    add_positions_from(word, 2 * at + 1, positions);
    add_positions_from(word, 2 * at + 2, positions);
}

static int compare_positions(const void *left, const void *right) {
    return (*(const uint32_t *)left > *(const uint32_t *)right) -
           (*(const uint32_t *)left < *(const uint32_t *)right);
}

/* Fills `positions` with those of the word in its present row, in order, and gives their number. */
static size_t read_positions(const Word *word, TextBuilder *positions) {
    positions->size = 0;
    add_positions_from(word, 0, positions);
    size_t count = positions->size / sizeof(uint32_t);
    if (count > 1 && word->count > 1)
        qsort(positions->blob->bytes, count, sizeof(uint32_t), compare_positions);
    vm_spend(positions->vm, count);
    return count;
}

/* Leaves in `starts` the positions at which the phrase begins. All its words are at one row. */
static bool find_phrase(ClauseCursor *cursor) {
    size_t start_count = read_positions(&cursor->words[0], &cursor->starts);
    for (size_t offset = 1; offset < cursor->count && start_count > 0; offset++) {
        size_t count = read_positions(&cursor->words[offset], &cursor->positions), kept = 0;
        uint32_t *starts = (uint32_t *)cursor->starts.blob->bytes;
        const uint32_t *positions = (const uint32_t *)builder_bytes(&cursor->positions).data;
        for (size_t i = 0, at = 0; i < start_count; i++) {
            while (at < count && positions[at] < starts[i] + offset) at++;
            if (at < count && positions[at] == starts[i] + offset) starts[kept++] = starts[i];
        }
        start_count = kept;
    }
    cursor->starts.size = start_count * sizeof(uint32_t);
    return start_count > 0;
}

static Oid visible_seek(ClauseCursor *cursor, Oid least) {
    const Corpus *corpus = cursor->corpus;
    if (LIKELY(!corpus->visible)) return least;
    while (cursor->visible_at < corpus->visible_count && corpus->visible[cursor->visible_at] < least)
        cursor->visible_at++;
    return cursor->visible_at < corpus->visible_count ? corpus->visible[cursor->visible_at] : NO_ROW;
}

Oid clause_seek(ClauseCursor *cursor, Oid least) {
    if (cursor->row >= least) return cursor->row;
    while (least != NO_ROW) {
        Oid row = least = vm_spend(cursor->corpus->vm, cursor->count) ? visible_seek(cursor, least) : NO_ROW;
        for (size_t i = 0; i < cursor->count && row == least; i++) row = word_seek(&cursor->words[i], least);
        if (row == NO_ROW) break;
        /* One word with no filter matches wherever it has stopped. */
        if (cursor->count == 1 ? row == least || !cursor->corpus->visible
                               : row == least && find_phrase(cursor))
            return cursor->row = row;
        least = row == least ? row + 1 : row;
    }
    return cursor->row = NO_ROW;
}

size_t clause_frequency(const ClauseCursor *cursor) {
    return cursor->count > 1 ? cursor->starts.size / sizeof(uint32_t) : count_from(cursor->words, 0);
}

uint64_t clause_row_length(const ClauseCursor *cursor) {
    return cursor->words->heap[0].source->cursor.posting.length;
}

uint64_t clause_most_rows(const ClauseCursor *cursor) {
    uint64_t most = UINT64_MAX;
    for (size_t i = 0; i < cursor->count; i++)
        if (cursor->words[i].postings < most) most = cursor->words[i].postings;
    return most;
}

/* The rows of the commonest spelling need no counting, so only the others are merged. */
static uint64_t word_count_rows(Vm *vm, Word *word) {
    for (size_t i = 1; i < word->count; i++) {
        Place place = word->heap[i];
        if (place.source->rows <= word->heap[0].source->rows) continue;
        word->heap[i] = word->heap[0];
        word->heap[0] = place;
    }
    PostingCursor *commonest = &word->heap[0].source->cursor;
    Word others = {.heap = word->heap + 1, .count = word->count - 1};
    make_heap(&others);
    uint64_t count = word->heap[0].source->rows;
    for (Oid row = 0; (row = word_seek(&others, row + 1)) != NO_ROW && vm_spend(vm, 1);) {
        postings_seek(commonest, row);
        count += commonest->posting.row != row;
    }
    return count;
}

uint64_t clause_count_rows(ClauseCursor *cursor) {
    bool is_plain_word = cursor->count == 1 && !cursor->corpus->visible;
    if (is_plain_word && cursor->words->has_one_spelling) return cursor->words->postings;
    clause_rewind(cursor);
    if (is_plain_word) return word_count_rows(cursor->corpus->vm, cursor->words);
    uint64_t count = 0;
    for (Oid row = 0; (row = clause_seek(cursor, row + 1)) != NO_ROW;) count++;
    return count;
}
