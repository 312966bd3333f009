// A Decimal is exact, and keeps its places.
d := method(text, text asDecimal); s := method(call evalArgs map(asString) join(" ")); nil
s(d("0.10") + d("0.2"), d("19.90") * 3, 3 * d("19.90"), 1 - d("0.01"), 1 / d("8"), d("10.00") / 4, 7 % d("2.5"))   // => "0.30 59.70 59.70 0.99 0.125 2.50 2.0"
s(d("-0.00"), d("0.00") negate, d("-1") * 0, d("-0.001") round(2), -d("1.50"))   // => "0.00 0.00 0 0.00 -1.50"
s(d(" +.5\n"), d("5."), d("1e3"), d("1.50E-3"), d("007"), d("0e9"))   // => "0.5 5 1000 0.00150 7 0"
s(Number longMax asDecimal + 1, Number longMin asDecimal abs, d("100") / d("0.5"))   // => "9223372036854775808 9223372036854775808 200"
s(0.1 asDecimal, (0.1 + 0.2) asDecimal, 1e22 asDecimal, 2.675 asDecimal round(2))   // => "0.1 0.30000000000000004 10000000000000000000000 2.68"
s(d("2") / 3, d("1.05") ** 3, d("0") ** 0, 0 max(d("-1.5")), 5 min(d("1.5")))   // => "0.6666666666666666666666666666666667 1.157625 1 0 1.5"
list(d("1") type, (0 max(d("-1"))) type, d("1") isKindOf(Number), 1 isKindOf(Integer), 1.5 isKindOf(Integer))   // => list("Decimal", "Decimal", false, true, false)

// What cannot be exact raises.
d("1,5")   // raises: no commas
list("", ".", "-", "NaN", "inf", "Infinity", "1e", "1.2.3", "0x10", "$5", "1 000", "5\0", "--5") map(t, try(d(t)) error containsSeq("not a decimal")) unique   // => list(true)
(1 / 0) asDecimal   // raises: not a decimal
d("1" .. "0" repeated(33) .. "1")   // raises: more than 34 digits
d("9" repeated(34)) + 2   // raises: more than 34 digits
(d("9" repeated(34)) + 1) asString size   // => 35
(d("1") / 3) + 100   // raises: round the operands
d("1.1") ** 100   // raises: more than 34 digits
d("1.1") ** 0.5   // raises: must be an integer
d("1") / 0   // raises: divides by zero
0 / d("0.00")   // raises: divides by zero
d("1") % 0   // raises: divides by zero
list(d("1e99") asString size, d("1e-100") asString size)   // => list(100, 102)
d("1e100")   // raises: 100 places
d("1e-101")   // raises: 100 places
d("1e99999999999999999999")   // raises: 100 places
d("1e-60") * d("1e-60")   // raises: 100 places
d("1e33") round(2)   // raises: more than 34 digits
d("1.5") round(0, "bankers")   // raises: halfEven
d("1.5") asInteger   // raises: has a fraction
d("1e19") asInteger   // raises: 64 bits

// No operator mixes it with a float.
ops := list("+", "-", "*", "/", "%", "min", "max", "==", "!=", "<", "<=", ">", ">="); nil
ops map(op, list(try(d("1.5") perform(op, 1.5)), try(1.5 perform(op, d("1.5"))))) flatten map(error containsSeq("\"1.5\" asDecimal")) unique   // => list(true)
1.5 + d("1")   // raises: cannot mix
1 between(d("0"), 2.5)   // raises: cannot mix
list(d("1"), 0.5) sum   // raises: cannot mix

// Equal values are one key. All numbers have one order.
list(d("19.90") == d("19.9"), 2 == d("2.00"), d("2.00") == "2.00", d("2") == nil, 1 between(d("0.5"), 2))   // => list(true, true, false, false, true)
list(d("19.90") uniqueId == d("19.9") uniqueId, d("2.00") uniqueId == 2 uniqueId, d("2.5") uniqueId == d("2.6") uniqueId)   // => list(true, true, false)
SortedMap with(d("19.90"), 1, d("19.9"), 2, d("2.00"), 3, 2, 4, 0.5, 5, d("0.50"), 6) keys map(k, k type .. k)   // => list("Number0.5", "Decimal0.5", "Number2", "Decimal19.9")
list(d("0.1"), 0.1, 1, d("-1e30"), 0 / 0, -1 / 0) sort map(type)   // => list("Number", "Decimal", "Decimal", "Number", "Number", "Number")
s(list(d("1.10"), 2, d("0.2")) sum, list(d("1.00"), 2) average, list(d("1.5"), 2, d("0.1")) min)   // => "3.30 1.50 0.1"
wide := SortedMap with(list(9007199254740993, "a"), 1, list(d("9007199254740993.5"), "a"), 2); wide withPrefix(list(9007199254740993)) size   // => 1

