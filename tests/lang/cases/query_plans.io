// What the planner chooses, and how many rows that examines.

Class define("Sale", slot("n"); slot("rare"); slot("half"); slot("day"); slot("org"); slot("name"); slot("note")
    index("rare"); index("half"); index("day"); index("org", "day", "name")
)
for(i, 0, 599, Sale make(n := i, rare := i % 200, half := i % 2, day := (i / 6) floor, org := i % 3, name := "s" .. i % 7))
plan := method(query, found := query explain; list(found at("index"), found at("examined"), found at("rows")))
sorts := method(query, query explain at("sorts"))

// By counts, whatever the order of the tests and however many an index serves.
plan(Sale where(half == 1 and rare == 7)) // => list("rare", 3, 3)
plan(Sale where(rare == 7 and half == 1)) // => list("rare", 3, 3)
plan(Sale where(half == 1 and day > 97)) // => list("day", 12, 6)
plan(Sale where(org == 1 and day >= 0 and rare < 1)) // => list("rare", 3, 1)
plan(Sale where(half == 1 and rare in(list(1, 2)))) // => list("rare", 6, 3)
plan(Sale where(n == 5)) // => list(nil, 600, 1)

// An index that gives the order is worth more under a limit, unless few rows match.
plan(Sale where(half == 1) orderBy(day) limit(2)) // => list("day", 4, 2)
plan(Sale where(rare == 7) orderBy(day) limit(2)) // => list("rare", 3, 2)
plan(Sale where(half == 1) orderBy(day)) // => list("half", 300, 300)

// It gives that index up if the matches come late.
Class define("Late", slot("at"); slot("isNew"); index("at"); index("isNew"))
for(i, 1, 1500, Late make(at := i, isNew := i > 1400))
late := Late where(isNew == true) orderBy(at) limit(2)
list(late map(at), late sum(at), plan(late) first, plan(late) second < 900) // => list(list(1401, 1402), 2803, "isNew", true)

// Alternatives
plan(Sale where(rare == 7 or day == 1)) // => list("rare or day", 8, 8)
Sale where(rare == 7 or day == 1) map(n) // => list(6, 7, 8, 9, 10, 11, 207, 407)
plan(Sale where(rare == 7 or rare == 8 or rare == 7)) // => list("rare", 6, 6)
plan(Sale where(half == 1 and (rare == 7 or rare == 8))) // => list("rare", 6, 3)
plan(Sale where(org == 1 and (day == 3 or day == 9))) // => list("org,day,name", 4, 4)
plan(Sale where((org == 1 and day == 3) or (org == 2 and day == 9))) // => list("org,day,name", 4, 4)
plan(Sale where((n > 3 or note == 1) and (rare == 7 or rare == 8))) // => list("rare", 6, 6)
plan(Sale where(not(not(rare == 7) and not(day == 1)))) // => list("rare or day", 8, 8)
plan(Sale where(false or rare == 7)) // => list("rare", 3, 3)
plan(Sale where(rare == 7 or n == 1)) // => list(nil, 600, 4)
plan(Sale where(rare == 7 or not(day == 1))) // => list(nil, 600, 595)

// A row that an index may skip does not fail a scan either.
Sale where(if(n == 3, Exception raise("three"), true) and (n == 7 or n == 8)) count // => 2
Sale where(if(n == 7, Exception raise("seven"), true) and (rare == 7 or rare == 8)) count // raises: seven

// Several keys, in any directions.
mixed := Sale orderBy(descending(org), day, descending(name)) limit(4)
list(mixed map(n), sorts(mixed), plan(mixed)) // => list(list(5, 2, 11, 8), false, list("org,day,name", 4, 4))
Sale orderBy(descending(org), day, descending(name)) descending limit(2) map(n) // => list(597, 594)
negated := Sale where(org == 0) orderBy(-day, name) limit(3)
list(negated map(n), sorts(negated), plan(negated) second) // => list(list(597, 594, 588), false, 3)
sorts(Sale where(org == 0) orderBy(org, day, name)) // => false
partly := Sale orderBy(descending(day), -n) limit(8)
list(partly map(n), sorts(partly), plan(partly)) // => list(list(599, 598, 597, 596, 595, 594, 593, 592), true, list("day", 12, 8))
Class define("Odd", slot("x"); slot("y"); index("x", "y"))
list(1, nil, 0 / 0, 2) foreach(x, list(nil, 1, 2) foreach(y, Odd make(x := x, y := y)))
show := method(query, query map(row, "#{row x}#{row y}" interpolate) join(" "))
show(Odd orderBy(descending(x), y)) // => "nan1 nan2 nannil 21 22 2nil 11 12 1nil nil1 nil2 nilnil"
show(Odd orderBy(-x, descending(y))) // => "22 21 2nil 12 11 1nil nan2 nan1 nannil nil2 nil1 nilnil"

