"""What finding the owners of Python objects costs, against a walk from inside the process."""
import json
import statistics

from tests.bench.measure import Run, interleave, median
from tests.harness import WHYMEM, Target
from tests.python.versions import DEBIAN, SCRIPTS, find

OBJECTS = 5_000_000


def crowded(objects):
    return Target(find(DEBIAN), SCRIPTS / "crowded.py", str(objects))


def why(target, objects):
    run = Run(WHYMEM, target.pid, "why", "--json", "--max-pause", "none")
    assert sum(each["count"] for each in json.loads(run.output)["rows"]
               if each["owner"] == "__main__.ORDERS") > 0.999 * objects
    return run


def python():
    with crowded(OBJECTS) as target, crowded(OBJECTS // 10) as small:
        ours, tenth = interleave(lambda: why(target, OBJECTS), lambda: why(small, OBJECTS // 10))
        snapshot = Run(WHYMEM, target.pid, "heap", "--max-pause", "none").peak_bytes
        beyond = median(ours, lambda run: run.peak_bytes) - snapshot
        # The walk leaves the process larger, so it comes last.
        peer = statistics.median(json.loads(target.tell())["seconds"] for _ in range(3))
    yield ("why, 5 million Python objects: of a walk's time", median(ours) / peer, "<=", 0.2,
           f"{median(ours):.2f} s, gc.get_referents {peer:.2f} s")
    yield ("why, Python: bytes an object beyond the snapshot", beyond / OBJECTS, "<=", 16,
           f"{beyond / 2**20:.0f} MiB more than `heap`")
    yield ("why, Python: time for ten times the objects", median(ours) / median(tenth), "<=", 12,
           f"{median(ours):.2f} s, {median(tenth):.2f} s for half a million")
