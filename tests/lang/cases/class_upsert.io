// upsert finds its instance by a unique index, and writes only what differs.
Class define("Account",
    slot("org"); slot("email"); slot("no"); slot("name") initKeyword("called"); slot("tags") initValue(list)
    slot("age") validate(block(n, n >= 0)); slot("since")
    uniqueIndex("org", caseless("email")); uniqueIndex("no")
)
ada := Account upsert(org := "a", email := "ada@x.org", called := "Ada"); list(ada name, ada tags) // => list("Ada", list())
Account upsert(org := "a", email := "ADA@x.org", no := 1) == ada // => true
list(ada email, ada no, ada name, Account instances count) // => list("ADA@x.org", 1, "Ada", 1)
Account upsert(Map with("no", 1, "called", "Ada L")) name // => "Ada L"
bob := Account upsert(org := "b", email := "ada@x.org", no := 2); Account instances count // => 2

// A key that finds nothing is a new value for the instance that another key finds.
Account upsert(no := 2, org := "b", email := "bob@x.org") == bob // => true

// None applies, or two disagree.
Account upsert(org := "a", called := "x") // raises: a value other than nil for each slot of a unique index of Account: "org,caseless(email)" or "no"
Account upsert(no := nil) // raises: a value other than nil
Account upsert(no := 2, org := "a", email := "ada@x.org") // raises: upsert cannot choose
Class define("Plain", slot("x"); index("x")) upsert(x := 1) // raises: Plain has none; declare a uniqueIndex
Account upsert(no := 1, nmae := "x") // raises: has no keyword 'nmae'
Account upsert(no := 1, name := "x") // raises: that slot's keyword is 'called'
ada upsert(no := 1) // raises: needs a class

// It is atomic.
Account upsert(no := 1, called := "Lost", age := -1) // raises: is not valid
try(Account upsert(no := 1, called := "Lost", age := -1)); ada name // => "Ada L"
try(Account upsert(no := 3, age := -1)); Account instances count // => 2

// A key that is half written is nobody's: on the way to ("a", "cy"), Bob is not ("a", "bob").
Account make(org := "a", email := "bob@x.org")
Account upsert(no := 2, org := "a", email := "cy@x.org") email // => "cy@x.org"
Account find(org := "a", email := "cy@x.org") == bob // => true

// An equal List or Date leaves the stored one in place, but 1.0 is not 1.
tags := Account upsert(no := 1, tags := list("a", Map with("k", 1)), since := Date clone fromNumber(5)) tags; since := ada since
Account upsert(no := 1, tags := list("a", Map with("k", 1)), since := Date clone fromNumber(5)); list(ada tags isIdenticalTo(tags), ada since isIdenticalTo(since)) // => list(true, true)
Account upsert(no := 1, tags := list("a", Map with("k", 2))) tags last at("k") // => 2
Account upsert(no := 1, age := 1); Account upsert(no := 1, age := 1.0) age asJson // => 1.0 asJson

// Subclasses share the key.
Class define("Staff", Account, slot("desk")); cy := Staff upsert(no := 9, desk := 4)
Account upsert(no := 9, called := "Cy") == cy // => true
Staff upsert(no := 1, desk := 2) // raises: which is no Staff, already has no 1

// An overridden initialize runs only for a new instance.
Class define("Visit", slot("id"); slot("n") initValue(0); uniqueIndex("id"); initialize := method(initargs, resend; n = n + 1))
Visit upsert(id := 1); Visit upsert(id := 1) n // => 1

// In a migration, the key is the one that the update gives.
Class define("Visit", slot("id"); slot("n") initValue(0); uniqueIndex("id"); migrate(1, method(old, id = id + 100)))
Visit upsert(id := 101, n := 5); Visit instances map(list(id, n)) // => list(list(101, 5))

// A reference can be part of the key.
Class define("Seat", slot("account") references("Account") onDelete("cascade"); slot("row"); slot("paid"); uniqueIndex("account", "row"))
2 repeat(i, Seat upsert(account := ada, row := 1, paid := i)); Seat instances map(paid) // => list(1)
ada delete; Seat upsert(account := ada, row := 1) // raises: which was deleted
