/* Programs written against libslotdb, which test_libslotdb.py runs: scenarios NAME ADDRESSES [ARGUMENT]. */
#include "clients/c/slotdb.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#define EXPECT(condition) expect(db, condition, #condition, __LINE__)
#define EXPECT_OK(call) EXPECT((call) == SLOTDB_OK)

static void expect(const Slotdb *db, bool holds, const char *condition, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s does not hold; the last failure: %s\n", line, condition, slotdb_message(db));
    _Exit(EXIT_FAILURE);
}

/* Frees the result. */
static int64_t integer_in(SlotdbValue *result) {
    int64_t integer = INT64_MIN;
    slotdb_read_int(result, &integer);
    slotdb_value_free(result);
    return integer;
}

static void requests(Slotdb *db, const char *unused) {
    SlotdbValue *result, nil = slotdb_nil(), ada = slotdb_text("ada"), balance = slotdb_text("balance");
    uint64_t id, found;
    EXPECT_OK(slotdb_ping(db));
    EXPECT_OK(slotdb_exec(db, "Account := Object clone do(add := method(n, self balance = balance + n))",
                          "a.io", nil, NULL));
    EXPECT_OK(slotdb_make(db, slotdb_text("Account"), SLOTDB_MAP({balance, slotdb_int(10)}), &id));
    EXPECT_OK(slotdb_set(db, nil, ada, SLOTDB_REF(id)));
    EXPECT_OK(slotdb_get(db, nil, ada, &result));
    EXPECT(slotdb_read_ref(result, &found) && found == id);
    slotdb_value_free(result);
    EXPECT_OK(slotdb_send(db, ada, "add", SLOTDB_LIST(slotdb_int(5)), &result));
    EXPECT(integer_in(result) == 15);
    EXPECT_OK(slotdb_eval(db, "ada balance * n", SLOTDB_MAP({slotdb_text("n"), slotdb_int(-2)}), &result));
    EXPECT(integer_in(result) == -30);

    SlotdbValue read = SLOTDB_LIST(slotdb_text("get"), ada, balance);
    SlotdbValue ops = SLOTDB_LIST(SLOTDB_LIST(slotdb_text("check"), read, slotdb_int(15)),
                                  SLOTDB_LIST(slotdb_text("set"), ada, balance, slotdb_int(1)));
    EXPECT_OK(slotdb_txn(db, ops, nil, NULL));
    EXPECT(slotdb_txn(db, ops, nil, &result) == SLOTDB_CONFLICT && !result);
    EXPECT_OK(slotdb_inspect(db, ada, nil, &result));
    EXPECT(msgpack_object_equal(*slotdb_field(result, "slots"), SLOTDB_MAP({balance, slotdb_int(1)})));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_complete(db, ada, "bal", &result));
    EXPECT(msgpack_object_equal(*result, SLOTDB_LIST(balance)));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_remove(db, ada, balance));
    EXPECT(slotdb_get(db, ada, balance, NULL) == SLOTDB_NOT_FOUND && strstr(slotdb_message(db), "balance"));
    EXPECT(slotdb_eval(db, "1 +(", nil, NULL) == SLOTDB_SYNTAX && slotdb_field(slotdb_error(db), "stack"));
    EXPECT(slotdb_call(db, "ping", slotdb_int(1), NULL) == SLOTDB_BAD_REQUEST && !slotdb_error(db));
    EXPECT_OK(slotdb_changes(db, 0, nil, NULL));
    EXPECT_OK(slotdb_help(db, "get", NULL));
    EXPECT_OK(slotdb_stats(db, NULL));
    EXPECT_OK(slotdb_slowlog(db, NULL));
    EXPECT_OK(slotdb_sweep(db));
    EXPECT_OK(slotdb_user(db, "list", NULL, nil, NULL));
}

