"""What recording costs: the thread CPU time that it adds to one operation of a benchmark."""
import operator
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


def stopped(*command):
    """The recorder is stopped while the program sets up, before the part that it times."""
    with Target(*command, env=PRELOADED, is_silent=True) as target:
        while target.ask("record", "stop")["state"] != "stopped":
            continue
        return nanoseconds(target.read_line())


def compare(name, *command):
    bare, exact, sampled, idle, peer = interleave(
        lambda: cost(*command), lambda: cost(*command, env=PRELOADED),
        lambda: cost(*command, env={**PRELOADED, "WHYMEM_SAMPLE": "512k"}),
        lambda: stopped(*command), lambda: heaptrack(*command), count=MANY_ROUNDS)
    base = statistics.median(bare)
    exact, sampled, idle, peer = (statistics.median(map(operator.sub, runs, bare))
                                  for runs in (exact, sampled, idle, peer))
    yield (f"exact, {name}: of heaptrack's", exact / peer, "<=", 0.25,
           f"+{exact:.0f} ns, heaptrack +{peer:.0f} ns, bare {base:.0f} ns")
    yield f"sampled, {name}: of the bare run", sampled / base, "<=", 0.05, f"{sampled:+.0f} ns"
    low, _, high = statistics.quantiles(bare)
    spread = (high - low) / base
    yield (f"stopped, {name}: of the bare run", idle / base, "<=", round(max(spread, 0.02), 2),
           f"{idle:+.0f} ns; the goal is the spread of the middle half of the bare runs")


def recorder():
    for threads in "1", "2":
        yield from compare(f"churn.c on {threads}", build("churn.c"), threads, "3000000")
        yield from compare(f"Churn.java on {threads}",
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
