/* Checks that every row of the library's tables must pass, so that a new one cannot forget. */
#include <stdio.h>
#include <stdlib.h>

#include "core/eval/block.h"
#include "core/heap/check.h"
#include "core/syntax/operators.h"
#include "core/syntax/walk.h"
#include "core/types/list.h"
#include "tests/lang/runner/checks.h"

enum { NAME_SIZE = 128 };

/* Moves `*index` to the next row whose unique name has the prefix. Start it at SIZE_MAX. */
static const Primitive *next_row(Vm *vm, size_t *index, const char *prefix, char name[NAME_SIZE]) {
    while (++*index < library_count(vm)) {
        LibraryEntry entry = library_at(vm, *index);
        snprintf(name, NAME_SIZE, "%s.%s", builtin_name(entry.owner), entry.row->name);
        if (starts_with(name, prefix)) return entry.row;
    }
    return NULL;
}

void check_examples(const char *prefix) {
    for (Mode mode = 0; mode < MODE_RESTARTS; mode++) {
        Sandbox *sandbox = sandbox_new(mode);
        char name[NAME_SIZE];
        const Primitive *row;
        for (size_t index = SIZE_MAX; (row = next_row(sandbox->vm, &index, prefix, name));) {
            if (!expect(row->help && row->example && row->answer, "%s lacks help, an example or an answer",
                        name))
                continue;
            sandbox_begin(sandbox);
            LibraryEntry entry = library_at(sandbox->vm, index);
            Symbol *slot = symbol_intern(sandbox->vm, bytes_of(row->name));
            expect(object_get(sandbox->vm, sandbox->vm->builtins[entry.owner], slot) == entry.value,
                   "%s is hidden by another row of that name", name);
            check_value(sandbox, name, row->example, row->answer);
            vm_rollback(sandbox->vm);
            /* An example that suspended has committed, and the next must not see that. */
            if (sandbox->commits) {
                sandbox_free(sandbox);
                sandbox = sandbox_new(mode);
            }
        }
        sandbox_free(sandbox);
    }
}

static void gather_references(const msgpack_object *packed, ValueStack *ids) {
    if (packed->type == MSGPACK_OBJECT_ARRAY) {
        for (size_t i = 0; i < packed->via.array.size; i++) gather_references(&packed->via.array.ptr[i], ids);
    } else if (packed->type == MSGPACK_OBJECT_MAP) {
        for (size_t i = 0; i < packed->via.map.size; i++) gather_references(&packed->via.map.ptr[i].val, ids);
    } else if (packed->type == MSGPACK_OBJECT_EXT && packed->via.ext.type == RECORD_EXT_REFERENCE) {
        Oid oid = 0;
        for (size_t i = 0; i < packed->via.ext.size; i++) oid = oid << 8 | (uint8_t)packed->via.ext.ptr[i];
        for (size_t i = 0; i < ids->count; i++)
            if (ids->items[i] == oid) return;
        if (oid >= FIRST_USER_OID) value_stack_push(ids, oid);
    }
}

/* A hash of the records of an entity and of all that it leads to, built-ins aside, as they are in memory. */
static uint64_t fingerprint(Sandbox *sandbox, Oid root) {
    Vm *vm = sandbox->vm;
    ValueStack ids = {0};
    value_stack_push(&ids, root);
    uint64_t hash = 0;
    for (size_t i = 0; i < ids.count; i++) {
        sandbox_begin(sandbox);
        Value entity = vm_find(vm, ids.items[i]);
        vm_rollback(vm);
        if (!value_is_entity(entity)) continue;
        ByteBuffer record = {0};
        msgpack_packer packer = byte_buffer_packer(&record);
        record_encode(vm, value_cell(entity), &packer);
        for (size_t at = 0; at < record.size; at++) hash = (hash ^ (uint8_t)record.data[at]) * 0x100000001b3;
        msgpack_unpacked unpacked;
        msgpack_unpacked_init(&unpacked);
        msgpack_unpack_next(&unpacked, record.data, record.size, NULL);
        gather_references(&unpacked.data, &ids);
        msgpack_unpacked_destroy(&unpacked);
        byte_buffer_deinit(&record);
    }
    free(ids.items);
    return hash;
}

/* Splits "RECEIVER name(ARGUMENTS)", and stores its value as `subject` and its message as `action`.
 * Gives the subject's id, or 0. */
