"""Runs of whymem for a fault to fall into, and what must hold after one."""
import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

from tests.harness import TIMEOUT, WHYMEM, Subject, Target, build, row, wait_until

COUNT = int(os.environ.get("SOAK", "1000"))
INJECTING = "start", "stop", "record", "trim"
EARLIER = b"an earlier file\n"
JOBS = {
    "capture": ["owners"],
    "fork": ["owners", "--fork"],
    "track": ["owners", "--track"],
    "start": ["record", "start"],
    "stop": ["record", "stop"],
    "record": ["record", "--for", "5ms"],
    "trim": ["trim"],
    "save": ["save", "{}/written"],
    "report": ["report", "-o", "{}/written"],
}


def share(parts):
    return -(-COUNT // parts)


def enduring(job=None, blocks=20000, prefix=()):
    """A fresh target, ready for the job."""
    target = Target(*prefix, build("enduring.c"), str(blocks))
    if job == "stop":
        target.text("record", "start")
    return target


def children(pid):
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            found += map(int, (task / "children").read_text().split())
    return found


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    return False


class Attempt:
    """whymem at one job. A file that it is to write exists already."""

    def __init__(self, target, job, folder, *options, prefix=()):
        self.target, self.job, self.folder = target, job, folder
        (folder / "written").write_bytes(EARLIER)
        self.tracer = self.result = None
        self.process = subprocess.Popen(
            [*prefix, WHYMEM, str(target.pid), "--json", *map(str, options),
             *(word.format(folder) for word in JOBS[job])],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def is_under_way(self):
        return self.process.poll() is None

    def await_tracer(self):
        while self.is_under_way() and not self.tracer:
            self.tracer = next(iter(children(self.process.pid)), None)

    def finish(self):
        """Waits for whymem and its tracer. Gives the message of its failure, if it had one."""
        output, self.errors = self.process.communicate(timeout=TIMEOUT)
        if self.process.returncode == -9:
            return None
        assert self.process.returncode in (0, 1, 3), self.errors
        self.result = json.loads(output)
        assert ("error" in self.result) == (self.process.returncode != 0)
        return self.result.get("error", {}).get("message")

    def check_answer(self, result):
        """One that is not marked as approximate has the program's own count."""
        if not result["capture"]["approximate"] and result["total"]["blocks"] is not None:
            assert row(result, owner="enduring!g_kept")["blocks"] == self.target.facts["blocks"]

    def check_output(self, is_same_program=True):
        """The file is the earlier one or whole, and nothing beside it opens as half a snapshot."""
        check = self.check_answer if is_same_program else lambda result: None
        has_succeeded = self.process.returncode == 0
        if has_succeeded and self.job in ("capture", "fork", "track"):
            check(self.result)
        written = self.folder / "written"
        if written.read_bytes() == EARLIER:
            assert not has_succeeded or self.job not in ("save", "report")
        else:
            assert has_succeeded or self.process.returncode == -9
            if self.job == "save":
                check(Subject(written).ask("owners"))
            else:
                assert written.read_bytes().rstrip().endswith(b"</html>")
        for leftover in self.folder.glob("written.*"):
            assert self.process.returncode == -9
            done = Subject(leftover).run("owners", "--json")
            if done.returncode != 3:
                assert "cut" not in done.stderr
                check(json.loads(done.stdout))
            leftover.unlink()


class Moments:
    """Random moments in a job. Half are in the short time for which there is a tracer."""

    def __init__(self, generator, job, folder):
        self.generator = generator
        self.duration = min(self.measure(job, folder) for _ in range(3))

    @staticmethod
    def measure(job, folder):
        with enduring(job) as target, Attempt(target, job, folder) as attempt:
            started = time.monotonic()
            assert attempt.finish() is None
            return time.monotonic() - started

    def wait(self, attempt, for_tracer=False):
        """Returns false if whymem has ended before the moment."""
        if for_tracer or self.generator.random() < 0.5:
            attempt.await_tracer()
            time.sleep(self.generator.random() ** 2 * min(self.duration / 2, 0.01))
        else:
            time.sleep(self.generator.random() * self.duration)
        return attempt.is_under_way()


def repeat(count, trial):
    """Until the fault has come in time COUNT times."""
    landed = 0
    for _ in range(100 + 20 * count):
        landed += bool(trial())
        if landed == count:
            return
    raise AssertionError(f"only {landed} of {count} faults came while whymem ran")


def is_let_go(target):
    """No thread is traced, stopped, or left with signals blocked."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return all(re.search(r"State:\s+[RSD].*TracerPid:\s+0\n.*SigBlk:\s+0+\n",
                             target.proc(f"task/{tid}/status"), re.S) for tid in target.tids())
    return False


def check_unharmed(target, signals=0, may_have_zombie=False):
    wait_until(lambda: target.count() == signals, "every signal has arrived")
    wait_until(lambda: is_let_go(target), "the target is let go")
    wait_until(lambda: not any(is_running(pid) or not may_have_zombie
                               for pid in children(target.pid)), "no fork is left")
    wait_until(lambda: not target.is_tracked(), "no userfaultfd is left")
    assert target.count() == signals
