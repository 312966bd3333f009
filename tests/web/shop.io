// The sample data of pictures.py.
Class define("Customer",
    slot("name") required ofType(Sequence)
    slot("email") ofType(Sequence)
    slot("city")
    slot("orders") inverse("Order", "customer")
    uniqueIndex("email")
)
Class define("Product", slot("name") required; slot("price") ofType(Decimal); slot("stock") ofType(Integer))
Class define("Line",
    slot("order") references("Order") onDelete("cascade") required
    slot("product") references("Product") required
    slot("qty") ofType(Integer) validate(block(n, n > 0))
)
Class define("Order",
    slot("number") ofType(Integer) readOnly
    slot("customer") references("Customer") required
    slot("status") initValue("new")
    slot("placed") ofType(Date)
    slot("total") ofType(Decimal)
    slot("tags") initValue(list)
    slot("note")
    slot("lines") inverse("Line", "order")
    uniqueIndex("number")
    index("status")

    fulfil := method(
        status = "packing"
        wait(2 * 86400)    // the parcel service collects
        lines foreach(line, line product stock = line product stock - line qty)
        status = "shipped"
    )
)

settings := Object clone do(name := "Leaf & Kettle"; currency := "EUR"; vat := 0.19; isOpen := true)
ordersByNumber := SortedMap clone

block(
    cities := list("Lisbon", "Ghent", "Tartu", "Graz", "Lyon")
    customers := list("Corner Café", "Harbour Hotel", "Old Mill Bakery", "Park Kiosk", "Reading Room", "Station Bistro")
    customers = customers map(index, name,
        email := name asLowercase split first .. "@example.com"
        Customer make(name := name, email := email, city := cities at(index % 5))
    )
    products := list("Assam", "Sencha", "Rooibos", "Earl Grey", "Kettle") map(index, name,
        Product make(name := name, price := "4.90" asDecimal + index * 3, stock := 400 - index * 70)
    )
    for(n, 1001, 1240,
        order := Order make(number := n, customer := customers at(n * 5 % 6), total := 0,
            status := list("shipped", "shipped", "paid", "new") at(n * 7 % 13 % 4),
            placed := Date fromNumber(1735718400 + (n - 1000) * 9437))
        (n % 3 + 1) repeat(index,
            line := Line make(order := order, product := products at((n + index) % 5), qty := n * 3 % 7 + 1)
            order total = order total + line product price * line qty
        )
        ordersByNumber atPut(n, order)
    )
) call
Order find(number := 1007) tags append("gift", "express")
nil
