// modes: plain unoptimized stress restarts
// A fallback stands for Timeout, and for nothing else.
list(Promise clone await(1, "late"), Promise clone await(0, nil), spawn(wait(9)) await(1, false)) // => list("late", nil, false)
p := Promise clone; p spawn(resolve(5)); p await(10, 0) // => 5
p := Promise clone; p reject(Timeout clone); try(p await(1, 0)) type // => "Timeout"
try(Promise clone await(1)) type // => "Timeout"

// A cleanup runs however its body ends, and may wait.
log := list; note := method(x, log append(x); x); nil
list(ensure(note(1), note(2)), log) // => list(1, list(1, 2))
log empty; list(try(ensure(Exception raise("no"), wait(1); note(1))) error, log) // => list("no", list(1))
log empty; f := method(ensure(return 7, wait(1); note(1)); 8); list(f, log) // => list(7, list(1))
log empty; list(for(i, 1, 5, ensure(if(i == 1, continue); break(i), yield; note(i))), log) // => list(2, list(1, 2))
try(ensure(Exception raise("body"), Exception raise("cleanup"))) error // => "cleanup"
ensure(1) // raises: needs a body and a cleanup

// `ended` cancels a task once it waits, and gives its state some time later.
ended := method(t, log empty; yield; t cancel; wait(100); t state); nil
f := method(ensure(ensure(wait(1000), wait(1); note("inner")), 2 repeat(wait(1)); note("outer")); note("on")); list(ended(spawn(f)), log) // => list("cancelled", list("inner", "outer"))

// A task that comes back to the same wait ends there.
f := method(loop(try(wait(1)))); ended(spawn(f)) // => "cancelled"
f := method(loop(try(try(yield)))); t := spawn(f); yield; t cancel; try(t await) type // => "Cancelled"
f := method(loop(try(wait(1)); try(wait(2)); note("round"))); list(ended(spawn(f)), log) // => list("cancelled", list("round"))
f := method(try(wait(1)); f); ended(spawn(f)) // => "cancelled"
q := Queue clone; f := method(while(true, try(q take(1, 5)))); list(ended(spawn(f)), q waiters size) // => list("cancelled", 0)
f := method(ensure(loop(try(wait(1))), try(Exception raise("caught")); wait(1); note("clean"))); list(ended(spawn(f)), log) // => list("cancelled", list("clean"))
f := method(loop(try(ensure(wait(1), wait(1); note("clean"))))); list(ended(spawn(f)), log) // => list("cancelled", list("clean", "clean"))
f := method(loop(try(currentCoro cancel))); t := spawn(f); try(t await); t state // => "cancelled"

// Also if a deploy has replaced the method that waits.
nap := method(try(wait(5))); f := method(loop(nap)); t := spawn(f); yield; nil
nap := method(1; 2; try(wait(5))); ended(t) // => "cancelled"

// Another call of one method is another wait.
nap := method(wait(5)); f := method(try(nap); 3 repeat(nap); note("tidied")); list(ended(spawn(f)), log) // => list("cancelled", list("tidied"))

// A cancel lets a running cleanup finish, and is raised after it.
f := method(try(ensure(1, wait(10); note("clean")); note("on")) catch(Cancelled, note("caught"))); list(ended(spawn(f)), log) // => list("cancelled", list("clean", "caught"))
f := method(loop(try(ensure(1, wait(10))))); ended(spawn(f)) // => "cancelled"

// A second cancel ends a task at once.
f := method(try(wait(1)); loop(wait(1))); t := spawn(f); list(ended(t), t cancel, t state) // => list("waiting", true, "cancelled")
f := method(ensure(wait(1), wait(1000); note("clean"))); t := spawn(f); ended(t); t cancel; list(t state, log) // => list("cancelled", list)
f := method(once("slow", note("once"); try(wait(1)); wait(1000))); t := spawn(f); ended(t); t cancel; ended(spawn(f)); log // => list("once")

