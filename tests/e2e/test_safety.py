"""The target survives, looking changes nothing, and the pause and the memory are bounded."""
import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time

import pytest

from tests.harness import MIB, QUICK, TIMEOUT, WHYMEM, build, functions, row, wait_until


@contextlib.contextmanager
def whymem_running(*arguments):
    process = subprocess.Popen([WHYMEM, *map(str, arguments)], stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def catch_tracer(target, whymem):
    """The pid of the tracer as soon as it holds the target, or 0 if whymem ends first."""
    while whymem.poll() is None:
        if tracer := target.tracer():
            return tracer
    return 0


def test_looking_changes_nothing(start):
    target = start("random_heap.c", "plain", 1).settle()

    def state():
        faults = target.proc("stat").rpartition(") ")[2].split()[7:11]
        return target.rollup("Anonymous"), target.proc("maps"), faults

    before, resident = state(), target.rollup()
    target.ask_all("why", "owners", "threads", "modules", "who g_slots", "dump main 4k")
    assert state() == before and target.rollup() <= resident
    assert target.tracer() == 0 and target.count() == 0


def test_pages_shared_with_a_child_stay_shared(start):
    target = start("restless.c", "forked", 64).settle()
    assert target.ask("why")["rows"][0]["bytes"] >= 64 * MIB
    assert target.rollup("Private_Dirty") < MIB / 4


@pytest.mark.parametrize("victim", ["whymem", "tracer"])
@pytest.mark.repeats
def test_no_signal_is_lost_when_killed_in_the_pause(start, victim):
    target = start("restless.c", "signals", 32)
    generator, sent, kills = random.Random(1), 0, 0
    while kills < 15:
        with whymem_running(target.pid, "why") as whymem:
            tracer = 0
            while whymem.poll() is None and not tracer:
                os.kill(target.pid, signal.SIGRTMIN)
                sent += 1
                tracer = target.tracer()
            time.sleep(generator.random() * 0.003)
            if tracer and target.tracer() == tracer:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(tracer if victim == "tracer" else whymem.pid, signal.SIGKILL)
                    kills += 1
        wait_until(lambda: target.tracer() == 0, "the target is let go")
        wait_until(lambda: target.count() == sent, "every signal has arrived")
    assert target.settle().count() == sent


@pytest.mark.repeats
def test_the_pause_ends_even_if_whymem_is_stopped(start):
    target = start("restless.c", "ballast", 768)

    def is_stopped_during_the_copy():
        with whymem_running(target.pid, "why", "--json", "--max-pause", "500ms") as whymem:
            catch_tracer(target, whymem)
            whymem.send_signal(signal.SIGSTOP)
            assert target.count() == 0
            whymem.send_signal(signal.SIGCONT)
            capture = json.loads(whymem.communicate(timeout=TIMEOUT)[0])["capture"]
        return capture["approximate"] and capture["pause_ms"] >= 500

    # On a busy machine, the signal can come after the copy is done.
    assert any(is_stopped_during_the_copy() for _ in range(20))


def test_a_stopped_process_stays_stopped(start):
    target = start("bigheap.c", 50000, 4).settle()
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: target.states() == {"T"}, "it has stopped")
    leaks = target.ask("leaks")
    assert leaks["total"]["blocks"] == target.facts["leaked_blocks"]
    wait_until(lambda: target.states() == {"T"}, "it has stopped again")
    time.sleep(0.05)
    assert target.states() == {"T"}
    target.process.send_signal(signal.SIGCONT)
    target.settle()


@pytest.mark.parametrize("limit", ["0", "1ms"])
def test_past_max_pause_nothing_is_called_lost(start, limit):
    target = start("lost_blocks.c")
    stated = target.grow()
    why = target.ask("why", "--max-pause", limit)
    assert why["capture"]["approximate"] and "--max-pause none" in why["warnings"][0]
    assert (why["capture"]["pause_ms"] == 0) == (limit == "0")
    assert why["rows"][0]["verdict"] == "unexplained"
    assert why["rows"][0]["bytes"] == pytest.approx(stated, rel=0.03)
    assert "lost" not in [each["verdict"] for each in why["rows"]]
    assert target.run("leaks", "--max-pause", limit, "--fail-over", "1T").returncode == 1
    assert target.ask("why", "--max-pause", "none")["rows"][0]["verdict"] == "lost"


def test_max_pause_0_never_stops_it(start):
    target = start("stacks.c", "named", "subject").settle()
    switches = target.switches()
    assert "worker_main" in functions(row(target.ask("threads", "--max-pause", 0), name="subject"))
    assert target.switches() == switches


