/* The native frame that runs a loop's body for each item, and gathers the results. */
#include "core/lib/collections/each.h"

#include "core/eval/block.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/sequence.h"

enum { MODE, BODY, KEY_NAME, ITEM_NAME, CONTEXT, RESULT, KEY, ITEM, POSITION };
enum { STATE_START, STATE_BODY, STATE_FETCH, STATE_NAME };

/* For ITEM_NAME: the item is neither bound nor sent the body. */
#define ITEM_UNUSED VALUE_FALSE

Value each_variable(Vm *vm, size_t index) {
    const Message *argument = vm_argument(vm, index);
    const Message *next = argument ? message_next(vm, argument) : NULL;
    bool is_alone = !next || (message_is_end_of_line(next) && !message_next(vm, next));
    if (argument && argument->name && is_alone && message_argument_count(argument) == 0 &&
        message_cached(vm, argument) == VALUE_ABSENT)
        return cell_value(argument->name);
    return vm_raise(vm, "argument %zu must be the name of a variable, and nothing more", index + 1);
}

bool each_bind(Vm *vm, Object *context, Value name, Value value) {
    Symbol *symbol = value_as(name, TAG_TEXT);
    if (UNLIKELY(!symbol || !(symbol->cell.flags & CELL_SYMBOL))) symbol = symbol_of(vm, name);
    if (symbol) object_set(vm, context, symbol, value);
    return symbol != NULL;
}

static Value first_result(Vm *vm, EachMode mode, Value self) {
    List *list = value_as(self, TAG_LIST);
    switch (mode) {
    case EACH_MAP:
    case EACH_SELECT:
    case EACH_SELECT_IN_PLACE: return cell_value(list ? list_new_like(vm, list) : list_new(vm));
    case EACH_PAIRS: return cell_value(list_new(vm));
    case EACH_GROUP: return cell_value(map_new(vm));
    case EACH_SELECT_ENTRIES:
        return cell_value(value_tag(self) == TAG_MAP ? map_new_like(vm, value_cell(self)) : map_new(vm));
    case EACH_MAP_IN_PLACE: return self;
    default: return VALUE_NIL;
    }
}

bool each_body_is_inert(Vm *vm, const Message *body, bool is_test) {
    const Message *next = body ? message_next(vm, body) : NULL;
    if (!body || (next && (!message_is_end_of_line(next) || message_next(vm, next)))) return false;
    size_t count = message_argument_count(body);
    if (count == 0)
        return is_test && body->cached != VALUE_ABSENT && value_tag(message_cached(vm, body)) == TAG_TEXT;
    return (count > 1 || is_test) && (message_is(body, "block", count) || message_is(body, "method", count));
}

static bool mode_tests(EachMode mode) {
    return (mode >= EACH_SELECT && mode <= EACH_DETECT_ENTRY) || mode == EACH_SELECT_IN_PLACE;
}

Value each_start(Vm *vm, const Native *native, EachMode mode, const Value *position, size_t count) {
    size_t arguments = vm_argument_count(vm);
    if (arguments < 1 || arguments > 3) {
        Bytes name = message_name(vm_message(vm));
        return vm_raise(vm, "'%.*s' takes (body), (item, body) or (key, item, body), not %zu arguments",
                        (int)name.size, name.data, arguments);
    }
    Value operands[EACH_OPERANDS];
    for (size_t i = 0; i < EACH_OPERANDS; i++) operands[i] = VALUE_NIL;
    for (size_t i = 0; i < count; i++) operands[POSITION + i] = position[i];
    bool key_first = arguments == 3 || mode == EACH_SELECT_ENTRIES || mode == EACH_DETECT_ENTRY;
    for (size_t i = 0; i + 1 < arguments; i++) {
        Value name = each_variable(vm, i);
        if (name == VALUE_RAISED) return name;
        operands[i == 0 && key_first ? KEY_NAME : ITEM_NAME] = name;
    }
    if (mode == EACH_REPEAT) {
        if (arguments == 1) operands[ITEM_NAME] = ITEM_UNUSED;
        mode = EACH_FOREACH;
    }
    Message *body = vm_argument(vm, arguments - 1);
    if (!body) return VALUE_RAISED;
    if (arguments == 1 && operands[ITEM_NAME] != ITEM_UNUSED &&
        each_body_is_inert(vm, body, mode_tests(mode))) {
        Bytes name = message_name(vm_message(vm));
        return vm_raise(
            vm, "'%.*s' would not run this block or text; give it the code itself, as in %.*s(x, x > 1)",
            (int)name.size, name.data, (int)name.size, name.data);
    }
    operands[MODE] = value_fixnum(mode);
    operands[BODY] = cell_value(body);
    operands[CONTEXT] = cell_value(vm_sender(vm));
    if (mode != EACH_FOREACH && arguments > 1)
        operands[CONTEXT] = cell_value(locals_new(vm, operands[CONTEXT]));
    return vm_start(vm, native, operands, EACH_OPERANDS);
}

