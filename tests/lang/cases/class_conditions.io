// What conditions and keys mean. `both` runs a query with indexes and without; `split` also checks its complement.

Class define("Owner", slot("name"); slot("age"))
Class define("Plain",
    slot("id"); slot("org"); slot("cents"); slot("qty"); slot("paidAt"); slot("owner"); slot("tags")
    slot("worth") virtual(method(cents * qty))
    slot("rate") allocation("eachSubclass")
    total := method(cents * qty)
    isSmall := method(qty < 3)
    isUnpaid := method(paidAt == nil)
    state := method(if(paidAt, "paid", "open"))
    above := method(least, self cents - 1 > least)
)
Class define("Quick", Plain, index("org"); index("cents"); index("org", "paidAt"); index("qty"))
Class define("Slow", Plain)
ann := Owner make(name := "ann", age := 30); anon := Owner make; day := Date fromNumber(5)
list(Quick, Slow) foreach(class,
    class make(id := "a", org := "x", cents := 200, qty := 2, paidAt := day, owner := ann, tags := list("p"))
    class make(id := "b", org := "y", cents := 90, qty := 5, paidAt := nil, owner := anon, tags := list)
    class make(id := "n", org := nil, cents := nil, qty := nil, paidAt := nil, owner := nil, tags := nil)
    class make(id := "u")
)
ids := method(rows, rows map(row, row id) join)
both := method(
    answers := list(Quick, Slow) map(class,
        answer := nil
        failure := try(
            answer = call argAt(0) doInContext(class, call sender)
            if(answer isKindOf(Query), answer = ids(answer))
        )
        if(failure, "raised: " .. failure error asMutable replaceSeq(class type, "T"), answer)
    )
    if(answers first != answers second, return answers)
    if(answers first isKindOf(Sequence) and answers first beginsWithSeq("raised"), Exception raise(answers first))
    answers first
)
split := method(
    test := call argAt(0) code
    found := list(test, "(" .. test .. ") not", "not(" .. test .. ")") map(text, doString("both(where(" .. text .. "))"))
    rest := list("a", "b", "n", "u") select(letter, found first containsSeq(letter) not) join
    if(found second == rest and found third == rest, found first, found)
)

// Unbound is nil.
list(split(paidAt == nil), split(nil == paidAt), split(paidAt isNil), split(paidAt != nil), split(paidAt)) // => list("bnu", "bnu", "bnu", "a", "a")
list(split(org != "x"), split(org in(list(nil, "y"))), split(cents == qty), split(cents != qty)) // => list("bnu", "bnu", "nu", "ab")
list(split(thisRow org == nil), split(owner name == nil), split(org ifNilEval("z") == "z")) // => list("nu", "b", "nu")
list(both(find(org := nil) id), both(find(org := "y", paidAt := nil) id), split(rate == nil)) // => list("n", "b", "abnu")
split(thisRow slotBound("org")) // => "abn"

// A test that orders nil is false.
list(split(cents < 100), split(100 > cents), split((cents) <= 90), split(cents between(0, 100))) // => list("b", "b", "b", "b")
list(split(cents >= nil), split(nil <= cents), split(cents between(nil, 100)), split(qty <= cents)) // => list("", "", "", "ab")
list(split(qty < cents * 2), split(owner age < 40), split(40 > owner age), split(thisRow qty < 3)) // => list("ab", "a", "a", "a")
list(split(if(qty < 3, "few", "many") == "many"), split(org beginsWithSeq("")), split("xx" > org asUppercase)) // => list("bnu", "ab", "ab")
split(list(qty, 1) max == 1) // => "nu"

