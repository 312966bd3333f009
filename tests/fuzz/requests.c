/* Requests, through the real server: it runs on a thread, on a private database and Unix socket. An input is
 * all that one connection sends. Whatever comes back must be whole messages, and the server must live on. */
#include "core/base/byte_buffer.h"
#include "server/server.h"
#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

/* A new server for each input would cost far more than the input. So a fault may need the inputs before. */
enum { INPUTS_PER_SERVER = 100, WAIT_MS = 100, PATIENCE_MS = 60000 };

/* JSON, in which ' stands for ", ` for \", and {"#": [type, size, number]} for an ext. */
static const char fixture[] =
    "[['exec', 'Class define(`Person`, slot(`name`) required; slot(`age`) initValue(0); index(`age`); "
    "uniqueIndex(`name`); older := method(n, age = age + n)); ada := Person make(name := `Ada`, age := 36); "
    "Person make(name := `Bo`); items := list(1, 2.5, `19.90` asDecimal, `x`, list(nil)); table := Map "
    "with(`a`, 1, `b`, ada); "
    "thing := Object clone do(n := 1; add := method(k, n = n + k); nap := method(k, wait(k); n)); "
    "queue := Queue clone; queue put(1); promise := Promise clone; job := promise spawn(await); nil']]";

static const char *const conversations[] = {
    "[['ping'], ['stats'], ['slowlog'], ['classes'], ['help', 'get'], ['stale', true], ['cancel', 1]]",
    "[['get', 'ada', 'age'], ['get', ['table', 'b'], 'name'], ['get', [{'#': [1, 8, 1]}, 'items'], 3]]",
    "[['set', 'thing', 'n', {'a': [1, -2.5, null, true], 'b': {'#': [-1, 8, 1000]}}], ['get', 'thing', 'n']]",
    "[['set', 'items', 0, {'#': [1, 8, 1030]}], ['remove', 'table', 'a'], ['get', null, 'items']]",
    "[['set', 'items', 1, {'#': [6, 5, 211228899641]}], ['send', 'items', 'sum']]", /* 1.999 in ASCII */
    "[['new', 'Person', {'name': 'Cy', 'age': 3}], ['new', null, {'a': 1}], ['new', 'items']]",
    "[['send', 'thing', 'add', [2]], ['send', 'items', 'atInsert', [1, 'y']], ['send', 'ada', 'older', [1]]]",
    "[['send', 'thing', 'nap', [0.001]], ['send', 'promise', 'await'], ['cancel', 2]]",
    "[['eval', 'a println; a + b', {'a': 1, 'b': 2}], ['exec', 'x := 1', 'label', {'dryRun': true}]]",
    "[['eval', 'loop(1)'], ['ping'], ['get', 'thing', 'n'], ['cancel', 3], ['cancel', 1]]",
    "[['inspect', 'table', {'limit': 1, 'after': 'a'}], ['inspect', 'items', {'after': 1}], ['inspect', "
    "'ada']]",
    "[['inspect', ['thing', 'add']], ['inspect', 'Person', {'limit': 2}], ['complete', 'thing', 'a']]",
    "[['query', 'Person', {'where': [['age', '>=', 0], ['name', 'prefix', 'A']], 'select': ['name']}]]",
    "[['query', 'Person', {'where': [['age', 'in', [0, 36]]], 'order': 'age', 'descending': true, 'limit': "
    "1}]]",
    "[['query', 'Person', {'order': 'name', 'after': 'abcdefghijklmnop'}]]",
    "[['txn', [['new', null, {'a': 1}], ['set', 'thing', 'k', {'#': [2, 4, 0]}]], {'key': 'k', 'results': "
    "[0]}]]",
    "[['txn', [['check', ['get', 'ada', 'age'], 36], ['check', ['get', 'ada', 'x']]], {'readonly': true}]]",
    "[['txn', [['get', null, 'table'], ['check', {'#': [2, 4, 0]}, {'a': 1}]], {'kinds': true, 'refs': "
    "true}]]",
    "[['txn', [['check', ['inspect', 'ada'], {'type': 'Person'}], ['new']], {'dryRun': true}]]",
    "[['txn', [['send', 'thing', 'nap', [0]]], {'key': 'n'}], ['txn', [['send', 'thing', 'nap', [0]]], "
    "{'key': 'n'}]]",
    "[['watch', ['get', 'thing', 'n']], ['send', 'thing', 'add', [1]], ['sweep'], ['unwatch', 1]]",
    "[['watch', ['query', 'Person']], ['new', 'Person', {'name': 'Di'}], ['send', 'ada', 'delete'], "
    "['sweep']]",
    "[['changes', 0, {'limit': 5}], ['changes', 1, {'wait_ms': 1}], ['send', 'items', 'sortInPlace']]",
    "[['tasks', {'state': 'waiting', 'limit': 2}], ['task', 'job', 'show'], ['task', 'job', 'cancel']]",
    "[['send', 'queue', 'take', [1, 0]], ['send', 'promise', 'resolve', [1]], ['task', 'job', 'retry']]",
    "[['gc'], ['census'], ['why', 'ada'], ['user', 'list'], ['user', 'remove', 'ada']]",
};

