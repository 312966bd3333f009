/* What Blocks and CFunctions say about themselves, editing Blocks, and the profiler. */
#include <stdlib.h>

#include "core/eval/block.h"
#include "core/eval/evaluator.h"
#include "core/eval/registry.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/syntax/printer.h"
#include "core/types/sequence.h"

static Block *editing(Vm *vm, Value self) {
    Block *block = value_cell(self);
    vm_write(vm, block);
    block->code = NULL;
    return block;
}

static Value argument_names(Vm *vm, Value self, const Value *args, size_t count) {
    const Values *names = ((Block *)value_cell(self))->parameters;
    return cell_value(names ? list_from(vm, names->items, names->count) : list_new(vm));
}

static Value set_argument_names(Vm *vm, Value self, const Value *args, size_t count) {
    Values *names = list_as_values(vm, value_cell(args[0]));
    if (!names) return VALUE_RAISED;
    for (size_t i = 0; i < names->count; i++) {
        Symbol *name = symbol_of(vm, names->items[i]);
        if (!name)
            return vm_raise(vm, "argument names must be text, but item %zu is a %s", i,
                            value_type_name(vm, names->items[i]));
        names->items[i] = cell_value(name);
    }
    editing(vm, self)->parameters = names;
    return self;
}

static Value get_body(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_resolve(vm, ((Block *)value_cell(self))->body);
}

static Value set_body(Vm *vm, Value self, const Value *args, size_t count) {
    editing(vm, self)->body = args[0];
    return self;
}

static Value get_scope(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_resolve(vm, ((Block *)value_cell(self))->scope);
}

static Value set_scope(Vm *vm, Value self, const Value *args, size_t count) {
    editing(vm, self)->scope = args[0];
    return self;
}

static Value passes_stops(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(((Block *)value_cell(self))->passes_stops);
}

static Value set_passes_stops(Vm *vm, Value self, const Value *args, size_t count) {
    editing(vm, self)->passes_stops = value_is_true(args[0]);
    return self;
}

/* The proto is a plain object, but its clones are blocks that give nil. */
static Value clone_block(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_BLOCK) return object_clone(vm, self);
    Block *block = block_new(vm, message_new_literal(vm, VALUE_NIL), values_new(vm, 0), VALUE_NIL);
    block->object.cell.flags &= ~CELL_ACTIVE;
    return cell_value(block);
}

static Value block_text(Vm *vm, Value self, PrintStyle style) {
    const Block *block = value_as(self, TAG_BLOCK);
    if (!block) return text_format(vm, "method(nil)");
    TextBuilder builder = {.vm = vm};
    return print_block(&builder, block, style) ? builder_text(&builder) : VALUE_RAISED;
}

static Value block_as_code(Vm *vm, Value self, const Value *args, size_t count) {
    return block_text(vm, self, PRINT_CODE);
}

static Value block_source(Vm *vm, Value self, const Value *args, size_t count) {
    return block_text(vm, self, PRINT_READABLE);
}

static Value block_summary(Vm *vm, Value self, const Value *args, size_t count) {
    const Block *block = value_as(self, TAG_BLOCK);
    TextBuilder builder = {.vm = vm};
    builder_format(&builder, block && block->scope != VALUE_NIL ? "block(" : "method(");
    for (size_t i = 0; block && block->parameters && i < block->parameters->count; i++)
        builder_format(&builder, "%s, ", ((Symbol *)value_cell(block->parameters->items[i]))->bytes);
    builder_format(&builder, "...)");
    return builder_text(&builder);
}

static Value call_with_list(Vm *vm, Value self, const Value *args, size_t count) {
    Values *values = list_as_values(vm, value_cell(args[0]));
    if (!values) return VALUE_RAISED;
    bool has_scope = ((Block *)value_cell(self))->scope != VALUE_NIL;
    return vm_call(vm, self, has_scope ? VALUE_NIL : cell_value(vm_sender(vm)), values->items, values->count);
}

static Value not_callable(Vm *vm, Value self) {
    return vm_raise(vm, "this needs a Block or CFunction as its receiver, not a plain %s",
                    value_type_name(vm, self));
}

static bool is_callable(Value value) {
    return value_tag(value) == TAG_BLOCK || value_tag(value) == TAG_CFUNCTION;
}

static Value perform_on(Vm *vm, Value self, const Value *args, size_t count) {
    if (!is_callable(self)) return not_callable(vm, self);
    Value target = args[0];
    Object *holder = object_of(vm, args[3] == VALUE_NIL ? target : args[3]);
    Message *message = value_as(args[2], TAG_MESSAGE);
    Object *sender = args[1] == VALUE_NIL ? vm_sender(vm) : context_for(vm, args[1]);
    /* As in Io, a user's block that is given no message gets the running one. */
    bool takes_any = callee_most_arguments(vm, self) == UINT32_MAX && value_tag(self) == TAG_BLOCK;
    if (!message) message = takes_any ? vm_message(vm) : message_new(vm, SYMBOL(vm, call));
    return vm_activate(vm, self, holder, message, target, sender);
}

