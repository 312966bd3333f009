// Defining a class again, under live instances.

// Methods change at once, and make no version.
Class define("Pet", slot("name"); speak := method("a"); gone := method(1); cache := Map clone)
rex := Pet make(name := "Rex"); Pet cache atPut("k", 1); rex speak // => "a"
Class define("Pet", slot("name"); speak := method("b"); cache := Map clone)
list(rex speak, Pet classVersion, rex classVersion, rex hasSlot("gone"), Pet cache size) // => list("b", 1, 1, false, 1)

// A definition is undone with its transaction.
try(atomic(Class define("Pet", slot("name"); slot("age") initValue(1)); rex age; Exception raise("no")))
list(Pet classVersion, rex classVersion, rex speak, rex slotExists("age")) // => list(1, 1, "b", false)

// What updates an instance, and what does not.
Class define("Pet", slot("name"); slot("age") initValue(1))
list(rex currentClass == Pet, Pet slotRefUsingClass(rex, "name"), Pet slotBoundUsingClass(rex, "name"), rex isDeleted)
Pet slotSetUsingClass(rex, "name", "Max"); rex classVersion // => 1
Pet slotRefUsingClass(rex, "age") // raises: has no slot 'age'
updates := method(try(atomic(call evalArgAt(0); Exception raise(rex classVersion asString))) error == "2")
list(updates(rex name), updates(rex age = 2), updates(rex slotBound("age")), updates(rex class)) // => list(true, true, true, true)
list(updates(rex isKindOf(Pet)), updates(rex slotNames), updates(rex currentClass)) // => list(true, true, false)
list(rex name, rex age) // => list("Max", 1)

// A typo or an old file loses nothing.
Class define("Pet", slot("nmae"); slot("age")) // raises: leaves out the stored slot 'name'
Class define("Pet", slot("name"); slot("age") initValue(1); migrate(3, method(old, age = age + 10)))
Class define("Pet", slot("name"); slot("age"); migrate(2, method(old, nil))) // raises: has reached migrate step 3
Class define("Pet", slot("name"); slot("age")) // raises: has reached migrate step 3
list(rex age, rex age, Pet make age) // => list(11, 11, 1)

// A carried value beats a new default; an unbound slot takes one.
Class define("Box", slot("a"); slot("b"); slot("c"))
box := Box make(a := 1, c := nil)
Class define("Box", slot("a") initValue(9); slot("b") initThunk(block(9)); slot("c") initValue(9))
list(box a, box b, box c) // => list(1, 9, nil)

// The cascade, through a second parent too; and a parent's step.
Class define("A", slot("a") initValue(1)); Class define("B", slot("b") initValue(2))
Class define("AB", A, B, slot("c") initValue(3)); Class define("Low", AB)
low := Low make
Class define("B", slot("b") initValue(2); slot("twice"); migrate(1, method(old, twice = old b * 2)))
list(Low classVersion, low classVersion, low twice, low classVersion, A classVersion) // => list(2, 1, 4, 2, 1)

// A superclass is removed.
Class define("AB", A, slot("c") initValue(3)) // raises: leaves out the stored slot 'b'
Class define("AB", A, slot("c") initValue(3); slot("twice"); dropSlot("b"))
list(low isKindOf(B), low slotExists("b"), low twice, B instances count, A instances count) // => list(false, false, 4, 0, 1)

// A slot moves into a new parent, and in one file back down again.
low c = 30
Class define("Middle", slot("c") initValue(0); index("c")); Class define("AB", A, Middle, slot("twice"))
list(low c, Middle find(c := 30) == low) // => list(30, true)
atomic(Class define("Middle", dropSlot("c")); Class define("AB", A, Middle, slot("twice"); slot("c")))
low c // => 30

