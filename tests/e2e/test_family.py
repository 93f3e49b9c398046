"""--tree and --cgroup, against the kernel's frame numbers and what tests/targets/workers.c did."""
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.family import distinct_bytes, held_by, joining, pids_of, unsharing
from tests.harness import (MIB, TARGETS, TIMEOUT, WHYMEM, Process, Subject, Target, build, row,
                           wait_until)


def everyone(master):
    return [master.pid, *master.facts["workers"]]


def near(size):
    return pytest.approx(size, rel=0.03)


@pytest.fixture(scope="module")
def busy():
    """Its workers share a table, a leak and a mapping. Each has a cache; the last is large."""
    with Target(build("workers.c"), *"4 table early-leak shared cache outlier".split()) as master:
        yield master


def check_busy(master, **options):
    facts, workers = master.facts, master.facts["workers"]
    private = [Process(pid).rollup("Private_Dirty") for pid in workers]
    why, owners, leaks = master.ask_all("why", "owners", "leaks", flags=["--tree"], **options)
    assert why["warnings"] == [] and pids_of(why) == sorted(everyone(master))
    assert why["total"]["bytes"] == pytest.approx(distinct_bytes(everyone(master)), rel=0.01)
    assert why["total"]["bytes"] == sum(why["ledger"].values())
    assert why["total"]["bytes"] == pytest.approx(
        sum(each["bytes"] for each in why["rows"] if each["kind"] in why["ledger"]), rel=0.002)
    for pid, earlier in zip(workers, private):
        listed, = [each for each in why["processes"] if each["pid"] == pid]
        assert Process(pid).rollup("Private_Dirty") - earlier < 64 << 10
        assert listed["private_bytes"] == pytest.approx(earlier, abs=MIB / 4)
        assert listed["proportional_bytes"] == near(Process(pid).rollup("Pss"))
        assert listed["resident_bytes"] == near(Process(pid).rollup())

    for result in why, owners:
        assert held_by(result, "workers!table")["bytes"] == near(facts["table_bytes"])
        cache = held_by(result, "workers!cache")
        assert cache["bytes"] == near(5.5 * facts["batch_bytes"]) and cache["pids"] == workers
        assert cache["outlier"]["pid"] == workers[-1]
    assert f"(pid {workers[-1]}) stands out" in why["rows"][0]["detail"]
    assert row(why, owner="/dev/zero")["bytes"] == facts["shared_bytes"]
    assert not unsharing(why)["needs_action"]
    for lost in row(why, verdict="lost"), row(leaks, verdict="lost"):
        assert lost["pids"] == [master.pid] and lost["bytes"] == near(facts["lost_bytes"])
    assert leaks["total"]["blocks"] == row(why, verdict="lost")["count"] == facts["lost_blocks"]


def test_what_workers_share_counts_once(root, busy):
    check_busy(busy)


def test_the_same_without_frame_numbers(start, nobody):
    steps = "4 table early-leak shared cache outlier".split()
    master = start(nobody.copy(build("workers.c")), *steps, **nobody.user)
    check_busy(master, **nobody.whymem)
    tick = master.ask("--tree", "watch", "--count", 1, **nobody.whymem)
    assert tick["total"]["bytes"] == pytest.approx(distinct_bytes(everyone(master)), rel=0.01)


@pytest.mark.parametrize("step, leakers", [
    ("leak", 3), pytest.param("all-leak", 4, marks=pytest.mark.long)])
def test_one_leak_in_many_workers(start, step, leakers):
    """Their blocks have equal addresses and contents, but are not the same."""
    master = start("workers.c", 3, step)
    why, leaks = master.ask_all("why", "leaks", flags=["--tree"])
    first = why["rows"][0]
    assert (first["verdict"], first["outlier"]) == ("lost", None)
    assert first["pids"] == row(leaks, size=3000)["pids"] == everyone(master)[-leakers:]
    assert first["count"] == leaks["total"]["blocks"]
    assert first["count"] == pytest.approx(leakers * master.facts["lost_blocks"], rel=0.005)
    assert f"{first['count']:,} blocks" in first["summary"]


def test_unsharing(start, nobody):
    master = start(nobody.copy(build("workers.c")), 3, "table", "touch", "cache", **nobody.user)
    for options in {}, nobody.whymem:
        why = master.ask("--tree", "why", **options)
        first = why["rows"][0]
        assert first == unsharing(why) and first["needs_action"]
        assert (first["owner"], first["pids"]) == ("workers!table", master.facts["workers"])
        assert first["bytes"] == near(3 * master.facts["table_bytes"])
        assert held_by(why, "workers!table")["bytes"] == near(master.facts["table_bytes"])
        assert held_by(why, "workers!cache")["bytes"] == near(1.5 * master.facts["batch_bytes"])


