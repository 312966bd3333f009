parsed := method(source, Compiler messageForString(source) code)

// Numbers
list(0, 007, 0x1F, 0XfF, 1.5, .5, 1e2, 1E+2, 25e-2) // => list(0, 7, 31, 255, 1.5, 0.5, 100, 100, 0.25)
9223372036854775807 asString // => "9223372036854775807"
9223372036854775808 == 2 ** 63 // => true
9223372036854775809 // raises: would be rounded
list(-9223372036854775808 + 1, method(-9223372036854775808) call + 1) map(asString) unique // => list("-9223372036854775807")
0xFFFFFFFFFFFFFFFF // raises: would be rounded
0x8000000000000000 == 2 ** 63 // => true
list(1e23, 2 ** 64, 12345678901234567890.0, 5e-324) map(n, doString(n serialized) == n) unique // => list(true)
1e999 // raises: too large for a double
1e-999 // raises: too small for a double
1.2.3 // raises: two values stand side by side
1 000 // raises: two values stand side by side
parsed("2x") // => "2 x"
message(1.x) name // => "1.x"

// Text
"\a\b\e\f\n\r\t\v\0\"\\\'\/" asList map(at(0)) // => list(7, 8, 27, 12, 10, 13, 9, 11, 0, 34, 92, 39, 47)
list("\x41\x1b7", "\xC3\xA9", "\u00e9", "\u{E9}") // => list("A\e7", "é", "é", "é")
list("\u{1F600}", "\U0001F600", "\uD83D\uDE00") // => list("😀", "😀", "😀")
"\d+" // raises: \d is not an escape
"\." // raises: \. is not an escape
"\1" // raises: \1 is not an escape
"\é" // raises: is not an escape
"\033" // raises: no octal escapes
"\x4" // raises: \x needs two hex digits
"\xE9" // raises: not UTF-8
"\u12" // raises: \u must name a character
"\uD83D" // raises: \u must name a character
"\u{110000}" // raises: \u must name a character
"\u{}" // raises: \u must name a character
"C:\Users" // raises: \u must name a character
doString("\x001" serialized) size // => 2
"\\x41" asMutable unescape // => "A"
"\\q" asMutable unescape // raises: \q is not an escape
list("a" "b") // raises: two values stand side by side
"""a\n"b" """ size // => 7
"" size // => 0
doString("\"two\nlines\"") // => "two\nlines"
"# // /* */" size // => 10
größe := 3; größe // => 3

// Comments and lines
1 /* outer /* inner */ still outer */ + 2 // => 3
doString("#!/usr/bin/env slotdb\n4 # rest") // => 4
doString("1 + \\\n 2") // => 3
parsed(";;a;\n\n;b;;") // => "a ;\nb"
parsed("f(\n a,\n b\n)") // => "f(a, b)"
parsed("a\n(b)") // => "a ;\n(b)"
parsed("a +// note\n") // => "a +"
list(doString(""), doString(" // nothing\n")) // => list(nil, nil)

// Files as editors save them
doString(65279 asCharacter .. "5") // => 5
doString("x := \"\"\"a\r\nb\"\"\"\r\nx .. \\\r\n\"c\"\r\n") // => "a\nbc"
doString("x := 1 // one\rx + 1") // => 2
Compiler messageForString("a\r\n\r\nb") last lineNumber // => 3
doString("1" .. 160 asCharacter .. "+ 2") // raises: no-break space
doString(8220 asCharacter .. "a") // raises: curly quote

// Operators
parsed("a - b - c") // => "a -(b) -(c)"
parsed("a * -b + c") // => "a *(-(b)) +(c)"
parsed("a * (b + c) abs") // => "a *((b +(c)) abs)"
parsed("a or b and c == d") // => "a or(b and(c ==(d)))"
parsed("a << b + c & d | e ^ f") // => "a <<(b +(c)) &(d) |(e ^(f))"
parsed("return a .. b + c") // => "return(a ..(b +(c)))"
parsed("a ?b c + d") // => "a ?(b c) +(d)"
parsed("a += b or c") // => "a +=(b or(c))"
parsed("f(*, > 4)") // => "f(*, >(4))"
parsed("a [1] {2}") // => "a squareBrackets(1) curlyBrackets(2)"
parsed(parsed("a * (b + c) - d; e := f or g")) == parsed("a * (b + c) - d; e := f or g") // => true

// Assignment
parsed("a b := c + d; e") // => "a setSlot(\"b\", c +(d)) ;\ne"
parsed("a := b = (c) d") // => "setSlot(\"a\", updateSlot(\"b\", (c) d))"
parsed("a:=1;b::=2") // => "setSlot(\"a\", 1) ;\nnewSlot(\"b\", 2)"
parsed("a + b := c") // => "a +(setSlot(\"b\", c))"
parsed("Number + := f") // => "Number setSlot(\"+\", f)"

// Errors name the cause and the place
parsed("f(a,\n  [b)") // raises: unmatched ')': the '[' of line 2, column 3 is still open (test, line 2, column 5)
parsed("é(a") // raises: unmatched '(': its ')' is missing (test, line 1, column 2)
parsed("a)") // raises: unmatched ')'
parsed("f(a,)") // raises: an argument is missing before ')'
parsed("f(, a)") // raises: an argument is missing before ','
parsed("a, b") // raises: a comma belongs between arguments
parsed("a \"open") // raises: this text has no closing quote (test, line 1, column 3)
parsed("\"\"\"open\"") // raises: no closing quote
parsed("\"ends\\") // raises: no closing quote
parsed("/* /* */") // raises: this comment has no closing */
parsed("a ` b") // raises: unexpected character '`'
parsed("a \0") // raises: control character 0x00
parsed("a :=\n1") // raises: ':=' must be followed by a value
parsed("a; := 1") // raises: needs the name of a slot on its left
parsed("a + b + = c") // raises: needs the name of a slot on its left
parsed("a(1) = 2") // raises: not a message with arguments
parsed("a := (1, 2)") // raises: takes one value

Compiler tokensForString("f(0x1, \"s\")\n\n[2]") map(type) join(" ") // => "Identifier OpenParen HexNumber Comma MonoQuote CloseParen Terminator Identifier OpenParen Number CloseParen"

// New operators belong to the database
try(atomic(OperatorTable addOperator("<>", 6); Exception raise("undo")))
parsed("a <> b") // => "a <> b"
OperatorTable addOperator("<>", 6) addAssignOperator("<-", "atPut")
parsed("a <> b + c") // => "a <>(b +(c))"
// restart
Map clone do(key <- 1 + 1) at("key") // => 2
OperatorTable operators removeAt("<>"); parsed("a <> b") // => "a <> b"
OperatorTable operators atPut("+", "high"); doString("1 +(2)") // => 3
OperatorTable addOperator("<>", 32) // raises: from 0 to 31
OperatorTable addOperator("a b") // raises: not one name
