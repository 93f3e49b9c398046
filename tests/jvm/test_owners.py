"""The Java objects that hold native memory, against the programs' stated faults."""
import concurrent.futures
import re
import signal
import struct
import urllib.request

import pytest

from tests.harness import MIB, QUICK, row, wait_until
from tests.heap_checks import check_findings_add_up
from tests.java import COLD, check_right_or_approximate

FAULTS = {
    "DeflaterLeak": ("held", "DeflaterLeak.SESSIONS", "Session.deflater", "end()"),
    "DirectBufferCache": ("held", "DirectBufferCache.TILES", "DirectByteBuffer", "MaxDirect"),
    "NioThreadCache": ("held", "Java thread-locals of report-*", "BufferCache", "maxCachedBuffer"),
    "NettyLeak": ("lost", None, "", "release()"),
    "MappedSegments": ("held", "MappedSegments.RETIRED", "segment*.log", "MappedByteBuffer"),
    "GzipAwaitingGc": ("awaiting-gc", "java.util.zip.Inflater (garbage)", "Inflater", "close"),
    "UnsafeLeak": ("lost", None, "", "`leaks`"),
    "JniLeak": ("lost", None, "", "`leaks`"),
}
# These move objects while the program runs, and under such a load they never rest.
ALWAYS_COLLECTING = "Shenandoah", "Z"


def count_collections(jdk, target):
    heading, values = jdk.tool("jstat", "-gc", target.pid).splitlines()
    return [value for name, value in zip(heading.split(), values.split()) if name.endswith("GC")]


def check_first_finding(why, stated, verdict, owner, step, advice):
    first = why["rows"][0]
    assert (first["verdict"], first["owner"]) == (verdict, owner)
    assert 0.9 * stated <= first["bytes"] <= 1.2 * stated
    assert step in " > ".join(first["path"]) and advice in first["advice"]
    assert not why["capture"]["approximate"]
    check_findings_add_up(why)
    assert [each for each in why["warnings"] if "no file was found" not in each] == []


@pytest.mark.parametrize("main", FAULTS)
def test_the_first_finding_is_the_fault(jdk, dumping, main):
    # On a small machine, the default young generation is too small to put a collection off.
    flags = ["-Xmn96m"] * (main == "GzipAwaitingGc") + [COLD] * QUICK
    target = dumping(*jdk.command(main, jdk.library("jnileak.c"), flags=flags))
    stated = target.grow()
    collections = count_collections(jdk, target)
    check_first_finding(target.ask("why"), stated, *FAULTS[main])
    assert count_collections(jdk, target) == collections
    if not QUICK or main in ("DeflaterLeak", "GzipAwaitingGc"):
        core = target.crash(by=signal.SIGABRT)
        check_first_finding(core.ask("why"), stated, *FAULTS[main])
        core.name.unlink()


def test_each_collector(collector, start):
    jdk, _, flags = collector
    target = start(*jdk.command("DeflaterLeak", flags=[COLD, *flags]))
    stated = target.grow()
    check_first_finding(target.ask("why"), stated, *FAULTS["DeflaterLeak"])