@pytest.mark.long
def test_unsharing_by_reference_counts(start):
    master = start("/usr/bin/python3", TARGETS / "prefork.py", 3, 200000)
    why = master.ask("--tree", "why")
    private = sum(Process(pid).rollup("Private_Dirty") for pid in master.facts["workers"])
    assert why["rows"][0] == unsharing(why) and "gc.freeze" in why["rows"][0]["advice"]
    assert why["rows"][0]["bytes"] == pytest.approx(private, rel=0.05)
    assert not [each for each in why["rows"] if each["verdict"] == "lost" and each["bytes"] > MIB]


def test_the_fields_of_one_owner_stay_apart(start):
    master = start("workers.c", 3, "fields")
    images, requests = [each for each in master.ask("--tree", "why")["rows"]
                        if each["owner"] == "workers!server" and "unshared" not in each]
    assert (images["count"], requests["count"]) == (750, 60000)
    assert images["pids"] == requests["pids"] == master.facts["workers"]
    assert requests["outlier"]["pid"] == master.facts["workers"][-1]


def test_outside_memory_counts_once(start):
    master = start("workers.c", 3, "memfds", "shared")
    size, last = master.facts["shared_bytes"], master.facts["workers"][-1]
    why, tick = master.ask_all("why", "watch --count 1", flags=["--tree"])
    for result in why, tick:
        assert (result["outside"]["memfd"], result["outside"]["shared-mapping"]) == (4 * size, 0)
    first, inherited = why["rows"][0], row(why, owner="memfd:atlas")
    assert (first["owner"], first["bytes"], first["pids"]) == ("memfd:frame", 3 * size, [last])
    assert all("frame" in os.readlink(f"/proc/{last}/fd/{each}") for each in first["descriptors"])
    assert (inherited["bytes"], inherited["pids"]) == (size, everyone(master))
    assert inherited["outlier"] is None


def test_workers_that_were_started_by_exec(start):
    """They share the symbols that whymem has loaded, but not their addresses."""
    program = build("workers.c")
    script = f"exec 3<&0; ({program} 1 table <&3 & {program} 1 table <&3) | (read a; read b; echo)"
    with Target("sh", "-c", script) as shell:
        table = held_by(shell.ask("--tree", "why"), "workers!table")
        assert table["count"] == 2 * 4 * 4096 and len(table["pids"]) == 4


def diff_while_growing(master):
    last = Process(master.facts["workers"][-1]).settle()
    earlier = last.switches()
    with subprocess.Popen([WHYMEM, str(master.pid), "--tree", "diff", "--for", "0.7s", "--json"],
                          stdout=subprocess.PIPE) as running:
        wait_until(lambda: last.switches() != earlier and not last.tracer() and
                   "nanosleep" in Process(running.pid).proc("wchan"), "whymem waits")
        grown = master.grow(2)
        diff = json.loads(running.communicate(timeout=TIMEOUT)[0])
    return diff, grown


@pytest.mark.long
def test_growth_in_one_worker(start):
    master = start("workers.c", 3, "table", "shared")
    tick = master.ask("--tree", "watch", "--count", 1)
    assert tick["capture"]["pause_ms"] == 0 and pids_of(tick) == sorted(everyone(master))
    assert tick["total"]["bytes"] == near(master.ask("--tree", "why")["total"]["bytes"])
    diff, grown = diff_while_growing(master)
    first = row(diff, by="owner", name="workers!backlog")
    assert first["bytes"] == near(grown) and first["pids"] == master.facts["workers"][-1:]
    assert diff["total"]["bytes"] == pytest.approx(grown, rel=0.1)


def test_text_trees_and_the_report(busy, tmp_path):
    last = busy.facts["workers"][-1]
    text = busy.text("--tree", "-e", "why", "-e", "owners", "-e", "leaks", "-e", "owners 1",
                     "-e", f"report -o {tmp_path}/page.html")
    assert f"The tree of workers (pid {busy.pid}): 5 processes." in text
    assert re.search(rf"4 processes; 15\.\d MiB in pid {last} +workers!cache", text)
    assert re.search(r"workers!cache holds 21\.\d MiB in 22,528 blocks", text)
    assert f'"pid":{last},' in (tmp_path / "page.html").read_text()
    stacks = busy.text("--tree", "owners", "--format", "collapsed").splitlines()
    table = sum(int(line.split()[-1]) for line in stacks if line.startswith("workers!table"))
    assert table == near(busy.facts["table_bytes"])


def test_one_process_points_to_its_family(start):
    master = start("workers.c", 3, "cache")
    for process in master, Process(master.facts["workers"][0]):
        why = process.ask("why")
        assert f"`whymem {master.pid} --tree why`" in why["notes"][-1]
        assert why["total"]["private_bytes"] == pytest.approx(process.rollup("Private_Dirty"),
                                                              abs=MIB / 4)
        assert why["total"]["proportional_bytes"] == pytest.approx(process.rollup("Pss"),
                                                                   abs=MIB / 4)


