// modes: plain unoptimized restarts
// The library goes on using its own objects when classes or slots take their names.
list("Map", "List", "Message", "Exception", "Error", "Sequence", "Coroutine", "Task", "Date") foreach(name, Class define(name, slot("text"))); Message make(text := "hi") text // => "hi"
list(1, 2, 3) groupBy(isOdd) at("true") // => list(1, 3)
list(4, 5) asMessage argCount // => 2
list(list("a", 1)) asMap at("a") // => 1
coroDo(wait(1); 3) await // => 3
doString(Object clone do(Compiler := 1) serialized) Compiler // => 1
Core Map clone atPut("a", 1) size // => 1
Core List getSlot("asMap") code containsSeq("Map clone") // => true

// A variable is seen from the blocks and loops within its scope, even if every Locals has a slot of its name.
method(type, list("a", "b") select(x, x == type)) call("b") // => list("b")
method(message, list(1) map(x, list(2) map(y, message))) call(5) // => list(list(5))
method(block, list(1, 2) map(x, block call(x))) call(block(n, n * 2)) // => list(2, 4)
method(write, later := block(block(write)); later call call) call(5) // => 5
method(type, block(type = type + 1) call; type) call(5) // => 6
method(call, list(1) map(x, call)) call(5) // => list(5)
method(call, block(call argCount) call(1, 2)) call(5) // => 2
method(list(1) map(x, type)) call // => list("Locals")
Class define("Part", slot("kind"); slot("n"); index("kind")); Part make(kind := "a", n := "a"); Part make(kind := "b", n := "b"); nil
method(type, list(Part where(kind == type) size, Part where(n == type) size, Part where((n .. "") == type) size)) call("b") // => list(1, 1, 1)
message := "hi"; Core List with(1) map(x, message) // => list("hi")
