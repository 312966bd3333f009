/* Messages as trees that Io code can read, edit and run. */
#include <stdlib.h>

#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/syntax/hooks.h"
#include "core/syntax/printer.h"
#include "core/syntax/walk.h"

static Message *editing(Vm *vm, Value self) {
    Message *message = value_cell(self);
    vm_write(vm, message);
    code_message_edited(vm, message);
    return message;
}

static Value get_name(Vm *vm, Value self, const Value *args, size_t count) {
    return cell_value(symbol_intern(vm, message_name(value_cell(self))));
}

static Value set_name(Vm *vm, Value self, const Value *args, size_t count) {
    editing(vm, self)->name = value_cell(args[0]);
    return self;
}

static Value get_label(Vm *vm, Value self, const Value *args, size_t count) {
    return cell_value(symbol_intern(vm, message_label(value_cell(self))));
}

static Value set_label(Vm *vm, Value self, const Value *args, size_t count) {
    MessageWalk walk = {.vm = vm, .upcoming = value_cell(self)};
    ValueStack tree = {0};
    while (walk_next(&walk))
        if (walk.event == WALK_MESSAGE && !(walk.message->object.cell.flags & CELL_FROZEN))
            value_stack_push(&tree, cell_value(walk.message));
    bool walked = walk_end(&walk);
    for (size_t i = 0; walked && i < tree.count; i++) editing(vm, tree.items[i])->label = value_cell(args[0]);
    free(tree.items);
    return walked ? self : VALUE_RAISED;
}

static Value get_line(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum(((Message *)value_cell(self))->line);
}

static Value get_column(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum(((Message *)value_cell(self))->column);
}

static bool is_position(Vm *vm, Value number) {
    bool fits = fixnum_of(number) >= 0 && fixnum_of(number) <= UINT32_MAX;
    if (!fits) vm_raise(vm, "a line or column must be from 0 to %u", UINT32_MAX);
    return fits;
}

static Value set_line(Vm *vm, Value self, const Value *args, size_t count) {
    if (!is_position(vm, args[0])) return VALUE_RAISED;
    editing(vm, self)->line = (uint32_t)fixnum_of(args[0]);
    return self;
}

static Value set_column(Vm *vm, Value self, const Value *args, size_t count) {
    if (!is_position(vm, args[0])) return VALUE_RAISED;
    editing(vm, self)->column = (uint32_t)fixnum_of(args[0]);
    return self;
}

static Value get_next(Vm *vm, Value self, const Value *args, size_t count) {
    return value_or_nil(message_next(vm, value_cell(self)));
}

static Value get_previous(Vm *vm, Value self, const Value *args, size_t count) {
    const Message *message = value_cell(self);
    return message->previous ? vm_resolve(vm, message->previous) : VALUE_NIL;
}

static Value set_next(Vm *vm, Value self, const Value *args, size_t count) {
    Message *next = value_as(args[0], TAG_MESSAGE);
    editing(vm, self)->next = args[0];
    if (next && !(next->object.cell.flags & (CELL_FROZEN | CELL_BUILTIN))) {
        vm_write(vm, next);
        next->previous = self;
    }
    return self;
}

static Value is_end_of_line(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(message_is_end_of_line(value_cell(self)));
}

typedef enum { UNTIL_END, UNTIL_END_OF_LINE, UNTIL_CODE } Until;

/* The last message of the chain, or the last before the one at which `until` says to stop. NULL for a cycle,
 * which a second cursor at half the speed detects. */
static Message *follow(Vm *vm, Message *message, Until until) {
    const Message *slow = message;
    for (size_t steps = 0; vm_spend(vm, 1); steps++) {
        Message *next = message_next(vm, message);
        if (!next || (until != UNTIL_END && message_is_end_of_line(next) == (until == UNTIL_END_OF_LINE)))
            return message;
        if (next == slow) {
            vm_raise(vm, "this message contains itself");
            break;
        }
        message = next;
        if (steps % 2) slow = message_next(vm, slow);
    }
    return NULL;
}

static Value get_last(Vm *vm, Value self, const Value *args, size_t count) {
    Message *last = follow(vm, value_cell(self), UNTIL_END);
    return last ? cell_value(last) : VALUE_RAISED;
}

static Value last_of_line(Vm *vm, Value self, const Value *args, size_t count) {
    Message *last = follow(vm, value_cell(self), UNTIL_END_OF_LINE);
    return last ? cell_value(last) : VALUE_RAISED;
}

