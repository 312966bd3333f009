// References, what a delete does to them, and inverses.

// Either class may come first.
Class define("Invoice", slot("no"); slot("lines") inverse("Line", "invoice"))
a := Invoice make(no := 1); b := Invoice make(no := 2)
a lines // raises: is the inverse of 'invoice' of Line, but there is no such class
Class define("Line", slot("invoice") references("Invoice") onDelete("cascade"); slot("qty"); slot("product") references("Product"))
Line make(product := a) // raises: references Product, which is not a class
Class define("Product", slot("name"))
tea := Product make(name := "tea")
list(1, 2, 3) foreach(n, Line make(invoice := a, qty := n, product := tea)); other := Line make(invoice := b, qty := 9)
list(a lines count, a lines where(qty > 1) map(qty), a lines sum(qty), b lines first == other) // => list(3, list(2, 3), 6, true)
a lines orderBy(qty) descending limit(2) map(qty) // => list(3, 2)
a lines explain at("index") // => "invoice"
Invoice where(lines count > 1) map(no) // => list(1)
a lines = list // raises: is an inverse; write the slot 'invoice' of Line
Invoice make(lines := list) // raises: that slot is virtual
Line where(invoice == 5) count // raises: cannot be compared

// Every way to write is checked.
gone := Invoice make delete
Line make(invoice := gone) // raises: which was deleted
Line make(invoice := tea) // raises: references Invoice, and cannot take Product
Line make(invoice := Invoice) // raises: references Invoice, and cannot take
other invoice = 5 // raises: references Invoice, and cannot take 5
other invoice := gone // raises: which was deleted
other setSlot("invoice", gone) // raises: which was deleted
other slotSet("invoice", list(a)) // raises: cannot take a List
Line allocateInstance invoice = gone // raises: which was deleted
other invoice = a; list(a lines count, b lines count) // => list(4, 0)
other removeSlot("invoice"); a lines count // => 3
other invoice = b
Class define("Late", slot("invoice") references("Invoice") initValue(gone)) make // raises: which was deleted
Class define("Late", slot("invoice") references("Invoice") initThunk(block(gone))) make // raises: which was deleted
Class define("Sly", slot("invoice") references("Invoice") validate(block(it, it delete)))
Sly make(invoice := Invoice make) // raises: which was deleted

// Options that could not work.
Class define("Bad", slot("x") onDelete("cascade")) // raises: has onDelete, but no references
Class define("Bad", slot("x") references("Invoice") onDelete("null")) // raises: onDelete takes
Class define("Bad", slot("x") references("Invoice") onDelete("nil") required) // raises: could never clear it
Class define("Bad", slot("x") references("Invoice") allocation("class")) // raises: is not kept in the instance
Class define("Bad", slot("x") references(5)) // raises: needs the name of a class
Class define("Bad", slot("x") references("Invoice") ofType(Number)) // raises: its ofType is another
Class define("Bad", slot("x") inverse("Line", "invoice") required) // raises: is an inverse
Class define("Bad", slot("x") inverse("Line", "invoice"); index("x")) // raises: not kept in its instances
Class define("Odd", slot("x") inverse("Line", "qty")) make x // raises: lacks the option `references`
Class define("Odd", slot("x") inverse("Line", "invoice")) make x // raises: references another class
Class define("Both", slot("x") ofType(Invoice) references(Invoice)) classInfo at("slots") first at("references") // => "Invoice"

// restrict, cascade and nil.
tea delete // raises: cannot be deleted, since the slot 'product' of Line
Class define("Note", slot("about") references("Line") onDelete("nil"); slot("text"))
Class define("Refund", slot("line") references("Line"))
note := Note make(about := a lines first); refund := Refund make(line := a lines asList last)
summary := method(rows, rows map(row, list(row at("class"), row at("slot"), row at("count"))))
plan := a explainDelete; list(plan at("allowed"), plan at("restricts") first at("rows")) // => list(false, list(refund))
list(summary(plan at("deletes")), summary(plan at("clears"))) // => list(list(list("Line", "invoice", 3)), list(list("Note", "about", 1)))
try(a delete) error containsSeq("which would go with it") // => true
list(a isDeleted, a lines count, note about isNil) // => list(false, 3, false)
refund delete; a explainDelete at("allowed") // => true
try(atomic(a delete; Exception raise("no"))); list(a isDeleted, a lines count, note about isNil) // => list(false, 3, false)
kept := a lines first; a delete
list(kept isDeleted, kept invoice no, note about, a lines count, b lines count) // => list(true, 1, nil, 0, 1)
Note where(about == nil) count // => 1
tea delete isDeleted // => true
a delete // raises: was deleted