// Offsets
Sale instances offset(597) map(n) // => list(597, 598, 599)
Sale where(half == 1) offset(2) offset(1) limit(2) map(n) // => list(7, 9)
Sale orderBy(-n) offset(1) limit(2) sum(n) // => 1195
list(Sale instances offset(590) count, Sale where(half == 1) offset(290) limit(20) count, Sale instances offset(601) count) // => list(10, 10, 0)
list(Sale orderBy(day) offset(12) first n, Sale orderBy(day) offset(12) min(day), Sale instances offset(1e30) first) // => list(12, 2, nil)
Sale instances offset(-1) // raises: an offset cannot be negative
Sale instances offset(0.5) // raises: an offset must be a whole number
Sale instances limit(5) offset(5) // raises: offset must come before limit
Sale instances offset(5) where(n > 1) // raises: must come before limit and offset

// Through references
Class define("Client", slot("city"); index("city"))
Class define("Bill", slot("client") references("Client"); slot("org"); slot("total") ofType(Number); slot("memo"); index("org", "total"))
Class define("Item", slot("bill") references("Bill"); slot("qty"); index("qty"))
clients := list; 10 repeat(i, clients append(Client make(city := "c" .. i)))
for(i, 0, 39, bill := Bill make(client := clients at(i % 10), org := i % 20, total := i, memo := i); 3 repeat(j, Item make(bill := bill, qty := j)))
Item make(qty := 9)
plan(Item where(bill org == 3)) // => list("bill", 8, 6)
plan(Item where(bill org == 3 and bill total > 10)) // => list("bill", 4, 3)
Item where(bill org == 3) explain at("through") at("bill") at("index") // => "org,total"
plan(Item where(bill client city == "c1")) // => list("bill", 17, 12)
plan(Item where(bill memo == 3)) // => list("bill", 43, 3)
plan(Item where(bill org == 3 or qty == 9)) // => list("bill or qty", 9, 7)
plan(Item where(bill org < 15 and qty == 9)) // => list("qty", 1, 0)
list(Item where(bill org != 3) count, Item where(not(bill org == 3)) count, Item where(bill org isNil) count) // => list(114, 115, 0)
Item where(3 > bill total) count // => 9
Item where(bill total between(1, 2)) count // => 6
Item where(bill total == "3") count // raises: holds a Number
Item where(bill memo > "3") count // raises: the slot 'bill memo' of Item is compared with a Sequence

// Items of Lists, and text in any case
Class define("Post", slot("tags"); slot("by"); indexEach("tags"); index(caseless("by")))
Post make(tags := list("a", "b"), by := "Ann"); Post make(tags := list("b", 1), by := "ANN"); Post make(by := "Bo")
list(plan(Post where(tags contains("a"))), plan(Post where(tags contains(1.0)))) // => list(list("each(tags)", 1, 1), list("each(tags)", 1, 1))
plan(Post where(tags contains("a") or tags contains("b"))) // => list("each(tags)", 2, 2)
list(plan(Post where(by isEqualAnyCase("ann"))), plan(Post where(by == "ANN"))) // => list(list("caseless(by)", 2, 2), list("caseless(by)", 2, 1))
Post where(by in(list("Ann", "ann", "Bo"))) map(by) // => list("Ann", "Bo")
Post make(tags := "banana"); Post make(tags := Object clone do(contains := method(item, item == "a")))
list(Post where(tags contains("a")) count, Post where(tags contains("nan")) count) // => list(3, 1)

// The plain first column of such an index gives an order.
Class define("Login", slot("org"); slot("name"); index("org", caseless("name")))
list(2, nil, 1) foreach(org, Login make(org := org, name := "Ann"))
list(Login orderBy(org) limit(1) map(org), Login orderBy(org) descending limit(9) map(org)) // => list(list(1), list(2, 1, nil))
list(Login instances min(org), Login instances max(org), plan(Login orderBy(org) limit(1))) // => list(1, 2, list("org,caseless(name)", 1, 1))

