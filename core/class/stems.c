#include "core/class/stems.h"

#include <inttypes.h>
#include <libstemmer.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "core/base/byte_order.h"
#include "core/class/model.h"

#define NO_LANGUAGE "none"

struct Language {
    Language *next;
    struct sb_stemmer *stemmer; /* NULL for none */
    char rules[80];
    char name[];
};

static bool has_stemmer(const char *name) {
    for (const char **known = sb_stemmer_list(); *known; known++)
        if (strcmp(*known, name) == 0) return true;
    return false;
}

bool language_is_known(const char *name) {
    return has_stemmer(name) || strcmp(name, NO_LANGUAGE) == 0;
}

void languages_list(TextBuilder *names) {
    for (const char **known = sb_stemmer_list(); *known; known++) builder_format(names, "%s, ", *known);
    builder_format(names, "or " NO_LANGUAGE);
}

static void add_stem(Language *language, Bytes word, Stems *stems) {
    if (!language->stemmer || word.size == 0) return;
    const sb_symbol *found;
    while (!(found = sb_stemmer_stem(language->stemmer, (const sb_symbol *)word.data, (int)word.size)))
        vm_out_of_memory(word.size);
    char *room = stems->room[stems->count - 1];
    Bytes stem = {
        room,
        word_strip_accents((Bytes){(const char *)found, (size_t)sb_stemmer_length(language->stemmer)}, room)};
    for (size_t i = 0; i < stems->count; i++)
        if (bytes_compare(stems->items[i], stem) == 0) return;
    if (stem.size > 0) stems->items[stems->count++] = stem;
}

void stems_of(Language *language, Bytes spelling, Stems *stems) {
    stems->count = 1;
    stems->items[0] = spelling_plain(spelling);
    add_stem(language, stems->items[0], stems);
    add_stem(language, spelling_accented(spelling), stems);
}

static uint64_t digest_with(uint64_t digest, Bytes bytes) {
    unsigned char key[crypto_shorthash_KEYBYTES] = {0}, next[crypto_shorthash_BYTES];
    save_be64((char *)key, digest);
    crypto_shorthash(next, (const unsigned char *)bytes.data, bytes.size, key);
    return load_be64((const char *)next);
}

/* libstemmer does not tell its version. So that is taken from its list of languages, and from what it makes
 * of words with many kinds of ending. */
static uint64_t stemmer_digest(Language *language) {
    static const char samples[] =
        "generously universities organization biologist evening skis added pasted emergency dying "
        "häuser schülerinnen systeme ergebnisse lichamelijkheden continuellement chevaux française "
        "informaciones informacion rápidamente abbandonerebbero divano informações încălzirea "
        "klokhetens hestenes undersøgelserne taloissamme házainkban kitaplarımızdan namuose "
        "красивейшими пытаются ανθρώπους والمكتبات लड़कियों மரங்களை";
    uint64_t digest = 0;
    for (const char **known = sb_stemmer_list(); *known; known++)
        digest = digest_with(digest, bytes_of(*known));
    for (Splitter splitter = {.text = bytes_of(samples)}; splitter_next(&splitter);) {
        Stems stems;
        stems_of(language, splitter_spelling(&splitter), &stems);
        for (size_t i = 0; i < stems.count; i++) digest = digest_with(digest, stems.items[i]);
    }
    return digest;
}

Language *language_named(Vm *vm, const char *name) {
    ClassState *state = class_state(vm);
    for (Language *known = state->languages; known; known = known->next)
        if (strcmp(known->name, name) == 0) return known;
    size_t size = sizeof(Language) + strlen(name) + 1;
    Language *language = vm_reallocate(NULL, size);
    *language = (Language){.next = state->languages};
    memcpy(language->name, name, strlen(name) + 1);
    while (has_stemmer(name) && !(language->stemmer = sb_stemmer_new(name, "UTF_8"))) vm_out_of_memory(size);
    snprintf(language->rules, sizeof language->rules, "words %d, Unicode %s, stems %016" PRIx64,
             WORDS_VERSION, utf8proc_unicode_version(), language->stemmer ? stemmer_digest(language) : 0);
    return state->languages = language;
}

void languages_free(Language *all) {
    for (Language *next; all; all = next) {
        next = all->next;
        sb_stemmer_delete(all->stemmer);
        free(all);
    }
}

Bytes language_rules(const Language *language) {
    return bytes_of(language->rules);
}
