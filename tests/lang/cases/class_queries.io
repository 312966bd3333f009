// Queries. `both` runs one on a class with indexes and on one without, and gives their common answer.

Class define("Plain", slot("name"); slot("age"); slot("city"); slot("label") virtual(method(name .. age)))
Class define("Quick", slot("name"); slot("age"); slot("city"); slot("label") virtual(method(name .. age))
    index("age"); uniqueIndex("name"); index("city", "age")
)
Class define("SubPlain", Plain); Class define("SubQuick", Quick)
fill := method(top, sub,
    top make(name := "ada", age := 36, city := "London")
    sub make(name := "abe", age := 36.0, city := "Paris")
    top make(name := "bob", age := 20.5, city := "London")
    sub make(name := "cy", age := nil, city := "Paris")
    top make(name := "di", city := "London")
    top make(name := "ed", age := "old")
    sub make(name := "flo", age := 7, city := "London")
)
fill(Plain, SubPlain); fill(Quick, SubQuick)
both := method(
    answers := list(Plain, Quick) map(class,
        answer := call argAt(0) doInContext(class, call sender)
        if(answer isKindOf(Query), answer map(row, row name) join(" "), answer)
    )
    if(answers first == answers second, answers first, answers)
)

both(instances) // => "ada abe bob cy di ed flo"
list(both(instances count), SubQuick instances count) // => list(7, 3)
both(where(age == 36)) // => "ada abe"
both(where(age >= 20.5)) // => "ada abe bob"
both(where(age > 20.5)) // => "ada abe"
both(where(age < 36)) // => "bob flo"
both(where(21 > age)) // => "bob flo"
both(where(age <= 36 and age > 7 and age > 0)) // => "ada abe bob"
both(where(age > 40 and age < 10)) // => ""
both(where(age > "a")) // => "ed"
both(where(age != 36)) // => "bob cy di ed flo"
both(where(age == nil)) // => "cy di"
both(where(age isNil)) // => "cy di"
both(where(age between(7, 21))) // => "bob flo"
both(where(age in(list(7, nil, "old", 7.0)))) // => "cy di ed flo"
both(where(name beginsWithSeq("a"))) // => "ada abe"
both(where(age > 30 or city == "London")) // => "ada abe bob di flo"
both(where((age > 30) not)) // => "bob cy di ed flo"
both(where((age > 30 or city == "Paris") not)) // => "bob di ed flo"
both(where(name size == 2 and city == "Paris")) // => "cy"
both(where(name > city)) // => "ada abe bob cy di flo"
both(where(label == "flo7")) // => "flo"
both(where(thisRow slotBound("age") not)) // => "di"
both(where(city == "London") where(age > 10)) // => "ada bob"
both(where(false)) // => ""
both(where(city == "London" and age > 10) count) // => 2

// Order: nil and unbound last and ties by id, in either direction.
both(orderBy(age)) // => "flo bob ada abe ed cy di"
both(orderBy(age) descending) // => "ed ada abe bob flo cy di"
both(where(age > 7) orderBy(age) descending limit(2)) // => "ada abe"
both(where(city == "London") orderBy(age) descending) // => "ada bob flo di"
both(orderBy(city, age)) // => "flo bob ada di abe cy ed"
both(orderBy(city, age) descending) // => "abe cy ada bob flo di ed"
both(orderBy(-(name size)) limit(5)) // => "ada abe bob flo cy"
both(orderBy("name") limit(0)) // => ""
both(orderBy(label) first name) // => "abe"

both(where(age > 0) sum(age)) // => 99.5
both(where(age > 0) orderBy(age) limit(2) sum(age * 2)) // => 55
list(both(instances min(age)), both(instances max(name)), both(where(age > 99) max(age))) // => list(7, "flo", nil)
Plain instances sum(age) // raises: sum needs numbers
both(instances groupBy(city) map(key, rows, list(key, rows size))) // => list(list(nil, 1), list("London", 4), list("Paris", 2))
list(both(find(name := "bob") age), both(find(name := "zed")), both(find(city := "London", age := 7) name)) // => list(20.5, nil, "flo")
Quick find(nmae := 1) // raises: Quick has no slot 'nmae'

// Plans
index := method(query, query explain at("index"))
list(index(Quick where(age > 3)), index(Quick where(name beginsWithSeq("a"))), index(Plain where(age > 3))) // => list("age", "name", nil)
list(index(Quick where(age >= 3 and city == "x")), index(Quick where(age > 3 or city == "x"))) // => list("city,age", "age or city,age")
index(Quick where(city == "x" and age == 1 and name == "n")) // => "name"
list(Quick orderBy(age) limit(1) explain at("sorts"), Quick orderBy(city) explain at("sorts")) // => list(false, true)
Quick where(age > 3 and name size > 1) explain at("filters") // => 1
Quick where(age < 10 and name size > 0 and (age == 7 or Exception raise("read too far"))) orderBy(age) limit(1) count // => 1

// Names
town := "Paris"; age := 1000
Quick where(city == town and age > 0) first name // => "abe"
Object clone do(least := 30; ask := method(most, Quick where(age > self least and age < most) count)) ask(40) // => 2
method(age, Quick where(age > 3)) call(1) // raises: 'age' is both a slot of Quick and a local variable
method(age, Quick find(age := age) name) call(7) // => "flo"
method(x, Quick where(x != nil and age > x size) count) call(nil) // => 0

// A query cannot write; its foreach can, and sees each row once.
Quick where(Lobby town = "Rome") count // raises: a query cannot write
Quick orderBy(thisRow age = 1) first // raises: a query cannot write
Quick where(Quick make(name := name .. "2")) count // raises: a query cannot write
Quick where(age > 0) foreach(row, row age = row age + 100); Quick where(age > 100) count // => 4
method(Quick instances foreach(row, if(row name == "bob", return row age)); nil) call // => 120.5
Quick instances limit(1) where(age > 1) // raises: before limit

// An index follows every way of writing, within the transaction, and its undoing.
flo := Quick find(name := "flo"); at := method(n, Quick find(age := n) == flo)
list(flo age = 1; at(1), flo slotSet("age", 2); at(2), flo do(age := 3); at(3), flo setSlot("age", 4); at(4)) // => list(true, true, true, true)
try(atomic(flo age = 5; Exception raise("no"))); list(at(4), at(5)) // => list(true, false)
flo removeSlot("age"); at(4) // => false
try(flo name = "ada") isKindOf(Constraint) // => true
list(flo name, flo name = "flo", Quick make(name := nil) name, Quick make(name := nil) name) // => list("flo", "flo", nil, nil)

// Keys of every kind
Class define("Key", slot("k"); uniqueIndex("k"))
long := "x" repeated(5000); big := 9007199254740993
list(long .. "b", long .. "a", big, big - 1, Date fromNumber(5), Date fromNumber(-5), flo, true, -0.5) foreach(value, Key make(k := value))
Key where(k > long) orderBy(k) map(k exSlice(5000)) // => list("a", "b")
Key where(k > 9007199254740992.0) map(k) // => list(9007199254740993)
Key where(k < Date fromNumber(0)) map(k asNumber) // => list(-5)
list(Key find(k := flo) k name, Key find(k := true) k, Key find(k := long)) // => list("flo", true, nil)
Key make(k := 9007199254740992.0) // raises: must be unique
Key make(k := (long .. "a") asMutable) // raises: must be unique

// An update inside a query is allowed; writing the updated row is not.
Class define("Key", slot("k"); uniqueIndex("k"); slot("tags") initThunk(block(list)))
Key where(tags append(1)) count // raises: a query cannot write
Key where(tags isEmpty) count // => 9