static void conversions(Slotdb *db, const char *unused) {
    double number;
    SlotdbValue *result, exact = slotdb_int((int64_t)1 << 53), odd = slotdb_int(((int64_t)1 << 53) + 1),
                         most = slotdb_int(INT64_MAX);
    EXPECT(slotdb_read_number(&exact, &number) && number == 0x1p53);
    EXPECT(!slotdb_read_number(&odd, &number) && !slotdb_read_number(&most, &number));

    const size_t too_many = (size_t)UINT32_MAX + 2;
    const SlotdbValue name = slotdb_text("v"), nil = slotdb_nil();
    const SlotdbValue oversized[] = {slotdb_text_sized("a", too_many), slotdb_bytes("a", too_many),
                                     slotdb_list(&nil, too_many),
                                     SLOTDB_MAP({name, slotdb_map(&(SlotdbEntry){name, nil}, too_many)})};
    for (size_t i = 0; i < sizeof oversized / sizeof *oversized; i++)
        EXPECT(slotdb_set(db, nil, name, oversized[i]) == SLOTDB_LIMIT);
    EXPECT(slotdb_set(db, nil, name, SLOTDB_DATE(1, 1000000000)) == SLOTDB_BAD_REQUEST);
    EXPECT(slotdb_get(db, nil, name, NULL) == SLOTDB_NOT_FOUND);

    SlotdbValue edges = SLOTDB_LIST(slotdb_text_sized("a\0b", 3), slotdb_int(INT64_MIN), most,
                                    SLOTDB_DATE(-1, 999999999), SLOTDB_DATE((int64_t)1 << 34, 1));
    EXPECT_OK(slotdb_eval(db, "v", SLOTDB_MAP({name, edges}), &result));
    EXPECT(msgpack_object_equal(*result, edges));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_exec(db, "Class define(\"Odd\", make := method(1))", NULL, nil, NULL));
    EXPECT(slotdb_make(db, slotdb_text("Odd"), nil, &(uint64_t){0}) == SLOTDB_BAD_REQUEST);
    uint64_t made, again;
    EXPECT_OK(slotdb_exec(db, "Class define(\"Keyed\", slot(\"k\"); uniqueIndex(\"k\"))", NULL, nil, NULL));
    EXPECT_OK(slotdb_upsert(db, slotdb_text("Keyed"), SLOTDB_MAP({slotdb_text("k"), most}), &made));
    EXPECT_OK(slotdb_upsert(db, slotdb_text("Keyed"), SLOTDB_MAP({slotdb_text("k"), most}), &again));
    EXPECT(made != 0 && made == again);
    EXPECT(slotdb_eval(db, "Exception raise(\"x\" repeated(5000))", nil, NULL) == SLOTDB_EXCEPTION);
    EXPECT(strstr(slotdb_message(db), "x…"));
}

static bool has_text(const SlotdbValue *map, const char *key, const char *text) {
    const SlotdbValue *field = slotdb_field(map, key);
    return field && msgpack_object_equal(*field, slotdb_text(text));
}

/* Reads the stream to its end, frees `opened`, and gives whether its first bytes hold `text`. */
static bool stream_has(Slotdb *db, SlotdbValue *opened, const char *text) {
    int64_t stream = 0;
    EXPECT(slotdb_read_int(slotdb_field(opened, "stream"), &stream));
    slotdb_value_free(opened);
    for (bool found = false;;) {
        SlotdbValue *chunk;
        const void *data;
        size_t size;
        EXPECT_OK(slotdb_chunk(db, stream, &chunk));
        bool has_ended = slotdb_is_nil(chunk);
        if (slotdb_read_bytes(slotdb_field(chunk, "data"), &data, &size))
            found |= memmem(data, size, text, strlen(text)) != NULL;
        slotdb_value_free(chunk);
        if (has_ended) return found;
    }
}

