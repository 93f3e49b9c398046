"""musl's heap, against the program's own list; and its threads, which hold some of the blocks."""
import os

import pytest

from tests.allocators.checks import (
    check_busy, check_exact, check_pinned, check_vectors, ends, read_list)
from tests.harness import build, row, wait_until

LINKINGS = pytest.mark.parametrize(
    "flags", [pytest.param((), marks=pytest.mark.long), ("-static",)], ids=["dynamic", "static"])


def musl(source, *flags):
    return build(source, *flags, compiler="musl-gcc")


def check_census(subject, path):
    check_exact(subject, path, "musl")
    held, lost = read_list(path)
    found = ends(subject.ask("blocks", "--list"))
    assert all(found[address + size] == size for address, size in {**held, **lost}.items())


def check_threads(subject, facts):
    leaks, owners, why, blocks = subject.ask_all("leaks", "owners", "why", "blocks --list")
    assert leaks["rows"] == [] and leaks["total"]["blocks"] == 0 and why["warnings"] == []
    assert row(owners, owner="musl_threads!g_empty")["blocks"] == 3
    assert row(blocks, address=hex(facts["aligned"]))["size"] == 1000
    held = {each["owner"]: each["bytes"] for each in owners["rows"]}
    assert [size for name, size in held.items() if "t_buffer" in name] == [5 * 100000]
    assert sum(each["bytes"] for each in owners["rows"] if each["root"] == "stack") == 4 * 50000
    assert [size for name, size in held.items() if "exited" in name] == [20 * 700]
    assert why["rows"][0]["count"] == 20 and "never joined" in why["rows"][0]["summary"]


def start_healthy(start, program):
    target = start(program, "healthy")
    wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 5, "the threads exit")
    return target.settle()


@LINKINGS
def test_live_and_from_a_core(dumping, tmp_path, flags):
    target = dumping(musl("census.c", "-s", *flags), "list", tmp_path / "list").settle()
    check_census(target, tmp_path / "list")
    total = target.ask("heap")["total"]
    core = target.crash()
    check_exact(core, tmp_path / "list", "musl")
    (tmp_path / "empty").mkdir()
    assert core.ask("heap", "--sysroot", tmp_path / "empty")["total"]["bytes"] == total["bytes"]


@pytest.mark.parametrize("flags", [(), ("-static",), ("-DMANY_LOCALS",),
                                   ("-DMANY_LOCALS", "-static")], ids=" ".join)
def test_a_healthy_threaded_program_has_no_lost_block(dumping, flags):
    target = start_healthy(dumping, musl("musl_threads.c", *flags))
    check_threads(target, target.facts)
    # Without a stop there are no thread pointers, so the records are searched for.
    why = target.ask("why", "--max-pause", "0")
    assert why["rows"][0]["count"] == 20
    assert row(why, owner="musl_threads!t_buffer (thread-local)")["count"] == 5
    check_threads(target.crash(), target.facts)


@LINKINGS
def test_a_busy_target(start, flags):
    check_busy(start(musl("census.c", *flags), "busy"))


def test_who_pins_free_memory(start):
    check_pinned(start(musl("census.c"), "pinned"))


def test_the_end_of_a_vector_holds_nothing(start):
    check_vectors(start(musl("census.c"), "vectors"))


def test_an_overflow_costs_no_other_block(start):
    target = start(musl("musl_threads.c"), "overflow")
    heap, owners, who = target.ask_all("heap", "owners", f"who {target.facts['freed']:#x}")
    assert heap["capture"]["approximate"] and f"{target.facts['victim']:#x}" in heap["warnings"][0]
    assert row(owners, owner="musl_threads!g_blocks")["blocks"] == 999
    assert "free" in str(who)


def test_another_layout_is_named_and_not_counted(start):
    target = start(musl("census.c"), "pinned").settle()
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for region in target.ask("maps")["rows"]:
            size = region["size_bytes"] if region["label"] == "musl's records" else 0
            for offset in range(0, size, 4096):
                os.pwrite(memory.fileno(), bytes(8), int(region["start"], 16) + offset)
    heap, why = target.ask_all("heap", "why")
    assert heap["allocator"] == "musl" and heap["total"]["bytes"] is None
    assert "fails the checks" in heap["warnings"][0] and why["rows"][0]["verdict"] == "unexplained"
