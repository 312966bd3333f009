#include "core/eval/continuation.h"

#include <assert.h>

#include "core/eval/evaluator.h"
#include "core/eval/registry.h"
#include "core/types/sequence.h"

static const char *const kind_names[][2] = {{"method", "method:plain"},
                                            {"expression", "expression:plain"},
                                            {"targeted", "targeted:plain"},
                                            {"control", "control:plain"}};
static const char *const state_names[STATE_NONE] = {"frame:start",  "send:activate",   "assign:activate",
                                                    "if:asBoolean", "while:asBoolean", "for:assign"};

static Value name_value(Vm *vm, const char *name) {
    return cell_value(symbol_intern(vm, bytes_of(name)));
}

static Value cell_or_nil(const void *cell) {
    return cell ? cell_value(cell) : VALUE_NIL;
}

/* Once no task waits in a stored copy, the store frees the copy, and the heap hears of that a little later.
 */
static bool is_still_stored(Vm *vm, const Entity *root) {
    return (root->cell.flags & CELL_STORED) && !(vm->freed && vm->freed->has(vm->freed, root->oid));
}

/* The code's messages in a copy of its tree that no edit can reach. NULL if it raised. */
static const Values *frozen_nodes(Vm *vm, Code *code) {
    uint32_t transaction = vm->transaction->scopes.items->start;
    if ((code->root->object.cell.flags & (CELL_FROZEN | CELL_BUILTIN)) == CELL_FROZEN) return code->nodes;
    const Entity *root = code->frozen_nodes ? value_cell(code->frozen_nodes->items[0]) : NULL;
    if (root && (is_still_stored(vm, root) || code->frozen_at == transaction)) return code->frozen_nodes;

    Message *copy = message_copy_tree(vm, code->root, CELL_FROZEN);
    const Code *frozen_code = copy ? code_for(vm, copy, code->key) : NULL;
    if (!frozen_code) return NULL;
    if (frozen_code->nodes->count != code->nodes->count) {
        vm_raise(vm, "a method whose running part was edited away cannot be captured or suspended");
        return NULL;
    }
    collector_scan(vm, &code->cell);
    code->frozen_at = transaction;
    return code->frozen_nodes = frozen_code->nodes;
}

/* The message that the frame below waits in, and a frozen copy, which is stored in place of that message and
 * its arguments.
 */
typedef struct {
    const Message *live, *frozen;
} WaitingMessage;

static Value frozen_for(Vm *vm, const WaitingMessage *caller, Value value) {
    if (!caller->live || value_tag(value) != TAG_MESSAGE) return value;
    if (value == cell_value(caller->live)) return cell_value(caller->frozen);
    for (size_t i = 0; i < message_argument_count(caller->live) && i < PRIMITIVE_MAX_PARAMETERS; i++)
        if (value == cell_value(message_argument(vm, caller->live, i)))
            return cell_or_nil(message_argument(vm, caller->frozen, i));
    return value;
}

/* A symbol, so that a step makes no new text and its commit sees at a glance that this is unchanged. */
static Value native_state_name(Vm *vm, const Native *native, uint32_t state) {
    char name[128];
    assert(strlen(native->name) + strlen(native->states[state]) + 1 < sizeof name);
    stpcpy(stpcpy(stpcpy(name, native->name), ":"), native->states[state]);
    return name_value(vm, name);
}

