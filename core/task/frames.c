/* Captured frames as Io sees them: `callcc`, Continuation and EvalFrame. */
#include <stdlib.h>

#include "core/lib/collections/each.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/scheduler.h"
#include "core/types/sequence.h"

enum { CONTINUATION_INVOKED = CELL_OWN_1 };

/* The keys of a frame in `asMap`, by FrameField; the last two are Lists rather than their sizes. */
static const char *const field_keys[FRAME_FIELDS] = {"kind",   "code",      "message",    "state",
                                                     "target", "activated", "locals",     "caller",
                                                     "sender", "holder",    "parameters", "operands"};

static Value field_at(Vm *vm, const Continuation *continuation, size_t index) {
    Value held = continuation->frames->items[index];
    return held == VALUE_ABSENT ? VALUE_NIL : vm_resolve(vm, held);
}

static void set_named(Vm *vm, Object *object, const char *name, Value value) {
    object_set(vm, object, symbol_named(vm, name), value);
}

Value frames_view(Vm *vm, const Continuation *continuation) {
    Value parent = VALUE_NIL;
    int64_t depth = 0;
    for (size_t at = 0, next; (next = continuation_next_frame(continuation, at)) != 0 && vm_spend(vm, 32);
         at = next) {
        Object *frame = object_new(vm, BUILTIN(vm, EVAL_FRAME));
        Value node = field_at(vm, continuation, at + FRAME_NODE);
        Value context = field_at(vm, continuation, at + FRAME_CONTEXT);
        Value activated = field_at(vm, continuation, at + FRAME_ACTIVATED);
        Value receiver = field_at(vm, continuation, at + FRAME_RECEIVER);
        bool is_method = node != VALUE_NIL && value_tag(activated) == TAG_BLOCK;
        Value caller = field_at(vm, continuation, at + FRAME_MESSAGE);
        set_named(vm, frame, "message",
                  node != VALUE_NIL || value_tag(caller) != TAG_MESSAGE ? node : caller);
        set_named(vm, frame, "state", field_at(vm, continuation, at + FRAME_STATE));
        set_named(vm, frame, "target", receiver == VALUE_NIL && !is_method ? context : receiver);
        set_named(vm, frame, "locals", context);
        set_named(vm, frame, "blockLocals", is_method ? context : VALUE_NIL);
        set_named(vm, frame, "call", is_method ? value_or_nil(context_call(vm, context)) : VALUE_NIL);
        bool has_operands = continuation->frames->items[at + FRAME_OPERAND_COUNT] != value_fixnum(0);
        Value result = has_operands ? field_at(vm, continuation, next - 1) : VALUE_NIL;
        bool is_data = value_is_object(result) ? !(((Cell *)value_cell(result))->flags & CELL_ACTIVE)
                                               : !value_is_entity(result);
        set_named(vm, frame, "result", is_data ? result : VALUE_NIL);
        set_named(vm, frame, "depth", value_fixnum(++depth));
        set_named(vm, frame, "parent", parent);
        parent = cell_value(frame);
    }
    return parent;
}

static Value callcc(Vm *vm, Value self, const Value *args, size_t count) {
    Continuation *continuation = object_new_tagged(vm, TAG_CONTINUATION, BUILTIN(vm, CONTINUATION));
    if (!continuation_capture(vm, continuation)) return VALUE_RAISED;
    return vm_call(vm, args[0], self, (Value[]){cell_value(continuation)}, 1);
}

static Value invoke(Vm *vm, Value self, const Value *args, size_t count) {
    Continuation *continuation = value_cell(self);
    if (!continuation->frames) return vm_raise(vm, "this Continuation has no frames; get one from callcc");
    if (continuation->object.cell.flags & CONTINUATION_INVOKED)
        return vm_raise(vm, "this Continuation has been invoked already; invoke a copy of it each time");
    vm_write(vm, continuation);
    continuation->object.cell.flags |= CONTINUATION_INVOKED;
    return continuation_resume(vm, continuation, args[0]);
}

SHORT_PRIMITIVE(is_invoked, value_bool(((Cell *)value_cell(self))->flags &CONTINUATION_INVOKED))

static Value copy(Vm *vm, Value self, const Value *args, size_t count) {
    const Continuation *original = value_cell(self);
    Continuation *made = object_new_tagged(vm, TAG_CONTINUATION, BUILTIN(vm, CONTINUATION));
    continuation_copy_frames(vm, made, original);
    return cell_value(made);
}

SHORT_PRIMITIVE(top_frame, frames_view(vm, value_cell(self)))

