"""The HTML report in a browser, as the tests read it and use it."""
import json
import re

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.harness import MIB

# Firefox is slow to start, so one worker runs all of its tests.
IN_FIREFOX = pytest.mark.xdist_group("firefox")
long_in_firefox = pytest.mark.parametrize("page", [
    "chromium", pytest.param("firefox", marks=[IN_FIREFOX, pytest.mark.long])], indirect=True)

ROW = 20


def bytes_in(text):
    """The first size in the text, as exact as it is written."""
    number, prefix = re.search(r"([\d.]+) ([KMG]?)i?B", text).groups()
    unit = 1024 ** " KMG".index(prefix or " ")
    return float(number) * unit


def about(size):
    return pytest.approx(size, abs=0.051 * MIB)


class Page:
    def __init__(self, browser, path):
        self.browser, self.path = browser, path

    def open(self, subject, *options, scheme="light", width=1280, edit=None):
        """EDIT changes the commands' results in the file, for cases that are hard to bring on."""
        subject.text("report", "-o", self.path, *options)
        if edit:
            head, parts, tail = re.fullmatch(r'(.*?>{"parts":)(.*?)(,\n"graphs":.*)',
                                             self.path.read_text(), re.S).groups()
            parts = json.loads(parts)
            edit(parts)
            self.path.write_text(head + json.dumps(parts).replace("<", "\\u003c") + tail)
        self.browser.get("about:blank")
        self.browser.set_scheme(scheme)
        self.browser.set_width(width)
        self.browser.get(self.path.as_uri())
        self.settle()

    def settle(self):
        self.browser.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def has_focus(self, selector):
        return self.browser.switch_to.active_element == self.find(selector)

    def shows(self, selector):
        """Whether the top of the element is in the window, and is not under a graph's controls."""
        return self.run("""
            const [target] = arguments, {top, left} = target.getBoundingClientRect();
            const over = document.elementFromPoint(left + 3, top + 3);
            return Boolean(over) && (target.contains(over) || !over.closest(".controls"));
            """, self.find(selector))

    def finding(self, words):
        """The finding whose heading has these words."""
        return next(each for each in self.browser.find_elements(By.CSS_SELECTOR, ".findings > li")
                    if words in each.find_element(By.TAG_NAME, "h3").text)

    def links(self, words):
        return self.finding(words).find_elements(By.TAG_NAME, "a")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).text

    def texts(self, selector):
        return [each.text for each in self.browser.find_elements(By.CSS_SELECTOR, selector)]

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def tab_to(self, selector):
        for _ in range(60):
            self.press(Keys.TAB)
            if self.has_focus(selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def point(self, graph, share, depth):
        """Moves the mouse into a row of the graph, at a share of its width."""
        x, y = self.run("""
            const [canvas, share, y] = arguments;
            scrollBy(0, canvas.getBoundingClientRect().top + y - innerHeight / 2);
            const box = canvas.getBoundingClientRect();
            return [box.left + share * box.width, box.top + y];
            """, self.find(f"#{graph} canvas"), share, (depth + 0.5) * ROW)
        self.settle()
        actions = ActionChains(self.browser, duration=0)
        # The page has scrolled under the mouse, which Firefox does not count as a move.
        for step in (1, 0):
            actions.w3c_actions.pointer_action.move_to_location(int(x), int(y) + step)
        return actions

    def name_at(self, graph, share, depth):
        self.point(graph, share, depth).perform()
        self.settle()
        return self.text(f"#{graph} .status code")

    def painted(self, graph, colour):
        """The greatest share of a row of the graph that has this colour of the style sheet."""
        return self.run("""
            const [canvas, name, step] = arguments;
            const wanted = parseInt(
                getComputedStyle(canvas).getPropertyValue(name).trim().slice(1), 16);
            const copy = new OffscreenCanvas(canvas.width, canvas.height)
                .getContext("2d", {willReadFrequently: true});
            copy.drawImage(canvas, 0, 0);
            let most = 0;
            for (let y = 1; y < canvas.height; y += step) {
                const row = new DataView(copy.getImageData(0, y, canvas.width, 1).data.buffer);
                let same = 0;
                for (let x = 0; x < canvas.width; x++)
                    same += row.getUint32(4 * x) === wanted * 256 + 255;
                most = Math.max(most, same / canvas.width);
            }
            return most;
            """, self.find(f"#{graph} canvas"), f"--{colour}", ROW)
