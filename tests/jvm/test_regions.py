"""The JVM in the ledger, against NMT's report, /proc and the programs' stated faults."""
import gzip
import http.client
import re
import signal

import pytest

from tests.harness import MIB, QUICK, Subject, row, wait_until
from tests.java import COLD

KINDS = {"Java Heap": {"java-heap"}, "Code": {"jvm-code"}, "GC": {"jvm-gc"},
         "GCCardSet": {"jvm-gc"}, "Class": {"jvm-metaspace", "jvm-other"},
         "Metaspace": {"jvm-metaspace"}, "Shared class space": {"jvm-other"}}


def start_jetty(jdk, start, *flags):
    quiet = ["-Xlog:disable"] if jdk.release > 8 else []
    target = start(*jdk.command("Web", flags=[*quiet, *flags]))
    connection = http.client.HTTPConnection("127.0.0.1", target.facts["port"])
    for number in range(100 if QUICK else 1500):
        connection.request("GET", f"/{number}", headers={"Accept-Encoding": "gzip"})
        assert gzip.decompress(connection.getresponse().read()).endswith(b"199 /%d\n" % number)
    connection.close()
    return target


def reservations(report):
    line = r"^\[0x(\w+) - 0x(\w+)\] reserved (?:and committed )?\w+ for (.*?)(?: from)? *$"
    return [(int(start, 16), int(end, 16), tag)
            for start, end, tag in re.findall(line, report, re.M)]


def check_against(maps, reserved):
    """Of the resident bytes that NMT knows, nearly all have its kind, and none has another's."""
    agreed, missed = 0, 0
    for each in maps["rows"]:
        start, end = int(each["start"], 16), int(each["end"], 16)
        for low, high, tag in reserved:
            if tag in KINDS and low < end and start < high and each["kind"] != "file":
                assert each["kind"] in KINDS[tag] | {"anonymous"}, (tag, each)
                agreed += each["resident_bytes"] * (each["kind"] != "anonymous")
                missed += each["resident_bytes"] * (each["kind"] == "anonymous")
    assert missed <= 0.005 * agreed


def span(maps, label):
    rows = [each for each in maps["rows"] if re.fullmatch(f"{label}(, reserved)?", each["label"])]
    return int(rows[0]["start"], 16), int(rows[-1]["end"], 16)


def test_regions_agree_with_nmt(collector, start):
    jdk, name, flags = collector
    target = start_jetty(jdk, start, *flags, "-Xmx1g", "-XX:NativeMemoryTracking=detail")
    maps, why, threads = target.ask_all("maps", "why", "threads")
    reserved = reservations(jdk.tool("jcmd", target.pid, "VM.native_memory", "detail"))
    check_against(maps, reserved)
    assert (*span(maps, "code cache"), "Code") in reserved
    if any(tag == "Class" for *_, tag in reserved) and jdk.release >= 17:
        assert (*span(maps, r"class space(, reserved)? \(inferred\)"), "Class") in reserved
    assert name == "Z" or (*span(maps, "Java heap"), "Java Heap") in reserved
    if name == "Shenandoah" and jdk.release >= 17:
        assert (*span(maps, "GC region records"), "GC") in reserved
    assert why["jvm"]["collector"].startswith(name)
    assert why["ledger"]["anonymous"] <= 0.03 * why["total"]["bytes"]
    assert sum(why["ledger"].values()) == why["total"]["bytes"]
    acceptor, = [each for each in threads["rows"] if "acceptor-0" in each["name"]]
    label = f"stack of thread {acceptor['tid']} ({acceptor['name']})"
    assert row(maps, label=label)["kind"] == "thread-stack"
    for each in maps["rows"]:
        assert each["inferred"] == each["label"].endswith("(inferred)")
    if name == "Z":
        views = re.findall(r"java_heap.*\n(?:.*\n)*?Pss: +(\d+)", target.proc("smaps"))
        assert why["ledger"]["java-heap"] == pytest.approx(1024 * sum(map(int, views)), rel=0.05)