def test_a_thread_in_uninterruptible_sleep(start):
    target = start("restless.c", "stuck")
    wait_until(lambda: "D" in target.states(), "the thread sleeps")
    threads, leaks = target.ask_all("threads", "leaks --max-pause none")
    assert "vfork" in functions(row(threads, name="stuck"))[0]
    assert not leaks["capture"]["approximate"] and leaks["total"]["blocks"] == 0
    assert target.count() == 1
    assert all("TracerPid:\t0" in target.proc(f"task/{tid}/status") for tid in target.tids())


@pytest.mark.repeats
def test_threads_that_come_and_go(start):
    target = start("restless.c", "spawning")
    for _ in range(15):
        threads, leaks = target.ask_all("threads", "leaks")
        assert 5 <= threads["total"]["threads"] <= 13
        assert leaks["total"]["blocks"] == 0
    count = target.count()
    wait_until(lambda: target.count() > count, "it has gone on")


@pytest.mark.repeats
def test_threads_that_are_inside_malloc(start):
    target = start("restless.c", "allocating")
    wait_until(lambda: target.count() > 200000, "the heap is full")
    for _ in range(10 if QUICK else 25):
        leaks, owners = target.ask_all("leaks", "owners")
        assert (leaks["total"]["blocks"], leaks["warnings"]) == (0, [])
        assert row(owners, owner="restless!g_slots")["blocks"] == pytest.approx(8000, abs=4)


def test_a_process_that_exits_during_the_capture(start):
    for delay in 0, 0.001, 0.003, 0.01, 0.03:
        target = start("restless.c", "signals", 128)
        with whymem_running(target.pid, "why", "--json") as whymem:
            catch_tracer(target, whymem)
            time.sleep(delay)
            target.process.kill()
            result = json.loads(whymem.communicate(timeout=TIMEOUT)[0])
        assert target.process.wait(TIMEOUT) == -signal.SIGKILL
        if whymem.returncode == 0:
            assert result["rows"][0]["owner"] == "restless!g_ballast"
        else:
            assert whymem.returncode == 3 and "has exited" in result["error"]["message"]


def test_a_process_that_keeps_calling_exec(start):
    target = start("restless.c", "exec")
    for _ in range(20):
        done = target.run("why")
        assert done.returncode == 0 or "another program" in done.stderr, done.stderr
    assert target.process.poll() is None and target.tracer() == 0


def test_two_at_once(start):
    target = start("restless.c", "ballast", 128)
    with whymem_running(target.pid, "why", "--json") as first:
        catch_tracer(target, first)
        results = [target.ask("why"), json.loads(first.communicate(timeout=TIMEOUT)[0])]
    assert [each["capture"]["approximate"] for each in results] == [False, False]


def test_what_does_not_fit_in_memory_goes_to_disk(start):
    target = start("bigheap.c", 1000000, 4).settle()
    copied = target.rollup("Anonymous")
    whymem = start(WHYMEM, target.pid, "--json", "--max-memory", "4M", "--max-pause", "none",
                   is_silent=True)
    assert json.loads(whymem.tell("leaks"))["total"]["bytes"] == target.facts["leaked_bytes"]
    # It waits for its next command, with the snapshot in files that have no name.
    spills = re.findall(r"(\w+)-(\w+) rw-s .* /var/tmp/whymem\.\w+ \(deleted\)",
                        whymem.proc("maps"))
    assert sum(int(end, 16) - int(start, 16) for start, end in spills) >= copied - 4 * MIB
    assert whymem.rollup("Anonymous") < copied / 2


def test_with_no_room_at_all_proc_still_answers(start):
    target = start("bigheap.c", 400000, 4).settle()
    cramped = ["--max-memory", "4M", "--spill-dir", "/dev/shm"]
    why, resident = target.steadily(target.ask, "why", *cramped)
    assert "is itself in memory" in why["warnings"][0] and "--spill-dir" in why["warnings"][0]
    assert why["total"]["bytes"] == resident
    assert target.ask("heap", *cramped)["total"]["bytes"] is None
    assert all(each["complete"] for each in target.ask("threads", *cramped)["rows"])
    why, resident = target.steadily(target.ask, "why", "--max-memory", "0", *cramped[2:])
    assert why["total"]["bytes"] == resident


def test_it_does_not_cause_the_oom_kill(cgroup, start):
    enter = f'echo $$ > {cgroup}/cgroup.procs && exec "$@"'
    target = start("sh", "-c", enter, "sh", build("bigheap.c"), 2200000, 4).settle()
    assert target.rollup() > 250 * MIB
    done = subprocess.run(["sh", "-c", enter, "sh", WHYMEM, str(target.pid), "leaks", "--json",
                           "--max-pause", "none"], capture_output=True, timeout=TIMEOUT)
    assert json.loads(done.stdout)["total"]["bytes"] == target.facts["leaked_bytes"]
    assert target.process.poll() is None
