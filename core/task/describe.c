/* Tasks as tools show them. */
#include "core/eval/block.h"
#include "core/eval/block_source.h"
#include "core/lib/reflection.h"
#include "core/syntax/printer.h"
#include "core/task/scheduler.h"
#include "core/task/survey.h"
#include "core/types/date.h"
#include "core/types/sequence.h"

enum { MOST_SHOWN_FRAMES = 100 };

static void put(Vm *vm, Map *map, const char *key, Value value) {
    map_put_text(vm, map, bytes_of(key), value);
}

typedef struct {
    Value fields[FRAME_FIELDS];
} StoredFrame;

/* Reads the frame at `*at` and moves on to the next. False at the end. */
static bool next_frame(Vm *vm, Object *task, size_t *at, StoredFrame *frame) {
    const Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    size_t next = frames ? continuation_next_frame(frames, *at) : 0;
    for (size_t i = 0; next && i < FRAME_FIELDS; i++)
        frame->fields[i] = vm_resolve(vm, frames->frames->items[*at + i]);
    *at = next;
    return next && vm_spend(vm, FRAME_FIELDS);
}

/* NULL unless it is the frame of a method or block. */
static Symbol *method_of(Vm *vm, const StoredFrame *frame) {
    if (value_tag(frame->fields[FRAME_ACTIVATED]) != TAG_BLOCK || frame->fields[FRAME_CODE] == VALUE_NIL)
        return NULL;
    const Message *message = value_as(frame->fields[FRAME_MESSAGE], TAG_MESSAGE);
    return message ? message->name : symbol_of(vm, frame->fields[FRAME_MESSAGE]);
}

static Map *locals_of(Vm *vm, Value context) {
    Map *locals = map_new(vm);
    const Object *object = value_as(context, TAG_LOCALS);
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object && object_next_slot(vm, object, &cursor, &name, &held);)
        map_put_text(vm, locals, text_bytes(name), vm_resolve(vm, held));
    return locals;
}

static void put_source(Vm *vm, Map *entry, Bytes line) {
    if (line.size) put(vm, entry, "source", text_new(vm, line));
}

/* A method's whole text stands in its outermost frame only. */
static void put_code(Vm *vm, Map *entry, SourceText written) {
    if (written.text.size == 0) return;
    put(vm, entry, "code", text_new(vm, written.text));
    put(vm, entry, "codeLine", value_fixnum(written.line));
}

static List *stack_of(Vm *vm, Object *task) {
    List *stack = list_new(vm);
    StoredFrame frame;
    Value method = text_new(vm, bytes_of(""));
    Value block = VALUE_NIL, block_context = VALUE_NIL;
    for (size_t at = 0; next_frame(vm, task, &at, &frame);) {
        const Message *node = value_as(frame.fields[FRAME_NODE], TAG_MESSAGE);
        if (!node) continue;
        if (method_of(vm, &frame)) method = cell_value(method_of(vm, &frame));
        if (method_of(vm, &frame)) {
            block = frame.fields[FRAME_ACTIVATED];
            block_context = frame.fields[FRAME_CONTEXT];
        }
        Map *entry = map_new(vm);
        if (frame.fields[FRAME_CONTEXT] == block_context)
            put_source(vm, entry, source_text_line(block_source(vm, block), message_label(node), node->line));
        if (method_of(vm, &frame)) put_code(vm, entry, block_source(vm, block));
        put(vm, entry, "label", text_new(vm, message_label(node)));
        put(vm, entry, "line", value_fixnum(node->line));
        put(vm, entry, "method", method);
        put(vm, entry, "message", text_new(vm, message_name(node)));
        put(vm, entry, "state", frame.fields[FRAME_STATE]);
        put(vm, entry, "locals", cell_value(locals_of(vm, frame.fields[FRAME_CONTEXT])));
        list_insert(vm, stack, 0, cell_value(entry));
        if (list_size(stack) > MOST_SHOWN_FRAMES) list_remove_at(vm, stack, MOST_SHOWN_FRAMES);
    }
    return stack;
}

