// summarize, on a Query, a List and a Map.

Class define("Bill", slot("org"); slot("total"); slot("paid"); slot("due")
    slot("tax") virtual(method(total / 10)); isLarge := method(total > 15)
)
Class define("Credit", Bill)
Bill make(org := "b", total := 10, paid := true, due := Date fromNumber(0))
Credit make(org := "a", total := 20, paid := false, due := Date fromNumber(40000000))
Bill make(org := "b", total := 30.5, paid := false)
Bill make(org := "a", total := nil, paid := true)
Bill make(total := 5, paid := true)
bills := Bill instances asList
maps := bills map(bill, m := Map clone; list("org", "total") foreach(k, if(bill slotBound(k), m atPut(k, bill slotRef(k)))); m)
objects := maps map(m, m asObject)
byId := Map clone; bills foreach(i, bill, byId atPut("k" .. i, bill))
pick := method(rows, names, rows map(row, names split map(name, row at(name))))
sources := method(list(Bill instances, bills, byId, maps, objects))
agree := method(answers, if(answers unique size == 1, answers first, answers))

agree(sources map(rows, pick(rows summarize(by(org), n := count, billed := sum(total)), "org n billed")))   // => list(list("a", 2, 20), list("b", 2, 40.5), list(nil, 1, 5))
agree(sources map(rows, pick(rows summarize(lo := min(total), hi := max(total), mean := average(total)), "lo hi mean")))   // => list(list(5, 30.5, 16.375))
agree(sources map(rows, rows summarize(x := sum(100 - total * 2)) first at("x")))   // => 269
agree(sources map(rows, pick(rows summarize(by(big := total > 15, org), n := count), "big org n")))   // => list(list(false, "b", 1), list(false, nil, 1), list(true, "a", 1), list(true, "b", 1), list(nil, "a", 1))
agree(sources map(rows, rows summarize(by(org size), by("total")) first keys))   // => list("org size", "total")
column := "org"
agree(sources map(rows, rows summarize(by(column), n := sum(1)) first asJson))   // => "{\"n\":2,\"org\":\"a\"}"
agree(list(Bill instances, bills) map(rows, pick(rows summarize(by(isLarge), t := sum(tax)), "isLarge t")))   // => list(list(false, 1.5), list(true, 5.05), list(nil, 0))
pick(Bill instances summarize(by(year := due year), last := max(due)), "year last")   // => list(list(1970, Date fromNumber(0)), list(1971, Date fromNumber(40000000)), list(nil, nil))
pick(Bill where(paid) summarize(by(org), owed := sum(if(paid, 0, total))), "org owed")   // => list(list("a", 0), list("b", 0), list(nil, 0))
pick(Bill orderBy(total) limit(2) summarize(n := count, s := sum(total)), "n s")   // => list(list(2, 15))
method(rate, bills summarize(s := sum(rate * total)) first at("s")) call(2)   // => 131
Bill instances average(total)   // => 16.375
Bill where(total > 99) average(total)   // => nil

// No rows: one Map without `by`, and none with it.
pick(Bill where(false) summarize(n := count, s := sum(total), m := min(total), a := average(total)), "n s m a")   // => list(list(0, 0, nil, nil))
pick(list summarize(n := count, s := sum(total)), "n s")   // => list(list(0, 0))
Bill where(total > 99) summarize(by(org), n := count)   // => list()
Map clone summarize(by(org), n := count)   // => list()

// Sums of integers are exact, and keys have the order of orderBy.
list(9223372036854775807, 9223372036854775807, -9223372036854775806) summarize(s := sum(thisRow)) first at("s")   // => 9223372036854775808
list(9007199254740993, 2) summarize(s := sum(thisRow)) first at("s")   // => 9007199254740995
pick(list("a", nil, 4.0, true, 4, list(1), false) summarize(by(k := thisRow), n := count), "k n")   // => list(list(false, 1), list(true, 1), list(4, 2), list("a", 1), list(list(1), 1), list(nil, 1))
list(1, 2, 3) summarize(by(odd := isOdd), s := sum(thisRow)) map(at("s"))   // => list(2, 4)
maps summarize(by(o := at("org")), n := count) size   // => 3
list(Map with("lines", list(Map with("qty", 2) asObject))) summarize(s := sum(lines map(qty) sum)) first at("s")   // => 2
wide := List clone; 700 repeat(i, wide append(Map with("k", i % 2))); wideMap := Map clone; wide foreach(i, m, wideMap atPut("" .. i, m))
list(wide, wideMap) map(summarize(by(k), n := count) map(at("n")))   // => list(list(350, 350), list(350, 350))

// Sloppy use.
Bill instances summarize   // raises: needs something to work out
Bill instances summarize(org)   // raises: `org` is neither by(...) nor a named aggregate
Bill instances summarize(sum(total))   // raises: as in result := sum(total)
Bill instances summarize(count)   // raises: `count` needs a name
Bill instances summarize(by)   // raises: `by` needs a slot or an expression
Bill instances summarize(by(org = "a"))   // raises: compare with ==
Bill instances summarize(x := total)   // raises: 'x' must be just count, or sum, min, max or average
Bill instances summarize(x := sum(total) / 2)   // raises: not `sum(total) / 2`
Bill instances summarize(x := sum)   // raises: sum needs one slot or expression
Bill instances summarize(x := max(total, 1))   // raises: max needs one slot or expression
Bill instances summarize(x := count(paid))   // raises: count takes no argument
Bill instances summarize(by(org), org := count)   // raises: has 'org' twice
Bill instances summarize(by(column), org := count)   // raises: has 'org' twice
Bill instances summarize(by("height"))   // raises: has no slot 'height'
Bill instances summarize(by(height))   // raises: does not respond to 'height'
Bill instances summarize(by(nil))   // raises: this key is nil for every row
Bill instances summarize(x := sum(org))   // raises: sum needs numbers, but Bill @
Bill instances summarize(x := average(org))   // raises: average needs numbers
method(org, Bill instances summarize(by(org))) call(1)   // raises: both a slot of Bill and a local variable
method(org, maps summarize(by(org))) call(1)   // raises: both a name of the items and a local variable
maps summarize(by(ogr))   // raises: none of the items has 'ogr'
maps summarize(by("ogr"))   // raises: none of the items has 'ogr'
maps summarize(x := sum(2 * totla))   // raises: none of the items has 'totla'
maps summarize(by(true))   // raises: this key is true for every row
list(Map with("size", 7), Map clone) summarize(s := sum(size))   // raises: only some of the items have 'size'
weight := 1; list(Map with("weight", 7), Map clone) summarize(s := sum(weight))   // raises: it would mean the caller's
list(Map with("weight", 7), Map clone) summarize(s := sum("weight")) first at("s")   // => 7
bills first delete; bills summarize(n := count)   // raises: is deleted

// A question about the item needs thisRow.
bills summarize(n := sum(if(isKindOf(Credit), 1, 0)))   // raises: 'isKindOf' would ask the caller
bills summarize(by(type), n := count)   // raises: 'type' would ask the caller
pick(list(1, "a", 2) summarize(by(kind := thisRow type), n := count), "kind n")   // => list(list("Number", 2), list("Sequence", 1))
pick(list(Map with("type", "a")) summarize(by(type), n := count), "type n")   // => list(list("a", 1))
Bill summarize(n := count)   // raises: as in Bill instances summarize
