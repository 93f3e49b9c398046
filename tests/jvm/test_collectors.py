"""The Java heap under each collector, against the JVM's own histogram and count of used bytes."""
import re
import signal

import pytest

from tests.harness import MIB, row
from tests.java import find_jdks

Z = "-XX:+UseZGC"
COMPACT = "-XX:+UseCompactObjectHeaders"
COLLECTORS = {
    "Serial": ["-XX:+UseSerialGC"],
    "Parallel": ["-XX:+UseParallelGC"],
    "CMS": ["-XX:+UseConcMarkSweepGC"],
    "G1": ["-XX:+UseG1GC"],
    "Shenandoah": ["-XX:+UseShenandoahGC"],
    "Z": [Z],
    "Z-generational": [Z, "-XX:+ZGenerational"],
}
LAYOUTS = {
    "Epsilon": ["-XX:+UseEpsilonGC"],
    "G1-plain": ["-XX:+UseG1GC", "-XX:-UseCompressedOops"],
    "G1-aligned": ["-XX:+UseG1GC", "-XX:ObjectAlignmentInBytes=16"],
    "G1-unshared": ["-XX:+UseG1GC", "-Xshare:off"],
    "G1-compact": ["-XX:+UseG1GC", COMPACT],
    "Shenandoah-compact": ["-XX:+UseShenandoahGC", COMPACT],
    "Z-compact": [Z, COMPACT],
    "Z-aligned": [Z, "-XX:ObjectAlignmentInBytes=16"],
}
# The JVM would write its warnings where the program states its facts.
COMMON = ["-XX:+UnlockExperimentalVMOptions", "-Xmx256m", "-XX:-PrintWarnings"]
SINCE = {"Z": 11, "Epsilon": 11, "generational": 21, "compact": 24}
UNTIL = {"CMS": 13, "generational": 23}


def each_of(choices, quick=()):
    """Makes the test for each JDK, with each of the choices that it has."""
    def has(jdk, name):
        return all(SINCE.get(word, 0) <= jdk.release <= UNTIL.get(word, 99)
                   for word in name.split("-")) and (
            "Shenandoah" not in name or jdk.accepts(*COMMON, *COLLECTORS["Shenandoah"]))

    return pytest.mark.parametrize("java, flags", [
        pytest.param(jdk, COMMON + ["-Xlog:disable"] * (jdk.release > 8) + flags,
                     id=f"{jdk}-{name}", marks=[] if name in quick else [pytest.mark.long])
        for jdk in JDKS for name, flags in choices.items() if has(jdk, name)])


JDKS = find_jdks()
ZGC = {name: flags for name, flags in COLLECTORS.items() if Z in flags}


def plain_name(name):
    """The histogram has `[La.B;` for `a.B[]`, and the name of a lambda ends in an address."""
    return re.sub(r"\$\$Lambda.*", "$$Lambda", re.sub(r"^\[L(.*);$", r"\1[]", name))


def counted(objects):
    return sorted((plain_name(each["type"]), each["objects"], each["bytes"])
                  for each in objects["rows"] if "Moving" in each["type"])


def histogram(jdk, target):
    lines = re.findall(r"(\d+) +(\d+) +(\S*Moving\S*)",
                       jdk.tool("jcmd", target.pid, "GC.class_histogram"))
    return sorted((plain_name(name), int(count), int(size)) for count, size, name in lines)


def usage_in(result):
    usage, = [each for each in result.values() if isinstance(each, dict) and "soft_bytes" in each]
    return usage


def check_moving(objects, why, threads):
    """Old words in the worker's frames keep a few of the replaced entries."""
    for name, count in ("Entry", 100000), ("Value", 100000), ("Note", 20000):
        assert count <= row(objects, type=f"Moving${name}")["objects"] <= count + 100
    held = [each["owner"] for each in why["rows"]
            if (each["verdict"], each["kind"]) == ("held", "java-heap")]
    assert held[:2] == ["Moving.TABLE", "Moving.LARGE"]
    assert "keeper of notes" in str(threads["rows"])


