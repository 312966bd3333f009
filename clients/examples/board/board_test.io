// Run with `slotdb test board.io board_test.io`. Tests run as an admin, whom the rules do not bind.

test("a new card is in the first lane",
    assertEqual(Card make(org := "acme", title := "Order lamps") lane, "todo")
)

test("a card cannot claim an author",
    assertEqual(Card make(org := "acme", title := "Order lamps", author := "the boss") author, System caller name)
)

test("titles and lanes are checked",
    card := Card make(org := "acme", title := "Order lamps")
    assertRaises(Constraint, card title = "")
    assertRaises(Constraint, card title = "x" repeated(201))
    assertRaises(Constraint, card lane = "someday")
)

test("one organisation's full board does not stop another's",
    Card mostPerOrg repeat(Card make(org := "acme", title := "Order lamps"))
    assertRaises("the board is full", Card make(org := "acme", title := "One more"))
    assertEqual(Card make(org := "globex", title := "Order lamps") org, "globex")
)