// A step that fails is undone, and then the cleanups run.
failed := method(t, log empty; try(t await); t state); nil
f := method(ensure(wait(1); note("body"); Exception raise("no"), note("clean"))); t := spawn(f); list(failed(t), t error, log) // => list("failed", "no", list("clean"))
t retry // raises: restart or cancel it
t restart(note("again")) await // => "again"
f := method(try(ensure(wait(1); Exception raise("no"), note(1); wait(1); note(2))) pass); list(failed(spawn(f)), log) // => list("failed", list(1, 2))
f := method(ensure(wait(1), note("clean")); Exception raise("later")); list(failed(spawn(f)), log) // => list("failed", list("clean"))
f := method(ensure(ensure(wait(1), Exception raise("inner")), note("outer"))); t := spawn(f); list(failed(t), t error, log) // => list("failed", "inner", list("outer"))
f := method(ensure(wait(1); Exception raise("no"), wait(10); note("clean"))); t := spawn(f); wait(5); list(ended(t), log) // => list("cancelled", list("clean"))
t := list(1, 2) spawnEach(x, ensure(wait(1); Exception raise("no"), note(x))); list(failed(t), log) // => list("failed", list(1))

// An outermost cleanup that raises can be retried.
broken := true; f := method(ensure(wait(1000), if(broken, Exception raise("stuck")); note("clean"))); t := spawn(f); list(ended(t), t error) // => list("failed", "stuck")
broken = false; t retry; list(failed(t), log) // => list("cancelled", list("clean"))
t := spawn(f); yield; t restart(list) // raises: cancel it first

// Promise any and all.
after := method(seconds, wait(seconds); seconds); fail := method(seconds, wait(seconds); Exception raise("after " .. seconds)); nil
waiters := method(p, if(p hasLocalSlot("waiters"), p waiters size, 0)); never := Promise clone; nil
list(Promise any(list(never, spawn(after(3)), spawn(fail(1)), spawn(after(2)))) await, waiters(never)) // => list(2, 0)
Promise all(list(spawn(after(2)), spawn(after(1)))) await // => list(2, 1)
list(try(Promise all(list(never, spawn(fail(1)))) await) error, waiters(never)) // => list("after 1", 0)
try(Promise any(list(spawn(fail(2)), spawn(fail(1)))) await) error // => "after 2"
t := spawn(after(9)); both := Promise all(list(t, t)); t spawn(cancel); list(try(both await) type, both state) // => list("Cancelled", "rejected")
list(Promise all(list) await, Promise any(list(never)) state) // => list(list, "pending")
a := Promise clone; b := Promise clone; first := Promise any(list(a, b)); b resolve("b"); a resolve("a"); list(first resolve(0), first state, first await) // => list(false, "resolved", "b")
a := Promise clone; inner := Promise all(list(a, spawn(after(1)))); a spawn(resolve(0)); Promise any(list(never, inner)) await // => list(0, 1)

// Retrying a failed input mends what awaited it.
broken := true; flaky := method(wait(1); if(broken, Exception raise("x")); 7); a := spawn(flaky); nil
t := Promise all(list(a, spawn(after(3)))) spawn(await); u := Promise any(list(Promise all(list(a, never)), a)) spawn(await); wait(5); list(t error, u error, waiters(never)) // => list("x", "x", 0)
broken = false; a retry; t retry; u retry; list(t await, u await, waiters(never)) // => list(list(7, 3), 7, 0)

// One that is given up leaves no waiters, and can be awaited again.
a := Promise clone; first := Promise any(list(never, Promise all(list(a)))); 3 repeat(first await(1, nil)); list(waiters(never), waiters(a)) // => list(0, 0)
t := first spawn(await); u := first spawn(await); yield; t cancel; yield; waiters(a) // => 1
u cancel; yield; list(waiters(never), waiters(a)) // => list(0, 0)
a spawn(resolve(4)); list(first await, waiters(never)) // => list(list(4), 0)

Promise any(list) // raises: at least one
Promise all(list(never, 3)) // raises: item 1 is of type Number
Promise all(list setSize(10001)) // raises: at most 10000
