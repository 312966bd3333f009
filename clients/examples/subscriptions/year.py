"""A year of subscriptions on a private server with a test clock, which crashes on the first of each month."""
import logging
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

import slotdb

ZONES = {"ada": "America/New_York", "bob": "Australia/Lord_Howe", "eve": "Europe/Dublin", "kim": "Asia/Kathmandu"}


def charge(job: slotdb.Job[Any]) -> None:
    """The payment worker. A job can come twice, so give the provider `job.id` as its idempotency key."""
    invoice = job.value
    customer, month = invoice.subscription.email, int(invoice.month[5:])
    if customer.startswith("bob") and job.attempts == 1:
        raise ConnectionError("the bank did not answer")
    if customer.startswith("eve") and month >= 6:
        raise ValueError("the card has expired")
    invoice.markPaid()


def main() -> None:
    logging.getLogger("slotdb").setLevel(logging.CRITICAL)  # a worker logs each error of its handler
    with slotdb.PrivateServer(test_clock=True) as server, server.connect() as db:
        db.deploy(Path(__file__).with_name("subscriptions.io"))
        start = datetime(datetime.now().year + 2, 1, 10, tzinfo=timezone.utc)
        db.advance(start)
        customers = {name: db.root.subscribe(f"{name}@example.com", zone, Decimal("9.90"))
                     for name, zone in ZONES.items()}
        for _ in range(365):
            today = db.advance(timedelta(days=1))
            if today.day == 1:
                server.restart(crash=True)
                db.deploy(Path(__file__).with_name("subscriptions.io"))
            if (today.month, today.day) == (9, 15):
                customers["kim"].cancel()
            db.work(db.root.charges, charge, idle=0)

        for name, subscription in customers.items():
            invoices = [invoice.status for invoice in db.query("Invoice", where={"subscription": subscription})]
            print(f"{name}: {subscription.status}, {invoices.count('paid')} of {len(invoices)} invoices paid")
        for row in db.schedules()["rows"]:
            print(f"{row['zone']} has its next bill at {row['next']:%d %B, %H:%M} UTC")
        for letter in db.root.charges.deadLetters().peek(10):
            print("gave up on a charge:", letter["error"])


if __name__ == "__main__":
    main()
