"""Getting the recorder in and out, and that the target never suffers for it."""
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.harness import (MIB, RECORDER, ROOT, TIMEOUT, WHYMEM, Subject, build, functions,
                           is_killed_at, run, site_bytes, steps, wait_until)
from tests.recording import allocating, check_spinning, start_spinning


def state(target):
    return target.ask("record", "status")["state"]


def test_the_library_is_small_and_needs_nothing():
    dynamic = subprocess.check_output(["readelf", "-d", "-V", RECORDER], text=True)
    assert os.path.getsize(RECORDER) < 200_000
    assert "NEEDED" not in dynamic and "GLIBC" not in dynamic


def slots(target):
    """What is read-only in the program and in libc, which has their symbols and bound slots."""
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        for line in target.proc("maps").splitlines():
            if re.search(r" r--p .*(libc\.so|allocating)", line):
                low, high = (int(each, 16) for each in line.split()[0].split("-"))
                yield os.pread(memory.fileno(), high - low, low)


def test_start_pause_and_stop(start, tmp_path):
    target = start(allocating(tmp_path, "-Wl,-z,now")).settle()
    before, descriptors = b"".join(slots(target)), os.listdir(f"/proc/{target.pid}/fd")
    assert state(target) == "absent"
    assert "record --for" in target.run("sites").stderr
    assert target.run("record", "pause").returncode == 1
    target.text("record", "start")
    assert os.listdir(f"/proc/{target.pid}/fd") == descriptors
    hooked = b"".join(slots(target))
    assert len(hooked) == len(before) and hooked != before
    stated = int(target.tell("by_malloc"))
    assert "other settings" in target.run("record", "start", "--sample", "1M").stderr

    assert target.ask("record", "pause")["state"] == "paused"
    target.tell("by_calloc")
    assert target.ask("sites")["total"]["bytes"] == stated
    target.text("record", "start")
    target.tell("churned")
    status = target.ask("record", "status")["total"]
    assert status["blocks"] == 500050 and status["bytes"] > 8 * MIB

    stopped, kept = target.ask_all("record stop", "sites")
    assert stopped["state"] == "stopped" and kept["total"]["blocks"] == 500050
    assert b"".join(slots(target)) == before
    assert target.ask("why")["ledger"]["recorder"] < 64 << 10
    assert "has stopped" in target.run("sites").stderr

    target.text("record", "start", "--sample", "1k")
    target.tell("churned")
    assert target.ask("sites")["total"]["bytes"] == pytest.approx(12_000_000, rel=0.1)


def finish(whymem):
    whymem.send_signal(signal.SIGINT)
    sites = json.loads(whymem.communicate(timeout=TIMEOUT)[0])
    assert whymem.returncode == 0, sites
    return sites["total"]["bytes"]


def is_waiting(pid):
    """Whether this whymem has its lock as a user, and no longer the one for making a change."""
    with contextlib.suppress(FileNotFoundError):
        details = "".join(each.read_text() for each in Path(f"/proc/{pid}/fdinfo").iterdir())
        locks = re.findall(r"OFDLCK .* (\d+) \d+$", details, re.M)
        starts = [int(each) % 2 ** 40 for each in locks]
        return starts and all(starts)


@contextlib.contextmanager
def recording_for(target, duration="1h"):
    with subprocess.Popen([WHYMEM, str(target.pid), "record", "--for", duration, "--json"],
                          stdout=subprocess.PIPE) as whymem:
        try:
            wait_until(lambda: is_waiting(whymem.pid), "it waits")
            yield whymem
        finally:
            whymem.kill()


def test_ctrl_c_ends_the_wait_and_still_reports(start):
    target = start("lost_blocks.c")
    with recording_for(target) as whymem:
        assert target.grow(1) == finish(whymem)
    assert state(target) == "stopped"


def test_the_recorder_keeps_the_deadline_itself(start):
    target = start("lost_blocks.c")
    with recording_for(target, "2s") as whymem:
        whymem.kill()
    target.grow(1)
    wait_until(lambda: state(target) == "stopped", "the time is over")
    time.sleep(0.3)
    target.grow(1)
    assert target.ask("why")["ledger"]["recorder"] < 64 << 10


def test_a_recording_that_ran_goes_on(start):
    target = start("lost_blocks.c")
    target.text("record", "start")
    stated = target.grow(1)
    sites, why = target.ask_all("record --for 10ms --by function", "why")
    assert sites["total"]["bytes"] == stated and "parse_header" in functions(why["rows"][0])
    assert state(target) == "recording"


