"""`diff` and `watch`."""
import itertools
import json
import re
import signal
import subprocess

import pytest

from tests.harness import MIB, TIMEOUT, WHYMEM, Subject, build, row, wait_until


def owners(diff):
    return [each for each in diff["rows"] if each["by"] == "owner"]


@pytest.mark.parametrize("program, owner, kind, decoy", [
    ("session_registry.cpp", "session_registry!g_sessions", "malloc-used", "g_routes"),
    ("lost_blocks.c", "(lost)", "malloc-used", "lookup_table"),
    ("arena_retention.c", "(retained by malloc)", "malloc-free", "lost"),
    ("mmap_leak.c", "(anonymous mappings)", "anonymous", "lost"),
])
def test_diff_puts_the_right_owner_first(start, tmp_path, program, owner, kind, decoy):
    target = start(program)
    target.grow(1)
    names = (tmp_path / f"base{number}" for number in itertools.count())
    base, before = target.steadily(lambda: target.save(next(names)))
    stated = target.grow(1)
    diff, after = target.steadily(target.ask, "diff", base.name)
    assert owners(diff)[0]["name"] == owner
    assert owners(diff)[0]["bytes"] == pytest.approx(stated, rel=0.05)
    assert row(diff, by="kind", name=kind)["bytes"] == pytest.approx(stated, rel=0.05)
    assert not any(decoy in each["name"] for each in diff["rows"]) and not diff["warnings"]
    assert diff["total"]["bytes"] == after - before
    assert diff["total"]["bytes_per_second"] == pytest.approx(stated / diff["seconds"], rel=0.05)

    later = target.save(tmp_path / "later")
    assert [each["bytes"] for each in later.ask("diff", base.name)["rows"]] == [
        each["bytes"] for each in diff["rows"]]
    backwards = base.ask("diff", later.name, "--fail-over", 0)
    assert backwards["total"]["bytes"] == -diff["total"]["bytes"]
    assert later.run("diff", base.name, "--fail-over", "1M").returncode == 4


def test_two_runs_of_a_stripped_program_compare(start, tmp_path):
    program = build("holders.c", "-s")
    few, many = start(program, "table", 40), start(program, "table", 5)
    diff = many.ask("diff", few.save(tmp_path / "base").name)
    assert owners(diff)[0]["bytes"] == 200 * (many.facts["blocks"] - few.facts["blocks"])
    assert diff["seconds"] is None and owners(diff)[0]["before_bytes"] > 0


def test_diff_says_when_blocks_only_changed_hands(start, tmp_path):
    target = start("holders.c", "handover")
    base = target.save(tmp_path / "base")
    target.process.send_signal(signal.SIGUSR1)
    wait_until(target.count, "the nearer global has let go")
    diff = target.ask("diff", base.name)
    assert row(diff, name="holders!a_far")["allocated_bytes"] == 8000 * 1000
    warning, = diff["warnings"]
    assert "about 7.6 MiB of the growth of holders!a_far is not new memory" in warning


def follow(*arguments):
    return subprocess.Popen([WHYMEM, "--json", *map(str, arguments)], stdout=subprocess.PIPE,
                            text=True)


def test_diff_for_a_time(start):
    target = start("session_registry.cpp")
    with follow(target.pid, "diff", "--for", "1.5s") as whymem:
        wait_until(lambda: "nanosleep" in open(f"/proc/{whymem.pid}/wchan").read(), "it waits")
        stated = target.grow(1)
        diff = json.loads(whymem.communicate(timeout=TIMEOUT)[0])
    assert owners(diff)[0]["bytes"] == pytest.approx(stated, rel=0.05) and diff["seconds"] >= 1.5


def test_watch_stops_nothing(start):
    target = start("bigheap.c", 100000, 4).settle()
    switches = re.findall(r"ctxt_switches:.*", target.proc("status"))
    ticks, resident = target.steadily(target.ask_all, "watch --every 10ms --count 3")
    assert re.findall(r"ctxt_switches:.*", target.proc("status")) == switches
    assert [each["tick"] for each in ticks] == [0, 1, 2]
    assert ticks[0]["total"]["bytes"] == sum(ticks[0]["ledger"].values()) == resident
    (full, why), _ = target.steadily(target.ask_all, "watch --full --count 1", "why")
    assert full["ledger"] == why["ledger"]
    assert ticks[0]["ledger"]["malloc"] == pytest.approx(
        why["ledger"]["malloc-used"] + why["ledger"]["malloc-free"], abs=3 * MIB)
    assert len(target.text("watch", "--every", "1h", "--for", "1s").splitlines()) == 2


