/* Regular expressions, by PCRE2. A Regex is a plain object with a `pattern`, so it is stored like any other;
 * the compiled forms are a cache. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

#include "core/heap/budget.h"
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/sequence_items.h"

enum { MATCH_LIMIT = 10000000, HEAP_LIMIT_KIB = 16384, MAX_PATTERN_BYTES = 8192, CACHED_PATTERNS = 16 };

typedef struct {
    char *source;
    size_t size;
    pcre2_code *code;
} Compiled;

typedef struct {
    Compiled cache[CACHED_PATTERNS];
    size_t oldest;
} RegexState;

static Value raise_pcre(Vm *vm, const char *what, int code) {
    PCRE2_UCHAR cause[ERROR_MESSAGE_SIZE / 2];
    pcre2_get_error_message(code, cause, sizeof cause);
    return vm_raise(vm, "%s: %s", what, (const char *)cause);
}

static void forget(Compiled *compiled) {
    free(compiled->source);
    pcre2_code_free(compiled->code);
}

/* Borrowed until the next call. NULL, with an exception, for a bad pattern. */
static const pcre2_code *compile(Vm *vm, Bytes pattern) {
    if (!vm->states[STATE_REGEX])
        vm->states[STATE_REGEX] = memset(vm_reallocate(NULL, sizeof(RegexState)), 0, sizeof(RegexState));
    RegexState *state = vm->states[STATE_REGEX];
    for (const Compiled *known = state->cache; known < state->cache + CACHED_PATTERNS; known++)
        if (known->code && bytes_compare((Bytes){known->source, known->size}, pattern) == 0)
            return known->code;
    if (pattern.size > MAX_PATTERN_BYTES) {
        vm_raise(vm, "a regular expression may have at most %d bytes", MAX_PATTERN_BYTES);
        return NULL;
    }
    vm_spend(vm, 16 * pattern.size);
    int error;
    PCRE2_SIZE place;
    /* \C could split a character. The callouts are for the budget: the match limit starts afresh at each
     * position of the subject, so alone it does not bound a search. */
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size,
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT,
                                     &error, &place, NULL);
    if (!code && error == PCRE2_ERROR_HEAP_FAILED) {
        budget_fault_for_refusal(vm);
        return NULL;
    }
    if (!code) {
        raise_pcre(vm, sequence_bytes(text_format(vm, "bad regular expression at byte %zu", place)).data,
                   error);
        return NULL;
    }
    Compiled *entry = &state->cache[state->oldest++ % CACHED_PATTERNS];
    forget(entry);
    *entry = (Compiled){memcpy(vm_reallocate(NULL, pattern.size + 1), pattern.data, pattern.size),
                        pattern.size, code};
    return code;
}

static void regex_stop(Vm *vm) {
    RegexState *state = vm->states[STATE_REGEX];
    for (size_t i = 0; state && i < CACHED_PATTERNS; i++) forget(&state->cache[i]);
    free(state);
}

static Symbol *name_of(Vm *vm, const char *name) {
    return symbol_intern(vm, bytes_of(name));
}

/* From a Regex or from text. */
static const pcre2_code *code_of(Vm *vm, Value regex) {
    Value pattern = value_is_sequence(regex)
                        ? regex
                        : object_lookup(vm, regex, name_of(vm, "pattern"), LOOKUP_NO_GLOBALS, NULL);
    if (value_is_sequence(pattern)) return compile(vm, sequence_bytes(pattern));
    vm_raise(vm, "expected a Regex or the text of one, not %s", value_type_name(vm, regex));
    return NULL;
}

static Value regex_with(Vm *vm, Value self, const Value *args, size_t count) {
    if (!code_of(vm, args[0])) return VALUE_RAISED;
    Object *regex = object_new(vm, BUILTIN(vm, REGEX));
    object_set(vm, regex, name_of(vm, "pattern"), sequence_immutable(vm, args[0]));
    return cell_value(regex);
}

/* A search through one text, from match to match. */
typedef struct {
    Vm *vm;
    const pcre2_code *code;
    Value subject; /* a Text */
    Items items;
    pcre2_match_data *data;
    pcre2_match_context *context;
    const PCRE2_SIZE *spans; /* the start and end of the match, then of each group */
    size_t groups;           /* the whole match counts as one */
    size_t offset, watched;  /* where the next search starts, and where the last callout was */
    uint32_t options;
    bool failed;
} Matcher;

static int spend_on_step(pcre2_callout_block *step, void *data) {
    Matcher *matcher = data;
    size_t moved = step->current_position > matcher->watched ? step->current_position - matcher->watched
                                                             : matcher->watched - step->current_position;
    matcher->watched = step->current_position;
    return vm_spend(matcher->vm, 1 + moved / 4) ? 0 : PCRE2_ERROR_CALLOUT;
}

