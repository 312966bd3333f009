// Caseless columns.

"Maß" isEqualAnyCase("MASS") // => true
"\u00c9t\u00e9" isEqualAnyCase("e\u0301TE\u0301") // => true
"ΟΔΟΣ" isEqualAnyCase("οδος") // => true
"\u1fb3\u0301" isEqualAnyCase("\u0386\u0399") // => true
"a\u0323\u0307" isEqualAnyCase("A\u0307\u0323") // => true
"\u212b" isEqualAnyCase("\u00e5") // => true
"한" isEqualAnyCase("\u1112\u1161\u11ab") // => true
"é" isEqualAnyCase("e") // => false
"" isEqualAnyCase("") // => true
("a" .. "\u0307\u0323" repeated(100)) isEqualAnyCase("A" .. "\u0307\u0323" repeated(100)) // => true

Class define("User", slot("org"); slot("email"); uniqueIndex("org", caseless("email")))
Class define("Admin", User, nil)
ada := User make(org := "a", email := "Ada@Straße.example"); ada email // => "Ada@Straße.example"
User make(org := "a", email := "ADA@STRASSE.EXAMPLE") // raises: in any case, which must be unique
Admin make(org := "a", email := "ada@strasse.example") // raises: must be unique
User make(org := "A", email := "ADA@STRASSE.EXAMPLE") org // => "A"
zoe := User make(org := "a", email := "zo\u00eb")
zoe email = "ada@straße.example" // raises: must be unique
User make(org := "a", email := "ZOE\u0308") // raises: must be unique
User make(org := "a", email := "zoe") email // => "zoe"
zoe email = "ZO\u00cb"; zoe email // => "ZOË"
2 repeat(User make(org := "a", email := nil)); User make(org := "a", email := 1); User instances count // => 7
User make(org := "a", email := 1.0) // raises: must be unique
User classInfo at("indexes") map(index, list(index at("name"), index at("slots"))) // => list(list("org,caseless(email)", list("org", "email")))

// `==` and `find` are exact, whatever the indexes.
User find(org := "a", email := "ada@straße.example") // => nil
User find(org := "a", email := "Ada@Straße.example") == ada // => true
User where(org == "a" and email == "zo\u00eb") count // => 0
User where(org == "a" and email in(list("ZOË", "ZOE"))) map(email) // => list("ZOË")
User find(email := 1) delete; User where(org == "a" and email isEqualAnyCase("zoe\u0308")) map(email) // => list("ZOË")
User where(org == "a" and email > "Z") orderBy(email) map(email) // => list("ZOË", "zoe")
zoe delete; User make(org := "a", email := "zoë") email // => "zoë"

Class define("Word", slot("text")); Word make(text := "Up"); Word make(text := "uP"); nil // => nil
Class define("Word", slot("text"); uniqueIndex(caseless("text"))) // raises: must be unique
Class define("Word", slot("text"); uniqueIndex("text"); index(caseless("text"))) classInfo at("indexes") size // => 2
Class define("Word", slot("text"); index(caseless("txet"))) // raises: 'txet', which is not one of its slots
Class define("Word", slot("text"); caseless("text")) // raises: belongs in an index
Class define("Word", slot("text"); indexEach(caseless("text"))) // raises: belongs directly in index
Class define("Word", slot("text"); index(caseless("text"), caseless("text"))) // raises: names 'text' twice

// A step that writes the slot moves the entry.
Class define("Word", slot("text"); uniqueIndex("text"); index(caseless("text")); migrate(1, method(old, text = old text .. "s")))
Word where(text isEqualAnyCase("UPS")) count // => 2
