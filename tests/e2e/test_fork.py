"""--fork gives the same answers, and leaves nothing behind, whatever happens to whymem."""
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.harness import WHYMEM, build, is_killed_at, row, steps, wait_until

SYS_CLONE, SYS_WAIT4, SYS_REBOOT = 56, 61, 169


def children(target):
    return [pid for tid in target.tids() for pid in target.proc(f"task/{tid}/children").split()]


def test_the_same_answers_and_no_child_left(start):
    target = start("bigheap.c", 200000, 4).settle()
    plain, forked = (target.ask_all(first, "owners", "threads")
                     for first in ("leaks", "leaks --fork"))
    assert forked[0]["warnings"] == [] and not forked[0]["capture"]["approximate"]
    assert forked[0]["total"]["bytes"] == target.facts["leaked_bytes"]
    assert [each["rows"] for each in forked] == [each["rows"] for each in plain]
    assert children(target.settle()) == []


def test_a_copy_longer_than_max_pause_is_still_exact(start):
    why = start("restless.c", "ballast", 256).ask("why", "--fork", "--max-pause", "1ms")
    assert not why["capture"]["approximate"] and why["rows"][0]["owner"] == "restless!g_ballast"


def test_memory_that_a_fork_loses(start):
    leaks, owners = start("restless.c", "unforked").ask_all("leaks --fork", "owners")
    assert (leaks["warnings"], leaks["total"]["blocks"]) == ([], 0)
    assert row(owners, owner="restless!g_unforked")["blocks"] == 1


def test_a_thread_that_is_computing_goes_on_unchanged(start):
    target = start("restless.c", "computing", 1)
    for _ in range(10):
        assert target.ask("heap", "--fork")["warnings"] == []
    assert target.count() == 1 and children(target) == []


def test_data_below_a_coroutines_stack_is_left_alone(start):
    target = start("restless.c", "coroutine").settle()
    assert target.ask("heap", "--fork")["warnings"] == []
    assert target.count() == 0


def live_children(target):
    def state(pid):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]

    return [pid for pid in children(target) if state(pid) != "Z"]


@pytest.mark.parametrize("scenario", [pytest.param("computing", marks=pytest.mark.long), "ballast"])
@pytest.mark.repeats
def test_the_target_survives_the_tracers_death_at_every_step(start, scenario):
    target = start("nice", build("restless.c"), scenario, 1)
    before = target.count()
    for step in steps(5 if scenario == "computing" else 2):
        was_killed = is_killed_at("ptrace", step, target.pid, "maps", "--fork")
        assert target.count() == before and not target.tracer()
        wait_until(lambda: not live_children(target), "the fork has ended")
        if not was_killed:
            break
    assert step > 30


@pytest.mark.repeats
def test_a_killed_whymem_leaves_no_fork_and_loses_no_signal(start):
    target = start("restless.c", "signals", 64)
    generator = random.Random(2)
    for sent in range(1, 31):
        with subprocess.Popen([WHYMEM, str(target.pid), "heap", "--fork"],
                              stdout=subprocess.DEVNULL) as whymem:
            while whymem.poll() is None and not target.tracer():
                pass
            os.kill(target.pid, signal.SIGRTMIN)
            time.sleep(generator.random() ** 3 * 0.02)
            whymem.kill()
        wait_until(lambda: target.count() == sent, "the signal has arrived")
        wait_until(lambda: not target.tracer() and not children(target), "the fork is reaped")


@pytest.mark.parametrize("call, warning", [
    (SYS_CLONE, True), (SYS_WAIT4, True), (SYS_REBOOT, False)])
def test_a_seccomp_filter_is_checked(start, root, call, warning):
    target = start("restless.c", "filtered", call)
    assert ("seccomp filter forbids" in str(target.ask("heap", "--fork")["warnings"])) == warning
    assert target.count() == 0


def test_a_filter_that_cannot_be_checked_needs_force(start, nobody):
    target = start(nobody.copy(build("restless.c")), "filtered", SYS_REBOOT, **nobody.user)
    assert "--force" in target.ask("heap", "--fork", **nobody.whymem)["warnings"][0]
    assert target.ask("heap", "--fork", "--force", **nobody.whymem)["warnings"] == []
    assert children(target) == []


def test_a_stopped_process_is_not_forked(start):
    target = start("restless.c", "ballast")
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: target.states() == {"T"}, "it has stopped")
    assert "stopped already" in target.ask("heap", "--fork")["warnings"][0]
    wait_until(lambda: target.states() == {"T"}, "it has stopped again")
