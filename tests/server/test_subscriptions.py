"""The subscription example through a year in which the server is killed in the middle of its work."""
import random
from collections import Counter
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import msgpack

from harness import ROOT

ZONES = ["America/New_York", "Australia/Lord_Howe", "Europe/Dublin", "Pacific/Kiritimati", "Pacific/Pago_Pago"]
START = datetime(2081, 1, 10, tzinfo=timezone.utc)
CUSTOMERS = 30

# Every third customer stops paying in June. The next of each three cancels in the middle of September.
WORLD = """
billed := list
pay := method(loop(
    job := charges take(60, 1e9); invoice := job at("value"); customer := invoice subscription email asNumber
    billed append(list(customer, invoice month, Date now))
    if(customer % 3 != 0 or invoice month < "2081-06", invoice markPaid)
    charges ack(job at("receipt"))))
leave := method(subscription, waitUntil(Date fromIso8601("2081-09-15")); subscription cancel)
spawn(pay); nil"""


def test_each_month_is_billed_once_at_nine_through_crashes(make_server):
    server = make_server("--test-clock")
    db = server.connect()
    source = (ROOT / "clients/examples/subscriptions/subscriptions.io").read_text()
    db.call("advance", msgpack.Timestamp.from_datetime(START))
    db.exec(source)
    db.exec(WORLD)
    for n in range(CUSTOMERS):
        db.eval('s := subscribe(n asString, zone, "9.90" asDecimal); if(n % 3 == 1, Lobby spawn(leave(s))); nil',
                n=n, zone=ZONES[n % len(ZONES)])
    chance = random.Random(1)
    for month in range(1, 13):
        until = msgpack.Timestamp.from_datetime(START + timedelta(days=30 * month))
        db.start("advance", until)
        for _ in range(chance.randrange(3)):
            db.call("ping")
        db = server.restart(kill=True)
        db.exec(source)
        db.call("advance", until)

    months = {0: 5, 1: 8, 2: 12}
    expected = []
    for n in range(CUSTOMERS):
        for month in range(1, months[n % 3] + 1):
            due = datetime(2081 + month // 12, month % 12 + 1, 1, 9, tzinfo=ZoneInfo(ZONES[n % len(ZONES)]))
            expected.append([n, f"{due:%Y-%m}", msgpack.Timestamp.from_datetime(due)])
    assert sorted(db.eval("billed"), key=lambda row: row[:2]) == expected
    assert db.eval("Subscription instances map(status)") == ["suspended", "cancelled", "active"] * 10
    assert Counter(db.eval("Invoice instances map(status)")) == {"paid": len(expected) - 10, "unpaid": 10}
    assert Counter(db.eval('mail peek(1000) map(at("value") at("subject") exSlice(0, 10))')) == {
        "Your trial": 30, "Reminder 1": 10, "Reminder 2": 10, "Your subsc": 20}
    assert (len(db.call("schedules")["rows"]), db.call("tasks", {"state": "failed"})["rows"]) == (10, [])
