"""`make bench`: each figure is a ratio to a peer or a bound, from medians of interleaved runs."""
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from tests.harness import BUILT, WHYMEM, Target, build
from tests.bench.family import family
from tests.bench.go import go
from tests.bench.holders import holders
from tests.bench.measure import Run, gcore, interleave, median
from tests.bench.node import node
from tests.bench.python import python
from tests.bench.recorder import recorder
from tests.bench.scale import scale
from tests.bench.servers import servers
from tests.bench.tracking import tracking
from tests.bench.typed import typed
from tests.java import find_jdks

CORE_GOALS = {"heap": 4, "leaks": 3, "owners": 5}


def stacks():
    with Target(build("stacks.c", "-g"), "workers", "200") as target:
        ours, gdb = interleave(
            lambda: Run(WHYMEM, target.pid, "threads"),
            lambda: Run("gdb", "-nx", "-batch", "-p", target.pid, "-ex", "thread apply all bt"))
    assert b"worker_main" in ours[0].output and b"worker_main" in gdb[0].output
    yield ("threads, 200 threads: times faster than gdb", median(gdb) / median(ours), ">=", 10,
           f"{median(ours):.3f} s, gdb {median(gdb):.3f} s")


def why(target):
    run = Run(WHYMEM, target.pid, "why", "--json")
    run.result = json.loads(run.output)
    assert not run.result["capture"]["approximate"]
    assert run.result["rows"][0]["count"] == target.facts["reachable_blocks"]
    return run


def heaps():
    program = build("bigheap.c")
    with Target(program, "10000000", "4") as large, Target(program, "1000000", "4") as small:
        ours, peer = interleave(lambda: why(large), lambda: gcore(large))
        whole, tenth = interleave(lambda: why(large), lambda: why(small))
        copied = large.rollup("Anonymous")
    blocks = large.facts["reachable_blocks"] + large.facts["leaked_blocks"]
    pause = median(ours, lambda run: run.result["capture"]["pause_ms"] / 1000)
    beyond = median(ours, lambda run: run.peak_bytes) - copied
    yield ("pause, 10 million blocks: of gcore's run", pause / median(peer), "<=", 0.2,
           f"{pause:.3f} s, gcore {median(peer):.3f} s")
    yield ("why, 10 million blocks: times gcore's run", median(ours) / median(peer), "<=", 2,
           f"{median(ours):.3f} s")
    yield ("why: bytes a block beyond the snapshot", beyond / blocks, "<=", 16,
           f"{beyond / 2**20:.0f} MiB beyond {copied / 2**20:.0f} MiB")
    yield ("why: time for ten times the blocks", median(whole) / median(tenth), "<=", 12,
           f"{median(whole):.3f} s, {median(tenth):.3f} s for 1 million")


def cores():
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        with Target(build("bigheap.c"), "10000000", "4") as target:
            core = target.gcore(Path(folder)).name
        os.sync()
        cat, *ours = interleave(
            lambda: Run("sh", "-c", f"exec cat {core} >/dev/null"),
            *(lambda name=name: Run(WHYMEM, core, name, "--json") for name in CORE_GOALS))
        if "CHAP" in os.environ:
            chap = Run("sh", "-c", 'echo count leaked | "$CHAP" "$0"', core)
            assert int(chap.output.split()[0]) >= target.facts["leaked_blocks"]
            yield ("leaks, on that heap's core: times chap's speed", chap.seconds / median(ours[1]),
                   ">=", 60, f"chap {chap.seconds:.1f} s")
    assert json.loads(ours[1][0].output)["total"]["bytes"] == target.facts["leaked_bytes"]
    for (name, goal), runs in zip(CORE_GOALS.items(), ours):
        yield (f"{name}, on that heap's core: times cat", median(runs) / median(cat), "<=", goal,
               f"{median(runs):.3f} s, cat {median(cat):.3f} s")


