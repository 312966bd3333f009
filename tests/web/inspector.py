"""Runs `slotdb web`, and a headless Chromium to look at it."""
import contextlib
import os
import shutil
import subprocess

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from harness import PATIENCE_SECONDS, SLOTDB, assert_no_sanitizer_report, environment

MARKUP = "<img src=x onerror=document.title=1><b>"


class Page:
    def __init__(self, browser):
        self.browser = browser
        self.until = WebDriverWait(browser, PATIENCE_SECONDS, 0.05, [StaleElementReferenceException]).until

    def text(self, selector="main"):
        return self.browser.find_element(By.CSS_SELECTOR, selector).text

    def shows(self, *texts, within="main"):
        self.until(lambda _: all(text in self.text(within) for text in texts), f"{texts} in {within}")

    def click(self, xpath):
        self.until(lambda browser: browser.find_element(By.XPATH, xpath).click() or True, xpath)

    def follow(self, text):
        self.click(f"//*[self::a or self::button][normalize-space()='{text}']")

    def open_slot(self, name):
        self.click(f"//tr[th[normalize-space()='{name}']]//a")

    def type(self, selector, *keys):
        self.until(lambda browser: browser.find_element(By.CSS_SELECTOR, selector)).send_keys(*keys)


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
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--window-size=1280,900", "--disable-gpu", "--disable-quic", "--no-first-run",
                 "--disable-background-networking", "--disable-component-update", "--disable-sync",
                 "--disable-dev-shm-usage", "--no-proxy-server",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # without it Chromium refuses to run as root
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    options.ignore_local_proxy_environment_variables()
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
