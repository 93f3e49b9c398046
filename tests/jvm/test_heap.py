"""The Java heap's own objects, against the program's stated sizes and the JVM's histogram."""
import re
import signal

import pytest

from tests.harness import MIB, Target, row
from tests.heap_checks import check_findings_add_up

FLAGS = ["-Xmx512m", "-Xmn128m"]
LEAKS = [("ThreeLeaks.CACHE", 64), ("ThreeLeaks.LISTENERS", 32),
         ("Java thread-locals of pool-*-thread-*", 16)]
SHARED = pytest.mark.xdist_group(__name__)


def histogram(jdk, target):
    """The JVM collects first, so this comes after whymem's look."""
    text = jdk.tool("jcmd", target.pid, "GC.class_histogram")
    # Up to JDK 11, only jcmd has a number after a lambda's name.
    return {name.split("/")[0]: (int(count), int(size))
            for count, size, name in re.findall(r"^ *\d+: +(\d+) +(\d+) +(\S+)", text, re.M)}


@pytest.fixture(scope="module")
def service(jdk, tmp_path_factory):
    """Snapshots from before and after it has grown, and then the JVM's own histogram."""
    folder = tmp_path_factory.mktemp("three")
    with Target(*jdk.command("ThreeLeaks", flags=FLAGS)) as target:
        saved = target.save(folder / "before", "--max-pause", "none")
        saved.histogram = histogram(jdk, target)
        saved.grown = target.grow(1)
        saved.later = target.save(folder / "after", "--max-pause", "none")
        saved.metrics = target.text("watch", "--count", "1", "--full", "--max-pause", "none",
                                    "--format", "prometheus")
    yield saved
    saved.name.unlink()
    saved.later.name.unlink()


def check_three_leaks(why):
    for finding, (owner, size) in zip(why["rows"], LEAKS):
        assert (finding["verdict"], finding["kind"], finding["owner"]) == (
            "held", "java-heap", owner)
        assert finding["bytes"] == pytest.approx(size * MIB, rel=0.05)
        assert finding["needs_action"]
    check_findings_add_up(why)


@SHARED
def test_three_leaks_come_in_their_order(service):
    why = service.ask("why")
    check_three_leaks(why)
    assert why["rows"][0]["path"] == [
        "ThreeLeaks.CACHE", "8,192 elements (Session)", "Session.buffer"]
    assert why["rows"][1]["path"][-1] == "Widget.pixels"


def test_a_core_has_the_same_findings(jdk, dumping):
    core = dumping(*jdk.command("ThreeLeaks", flags=FLAGS)).crash(by=signal.SIGABRT)
    check_three_leaks(core.ask("why"))
    core.name.unlink()


@SHARED
def test_the_heap_is_split_by_its_use(service):
    why = service.ask("why")
    usage = why["heap_usage"]
    assert usage["soft_bytes"] == pytest.approx(3 * MIB, rel=0.2)
    assert usage["weak_bytes"] == pytest.approx(2 * MIB, rel=0.2)
    assert usage["live_bytes"] == pytest.approx(116 * MIB, rel=0.03)
    assert usage["garbage_bytes"] >= 8 * MIB
    parts = [size or 0 for key, size in usage.items() if key.endswith("_bytes")]
    assert sum(parts) == why["ledger"]["java-heap"]


@SHARED
def test_a_second_root_is_named(service):
    shared, = [each for each in service.ask("why")["rows"] if each["bytes"] > MIB and
               each["owner"] in ("ThreeLeaks.ORDERS", "ThreeLeaks.BY_ID")]
    assert re.search(r"ThreeLeaks.(BY_ID|ORDERS) also reaches", shared["detail"])


@SHARED
def test_objects_equal_the_histogram(service):
    objects, orders = service.ask_all("objects", "objects --type Widget")
    ours = {each["type"].split("/")[0]: (each["objects"], each["bytes"])
            for each in objects["rows"] if each["type"].startswith("ThreeLeaks")}
    assert ours["ThreeLeaks$Session"][0] == 8192
    assert ours == {name: counts for name, counts in service.histogram.items()
                    if name.startswith("ThreeLeaks")}
    assert [(each["owner"], each["objects"]) for each in orders["rows"]] == [
        ("ThreeLeaks.LISTENERS", 1024)]


