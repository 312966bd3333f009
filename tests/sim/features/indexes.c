/* A class with a caseless unique key, an index of items and a text index. Definitions take the last two away
 * and bring them back, and steps rewrite what they index. The model answers each query by a scan. */
#include "tests/sim/feature.h"

#include <math.h>

/* Rows whose ids differ by LISTS hold the same List. The first List also has enough filler to have parts. */
enum { ROWS = 96, LISTS = 12, TAGS = 6, WORDS = 5, MOST_WORDS = 4, STEPS_MAX = 8 };

typedef struct {
    bool exists;
    int8_t list;
    int16_t title; /* its digits, to the base WORDS + 1, are its words; 0 is none */
} Row;

static struct {
    int64_t steps;
    Row rows[ROWS];
    int16_t tags[LISTS][TAGS]; /* how often the List has each tag */
} model;

enum { BASE = WORDS + 1, TITLES = BASE * BASE * BASE * BASE };

static int title_of(int64_t seed, int64_t id) {
    return (int)((seed + id * 331) % TITLES);
}

static void made(Call *call) {
    Args args = call->args;
    for (int64_t id = args.a; id < args.a + args.b; id++) {
        if (!model.rows[id].exists) continue;
        expect_error(call, "constraint");
        return;
    }
    expect_success(call);
    for (int64_t id = args.a; id < args.a + args.b; id++)
        model.rows[id] = (Row){true, (int8_t)(id % LISTS), (int16_t)title_of(args.c, id)};
}

static void rewritten(Call *call) {
    Row *row = &model.rows[call->args.a];
    if (call->args.d) {
        expect_error(call, "exception");
        return;
    }
    expect_text(call, "%d", row->exists);
    if (row->exists) *row = (Row){true, (int8_t)call->args.b, (int16_t)call->args.c};
}

static void deleted(Call *call) {
    int count = 0;
    for (int64_t id = call->args.a; id < call->args.a + call->args.b; id++) {
        count += model.rows[id].exists;
        model.rows[id] = (Row){0};
    }
    expect_text(call, "%d", count);
}

static void tagged(Call *call) {
    json_t *ids = json_array();
    for (int id = 0; id < ROWS; id++)
        if (model.rows[id].exists && model.tags[model.rows[id].list][call->args.b] > 0)
            json_array_append_new(ids, json_integer(id));
    expect_result(call, ids);
}

#define TAGGED "Note where(tags contains(%d)) map(id) sort"

typedef enum { APPEND, REMOVE_ONE, REMOVE_ALL, REPLACE, REVERSE, KEEP_OTHERS, EDIT_COUNT } Edit;

static void edited(Call *call) {
    int16_t *tags = model.tags[call->args.a], *count = &tags[call->args.b];
    Edit edit = (Edit)call->args.c;
    if (call->args.d) {
        expect_error(call, "exception");
        return;
    }
    if (edit == APPEND) ++*count;
    if (edit == REMOVE_ALL || edit == KEEP_OTHERS) *count = 0;
    if ((edit == REMOVE_ONE || edit == REPLACE) && *count > 0) {
        --*count;
        if (edit == REPLACE) tags[(call->args.b + 1) % TAGS]++;
    }
    tagged(call);
}

/* The List is reached with no row, and the query follows in the same transaction. */
static void edit_list(int list, int tag, bool fails) {
    static const char *const edits[] = {
        [APPEND] = "l append(t)",       [REMOVE_ONE] = "if(l contains(t), l removeAt(l indexOf(t)))",
        [REMOVE_ALL] = "l remove(t)",   [REPLACE] = "if(l contains(t), l atPut(l indexOf(t), next))",
        [REVERSE] = "l reverseInPlace", [KEEP_OTHERS] = "l selectInPlace(x, x != t)",
    };
    Edit edit = one_in(3) ? APPEND : (Edit)below(EDIT_COUNT);
    ask_io(edited, ARGS(list, tag, edit, fails), "eval",
           "l := noteLists at(%d); t := %d; next := %d; %s; %s %s " TAGGED, list, tag, (tag + 1) % TAGS,
           edits[edit], perhaps_slow(), fails ? "Exception raise('undo');" : "", tag);
}

