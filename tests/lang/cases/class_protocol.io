// Slots that are sent arguments, allocateInstance, changeClass, and the changeClass that an update sends.

// A declared slot takes no arguments, also where reading it has been cached.
Class define("Account", slot("balance") initValue(0); slot("none"); slot("code"); slot("all") allocation("class") initValue(1); slot("twice") virtual(method(balance * 2)); inside := method(balance(1)); inBlock := method(block(balance(1)) call)); account := Account make; nil
account balance(100) // raises: 'balance' is a slot of Account @
account none(1) // raises: takes no arguments
account all(1) // raises: takes no arguments
account twice(1) // raises: takes no arguments
account inside // raises: takes no arguments
account inBlock // raises: takes no arguments
account ?balance(1) // raises: takes no arguments
account perform("balance", 1) // raises: takes no arguments
account code = method(x, x); account code(1) // raises: takes no arguments
ask := method(o, o balance(1)); plain := Object clone do(balance := 5); list(plain, account, plain, account) map(o, try(ask(o)) isNil) // => list(true, false, true, false)
Account where(balance(1) > -1) count // raises: takes no arguments
Account instances sum(balance(1)) // raises: takes no arguments
Account instances map(list(balance(1))) // raises: takes no arguments
account balance() // => 0
Class define("Late", slot("n")); late := Late make(n := 1); Class define("Late", slot("n"); slot("m")); late n(2) // raises: takes no arguments
Class define("Lenient", slotMissing := method(class, name, name)) make zip(1) // raises: does not respond to 'zip'

// changeClass carries values into virtual and shared slots, after the defaults that a setter may need.
Class define("A", slot("k")); Class define("Virtual", slot("k") virtual(method(raw at("k")), method(v, raw atPut("k", v))) ofType(Number); slot("raw") initValue(Map clone)); nil
A make(k := 5) changeClass(Virtual) k // => 5
o := A make(k := "five"); list(try(o changeClass(Virtual)) type, o type, o k) // => list("Constraint", "A", "five")
A make changeClass(Virtual) raw size // => 0
Class define("Shared", slot("k") allocation("class")); o := A make(k := 5) changeClass(Shared); list(o k, Shared make k, o slotNames) // => list(5, 5, list)
Class define("Other", slot("k") allocation("class") initValue(2)); Shared make changeClass(Other) k // => 2
Class define("Fixed", slot("k") virtual(method(9))); A make(k := 5) changeClass(Fixed) k // => 9
Fixed make changeClass(Virtual) k // => 9

// allocateInstance gets the initargs from make, and an empty Map from changeClass.
seen := list; made := list; Class define("B", slot("k"); slot("id") required; uniqueIndex("id"); allocateInstance := method(args, seen append(args keys); new := resend; made append(new); new id = made size; new k = "allocated"; new)); nil
list(B make(k := 1) k, seen) // => list(1, list(list("k")))
o := A make(k := 5); id := o uniqueId; o changeClass(B); list(o k, o id, o uniqueId == id, seen last, B instances count) // => list(5, 2, true, list, 2)
list(made last == o, made last k, B find(id := 2) == o, A make changeClass(B) k) // => list(true, 5, true, "allocated")
Class define("Pooled", allocateInstance := method(Lobby o)); A make changeClass(Pooled) // raises: needs a new instance
Class define("Unlucky", slot("x") required; allocateInstance := method(made append(resend); made last)); nil
list(try(o changeClass(Unlucky)) type, o type, made size, Unlucky instances count) // => list("Constraint", "B", 3, 0)
gone := Class define("Gone"); Gone dropClass; o changeClass(gone) // raises: was dropped
gone := Class define("Gone", slot("n")); Gone dropClass; Class define("Gone", slot("n")); nil
gone make(n := 1) // raises: the class Gone was dropped
gone allocateInstance // raises: the class Gone was dropped
Gone make(n := 1) n // => 1

// make checks a required slot wherever it is kept.
side := SortedMap clone; Class defineAllocation("side", method(name, side at(self uniqueId, self slotUnbound(self currentClass, name))), method(name, value, side atPut(self uniqueId, value))); nil
Class define("Aside", slot("x") allocation("side") required; initialize := method(args, resend)); nil
Aside make // raises: is required
Aside make(x := 1) x // => 1

// A stored slot that becomes virtual hands its value to the setter, or needs dropSlot.
Class define("V", slot("k"); slot("j")); v := V make(k := 5, j := 6); w := V make; nil
Class define("V", slot("j"); slot("k") virtual(method(1))) // raises: give it a setter, or add dropSlot("k")
Class define("V", slot("j"); slot("k") allocation("class")) // raises: a shared one; add dropSlot("k")
Class define("V", slot("j"); slot("k") allocation("eachSubclass")) // raises: dropSlot("k")
virtuals := method(more, Class define("V", slot("raw") initValue(0); index("raw"); if(more, slot("more")); slot("k") virtual(method(raw), method(x, raw = raw + x)); slot("j") virtual(method(0), method(x, raw = -1)); dropSlot("j"))); nil
virtuals(false); virtuals(true); list(V where(raw == 5) count, v k, w k, v slotNames) // => list(1, 5, 0, list("raw"))
Class define("Left"); Class define("Right", slot("k")); Class define("Both", Left, Right, nil); nil
Class define("Left", slot("k") allocation("class")) // raises: the stored slot 'k' of Both

