// NaN is neither less nor greater than anything.
nan := "n/a" asNumber; nil
all := method(a, b, list(a < b, a <= b, a > b, a >= b, a perform("<", b), a perform(">=", b)) unique)
list(100, 0.5, 1e300, Number longMax, 1 / 0, nan, nil) map(x, list(all(nan, x), all(x, nan))) flatten unique   // => list(false)
list(nan > 100, nan between(0, 1 / 0), 5 between(0, nan), 5 between(nan, 9), vector(nan) >= vector(1)) unique   // => list(false)
list(nan clip(0, 10), 5 clip(0, nan)) map(isNan)   // => list(true, true)

// It keeps its place in the total order, wherever it stood.
list(nan compare(1 / 0), nan == nan, SortedMap with(nan, 0, 1, 0) firstKey)   // => list(1, true, 1)
orders := list(list(nan, 3, 1, 2), list(3, nan, 2, 1), list(3, 2, nan, 1), list(2, 3, 1, nan)); nil
orders map(l, list(l sort, l sortByKey(x, x), l sortKey(x, x) sort, l sortKey(x, x) sort(a, b, a < b), l sortBy(block(a, b, a < b))) unique) unique   // => list(list(list(1, 2, 3, nan)))
orders map(l, list(l sortKey(x, x) sort(>), l sortBy(block(a, b, a compare(b) > 0))) unique) unique   // => list(list(list(nan, 3, 2, 1)))
orders map(sortBy(block(a, b, a > b))) unique   // => list(list(3, 2, 1, nan))
orders map(l, list(l min, l max, l min(abs), l max(abs))) unique   // => list(list(1, nan, 1, nan))
list(vector(nan, 1), vector(1, nan)) map(v, list(v min, v max)) unique   // => list(list(1, nan))
list(1, 2) sortKey(x, x) sort(a, b)      // raises: (left, right, body)

// It is no index.
list(1, 2) at(nan)                       // raises: NaN
list(1, 2) removeAt(nan)                 // raises: NaN
list(1, 2) setSize(nan)                  // raises: NaN
list(1, 2) slice(0, nan)                 // raises: NaN
list(1, 2, 3) at(3 / 2)                  // => 2
