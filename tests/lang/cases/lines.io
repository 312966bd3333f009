// A binary operator at the end or the start of a line joins the lines.
parsed := method(source, Compiler messageForString(source) code)
joins := method(name,
    list("a OP\nb", "a\nOP b", "a\n  OP\n  b", "a OP // why\n\n# and\nb", "a /* c */\r\n\r\n  // c\r\n  OP b", "a OP\r\n(b)"
    ) map(source, parsed(source asMutable replaceSeq("OP", name))) unique == list("a " .. name .. "(b)")
)
OperatorTable addOperator("<>", 6) addOperator("within", 13) addOperator("late", 14)
OperatorTable operators keys select(name, joins(name) not) sort // => list("?", "@", "@@", "late", "return")
OperatorTable binaryOperators size // => OperatorTable operators size - 5
parsed("x := a\n  + b\n  * c\ny") // => parsed("x := a + b * c; y")
parsed("f(a\n  and b, c or\n  d)") // => parsed("f(a and b, c or d)")
parsed("a +\n  -b") // => parsed("a + -b")
parsed("a\n  +b") // => parsed("a + b")
1 +
2 // => 3
1
+ 2 // => 3

// These stay statements of their own.
list("a\n-b", "a\n-(b)", "a;\n- b", "a\n; - b") map(s, parsed(s)) unique // => list("a ;\n-(b)")
list(":=", "=", "::=") map(sign, parsed("a\n+ " .. sign .. " b") == parsed("a; + " .. sign .. " b")) unique // => list(true)
parsed("a\nand := b") // => parsed("a; and := b")
parsed("a +;\nb") // => "a + ;\nb"
parsed("a +\n;b") // => "a + ;\nb"
parsed("f(+)\nb") // => "f(+) ;\nb"
parsed("f(\n+,\n> 4\n)") // => "f(+, >(4))"
list("return\na", "a\nreturn b", "a\n?b", "a\n@b", "a\n@@b") map(s, parsed(s) containsSeq(";")) unique // => list(true)

// Whatever a tree holds, it is printed as source that gives the same tree.
survives := method(source,
    original := doString("method(\n" .. source .. "\n)")
    list(getSlot("original") asString, getSlot("original") code) map(text, doString(text) code) unique == list(getSlot("original") code)
)
list("a;\n+ b", "a +;\nb", "a;\nand b", "x := a or;\nb", "a;\n- b", "a;\n- _b", "a;\n-;\nb", "a\n-b", "a;\n- (b) c", "a * -;\nb", "f(+)\nb", "a\n+ := b", "a;\n<> b", "1() 2") select(s, survives(s) not) // => list
doString("method(a\n-b\nf(+)\nc)") asString // => "method(\n    a\n    -b\n    f(+)\n    c\n)"

// Literals as an earlier release stored them.
stored := method(spelling, value, Message clone setName(spelling) setCachedResult(value))
stored("\"\\x41\\d\"", "x41d") code // => "\"x41d\""
doString(stored("12345678901234567890", 12345678901234567890.0) code) // => 12345678901234567890.0
doString(stored("1e999", 1 / 0) code) // => 1 / 0
message(f(0x1F, "\x41", 1e2)) code // => "f(0x1F, \"\\x41\", 1e2)"
