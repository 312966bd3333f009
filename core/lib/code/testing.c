/* Tests and their assertions, which `slotdb test` runs. An assertion that fails raises an exception of the
 * type AssertionFailed. */
#include "core/lib/rows.h"
#include "core/syntax/printer.h"

#define FAIL(text) "Core Exception clone do(type := \"AssertionFailed\") raise(" text ")"
#define SHOW(variable) "Core Compiler literalFor(getSlot(\"" variable "\"))"

/* Evaluates the argument in the caller's context, and sets `failure` to nil or to what is wrong. The two
 * sides of a comparison are evaluated apart, so that both can be shown. */
#define JUDGE_CONDITION                                                                                      \
    "code := call argAt(0) clone\n"                                                                          \
    "failure := code asSource\n"                                                                             \
    "before := code\n"                                                                                       \
    "while(before next and before next next, before = before next)\n"                                        \
    "last := before next\n"                                                                                  \
    "if(last and last argCount == 1 and before isEndOfLine not and\n"                                        \
    "        Core list(\"==\", \"!=\", \"<\", \"<=\", \">\", \">=\") contains(last name),\n"                 \
    "    before setNext(nil)\n"                                                                              \
    "    left := code doInContext(call sender)\n"                                                            \
    "    right := last argAt(0) doInContext(call sender)\n"                                                  \
    "    failure = if(getSlot(\"left\") performWithArgList(last name, Core list(getSlot(\"right\"))), "      \
    "nil,\n"                                                                                                 \
    "        failure .. \" is false\\n  left:  \" .. " SHOW("left") " .. \"\\n  right: \" .. " SHOW(         \
        "right") ")\n"                                                                                       \
                 ",\n"                                                                                       \
                 "    left := call evalArgAt(0)\n"                                                           \
                 "    failure = if(getSlot(\"left\"), nil, failure .. \" is \" .. " SHOW("left") ")\n"       \
                                                                                                 ")\n"

static Value message_as_source(Vm *vm, Value self, const Value *args, size_t count) {
    TextBuilder source = {.vm = vm};
    return print_tree(&source, value_cell(self), PRINT_READABLE) ? text_new(vm, builder_bytes(&source))
                                                                 : VALUE_RAISED;
}

// clang-format off
static const Primitive message_rows[] = {
    ROW("asSource", message_as_source, "", "Its code with operators, lines and indentation, as people write it.",
        "message(a + 1) asSource", "\"a + 1\""),
};

