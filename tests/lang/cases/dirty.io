// modes: plain unoptimized
names := list("items", "table", "text", "date", "thing", "longList", "longMap", "code")
items := list(1); table := Map with("a", 1); text := "a" asMutable; date := Date fromNumber(0); thing := Object clone do(a := 1); code := block(1); nil
longList := list; longMap := Map clone; 2000 repeat(i, longList append(i); longMap atPut(i asString, i)); nil
dirty := method(held := names map(name, Lobby getSlot(name)); found := Collector dirtyObjects
    names select(i, name, found containsIdenticalTo(held at(i))))
changeAll := method(items append(2); table atPut("a", table at("a") + 1); text appendSeq("b"); date setYear(date year + 1)
    thing a = thing a + 1; longList atPut(1000, longList at(1000) + 1); longMap atPut("999", longMap at("999") + 1)
    code setPassStops(code passStops not); nil)

// A change shows until it is swept.
// sweep
dirty                                                    // => list
changeAll; dirty                                         // => names
dirty                                                    // => names
// sweep
dirty                                                    // => list

// Undoing a change takes its mark back.
changeAll; Exception raise("undo")                       // raises: undo
dirty                                                    // => list
try(atomic(changeAll; Exception raise("undo"))); dirty   // => list

// Cleaning hides no later change, in the same transaction either, and loses no write.
changeAll; Collector cleanAllObjects; dirty              // => list
changeAll; Collector cleanAllObjects; changeAll; dirty   // => names
longList markClean; items markClean; names difference(dirty)  // => list("items", "longList")
// restart
list(longList at(1000), longMap at("999"), items size)   // => list(1004, 1003, 5)
dirty; Collector cleanAllObjects; thing removeSlot("a"); items appendProto(Object); dirty  // => list("items", "thing")

// New objects are dirty, and the library's are not.
Collector cleanAllObjects; fresh := Object clone; Collector dirtyObjects containsIdenticalTo(fresh)  // => true
Collector dirtyObjects containsIdenticalTo(Object getSlot("println"))  // => false
Collector cleanAllObjects; Collector dirtyObjects size   // => 0