static void inspections(Slotdb *db, const char *unused) {
    SlotdbValue *result, nil = slotdb_nil();
    EXPECT_OK(slotdb_exec(db, "Pet := Object clone; rex := Pet clone; nil", NULL, nil, NULL));
    EXPECT_OK(slotdb_why(db, slotdb_text("rex"), &result));
    EXPECT(has_text(slotdb_item(slotdb_field(result, "path"), 0), "step", "rex"));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_census(db, &result));
    uint32_t at = 0;
    while (at < slotdb_count(result) && !has_text(slotdb_item(result, at), "type", "Pet")) at++;
    EXPECT(at < slotdb_count(result));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_lint(db, nil, &result));
    EXPECT(msgpack_object_equal(*slotdb_field(result, "total"), slotdb_int(0)));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_gc(db, &result));
    EXPECT(msgpack_object_equal(*result, SLOTDB_MAP({slotdb_text("freed"), slotdb_int(0)})));
    slotdb_value_free(result);
    EXPECT(slotdb_backup(db, &result) == SLOTDB_OK && stream_has(db, result, "SlotDBbk"));
    EXPECT(slotdb_verify(db, &result) == SLOTDB_OK && stream_has(db, result, "problems"));
    EXPECT(slotdb_dump(db, nil, &result) == SLOTDB_OK && stream_has(db, result, "\"rex\":"));
}

static void classes_and_tasks(Slotdb *db, const char *unused) {
    SlotdbValue *result, *shown, nil = slotdb_nil();
    EXPECT_OK(slotdb_exec(
        db, "Class define(\"Pet\", slot(\"name\")) make(name := \"Rex\"); spawn(wait(1000)); yield", NULL,
        nil, NULL));
    EXPECT_OK(slotdb_classes(db, &result));
    EXPECT(has_text(slotdb_item(result, 0), "name", "Pet"));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_query(db, slotdb_text("Pet"),
                           SLOTDB_MAP({slotdb_text("select"), SLOTDB_LIST(slotdb_text("name"))}), &result));
    EXPECT(has_text(slotdb_item(slotdb_field(result, "rows"), 0), "name", "Rex"));
    slotdb_value_free(result);
    SlotdbValue either = SLOTDB_ANY(SLOTDB_TEST("name", "==", slotdb_text("Tom")),
                                    SLOTDB_NOT(SLOTDB_TEST("name", "contains", slotdb_text("ex"))));
    EXPECT_OK(slotdb_query(db, slotdb_text("Pet"),
                           SLOTDB_MAP({slotdb_text("where"), SLOTDB_LIST(SLOTDB_NOT(either))},
                                      {slotdb_text("total"), slotdb_bool(true)}),
                           &result));
    int64_t total = 0;
    EXPECT(slotdb_read_int(slotdb_field(result, "total"), &total) && total == 1);
    slotdb_value_free(result);
    EXPECT_OK(slotdb_tasks(db, SLOTDB_MAP({slotdb_text("state"), slotdb_text("waiting")}), &result));
    const SlotdbValue *task = slotdb_field(slotdb_item(slotdb_field(result, "rows"), 0), "ref");
    EXPECT(task != NULL);
    EXPECT(slotdb_task(db, *task, "show", &shown) == SLOTDB_OK && has_text(shown, "method", "wait"));
    slotdb_value_free(shown);
    slotdb_value_free(result);
}