static Value next_code(Vm *vm, Value self, const Value *args, size_t count) {
    Message *last = follow(vm, value_cell(self), UNTIL_CODE);
    return last ? value_or_nil(message_next(vm, last)) : VALUE_RAISED;
}

static Value argument_count(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum((int64_t)message_argument_count(value_cell(self)));
}

static Value argument_at(Vm *vm, Value self, const Value *args, size_t count) {
    return value_or_nil(message_argument(vm, value_cell(self), (size_t)fixnum_of(args[0])));
}

static Value get_arguments(Vm *vm, Value self, const Value *args, size_t count) {
    List *list = list_new(vm);
    for (size_t i = 0; i < message_argument_count(value_cell(self)) && vm_spend(vm, 1); i++)
        list_append(vm, list, value_or_nil(message_argument(vm, value_cell(self), i)));
    return cell_value(list);
}

static Value set_arguments(Vm *vm, Value self, const Value *args, size_t count) {
    Values *arguments = list_as_values(vm, value_cell(args[0]));
    if (!arguments) return VALUE_RAISED;
    for (size_t i = 0; i < arguments->count; i++)
        if (value_tag(arguments->items[i]) != TAG_MESSAGE)
            return vm_raise(vm, "setArguments takes a List of Messages, but item %zu is a %s", i,
                            value_type_name(vm, arguments->items[i]));
    editing(vm, self)->arguments = arguments->count ? arguments : NULL;
    return self;
}

static Value append_argument(Vm *vm, Value self, const Value *args, size_t count) {
    message_append_argument(vm, editing(vm, self), value_cell(args[0]));
    return self;
}

static Value append_literal(Vm *vm, Value self, const Value *args, size_t count) {
    message_append_argument(vm, editing(vm, self), message_new_literal(vm, args[0]));
    return self;
}

static Value make_union(Vm *vm, Value self, const Value *args, size_t count) {
    const Message *others = vm_argument(vm, 0);
    if (!others) return vm_raise(vm, "union needs a message whose arguments it takes");
    Message *joined = message_new(vm, NULL);
    joined->arguments = values_new(vm, message_argument_count(others) + 1);
    joined->arguments->items[0] = self;
    for (size_t i = 1; i < joined->arguments->count; i++)
        joined->arguments->items[i] = others->arguments->items[i - 1];
    return cell_value(joined);
}

static Value get_cached(Vm *vm, Value self, const Value *args, size_t count) {
    Value cached = message_cached(vm, value_cell(self));
    return cached == VALUE_ABSENT ? VALUE_NIL : cached;
}

static Value has_cached(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(message_cached(vm, value_cell(self)) != VALUE_ABSENT);
}

static Value set_cached(Vm *vm, Value self, const Value *args, size_t count) {
    editing(vm, self)->cached = args[0];
    return self;
}

static Value remove_cached(Vm *vm, Value self, const Value *args, size_t count) {
    editing(vm, self)->cached = VALUE_ABSENT;
    return self;
}

static Value clone_tree(Vm *vm, Value self, const Value *args, size_t count) {
    Message *copy = message_copy_tree(vm, value_cell(self), 0);
    return copy ? cell_value(copy) : VALUE_RAISED;
}

static Value get_code(Vm *vm, Value self, const Value *args, size_t count) {
    TextBuilder builder = {.vm = vm};
    return print_tree(&builder, value_cell(self), PRINT_CODE) ? builder_text(&builder) : VALUE_RAISED;
}

static Value do_in_context(Vm *vm, Value self, const Value *args, size_t count) {
    if (count < 2) return vm_eval(vm, value_cell(self), context_for(vm, args[0]));
    return vm_eval_on(vm, value_cell(self), args[0], context_for(vm, args[1]));
}

enum { EVALUATED, EVALUATED_IN, EVALUATED_VALUES, EVALUATED_AS_MESSAGE, EVALUATED_OPERANDS };

static Value with_literal_arguments(Vm *vm, const Message *message, List *values) {
    Message *copy = message_copy_alone(vm, message);
    copy->arguments = list_size(values) ? list_as_values(vm, values) : NULL;
    for (size_t i = 0; i < message_argument_count(copy); i++)
        copy->arguments->items[i] = cell_value(message_new_literal(vm, copy->arguments->items[i]));
    return cell_value(copy);
}

