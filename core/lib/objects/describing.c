/* Objects as text: printing, summaries and `serialized`. They send `asString`, `print` and `justSerialized`,
 * so users can override those. */
#include "core/lib/reflection.h"
#include "core/lib/rows.h"

/* Sends `print` to each item of a List; the second operand counts those done. */
static Value write_step(Vm *vm, Frame *frame, Value result) {
    List *items = frame_operand(vm, frame, 0, TAG_LIST);
    if (!items || !value_is_fixnum(frame->base[1])) return frame_damaged(vm, frame);
    size_t done = (size_t)fixnum_of(frame->base[1]);
    if (done >= list_size(items)) return VALUE_NIL;
    frame->base[1] = value_fixnum((int64_t)done + 1);
    frame->state = 1;
    return vm_send(vm, list_at(vm, items, done), symbol_named(vm, "print"), NULL, 0);
}

static const Native write_native = {
    .name = "write", .states = {"start", "print"}, .operands = 2, .step = write_step};

static Value write_items(Vm *vm, List *items) {
    return vm_start(vm, &write_native, (Value[]){cell_value(items), value_fixnum(0)}, 2);
}

static Value write_all(Vm *vm, Value self, const Value *args, size_t count) {
    return write_items(vm, list_from(vm, args, count));
}

static Value write_line(Vm *vm, Value self, const Value *args, size_t count) {
    List *items = list_from(vm, args, count);
    list_append(vm, items, text_new(vm, bytes_of("\n")));
    return write_items(vm, items);
}

/* These sources send every message to `self`, a local or a global proto, since the receiver's slots could
 * hide any other name. */
static const Primitive object_rows[] = {
    ROW("write", write_all, "values...",
        "Sends `print` to each value. What is printed reaches the caller of the request.",
        "write(\"total: \", 3)", "nil"),
    ROW("writeln", write_line, "values...", "As `write`, then ends the line.", "writeln(\"total: \", 3)",
        "nil"),
    SOURCE_ROW("print", "method(self asString print; self)", "", "Prints `asString`. Gives the receiver.",
               "3 print", "3"),
    SOURCE_ROW("println", "method(self print; \"\\n\" print; self)", "",
               "Sends `print`, then ends the line. Gives the receiver.", "3 println", "3"),
    SOURCE_ROW("asSimpleString", "method(self type .. \"_\" .. self uniqueHexId)", "",
               "A short description: the type and the id.", "Object asSimpleString", "\"Object_0x2\""),
    SOURCE_ROW(
        "asString", "method(if(Core System caller role == \"call\", self asSimpleString, self slotSummary))",
        "", "The object as text; by default its `slotSummary`, or for the role `call` its `asSimpleString`.",
        "Object clone do(x := 1) asString endsWithSeq(\"= 1\\n\")", "true"),
    SOURCE_ROW(
        "slotDescriptionMap",
        "method(described := Map clone\n"
        "self foreachSlot(key, held, described atPut(key,\n"
        "  if(Locals isIdenticalTo(getSlot(\"held\")), \"Locals\", getSlot(\"held\") asSimpleString)))\n"
        "described)",
        "", "A Map from the name of each own slot to its value's `asSimpleString`.",
        "Object clone do(x := 1) slotDescriptionMap", "Map with(\"x\", \"1\")"),
    SOURCE_ROW("slotSummary",
               "method(keyword, summary := Sequence clone appendSeq(\" \", self asSimpleString, \":\\n\")\n"
               "self slotDescriptionMap foreach(key, described,\n"
               "  if(keyword isNil or key containsAnyCaseSeq(keyword),\n"
               "    summary appendSeq(\"  \", key alignLeft(16), \" = \", described, \"\\n\")))\n"
               "summary)",
               "keyword?: text", "A line for each own slot, or for those whose names hold the keyword.",
               "Object clone do(x := 1; y := 2) slotSummary(\"x\") split(\"\\n\") at(1)",
               "\"  x                = 1\""),
    SOURCE_ROW("apropos",
               "method(keyword, Core foreachSlot(owner, held,\n"
               "  getSlot(\"held\") slotNames sort foreach(key,\n"
               "    if(key containsAnyCaseSeq(keyword), writeln(owner, \" \", key))))\n"
               "nil)",
               "keyword: text", "Prints the built-in slots whose names hold the keyword.",
               "apropos(\"sortBy\")", "nil"),
    SOURCE_ROW("serialized",
               "method(stream, stream ifNil(stream = SerializationStream clone)\n"
               "self justSerialized(stream); stream output)",
               "stream?", "Source that makes an object like this one. Objects in a cycle raise.",
               "doString(Object clone do(x := 1) serialized) x", "1"),
    SOURCE_ROW(
        "justSerialized",
        "method(stream, id := self uniqueHexId; open := stream getSlot(\"seen\") ifNilEval(Map clone)\n"
        "if(open hasKey(id), Exception raise(self type .. \" contains itself, so it cannot be "
        "serialized\"))\n"
        "open atPut(id, true)\n"
        "stream write(if(self hasLocalSlot(\"type\"), self proto, self) type, \" clone do(\\n\")\n"
        "self serializedSlots(stream); open removeAt(id); stream write(\")\\n\"))",
        "stream", "Writes the object's source to a SerializationStream. Override this one.",
        "s := SerializationStream clone; Object clone justSerialized(s); s output",
        "\"Object clone do(\\n)\\n\""),
    SOURCE_ROW("serializedSlots", "method(stream, self serializedSlotsWithNames(self slotNames, stream))",
               "stream", "Writes an assignment for each own slot.",
               "s := SerializationStream clone; Object clone do(x := 1) serializedSlots(s); s output",
               "\"\\tx := 1\\n\""),
    SOURCE_ROW(
        "serializedSlotsWithNames",
        "method(keys, stream, keys foreach(key, plain := Compiler isName(key)\n"
        "  if(plain, stream write(\"\\t\", key, \" := \"), stream write(\"\\tsetSlot(\", key "
        "serialized, \", \"))\n"
        "  self getSlot(key) serialized(stream)\n"
        "  stream write(if(plain, \"\\n\", \")\\n\"))))",
        "names: list, stream", "Writes an assignment for each of these slots.",
        "s := SerializationStream clone; Error serializedSlotsWithNames(list(\"isError\"), s); s output",
        "\"\\tisError := true\\n\""),
};