def test_one_that_refuses_and_one_that_has_exited(start, nobody):
    master = start(nobody.copy(build("workers.c")), 3, "cache", "refuse", **nobody.user)
    gone, kept, refusing = master.facts["workers"]
    os.kill(gone, signal.SIGKILL)
    wait_until(lambda: Process(gone).states() == {"Z"}, "the worker is a zombie")
    why = master.ask("--tree", "why", **nobody.whymem)
    assert pids_of(why) == sorted([master.pid, kept]) and why["capture"]["approximate"]
    assert [(each["pid"], each["state"]) for each in why["unread_processes"]] == [
        (refusing, "failed")]
    assert "not dumpable" in why["warnings"][0]
    assert master.run("--tree", "leaks", "--fail-over", "1G", **nobody.whymem).returncode == 1


def test_a_name_stands_for_the_master_and_its_workers(start, tmp_path):
    name = f"farm{os.getpid()}"
    master = start(shutil.copy(build("workers.c"), tmp_path / name), 2)
    assert pids_of(Subject(name).ask("why")) == sorted(everyone(master))
    heap = Subject(name).ask("heap")
    assert "processes" not in heap and f"only pid {master.pid}" in heap["warnings"][0]
    other = start(tmp_path / name, 1)
    refusal = Subject(name).run("why")
    assert refusal.returncode == 3 and f"{other.pid} and their workers" in refusal.stderr


@pytest.mark.parametrize("form", [pytest.param("{}", marks=pytest.mark.long),
                                  "cri-containerd-{}.scope"])
def test_a_container_by_its_id(cgroup, start, form):
    whole = os.urandom(32).hex()
    container = cgroup / form.format(whole)
    folders = [container, container / "inner", cgroup / f"crio-conmon-{whole}.scope"]
    started = []
    try:
        for folder in folders:
            folder.mkdir()
            started.append(start(*joining(folder), build("workers.c"), 1))
        first, inner, monitor = started
        for target in whole[:12], f"containerd://{whole}":
            assert pids_of(Subject(target).ask("why")) == sorted(everyone(first) + everyone(inner))
        assert pids_of(inner.ask("--cgroup", "leaks")) == sorted(everyone(inner))
        refusal = Subject("f" + whole[:12]).run("why")
        assert refusal.returncode == 3 and "no running container" in refusal.stderr
    finally:
        for target in started:
            target.end()
        for folder in filter(os.path.exists, reversed(folders)):
            wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup is empty")
            folder.rmdir()


def test_it_leaves_out_itself_and_its_shell(cgroup, start):
    master = start(*joining(cgroup), build("workers.c"), 2)
    done = subprocess.run([*joining(cgroup), "sh", "-c", '"$@"; echo $$', "sh", WHYMEM,
                           str(master.pid), "--cgroup", "why", "--json"], capture_output=True,
                          timeout=TIMEOUT, check=True)
    why, shell = map(json.loads, done.stdout.splitlines())
    assert pids_of(why) == sorted(everyone(master)) and not why["capture"]["approximate"]
    assert [(each["pid"], each["state"]) for each in why["unread_processes"]] == [
        (shell, "left-out")]


def test_what_cannot_be_summed_is_refused(busy, tmp_path):
    saved = busy.save(tmp_path / "saved")
    for subject, words, message in [
        (busy, "--tree heap", "`heap` is about one process"),
        (busy, "--tree leaks --list", "`leaks --list` is about one process"),
        (busy, f"--tree diff {saved.name}", "`diff BASE` is about one process"),
        (busy, "--tree --cgroup why", "not both"),
        (saved, "--tree why", "needs running processes"),
    ]:
        done = subject.run(*words.split())
        assert done.returncode == 2 and message in done.stderr


def test_fields_are_named(start):
    master = start(build("workers.c", "-g"), 2, "touch-fields")
    why, owners, tree = master.ask_all("why", "owners", "owners server.images", flags=["--tree"])
    assert tree["owner"] == "workers!server"
    assert "of workers!server (server.requests" in unsharing(why)["detail"]
    assert owners["total"]["unshared_bytes"] == unsharing(why)["bytes"]
    assert "in private copies of inherited pages" in master.text("--tree", "owners")


@pytest.mark.long
def test_growth_by_field(start):
    master = start(build("workers.c", "-g"), 2, "table")
    diff, grown = diff_while_growing(master)
    field = row(diff, by="field", owner="workers!backlog")
    assert field["name"] == "backlog" and field["bytes"] == near(grown)