static Value arguments_step(Vm *vm, Frame *frame, Value result) {
    Message *message = frame_operand(vm, frame, EVALUATED, TAG_MESSAGE);
    List *values = frame_operand(vm, frame, EVALUATED_VALUES, TAG_LIST);
    if (!message || !values) return VALUE_RAISED;
    if (frame->state) list_append(vm, values, result);
    frame->state = 1;
    Message *argument = message_argument(vm, message, list_size(values));
    if (argument) return vm_eval(vm, argument, context_for(vm, frame->base[EVALUATED_IN]));
    return frame->base[EVALUATED_AS_MESSAGE] == VALUE_TRUE ? with_literal_arguments(vm, message, values)
                                                           : cell_value(values);
}

static const Native arguments_native = {.name = "evalArguments",
                                        .states = {"start", "argument"},
                                        .operands = EVALUATED_OPERANDS,
                                        .step = arguments_step};

static Value start_arguments(Vm *vm, Value message, Object *context, bool as_message) {
    Value operands[] = {message, cell_value(context), cell_value(list_new(vm)), value_bool(as_message)};
    return vm_start(vm, &arguments_native, operands, EVALUATED_OPERANDS);
}

Value eval_arguments(Vm *vm, Message *message, Object *context) {
    return start_arguments(vm, cell_value(message), context, false);
}

static Value arguments_evaluated_in(Vm *vm, Value self, const Value *args, size_t count) {
    return eval_arguments(vm, value_cell(self), context_for(vm, args[0]));
}

static Value with_evaluated_arguments(Vm *vm, Value self, const Value *args, size_t count) {
    return start_arguments(vm, self, count ? context_for(vm, args[0]) : vm_sender(vm), true);
}