// Stored to virtual and back. A getter that touches its instance would re-enter the update.
Class define("V", slot("n"); slot("x"); slot("y"); slot("z"))
v := V make(n := 1, x := "stored", y := "stored", z := "stored")
Class define("V", slot("n")
    slot("x") virtual(method(V slotRefUsingClass(self, "n") + 1))
    slot("y") virtual(method(n + 2))
    slot("z") virtual(method(n + 3))
    dropSlot("x"); dropSlot("y"); dropSlot("z")
)
list(v x, v y, v slotNames) // => list(2, 3, list("n"))
Class define("V", slot("n"); slot("x"); slot("y") initValue("default"); slot("z"))
list(v x, v y, v slotBound("z")) // => list(2, "default", false)

// Instance to class allocation and back; a class slot's value survives.
Class define("S", slot("s"))
s1 := S make(s := 1); s2 := S make(s := 2)
Class define("S", slot("s") allocation("class") initValue(0); dropSlot("s"))
list(s1 s, s1 s = 5, s2 s) // => list(0, 5, 5)
Class define("S", slot("s") allocation("class") initValue(100); slot("t"))
S classSlotRef("s") // => 5
Class define("S", slot("s") initValue(100); slot("t"))
s1 s = 6; list(s1 s, s2 s, S make s) // => list(6, 5, 100)

// Splitting a field and merging it again: touched each time, never touched, and with the deploys skipped.
deploy := method(name, version,
    Class define(name,
        if(version == 1, slot("full"))
        if(version >= 2, dropSlot("full"); migrate(2, method(old, first = old full split first; last = old full split last)))
        if(version between(2, 3), slot("first"); slot("last"))
        if(version >= 3, slot("log") initThunk(block(list)); migrate(3, method(old, last = old last asUppercase; slotPush("log", 3))))
        if(version >= 4, slot("name"); dropSlot("first"); dropSlot("last"))
        if(version >= 4, migrate(4, method(old, name = old slotRef("last") .. ", " .. old slotRef("first"); slotPush("log", 4))))
        if(version >= 5, slot("size") initValue(0); migrate(5, method(old, size = name size)))
    )
)
state := method(o, o slotNames sort map(name, list(name, o slotRef(name))))
deploy("Often", 1); deploy("Skipping", 1)
often := Often make(full := "Ada King"); never := Often make(full := "Ada King"); skipped := Skipping make(full := "Ada King")
deploy("Often", 2); often first // => "Ada"
deploy("Often", 3); often last // => "KING"
deploy("Often", 4); often name // => "KING, Ada"
deploy("Often", 5); deploy("Skipping", 5)
state(often) // => list(list("log", list(3, 4)), list("name", "KING, Ada"), list("size", 9))
list(never classVersion, state(never) == state(often), state(skipped) == state(often)) // => list(1, true, true)

// A step that raises leaves the instance as it was, until the step is corrected.
Class define("Sum", slot("text"))
good := Sum make(text := "1"); bad := Sum make(text := 2)
Class define("Sum", slot("n"); dropSlot("text"); migrate(1, method(old, n = old text size)))
good n // => 1
bad n // raises: cannot be updated: step 1 of Sum failed: Number does not respond to 'size'
try(bad n) error containsSeq("Sum @" .. bad uniqueId) // => true
list(bad classVersion, Sum slotRefUsingClass(bad, "text")) // => list(1, 2)
list(Class catchUp, Sum classInfo at("failed")) // => list(true, 1)
Class define("Sum", slot("n"); slot("odd"); migrate(1, method(old, n = old text * 100; odd = true)))
list(bad n, bad odd, good n, good slotBound("odd"), Sum classInfo at("failed")) // => list(200, true, 1, false, 0)