static Value add_to_group(Vm *vm, Frame *frame, Value name) {
    Value *operands = frame->base;
    Map *groups = value_as(operands[RESULT], TAG_MAP);
    if (!groups) return frame_damaged(vm, frame);
    if (!value_is_sequence(name) && frame->state == STATE_BODY) {
        frame->state = STATE_NAME;
        return vm_send(vm, name, SYMBOL(vm, asString), NULL, 0);
    }
    Value found = map_at(vm, groups, name);
    if (found == VALUE_RAISED) return found;
    List *group = value_as(found, TAG_LIST);
    if (!group && !map_put(vm, groups, name, cell_value(group = list_new(vm)))) return VALUE_RAISED;
    list_append(vm, group, operands[ITEM]);
    return VALUE_ABSENT;
}

/* Collects the body's result for the current item. Gives VALUE_ABSENT to go on, or else the step's result. */
static inline Value gather(Vm *vm, Frame *frame, EachMode mode, Value value) {
    Value *operands = frame->base;
    List *list = value_as(operands[RESULT], TAG_LIST);
    switch (mode) {
    case EACH_FOREACH: operands[RESULT] = value; return VALUE_ABSENT;
    case EACH_MAP:
    case EACH_PAIRS:
        if (!list) break;
        list_append(vm, list, value);
        if (mode == EACH_PAIRS) list_append(vm, list, operands[ITEM]);
        return VALUE_ABSENT;
    case EACH_SELECT:
    case EACH_SELECT_IN_PLACE:
        if (!list) break;
        if (value_is_true(value)) list_append(vm, list, operands[ITEM]);
        return VALUE_ABSENT;
    case EACH_DETECT: return value_is_true(value) ? operands[ITEM] : VALUE_ABSENT;
    case EACH_DETECT_ENTRY:
        return value_is_true(value) ? cell_value(list_from(vm, &operands[KEY], 2)) : VALUE_ABSENT;
    case EACH_SELECT_ENTRIES:
        if (value_tag(operands[RESULT]) != TAG_MAP) break;
        if (!value_is_true(value)) return VALUE_ABSENT;
        return map_put(vm, value_cell(operands[RESULT]), operands[KEY], operands[ITEM]) ? VALUE_ABSENT
                                                                                        : VALUE_RAISED;
    case EACH_MAP_IN_PLACE:
        if (!list || !value_is_fixnum(operands[KEY])) break;
        if ((size_t)fixnum_of(operands[KEY]) < list_size(list))
            list_put(vm, list, fixnum_of(operands[KEY]), value);
        return VALUE_ABSENT;
    case EACH_GROUP: return add_to_group(vm, frame, value);
    default: break;
    }
    return frame_damaged(vm, frame);
}

/* `judged` is how many items the body has seen. The later items are kept, so leaving the loop early loses
 * nothing. */
