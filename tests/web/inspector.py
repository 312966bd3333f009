"""Runs `slotdb web`, and a headless Chromium to look at it."""
import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import (
    ElementClickInterceptedException, StaleElementReferenceException, TimeoutException,
)
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from harness import PATIENCE_SECONDS, SLOTDB, assert_no_sanitizer_report, environment

MARKUP = "<img src=x onerror=document.title=1><b>"
AXE = Path(__file__).resolve().parents[2] / "clients/web/page/node_modules/axe-core/axe.min.js"

# The control with this label or text, in the topmost dialog if one is open.
FIND = """
const [selector, name, within] = arguments;
const dialog = [...document.querySelectorAll("dialog[open]")].at(-1);
const root = within ? document.querySelector(within) : dialog ?? document;
const namesOf = (element) => [element.ariaLabel, ...[element, ...element.labels ?? []].flatMap(
    (each) => [each.textContent, each.firstChild?.textContent])];
return [...root?.querySelectorAll(selector) ?? []].find(
    (element) => element.checkVisibility() && namesOf(element).some((each) => each?.trim() === name));
"""
# The middle of that control, once a click there would reach it.
AIM = """
const element = (function () {%s}).apply(null, arguments);
element?.scrollIntoView({ block: "nearest", inline: "nearest" });
const { left, top, width, height } = element?.getClientRects()[0] ?? {};
const [x, y] = [left + width / 2, top + height / 2];
window.wasPressed = false;
element?.addEventListener("click", () => { window.wasPressed = true; }, { once: true });
if (element?.contains(document.elementFromPoint(x, y))) return { x, y };
element?.scrollIntoView({ block: "center", inline: "center" });
""" % FIND
# Ends when the text is as wanted, or after a second. Waiting in the page costs less than asking again and again.
AWAIT_TEXT = """
const [selector, texts, isWanted, done] = arguments;
const end = (holds) => { observer.disconnect(); clearTimeout(timer); done(holds); };
const look = () => {
    const parts = [...document.querySelectorAll(selector)].map((each) => each.innerText);
    const shown = parts.join(" ").replace(/\\s+/g, " ");
    if (texts === null ? shown === "" : texts.every((text) => shown.includes(text) === isWanted)) end(true);
};
const [observer, timer] = [new MutationObserver(look), setTimeout(end, 1000, false)];
observer.observe(document, { subtree: true, childList: true, characterData: true, attributes: true });
look();
"""
CHECK_ACCESSIBILITY = """
const [options, done] = arguments;
axe.run(document.querySelector("dialog[open]") ?? document, { resultTypes: ["violations"], preload: false, ...options })
    .then(({ violations }) => done(violations.flatMap(({ id, nodes }) => nodes.map(
        (node) => `${id}: ${node.html.slice(0, 200)}: ${node.failureSummary}`))), (error) => done([String(error)]));
"""


class Page:
    def __init__(self, browser):
        self.browser = browser
        passing = [StaleElementReferenceException, ElementClickInterceptedException]
        self.until = WebDriverWait(browser, PATIENCE_SECONDS, 0.05, passing).until

    def text(self, selector="main"):
        return self.browser.find_element(By.CSS_SELECTOR, selector).text

    def shows(self, *texts, within="main"):
        self.until(lambda _: all(text in self.text(within) for text in texts), f"{texts} in {within}")

    def click(self, xpath):
        self.until(lambda browser: browser.find_element(By.XPATH, xpath).click() or True, xpath)

    def follow(self, text):
        self.click(f"//*[self::a or self::button][normalize-space()='{text}']")

    def type(self, selector, *keys):
        self.until(lambda browser: browser.find_element(By.CSS_SELECTOR, selector)).send_keys(*keys)


