#include "tests/lang/runner/sandbox.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/core.h"
#include "core/eval/class_hooks.h"
#include "core/syntax/printer.h"
#include "core/task/task.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/order.h"
#include "core/types/sequence.h"

const char *const mode_names[MODE_COUNT] = {"plain", "unoptimized", "stress", "restarts", "reloads"};

static size_t checks, failures;

bool expect(bool holds, const char *format, ...) {
    checks++;
    if (holds) return true;
    failures++;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    return false;
}

int report(void) {
    printf("%zu checks, %zu failed\n", checks, failures);
    return failures || !checks;
}

static void must(Status status, const char *action, const Error *error) {
    if (status == STATUS_OK) return;
    fprintf(stderr, "%s failed: %s\n", action, error->message);
    abort();
}

static ByteBuffer *record_of(Sandbox *sandbox, Oid oid) {
    while (sandbox->records.count <= oid) vm_array_append(&sandbox->records, (ByteBuffer){0});
    return &sandbox->records.items[oid];
}

static Status load(void *context, Oid oid, Bytes *record, Error *error) {
    Sandbox *sandbox = context;
    if (oid >= sandbox->records.count || !record_of(sandbox, oid)->size)
        return error_set(error, ERR_NOT_FOUND, "there is no object %" PRIu64, oid);
    *record = (Bytes){record_of(sandbox, oid)->data, record_of(sandbox, oid)->size};
    return STATUS_OK;
}

static int64_t monotonic_ns(Environment *environment) {
    return OWNER_OF(environment, Sandbox, environment)->clock_ns += 1000000;
}

static const int64_t start_of_2026_ns = 1767225600LL * 1000000000;

static int64_t wall_ns(Environment *environment) {
    return start_of_2026_ns + monotonic_ns(environment);
}

/* A buffer starts at 256 bytes, which is too much to keep for each of a million records. */
static ByteBuffer exact_copy(Bytes bytes) {
    char *data = memcpy(vm_reallocate(NULL, bytes.size), bytes.data, bytes.size);
    return (ByteBuffer){.size = bytes.size, .data = data, .capacity = bytes.size};
}

static void log_entry(CommitSink *sink, EntryKind kind, Oid oid, Bytes body) {
    LogEntry entry = {.kind = kind, .oid = oid, .body = exact_copy(body)};
    vm_array_append(&((Sandbox *)sink)->log, entry);
}

static void note_dirty(CommitSink *sink, Entity *entity) {
    value_stack_push(&((Sandbox *)sink)->dirty, cell_value(entity));
}

static void keep_output(Output *output, Bytes text) {
    Sandbox *sandbox = (Sandbox *)((char *)output - offsetof(Sandbox, output));
    byte_buffer_append(&sandbox->printed, text.data, text.size);
}

static void clear_log(Sandbox *sandbox) {
    for (size_t at = 0; at < sandbox->log.count; at++) byte_buffer_deinit(&sandbox->log.items[at].body);
    sandbox->log.count = 0;
}

void sandbox_restart(Sandbox *sandbox) {
    if (sandbox->vm) vm_free(sandbox->vm);
    sandbox->dirty.count = 0;
    sandbox->environment = (Environment){wall_ns, monotonic_ns, real_environment.random, NULL};
    Host host = {.context = sandbox, .load = load, .environment = &sandbox->environment};
    Vm *vm = sandbox->vm = vm_new(&host, &sandbox->options);
    if (sandbox->next_oid) vm->next_oid = sandbox->next_oid;
    Error error;
    must(record_load_builtins(vm, &error), "loading the built-ins", &error);
    for (size_t at = 0; at < sandbox->log.count; at++) {
        const LogEntry *entry = &sandbox->log.items[at];
        Bytes body = {entry->body.data, entry->body.size};
        if (entry->kind != ENTRY_NOTE)
            must(record_apply(vm, entry->kind, entry->oid, body, &sandbox->sink, &error), "replay", &error);
    }
}

