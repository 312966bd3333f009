/* Logs, reads and applies the rounds of a replicated store. rounds_recover.c finds them at a start. */
#include "store/internal.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    CACHED_BYTES = 4 << 20, /* of agreed rounds, for a follower that is a little behind */
    WINDOW_BYTES = 128 << 10,
    KEPT_BYTES_MIN = 64 << 20,
};

bool store_is_replicated(const Store *store) {
    return store->rounds.base.index != 0;
}

static LoggedRound *logged_at(const Rounds *rounds, uint64_t index) {
    assert(index > rounds->base.index);
    assert(index <= rounds_last_index(rounds));
    return &rounds->logged.items[index - rounds->base.index - 1];
}

RoundPoint store_round_point(const Store *store, uint64_t index) {
    const Rounds *rounds = &store->rounds;
    if (index == rounds->base.index) return rounds->base;
    const LoggedRound *round = logged_at(rounds, index);
    return round_point_of(index, round->tagged_term, round->commit);
}

RoundKind store_round_kind(const Store *store, uint64_t index) {
    return logged_at(&store->rounds, index)->kind;
}

static void drop_body(Rounds *rounds, LoggedRound *round) {
    if (round->body) rounds->cached_bytes -= round->size;
    free(round->body);
    round->body = NULL;
}

void rounds_drop_from(Rounds *rounds, uint64_t index) {
    while (rounds->logged.count > 0 && rounds_last_index(rounds) >= index)
        drop_body(rounds, &rounds->logged.items[--rounds->logged.count]);
}

void rounds_move_base(Store *store, uint64_t index) {
    Rounds *rounds = &store->rounds;
    size_t count = index - rounds->base.index;
    if (count == 0) return;
    rounds->base = store_round_point(store, index);
    for (size_t i = 0; i < count; i++) drop_body(rounds, &rounds->logged.items[i]);
    rounds->logged.count -= count;
    memmove(rounds->logged.items, rounds->logged.items + count, rounds->logged.count * sizeof(LoggedRound));
}

void rounds_deinit(Rounds *rounds) {
    rounds_drop_from(rounds, 0);
    array_deinit(&rounds->logged);
    *rounds = (Rounds){0};
}

void rounds_set_agreed(Store *store, uint64_t index) {
    Rounds *rounds = &store->rounds;
    rounds->agreed_index = index;
    store->log.durable = store_round_point(store, index).commit;
    store->log.unagreed =
        index < rounds_last_index(rounds) ? logged_at(rounds, index + 1)->position : (LogPosition){0};
}

RoundsMark rounds_mark(const Store *store) {
    const Rounds *rounds = &store->rounds;
    return (RoundsMark){store_round_point(store, rounds->agreed_index),
                        store_round_point(store, rounds_last_index(rounds))};
}

RoundRange store_rounds(Store *store) {
    Rounds *rounds = &store->rounds;
    uint64_t base = rounds->base.index;
    while (base < rounds->agreed_index &&
           logged_at(rounds, base + 1)->position.segment < store->log.first_kept)
        base++;
    rounds_move_base(store, base);
    RoundsMark mark = rounds_mark(store);
    return (RoundRange){rounds->base, mark.agreed, mark.last, store->log.synced_index};
}

Status store_begin_rounds(Store *store, RoundPoint base, Error *error) {
    assert(!store_is_replicated(store));
    assert(base.commit == store->run.commit);
    if (store_sweep_wait(store, error) || store_activate(store, error)) return error->status;
    TableState state = store->state;
    state.position = store->log.tail;
    state.rounds = (RoundsMark){base, base};
    if (table_write_state(store->disk, &state, error)) return store_break(store, error);
    store->state = state;
    view_refresh(&store->view);
    store->rounds = (Rounds){.base = base, .agreed_index = base.index, .noted_index = base.index};
    store->log.last_index = store->log.synced_index = base.index;
    return STATUS_OK;
}