static void connection(Slotdb *db, const char *unused) {
    SlotdbValue *result, nil = slotdb_nil();
    int64_t watch = 0;
    uint32_t id;
    EXPECT_OK(slotdb_stale(db, true));
    EXPECT(slotdb_cluster(db, "status", nil, nil, NULL) == SLOTDB_BAD_REQUEST &&
           strstr(slotdb_message(db), "cluster"));
    EXPECT_OK(slotdb_start(db, "exec", SLOTDB_LIST(slotdb_text("n := 1")), &id));
    slotdb_abandon(db, id);
    EXPECT(slotdb_finish(db, id, NULL) == SLOTDB_BAD_REQUEST);
    EXPECT_OK(slotdb_watch(db, SLOTDB_LIST(slotdb_text("eval"), slotdb_text("1")), &result));
    EXPECT(slotdb_read_int(slotdb_item(result, 0), &watch));
    slotdb_value_free(result);
    EXPECT_OK(slotdb_unwatch(db, watch));
    EXPECT(slotdb_unwatch(db, watch) == SLOTDB_NOT_FOUND);
    SlotdbValue login = SLOTDB_MAP({slotdb_text("password"), slotdb_text("long enough")},
                                   {slotdb_text("role"), slotdb_text("admin")});
    EXPECT_OK(slotdb_user(db, "add", "ada", login, NULL));
    EXPECT(slotdb_auth(db, "ada", "wrong", NULL) == SLOTDB_DENIED);
    EXPECT_OK(slotdb_auth(db, "ada", "long enough", &result));
    EXPECT(msgpack_object_equal(*result, slotdb_text("admin")));
    slotdb_value_free(result);
}

/* More in each direction than the sockets hold, finished in reverse. */
static void pipeline(Slotdb *db, const char *unused) {
    enum { COUNT = 3000, PADDING = 8000 };
    static uint32_t ids[COUNT];
    static char padding[PADDING];
    EXPECT_OK(slotdb_exec(db, "n := 0; next := method(pad, list(n = n + 1, pad))", NULL, slotdb_nil(), NULL));
    SlotdbValue params =
        SLOTDB_LIST(slotdb_nil(), slotdb_text("next"), SLOTDB_LIST(slotdb_bytes(padding, PADDING)));
    for (int i = 0; i < COUNT; i++) EXPECT_OK(slotdb_start(db, "send", params, &ids[i]));
    for (int i = COUNT; i-- > 0;) {
        SlotdbValue *result;
        EXPECT_OK(slotdb_finish(db, ids[i], &result));
        EXPECT(msgpack_object_equal(*result, SLOTDB_LIST(slotdb_int(i + 1), slotdb_bytes(padding, PADDING))));
        slotdb_value_free(result);
    }
    EXPECT(slotdb_finish(db, ids[0], NULL) == SLOTDB_BAD_REQUEST);
}

static void waiting(Slotdb *db, const char *unused) {
    uint32_t id;
    bool stopped;
    EXPECT_OK(slotdb_connect(db));
    EXPECT_OK(slotdb_start(db, "eval", SLOTDB_LIST(slotdb_text("loop(1)")), &id));
    slotdb_set_timeout(db, 20);
    EXPECT(slotdb_finish(db, id, NULL) == SLOTDB_TIMEOUT && !slotdb_is_ready(db, id));
    slotdb_set_timeout(db, 0);
    slotdb_interrupt(db);
    EXPECT(slotdb_finish(db, id, NULL) == SLOTDB_INTERRUPTED);
    EXPECT(slotdb_cancel(db, id, &stopped) == SLOTDB_OK && stopped);
    EXPECT(slotdb_finish(db, id, NULL) == SLOTDB_BUDGET);
    EXPECT_OK(slotdb_ping(db));
}

static void print_notification(void *context, const char *method, const SlotdbValue *params) {
    printf("%s ", method);
    if (slotdb_count(params)) msgpack_object_print(stdout, *slotdb_item(params, slotdb_count(params) - 1));
    putchar('\n');
    *(bool *)context = strcmp(method, "update") == 0;
}

static void notifications(Slotdb *db, const char *unused) {
    bool updated = false;
    uint32_t id;
    slotdb_listen(db, print_notification, &updated);
    EXPECT_OK(slotdb_exec(db, "n := 1; write(\"hello\")", NULL, slotdb_nil(), NULL));
    EXPECT_OK(slotdb_watch(db, SLOTDB_LIST(slotdb_text("get"), slotdb_nil(), slotdb_text("n")), NULL));
    EXPECT(slotdb_poll(db, 0) == SLOTDB_TIMEOUT);
    EXPECT_OK(slotdb_start(db, "set", SLOTDB_LIST(slotdb_nil(), slotdb_text("n"), slotdb_int(2)), &id));
    while (!updated || !slotdb_is_ready(db, id)) {
        struct pollfd ready = {0};
        ready.fd = slotdb_descriptor(db, &ready.events);
        EXPECT(poll(&ready, 1, -1) == 1);
        slotdb_poll(db, 0);
    }
    EXPECT_OK(slotdb_finish(db, id, NULL));
}

