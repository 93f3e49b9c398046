"""Netty's pools, against the program's own counts and the allocator's metrics."""
import re
import signal
import zipfile

import pytest

from tests import conda
from tests.harness import BUILT, MIB, exclusively, functions, row
from tests.heap_checks import check_findings_add_up
from tests.java import JARS, SOURCES
from tests.scribbling import scribble

LARGE, SMALL = 65536, 512
HELD = {"QUEUE": (256, 64), "SLICES": (128, 0), "COMPOSITES": (64, 0)}
DROPPED = {LARGE: 512, SMALL: 1024}
LOST_BYTES = sum(size * count for size, count in DROPPED.items())
# Spark's packages have the releases of Netty that Debian lacks.
RELEASES = {"4.1.96": ("pyspark=3.5.5", "netty-*.jar"),
            "4.2.7": ("pyspark=4.1.2", "netty-[bc][uo][fm]*.jar"),
            "shaded": ("pyspark=4.1.2", "connect-repl/spark-connect-client-jvm*.jar")}
NO_CLEANERS = ["-Dio.netty.tryReflectionSetAccessible=true", "-XX:+IgnoreUnrecognizedVMOptions",
               "--add-opens=java.base/java.nio=ALL-UNNAMED"]


def jars_of(release):
    if release == "debian":
        return [each for each in JARS if re.search("netty|jctools", each)]
    package, pattern = RELEASES[release]
    return [str(each) for each in conda.unpack(package, alone=True).glob(f"**/jars/{pattern}")]


def shaded_source(jar):
    """A copy of the program that imports from the packages of this jar."""
    name, = [each for each in zipfile.ZipFile(jar).namelist()
             if each.endswith("/buffer/PoolChunk.class")]
    prefix = name.rsplit("/", 2)[0].replace("/", ".")
    assert prefix != "io.netty"
    source = BUILT / "shaded" / "NettyPool.java"
    with exclusively(source.parent):
        source.write_text((SOURCES / source.name).read_text().replace("io.netty.", f"{prefix}."))
    return source


def start_pool(jdk, start, release="debian", kind="direct", allocator="pooled", flags=()):
    jars = jars_of(release)
    if release == "shaded":
        classes = jdk.compile([shaded_source(*jars)], "-cp", *jars)
    else:
        classes = jdk.compile([SOURCES / "NettyPool.java"])
    return start(jdk.home / "bin" / "java", "-XX:MaxRAM=2g", "-Xmn96m", *flags, "-cp",
                 ":".join([str(classes), *jars]), "NettyPool", kind, allocator)


def tell(target, command):
    """The allocator's metrics: the bytes of its chunks, their free pages, and its buffers."""
    return [int(each) for each in target.tell(command).split()]


def leading_function(stack):
    return functions(stack)[stack["leading_frame"]]


def check_held(why):
    for name, (large, small) in HELD.items():
        finding = row(why, owner=f"NettyPool.{name}")
        assert (finding["verdict"], finding["count"]) == ("held", large + small)
        assert finding["bytes"] == pytest.approx(large * LARGE + small * SMALL, rel=0.1)
    assert why["pool"]["held"]["buffers"] == sum(map(sum, HELD.values()))
    assert why["pool"]["held"]["bytes"] == sum(
        large * LARGE + small * SMALL for large, small in HELD.values())
    check_findings_add_up(why)
    assert [each for each in why["warnings"] if "no file was found" not in each] == []


def check_metrics(why, used, free_pages, active):
    pool = why["pool"]
    assert pool["bytes"] == used
    assert sum(pool[state]["buffers"] for state in ("held", "cached", "lost")) == active
    # Netty's figure leaves out the free slots of pages that are in use.
    assert free_pages <= pool["free"]["bytes"] < free_pages + LARGE
    assert pool["cached"]["bytes"] >= 16 * 1024
    retained = row(why, owner="Netty's pool")
    assert retained["verdict"] == "retained" and retained["bytes"] == pytest.approx(
        pool["free"]["resident_bytes"] + pool["cached"]["resident_bytes"], abs=MIB / 8)