def test_jetty_with_default_flags(jdk, start, tmp_path):
    target = start_jetty(jdk, start)
    why = target.settle().ask("why")
    assert why["warnings"] == [] and why["jvm"]["nmt"] is None
    assert why["total"]["bytes"] == pytest.approx(target.rollup(), rel=0.02)
    assert why["ledger"]["anonymous"] <= 0.03 * why["total"]["bytes"]
    assert "HotSpot" in target.text("why").splitlines()[0]

    live, _ = target.ask_all("maps", f"save {tmp_path / 'saved'}")
    assert Subject(tmp_path / "saved").ask("maps")["rows"] == live["rows"]

    def agrees():
        tick, full = target.ask_all("watch --count 1", "why")
        return all(tick["ledger"][kind] == pytest.approx(full["ledger"][kind], rel=0.02)
                   for kind in ("java-heap", "jvm-code", "jvm-metaspace"))

    wait_until(agrees, "watch has the same figures")


@pytest.mark.parametrize("allocator, flags", [
    ("", []), ("", ["-XX:+UseParallelGC", "-XX:NativeMemoryTracking=summary"]),
    ("libtcmalloc_minimal.so.4", []), ("libjemalloc.so.2", ["-XX:+UseParallelGC"])])
def test_what_lies_between_its_regions_is_not_the_jvms(jdk, start, allocator, flags):
    target = start(*jdk.command("Neighbours", jdk.library("waiting.c"), flags=flags),
                   env={"LD_PRELOAD": allocator})
    why, tick = target.ask_all("why", "watch --count 1")
    assert not why["capture"]["approximate"]
    for ledger in why["ledger"], tick["ledger"]:
        assert ledger["anonymous"] >= 100 * MIB
        assert sum(ledger[kind] for kind in ledger if re.match("anon|malloc", kind)) > 160 * MIB
    assert allocator or why["ledger"]["malloc-used"] > 60 * MIB


def grown(jdk, start, main, *flags):
    target = start(*jdk.command(main, flags=[COLD, *flags]))
    return target, target.grow()


def test_thread_leak(jdk, start):
    target, _ = grown(jdk, start, "ThreadLeak")
    first = target.ask("why")["rows"][0]
    assert (first["kind"], first["owner"]) == ("thread-stack", "stack of watchdog-*")
    assert first["count"] == 450 and "executor" in first["advice"]


@pytest.mark.any_jdk
def test_mapped_segments(jdk, start):
    target, stated = grown(jdk, start, "MappedSegments")
    first = target.ask("why")["rows"][0]
    assert first["kind"] == "file" and "/segment*.log (deleted)" in first["path"][-1]
    assert first["bytes"] == pytest.approx(stated, rel=0.01)


def test_class_loader_leak(jdk, dumping):
    target, stated = grown(jdk, dumping, "ClassLoaderLeak")
    live = target.ask("why")["rows"][0]
    assert stated <= live["bytes"] <= 1.4 * stated
    assert (live["kind"], live["owner"]) == ("jvm-metaspace", "ClassLoaderLeak.SCRIPTS")
    assert live["count"] == live["class_loaders"] == 3 * 512 + 1
    assert "ClassLoaderLeak$ScriptLoader" in live["detail"]
    core = target.crash(by=signal.SIGABRT).ask("why")
    assert row(core, owner=live["owner"])["count"] == live["count"]


def test_the_gap_that_nmt_cannot_see(jdk, start):
    target, stated = grown(jdk, start, "DeflaterLeak", "-XX:NativeMemoryTracking=summary")

    def agrees():
        report = jdk.tool("jcmd", target.pid, "VM.native_memory", "summary")
        code = re.search(r"- +Code \(.*\n(?:.*\n)*? +\(malloc=(\d+)KB", report)
        nmt = target.ask("why")["jvm"]["nmt"]
        return nmt["categories"]["Code"] == pytest.approx(1024 * int(code[1]), abs=1024)

    wait_until(agrees, "the counters are jcmd's")
    why = target.ask("why")
    assert why["jvm"]["nmt"]["untracked_bytes"] == pytest.approx(stated, abs=0.03 * stated + MIB)
    assert any("NMT cannot see" in note for note in why["notes"])
