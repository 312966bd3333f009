/* List's slots that run code for each item, or search. */
#include "core/eval/block.h"
#include "core/lib/collections/each.h"
#include "core/lib/collections/sliced.h"
#include "core/lib/rows.h"
#include "core/lib/text/literals.h"
#include "core/syntax/lexer.h"
#include "core/syntax/parser.h"
#include "core/types/list.h"
#include "core/types/order.h"
#include "core/types/sequence.h"
#include "core/types/sequence_items.h"

Value list_items_moved(Vm *vm) {
    return vm_raise(vm,
                    "items were removed or inserted while a loop was going through them, so it would skip "
                    "or repeat some; loop over a clone, or use selectInPlace");
}

/* The position of a forward loop. FORWARD_SEEN is nil, or holds the List's size at the last step, with
 * vm->shift_count of that time in the bits above SIZE_BITS. */
enum { FORWARD_INDEX, FORWARD_END, FORWARD_SEEN };
enum { SIZE_BITS = 44 };

static inline Value seen_now(const Vm *vm, size_t size) {
    return value_fixnum((int64_t)(size | (size_t)vm->shift_count << SIZE_BITS));
}

static inline Value item_at(Vm *vm, Value items, size_t index) {
    List *list = value_as(items, TAG_LIST);
    return LIKELY(list != NULL) ? list_at(vm, list, index) : sequence_item_at(vm, items, index);
}

/* Whether the item that the loop gave last is at this index. */
static bool has_item_at(Vm *vm, const EachCursor *cursor, size_t index) {
    List *list = value_as(cursor->self, TAG_LIST);
    if (list) return value_identical(list_at(vm, list, index), cursor->item);
    size_t offset = sequence_offset(vm, cursor->self, index);
    Item item;
    return value_is_number(cursor->item) && items_next(vm, sequence_items(cursor->self), &offset, &item) &&
           item_compare(item, item_of(cursor->item)) == 0;
}

/* Whether a forward loop that is about to visit `index` has lost its place, now that some List has changed.
 */
static bool lost_place(Vm *vm, const EachCursor *cursor, size_t index, size_t size, bool is_foreach) {
    size_t seen;
    if (!operand_as_size(cursor->position[FORWARD_SEEN], &seen)) return false;
    size_t before = seen % ((size_t)1 << SIZE_BITS);
    if (index == 0 || index > before) return false;
    const List *list = value_as(cursor->self, TAG_LIST);
    /* The recorded shifts are not proof, since `atomic` may have undone them. So the item is checked too. */
    if (size == before)
        return list && list_follow_shifts(vm, list, index, (uint16_t)(seen >> SIZE_BITS)) != index &&
               !has_item_at(vm, cursor, index - 1);
    /* `foreach` misses nothing if it was at the last item, or if none is left. */
    if (size < before) return !is_foreach || (index < before && size > 0);
    return !has_item_at(vm, cursor, index - 1) && has_item_at(vm, cursor, index - 1 + size - before);
}

/* This also serves Sequences, since stored frames use one name for both loops. */
static Value next_item(Vm *vm, EachCursor *cursor) {
    List *list = value_as(cursor->self, TAG_LIST);
    size_t index, end = FIXNUM_MAX;
    if (!operand_as_size(cursor->position[FORWARD_INDEX], &index) ||
        !(list ? operand_as_size(cursor->position[FORWARD_END], &end) : value_is_sequence(cursor->self)))
        return each_damaged(vm);
    size_t size = list ? list_size(list) : sequence_length(cursor->self);
    Value seen = seen_now(vm, size);
    if (UNLIKELY(cursor->position[FORWARD_SEEN] != seen)) {
        if (lost_place(vm, cursor, index, size, end == FIXNUM_MAX)) return list_items_moved(vm);
        cursor->position[FORWARD_SEEN] = seen;
    }
    if (index >= end || index >= size) return VALUE_ABSENT;
    cursor->key = cursor->position[FORWARD_INDEX];
    cursor->position[FORWARD_INDEX] = value_fixnum(index + 1);
    return item_at(vm, cursor->self, index);
}

