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

// An override of what the compiler inlines also reaches the methods that are running or suspended.
method(Locals if := method(9); r := if(true, 1); Locals removeSlot("if"); list(r, if(true, 1))) call  // => list(9, 1)
override := method(Locals if := method(9)); r := method(override; if(true, 1)) call; Locals removeSlot("if"); r  // => 9
r := method(seen := list; for(i, 1, 3, seen append(if(true, i)); override); seen) call; Locals removeSlot("if"); r  // => list(1, 9, 9)
r := method(if(true, override; list(2, if(true, 1)))) call; Locals removeSlot("if"); r  // => list(2, 9)
r := method(n := 0; loop(override; n = n + 1; (n == 3) ifTrue(break)); return n; 0) call; Locals removeSlot("if"); r  // => 3
r := method(Locals setSlot("while", method(7)); while(false, 1)) call; Locals removeSlot("while"); r  // => 7
r := method(x := 1; Locals updateSlot := method(5); x = 2; x) call; Locals removeSlot("updateSlot"); r  // => 1
gate := Promise clone; later := method(gate await; if(true, 1)); waiting := spawn(later); yield; nil
// restart
override; gate resolve(1); r := waiting await; Locals removeSlot("if"); r  // => 9
gate := Promise clone; inside := method(Locals if := method(gate await); list(if(true, 1), if(true, 2))); waiting := spawn(inside); yield; nil
Locals removeSlot("if"); nil
// restart
gate resolve(8); waiting await               // => list(8, 2)
