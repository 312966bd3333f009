// Integers are exact until they overflow.
9007199254740993 + 2                     // => 9007199254740995
(Number longMax + 1) asString            // => "9.223372036854776e+18"
(Number longMin / -1) asString           // => "9.223372036854776e+18"
Number longMin % -1                      // => 0
Number longMin abs > 0                   // => true
Number longMin asString                  // => "-9223372036854775808"
(3 ** 39) asString                       // => "4052555153018976267"
(3 ** 40) asString                       // => "1.2157665459056929e+19"
2 ** -1                                  // => 0.5
list(1 / 0, -1 / 0, 0 / 0, 5 % 0) map(asString)   // => list("inf", "-inf", "nan", "nan")

9007199254740993 % 2.0                   // => 1
list(1000 log(10), 243 log(3), 1e15 log(10))   // => list(3, 5, 15)

// Bits are those of a signed 64-bit integer.
list(1 << 62, 1 << 63, 8 << -2, (-8) >> 1, (-1) >> 200)   // => list(4611686018427387904, Number longMin, 2, -4, -1)
list(5.9 ^ 1, 5 at(-1), 5 at(99), (-1) at(99), 5 bitwiseComplement)   // => list(4, 0, 0, 1, -6)
1 << 64                                  // raises: loses every bit
1 >> -64                                 // raises: loses every bit
1 << (0 / 0)                             // raises: NaN
1e300 & 1                                // raises: not 1e+300
5 & (2 ** 63)                            // raises: signed 64-bit integer
(0 / 0) | 4                              // raises: not nan
(2 ** 64) >> 1                           // raises: signed 64-bit integer
(1 / 0) at(0)                            // raises: not inf

// Doubles print in their shortest form.
list(0.1 + 0.2, 4.0, 1e15, 1e16, 0.00001, 1e-8, 5e-324) map(asString)   // => list("0.30000000000000004", "4", "1000000000000000", "1e+16", "0.00001", "1e-08", "5e-324")
list(1.7976931348623157e308, 1 / 3, 123456.789e-12, -2.5e100) detect(n, n asString asNumber != n)   // => nil
list(5 asString(4), 5.9 asString(3, 0), (-0.5) asString(0, 0), 1e20 asString(0, 1))   // => list("5.000000", "  6", "0", "100000000000000000000.0")
1 asString(10000, 0) size                // => 10000
1 asString(10001, 0)                     // raises: at most 10000
1 asString(0, -2)                        // raises: at least 0
7 asString isMutable                     // => true

list(0.49999999999999994 round, 0.49999999999999994 roundDown, 1e300 floor, 2.5 roundDown)   // => list(0, 0, 1e300, 3)
list(3 between(5, 1), 6 between(5, 1), (-3) isOdd, 2.5 isEven)   // => list(true, false, true, true)
list(0 factorial, 20 factorial, 171 factorial asString, 1e18 factorial asString)   // => list(1, 2432902008176640000, "inf", "inf")
21 factorial                             // => 51090942171709440000
list(66 combinations(33), 1000 combinations(999), 1e18 combinations(5e17) asString)   // => list(7219428434016265740, 1000, "inf")
list((0 / 0) isEven, (1 / 0) isEven, (1 / 0) isOdd)   // => list(false, false, false)
2.5 factorial                            // raises: whole numbers
5 combinations(0 / 0)                    // raises: whole numbers
(-1) factorial                           // raises: negative
2 combinations(3)                        // raises: cannot take 3 of 2

list(0 asHex, (-255) asHex, Number longMin toBase(2) size, 35 toBase(36))   // => list("00", "-ff", 65, "z")
1 toBase(37)                             // raises: from 2 to 36
(1 / 0) asHex                            // raises: within 64 bits
"12" fromBase(2)                         // raises: not a whole number in base 2
"ffffffffffffffff" fromBase(16)          // raises: does not fit
list("0x1f", "-12", "1e3x", ".5", "9007199254740993", "010", "3x") map(asNumber)   // => list(31, -12, 1000, 0.5, 9007199254740993, 10, 3)
list("info", "infinite", "-inf", "Infinity", "inf m") map(asNumber asString)   // => list("nan", "nan", "-inf", "inf", "inf")
list(" 255\n" toBase(16), "0x1f" toBase(2))   // => list("ff", "11111")
"12abc" toBase(16)                       // raises: not a whole number
"18446744073709550000" toBase(16)        // raises: not a whole number within 64 bits
(2 ** 32) asUint32Buffer                 // raises: uint32 cannot hold 4294967296
list(55296 asCharacter, (-1) asCharacter, 1114112 asCharacter, 1e300 isLetter)   // => list(nil, nil, nil, false)

n := 0; 2.5 repeat(n = n + 1); (-1) repeat(n = 100); (0 / 0) repeat(n = 100); n   // => 3
(1 / 0) repeat(i, if(i == 4, break(i)))  // => 4
1 + "2"                                  // raises: Number

// A seeded generator is ordinary data.
dice := Random clone setSeed(7); twin := Random clone setSeed(7); dice integer(1000) == twin integer(1000)   // => true
try(atomic(dice value; Exception raise("undone"))); dice value == twin value   // => true
Random clone setSeed(0) bytes(8) asHex   // => "afcd1d7b39a820e2"
seen := list; 200 repeat(seen appendIfAbsent(dice integer(-1, 2))); seen sort   // => list(-1, 0, 1)
Random integer(Number longMin, Number longMax) type   // => "Number"
Random clone setSeed(0.25) value == Random clone setSeed(0.75) value   // => false
seen := list; 100 repeat(seen appendIfAbsent(dice integer(0.5, 2.5))); seen sort   // => list(1, 2)
Random integer(1e30)                     // raises: within 64 bits
Random integer(0)                        // raises: no integer
UUID uuid == UUID uuid                   // => false
UUID uuid matchesRegex("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")   // => true
