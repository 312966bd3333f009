/* Io source: the parser with its printer, and the evaluator with the whole library. */
#include "core/base/byte_buffer.h"
#include "core/syntax/parser.h"
#include "core/syntax/printer.h"
#include "tests/fuzz/trial.h"

static const char *const punctuation[] = {
    " := ",
    " = ",
    " ::= ",
    " .. ",
    " + ",
    " - ",
    " * ",
    " / ",
    " % ",
    " ** ",
    " << ",
    " == ",
    " < ",
    " and ",
    " or ",
    "; ",
    "\n\n",
    "\"\"\"",
    "#{",
    "/*",
    "*/",
    "//",
    "\\u",
    "0x",
    "1e308",
    "-1",
    "0/0",
    "4294967296",
    "9223372036854775807",
    "self",
    "call",
    "Lobby",
    "list()",
    "\"\"",
    "\"\xc3\xa9\"",
    "wait(1); ",
    "x := ",
    " x ",
    ", x",
};

static const char *const programs[] = {
    "Class define(\"P\", slot(\"a\") initValue(1); index(\"a\")); x := P make\n\n"
    "Class define(\"P\", slot(\"a\"); slot(\"b\"); uniqueIndex(\"b\"); migrate(1, method(old, b = old "
    "slotRef(\"a\"))))\n\n"
    "P where(a > 0) orderBy(b) asList; x delete",
    "x := list; for(i, 1, 700, x append(i))\n\ntry(atomic(x removeAt(3); x empty; y)); x atInsert(300, x)",
    "x := SortedMap clone; for(i, 1, 400, x atPut(i, i))\n\nx foreach(k, v, x removeAt(k + 1))",
    "x := method(a, list(1, 2) map(i, wait(i); a + i)); y := spawn(x(1))\n\ny await",
    "x := Object clone do(a := 1; f := method(resend)); y := x clone\n\ny appendProto(List); x become(y); y "
    "f",
};

static void emit_io_words(Emit *emit) {
    Sandbox *sandbox = trial_new(MODE_PLAIN);
    for (size_t i = 0; i < COUNT_OF(punctuation); i++) emit(bytes_of(punctuation[i]));
    for (int i = 0; i < BUILTIN_COUNT; i++) emit(bytes_of(builtin_name((Builtin)i)));
    for (size_t i = 0; i < library_count(sandbox->vm); i++) {
        char word[64];
        snprintf(word, sizeof word, " %s", library_at(sandbox->vm, i).row->name);
        emit(bytes_of(word));
    }
    sandbox_free(sandbox);
}

static void emit_examples(Emit *emit) {
    Sandbox *sandbox = trial_new(MODE_PLAIN);
    for (size_t i = 0; i < library_count(sandbox->vm); i++) {
        const char *example = library_at(sandbox->vm, i).row->example;
        if (example) emit(bytes_of(example));
    }
    for (size_t i = 0; i < COUNT_OF(programs); i++) emit(bytes_of(programs[i]));
    sandbox_free(sandbox);
}

/* ---- The parser: what it takes prints as source that parses to the same tree ---- */

static bool reprint(Vm *vm, Bytes source, PrintStyle style, Bytes *printed) {
    SyntaxError error;
    const Message *tree = parse_source(vm, source, SYMBOL(vm, self), &error);
    TextBuilder builder = {.vm = vm};
    if (!tree || !print_tree(&builder, tree, style)) return false;
    *printed = builder_bytes(&builder);
    return true;
}

static void run_parser(Bytes source) {
    static Sandbox *sandbox;
    if (!sandbox) sandbox = trial_new(MODE_PLAIN);
    Vm *vm = sandbox->vm;
    vm_begin(vm, false);
    Bytes code, printed, again;
    if (reprint(vm, source, PRINT_CODE, &code)) {
        for (PrintStyle style = PRINT_CODE; style <= PRINT_READABLE; style++) {
            if (!reprint(vm, source, style, &printed)) break;
            bool is_same = reprint(vm, printed, PRINT_CODE, &again) && same_bytes(again, code);
            REQUIRE(is_same || vm_faulted(vm), "this parses to another tree: %.*s", (int)printed.size,
                    printed.data);
        }
    }
    vm_rollback(vm);
}

const Target target_parser = {"parser", run_parser, emit_examples, emit_io_words};