/* A List cannot hold VALUE_ABSENT, so the indexes of absent operands are listed separately. */
static Map *frame_as_map(Vm *vm, const Continuation *continuation, size_t at) {
    Map *frame = map_new(vm);
    List *unset = list_new(vm);
    size_t extra = at + FRAME_FIELDS;
    for (FrameField field = 0; field < FRAME_FIELDS; field++) {
        Value value = field_at(vm, continuation, at + field);
        List *list = field >= FRAME_PARAMETER_COUNT ? list_new(vm) : NULL;
        for (int64_t i = 0; list && i < fixnum_of(value); i++, extra++) {
            if (continuation->frames->items[extra] == VALUE_ABSENT) list_append(vm, unset, value_fixnum(i));
            list_append(vm, list, field_at(vm, continuation, extra));
        }
        map_put_text(vm, frame, bytes_of(field_keys[field]), list ? cell_value(list) : value);
    }
    map_put_text(vm, frame, bytes_of("unsetOperands"), cell_value(unset));
    return frame;
}

static Value as_map(Vm *vm, Value self, const Value *args, size_t count) {
    const Continuation *continuation = value_cell(self);
    List *frames = list_new(vm);
    for (size_t at = 0, next; (next = continuation_next_frame(continuation, at)) != 0 && vm_spend(vm, 32);
         at = next)
        list_append(vm, frames, cell_value(frame_as_map(vm, continuation, at)));
    for (size_t low = 0, high = list_size(frames); low + 1 < high; low++, high--) {
        Value outer = list_at(vm, frames, low);
        list_put(vm, frames, low, list_at(vm, frames, high - 1));
        list_put(vm, frames, high - 1, outer);
    }
    Map *map = map_new(vm);
    map_put_text(vm, map, bytes_of("frames"), cell_value(frames));
    map_put_text(vm, map, bytes_of("frameCount"), value_fixnum((int64_t)list_size(frames)));
    map_put_text(vm, map, bytes_of("invoked"), is_invoked(vm, self, NULL, 0));
    map_put_text(vm, map, bytes_of("scope"), value_fixnum(continuation->scope));
    return cell_value(map);
}

static Value entry_or_nil(Vm *vm, Map *map, const char *key) {
    Value value = map_at_text(vm, map, bytes_of(key));
    return value == VALUE_ABSENT ? VALUE_NIL : value;
}

/* Gives what is wrong with the frame, or NULL. */
static const char *add_frame(Vm *vm, Map *frame, ValueStack *out) {
    if (!frame) return "is not a Map";
    size_t at = out->count;
    for (FrameField field = 0; field < FRAME_FIELDS; field++) {
        Value value = entry_or_nil(vm, frame, field_keys[field]);
        Symbol *name = field == FRAME_KIND || field == FRAME_STATE ? symbol_of(vm, value) : NULL;
        value_stack_push(out, name ? cell_value(name) : value);
    }
    if (!continuation_state_is_known(vm, out->items[at + FRAME_KIND], out->items[at + FRAME_STATE]))
        return "names an unknown state";
    size_t operands = 0;
    for (FrameField field = FRAME_PARAMETER_COUNT; field < FRAME_FIELDS; field++) {
        List *list = value_as(out->items[at + field], TAG_LIST);
        if (!list) return "lacks its List of parameters or of operands";
        out->items[at + field] = value_fixnum((int64_t)list_size(list));
        operands = out->count;
        for (size_t i = 0; i < list_size(list) && vm_spend(vm, 1); i++)
            value_stack_push(out, list_at(vm, list, i));
    }
    List *unset = value_as(entry_or_nil(vm, frame, "unsetOperands"), TAG_LIST);
    for (size_t i = 0; unset && i < list_size(unset) && vm_spend(vm, 1); i++) {
        Value index = list_at(vm, unset, i);
        if (!value_is_fixnum(index) || (uint64_t)fixnum_of(index) >= out->count - operands)
            return "names an operand that it lacks";
        out->items[operands + (size_t)fixnum_of(index)] = VALUE_ABSENT;
    }
    return heap_can_allocate(vm, out->count, sizeof(Value)) ? NULL : "is too large";
}

static Value from_map(Vm *vm, Value self, const Value *args, size_t count) {
    Map *map = value_cell(args[0]);
    List *frames = value_as(entry_or_nil(vm, map, "frames"), TAG_LIST);
    if (!frames) return vm_raise(vm, "'fromMap' needs a Map with a List of frames, as asMap gives");
    ValueStack out = {0};
    const char *fault = NULL;
    size_t index = list_size(frames);
    while (index > 0 && !fault) fault = add_frame(vm, value_as(list_at(vm, frames, --index), TAG_MAP), &out);
    Continuation *made = object_new_tagged(vm, TAG_CONTINUATION, BUILTIN(vm, CONTINUATION));
    made->frames = values_new(vm, fault ? 0 : out.count);
    if (made->frames->count > 0) memcpy(made->frames->items, out.items, out.count * sizeof(Value));
    free(out.items);
    Value scope = entry_or_nil(vm, map, "scope");
    made->scope = value_is_fixnum(scope) ? (uint32_t)fixnum_of(scope) : 0;
    if (entry_or_nil(vm, map, "invoked") == VALUE_TRUE) made->object.cell.flags |= CONTINUATION_INVOKED;
    return fault ? vm_raise(vm, "frame %zu of the Map %s", index, fault) : cell_value(made);
}