static bool next_match(Matcher *matcher) {
    int found =
        pcre2_match(matcher->code, (PCRE2_SPTR)matcher->items.data, matcher->items.size, matcher->offset,
                    matcher->options | PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    if (found < 0 && found != PCRE2_ERROR_NOMATCH) {
        if (found == PCRE2_ERROR_NOMEMORY) budget_fault_for_refusal(matcher->vm);
        if (!vm_faulted(matcher->vm))
            raise_pcre(matcher->vm, "the regular expression is too costly for this text", found);
        matcher->failed = true;
    }
    if (found < 0) return false;
    matcher->offset = matcher->spans[1];
    matcher->options = matcher->spans[0] == matcher->spans[1] ? PCRE2_NOTEMPTY_ATSTART : 0;
    return vm_spend(matcher->vm, matcher->groups);
}

static Items group_items(const Matcher *matcher, size_t group) {
    const PCRE2_SIZE *span = matcher->spans + 2 * group;
    return span[0] == PCRE2_UNSET ? items_between(matcher->items, 0, 0)
                                  : items_between(matcher->items, span[0], span[1]);
}

static Value group_value(const Matcher *matcher, size_t group) {
    if (matcher->spans[2 * group] == PCRE2_UNSET) return VALUE_NIL;
    return sequence_like(matcher->vm, matcher->subject, group_items(matcher, group));
}

static Value named_groups(const Matcher *matcher) {
    uint32_t count, entry_size;
    PCRE2_SPTR entry;
    pcre2_pattern_info(matcher->code, PCRE2_INFO_NAMECOUNT, &count);
    pcre2_pattern_info(matcher->code, PCRE2_INFO_NAMEENTRYSIZE, &entry_size);
    pcre2_pattern_info(matcher->code, PCRE2_INFO_NAMETABLE, &entry);
    Map *named = map_new(matcher->vm);
    for (; count > 0; count--, entry += entry_size) {
        Value text = group_value(matcher, entry[0] << 8 | entry[1]);
        if (text != VALUE_NIL) map_put_text(matcher->vm, named, bytes_of((const char *)entry + 2), text);
    }
    return cell_value(named);
}

static Value match_object(const Matcher *matcher) {
    Vm *vm = matcher->vm;
    List *captures = list_new(vm);
    for (size_t group = 0; group < matcher->groups; group++)
        list_append(vm, captures, group_value(matcher, group));
    size_t start = sequence_index(vm, matcher->subject, matcher->spans[0]);
    /* Caches this position, so that the next match's index is counted from here. */
    sequence_offset(vm, matcher->subject, start);
    Object *match = object_new(vm, BUILTIN(vm, REGEX_MATCH));
    object_set(vm, match, name_of(vm, "captures"), cell_value(captures));
    object_set(vm, match, name_of(vm, "named"), named_groups(matcher));
    object_set(vm, match, name_of(vm, "start"), value_fixnum((int64_t)start));
    object_set(vm, match, name_of(vm, "end"),
               value_fixnum((int64_t)(start + items_count(matcher->vm, group_items(matcher, 0)))));
    return cell_value(match);
}

/* The ways to use a search. `extra` is the primitive's second argument. */
typedef Value (*Use)(Matcher *matcher, Value extra);

static Value test_any(Matcher *matcher, Value extra) {
    return value_bool(next_match(matcher));
}

static Value test_whole(Matcher *matcher, Value extra) {
    matcher->options = PCRE2_ANCHORED | PCRE2_ENDANCHORED;
    return value_bool(next_match(matcher));
}

static Value find_first(Matcher *matcher, Value start) {
    matcher->offset = sequence_offset(matcher->vm, matcher->subject,
                                      sequence_wrap(matcher->subject, optional_index(start, 0)));
    return next_match(matcher) ? match_object(matcher) : VALUE_NIL;
}

static Value find_all(Matcher *matcher, Value extra) {
    List *matches = list_new(matcher->vm);
    while (next_match(matcher)) list_append(matcher->vm, matches, match_object(matcher));
    return cell_value(matches);
}

static Value split_at_matches(Matcher *matcher, Value extra) {
    Vm *vm = matcher->vm;
    List *parts = list_new(vm);
    size_t start = 0;
    while (next_match(matcher)) {
        if (matcher->spans[1] == start || matcher->spans[0] == matcher->items.size) continue;
        list_append(vm, parts, immutable_from(vm, items_between(matcher->items, start, matcher->spans[0])));
        start = matcher->spans[1];
    }
    list_append(vm, parts, immutable_from(vm, items_between(matcher->items, start, matcher->items.size)));
    return cell_value(parts);
}

/* The group that `$1` or `${name}` refers to, after its `$`; moves `*text` past it. Negative if there is
 * none. */
static long referred_group(const Matcher *matcher, const char **text) {
    bool braced = **text == '{';
    const char *name = *text + braced;
    size_t size = braced ? strcspn(name, "}") : strspn(name, "0123456789");
    if (size == 0 || (braced && name[size] != '}')) return -1;
    *text = name + size + braced;
    if (strspn(name, "0123456789") >= size) return strtol(name, NULL, 10);
    return pcre2_substring_number_from_name(
        matcher->code, (PCRE2_SPTR)symbol_intern(matcher->vm, (Bytes){name, size})->bytes);
}

static bool add_replacement(const Matcher *matcher, TextBuilder *result, Bytes template) {
    const char *text = template.data, *end = text + template.size;
    for (const char *dollar; (dollar = memchr(text, '$', end - text)) && vm_spend(matcher->vm, 1);) {
        bool is_literal = dollar[1] == '$';
        builder_add(result, (Bytes){text, dollar - text + is_literal});
        text = dollar + 1 + is_literal;
        if (is_literal) continue;
        long group = referred_group(matcher, &text);
        if (group < 0 || (size_t)group >= matcher->groups) return false;
        builder_add(result, items_bytes(group_items(matcher, group)));
    }
    builder_add(result, (Bytes){text, end - text});
    return true;
}

static Value replace_matches(Matcher *matcher, Value replacement) {
    Vm *vm = matcher->vm;
    if (!sequence_is_text(replacement) && !bulk_is_utf8(vm, sequence_bytes(replacement)))
        return vm_raise(vm, "the replacement must be text, but its bytes are not valid UTF-8");
    Bytes template = sequence_bytes(text_new(vm, sequence_as_utf8(vm, replacement)));
    TextBuilder result = {.vm = vm};
    size_t copied = 0;
    for (; next_match(matcher) && vm_spend(vm, template.size / 16); copied = matcher->spans[1]) {
        builder_add(&result, items_bytes(items_between(matcher->items, copied, matcher->spans[0])));
        if (!add_replacement(matcher, &result, template))
            return vm_raise(vm, "a $ in the replacement names no group; write $$ for a dollar sign");
    }
    builder_add(&result, items_bytes(items_between(matcher->items, copied, matcher->items.size)));
    return text_new(vm, builder_bytes(&result));
}

static Value search(Vm *vm, Value subject, Value regex, Use use, Value extra) {
    if (!sequence_is_text(subject))
        return vm_raise(vm, "a regular expression searches text; use asUTF8 on bytes");
    Matcher matcher = {.vm = vm, .code = code_of(vm, regex), .subject = sequence_immutable(vm, subject)};
    if (!matcher.code) return VALUE_RAISED;
    matcher.items = sequence_read(vm, matcher.subject);
    matcher.data = pcre2_match_data_create_from_pattern(matcher.code, NULL);
    matcher.context = pcre2_match_context_create(NULL);
    Value result;
    if (matcher.data && matcher.context) {
        matcher.spans = pcre2_get_ovector_pointer(matcher.data);
        matcher.groups = pcre2_get_ovector_count(matcher.data);
        pcre2_set_match_limit(matcher.context, MATCH_LIMIT);
        pcre2_set_heap_limit(matcher.context, HEAP_LIMIT_KIB);
        pcre2_set_callout(matcher.context, spend_on_step, &matcher);
        result = use(&matcher, extra);
    } else {
        result = budget_fault_for_refusal(vm);
    }
    pcre2_match_context_free(matcher.context);
    pcre2_match_data_free(matcher.data);
    return matcher.failed ? VALUE_RAISED : result;
}

SHORT_PRIMITIVE(sequence_as_regex, regex_with(vm, self, &self, 1))
SHORT_PRIMITIVE(sequence_has_match, search(vm, self, args[0], test_any, VALUE_NIL))
SHORT_PRIMITIVE(sequence_matches, search(vm, self, args[0], test_whole, VALUE_NIL))
SHORT_PRIMITIVE(sequence_find_match, search(vm, self, args[0], find_first, args[1]))
SHORT_PRIMITIVE(sequence_all_matches, search(vm, self, args[0], find_all, VALUE_NIL))
SHORT_PRIMITIVE(sequence_split_at_matches, search(vm, self, args[0], split_at_matches, VALUE_NIL))
SHORT_PRIMITIVE(sequence_replace_matches, search(vm, self, args[0], replace_matches, args[1]))

static Value sequence_escape_for_regex(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes text = sequence_as_utf8(vm, self);
    TextBuilder escaped = {.vm = vm};
    for (size_t i = 0; i < text.size && vm_spend(vm, 1); i++) {
        if (text.data[i] && strchr("\\^$.[]|()?*+{}-#" WHITE_SPACE, text.data[i]))
            builder_add(&escaped, bytes_of("\\"));
        builder_add(&escaped, (Bytes){text.data + i, 1});
    }
    return text_new(vm, builder_bytes(&escaped));
}

#define WITH_FLAG(flag) "method(Regex with(\"(?" flag ")\" .. self pattern))"

// clang-format off
static const Primitive regexes[] = {
    ROW("with", regex_with, "pattern: text", "A Regex in PCRE2's syntax. A bad pattern raises.",
        "Regex with(\"a+\") pattern", "\"a+\""),
    SOURCE_ROW("pattern", "\"\"", "", "The text of the expression.", "\"a+\" asRegex pattern", "\"a+\""),
    SOURCE_ROW("asRegex", "method(self)", "", "The receiver.", "\"a\" asRegex asRegex pattern", "\"a\""),
    SOURCE_ROW("caseless", WITH_FLAG("i"), "", "A Regex that ignores case.", "\"É\" matchesRegex(\"é\" asRegex caseless)",
               "true"),
    SOURCE_ROW("multiline", WITH_FLAG("m"), "", "A Regex whose `^` and `$` match at each line.",
               "\"a\\nb\" hasMatchOfRegex(\"^b\" asRegex multiline)", "true"),
    SOURCE_ROW("dotAll", WITH_FLAG("s"), "", "A Regex whose `.` matches a newline too.",
               "\"\\n\" matchesRegex(\".\" asRegex dotAll)", "true"),
    SOURCE_ROW("extended", WITH_FLAG("x"), "", "A Regex that ignores white space and comments in its pattern.",
               "\"ab\" matchesRegex(\"a b\" asRegex extended)", "true"),
};

static const Primitive matches[] = {
    SOURCE_ROW("at", "method(group, if(group isKindOf(Number), self captures, self named) at(group))", "group",
               "The text of a group, by number or name, or nil. Group 0 is the whole match.",
               "\"k=v\" findRegex(\"=(?<value>.)\") at(\"value\")", "\"v\""),
    SOURCE_ROW("string", "method(self captures first)", "", "The text that matched.", "\"a12\" findRegex(\"[0-9]+\") string",
               "\"12\""),
};

static const Primitive searching[] = {
    ROW("asRegex", sequence_as_regex, "", "The Regex with this pattern.", "\"a+\" asRegex type", "\"Regex\""),
    ROW("escapeForRegex", sequence_escape_for_regex, "", "A pattern that matches just this text.",
        "\"1+1\" escapeForRegex", "\"1\\\\+1\""),
    ROW("hasMatchOfRegex", sequence_has_match, "regex", "Whether a Regex, or the text of one, matches anywhere.",
        "\"a12\" hasMatchOfRegex(\"[0-9]\")", "true"),
    ROW("matchesRegex", sequence_matches, "regex", "Whether it matches all of the text.",
        "\"a12\" matchesRegex(\"[0-9]+\")", "false"),
    ROW("findRegex", sequence_find_match, "regex, start?: position",
        "The first RegexMatch from `start` on, or nil. It has `start`, `end`, `captures` and `named`.",
        "\"é12\" findRegex(\"[0-9]+\") start", "1"),
    ROW("allMatchesOfRegex", sequence_all_matches, "regex", "A List of every RegexMatch.",
        "\"1, 22\" allMatchesOfRegex(\"[0-9]+\") map(string)", "list(\"1\", \"22\")"),
    ROW("splitAtRegex", sequence_split_at_matches, "regex", "The parts between the matches.",
        "\"a, b,c\" splitAtRegex(\", *\")", "list(\"a\", \"b\", \"c\")"),
    ROW("replaceRegex", sequence_replace_matches, "regex, replacement: text",
        "A copy with every match replaced. `$1` and `${name}` stand for groups, and `$$` for `$`.",
        "\"k=v\" replaceRegex(\"(.)=(.)\", \"$2=$1\")", "\"v=k\""),
};
// clang-format on

const Library regex_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(REGEX, NULL, regexes),
                                       PRIMITIVE_TABLE(REGEX_MATCH, NULL, matches),
                                       PRIMITIVE_TABLE(SEQUENCE, "text", searching),
                                       {0}},
    .stop = regex_stop,
};