/* ---- The evaluator: a blank line ends a transaction, and what they stored reads back the same ---- */

static void run_transactions(Sandbox *sandbox, Bytes source) {
    enum { MAX_TRANSACTIONS = 4 };
    for (int count = 0; count < MAX_TRANSACTIONS && source.size > 0; count++) {
        const char *gap = memmem(source.data, source.size, "\n\n", 2);
        size_t size = gap ? (size_t)(gap - source.data) + 2 : source.size;
        trial_exec(sandbox, (Bytes){source.data, size});
        source = (Bytes){source.data + size, source.size - size};
    }
}

static ByteBuffer encode_all(Sandbox *sandbox, const ByteBuffer *oids) {
    ByteBuffer records = {0};
    for (size_t at = 0; at < oids->size; at += sizeof(Oid)) {
        Oid oid = *(const Oid *)(oids->data + at);
        REQUIRE(trial_encode(sandbox, oid, &records), "entity %zu was committed, and does not load",
                (size_t)oid);
    }
    return records;
}

static void print_differences(const ByteBuffer *before, const ByteBuffer *after) {
    msgpack_unpacked one = {0}, other = {0};
    for (size_t i = 0, j = 0; msgpack_unpack_next(&one, before->data, before->size, &i) > 0 &&
                              msgpack_unpack_next(&other, after->data, after->size, &j) > 0;) {
        if (msgpack_object_equal(one.data, other.data)) continue;
        msgpack_object_print(stderr, one.data);
        fputs(" became\n", stderr);
        msgpack_object_print(stderr, other.data);
        fputc('\n', stderr);
    }
    msgpack_unpacked_destroy(&one);
    msgpack_unpacked_destroy(&other);
}

static void require_same(Sandbox *sandbox, const ByteBuffer *oids, const ByteBuffer *before,
                         const char *source) {
    ByteBuffer after = encode_all(sandbox, oids);
    bool is_same = same_bytes((Bytes){before->data, before->size}, (Bytes){after.data, after.size});
    if (!is_same) print_differences(before, &after);
    REQUIRE(is_same, "%s gave other records than memory held", source);
    byte_buffer_deinit(&after);
}

/* Gives whether the library is still as a new database has it. */
static bool flush_and_reload(Sandbox *sandbox, bool restarts) {
    ByteBuffer oids = {0};
    bool is_pristine = true;
    for (size_t i = 0; i < sandbox->dirty.count; i++) {
        const Entity *entity = value_cell(sandbox->dirty.items[i]);
        byte_buffer_append(&oids, (const char *)&entity->oid, sizeof(Oid));
        is_pristine &= entity->oid >= FIRST_USER_OID || cell_value(entity) == BUILTIN(sandbox->vm, LOBBY);
    }
    ByteBuffer before = encode_all(sandbox, &oids);
    if (restarts) {
        sandbox_restart(sandbox);
        require_same(sandbox, &oids, &before, "the log");
    }
    sandbox_sweep(sandbox);
    if (restarts) sandbox_restart(sandbox);
    collector_collect(sandbox->vm, true);
    require_same(sandbox, &oids, &before, "a sweep");
    byte_buffer_deinit(&before);
    byte_buffer_deinit(&oids);
    return is_pristine;
}

/* Making a VM costs far more than a run, so inputs share one, and only the first to write restarts it. A
 * fault that does not repeat needs the inputs before it. */
static void run_evaluator(Bytes source) {
    enum { INPUTS_PER_DATABASE = 60 };
    static const Mode modes[] = {MODE_PLAIN, MODE_PLAIN, MODE_UNOPTIMIZED, MODE_STRESS};
    static Sandbox *sandbox;
    static size_t inputs;
    if (inputs++ == 0) sandbox = trial_new(modes[source.size % COUNT_OF(modes)]);
    run_transactions(sandbox, source);
    bool is_pristine = true;
    if (sandbox->dirty.count > 0) {
        is_pristine = flush_and_reload(sandbox, sandbox->records.count == 0);
        trial_work(sandbox);
        run_transactions(sandbox, source);
        is_pristine &= flush_and_reload(sandbox, false);
    }
    if (is_pristine && inputs < INPUTS_PER_DATABASE) return;
    sandbox_free(sandbox);
    inputs = 0;
}

const Target target_evaluator = {"evaluator", run_evaluator, emit_examples, emit_io_words};