static const Primitive core_rows[] = {
    SOURCE_ROW("test",
        "method(name,\n"
        "    if(name isKindOf(Core Sequence) not or call argCount != 2,\n"
        "        Core Exception raise(\"test takes a name and a body, with a comma between them\"))\n"
        "    if(Core hasLocalSlot(\"runningTest\"), Core Exception raise(\"a test inside a test would never run\"))\n"
        "    if(Core hasLocalSlot(\"testsToRun\"),\n"
        "        body := block(nil) setMessage(call argAt(1)) setScope(call sender)\n"
        "        if(Core testsToRun detect(other,\n"
        "                other last message isIdenticalTo(body message) and other last scope isIdenticalTo(body scope)),\n"
        "            Core Exception raise(\"tests that a loop declares would all see its last item; \" ..\n"
        "                \"declare the test in a method, and call that in the loop\"))\n"
        "        Core testsToRun append(Core list(name, call message label, call message lineNumber, body))\n"
        "    )\n"
        "    nil\n"
        ")",
        "name: text, ~body", "Declares a test for `slotdb test`. Anywhere else it does nothing.",
        "test(\"sums\", assert(1 + 1 == 2))", "nil"),
    SOURCE_ROW("assert",
        "method(\n"
        "    if(call argCount == 0, Core Exception raise(\"assert needs a condition\"))\n"
        JUDGE_CONDITION
        "    if(failure, " FAIL("failure") ")\n"
        "    true\n"
        ")",
        "~condition", "Raises unless the condition holds. For a comparison, the error shows both values.",
        "try(assert(1 + 1 == 3)) error", "\"1 + 1 == 3 is false\\n  left:  2\\n  right: 3\""),
    SOURCE_ROW("assertEqual",
        "method(actual, expected,\n"
        "    if(call argCount != 2, Core Exception raise(\"assertEqual takes two values\"))\n"
        "    same := block(a, b,\n"
        "        if(getSlot(\"a\") == getSlot(\"b\"), return true)\n"
        "        if(getSlot(\"a\") isKindOf(Core Map) and getSlot(\"b\") isKindOf(Core Map),\n"
        "            return a keys == b keys and same call(a values, b values))\n"
        "        if(getSlot(\"a\") isKindOf(Core List) not or getSlot(\"b\") isKindOf(Core List) not, return false)\n"
        "        if(a size != b size, return false)\n"
        "        a foreach(i, item, if(same call(getSlot(\"item\"), b at(i)) not, return false))\n"
        "        true\n"
        "    )\n"
        "    if(same call(getSlot(\"actual\"), getSlot(\"expected\")), return true)\n"
        "    " FAIL("call argAt(0) asSource .. \" is not as expected\\n  actual:   \" .. " SHOW("actual")
                    " .. \"\\n  expected: \" .. " SHOW("expected")) "\n"
        ")",
        "actual, expected", "Raises, showing both values, unless they are `==`, or are Lists or Maps of equal items.",
        "assertEqual(Map with(\"a\", 1 + 1), Map with(\"a\", 2))", "true"),
    SOURCE_ROW("assertRaises",
        "method(expected,\n"
        "    if(call argCount != 2,\n"
        "        Core Exception raise(\"assertRaises takes a kind of exception or a text, and then the code\"))\n"
        "    raised := try(call evalArgAt(1))\n"
        "    isText := expected isKindOf(Core Sequence)\n"
        "    if(raised and raised type == \"AssertionFailed\" and isText not, raised pass)\n"
        "    if(raised and if(isText, raised error asString containsSeq(expected), raised isKindOf(expected)),\n"
        "        return raised)\n"
        "    actual := if(raised, raised type .. \": \" .. raised error, \"no exception\")\n"
        "    wanted := if(isText, \"an error with \" .. " SHOW("expected") ", expected type)\n"
        "    " FAIL("call argAt(1) asSource .. \" does not raise as expected\\n  actual:   \" .. actual .. "
                    "\"\\n  expected: \" .. wanted") "\n"
        ")",
        "expected, ~code",
        "Gives the exception that the code raises, which must be of this kind, or have this text in its error.",
        "assertRaises(\"low\", Exception raise(\"too low\")) error", "\"too low\""),
    SOURCE_ROW("assertEventually",
        "method(\n"
        "    if(call argCount == 0, Core Exception raise(\"assertEventually needs a condition\"))\n"
        "    seconds := if(call argCount > 1, call evalArgAt(1), 5)\n"
        "    deadline := Core Date now asNumber + seconds\n"
        "    loop(\n"
        JUDGE_CONDITION
        "        if(failure isNil, return true)\n"
        "        if(Core Date now asNumber >= deadline, " FAIL("\"after \" .. seconds .. \" s, \" .. failure") ")\n"
        "        wait((seconds / 1000) max(0.01))\n"
        "    )\n"
        ")",
        "~condition, seconds?", "As `assert`, but waits up to so many seconds, or 5, for the condition to hold.",
        "assertEventually(1 < 2)", "true"),
    SOURCE_ROW("advance",
        "method(amount,\n"
        "    if(Core hasLocalSlot(\"runningTest\") not,\n"
        "        Core Exception raise(\"advance is for the body of a test; a client sends the request `advance`\"))\n"
        "    seconds := if(amount isKindOf(Core Date), amount secondsSince(Core Date now), amount asNumber)\n"
        "    if(seconds < 0, Core Exception raise(\"the test clock cannot go back\"))\n"
        "    Core wait(seconds)\n"
        "    Core waitForTasks\n"
        "    Core Date now\n"
        ")",
        "amount", "In a test, moves the clock by so many seconds or to a Date, and runs all that comes due. Gives the new time.",
        "try(advance(60)) isNil", "false"),
    SOURCE_ROW("waitForTasks", "method(yield; Core Scheduler waitForCorosToComplete; nil)", "",
        "Commits, and goes on once every other task has ended or waits.",
        "t := 3 spawn(negate); waitForTasks; t result", "-3"),
};

static const Primitive compiler_rows[] = {
    SOURCE_ROW("literalFor",
        "method(value, depth,\n"
        "    inner := depth ifNilEval(6) - 1\n"
        "    isList := getSlot(\"value\") isKindOf(Core List)\n"
        "    if(getSlot(\"value\") isKindOf(Core Date), return value asIso8601)\n"
        "    if(getSlot(\"value\") isKindOf(Core Number), return value asString)\n"
        "    if(isList not and getSlot(\"value\") isKindOf(Core Map) not, return getSlot(\"value\") asSimpleString)\n"
        "    items := if(isList, value, value keys)\n"
        "    shown := items slice(0, if(inner < 0, 0, 100)) map(item,\n"
        "        literalFor(getSlot(\"item\"), inner) .. if(isList, \"\", \", \" .. literalFor(value at(item), inner)))\n"
        "    if(shown size < items size, shown append(\"... \" .. (items size - shown size) .. \" more\"))\n"
        "    if(isList, \"list(\", value type .. \" with(\") .. shown join(\", \") .. \")\"\n"
        ")",
        "value, depth?", "A value as assertions show it: up to 100 items of each List and Map, 6 levels deep.",
        "Compiler literalFor(list(1, \"1\"))", "\"list(1, \\\"1\\\")\""),
};
// clang-format on

const Library testing_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(CORE, NULL, core_rows),
                                       PRIMITIVE_TABLE(MESSAGE, "message", message_rows),
                                       PRIMITIVE_TABLE(COMPILER, NULL, compiler_rows),
                                       {0}}};