static int words_of(int title, int words[MOST_WORDS]) {
    int count = 0;
    for (; title > 0; title /= BASE)
        if (title % BASE) words[count++] = title % BASE;
    return count;
}

/* How often the title has the word or, unless `then` is 0, the phrase of the two. */
static int frequency(int title, int word, int then) {
    int words[MOST_WORDS], count = words_of(title, words), found = 0;
    for (int i = 0; i < count; i++)
        found += words[i] == word && (!then || (i + 1 < count && words[i + 1] == then));
    return found;
}

/* The BM25 of each row for the words `a` and `b`, as a phrase if `c`; 0 if the row does not match. */
static void score_rows(Args args, double scores[ROWS]) {
    int clauses[2][2] = {{(int)args.a, args.c ? (int)args.b : 0}, {(int)args.b, 0}}, count = args.c ? 1 : 2;
    double rows = 0, length = 0, holders[2] = {0};
    int words[MOST_WORDS];
    for (const Row *row = model.rows; row < model.rows + ROWS; row++) {
        rows += row->title > 0;
        length += words_of(row->title, words);
        for (int i = 0; i < count; i++) holders[i] += frequency(row->title, clauses[i][0], clauses[i][1]) > 0;
    }
    for (int id = 0; id < ROWS; id++) {
        scores[id] = 0;
        for (int i = 0; i < count && (i == 0 || scores[id] > 0); i++) {
            double found = frequency(model.rows[id].title, clauses[i][0], clauses[i][1]),
                   weight = log(1 + (rows - holders[i] + 0.5) / (holders[i] + 0.5)),
                   norm = 0.3 + 0.9 * words_of(model.rows[id].title, words) * rows / length;
            scores[id] = found > 0 ? scores[id] + weight * found * 2.2 / (found + norm) : 0;
        }
    }
}

/* The rows must be the `d` best, in order. Among equal scores any will do, as the model has no object ids. */
static void searched(Call *call) {
    expect_success(call);
    double scores[ROWS], last = INFINITY;
    score_rows(call->args, scores);
    size_t count = json_array_size(call->result);
    for (size_t i = 0; i < count; i++) {
        double *score = &scores[integer_at(call->result, i) % ROWS];
        EXPECT_OF(call, *score > 0, "row %zu does not match, or comes twice", i);
        EXPECT_OF(call, *score < last + 1e-9, "row %zu is better than the one before", i);
        last = *score;
        *score = 0;
    }
    for (int id = 0; id < ROWS; id++)
        EXPECT_OF(call, scores[id] == 0 || ((int64_t)count == call->args.d && scores[id] < last + 1e-9),
                  "the row with the id %d is missing", id);
}

/* Each has a stem or a prefix in common with the word that titles have. */
static const char *const asked[BASE] = {"", "refunds", "CAFE", "requ*", "shipping", "late"};

#define SEARCH "Note search(quote .. '%s %s' .. quote) limit(%d) map(id)"

static void search(int word, int other, bool is_phrase, int most) {
    ask_io(searched, ARGS(word, other, is_phrase, most), "eval", "quote := %s; " SEARCH,
           is_phrase ? "34 asCharacter" : "''", asked[word], asked[other], most);
}

static void defined(Call *call) {
    if (call->args.c < model.steps) {
        expect_error(call, "exception");
        return;
    }
    for (; model.steps < call->args.c; model.steps++)
        for (Row *row = model.rows; row < model.rows + ROWS; row++)
            if (row->exists && model.steps % 2)
                row->title = (int16_t)title_of(row->title, 1);
            else if (row->exists)
                row->list = (int8_t)((row->list + 1) % LISTS);
    Args args = call->args;
    call->args = ARGS(1 + args.b % WORDS, 1 + (args.b + 1) % WORDS, 0, ROWS);
    if (args.a) searched(call);
    call->args = args;
    if (!args.a) tagged(call);
}

#define SLOTS                                                                                                \
    "slot('id'); slot('key'); slot('tags'); slot('list'); slot('title'); slot('code'); "                     \
    "uniqueIndex(caseless('key'));"

