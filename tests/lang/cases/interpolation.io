// modes: plain unoptimized stress restarts
// A literal of the method or file runs, however it gets there.
t := "#{1 + 1}"; list(t interpolate, t asMutable interpolateInPlace, t perform("interpolate"), t ?interpolate)   // => list("2", "2", "2", "2")
list("#{1}", "#{2}") map(interpolate)    // => list("1", "2")
local := method(n, t := "#{n} left"; t interpolate)
inLoop := method(n, t := "#{n}#{i}"; list(1, 2) map(i, t interpolate))
inDo := method(o := Object clone; o t := "#{u}"; o u := 4; o do(r := t interpolate) r)
twice := method(call evalArgAt(0) .. call evalArgAt(0))
lazy := method(n, t := "#{n}"; twice(t interpolate))
waits := method(n, t := "#{wait(1); n}"; wait(1); t interpolate .. t interpolate)
maker := method(n, t := "#{n}#{m}"; block(block(m, t interpolate)))
made := maker(1) call; nil
// sweep
// restart
list(local(3), inLoop(3), inDo, lazy(3), waits(3), made call(2))   // => list("3 left", list("31", "32"), "4", "33", "33", "12")
t := "#{5}"; wait(1); twice(t interpolate) .. block(t interpolate) call   // => "555"
doString("t := \"#\" .. \"{6}\"; \"#{6}\"; t interpolate")   // => "6"

// No other text does.
hit := false; evil := "#{Lobby hit = true}"; nil
evil interpolate                         // raises: interpolateCode
evil asMutable interpolateInPlace        // raises: interpolateCode
evil perform("interpolate")              // raises: interpolateCode
list(evil) map(interpolate)              // raises: interpolateCode
evil doMessage(message(interpolate))     // raises: interpolateCode
Sequence getSlot("interpolate") performOn(evil)   // raises: interpolateCode
Message clone setCachedResult(evil) setNext(message(interpolate)) doInContext(Lobby)   // raises: interpolateCode
evil asMutable setEncoding("number") interpolate   // raises: interpolateCode
("Dear " .. evil) interpolate            // raises: interpolateCode
("#{1}" .. evil) interpolate             // raises: interpolateCode
("#" .. "{unclosed") interpolate         // raises: interpolateCode
"#{evil interpolate}" interpolate        // raises: interpolateCode
"#{evil}" interpolate interpolate        // raises: interpolateCode
"#{evil}" interpolate == evil            // => true
takes := method(t, t interpolate); takes("#{1}")   // raises: interpolateCode
keeps := method(t, "#{0}"; block(t interpolate)); keeps(evil) call   // raises: interpolateCode
("no " .. "code") interpolate            // => "no code"
list(1) mapFromKey("x; Lobby" .. " hit = true")   // raises: a name, or code that is a literal
list(list("a", "bb") mapFromKey("si" .. "ze") keys, list("a") mapFromKey("size + 1") keys)   // => list(list("1", "2"), list("2"))
hit                                      // => false

// interpolateCode runs anything, once.
evil interpolateCode; hit                // => true
("#" .. "{evil}") interpolateCode == evil   // => true
