// A loop raises if a round moves the items that are still to come, even if the List keeps its size.
l := list(1, 2, 3, 4); l reverseForeach(v, if(v == 3, l removeFirst; l append(9)))  // raises: would skip or repeat
l := list(1, 2, 3, 4); l reverseForeach(v, if(v == 3, l atInsert(0, 9); l pop))  // raises: would skip or repeat
l := list(1, 2, 3, 4); l reduce(a, v, if(v == 2, l removeFirst; l append(9)); a + v)  // raises: would skip or repeat
l := list(1, 2, 3, 4); l reduce(a, v, if(v == 2, l atInsert(0, 9); l pop); a + v, 0)  // raises: would skip or repeat
l := list(1, 2, 3, 4); l reduce(a, v, if(v == 2, l atInsert(0, 9)); a + v)  // raises: would skip or repeat
l := list(1, 2, 3, 4); l reverseReduce(a, v, if(v == 3, l removeFirst; l append(9)); a + v)  // raises: would skip or repeat
l := list(1, 2, 3, 4); l reverseReduce(a, v, if(v == 3, l removeFirst); a + v)  // raises: would skip or repeat

// Changes that move none of them are fine.
l := list(1, 2, 3); s := list; l reverseForeach(i, v, s append(v); l removeAt(i); l append(0)); s  // => list(3, 2, 1)
l := list(1, 2, 3); s := list; l reverseForeach(i, v, s append(v); l atPut(0, 7)); s  // => list(3, 2, 7)
l := list(1, 2, 3); l reduce(a, v, l append(9); l atPut(2, 5); a + v)  // => 8
l := list(1, 2, 3); l reverseReduce(a, v, l pop; a + v)  // => 6
l := list(1, 2, 3); l reduce(a, v, try(atomic(l removeFirst; Exception raise("undo"))); a + v)  // => 6
l := list(1, 2, 3); o := list; l reduce(a, v, o atInsert(0, v); yield; a + v)  // => 6