/* The position of a backward loop. BACKWARD_END is the index after the next item. BACKWARD_SEEN is as
 * FORWARD_SEEN, and BACKWARD_NEXT is that next item as the last step saw it. Both are nil at the start. */
enum { BACKWARD_END, BACKWARD_SEEN, BACKWARD_NEXT };

/* Whether a backward loop that is about to give `item` has lost its place, now that some List has changed. */
static bool lost_place_backward(Vm *vm, const EachCursor *cursor, size_t end, Value item) {
    const List *list = value_cell(cursor->self);
    size_t seen, size = list_size(list);
    if (!operand_as_size(cursor->position[BACKWARD_SEEN], &seen)) return false;
    /* If the List now ends before the expected item, its last item must not be the one just visited. */
    if (end > size) return value_identical(item, cursor->item);
    bool may_have_moved = size != seen % ((size_t)1 << SIZE_BITS) ||
                          list_follow_shifts(vm, list, end, (uint16_t)(seen >> SIZE_BITS)) != end;
    return may_have_moved && !value_identical(item, cursor->position[BACKWARD_NEXT]);
}

static Value previous_item(Vm *vm, EachCursor *cursor) {
    List *list = value_as(cursor->self, TAG_LIST);
    Value *position = cursor->position;
    size_t end;
    if (!list || !operand_as_size(position[BACKWARD_END], &end)) return each_damaged(vm);
    size_t size = list_size(list), index = (end < size ? end : size) - 1;
    if (end == 0 || size == 0) return VALUE_ABSENT;
    Value item = list_at(vm, list, index), seen = seen_now(vm, size);
    if (UNLIKELY(position[BACKWARD_SEEN] != seen) && lost_place_backward(vm, cursor, end, item))
        return list_items_moved(vm);
    cursor->key = position[BACKWARD_END] = value_fixnum(index);
    position[BACKWARD_SEEN] = seen;
    position[BACKWARD_NEXT] = index > 0 ? list_at(vm, list, index - 1) : VALUE_NIL;
    return item;
}

EACH_NATIVE(list_forward_native, "eachItem", next_item);
EACH_NATIVE(list_backward_native, "eachItemBackward", previous_item);

Value list_each(Vm *vm, const List *list, EachMode mode) {
    Value position[] = {value_fixnum(0),
                        value_fixnum(mode == EACH_FOREACH ? FIXNUM_MAX : (int64_t)list_size(list))};
    return each_start(vm, &list_forward_native, mode, position, COUNT_OF(position));
}

Value sequence_each(Vm *vm) {
    return each_start(vm, &list_forward_native, EACH_FOREACH, (Value[]){value_fixnum(0)}, 1);
}

SHORT_PRIMITIVE(list_foreach, list_each(vm, value_cell(self), EACH_FOREACH))
SHORT_PRIMITIVE(list_map, list_each(vm, value_cell(self), EACH_MAP))
SHORT_PRIMITIVE(list_select, list_each(vm, value_cell(self), EACH_SELECT))
SHORT_PRIMITIVE(list_detect, list_each(vm, value_cell(self), EACH_DETECT))
SHORT_PRIMITIVE(list_map_in_place, list_each(vm, value_cell(self), EACH_MAP_IN_PLACE))
SHORT_PRIMITIVE(list_select_in_place, list_each(vm, value_cell(self), EACH_SELECT_IN_PLACE))
SHORT_PRIMITIVE(list_group_by, list_each(vm, value_cell(self), EACH_GROUP))
SHORT_PRIMITIVE(list_reverse_foreach,
                each_start(vm, &list_backward_native, EACH_FOREACH, (Value[]){value_fixnum(FIXNUM_MAX)}, 1))

/* With no FOLD_BODY, FOLD_NAME is the operator; otherwise it names the total. */
enum {
    FOLD_TOTAL,
    FOLD_DONE,
    FOLD_END,
    FOLD_BACKWARD,
    FOLD_NAME,
    FOLD_ITEM_NAME,
    FOLD_BODY,
    FOLD_CONTEXT,
    FOLD_INITIAL,
    FOLD_SEEN, /* these two are as in a backward loop's position */
    FOLD_NEXT,
    FOLD_ITEM, /* the last that was combined */
    FOLD_OPERANDS
};
enum { FOLD_STATE_START, FOLD_STATE_COMBINE };

