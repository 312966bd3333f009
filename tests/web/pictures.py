"""Makes the guides' pictures of the inspector, from the shop of shop.io.

    SLOTDB_BUILD=$PWD/build/release PYTHONPATH=tests /usr/bin/python3 tests/web/pictures.py [NAME...]
"""
import contextlib
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

from selenium.webdriver.common.keys import Keys

from harness import Server
from inspector import Inspector, chromium, inspector

HERE = Path(__file__).resolve().parent
GUIDES = HERE.parents[1] / "docs/guides"
PICTURES = {}


def picture(name, **look):
    """Marks a function that brings the page to what docs/guides/NAME.png shows."""
    return lambda pose: PICTURES.setdefault(name, (pose, look))


def show_order(page):
    page.go("objects/ordersByNumber")
    page.click("//tr[th[normalize-space()='1007']]//a")
    page.shows("Order 1007", "fulfil", "Harbour Hotel", '"express"', "Line @")


@picture("web", height=760)
def an_object(page, db):
    show_order(page)


@picture("web-edit", height=560)
def a_reference(page, db):
    show_order(page)
    page.press("Edit customer")
    page.keys("r")
    page.shows("Reading Room", "Park Kiosk", within="dialog")
    page.keys(Keys.DOWN)


@picture("web-method", height=560, is_dark=True)
def a_method(page, db):
    show_order(page)
    page.press("Edit fulfil")
    page.paste("Source", page.text(".cm-line").replace("line qty", "line qtty"))
    page.shows("Did you mean", within=".findings")


@picture("web-table", height=760)
def a_table(page, db):
    page.go("tables/Order?order=-total&totals=total&by=status&hide=note&hide=tags&where="
            + quote('[["customer","city"],"text","is one of","Lisbon, Ghent"]'))
    page.shows("Harbour Hotel", "average", "rows")


@picture("web-history", height=640)
def the_log(page, db):
    db.call("exec", 'method(Product instances foreach(each, each price = 0)) call', "sale.io")
    db.call("set", db.eval("Product instances first"), "stock", 398)
    db.eval('Product make(name := "Teapot", price := "24.00" asDecimal, stock := 12)')
    page.go("history?class=Product")
    page.shows("sale.io", "Teapot", "Sencha")


@picture("web-deploy", height=760, is_dark=True)
def a_dry_run(page, db):
    db.eval('Order where(number > 1003) foreach(order, order note = "")')
    source = (HERE / "shop.io").read_text("utf-8")
    source = source[source.index('Class define("Order"'):source.index("settings :=")]
    page.go("deploys")
    page.fill("The file's name", "orders.io")
    page.paste("The file to deploy", source.replace('slot("note")', 'slot("note") required')
               .replace('index("status")', 'index("status", "placed")').replace("2 * 86400", "86400"))
    page.press("Dry run")
    page.shows("would be refused")


@picture("web-workflows", height=520)
def tasks(page, db):
    db.exec('Order charge := method(card, Exception raise("the bank declined " .. card))\n'
            'Order where(status == "paid") limit(4) foreach(order, order spawn(fulfil))\n'
            'Order where(status == "new") limit(2) foreach(order, order spawn(charge("card " .. order number))); nil')
    page.go("workflows")
    page.shows("declined", "Due in", "Order 10")


@contextlib.contextmanager
def shop():
    """Gives the inspector's page, and a client of its database."""
    with tempfile.TemporaryDirectory() as directory, contextlib.closing(Server(Path(directory, "data"))) as server:
        db = server.start().connect()
        db.call("exec", (HERE / "shop.io").read_text("utf-8"), "shop.io")
        db.call("sweep")
        with inspector("--connect", server.address) as url, chromium() as browser:
            browser.get(url)
            yield Inspector(browser), db


def main(names):
    with shop() as (page, db):
        for name in names or PICTURES:
            pose, look = PICTURES[name]
            page.set_look(**look)
            pose(page, db)
            page.browser.save_screenshot(GUIDES / f"{name}.png")
            page.go("none")


if __name__ == "__main__":
    main(sys.argv[1:])