@SHARED
def test_owners_takes_every_number_and_name_of_a_finding(service):
    findings = service.ask("why", "--top", "12")["rows"]
    trees = service.ask_all(*(f"owners {number + 1}" for number in range(len(findings))))
    for finding, tree in zip(findings, trees):
        assert tree["total"]["resident_bytes"] >= finding["bytes"]
        assert finding["owner"] in (None, tree["owner"])
    names = [(finding["owner"], name) for finding in findings[:3] for name in finding["path"]]
    names += [("ThreeLeaks.CACHE", "Session"), ("ThreeLeaks.LISTENERS", "long[]")]
    trees = service.ask_all(*(f"owners '{name}'" for _, name in names))
    assert [tree["owner"] for tree in trees] == [owner for owner, _ in names]
    others = [each["owner"] for each in findings if each["owner"]]
    assert [tree["owner"] for tree in service.ask_all(
        *(f'owners "{name}"' for name in others))] == others
    assert "no finding 9999" in service.run("owners", "9999").stderr


@SHARED
def test_who_shows_an_object(service):
    regions = [each for each in service.ask("maps")["rows"]
               if each["kind"] == "java-heap" and each["resident_bytes"]]
    answers = service.ask_all(*(f"who {int(each['start'], 16) + at:x}" for each in regions
                                for at in range(0, each["size_bytes"], 12 * MIB)))
    buffer = next(each for each in answers if (each["path"] or [])[-1:] == ["Session.buffer"])
    assert (buffer["object"]["type"], buffer["verdict"]) == ("byte[]", "held")
    referrer, = buffer["rows"]
    session = service.ask("who", referrer["address"])["object"]
    assert session["type"] == "ThreeLeaks$Session"
    assert {each["name"] for each in session["fields"]} == {"id", "user", "buffer"}


@SHARED
def test_diff_names_the_owner_and_the_class(service):
    diff = service.later.ask("diff", service.name)
    first = next(each for each in diff["rows"] if each["by"] == "owner")
    assert first["name"] == "ThreeLeaks.CACHE"
    assert first["bytes"] == pytest.approx(service.grown, rel=0.05)
    assert row(diff, by="type", name="ThreeLeaks$Session")["objects"] == 1024


@SHARED
def test_exports_have_the_objects(service):
    def stacks(*command):
        lines = service.text(*command, "--format", "collapsed").splitlines()
        return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}

    assert stacks("owners")["ThreeLeaks.CACHE;8,192 elements (Session);Session.buffer"] >= 64 * MIB
    assert stacks("objects")["long[]"] == pytest.approx(32 * MIB, rel=0.01)
    live = re.search(r'whymem_heap_bytes\{.*kind="live"\} (\d+)', service.metrics)
    assert int(live[1]) == pytest.approx(124 * MIB, rel=0.03)


def test_a_healthy_heap_is_called_so(jdk, start):
    flags = ["-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch"]
    why = start(*jdk.command("Crowded", "3000", "0", "0", flags=flags)).ask("why")
    first = why["rows"][0]
    assert first["kind"] == "java-heap" and first["verdict"] != "held" and not first["owner"]
    assert re.search(r"\d [KM]iB of this 25\d.\d MiB heap is live", first["detail"])
    assert "-Xmx64m" in first["advice"]


def test_two_fields_of_one_object_are_two_findings(jdk, start):
    why = start(*jdk.command("OneService")).ask("why")
    assert [(each["owner"], each["path"][1], round(each["bytes"] / MIB))
            for each in why["rows"][:2]] == [("OneService.INSTANCE", "OneService.pages", 24),
                                             ("OneService.INSTANCE", "OneService.history", 12)]
    assert "long[]" in why["rows"][1]["detail"] and "long[]" not in why["rows"][0]["detail"]
    check_findings_add_up(why)


def test_a_group_has_the_use_of_its_heaps(jdk, start):
    target = start(*jdk.command("OneService"))
    why = target.ask("--tree", "why")
    usage = why["heap_usage"]
    assert usage["live_bytes"] == pytest.approx(37 * MIB, rel=0.05)
    assert sum(size or 0 for key, size in usage.items()
               if key.endswith("_bytes")) == why["ledger"]["java-heap"]
    assert "live objects" in target.text("--tree", "why")
