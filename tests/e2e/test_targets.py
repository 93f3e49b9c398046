"""Naming the target, and targets that cannot be attached to: an answer, or a cause and a cure."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import TIMEOUT, build, functions, row, run, wait_until


def refusal(*arguments, **options):
    done = run(*arguments, "why", "--json", **options)
    error = json.loads(done.stdout)
    assert (done.returncode, error["schema"], error["command"]) == (3, 1, "why")
    assert error["error"]["message"] in done.stderr
    return error["error"]["message"]


@pytest.mark.parametrize("pid", ["0", "99999999", "99999999999999999999999"])
def test_no_such_pid(pid):
    assert f"no process with pid {pid}" in refusal(pid)


def test_by_name(start, tmp_path):
    name = f"a-name-longer-than-comm-{os.getpid()}"
    assert "no process is named" in refusal(name)
    program = Path(shutil.copy(build("restless.c"), tmp_path / name))
    first = start(program, "ballast")
    assert json.loads(run(name, "why", "--json").stdout)["process"]["pid"] == first.pid
    second = start(program, "ballast")
    message = refusal(name)
    assert str(first.pid) in message and str(second.pid) in message


def test_a_threads_id(ranks):
    why = json.loads(run(ranks.tids()[-1], "why", "--json").stdout)
    assert why["process"]["pid"] == ranks.pid and "is a thread of process" in why["warnings"][0]


def test_a_zombie(start):
    target = start("restless.c", "ballast")
    os.kill(target.pid, 9)
    wait_until(lambda: target.states() == {"Z"}, "it is a zombie")
    message = refusal(target.pid)
    assert "zombie" in message and str(os.getpid()) in message


def test_only_the_first_thread_is_a_zombie(start):
    target = start("restless.c", "headless", 8)
    wait_until(lambda: target.states() == {"Z", "S"}, "the first thread has exited")
    why, threads = target.ask_all("why", "threads")
    assert why["rows"][0]["owner"] == "restless!g_ballast"
    assert [(each["name"], each["complete"]) for each in threads["rows"]] == [("survivor", True)]


def test_a_kernel_thread():
    if not Path("/proc/2/comm").exists() or Path("/proc/2/comm").read_text() != "kthreadd\n":
        pytest.skip("this pid namespace shows no kernel thread")
    assert "kernel thread" in refusal(2)


def test_a_32_bit_process(start):
    assert "32-bit" in refusal(start(build("i386.S", "-m32", "-nostdlib", "-static")).pid)


def test_another_users_process(start, nobody):
    message = refusal(start("restless.c", "ballast").pid, **nobody.whymem)
    assert "another user, root" in message and "sudo" in message


def test_a_process_that_is_not_dumpable(start, nobody):
    target = start(nobody.copy(build("restless.c")), "undumpable", **nobody.user)
    assert "not dumpable" in refusal(target.pid, **nobody.whymem)


def test_root_without_the_capability(start, nobody):
    target = start(nobody.copy(build("restless.c")), "ballast", **nobody.user)
    message = refusal("--bounding-set=-sys_ptrace", nobody.whymem["program"], target.pid,
                      program="setpriv")
    assert "--cap-add SYS_PTRACE" in message


def test_a_process_that_strace_is_tracing(start):
    target = start("bigheap.c", 50000, 4).settle()
    with subprocess.Popen(["strace", "-qqf", "-o", os.devnull, "-p", str(target.pid)]) as strace:
        try:
            wait_until(target.tracer, "strace has attached")
            why = target.settle().ask("why")
            assert target.tracer() == strace.pid
        finally:
            strace.terminate()
    assert f"strace (pid {strace.pid})" in why["warnings"][0] and "detach" in why["warnings"][0]
    assert why["capture"]["approximate"] and why["rows"][0]["owner"] == "bigheap!workers"


def test_a_process_that_gdb_holds(start):
    target = start("bigheap.c", 50000, 4).settle()
    with subprocess.Popen(["gdb", "-nx", "-q", "-p", str(target.pid)], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as gdb:
        try:
            wait_until(lambda: target.states() == {"t"}, "gdb has stopped it")
            leaks, threads = target.ask_all("leaks", "threads")
            assert target.states() == {"t"}
        finally:
            gdb.communicate(b"quit\n", timeout=TIMEOUT)
    assert "gdb" in leaks["warnings"][0]
    assert leaks["capture"] == {"pause_ms": 0, "approximate": False, "method": "stopped"}
    # Each thread has lost one very large block, which a register could just as well hold.
    assert (leaks["total"]["blocks"] + 4, leaks["total"]["unexplained_blocks"]) == (
        target.facts["leaked_blocks"], 4)
    assert "main" in functions(row(threads, tid=target.pid))
    assert sum("thread_main" in functions(each) for each in threads["rows"]) == 3
    target.settle()


def test_a_process_in_its_own_pid_namespace(start, root):
    wrapper = start("unshare", "--pid", "--fork", "--kill-child", build("bigheap.c"), 50000, 4)
    pid = wrapper.proc(f"task/{wrapper.pid}/children").strip()
    for limit, key in ("1s", "blocks"), ("0", "unexplained_blocks"):
        leaks = json.loads(run(pid, "leaks", "--json", "--max-pause", limit).stdout)
        assert leaks["total"][key] == wrapper.facts["leaked_blocks"]
