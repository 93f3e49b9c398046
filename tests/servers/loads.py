"""Clients that keep a server busy for the length of a `with`, and fail if any request does."""
import contextlib
import http.client
import re
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.harness import TIMEOUT

LONGEST = 3600


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def get(port, path="/", times=1):
    """The number with which the last answer begins."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as connection:
        for _ in range(times):
            connection.request("GET", path)
            body = connection.getresponse().read()
    return int(body.split()[0])


@contextlib.contextmanager
def running(command, ending, check):
    """Runs a client until the signal ENDING, and gives its output to CHECK."""
    with tempfile.TemporaryFile("w+") as output:
        client = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output,
                                  stderr=output)
        try:
            yield
            has_lasted = client.poll() is None
            client.send_signal(ending)
            client.wait(TIMEOUT)
        finally:
            client.kill()
            client.wait()
        output.seek(0)
        report = output.read()
        assert has_lasted, report
        check(report)


def wrk_rate(report):
    """Requests a second, none of which has failed."""
    assert "Socket errors" not in report and "Non-2xx" not in report, report
    rate = float(re.search(r"Requests/sec: +([\d.]+)", report)[1])
    assert rate > 0, report
    return rate


def wrk(port):
    return running(["wrk", "-t1", "-c4", f"-d{LONGEST}", f"--timeout={TIMEOUT}", "-s",
                    Path(__file__).with_name("paced.lua"), f"http://127.0.0.1:{port}"],
                   signal.SIGINT, wrk_rate)


def pgbench(programs, *connection):
    def check(report):
        assert re.search(r"actually processed: [1-9]", report), report
        assert not re.search(r"abort|error|failed transactions: [1-9]", report), report

    # Its own alarm is what ends -T, with a report.
    return running([programs / "pgbench", "-n", "-c2", "--rate=200", f"-T{LONGEST}", *connection],
                   signal.SIGALRM, check)


def redis_benchmark(programs, port):
    """It exits at the first error. It has no pace, so it yields the processor instead."""
    def check(report):
        assert "SET" in report and "rror" not in report, report

    return running(["nice", programs / "redis-benchmark", "-h", "127.0.0.1", "-p", port, "-c", 1,
                    "-n", 2000, "-r", 10000, "-d", 500, "-t", "set,get", "-l", "-q"],
                   signal.SIGTERM, check)