static Value keep_selected(Vm *vm, Frame *frame, size_t judged) {
    List *list = value_as(frame_self(frame), TAG_LIST), *kept = value_as(frame->base[RESULT], TAG_LIST);
    if (!list || !kept || list == kept) return frame_damaged(vm, frame);
    if (judged < list_size(list)) list_append_range(vm, kept, list, judged, list_size(list));
    list_take_items(vm, list, kept);
    return cell_value(list);
}

static Value finish(Vm *vm, Frame *frame, EachMode mode, bool early) {
    if (mode != EACH_SELECT_IN_PLACE) return frame->base[RESULT];
    Value last = frame->base[KEY];
    return keep_selected(vm, frame, value_is_fixnum(last) ? fixnum_of(last) + !early : 0);
}

/* VALUE_ABSENT to go on; else what the step returns. */
static Value handle_stop(Vm *vm, Frame *frame, EachMode mode) {
    Stop stop = vm->stop;
    Value value = vm->stop_value;
    if (stop == STOP_RETURN && mode == EACH_FOREACH) return VALUE_RAISED;
    vm->stop = STOP_NONE;
    if (stop == STOP_CONTINUE) {
        if (mode == EACH_FOREACH) frame->base[RESULT] = VALUE_NIL;
        return VALUE_ABSENT;
    }
    Value result = finish(vm, frame, mode, true);
    return result != VALUE_RAISED && (mode == EACH_FOREACH || stop == STOP_RETURN) ? value : result;
}

static inline Value run_body(Vm *vm, Frame *frame) {
    Value *operands = frame->base;
    Message *body = value_as(operands[BODY], TAG_MESSAGE);
    if (!body || !value_is_object(operands[CONTEXT])) return frame_damaged(vm, frame);
    Object *context = value_cell(operands[CONTEXT]);
    frame->state = STATE_BODY;
    if (operands[ITEM_NAME] == ITEM_UNUSED) return vm_eval(vm, body, context);
    if (operands[KEY_NAME] == VALUE_NIL && operands[ITEM_NAME] == VALUE_NIL)
        return vm_eval_on(vm, body, operands[ITEM], context);
    if ((operands[KEY_NAME] != VALUE_NIL && !each_bind(vm, context, operands[KEY_NAME], operands[KEY])) ||
        (operands[ITEM_NAME] != VALUE_NIL && !each_bind(vm, context, operands[ITEM_NAME], operands[ITEM])))
        return frame_damaged(vm, frame);
    return vm_eval(vm, body, context);
}

Value each_step(Vm *vm, Frame *frame, Value result, EachNext next) {
    Value *operands = frame->base;
    if (!value_is_fixnum(operands[MODE]) || (uint64_t)fixnum_of(operands[MODE]) >= EACH_MODES)
        return frame_damaged(vm, frame);
    EachMode mode = fixnum_of(operands[MODE]);
    EachCursor cursor = {
        .self = frame_self(frame),
        .position = operands + POSITION,
        .answer = VALUE_ABSENT,
        .key = VALUE_NIL,
        .item = operands[ITEM],
        .wants_key =
            operands[KEY_NAME] != VALUE_NIL || (mode >= EACH_SELECT_ENTRIES && mode <= EACH_SELECT_IN_PLACE),
    };
    Value outcome = VALUE_ABSENT;
    if (frame->state == STATE_START)
        operands[RESULT] = first_result(vm, mode, cursor.self);
    else if (UNLIKELY(result == VALUE_RAISED))
        outcome = handle_stop(vm, frame, mode);
    else if (frame->state == STATE_FETCH)
        cursor.answer = result;
    else
        outcome = gather(vm, frame, mode, result);
    if (outcome != VALUE_ABSENT) return outcome;

    frame->state = STATE_FETCH;
    Value item = next(vm, &cursor);
    if (item == VALUE_RAISED || item == VALUE_PENDING) return item;
    if (item == VALUE_ABSENT) return finish(vm, frame, mode, false);
    operands[KEY] = cursor.key;
    operands[ITEM] = item;
    return run_body(vm, frame);
}