def test_watch_catches_a_spike_between_ticks(start, tmp_path):
    target = start("mmap_leak.c")
    with follow(target.pid, "watch", "--every", "1h", "--above", "40M", "--then",
                f"save {tmp_path}/spike") as whymem:
        assert not json.loads(whymem.stdout.readline())["above"]
        target.grow(2)
        last, saved = map(json.loads, whymem.stdout)
    assert (whymem.returncode, last["above"], saved["command"]) == (0, True, "save")
    assert Subject(tmp_path / "spike").ask("why")["rows"][0]["bytes"] > 38 * MIB


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_watch_ends_cleanly(start, ending):
    target = start("mmap_leak.c")
    with follow(target.pid, "watch", "--every", "1h") as whymem:
        whymem.stdout.readline()
        if ending == "exit":
            target.end()
        else:
            whymem.send_signal(signal.SIGINT)
        assert whymem.stdout.read() == ""
    assert whymem.returncode == 0


@pytest.mark.parametrize("arguments, status, message", [
    (["diff"], 2, "BASE (a saved snapshot) or --for TIME"),
    (["diff", "/no/such"], 1, "No such file"),
    (["watch", "--then", "why"], 2, "needs --above"),
    (["watch", "--every", "0"], 2, "more than 0"),
    (["watch", "--above", "1T", "--then", "svae x"], 2, "Did you mean save?"),
    (["watch", "--above", "1T", "--then", "save /no/such/x"], 1, "No such file"),
    (["watch", "--above", "1T", "--then", "report -o /no/such/x"], 1, "No such file"),
    (["watch", "--above", "1T", "--then", "why -o /"], 1, "Is a directory"),
])
def test_mistakes_show_at_once(ranks, arguments, status, message):
    done = ranks.run(*arguments)
    assert done.returncode == status and message in done.stderr


def test_a_file_cannot_be_watched(ranks, tmp_path):
    saved = ranks.save(tmp_path / "saved")
    for command in ["watch"], ["diff", "--for", "1s"]:
        assert "needs a running process" in saved.run(*command).stderr


def test_diff_with_a_side_that_was_not_copied(start, tmp_path):
    target = start("session_registry.cpp")
    base = target.save(tmp_path / "base")
    target.grow(1)
    done = target.run("diff", base.name, "--json", "--fail-over", "1g", "--max-memory", "4m",
                      "--spill-dir", "/dev/shm")
    diff = json.loads(done.stdout)
    assert (done.returncode, diff["rows"], diff["capture"]["approximate"]) == (1, [], True)
    assert "only the totals can be compared" in done.stderr and diff["total"]["bytes"] > MIB


def test_diff_with_a_base_of_another_program(start, ranks, tmp_path):
    diff = start("lost_blocks.c").ask("diff", ranks.save(tmp_path / "base").name)
    assert "it is of holders, and the target is lost_blocks" in diff["warnings"][0]


def test_diff_across_a_restart_and_a_pause_of_the_recording(start, tmp_path):
    target = start("lost_blocks.c")
    target.text("record", "start")
    target.grow(2)
    base = target.save(tmp_path / "base")
    target.text("record", "stop")
    assert "site" not in [each["by"] for each in target.ask("diff", base.name)["rows"]]
    target.text("record", "start")
    target.grow(1)
    diff = target.ask("diff", base.name)
    site = row(diff, by="site", name="parse_header")
    assert (site["bytes"], site["before_bytes"]) == (16 * MIB, None)
    assert "was restarted" in diff["warnings"][0]

    target.text("record", "pause")
    first = target.ask("sites")
    wait_until(lambda: target.ask("sites")["paused_seconds"] >= 0.5, "it has paused for a while")
    assert target.ask("sites")["seconds"] == pytest.approx(first["seconds"], abs=0.13)
    target.text("record", "start")
    sites = target.ask("sites")
    assert sites["paused_seconds"] >= 0.375 and "was paused" in sites["warnings"][0]
    assert any("paused" in each for each in target.ask("diff", base.name)["warnings"])
