"""What recording costs a real server: Jetty's throughput under wrk."""
import statistics
import subprocess
import tempfile
from pathlib import Path

from tests.bench.measure import MANY_ROUNDS, interleave
from tests.servers.jetty import jetty
from tests.servers.loads import wrk_rate

WARMING_SECONDS = 30
SECONDS = 5


def throughput(jvm, seconds):
    return wrk_rate(subprocess.check_output(
        ["wrk", "-t1", "-c16", f"-d{seconds}", "--timeout=60", f"http://127.0.0.1:{jvm.port}"],
        text=True))


def servers():
    """One JVM is both sides, since two never compile alike. Each request makes a Deflater."""
    with tempfile.TemporaryDirectory() as folder, jetty(Path(folder)) as jvm:
        def recorded():
            jvm.text("record", "start")
            rate = throughput(jvm, SECONDS)
            jvm.text("record", "stop")
            return rate

        throughput(jvm, WARMING_SECONDS)
        bare, exact = interleave(lambda: throughput(jvm, SECONDS), recorded, count=MANY_ROUNDS)
    ratio = statistics.median(after / before for before, after in zip(bare, exact))
    yield ("Jetty, recorded exactly: of its bare throughput", ratio, ">=", 0.98,
           f"{statistics.median(exact):.0f} requests a second, bare {statistics.median(bare):.0f} "
           f"({min(bare):.0f} to {max(bare):.0f})")
