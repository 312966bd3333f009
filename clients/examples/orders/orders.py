"""A day in a shop, on a private server: reserved stock, approvals, a crash, a deploy and a payment worker."""
from pathlib import Path
from typing import Any

import slotdb

THREE_DAYS = 3 * 86400


def deploy(db: slotdb.Database, name: str) -> None:
    db.deploy(Path(__file__).with_name(name))


def wait_until(db: slotdb.Database, order: Any, state: str) -> None:
    with db.watch(order, "state") as states:
        next(seen for seen in states if seen == state)


def take_orders(db: slotdb.Database) -> list[Any]:
    db.root.stock["lamps"] = 10
    orders = [db.root.placeOrder("lamps", 2, 5000, THREE_DAYS),
              db.root.placeOrder("lamps", 3, 7500, THREE_DAYS),
              db.root.placeOrder("lamps", 1, 2500, THREE_DAYS)]
    try:
        db.root.placeOrder("lamps", 5, 12500, THREE_DAYS)
    except slotdb.ScriptError as refusal:
        print("refused:", refusal.message)

    forgotten = db.root.placeOrder("lamps", 4, 10000, 0.1)
    wait_until(db, forgotten, "timed out")  # which puts its lamps back
    return orders


def charge(job: slotdb.Job[Any]) -> None:
    """The payment worker, which could be any other process.

    A job is delivered again if its worker dies, so give the payment provider `job.id` as its idempotency key.
    """
    order = job.value
    accepted = order.price <= 6000  # here a real shop calls its provider
    print("charged" if accepted else "could not charge", order.price, order.currency)
    order.payment.resolve(accepted)


def report(db: slotdb.Database) -> None:
    for order in db.query("Order", order="quantity"):
        print(" ", order.describe())
    print(f"  {db.root.stock['lamps']} lamps in stock")


def main() -> None:
    with slotdb.PrivateServer() as server, server.connect() as db:
        deploy(db, "shop.io")
        small, large, suspect = take_orders(db)
        report(db)

        print("the server crashes, and a new schema is deployed while three orders wait")
        server.restart(crash=True)
        deploy(db, "shop_v2.io")

        for order, approved in (small, True), (large, True), (suspect, False):
            order.approval.resolve(approved)
            wait_until(db, order, "waiting for payment" if approved else "rejected")
        db.work(db.root.payments, charge, idle=0)
        wait_until(db, small, "paid")
        wait_until(db, large, "declined")
        report(db)


if __name__ == "__main__":
    main()