#define CAPTURED "k := callcc(block(k, k)); "
#define EACH_FRAME(item)                                                                                     \
    "method(found := list; frame := self topFrame; while(frame, found append(" item                          \
    "); frame = frame parent); found)"

static const Primitive object_rows[] = {
    ROW("callcc", callcc, "body: block",
        "Calls the block with a Continuation, whose `invoke` makes this `callcc` give a value.",
        "1 + callcc(block(k, k invoke(2); 10))", "3"),
};

static const Primitive continuation_rows[] = {
    ROW("invoke", invoke, "value?",
        "Drops the running frames and goes on from the `callcc`, with this value. It works once.",
        "callcc(block(k, k invoke(2); 10))", "2"),
    ROW("isInvoked", is_invoked, "", "Whether it has been used.", CAPTURED "k isInvoked", "false"),
    ROW("copy", copy, "",
        "A Continuation of the same frames that has not been used. The two share their variables.",
        "n := 0; " CAPTURED "n = n + 1; if(n < 3, k copy invoke(k)); n", "3"),
    ROW("topFrame", top_frame, "", "The innermost frame as an EvalFrame, or nil.",
        CAPTURED "k topFrame message name", "\"callcc\""),
    SOURCE_ROW("frameCount", "method(self topFrame ifNonNilEval(self topFrame depth) ifNilEval(0))", "",
               "How many frames it has.", "Continuation clone frameCount", "0"),
    SOURCE_ROW("frameStates", EACH_FRAME("frame state"), "", "The frames' states, the innermost first.",
               CAPTURED "k frameStates first", "\"send:activate\""),
    SOURCE_ROW("frameMessages", EACH_FRAME("frame message ?name"), "",
               "The names of the messages that the frames wait in, the innermost first.",
               CAPTURED "k frameMessages first", "\"callcc\""),
    ROW("asMap", as_map, "", "All of it as a Map, whose `frames` is a List of Maps, the innermost first.",
        CAPTURED "k asMap at(\"frames\") first at(\"state\")", "\"send:activate\""),
    ROW("fromMap", from_map, "map: map",
        "The Continuation that `asMap` described. Raises if a frame names an unknown state.",
        "callcc(block(k, Continuation fromMap(k asMap) invoke(2); 10))", "2"),
};

#define HERE "currentCoro currentFrame "
#define FIELD_ROW(slot, text, sample, result) SOURCE_ROW(slot, "nil", "", text, sample, result)

static const Primitive frame_rows[] = {
    FIELD_ROW("message", "The message that waits for a result, in an immutable copy of the code.",
              HERE "message name", "\"currentFrame\""),
    FIELD_ROW("target", "The receiver.", "Number f := method(" HERE "target); 3 f", "3"),
    FIELD_ROW("locals", "The context in which names are looked up.", HERE "locals", "Lobby"),
    FIELD_ROW("blockLocals", "The Locals, if it is the frame of a method or block.",
              "block(x, " HERE "blockLocals x) call(4)", "4"),
    FIELD_ROW("call", "The Call, if it is the frame of a method or block.",
              "f := method(" HERE "call message name); f", "\"f\""),
    FIELD_ROW("state", "What it waits for, by a name that every release keeps.", HERE "state",
              "\"send:activate\""),
    FIELD_ROW("parent", "The frame that waits for this one, or nil.", HERE "parent", "nil"),
    FIELD_ROW("result", "The last value that it has worked out and not yet used, or nil.",
              "list(7, " HERE "result) last", "7"),
    FIELD_ROW("depth", "Its place on the stack, from 1.", HERE "depth", "1"),
    SOURCE_ROW("description",
               "method(waiting := self message\n"
               "if(waiting, waiting label .. \":\" .. waiting lineNumber .. \" \" .. waiting name .. \" \", "
               "\"\") .. \"[\" .. self state .. \"]\")",
               "", "Its place in the source, its message and its state, as text.",
               HERE "description endsWithSeq(\"currentFrame [send:activate]\")", "true"),
};

const Library frames_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(CONTINUATION, "continuation", continuation_rows),
                                       PRIMITIVE_TABLE(EVAL_FRAME, NULL, frame_rows),
                                       {0}},
};