@pytest.mark.parametrize("leaves_first", [0, 1])
def test_overlapping_waits_do_not_end_each_other(start, leaves_first):
    target = start("lost_blocks.c")
    with recording_for(target) as first, recording_for(target) as second:
        stated = target.grow(1)
        assert finish([first, second][leaves_first]) == stated and state(target) == "recording"
        stated += target.grow(1)
        assert finish([second, first][leaves_first]) == stated
    assert state(target) == "stopped"


def test_a_short_wait_does_not_shorten_a_long_one(start):
    target = start("lost_blocks.c")
    with recording_for(target) as whymem:
        target.text("record", "--for", "10ms")
        target.text("record", "start", "--for", "10ms")
        time.sleep(2.5)  # past their deadlines
        assert target.grow(1) == finish(whymem)
    assert state(target) == "stopped"


@pytest.mark.parametrize("before, during, after", [
    ([], ["start"], "recording"), ([], ["start", "--for", "1h"], "recording"),
    (["start"], ["stop"], "stopped"), (["start"], ["pause"], "paused"),
    (["start", "--for", "1h"], ["status"], "recording")])
def test_an_order_during_a_wait_holds_once_that_is_over(start, before, during, after):
    target = start("lost_blocks.c")
    target.text("record", *before or ["status"])
    with recording_for(target) as whymem:
        result = target.ask("record", *during)
        assert result["state"] == "recording" and bool(result["warnings"]) == (after != "recording")
        assert target.grow(1) == finish(whymem)
    assert state(target) == after


def test_a_wait_that_was_killed_is_no_user(start):
    target = start("lost_blocks.c")
    with recording_for(target) as first:
        with recording_for(target):
            pass
        finish(first)
    assert state(target) == "stopped"


def test_stop_ends_a_recording_that_only_waits_keep_going(start):
    target = start("lost_blocks.c")
    with recording_for(target) as whymem:
        assert target.ask("record", "stop")["state"] == "stopped"
        whymem.send_signal(signal.SIGINT)
        assert b"has stopped" in whymem.communicate(timeout=TIMEOUT)[0]
    assert state(target) == "stopped"


def test_past_the_cap_it_drops_and_says_so(start, tmp_path):
    target = start(allocating(tmp_path))
    target.text("record", "start", "--cap", "2M")
    target.tell("churned")
    status, sites = target.ask_all("record status", "sites")
    assert status["total"]["bytes"] <= 2 * MIB and status["total"]["dropped_blocks"] > 300000
    assert sites["total"]["blocks"] + status["total"]["dropped_blocks"] == 500000
    assert sites["capture"]["approximate"] and "--cap" in sites["warnings"][0]


def check_refused(target, cause, *options, **keywords):
    before = target.proc("maps")
    done = target.run("record", "start", *options, **keywords)
    assert done.returncode == 1 and cause in done.stderr, done.stderr
    assert target.proc("maps") == before and not target.tracer()


@pytest.mark.parametrize("flags, compiler, cause", [
    (["-static"], "gcc", "statically"), (["-static"], "musl-gcc", "statically")])
def test_a_target_that_cannot_load_it(start, flags, compiler, cause):
    program = build("mmap_leak.c", *flags, compiler=compiler)
    target = start(program)
    check_refused(target, cause)
    assert target.grow(1)
    done = run("run", "--", program)
    assert done.returncode == 0 and done.stdout == "ready\n"
    assert "statically" in done.stderr


def test_a_seccomp_filter(root, start, nobody):
    target = start("restless.c", "filtered", "319")  # memfd_create
    check_refused(target, "seccomp filter forbids")
    assert target.count() == 0
    assert start("restless.c", "filtered", "999").ask("record", "start")["state"] == "recording"

    target = start(nobody.copy(build("restless.c")), "filtered", "999", **nobody.user)
    check_refused(target, "--force", **nobody.whymem)
    assert target.ask("record", "start", "--force", **nobody.whymem)["state"] == "recording"


def test_a_recorder_of_another_version(start, tmp_path):
    start_of_header = bytes(~byte & 255 for byte in b"whymem R") + bytes(8)
    library = Path(RECORDER).read_bytes()
    (tmp_path / "other.so").write_bytes(
        library.replace(start_of_header + b"\1", start_of_header + b"\7"))
    target = start("lost_blocks.c", env={"LD_PRELOAD": str(tmp_path / "other.so")})
    check_refused(target, "version 7")
    assert "version 7" in target.run("sites").stderr
    assert "version 7" in target.ask("why")["warnings"][0]