def allocators():
    """Each on a saved snapshot, so that the pause and the copy do not hide the walk."""
    ways = {"glibc": {}, "jemalloc": {"LD_PRELOAD": "libjemalloc.so.2"},
            "tcmalloc": {"LD_PRELOAD": "libtcmalloc_minimal.so.4"},
            "mimalloc": {"LD_PRELOAD": "libmimalloc.so.2"}, "musl": {}}
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        for name, env in ways.items():
            program = build("bigheap.c", compiler="musl-gcc" if name == "musl" else "gcc")
            with Target(program, "10000000", "4", env=env) as target:
                target.settle().save(f"{folder}/{name}", "--max-pause", "none")
                ours, copied = why(target), target.rollup("Anonymous")
            if name == "glibc":
                continue
            blocks = target.facts["reachable_blocks"] + target.facts["leaked_blocks"]
            yield (f"why, {name}: bytes a block beyond the snapshot",
                   (ours.peak_bytes - copied) / blocks, "<=", 16, f"{copied >> 20} MiB copied")
            for command in "heap", "leaks", "owners":
                runs, peer = interleave(*(
                    lambda path=f"{folder}/{each}": Run(WHYMEM, path, command, "--json")
                    for each in (name, "glibc")))
                assert command != "leaks" or (
                    json.loads(runs[0].output)["total"]["blocks"] == target.facts["leaked_blocks"])
                yield (f"{command}, {name}: times glibc's", median(runs) / median(peer), "<=", 1.5,
                       f"{median(runs):.3f} s, glibc {median(peer):.3f} s")
            os.unlink(f"{folder}/{name}")


def waiting(threads):
    jdk = find_jdks()[0]
    return jdk.command("Waiting", jdk.library("waiting.c"), str(threads))


def jvms():
    with Target(*waiting(170)) as target:
        ours, peer = interleave(lambda: Run(WHYMEM, target.pid, "threads"),
                                lambda: Run(find_jdks()[0].home / "bin" / "jstack", target.pid))
        assert len(target.tids()) >= 200
    assert b"Waiting.descend" in ours[0].output and b"Waiting.descend" in peer[0].output
    yield ("threads, JVM of 200: times faster than jstack", median(peer) / median(ours), ">=", 1,
           f"{median(ours):.3f} s, jstack {median(peer):.3f} s")

    with Target(*find_jdks()[0].command("DeflaterLeak")) as target, \
            tempfile.TemporaryDirectory(dir=BUILT) as folder:
        target.grow(2)
        pauses, peer = interleave(
            lambda: target.ask("save", f"{folder}/saved")["capture"]["pause_ms"] / 1000,
            lambda: gcore(target))
        resident = target.rollup() / 2**20
    pause = statistics.median(pauses)
    yield ("save, JVM of 100 MiB: gcore's run over the pause", median(peer) / pause, ">=", 50,
           f"{pause:.3f} s, gcore {median(peer):.3f} s, {resident:.0f} MiB")


def saved_sizes():
    for name, command in [("C", [build("bigheap.c"), "1000000", "4"]),
                          ("JVM", waiting(0))]:
        with Target(*command) as target, tempfile.TemporaryDirectory(dir=BUILT) as folder:
            total = target.settle().ask("save", f"{folder}/saved")["total"]
        size, resident = total["bytes"], total["resident_bytes"]
        yield (f"save, {name}: of resident, with modules' tables", size / resident, "<=", 1.2,
               f"{size / 2**20:.0f} MiB for {resident / 2**20:.0f} MiB")


def forks():
    def pause(*options):
        heap = target.ask("heap", "--max-pause", "none", *options)
        assert heap["warnings"] == []
        return heap["capture"]["pause_ms"]

    with Target(build("restless.c"), "ballast", "4096") as target:
        plain, forked = map(statistics.median, interleave(pause, lambda: pause("--fork")))
    yield ("pause with --fork, 4 GiB: of the plain one", forked / plain, "<=", 0.2,
           f"{forked:.0f} ms, plain {plain:.0f} ms")


BENCHMARKS = (stacks, heaps, cores, allocators, jvms, holders, saved_sizes, forks, tracking,
              recorder, servers, typed, scale, family, python, go, node)


def main():
    missed = 0
    for benchmark in BENCHMARKS:
        if sys.argv[1:] and benchmark.__name__ not in sys.argv[1:]:
            continue
        for name, value, relation, goal, detail in benchmark():
            met = value >= goal if relation == ">=" else value <= goal
            missed += not met
            verdict = "meets" if met else "MISSES"
            print(f"{name:48}{value:7.2f}  {verdict} {relation} {goal:<4} ({detail})", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