// So is one that sends nil a message that it lacks, or gives it to one that cannot take it.
list(split(org size > 0), split(org size != 7), split(owner name == "ann"), split(owner name size < 9)) // => list("ab", "ab", "a", "a")
list(split(cents + 1 > 3), split(1 + cents > 3), split(cents - 1 < 0), split(-cents < 0), split((cents) * 2 > 0)) // => list("ab", "ab", "", "ab", "ab")
list(split(tags contains("p")), split(tags first size == 1), split("xyz" containsSeq(org))) // => list("a", "a", "ab")
split(Date fromNumber(9) - paidAt != nil) // => "a"
list(split(paidAt - day != nil), split(paidAt asString("%Y") == "1970")) // => list("a", "a")
list(both(instances sum((paidAt - Date fromNumber(1)) totalSeconds)), both(instances groupBy(paidAt asString("%Y")) keys)) // => list(4, list(nil, "1970"))
list(split(cents > 100 or org isNil), split(org size > 0 and qty > 2), split(not(cents > 100) and org)) // => list("anu", "b", "b")

// A nil that is not the row's is still an error, and so is any other.
nothing := nil
both(where(org size > nothing size)) // raises: nil does not respond to 'size'
both(where(org == nothing asString("%Y") .. org)) // raises: takes no arguments
both(where(cents - day > 0)) // raises: must be a Number
both(where(cents + nothing > 0)) // raises: must be a Number
both(where(org ifNilEval(misspelt) == "x")) // raises: does not respond to 'misspelt'
both(where(org sizee > 0)) // raises: does not respond to 'sizee'
list(nil < 1, try(Slow find(id := "u") org) type) // => list(true, "UnboundSlot")

// Methods and virtual slots
list(split(total > 420), split(total != 400), split(worth > 420), split(worth == nil), split(above(100))) // => list("b", "b", "b", "nu", "a")
list(split(isSmall), split(isUnpaid), split(state == "open"), split(total + 1 > 0), split(state size == 4)) // => list("a", "bnu", "bnu", "ab", "abnu")
Object clone do(isSmall := true; ask := method(Slow where(isSmall) count)) ask // => 1
method(total, Slow where(cents > total)) call(1) // raises: 'total' is both a method of Slow and a local variable
Class define("Odd", Plain, slot("extra"); isSmall := method(true); slot("org") virtual(method("virtual")))
odd := Odd make(id := "o", qty := 9, cents := 1, extra := 7)
list(ids(Plain where(isSmall)), ids(Plain where(org == "virtual"))) // => list("aao", "o")
Plain where(extra == 7) count // raises: does not respond to 'extra'
extra := 1; Plain where(qty > 4) map(qty * extra) // => list(5, 5, 63)

// Aggregates skip such rows, and keys put them with nil.
list(both(instances sum(cents * qty)), both(instances sum(cents - 10)), both(instances sum(total)), both(instances sum(worth))) // => list(850, 270, 850, 850)
list(both(instances min(cents - 100)), both(instances max(org size)), both(instances sum(if(qty < 3, 1, 10)))) // => list(-10, 1, 11)
list(both(instances sum(cents ifNilEval(1))), both(instances sum(2))) // => list(292, 8)
list(both(orderBy(-cents)), both(orderBy(total) descending), both(orderBy(owner age))) // => list("abnu", "banu", "abnu")
both(instances groupBy(qty > 2) map(key, rows, list(key, ids(rows)))) // => list(list(nil, "nu"), list(false, "a"), list(true, "b"))

// Maps
wanted := Map with("org", "y", "qty", 5); other := Map with("org", "x", "qty", 5)
list(split(wanted), split(other), split(Map clone), split(Map with("org", nil)), split(Map with("worth", 400))) // => list("b", "", "abnu", "nu", "a")
list(split(wanted or cents > 100), split(cents > 0 and wanted), split(other or wanted or org isNil)) // => list("ab", "b", "bnu")
Quick where(wanted) explain at("index") // => "org"
later := Quick where(wanted); wanted atPut("org", "x") atPut("qty", 2); ids(later) // => "a"
both(where(Map with("orgg", "x"))) // raises: T has no slot 'orgg'
both(where(SortedMap clone atPut(1, 2))) // raises: must be text
both(where(Map with("org", org))) // raises: would hold for every row

