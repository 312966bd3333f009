// Indexes count characters.
s := "añ日😀z"; list(s size, s sizeInBytes, s at(3), s at(5), s at(-1))   // => list(5, 11, 128512, nil, nil)
list(s findSeq("z"), s reverseFindSeq("日"), s reverse, s exSlice(-3, -1), s splitAt(2))   // => list(4, 2, "z😀日ña", "日😀", list("añ", "日😀z"))
list(s exSlice(3, 1), s exSlice(-99, 99), s exSlice(0, s size / 2), s inSlice(1, -2))   // => list("", s, "añ", "ñ日😀")
long := "aé日" repeated(100) asSymbol; list(299, 1, 150, 149, 298, 0) map(i, long at(i))   // => list(26085, 233, 97, 26085, 233, 97)
list(long findSeq("日a", 200), long findSeq("é", 4), long reverseFindSeq("é"))   // => list(200, 4, 298)
b := long asMutable; b at(200); b atInsertSeq(1, "😀"); list(b at(200), b at(201), b size)   // => list(233, 26085, 301)
try(atomic(b removeSlice(0, 2); b at(200); Exception raise("undone"))); b at(200)   // => 233

// Text stays UTF-8 whatever is done to it.
m := s asMutable; m atPut(0, 8364) atPut(3, 120) removeAt(1) setSize(3)   // => "€日x"
m append(55296)                          // raises: no character
m atPut(0, -1)                           // raises: no character
m atPut(5, 33) size                      // => 6
m setSize(-1)                            // raises: negative
"éèe" asMutable strip("é")               // => "èe"
"éaè" asMutable translate("éa", "x日")    // => "x日è"
"ab" asMutable translate("a", "")        // raises: one size
"zéa" asMutable sort                     // => "azé"
"é" asMutable appendSeq(Sequence pack("B", 255)) encoding   // => "number"
"é" asMutable removePrefix(Sequence pack("B", 195)) asList   // => list(169)
"é" split(Sequence pack("B", 169)) map(encoding)   // => list("number")
"a" asMutable bitwiseNot asList          // => list(158)
Sequence pack("BB", 97, 255) print       // prints: "a�"
"literal" appendSeq("!")                 // raises: immutable

// A buffer is stored, and its changes undone.
note := "a" asMutable; note appendSeq(note, note)   // => "aaa"
note appendSeq(note); note atInsertSeq(1, "é")   // => "aéaaaaa"
note empty; Exception raise("undone")    // raises: undone
// sweep
// restart
list(note, note size, note isMutable)    // => list("aéaaaaa", 7, true)
note atInsertSeq(8, "x")                 // raises: outside

// Joining asks asString.
Named := Object clone do(asString := method("<" .. 1 + 1 .. ">")); Named .. "|" .. Named   // => "<2>|<2>"
"a" asMutable appendSeq(Named, nil, 1.5) prependSeq(Named) atInsertSeq(1, true)   // => "<true2>a<2>nil1.5"
"a" .. Object clone do(asString := 5)    // raises: asString must give a Sequence
list(("a" asMutable .. "b") isMutable, ("a" repeated(300) .. "é") size)   // => list(false, 301)
f := method(who, "#{who}, #{Named}#{}#{ 1 + 1 } #{open" interpolate); f("hi")   // => "hi, <2>2 #{open"
"#{size}" interpolate(list(1, 2))        // => "2"
"#{squared}" interpolate(3)              // => "9"
"#{\"#\" .. \"{1\"}}" interpolate        // => "#{1}"
"#{missing}" interpolate                 // raises: missing
"#{(}" interpolate                       // raises: (

// Empty parts end every search.
list("" split(","), ",a," split(","), "a::b;c" split("::", ";"), "a\tb\n" split)   // => list(list, list("", "a"), list("a", "b", "c"), list("a", "b"))
"a" split("")                            // raises: empty separator
"a" split(1)                             // raises: separator must be a Sequence
list("ab" findSeq(""), "ab" findSeq("a", 3), "ab" occurrencesOfSeq(""), "ab" findNthSeq("", 9))   // => list(0, nil, 0, nil)
"ab" asMutable replaceSeq("", "x") removeSeq("")   // => "ab"
"aa" asMutable replaceSeq("a", "aa")     // => "aaaa"
list("a|b|c" betweenSeq("|", "|"), "a|b" betweenSeq("|", nil), "a|b" betweenSeq(nil, "|"), "a|b" betweenSeq("|", "|"))   // => list("b", "b", "a", nil)
list("abc" alignCenter(8, "é="), "abc" alignRight(2), "ab" repeated(-1))   // => list("é=abcé=é", "abc", "")

list("ǆa" asCapitalized, "ÀΣ" asLowercase, "ΣΑΣ" isEqualAnyCase("σας"), "" asCapitalized)   // => list("ǅa", "àς", true, "")
list("" asBase64, "abcdefg" asBase64(4), "w6k=\n" fromBase64, "/w==" fromBase64 asList)   // => list("\n", "YWJj\nZGVm\nZw==\n", "é", list(255))
"a*b" fromBase64                         // raises: not base64
list("é&" urlEncoded, "%4" urlDecoded, "%zz%41" urlDecoded, "%ff" urlDecoded encoding)   // => list("%C3%A9%26", "%4", "%zzA", "number")
"tail\\" asMutable unescape              // => "tail\\"
doString("q\"\\\n#{1}" serialized)       // => "q\"\\\n#{1}"
list(Path with, Path with("", "a"), Path with("/", "/a/"), "a.d/b" pathExtension, "/a" pathComponent)   // => list("", "a", "/a/", "", "")

// The fast path of `..` gives way to an override.
Number asString := method("#"); "n" .. 1   // => "n#"

// No index or digit is taken for another.
"abc" asMutable removeAt(-3)             // => "bc"
"abc" asMutable removeAt(-4)             // raises: index -4 is outside
"abc" asMutable removeAt(3)              // raises: index 3 is outside
list(-1, -3, -4) map(last, "abc" asMutable removeSlice(0, last))   // => list("", "bc", "abc")
"abc" asMutable setSize(0 / 0)           // raises: NaN
"abc" exSlice("x" asNumber)              // raises: NaN
"YQ==\n" fromBase64                      // => "a"
"YQ==YQ==" fromBase64                    // raises: not base64
("YW" .. 0 asCharacter .. "Jj") fromBase64   // raises: not base64
