"""--track, with userfaultfd. tests/kernels has the soft-dirty bits."""
import json
import signal
import subprocess

import pytest

from tests.harness import MIB, QUICK, WHYMEM, build, is_killed_at, row, steps, wait_until

TRACK = "--track", "--max-pause", "none"
SYS_CLOSE, SYS_USERFAULTFD = 3, 323


def check_copy(target, seed, path, *options):
    """A second run of the program repeats the steps, and compares each byte."""
    capture = target.ask("save", path, *TRACK, *options)["capture"]
    assert (capture["method"], capture["approximate"]) == ("track", False)
    compared = json.loads(subprocess.check_output(
        [build("churning.c", "-no-pie"), str(seed), path]))
    assert compared["differences"] == 0 and compared["steps"] and compared["bytes"] > MIB
    assert target.process.poll() is None and not target.is_tracked()
    path.unlink()


@pytest.mark.parametrize("seed", range(2 if QUICK else 40))
def test_the_copy_is_exact_whatever_the_process_does(start, tmp_path, seed):
    target = start(build("churning.c", "-no-pie"), seed)
    for _ in range(2):
        check_copy(target, seed, tmp_path / "saved")


@pytest.mark.parametrize("memory", ["0", "24m"])
def test_a_copy_that_spills_is_exact(start, tmp_path, memory):
    check_copy(start(build("churning.c", "-no-pie"), 7), 7, tmp_path / "saved",
               "--max-memory", memory)


def test_the_same_answers_and_the_same_mappings(ranks):
    def ask(*options):
        return [each["rows"] for each in ranks.ask_all("owners", "leaks", "heap", flags=options)]

    before = ask(), ranks.proc("maps")
    assert (ask(*TRACK), ranks.settle().proc("maps")) == before


@pytest.mark.parametrize("options, method", [
    ([], "stopped"), (["--fork"], "fork"), (["--track"], "track"),
    (["--max-pause", "0"], "running")])
def test_the_method_is_reported_and_saved(start, tmp_path, options, method):
    target = start("writer.c", 4, 1000)
    assert target.ask("heap", *options)["capture"]["method"] == method
    assert target.save(tmp_path / "saved", *options).ask("heap")["capture"]["method"] == method


def test_an_overrun_suggests_it(start):
    target = start("writer.c", 256, 1000)
    assert f"`whymem {target.pid} --track why`" in target.ask(
        "why", "--max-pause", "2ms")["warnings"][0]


def test_a_process_that_outruns_the_copy_is_let_go_in_time(start):
    why = start("writer.c", 256, 0).ask("why", "--track", "--max-pause", "1ms")
    assert "--max-pause" in why["warnings"][0]
    assert "--track" not in why["warnings"][0].split(".")[-1]
    assert why["capture"]["approximate"] or why["capture"]["method"] == "stopped"


@pytest.mark.parametrize("program, obstacle", [
    (["writer.c", 4, 1000, "userfaultfd"], "it uses userfaultfd itself"),
    (["restless.c", "filtered", SYS_USERFAULTFD], "seccomp filter forbids userfaultfd"),
    (["restless.c", "filtered", SYS_CLOSE], "seccomp filter forbids userfaultfd")])
def test_an_obstacle_is_named_and_the_copy_is_still_exact(start, root, program, obstacle):
    target = start(*program)
    heap = target.ask("heap", *TRACK)
    # With the filter, a kernel that has soft-dirty bits still follows the writes.
    if heap["capture"]["method"] == "stopped" or program[0] == "writer.c":
        assert obstacle in heap["warnings"][0]
    assert not heap["capture"]["approximate"] and target.tell()


def test_a_stopped_process_stays_stopped(start):
    target = start("writer.c", 4, 1000)
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: target.states() == {"T"}, "it has stopped")
    assert not target.ask("heap", *TRACK)["capture"]["approximate"]
    wait_until(lambda: target.states() == {"T"}, "it has stopped again")


def test_two_at_once(start):
    """With direct I/O each pass waits, so the first is still at work when the second comes."""
    target = start("writer.c", 16, 100000, "direct")
    with subprocess.Popen([WHYMEM, str(target.pid), "owners", "--json", *TRACK],
                          stdout=subprocess.PIPE) as first:
        wait_until(target.is_tracked, "the first follows the writes")
        first.send_signal(signal.SIGSTOP)
        try:
            assert "another whymem" in target.ask("heap", *TRACK)["warnings"][0]
        finally:
            first.send_signal(signal.SIGCONT)
        owners = json.loads(first.stdout.read())
    assert owners["capture"]["method"] == "track"
    assert row(owners, owner="writer!g_table")["bytes"] >= 16 * MIB


def test_a_killed_whymem_leaves_nothing_behind(start):
    target = start("writer.c", 16, 100000, "direct")
    with subprocess.Popen([WHYMEM, str(target.pid), "owners", *TRACK]) as whymem:
        wait_until(lambda: " uw " in target.proc("smaps"), "it follows the writes")
        whymem.kill()
    wait_until(lambda: not target.is_tracked() and not target.tracer(), "nothing is left")
    assert target.tell()


@pytest.mark.repeats
def test_the_tracers_death_at_any_step_leaves_nothing_behind(start):
    target = start("restless.c", "ballast", 1)
    before = target.count()
    for step in steps(5):
        was_killed = is_killed_at("ptrace", step, target.pid, "maps", "--track")
        assert target.count() == before and not target.tracer()
        wait_until(lambda: not target.is_tracked(), "no userfaultfd is left")
        if not was_killed:
            break
    assert step > 20