static bool has_tag(Vm *vm, Object *object, const void *tag) {
    return object->cell.tag == *(const Tag *)tag;
}

static Value set_profiler_on(Vm *vm, Value self, const Value *args, size_t count) {
    bool on = value_is_true(args[0]);
    if (is_callable(self)) {
        vm_set_profiled(vm, self, on);
        return self;
    }
    Tag tag = value_is_kind_of(vm, self, BUILTIN(vm, BLOCK)) ? TAG_BLOCK : TAG_CFUNCTION;
    ValueStack callables = {0};
    bool gathered = heap_gather(vm, has_tag, &tag, &callables);
    for (size_t i = 0; gathered && i < callables.count; i++) vm_set_profiled(vm, callables.items[i], on);
    free(callables.items);
    return gathered ? self : VALUE_RAISED;
}

static Value profiler_time(Vm *vm, Value self, const Value *args, size_t count) {
    const Block *block = value_as(self, TAG_BLOCK);
    const CFunction *function = value_as(self, TAG_CFUNCTION);
    int64_t spent_ns = block ? block->profile_ns : function ? function->profile_ns : 0;
    return spent_ns ? value_float(vm, (double)spent_ns / 1e9) : value_fixnum(0);
}

#define PERFORM_ON_PARAMS "target, locals?, message?: message, slotContext?"

static const Primitive block_rows[] = {
    ROW("performOn", perform_on, PERFORM_ON_PARAMS,
        "Runs it as a method of the target, with the arguments of `message` evaluated in `locals`.",
        "method(n, self + n) performOn(4, Lobby, message(f(3)))", "7"),
    ROW("clone", clone_block, "", "A block with the same parameters, body and scope.", "block(7) clone call",
        "7"),
    ROW("code", block_as_code, "", "Its source, in the form of `Message code`.", "method(a, a + 1) code",
        "\"method(a, a +(1))\""),
    ROW("asString", block_source, "", "Its source, with operators, lines and indentation.",
        "method(a, b := a + 1) asString", "\"method(a,\\n    b := a + 1\\n)\""),
    ROW("asSimpleString", block_summary, "", "Its kind and parameters.", "block(a, a + 1) asSimpleString",
        "\"block(a, ...)\""),
    SOURCE_ROW("print", "method(self asString print; self)", "", "Prints `asString`. Gives the receiver.",
               "block(7) print call", "7"),
    SOURCE_ROW("println", "method(writeln(self asString); self)", "", "As `print`, then ends the line.",
               "block(7) println call", "7"),
    SOURCE_ROW("justSerialized", "method(stream, stream write(self code, \"\\n\"))", "stream",
               "Writes its `code`, but not what it has captured.",
               "doString(block(a, a * 2) serialized) call(4)", "8"),
    ROW("setProfilerOn", set_profiler_on, "on",
        "Starts or stops timing its calls, for as long as it stays in memory. Sent to Block itself, does "
        "so for every block now in memory.",
        "block(7) setProfilerOn(true) call", "7"),
    ROW("profilerTime", profiler_time, "", "The seconds spent in it while the profiler was on.",
        "block(7) profilerTime", "0"),
    SOURCE_ROW(
        "printProfile",
        "method(writeln(\"  \", self profilerTime asString(0, 6), \"s in \", self asSimpleString, \" \",\n"
        "self message label, \" \", self message lineNumber))",
        "", "Prints that time, and where its source is.", "block(7) printProfile", "nil"),
};

static const Primitive checked_block_rows[] = {
    ROW("argumentNames", argument_names, "", "A new List of the names of its parameters.",
        "block(a, b, a + b) argumentNames", "list(\"a\", \"b\")"),
    MUTATING_ROW("setArgumentNames", set_argument_names, "names: list",
                 "Replaces its parameters. Gives the receiver.",
                 "block(x * 2) setArgumentNames(list(\"x\")) call(4)", "8"),
    ROW("message", get_body, "", "Its body. Editing that changes the block.", "block(a, a + 1) message code",
        "\"a +(1)\""),
    MUTATING_ROW("setMessage", set_body, "body: message", "Replaces its body. Gives the receiver.",
                 "block(1) setMessage(message(2)) call", "2"),
    ROW("scope", get_scope, "",
        "Where it looks up names that are not its own; nil for a method, which asks its receiver.",
        "block(1) scope", "Lobby"),
    MUTATING_ROW("setScope", set_scope, "scope", "Replaces its scope. Gives the receiver.",
                 "block(size) setScope(list(7, 8)) call", "2"),
    ROW("passStops", passes_stops, "", "Whether `return`, `break` and `continue` go on into its caller.",
        "block(1) passStops", "false"),
    MUTATING_ROW("setPassStops", set_passes_stops, "on", "Sets that. Gives the receiver.",
                 "block(1) setPassStops(true) passStops", "true"),
    ROW("callWithArgList", call_with_list, "arguments: list", "Calls it with the items of a List.",
        "block(a, b, a - b) callWithArgList(list(5, 3))", "2"),
};

