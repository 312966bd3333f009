// The instance protocol: make, slots of every allocation, the accessors, changeClass and delete.

Class define("Party", slot("notes") initThunk(block(list)); describe := method("party"))
Class define("Person", Party,
    slot("name") required
    slot("email") readOnly
    slot("age") initKeyword("years") initValue(0)
    slot("tags") initThunk(block(list))
    slot("made") allocation("class") initValue(0)
    slot("label") virtual(method(name .. " " .. age))
    index("age")
    uniqueIndex("email")
    greet := method("Hello, " .. name)
    birthday := method(age = age + 1)
)
ada := Person make(name := "Ada", years := 36)
ada greet // => "Hello, Ada"
ada label // => "Ada 36"
ada birthday // => 37
ada type // => "Person"
list(ada class, ada proto, ada protos first) unique == list(Person) // => true
list(ada isKindOf(Party), ada isKindOf(Person), Party make isKindOf(Person)) // => list(true, true, false)
bob := Person make(Map with("name", "Bob", "email", "bob@example.org"))
bob age // => 0
ada tags isIdenticalTo(bob tags) // => false
method(name, Person make(name := name .. "!") name) call("Cy") // => "Cy!"

// Keywords
Person make(name := "X", colour := 1) // raises: Person has no keyword 'colour'
Person make(name := "X", age := 1) // raises: that slot's keyword is 'years'
Person make(name := "X", made := 1) // raises: shared
Person make(name := "X", label := 1) // raises: virtual
Person make(name := "X", name := "Y") // raises: 'name' is given twice
Person make("X") // raises: or one Map
Person make // raises: the slot 'name' of Person is required
Person make(name := nil) // raises: cannot be nil
ada name = nil // raises: is required
ada removeSlot("name") // raises: is required
Person instances count // => 3

// Unbound is not nil.
ada email // raises: the slot 'email' of Person @
list(ada slotBound("email"), ada slotExists("email"), ada slotExists("phone")) // => list(false, true, false)
list(ada getSlot("email"), ada ?email, ada hasSlot("email"), ada ?label) // => list(nil, nil, true, "Ada 37")
ada email = nil; ada slotBound("email") // => true
ada removeSlot("email") slotBound("email") // => false
ada slotRef("phone") // raises: has no slot 'phone'
ada slotBound("phone") // raises: has no slot 'phone'
ada slotRef("Person") // raises: has no slot 'Person'
ada slotRef("greet") type // => "Block"

// No other slots, protos or copies.
ada phone := 1 // raises: takes only the slots that its class declares
ada phone = 1 // raises: has no slot 'phone'
ada do(greet := 1) // raises: has no slot 'greet'
ada clone // raises: clone is not possible
Person clone // raises: clone is not possible
ada setProto(Object) // raises: not possible
ada removeAllSlots // raises: not possible
ada become(1) // raises: only a plain object can become
ada addTrait(Object clone do(x := 1)) // raises: not possible

// Fallbacks
Class define("Lazy",
    slot("x")
    slotUnbound := method(class, name, list(class type, name))
    slotMissing := method(class, name, value, list(name, value, call argCount))
)
lazy := Lazy make
lazy x // => list("Lazy", "x")
lazy slotRef("y") // => list("y", nil, 2)
lazy slotSet("y", 5) // => list("y", 5, 3)
lazy slotBound("x") // => false

// Push and pop
ada slotPush("tags", 1); ada slotPush("tags", 2); ada tags // => list(1, 2)
list(ada slotPop("tags"), ada slotPop("tags"), ada slotPop("tags", "none")) // => list(2, 1, "none")
ada slotPop("tags") // raises: nothing to pop
ada slotPop("email", nil) // => nil
ada slotPop("email") // raises: nothing to pop
ada slotPush("email", 1) // raises: is unbound
ada slotPush("age", 1) // raises: needs a List
Class define("Sharer", slot("items") initValue(list))
Sharer make slotPush("items", 1); Sharer make items // => list
base := Object clone do(items := list(1)); heir := base clone; heir slotPush("items", 2)
list(base items, heir items) // => list(list(1), list(1, 2))
heir slotSet("more", 3); heir slotRef("more") // => 3

