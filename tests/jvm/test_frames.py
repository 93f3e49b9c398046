"""What frames and virtual threads hold, against the programs' statements and the JDK's tools."""
import collections
import json
import re
import signal

import pytest

from tests.harness import MIB, QUICK, functions, row, wait_until
from tests.java import SOURCES, java_frames

# With a young generation this large, no collection makes a stale slot harmless.
NO_COLLECTION = ["-XX:+UseSerialGC", "-Xmn160m", "-Xmx256m"]
COMPILING = ["-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Locals::make",
             "-XX:CompileCommand=exclude,Locals::pause",
             "-XX:CompileCommand=exclude,Locals::announce"]


def place(main, function, marker):
    """As a finding names the line that has this comment."""
    lines = (SOURCES / f"{main}.java").read_text().splitlines()
    line, = [number for number, text in enumerate(lines, 1) if text.endswith(f"// {marker}")]
    return f"{function} ({main}.java:{line})"


def local_of(function, marker):
    return "a local of " + place("Locals", function, marker)


def check_histogram(jdk, target, objects, pattern):
    lines = re.findall(r"^ *\d+: +(\d+) +(\d+) +(\S+)",
                       jdk.tool("jcmd", target.pid, "GC.class_histogram"), re.M)
    # Up to JDK 11, only jcmd has a number after a lambda's name.
    expected = [(name.split("/")[0], int(count)) for count, _, name in lines
                if re.match(pattern, name)]
    assert len(expected) >= 3
    assert sorted((each["type"].split("/")[0], each["objects"]) for each in objects["rows"]
                  if re.match(pattern, each["type"])) == sorted(expected)


def start_locals(jdk, start, flags, *options):
    classes = jdk.compile([SOURCES / "Locals.java"], *options)
    target = start(jdk.home / "bin" / "java", *COMPILING, *flags, "-cp", classes, "Locals")
    wait_until(lambda: "Locals.blocked" in [
        next(iter(java_frames(each)), {}).get("function") for each in target.ask("threads")["rows"]
        if each["frames"][0]["kind"] == "native"], "a thread waits for the lock")
    return target


def check_locals(why, has_names=True):
    stated = [
        (local_of("Locals$Server.run", "Server.run"), 17, ["this", "Server.sessions"]),
        (local_of("Locals.importRows", "importRows"), 12, ["batch"] * has_names),
        (local_of("Locals.compiled", "compiled"), 10, ["outer"] * has_names),
        ("the thread pool of pool-*-thread-*", 6.5, ["ThreadPoolExecutor.workQueue"]),
        (local_of("Locals.inlined", "inlined"), 5, ["inner"] * has_names),
        ("Java thread Thread-*", 3, ["Collector.kept"])]
    found = [each for each in why["rows"]
             if each["kind"] == "java-heap" and each["verdict"] == "held"][:len(stated)]
    assert [each["owner"] for each in found] == [owner for owner, _, _ in stated]
    for each, (_, size, steps) in zip(found, stated):
        assert each["allocated_bytes"] == pytest.approx(size * MIB, rel=0.1)
        assert each["path"][1:1 + len(steps)] == steps
        assert "elements" in each["path"][len(steps) + 1]
    assert "Locals$$Lambda" in " ".join(found[3]["path"]) and "queue" in found[3]["advice"]
    assert not why["capture"]["approximate"]


@pytest.mark.parametrize("flags, is_interpreted", [
    pytest.param(NO_COLLECTION, False, id="default"),
    pytest.param([*NO_COLLECTION, "-XX:TieredStopAtLevel=1"], False, id="c1",
                 marks=pytest.mark.long),
    pytest.param([*NO_COLLECTION, "-Xint"], True, id="interpreted", marks=pytest.mark.long),
    pytest.param(["-XX:+UseG1GC", "-Xmn8m", "-XX:-UseCompressedOops"], False, id="moved",
                 marks=pytest.mark.long)])
def test_locals_own_their_objects(jdk, start, flags, is_interpreted):
    target = start_locals(jdk, start, flags, "-g")
    why, objects, threads = target.ask_all("why", "objects", "threads")
    check_locals(why)
    frame, = [frame for each in threads["rows"] for frame in java_frames(each)
              if frame["function"] == "Locals.compiled"]
    assert frame["interpreted"] == is_interpreted
    assert "Locals$Dead" not in [each["type"] for each in objects["rows"]]
    check_histogram(jdk, target, objects, "Locals")


@pytest.mark.long
def test_locals_without_names_in_a_core(jdk, dumping):
    core = start_locals(jdk, dumping, NO_COLLECTION).crash(by=signal.SIGABRT)
    check_locals(core.ask("why"), has_names=False)


@pytest.mark.long
@pytest.mark.any_jdk
def test_a_method_stays_one_owner_when_its_line_changes(jdk, start, tmp_path):
    target = start_locals(jdk, start, NO_COLLECTION, "-g")
    before = target.save(tmp_path / "before")
    check_locals(before.ask("why"))
    assert target.tell() == "grown"
    grown, = [each for each in target.ask("diff", before.name)["rows"]
              if "Server.run" in json.dumps(each)]
    assert grown["bytes"] == pytest.approx(4.25 * MIB, rel=0.1)


