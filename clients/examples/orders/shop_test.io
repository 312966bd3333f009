// Run with `slotdb test shop.io shop_test.io`. They also pass with shop_v2.io between the two.

stock atPut("kettle", 3)

test("an order reserves its stock",
    placeOrder("kettle", 2, 4000, 60)
    assertEqual(stock at("kettle"), 1)
)

test("an order beyond the stock is refused",
    assertRaises("only 3 kettle in stock", placeOrder("kettle", 4, 8000, 60))
    assertEqual(Order instances count, 0)
)

test("an approved order waits for its payment",
    order := placeOrder("kettle", 1, 2000, 60)
    order approval resolve(true)
    waitForTasks
    assertEqual(order state, "waiting for payment")

    payments take(30) at("value") payment resolve(true)
    waitForTasks
    assertEqual(order state, "paid")
)

test("an order that nobody approves gives its stock back",
    order := placeOrder("kettle", 1, 2000, 0.01)
    assertEventually(order state == "timed out")
    assertEqual(stock at("kettle"), 3)
)