static bool capture_frame(Vm *vm, Frame *frame, WaitingMessage *caller, Value *out) {
    Code *code = frame->code;
    const Value *operands = frame->base + (code ? code->local_count : 0);
    const Value *end = frame_result_place(frame);
    size_t parameters = code ? code->parameter_count : 0;
    Value fields[FRAME_FIELDS] = {[FRAME_CODE] = VALUE_NIL,
                                  [FRAME_NODE] = VALUE_NIL,
                                  [FRAME_RECEIVER] = frame_self(frame),
                                  [FRAME_ACTIVATED] = frame->base[-1],
                                  [FRAME_CONTEXT] = code ? cell_value(frame_context(vm, frame)) : VALUE_NIL,
                                  [FRAME_MESSAGE] = frozen_for(vm, caller, frame->message),
                                  [FRAME_SENDER] = cell_or_nil(frame->sender),
                                  [FRAME_HOLDER] = cell_or_nil(frame->holder),
                                  [FRAME_PARAMETER_COUNT] = value_fixnum((int64_t)parameters),
                                  [FRAME_OPERAND_COUNT] = value_fixnum(end - operands)};
    if (code) {
        const Site *site = frame->pc[-1].site;
        const Values *nodes = frozen_nodes(vm, code);
        if (!nodes) return false;
        fields[FRAME_KIND] = name_value(vm, kind_names[code->key.kind][code->key.plain]);
        fields[FRAME_CODE] = nodes->items[0];
        fields[FRAME_NODE] = nodes->items[site->node];
        fields[FRAME_STATE] = name_value(vm, state_names[site->state]);
        *caller = (WaitingMessage){site->message, value_cell(fields[FRAME_NODE])};
    } else {
        const Native *native = frame->native;
        fields[FRAME_KIND] = name_value(vm, native->name);
        fields[FRAME_STATE] = native_state_name(vm, native, native == &arguments_native ? 0 : frame->state);
    }
    for (size_t i = 0; i < FRAME_FIELDS; i++) *out++ = fields[i];
    for (size_t i = 0; i < parameters; i++) *out++ = code->locals->items[i];
    for (; operands < end; operands++) *out++ = code ? *operands : frozen_for(vm, caller, *operands);
    return true;
}

static size_t captured_count(const Frame *frame) {
    const Code *code = frame->code;
    size_t registers = (size_t)(frame_result_place(frame) - frame->base);
    return FRAME_FIELDS + (code ? code->parameter_count + registers - code->local_count : registers);
}

bool continuation_capture(Vm *vm, Continuation *continuation) {
    size_t count = 0;
    for (Frame *frame = vm->evaluator->frames + 1; frame <= vm->frame; frame++)
        count += captured_count(frame);
    if (!heap_can_allocate(vm, count, sizeof(Value))) return false;
    Values *frames = values_new(vm, count);
    Value *out = frames->items;
    WaitingMessage caller = {0};
    for (Frame *frame = vm->evaluator->frames + 1; frame <= vm->frame; out += captured_count(frame++))
        if (!vm_spend(vm, FRAME_FIELDS) || !capture_frame(vm, frame, &caller, out)) return false;
    const Transaction *transaction = vm->transaction;
    vm_write(vm, continuation);
    continuation->frames = frames;
    continuation->scope =
        transaction->scopes.count > 1 ? transaction->scopes.items[transaction->scopes.count - 1].start : 0;
    return !vm_faulted(vm);
}

Value continuation_capture_paused(Vm *vm, Continuation *continuation) {
    const Frame *frame = vm->frame;
    Value result = vm->evaluator->carried;
    if (frame->code) {
        const Site *site = frame->pc[-1].has_site ? frame->pc[-1].site : NULL;
        bool is_waiting = site && site->resume == frame->pc && site->state != STATE_START &&
                          site->state != STATE_NONE && vm->evaluator->top == frame_result_place(frame) + 1;
        result = is_waiting ? *frame_result_place(frame) : VALUE_ABSENT;
    }
    return result != VALUE_ABSENT && continuation_capture(vm, continuation) ? result : VALUE_ABSENT;
}

size_t continuation_next_frame(const Continuation *continuation, size_t offset) {
    const Values *frames = continuation->frames;
    if (!frames || offset > frames->count || frames->count - offset < FRAME_FIELDS) return 0;
    size_t end = offset + FRAME_FIELDS;
    for (FrameField field = FRAME_PARAMETER_COUNT; field <= FRAME_OPERAND_COUNT; field++) {
        Value count = frames->items[offset + field];
        if (!value_is_fixnum(count) || (uint64_t)fixnum_of(count) > frames->count - end) return 0;
        end += (size_t)fixnum_of(count);
    }
    return end;
}

static bool is_named(Value name, const char *wanted) {
    const Text *text = value_as(name, TAG_TEXT);
    return text && text->bytes[0] == wanted[0] && bytes_compare(text_bytes(text), bytes_of(wanted)) == 0;
}

