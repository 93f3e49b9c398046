"""The HTML report, in Chromium."""
import json
import re

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.harness import MIB, WHYMEM, build, wait_until
from tests.reports.tools import AS_TEXT, PROCESS_AS_TEXT, SECRET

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

    def open(self, subject, *options, scheme="light"):
        subject.text("report", "-o", self.path, *options)
        self.browser.get("about:blank")
        self.browser.get_log("performance")
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        self.browser.get(self.path.as_uri())
        self.browser.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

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
            if self.browser.switch_to.active_element == self.find(selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def point(self, graph, share, depth):
        """Moves the mouse into a row of the graph, at a share of its width."""
        x, y = self.browser.execute_script("""
            const [canvas, share, y] = arguments;
            scrollBy(0, canvas.getBoundingClientRect().top + y - innerHeight / 2);
            const box = canvas.getBoundingClientRect();
            return [box.left + share * box.width, box.top + y];
            """, self.find(f"#{graph} canvas"), share, (depth + 0.5) * ROW)
        actions = ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(int(x), int(y))
        return actions

    def name_at(self, graph, share, depth):
        self.point(graph, share, depth).perform()
        return self.text(f"#{graph} .status code")

    def painted(self, graph, colour):
        """The greatest share of a row of the graph that has this colour of the style sheet."""
        return self.browser.execute_script("""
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


@pytest.fixture
def page(browser, tmp_path):
    """Whatever a test does with it, the console stays empty and nothing else is fetched."""
    page = Page(browser, tmp_path / "report.html")
    yield page
    assert browser.get_log("browser") == []
    events = [json.loads(each["message"])["message"] for each in browser.get_log("performance")]
    urls = {each["params"]["request"]["url"] for each in events
            if each["method"] == "Network.requestWillBeSent"}
    assert urls - {"data:,"} == {page.path.as_uri()}


def test_the_figures_are_those_of_the_commands(page, registry):
    page.open(registry)
    why, heap, owners = registry.ask_all("why", "heap", "owners")
    assert bytes_in(page.text("#ledger .figure")) == about(why["total"]["bytes"])
    assert page.text("#ledger td") == "malloc, in use"
    used, whole = (page.find(f"#ledger .bar{part}").rect["width"] for part in (" > *", ""))
    assert used / whole == \
        pytest.approx(why["ledger"]["malloc-used"] / why["total"]["bytes"], abs=0.02)
    first = page.text("#findings li")
    assert "g_sessions" in first and "allocated by TlsSession::TlsSession" in first
    assert bytes_in(first) == pytest.approx(registry.stated, rel=0.03)
    assert bytes_in(page.text("#arenas td + td")) == about(heap["rows"][0]["bytes"])
    assert bytes_in(page.text("#owners .status")) == about(owners["total"]["resident_bytes"])
    assert page.texts("nav a") == ["Owners", "Allocation sites", "Arenas"]


def test_the_mouse_zooms(page, registry):
    page.open(registry)
    assert page.name_at("owners", 0.5, 1) == "session_registry!g_sessions"
    assert page.name_at("owners", 0.95, 1) == "session_registry!g_routes"
    page.point("owners", 0.95, 1).click().perform()
    assert page.name_at("owners", 0.02, 1) == "session_registry!g_routes"
    assert page.name_at("owners", 0.02, 3) == "Route"
    assert "100,000 blocks" in page.text("#owners .status")
    page.find("#owners .tools button").click()
    assert page.name_at("owners", 0.02, 1) == "session_registry!g_sessions"
    page.find("#findings a").click()
    assert page.name_at("owners", 0.99, 1) == "session_registry!g_sessions"
    Select(page.find("#owners select")).select_by_visible_text("Blocks")
    page.find("#owners .tools button").click()
    assert page.name_at("owners", 0.5, 1) == "session_registry!g_routes"


def test_the_keyboard_zooms_and_searches(page, registry):
    page.open(registry)
    page.tab_to("#owners canvas")
    page.press(Keys.DOWN, Keys.RIGHT)
    assert page.text("#owners .status code") == "session_registry!g_routes"
    mark, width = page.find("#owners .mark"), page.find("#owners canvas").rect["width"]
    narrow = mark.rect["width"]
    assert mark.is_displayed() and narrow < width / 5
    page.press(Keys.ENTER)
    assert mark.rect["width"] == pytest.approx(width, abs=2)
    page.press(Keys.BACKSPACE, Keys.DOWN, Keys.RIGHT)
    assert mark.rect["width"] == narrow

    page.press("/", "tlssession")
    assert bytes_in(page.text("#owners .matches")) == pytest.approx(3072 * 10240, rel=0.02)
    share = float(re.search(r"([\d.]+)%", page.text("#owners .matches"))[1]) / 100
    assert page.painted("owners", "match") == pytest.approx(share, abs=0.01)
    page.press(Keys.ENTER)
    assert page.text("#owners .status code") == "TlsSession"
    page.press(*[Keys.BACKSPACE] * len("tlssession"), "PlainSession", Keys.ENTER)
    assert page.text("#owners .status code") == "PlainSession"
    page.press("(")
    assert page.text("#owners .matches") == "No match"
    page.press(Keys.ESCAPE, Keys.ESCAPE, Keys.ESCAPE)
    assert (page.text("#owners .matches"), page.painted("owners", "match")) == ("", 0)
    assert page.text("#owners .status code") == "all owners"


@pytest.mark.parametrize("scheme, other", [("light", "dark"), ("dark", "light")])
def test_a_jvm_in_light_and_dark(page, deflaters, scheme, other):
    def check(expected):
        red = re.search(r"\d+", page.find("body").value_of_css_property("background-color"))[0]
        assert ("dark" if int(red) < 128 else "light") == expected
        assert page.painted("sites", "java") > 0.9 and page.painted("sites", "native") > 0.9

    page.open(deflaters, scheme=scheme)
    assert "HotSpot" in page.text("header") and "Java heap" in page.text("#ledger")
    check(scheme)
    page.tab_to("nav button")
    page.press(Keys.ENTER)
    check(other)
    page.find("#sites input").send_keys("openSession", Keys.ENTER)
    assert re.search(r"^DeflaterLeak.openSession\n.* Java . DeflaterLeak.java:\d+$",
                     page.text("#sites .status"))
    assert bytes_in(page.text("#sites .matches")) == pytest.approx(deflaters.stated, rel=0.05)


def test_jit_frames_and_deep_stacks(page, start):
    script = """const kept = [];
        function fill(depth) { depth ? fill(depth - 1) : kept.push(Buffer.alloc(1 << 20, 1)); }
        for (let i = 0; i < 200; i++) fill(i < 10 ? 60 : 1);
        console.log("ready"); process.stdin.resume();"""
    page.open(start(WHYMEM, "run", "--", "node", "--always-sparkplug", "-e", script))
    assert page.painted("sites", "jit") > 0.5 and "JIT" in page.text("#sites .legend")
    canvas, deeper = page.find("#sites canvas"), page.find("#sites .graph > button")
    height, hidden = canvas.rect["height"], int(re.search(r"\d+", deeper.text)[0])
    deeper.click()
    assert canvas.rect["height"] == height + hidden * ROW and not deeper.is_displayed()


def test_growth(page, registry):
    page.open(registry, "--base", registry.base)
    assert bytes_in(page.text("#growth .figure")) == \
        about(registry.ask("diff", registry.base)["total"]["bytes"])
    name, _, grown = page.texts("#growth td")[:3]
    assert name == "session_registry!g_sessions" and grown.startswith("+")
    assert bytes_in(grown) == pytest.approx(registry.stated, rel=0.03)
    page.find("#growth input").send_keys("accept_session")
    assert bytes_in(page.text("#growth .matches")) == pytest.approx(registry.stated, rel=0.03)


def test_names_stay_text_and_contents_stay_out(page, awkward):
    page.open(awkward, "--base", awkward.base)
    assert SECRET.encode() in awkward.name.read_bytes()
    assert SECRET not in page.path.read_text(encoding="utf-8")
    assert page.browser.execute_script("return document.scripts.length") == 2
    assert page.text("h1").startswith(PROCESS_AS_TEXT)
    assert page.browser.title.startswith(PROCESS_AS_TEXT)
    assert f"!global_{AS_TEXT}" in page.text("#findings h3")
    assert page.text("#sites td").endswith("make_block")
    assert page.name_at("owners", 0.1, 1).endswith(f"!global_{AS_TEXT}")
    page.find("#sites input").send_keys("function_</script>", Keys.ENTER)
    assert page.text("#sites .status code") == f"function_{AS_TEXT}"
    assert page.text("#sites .status").endswith(AS_TEXT.partition("/")[2] + ":3")
    page.find("#leaks input").send_keys("lose_block")
    assert bytes_in(page.text("#leaks .matches")) == pytest.approx(MIB, rel=0.02)


def test_a_viewer_without_scripts_shows_the_text(page, awkward):
    page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        awkward.text("report", "-o", page.path)
        page.browser.get(page.path.as_uri())
        assert f"!global_{AS_TEXT}" in page.text("#text") and "Resident" in page.text("#text")
    finally:
        page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_fifty_thousand_stacks(page, branching):
    page.open(branching)
    assert "50,000 blocks" in page.text("#sites .status")
    height = page.find("#sites canvas").rect["height"]
    page.tab_to("#sites canvas")
    page.press(*[Keys.DOWN] * 40)
    assert "64 B allocated \u00b7 1 block" in page.text("#sites .status")
    assert page.find("#sites .mark").rect["width"] >= 4
    assert page.find("#sites canvas").rect["height"] > height
    page.press("/", "parse")
    assert "(100.0%) in 1 place" in page.text("#sites .matches")


def test_what_is_missing_says_why(page, start):
    page.open(start(build("lost_blocks.c", "-ljemalloc")))
    assert "jemalloc" in page.text("#warnings") and "cannot be walked" in page.text("#owners")
    assert "cannot be walked" in page.text("#arenas") and "record --for" in page.text("#sites")


def test_an_approximate_snapshot_proves_no_loss(page, start):
    target = start("lost_blocks.c")
    target.grow(1)
    page.open(target, "--max-pause", 0)
    assert "approximate" in page.text("header") and page.text("#leaks h2") == "Unexplained blocks"


def test_a_crash(page, dumping):
    page.open(dumping("session_registry.cpp").crash())
    assert "Ended by SIGQUIT" in page.text("#crash") and "main" in page.text("#crash .frames")
    assert page.text("#ledger h2") == "In the core"


def test_folded_rows_open(page, ranks):
    page.open(ranks)
    page.find("#findings > details > summary").click()
    wait_until(lambda: len(page.texts("#findings h3")) == len(ranks.ask("why")["rows"]),
               "all findings show")


def test_the_file_and_the_result_go_apart(registry, tmp_path):
    path = tmp_path / "report.html"
    report, why = registry.ask_all(f"report -o {path}", "why")
    assert (report["file"], report["total"]) == (str(path), why["total"])
    written = path.read_text()
    assert written.endswith("</html>\n") and registry.text("report", "-o", "-") == written
    assert registry.text("report", "-o", path).startswith("Wrote ")


def test_a_failure_loses_nothing(registry, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    for options, status, message in [
            (["-o", path, "--base", tmp_path / "none"], 1, "No such file"),
            (["-o", tmp_path / "no" / "report.html"], 1, "No such file"),
            (["-o", "/dev/full"], 1, "No space left"),
            (["-o", registry.name], 2, "would write over"),
            (["-o", registry.base, "--base", registry.base], 2, "would write over")]:
        done = registry.run("report", *options)
        assert done.returncode == status and message in done.stderr
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    assert registry.ask("diff", registry.base)["total"]["bytes"] > registry.stated


def test_a_finding_of_threads_links_to_their_owner(page, ranks):
    row = next(each for each in ranks.ask("why")["rows"]
               if each["owner"] == "stack of worker-*" and each["kind"] == "malloc-used")
    page.open(ranks)
    page.find("#findings > details > summary").click()
    linked = "#findings li:has(a[href='#owners']) p.path code:first-of-type"
    wait_until(lambda: row["path"][0] in page.texts(linked), "the link is shown")
    assert row["path"][0] != row["owner"]