static Value fold_combine(Vm *vm, Frame *frame, Value item) {
    Value *operands = frame->base;
    Message *body = value_as(operands[FOLD_BODY], TAG_MESSAGE);
    if (!body) {
        Symbol *name = symbol_of(vm, operands[FOLD_NAME]);
        return name ? vm_send(vm, operands[FOLD_TOTAL], name, &item, 1) : frame_damaged(vm, frame);
    }
    Object *context = value_cell(operands[FOLD_CONTEXT]);
    if (!value_is_object(operands[FOLD_CONTEXT]) ||
        !each_bind(vm, context, operands[FOLD_NAME], operands[FOLD_TOTAL]) ||
        !each_bind(vm, context, operands[FOLD_ITEM_NAME], item))
        return frame_damaged(vm, frame);
    return vm_eval(vm, body, context);
}

/* Steps as the other loops do, and so notices the same changes to the List. */
static Value fold_next_item(Vm *vm, Frame *frame, size_t done, size_t end, bool backward) {
    Value *operands = frame->base;
    Value forward_position[] = {value_fixnum(done), value_fixnum(end), operands[FOLD_SEEN]};
    Value backward_position[] = {value_fixnum(end - done), operands[FOLD_SEEN], operands[FOLD_NEXT]};
    EachCursor cursor = {.self = frame_self(frame),
                         .position = backward ? backward_position : forward_position,
                         .item = operands[FOLD_ITEM]};
    Value item = backward ? previous_item(vm, &cursor) : next_item(vm, &cursor);
    if (item == VALUE_RAISED) return item;
    operands[FOLD_SEEN] = backward ? backward_position[BACKWARD_SEEN] : forward_position[FORWARD_SEEN];
    operands[FOLD_NEXT] = backward_position[BACKWARD_NEXT];
    operands[FOLD_DONE] = value_fixnum(done + 1);
    return operands[FOLD_ITEM] = item;
}

static Value fold_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    List *list = value_as(frame_self(frame), TAG_LIST);
    size_t done, end;
    if (!list || !operand_as_size(operands[FOLD_DONE], &done) || !operand_as_size(operands[FOLD_END], &end))
        return frame_damaged(vm, frame);
    bool backward = value_is_true(operands[FOLD_BACKWARD]);
    if (frame->state == FOLD_STATE_START) {
        frame->state = FOLD_STATE_COMBINE;
        Message *initial = value_as(operands[FOLD_INITIAL], TAG_MESSAGE);
        if (initial) return vm_eval(vm, initial, vm_sender(vm));
        if (list_size(list) == 0) return VALUE_NIL;
        result = list_at(vm, list, backward ? list_size(list) - 1 : 0);
        done = 1;
    }
    if (result == VALUE_RAISED) {
        Stop stop = vm->stop;
        vm->stop = STOP_NONE;
        if (stop != STOP_CONTINUE) return stop == STOP_RETURN ? vm->stop_value : operands[FOLD_TOTAL];
    } else {
        operands[FOLD_TOTAL] = result;
    }
    if (done >= end) return operands[FOLD_TOTAL];
    if (list_size(list) < (backward ? end - done : end)) return list_items_moved(vm);
    Value item = fold_next_item(vm, frame, done, end, backward);
    return item == VALUE_RAISED ? item : fold_combine(vm, frame, item);
}

static const Native fold_native = {.name = "reduce",
                                   .states = {"start", "combine"},
                                   .operands = FOLD_OPERANDS,
                                   .later_operands = FOLD_OPERANDS - FOLD_SEEN,
                                   .catches = STOP_BREAK | STOP_CONTINUE | STOP_RETURN,
                                   .step = fold_step};

static Value argument_or_nil(Vm *vm, bool given, size_t index) {
    Message *argument = given ? vm_argument(vm, index) : NULL;
    return argument ? cell_value(argument) : VALUE_NIL;
}