/* ---- Seeds ---- */

static void pack_json(msgpack_packer *packer, json_t *json) { // NOLINT(misc-no-recursion): only of the seeds
    const char *key;
    json_t *item;
    size_t index;
    int type, size;
    json_int_t number;
    if (json_unpack(json, "{s:[iiI]}", "#", &type, &size, &number) == 0) {
        uint64_t big_endian = htobe64((uint64_t)number);
        msgpack_pack_ext_with_body(packer, (char *)(&big_endian + 1) - size, (size_t)size, (int8_t)type);
    } else if (json_is_object(json)) {
        msgpack_pack_map(packer, json_object_size(json));
        json_object_foreach(json, key, item) {
            wire_pack_text(packer, key);
            pack_json(packer, item);
        }
    } else if (json_is_array(json)) {
        msgpack_pack_array(packer, json_array_size(json));
        json_array_foreach(json, index, item) pack_json(packer, item);
    } else if (json_is_string(json)) {
        wire_pack_text(packer, json_string_value(json));
    } else if (json_is_integer(json)) {
        msgpack_pack_int64(packer, json_integer_value(json));
    } else if (json_is_real(json)) {
        msgpack_pack_double(packer, json_real_value(json));
    } else {
        (json_is_true(json) ? msgpack_pack_true : msgpack_pack_nil)(packer);
    }
}

static void emit_conversation(const char *conversation, Emit *emit) {
    ByteBuffer text = {0}, stream = {0};
    for (const char *at = conversation; *at; at++)
        byte_buffer_append(&text, *at == '\'' ? "\"" : *at == '`' ? "\\\"" : at, *at == '`' ? 2 : 1);
    json_t *requests = json_loadb(text.data, text.size, 0, NULL), *request;
    REQUIRE(requests, "not JSON: %s", conversation);
    msgpack_packer packer = byte_buffer_packer(&stream);
    size_t index;
    json_array_foreach(requests, index, request) {
        wire_pack_request(&packer, (uint32_t)index + 1, json_string_value(json_array_get(request, 0)),
                          json_array_size(request) - 1);
        for (size_t i = 1; i < json_array_size(request); i++) pack_json(&packer, json_array_get(request, i));
    }
    emit((Bytes){stream.data, stream.size});
    json_decref(requests);
    byte_buffer_deinit(&text);
    byte_buffer_deinit(&stream);
}

static void seeds(Emit *emit) {
    for (size_t i = 0; i < COUNT_OF(conversations); i++) emit_conversation(conversations[i], emit);
}

/* Every quoted word of the seeds, as a msgpack str. */
static void words(Emit *emit) {
    enum { FIXSTR = 0xa0, FIXSTR_MAX = 31 };
    for (size_t i = 0; i < COUNT_OF(conversations); i++) {
        for (const char *open = conversations[i]; (open = strchr(open, '\'')) != NULL;) {
            size_t size = strcspn(open + 1, "'");
            char word[FIXSTR_MAX + 1] = {(char)(FIXSTR | size)};
            if (size <= FIXSTR_MAX) emit((Bytes){(char *)memcpy(word + 1, open + 1, size) - 1, size + 1});
            open += size + 2;
        }
    }
}

/* ---- The server ---- */

static struct {
    pthread_t thread;
    size_t inputs; /* 0 while there is no server */
    struct sockaddr_un address;
    char data[PATH_MAX], listen[PATH_MAX];
} served;

