// Subscriptions: a trial, a bill at nine on the first of each month in the customer's zone, and reminders.
// Run this file at every deploy. Workers outside the database take from `charges` and `mail`.
once("queues", charges := Queue clone; mail := Queue clone)
charges setMaxAttempts(4) setBackoff(12 * 3600)
mail setMaxAttempts(8) setBackoff(60, 3600)

Class define("Invoice",
    slot("subscription") required references("Subscription")
    slot("month") required ofType(Sequence)
    slot("amount") required ofType(Decimal)
    slot("status") initValue("open")    // then "paid" or "unpaid"
    slot("payment") initThunk(block(Promise clone))
    uniqueIndex("subscription", "month")

    // A worker may send this twice, or after the reminders have ended.
    markPaid := method(
        status = "paid"
        payment resolve(true)
    )
)

Class define("Subscription",
    slot("email") required ofType(Sequence)
    slot("zone") required ofType(Sequence)
    slot("price") required ofType(Decimal)
    slot("status") initValue("trial")    // then "active", and at last "cancelled" or "suspended"
    slot("trial") initValue(nil)         // the task that waits for the trial's end
    uniqueIndex("email")

    tell := method(subject, mail put(Map with("to", email, "subject", subject)))
    scheduleName := method("bill " .. self uniqueId)

    runTrial := method(end,
        waitUntil(end addDays(-3))
        tell("Your trial ends on " .. end asString("%-d %B"))
        waitUntil(end)
        status = "active"
        // Each month must have its bill, also after a long downtime.
        schedule(scheduleName, "0 9 1 * *", zone, bill, missed := "all")
    )

    bill := method(
        invoice := Invoice make(subscription := self, month := scheduledTime asString("%Y-%m"), amount := price)
        charges put(invoice)
        ensure(collect(invoice), if(invoice status == "open", invoice status = "unpaid"))
    )

    collect := method(invoice,
        for(reminder, 1, 2,
            if(invoice payment await(3 * 86400, false), return)
            tell("Reminder " .. reminder .. " for " .. invoice month)
        )
        if(invoice payment await(3 * 86400, false) not, close("suspended"))
    )

    // An invoice that is open is still collected.
    cancel := method(close("cancelled"))

    close := method(newStatus,
        if(status != "trial" and status != "active", return)
        status = newStatus
        trial cancel
        unschedule(scheduleName)
        tell("Your subscription is " .. newStatus)
        nil
    )
)

subscribe := method(email, zone, price,
    end := Date now inZone(zone) addDays(14)    // a misspelt zone raises here, and nothing is stored
    subscription := Subscription make(email := email, zone := zone, price := price)
    subscription trial = subscription spawn(runTrial(end))
    subscription
)
nil