@each_of({**COLLECTORS, **LAYOUTS}, quick=("G1", "Z"))
def test_objects_and_used_bytes_equal_the_jvms_own(java, flags, start):
    target = start(*java.command("Moving", flags=flags))
    used = int(target.tell())
    objects, why, threads = target.ask_all("objects --top 1000", "why", "threads")
    assert why["warnings"] == []
    check_moving(objects, why, threads)
    assert counted(objects) == histogram(java, target)
    parts = {key: value for key, value in usage_in(why).items() if key.endswith("_bytes")}
    assert sum(parts.values()) == why["ledger"]["java-heap"]
    # The JVM also counts pages that it has not touched, and under ZGC the ends of its own pages.
    filled = sum(parts.values()) - parts["free_bytes"]
    assert (0.4 if Z in flags else 0.85) * used <= filled <= used + MIB
    # ZGC may have collected again of its own accord.
    if Z not in flags:
        assert parts["garbage_bytes"] >= 20000 * 200


@each_of(ZGC, quick=ZGC)
def test_locals_whose_objects_zgc_has_moved(java, flags, start):
    objects = start(*java.command("MovedLocals", flags=flags)).ask("objects", "--top", 1000)
    for name in "Asleep", "Awake":
        assert row(objects, type=f"MovedLocals${name}")["objects"] == 20000


@each_of(ZGC)
def test_zgc_in_a_saved_snapshot_and_a_core(java, flags, dumping, tmp_path):
    target = dumping(*java.command("Moving", flags=[*flags, "-Xmx160m"]))
    commands = "objects --top 1000", "why", "threads"
    objects, why, _ = target.ask_all(*commands)
    for subject in target.save(tmp_path / "saved"), target.crash(by=signal.SIGABRT):
        again = subject.ask_all(*commands)
        subject.name.unlink()
        check_moving(*again)
        assert counted(again[0]) == counted(objects)
        usage = usage_in(again[1])
        assert usage["live_bytes"] == pytest.approx(usage_in(why)["live_bytes"], rel=0.01)
        assert usage["garbage_bytes"] < 24 * MIB and usage["free_bytes"] is not None


@each_of({"Z": [Z]})
def test_the_views_of_zgcs_heap_are_neither_a_peak_nor_shared(java, flags, start):
    target = start(*java.command("OneService", flags=flags))
    for _ in range(2):
        java.tool("jcmd", target.pid, "GC.run")
    why = target.ask("why")
    assert not any("has had a peak" in note for note in why["notes"])
    assert why["total"]["private_bytes"] > why["ledger"]["java-heap"] + 0.95 * target.rollup(
        "Anonymous")


@each_of(ZGC, quick=("Z",))
def test_three_leaks_under_zgc(java, flags, start):
    why = start(*java.command("ThreeLeaks", flags=[*flags, "-Xmx512m"])).ask("why")
    held = [each for each in why["rows"] if each["verdict"] == "held"][:3]
    assert [each["owner"] for each in held] == [
        "ThreeLeaks.CACHE", "ThreeLeaks.LISTENERS", "Java thread-locals of pool-*-thread-*"]
    assert [each["bytes"] / MIB for each in held] == pytest.approx([64, 32, 16], rel=0.05)
    assert why["warnings"] == []


@each_of(ZGC)
def test_class_loaders_have_their_names_under_zgc(java, flags, start):
    target = start(*java.command("ClassLoaderLeak", flags=flags))
    target.grow()
    text = target.text("why")
    assert "ClassLoaderLeak" in text and "has moved" not in text


@each_of(COLLECTORS)
def test_a_busy_jvm(java, flags, start):
    target = start(*java.command("Moving", "busy", flags=flags))
    for _ in range(8):
        looks = target.ask_all("objects --top 1000", "why", "threads",
                               flags=["--max-pause", "none"])
        assert looks[1]["warnings"] == []
        check_moving(*looks)


@each_of({name: COLLECTORS[name] for name in ("Serial", "G1")})
def test_a_jvm_that_does_nothing_but_collect(java, flags, start):
    """Some moments of a collection can be marked and others cannot, but no count is wrong."""
    target = start(*java.command("Moving", "full", flags=flags))
    marked = 0
    for _ in range(30):
        objects = target.ask("objects", "--top", "1000", "--max-pause", "none")
        if objects["rows"]:
            assert row(objects, type="Moving$Entry")["objects"] == pytest.approx(100000, abs=100)
            marked += 1
        else:
            assert "garbage collection" in objects["warnings"][-1]
        if marked == 3:
            break
    assert marked == 3
