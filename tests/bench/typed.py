"""What types cost: on many blocks, and with much DWARF."""
import json
import subprocess
import tempfile
from pathlib import Path

from tests.bench.measure import Run, interleave, median
from tests.harness import BUILT, MIB, WHYMEM, Target, build
from tests.servers import ceph


def why(subject, *options):
    run = Run(WHYMEM, subject.name, "why", "--json", "--max-pause", "none", *options)
    run.paths = " ".join(step for each in json.loads(run.output)["rows"]
                         for step in each["path"] or [])
    return run


def many_blocks(name, program, arguments, field):
    """The same process, with its debug file and without."""
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        bare = Path(folder) / program.name
        subprocess.run(["strip", "--strip-debug", program, "-o", bare], check=True)
        with Target(bare, *arguments) as target:
            with_types, without = interleave(lambda: why(target, "--debug-dir", program.parent),
                                             lambda: why(target))
    assert field in with_types[0].paths and field not in without[0].paths
    return (f"why, 10 million blocks of {name}: with types", median(with_types) / median(without),
            "<=", 1.5, f"{median(with_types):.3f} s, without {median(without):.3f} s")


def typed():
    yield many_blocks("C", build("bigheap.c", "-g"), ["10000000", "4"], "worker.root")
    yield many_blocks("C++", build("big_store.cpp", "-g"), ["10000000"], "g_store.sessions")
    with tempfile.TemporaryDirectory(dir=BUILT) as folder, ceph.monitor(Path(folder)) as monitor:
        flags = "--debug-dir", ceph.debug_folder()
        with_types, without = interleave(lambda: why(monitor, *flags), lambda: why(monitor))
    assert "Log.m_recent" in with_types[0].paths
    peak = median(with_types, lambda run: run.peak_bytes) / MIB
    yield ("why, ceph-mon: seconds that its DWARF adds", median(with_types) - median(without), "<=",
           2, f"{median(with_types):.3f} s, without {median(without):.3f} s, {peak:.0f} MiB")