def dump_virtual_threads(jdk, target, path):
    """Counts the stacks, each as its (function, line) pairs."""
    jdk.tool("jcmd", target.pid, "Thread.dump_to_file", "-format=json", path)
    stacks = collections.Counter()
    for container in json.loads(path.read_text())["threadDump"]["threadContainers"]:
        for thread in container["threads"]:
            frames = [re.fullmatch(r"(?:\S*?/)?([^(/]+)\(.*?(?::(\d+))?\)", each)
                      for each in thread["stack"]]
            if frames and frames[-1][1] == "java.lang.VirtualThread.run":
                stacks[tuple((each[1], int(each[2] or 0)) for each in frames)] += 1
    return stacks


def as_in_dump(thread):
    """Java's own stack traces leave out the frames that mount and unmount a thread."""
    hidden = r"jdk.internal.vm.Continuation\.|.*\$\$Lambda|.*(runWith|yieldContinuation)$"
    frames = [(each["function"], each["line"] or 0) for each in java_frames(thread)
              if not re.match(hidden, each["function"])]
    return tuple(frames[:[name for name, _ in frames].index("java.lang.VirtualThread.run") + 1])


def check_parked(why, count):
    waiting = "virtual threads waiting in "
    first = next(each for each in why["rows"]
                 if each["kind"] == "java-heap" and each["verdict"] == "held")
    assert first["owner"] == waiting + place("Parked", "Parked.handle", "handle")
    assert f"{count:,} virtual threads" in first["detail"] and "timeout" in first["advice"]
    assert first["needs_action"] and first["allocated_bytes"] > 1500 * count
    assert round(row(why, owner="Parked.CACHE")["bytes"] / MIB) == 4
    address = row(why, owner=waiting + place("Parked", "Parked.keepAddress", "keepAddress"))
    assert round(address["bytes"] / MIB) == 3 and "address" in address["path"]
    mounted, = [each for each in why["rows"] if "table" in each["path"]]
    assert mounted["owner"].startswith("a local of Parked.mount ")
    assert not why["capture"]["approximate"]


@pytest.mark.parametrize("flags, count", [
    pytest.param(["-XX:+UseG1GC"], 3000 if QUICK else 10000, id="default"),
    *[pytest.param(flags, count, id=name, marks=pytest.mark.long) for name, flags, count in [
        ("interpreted", ["-XX:+UseSerialGC", "-Xint"], 2000),
        ("plain", ["-XX:+UseParallelGC", "-XX:-UseCompressedOops"], 10000),
        ("Shenandoah", ["-XX:+UseShenandoahGC"], 10000),
        ("Z", ["-XX:+UseZGC"], 10000),
        ("Z-generational", ["-XX:+UseZGC", "-XX:+IgnoreUnrecognizedVMOptions",
                            "-XX:+ZGenerational"], 10000),
        ("many", ["-XX:+UseG1GC"], 100000)]]])
def test_virtual_threads(modern_jdk, dumping, tmp_path, flags, count):
    target = dumping(*modern_jdk.command("Parked", str(count), flags=["-Xmx1g", *flags]))
    threads = target.ask("threads")
    why, objects = target.ask_all("why", "objects")
    check_parked(why, count)
    assert count < 100000 or "Parked.handle" in why["rows"][0]["owner"]
    assert [each["count"] for each in threads["tasks"]] == [count, count // 10, 1]
    carrier, = [each for each in threads["rows"] if "Parked.mounted" in functions(each)]
    assert all(each["complete"] for each in [carrier, *threads["tasks"]])
    assert {as_in_dump(each): each.get("count", 1) for each in [carrier, *threads["tasks"]]} == (
        dump_virtual_threads(modern_jdk, target, tmp_path / "dump"))
    assert sum(each["stack_bytes"] for each in threads["tasks"]) == pytest.approx(
        row(objects, type="jdk.internal.vm.StackChunk")["bytes"], rel=0.01)
    assert f"{count:,} virtual threads, " in target.text("threads")
    check_histogram(modern_jdk, target, objects, r"Parked|java.lang.VirtualThread$")
    if not QUICK and count < 100000:
        core = target.crash(by=signal.SIGABRT)
        check_parked(core.ask("why"), count)
        assert [each["count"] for each in core.ask("threads")["tasks"]] == [count, count // 10, 1]


def test_the_jvms_own_memory_has_no_java_holder(jdk, start):
    # Without their file, the performance counters are in blocks from malloc.
    target = start(*jdk.command("Introspecting", flags=["-XX:-UsePerfData"]))
    why, owners, types, leaks = target.ask_all("why", "owners", "blocks --by type", "leaks")
    assert [each for each in owners["rows"]
            if each["owner"] == "Introspecting.KEPT" and each["blocks"]] == []
    holders = {each["type"] for each in types["rows"]
               if re.match(r"(java|jdk|sun)\.", each["type"] or "")}
    assert [each for each in holders if not re.search("Jar|zip|NativeBuffer", each)] == []
    assert [each for each in why["rows"] if "DirectByteBuffer" in " ".join(each["path"])] == []
    assert leaks["total"]["bytes"] < MIB / 16
    assert "tasks" not in target.ask("threads")