class Inspector(Page):
    """The inspector's page. Controls are found by their names, as a user finds them."""

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def go(self, address):
        """To an address such as "objects/ada"."""
        self.run("location.hash = arguments[0]", f"#/{address}")

    def text(self, selector="main"):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText).join('\\n')",
                        selector)

    def shows(self, *texts, within="main"):
        """Takes any run of white space for any other."""
        self._await_text([" ".join(text.split()) for text in texts], True, f"no {texts}", within)

    def lacks(self, *texts, within="main"):
        self._await_text(texts, False, f"still {texts}", within)

    def _await_text(self, texts, is_wanted, fault, within):
        try:
            self.until(lambda _: self.browser.execute_async_script(AWAIT_TEXT, within, texts, is_wanted))
        except TimeoutException:
            raise AssertionError(f"{fault} in {within}, which has: {self.text(within)[:2000]}") from None

    def offers(self, name, within=None):
        return self.run(FIND, "a, button", name, within) is not None

    def control(self, name, selector="input, textarea, select, .cm-content", within=None):
        return self.until(lambda _: self.run(FIND, selector, name, within), f"no control called {name}")

    def press(self, name, within=None):
        """Clicks a button or a link."""
        self.until(lambda _: self._tries_to_press(name, within), f"{name} cannot be pressed")

    def _tries_to_press(self, name, within):
        point = self.run(AIM, "a, button, summary", name, within)
        if point is None:
            return False
        for kind in "mousePressed", "mouseReleased":
            self.browser.execute_cdp_cmd("Input.dispatchMouseEvent",
                                         {"type": kind, "button": "left", "clickCount": 1, **point})
        return self.run("return wasPressed")  # the control may have moved meanwhile

    def fill(self, name, *keys):
        """Types over what a field holds."""
        self.control(name).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, *keys)

    def paste(self, name, text):
        """Like `fill`, but in one step, so an editor adds no indent."""
        self.control(name).send_keys(Keys.CONTROL, "a")
        self.browser.execute_cdp_cmd("Input.insertText", {"text": text})

    def choose(self, name, option):
        Select(self.control(name, "select")).select_by_visible_text(option)

    def keys(self, *keys):
        """Types wherever the focus is."""
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def focused(self):
        return self.run("return document.activeElement.ariaLabel ?? document.activeElement.textContent.slice(0, 80)")

    def dialog_closes(self):
        self._await_text(None, False, "it is still open", "dialog")

    def set_look(self, is_dark=False, width=1280, height=900):
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": "dark" if is_dark else "light"},
                         {"name": "prefers-reduced-motion", "value": "reduce"}]})
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def check_accessibility(self):
        """Runs axe-core on the page or its dialog; then checks contrast and width in a dark window of 400 px."""
        if not self.run("return 'axe' in window"):
            self.browser.execute_cdp_cmd("Runtime.evaluate", {"expression": AXE.read_text("utf-8")})
        assert self.browser.execute_async_script(CHECK_ACCESSIBILITY, {}) == []
        self.set_look(is_dark=True, width=400)
        try:
            narrow = {"runOnly": ["color-contrast", "scrollable-region-focusable", "button-name", "link-name"]}
            assert self.browser.execute_async_script(CHECK_ACCESSIBILITY, narrow) == []
            self.until(lambda _: self.run("return document.documentElement.scrollWidth <= 400"), "the page is too wide")
        finally:
            self.set_look()


@contextlib.contextmanager
def inspector(*options, **env):
    """Gives the address that the command printed. It must stop cleanly."""
    process = subprocess.Popen([SLOTDB, *options, "web"], env=environment(**env), text=True, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.terminate()
        try:
            errors = process.communicate(timeout=PATIENCE_SECONDS)[1]
        finally:
            process.kill()
    assert_no_sanitizer_report(errors)
    assert process.returncode == 0, errors


def chromium():
    options = webdriver.ChromeOptions()
    # It takes less CPU than the whole browser. The script of this name in /usr/bin would outlive the driver.
    options.binary_location = "/usr/lib/chromium/chromium-headless-shell"
    for flag in ("--headless", "--window-size=1280,900", "--disable-gpu", "--disable-quic", "--no-first-run",
                 "--disable-background-networking", "--disable-component-update", "--disable-sync",
                 "--disable-dev-shm-usage", "--no-proxy-server", "--font-render-hinting=none",
                 "--js-flags=--max-optimized-bytecode-size=0 --no-maglev",  # no test runs long enough to gain by a JIT
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # without it Chromium refuses to run as root
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    options.ignore_local_proxy_environment_variables()
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