/* Prints the outcome of evaluating `source`. */
static void report(Slotdb *db, const char *source) {
    SlotdbValue *result;
    SlotdbStatus status = slotdb_eval(db, source, slotdb_nil(), &result);
    if (status)
        printf("%s: %s\n", slotdb_status_name(status), slotdb_message(db));
    else
        printf("%lld\n", (long long)integer_in(result));
    fflush(stdout);
}

/* Evaluates each line of standard input. */
static void lines(Slotdb *db, const char *retry_ms) {
    if (retry_ms) slotdb_set_retry(db, (unsigned)strtoul(retry_ms, NULL, 10));
    for (char line[256]; fgets(line, sizeof line, stdin);) report(db, line);
}

/* The file makes a List called `names`. */
static void deploys(Slotdb *db, const char *path) {
    EXPECT_OK(slotdb_deploy(db, path, false, NULL));
    EXPECT_OK(slotdb_eval(db, "names append(1)", slotdb_nil(), NULL));
    EXPECT(slotdb_deploy(db, path, false, NULL) == SLOTDB_CONSTRAINT &&
           slotdb_field(slotdb_error(db), "report"));
    EXPECT_OK(slotdb_deploy(db, path, true, NULL));
    EXPECT(slotdb_deploy(db, "", false, NULL) == SLOTDB_BAD_REQUEST);
}

typedef struct {
    char *rest;
    int calls;
} TokenList;

static const char *next_token(void *context) {
    TokenList *list = context;
    list->calls++;
    const char *token = strsep(&list->rest, ",");
    return token && *token ? token : NULL;
}

/* `tokens` are between commas: one that soon expires, an empty one for each renewal that is to fail, and a
 * lasting one. The method `renewed` tells whether it is called with the last. */
static void tokens(Slotdb *db, const char *tokens) {
    char *copy = strdup(tokens);
    TokenList list = {copy, 0};
    slotdb_set_token_source(db, next_token, &list);
    for (bool is_renewed = false; !is_renewed; (void)slotdb_poll(db, 20)) {
        SlotdbValue *result;
        EXPECT_OK(slotdb_call(db, "send", SLOTDB_LIST(slotdb_text("app"), slotdb_text("renewed")), &result));
        EXPECT(slotdb_read_bool(result, &is_renewed));
        slotdb_value_free(result);
    }
    printf("%d\n", list.calls);
    EXPECT(slotdb_login(db, "a.b.c", NULL) == SLOTDB_DENIED);
    EXPECT_OK(slotdb_login(db, strrchr(tokens, ',') + 1, NULL));
    free(copy);
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(Slotdb *db, const char *argument);
    } scenarios[] = {{"requests", requests},
                     {"inspections", inspections},
                     {"classes_and_tasks", classes_and_tasks},
                     {"connection", connection},
                     {"pipeline", pipeline},
                     {"waiting", waiting},
                     {"notifications", notifications},
                     {"tokens", tokens},
                     {"lines", lines},
                     {"deploys", deploys},
                     {"conversions", conversions}};
    for (size_t i = 0; count > 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(scenarios[i].name, words[1]) != 0) continue;
        Slotdb *db = slotdb_new(words[2]);
        if (getenv("TLS_CA")) EXPECT_OK(slotdb_set_tls_ca(db, getenv("TLS_CA")));
        if (getenv("PASSWORD")) EXPECT_OK(slotdb_set_login(db, "ada", getenv("PASSWORD")));
        scenarios[i].run(db, words[3]);
        slotdb_free(db);
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}