static Value start_fold(Vm *vm, Value self, bool backward) {
    size_t count = vm_argument_count(vm);
    if (count < 1 || count > 4)
        return vm_raise(vm, "'reduce' takes (operator) or (total, item, body), and then maybe a first total");
    bool has_body = count > 2;
    Value operands[FOLD_OPERANDS] = {
        [FOLD_TOTAL] = VALUE_NIL,
        [FOLD_DONE] = value_fixnum(0),
        [FOLD_END] = value_fixnum(list_size(value_cell(self))),
        [FOLD_BACKWARD] = value_bool(backward),
        [FOLD_NAME] = each_variable(vm, 0),
        [FOLD_ITEM_NAME] = has_body ? each_variable(vm, 1) : VALUE_NIL,
        [FOLD_BODY] = argument_or_nil(vm, has_body, 2),
        [FOLD_CONTEXT] = has_body ? cell_value(locals_new(vm, cell_value(vm_sender(vm)))) : VALUE_NIL,
        [FOLD_INITIAL] = argument_or_nil(vm, count % 2 == 0, count - 1),
    };
    if (operands[FOLD_NAME] == VALUE_RAISED || operands[FOLD_ITEM_NAME] == VALUE_RAISED) return VALUE_RAISED;
    return vm_start(vm, &fold_native, operands, FOLD_SEEN);
}

SHORT_PRIMITIVE(list_reduce, start_fold(vm, self, false))
SHORT_PRIMITIVE(list_reverse_reduce, start_fold(vm, self, true))

/* Suspended frames store these numbers. */
typedef enum { SEARCH_INDEX, SEARCH_CONTAINS, SEARCH_IDENTICAL, SEARCH_APPEND, SEARCH_REMOVE } Search;
/* SEARCH_OTHERS is nil, or a List of the values to search for next. */
enum { SEARCH_KIND, SEARCH_VALUE, SEARCH_OTHERS, SEARCH_FROM, SEARCH_OPERANDS };

static inline bool matches(Vm *vm, Value held, Value wanted, bool identical) {
    if (held == wanted) return true;
    if (held & wanted & 1) return false;
    Value item = vm_resolve(vm, held);
    return identical ? value_identical(item, wanted) : value_equal(vm, item, wanted);
}

/* Gives `end` if it is not there. */
static size_t find_between(Vm *vm, List *list, Value wanted, bool identical, size_t index, size_t end) {
    while (index < end) {
        size_t count;
        const Value *run = list_run(vm, list, index, &count);
        for (size_t i = 0; i < count && index < end; i++, index++) {
            if (matches(vm, run[i], wanted, identical)) return index;
            if (!vm_spend(vm, 1)) return end;
        }
    }
    return end;
}

/* In a long array, removing one by one would move the items behind again and again. */
static void remove_from_array(Vm *vm, List *list, Value unwanted, size_t index) {
    List *kept = list_new(vm);
    list_append_range(vm, kept, list, 0, index);
    for (size_t size = list_size(list); index < size && !vm_faulted(vm);) {
        size_t next = find_between(vm, list, unwanted, false, index + 1, size);
        list_append_range(vm, kept, list, index + 1, next);
        index = next;
    }
    list_take_items(vm, list, kept);
}

static Value search_slice(Vm *vm, Value self, Value *operands) {
    List *list = value_as(self, TAG_LIST), *others = value_as(operands[SEARCH_OTHERS], TAG_LIST);
    size_t kind, index;
    if (!list || !operand_as_size(operands[SEARCH_KIND], &kind) ||
        !operand_as_size(operands[SEARCH_FROM], &index))
        return each_damaged(vm);
    for (size_t left = SLICE_ITEMS; left > 0 && !vm_faulted(vm);) {
        size_t size = list_size(list), end = index + left < size ? index + left : size;
        size_t found = find_between(vm, list, operands[SEARCH_VALUE], kind == SEARCH_IDENTICAL, index, end);
        left -= found > index ? found - index : 1;
        index = found;
        if (found == end && end < size) break;
        if (kind == SEARCH_INDEX) return found < end ? value_fixnum(found) : VALUE_NIL;
        if (kind <= SEARCH_IDENTICAL) return value_bool(found < end);
        if (kind == SEARCH_REMOVE && found < end) {
            if (list->root.height || size - found <= SLICE_ITEMS) {
                list_remove_at(vm, list, found);
                continue;
            }
            remove_from_array(vm, list, operands[SEARCH_VALUE], found);
        }
        if (kind == SEARCH_APPEND && found == end) list_append(vm, list, operands[SEARCH_VALUE]);
        if (!others || list_size(others) == 0) return self;
        operands[SEARCH_VALUE] = list_at(vm, others, 0);
        list_remove_at(vm, others, 0);
        index = 0;
    }
    operands[SEARCH_FROM] = value_fixnum(index);
    return unless_faulted(vm, VALUE_ABSENT);
}

