"""The target cannot tell. arm64 restarts system calls, and restores a thread, in its own way."""
import time

import pytest

from tests.arm64.live.machine import check_alive, under_strace
from tests.blocking import NEVER, check_natural_end, check_still_blocked, check_timeouts
from tests.e2e.test_unnoticed import CANNOT_BE_BORROWED

long = pytest.mark.long
WAYS = ["running", "sleep", pytest.param("read", marks=long), "epoll"]


@pytest.fixture
def blocking(guest, start):
    program = guest.build("blocking.c", "-Wl,-z,now")
    return lambda seccomp, *names, timeout=NEVER: start(program, seccomp, timeout, *names).settle()


@pytest.mark.parametrize("seccomp", ["open", pytest.param("none", marks=long),
                                     pytest.param("strict", marks=long)])
def test_every_kind_of_call_goes_on_waiting(blocking, seccomp):
    target = blocking(seccomp)
    for command in ["threads"], ["heap", "--fork"]:
        assert not target.ask(*command)["capture"]["approximate"]
        check_still_blocked(target)
    done = target.run("record", "start")
    assert done.returncode == 0 or seccomp == "strict" and "seccomp" in done.stderr
    check_natural_end(target)


@long
@pytest.mark.parametrize("guest", ["newest"], indirect=True)
@pytest.mark.parametrize("seccomp", ["none", "open"])
def test_each_call_as_the_only_thread(blocking, seccomp):
    for name in blocking("none").facts:
        target = blocking(seccomp, name)
        target.text("heap", "--fork")
        if not CANNOT_BE_BORROWED.search(name) and (name, seccomp) != ("futex+timed", "open"):
            assert target.ask("record", "start")["state"] == "recording", name
        check_natural_end(target)
        target.end()


@long
@pytest.mark.parametrize("guest", ["newest"], indirect=True)
@pytest.mark.parametrize("seccomp", ["none", "open"])
def test_no_timeout_fires_early_or_starts_over(blocking, seccomp):
    """They wait for 40 s, and would take 10 s more if they started over."""
    targets = [blocking(seccomp, name, timeout=40000) for name in (
        "epoll_pwait+timed", "sigtimedwait+timed", "ppoll+timed", "nanosleep+timed",
        "clock_nanosleep+left+timed", "nanosleep+same+timed", "futex_until+timed")]
    time.sleep(10)
    for target in targets:
        for command in ["threads"], ["record", "start"]:
            target.text(*command)
    for target in targets:
        check_timeouts(target, 40000, 49000)


@pytest.mark.parametrize("way", WAYS)
def test_every_register_survives(start, way):
    target = start("arm64/registers.c", way)
    assert target.ask("heap", "--fork")["capture"]["method"] == "fork"
    assert target.ask("record", "start")["state"] == "recording"
    check_alive(target)


def signal_when(target, fault, condition, *arguments):
    target.guest.text(f"{under_strace(fault, target, *arguments)} & "
                      f"until {condition}; do kill -0 $! || break; done; "
                      f"kill -TERM {target.pid}; wait $!")
    assert target.read_line() == "ended by 1"


CALLS = ["epoll", *(pytest.param(call, marks=long) for call in ("pause", "sleep", "sigsuspend"))]


@pytest.mark.parametrize("call", CALLS)
def test_a_signal_during_the_pause_ends_the_wait(start, call):
    """strace holds whymem up in its copy."""
    target = start("unsuspecting.c", "loop", call).settle()
    signal_when(target, "process_vm_readv:delay_enter=200000",
                f"grep -q '^State:.t' /proc/{target.pid}/status && sleep 0.1", "threads")


@pytest.mark.parametrize("call", CALLS)
def test_a_signal_during_injection_ends_the_wait(start, call):
    """strace holds whymem up where it has the thread in hand, and writes the library."""
    target = start("unsuspecting.c", "loop", call).settle()
    signal_when(target, "pwrite64:delay_enter=200000",
                f"ls -l /proc/{target.pid}/fd | grep -q memfd", "record", "start")


@pytest.mark.parametrize("call, flags", [
    ("writev", []), ("write", ["-DTHROUGH_LIBC"]), ("epoll", []),
    *(pytest.param(call, flags, marks=long) for flags in ([], ["-DTHROUGH_LIBC"]) for call in (
        "send", "sendmsg", "sendfile", "recv", "recvmsg", "write signal", "recv signal"))])
def test_a_call_that_begins_just_before_the_stop(guest, start, call, flags):
    """whymem has not seen the call in /proc, and its result has replaced its first argument."""
    target = start(guest.build("late_transfer.c", *flags), *call.split())
    # The peer's signal then comes before the released thread has run.
    guest.text(f"renice -n {19 if 'signal' in call else 0} -p {target.pid}")
    guest.run(under_strace("ptrace:delay_enter=500000:when=2", target, "threads"))
    assert target.read_line().startswith("right")


@pytest.mark.parametrize("way", ["running", "sleep"])
def test_the_tracer_is_killed_in_the_stub(guest, start, way):
    """test_soak.py kills it at every step."""
    target = start("arm64/registers.c", way)
    guest.run(under_strace("pwrite64:signal=KILL:when=3", target, "record", "start"))
    assert "killed by SIGKILL" in guest.read("/tmp/strace")
    assert "memfd" in guest.text(f"ls -l /proc/{target.pid}/fd")
    check_alive(target if way == "running" else target.settle())
