receipt := method(queue, start, start .. ":" .. queue uniqueId); nil

// A delayed item comes in its time, and holds up no other.
next := method(queue, seconds, item := queue take(10, seconds); item ifNonNilEval(item at("value"))); nil
q := Queue clone; q put("late", 100); q put("now", -5); list(next(q, 0), next(q, 0), q size) // => list("now", nil, 2)
q ack(receipt(q, "2:1")); list(next(q, 99), next(q, 2)) // => list(nil, "late")
q put("never", 1 / 0); q ack(receipt(q, "1:1")); list(next(q, 1e6), q size) // => list(nil, 1)
q put(1, 0 / 0) // raises: NaN

// The backoff doubles up to its limit, however the attempt failed.
waited := method(queue, start := Date now asNumber; Lobby item := queue take(5, 1e6); (Date now asNumber - start) round); nil
q := Queue clone setBackoff(10, 50); q put("a"); waited(q) // => 0
q release(item at("receipt")); waited(q) // => 10
q fail(item at("receipt"), "down"); list(waited(q), item at("error")) // => list(20, "down")
list(waited(q), item at("error")) // => list(45, "its lease ran out")
q extend(item at("receipt"), 100); list(waited(q), item at("attempts")) // => list(150, 5)
q setBackoff(nil); q release(item at("receipt")); waited(q) // => 0
q fail(item at("receipt"), "down"); list(waited(q), item at("error")) // => list(5, "down")
q setBackoff(0); q fail(item at("receipt"), "down"); waited(q) // => 0
q fail(item at("receipt"), "down"); q ack(item at("receipt")) // raises: no longer good
q setBackoff(-1) // raises: from 0
q setBackoff(1 / 0) // raises: finite
q setBackoff(10, 5) // raises: at least the first

// With no queue for dead letters, the queue gets one of its own.
q := Queue clone; q deadLetters // => nil
q setMaxAttempts(2) setBackoff(0); q put("a"); q fail(q take(9) at("receipt"), "one"); q fail(q take(9) at("receipt"), "two")
list(q size, q take(9, 100), q deadLetters peek(9) map(at("value")), q deadLetters peek(9) map(at("error"))) // => list(0, nil, list("a"), list("two"))
q setDeadLetters(Queue clone) // raises: would be lost
q deadLetters putBack(q deadLetters take(9) at("receipt")) // => 1
item := q take(9); list(item at("value"), item at("attempts"), item at("error"), q deadLetters size) // => list("a", 1, "two", 0)
q ack(receipt(q, "1:1")) // raises: no longer good
q putBack(item at("receipt")) // raises: no dead letter
q setMaxAttempts(0) // raises: at least 1
Queue setMaxAttempts(1) // raises: needs a clone

// The last lease ends in the dead letters, though nobody takes from the queue.
dead := Queue clone; q := Queue clone setMaxAttempts(1) setDeadLetters(dead); q put("a"); q put("b"); q put("c")
q take(100); q take(20); q take(30); q size // => 3
list(waited(dead), item at("value"), item at("error"), q size) // => list(20, "b", "its lease ran out", 2)
dead ack(item at("receipt"))
q ack(receipt(q, "2:1")) // raises: no longer good
q extend(receipt(q, "3:1"), 200); q ack(receipt(q, "1:1")); list(waited(dead), item at("value"), q size, q getSlot("leaseTimer")) // => list(200, "c", 0, nil)
q put("d"); q take(10); timer := q leaseTimer; q ack(receipt(q, "4:1")); timer state // => "cancelled"
q put("e"); q take(10); q leaseTimer cancel; wait(20); q take(10); yield; list(q size, dead size) // => list(0, 2)
q put("f"); q take(10); try(atomic(q release(receipt(q, "6:1")); Exception raise("no"))); list(q size, dead size) // => list(1, 2)

// A limit that changes applies when the attempt ends, and each item gets at least one more.
q setMaxAttempts(nil); list(waited(q), item at("attempts")) // => list(10, 2)
q setMaxAttempts(1); list(waited(q), item at("attempts")) // => list(5, 3)
q release(item at("receipt")); list(q size, dead size) // => list(0, 3)

// Each taker gets an item, also when all attempts are last ones.
takers := list(1, 2, 3) map(q spawn(take(5, 1000))); yield; list(7, 8, 9) foreach(n, q put(n)); takers map(await(1) at("value")) // => list(7, 8, 9)

// Clones follow their proto, and each letter goes back to its own queue.
Mail := Queue clone setMaxAttempts(1); a := Mail clone; b := Mail clone; a put(1); b put(2); a take(1); b take(1); wait(2)
list(Mail deadLetters putBackAll, next(a, 0), next(b, 0)) // => list(2, 1, 2)
Mail setDeadLetters(a) // raises: lead back
dead setDeadLetters(q) // raises: lead back
q setDeadLetters(list) // raises: clone of Queue

// A letter that dies again finds its way back through both queues.
q := Queue clone setMaxAttempts(1); dead := q deadLetters setMaxAttempts(1); q put("a", 1); q take(1, 9); dead take(1, 9); wait(2)
list(dead deadLetters putBackAll, dead putBackAll, next(q, 0)) // => list(1, 1, "a")

// A user's slots are no settings.
q := Queue clone; q maxAttempts := 1; q backoff := 99; q put(1); q release(q take(1) at("receipt")); next(q, 0) // => 1

// A receipt is good only in its own queue.
a := Queue clone; b := Queue clone; a put(1); b put(2); item := a take(5); b take(5); nil
b ack(item at("receipt")) // raises: of another queue
b ack("1:1") // raises: no longer good
b ack("zz") // raises: is no receipt
a ack(item at("receipt")); list(a size, b size) // => list(0, 1)

// When the taker that watches the clock leaves, another does that.
q := Queue clone; q put("a", 50); q put("b", 60); takers := list(55, 70, 100, 100) map(most, q spawn(take(999, most))); yield
takers first cancel; takers rest map(await) select(got, got != nil) size // => 2
