"""SOAK kills of whymem, and as many things that happen to the target, at random moments."""
import contextlib
import os
import random
import re
import signal
import subprocess
import time

import pytest

from tests.harness import TIMEOUT, WHYMEM, wait_until
from tests.soak.faults import (INJECTING, JOBS, Attempt, Moments, check_unharmed, children,
                               enduring, is_running, repeat, share)


def kill_tracer(attempt):
    """Returns false if it has gone. The descriptor keeps a reused pid from being hit."""
    with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
        for pid in children(attempt.process.pid):
            stack.callback(os.close, handle := os.pidfd_open(pid))
            if pid in children(attempt.process.pid):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                return True
    return False


@pytest.mark.parametrize("job", JOBS)
def test_whymem_is_killed(job, tmp_path):
    generator = random.Random(job)
    moments = Moments(generator, job, tmp_path)

    def trial():
        victim = generator.choice(["whymem", "whymem", "tracer", "both"])
        with enduring(job) as target:
            with Attempt(target, job, tmp_path) as attempt:
                moments.wait(attempt, for_tracer=victim != "whymem")
                for _ in range(3):
                    os.kill(target.pid, signal.SIGRTMIN)
                has_hit_tracer = victim != "whymem" and kill_tracer(attempt)
                if victim != "tracer":
                    attempt.process.kill()
                attempt.finish()
            check_unharmed(target, signals=3, may_have_zombie=has_hit_tracer)
            attempt.check_output()
            if "record" in JOBS[job]:
                assert target.ask("record", "start")["state"] == "recording"
                check_unharmed(target, signals=3)
        return has_hit_tracer or attempt.process.returncode == -signal.SIGKILL

    repeat(share(len(JOBS)), trial)


def killed(target, attempt):
    forks = children(target.pid)
    target.process.kill()
    failure = attempt.finish()
    assert not failure or re.search("has exited|no process", failure)
    assert target.process.wait(TIMEOUT) == -signal.SIGKILL
    wait_until(lambda: not any(map(is_running, forks)), "no fork is left")


def stopped(target, attempt):
    target.process.send_signal(signal.SIGSTOP)
    failure = attempt.finish()
    assert not failure or attempt.job in INJECTING and "kill -CONT" in failure
    wait_until(lambda: target.states() == {"T"}, "it has stopped")
    time.sleep(0.005)
    assert target.states() == {"T"}
    target.process.send_signal(signal.SIGCONT)
    check_unharmed(target, may_have_zombie=True)


def stopped_and_continued(target, attempt):
    while attempt.is_under_way():
        for number in signal.SIGSTOP, signal.SIGCONT:
            target.process.send_signal(number)
            time.sleep(0.001)
    failure = attempt.finish()
    assert not failure or attempt.job in INJECTING and "kill -CONT" in failure
    check_unharmed(target, may_have_zombie=True)


def replaced(target, attempt, order=b"m"):
    target.process.stdin.write(order)
    failure = attempt.finish()
    assert not failure or "another program" in failure
    assert target.read_line() == target.first_line
    check_unharmed(target, may_have_zombie=True)


def replaced_by_a_thread(target, attempt):
    replaced(target, attempt, b"t")


def signalled(target, attempt):
    sent = 0
    while attempt.is_under_way():
        os.kill(target.pid, signal.SIGRTMIN)
        sent += 1
        time.sleep(0.0002)
    assert attempt.finish() is None
    check_unharmed(target, signals=sent)


EVENTS = [killed, stopped, stopped_and_continued, replaced, replaced_by_a_thread, signalled]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("event", EVENTS)
def test_the_target_is(event, job, tmp_path):
    moments = Moments(random.Random(event.__name__ + job), job, tmp_path)

    def trial():
        with enduring(job) as target, Attempt(target, job, tmp_path) as attempt:
            is_in_time = moments.wait(attempt)
            event(target, attempt)
            attempt.check_output(is_same_program=event not in (replaced, replaced_by_a_thread))
        return is_in_time

    repeat(share(len(JOBS) * len(EVENTS)), trial)


def test_exec_while_whymem_looks_for_a_thread(start, tmp_path):
    """A shell that opens a FIFO is at no safe point, and its successor has no recorder to call."""
    os.mkfifo(tmp_path / "fifo")
    target = start("sh", "-c", "echo; read a; echo; read b <fifo; exec cat", cwd=tmp_path)
    target.text("record", "start")
    target.tell()
    wait_until(lambda: target.proc("syscall").startswith("257 "), "it opens the FIFO")
    with subprocess.Popen([WHYMEM, str(target.pid), "record", "stop"], stderr=subprocess.PIPE,
                          text=True) as whymem:
        wait_until(lambda: children(whymem.pid), "it looks for a thread")
        (tmp_path / "fifo").write_text("\n")
        errors = whymem.communicate(timeout=TIMEOUT)[1]
    assert target.tell("unharmed") == "unharmed"
    assert "another program" in errors


def count_recorders(target):
    """The copies of the library that have taken charge, and so show the magic word."""
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        return sum(os.pread(memory.fileno(), 8, page) == b"whymem R"
                   for low, high in re.findall(r"(\w+)-(\w+) rw-p .*libwhymem", target.proc("maps"))
                   for page in range(int(low, 16), int(high, 16), 4096))


def test_two_at_once(tmp_path):
    generator = random.Random(4)
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        folder.mkdir()

    def trial():
        jobs = generator.choices([*JOBS, "start", "fork"], k=2)
        with enduring("stop" if "stop" in jobs else None) as target, \
                Attempt(target, jobs[0], folders[0]) as first:
            time.sleep(generator.random() ** 3 * 0.02)
            with Attempt(target, jobs[1], folders[1]) as second:
                have_met = first.is_under_way()
                os.kill(target.pid, signal.SIGRTMIN)
                for attempt in first, second:
                    failure = attempt.finish()
                    assert not failure or attempt.job == "record" and "stop" in jobs and \
                        "has stopped" in failure
                    attempt.check_output()
            check_unharmed(target, signals=1)
            assert count_recorders(target) <= 1
        return have_met

    repeat(share(2), trial)
