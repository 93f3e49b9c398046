"""`python3 -m tests.reports.picture` makes docs/report.png anew, from a JVM that leaks."""
import base64
import tempfile
from pathlib import Path

from tests.harness import ROOT, Target
from tests.java import find_jdks
from tests.reports.browsers import Chromium

WIDTH = 1120


def main():
    with tempfile.TemporaryDirectory() as folder, Chromium() as browser:
        page = Path(folder) / "report.html"
        with Target(*find_jdks()[0].command("DeflaterLeak")) as target:
            target.text("record", "start")
            target.grow(4)
            target.text("report", "-o", page)
        browser.set_width(WIDTH, 4000)
        browser.get(page.as_uri())
        height = browser.execute_async_script("""
            const [done] = arguments;
            requestAnimationFrame(() => requestAnimationFrame(() =>
                done(document.getElementById("sites").getBoundingClientRect().bottom + 15)));""")
        picture = browser.execute_cdp_cmd("Page.captureScreenshot", {
            "clip": {"x": 0, "y": 0, "width": WIDTH, "height": height, "scale": 1}})
    (ROOT / "docs" / "report.png").write_bytes(base64.b64decode(picture["data"]))


if __name__ == "__main__":
    main()