def test_a_stopped_target(start):
    target = start("lost_blocks.c").settle()
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: target.states() == {"T"}, "it has stopped")
    check_refused(target, "kill -CONT")
    assert target.states() == {"T"}


def test_a_read_only_root_as_another_user(root, start, nobody):
    target = start("unshare", "--mount", "sh", "-c",
                   "mount -o remount,bind,ro / && mount -t tmpfs -o ro none /dev/shm && exec "
                   f"setpriv --reuid 65534 --regid 65534 --clear-groups "
                   f"{nobody.copy(build('lost_blocks.c'))}")
    target.text("record", "start")
    target.grow(1)
    assert site_bytes(target.ask("sites"), "parse_header") == 16 * MIB


def test_run_keeps_the_pid_and_is_silent_in_every_child(start, tmp_path):
    script = tmp_path / "start.sh"
    script.write_text("#!/bin/bash\nset -e\nfor i in 1 2 3; do x=$(ls / | sort | wc -l); done\n"
                      f"/usr/bin/python3 -c 'import os; os.system(\"true\")'\n"
                      f"exec {build('lost_blocks.c')}\n")
    script.chmod(0o755)
    alone = shutil.copy(WHYMEM, tmp_path)
    with open(tmp_path / "errors", "w") as errors:
        target = start(alone, "run", "--sample", "64k", "--", script, stderr=errors)
    stated = target.grow(1)
    sites, status = target.ask_all("sites", "record status")
    assert status["preloaded"] and sites["sample_bytes"] == 64 << 10
    assert sites["total"]["bytes"] == pytest.approx(stated + 8 * MIB, rel=0.25)
    assert (tmp_path / "errors").read_text() == ""
    os.unlink(re.search(r"LD_PRELOAD=([^\0]*)", target.proc("environ"))[1])


def test_run_says_what_will_drop_it(root, nobody):
    program = nobody.copy("/usr/bin/true")
    program.chmod(0o4755)
    assert "setuid" in run("run", "--", program, **nobody.whymem).stderr
    assert "sudo drops LD_PRELOAD" in run("run", "--", "/nowhere/sudo", "true").stderr
    assert run("run", "--", "/nowhere").returncode == 3
    assert run("run").returncode == run("run", "--json", "--", "true").returncode == 2


def test_two_copies_record_once(start, tmp_path):
    target = start("lost_blocks.c", env={
        "LD_PRELOAD": f"{RECORDER}:{shutil.copy(RECORDER, tmp_path / 'second.so')}"})
    target.grow(1)
    assert site_bytes(target.ask("sites"), "parse_header") == 16 * MIB


@pytest.mark.parametrize("words", [["record"], ["record", "go"], ["record", "stop", "--for", "1s"],
                                   ["record", "start", "--cap", "1k"], ["sites", "--by", "size"],
                                   ["blocks", "--by", "stack"]])
def test_wrong_usage(ranks, words):
    assert ranks.run(*words).returncode == 2


@pytest.mark.parametrize("call", ["ptrace", "pwrite64"])
@pytest.mark.repeats
def test_killed_at_each_step_of_the_injection(start, call):
    for step in steps(17 if call == "ptrace" else 1):
        target = start("nice", build("restless.c"), "computing", 1)
        before = target.count()
        was_killed = is_killed_at(call, step, target.pid, "record", "start")
        assert target.count() == before and not target.tracer()
        assert target.ask("record", "start")["state"] == "recording"
        assert target.count() == before
        target.end()
        if not was_killed:
            break
    assert step > (20 if call == "ptrace" else 3)


def test_a_target_that_spins_in_malloc_and_dlopen(start):
    target = start_spinning(start)
    for _ in range(3):
        target.text("record", "start")
        check_spinning(target)
        assert target.ask("record", "stop")["state"] == "stopped"
        check_spinning(target)


@pytest.mark.parametrize("version", [1, 2])
def test_released_tables_open(version):
    """Never replace these files: a core with a recorder in it must open in every later release."""
    # Each is a saved tables.c, with the code and constants of the system's libraries zeroed.
    saved = Subject(ROOT / f"tests/record/tables-{version}.zst")
    sites, threads = saved.ask_all("sites", "sites --by thread")
    assert [(each["kind"], each["blocks"], each["bytes"]) for each in sites["rows"]] == [
        ("block", 300, 3000), ("mapping", 2, 8192)]
    assert [each["frames"][0]["module"] for each in sites["rows"]] == ["tables"] * 2
    assert threads["rows"][0]["bytes"] == 11192