static List *error_stack(Vm *vm, const Failure *failure) {
    List *stack = list_new(vm);
    for (size_t i = 0; i < failure->depth; i++) {
        Map *entry = map_new(vm);
        put(vm, entry, "label", text_new(vm, failure->stack[i].label));
        put(vm, entry, "line", value_fixnum(failure->stack[i].line));
        put(vm, entry, "method", text_new(vm, failure->stack[i].method));
        put_source(vm, entry, failure->stack[i].source);
        list_append(vm, stack, cell_value(entry));
    }
    return stack;
}

Value task_progress(Vm *vm, Object *task) {
    if (task_get(vm, task, SLOT_rowsTotal) == VALUE_NIL) return VALUE_NIL;
    Map *progress = map_new(vm);
    put(vm, progress, "done", task_get(vm, task, SLOT_rowsDone));
    put(vm, progress, "total", task_get(vm, task, SLOT_rowsTotal));
    return cell_value(progress);
}

Value task_timer_date(Vm *vm, int64_t timer_ns) {
    int64_t wall_ns = timer_ns + vm->timer_clock.wall_lead_ns;
    return cell_value(date_new(vm, wall_ns / NS_PER_SECOND, (uint64_t)wall_ns % NS_PER_SECOND));
}

Map *task_describe(Vm *vm, Object *task, bool whole) {
    TaskState state = task_state(vm, task);
    Value due = state == TASK_WAITING ? task_get(vm, task, SLOT_dueAt) : VALUE_NIL;
    Failure failure = {.message = bytes_of("")};
    if (state == TASK_FAILED) task_failure(vm, task, &failure);
    Map *row = map_new(vm);
    put(vm, row, "ref", cell_value(task));
    put(vm, row, "state", text_new(vm, bytes_of(task_state_names[state])));
    put(vm, row, "method", task_get(vm, task, SLOT_methodName));
    put(vm, row, "waitsFor", task_get(vm, task, SLOT_waitsFor));
    put(vm, row, "due", value_is_fixnum(due) ? task_timer_date(vm, fixnum_of(due)) : VALUE_NIL);
    put(vm, row, "error", state == TASK_FAILED ? text_new(vm, failure.message) : VALUE_NIL);
    put(vm, row, "progress", task_progress(vm, task));
    if (!whole) return row;
    TaskCall call = task_call(vm, task);
    put(vm, row, "receiver", call.receiver);
    put(vm, row, "arguments", cell_value(call.arguments ? call.arguments : list_new(vm)));
    put(vm, row, "result", task_get(vm, task, SLOT_result));
    put(vm, row, "stack", cell_value(stack_of(vm, task)));
    failure_find_sources(vm, &failure);
    put(vm, row, "errorStack", cell_value(error_stack(vm, &failure)));
    return row;
}

static bool same_code(Vm *vm, const Block *left, const Block *right) {
    TextBuilder texts[] = {{.vm = vm}, {.vm = vm}};
    return print_block(&texts[0], left, PRINT_READABLE) && print_block(&texts[1], right, PRINT_READABLE) &&
           bytes_compare(builder_bytes(&texts[0]), builder_bytes(&texts[1])) == 0;
}

/* A method that is not stored yet was made by the open transaction. */
static bool was_replaced(Vm *vm, const StoredFrame *frame, Symbol *name) {
    const Block *running = value_cell(frame->fields[FRAME_ACTIVATED]);
    if (running->scope != VALUE_NIL || name == SYMBOL(vm, call)) return false;
    const Block *now =
        value_as(object_lookup(vm, frame->fields[FRAME_RECEIVER], name, LOOKUP_ALL, NULL), TAG_BLOCK);
    if (!now) return bytes_compare(text_bytes(name), bytes_of("eval")) != 0;
    return !(now->object.cell.flags & (CELL_STORED | CELL_BUILTIN)) && !same_code(vm, now, running);
}

Symbol *task_replaced_method(Vm *vm, Object *task) {
    StoredFrame frame;
    for (size_t at = 0; next_frame(vm, task, &at, &frame);) {
        Symbol *name = method_of(vm, &frame);
        if (name && was_replaced(vm, &frame, name)) return name;
    }
    return NULL;
}