/* ---- Logging ---- */

Status store_reserve_rounds(Store *store, size_t count, size_t bytes, Error *error) {
    if (store_check_writable(store, error)) return error->status;
    if (!array_reserve(&store->rounds.logged, count)) return store_out_of_memory(error);
    if (store_reserve_log(store, count * ROUND_HEADER_SIZE + bytes, error)) return error->status;
    store->log.is_promised = true;
    return STATUS_OK;
}

static Status count_commits(Bytes records, uint64_t *last, Error *error) {
    while (records.size > 0) {
        Commit commit;
        if (commit_parse(&records, &commit, error)) return error->status;
        if (commit.number != *last + 1)
            return error_set(error, ERR_GAP, "commit %" PRIu64 " cannot follow commit %" PRIu64,
                             commit.number, *last);
        ++*last;
    }
    return STATUS_OK;
}

static void append_record(Store *store, const Round *round) {
    char header[ROUND_HEADER_SIZE];
    round_encode_header(header, round, store->rounds.agreed_index);
    log_append_round(&store->log, (Bytes){header, sizeof header}, round);
    store->rounds.noted_index = store->rounds.agreed_index;
}

static Status cut_from(Store *store, uint64_t index, Error *error) {
    const LogCut *cut = log_cuts_make(&store->cuts, store->cuts.newest, store->log.tail, index);
    if (!cut) return store_out_of_memory(error);
    store->cuts.newest = cut;
    rounds_drop_from(&store->rounds, index);
    log_cut(&store->log, store_round_point(store, index - 1));
    return STATUS_OK;
}

Status store_log_round(Store *store, const Round *given, Error *error) {
    Rounds *rounds = &store->rounds;
    Round round = *given;
    uint64_t index = round.point.index, before = store_round_point(store, index - 1).commit;
    bool cuts = index <= rounds_last_index(rounds);
    assert(index > rounds->agreed_index);
    round.point.commit = before;
    /* A cut is the first record of its frame, so that whole frames lie before it. */
    if ((round.kind == ROUND_COMMITS && count_commits(round.body, &round.point.commit, error)) ||
        (cuts && store_sync_wait(store, error)) || store_reserve_rounds(store, 1, round.body.size, error))
        return error->status;
    char *body = round.body.size ? malloc(round.body.size) : NULL;
    if (round.body.size && !body) return store_out_of_memory(error);
    if (cuts && cut_from(store, index, error)) {
        free(body);
        return error->status;
    }
    if (body) memcpy(body, round.body.data, round.body.size);
    rounds->cached_bytes += round.body.size;
    rounds->logged.items[rounds->logged.count++] =
        (LoggedRound){round_tagged_term(round.point), round.point.commit, store->log.tail, body,
                      (uint32_t)round.body.size,      round.kind};
    append_record(store, &round);
    rounds_set_agreed(store, rounds->agreed_index);
    return STATUS_OK;
}

void store_note_agreement(Store *store) {
    Error ignored;
    if (store->rounds.noted_index < store->rounds.agreed_index &&
        !store_reserve_rounds(store, 1, 0, &ignored))
        append_record(store, &(Round){.kind = ROUND_NOTE, .point = rounds_mark(store).last});
}

void store_keep_rounds(Store *store, bool keeps) {
    /* Beyond the size of the data, a second copy is cheaper than the rounds. */
    store->log.extra_retention_bytes = keeps ? MAX(store->space.usage.used_bytes, KEPT_BYTES_MIN) : 0;
}

/* ---- Reading ---- */

typedef struct {
    uint64_t next, last; /* `last` becomes 0 if the visitor stops */
    RoundVisitor *visit;
    void *context;
} Reading;

static void deliver(Reading *reading, const Round *round) {
    reading->next++;
    if (!reading->visit(reading->context, round)) reading->last = 0;
}

static bool is_in_memory(const LoggedRound *round) {
    return round->body || round->size == 0;
}

