/* Records, changes and stored frames: one entity of a full database is replaced or changed, then loaded.
 *
 *     input:  the entity's id, u16 | its record, or a change */
#include "core/base/byte_buffer.h"
#include "core/eval/continuation.h"
#include "core/heap/tables.h"
#include "tests/fuzz/trial.h"

static Sandbox *fixture(void) {
    static Sandbox *sandbox;
    if (!sandbox) sandbox = trial_fixture();
    return sandbox;
}

static ByteBuffer *stored_record(Oid oid) {
    return oid < fixture()->records.count ? &fixture()->records.items[oid] : NULL;
}

/* What the store gives for `oid` in place of the fixture's record, or after it. */
static struct {
    Oid oid;
    Bytes bytes;
    bool is_change;
} planted;

static Status load(void *context, Oid oid, Bytes *record, Error *error) {
    const ByteBuffer *stored = stored_record(oid);
    if (!stored || stored->size == 0) return error_set(error, ERR_NOT_FOUND, "there is no such object");
    *record = oid == planted.oid && !planted.is_change ? planted.bytes : (Bytes){stored->data, stored->size};
    return STATUS_OK;
}

static Status load_change(void *context, Oid oid, size_t index, Bytes *change, Error *error) {
    *change = oid == planted.oid && planted.is_change && index == 0 ? planted.bytes : (Bytes){0};
    return STATUS_OK;
}

/* A new VM that reads the fixture's records. NULL if they do not let it start. */
static Sandbox *open_fixture(void) {
    Sandbox *sandbox = trial_new(MODE_PLAIN);
    sandbox->vm->host.load = load;
    sandbox->vm->host.load_change = load_change;
    sandbox->vm->next_oid = fixture()->next_oid;
    sandbox->clock_ns = fixture()->clock_ns;
    Error error;
    if (record_load_builtins(sandbox->vm, &error) == STATUS_OK) return sandbox;
    sandbox_free(sandbox);
    return NULL;
}

/* Making a VM costs far more than a run, so one is kept for as long as eviction can undo what was planted. */
static void plant(Bytes input, bool is_change, void (*use)(Sandbox *sandbox, Oid oid)) {
    static Sandbox *sandbox;
    Oid oid = planted.oid = take_number(&input, 2);
    planted.bytes = input;
    planted.is_change = is_change;
    if (oid == 0) return;
    if (sandbox && resident_peek(sandbox->vm->tables, oid)) {
        sandbox_free(sandbox);
        sandbox = NULL;
    }
    if (!sandbox) sandbox = open_fixture();
    if (!sandbox) return;
    use(sandbox, oid);
    collector_collect(sandbox->vm, true);
    if (!resident_peek(sandbox->vm->tables, oid)) return;
    sandbox_free(sandbox);
    sandbox = NULL;
}

/* What was taken can be encoded and collected, and a collection can be walked. */
static void read_entity(Sandbox *sandbox, Oid oid) {
    static const char *const collections[] = {"wide", "sorted"};
    Vm *vm = sandbox->vm;
    ByteBuffer record = {0};
    if (trial_encode(sandbox, oid, &record)) {
        sandbox_begin(sandbox);
        Value entity = vm_find(vm, oid);
        if (value_is_object(entity)) show(vm, entity);
        for (size_t i = 0; !value_is_object(entity) && i < COUNT_OF(collections); i++)
            show(vm,
                 object_get(vm, vm->builtins[BUILTIN_LOBBY], symbol_intern(vm, bytes_of(collections[i]))));
        vm_rollback(vm);
        collector_collect(vm, false);
    }
    byte_buffer_deinit(&record);
}

static void resume_frames(Sandbox *sandbox, Oid oid) {
    Vm *vm = sandbox->vm;
    sandbox_begin(sandbox);
    const Continuation *frames = value_as(vm_find(vm, oid), TAG_CONTINUATION);
    if (frames) (void)vm_run(vm, continuation_resume(vm, frames, VALUE_NIL), 0);
    vm_rollback(vm);
}

static void run_record(Bytes input) {
    plant(input, false, read_entity);
}

static void run_change(Bytes input) {
    plant(input, true, read_entity);
}

static void run_frames(Bytes input) {
    plant(input, false, resume_frames);
}

static void emit_input(Emit *emit, Oid oid, const ByteBuffer *body) {
    ByteBuffer input = {0};
    byte_buffer_append(&input, (char[]){(char)oid, (char)(oid >> 8)}, 2);
    byte_buffer_append(&input, body->data, body->size);
    emit((Bytes){input.data, input.size});
    byte_buffer_deinit(&input);
}

/* A few of each kind, or the messages would crowd out the rest. TAG_FREE stands for all kinds. */
static void emit_records(Emit *emit, Tag only) {
    enum { MOST_OF_A_KIND = 12 };
    size_t seen[UINT8_MAX + 1] = {0};
    for (Oid oid = 1; stored_record(oid); oid++) {
        const ByteBuffer *record = stored_record(oid);
        uint8_t kind = record->size > 1 ? (uint8_t)record->data[1] : TAG_FREE;
        if (kind != TAG_FREE && (only == TAG_FREE || kind == only) && seen[kind]++ < MOST_OF_A_KIND)
            emit_input(emit, oid, record);
    }
}

static void record_seeds(Emit *emit) {
    emit_records(emit, TAG_FREE);
}

static void frames_seeds(Emit *emit) {
    emit_records(emit, TAG_CONTINUATION);
}

static void change_seeds(Emit *emit) {
    static const char *const changes[] = {
        "numbers atPut(0, 2); numbers append(3); table removeAt(\"a\"); table atPut(\"c\", 1); ada age = 9",
        "wide atInsert(300, 1); wide removeAt(2); wide atPut(500, nil); sorted removeAt(7); sorted "
        "atPut(0.5, 1)",
        "buffer appendSeq(\"s\"); day setYear(2000); weak setLink(table); numbers appendProto(Map); "
        "removeSlot(\"span\")",
        "getSlot(\"loops\") message setName(\"if\"); closure setScope(nil); queue become(promise)",
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        Sandbox *sandbox = open_fixture();
        REQUIRE(trial_exec(sandbox, bytes_of(changes[i])), "a seed fails: %s", changes[i]);
        if (i == 0) trial_work(sandbox); /* for changes to the frames of tasks */
        for (size_t at = 0; at < sandbox->log.count; at++) {
            const LogEntry *entry = &sandbox->log.items[at];
            if (entry->kind == ENTRY_CHANGE) emit_input(emit, entry->oid, &entry->body);
        }
        sandbox_free(sandbox);
    }
}

const Target target_record = {"record", run_record, record_seeds, NULL};
const Target target_change = {"change", run_change, change_seeds, NULL};
const Target target_frames = {"frames", run_frames, frames_seeds, NULL};
