// Removing a slot that overrides a built-in brings the built-in back.
Date now := method(1); Date removeSlot("now"); Date now type  // => "Date"
Number setSlot("+", method(n, 0)); List size := 7; Object isTrue := 5; nil
// restart
list(1 + 2, list size, isTrue)               // => list(0, 7, 5)
List removeSlot("size"); Exception raise("undo")  // raises: undo
list size                                    // => 7
Number removeSlot("+"); List removeSlot("size"); Object removeSlot("isTrue"); list(1 + 2, list size, isTrue)  // => list(3, 0, true)
// restart
list(1 + 2, list size, isTrue)               // => list(3, 0, true)
List size := 7
// sweep
List removeSlot("size"); nil
// sweep
// restart
list size                                    // => 0
Locals if := method(9); Locals removeSlot("if"); method(if(true, 1)) call  // => 1

// A built-in itself can still be removed, and brought back in the same way.
List removeSlot("first"); list hasSlot("first")  // => false
// restart
List first := nil; List removeSlot("first"); list(4) first  // => 4

// Clones of CFunction, and what a script knows of its start.
holder := Object clone do(me := CFunction clone); nil
// restart
holder me == holder                          // => true
launched := method(isLaunchScript); list(launched, doString("isLaunchScript", "other"))  // => list(true, false)
