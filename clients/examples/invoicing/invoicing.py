"""The screens of an invoicing service. Each is one request. Run load.sh first."""
import argparse
import sys
from decimal import Decimal
from typing import Any

import slotdb
from slotdb import nested

PAGE_SIZE = 3

Invoices = slotdb.Query[slotdb.UntypedField, Any, Any, Any]


def screen(options: argparse.Namespace) -> Invoices:
    invoices = slotdb.Query("Invoice")
    if options.tag:
        invoices = invoices.where(lambda invoice: invoice.tags.contains(options.tag))
    if options.customer:
        wanted: str = options.customer
        invoices = invoices.where(lambda invoice: invoice.customer.email.equals_any_case(wanted)
                                  | (invoice.customer.country == wanted))
    if options.search:
        invoices = invoices.search(options.search)
    else:
        invoices = invoices.order_by(lambda invoice: [invoice.customer.name, -invoice.number])
    return invoices.offset((options.page - 1) * PAGE_SIZE).limit(PAGE_SIZE).select(lambda invoice: [
        invoice.number, invoice.title, invoice.total, invoice.due,
        nested(invoice.customer, lambda customer: customer.name),
        nested(invoice.lines, lambda line: [line.qty, line.item, line.price], order_by=lambda line: line.position)])


def show(page: slotdb.Page[Any]) -> None:
    for invoice in page.rows:
        print(f"{invoice['number']} {invoice['customer']['name']}: {invoice['title']}, "
              f"{invoice['total']} ({invoice['due']} due)")
        for line in invoice["lines"]["rows"]:
            print(f"    {line['qty']} x {line['item']} at {line['price']}")
    print(f"{len(page.rows)} of {page.total}", flush=True)


def list_invoices(db: slotdb.Database, options: argparse.Namespace) -> None:
    if not options.watch:
        show(screen(options).page(db, total=True))
        return
    with screen(options).watch(db, total=True) as pages:
        for page in pages:
            show(page)


def invoice_of(db: slotdb.Database, number: int) -> Any:
    invoice = db.root.Invoice.find(number=number)
    if invoice is None:
        sys.exit(f"there is no invoice {number}")
    return invoice


def pay(db: slotdb.Database, options: argparse.Namespace) -> None:
    print(invoice_of(db, options.number).pay(options.transfer, options.amount), "due")


def delete(db: slotdb.Database, options: argparse.Namespace) -> None:
    invoice_of(db, options.number).delete()


def save_customer(db: slotdb.Database, options: argparse.Namespace) -> None:
    customer = db.upsert("Customer", email=options.email, name=options.name)
    print(f"{customer.name}, invoices: {len(customer.invoices)}")


def amount(text: str) -> Decimal:
    try:
        return Decimal(text)
    except ArithmeticError:
        raise argparse.ArgumentTypeError("give an amount such as 19.90") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("list", help="a page of invoices, with their lines")
    command.set_defaults(run=list_invoices)
    command.add_argument("--search", help="words of the title")
    command.add_argument("--tag")
    command.add_argument("--customer", help="an email address or a country")
    command.add_argument("--page", type=int, default=1)
    command.add_argument("--watch", action="store_true", help="show the page again whenever it changes")

    command = commands.add_parser("pay", help="record a bank transfer")
    command.set_defaults(run=pay)
    command.add_argument("number", type=int)
    command.add_argument("transfer")
    command.add_argument("amount", type=amount)

    command = commands.add_parser("delete", help="delete an invoice and its lines")
    command.set_defaults(run=delete)
    command.add_argument("number", type=int)

    command = commands.add_parser("customer", help="add a customer, or rename one")
    command.set_defaults(run=save_customer)
    command.add_argument("email")
    command.add_argument("name")

    options = parser.parse_args()
    try:
        with slotdb.connect() as db:
            options.run(db, options)
    except slotdb.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
