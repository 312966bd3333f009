/* `search` as the source of a run's rows (docs/internals/search.md). Before the first row is read, it finds
 * all the matches, in these stages:
 *
 *     UPDATING   has the instances updated whose words a migration may change
 *     LISTING    if the caller sees only some rows, or an index is not built: asks a query for the rows
 *     SCANNING   if an index is not built: enters those rows' wanted words into an index of its own
 *     READING    gives out the matches, and then the run's tests and order apply as to any rows */
#include <math.h>
#include <stdlib.h>

#include "core/base/byte_order.h"
#include "core/class/update.h"
#include "core/heap/undo.h"
#include "core/query/machine.h"
#include "core/query/plan.h"
#include "core/query/rule_tests.h"
#include "core/query/scratch.h"
#include "core/query/search_rank.h"
#include "core/types/sequence.h"

enum { UPDATING, LISTING, SCANNING, READING };

/* The fields of RUN_SEARCH. */
enum {
    SEARCH_TEXT,
    SEARCH_STAGE,
    SEARCH_ROWS,     /* nil, or the List from LISTING */
    SEARCH_SCANNED,  /* how many of those SCANNING has been through */
    SEARCH_ENTRIES,  /* the index that SCANNING makes */
    SEARCH_VERDICTS, /* a Map of whether each spelling that SCANNING has met is wanted */
    SEARCH_STATISTICS,
    SEARCH_MATCHES, /* a Match array. See matches_find. Those that are given out are at its end. */
    SEARCH_COUNT,
    SEARCH_LEFT,
    SEARCH_NARROWED, /* nil, false, or the columns of the index that has ruled out matches */
    SEARCH_FIELDS
};

enum {
    /* So many rows are tested before another index is asked, since a limit often ends the run sooner. */
    TESTED_BEFORE_NARROWING = 128,
    FEW_CANDIDATES = 512,  /* if another index allows only so many rows, the words are sought in just those */
    ENTRIES_PER_TEST = 16, /* passing so many entries of an index costs what testing a row does */
};

/* The columns of the text index that the class declares or, failing that, inherits. */
static Tuple *text_columns(Vm *vm, const Class *class) {
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (index_form(vm, index) == COLUMN_WORDS) return tuple_part(vm, index, INDEX_COLUMNS);
    return NULL;
}

bool search_is_possible(Vm *vm, const Class *class) {
    if (text_columns(vm, class)) return true;
    vm_raise(vm, "search needs to know where to look; give %s a textIndex, as in textIndex(\"title\")",
             class_name(vm, class));
    return false;
}

bool search_allows_request(Vm *vm, const Class *class) {
    const Tuple *columns = text_columns(vm, class);
    for (size_t i = 0; i < tuple_count(columns); i++)
        if (!rules_allow_naming(vm, class, column_slot(vm, columns, i))) return false;
    return true;
}

bool search_add(Vm *vm, Tuple *run, Value text) {
    if (tuple_has(run, RUN_SEARCH)) {
        vm_raise(vm, "a query has one search; put all the words in its text");
        return false;
    }
    if (!search_is_possible(vm, class_field(vm, run, RUN_CLASS))) return false;
    Tuple *search = tuple_new(vm, SEARCH_FIELDS);
    tuple_set(vm, search, SEARCH_TEXT, text_new(vm, sequence_as_utf8(vm, text)));
    tuple_set_part(vm, run, RUN_SEARCH, search);
    return true;
}

Bytes search_text(Vm *vm, const Tuple *run) {
    return tuple_bytes(vm, tuple_part(vm, run, RUN_SEARCH), SEARCH_TEXT);
}

/* Whether the order of the rows matters, and no other is asked for. */
static bool search_ranks(const Tuple *run) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (tuple_has(run, RUN_ORDER) || goal == GOAL_COUNT) return false;
    return goal < GOAL_SUM || goal == GOAL_GROUP || tuple_has(run, RUN_LIMIT) || tuple_has(run, RUN_OFFSET);
}

/* ---- With no index to read ---- */

typedef struct {
    WordFilter filter;
    WordIndex index;
    SearchText text;
    Map *stems, *verdicts;
} WantedWords;