// What is no condition
list(split(true), split(false), split(nothing), split(nothing != nil and org size > nothing size)) // => list("abnu", "", "", "")
split(nothing == nil or cents > nothing size) // => "abnu"
both(where("org == 1")) // raises: for every row
both(where(not(0))) // raises: for every row
both(where(org == "x" or "y")) // raises: is "y" for every row
both(where(list("org", "==", "x"))) // raises: is a List for every row
both(where(block(row, row cents > 100))) // raises: is a Block for every row
both(where(method(cents > 100))) // raises: would hold for every row
both(where(Owner where(name == org))) // raises: would hold for every row
both(where(org = "x")) // raises: cannot assign to 'org'
both(where(org := "x")) // raises: cannot assign to 'org'
both(where(org == "x"; qty == 5)) // raises: several statements
both(where(twice := qty * 2; twice > 5)) // => "b"
both(where(org == "y", qty == 2)) // => ""
both(where(org == org)) // raises: compares 'org' with itself
both(where(qty > 0 and (cents) <= cents)) // raises: compares 'cents' with itself
both(where(org asLowercase == org asLowercase)) // raises: with itself
both(where(qty between(0, qty))) // raises: with itself
both(instances sum(if(org == org, 1, 0))) // raises: with itself
both(where(?org == "x")) // raises: would ask the caller
both(where(qty > 0 or slotBound("org") not)) // raises: would ask the caller
both(instances groupBy(isKindOf(Quick))) // raises: would ask the caller
both(instances sum(if(isKindOf(Quick), cents, 0))) // raises: 'isKindOf' would ask the caller
both(where(if(qty > 0 and hasProto(Quick), true, false))) // raises: 'hasProto' would ask the caller
both(where(type == "Quick")) // raises: 'type' would ask the caller
Slow where(org == type) count // raises: 'type' would ask the caller
both(where(Quick == proto)) // raises: 'proto' would ask the caller
both(instances max(uniqueId)) // raises: 'uniqueId' would ask the caller
Plain instances sum(if(hasSlot("extra"), 1, 0)) // raises: 'hasSlot' would ask the caller
list(Plain where(thisRow type == "Odd") count, Plain instances sum(if(thisRow isKindOf(Quick), cents, 0))) // => list(1, 290)
list(both(where(tags detect(isKindOf(Sequence)))), method(type, Slow where(org == type) count) call("y")) // => list("a", 1)
Class define("Filter", slot("type"); ask := method(Slow where(org == type) count)) make(type := "y") ask // => 1
both(where("#{org}-#{qty}" interpolate == "y-5")) // => "b"
Object clone do(org := "y"; ask := method(Quick where(org == self org) count)) ask // => 1

// An index does not change which rows an expression meets.
both(where(if(org == "y", Exception raise("met"), true) and org == "x")) // => "a"
both(where(cents > 0 or Exception raise("met"))) // raises: met
both(where(id != "" or Exception raise("met"))) // => "abnu"

// Keys in variables
column := "cents"
list(both(orderBy(column)), both(orderBy("ce" .. "nts") descending), both(instances sum(column)), both(instances max(column))) // => list("banu", "abnu", 290, 200)
list(both(instances groupBy(column) keys), Quick orderBy(column) explain at("sorts")) // => list(list(nil, 90, 200), false)
both(orderBy(column .. "s") count) // raises: T has no slot 'centss'
both(where(false) sum(column .. "s")) // raises: T has no slot 'centss'
both(orderBy(1)) // raises: for every row
both(orderBy(list("org", "qty"))) // raises: is a List for every row
both(instances sum(nothing)) // raises: is nil for every row
both(instances groupBy(block(row, row org))) // raises: is a Block for every row