static Value function_name(Vm *vm, Value self, const Value *args, size_t count) {
    LibraryEntry entry;
    return library_entry_of(vm, self, &entry) ? text_new(vm, bytes_of(entry.row->name)) : VALUE_NIL;
}

static Value function_owner(Vm *vm, Value self, const Value *args, size_t count) {
    LibraryEntry entry;
    if (!library_entry_of(vm, self, &entry) || entry.owner == BUILTIN_OBJECT) return VALUE_NIL;
    return text_new(vm, bytes_of(builtin_name(entry.owner)));
}

static Value function_title(Vm *vm, Value self, const Value *args, size_t count) {
    LibraryEntry entry;
    if (!library_entry_of(vm, self, &entry)) return text_format(vm, "Object_<unnamed>()");
    return text_format(vm, "%s_%s()", builtin_name(entry.owner), entry.row->name);
}

static Value function_id(Vm *vm, Value self, const Value *args, size_t count) {
    const CFunction *function = value_as(self, TAG_CFUNCTION);
    return value_fixnum(function ? function->entry : 0);
}

static Value function_equals(Vm *vm, Value self, const Value *args, size_t count) {
    const CFunction *left = value_as(self, TAG_CFUNCTION), *right = value_as(args[0], TAG_CFUNCTION);
    return value_bool(self == args[0] || (left && right && left->row == right->row));
}

/* The proto is a plain object, but its clones are functions that give their receiver. */
static Value clone_function(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_CFUNCTION) return object_clone(vm, self);
    return object_clone(
        vm, builtin_original_slot(vm, vm->builtins[BUILTIN_OBJECT], symbol_named(vm, "thisContext")));
}

static const Primitive function_rows[] = {
    ROW("clone", clone_function, "",
        "A function that does the same. A clone of CFunction itself gives its receiver.",
        "CFunction clone performOn(7)", "7"),
    ROW("uniqueName", function_name, "", "The name of its slot. With its owner's, it is stored by that name.",
        "List getSlot(\"at\") uniqueName", "\"at\""),
    ROW("typeName", function_owner, "", "The name of the proto that it belongs to; nil for Object.",
        "List getSlot(\"at\") typeName", "\"List\""),
    ROW("name", function_title, "", "Both names together.", "List getSlot(\"at\") name", "\"List_at()\""),
    ROW("asString", function_title, "", "The same as `name`.", "List getSlot(\"at\") asString",
        "\"List_at()\""),
    ROW("asSimpleString", function_title, "", "The same as `name`.", "List getSlot(\"at\") asSimpleString",
        "\"List_at()\""),
    ROW("id", function_id, "", "A number that tells it from the others in this version of the server.",
        "List getSlot(\"at\") id == List getSlot(\"size\") id", "false"),
    ROW("==", function_equals, "other", "Whether both are the same built-in function.",
        "List getSlot(\"at\") == list getSlot(\"at\")", "true"),
    ROW("performOn", perform_on, PERFORM_ON_PARAMS, "As a Block's. A target of the wrong type raises.",
        "List getSlot(\"at\") performOn(list(7, 8), Lobby, message(f(1)))", "8"),
    ROW("setProfilerOn", set_profiler_on, "on",
        "Starts or stops timing its calls, until the server stops. Sent to CFunction itself, does so "
        "for all.",
        "List getSlot(\"at\") setProfilerOn(false) type", "\"CFunction\""),
    ROW("profilerTime", profiler_time, "", "The seconds spent in it while the profiler was on.",
        "List getSlot(\"at\") profilerTime", "0"),
    SOURCE_ROW("printProfile",
               "method(writeln(\"  \", self profilerTime asString(0, 6), \"s in \", self name))", "",
               "Prints that time.", "List getSlot(\"at\") printProfile", "nil"),
};

const Library callables_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(BLOCK, NULL, block_rows),
                                       PRIMITIVE_TABLE(BLOCK, "block", checked_block_rows),
                                       PRIMITIVE_TABLE(CFUNCTION, NULL, function_rows),
                                       {0}},
};
