/* `spawnEach` over queries, a List and a Map, while bodies and clients change them. The transaction that
 * starts a job also stores what an ordinary read gives at that moment. The job's body leaves a trail, which
 * must follow that, skipping only rows that are deleted. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { JOBS = 12 };

/* The fields of a job's report; see `eachReport` in the setup. */
enum { EXPECTED, TRAIL, DONE, TOTAL, STATE, HAS_ROW };

static struct { int64_t done_seen[JOBS]; } model;

static int job_count;

static bool has_number(const json_t *array, int64_t number) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (integer_at(array, i) == number) return true;
    return false;
}

static bool is_in_state(const json_t *report, const char *state) {
    return strcmp(json_string_value(json_array_get(report, STATE)), state) == 0;
}

static void check_job(Call *call, int job, const json_t *report, const json_t *deleted) {
    const json_t *expected = json_array_get(report, EXPECTED), *trail = json_array_get(report, TRAIL);
    size_t done = (size_t)integer_at(report, DONE), count = json_array_size(expected), followed = 0;
    EXPECT_OF(call, (int64_t)done >= model.done_seen[job] && done <= count, "job %d has done %zu rows", job,
              done);
    model.done_seen[job] = (int64_t)done;
    call->shows_progress = true;
    for (size_t i = 0; i < done; i++) {
        int64_t key = integer_at(expected, i);
        bool was_run = followed < json_array_size(trail) && integer_at(trail, followed) == key;
        EXPECT_OF(call, was_run || has_number(deleted, key), "job %d missed the row %" PRId64, job, key);
        followed += was_run;
    }
    EXPECT_OF(call, followed == json_array_size(trail), "job %d ran a row twice, or a wrong one", job);
    EXPECT_OF(call, integer_at(report, TOTAL) >= (int64_t)count, "job %d has too low a total", job);
    EXPECT_OF(call,
              !is_in_state(report, "done") || (done == count && integer_at(report, TOTAL) == (int64_t)count),
              "job %d ended early", job);
    EXPECT_OF(call, !is_in_state(report, "failed") || integer_at(report, HAS_ROW) || world.faults > 0,
              "job %d failed at no row, and no fault explains that", job);
}

/* `args.a` says that every job has had the time to end. */
static void audited(Call *call) {
    expect_success(call);
    const json_t *reports = json_array_get(call->result, 0);
    for (int job = 0; job < JOBS; job++) {
        const json_t *report = json_array_get(reports, (size_t)job);
        EXPECT_OF(call, json_is_array(report) || model.done_seen[job] == 0, "job %d is lost", job);
        if (!json_is_array(report)) continue;
        check_job(call, job, report, json_array_get(call->result, 1));
        EXPECT_OF(call, !call->args.a || is_in_state(report, "done") || is_in_state(report, "cancelled"),
                  "job %d never ends", job);
    }
    EXPECT_OF(call, !call->args.a || integer_at(call->result, 2) == 0, "ended jobs still follow changes");
}

static void audit(void) {
    ask_io(audited, ARGS(false), "eval", "eachReport");
}

static void start_job(void) {
    static const char *const sources[] = {
        "Sheep instances",
        "Sheep where(age > 4)",
        "Sheep where(age > bound) limit(9)",
        "Sheep where(weight % 3 != bound % 3)",
        "Sheep where(pen isOpen or pen codes contains(weight))",
        "Sheep where(rank := weight; Sheep where(age == rank) count > 2)",
        "Sheep orderBy(age) limit(11)",
        "Sheep orderBy(age) descending limit(7)",
        "Sheep where(age < 8) orderBy(weight, -age)",
        "sheepLine",
        "sheepLine",
        "sheepByName",
    };
    const char *source = sources[below(COUNT_OF(sources))];
    const char *rows = strcmp(source, "sheepByName") == 0 ? "values" : "";
    ask_io(expect_success, ARGS(0), "eval",
           "bound := %d; job := Object clone; job trail := list; job broken := %d;"
           "job expected := %s %s map(key); eachJobs atPut(%d, job);"
           "job task := %s spawnEach(sheep, eachBody(job, sheep, %d)); bound = -1; eachMeddle(%d); %s nil",
           between(0, 6), between(0, 60), source, rows, job_count++, source, between(0, 3), between(0, 9999),
           perhaps_slow());
}