// Nothing that is given is ignored.
both(orderBy(cents) limit(1.5)) // raises: whole number
both(instances limit("x" asNumber)) // raises: whole number
list(both(instances limit(2.0)), both(instances limit(1e30)), both(instances limit(1) limit(3))) // => list("ab", "abnu", "a")
both(instances first(3)) // raises: takes no arguments
both(instances count(qty > 2)) // raises: takes no arguments
both(instances isEmpty(qty > 2)) // raises: takes no arguments
both(orderBy(qty) descending(false)) // raises: takes no arguments
both(instances sum(row, row qty)) // raises: at most 1 argument
both(orderBy(qty) descending orderBy(org)) // raises: cannot follow descending

// Kinds
both(where(cents > "150")) // raises: 'cents' of T is compared with a Sequence, but no instance has one there: one has a Number
both(where(org == "none" and paidAt < 5)) // raises: a Number, but no instance has one there: one has a Date
both(where(id != "" or not(cents between("a", "b"))) limit(1)) // raises: compared with a Sequence
both(where(cents beginsWithSeq("2"))) // raises: compared with a Sequence
both(where(total > "1")) // raises: compared with a Sequence
both(where(1 < qty < 3)) // raises: write a < x and x < b
both(where(paidAt year > "1960")) // raises: a Number and a Sequence have no order in common
both(where(above("5"))) // raises: no order in common
both(instances sum(if(qty + 0 < day, 1, 0))) // raises: a Number and a Date
both(where(cents > paidAt)) // raises: 'cents' and 'paidAt' of T are compared, but no instance has values of one kind there: one has a Number and a Date
both(where(org == "none" and not(id < qty))) // raises: one has a Sequence and a Number
list(split(cents > qty), split(cents == paidAt), split(qty > rate), split(qty + 0 > 2 and 1 < "a" or false)) // => list("ab", "nu", "", if(1 < "a", "b", ""))
both(where(org == ("x" or "y"))) // raises: write in(list(...))
both(where(thisRow qty == qty)) // raises: compares 'qty' with itself
both(where(message(qty > 3))) // raises: would hold for every row
both(instances select("qty > 3")) // raises: would not run this block or text
both(instances select(block(row, qty > 3))) // raises: would not run this block or text
both(where(owner > ann)) // raises: a value that has an order
list(split(cents == "200"), split(cents > 1e9), split(rate > 0), split(false and cents > "1")) // => list("", "", "", "")
Class define("Typed", slot("n") ofType(Number); slot("who") ofType("Owner"); slot("s") ofType(Sequence); uniqueIndex("n"))
Typed where(n == "5") count // raises: 'n' of Typed holds a Number, and cannot be compared with a Sequence
Typed where(s == "a" or n in(list(1, "5"))) count // raises: holds a Number
Typed where(Map with("who", 5)) count // raises: holds an Owner, and cannot be compared with a Number
Typed where(n < s) count // raises: 's', which holds a Sequence
Typed find(n := "5") // raises: holds a Number
list(Typed where(n == nil or n > 1.5 or n in(list(nil, 2)) or who == ann) count, Typed find(n := nil)) // => list(0, nil)
Class define("Loose", Typed, slot("n")); Loose make(n := "5"); Typed where(n == "5") count // => 1

// A slot that is nil nearly everywhere
Class define("Sparse", slot("k"); slot("v"); slot("w"); index("k"); index("w"))
2600 repeat(i, Sparse make(k := i)); Sparse make(k := -1, v := 1, w := 1)
Sparse where(v > "0") count // raises: compared with a Sequence
Sparse where(k == 5 and w > "0") count // raises: compared with a Sequence
Sparse where(k == -1 and v > "0") count // raises: compared with a Sequence
Sparse where(k == 5 and v > 0) count // => 0

