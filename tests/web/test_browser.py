"""The TypeScript package and the board example, in a real browser."""
import re

from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from gateways import PASSWORD, Gateway, admin_of, furnish
from harness import PATIENCE_SECONDS, ROOT
from inspector import MARKUP, Page
from tokens import SECRET, secret_options, token

BOARD = ROOT / "clients/examples/board"
LANES = """return [...document.querySelectorAll("main:not([hidden]) section")].map((lane) =>
    [...lane.querySelectorAll(".title")].map((title) => title.textContent))"""
DRAG_TO_TOP = """const [card, lane] = arguments;
    card.dispatchEvent(new DragEvent("dragstart"));
    lane.dispatchEvent(new DragEvent("drop", {clientY: lane.getBoundingClientRect().top}))"""


def test_the_package(browser, guarded):
    with Gateway(guarded.address, "--static", ROOT / "clients/typescript/test/browser") as gateway:
        browser.get(f"http://{gateway.address}/")
        browser.set_script_timeout(3 * PATIENCE_SECONDS)
        outcomes = browser.execute_script('return import("/scenarios.js").then(({run}) => run(...arguments))',
                                          PASSWORD, SECRET.decode())
    assert len(outcomes) >= 11 and {name: how for name, how in outcomes.items() if how != "passed"} == {}


def test_the_guides_page(browser, make_server, tmp_path):
    guide = (ROOT / "docs/guides/gateway.md").read_text("utf-8")
    source, html = (re.search(rf"```{kind}\b.*?\n(.*?)```", guide, re.S)[1] for kind in ("io", "html"))
    (tmp_path / "public").mkdir()
    (tmp_path / "public/index.html").write_text(html.replace('prompt("Your token")', f'"{token()}"'))
    server = make_server(*secret_options(tmp_path))
    furnish(server, source + "nil")
    with Gateway(server.address, "--static", tmp_path / "public") as gateway:
        browser.get(f"http://{gateway.address}/")
        Page(browser).shows("Hello", within="ul")
        assert gateway.rpc(token("bob"), "new", "Note", {"text": "Bob's"})[0] == 200
        assert gateway.rpc(token(), "new", "Note", {"text": "Again"})[0] == 200
        Page(browser).shows("Hello\nAgain", within="ul")


class User:
    """A tab of its own, and so a session of its own."""

    def __init__(self, browser, gateway, name, org):
        browser.switch_to.new_window("tab")
        browser.get(f"http://{gateway.address}/")
        self._page, self._tab = Page(browser), browser.current_window_handle
        self.sign_in(token(name, org=org))
        self.page.shows(f"{name} at {org}", within="header")

    @property
    def page(self):
        self._page.browser.switch_to.window(self._tab)
        return self._page

    def sign_in(self, given):
        self.page.shows("Paste a token", within="#sign-in")
        self.page.browser.execute_script('document.querySelector("#token").value = arguments[0]', given)
        self.page.follow("Sign in")

    def sees(self, *lanes):
        self.page.until(lambda browser: browser.execute_script(LANES) == list(lanes), str(lanes))

    def add(self, title):
        self.page.type("#add input", title, Keys.ENTER)

    def press(self, title, button):
        self.page.click(f"//li[p='{title}']//button[@name='{button}']")

    def save(self, *keys):
        self.page.type("li form:not([hidden]) input", *keys, Keys.ENTER)


def test_the_board(browser, make_server, tmp_path):
    server = make_server(*secret_options(tmp_path), listen=f"unix:{tmp_path}/s")
    server.slotdb("exec", BOARD / "board.io")
    furnish(server, "nil")
    with Gateway(server.address, "--static", BOARD / "public") as gateway:
        ada, bob, eve = (User(browser, gateway, *who) for who in [("ada", "acme"), ("bob", "acme"), ("eve", "globex")])
        for user in ada, bob:
            user.sees([], [], [])
        ada.add("Lamps")
        bob.sees(["Lamps"], [], [])
        bob.add(MARKUP)
        bob.press("Lamps", "on")
        ada.sees([MARKUP], ["Lamps"], [])
        ada.page.shows("bob", within="[data-lane=todo] .author")
        assert not browser.find_elements(By.CSS_SELECTOR, "main img, main b") and browser.title == "Board"

        for user in ada, bob:
            user.press("Lamps", "edit")
        bob.save(" by Bob")
        ada.sees([MARKUP], ["Lamps by Bob"], [])
        ada.save(" by Ada")
        ada.page.shows("Somebody has changed this card", within="#problem")
        ada.save()
        bob.sees([MARKUP], ["Lamps by Ada"], [])

        server.restart(kill=True)
        browser.execute_script(DRAG_TO_TOP, *(browser.find_element(By.CSS_SELECTOR, each)
                                              for each in ("[data-lane=todo] li", "[data-lane=doing]")))
        ada.sees([], [MARKUP, "Lamps by Ada"], [])
        ada.press(MARKUP, "delete")
        bob.sees([], ["Lamps by Ada"], [])

        # Eve's own card arrives after anything of the others' would have.
        eve.sees([], [], [])
        eve.add("Rockets")
        eve.sees(["Rockets"], [], [])
        ada.sees([], ["Lamps by Ada"], [])
        intruder = gateway.websocket("eve", org="globex")
        assert intruder.call("query", "Card", {"where": [["org", "==", "acme"]]})["rows"] == []
        assert intruder.fails("new", "Card", {"org": "acme", "title": "Planted"}).code == "denied"
        assert admin_of(server).eval('Card instances map(org .. " " .. author) sort') == ["acme ada", "globex eve"]
        assert gateway.fetch("/board.io").status == 404

        eve.page.follow("Sign out")
        eve.sees()
        eve.sign_in(token("eve", org="acme", exp=1))
        eve.page.shows("expired", within="#problem")
        assert browser.get_log("browser") == []
