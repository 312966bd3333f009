// modes: plain unoptimized stress restarts
// A site that has met its common case many times still gives the general rule's answer for the others.

// Writes to a typed slot.
Class define("Typed", slot("n") ofType(Number); slot("i") ofType(Integer); slot("d") ofType(Decimal); slot("t") ofType(Sequence) required); nil
row := Typed make(n := 0, i := 0, d := 0, t := ""); nil
each := method(values, write, values map(v, outcome := "ok"; try(write call(v)) catch(outcome = "refused"); outcome) join(" "))
each(list(1, 2, 2.5, 1e300, "3", true, 1 asDecimal, nil, 4), block(v, row n = v))   // => "ok ok ok ok refused refused refused ok ok"
each(list(1, 2, 2.5, "3", 3.0), block(v, row i = v))   // => "ok ok refused refused ok"
row i isKindOf(Integer)   // => true
each(list("1.5" asDecimal, "2.5" asDecimal, 0.5, 3), block(v, row d = v)); row d type   // => "Decimal"
each(list("a", "b", nil, 5, "c" asMutable), block(v, row t = v))   // => "ok ok refused refused ok"
row t isMutable   // => false
Class define("Typed", slot("n") ofType(Integer); slot("i"); slot("d"); slot("t")); nil
each(list(1, 2, 2.5), block(v, row n = v))   // => "ok ok refused"

// List's at, atPut and append.
read := method(items, index, items at(index))
list(0, 1, -1, 3, -4, 1.5) map(i, read(list(7, 8, 9), i))   // => list(7, 8, 9, nil, nil, 8)
odd := list(1) do(at := method(i, "mine")); list(list(5), list(6), odd, "A") map(items, read(items, 0))   // => list(5, 6, "mine", 65)
put := method(items, index, items atPut(index, 0))
put(list(1, 2), 0) .. put(list(1, 2), 1); put(list(1, 2), 2)   // raises: index out of bounds
kept := list(1, 2); nil
put(list(1), 0); put(list(1), 0); try(atomic(put(kept, 0); Exception raise("undo"))); kept   // => list(1, 2)
thief := Object clone; thief at := List getSlot("at"); read(list(1), 0); read(list(1), 0); read(thief, 0)   // raises: needs a List
grow := method(items, for(i, 1, 40, items append(i)); items)
grow(kept) size   // => 42
kept last   // => 40

// A number's methods.
size := method(x, x abs)
list(-1, -2.5, -1e300) map(x, size(x))   // => list(1, 2.5, 1e300)
size(-1); Number abs := method("new"); size(-1)   // => "new"

// The code in a template.
sum := method("#{1 + 2 * 3}" interpolate)
3 repeat(sum); sum   // => "7"
sum; OperatorTable addOperator("+", 1); sum   // => "9"

// Short fractions are written by a way of their own.
list(0.5, -0.05, 19.99, 0.000001, 0.0000001, 1.000001, 99999999999999.9, 0.1 + 0.7) join(" ")   // => "0.5 -0.05 19.99 0.000001 0.0000001 1.000001 99999999999999.9 0.7999999999999999"

// A body that only reads a slot.
Parcel := Object clone do(mass := 1); parcels := list(Parcel clone, Parcel clone, Parcel clone); nil
parcels map(p, p mass = 2); parcels at(1) mass := method(7); parcels map(mass)   // => list(2, 7, 2)
parcels at(2) removeSlot("mass"); parcels map(mass)   // => list(2, 7, 1)
weigh := method(items, items map(mass))
weigh(parcels); parcels at(0) mass := "heavy"; weigh(parcels)   // => list("heavy", 7, 1)
weigh(list(parcels at(0), parcels at(0), 5))   // raises: does not respond to 'mass'
show := method(v, "<#{v}>" interpolate)
list(1, 2.5, "a", "b" asMutable, nil, method(3), list(1)) map(v, show(getSlot("v"))) join   // => "<1><2.5><a><b><nil><3><list(1)>"

// A literal where the method takes code.
counts := Map clone; runs := 0; nil
list("a", "b", "a", "a") foreach(k, counts atPut(k, counts at(k, 0) + 1)); counts at("a")   // => 3
3 repeat(counts at("a", runs = runs + 1)); runs   // => 0
3 repeat(counts at("z", runs = runs + 1)); runs   // => 3
list("a", "y", "z") map(k, counts atIfAbsentPut(k, 9))   // => list(3, 9, 9)
2 repeat(counts at("a", 0, 1))   // raises: at most
list(1, 2, 3) map(n, n perform("+", 10))   // => list(11, 12, 13)

// `and` and `or`, as values and as conditions.
truths := list(nil, false, true, 0); nil
pairs := method(rule, truths map(a, truths map(b, rule call(a, b) asString exSlice(0, 1)) join) join(" "))
pairs(block(a, b, a and b))   // => "ffff ffff fftt fftt"
pairs(block(a, b, a or b))   // => "fftt fftt tttt tttt"
pairs(block(a, b, if(a and b, "y", "n")))   // => "nnnn nnnn nnyy nnyy"
pairs(block(a, b, if(a or b, "y", "n")))   // => "nnyy nnyy yyyy yyyy"

// The length of text, wherever its wide characters fall among the machine's words.
wrong := list(); for(before, 0, 18, for(after, 0, 9, t := "a" repeated(before) .. "€é" .. "b" repeated(after); if(t size != before + after + 2 or t asMutable appendSeq(t) size != 2 * t size, wrong append(t)))); wrong   // => list()