static void step(void) {
    switch (below(12)) {
    case 0:
    case 1:
        if (job_count < JOBS) start_job();
        break;
    case 2: audit(); break;
    case 3: ask_io(expect_success, ARGS(0), "eval", "eachMend"); break;
    case 4:
        if (one_in(8))
            ask_io(expect_success, ARGS(0), "eval", "eachJobs at(%d) ?task cancel; nil",
                   between(0, JOBS - 1));
        break;
    case 5:
        if (one_in(4)) ask_io(expect_success, ARGS(0), "eval", "eachDefine");
        break;
    default: ask_io(expect_success, ARGS(0), "eval", "eachMeddle(%d); nil", between(0, 9999));
    }
}

/* With a tiny cache, the jobs may need many seconds. */
static void await_jobs(void) {
    enum { PATIENCE_SECONDS = 60 };
    uint64_t commits = 0;
    for (int i = 0; i < PATIENCE_SECONDS && (i < 2 || world.totals.commits > commits); i++) {
        commits = world.totals.commits;
        node_idle(1);
    }
}

static void finish(void) {
    for (int round = 0; round < 2; round++) {
        node_await(
            ask_io(expect_success, ARGS(0), "eval", "eachJobs foreach(j, if(j, j broken = -1)); eachMend"));
        await_jobs();
    }
    node_await(ask_io(audited, ARGS(!world.is_damaged), "eval", "eachReport"));
}

const Feature spawn_each_feature = {
    .name = "spawn_each",
    .weight = 50,
    MODEL(model),
    .setup = "sheepVersion := 0; sheepLine := list; sheepByName := Map clone; sheepMade := 0; sheepDeleted "
             ":= list;"
             "eachJobs := list setSize(12); eachJobs mapInPlace(nil);"
             "pens := list(0, 1, 2) map(i, Object clone do(isOpen := false; codes := list(1, 2)));"
             "eachDefine := method(Lobby sheepVersion = sheepVersion + 1;"
             "  Lobby doString('Class define(\\'Sheep\\', slot(\\'key\\'); slot(\\'age\\'); "
             "slot(\\'weight\\');' .."
             "    'slot(\\'pen\\'); index(\\'age\\'); migrate(' .. sheepVersion .. ', method(old, weight = "
             "weight + 1)))'"
             "  ); nil); eachDefine;"
             "eachMake := method(n, Lobby sheepMade = sheepMade + 1;"
             "  Sheep make(key := sheepMade, age := if(n % 11 < 10, n % 11), weight := n % 7, pen := pens "
             "at(n % 3)));"
             "24 repeat(i, made := eachMake(i); sheepLine append(made); sheepByName atPut(i asString, made));"
             "eachMeddle := method(n,"
             "  flock := Sheep instances asList; one := flock at(n % flock size); kind := (n / 7) floor % 14;"
             "  at := n % sheepLine size max(1);"
             "  if(kind < 3, one age = n % 10); if(kind == 3, one weight = n % 7);"
             "  if(kind == 4 and flock size < 40, eachMake(n));"
             "  if(kind == 5 and flock size > 16, sheepDeleted append(one key); one delete);"
             "  if(kind == 6, one pen isOpen = one pen isOpen not);"
             "  if(kind == 7, one pen codes atPut(n % 2, n % 7));"
             "  if(kind == 8 and sheepLine size < 40, sheepLine atInsert(at, one));"
             "  if(kind == 9 and sheepLine size > 8, if(n isOdd, sheepLine removeAt(at), sheepLine atPut(at, "
             "one)));"
             "  if(kind == 10, sheepByName atPut((n % 30) asString, one));"
             "  if(kind == 11, sheepByName removeAt((n % 30) asString));"
             "  if(kind == 12 and n % 3 == 0, sheepLine reverseInPlace);"
             "  if(kind == 13 and n % 5 == 0, sheepByName empty; flock foreach(i, s, sheepByName atPut(i "
             "asString, s))));"
             "eachBody := method(job, sheep, kind, key := sheep key;"
             "  if(kind == 1 and key % 5 == 0, wait(0.01));"
             "  job trail append(key);"
             "  if(kind > 1, eachMeddle(key * 37 + job trail size * 101));"
             "  if(key == job broken, Exception raise('broken')));"
             "eachHasRow := method(task, task exception ?row != nil);"
             "eachMend := method(eachJobs foreach(job, if(job and job task state == 'failed',"
             "  job broken = -1; if(eachHasRow(job task), job task retry, job task cancel))); nil);"
             "eachReport := method(list(eachJobs map(job, if(job, list(job expected, job trail,"
             "    job task progress at('done'), job task progress at('total'), job task state,"
             "    if(eachHasRow(job task), 1, 0)))),"
             "  sheepDeleted, list('choosing', 'followed') select(name, Scheduler hasLocalSlot(name)) size))",
    .step = step,
    .audit = audit,
    .finish = finish};
