// modes: plain unoptimized stress restarts
// A sum loses nothing on its way.
most := Number longMax; nil
list(list(most, 1, -3), list(-3, most, 1), list(most, most, -2, -most)) map(sum) unique   // => list(9223372036854775805)
list(list(most, most) average, list(most, most) sum, list(1, 2) average)   // => list(most, 2 ** 64, 1.5)
list(list(1e16, 1.0, -1e16) sum, list(0.1, 0.2, 0.3) sum, list(most, 0.5, -most) sum)   // => list(1, 0.6, 0.5)
list(list(1e308, 1e308, -1e308) sum, list(1e308, 1e308) average, list(1e308, 1e308) sum)   // => list(1e308, 1e308, 1 / 0)
list(list(1 / 0, 1) sum, list(1 / 0, -1 / 0) sum) map(asString)   // => list("inf", "nan")
many := list; 2500 repeat(many append(most)); 2500 repeat(many append(0 - most)); many append(7) sum   // => 7
list sum                                 // => nil
list average                             // raises: no average
list(1, nil) sum                         // raises: must be a Number
list(vector(1, 2), vector(3, 4)) average   // => vector(2, 3)
Slow := Object clone do(setSlot("+", method(other, wait(1); 6))); list(Slow, 1) average   // => 3

// min and max give the first of the best, and ask keys that are no numbers.
list(many min, many max, list max, list("b", "a", "c") min, list("a", "bb", "cc") max(size))   // => list(0 - most, most, nil, "a", "bb")
f := method(to, list(1, 5, 9) max(% to)); f(6)   // => 5
Rank := Object clone do(n ::= 0; late := method(wait(1); n); setSlot(">", method(other, wait(1); n < other n))); nil
ranks := list(2, 1, 3) map(n, Rank clone setN(n)); list(ranks max n, ranks max(late) n)   // => list(1, 3)
list(1, 2) max(x, x)                     // raises: max
l := list(1, 2, 3); l max(+(l pop))      // raises: loop over a clone

// A loop never skips or repeats an item because its List changed.
l := list(1, 2, 3); l foreach(x, l remove(x))   // raises: loop over a clone
l := list(1, 1, 2); l foreach(i, x, if(i == 0, l removeAt(i)))   // raises: loop over a clone
l := list(1, 2); l foreach(x, if(l size < 3, l prepend(0)))   // raises: loop over a clone
l := list(1, 2, 3); l map(x, l removeFirst)   // raises: loop over a clone
l := list(1, 2); l selectInPlace(x, if(x == 2, l removeFirst); true)   // raises: loop over a clone
l := list(1, 2, 3); l reduce(a, b, l removeFirst)   // raises: loop over a clone
l := list(1, 2, 3); l reverseForeach(x, l removeFirst)   // raises: loop over a clone
l := list(1, 2, 3); l foreach(x, wait(1); l removeFirst)   // raises: loop over a clone
s := "abc" asMutable; s foreach(c, s removeAt(0))   // raises: loop over a clone
l := list(1, 2, 3); l foreach(x, if(x == 2, l remove(x); break)); l   // => list(1, 3)
l := list(1, 2, 3); l foreach(i, x, if(x < 3, l atPut(i, 0) append(9))); l   // => list(0, 0, 3, 9, 9)
l := list(1, 1, 2, 1); l reverseForeach(i, x, if(x == 1, l removeAt(i))); l   // => list(2)
l := list(1, 2, 3); l foreach(x, if(x == 1, l remove(x); l append(9)))   // raises: loop over a clone
l := list(1, 2, 3); l foreach(x, if(x == 2, l append(9) removeFirst; list(1) foreach(y, y)))   // raises: loop over a clone
l := list(1, 2, 3); l map(x, l prepend(l pop))   // raises: loop over a clone
l := list(1, 2, 3); l foreach(i, x, l removeAt(i); l atInsert(i, x * 2)); l   // => list(2, 4, 6)
l := list(1, 2, 3); l foreach(i, x, l removeAt(i); l prepend(x)); l   // => list(3, 2, 1)
l := list(1, 1, 2); other := list(0); l foreach(i, x, l atPut(i, 5); other prepend(x)); other   // => list(2, 1, 1, 0)
l := list(1, 2); l map(x, try(atomic(l removeFirst; Exception raise("undo"))); x)   // => list(1, 2)
l := list(1, 2, 3); l clone foreach(x, l remove(x)); l   // => list

// A loop over a Sequence resumes.
codes := list; "añ" foreach(c, wait(1); codes append(c)); codes   // => list(97, 241)

// A loop's variable is only a name.
list(1, 5) select(> 1, < 5)              // raises: the name of a variable
list(1) map(x + 1, x)                    // raises: the name of a variable
list(1) reduce(+ 1)                      // raises: the name of a variable
list(1) map(
    x
    , x + 1)                             // => list(2)

// Other languages' callbacks and comparators would give every item, or any order.
list(1, 5) select(block(x, x > 1))       // raises: would not run this block
list(1, 5) foreach(method(x, x println)) // raises: would not run this block
Map with("a", 1) detect("a > 1")         // raises: would not run this block or text
list(list(1, 5) map("a"), list(1, 5) map(x, block(y, x + y)) last call(1))   // => list(list("a", "a"), 6)
list(3, 1, 2) sortBy(block(a, b, a - b))   // raises: must give true or false
list(3, 1, 2) sortInPlaceBy(block(a, b, a compare(b)))   // raises: must give true or false
list(3, 0 / 0, 2) sortBy(block(a, b, a compare(b) < 0)) first   // => 2