static const Primitive stream_rows[] = {
    MUTATING_SOURCE_ROW("init", "method(self output := Sequence clone; self seen := Map clone; self)", "",
                        "Starts with an empty `output`.", "SerializationStream cloneWithoutInit init output",
                        "\"\""),
    MUTATING_SOURCE_ROW("write", "method(call evalArgs foreach(piece, self output appendSeq(piece)); self)",
                        "texts...", "Adds to `output`.",
                        "SerializationStream clone write(\"a\", \"b\") output", "\"ab\""),
};

#define CONSTANT_ROW(owner, slot, value, meaning) SOURCE_ROW(slot, value, "", meaning, owner " " slot, value)
#define SINGLETON_ROWS(owner)                                                                                \
    CONSTANT_ROW(owner, "asString", "\"" owner "\"", "Its name."),                                           \
        CONSTANT_ROW(owner, "asSimpleString", "\"" owner "\"", "Its name."),                                 \
        CONSTANT_ROW(owner, "clone", owner, "Itself: there is only one."),                                   \
        SOURCE_ROW("justSerialized", "method(stream, stream write(\"" owner "\"))", "stream",                \
                   "Writes its name.", owner " serialized", "\"" owner "\"")

static const Primitive nil_rows[] = {
    SINGLETON_ROWS("nil"),
    CONSTANT_ROW("nil", "isTrue", "false", "False."),
    CONSTANT_ROW("nil", "pass", "nil", "Does nothing: there is no exception to pass on."),
};
static const Primitive true_rows[] = {SINGLETON_ROWS("true")};
static const Primitive false_rows[] = {
    SINGLETON_ROWS("false"),
    CONSTANT_ROW("false", "isTrue", "false", "False."),
};
static const Primitive system_rows[] = {
    CONSTANT_ROW("System", "platform", "\"Linux\"", "The operating system that the server runs on."),
    SOURCE_ROW("version", "\"" SLOTDB_VERSION "\"", "", "The server's version, as text.",
               "System version split(\".\") size", "3"),
};

const Library describing_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(SERIALIZATION_STREAM, NULL, stream_rows),
                                       PRIMITIVE_TABLE(NIL, NULL, nil_rows),
                                       PRIMITIVE_TABLE(TRUE, NULL, true_rows),
                                       PRIMITIVE_TABLE(FALSE, NULL, false_rows),
                                       PRIMITIVE_TABLE(SYSTEM, NULL, system_rows),
                                       {0}},
    .natives = (const Native *const[]){&write_native, NULL},
};