// An update sends changeClass, in which currentClass is the old version.
Class define("P", slot("x")); p := P make(x := 4); q := P make(x := 5); nil
Class define("P", slot("y"); index("y"); slot("log") initValue(list); dropSlot("x"); changeClass := method(new, old := currentClass; was := old slotRefUsingClass(self, "x"); early := x; resend; y = was * 2; log append(early, old classVersion, new classVersion, new == P, old == P, currentClass slotRefUsingClass(self, "x")); self); migrate(1, method(old, log append(y, old x)))); list(p y, p log) // => list(8, list(4, 1, 2, true, false, 4, 8, 4))
list(p currentClass == P, p slotExists("x"), q classVersion) // => list(true, false, 1)

// A version keeps its override when the next one has none, and the override counts as a step for indexes.
Class define("P", slot("y"); index("y"); slot("log") initValue(list); slot("z"); migrate(1, method(old, log append(y, old x)))); nil
list(q classVersion, P find(y := 10) == q, q log size) // => list(1, true, 8)
Class define("Calm", slot("k"); uniqueIndex("k")); 3 repeat(i, Calm make(k := i)); nil
Class define("Calm", slot("k"); slot("v"); uniqueIndex("k"); changeClass := method(new, resend; v = k)); list(Calm find(k := 2) v, Calm classInfo at("outdated")) // => list(2, 2)

// It has a step's limits, though the defaults under its resend do not. Correcting it mends the instances.
total := 0; Class define("L", slot("a")); l := L make(a := list); nil
over := method(code, Class define("L", slot("a"); slot("n") initThunk(block(Lobby total = total + 1)); changeClass := getSlot("code"))); nil
over(method(new, Lobby total = 9; resend)); l n // raises: cannot be updated: its changeClass failed: it may change only its instance
over(method(new, resend; a append(1))); l n // raises: may change only its instance
over(method(new, self)); l n // raises: it must resend
over(method(new, resend; typo = 1)); l n // raises: it writes 'typo', which is not a slot
over(method(new, self changeObjectClass(currentClass, A))); l n // raises: cannot change its class while it is being updated
over(method(new, resend; self delete)); l n // raises: cannot be deleted
list(l classVersion, total) // => list(1, 0)
over(method(new, self changeObjectClass(currentClass, new); resend)); list(l n, total, L classVersion) // => list(1, 1, 2)

// If a past version's override fails, the present one is tried in its place.
Class define("F", slot("x")); f := F make(x := 1); Class define("F", slot("x"); slot("y"); changeClass := method(new, x = 9; resend; y = x tpyo)); nil
Class define("F", slot("x"); slot("y"); slot("z")); f x // raises: does not respond to 'tpyo'
Class define("F", slot("x"); slot("y"); slot("z"); changeClass := method(new, resend; y = x + 1)); list(f x, f y) // => list(1, 2)

// An inherited override is sent once for a file that changes a class and its subclass; changeObjectClass counts too.
Class define("Top", slot("n") initValue(0)); Class define("Low", Top); low := Low make; nil
atomic(Class define("Top", slot("n") initValue(0); slot("t"); changeObjectClass := method(from, to, resend; n = n + 1)); Class define("Low", Top, slot("l"))); low n // => 1
Class define("Picky", slot("n"); changeClass := method(new, if(currentClass != self class, return resend); Exception raise("never"))); picky := Picky make(n := 1); nil
Class define("Picky", slot("n"); slot("m"); changeClass := method(new, if(currentClass != self class, return resend); Exception raise("never"))); list(picky n, try(picky changeClass(A)) error) // => list(1, "never")

// A step that leaves an allocated instance unfinished fails its own update.
Class define("Need", slot("x") required); Class define("Maker"); maker := Maker make; nil
Class define("Maker", slot("it"); migrate(1, method(old, it = Need allocateInstance))); maker it // raises: step 1 of Maker failed: the slot 'x' of Need is required
Class define("Maker", slot("it"); migrate(1, method(old, it = Need allocateInstance; it x = 1))); maker it x // => 1

// A deleted instance cannot be stored where its class is declared, but a reference that was there stays.
Class define("Owner"); Class define("Pet", slot("owner") ofType(Owner); slot("vet") ofType("Owner"); slot("any") ofType(Object); slot("free")); nil
owner := Owner make; pet := Pet make(owner := owner); owner delete; nil
pet vet = owner // raises: the slot 'vet' of Pet cannot take Owner @
try(Pet make(owner := owner)) type // => "Constraint"
pet any = owner; pet free = owner; pet owner isDeleted // => true
Class define("Pet", slot("keeper") ofType(Owner); dropSlot("owner"); dropSlot("vet"); dropSlot("any"); slot("free") ofType(Owner); migrate(1, method(old, keeper = old owner))); pet keeper == owner // => true
Class define("Loose", slot("keeper")) make(keeper := owner) changeClass(Pet) // raises: which was deleted