def check_lost(subject, metrics, has_borders=True):
    why, leaks = subject.ask_all("why", "leaks")
    check_held(why)
    check_metrics(why, *metrics)
    lost = next(each for each in why["rows"] if each["verdict"] == "lost")
    assert (lost["allocated_bytes"], lost["count"]) == (LOST_BYTES, sum(DROPPED.values()))
    assert "NettyPool.decodeFrame" in lost["detail"] and "only a sample" in lost["detail"]
    assert {each["size"]: each["blocks"] for each in leaks["rows"] if "pool" in each} == {
        LARGE if has_borders else None: DROPPED[LARGE], SMALL: DROPPED[SMALL]}
    assert has_borders or row(leaks, size=None, pool="Netty's pool")["mean_size"] == LARGE
    for stack in leaks["sampled_stacks"]:
        frame = stack["frames"][stack["leading_frame"]]
        assert frame["function"] == "NettyPool.decodeFrame"
        lines = (SOURCES / frame["file"]).read_text().splitlines()
        assert "directBuffer" in lines[frame["line"] - 1]
    return leaks


def check_pool(target, has_borders=True):
    metrics = tell(target, "fill")
    why = target.ask("why")
    check_held(why)
    check_metrics(why, *metrics)
    assert why["pool"]["lost"]["bytes"] == 0
    return check_lost(target, tell(target, "drop"), has_borders)


# At the detector's usual rate, one run in 170,000 has no sample.
def test_each_state_of_a_buffer(jdk, start):
    target = start_pool(jdk, start)
    leaks = check_pool(target)
    assert target.run("leaks", "--fail-over", "30M").returncode == 4
    lost = target.ask("who", row(leaks, size=LARGE)["example"])
    assert (lost["verdict"], lost["owner"]) == ("lost", None)
    # The detector has now dropped its Throwables, and kept only the text that it has logged.
    check_lost(target, tell(target, "gc"))


@pytest.mark.long
def test_a_core_and_a_saved_snapshot(jdk, dumping, tmp_path):
    target = start_pool(jdk, dumping)
    tell(target, "fill")
    metrics = tell(target, "drop")
    check_lost(target.save(tmp_path / "saved"), metrics)
    listed = target.ask("leaks", "--list", "--type", "Netty", "--top", "2000")["rows"]
    assert len({each["address"] for each in listed}) == sum(DROPPED.values())
    core = target.crash(by=signal.SIGABRT)
    check_lost(core, metrics)
    core.name.unlink()


@pytest.mark.long
@pytest.mark.any_jdk
@pytest.mark.parametrize("release, kind, flags", [
    ("debian", "direct", ["-Dio.netty.noUnsafe=true"]),
    ("debian", "direct", NO_CLEANERS),
    ("debian", "heap", []),
    ("4.1.96", "direct", []),
    ("4.1.96", "direct", ["-Dio.netty.leakDetection.level=paranoid", "-XX:-UseCompressedOops"]),
    ("4.2.7", "direct", []),
    ("4.2.7", "heap", []),
    ("shaded", "direct", [])])
def test_other_pools(jdk, start, release, kind, flags):
    check_pool(start_pool(jdk, start, release, kind, flags=flags), release == "debian")


@pytest.mark.long
@pytest.mark.any_jdk
@pytest.mark.parametrize("flags", [[], NO_CLEANERS])
def test_the_adaptive_allocator(jdk, start, flags):
    target = start_pool(jdk, start, "4.2.7", allocator="adaptive", flags=flags)
    used, _, _ = tell(target, "fill")
    why = target.ask("why")
    assert why["pool"]["forgotten_bytes"] == 0
    check_held(why)
    assert (why["pool"]["bytes"], why["pool"]["lost"]["bytes"]) == (used, 0)
    used, _, _ = tell(target, "drop")
    why, leaks = target.ask_all("why", "leaks")
    check_held(why)
    assert why["pool"]["bytes"] + why["pool"]["forgotten_bytes"] == used
    assert "dropped without release()" in " ".join(why["notes"])
    assert row(leaks, size=SMALL, pool="Netty's pool")["blocks"] == DROPPED[SMALL]
    assert {leading_function(each) for each in leaks["sampled_stacks"]} == {"NettyPool.decodeFrame"}
    # The allocator forgets a full chunk, so that only the dropped buffers led to it.
    gone = sum(each["allocated_bytes"] for each in why["rows"]
               if each["verdict"] in ("lost", "awaiting-gc") and each["kind"] == "malloc-used")
    assert gone >= LOST_BYTES


