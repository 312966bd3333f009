v := vector(1, 2, 3); list(v type, v itemType, v encoding, (v * 2) type, Vector clone append(0.5) at(0))   // => list("Vector", "float32", "number", "Vector", 0.5)
v + vector(10, 10, 0)                    // => vector(11, 12, 3)
v + vector(10, 10)                       // raises: one size, not 3 and 2
v dotProduct(vector(1))                  // raises: one size
v distanceTo(vector(1))                  // raises: one size
v < vector(9)                            // raises: one size
"abc" asMutable bitwiseXor("k")          // raises: one size
v += v; v asList                         // => list(2, 4, 6)
v *= 0; Exception raise("undone")        // raises: undone
// restart
list(v asList, v itemType, Vector itemType)   // => list(list(2, 4, 6), "float32", "float32")
v appendSeq(vector(8)) asList            // => list(2, 4, 6, 8)
list(v findSeq(vector(6)), v exSlice(1, 3) asList, v reverse asList, v split(vector(4)) size)   // => list(2, list(4, 6), list(8, 6, 4, 2), 2)
v asSymbol append(1)                     // raises: immutable
"a" + "b"                                // raises: `..` joins text
v + nil                                  // raises: Number or a Sequence
vector(2, 0 / 0, -1) sort asList map(asString)   // => list("-1", "2", "nan")
list(vector sum, vector max, vector isZero, vector(0, 1) isZero, vector(3) isZero)   // => list(0, 0, true, false, false)

// An integer type holds a number exactly, or refuses it.
of := method(type, Sequence clone setItemType(type))
of("int8") append(127, -128, 2.0) asList   // => list(127, -128, 2)
list(128, -129, 1.9, 1 / 0, 0 / 0) select(n, try(of("int8") append(n)) isNil)   // => list
list(256, -1) select(n, try(of("uint8") atPut(0, n)) isNil)   // => list
small := of("uint8") append(1, 200); try(small *= 2); try(small append(3, 300)); try(small set(3, 300)); small asList   // => list(1, 200)
small + 100                              // raises: uint8 cannot hold 300
small / 2                                // raises: uint8 cannot hold 0.5
small negate                             // raises: uint8 cannot hold -1
small sqrt                               // raises: uint8 cannot hold 14.14
small appendSeq(vector(256))             // raises: uint8 cannot hold 256
small containsSeq(vector(257))           // raises: uint8 cannot hold 257
of("uint8") setSize(257) rangeFill       // raises: uint8 cannot hold 256
vector(1e39)                             // raises: float32 cannot hold 1e+39
vector(1.5, -1) convertToItemType("uint8") asList   // => list(1, 255)
vector(0 / 0) convertToItemType("int32")   // raises: int32 cannot hold nan
of("int64") append(Number longMax, Number longMax, Number longMax, 1, Number longMin, Number longMin, Number longMin) sum   // => -2
of("int16") append(-2, 300) asHex        // => "-02012c"
of("int64") append(Number longMax) + 1   // raises: int64 cannot hold
(of("int64") append(Number longMax) - 1) at(0)   // => 9223372036854775806
(of("uint8") append(7) / 0) at(0)        // raises: uint8 cannot hold inf
of("uint16") append(256, 1) findSeq(of("uint16") append(257))   // => nil
of("int7")                               // raises: item type
"abc" asMutable setItemType("uint16") asList   // => list(25185, 99)
doString(of("int16") append(-2) serialized) itemType   // => "int16"

w := "aé" asUCS2; list(w encoding, w itemType, w byteAt(2), w == "aé", w .. "!")   // => list("ucs2", "uint16", 233, true, "aé!")
w clone setEncoding("number") setEncoding("ucs2")   // => "aé"
"😀" asUCS2                              // raises: U+FFFF
Sequence pack("B", 255) asUTF8           // raises: not valid UTF-8
vector(-1) asUTF8                        // raises: not the code of a character

Sequence pack("*bH2iLfF3sc", -1, 513, 1, -2, 9007199254740993, 0.5, 0.1, "abc", "z") unpack("*bH2iLfF3sc")   // => list(-1, 513, 1, -2, 9007199254740993, 0.5, 0.1, "abc", "z")
Sequence pack("3s", "a") asList          // => list(97, 0, 0)
Sequence pack("2B", 1)                   // raises: needs more than 1
Sequence pack("B", 1, 2)                 // raises: takes 1 values, not 2
Sequence pack("B", 256)                  // raises: uint8 cannot hold 256
Sequence pack("h", 0.5)                  // raises: int16 cannot hold 0.5
Sequence pack("3s", "abcd")              // raises: 4 bytes does not fit
Sequence pack("0B", 1)                   // raises: count above 0
Sequence withStruct(list("int8", 200))   // raises: int8 cannot hold 200
Sequence pack("l", -1) unpack("L")       // raises: 18446744073709551615
Sequence pack("Q", 1)                    // raises: made of the codes
Sequence pack("B", "a")                  // raises: cannot pack
"abc" unpack("I")                        // raises: too short
"abc" unpack("99999999999999999999B")    // raises: made of the codes
"abc" asBinarySignedInteger              // raises: not 3
"abc" asStruct(list("uint8"))            // raises: pairs

list(nil, -1, 0.5, "é") asEncodedList asDecodedList   // => list(nil, -1, 0.5, "é")

// A uint64 is never rounded on its way out.
wide := Sequence clone setItemType("uint64") append(2 ** 63, 7); wide atPut(1, 2 ** 63); wide += of("uint64") append(0, 1); wide at(0)   // => 2 ** 63
wide at(1)                               // raises: no Number holds 9223372036854775809 exactly
wide asList                              // raises: no Number holds
wide foreach(item, item)                 // raises: no Number holds
wide max                                 // raises: no Number holds
list(wide asString, wide asJson)         // => list("vector(9223372036854775808, 9223372036854775809)", "[9223372036854775808,9223372036854775809]")
