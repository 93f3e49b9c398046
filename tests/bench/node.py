"""What finding the owners of JavaScript objects costs, against Node's own heap snapshot."""
import json
import tempfile
import time

from tests.bench.measure import Run, interleave, median
from tests.harness import BUILT, WHYMEM
from tests.node.versions import INSTALLED, find, start_script

OBJECTS = 5_000_000


def crowded(objects):
    return start_script(find(INSTALLED), "crowd.js", str(objects))


def why(target, objects):
    run = Run(WHYMEM, target.pid, "why", "--json", "--max-pause", "none")
    assert sum(each["count"] for each in json.loads(run.output)["rows"]
               if each["owner"] == "orders in crowd.js") > 0.999 * objects
    return run


def time_heap_snapshot(target):
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        started = time.perf_counter()
        target.process.stdin.write(f"{folder}/heap\n".encode())
        assert target.process.stdout.readline()
        return time.perf_counter() - started


def node():
    with crowded(OBJECTS) as target, crowded(OBJECTS // 10) as small:
        ours, tenth = interleave(lambda: why(target, OBJECTS), lambda: why(small, OBJECTS // 10))
        snapshot = Run(WHYMEM, target.pid, "heap", "--max-pause", "none").peak_bytes
        beyond = median(ours, lambda run: run.peak_bytes) - snapshot
        # It takes long and leaves the process larger, so it runs once, and last.
        peer = time_heap_snapshot(target)
    yield ("why, 5 million JS objects: of a heap snapshot", median(ours) / peer, "<=", 0.2,
           f"{median(ours):.2f} s, writeHeapSnapshot {peer:.2f} s")
    yield ("why, Node: bytes an object beyond the snapshot", beyond / OBJECTS, "<=", 16,
           f"{beyond / 2**20:.0f} MiB more than `heap`")
    yield ("why, Node: time for ten times the objects", median(ours) / median(tenth), "<=", 12,
           f"{median(ours):.2f} s, {median(tenth):.2f} s for half a million")