static Oid store_example(Sandbox *sandbox, const Primitive *row) {
    Vm *vm = sandbox->vm;
    Object *lobby = vm->builtins[BUILTIN_LOBBY];
    SyntaxError error;
    Message *head = parse_source(vm, bytes_of(row->example), NULL, &error), *before = NULL, *next;
    for (Message *message = head; message && (next = message_next(vm, message)); message = next)
        if (!message_is_end_of_line(message) && strcmp(next->name->bytes, row->name) == 0) before = message;
    if (!before) return 0;
    Message *action = message_copy_alone(vm, message_next(vm, before));
    object_set(vm, lobby, symbol_intern(vm, bytes_of("action")), cell_value(action));
    message_link(before, NULL);
    Value subject = sandbox_finish(sandbox, vm_eval(vm, head, lobby));
    if (subject == VALUE_RAISED || !value_is_object(subject)) return 0;
    object_set(vm, lobby, symbol_intern(vm, bytes_of("subject")), subject);
    return vm_publish(vm, subject);
}

static bool commit_source(Sandbox *sandbox, const char *source) {
    sandbox_begin(sandbox);
    bool succeeded = sandbox_exec(sandbox, source) != VALUE_RAISED;
    if (succeeded)
        sandbox_commit(sandbox);
    else
        vm_rollback(sandbox->vm);
    return succeeded;
}

/* The literal is the template of interpolateInPlace's example, which must stand in the source that sends it.
 */
#define ACT "\"#{6 * 7}!\"; getSlot(\"subject\") doMessage(action, Lobby)"

static void check_mutation(Sandbox *sandbox, const char *name, const Primitive *row) {
    sandbox_begin(sandbox);
    Oid subject = store_example(sandbox, row);
    if (!expect(subject, "%s: the example must read RECEIVER %s(ARGUMENTS)", name, row->name)) {
        vm_rollback(sandbox->vm);
        return;
    }
    sandbox_commit(sandbox);
    sandbox_sweep(sandbox);
    uint64_t before = fingerprint(sandbox, subject);
    expect(!commit_source(sandbox, ACT "; Exception raise(\"undo\")") &&
               fingerprint(sandbox, subject) == before,
           "%s is not undone by an exception", name);
    expect(commit_source(sandbox, "try(atomic(" ACT "; Exception raise(\"undo\")))") &&
               fingerprint(sandbox, subject) == before,
           "%s is not undone by atomic", name);
    expect(commit_source(sandbox, ACT), "%s raises on a stored receiver", name);
    uint64_t after = fingerprint(sandbox, subject);
    expect(after != before, "%s: the example changes nothing", name);
    sandbox_restart(sandbox);
    expect(fingerprint(sandbox, subject) == after, "%s does not survive replay", name);
    sandbox_sweep(sandbox);
    sandbox_restart(sandbox);
    expect(fingerprint(sandbox, subject) == after, "%s does not survive a sweep", name);
}

void check_mutations(const char *prefix) {
    Sandbox *tables = sandbox_new(MODE_PLAIN);
    char name[NAME_SIZE];
    const Primitive *row;
    for (size_t index = SIZE_MAX; (row = next_row(tables->vm, &index, prefix, name));) {
        if (!row->mutates || !row->example) continue;
        Sandbox *sandbox = sandbox_new(MODE_PLAIN);
        check_mutation(sandbox, name, row);
        sandbox_free(sandbox);
    }
    sandbox_free(tables);
}

/* Receivers and arguments of every kind. */
static const char *const samples[] = {
    "nil",
    "2",
    "-3",
    "1e300",
    "\"2.50\" asDecimal",
    "\"añb c\"",
    "\"a,1\" asMutable",
    "list(3, \"a\", list)",
    "Map with(\"a\", 1)",
    "Object clone do(a := 1)",
    "block(a, a)",
    "message(a(1) b)",
    "Date clone",
    "Duration clone",
    "vector(1, 2)",
    "method(call) call",
};
enum { SAMPLES = COUNT_OF(samples), MOST_ARGUMENTS = 4 };

typedef struct {
    Sandbox *sandbox;
    const char *name;
    LibraryEntry entry;
    Oid samples; /* a stored List */
    uint64_t dice;
    bool complained;
} Trial;