/* With `shadows`, the text index is on one more slot, which has no words. So a change makes a new index. */
static void define(void) {
    int64_t steps = model.steps + (model.steps < STEPS_MAX && one_in(2));
    char text[STEPS_MAX * 120] = "", *end = text, result[120];
    for (int i = 1; i <= steps; i++)
        end += i % 2
                   ? sprintf(
                         end,
                         "; migrate(%d, method(old, list = (old list + 1) %% %d; tags = noteLists at(list)))",
                         i, LISTS)
                   : sprintf(
                         end,
                         "; migrate(%d, method(old, code = (old code + 331) %% %d; title = noteTitle(code)))",
                         i, TITLES);
    bool searches = one_in(2), shadows = one_in(2);
    int tag = between(0, TAGS - 1);
    if (searches)
        (void)sprintf(result, "Note search('%s %s') map(id)", asked[1 + tag % WORDS],
                      asked[1 + (tag + 1) % WORDS]);
    else
        (void)sprintf(result, TAGGED, tag);
    ask_io(defined, ARGS(searches, tag, steps), "exec",
           "Class define('Note', " SLOTS "%s textIndex('title'%s)%s); %s",
           one_in(4) ? "" : "indexEach('tags');", shadows ? ", 'id'" : "", text, result);
}

static void step(void) {
    int count = between(1, one_in(3) ? 48 : 2), id = between(0, ROWS - count), title = between(0, TITLES - 1);
    int list = between(0, LISTS - 1), tag = between(0, TAGS - 1), word = between(0, WORDS - 1);
    bool fails = one_in(6);
    switch (below(14)) {
    case 0:
    case 1:
    case 2:
        ask_io(made, ARGS(id, count, title), "eval",
               "for(i, %d, %d, code := (%d + i * 331) %% %d; Note make(id := i, key := '%s' .. i, list := i "
               "%% %d,"
               "tags := noteLists at(i %% %d), code := code, title := noteTitle(code))); nil",
               id, id + count - 1, title, TITLES, one_in(2) ? "Maß" : "MASS", LISTS, LISTS);
        break;
    case 3:
    case 4:
        ask_io(rewritten, ARGS(id, list, title, fails), "eval",
               "rows := Note where(key isEqualAnyCase('mass%d')) asList; rows foreach(r, r list = %d; r code "
               "= %d;"
               "r tags = noteLists at(r list); r title = noteTitle(r code); r key = r key asUppercase); %s "
               "rows size",
               id, list, title, fails ? "Exception raise('undo');" : "");
        break;
    case 5:
        ask_io(deleted, ARGS(id, count), "eval", "Note where(id >= %d and id < %d) asList map(delete) size",
               id, id + count);
        break;
    case 6:
    case 7:
    case 8:
    case 9: edit_list(list, tag, fails); break;
    case 10: define(); break;
    case 11: ask_io(tagged, ARGS(0, tag), "eval", TAGGED, tag); break;
    default: search(1 + word, 1 + (word + between(1, WORDS - 1)) % WORDS, one_in(3), one_in(2) ? 3 : ROWS);
    }
}

static void audit(void) {
    for (int tag = 0; tag < TAGS; tag += 2) ask_io(tagged, ARGS(0, tag), "eval", TAGGED, tag);
    search(1, 2, false, ROWS);
    search(3, 4, true, ROWS);
}

_Static_assert(LISTS == 12 && BASE == 6, "the setup has these numbers");

const Feature indexes_feature = {
    .name = "indexes",
    .weight = 60,
    MODEL(model),
    .setup =
        "noteLists := list; 12 repeat(noteLists append(list)); for(i, 100, 400, noteLists first append(i));"
        "noteTitle := method(code, title := '';"
        "  while(code > 0, title = title .. ', ' .. '|Refund|café|requested|shipped|late' split('|') at(code "
        "% 6);"
        "    code = (code / 6) floor);"
        "  title);"
        "Class define('Note', " SLOTS "indexEach('tags'); textIndex('title'))",
    .step = step,
    .audit = audit};
