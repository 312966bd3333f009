// Run with `slotdb test world.io world_test.io`.

ada := enter("Ada")
bob := enter("Bob")

test("only one player gets the candle",
    ada act("take", "candle")
    bob act("take", "candle")
    assertEqual(ada contents map(name), list("candle"))
    assertEqual(bob heard last, "There is no candle here.")
)

test("a player is heard only in the same room",
    ada act("go", "down")
    ada act("say", "hello")
    assertEqual(ada heard last, "Ada says: hello")
    assertEqual(bob heard last, "Ada goes down.")
)

test("a candle burns out",
    Candle seconds = 0.01
    ada act("light", "candle")
    assertEventually(bob heard last == "The candle burns out.")
)