// What a step may change
total := 0; Class define("Part", slot("code"); uniqueIndex("code"))
Class define("W", slot("part"); slot("items") initThunk(block(list))); w := W make
step := method(code, Class define("W", slot("part"); slot("items") initThunk(block(list)); migrate(1, getSlot("code"))))
step(method(old, Lobby total = 1))
w part // raises: step 1 of W failed: it may change only its instance and objects that it makes
step(method(old, try(atomic(Lobby total = 1))))
try(w part) error containsSeq("may change only") // => true
step(method(old, items append(1)))
w part // raises: may change only its instance
step(method(old, rex age = 0))
w part // raises: may change only its instance
step(method(old, old part = 1))
w part // raises: read-only
step(method(old, prat = 1))
w part // raises: it writes 'prat', which is not a slot
step(method(old, self delete))
w part // raises: cannot be deleted while it is being updated
step(method(old, part = Part make(code := 1); part code = 2))
list(w part code, Part find(code := 2) == w part, total) // => list(2, true, 0)

// An update that a step sets off does not open that instance to the step.
Class define("Pair", slot("other"); slot("n"))
one := Pair make(other := Pair make(n := 1))
Class define("Pair", slot("other"); slot("n"); migrate(1, method(old, if(old slotBound("other"), other n = other n + 1))))
one n // raises: may change only its instance

// New constraints are checked by the update.
Class define("R", slot("a")); r := R make; doomed := R make
Class define("R", slot("a") required)
r a // raises: is required, and cannot be unbound; mend it
doomed delete isDeleted // => true
Class define("R", slot("a") required initValue(1))
list(r a, doomed a, doomed isDeleted, R instances count) // => list(1, 1, true, 1)

// Uniqueness holds for the values that instances will have.
Class define("U", slot("n"); uniqueIndex("n")); 3 repeat(i, U make(n := i))
Class define("U", slot("n"); uniqueIndex("n"); migrate(1, method(old, n = old n + 1)))
U make(n := 3) // raises: already has n 3
U make(n := 0); U orderBy(n) map(n) // => list(0, 1, 2, 3)
Class define("U", slot("n"); uniqueIndex("n"); migrate(2, method(old, n = 7)))
U instances map(n) // raises: already has n 7

// A step that leaves an index alone does not hold up its queries.
Class define("Q", slot("k"); slot("v"); uniqueIndex("k")); 3 repeat(i, Q make(k := i))
Class define("Q", slot("k"); slot("v"); uniqueIndex("k"); migrate(1, method(old, v = k * 2)))
list(Q find(k := 2) v, Q make(k := 5) k, Q classInfo at("outdated")) // => list(4, 5, 2)
Class define("Q", slot("k"); slot("v"); uniqueIndex("k"); shift := method(k = k + 10); migrate(2, method(old, shift)))
Q find(k := 12) v // => 4

// Indexes
Class define("D", slot("x")); D make(x := 1); D make(x := 1)
Class define("D", slot("x"); uniqueIndex("x")) // raises: already has x 1
Class define("D", slot("x"); index("y")) // raises: not one of its slots
Class define("D", slot("x") virtual(method(1)); dropSlot("x"); index("x")) // raises: not kept in its instances
Class define("D", slot("x"); index("x")); list(D classVersion, D where(x == 1) explain at("index")) // => list(1, "x")
Class define("Late", slot("x"); put := method(value, x = value)); late := Late make; 3 repeat(i, late put(i))
Class define("Late", slot("x"); put := method(value, x = value); index("x")); late put(9); Late find(x := 9) == late // => true
D dropClass // raises: still has instances

// A value in the body keeps its data, unless dropSlot agrees to lose it.
config := Object clone; keeper := method(Class define("Keeper", seen := Map with("config", config); jobs := Queue clone; sizes := list(1))); keeper; Keeper seen atPut("a", 1); Keeper jobs put(1); nil
keeper; list(Keeper seen size, Keeper jobs size) // => list(2, 1)
Class define("Keeper", sizes := list(1, 2)); Keeper sizes // => list(1, 2)
Class define("Keeper", seen := SortedMap clone) // raises: add dropSlot("seen") to lose its contents
Class define("Keeper", jobs := list) // raises: the Queue there has changed
Class define("Keeper", seen := SortedMap clone; dropSlot("seen")); list(Keeper seen size, Keeper jobs size) // => list(0, 1)
