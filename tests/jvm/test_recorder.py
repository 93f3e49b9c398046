"""Java frames in recorded stacks, against the programs' stated faults and their source."""
import re

import pytest

from tests.harness import MIB, WHYMEM, functions, row, site_bytes
from tests.java import SOURCES, java_frames
from tests.recording import check_first_rows


def record_one_batch(jdk, start, main, *arguments):
    target = start(*jdk.command(main, *arguments))
    target.text("record", "start")
    stated = target.grow(1)
    return target, stated, target.ask("sites")


def check_line(sites, function, call):
    """The function's frame in the first row is at a line of its source that has this call."""
    frame, = [each for each in sites["rows"][0]["frames"] if each["function"] == function]
    assert call in (SOURCES / frame["file"]).read_text().splitlines()[frame["line"] - 1]


@pytest.mark.parametrize("function, call, decoy", [
    ("DeflaterLeak.openSession", "new Session", "Driver.noise"),
    ("DirectBufferCache.loadTile", "allocateDirect", "Driver.noise"),
    ("GzipAwaitingGc.readMessage", ".read", "Driver.noise"),
    ("JniLeak.indexDocument", "hash(", "Driver.noise"),
    ("MappedSegments.openSegment", "file.map", "Driver.noise"),
    ("NioThreadCache.writeReport", ".write(", "Driver.noise"),
    ("UnsafeLeak.encodeRecord", "allocateMemory", "UnsafeLeak.checksum")])
def test_the_line_that_leaks(jdk, start, function, call, decoy):
    main = function.partition(".")[0]
    target, stated, sites = record_one_batch(jdk, start, main, jdk.library("jnileak.c"))
    check_first_rows(sites, function, stated)
    check_line(sites, function, call)
    assert site_bytes(sites, decoy) < 0.002 * stated
    first = sites["rows"][0]
    assert first["complete"] and functions(first)[first["leading_frame"]].startswith(main)
    library = target.ask("sites", "--by", "library")["rows"][0]["name"]
    assert re.match({"DeflaterLeak": "libz", "GzipAwaitingGc": "libz", "JniLeak": ".*jni",
                     "MappedSegments": "libnio"}.get(main, "libjvm"), library)


def test_a_library_that_leaves_no_frame(jdk, start):
    target, stated, _ = record_one_batch(jdk, start, "Jumping", jdk.library("jnihold.c"))
    sites = target.ask("sites", "--by", "library")
    assert row(sites, name="(native code of Jumping)")["bytes"] == stated


@pytest.mark.any_jdk
def test_netty_shows_its_pool(jdk, start):
    _, stated, sites = record_one_batch(jdk, start, "NettyLeak")
    assert site_bytes(sites, "io.netty.buffer.PoolArena.allocate") == \
        pytest.approx(stated, abs=16 * MIB + 4096)
    assert "io.netty.buffer.PoolArena.allocate" in functions(sites["rows"][0])


def test_thread_stacks(jdk, start):
    target, _, sites = record_one_batch(jdk, start, "ThreadLeak")
    first = sites["rows"][0]
    assert "ThreadLeak.startWatchdog" in functions(first)
    assert (first["kind"], first["blocks"]) == ("thread-stack", 150)
    check_line(sites, "ThreadLeak.startWatchdog", "submit")
    finding = row(target.ask("why"), owner="stack of watchdog-*", kind="thread-stack")
    assert "ThreadLeak.startWatchdog" in functions(finding)


def test_metaspace(jdk, start):
    _, stated, sites = record_one_batch(jdk, start, "ClassLoaderLeak")
    assert "ClassLoaderLeak.compileScript" in functions(sites["rows"][0])
    assert 0.85 * stated < site_bytes(sites, "ClassLoaderLeak.compileScript") < 1.5 * stated


@pytest.mark.parametrize("arguments", [pytest.param((), marks=pytest.mark.long), ("same name",)])
def test_names_stay_right_as_classes_and_code_come_and_go(jdk, start, arguments):
    """Each class allocates a size of its own, so a block's size tells which name is right."""
    target = start(WHYMEM, "run", "--", *jdk.command("Unloading", *arguments, flags=[
        "-XX:ReservedCodeCacheSize=8m", "-XX:CompileThresholdScaling=0.02"
        if jdk.release > 8 else "-XX:Tier3InvocationThreshold=4"]))
    rows = [each for each in target.ask("sites")["rows"]
            if "Unloading.allocate" in functions(each) and
            any("allocateMemory" in (name or "") for name in functions(each)[:6])]
    seen = set()
    for each in rows:
        name, = [frame["function"] for frame in java_frames(each) if ".step" in frame["function"]]
        number = sum(map(int, re.fullmatch(r"Made(\d+)\.step(\d+)", name).groups()))
        assert each["bytes"] == each["blocks"] * 8 * number and each["complete"]
        seen.add(number)
    assert seen == set(range(1000, 1600))
    assert sum(each["blocks"] for each in rows) == 600 * 20


def test_two_interpreted_methods_behind_one_call_stay_apart(jdk, start):
    target = start(WHYMEM, "run", "--", *jdk.command("Twins", flags=["-Xint"]))
    rows = [each for each in target.ask("sites")["rows"]
            if any("allocateMemory" in (name or "") for name in functions(each)[:6])]
    assert site_bytes({"rows": rows}, "Twins$Left.run") == 1000 * 1000
    assert site_bytes({"rows": rows}, "Twins$Right.run") == 1000 * 2000
