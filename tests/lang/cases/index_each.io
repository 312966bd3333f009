// `indexEach`. After each change, `agree` compares the index with a scan.

Class define("Post", slot("n"); slot("tags") initValue(list); indexEach("tags"))
Class define("Pin", Post, nil)
Class define("Other", slot("labels"); indexEach("labels"))
with := method(tag, Post where(tags contains(tag)) map(n))
agree := method(
    list("a", "b", "c", 1, nil, list(1)) detect(tag,
        with(tag) != Post instances asList select(post, post tags isKindOf(List) and post tags contains(tag)) map(n)
    ) == nil
)
shared := list("a", "b", "a")
Post make(n := 1, tags := shared); Pin make(n := 2, tags := shared); Post make(n := 3); Post make(n := 4, tags := nil)
Other make(labels := shared); with("a") // => list(1, 2)
Post where(tags contains("a")) explain at("index") // => "each(tags)"
Post where(tags contains("c")) explain at("examined") // => 0

shared removeAt(0); with("a") // => list(1, 2)
shared pop; list(with("a"), Other where(labels contains("a")) count) // => list(list(), 0)
Post find(n := 3) tags append("a", 1.0); list(with("a"), with(1)) // => list(list(3), list(3))
own := list("c"); Post make(n := 5, tags := own); own append("a"); own atPut(0, "b"); own pop; list(with("c"), with("b")) // => list(list(), list(1, 2, 5))
try(atomic(shared empty; Exception raise("no"))); with("b") // => list(1, 2, 5)
shared append("c"); Exception raise("no") // raises: no
with("c") // => list()
shared clone append("c"); with("c") // => list()

changes := list("append(\"c\")", "prepend(\"b\")", "appendSeq(list(\"a\", \"a\"))", "appendIfAbsent(1)", "atInsert(1, \"c\")", "atPut(0, \"c\")", "remove(\"a\")", "removeAt(1)", "removeFirst", "removeLast", "pop", "removeSeq(list(\"a\"))", "swapIndices(0, 1)", "reverseInPlace", "sortInPlace", "mapInPlace(x, \"c\")", "selectInPlace(x, x == \"b\")", "sliceInPlace(1, 2)", "setSize(1)", "setSize(5)", "copy(list(\"c\"))", "empty", "removeAll", "insertAfter(\"c\", \"a\")")
changes select(change, shared copy(list("a", "b", "a")); shared doString(change); agree not) // => list()

// A List that its row has let go of is no longer followed, until a row holds it again.
shared empty; Post find(n := 5) tags = list("c"); own append("a"); list(with("a"), with("c")) // => list(list(3), list(5))
Post find(n := 5) tags = own; own append("c"); agree // => true
Post find(n := 1) delete; shared copy(list("a")); with("a") // => list(2, 3, 5)
Post find(n := 2) changeClass(Post); shared append("c"); list(Pin where(tags contains("c")) count, with("c")) // => list(0, list(2, 5))

// Items that can change without the List's knowing, and slots that hold no List.
text := "x" asMutable; inner := list; thing := Object clone; own append(text, inner, thing, nil); nil // => nil
text copy("q"); inner append(1); list(with("q"), with("x"), with(list(1)), with(thing), with(nil)) // => list(list(5), list(), list(5), list(5), list(5))
thing become("b"); own remove("b"); own append("b"); own pop; with("b") // => list()
own setSize(1); Post where(tags contains("z")) explain at("examined") // => 0
Post find(n := 4) tags = Object clone do(contains := method(x, x == "z")); with("z") // => list(4)
Post find(n := 4) tags become(own); own append("y"); with("y") // => list(4, 5)
Post find(n := 4) tags = nil; with("y") // => list(5)

// A List in parts.
big := list; 600 repeat(i, big append(i + 10)); Post make(n := 6, tags := big); nil // => nil
big atPut(300, "mid"); list(with("mid"), with(310), with(311)) // => list(list(6), list(), list(6))
big empty; with(311) // => list()

// Steps, and an index that comes and goes.
Class define("Post", slot("n"); slot("tags") initValue(list); indexEach("tags"); migrate(1, method(old, tags = list(old n)))); with(3) // => list(3)
shared append("gone"); Post find(n := 2) tags append("kept"); list(with("gone"), with("kept")) // => list(list(), list(2))
Class define("Post", slot("n"); slot("tags") initValue(list); migrate(1, method(old, nil))); Post find(n := 3) tags append("kept"); with("kept") // => list(2, 3)
Class define("Post", slot("n"); slot("tags") initValue(list); indexEach("tags"); migrate(1, method(old, nil))); Post find(n := 3) tags pop; with("kept") // => list(2)
Class define("Bad", slot("a"); slot("b"); indexEach("a", "b")) // raises: on one slot

// Equal numbers are one item.
Post find(n := 3) tags append("1.50" asDecimal, 9007199254740993); list("1.5" asDecimal, 9007199254740993, 9007199254740992) map(tag, with(tag)) // => list(list(3), list(3), list())

// A List's own `contains` counts as it does in a scan.
Class define("Loose", slot("tags")); odd := list("a"); Loose make(tags := odd); Post make(n := 7, tags := odd); nil // => nil
odd contains := method(x, x == "b"); list("a", "b") map(tag, Loose where(tags contains(tag)) count == with(tag) size) // => list(true, true)

// A new index is no change that a validator hears of.
isOpen := true; Class define("Checked", slot("tags") validate(block(tags, isOpen))) make(tags := list(1)); nil // => nil
isOpen = false; Class define("Checked", slot("tags") validate(block(tags, isOpen)); indexEach("tags")) where(tags contains(1)) count // => 1

// A List that gets a clone or a proto's name is still followed, and so is one that had them first.
named := list("a"); Post make(n := 8, tags := named); heir := Object clone setProto(named); nil // => nil
Named := named; named append("named"); with("named") // => list(8)
copied := named clone; copied append("copied"); named append("again"); list(with("copied"), with("again")) // => list(list(), list(8))
Early := list("a"); Post make(n := 9, tags := Early); early := Early clone; nil // => nil
Early append("early"); with("early") // => list(9)