static const Primitive message_rows[] = {
    ROW("name", get_name, "", "The name that it sends; for a literal, its source.", "message(at(1)) name",
        "\"at\""),
    MUTATING_ROW("setName", set_name, "name: name",
                 "Renames it. Like every edit, this takes effect at once and gives the receiver.",
                 "message(at(1)) setName(\"max\") code", "\"max(1)\""),
    ROW("label", get_label, "", "The name of the source that it came from.",
        "Message fromString(\"a\", \"shop.io\") label", "\"shop.io\""),
    MUTATING_ROW("setLabel", set_label, "label: name", "Sets the label of the whole tree.",
                 "message(a b) setLabel(\"shop.io\") next label", "\"shop.io\""),
    ROW("lineNumber", get_line, "", "Its line in the source, from 1.",
        "Message fromString(\"\\n a\") lineNumber", "2"),
    MUTATING_ROW("setLineNumber", set_line, "line: int", "Sets its line.",
                 "message(a) setLineNumber(7) lineNumber", "7"),
    ROW("characterNumber", get_column, "", "The column where it starts, from 1.",
        "Message fromString(\"a b\") next characterNumber", "3"),
    MUTATING_ROW("setCharacterNumber", set_column, "column: int", "Sets its column.",
                 "message(a) setCharacterNumber(70) characterNumber", "70"),
    ROW("next", get_next, "", "The message after it, or nil.", "message(a b) next name", "\"b\""),
    ROW("previous", get_previous, "", "The message before it, or nil.", "message(a b) next previous name",
        "\"a\""),
    MUTATING_ROW("setNext", set_next, "next?: message",
                 "Replaces the rest of the chain; with nil, cuts it off.",
                 "message(a b) setNext(message(c)) code", "\"a c\""),
    ROW("isEndOfLine", is_end_of_line, "", "Whether it is the `;` between two expressions.",
        "message(a; b) next isEndOfLine", "true"),
    ROW("last", get_last, "", "The last message of the chain.", "message(a b; c) last name", "\"c\""),
    ROW("lastBeforeEndOfLine", last_of_line, "", "The last message of this expression.",
        "message(a b; c) lastBeforeEndOfLine name", "\"b\""),
    ROW("nextIgnoreEndOfLines", next_code, "", "The next message that is not a `;`, or nil.",
        "message(a; b) nextIgnoreEndOfLines name", "\"b\""),
    ROW("argCount", argument_count, "", "How many arguments it has.", "message(f(a, b)) argCount", "2"),
    ROW("argAt", argument_at, "index: position", "An argument, as a Message, or nil.",
        "message(f(a, b)) argAt(1) name", "\"b\""),
    ROW("arguments", get_arguments, "", "A new List of the arguments.",
        "message(f(a, b)) arguments map(name)", "list(\"a\", \"b\")"),
    MUTATING_ROW("setArguments", set_arguments, "messages: list", "Replaces the arguments.",
                 "message(f(a)) setArguments(list(message(b))) code", "\"f(b)\""),
    MUTATING_ROW("appendArg", append_argument, "argument: message", "Adds an argument.",
                 "message(f(a)) appendArg(message(b)) code", "\"f(a, b)\""),
    MUTATING_ROW("appendCachedArg", append_literal, "value", "Adds an argument that gives this value.",
                 "message(max) appendCachedArg(9) doInContext(4)", "9"),
    ROW("union", make_union, "~other",
        "A message with no name, whose arguments are the receiver and those of `other` as it is written.",
        "message(a) union(message(b)) arguments map(name)", "list(\"a\", \"b\")"),
    ROW("cachedResult", get_cached, "",
        "The value that it gives in place of being sent, as a literal does; or nil.",
        "message(5) cachedResult", "5"),
    ROW("hasCachedResult", has_cached, "", "Whether it has such a value.", "message(a) hasCachedResult",
        "false"),
    MUTATING_ROW("setCachedResult", set_cached, "value", "Makes it give this value.",
                 "message(a) setCachedResult(5) doInContext(Lobby)", "5"),
    MUTATING_ROW("removeCachedResult", remove_cached, "", "Has it sent again.",
                 "message(5) removeCachedResult hasCachedResult", "false"),
    ROW("clone", clone_tree, "", "A copy of the whole tree.", "message(a(b) c) clone code", "\"a(b) c\""),
    ROW("code", get_code, "", "The tree as source, with its operators as the messages that they are.",
        "message(a + b * c) code", "\"a +(b *(c))\""),
    ROW("asString", get_code, "", "The same as `code`.", "message(a = 1) asString",
        "\"updateSlot(\\\"a\\\", 1)\""),
    SOURCE_ROW("codeOfLength",
               "method(length, text := self code asMutable replaceSeq(\"\\n\", \";\")\n"
               "if(text size < length, text, text exSlice(0, length) .. \"...\"))",
               "length: int", "The start of `code`, on one line.", "message(alpha beta) codeOfLength(5)",
               "\"alpha...\""),
    SOURCE_ROW("asSimpleString",
               "method(text := self code asMutable replaceSeq(\" ;\\n\", \"; \")\n"
               "if(text size <= 40, text, text exSlice(0, 37) .. \"...\"))",
               "", "`code` on one line of at most 40 characters.", "message(a; b) asSimpleString",
               "\"a; b\""),
    SOURCE_ROW("description",
               "method(self name alignLeft(36) .. self label lastPathComponent .. \" \" .. self lineNumber)",
               "", "Its name, label and line.",
               "Message fromString(\"a\", \"shop.io\") description splitNoEmpties",
               "list(\"a\", \"shop.io\", \"1\")"),
    SOURCE_ROW(
        "asStackEntry",
        "method(self label fileName alignLeft(19) .. self lineNumber asString alignLeft(7) .. self name)", "",
        "Its label, line and name, in columns.",
        "Message fromString(\"a\", \"shop.io\") asStackEntry splitNoEmpties", "list(\"shop\", \"1\", \"a\")"),
    ROW("doInContext", do_in_context, "target, locals?",
        "Sends the chain to the target. Its arguments are evaluated in `locals`, or else in the target.",
        "message(size + 1) doInContext(\"abc\")", "4"),
    ROW("argsEvaluatedIn", arguments_evaluated_in, "context",
        "A List of its arguments' values in that context.",
        "message(f(1 + 1, size)) argsEvaluatedIn(list(7))", "list(2, 1)"),
    ROW("asMessageWithEvaluatedArgs", with_evaluated_arguments, "context?",
        "A message of the same name whose arguments are their values in the context, or here.",
        "message(f(1 + 1)) asMessageWithEvaluatedArgs code", "\"f(2)\""),
};

static Value quote(Vm *vm, Value self, const Value *args, size_t count) {
    return value_or_nil(vm_argument(vm, 0));
}

static Value this_message(Vm *vm, Value self, const Value *args, size_t count) {
    return cell_value(vm_message(vm));
}

static const Primitive object_rows[] = {
    ROW("message", quote, "~code?", "The code itself, as a Message. Clone it before editing it.",
        "message(a b) name", "\"a\""),
    ROW("thisMessage", this_message, "", "The very message that asks for it.", "thisMessage name",
        "\"thisMessage\""),
};

const Library messages_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(MESSAGE, "message", message_rows),
                                       PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       {0}},
    .natives = (const Native *const[]){&arguments_native, NULL},
};
