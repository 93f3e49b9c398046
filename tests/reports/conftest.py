"""Saved snapshots of recorded programs, so that every format is made of the same figures."""
import pytest

from tests.harness import ROOT, Target, build
from tests.java import find_jdks
from tests.reports import browsers, tools
from tests.reports.page import IN_FIREFOX, Page


def record_growth(folder, *command):
    """A snapshot with the `stated` growth that was recorded since its `base`."""
    with Target(*command) as target:
        base = target.save(folder / "base")
        target.text("record", "start")
        stated = target.grow(1)
        snapshot = target.save(folder / "snapshot")
    snapshot.base, snapshot.stated = base.name, stated
    return snapshot


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    return record_growth(tmp_path_factory.mktemp("registry"), build("session_registry.cpp", "-g"))


@pytest.fixture(scope="session")
def deflaters(tmp_path_factory):
    return record_growth(tmp_path_factory.mktemp("jvm"), *find_jdks()[0].command("DeflaterLeak"))


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    return record_growth(folder, tools.awkward_program(folder), tools.THREAD, tools.SECRET)


@pytest.fixture(scope="session")
def branching(tmp_path_factory):
    return record_growth(tmp_path_factory.mktemp("branching"), build("branching.c"))


@pytest.fixture(scope="session")
def long_names(tmp_path_factory):
    """The page shows the source's path, so that must not depend on where the checkout is."""
    program = build("long_names.cpp", "-g1", f"-fdebug-prefix-map={ROOT}=/home/build")
    return record_growth(tmp_path_factory.mktemp("long_names"), program)


@pytest.fixture(scope="session")
def chromium():
    with browsers.Chromium() as driver:
        yield driver


@pytest.fixture(scope="session")
def firefox():
    with browsers.Firefox() as driver:
        yield driver


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=IN_FIREFOX)])
def page(request, tmp_path):
    """Whatever a test does with it, the console stays empty and nothing else is fetched."""
    browser = request.getfixturevalue(request.param)
    page = Page(browser, tmp_path / "report.html")
    yield page
    assert browser.take_console() == []
    if request.param == "chromium":
        urls = {url.partition("#")[0] for url in browser.take_requests()}
        assert urls - {"data:,"} == {page.path.as_uri()}