static void complain(Trial *trial, bool holds, const char *complaint, size_t receiver,
                     const size_t *arguments, size_t count) {
    if (holds || trial->complained) return;
    trial->complained = true;
    char call[512];
    int size = snprintf(call, sizeof call, "%s %s(", receiver < SAMPLES ? samples[receiver] : "the proto",
                        trial->entry.row->name);
    for (size_t i = 0; i < count; i++)
        size +=
            snprintf(call + size, sizeof call - (size_t)size, "%s%s", i ? ", " : "", samples[arguments[i]]);
    expect(false, "%s %s, in %s)", trial->name, complaint, call);
}

/* `receiver` is a sample's index, or SAMPLES for the row's owner. Gives whether it is of the owner's kind. */
static bool try_call(Trial *trial, size_t receiver, const size_t *arguments, size_t count) {
    Vm *vm = trial->sandbox->vm;
    sandbox_begin(trial->sandbox);
    List *values = value_cell(vm_find(vm, trial->samples));
    Value owner = cell_value(vm->builtins[trial->entry.owner]), args[MOST_ARGUMENTS];
    Value self = receiver < SAMPLES ? list_at(vm, values, receiver) : owner;
    if (trial->entry.owner >= BUILTIN_NIL && trial->entry.owner <= BUILTIN_FALSE && receiver == SAMPLES)
        self = trial->entry.owner == BUILTIN_NIL ? VALUE_NIL : value_bool(trial->entry.owner == BUILTIN_TRUE);
    bool is_kind = receiver == SAMPLES || value_is_kind_of(vm, self, owner), is_argument = false;
    for (size_t i = 0; i < count; i++) {
        args[i] = list_at(vm, values, arguments[i]);
        is_argument |= args[i] == self;
    }
    vm_hold(vm, self);
    const Cell *cell = value_is_object(self) ? value_cell(self) : NULL;
    uint32_t stamp = cell ? cell->stamp : 0;
    Value result = sandbox_finish(trial->sandbox, vm_call(vm, trial->entry.value, self, args, count));

    const CFunction *function = value_as(trial->entry.value, TAG_CFUNCTION);
    complain(trial, !function || count >= function->required || result == VALUE_RAISED,
             "accepts too few arguments", receiver, arguments, count);
    complain(trial, result != VALUE_PENDING && !value_is_id(result), "gives something that is not a value",
             receiver, arguments, count);
    /* Class keeps its registries in its own slots, whoever the receiver is. */
    bool is_registry = self == BUILTIN(vm, CLASS);
    complain(trial,
             trial->entry.row->mutates || is_registry || !is_kind || is_argument || !cell ||
                 cell->stamp == stamp || result == VALUE_RAISED,
             "changes its receiver without `mutates`", receiver, arguments, count);
    vm_rollback(vm);
    return is_kind;
}

static void try_receiver(Trial *trial, size_t receiver) {
    /* Object's rows meet every receiver, so each gets fewer calls. */
    size_t calls = !try_call(trial, receiver, NULL, 0)    ? 3
                   : trial->entry.owner == BUILTIN_OBJECT ? 2 * SAMPLES
                                                          : 8 * SAMPLES;
    for (size_t call = 0; call < calls; call++) {
        size_t arguments[MOST_ARGUMENTS];
        for (size_t i = 0; i < MOST_ARGUMENTS; i++) {
            trial->dice = trial->dice * 6364136223846793005 + 1442695040888963407;
            arguments[i] = (trial->dice >> 33) % SAMPLES;
        }
        if (calls > SAMPLES) arguments[0] = call % SAMPLES;
        try_call(trial, receiver, arguments, call < SAMPLES ? 1 : call % 4 ? 2 + call % 2 : MOST_ARGUMENTS);
    }
}

static Oid store_samples(Sandbox *sandbox) {
    Vm *vm = sandbox->vm;
    sandbox_begin(sandbox);
    List *list = list_new(vm);
    vm_hold(vm, cell_value(list));
    for (size_t i = 0; i < SAMPLES; i++) {
        Value sample = sandbox_exec(sandbox, samples[i]);
        expect(sample != VALUE_RAISED, "%s raises", samples[i]);
        list_append(vm, list, sample == VALUE_RAISED ? VALUE_NIL : sample);
    }
    Oid oid = vm_publish(vm, cell_value(list));
    sandbox_commit(sandbox);
    return oid;
}