SLICED_NATIVE(search_native, "searchList", SEARCH_OPERANDS, search_slice);

static Value search(Vm *vm, Value self, Search kind, const Value *values, size_t count) {
    if (count == 0) return self;
    Value others = count > 1 ? cell_value(list_from(vm, values + 1, count - 1)) : VALUE_NIL;
    Value operands[SEARCH_OPERANDS] = {value_fixnum(kind), values[0], others, value_fixnum(0)};
    return sliced_start(vm, &search_native, search_slice, self, operands);
}

SHORT_PRIMITIVE(list_index_of, search(vm, self, SEARCH_INDEX, args, 1))
SHORT_PRIMITIVE(list_contains, search(vm, self, SEARCH_CONTAINS, args, 1))
SHORT_PRIMITIVE(list_contains_identical, search(vm, self, SEARCH_IDENTICAL, args, 1))
SHORT_PRIMITIVE(list_append_if_absent, search(vm, self, SEARCH_APPEND, args, count))
SHORT_PRIMITIVE(list_remove_equal, search(vm, self, SEARCH_REMOVE, args, count))

/* The key is run as code. A single name is harmless, as with `perform`. Any other text must be a literal, so
 * that data cannot inject code. */
static Value list_map_from_key(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes source = sequence_as_utf8(vm, args[0]);
    if (!lexer_reads_as_name(vm, source) && !sender_has_literal(vm, source))
        return vm_raise(vm, "'mapFromKey' takes a name, or code that is a literal of the method or file that "
                            "sends it; groupBy(doString(text)) runs any text");
    Value key = parse_or_raise(vm, source, symbol_intern(vm, bytes_of("mapFromKey")));
    if (key == VALUE_RAISED) return key;
    Message *body = message_new(vm, symbol_intern(vm, bytes_of("doMessage"))),
            *group = message_new(vm, symbol_intern(vm, bytes_of("groupBy")));
    message_append_argument(vm, body, message_new_literal(vm, key));
    message_append_argument(vm, group, body);
    return vm_perform(vm, group, self, vm_sender(vm));
}

#define INSERT_NEAR(offset)                                                                                  \
    "method(item, neighbour,\n"                                                                              \
    "    index := self indexOf(getSlot(\"neighbour\"))\n"                                                    \
    "    self atInsert(if(index, index" offset ", self size), getSlot(\"item\")))"

#define FOLD_PARAMS "~total?, item?, body?, initial?"