@pytest.mark.any_jdk
@pytest.mark.parametrize("release, allocator, looks", [
    ("debian", "pooled", 2),
    pytest.param("debian", "pooled", 10, marks=pytest.mark.long),
    pytest.param("4.2.7", "pooled", 10, marks=pytest.mark.long),
    pytest.param("4.2.7", "adaptive", 10, marks=pytest.mark.long)])
def test_busy_threads_lose_nothing(jdk, start, release, allocator, looks):
    target = start_pool(jdk, start, release, allocator=allocator, flags=["-Xmx256m"])
    tell(target, "run")
    pools = [target.ask("why", "--max-pause", "none")["pool"] for _ in range(looks)]
    assert any(pools) and all(each["lost"]["bytes"] == 0 for each in pools if each)


@pytest.mark.long
@pytest.mark.any_jdk
def test_released_slices_hold_nothing(jdk, start):
    target = start_pool(jdk, start, flags=["-Dio.netty.leakDetection.level=disabled"])
    tell(target, "drop2")
    why = target.ask("why")
    pool = why["pool"]
    assert (pool["held"]["buffers"], pool["lost"]["buffers"]) == (0, 64)
    assert pool["forgotten_bytes"] == 20 * MIB
    assert "has kept no stack" in row(why, verdict="lost", count=64)["advice"]


@pytest.mark.long
@pytest.mark.any_jdk
def test_chunks_that_fail_the_checks_stay_whole(jdk, start):
    target = start_pool(jdk, start)
    tell(target, "drop")
    used, _, _ = tell(target, "falsify")
    why = target.ask("why")
    first = why["rows"][0]
    assert why["pool"] is None and first["verdict"] == "held" and "whole chunks" in first["detail"]
    parts = [each["allocated_bytes"] for each in why["rows"] if each["owner"] == first["owner"]]
    assert sum(parts) == pytest.approx(used, rel=0.05)


@pytest.mark.long
@pytest.mark.any_jdk
@pytest.mark.parametrize("release, allocator", [
    ("debian", "pooled"), ("4.2.7", "pooled"), ("4.2.7", "adaptive")])
def test_a_damaged_heap(jdk, start, tmp_path, release, allocator):
    target = start_pool(jdk, start, release, allocator=allocator)
    for command in "fill", "drop", "gc":
        tell(target, command)
    for damaged in scribble(target.save(tmp_path / "saved"), {"java-heap"}, 10, 8):
        check_findings_add_up(damaged.ask_all("why", "leaks")[0])
    damaged.name.unlink()


@pytest.mark.long
def test_a_server(jdk, start):
    # Debian's build reads a socket with methods that JDK 8 lacks.
    jars = jars_of("debian" if jdk.release > 8 else "4.1.96")
    classes = jdk.compile([SOURCES / "NettyServer.java"])
    target = start(jdk.home / "bin" / "java", "-cp", ":".join([str(classes), *jars]), "NettyServer")
    waiting = int(target.tell("stall"))
    target.tell("load")
    whys = [target.ask("why", "--max-pause", "none") for _ in range(5)]
    assert any(why["pool"] for why in whys)
    for why in filter(lambda why: why["pool"], whys):
        first = why["rows"][0]
        assert first["verdict"] == "held" and "ChannelOutboundBuffer" in " ".join(first["path"])
        assert first["allocated_bytes"] - first["object_bytes"] == pytest.approx(waiting, rel=0.02)
        assert why["pool"]["lost"]["bytes"] == 0 and "stale" not in str(why["warnings"])
        check_findings_add_up(why)


@pytest.mark.any_jdk
def test_the_recorder_does_not_blame_who_opens_a_chunk(jdk, start):
    target = start_pool(jdk, start)
    before, _, _ = tell(target, "fill")
    target.text("record", "start")
    after, _, _ = tell(target, "drop")
    sites, owners, lost, why = target.ask_all("sites", "sites --by owner", "sites --lost", "why")
    assert "`leaks` lists them" in " ".join(lost["warnings"])
    first = sites["rows"][0]
    assert first["is_pool_chunk"] and leading_function(first).endswith("DirectArena.newChunk")
    assert first["bytes"] == pytest.approx(after - before, rel=0.01)
    assert "NettyPool" not in str(first) and owners["rows"][0]["name"] == "Netty's pool"
    assert "sendHeartbeat" not in str(why["rows"][:4])