bool continuation_field_is(const Continuation *continuation, size_t offset, FrameField field,
                           const char *name) {
    return is_named(continuation->frames->items[offset + field], name);
}

/* False if the kind is that of a native frame, or unknown. */
static bool read_code_key(Value kind, CodeKey *key) {
    for (size_t i = 0; i < 2 * COUNT_OF(kind_names); i++) {
        *key = (CodeKey){.kind = (CodeKind)(i / 2), .plain = i % 2};
        if (is_named(kind, kind_names[i / 2][i % 2])) return true;
    }
    return false;
}

/* STATE_NONE if there is no such state. */
static SiteState site_state_named(Value name) {
    SiteState state = STATE_SEND;
    while (state < STATE_NONE && !is_named(name, state_names[state])) state++;
    return state;
}

/* NULL unless there is such a native frame, with such a state, whose index it then gives. */
static const Native *native_in_state(const Vm *vm, Value kind, Value state, uint32_t *index) {
    const Text *name = value_as(kind, TAG_TEXT);
    const Text *text = value_as(state, TAG_TEXT);
    const Native *native = name && text ? native_named(vm, text_bytes(name)) : NULL;
    if (!native || text_size(text) <= text_size(name) ||
        memcmp(text->bytes, name->bytes, text_size(name)) != 0)
        return NULL;
    for (*index = 0; *index < NATIVE_MAX_STATES && native->states[*index]; ++*index)
        if (strcmp(native->states[*index], text->bytes + text_size(name) + 1) == 0) return native;
    return NULL;
}

bool continuation_state_is_known(const Vm *vm, Value kind, Value state) {
    CodeKey key;
    uint32_t index;
    return read_code_key(kind, &key) ? site_state_named(state) != STATE_NONE
                                     : native_in_state(vm, kind, state, &index) != NULL;
}

/* Each of these gives what is wrong with the frame, or NULL once it has pushed it. */
static const char *resume_code(Vm *vm, CodeKey key, const Value *fields, const Value *names) {
    size_t parameters = (size_t)fixnum_of(fields[FRAME_PARAMETER_COUNT]);
    Message *root = value_as(fields[FRAME_CODE], TAG_MESSAGE);
    const CFunction *control = value_as(fields[FRAME_ACTIVATED], TAG_CFUNCTION);
    Object *context = object_of(vm, fields[FRAME_CONTEXT]);
    if (!root || !context || (parameters > 0 && key.kind != CODE_METHOD)) return "has no code or no context";
    if (key.kind == CODE_CONTROL) key.control = control ? control->inlined : INLINE_NONE;
    if (parameters > 0) key.parameters = values_new(vm, parameters);
    for (size_t i = 0; i < parameters; i++) {
        Symbol *name = symbol_of(vm, vm_resolve(vm, names[i]));
        if (!name) return "has a parameter that is not a name";
        key.parameters->items[i] = cell_value(name);
    }
    key.sends_inlined = vm->evaluator->plain && !key.plain;
    Code *code = code_for(vm, root, key);
    if (!code) return "cannot be compiled";
    SiteState state = site_state_named(fields[FRAME_STATE]);
    if (state == STATE_NONE) return "names an unknown state";
    size_t result = code->local_count + (size_t)fixnum_of(fields[FRAME_OPERAND_COUNT]);
    const Message *node = value_as(fields[FRAME_NODE], TAG_MESSAGE);
    const Site *site = code_find_site(code, node, state, result);
    if (!site && !key.plain && !key.sends_inlined) {
        /* The frame may wait in an override that has been removed since. */
        key.sends_inlined = true;
        code = code_for(vm, root, key);
        site = code ? code_find_site(code, node, state, result) : NULL;
    }
    Frame *frame = site ? frame_push(vm, code, context) : NULL;
    if (!frame) return "does not fit its code";
    frame->pc = site->resume;
    frame->state = code->parameter_count;
    for (size_t i = 0; i < code->local_count; i++) frame->base[i] = VALUE_ABSENT;
    if (key.kind == CODE_METHOD && context->cell.tag == TAG_LOCALS)
        ((Locals *)context)->frame = (size_t)(frame - vm->evaluator->frames);
    return NULL;
}