static const Primitive rows[] = {
    ROW("foreach", list_foreach, EACH_PARAMS,
        "Runs the body for each item, and gives its last value. The variables are the caller's.",
        "list(4, 5) foreach(i, v, i * v)", "5"),
    ROW("reverseForeach", list_reverse_foreach, EACH_PARAMS, "As foreach, from the last item to the first.",
        "list(4, 5) reverseForeach(v, v)", "4"),
    ROW("map", list_map, EACH_PARAMS, "A new List of the body's value for each item.", "list(4, 5) map(* 2)",
        "list(8, 10)"),
    ROW("select", list_select, EACH_PARAMS, "A new List of the items for which the body is true.",
        "list(4, 5, 6) select(v, v > 4)", "list(5, 6)"),
    ROW("detect", list_detect, EACH_PARAMS, "The first item for which the body is true, or nil.",
        "list(4, 5, 6) detect(> 4)", "5"),
    ROW("groupBy", list_group_by, EACH_PARAMS,
        "A Map from each value of the body, as text, to a List of the items that gave it.",
        "list(1, 2, 3) groupBy(v, v % 2) at(\"1\")", "list(1, 3)"),
    MUTATING_ROW("mapInPlace", list_map_in_place, EACH_PARAMS, "Replaces each item with the body's value.",
                 "list(4, 5) mapInPlace(v, v + 1)", "list(5, 6)"),
    MUTATING_ROW("selectInPlace", list_select_in_place, EACH_PARAMS,
                 "Keeps the items for which the body is true.", "list(4, 5) selectInPlace(> 4)", "list(5)"),
    ROW("reduce", list_reduce, FOLD_PARAMS,
        "Combines the items from the left, with an operator or with (total, item, body). A further argument "
        "is the total to start from.",
        "list(2, 3, 4) reduce(a, b, a * b, 10)", "240"),
    ROW("reverseReduce", list_reverse_reduce, FOLD_PARAMS, "As reduce, from the right.",
        "list(1, 2, 9) reverseReduce(-)", "6"),
    ROW("indexOf", list_index_of, "value", "The index of the first equal item, or nil.",
        "list(4, 5, 5) indexOf(5)", "1"),
    ROW("contains", list_contains, "value", "Whether an item equals the value.",
        "list(list(4)) contains(list(4))", "true"),
    ROW("containsIdenticalTo", list_contains_identical, "value", "Whether an item is that very object.",
        "list(list(4)) containsIdenticalTo(list(4))", "false"),
    MUTATING_ROW("appendIfAbsent", list_append_if_absent, "items...",
                 "Appends each item that it does not yet contain.", "list(4) appendIfAbsent(4, 5)",
                 "list(4, 5)"),
    MUTATING_ROW("remove", list_remove_equal, "value, more...",
                 "Removes every item that equals one of the values.", "list(4, 5, 4) remove(4)", "list(5)"),
    /* It ends in a mutator, not in `self`, so that its result is an echo (core/eval/untrusted.h). */
    MUTATING_SOURCE_ROW("removeSeq",
                        "method(values, values clone foreach(value, self remove(getSlot(\"value\")))\n"
                        "    self appendSeq)",
                        "values", "Removes every item that equals one in a collection.",
                        "list(4, 5, 6) removeSeq(list(4, 6))", "list(5)"),
    MUTATING_SOURCE_ROW("insertAfter", INSERT_NEAR(" + 1"), "item, neighbour",
                        "Inserts an item after the first that equals the neighbour, or else at the end.",
                        "list(4, 5) insertAfter(9, 4)", "list(4, 9, 5)"),
    MUTATING_SOURCE_ROW("insertBefore", INSERT_NEAR(""), "item, neighbour",
                        "Inserts an item before the first that equals the neighbour, or else at the end.",
                        "list(4, 5) insertBefore(9, 4)", "list(9, 4, 5)"),
    SOURCE_ROW("asMap",
               "method(\n"
               "    result := Map clone\n"
               "    self foreach(pair,\n"
               "        if(pair size != 2, Exception raise(\"'asMap' needs items of a key and a value, not "
               "of \" .. pair size))\n"
               "        result atPut(pair at(0), pair at(1)))\n"
               "    result)",
               "", "A Map made from items that are each a List of a key and a value.",
               "list(list(\"a\", 4)) asMap at(\"a\")", "4"),
    ROW("mapFromKey", list_map_from_key, "source: text",
        "As groupBy, by a name or an expression given as text. An expression must be a literal, as for "
        "interpolate.",
        "list(\"ab\", \"AB\") mapFromKey(\"asUppercase\") at(\"AB\") size", "2"),
    SOURCE_ROW("asMessage",
               "method(Message clone setArguments(self map(item, Message clone "
               "setCachedResult(getSlot(\"item\")))))",
               "", "A Message with no name whose arguments are the items, as cached results.",
               "list(4, 5) asMessage argAt(1) cachedResult", "5"),
};

const Library list_loops_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(LIST, "list", rows), {0}},
    .natives = (const Native *const[]){&list_forward_native, &list_backward_native, &fold_native,
                                       &search_native, NULL},
};