def test_each_way_to_hold(jdk, start, tmp_path):
    target = start(*jdk.command("Holders", jdk.library("jnihold.c")))
    owners, tree, leaks, types, who, why = target.ask_all(
        "owners", "owners NESTED", "leaks", "blocks --by type", f"who {target.facts['chained']:x}",
        "why")
    found = {each["owner"]: (round(each["bytes"] / MIB), each["root"]) for each in owners["rows"]}
    framed = next(name for name in found if name.startswith("a local of Holders."))
    stated = {"Holders.RAW": "static", "Holders.INDEX": "static", "Holders.CHAIN": "static",
              "Holders.NESTED": "static", "Holders.SOFT": "static", "Holders.NATIVE_LIST": "static",
              "Holders.CLEANED": "static", "JNI global references": "jni",
              "Holders.SLICE": "static", "Holders.SHARED_WITH_C": "static",
              "Java thread-locals of local-*": "thread-local", framed: "stack",
              "Holders$Finalized (garbage)": "awaiting-gc"}
    assert row(owners, owner="Holders$Cleanup.ALL")["bytes"] == pytest.approx(15 * MIB, rel=0.1)
    assert [found.get(name) for name in stated] == list(enumerate(stated.values(), 1))
    assert row(owners, owner="Holders.INDEX")["path"][1] == "Holders$Index.slabs[]"
    assert [each["path"][-1] for each in tree["rows"]][:-1] == [
        "Holders.NESTED", "1,024 elements (Handle)", "Holders$Handle.peer"]
    assert (leaks["rows"][0]["type"], round(leaks["total"]["bytes"] / MIB)) == (
        "dropped Holders$Forgotten", 14)
    assert round(row(types, type="Holders$Handle")["bytes"] / MIB) == 3 + 4 + 5 + 6 + 8 + 33
    assert who["path"][0] == "Holders.CHAIN" and who["block"]["type"] == "Holders$Handle"
    assert who["rows"][0]["where"] == " > ".join(who["path"][:-1])
    assert "jnihold!g_shared also points" in row(why, owner="Holders.SHARED_WITH_C")["detail"]
    saved = target.save(tmp_path / "saved")
    assert row(saved.ask("owners"), owner="Holders.CHAIN") == row(owners, owner="Holders.CHAIN")


@pytest.mark.long
def test_old_pointers_do_not_take_the_jvms_arenas(jdk, start):
    # Without its archive of classes, the JVM fills an arena with their symbols.
    flags = ["-Xshare:off", "-Xint"]
    target = start(*jdk.command("Holders", jdk.library("jnihold.c"), flags=flags))
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: target.states() == {"T"}, "it has stopped")
    blocks = target.ask("blocks", "--list", "--top", "0")["rows"]
    chunks = [int(each["address"], 16) for each in blocks if 32744 <= each["bytes"] <= 32760]
    with open(f"/proc/{target.pid}/mem", "r+b") as memory:
        memory.seek(target.facts["raw"])
        memory.write(struct.pack(f"<{len(chunks)}Q", *chunks))
    assert chunks and row(target.ask("owners"), owner="Holders.RAW")["blocks"] == 1


def test_segments_and_virtual_threads(modern_jdk, start):
    owners = start(*modern_jdk.command("Modern")).ask("why")
    arena = row(owners, owner="Modern.ARENA")
    assert round(arena["bytes"] / MIB) == 6 and "arena" in arena["advice"]
    assert "Modern.CLOSED" not in [each["owner"] for each in owners["rows"]]
    parked, = [each for each in owners["rows"] if "Modern.parkWithBuffer" in str(each["owner"])]
    assert round(parked["bytes"] / MIB) == 2


@pytest.mark.parametrize("sign", ["flag", "atomic", "size", "cleaner"])
def test_a_closed_object_is_not_blamed(jdk, start, sign):
    target = start(*jdk.command("Stale", sign))
    first = target.ask("why")["rows"][0]
    assert first["owner"] == "Stale$Deep.OPEN"
    assert first["bytes"] == pytest.approx(target.facts["bytes"], rel=0.02)


@pytest.mark.any_jdk
def test_two_holders_that_look_alike_are_both_named(jdk, start):
    why = start(*jdk.command("Stale", "nothing")).ask("why")
    for text in why["rows"][0]["detail"], why["warnings"][0]:
        assert "Stale.CLOSED" in text and "Stale$Deep.OPEN" in text


@pytest.mark.parametrize("sign", ["flag", "cleaner"])
def test_a_closed_object_does_not_hold_a_lost_block(jdk, start, sign):
    target = start(*jdk.command("Stale", sign, "lost"))
    first = target.ask("why")["rows"][0]
    assert first["verdict"] == "lost" and first["bytes"] >= 0.9 * target.facts["bytes"]