static bool has_wanted_prefix(const WantedWords *wanted, Bytes plain) {
    for (const SearchClause *clause = wanted->text.clauses;
         clause < wanted->text.clauses + wanted->text.count; clause++)
        for (size_t i = 0; i < clause->count && vm_spend(wanted->index.vm, 1); i++)
            if (clause->words[i].is_prefix &&
                bytes_have_prefix(plain, spelling_plain(clause->words[i].spelling)))
                return true;
    return false;
}

static bool wants_word(WordFilter *filter, Bytes spelling) {
    WantedWords *wanted = (WantedWords *)filter;
    Vm *vm = wanted->index.vm;
    Value verdict = map_at_encoded(vm, wanted->verdicts, spelling);
    if (verdict != VALUE_ABSENT) return verdict == VALUE_TRUE;
    Stems stems;
    stems_of(wanted->index.language, spelling, &stems);
    bool wants = has_wanted_prefix(wanted, stems.items[0]);
    for (size_t i = 0; i < stems.count && !wants; i++)
        wants = map_at_encoded(vm, wanted->stems, stems.items[i]) != VALUE_ABSENT;
    enum { MOST_VERDICTS = 100000 };
    if (map_size(vm, wanted->verdicts) < MOST_VERDICTS)
        map_put_encoded(vm, wanted->verdicts, spelling, value_bool(wants));
    return wants;
}

static WantedWords wanted_words(Vm *vm, const Tuple *search, const Tuple *columns) {
    WantedWords wanted = {
        {wants_word},
        {vm, tuple_map(vm, search, SEARCH_ENTRIES), language_named(vm, columns_language(vm, columns))},
        search_text_parse(vm, tuple_bytes(vm, search, SEARCH_TEXT)),
        sorted_map_new(vm),
        tuple_map(vm, search, SEARCH_VERDICTS)};
    for (const SearchClause *clause = wanted.text.clauses; clause < wanted.text.clauses + wanted.text.count;
         clause++)
        for (size_t i = 0; i < clause->count && vm_spend(vm, 64); i++) {
            Stems stems;
            stems_of(wanted.index.language, clause->words[i].spelling, &stems);
            for (size_t at = 0; at < stems.count; at++)
                map_put_encoded(vm, wanted.stems, stems.items[at], VALUE_TRUE);
        }
    return wanted;
}

/* Gives whether it has come to the end. */
static bool scan_some_rows(Vm *vm, Tuple *search, const Tuple *columns) {
    WantedWords wanted = wanted_words(vm, search, columns);
    List *rows = value_cell(tuple_held(search, SEARCH_ROWS));
    size_t at = (size_t)tuple_int(search, SEARCH_SCANNED), count = tuple_count(columns);
    assert(count <= MAX_INDEX_COLUMNS);
    for (size_t end = at + MOST_IN_BATCH; at < end && at < list_size(rows) && vm_spend(vm, 16); at++) {
        const Object *row = value_as(list_at(vm, rows, at), TAG_INSTANCE);
        Value held[MAX_INDEX_COLUMNS];
        for (size_t i = 0; row && i < count; i++) {
            vm_observe(vm, row, column_slot(vm, columns, i));
            held[i] = instance_held(row, column_slot(vm, columns, i));
        }
        if (row) word_index_enter(&wanted.index, (Document){row->oid, held, count}, &wanted.filter);
    }
    tuple_set_int(vm, search, SEARCH_SCANNED, (int64_t)at);
    return at == list_size(rows);
}

/* ---- Cursors ---- */

/* A ranked page's sort key is the statistics, the last row's score and its id. Later pages go by the first
 * page's statistics, so that other people's writes cannot move a row from one page to another. */

static void add_double(KeyBuilder *key, double number) {
    uint64_t bits;
    char bytes[sizeof bits];
    memcpy(&bits, &number, sizeof bits);
    save_be64(bytes, bits);
    key_add_raw(key, (Bytes){bytes, sizeof bytes});
}

