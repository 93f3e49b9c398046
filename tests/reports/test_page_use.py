"""Using the HTML report: the mouse, the keyboard, the Back button and a narrow window."""
import re

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.harness import MIB, wait_until
from tests.reports.page import bytes_in, long_in_firefox

WIDTHS = [400, 1280]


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
    page.press(Keys.BACKSPACE)
    assert mark.rect["width"] == narrow

    page.press("/", "tlssession")
    assert bytes_in(page.text("#owners .matches")) == pytest.approx(3072 * 10240, rel=0.02)
    share = float(re.search(r"([\d.]+)%", page.text("#owners .matches"))[1]) / 100
    assert page.painted("owners", "match") == pytest.approx(share, abs=0.01)
    page.press(Keys.ENTER)
    assert page.text("#owners .status code") == "TlsSession.record"
    assert page.has_focus("#owners canvas")
    page.press("/", "PlainSession", Keys.ENTER)
    assert page.text("#owners .status code") == "PlainSession.input"
    page.press("/", "(((", Keys.ENTER)
    assert page.text("#owners .matches") == "No match" and page.has_focus("#owners input")
    page.press(Keys.ESCAPE)
    assert (page.text("#owners .matches"), page.painted("owners", "match")) == ("", 0)
    assert page.text("#owners .status code") == "PlainSession.input"
    assert page.has_focus("#owners canvas")
    page.press("/", "!g_", Keys.ENTER, "n")
    assert page.text("#owners .status code") == "session_registry!g_routes"
    page.press(Keys.ENTER, Keys.ESCAPE)
    assert mark.rect["width"] == narrow and page.text("#owners .matches") == ""


def test_the_cursor_shows_when_keys_follow_a_click(page, registry):
    page.open(registry)
    page.point("owners", 0.5, 0).click().perform()
    page.press(Keys.DOWN)
    assert page.find("#owners .mark").is_displayed()


@long_in_firefox
def test_the_focus_stays_in_the_window_in_a_deep_graph(page, start):
    page.open(start("stacks.c", "deep").settle(), width=400)
    page.links("named subject")[0].click()
    page.press(Keys.DOWN)
    assert page.text("#threads .status code") == "(cut)"
    page.press("/", "middle_step", Keys.ENTER)
    assert page.text("#threads .status code") == "middle_step" and page.shows("#threads .mark")
    for key in [Keys.ENTER, Keys.BACKSPACE, Keys.ESCAPE]:
        page.press(key)
        assert page.has_focus("#threads canvas") and page.shows("#threads .mark")


@pytest.mark.parametrize("width", WIDTHS)
def test_each_finding_links_to_its_memory_and_back_returns(page, long_names, width):
    page.open(long_names, width=width)
    for words, section, shown, size in [
            ("held by", "owners", ".status .figures", 24), ("lost", "leaks", "p", 8),
            ("retained", "arenas", "tr:nth-child(3) td:nth-child(4)", 12),
            ("stacks of 4", "threads", ".status .figures", 8)]:
        [link] = page.links(words)
        page.run("arguments[0].focus()", link)
        scroll = page.run("return scrollY")
        page.press(Keys.ENTER)
        assert page.shows(f"#{section} h2") and page.find(f"#{section}:focus-within")
        assert bytes_in(page.text(f"#{section} {shown}")) == pytest.approx(size * MIB, rel=0.03)
        page.browser.back()
        wait_until(lambda: page.browser.switch_to.active_element == link, "the link has the focus")
        assert page.run("return scrollY") == pytest.approx(scroll, abs=1)
    page.find("#threads input").send_keys("pause", Keys.ENTER)
    assert "4 threads" in page.text("#threads .status")


def test_back_forward_and_reload_restore_a_graph(page, registry):
    def view():
        return (page.text("#owners .status code"), page.find("#owners .mark").rect["width"],
                page.text("#owners .matches"), page.find("#owners select").get_property("value"))

    page.open(registry)
    Select(page.find("#owners select")).select_by_visible_text("Blocks")
    page.find("#owners input").send_keys("g_sessions", Keys.ENTER)
    found = view()
    page.press(Keys.ENTER)
    zoomed = view()
    page.press(Keys.ESCAPE)
    assert len({found, zoomed, view()}) == 3
    for go, wanted in [(page.browser.back, zoomed), (page.browser.back, found),
                       (page.browser.forward, zoomed), (page.browser.refresh, zoomed)]:
        go()
        wait_until(lambda: view() == wanted, "the view is back")


@pytest.mark.parametrize("width", WIDTHS)
def test_long_names_fit(page, long_names, width):
    page.open(long_names, "--base", long_names.base, width=width)
    assert page.run("return innerWidth") == width and page.shows("nav a[href='#findings']")
    assert page.finding("subscriptions").rect["height"] < 450
    assert page.find("#sites tr + tr").rect["height"] < 100
    assert page.find("#arenas td").rect["height"] < 35

    page.find("#sites input").send_keys("::remember", Keys.ENTER)
    assert page.text("#sites .status code").endswith("remember<\u2026>")
    assert re.fullmatch(r"long_names.cpp:\d+", page.text("#sites .file"))
    assert page.run("""
        const {right} = document.querySelector("#sites .status").getBoundingClientRect();
        return [...document.querySelectorAll("#sites .status :is(code, .figures, .file)")]
            .filter(each => each.scrollWidth > each.clientWidth ||
                each.scrollHeight > each.clientHeight || each.getBoundingClientRect().right > right)
            .map(each => each.textContent);""") == []

    page.run("document.querySelectorAll('section details').forEach(each => each.open = true)")
    page.settle()
    assert page.run("""
        return [...document.querySelectorAll("html, section")]
            .filter(each => each.scrollWidth > each.clientWidth).map(each => each.id);""") == []


def test_a_folded_name_is_copied_whole_and_opens(page, long_names):
    page.open(long_names)
    step = page.find("#findings .path code:last-child")
    copied = page.run("""
        getSelection().selectAllChildren(arguments[0]);
        return getSelection().toString();""", step)
    assert copied == long_names.ask("why")["rows"][0]["path"][-1] and len(copied) > 1000
    height = step.rect["height"]
    page.tab_to("#findings .elided")
    page.press(Keys.ENTER)
    assert step.rect["height"] > 4 * height
    page.press(Keys.ENTER)
    assert step.rect["height"] == height
