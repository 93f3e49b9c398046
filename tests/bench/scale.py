"""Processes that are large in one way each, against the same at a tenth of the size."""
import contextlib
import json
import os
import pty
import subprocess
import tempfile
import time

from tests.harness import WHYMEM, Target, build, functions, row
from tests.bench.measure import median

ROUNDS = int(os.environ.get("SCALE_ROUNDS", "3"))
PAUSE_MS = 200
# A scenario of vast.c, its size, the bytes that whymem may take, and the goal for the time's ratio.
CASES = {
    "100 million blocks": ("tree", 100_000_000, None, 15),
    "a list of 50 million": ("list", 50_000_000, None, 15),
    "20 million in random order": ("shuffled", 20_000_000, None, 12),
    "5,000 threads": ("threads", 5000, None, 15),
    "60,000 mappings": ("mappings", 60_000, None, 15),
    "60,000 mapped files": ("files", 60_000, None, 15),
    "60,000 mapped blocks": ("chunks", 60_000, None, 15),
    "10 GiB, most of it spilled": ("bulk", 10 << 10, 3 << 30, 25),
}


class Watched:
    """A run of whymem with a terminal for its progress, and the longest that this stood still."""

    def __init__(self, target, *arguments):
        screen, terminal = pty.openpty()
        with tempfile.TemporaryFile() as output:
            moments = [time.perf_counter()]
            process = subprocess.Popen([WHYMEM, str(target.pid), "--json", *map(str, arguments)],
                                       stdin=subprocess.DEVNULL, stdout=output, stderr=terminal,
                                       env={**os.environ, "TERM": "xterm"})
            os.close(terminal)
            with contextlib.suppress(OSError):
                while os.read(screen, 4096):
                    moments.append(time.perf_counter())
            _, status, usage = os.wait4(process.pid, 0)
            moments.append(time.perf_counter())
            os.close(screen)
            assert status == 0, arguments
            output.seek(0)
            self.results = list(map(json.loads, output))
        self.seconds = moments[-1] - moments[0]
        self.cpu_seconds = usage.ru_utime + usage.ru_stime
        self.silence = max(later - earlier for earlier, later in zip(moments, moments[1:]))
        self.peak_bytes = usage.ru_maxrss * 1024
        self.pause_ms = self.results[0]["capture"]["pause_ms"]


def examine(target, scenario, size, limits):
    run = Watched(target, "--max-pause", "none", *limits,
                  "-e", "why", "-e", "owners", "-e", "leaks", "-e", "threads", "-e", "maps")
    why, owners, leaks, threads, maps = run.results
    assert not why["capture"]["approximate"]
    assert row(owners, owner="vast!g_kept")["blocks"] == target.facts["kept"]
    assert leaks["total"]["blocks"] == target.facts["lost"]
    assert [each["tid"] for each in threads["rows"]] == target.tids()
    assert maps["total"]["bytes"] == target.rollup()
    if scenario == "threads":
        assert sum("hold_block" in functions(each) for each in threads["rows"]) == size
    if scenario in ("mappings", "files"):
        assert maps["total"]["regions"] > size
    if scenario == "mappings":
        assert row(owners, owner="vast!g_mappings")["blocks"] == size
    run.results = None
    return run


def measure(scenario, size, budget):
    """The runs, and the pause under a limit: as the program felt it, or whymem says if longer."""
    limits = ["--max-memory", budget] if budget else []
    with tempfile.TemporaryDirectory() as folder, \
            Target(build("vast.c"), scenario, str(size), cwd=folder) as target:
        bounded = Watched(target, "heap", "--max-pause", f"{PAUSE_MS}ms", *limits)
        pause_ms = max(target.count() / 1000, bounded.pause_ms)
        return [examine(target, scenario, size, limits) for _ in range(ROUNDS)], pause_ms


def scale(cases=CASES):
    for name in cases:
        scenario, size, budget, goal = CASES[name]
        tenth, _ = measure(scenario, size // 10, budget and budget // 10)
        whole, pause_ms = measure(scenario, size, budget)
        peak, small_peak = (median(runs, lambda run: run.peak_bytes) for runs in (whole, tenth))
        cpu, small_cpu = (median(runs, lambda run: run.cpu_seconds) for runs in (whole, tenth))
        yield (f"{name}: CPU, of a tenth's", cpu / small_cpu, "<=", goal,
               f"{cpu:.2f} s, {small_cpu:.2f} s; {median(whole):.2f} s by the clock")
        yield (f"{name}: memory, of a tenth's", peak / small_peak, "<=", 11,
               f"{peak / 2**20:.0f} MiB, {small_peak / 2**20:.0f} MiB")
        yield (f"{name}: pause, of the limit", pause_ms / PAUSE_MS, "<=", 1.5,
               f"{pause_ms:.0f} ms, {median(whole, lambda run: run.pause_ms):.0f} ms with none")
        yield (f"{name}: seconds unseen", median(whole, lambda run: run.silence), "<=", 2,
               "the longest without progress")