static double double_at(Bytes key, size_t index) {
    uint64_t bits = load_be64(key.data + index * sizeof bits);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static Match *search_matches(const Tuple *search) {
    return scratch_memory(tuple_held(search, SEARCH_MATCHES));
}

void search_add_place(KeyBuilder *key, const Tuple *run, Value row) {
    const Tuple *search = tuple_part(key->vm, run, RUN_SEARCH);
    const Match *match = search_matches(search) + tuple_int(search, SEARCH_LEFT);
    while (match->row != held_id(row)) match++;
    key_add_raw(key, tuple_bytes(key->vm, search, SEARCH_STATISTICS));
    add_double(key, match->score);
}

static void resume(Vm *vm, Bytes key, size_t statistic_count, Wanted *wanted) {
    bool is_sound = key.size == (statistic_count + 1) * sizeof(double) + ID_KEY_BYTES;
    for (size_t i = 0; is_sound && i < statistic_count; i++) {
        wanted->statistics[i] = double_at(key, i);
        is_sound = isnormal(wanted->statistics[i]) && wanted->statistics[i] > 0;
    }
    if (!is_sound) {
        vm_fault(vm, ERR_BAD_REQUEST, "query: `after` must be the `next` of a query with the same search");
        return;
    }
    wanted->is_known = true;
    wanted->after = (Match){double_at(key, statistic_count), load_be64(key.data + key.size - sizeof(Oid))};
}

/* ---- The help of other indexes ---- */

static int compare_ids(const void *left, const void *right) {
    return (*(const Oid *)left > *(const Oid *)right) - (*(const Oid *)left < *(const Oid *)right);
}

/* The ids in the access's ranges, in order. False if there are more than `most`. */
static bool gather_ids(Vm *vm, const Tuple *run, const IndexAccess *access, size_t most, TextBuilder *ids) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY)) {
        Map *entries = tuple_map(vm, class_index_on(vm, member, access->columns), INDEX_ENTRIES);
        for (size_t at = 0; at < tuple_count(access->ranges) / 2; at++) {
            MapRange range = range_in(vm, access->ranges, at);
            MapCursor entry;
            for (bool more = !range_is_empty(range) && map_seek(vm, entries, range, NULL, &entry); more;
                 more = map_advance(&entry)) {
                Oid id = held_id(entry.held);
                if (ids->size / sizeof id == most) return false;
                builder_add(ids, (Bytes){(const char *)&id, sizeof id});
            }
        }
    }
    if (ids->size > 0) qsort(ids->blob->bytes, ids->size / sizeof(Oid), sizeof(Oid), compare_ids);
    return !vm_faulted(vm);
}

/* The ids that the best index for the run's tests allows, in order. False if there are many more than `most`.
 */
static bool find_candidates(Vm *vm, const Tuple *run, Tuple *search, size_t most, TextBuilder *ids) {
    if (class_state(vm)->ignores_indexes || tuple_count(tuple_part(vm, run, RUN_TESTS)) == 0) return false;
    /* The estimate counts every tenant's rows, and must not decide which rows a restricted run tests. */
    if (tuple_has(run, RUN_IS_RESTRICTED)) return false;
    IndexAccess access = access_narrowest(vm, run, conjunction_at(vm, run, -1), false);
    if (!access.columns || access_awaits_targets(&access) || access.rows > (double)most) return false;
    Tuple *outdated = NULL;
    index_find_outdated(vm, class_field(vm, run, RUN_CLASS), access.columns, &outdated);
    if (outdated || !gather_ids(vm, run, &access, 2 * most, ids)) return false;
    tuple_set_part(vm, search, SEARCH_NARROWED, access.columns);
    return true;
}

/* ---- Finding the matches ---- */

static Corpus corpus_of(Vm *vm, const Tuple *run, const Tuple *search, const Tuple *columns) {
    Tuple *maps = tuple_new(vm, 0);
    Corpus corpus = {vm, maps, language_named(vm, columns_language(vm, columns)), NULL, 0};
    if (tuple_has(search, SEARCH_ENTRIES)) {
        tuple_append(vm, maps, tuple_held(search, SEARCH_ENTRIES));
        return corpus;
    }
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY))
        tuple_append(vm, maps, cell_value(tuple_map(vm, class_index_on(vm, member, columns), INDEX_ENTRIES)));
    List *rows = value_as(tuple_held(search, SEARCH_ROWS), TAG_LIST);
    if (!rows) return corpus;
    Oid *visible = scratch_memory(scratch_new(vm, list_size(rows) * sizeof *visible));
    for (size_t i = 0; i < list_size(rows); i++) visible[i] = held_id(list_held(vm, rows, i));
    corpus.visible = visible;
    corpus.visible_count = list_size(rows);
    return corpus;
}

