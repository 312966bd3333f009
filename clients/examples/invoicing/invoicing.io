// Invoices, their lines and their payments. The database keeps every index and every way back.

Class define("Customer",
    slot("email") ofType(Sequence) required
    slot("name") ofType(Sequence) required
    slot("country") ofType(Sequence)
    slot("referrer") references("Customer") onDelete("nil")
    slot("invoices") inverse("Invoice", "customer")
    uniqueIndex(caseless("email"))
    index("country")
)

Class define("Invoice",
    slot("number") ofType(Integer) required
    slot("customer") references("Customer") required
    slot("title") ofType(Sequence) required
    slot("tags") ofType(List) initValue(list)
    slot("lines") inverse("Line", "invoice")
    slot("payments") inverse("Payment", "invoice")
    slot("total") virtual(method(lines sum(qty * price) asDecimal round(2)))
    slot("due") virtual(method(total - payments sum(amount)))
    uniqueIndex("number")
    indexEach("tags")
    textIndex("title")

    // A bank may report a transfer twice, so its code is the payment's key.
    pay := method(transfer, amount,
        Payment upsert(transfer := transfer, invoice := self, amount := amount)
        if(due <= 0, tags remove("late"))
        due
    )
)

Class define("Line",
    slot("invoice") references("Invoice") onDelete("cascade") required
    slot("position") ofType(Integer) required
    slot("item") ofType(Sequence) required
    slot("qty") ofType(Integer) required
    slot("price") ofType(Decimal) required
    uniqueIndex("invoice", "position")
)

// With no onDelete, a payment keeps its invoice from being deleted.
Class define("Payment",
    slot("transfer") ofType(Sequence) required
    slot("invoice") references("Invoice") required
    slot("amount") ofType(Decimal) required
    uniqueIndex("transfer")
)