static bool wants_more_of_log(const Store *store, const Reading *reading) {
    return reading->next <= reading->last && !is_in_memory(logged_at(&store->rounds, reading->next));
}

static Status read_frame(Store *store, SegmentReader *reader, LogPosition *position, Reading *reading,
                         Error *error) {
    LogPosition here = *position;
    LogFrame frame;
    Status status = segment_reader_next(reader, position, &frame, error);
    if (status == ERR_NOT_FOUND) return log_damaged_at(store->disk, here, store->log.durable, error);
    while (!status && reading->next <= reading->last && records_start_with_round(frame.records)) {
        Round round;
        uint64_t agreed_index;
        status = round_parse(&frame.records, &round, &agreed_index, error);
        if (!status && round.kind != ROUND_NOTE && round.point.index == reading->next &&
            !log_cuts_void(&store->cuts, here, round.point.index))
            deliver(reading, &round);
    }
    return status;
}

static Status read_from_log(Store *store, Reading *reading, Error *error) {
    SegmentReader reader = {
        .disk = store->disk, .identity = store->log.identity, .window_bytes = WINDOW_BYTES};
    LogPosition position = logged_at(&store->rounds, reading->next)->position;
    Status status = STATUS_OK;
    while (!status && wants_more_of_log(store, reading))
        status = read_frame(store, &reader, &position, reading, error);
    segment_reader_deinit(&reader);
    if (!status || !store_failed_for_damage(error)) return status;
    store_notice(store, "%.*s", (int)strcspn(error->message, ",;"), error->message);
    if (!log_is_before(position, store->state.position)) return store_break(store, error);
    rounds_move_base(store, reading->next);
    return status;
}

Status store_read_rounds(Store *store, uint64_t first, uint64_t last, RoundVisitor *visit, void *context,
                         Error *error) {
    Reading reading = {first, last, visit, context};
    while (reading.next <= reading.last) {
        const LoggedRound *round = logged_at(&store->rounds, reading.next);
        if (is_in_memory(round))
            deliver(
                &reading,
                &(Round){round->kind, store_round_point(store, reading.next), {round->body, round->size}});
        else if (read_from_log(store, &reading, error))
            return error->status;
    }
    return STATUS_OK;
}

/* ---- Agreeing ---- */

typedef struct {
    Store *store;
    CommitVisitor *applied;
    void *context;
    Error *error;
    Status status;
} Agreeing;

static bool agree_to(void *context, const Round *round) {
    Agreeing *agreeing = context;
    Store *store = agreeing->store;
    bool is_news = round->point.commit > store->run.commit;
    for (Bytes rest = round->body; is_news && rest.size > 0;) {
        Commit commit;
        agreeing->status = commit_parse(&rest, &commit, agreeing->error);
        if (!agreeing->status)
            agreeing->status = store_absorb(store, &commit, ORIGIN_LEADER, agreeing->error);
        if (agreeing->status) return false;
        (void)agreeing->applied(agreeing->context, &commit);
    }
    if (round->kind == ROUND_COMMITS) store->log_bytes += round->body.size;
    store->commits += round->point.commit - store->log.durable;
    rounds_set_agreed(store, round->point.index);
    return true;
}

Status store_agree(Store *store, uint64_t index, CommitVisitor *applied, void *context, Error *error) {
    Rounds *rounds = &store->rounds;
    Agreeing agreeing = {store, applied, context, error, STATUS_OK};
    assert(index <= store->log.synced_index);
    if (store_read_rounds(store, rounds->agreed_index + 1, index, agree_to, &agreeing, error) ||
        agreeing.status)
        return store_break(store, error);
    rounds->uncached_index = MAX(rounds->uncached_index, rounds->base.index);
    while (rounds->cached_bytes > CACHED_BYTES && rounds->uncached_index < rounds->agreed_index)
        drop_body(rounds, logged_at(rounds, ++rounds->uncached_index));
    return STATUS_OK;
}