Sandbox *sandbox_new(Mode mode) {
    Sandbox *sandbox = vm_reallocate(NULL, sizeof *sandbox);
    *sandbox = (Sandbox){.sink = {log_entry, note_dirty}, .output = {keep_output}, .mode = mode};
    sandbox->options = VM_DEFAULT_OPTIONS;
    sandbox->options.budget_ms = mode == MODE_STRESS || mode == MODE_RELOADS ? 1000000 : 20000;
    sandbox->options.unoptimized = mode == MODE_UNOPTIMIZED;
    sandbox->options.stress = mode == MODE_STRESS || mode == MODE_RELOADS;
    sandbox->options.checks_heap = mode == MODE_STRESS;
    sandbox_restart(sandbox);
    return sandbox;
}

void sandbox_free(Sandbox *sandbox) {
    vm_free(sandbox->vm);
    clear_log(sandbox);
    for (Oid oid = 0; oid < sandbox->records.count; oid++) byte_buffer_deinit(record_of(sandbox, oid));
    array_deinit(&sandbox->records);
    array_deinit(&sandbox->log);
    byte_buffer_deinit(&sandbox->printed);
    free(sandbox->dirty.items);
    free(sandbox);
}

void sandbox_begin(Sandbox *sandbox) {
    byte_buffer_clear(&sandbox->printed);
    vm_begin(sandbox->vm, false);
    sandbox->vm->output = &sandbox->output;
}

Value sandbox_finish(Sandbox *sandbox, Value outcome) {
    Vm *vm = sandbox->vm;
    if (vm_run(vm, outcome, 0) == RUN_FAILED) return VALUE_RAISED;
    vm_hold(vm, vm->result);
    return vm->result;
}

static void commit(Sandbox *sandbox) {
    Error error;
    must(vm_prepare_commit(sandbox->vm, &sandbox->sink, &error), "a commit", &error);
    vm_commit(sandbox->vm, &sandbox->sink);
    sandbox->next_oid = sandbox->vm->next_oid;
    sandbox->commits++;
}

/* Whatever goes on in the new transaction has to come from its records. */
static void commit_and_evict(Sandbox *sandbox) {
    commit(sandbox);
    if (sandbox->mode != MODE_PLAIN) {
        sandbox_sweep(sandbox);
        collector_collect(sandbox->vm, true);
    }
    vm_begin(sandbox->vm, false);
}

static RunState run_with_reloads(Sandbox *sandbox, Value outcome) {
    Vm *vm = sandbox->vm;
    RunState state = vm_run(vm, outcome, 1);
    while (state == RUN_PAUSED) {
        Continuation *frames = object_new_tagged(vm, TAG_CONTINUATION, BUILTIN(vm, CONTINUATION));
        Value result = task_current(vm, false) ? VALUE_ABSENT : continuation_capture_paused(vm, frames);
        if (result == VALUE_ABSENT || frames->scope != 0 || !instances_are_finished(vm)) {
            state = vm_continue(vm, 1);
            continue;
        }
        object_set(vm, &frames->object, SYMBOL(vm, self), result);
        Oid id = vm_publish(vm, cell_value(frames));
        commit_and_evict(sandbox);
        sandbox->reloads++;
        task_allow_suspending(vm, true);
        frames = value_cell(vm_find(vm, id));
        state =
            vm_run(vm, continuation_resume(vm, frames, object_get(vm, &frames->object, SYMBOL(vm, self))), 1);
    }
    return state;
}

static Value run_tasks_until_ended(Sandbox *sandbox, Oid id) {
    Vm *vm = sandbox->vm;
    for (;;) {
        commit_and_evict(sandbox);
        Object *task = value_cell(vm_find(vm, id));
        TaskState state = task_state(vm, task);
        if (state == TASK_DONE) return task_get(vm, task, SLOT_result);
        if (state > TASK_DONE) return vm_stop(vm, STOP_RAISE, task_get(vm, task, SLOT_exception));
        int64_t due_ns = task_next_due_ns(vm);
        if (due_ns == TASK_NEVER) return vm_raise(vm, "the statement waits for ever");
        if (due_ns - start_of_2026_ns > sandbox->clock_ns) sandbox->clock_ns = due_ns - start_of_2026_ns;
        task_step_end(vm, vm_run(vm, task_step_begin(vm), 0));
    }
}

