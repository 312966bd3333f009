// A shop whose order flow is one ordinary method.

once("shop", stock := Map clone; payments := Queue clone)

Class define("Workflow",
    slot("state") initValue("waiting for approval")
    slot("approval") initThunk(block(Promise clone))
    slot("payment") initThunk(block(Promise clone))
    index("state")

    // Each `await` commits what came before it, and then waits through crashes and deploys.
    fulfil := method(patience,
        approved := approval await(patience, nil)
        if(approved isNil, return close("timed out"))
        if(approved not, return close("rejected"))

        state = "waiting for payment"
        payments put(self)
        if(payment await, state = "paid", close("declined"))
    )

    close := method(reason,
        undo
        state = reason
    )
)

Class define("Order", Workflow,
    slot("item") required
    slot("quantity") required
    slot("cents") required

    undo := method(stock atPut(item, stock at(item) + quantity))
    describe := method("#{quantity} #{item} for #{cents} cents: #{state}" interpolate)
)

// One transaction: either the stock is reserved and the order's task exists, or neither.
placeOrder := method(item, quantity, cents, patience,
    if(quantity < 1, Exception raise("the quantity must be at least 1"))
    left := stock at(item, 0)
    if(left < quantity, Exception raise("only #{left} #{item} in stock" interpolate))
    stock atPut(item, left - quantity)
    order := Order make(item := item, quantity := quantity, cents := cents)
    order spawn(fulfil(patience))
    order
)