// A falling column of single rows, ties, NaN and nil, unique or not.
Class define("Fall", slot("n"); slot("v"); slot("u"); index("v"); uniqueIndex("u"))
list(5, nil, 3, 9, 3, 0 / 0, 1, 8, 1, nil, 7, 0) foreach(n, v, Fall make(n := n, v := v, u := if(v, n * 2, nil)))
Fall orderBy(descending(v)) map(n) // => list(5, 3, 7, 10, 0, 2, 4, 6, 8, 11, 1, 9)
Fall orderBy(-v) map(n) // => list(3, 7, 10, 0, 2, 4, 6, 8, 11, 5, 1, 9)
Fall where(v > 1 and v < 9) orderBy(-v) limit(4) map(n) // => list(7, 10, 0, 2)
Fall orderBy(-v, -n) limit(5) map(n) // => list(3, 7, 10, 0, 4)
Fall orderBy(-u) map(n) // => list(11, 10, 8, 7, 6, 5, 4, 3, 2, 0, 1, 9)

// One member of an `in`, or one target of a path, is an equality, so the next column gives the order.
plan(Sale where(org in(list(1))) orderBy(day, name) limit(2)) // => list("org,day,name", 2, 2)
Class define("Visit", slot("client") references("Client"); slot("n"); index("client", "n"))
for(n, 1, 100, Visit make(client := clients at(n % 2), n := n))
latest := Visit where(client city == "c1") orderBy(-n) limit(2)
list(latest map(n), sorts(latest), plan(latest)) // => list(list(99, 97), false, list("client,n", 3, 2))

// Several ranges are merged in the order, so a page examines only its own rows.
Class define("Shop", slot("n"); slot("city"); slot("visits") inverse("Trip", "shop"); index("city"))
Class define("Trip", slot("n"); slot("shop") references("Shop"); slot("org"); slot("by"); slot("state"); slot("day"); slot("note")
    index("org", "day"); index("by"); index("by", "day"); index("shop", "day"); index("org", "state", "day", "n"); textIndex("note")
)
shops := list(0, 1, 2, 3) map(i, Shop make(n := i, city := if(i < 2, "Oslo", "Rome")))
for(i, 0, 599, Trip make(n := i, shop := shops at(i % 4), org := i % 3, by := i % 5, state := i % 2, day := if(i < 598, (i / 4) floor, nil), note := "late"))
page := method(query, list(query map(n), plan(query) second, sorts(query)))
page(Trip where(org in(list(0, 2))) orderBy(day) limit(4)) // => list(list(0, 2, 3, 5), 4, false)
page(Trip where(org in(list(0, 2))) orderBy(-day) limit(4)) // => list(list(596, 597, 593, 594), 4, false)
page(Trip where(org in(list(0, 1, 2)) and day > 99) orderBy(day) limit(2)) // => list(list(400, 401), 2, false)
page(Trip where(org in(list(0, 2)) and state == 1) orderBy(descending(day), descending(n)) limit(3)) // => list(list(597, 593, 591), 3, false)
page(Trip where(org in(list(0, 2))) orderBy(day, n % 2) limit(2)) // => list(list(0, 2), 3, true)
page(Trip where(org == 0 or by == 0) orderBy(descending(day)) limit(4)) // => list(list(597, 594, 595, 588), 4, false)
page(Trip where(shop city == "Oslo") orderBy(descending(day)) limit(3)) // => list(list(596, 597, 592), 5, false)
page(Trip where(by in(list(1, 2))) limit(3)) // => list(list(1, 2, 6), 3, false)
Trip where(org in(list(1, 2))) orderBy(-day) offset(397) limit(9) map(n) // => list(2, 598, 599)
Trip where(org == 2 or org == 1) orderBy(org, day) limit(2) map(n) // => list(1, 4)

// A search among the few rows of another index looks at no other match.
plan(Trip search("late") where(org == 1 and day == 7)) // => list("text(note) and org,day", 2, 2)

Shop where(visits) count // raises: write visits isEmpty not
Shop where(visits isEmpty not) count // => 4