void check_misuse(const char *prefix) {
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    Vm *vm = sandbox->vm;
    Oid stored = store_samples(sandbox);
    uint64_t before = fingerprint(sandbox, stored);
    /* Some of these calls never end, or ask for everything. */
    vm->options.budget_ms = 4;
    vm->options.memory_bytes = 1U << 20;
    char name[NAME_SIZE];
    for (size_t index = SIZE_MAX; next_row(vm, &index, prefix, name);) {
        Trial trial = {sandbox, name, library_at(vm, index), stored, .dice = 1};
        if (value_tag(trial.entry.value) != TAG_CFUNCTION && value_tag(trial.entry.value) != TAG_BLOCK)
            continue;
        if (getenv("LANG_TRACE")) fprintf(stderr, "%s\n", name);
        for (size_t receiver = 0; receiver <= SAMPLES; receiver++) try_receiver(&trial, receiver);
        uint64_t after = fingerprint(sandbox, stored);
        expect(after == before, "%s changes something behind the write barrier's back", name);
        before = after;
    }
    Error damage = {0};
    expect(heap_check(vm, &damage) == STATUS_OK, "%s", damage.message);
    sandbox_free(sandbox);
}

/* `call` has the row's owner, its name and the arguments in it. */
static void check_one_too_many(Sandbox *sandbox, const char *name, LibraryEntry entry, const char *call) {
    char wanted[32];
    snprintf(wanted, sizeof wanted, " given %u", entry.most_arguments + 1);
    sandbox_begin(sandbox);
    bool raised = sandbox_exec(sandbox, call) == VALUE_RAISED;
    expect(raised && strstr(sandbox_failure(sandbox), wanted), "%s ignores an argument in %s\n    %s", name,
           call, raised ? sandbox_failure(sandbox) : "");
    vm_rollback(sandbox->vm);
}

/* By `perform`, as a plain send, and inside a method, where the compiler inlines the most. */
static void check_each_way(Sandbox *sandbox, const char *name, LibraryEntry entry) {
    const char *owner = builtin_name(entry.owner), *slot = entry.row->name;
    char arguments[128] = "nil", call[512];
    for (size_t i = 0, size = strlen(arguments); i < entry.most_arguments; i++)
        size += (size_t)snprintf(arguments + size, sizeof arguments - size, ", nil");
    snprintf(call, sizeof call, "Core getSlot(\"%s\") perform(\"%s\", %s)", owner, slot, arguments);
    check_one_too_many(sandbox, name, entry, call);
    /* The parentheses after an operator only group. */
    if (!*slot || operators_level(&(Operators){.vm = sandbox->vm}, bytes_of(slot)) != NOT_AN_OPERATOR) return;
    snprintf(call, sizeof call, "Core getSlot(\"%s\") %s(%s)", owner, slot, arguments);
    check_one_too_many(sandbox, name, entry, call);
    snprintf(call, sizeof call, "Object clone do(f := method(for(i, 1, 1, %s(%s)))) f", slot, arguments);
    if (entry.owner == BUILTIN_OBJECT) check_one_too_many(sandbox, name, entry, call);
}

static bool reads_its_call(Vm *vm, const Block *block) {
    MessageWalk walk = {.vm = vm, .upcoming = value_cell(vm_resolve(vm, block->body))};
    bool reads = false;
    while (walk_next(&walk)) reads |= walk.message->name == SYMBOL(vm, call);
    return walk_end(&walk) && reads;
}

/* A row in Io uses the arguments that it names, or else reads them from its `call`. */
static void check_params_match_method(Sandbox *sandbox, const char *name, LibraryEntry entry) {
    const Block *block = value_as(entry.value, TAG_BLOCK);
    if (!block) return;
    sandbox_begin(sandbox);
    size_t named = block_parameter_count(block);
    expect(named == entry.most_arguments ||
               (named < entry.most_arguments && reads_its_call(sandbox->vm, block)),
           "%s has %zu parameters, but its row says (%s)", name, named, entry.row->params);
    vm_rollback(sandbox->vm);
}

void check_surplus_arguments(const char *prefix) {
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    char name[NAME_SIZE];
    for (size_t index = SIZE_MAX; next_row(sandbox->vm, &index, prefix, name);) {
        LibraryEntry entry = library_at(sandbox->vm, index), first;
        if (library_entry_of(sandbox->vm, entry.value, &first))
            expect(first.most_arguments == entry.most_arguments,
                   "%s differs in its params from %s, which it names", name, first.row->name);
        check_params_match_method(sandbox, name, entry);
        if (entry.most_arguments != UINT32_MAX) check_each_way(sandbox, name, entry);
    }
    sandbox_free(sandbox);
}
