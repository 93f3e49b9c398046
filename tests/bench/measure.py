"""Timed runs, and their medians."""
import os
import statistics
import subprocess
import tempfile
import time

from tests.harness import BUILT

ROUNDS = 5
MANY_ROUNDS = int(os.environ.get("MANY_ROUNDS", "25"))  # for a goal of a few percent


class Run:
    def __init__(self, *command, env=None):
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL,
                                   stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                                   env={**os.environ, **(env or {})})
        self.output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        self.seconds = time.perf_counter() - started
        self.peak_bytes = usage.ru_maxrss * 1024


def gcore(target):
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        return Run("gcore", "-o", f"{folder}/core", target.pid)


def interleave(*runners, count=ROUNDS):
    """Runs each in turn, round after round. The first round only warms the caches."""
    rounds = [[runner() for runner in runners] for _ in range(count + 1)]
    return zip(*rounds[1:])


def median(runs, measure=lambda run: run.seconds):
    return statistics.median(map(measure, runs))
