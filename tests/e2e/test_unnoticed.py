"""The target cannot tell: its system calls end as they would have, whatever the command."""
import os
import re
import signal
import subprocess
import time

import pytest

from tests.blocking import check_natural_end, check_still_blocked, check_timeouts, start_blocking
from tests.harness import TIMEOUT, WHYMEM, build, functions, row, wait_until

LOOKS = [["why"], ["threads"], ["leaks", "--fork"], ["owners", "--max-pause", "1ms"]]
RECORDING = [["record", "start"], ["record", "stop"], ["record", "--for", "1ms"]]
INJECTING = [["trim"], *RECORDING]
# These have moved a part of their data, or wait with a timer that nothing can shorten.
CANNOT_BE_BORROWED = re.compile(
    r"^(write|send|splice|connect|msgsnd|mq_send|flock|fcntl|recvmmsg)|\+some|"
    r"^(re|accept).*\+timed")


@pytest.mark.parametrize("seccomp", ["none", "strict", "open"])
def test_every_kind_of_call_goes_on_waiting(root, start, seccomp):
    target = start_blocking(start, seccomp)
    for command in LOOKS * 2:
        assert not target.ask(*command)["capture"]["approximate"] or "1ms" in command
        check_still_blocked(target)
    for command in INJECTING:
        done = target.run(*command)
        assert done.returncode == 0 or seccomp == "strict" and "seccomp" in done.stderr
        check_still_blocked(target)
    check_natural_end(target)


@pytest.mark.parametrize("seccomp", [pytest.param("none", marks=pytest.mark.long), "open"])
@pytest.mark.repeats
def test_each_call_as_the_only_thread(root, start, seccomp):
    for name in start_blocking(start, "none").facts:
        target = start_blocking(start, seccomp, name)
        assert not target.ask("why")["capture"]["approximate"], name
        target.text("heap", "--fork")
        if not CANNOT_BE_BORROWED.search(name) and (name, seccomp) != ("futex+timed", "open"):
            assert target.ask("trim")["rows"], name
            assert target.ask("record", "start")["state"] == "recording", name
        check_natural_end(target)
        target.end()


@pytest.mark.parametrize("name", ["write+pipe", "recv+timed"])
def test_a_thread_that_would_notice_is_not_borrowed(start, name):
    target = start_blocking(start, "none", name)
    time.sleep(0.2)
    assert "would cut short" in target.ask("heap", "--fork")["warnings"][0]
    done = target.run("record", "start")
    assert done.returncode == 1 and "whymem run" in done.stderr
    check_natural_end(target)


@pytest.mark.parametrize("seccomp", ["none", "open"])
def test_no_timeout_fires_early_or_starts_over(root, start, seccomp):
    together = start_blocking(start, seccomp, timeout=5000)
    alone = [start_blocking(start, seccomp, name, timeout=5000) for name in (
        "epoll_wait+timed", "epoll_pwait2+timed", "sigtimedwait+timed", "poll+timed",
        "nanosleep+timed", "clock_nanosleep+left+timed", "nanosleep+same+timed")]
    time.sleep(2)
    for target in together, *alone:
        for command in ["why"], ["heap", "--fork"], ["trim"], ["record", "--for", "1ms"]:
            target.text(*command)
    for target in together, *alone:
        check_timeouts(target, 5000, 7000)


def test_a_call_that_is_repaired_survives_the_end_of_whymem(start):
    """Only the tracer repairs a call, so it must outlive any signal but SIGKILL."""
    target = start_blocking(start, "strict")
    for number in [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP] * 5:
        with subprocess.Popen([WHYMEM, str(target.pid), "why"],
                              stdout=subprocess.DEVNULL) as whymem:
            while whymem.poll() is None and not (tracer := target.tracer()):
                pass
            if whymem.returncode is None and number != signal.SIGKILL:
                subprocess.run(["kill", f"-{number}", str(tracer)], capture_output=True)
            whymem.send_signal(number)
        wait_until(lambda: not target.tracer(), "the target is let go")
    check_natural_end(target)


@pytest.mark.parametrize("names", [
    "epoll_wait sigtimedwait+timed recv+timed", "pause write+pipe", "pause recv+all+some",
    "pause recvmmsg+datagram+timed", "write+pipe pause", "recv+lowat+some pause"])
def test_an_ignored_signal_during_the_pause(start, names):
    """The kernel drops it, unless the first thread is traced."""
    target = start_blocking(start, "none", *names.split())
    last = target.facts[names.split()[-1]]
    for _ in range(10):
        with subprocess.Popen([WHYMEM, str(target.pid), "why"],
                              stdout=subprocess.DEVNULL) as whymem:
            while whymem.poll() is None:
                if "TracerPid:\t0" not in target.proc(f"task/{last}/status"):
                    os.kill(target.pid, signal.SIGWINCH)
                    break
    check_natural_end(target)