// A slot keeps an immutable copy, also where the write is cached.
Class define("Note", slot("text"); put := method(value, text = value))
note := Note make; draft := "abc" asMutable; day := Date fromNumber(86400)
list(1, 2, draft) foreach(value, note put(value)); draft appendSeq("d"); note text // => "abc"
note text isMutable // => false
note put(day); day setYear(2000); note text year // => 1970
note text setYear(2000) // raises: immutable
Note make(text := draft) text isMutable // => false

// Shared slots
Class define("Base",
    slot("all") allocation("class") initValue(1)
    slot("each") allocation("eachSubclass") initThunk(block(list))
    slot("none") allocation("class")
)
Class define("Derived", Base)
Derived make all = 2; list(Base classSlotRef("all"), Base make all) // => list(2, 2)
Derived make each append(1); list(Base classSlotRef("each"), Derived classSlotRef("each")) // => list(list, list(1))
Base classSlotBound("none") // => false
Base classSlotRef("none") // raises: is unbound
Base classSlotSet("none", 3); Derived make none // => 3
Person classSlotRef("age") // raises: has no slot 'age' with the allocation

// Virtual slots, and an allocation of one's own
Class define("Heat",
    slot("celsius") initValue(0)
    slot("kelvin") virtual(method(celsius + 273), method(k, celsius = k - 273; "ignored"))
)
heat := Heat make; list(heat kelvin = 300, heat celsius, heat slotRef("kelvin")) // => list(300, 27, 300)
ada label = "x" // raises: has no setter
side := SortedMap clone
Class defineAllocation("side",
    method(name, side at(list(self uniqueId, name), self slotUnbound(self currentClass, name))),
    method(name, value, side atPut(list(self uniqueId, name), value))
)
Class define("Thin", slot("a") allocation("side") initValue(7); slot("b") allocation("side"))
thin := Thin make; list(thin a, thin slotBound("b"), side size) // => list(7, false, 1)
thin b = 2; list(thin b, thin slotNames) // => list(2, list)
Class define("Odd", slot("a") allocation("nowhere")) // raises: there is no allocation "nowhere"

// Types and validators
Class define("Node",
    slot("size") ofType(Number) validate(block(n, n >= 0))
    slot("next") ofType("Node")
    grow := method(by, size = size + by)
)
node := Node make(size := 1, next := Node make)
node grow(1); node grow(-5) // raises: -3 is not valid for the slot 'size' of Node
node size = "big" // raises: takes a Number, not "big"
node next = ada // raises: takes a Node, not Person @
node next = nil; node size // => 1
try(Node make(size := -1)) isKindOf(Constraint) // => true
Node instances count // => 2

// All three parts of make can be overridden, and it is atomic.
Class define("Traced",
    slot("a") required
    slot("trail") allocation("class") initThunk(block(list))
    make := method(classSlotRef("trail") append("make"); resend)
    allocateInstance := method(classSlotRef("trail") append("allocate"); resend)
    initialize := method(initargs,
        twice := initargs at("twice")
        initargs removeAt("twice")
        resend
        trail append("initialize")
        if(twice, a = twice * 2)
        if(a == 26, Exception raise("unlucky"))
    )
)
Traced make(twice := 4) a // => 8
Traced classSlotRef("trail") // => list("make", "allocate", "initialize")
try(Traced make(twice := 13)) error // => "unlucky"
Traced instances count // => 1

// C3, for lookup and for resend
Class define("Top", who := method(list("Top")); only := "Top")
Class define("Left", Top, who := method(resend prepend("Left")))
Class define("Right", Top, who := method(resend prepend("Right")); only := "Right")
Class define("Bottom", Left, Right, who := method(resend prepend("Bottom")))
Bottom make who // => list("Bottom", "Left", "Right", "Top")
list(Bottom make only, Left make who) // => list("Right", list("Left", "Top"))
Class define("Tangle", Top, Left, nil) // raises: no consistent order
Class define("Top", Bottom, nil) // raises: one of its subclasses
Class define("Stray", 3, nil) // raises: a superclass must be a class
Class define("Commas", slot("a"), slot("b")) // raises: not commas
Lobby hasLocalSlot("Tangle") // => false

