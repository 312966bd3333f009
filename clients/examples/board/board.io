// A board of cards for each of several organisations. Browsers read and write the cards themselves, so this file is
// all that protects them. A user's token names the organisation in its claim `org`.

Class define("Card",
    slot("org") required readOnly ofType(Sequence) initThunk(block(System caller claims at("org")))
    slot("author") readOnly
    slot("title") required ofType(Sequence) validate(block(text, text size > 0 and text size <= 200))
    slot("lane") required initValue("todo") validate(block(name, list("todo", "doing", "done") contains(name)))
    slot("position") required initValue(0) ofType(Number) validate(block(n, n abs < 1e15))
    index("org", "position")

    allow("read", org == System caller claims at("org"))
    allow("write", org == System caller claims at("org"))

    mostPerOrg := 500

    // A client may give any slot its first value, so the author is set after that.
    initialize := method(initargs,
        resend
        author = System caller name
        own := org
        if(Card where(org == own) count > mostPerOrg, Exception raise("the board is full; delete a card first"))
    )

    viewer := method(Map with("name", System caller name, "org", System caller claims at("org")))
    exposeReader("viewer", "call")
)
