"""The classic leaks get the right finding, from every kind of snapshot and in every command."""
import shlex

import pytest

from tests.family import held_by, unsharing
from tests.harness import MIB, WHYMEM, Target, build, row
from tests.python.checks import LEAKS, TOGETHER, check_leak, check_leaks, path_of
from tests.python.versions import DEBIAN, SCRIPTS, find

PYTHON = find(DEBIAN)


def test_classic_leaks(python, start):
    target = start(python, SCRIPTS / "leaks.py", *TOGETHER)
    why, leaks = target.ask_all("why", "leaks")
    check_leaks(why, TOGETHER, target.facts["bytes"])
    assert why["process"]["runtime"].startswith("CPython 3.")
    # A stale pointer may hide one.
    lost = row(leaks, type="__main__.Session")
    assert lost["bytes"] == pytest.approx(target.facts["bytes"], rel=0.12)


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.long] * (name != "context")) for name in LEAKS])
def test_each_leak_alone_is_the_first_finding(start, name):
    target = start(PYTHON, SCRIPTS / "leaks.py", name)
    target.tell()
    check_leak(target.ask("why")["rows"][0], name, 2 * target.facts["bytes"])


@pytest.mark.parametrize("allocator", [
    "malloc", pytest.param("debug", marks=pytest.mark.long),
    pytest.param("malloc_debug", marks=pytest.mark.long)])
def test_other_allocators(start, allocator):
    names = "global", "cycle", "reference", "queue", "task"
    target = start(PYTHON, SCRIPTS / "leaks.py", *names, env={"PYTHONMALLOC": allocator})
    why, leaks = target.ask_all("why", "leaks")
    check_leaks(why, names, target.facts["bytes"])
    # OpenSSL's tables reuse the blocks of dead objects, and some still have an object's type.
    assert [each["type"] for each in leaks["rows"]] == ["__main__.Session"]


def test_a_view_keeps_its_whole_array(start):
    target = start(PYTHON, SCRIPTS / "leaks.py", "array")
    target.tell()
    first = target.ask("why")["rows"][0]
    assert path_of(first).startswith(
        "__main__.KEPT > N items (numpy.ndarray) > ndarray.base > ndarray.data")
    assert first["kind"] == "malloc-used" and "copy()" in first["advice"]
    assert first["bytes"] == pytest.approx(2 * target.facts["bytes"], rel=0.03)


def test_loaded_modules_and_addresses_in_ints(python, start):
    target = start(python, SCRIPTS / "leaks.py", "module", "address")
    why, leaks = target.ask_all("why", "leaks")
    modules, kept = row(why, owner="sys.modules"), row(why, owner="__main__.KEPT")
    assert path_of(modules) == "sys.modules > N values (module) > module.table"
    assert modules["bytes"] == pytest.approx(target.facts["bytes"], rel=0.1)
    assert path_of(kept) == "__main__.KEPT > N items (int) > N-byte block"
    assert kept["bytes"] == pytest.approx(target.facts["bytes"], rel=0.03)
    assert leaks["total"]["bytes"] < 1024


def test_a_coroutines_local_comes_before_the_event_loop(python, start):
    why = start(python, SCRIPTS / "serving.py").settle().ask("why")
    hooks, server = sorted(why["rows"][:2], key=path_of)
    assert path_of(server) == ("server, a local of serve (serving.py:N) > Server.requests > "
                               "N items (bytes)")
    # One bound method is only the way to the list that has grown.
    assert hooks["owner"] == "__main__.HOOKS" and "size limit" in hooks["advice"]


def test_a_waiting_greenlets_local_is_an_owner(start):
    library = build("python/holder.c", "-shared", "-fPIC")
    first = start(PYTHON, SCRIPTS / "greenlets.py", library).ask("why")["rows"][0]
    assert path_of(first) == "body, a local of handle (greenlets.py:N)"
    assert first["count"] == 300 and "greenlets" in first["advice"]


def test_old_pointers_in_reused_memory_take_nothing(python, start):
    library = build("python/holder.c", "-shared", "-fPIC")
    first = start(python, SCRIPTS / "document.py", library).settle().ask("why")["rows"][0]
    assert first["owner"].startswith("document, a local of main")
    assert first["bytes"] == pytest.approx(8e6, rel=0.01)


