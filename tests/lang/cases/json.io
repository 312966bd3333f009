value := """{"a": [1, 2.5, -1e300, 9223372036854775807, true, null], "é": {"\ud83d\ude00": "\u0000\n"}}""" parseJson; value at("a")   // => list(1, 2.5, -1e300, Number longMax, true, nil)
value asJson                             // => """{"a":[1,2.5,-1e+300,9223372036854775807,true,null],"é":{"😀":"\u0000\n"}}"""
list(" 7 " parseJson, (65279 asCharacter .. "[]\r\n") parseJson)   // => list(7, list)
"[1,\n 2,]" parseJson                    // raises: line 2
"" parseJson                             // raises: bad JSON
"1 2" parseJson                          // raises: bad JSON
"9223372036854775808" parseJson          // raises: too big
list(0.1, "</a>", vector(1, 0.5)) asJson   // => """[0.1,"<\/a>",[1,0.5]]"""
SortedMap clone atPut(2, "b") asJson     // => """{"2":"b"}"""
SortedMap with(2, "a", "2", "b") asJson  // raises: the number and the text 2
list(0 / 0) asJson                       // raises: no form for nan
Sequence pack("B", 255) asJson           // raises: asBase64

// An object's own asJson is asked, wherever it stands.
Point := Object clone do(asJson := method(list(1, 2) asJson))
Map with("p", list(Point, 3, Point), "q", Point) asJson   // => """{"p":[[1,2],3,[1,2]],"q":[1,2]}"""
list(list(1) do(asJson := "\"mine\"")) asJson   // => """["mine"]"""
list(Object clone) asJson                // raises: asJson

nested := method(depth, "[" repeated(depth) .. "]" repeated(depth))
nested(512) parseJson asJson size        // => 1024
nested(513) parseJson                    // raises: at most 512 levels
nested(100000) parseJson                 // raises: at most 512 levels
list(nested(512) parseJson) asJson       // raises: at most 512 levels
ring := list; ring append(ring) asJson   // raises: at most 512 levels
