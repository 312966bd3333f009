#include "core/query/search_text.h"

#include "core/class/words.h"
#include "core/types/map.h"

/* Keyboards and phones choose among these by language, so any of them opens or closes a phrase. */
static bool is_quote(int32_t character) {
    return character == '"' || (character >= 0x201c && character <= 0x201f) || character == 0x00ab ||
           character == 0x00bb || character == 0x300c || character == 0x300d || character == 0xff02;
}

static bool is_star(int32_t character) {
    return character == '*' || character == 0xff0a;
}

typedef struct {
    Vm *vm;
    Bytes text;
    size_t last_quote_end; /* a quote that no other follows opens nothing */
    bool is_quoted;
    TextBuilder words, clauses;
    size_t clause_size; /* the last so many of `words` are a clause that may go on */
    Map *seen;
} Parser;

static SearchWord *last_words(const Parser *parser, size_t count) {
    return (SearchWord *)(parser->words.blob->bytes + parser->words.size) - count;
}

static void end_clause(Parser *parser) {
    SearchClause clause = {.count = parser->clause_size};
    parser->clause_size = 0;
    if (clause.count == 0 || vm_faulted(parser->vm)) return;
    KeyBuilder key;
    key_init(&key, parser->vm);
    for (const SearchWord *word = last_words(parser, clause.count); word < last_words(parser, 0); word++) {
        key_add_raw(&key, word->spelling);
        key_add_raw(&key, bytes_of(word->is_prefix ? "*" : " "));
    }
    if (map_put_encoded(parser->vm, parser->seen, key_bytes(&key), VALUE_TRUE) == VALUE_ABSENT)
        builder_add(&parser->clauses, (Bytes){(const char *)&clause, sizeof clause});
    else
        parser->words.size -= clause.count * sizeof(SearchWord);
}

/* Reads the stars and quotes from the end of the word `before`, if there is one, up to `end`. */
static void read_gap(Parser *parser, const Splitter *before, size_t end) {
    bool touches_word = before->end > 0;
    bool word_follows = end < parser->text.size;
    for (size_t offset = before->end; offset < end && !vm_faulted(parser->vm);) {
        int32_t character = text_next_character(parser->text, &offset);
        if (is_star(character) && touches_word && !(word_follows && offset == end))
            last_words(parser, 1)->is_prefix = true;
        if (is_quote(character) && parser->is_quoted) {
            /* A star may also follow the closing quote. */
            size_t beyond = offset;
            if (touches_word && offset < end && is_star(text_next_character(parser->text, &beyond)))
                last_words(parser, 1)->is_prefix = true;
            parser->is_quoted = false;
            end_clause(parser);
        } else if (is_quote(character) && offset < parser->last_quote_end &&
                   (!touches_word || before->is_unspaced)) { /* and not the inches of 5" */
            end_clause(parser);
            parser->is_quoted = true;
        }
        touches_word = false;
    }
}

SearchText search_text_parse(Vm *vm, Bytes text) {
    Parser parser = {vm, text, .words.vm = vm, .clauses.vm = vm, .seen = sorted_map_new(vm)};
    for (size_t offset = 0; offset < text.size;)
        if (is_quote(text_next_character(text, &offset))) parser.last_quote_end = offset;
    Splitter splitter = {.text = text}, before = splitter;
    for (; splitter_next(&splitter) && vm_spend(vm, 64); before = splitter) {
        read_gap(&parser, &before, splitter.start);
        bool goes_on = before.is_unspaced && splitter.is_unspaced && before.end == splitter.start;
        if (!parser.is_quoted && !goes_on) end_clause(&parser);
        SearchWord word = {text_bytes(value_cell(text_new_binary(vm, splitter_spelling(&splitter)))), false};
        builder_add(&parser.words, (Bytes){(const char *)&word, sizeof word});
        parser.clause_size++;
    }
    read_gap(&parser, &before, text.size);
    end_clause(&parser);
    if (parser.clauses.size == 0 || vm_faulted(vm)) return (SearchText){0};
    SearchClause *clauses = (SearchClause *)parser.clauses.blob->bytes;
    size_t count = parser.clauses.size / sizeof *clauses;
    for (size_t i = 0, first = 0; i < count; first += clauses[i++].count)
        clauses[i].words = (const SearchWord *)parser.words.blob->bytes + first;
    return (SearchText){clauses, count};
}