// Subclasses, on both sides.
Class define("Credit", Invoice, nil); Class define("Discount", Line, nil)
credit := Credit make; Discount make(invoice := credit); Line make(invoice := credit)
credit lines map(type) // => list("Discount", "Line")
credit delete; Line instances count // => 1

// Self-references, circles and chains.
Class define("Node", slot("next") references("Node") onDelete("cascade"); slot("pal") references("Node"))
one := Node make; one pal = one; one delete isDeleted // => true
one := Node make; two := Node make(next := one); one next = two; one pal = two; two pal = one
two delete; Node instances count // => 0
head := last := Node make; 300 repeat(last = Node make(next := last)); head delete; Node instances count // => 0
root := Node make; 3 repeat(Node make(next := Node make(next := root))); Node instances foreach(delete); Node instances count // => 0

// changeClass of a target, and of a referrer.
Class define("Draft", slot("no"); slot("lines"))
b changeClass(Draft) // raises: must stay an instance of Invoice, since the slot 'invoice' of Line
b changeClass(Credit) lines count // => 1
Invoice make changeClass(Draft) slotBound("lines") // => false
Class define("Loose", slot("invoice"); slot("qty"))
Loose make(invoice := gone) changeClass(Line) // raises: which was deleted
other changeClass(Loose); b lines count // => 0
other changeClass(Discount); b lines count // => 1
Class define("Stone", slot("pal")); one := Node make; one pal = one; one changeClass(Stone) type // => "Stone"
Class define("Kit", Invoice, allocateInstance := method(initargs, made := resend; Line make(invoice := made); made))
kit := Draft make changeClass(Kit); kit lines count // => 1
kit delete; Line instances count // => 1

// A class cannot leave the family in which its instances are referred to.
Class define("Credit", slot("no")) // raises: Credit must go on inheriting from Invoice

// A reference that is added, renamed and removed, before the instances are updated.
Class define("Team", slot("name")); red := Team make(name := "red"); blue := Team make(name := "blue")
Class define("Player", slot("team"); slot("teamName")); ann := Player make(team := red, teamName := "blue")
Class define("Player", slot("team") references("Team"); slot("teamName"))
red delete // raises: the slot 'team' of Player
Class define("Player", slot("club") references("Team") onDelete("cascade"); dropSlot("team"); dropSlot("teamName"); migrate(1, method(old, club = Team find(name := old teamName))))
red delete; ann isDeleted // => false
blue delete; ann isDeleted // => true
green := Team make; bob := Player make(club := green)
Class define("Player", slot("club"); migrate(1, method(old, nil)))
green delete; bob isDeleted // => false

// A step reads the target that a later delete takes away.
Class define("Fan", slot("team") references("Team") onDelete("nil")); fan := Fan make(team := Team make(name := "gold")); gold := fan team
Class define("Fan", slot("team") references("Team") onDelete("nil"); slot("was"); migrate(1, method(old, was = team name)))
gold delete; list(fan was, fan team) // => list("gold", nil)

// A List becomes rows. The result is the same if the owner is deleted before its update.
Class define("Cart", slot("items")); carts := list(1, 2, 3) map(n, Cart make(items := list(n, n))); carts at(0) delete
Class define("Item", slot("cart") references("Cart") onDelete("cascade"); slot("n"))
Class define("Cart", slot("items") inverse("Item", "cart")) // raises: dropSlot("items")
Class define("Cart", slot("items") inverse("Item", "cart"); dropSlot("items"); migrate(1, method(old, old items foreach(n, Item make(cart := self, n := n)))))
carts at(1) delete; carts map(items count) // => list(0, 0, 2)
Item instances map(n) // => list(3, 3)

// A step cannot store a deleted instance, nor the old view.
Class define("Twin", slot("of") references("Twin")); twin := Twin make
Class define("Twin", slot("of") references("Twin"); migrate(1, method(old, of = old)))
twin of // raises: cannot take the old Twin
Class define("Twin", slot("of") references("Twin"); migrate(1, method(old, of = self)))
twin of == twin // => true

// A dropped class refers to nothing, and a class of the same name takes the place of a dropped target.
Class define("Tag", slot("name")); Class define("Label", slot("tag") references("Tag"))
Tag dropClass; Class define("Tag", slot("name")); tag := Tag make; label := Label make(tag := tag)
tag delete // raises: the slot 'tag' of Label
label delete; Label dropClass; tag delete isDeleted // => true