static void find_matches(Vm *vm, Tuple *run, Tuple *search, const Tuple *columns) {
    Corpus corpus = corpus_of(vm, run, search, columns);
    SearchText text = search_text_parse(vm, tuple_bytes(vm, search, SEARCH_TEXT));
    bool takes_all = tuple_count(tuple_part(vm, run, RUN_TESTS)) > 0 || tuple_has(run, RUN_ORDER);
    Wanted wanted = {.ranks = search_ranks(run),
                     .statistics = scratch_memory(scratch_new(vm, (1 + text.count) * sizeof(double))),
                     .most = takes_all ? SIZE_MAX : run_rows_needed(run)};
    if (wanted.ranks && tuple_has(run, RUN_AFTER))
        resume(vm, tuple_bytes(vm, run, RUN_AFTER), 1 + text.count, &wanted);
    TextBuilder matches = {.vm = vm}, candidates = {.vm = vm};
    wanted.has_candidates = find_candidates(vm, run, search, FEW_CANDIDATES, &candidates);
    wanted.candidates = (const Oid *)builder_bytes(&candidates).data;
    wanted.candidate_count = candidates.size / sizeof(Oid);
    if (!vm_faulted(vm)) matches_find(&corpus, text, &wanted, &matches);
    tuple_set(vm, search, SEARCH_MATCHES, scratch_new(vm, matches.size));
    memcpy(search_matches(search), builder_bytes(&matches).data, matches.size);
    tuple_set_int(vm, search, SEARCH_COUNT, (int64_t)(matches.size / sizeof(Match)));
    tuple_set(vm, search, SEARCH_LEFT, tuple_held(search, SEARCH_COUNT));
    KeyBuilder statistics;
    key_init(&statistics, vm);
    for (size_t i = 0; i <= text.count; i++) add_double(&statistics, wanted.statistics[i]);
    tuple_set(vm, search, SEARCH_STATISTICS, text_new_binary(vm, key_bytes(&statistics)));
    for (size_t field = SEARCH_ROWS; field <= SEARCH_VERDICTS; field++)
        tuple_set(vm, search, field, VALUE_NIL);
}

/* Moves on to `stage`, and gives whether the search was before it. */
static bool enter_stage(Vm *vm, Tuple *search, int64_t stage) {
    bool is_new = tuple_int(search, SEARCH_STAGE) < stage;
    if (is_new) tuple_set_int(vm, search, SEARCH_STAGE, stage);
    return is_new;
}

Value search_prepare(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *search = tuple_part(vm, run, RUN_SEARCH), *outdated = NULL;
    Class *class = class_field(vm, run, RUN_CLASS);
    Tuple *columns = text_columns(vm, class);
    if (!tuple_has(search, SEARCH_STAGE)) {
        tuple_set_int(vm, search, SEARCH_STAGE, UPDATING);
        index_find_outdated(vm, class, columns, &outdated);
        machine->frame->state = UPDATE;
        if (outdated) return layouts_update_all(vm, outdated, run_on_failed_update(run));
    }
    bool scans = class_state(vm)->ignores_indexes || !index_is_built_throughout(vm, class, columns);
    /* Under rules only the caller's rows count for relevance, or the order would tell of the others. */
    if (enter_stage(vm, search, LISTING) && (scans || tuple_has(run, RUN_IS_RESTRICTED))) {
        machine->frame->state = OPERAND;
        return run_start(vm, run_new(vm, class, GOAL_LIST), true);
    }
    if (enter_stage(vm, search, SCANNING) && machine->answer != VALUE_ABSENT) {
        tuple_set(vm, search, SEARCH_ROWS, take_answer(machine));
        if (scans) tuple_set_part(vm, search, SEARCH_ENTRIES, sorted_map_new(vm));
        if (scans) tuple_set_part(vm, search, SEARCH_VERDICTS, sorted_map_new(vm));
    }
    if (tuple_has(search, SEARCH_ENTRIES) && !scan_some_rows(vm, search, columns))
        return vm_faulted(vm) ? VALUE_RAISED : let_collector_run(machine);
    enter_stage(vm, search, READING);
    tuple_set_part(vm, run, RUN_COLUMNS, columns);
    tuple_set_int(vm, run, RUN_READING, READ_MATCHES);
    tuple_set(vm, run, RUN_SORTS, value_bool(tuple_has(run, RUN_ORDER)));
    if (scans) tuple_set_int(vm, run, RUN_EXAMINED, tuple_int(search, SEARCH_SCANNED));
    find_matches(vm, run, search, columns);
    return vm_faulted(vm) ? VALUE_RAISED : VALUE_NIL;
}

