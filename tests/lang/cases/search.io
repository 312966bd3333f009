// Text indexes and `search`.

Class define("Doc", slot("title"); slot("body"); slot("n"); textIndex("title", "body"))
Class define("Memo", Doc, nil)
titles := method(query, query map(title) join("|"))
Doc make(title := "Refund requests", body := "A customer's request", n := 1)
Memo make(title := "Requesting a refund for a long-lost parcel", n := 2)
Doc make(title := "Late refund", body := "requested", n := 3)
Doc make(title := 7, body := list("refund"), n := 4); Doc make(title := "", n := 5); nil // => nil

titles(Doc search("refund requests")) // => "Late refund|Refund requests|Requesting a refund for a long-lost parcel"
titles(Memo search("REFUNDED")) // => "Requesting a refund for a long-lost parcel"
Doc search("refund missing") count // => 0
Doc search("refund refund") map(n) // => list(3, 1, 2)
Doc search("refund") explain at("index") // => "text(title,body)"
Doc classInfo at("indexes") first at("slots") // => list("title", "body")

// Phrases stay within a slot, and a prefix is matched against the words as written.
Doc search("\"refunds requested\"") map(n) // => list(1)
Doc search("“refund request”") map(n) // => list(1)
Doc search("\"request refund\"") count // => 0
Doc search("\"a refund\" \"lost parcel\"") map(n) // => list(2)
Doc search("requesti*") map(n) // => list(2)
Doc search("requesting*") count // => 3
Doc search("requesti") count // => 0
list("\"refund req*\"", "\"refund req\"*") map(text, Doc search(text) map(n)) // => list(list(1), list(1))

// The rest is only text.
list("", "  ", "*", "\"", "\"\"", "()", "\\", "%", "\u0301", "**\"*") map(text, Doc search(text) count) unique // => list(0)
list("-late", "+late", "late\"", "\"late", "(late", "title:late" exSlice(5), "*late", "late~", "^late", "#{late}", "late'") map(text, Doc search(text) map(n)) unique // => list(list(3))
list("late OR parcel", "NOT late", "late AND refund", "la*te", "title:late") map(text, Doc search(text) count) unique // => list(0)
Doc search("refund\" late\"") map(n) // => list(3)
Doc search("late" asMutable) count // => 1
Doc search(nil) // raises: must be a Sequence

// With the rest of a query.
Doc search("refund") where(n < 3) map(n) // => list(1, 2)
Doc where(n > 1) search("refund") map(n) // => list(3, 2)
Doc search("refund") orderBy(n) descending limit(2) map(n) // => list(3, 2)
Doc search("refund") offset(1) limit(1) map(n) // => list(1)
list(Doc search("refund") sum(n), Doc search("refund") limit(2) sum(n), Doc search("late") min(n), Doc search("refund") limit(2) count) // => list(6, 4, 3, 2)
Doc search("refund") groupBy(n % 2) at(1) map(n) // => list(3, 1)
Doc search("refund") where(false) count // => 0
Doc search("refund") where(n > "1") count // raises: is compared with a Sequence
seen := list; Doc search("refund") spawnEach(doc, seen append(doc n)) await; seen // => list(3, 1, 2)
saved := Doc search("late"); saved count // => 1
Doc search("a") search("b") // raises: one search
Doc instances limit(1) search("b") // raises: before limit

// Writes.
Doc make(title := "Brand new", n := 6); Doc search("new") first n // => 6
Doc find(n := 6) title = "Late again"; list(Doc search("new") count, saved count) // => list(0, 2)
try(atomic(Doc find(n := 6) title = "Undone"; Exception raise("no"))); list(Doc search("undone") count, saved count) // => list(0, 2)
Doc find(n := 6) changeClass(Memo); list(Memo search("late") count, saved count) // => list(1, 2)
Doc find(n := 6) removeSlot("title"); saved count // => 1
Doc find(n := 3) delete; list(saved count, Doc search("requested") count) // => list(0, 2)
Class define("Doc", slot("title"); slot("body"); slot("n"); textIndex("title", "body"); migrate(1, method(old, body = "filed"))); Doc search("filing") count // => 5

// Splitting and folding.
Class define("Line", slot("text"); textIndex("text"))
finds := method(text, words, line := Line make(text := text); count := Line search(words) count; line delete; count == 1)
list(finds("Café", "cafe"), finds("cafe", "CAFÉ"), finds("cafe\u0301", "café"), finds("Łódź", "lodz"), finds("İSTANBUL", "istanbul")) unique // => list(true)
list(finds("Straße", "STRASSE"), finds("ｆｕｌｌ", "full"), finds("oﬃce", "offices"), finds("co\u00adoperate", "cooperate"), finds("Acme™", "acme")) unique // => list(true)
list(finds("O’Brien", "o'brien"), finds("O'Brien", "brien"), finds("the customer", "customer’s"), finds("customer's order", "\"customer order\"")) unique // => list(true)
list(finds("INV-2024-0017", "0017"), finds("a@b.example", "A@B.example"), finds("19.99", "19.99"), finds("size A4", "a4"), finds("𝐁𝐨𝐥𝐝", "bold")) unique // => list(true)
list(finds("東京都の請求書", "請求"), finds("iPhone用ケース", "iphone ｹｰｽ"), finds("환불을 요청", "환불"), finds("한", "\u1112\u1161\u11ab"), finds("ขอคืนเงิน", "คืนเงิน")) unique // => list(true)
list(finds("ΟΔΟΣ", "οδός"), finds("ёлка", "елка"), finds("שָׁלוֹם", "שלום"), finds("x" repeated(5000), "X" repeated(5000)), finds("é" repeated(5000), "E\u0301" repeated(5000))) unique // => list(true)
list(finds("京東", "東京"), finds("A4", "4"), finds("мой", "мои"), finds("ガス", "カス"), finds("customer's", "s"), finds("किताब", "कताब")) unique // => list(false)

// Languages.
Class define("Line", slot("text"); textIndex("text") language("french")); list(finds("l'été des chevaux", "ete cheval"), finds("requests", "requesting")) // => list(true, false)
Class define("Line", slot("text"); textIndex("text") language("spanish")); finds("informaciones", "información") // => true
Class define("Line", slot("text"); textIndex("text") language("none")); list(finds("Cafés", "cafes"), finds("cafes", "cafe")) // => list(true, false)
Class define("Line", slot("text"); textIndex("text") language("klingon")) // raises: german, greek
Class define("Line", slot("text"); textIndex("text"); textIndex("text")) // raises: one textIndex
Class define("Line", slot("text"); textIndex("txet")) // raises: not one of its slots
Class define("Line", slot("text")); Line search("a") // raises: give Line a textIndex
TextIndexDefinition language("german") // raises: follows textIndex
Class define("Line", slot("text"); textIndex("text") language("german")) classInfo at("indexes") first at("name") // => "text(text; german)"

// Steps between rows, lengths and lists of positions of every size in a block.
Class define("Wide", slot("n"); slot("text"); textIndex("text"))
list(1, 200, 0, 17000, 0) foreach(n, gap, gap repeat(Object clone uniqueId); Wide make(n := n, text := "ox " repeated(if(n == 2, 140, n + 1)) .. "yak"))
list(Wide search("ox yak") count, Wide search("\"ox yak\"") orderBy(n) map(n), Wide search("ox") first n) // => list(5, list(0, 1, 2, 3, 4), 2)
