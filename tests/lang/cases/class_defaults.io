// initValue: what is copied for each instance, what is a reference, and what is refused.

Class define("T", slot("notes") initValue(list)); T make notes append("private"); T make notes // => list
Class define("Slow", slot("notes") initValue(list(1)); initialize := method(args, resend; notes append(2))); nil
list(Slow make notes, Slow make notes) // => list(list(1, 2), list(1, 2))

// The copy is deep.
deep := method(Class define("Deep", slot("d") initValue(Map with("l", list(list(1)), "s", SortedMap clone atPut(2, list), "t", "a" asMutable, "w", Date clone)))); deep; nil
a := Deep make d; a at("l") first append(2); a at("s") at(2) append(3); a at("s") atPut(1, 1); a at("t") appendSeq("b"); a at("w") setYear(2000); nil
b := Deep make d; list(b at("l"), b at("s") keys, b at("s") at(2), b at("t"), b at("w") year) // => list(list(list(1)), list(2), list, "a", 1970)
list(b at("s") type, b at("t") isMutable, b proto isIdenticalTo(Map)) // => list("SortedMap", true, true)
deep; Deep classVersion // => 1

// Circles and shared parts keep their form.
knot := method(inner := list; outer := list(inner, inner); inner append(outer); outer); Class define("Knot", slot("k") initValue(knot)); nil
k := Knot make k; list(k first isIdenticalTo(k last), k first first isIdenticalTo(k), k first isIdenticalTo(Knot make k first)) // => list(true, true, false)

// A List that has a name is copied too, as it was at the definition. Its kind and its slots go with it.
Stack := List clone do(top := method(last)); named := Stack clone append(1) do(log := list); nil
Class define("Named", slot("s") initValue(named)); named append(2); Named make s append(3) log append(4); nil
list(Named make s top, Named make s log, named size, named log) // => list(1, list, 2, list)
Class define("Wide", slot("l") initValue(List clone setSize(3000) map(list))); nil
Wide make l last append(1); list(Wide make l size, Wide make l last) // => list(3000, list)

// Updates and changeClass give copies as well, and a step may add to the copy.
Class define("Row", slot("n")); rows := list(Row make, Row make); nil
Class define("Row", slot("n"); slot("tags") initValue(list("new")); migrate(1, method(old, tags append("old")))); nil
rows first tags append(1); list(rows last tags, Row make tags) // => list(list("new", "old"), list("new"))
rows foreach(changeClass(T)); rows first notes append(1); rows last notes // => list
Class define("Kept", slot("l") allocation("class") initValue(list(1))); kept := list(Kept make, Kept make); nil
Class define("Kept", slot("l")); kept first l append(2); kept last l // => list(1)

// An object that was there already is a reference, in the same transaction too.
Class define("User"); owned := method(Class define("Owned", slot("by") initValue(root); slot("with") initValue(list(config)); slot("kind") initValue(User))); nil
root := User make; config := Object clone; owned; Owned make by == root // => true
owned; list(Owned classVersion, Owned make with first == config, Owned make kind == User) // => list(1, true, true)
config = Object clone; owned; Owned make with first == config // => true
Class define("Code", slot("f") initValue(block(x, x + 1)); slot("day") initValue(Date clone fromNumber(86400))); Code make f call(Code make day day) // => 3

// Any other new object that can change is refused.
Class define("Bad", slot("a") initValue(Promise clone)) // raises: makes one Promise, which every instance would share; use initThunk
Class define("Bad", slot("a") initValue(Queue clone)) // raises: initThunk
Class define("Bad", slot("a") initValue(Object clone)) // raises: initThunk
Class define("Bad", slot("a") initValue(User make)) // raises: makes one User
Class define("Bad", slot("a") initValue(Duration clone)) // raises: initThunk
Class define("Bad", slot("a") initValue(list(Map with("k", Object clone)))) // raises: initThunk
counter := method(n := 0; block(n = n + 1)); Class define("Bad", slot("a") initValue(counter)) // raises: initThunk
Class define("Bad", slot("a") initValue(List)) // raises: is the proto List
Class define("Bad", slot("a") initValue(1, 2)) // raises: at most 1 argument
Class define("Bad", slot("a") initValue) // raises: one argument

// So is the clock and randomness, however they are reached.
Class define("Bad", slot("a") initValue(Date now)) // raises: reads the clock or randomness just once, for all instances; use initThunk
stamp := method(Date now asNumber floor); Class define("Bad", slot("a") initValue("at " .. stamp)) // raises: initThunk
Class define("Bad", slot("a") initValue(Date clock)) // raises: initThunk
Class define("Bad", slot("a") initValue(Date clone isPast)) // raises: initThunk
Class define("Bad", slot("a") initValue(list(Random value))) // raises: initThunk
dice := Random clone setSeed(1); Class define("Bad", slot("a") initValue(dice value)) // raises: initThunk
list(Lobby hasLocalSlot("Bad"), User instances count) // => list(false, 1)
Class define("Good", started := Date now; slot("a") initValue(1); slot("b") initThunk(block(Date now))); Good make a // => 1

// Shared slots are exempt, whichever option comes first, and such a default is no change to the class.
shared := method(Class define("Shared", slot("p") initValue(Promise clone) allocation("class"); slot("since") allocation("class") initValue(Random value); slot("each") allocation("eachSubclass") initValue(list))); shared; nil
since := Shared classSlotRef("since"); shared; list(Shared classVersion, Shared make since == since, Shared make p type) // => list(1, true, "Promise")
Shared make each append(1); Class define("Heir", Shared); Heir make each // => list