/* ---- Giving them out ---- */

/* Drops the matches that an index of the run's tests rules out, where that is cheaper than testing them. */
static void narrow(Vm *vm, Tuple *run, Tuple *search) {
    size_t left = (size_t)tuple_int(search, SEARCH_LEFT), count = (size_t)tuple_int(search, SEARCH_COUNT);
    tuple_set(vm, search, SEARCH_NARROWED, VALUE_FALSE);
    TextBuilder ids = {.vm = vm};
    if (left < TESTED_BEFORE_NARROWING || !find_candidates(vm, run, search, left * ENTRIES_PER_TEST, &ids))
        return;
    Match *matches = search_matches(search);
    size_t kept = 0;
    for (size_t i = 0; i < left; i++)
        if (bsearch(&matches[i].row, builder_bytes(&ids).data, ids.size / sizeof(Oid), sizeof(Oid),
                    compare_ids))
            matches[kept++] = matches[i];
    vm_spend(vm, left);
    memmove(matches + kept, matches + left, (count - left) * sizeof *matches);
    if (search_ranks(run)) matches_make_heap(matches, kept);
    tuple_set_int(vm, search, SEARCH_LEFT, (int64_t)kept);
    tuple_set_int(vm, search, SEARCH_COUNT, (int64_t)(count - left + kept));
}

/* Postings have only ids, and an instance that this transaction has made cannot be found by its id. */
static Value row_with_id(Vm *vm, const Tuple *run, Oid id) {
    if (vm->transaction->saved.count == 0 || resident_peek(vm->tables, id)) return value_from_id(id);
    Observer *reads = vm->reads;
    vm->reads = NULL;
    Value row = value_from_id(id);
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY))
        FOR_EACH_PART(vm, layout, class_layouts(vm, member)) {
            Value held = extent_next_held(vm, layout, id - 1);
            if (held_id(held) == id) row = held;
        }
    vm->reads = reads;
    return row;
}

void search_read(Vm *vm, Tuple *run, size_t most) {
    Tuple *search = tuple_part(vm, run, RUN_SEARCH), *batch = tuple_part(vm, run, RUN_BATCH);
    if (tuple_held(search, SEARCH_NARROWED) == VALUE_NIL && tuple_count(tuple_part(vm, run, RUN_TESTS)) > 0 &&
        (size_t)tuple_int(run, RUN_ROWS_READ) + most > TESTED_BEFORE_NARROWING)
        narrow(vm, run, search);
    Match *matches = search_matches(search);
    size_t left = (size_t)tuple_int(search, SEARCH_LEFT);
    for (; left > 0 && batch->count < most && vm_spend(vm, 8); left--) {
        if (search_ranks(run)) matches_take_best(matches, left);
        tuple_append(vm, batch, row_with_id(vm, run, matches[left - 1].row));
    }
    tuple_set_int(vm, search, SEARCH_LEFT, (int64_t)left);
}

Value search_index_name(Vm *vm, const Tuple *run) {
    const Tuple *columns = tuple_part(vm, run, RUN_COLUMNS),
                *narrowed = tuple_part(vm, tuple_part(vm, run, RUN_SEARCH), SEARCH_NARROWED);
    if (!columns || !index_is_built_throughout(vm, class_field(vm, run, RUN_CLASS), columns))
        return VALUE_NIL;
    const Text *name = value_cell(columns_name(vm, columns));
    return narrowed ? text_format(vm, "%s and %s", name->bytes,
                                  ((const Text *)value_cell(columns_name(vm, narrowed)))->bytes)
                    : cell_value(name);
}
