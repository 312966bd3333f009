// A built-in refuses the arguments that it would not use, before it evaluates any.
list(1) size(2)                              // raises: 'size' takes no arguments, but was given 1
list(1) at(0, 5)                             // raises: 'at' takes at most 1 argument
n := 0; try(list(1) at(n = 1, 5)); n         // => 0
if(false, 1, 2, 3)                           // raises: 'if' takes at most 3 arguments
method(while(false, 1, 2)) call              // raises: 'while' takes at most 2 arguments
method(loop(break, 2)) call                  // raises: 'loop' takes at most 1 argument
method(loop(break(1, 2))) call               // raises: 'break' takes at most 1 argument
method(for(i, 1, 2, continue(1))) call       // raises: 'continue' takes no arguments
method(return(1, 2)) call                    // raises: parentheses take 1 expression, but were given 2
(1, 2)                                       // raises: parentheses take 1 expression
1 +(2, 3)                                    // raises: parentheses take 1 expression
true and(true, false)                        // raises: parentheses take 1 expression
(true and)                                   // raises: 'and' is missing its right side
(true or)                                    // raises: 'or' is missing its right side
try(1, 2)                                    // raises: 'try' takes at most 1 argument
Object clone do(a := 1, b := 2)              // raises: 'do' takes at most 1 argument
Object clone(1)                              // raises: 'clone' takes no arguments
3 println(4)                                 // raises: 'println' takes no arguments
3 performWithArgList("negate", list(1))      // raises: 'negate' takes no arguments
2 (3 + 4)                                    // raises: does not respond to '2'
list(2 (3 + 4))                              // raises: does not respond to '2'
List(1, 2)                                   // raises: 'List' takes no arguments, but was given 2
method(x, x isError(1)) call(3)              // raises: 'isError' takes no arguments
method(if(true, 1, if(1, 2, 3, 4))) call     // => 1

// A user's methods and data slots ignore them, as in Io.
method(a, a) call(1, nil spin)               // => 1
Object clone do(v := 1) v(nil spin)          // => 1
Object clone do(clone := method(n, resend do(v := 1))) clone(5) v  // => 1
List getSlot("size") performOn(list(7, 8))   // => 2

// `not(x)` is `x not`.
list(not(true), not(false), not(nil), not(5), not(1 > 2) and not(2 > 3))  // => list(false, true, true, nil, true)
method(a, if(not(a), "no", "yes")) call(false)   // => "no"
not(Object clone do(not := "own"))           // => "own"
not(wait(0); false)                          // => true
list(true, false) map(not asString)          // => list("false", "true")
true not(false)                              // raises: a receiver or an argument, not both
flag := true; not flag                       // raises: write not(x), or x not
method(true and not true) call               // raises: write not(x), or x not

// No part of an argument is dropped either.
method(a := 5, a)                            // raises: parameter 1 must be just a name
block(a, a println, a)                       // raises: parameter 2 must be just a name
for(i j, 1, 2, i)                            // raises: just the name of a variable
method(for(1, 1, 2, 3)) call                 // raises: just the name of a variable
for(i, 0 / 0, 2, i)                          // raises: none may be NaN
Error with("no") ifError(e f, 1)             // raises: just the name of a variable
Object clone do(type := method(super(type size))) type  // raises: 'super' takes one message
3 perform(message(negate), 4)                // raises: no arguments after a Message
Queue clone do(put(1)) take(1 / 0, 1 / 0) at("value")  // => 1
wait(-5); 1                                  // => 1
true (1)                                     // raises: 'true' takes no arguments
"ab" repeated(2.5)                           // raises: must be a whole Number, not a fraction
OperatorTable addOperator("<>", 2.5)         // raises: must be a whole Number, not a fraction
list("ab" repeated(2.0), list(7, 8, 9) at(3 / 2))  // => list("abab", 8)
Object clone do(x := 1; y := 2) addTrait(Object clone do(x := 3), Map with("x", "y"))  // raises: an unused name
wait(0 / 0)                                  // raises: cannot be NaN
wait(1e12)                                   // raises: waits for ever
