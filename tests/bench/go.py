"""What finding the owners of Go objects costs, against gcore."""
import json

from tests.bench.measure import Run, gcore, interleave, median
from tests.go.programs import build_go
from tests.harness import WHYMEM, Target

OBJECTS = 5_000_000


def crowded(objects):
    return Target(build_go("crowded"), str(objects))


def why(target, objects):
    run = Run(WHYMEM, target.pid, "why", "--json", "--max-pause", "none")
    assert sum(each["count"] for each in json.loads(run.output)["rows"]
               if each["owner"] == "main.items") > 0.999 * objects
    return run


def go():
    with crowded(OBJECTS) as target, crowded(OBJECTS // 10) as small:
        ours, tenth, peer = interleave(lambda: why(target, OBJECTS),
                                       lambda: why(small, OBJECTS // 10), lambda: gcore(target))
        snapshot = Run(WHYMEM, target.pid, "heap", "--max-pause", "none").peak_bytes
        beyond = median(ours, lambda run: run.peak_bytes) - snapshot
    yield ("why, 5 million Go objects: times gcore's run", median(ours) / median(peer), "<=", 2,
           f"{median(ours):.2f} s, gcore {median(peer):.2f} s")
    yield ("why, Go: bytes an object beyond the snapshot", beyond / OBJECTS, "<=", 16,
           f"{beyond / 2**20:.0f} MiB more than `heap`")
    yield ("why, Go: time for ten times the objects", median(ours) / median(tenth), "<=", 12,
           f"{median(ours):.2f} s, {median(tenth):.2f} s for half a million")