// map, select and detect
Class define("Bill", slot("cents"); slot("qty"); factor := 2
    lines := method(Slow where(qty > 0))
    sums := method(list(lines map(qty * cents) sum, lines map(qty * self cents) sum, lines map(0 + total * factor)))
    picks := method(list(lines select(cents > qty * 50) size, lines detect(if(isSmall, false, above(qty))) id))
)
bill := Bill make(cents := 1000, qty := 1); list(bill sums, bill picks) // => list(list(850, 7000, list(800, 900)), list(1, "b"))
bill lines map("#{qty} at #{cents}" interpolate) // => list("2 at 200", "5 at 90")
bill lines map(list(1, 2) map(n, n * qty)) // => list(list(2, 4), list(5, 10))
bill lines map(evalArg(block(qty))) map(later, later call) // => list(2, 5)
bill lines map(if(qty > 2, break, qty)) // => list(2)
bill lines map(evalArg(Quick where(cents > 100) count + qty)) // => list(3, 6)
Owner where(Slow instances detect(getSlot("owner") == thisRow)) count // => 2
method(cents, bill lines map(qty * cents)) call(1) // raises: both a slot of Slow and a local variable
bill lines select(org == org) // raises: with itself
bill lines map(if(true, qty = 1)) // raises: say whose 'qty'
bill lines map(qty = qty + 1); bill lines map(qty) // => list(3, 6)

// Values whose keys do not say all about them
Class define("Bare", slot("id"); slot("v"); slot("w")); Class define("Keyed", slot("id"); slot("v"); slot("w"); index("v"); index("v", "w"))
both := method(
    answers := list(Keyed, Bare) map(class, answer := call argAt(0) doInContext(class, call sender); if(answer isKindOf(Query), ids(answer), answer))
    if(answers first == answers second, answers first, answers)
)
refill := method(values, list(Keyed, Bare) foreach(class,
    class instances foreach(delete)
    values foreach(at, value, class make(id := at asString, v := value, w := -at))
))
bytes := method(text, text asMutable setEncoding("number")); nan := "x" asNumber
refill(list(bytes("b"), "b", "a" asMutable, bytes("c"), vector(1)))
list(both(where(v == "b")), both(where(v == bytes("b")) orderBy(w)), both(where(v in(list("c", bytes("a"))))), both(find(v := "b") id)) // => list("01", "10", "23", "0")
list(both(where(v >= "b") count), both(where(v < bytes("c")) orderBy(v)), both(where(v beginsWithSeq("c")))) // => list(3, "210", "3")
list(both(where(v == vector(1))), both(where(v == bytes("") appendSeq(vector(1) clone setItemType("uint8"))))) // => list("4", "")
refill(list(vector(1))); both(where(v >= bytes("")) count) // raises: compared with a Sequence
refill(list(4.0, nan, 4, 1 / 0, -1))
list(both(where(v > 0)), both(where(v >= 1 / 0) count), both(where(v < nan)), both(where(v >= nan)), both(where(v == nan))) // => list("023", 1, "", "", "1")
list(both(where((v > 0) not)), both(where(v == 4)), both(orderBy(v))) // => list("14", "02", "40231")
refill(list(9, 2, 5, 2) map(seconds, Duration clone setSeconds(seconds)))
list(both(orderBy(v)), both(orderBy(v) descending limit(2)), both(instances min(v) totalSeconds)) // => list("1320", "02", 2)
refill(list(list(1, 10), list(1), list(1, 2), list(0, nil)))
list(both(orderBy(v)), both(orderBy(v) descending), both(instances max(v)), both(where(v == list(1)))) // => list("1320", "0231", list(1, 10), "1")
Class define("Pair", slot("v"); slot("w"); uniqueIndex("v", "w")); Pair make(v := "a", w := bytes("b"))
Pair make(v := bytes("a"), w := "b") // raises: must be unique
Pair make(v := bytes("a"), w := "c") w // => "c"

// Sums are exact.
refill(list(9223372036854775807, 1, -3)); both(instances sum(v)) // => 9223372036854775805
refill(list(1e100, 1, -1e100)); both(instances sum(v)) // => 1