// Slots come before the names of Locals.
Class define("Event",
    slot("type"); slot("message"); slot("clone"); slot("class")
    line := method(type .. ":" .. message)
    later := method(block(type .. message) call)
    each := method(list(1) map(n, message))
)
event := Event make(type := "a", message := "b", clone := "c", class := "d")
list(event line, event later, event each, event clone, event class) // => list("a:b", "ab", list("b"), "c", "d")
Class define("Phone", slot("self"); slot("call"); me := method(list(self type, call argCount)))
phone := Phone make(Map with("call", 1)); list(phone me, phone call) // => list(list("Phone", 0), 1)
Object clone do(kind := method(type)) kind // => "Locals"
Class define("Starter", init := method(nil)); nil // prints: "warning: make does not run the 'init' of Starter; to set up an instance, override initialize(initargs)\n"
Class define("Hider", slot("age"); older := method(age := age + 1)); nil // prints: "warning: in Hider older, the local 'age' hides the slot of that name; write the slot with = or through self\n"
Class define("Hider", slot("age"); older := method(age, self age = age)); nil // prints: "warning: in Hider older, the parameter 'age' hides the slot of that name; reach the slot through self\n"
Class define("Hider", slot("age"); twin := method(Hider make(age := age))); nil // prints: ""

// changeClass
Class define("Robot",
    slot("name"); slot("email") initValue("none"); slot("model") initThunk(block("R2"))
    slot("label"); slot("made")
    uniqueIndex("name")
    initialize := method(Exception raise("not called"))
)
id := ada uniqueId; ada changeClass(Robot) uniqueId == id // => true
list(ada type, ada name, ada email, ada model, ada label, ada made) // => list("Robot", "Ada", "none", "R2", "Ada 37", 0)
list(ada slotExists("age"), Person where(age == 37) count, Robot find(name := "Ada") == ada) // => list(false, 0, true)
twin := Person make(name := "Ada"); try(twin changeClass(Robot)) isKindOf(Constraint) // => true
list(twin type, twin age, Robot instances count) // => list("Person", 0, 1)
note changeClass(Person) // raises: is required
note changeClass(Object) // raises: is not a class
Class define("Logged", slot("name"); changeClass := method(to, Lobby seen := name; resend))
Logged make(name := "L") changeClass(Robot) model .. seen // => "R2L"

// delete
Person make(name := "Twin", email := "bob@example.org") // raises: already has email "bob@example.org"
before := Person instances count; bob delete; before - Person instances count // => 1
list(bob isDeleted, bob name, bob greet, twin isDeleted) // => list(true, "Bob", "Hello, Bob", false)
try(bob birthday) isKindOf(NotFound) // => true
bob slotPush("tags", 1) // raises: was deleted
bob delete // raises: was deleted
Person make(name := "Twin", email := "bob@example.org") name // => "Twin"
try(atomic(twin delete; Exception raise("undo"))); list(twin isDeleted, twin birthday) // => list(false, 1)

// `serialized` gives source that runs, whatever the slots are called.
Class define("Parcel", slot("type") initKeyword("sort") required; slot("key"); slot("to whom"); slot("inner"); slot("loud") virtual(method(type asUppercase))); nil
parcel := Parcel make(sort := "box", key := list(1, Parcel), inner := Parcel make(sort := "bag")); parcel slotSet("to whom", nil); twin := doString(parcel serialized); nil
list(twin loud, twin key == list(1, Parcel), twin slotRef("to whom"), twin inner type, twin inner slotBound("key"), Parcel instances count) // => list("BOX", true, nil, "bag", false, 4)
parcel inner = parcel; parcel serialized // raises: Parcel contains itself

// The short form of reading a missing slot.
Class define("Lenient", slot("a"); slotMissing := method(class, name, class type .. " lacks " .. name); inside := method(zip)); list(Lenient make zip, Lenient make inside, Lenient make ?zip) // => list("Lenient lacks zip", "Lenient lacks zip", nil)
Class define("Aged", slot("a")); aged := Aged make; Class define("Aged", slot("a"); migrate(1, method(old, old a))); aged a // raises: 'a' of the old Aged is unbound

// A sign that touches := is named as the cause.
Class define("Signed", slot("m"); slot("n")); nil
Signed make(m := 1, n:=-1) // raises: put a space after :=
Signed make(n:=-1) // raises: put a space after :=