@pytest.mark.parametrize("flags", [["-O2"], ["-O0"], ["-O2", "-fno-omit-frame-pointer"]])
def test_a_thread_that_is_left_asleep_has_its_stack(start, flags):
    target = start(build("blocking.c", "-Wl,-z,now", *flags), "none", 0, "write+pipe",
                   "recv+all+some").settle()
    switches = target.switches()
    for thread in target.ask("threads")["rows"]:
        assert thread["complete"] and {"descend", "run_call"} <= set(functions(thread))
    assert target.switches() == switches


def test_musl_is_known_without_stopping_a_thread(start):
    target = start(build("asleep.c", "-static", "-s", compiler="musl-gcc")).settle()
    heap = target.ask("heap")
    # This program never calls malloc, so only its thread's record shows that it has musl.
    assert heap["allocator"] == "musl" and "allocated nothing yet" in heap["warnings"][0]


@pytest.mark.parametrize("leaks", [0, 1])
def test_a_block_in_an_unread_register_is_not_lost(start, tmp_path, leaks):
    target = start("unsuspecting.c", "register", leaks).settle()
    for subject in target, target.save(tmp_path / "saved"):
        found, why = subject.ask_all("leaks", "why")
        assert found["total"]["blocks"] == target.facts["leaked_blocks"]
        assert found["total"]["unexplained_blocks"] == 2 and "registers" in found["warnings"][0]
        assert row(why, owner="unread registers")["verdict"] == "unexplained"
        assert ("lost" in [each["verdict"] for each in why["rows"]]) == bool(leaks)
    lost = found["total"]["bytes"]
    assert [target.run("leaks", "--fail-over", limit).returncode
            for limit in (lost + 1, lost + 100000)] == [1, 0]


@pytest.mark.parametrize("gap", [0, 2000])
def test_a_large_write_that_is_moving_is_not_cut_short(start, gap):
    target = start("unsuspecting.c", "streaming", gap)
    for command in LOOKS * 5 + INJECTING:
        result = target.ask(*command)
        assert command != ["why"] or not result["capture"]["approximate"] or \
            "cut its system call short" in result["warnings"][0]
    assert target.count() == 0


@pytest.mark.parametrize("call", ["write", "writev", "send", "sendmsg", "sendfile", "recv",
                                  "recvmsg", "write signal", "recv signal"])
def test_a_transfer_that_begins_just_before_the_stop(start, tmp_path, call):
    """strace holds whymem up between attaching to the thread and stopping it."""
    target = start("late_transfer.c", *call.split())
    subprocess.run(["strace", "-f", "-o", tmp_path / "log", "-e", "trace=ptrace", "-e",
                    "inject=ptrace:delay_enter=100000:when=2", WHYMEM, str(target.pid), "threads"],
                   capture_output=True, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert target.read_line().startswith("right")


def test_a_large_read_of_random_bytes_is_not_cut_short(start):
    target = start("unsuspecting.c", "random")
    for command in LOOKS:
        target.text(*command)
    assert target.count() == 0


@pytest.mark.parametrize("microseconds", [2000, 60000])
def test_a_thread_that_wakes_during_the_copy(start, microseconds):
    target = start("unsuspecting.c", "waking", microseconds)
    for _ in range(8):
        leaks = target.ask("leaks", "--max-pause", "none")
        assert (leaks["warnings"], leaks["total"]["blocks"]) == ([], 0)
    assert target.count() == 0


@pytest.mark.parametrize("call", ["pause", "poll", "epoll", "sleep", "sigsuspend"])
def test_a_signal_during_injection_ends_the_wait(start, tmp_path, call):
    """strace holds whymem up where it has the thread in hand, and writes the library."""
    target = start("unsuspecting.c", "loop", call).settle()
    descriptors = len(os.listdir(f"/proc/{target.pid}/fd"))
    with subprocess.Popen(["strace", "-f", "-o", tmp_path / "log", "-e", "trace=pwrite64", "-e",
                           "inject=pwrite64:delay_enter=100000", WHYMEM, str(target.pid), "record",
                           "start"], stdout=subprocess.DEVNULL,
                          env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}) as whymem:
        wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/fd")) > descriptors, "it injects")
        target.process.send_signal(signal.SIGTERM)
        assert whymem.wait(TIMEOUT) == 0
    assert target.read_line() == "ended by 1"


def test_vector_registers_survive(start):
    target = start("nice", "-n19", build("unsuspecting.c"), "vectors")
    for command in LOOKS + INJECTING:
        target.text(*command)
    before = target.proc("schedstat")
    wait_until(lambda: target.proc("schedstat") != before, "it has run again")
    assert target.process.poll() is None