Value sandbox_exec(Sandbox *sandbox, const char *source) {
    Vm *vm = sandbox->vm;
    task_allow_suspending(vm, true);
    Value outcome = vm_exec(vm, bytes_of(source), bytes_of("test"));
    bool reloads = sandbox->mode == MODE_RELOADS && !sandbox->must_not_commit;
    RunState state = reloads ? run_with_reloads(sandbox, outcome) : vm_run(vm, outcome, 0);
    if (state == RUN_FAILED) return VALUE_RAISED;
    return sandbox_finish(
        sandbox, state == RUN_DONE ? vm->result : run_tasks_until_ended(sandbox, vm_publish(vm, vm->result)));
}

const char *sandbox_failure(Sandbox *sandbox) {
    static char text[2 * ERROR_MESSAGE_SIZE];
    Failure failure;
    vm_failure(sandbox->vm, &failure);
    Bytes type = failure.type.size ? failure.type : bytes_of("fault");
    snprintf(text, sizeof text, "%.*s: %.*s", (int)type.size, type.data, (int)failure.message.size,
             failure.message.data);
    return text;
}

void sandbox_sweep(Sandbox *sandbox) {
    for (size_t i = 0; i < sandbox->dirty.count; i++) {
        Entity *entity = value_cell(sandbox->dirty.items[i]);
        ByteBuffer record = {0};
        msgpack_packer packer = byte_buffer_packer(&record);
        record_flush(sandbox->vm, entity, &packer);
        byte_buffer_deinit(record_of(sandbox, entity->oid));
        *record_of(sandbox, entity->oid) = exact_copy((Bytes){record.data, record.size});
        byte_buffer_deinit(&record);
    }
    while (sandbox->dirty.count)
        record_flushed(sandbox->vm, value_cell(sandbox->dirty.items[--sandbox->dirty.count]));
    clear_log(sandbox);
}

void sandbox_commit(Sandbox *sandbox) {
    commit(sandbox);
    if (sandbox->mode == MODE_STRESS || (sandbox->mode == MODE_RESTARTS && sandbox->commits % 2 == 0))
        sandbox_sweep(sandbox);
    if (sandbox->mode == MODE_RESTARTS) sandbox_restart(sandbox);
}

static void add_shown(TextBuilder *builder, Value value, int depth) {
    enum { DEEPEST_SHOWN = 12 };
    Vm *vm = builder->vm;
    List *list = depth < DEEPEST_SHOWN ? value_as(value, TAG_LIST) : NULL;
    Map *map = depth < DEEPEST_SHOWN ? value_as(value, TAG_MAP) : NULL;
    if (list) {
        builder_format(builder, "list(");
        for (size_t i = 0; i < list_size(list); i++) {
            if (i) builder_format(builder, ", ");
            add_shown(builder, list_at(vm, list, i), depth + 1);
        }
        builder_format(builder, ")");
    } else if (map) {
        builder_format(builder, "%s with(", map_is_sorted(map) ? "SortedMap" : "Map");
        Value key = VALUE_ABSENT, item;
        for (size_t i = 0; map_next(vm, map, &key, &item); i++) {
            if (i) builder_format(builder, ", ");
            add_shown(builder, key, depth + 1);
            builder_format(builder, ", ");
            add_shown(builder, item, depth + 1);
        }
        builder_format(builder, ")");
    } else if (print_literal(builder, value)) {
        return;
    } else if (value_is_sequence(value)) {
        Bytes bytes = sequence_bytes(value);
        builder_format(builder, "bytes ");
        for (size_t i = 0; i < bytes.size; i++) builder_format(builder, "%02x", (uint8_t)bytes.data[i]);
    } else {
        builder_format(builder, "%s @%" PRIu64, value_type_name(vm, value), entity_id(vm, value_cell(value)));
    }
}

const char *show(Vm *vm, Value value) {
    TextBuilder builder = {.vm = vm};
    add_shown(&builder, value, 0);
    builder_add(&builder, (Bytes){"", 1});
    return vm_faulted(vm) ? vm->fault.message : builder_bytes(&builder).data;
}

bool values_match(Vm *vm, Value left, Value right) {
    return strcmp(show(vm, left), show(vm, right)) == 0 || value_equal(vm, left, right);
}
