"""Saved snapshots of recorded programs, so that every format is made of the same figures."""
import pytest

from tests.harness import Target, build
from tests.java import find_jdks
from tests.reports import tools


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
def browser():
    with tools.chromium() as driver:
        yield driver