// Text
s(d("-1234567.895") format(2), d("-123.4") format, d("1234.5") format(2, ".", ","), d("1250") round(-2, "halfDown"))   // => "-1,234,567.90 -123.4 1.234,50 1200"
d("1234.5") format(2, ".")   // raises: differs from the separator
d("2.345") asString(7, 2)   // => "   2.35"
Map with("a", list(d("19.90"))) asJson   // => "{\"a\":[\"19.90\"]}"
doString(list(d("-19.90")) serialized) asString .. d("1.0")   // => "list(-19.90)1.0"

// Declared types
Class define("Bill", slot("total") ofType(Decimal) initValue(0); slot("qty") ofType(Integer); slot("rate") ofType(Number); slot("cap") allocation("class") ofType(Decimal) initValue(5); slot("code"); index("total"); uniqueIndex("code")); nil
list(Bill instances sum(total) type, Bill instances average(total))   // => list("Decimal", nil)
bill := Bill make(qty := 4.0, code := d("2.00")); list(bill total type, bill cap type, bill qty isKindOf(Integer))   // => list("Decimal", "Decimal", true)
bill total = 5; bill qty = d("3.00"); s(bill total / 2, bill qty, bill qty type)   // => "2.5 3 Number"
bill total = 19.99   // raises: takes a Decimal, not 19.99, a float
Bill make(qty := 1.5)   // raises: takes an Integer, not 1.5
bill qty = d("1.5")   // raises: takes an Integer
bill qty = 2 ** 60 + 0.5   // raises: may have been rounded
bill rate = d("1.5")   // raises: asNumber
Bill make(code := 2)   // raises: code
Bill make(total := d("19.90"), qty := 1, code := d("9007199254740993.5")); Bill make(code := 9007199254740993) code   // => 9007199254740993
Bill make(code := d("9007199254740993.50"))   // raises: code
list(Bill where(total > 5) count, Bill where(total == d("19.9")) count, Bill where(qty < 1.5) count, Bill where(qty < total) count)   // => list(1, 1, 1, 2)
Bill where(total > 19.99) count   // raises: "19.99" asDecimal
Bill find(total := 19.9)   // raises: asDecimal
Bill where(total in(list(19.9))) count   // raises: asDecimal
Bill where(total * 2 > 19.99) count   // raises: cannot mix
s(Bill instances sum(total), Bill instances max(total), Bill instances sum((total * qty / 3) round(2)))   // => "24.90 19.90 11.63"
Bill instances summarize(all := sum(total / 7))   // raises: round what is added

// With no declared type, a query that meets the other kind raises, with an index or without.
Class define("Loose", slot("a"); slot("b"); slot("f"); index("a"); index("f")); Loose make(a := 0, b := 0); Loose make(a := d("19.99"), b := d("19.99"), f := 19.99); nil
list("a > 19.99", "b > 19.99", "a == 19.99", "b == 19.99", "a in(list(19.99))", "b in(list(19.99))", "a < 5.5", "a == f", "f == d(\"19.99\")", "a == 19.99 or f == 1") map(c, try(doString("Loose where(" .. c .. ") count")) ?error ?containsSeq("Decimal with a float")) unique   // => list(true)
Class define("Owner", slot("loose") references("Loose"); slot("bill") references("Bill")); Loose instances foreach(l, Owner make(loose := l, bill := bill)); nil
list(Owner where(loose a == d("19.990")) count, Owner where(bill total >= 5) count)   // => list(1, 2)
Owner where(loose a == 19.99) count   // raises: float
Owner where(loose b > 19.99) count   // raises: float
Owner where(bill total > 19.99) count   // raises: float
Loose where(a == 19.99 or a == 7) count   // raises: float
Loose find(a := 19.99)   // raises: Decimal with a float
Loose make(b := 0.5); Loose instances sum(b)   // raises: cannot mix

// A migration converts integers by itself, and floats by a step.
Class define("Item", slot("n"); slot("price"); index("price")); Item make(n := 2, price := 0.1 + 0.2); nil
Class define("Item", slot("n") ofType(Decimal); slot("price") ofType(Decimal); index("price"); migrate(1, method(old, price = old price asDecimal round(2)))); nil
item := Item find(price := d("0.3")); s(item price, item n type)   // => "0.30 Decimal"