def test_what_forked_workers_share_counts_once(python, start):
    master = start(python, SCRIPTS / "forking.py")
    why, owners = master.ask_all("why", "owners", flags=["--tree"])
    first = why["rows"][0]
    assert first == unsharing(why) and first["pids"] == master.facts["workers"]
    assert first["owner"] == first["unshared"][0]["owner"] == "__main__.records"
    # mimalloc rounds sizes up further than pymalloc does.
    margin = 0.2 if "freethreading" in python else 0.02
    assert first["unshared"][0]["bytes"] == pytest.approx(3 * master.facts["records"],
                                                          rel=margin + 0.03)
    for name in "records", "catalog":
        for result in why, owners:
            assert held_by(result, f"__main__.{name}")["bytes"] == pytest.approx(
                master.facts[name], rel=margin)
        assert held_by(owners, f"__main__.{name}")["objects"] == pytest.approx(30001, abs=30)
    assert sum(size for key, size in why["heap_usage"].items()
               if key != "kind") == why["ledger"]["python-heap"]


def test_cores_give_the_same_answer(dumping, tmp_path):
    names = "global", "local", "cycle", "reference"
    target = dumping(PYTHON, SCRIPTS / "leaks.py", *names).settle()
    live = target.ask("objects", "--top", "0")["rows"]
    for subject in target.save(tmp_path / "saved"), target.gcore(tmp_path), target.crash():
        why, objects = subject.ask_all("why", "objects --top 0")
        check_leaks(why, names, target.facts["bytes"])
        assert ([(each["type"], each["objects"]) for each in objects["rows"]] ==
                [(each["type"], each["objects"]) for each in live])


def test_commands(start, tmp_path):
    target = start(PYTHON, SCRIPTS / "leaks.py", "global", "local", "reference")
    count, size = target.facts["count"], target.facts["bytes"]
    before = target.save(tmp_path / "before")
    owners, leaks, sessions = before.ask_all("owners", "leaks", "objects --type Session")
    assert row(sessions, owner="__main__.SESSIONS")["objects"] == count
    names = [each["owner"] for each in owners["rows"]]
    trees = before.ask_all(*(f"owners {shlex.quote(name)}" for name in names))
    assert [tree["total"]["bytes"] for tree in trees] == [each["bytes"] for each in owners["rows"]]

    example = row(leaks, type="__main__.Session")["example"]
    who, dump = before.ask_all(f"who {example}", f"dump {example}")
    assert (who["verdict"], who["rows"]) == ("lost", [])
    buffer, = [field["value"].split()[0] for field in dump["object"]["fields"]
               if field["name"] == "Session.buffer"]
    assert "Session.buffer" in before.text("who", buffer)
    assert before.run("leaks", "--fail-over", "1M").returncode == 4

    target.tell()
    diff = target.ask("diff", before.name)
    for name in "__main__.SESSIONS", *[name for name in names if name.startswith("rows, a local")]:
        assert row(diff, by="owner", name=name)["bytes"] == pytest.approx(size, rel=0.05)


def test_the_quick_ledger_has_the_arenas(start):
    target = start(PYTHON, SCRIPTS / "crowded.py", 400000)
    arenas = sum(each["resident_bytes"] for each in target.ask("maps", "--top", "0")["rows"]
                 if each["kind"] == "python-heap")
    tick = target.ask("watch", "--count", "1")
    assert tick["ledger"]["python-heap"] == pytest.approx(arenas, abs=2 * MIB) and arenas > 20 * MIB


def test_a_copy_of_a_running_process_calls_nothing_lost():
    with Target(PYTHON, str(SCRIPTS / "leaks.py"), "reference") as target:
        why = target.ask("why", "--max-pause", "0")
        assert target.run("leaks", "--max-pause", "0", "--fail-over", "1M",
                          program=WHYMEM).returncode != 0
    assert why["rows"][0]["verdict"] == "unexplained" or not why["capture"]["approximate"]