@pytest.mark.any_jdk
def test_a_released_object_is_doubted(jdk, start):
    first = start(*jdk.command("Stale", "released", "lost")).ask("why")["rows"][0]
    assert first["owner"] == "Stale.CLOSED" and "look closed" in first["detail"]


def test_a_flag_about_something_else(jdk, start):
    why = start(*jdk.command("Misleading")).ask("why")
    for name in "POLYGONS", "DOORS", "POOLS":
        assert round(row(why, owner=f"Misleading.{name}")["bytes"] / MIB) == 4
    assert "Netty" not in str(why["rows"])


@pytest.mark.any_jdk
def test_a_leak_in_the_java_heap_comes_first(jdk, start):
    why = start(*jdk.command("Misleading", "heap", flags=["-Xmx400m"])).ask("why")
    assert why["rows"][0]["kind"] == "java-heap" and why["rows"][0]["bytes"] >= 128 * MIB
    assert row(why, owner="the JVM itself")["advice"] == "Nothing to do."
    check_findings_add_up(why)


@pytest.mark.any_jdk
def test_diff_is_approximate_if_either_side_is(jdk, start, tmp_path):
    target = start(*jdk.command("Misleading"))
    exact = target.save(tmp_path / "exact")
    scanned = target.save(tmp_path / "scanned", "--max-pause", "0")
    for later, base in (exact, scanned), (scanned, exact):
        assert later.run("diff", base.name, "--fail-over", "1g").returncode == 1


@pytest.mark.any_jdk
def test_diff_names_the_field(jdk, start, tmp_path):
    target = start(*jdk.command("DirectBufferCache", flags=[COLD]))
    base = target.save(tmp_path / "base")
    stated = target.grow(1)
    first = [each for each in target.ask("diff", base.name)["rows"] if each["by"] == "owner"][0]
    assert first["name"] == "DirectBufferCache.TILES"
    assert first["bytes"] == pytest.approx(stated, rel=0.05)


def test_a_jvm_that_collects_flat_out(collector, start):
    """Each answer is right or says that it is approximate, and not all of them say so."""
    jdk, name, flags = collector
    target = start("nice", *jdk.command("Crowded", "100000", "0", "2", flags=[*flags, "-Xmx96m"]))
    exact = []

    def look():
        why = target.ask("why", "--max-pause", "none")
        exact.append(check_right_or_approximate(why, target.facts["bytes"]))
        return len(exact) >= (2 if QUICK else 4) and (any(exact) or name in ALWAYS_COLLECTING)

    wait_until(look, "an answer is exact")


@pytest.mark.any_jdk
def test_a_copy_past_the_pause_gives_the_class(jdk, start):
    target = start(*jdk.command("Crowded", "100000", "64", "0"))
    assert not check_right_or_approximate(target.ask("why", "--max-pause", "0"), 16 * MIB)
    assert check_right_or_approximate(target.ask("why", "--fork"), 16 * MIB)


def test_a_healthy_jetty_raises_no_alarm(jdk, start):
    target = start(*jdk.command("Web"))
    request = urllib.request.Request(f"http://127.0.0.1:{target.facts['port']}/page",
                                     headers={"Accept-Encoding": "gzip"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: opener.open(request).read(), range(1500)))
    heap, owners, leaks, why = target.ask_all("heap", "owners", "leaks", "why")
    named = sum(each["bytes"] - each["mapped_bytes"] - each["file_bytes"]
                for each in owners["rows"] if each["root"] != "mapping")
    assert named >= 0.9 * heap["total"]["bytes"] and leaks["total"]["bytes"] < MIB
    # zlib's buffers are full of old pointers to the compiler's memory.
    for each in why["rows"]:
        if pointers := re.search(r"([\d,]+) pointers? in .* java.util.zip", each["detail"] or ""):
            assert each["allocated_bytes"] < MIB + 300_000 * int(pointers[1].replace(",", ""))
    for finding in row(why, owner="the JVM itself"), row(why, kind="malloc-free"):
        assert finding["advice"].startswith("Nothing to do")