static const char *resume_native(Vm *vm, const Value *fields) {
    uint32_t index;
    const Native *native = native_in_state(vm, fields[FRAME_KIND], fields[FRAME_STATE], &index);
    if (!native) return "names an unknown state";
    size_t operands = (size_t)fixnum_of(fields[FRAME_OPERAND_COUNT]);
    if (native != &arguments_native && operands != native->operands &&
        operands != native->operands - native->later_operands)
        return "has the wrong number of operands";
    if (!stack_reserve(vm, vm->evaluator->invocation.place + operands) ||
        vm_start(vm, native, NULL, 0) == VALUE_RAISED)
        return "is too deep";
    vm->frame->state = native == &arguments_native ? (uint32_t)operands : index;
    return NULL;
}

static Value resolve_or_nil(Vm *vm, Value held) {
    return held == VALUE_ABSENT ? VALUE_NIL : vm_resolve(vm, held);
}

static Object *object_or_null(Value value) {
    return value_is_object(value) ? value_cell(value) : NULL;
}

static const char *resume_frame(Vm *vm, const Value *stored) {
    Value fields[FRAME_FIELDS];
    for (size_t i = 0; i < FRAME_FIELDS; i++) fields[i] = resolve_or_nil(vm, stored[i]);
    Value *place = frame_result_place(vm->frame);
    place[0] = fields[FRAME_RECEIVER];
    place[1] = fields[FRAME_ACTIVATED];
    vm->evaluator->invocation =
        (Invocation){place, fields[FRAME_MESSAGE], 0, object_or_null(fields[FRAME_SENDER]),
                     object_or_null(fields[FRAME_HOLDER])};
    CodeKey key;
    const char *fault = read_code_key(fields[FRAME_KIND], &key)
                            ? resume_code(vm, key, fields, stored + FRAME_FIELDS)
                            : resume_native(vm, fields);
    if (fault) return fault;
    size_t count = (size_t)fixnum_of(fields[FRAME_OPERAND_COUNT]);
    const Value *held = stored + FRAME_FIELDS + fixnum_of(fields[FRAME_PARAMETER_COUNT]);
    Value *operands = vm->frame->base + (vm->frame->code ? vm->frame->code->local_count : 0);
    for (size_t i = 0; i < count; i++)
        operands[i] = vm->frame->code || vm->frame->native == &arguments_native ? resolve_or_nil(vm, held[i])
                                                                                : vm_resolve(vm, held[i]);
    return NULL;
}

/* Leaving an `atomic` this way keeps its changes, as `return` does. */
static bool return_to_scope(Vm *vm, uint32_t scope) {
    Transaction *transaction = vm->transaction;
    size_t kept = transaction->scopes.count;
    while (kept > 1 && transaction->scopes.items[kept - 1].start != scope) kept--;
    if (kept == 1 && scope != 0) return false;
    while (transaction->scopes.count > kept) scope_keep(vm);
    return true;
}

Value continuation_resume(Vm *vm, const Continuation *continuation, Value outcome) {
    if (!return_to_scope(vm, continuation->scope))
        return vm_raise(vm, "a continuation cannot go back into an atomic that has ended");
    if (vm->evaluator->guards_are_unsure) guards_settle(vm);
    vm->frame = vm->evaluator->frames;
    size_t size = continuation->frames ? continuation->frames->count : 0;
    for (size_t offset = 0, number = 1; offset < size && vm_spend(vm, FRAME_FIELDS); number++) {
        size_t next = continuation_next_frame(continuation, offset);
        const char *fault = next ? resume_frame(vm, continuation->frames->items + offset) : "is cut short";
        /* The frames that could have caught an exception are gone. */
        if (fault) return vm_fault(vm, ERR_EXCEPTION, "frame %zu of the continuation %s", number, fault);
        offset = next;
    }
    return deliver(vm, outcome);
}

Value vm_suspend(Vm *vm, Value result) {
    if (vm->transaction->scopes.count > 1) return vm_raise(vm, "a task cannot suspend inside atomic");
    vm->evaluator->pending = PENDING_SUSPEND;
    vm->evaluator->carried = result;
    return VALUE_PENDING;
}
