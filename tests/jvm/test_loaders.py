"""Class loaders that are in use, pinned or dead, against what Redeploy.java states."""
import signal

import pytest

from tests.harness import MIB, Target, row
from tests.heap_checks import check_findings_add_up
from tests.histogram import histogram_differences

# With these, no collection comes before a test asks for one.
ROOMY = ["-Xms256m", "-Xmn160m", "-XX:MetaspaceSize=128m", "-XX:TieredStopAtLevel=1"]
GARBAGE = "Java class loaders (garbage)"
# What each fault's path and advice must have.
PINS = {
    "handler": ("Redeploy$AppHandler", "removeHandler"),
    "local": ("Java thread-locals of pool", "ThreadLocal.remove"),
    "driver": ("java.sql.DriverManager.registeredDrivers", "deregisterDriver"),
    "context": ("Thread.contextClassLoader", "setContextClassLoader"),
    "running": ("runner", "end its threads"),
    "class": ("Redeploy.CLASSES", "Remove the object"),
    "value": ("Java classes > Class.classValueMap", "ClassValue.remove"),
    "soft": ("Redeploy.SOFT", "Only soft references"),
}
SHARED = pytest.mark.xdist_group(__name__)


def redeploy(jdk, *faults, flags=("-XX:+UseSerialGC",)):
    return jdk.command("Redeploy", *faults, flags=[*ROOMY, *flags])


@pytest.fixture(scope="module")
def why(jdk):
    with Target(*redeploy(jdk, "dead", *PINS)) as target:
        return target.ask("why")


def check_pin(why, fault):
    step, cure = PINS[fault]
    found, = [each for each in why["rows"] if cure in each["advice"]]
    assert (found["verdict"], found["class_loaders"]) == ("held", 3)
    assert step in " > ".join(found["path"]) and found["path"][-1] == "Redeploy$App.CACHE"
    assert ("pins" in found["summary"]) == (fault != "soft")
    assert found["metadata_bytes"] > 0
    assert 9 * MIB < found["bytes"] - found["metadata_bytes"] < 10 * MIB


def check_dead(why):
    dead = row(why, owner=GARBAGE)
    assert (dead["verdict"], dead["class_loaders"]) == ("awaiting-gc", 200)
    assert dead["metadata_bytes"] > why["ledger"]["jvm-metaspace"] / 5
    assert dead["bytes"] - dead["metadata_bytes"] == pytest.approx(200 * (96 << 10), rel=0.1)


def check_in_use(why):
    """The current copy and the plugin each have an App."""
    sizes = {"App.CACHE": 4, "App.BUFFER": 2, "AppPlugin.TABLE": 3, "AppLibrary.WORDS": 1}
    for owner, size in sizes.items():
        found = row(why, owner=f"Redeploy${owner}")
        assert found["verdict"] == "held" and "class_loaders" not in found
        assert found["bytes"] == pytest.approx(size * MIB, rel=0.02)
    check_findings_add_up(why)


@pytest.mark.parametrize("fault", PINS)
@SHARED
def test_a_pinned_loader_counts_for_its_path(why, fault):
    check_pin(why, fault)


@SHARED
def test_dead_loaders_await_a_gc(why):
    check_dead(why)


@SHARED
def test_a_loader_in_use_keeps_its_own_names(why):
    check_in_use(why)


def test_objects_equal_the_histogram_and_a_second_pin_is_named(jdk, start):
    target = start(*redeploy(jdk, "dead", "driver+local", "value", "running"))
    found = row(target.ask("why"), owner="java.sql.DriverManager.registeredDrivers")
    assert "Java thread-locals of pool also keeps" in found["detail"]
    differences, count = histogram_differences(jdk, target, "Redeploy")
    assert differences == {} and count >= 6
    assert all(each.get("class_loaders", 0) <= 3 for each in target.ask("why")["rows"])


@pytest.mark.long
def test_loaders_in_a_core_and_in_a_saved_snapshot(jdk, dumping, tmp_path):
    target = dumping(*redeploy(jdk, "dead", *PINS))
    for subject in target.save(tmp_path / "saved"), target.crash(by=signal.SIGABRT):
        why = subject.ask("why")
        for fault in PINS:
            check_pin(why, fault)
        check_dead(why)
        check_in_use(why)


@pytest.mark.long
def test_loaders_under_each_collector(collector, start):
    jdk, name, flags = collector
    why = start(*redeploy(jdk, "handler", "running", flags=flags)).ask("why")
    check_findings_add_up(why)
    # Without marking, nothing is known of any loader.
    if why["heap_usage"] is None:
        assert name == "Z" and not any("class_loaders" in each for each in why["rows"])
        return
    check_pin(why, "handler")
    check_pin(why, "running")
    check_in_use(why)
