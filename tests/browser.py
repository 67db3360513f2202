"""A headless Chromium, and the report as a reader handles it there."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

_QUIET_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-smooth-scrolling",
]
# From Plotly's own axes, so that the page's arithmetic is checked against something else.
_PIXELS = """
    const map = document.getElementById("map");
    const { xaxis, yaxis } = map._fullLayout;
    const box = map.getBoundingClientRect();
    const trace = map.data.find((each) => each.name === arguments[0]);
    return trace ? trace.x.map((x, n) => [box.left + xaxis.l2p(x), box.top + yaxis.l2p(trace.y[n])]) : [];
"""
_WITHOUT_WEBGL = """
    const { getContext } = HTMLCanvasElement.prototype;
    HTMLCanvasElement.prototype.getContext = function (kind) {
        return kind === "2d" ? getContext.call(this, kind) : null;
    };
"""


def find_programs():
    """The paths of the browser and of its driver, or None."""
    programs = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    return programs if all(programs) else None


@contextmanager
def chromium(profile, *flags):
    browser, driver = find_programs()
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [*_QUIET_FLAGS, f"--user-data-dir={profile}", *flags]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium refuses to start as root with its sandbox.
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield Report(session)


class Report:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script
        self._opened = None

    def open(self, path, *, phone=False, dark=False, webgl=True):
        """Loading takes a second or two, so a page that is open already is only reset."""
        if self._opened == (path, phone, dark, webgl):
            self.run("document.getElementById('reset').click(); document.activeElement.blur(); scrollTo(0, 0)")
            return self.settle()
        self._opened = (path, phone, dark, webgl)
        size = {"width": 390, "height": 800} if phone else {"width": 1280, "height": 900}
        self._emulate("setDeviceMetricsOverride", **size, deviceScaleFactor=1, mobile=phone)
        self._emulate("setTouchEmulationEnabled", enabled=phone)
        self._emulate(
            "setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}]
        )
        source = "" if webgl else _WITHOUT_WEBGL
        script = self.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})
        self.driver.get(path.as_uri())
        self.driver.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)
        self.wait_until("return !document.querySelector(':is(#map, [data-chart]):not(.js-plotly-plot)')")
        return self.settle()

    def _emulate(self, command, **arguments):
        self.driver.execute_cdp_cmd(f"Emulation.{command}", arguments)

    def wait_until(self, script):
        WebDriverWait(self.driver, 60, 0.05).until(lambda driver: driver.execute_script(script))

    def settle(self):
        """Let the page handle what has happened, and draw."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => setTimeout(requestAnimationFrame, 0, arguments[0]))"
        )
        return self

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)", selector)

    def text(self, selector):
        return self.find(selector).text

    def boxes(self, selector):
        """The left, top, right and bottom of each element."""
        script = """return [...document.querySelectorAll(arguments[0])].map((each) => each.getBoundingClientRect())
            .map((box) => [box.left, box.top, box.right, box.bottom])"""
        return np.array(self.run(script, selector))

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def search(self, text):
        """The names that are listed."""
        self.run("byId('search').focus(); byId('search').select()")
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})
        return self.settle().texts("#found .name")

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def dots(self, trace="nodes"):
        """Where in the window each dot of a trace is, with the map scrolled into view."""
        self.run("document.getElementById('map').scrollIntoView({ block: 'nearest' })")
        return np.array(self.run(_PIXELS, trace)).reshape(-1, 2)

    def view(self):
        return np.array(self.run("const { xaxis, yaxis } = byId('map')._fullLayout; return [xaxis.range, yaxis.range]"))

    def mouse(self, event, place, **details):
        x, y = map(float, place)
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": event, "x": x, "y": y, **details})

    def touch(self, *places):
        """Put a finger down, move it through the places, and lift it."""
        points = [[{"x": float(x), "y": float(y)}] for x, y in places]
        events = ["touchStart", *["touchMove"] * (len(points) - 1), "touchEnd"]
        for event, touches in zip(events, [*points, []], strict=True):
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": event, "touchPoints": touches})
        self.settle()

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
