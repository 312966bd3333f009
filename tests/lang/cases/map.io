m := Map with("b", 2, "a", 1, "", 0, "é", nil)
m keys  // => list("", "a", "b", "é")
list(m at("é", 5), m at("z", 5), m at("z"), m at("z", 2 + 3), m hasValue(nil))  // => list(nil, 5, nil, 5, true)
m at("a", Exception raise("never"))  // => 1
m atIfAbsentPut("a", Exception raise("never"))  // => 1
m atIfAbsentPut("c", list) append(3); m at("c")  // => list(3)
m atPut(1, 1)  // raises: a Map's key must be text
m at(nil)  // raises: a Map's key must be text
m hasKey(list)  // raises: a Map's key must be text
m atPut("a")  // raises: atPut
m removeAt("absent") size  // => 5
key := "k" asMutable; n := Map clone atPut(key, 1); key appendSeq("!"); list(n keys, n keys first isMutable)  // => list(list("k"), false)
copy := n clone; copy atPut("k", 2); n at("k")  // => 1
Map with("a") asList  // => list(list("a", nil))
n mergeInPlace(n) size  // => 1
n reverseMap  // raises: a Map's key must be text

// Loops
abc := Map with("a", 1, "b", 2, "c", 3)
seen := list; abc foreach(v, seen append(v)); seen  // => list(1, 2, 3)
abc select(k, k > "a") keys  // => list("b", "c")
list(abc detect(k, k == "b"), abc detect(k, v, v > 9))  // => list(list("b", 2), nil)
abc map(k, v, if(v == 1, continue); if(v == 3, break); k)  // => list("b")
method(abc foreach(k, v, if(v == 2, return k)); nil) call  // => "b"
method(k := 0; abc map(k, v, v); abc select(k, v, v); k) call  // => 0
emptied := abc clone; emptied foreach(k, v, emptied removeAt(k)); emptied size  // => 0
abc asObject slotNames sort  // => list("a", "b", "c")

// Keys of any length
long := "x" repeated(5000)
big := Map with(long .. "b", 2, long .. "a", 1, long, 0, long exSlice(0, 256), -1)
list(big values, big at(long .. "a"), big at(long .. "c"), big keys last size)  // => list(list(-1, 0, 1, 2), 1, nil, 5001)

// SortedMap
s := SortedMap with("a", 1, 10, 2, 2.5, 3, list(1, "x"), 4, nil, 5, true, 6, -3, 7)
s keys  // => list(nil, true, -3, 2.5, 10, "a", list(1, "x"))
s atPut(10.0, 0); list(s size, s at(10))  // => list(7, 0)
s atPut(Object clone, 1)  // raises: a SortedMap's key must be
s at(list(Object))  // raises: a SortedMap's key must be
loop := list; loop append(loop); s atPut(loop, 1)  // raises: more than 32 deep
s isKindOf(Map)  // => true
list(s clone at(-3), s select(k, v, v > 5) keys, s merge(abc) at("c"))  // => list(7, list(true, -3), 3)
abc merge(s)  // raises: a Map's key must be text
dated := SortedMap with(Date clone fromNumber(9), "late", Date clone fromNumber(-9), "early")
list(dated values, dated firstKey asNumber)  // => list(list("early", "late"), -9)

t := SortedMap clone; for(i, 1, 9, t atPut(i * 10, i))
list(t range(20, 50) keys, t range(nil, 25) keys, t range(85) keys, t range(50, 20) keys)  // => list(list(20, 30, 40), list(10, 20), list(90), list)
list(t range(nil, nil, 2) keys, t range(nil, 50, -2) keys, t range(nil, nil, 0) keys)  // => list(list(10, 20), list(30, 40), list)
list(t keyAfter(90), t keyBefore(10), t floorKey(19), t ceilingKey(20), SortedMap clone lastKey)  // => list(nil, nil, 10, 20, nil)
seen := list; t reverseForeach(k, v, if(v < 8, break); seen append(k)); seen  // => list(90, 80)
p := SortedMap with("ab", 1, "abc", 2, "b", 3, list("ab", 1), 4, list("ab", 2), 5, list("abc", 1), 6)
list(p withPrefix("ab") values, p withPrefix(list("ab")) values, p withPrefix(list("ab"), -1) values)  // => list(list(1, 2), list(4, 5), list(5))

// No key or value is left over.
Map clone addKeysAndValues(list("a"), list(1, 2))   // raises: 1 keys but 2 values
list(list("a", 1, 2)) asMap              // raises: a key and a value
