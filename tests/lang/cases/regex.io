pair := Regex with("(?<key>\\w+)=(\\d+)?"); nil
// restart
m := "é año=12" findRegex(pair); list(m start, m end, m string, m at("key"), m at(2), m at(9))   // => list(2, 8, "año=12", "año", "12", nil)
"a= b=1" allMatchesOfRegex(pair) map(captures)   // => list(list("a=", "a", nil), list("b=1", "b", "1"))
list("a=1 b=2" findRegex(pair, 3) string, "none" findRegex(pair))   // => list("b=2", nil)
"ab" matchesRegex("a|ab")                // => true
"a= b=1" replaceRegex(pair, "${key}$$$2${2}0")   // => "a$0 b$110"
"a" replaceRegex("a", "$1")              // raises: names no group
"a" replaceRegex("a", "$")               // raises: names no group

// Empty matches move on by a character.
"é日" replaceRegex("", "-")              // => "-é-日-"
list("é日" splitAtRegex(""), ",a," splitAtRegex(","))   // => list(list("é", "日"), list("", "a", ""))
"a.b (c)" matchesRegex("a.b (c)" escapeForRegex asRegex extended)   // => true
n := 0; 40 repeat(i, if(i asString matchesRegex("" .. i), n = n + 1)); n   // => 40

Regex with("(")                          // raises: bad regular expression
Regex with("\\C")                        // raises: bad regular expression
Regex with("a" repeated(8193))           // raises: at most 8192
"a" findRegex(5)                         // raises: expected a Regex
Sequence pack("B", 255) findRegex("a")   // raises: searches text
"a" replaceRegex("a", Sequence pack("B", 255))   // raises: not valid UTF-8