static void *serve(void *unused) {
    char *arguments[] = {"slotdb-server",     "--data",         served.data,    "--listen",
                         served.listen,       "--budget-ms=30", "--cache=64K",  "--budget-memory=16M",
                         "--max-message=4M",  "--max-reply=1M", "--gc-grace=0", "--max-database=1G",
                         "--sweep-after=16K", "--trust-owner"};
    Options options;
    Error error;
    optind = 1;
    REQUIRE(!options_parse(&options, (int)COUNT_OF(arguments), arguments, &error) &&
                !server_serve(&options, &error),
            "the server failed: %s", error.message);
    return NULL;
}

static int connect_to_server(void) {
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms++) {
        int peer = socket(AF_UNIX, SOCK_STREAM, 0);
        if (connect(peer, (struct sockaddr *)&served.address, sizeof served.address) == 0) return peer;
        close(peer);
        usleep(1000);
    }
    broken("the server takes no connections");
}

/* Gives how many requests succeeded. It leaves those that still wait after `wait_ms`. */
static size_t converse(Bytes stream, int wait_ms) {
    enum { READ_BYTES = 16 << 10 };
    int peer = connect_to_server();
    (void)send(peer, stream.data, stream.size, MSG_NOSIGNAL);
    shutdown(peer, SHUT_WR);
    msgpack_unpacker unpacker;
    msgpack_unpacked unpacked;
    msgpack_unpacker_init(&unpacker, READ_BYTES);
    msgpack_unpacked_init(&unpacked);
    size_t successes = 0;
    while (poll(&(struct pollfd){.fd = peer, .events = POLLIN}, 1, wait_ms) != 0) {
        msgpack_unpacker_reserve_buffer(&unpacker, READ_BYTES);
        ssize_t size = recv(peer, msgpack_unpacker_buffer(&unpacker), READ_BYTES, MSG_DONTWAIT);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) continue;
        REQUIRE(size != 0 || msgpack_unpacker_message_size(&unpacker) == 0, "the last reply is cut short");
        if (size <= 0) break;
        msgpack_unpacker_buffer_consumed(&unpacker, (size_t)size);
        for (int result; (result = msgpack_unpacker_next(&unpacker, &unpacked)) != MSGPACK_UNPACK_CONTINUE;) {
            WireMessage reply;
            REQUIRE(result > 0 && !wire_read_message(&unpacked.data, &reply),
                    "a reply is not MessagePack-RPC");
            if (reply.kind != WIRE_RESPONSE) continue;
            bool is_damage = reply.error && wire_is_text(wire_field(reply.error, "code"), "storage");
            if (is_damage) msgpack_object_print(stderr, *reply.error);
            REQUIRE(!is_damage, "a request met damage");
            successes += !reply.error;
        }
    }
    msgpack_unpacked_destroy(&unpacked);
    msgpack_unpacker_destroy(&unpacker);
    close(peer);
    return successes;
}

static void stop_server(void) {
    if (served.inputs == 0) return;
    served.inputs = 0;
    raise(SIGTERM); /* the server handles it */
    pthread_join(served.thread, NULL);
}

/* On a busy machine even this can spend its budget. */
static void send_fixture(Bytes stream) {
    enum { ATTEMPTS = 100 };
    for (int attempt = 0; converse(stream, PATIENCE_MS) != 1; attempt++)
        REQUIRE(attempt < ATTEMPTS, "the fixture fails");
}

static void start_server(void) {
    const char *directory = scratch_directory();
    if (!*served.data) atexit(stop_server);
    (void)signal(SIGPIPE, SIG_IGN);
    served.address.sun_family = AF_UNIX;
    snprintf(served.address.sun_path, sizeof served.address.sun_path, "%s/s", directory);
    snprintf(served.listen, sizeof served.listen, "unix:%s", served.address.sun_path);
    snprintf(served.data, sizeof served.data, "%s/data", directory);
    REQUIRE(pthread_create(&served.thread, NULL, serve, NULL) == 0, "cannot start a thread");
    emit_conversation(fixture, send_fixture);
}

static void run(Bytes input) {
    static const char ping[] = "\x94\x00\x01\xa4ping\x90";
    /* Such a request could make the server dial an address that the fuzzer made up. */
    if (memmem(input.data, input.size, "cluster", strlen("cluster"))) return;
    if (served.inputs++ == 0) start_server();
    converse(input, WAIT_MS);
    REQUIRE(converse((Bytes){ping, sizeof ping - 1}, PATIENCE_MS) == 1, "the server no longer answers");
    if (served.inputs == INPUTS_PER_SERVER) stop_server();
}

const Target target_requests = {"requests", run, seeds, words};
