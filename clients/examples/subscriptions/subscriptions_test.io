// slotdb test subscriptions.io subscriptions_test.io
// Each test begins on a 10 January, with Ada's trial.
start := Date now inZone("America/New_York") nextCron("0 12 10 1 *")
waitUntil(start)
ada := subscribe("ada@example.com", "America/New_York", "9.90" asDecimal)

subjects := method(mail peek(100) map(letter, letter at("value") at("subject")))

// Stands in for the payment worker.
billedAt := list
payAll := method(
    loop(
        job := charges take(60, 86400)
        if(job isNil, continue)
        billedAt append(Date now inZone(ada zone) asString("%d %R"))
        job at("value") markPaid
        charges ack(job at("receipt"))
    )
)

test("a customer who pays gets a bill at nine on each first, in summer too",
    spawn(payAll)
    advance(start addMonths(12))
    assertEqual(list(billedAt size, billedAt unique), list(12, list("01 09:00")))
    assertEqual(Invoice where(status == "paid") map(amount) sum, "118.80" asDecimal)
    assertEqual(subjects, list("Your trial ends on 24 January"))
)

test("a customer who does not pay is reminded twice, and then suspended",
    advance(start addMonths(12))
    assertEqual(subjects rest map(exSlice(0, 10)), list("Reminder 1", "Reminder 2", "Your subsc"))
    assertEqual(list(ada status, Invoice instances map(status)), list("suspended", list("unpaid")))
)

test("a cancelled trial is never billed",
    advance(86400)
    ada cancel
    advance(start addMonths(12))
    assertEqual(list(Invoice instances count, subjects), list(0, list("Your subscription is cancelled")))
)

test("a misspelt zone stores nothing",
    assertRaises("no time zone", subscribe("bob@example.com", "Europe/Pariss", "1" asDecimal))
    assertEqual(Subscription instances count, 1)
)
