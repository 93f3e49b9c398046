"""Messages name the true cause."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness import TIMEOUT, WHYMEM, Process, build, run, wait_until

UNDER_STRACE = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}


def interfere(injection, arguments, log, act):
    """Runs whymem until strace stops it, calls ACT, and gives whymem's status and messages."""
    with subprocess.Popen(["strace", "-o", log, *injection, WHYMEM, *map(str, arguments)],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          env=UNDER_STRACE) as strace:
        wait_until(lambda: log.exists() and "stopped by" in log.read_text(), "whymem is stopped")
        act()
        os.kill(int(Process(strace.pid).proc(f"task/{strace.pid}/children")), signal.SIGCONT)
        errors = strace.communicate(timeout=TIMEOUT)[1]
    return strace.returncode, errors


@pytest.mark.parametrize("step", [2, 4])
def test_a_main_thread_that_exits_is_no_exec(start, tmp_path, step):
    target = start("main_exits.c")

    def end_main_thread():
        target.tell()
        wait_until(lambda: "Z" in target.states(), "the main thread has exited")

    # Each time that whymem opens this file, it has chosen to read through the main thread.
    injection = "-P", f"/proc/{target.pid}/mem", "-e", f"inject=openat:signal=STOP:when={step}"
    status, errors = interfere(injection, [target.pid, "why"], tmp_path / "log", end_main_thread)
    assert status == 0 or "The process is still running" in errors
    assert target.ask("why")["process"]["threads"] == 1


def test_a_program_that_is_still_being_loaded(start, tmp_path):
    """The loader blocks when it opens a library that is a FIFO."""
    os.mkfifo(tmp_path / "library.so")
    target = start(build("main_exits.c"), env={"LD_PRELOAD": f"{tmp_path}/library.so"},
                   is_silent=True).settle()
    for command in "heap", "why":
        errors = target.run(command).stderr
        assert "only just been started" in errors and "not an allocator" not in errors
    assert "only just been started" in target.run("record", "start").stderr


def test_a_directory_that_may_not_be_written(start, nobody):
    target = start(nobody.copy(build("main_exits.c")), **nobody.user)
    errors = run(target.pid, "save", Path(nobody.folder) / "saved", **nobody.whymem).stderr
    assert "Permission denied" in errors and "needs" not in errors


def test_the_recorder_ends_with_its_process(start, tmp_path):
    # The last lock that whymem takes is for stopping the recorder, after it has read the sites.
    arguments, log = ("record", "--for", "10ms"), tmp_path / "log"
    run("-o", log, "-e", "trace=fcntl", WHYMEM, start("main_exits.c").pid, *arguments,
        program="strace", env=UNDER_STRACE)
    calls = [line for line in log.read_text().splitlines() if line.startswith("fcntl")]
    last = max(i for i, call in enumerate(calls, 1) if "SETLK, {l_type=F_RDLCK" in call)
    target = start("main_exits.c")
    status, errors = interfere(["-e", "trace=fcntl", "-e", f"inject=fcntl:signal=STOP:when={last}"],
                               [target.pid, *arguments], tmp_path / "second", target.end)
    assert status == 0 and "recorder keeps running" not in errors
