"""What finding the owners of Java objects, and of their native memory, costs."""
import json
import tempfile

from tests.bench.measure import Run, interleave, median
from tests.harness import BUILT, WHYMEM, Target, row
from tests.java import find_jdks

OBJECTS = 10_000_000


def why(target, *options):
    run = Run(WHYMEM, target.pid, "why", "--json", *options)
    run.result = json.loads(run.output)
    run.pause = run.result["capture"]["pause_ms"] / 1000
    run.holder, = [each for each in run.result["rows"] if each["bytes"] >= target.facts["bytes"] and
                   "DirectByteBuffer" in " ".join(each["path"])]
    return run


def dump_heap(jdk, target):
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        return Run(jdk.home / "bin" / "jcmd", target.pid, "GC.heap_dump", f"{folder}/dump")


def holders():
    jdk = find_jdks()[0]
    with Target(*jdk.command("Crowded", str(OBJECTS), "0", "0", flags=["-Xmx1g"])) as target:
        ours, peer = interleave(lambda: why(target), lambda: dump_heap(jdk, target))
        beyond = median(ours, lambda run: run.peak_bytes) - target.rollup("Anonymous")
        with Target(*jdk.command("Crowded", str(10 * OBJECTS), "0", "0",
                                 flags=["-Xmx5g", "-XX:+UseParallelGC"])) as large:
            whole, tenth = interleave(lambda: why(large, "--max-pause", "none"),
                                      lambda: why(target), count=3)
    assert ours[-1].holder["owner"] == "Crowded.BUFFERS"
    for run, objects in (ours[-1], OBJECTS), (whole[-1], 10 * OBJECTS):
        assert row(run.result, owner="Crowded.MAPS")["count"] > 0.999 * objects
    yield ("why, 10 million objects: of a heap dump's time", median(ours) / median(peer), "<=", 0.5,
           f"{median(ours):.2f} s, jcmd {median(peer):.2f} s")
    yield ("why: bytes an object beyond the snapshot", beyond / OBJECTS, "<=", 16,
           f"{beyond / 2**20:.0f} MiB")
    yield ("why: time for ten times the objects", median(whole) / median(tenth), "<=", 12,
           f"{median(whole):.2f} s, {median(tenth):.2f} s for 10 million")

    flags = ["-Xms8g", "-Xmx8g", "-XX:+AlwaysPreTouch"]
    with Target(*jdk.command("Crowded", "1000000", "6144", "1", flags=flags)) as target:
        plain = why(target)
        forked, whole = why(target, "--fork"), why(target, "--max-pause", "none")
    for run in forked, whole:
        assert run.holder["owner"] == "Crowded.BUFFERS" and not run.result["capture"]["approximate"]
    yield ("pause, a busy Java heap of 8 GiB: seconds", plain.pause, "<=", 1.05,
           f"{plain.seconds:.0f} s in all; --fork {forked.pause:.2f} s; none {whole.pause:.1f} s")
