// Run with `slotdb test invoicing.io invoicing_test.io`.

ada := Customer make(email := "Ada@example.com", name := "Ada")
lamps := Invoice make(number := 1, customer := ada, title := "Repair of two lamps", tags := list("late"))
Line make(invoice := lamps, position := 1, item := "Wire", qty := 3, price := "0.10" asDecimal)

test("a total is exact",
    assertEqual(lamps total asString, "0.30")
)

test("an address is taken in any case",
    assertRaises("must be unique", Customer make(email := "ADA@EXAMPLE.COM", name := "Another"))
)

test("a transfer counts once, and a paid invoice is not late",
    2 repeat(lamps pay("T1", "0.20" asDecimal))
    assertEqual(Invoice where(tags contains("late")) map(due asString), list("0.10"))
    lamps pay("T2", "0.10" asDecimal)
    assertEqual(Invoice where(tags contains("late")) count, 0)
)

test("an invoice takes its lines with it",
    lamps delete
    assertEqual(Line instances count, 0)
)

test("an invoice with a payment stays",
    lamps pay("T1", 1)
    assertRaises("Payment", lamps delete)
)

test("a customer outlives the referrer",
    bob := Customer make(email := "bob@example.com", name := "Bob")
    ada referrer = bob
    bob delete
    assertEqual(ada referrer, nil)
)
