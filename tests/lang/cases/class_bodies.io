// Nothing in a class body is ignored without a word.

Class define("A", slot("a") initValue(1) initValue(2)) // raises: is given initValue twice
Class define("A", slot("a") ofType(Number) ofType(List)) // raises: is given ofType twice
Class define("A", slot("a") validate(block(v, v > 0)) validate(block(v, v < 9))) // raises: is given validate twice
Class define("A", slot("a") initKeyword("b") initKeyword("c")) // raises: is given initKeyword twice
Class define("A", slot("a") allocation("instance") allocation("class")) // raises: is given allocation twice
Class define("A", slot("a") allocation("instance") virtual(method(1))) // raises: two allocations
Class define("A", slot("a") allocation("class") initKeyword("b")) // raises: make takes no keyword for it
Class define("A", slot("a") initKeyword("b") virtual(method(1))) // raises: make takes no keyword for it
Class define("A", slot("a") virtual(method(1)) initValue(1)) // raises: cannot have a default
Class define("A", slot("a") virtual(method(1)) required) // raises: no write to check
Class define("A", slot("a") virtual(method(1)) ofType(Number)) // raises: no write to check
Class define("A", slot("a") type(Number)) // raises: 'type', in line 1, is not an option of a slot
Class define("A", slot("a") greet := method(1)) // raises: is followed by an assignment
Class define("Twice", slot("a") initValue(1) initThunk(block(2))); nil // prints: "warning: the initThunk of the slot 'a' never runs, since its initValue comes first\n"
Class define("Leaky", Lobby leaked := slot("a")); leaked required // raises: options follow slot(name), in a class body

// A superclass in the wrong place.
Class define("Base", slot("b")); nil
Class define("A", Base; slot("a")) // raises: Base, in line 1, does nothing in a class body
Class define("A", "Base") // raises: does nothing in a class body
Class define("A", Lobby Base) // raises: only gives the class Base
Base define("A", slot("a")) // raises: send define to Class
Class define("A", slot("a"); method(a + 1)) // raises: does nothing in a class body

Class define("A", slot("a"); dropSlot("a")) // raises: both declared and dropped
Class define("A", greet := method(1); expose("gret", "call")) // raises: exposes 'gret', but has no method or slot
Class define("A", greet := method(1); expose("greet", "call"); expose("greet", "admin")) // raises: exposed twice
Class define("A", migrate(1, method(old, 1)); migrate(1, method(old, 2))) // raises: step 1 is given twice
Class defineAllocation("class", method(name, 1), method(name, value, 1)) // raises: is built in
Class catchUp(-1) // raises: not negative
Lobby hasLocalSlot("A") // => false

// A new database runs the same file, so dropSlot may name a slot that the class never had.
Class define("Fresh", Base, dropSlot("old"); expose("b", "call"); expose("delete", "write"); nil) make slotExists("old") // => false

// A step below the highest would never run.
Class define("S", slot("n")); s := S make(n := 1); Class define("S", slot("n"); migrate(2, method(old, n = n * 10))); nil
Class define("S", slot("n"); migrate(1, method(old, n = n + 1)); migrate(2, method(old, n = n * 10))) // raises: would never run the new step 1
s n // => 10
