"""`--tree why` on many small workers, against a run on each, and against a tenth of them."""
import json

from tests.bench.measure import Run, interleave, median
from tests.harness import WHYMEM, Target, build


def tree(master):
    run = Run(WHYMEM, master.pid, "--tree", "why", "--json")
    assert len(json.loads(run.output)["processes"]) == len(master.facts["workers"]) + 1
    return run


def separately(master):
    return sum(Run(WHYMEM, pid, "why", "--json").seconds for pid in master.facts["workers"])


def family():
    program = build("workers.c")
    with Target(program, "100") as master:
        ours, each = interleave(lambda: tree(master), lambda: separately(master))
        with Target(program, "1000") as large:
            few, many = interleave(lambda: tree(master), lambda: tree(large))
    apart = median(each, float)
    yield ("--tree why, 100 workers: of 100 separate runs", median(ours) / apart, "<=", 0.5,
           f"{median(ours):.3f} s, separately {apart:.3f} s")
    yield ("--tree why: time for ten times the workers", median(many) / median(few), "<=", 12,
           f"{median(many):.3f} s for 1,000, {median(few):.3f} s for 100")
