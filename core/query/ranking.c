#include "core/query/ranking.h"
#include "core/heap/decimal_value.h"

/* False if the row belongs to an earlier page. */
static bool make_key(KeyBuilder *key, Vm *vm, Tuple *run, const Value *keys, Value row) {
    key_init(key, vm);
    const Tuple *order = as_tuple(tuple_held(run, RUN_ORDER));
    for (size_t i = 0; i < tuple_count(order); i++)
        sort_key_add(key, keys[i], term_descends(run, value_cell(tuple_held(order, i))));
    /* A List may have an instance twice, and keeps its own order among ties. */
    if (tuple_has(run, RUN_GIVEN)) tuple_set_int(vm, run, RUN_RANKED, tuple_int(run, RUN_RANKED) + 1);
    key_add_id(key, tuple_has(run, RUN_GIVEN) ? (Oid)tuple_int(run, RUN_RANKED) : held_id(row));
    return !tuple_has(run, RUN_AFTER) || bytes_compare(key_bytes(key), tuple_bytes(vm, run, RUN_AFTER)) > 0;
}

/* The last key if there are enough rows, else no bytes. It lasts until a row is added. */
static Bytes worst_key(Vm *vm, const Tuple *run) {
    Map *sorted = tuple_map(vm, run, RUN_SORTED);
    MapCursor last;
    bool is_full = map_size(vm, sorted) >= run_rows_needed(run) &&
                   map_seek(vm, sorted, (MapRange){.backward = true}, NULL, &last);
    return is_full ? map_keep_key(&last) : (Bytes){0};
}

static bool ranks_before(Bytes key, Bytes worst) {
    return worst.size == 0 || bytes_compare(key, worst) < 0;
}

static void replace_worst(Vm *vm, const Tuple *run, Bytes worst, Bytes key, Value row) {
    Map *sorted = tuple_map(vm, run, RUN_SORTED);
    if (worst.size > 0) {
        KeyBuilder copy;
        key_init(&copy, vm);
        key_add_raw(&copy, worst);
        map_remove_encoded(vm, sorted, key_bytes(&copy));
    }
    map_put_encoded(vm, sorted, key, value_id_if_stored(row));
}

void ranking_add(Vm *vm, Tuple *run, const Value *keys, Value row) {
    KeyBuilder key;
    if (!make_key(&key, vm, run, keys, row)) return;
    Bytes worst = worst_key(vm, run);
    if (ranks_before(key_bytes(&key), worst)) replace_worst(vm, run, worst, key_bytes(&key), row);
}

static void find_worst_number(Ranking *ranking) {
    char plain[CANDIDATE_KEY_BYTES];
    Bytes start = {plain, ranking->worst.size < sizeof plain ? ranking->worst.size : sizeof plain};
    for (size_t i = 0; i < start.size; i++)
        plain[i] = (char)(ranking->is_descending ? ~ranking->worst.data[i] : ranking->worst.data[i]);
    ranking->worst_number =
        start.size > 0 && plain[0] == KEY_NUMBER ? key_take(ranking->vm, &start) : VALUE_NIL;
}

void ranking_open(Ranking *ranking, Vm *vm, Tuple *run) {
    ranking->vm = vm;
    ranking->run = run;
    ranking->is_descending = term_descends(run, tuple_part(vm, tuple_part(vm, run, RUN_ORDER), 0));
    ranking->count = 0;
    ranking->worst = worst_key(vm, run);
    find_worst_number(ranking);
}

static void take(Ranking *ranking, Bytes key, Value row) {
    if (!ranks_before(key, ranking->worst)) return;
    replace_worst(ranking->vm, ranking->run, ranking->worst, key, row);
    ranking->worst = worst_key(ranking->vm, ranking->run);
}

static Bytes candidate_key(const Candidate *candidate) {
    return (Bytes){candidate->key, candidate->size};
}

/* Rows often get steadily better, as when the newest are wanted, and then each would replace the one before.
 * So the candidates are taken from their better end. */
void ranking_close(Ranking *ranking) {
    const Candidate *candidates = ranking->candidates;
    size_t count = ranking->count;
    if (count == 0) return;
    bool goes_back = ranking->worst.size > 0 &&
                     bytes_compare(candidate_key(&candidates[count - 1]), candidate_key(candidates)) < 0;
    for (size_t i = 0; i < count; i++) {
        const Candidate *candidate = &candidates[goes_back ? count - 1 - i : i];
        take(ranking, candidate_key(candidate), candidate->row);
    }
    ranking->count = 0;
    find_worst_number(ranking);
}

void ranking_offer(Ranking *ranking, const Value *keys, Value row) {
    Value first = keys[0], worst = ranking->worst_number;
    if (value_is_numeric(first) && value_is_numeric(worst)) {
        int order = value_is_fixnum(first & worst)
                        ? (fixnum_of(first) > fixnum_of(worst)) - (fixnum_of(first) < fixnum_of(worst))
                        : numeric_compare(first, worst);
        if (ranking->is_descending ? order < 0 : order > 0) return;
    }
    KeyBuilder key;
    if (!make_key(&key, ranking->vm, ranking->run, keys, row) ||
        !ranks_before(key_bytes(&key), ranking->worst))
        return;
    if (key.size > CANDIDATE_KEY_BYTES) {
        take(ranking, key_bytes(&key), row);
        return;
    }
    Candidate *candidate = &ranking->candidates[ranking->count++];
    candidate->row = row;
    candidate->size = (uint8_t)key.size;
    memcpy(candidate->key, key.data, key.size);
    if (ranking->count == MOST_CANDIDATES) ranking_close(ranking);
}
