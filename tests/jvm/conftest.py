import pytest

from tests.java import Jdk, find_jdks


@pytest.fixture(scope="session", params=find_jdks(), ids=str)
def jdk(request):
    return request.param


def pytest_generate_tests(metafunc):
    """A test of what only some JDKs have is not made for the others."""
    if "modern_jdk" in metafunc.fixturenames:
        metafunc.parametrize("modern_jdk", [each for each in find_jdks() if each.release >= 21],
                             ids=str)
    if "collector" in metafunc.fixturenames:
        choices = {name: [f"-XX:+Use{name}GC"]
                   for name in ("G1", "Parallel", "Serial", "Shenandoah")}
        choices["Z"] = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC"]
        choices["Z-generational"] = [*choices["Z"], "-XX:+ZGenerational"]
        choices["G1-plain"] = [*choices["G1"], "-XX:-UseCompressedOops"]
        choices["G1-compact"] = [*choices["G1"], "-XX:+UseCompactObjectHeaders"]
        # How references are stored has nothing to do with the regions or with a collection.
        variants = [] if metafunc.function.__name__ == "test_each_collector" else [pytest.mark.long]
        metafunc.parametrize("collector", [
            pytest.param((each, name.split("-")[0], flags), id=f"{each}-{name}",
                         marks=variants * name.startswith("G1-"))
            for each in find_jdks() for name, flags in choices.items()
            if each.accepts(*flags) and not (name == "Z-generational" and each.release >= 24)])


def pytest_collection_modifyitems(items):
    """For an empty list of JDKs, pytest makes one test that it skips."""
    items[:] = [item for item in items if "modern_jdk" not in item.fixturenames or
                isinstance(item.callspec.params["modern_jdk"], Jdk)]
