"""What recording costs: the thread CPU time that it adds to one operation of a benchmark."""
import operator
import os
import re
import statistics
import tempfile

from tests.bench.measure import MANY_ROUNDS, Run, interleave, median
from tests.harness import BUILT, RECORDER, Target, build
from tests.java import find_jdks

PRELOADED = {"LD_PRELOAD": RECORDER}


def nanoseconds(text):
    return float(re.search(r"cpu_ns_per_op=([\d.]+)", text)[1])


def cost(*command, env=None):
    return nanoseconds(Run(*command, env=env).output.decode())


def heaptrack(*command):
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        return cost("heaptrack", "--raw", "-o", f"{folder}/data", *command)


def async_profiler(*command):
    """ASYNC_PROFILER names libasyncProfiler.so. A JVM loads it as an agent."""
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        library, start = os.environ["ASYNC_PROFILER"], f"start,nativemem,file={folder}/data.jfr"
        if os.path.basename(command[0]) == "java":
            return cost(command[0], f"-agentpath:{library}={start}", *command[1:])
        return cost(*command, env={"LD_PRELOAD": library, "ASPROF_COMMAND": start})


def stopped(*command):
    """The recorder is stopped while the program sets up, before the part that it times."""
    with Target(*command, env=PRELOADED, is_silent=True) as target:
        while target.ask("record", "stop")["state"] != "stopped":
            continue
        return nanoseconds(target.read_line())


def compare(name, goals, *command):
    """The goals are shares of heaptrack's added time and, on one thread, of async-profiler's."""
    bare, exact, sampled, idle, peer = interleave(
        lambda: cost(*command), lambda: cost(*command, env=PRELOADED),
        lambda: cost(*command, env={**PRELOADED, "WHYMEM_SAMPLE": "512k"}),
        lambda: stopped(*command), lambda: heaptrack(*command), count=MANY_ROUNDS)
    base = statistics.median(bare)
    exact, sampled, idle, peer = (statistics.median(map(operator.sub, runs, bare))
                                  for runs in (exact, sampled, idle, peer))
    yield (f"exact, {name}: of heaptrack's", exact / peer, "<=", goals[0],
           f"+{exact:.0f} ns, heaptrack +{peer:.0f} ns, bare {base:.0f} ns")
    if goals[1:] and "ASYNC_PROFILER" in os.environ:
        slow = statistics.median(async_profiler(*command) for _ in range(3)) - base
        yield (f"exact, {name}: async-profiler's over ours", slow / exact, ">=", goals[1],
               f"async-profiler +{slow:.0f} ns")
    yield f"sampled, {name}: of the bare run", sampled / base, "<=", 0.05, f"{sampled:+.0f} ns"
    low, _, high = statistics.quantiles(bare)
    spread = (high - low) / base
    yield (f"stopped, {name}: of the bare run", idle / base, "<=", round(max(spread, 0.02), 2),
           f"{idle:+.0f} ns; the goal is the spread of the middle half of the bare runs")


def recorder():
    for threads, of_c, of_java in ("1", [0.2, 12], [0.15, 25]), ("2", [0.25], [0.25]):
        yield from compare(f"churn.c on {threads}", of_c, build("churn.c"), threads, "3000000")
        yield from compare(f"Churn.java on {threads}", of_java,
                           *find_jdks()[0].command("Churn", threads, "2000000"))
    with Target(build("churn.c"), "1", "1000000", env=PRELOADED) as target:
        total = target.ask("record", "status")["total"]
        tables = target.ask("why")["ledger"]["recorder"]
    yield ("recorder: bytes a live block", tables / total["blocks"], "<=", 40,
           f"{tables / 2**20:.1f} MiB")

    def hold():
        with Target(*find_jdks()[0].command("Idle")) as target:
            return target.settle().ask("record", "start")["capture"]["pause_ms"]

    holds, = interleave(hold)
    yield ("injection into a JVM: ms that a thread is held", median(holds, float), "<=", 10,
           f"at most {max(holds):.1f} ms")
