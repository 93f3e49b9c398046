"""What the HTML report says."""
import re

import pytest
from selenium.webdriver import Keys

from tests.harness import MIB, WHYMEM, build, own_malloc, wait_until
from tests.reports.page import ROW, about, bytes_in, long_in_firefox
from tests.reports.tools import AS_TEXT, PROCESS_AS_TEXT, SECRET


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
    assert page.texts("nav a") == [
        "Findings", "Owners", "Allocation sites", "Lost blocks", "Arenas", "Thread stacks"]
    assert page.text("#leaks p") == "No block is lost."


@long_in_firefox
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
    assert re.search(r"^DeflaterLeak.openSession\n.*\nJava .\s+DeflaterLeak.java:\d+$",
                     page.text("#sites .status"))
    assert bytes_in(page.text("#sites .matches")) == pytest.approx(deflaters.stated, rel=0.05)


@long_in_firefox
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


@long_in_firefox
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
    assert page.text("#sites .file") == AS_TEXT.partition("/")[2] + ":3"
    page.find("#leaks input").send_keys("lose_block")
    assert bytes_in(page.text("#leaks .matches")) == pytest.approx(MIB, rel=0.02)


def test_a_viewer_without_scripts_shows_the_text(page, awkward):
    page.browser.allow_scripts(False)
    try:
        awkward.text("report", "-o", page.path)
        page.browser.get(page.path.as_uri())
        assert f"!global_{AS_TEXT}" in page.text("#text") and "Resident" in page.text("#text")
    finally:
        page.browser.allow_scripts(True)


@long_in_firefox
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


@long_in_firefox
def test_what_is_missing_says_why(page, start):
    page.open(start("lost_blocks.c", env={"LD_PRELOAD": own_malloc()}))
    assert "own_malloc" in page.text("#warnings") and "cannot be walked" in page.text("#owners")
    assert "cannot be walked" in page.text("#arenas") and "record --for" in page.text("#sites")
    assert "cannot tell whether blocks are lost" in page.text("#leaks")


@long_in_firefox
def test_a_recording_of_a_heap_that_is_not_walked_knows_only_its_own_time(page, start, tmp_path):
    target = start(build("session_registry.cpp", "-g"), env={"LD_PRELOAD": own_malloc()})
    target.grow(1)
    base = target.save(tmp_path / "base")
    target.text("record", "start")
    target.grow(1)
    page.open(target, "--base", base.name)
    assert "No block is lost" not in page.text("#leaks")
    befores = page.texts("#growth .columns td:has(code) + td")
    assert "0 B" not in befores
    assert "unknown" in befores or "No change by owner" in page.text("#growth")


@long_in_firefox
@pytest.mark.parametrize("total, words", [
    ({"unwalked_bytes": 19 * MIB}, "cannot look inside 19.0 MiB"),
    ({"unexplained_bytes": MIB, "unexplained_blocks": 2}, "No pointer was found to 1.0 MiB"),
    ({"bytes": None, "blocks": None}, "cannot tell")])
def test_no_false_all_clear(page, registry, total, words):
    page.open(registry, edit=lambda parts: parts["leaks"]["total"].update(total))
    assert words in page.text("#leaks") and "No block is lost" not in page.text("#leaks")


@long_in_firefox
def test_unknown_growth_is_not_zero(page, registry):
    def forget_sites(parts):
        for row in parts["diff"]["rows"]:
            if row["by"] == "site":
                row.update(before_bytes=None, after_bytes=None)

    page.open(registry, "--base", registry.base, edit=forget_sites)
    _, before, grown = page.texts("#growth > .long td")[:3]
    assert before == "unknown" and bytes_in(grown) > MIB
    page.open(registry, "--base", registry.base,
              edit=lambda parts: parts["diff"].update(rows=[], warnings=["they differ too much"]))
    assert "they differ too much" in page.text("#growth") and not page.texts("#growth table")


@long_in_firefox
def test_a_finding_of_any_kind_may_have_no_owner_and_nothing_to_do(page, long_names):
    def add_findings(parts):
        parts["why"]["rows"] = [
            {"verdict": "held", "kind": kind, "bytes": 9 * MIB, "owner": None, "path": [],
             "summary": f"in {kind}", "detail": None, "advice": "Nothing to do."}
            for kind in ["java-heap", "malloc-used", "thread-stack", "file", "go-heap"]]

    page.open(long_names, edit=add_findings)
    assert page.texts("#findings li p") == ["Nothing to do."] * 5 and not page.texts("#findings a")


def test_recorded_findings_keep_their_advice(page, long_names):
    page.open(long_names)
    assert "allocated by" in page.finding("subscriptions").text
    assert page.texts("#findings .advice")[:4] == [
        "Next: " + row["advice"].replace("`", "") for row in long_names.ask("why")["rows"][:4]]


@long_in_firefox
def test_an_approximate_snapshot_proves_no_loss(page, start):
    target = start("lost_blocks.c")
    target.grow(1)
    page.open(target, "--max-pause", 0)
    assert "approximate" in page.text("header") and page.text("#leaks h2") == "Unexplained blocks"


@long_in_firefox
def test_a_crash(page, dumping):
    page.open(dumping("session_registry.cpp").crash())
    assert "Ended by SIGQUIT" in page.text("#crash") and "main" in page.text("#crash .frames")
    assert page.text("#ledger h2") == "In the core"


@long_in_firefox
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


@long_in_firefox
def test_a_finding_of_threads_links_to_their_owner(page, ranks):
    row = next(each for each in ranks.ask("why")["rows"]
               if each["owner"] == "thread-locals of worker-*")
    page.open(ranks)
    page.find("#findings > details > summary").click()
    linked = "#findings li:has(a[href='#owners']) p.path code:first-of-type"
    wait_until(lambda: row["path"][0] in page.texts(linked), "the link is shown")
    assert row["path"][0] != row["owner"]


@long_in_firefox
def test_memory_outside_the_resident_set(page, start, tmp_path):
    target = start("outside.c", "growing")
    base = target.save(tmp_path / "base")
    wait_until(lambda: target.ask("watch", "--count", 1)["outside"]["memfd"] >
               base.ask("why")["outside"]["memfd"] + 4 * MIB, "it has grown")
    page.open(target, "--base", base.name)
    assert "memfd:frame-*" in page.text("#findings li") and "memfds" in page.text("#ledger")
    assert "memfd:frame-* (not resident)" in page.text("#growth")
