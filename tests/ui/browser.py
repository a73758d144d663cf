"""Headless Chromium, from PATH. Given both programs, Selenium downloads nothing."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.programs import require
from tests.support.waiting import wait_until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Charts then lie out of view, and cost nothing until a test asks for one.
    "--window-size=1280,520",
]


class Browser:
    def __init__(self, profile):
        require("chromium", "chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        for flag in [*FLAGS, *as_root, f"--user-data-dir={profile}"]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(
            options, webdriver.ChromeService(shutil.which("chromedriver"))
        )
        self.open, self.run = self.driver.get, self.driver.execute_script

    def find(self, selector):
        def found():
            return self.driver.find_elements(By.CSS_SELECTOR, selector)

        return wait_until(found, selector)[0]

    def texts(self, selector):
        """Read in one step, so that no update comes between finding and reading."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def shows(self, selector, phrase):
        def found():
            return any(phrase in text for text in self.texts(selector))

        wait_until(found, f"{phrase!r} in {selector}")

    def rows(self, selector):
        """Each as its cells' texts by their column's heading, without the empty ones."""
        script = """
            return [...document.querySelectorAll(arguments[0])].map((row) => {
                const headings = row.closest("table").tHead.rows[0].cells;
                let column = 0;
                return [...row.cells].map((cell) => {
                    const heading = headings[column].textContent;
                    column += cell.colSpan;
                    return [heading, cell.textContent.trim()];
                });
            });
        """
        return [
            {heading: text for heading, text in row if text and heading == heading.strip()}
            for row in self.run(script, selector)
        ]

    def is_in_view(self, element):
        """All of it, without scrolling."""
        script = """
            const [element] = arguments;
            const { left, right, top, bottom } = element.getBoundingClientRect();
            const corners = [[left + 6, top + 6], [right - 6, bottom - 6]];
            return corners.every(([x, y]) => element.contains(document.elementFromPoint(x, y)));
        """
        return self.run(script, element)

    @contextlib.contextmanager
    def screen(self, width, height):
        """A window cannot be made as narrow as a phone."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def series(self, chart):
        """What Plotly has drawn, by the name of each series."""
        figure = self.find(f"#{chart}")
        self.run("arguments[0].scrollIntoView({block: 'center'})", figure)
        self.find(f"#{chart} .main-svg")
        drawn = self.run("return arguments[0].firstElementChild.data", figure)
        return {each.get("name"): each for each in drawn}

    def errors(self):
        """Script errors, failed requests and all that the page's security policy has blocked."""
        entries = self.driver.get_log("browser")
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE"]
