"""`heap` and `blocks`, against programs that count their own blocks."""
import subprocess

import pytest

from tests.harness import MIB, build, own_malloc, row
from tests.heap_checks import check_bigheap, check_random_heap


@pytest.mark.parametrize("threads", [4, 40])
@pytest.mark.parametrize("flags", [(), ("-static", "-s"), ("-static-pie", "-s"), ("-no-pie",)],
                         ids=" ".join)
def test_counts_equal_the_programs_own(start, flags, threads):
    check_bigheap(start(build("bigheap.c", *flags), 200000, threads))


def test_an_arena_of_several_full_heaps(start):
    target = start("bigheap.c", 2400000, 2)
    heap = check_bigheap(target)
    assert row(heap, name="arena 1")["system_bytes"] > 128 * MIB
    regions = [each for each in target.ask("maps")["rows"] if each["label"] == "arena 1"]
    assert len(regions) == 3


@pytest.mark.parametrize("tunables", ["tcache_count=0", "tcache_count=100", "mxfast=0",
                                      "arena_max=1", "top_pad=0", "hugetlb=1", "hugetlb=2"])
def test_tuned_malloc(start, tunables):
    check_bigheap(start("bigheap.c", 100000, 4, env={"GLIBC_TUNABLES": f"glibc.malloc.{tunables}"}))


def test_without_address_randomization(start):
    check_bigheap(start("setarch", "-R", build("bigheap.c"), 100000, 4))


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("shape", ["plain", "scattered", "foreign-sbrk"])
def test_random_sequences_of_calls(start, shape, seed):
    check_random_heap(start("random_heap.c", shape, seed))


def test_a_program_that_never_called_malloc(start):
    heap = start("holders.c", "static-data").ask("heap")
    assert (heap["allocator"], heap["total"]["blocks"], heap["warnings"]) == ("glibc", 0, [])


def test_trimming_estimate_agrees_with_malloc_trim(start):
    target = start("arena_retention.c")
    target.grow()
    estimate = target.ask("heap")["total"]["trimmable_bytes"]
    before = target.rollup()
    target.tell("trim")
    assert estimate == pytest.approx(before - target.rollup(), rel=0.01)
    after = target.ask("heap")["total"]
    assert after["trimmable_bytes"] == 0
    assert after["free_resident_bytes"] < MIB < after["free_bytes"]


@pytest.mark.parametrize("flags", [(), ("-s",), ("-static", "-s"), ("-fno-rtti",)], ids=" ".join)
def test_types_come_from_vtables(start, flags):
    types = start(build("classes.cpp", *flags)).ask("blocks", "--by", "type")
    assert row(types, type="app::Widget")["blocks"] == 300
    assert row(types, type="app::Box<int> (make_shared)")["blocks"] == 200
    assert row(types, type="app::Button")["blocks"] == 100


def test_a_type_is_left_empty_rather_than_guessed(start):
    types = start(build("classes.cpp", "-fno-rtti", "-s")).ask("blocks", "--by", "type")
    assert {each["type"] for each in types["rows"]} <= {None, "string"}


def test_data_that_looks_like_a_mapped_chunk(start):
    heap = start("mappings.c", "false-header").ask("heap")
    assert row(heap, name="mapped chunks")["blocks"] == 1 and heap["warnings"] == []
    assert heap["total"]["bytes"] == pytest.approx(4 * MIB, rel=0.02)


def test_groups_and_filters(ranks):
    heap, by_size, by_arena, sized, owned, listed, texts, lost = ranks.ask_all(
        "heap", "blocks", "blocks --by arena", "blocks --size 1k..", "blocks --owner t_cache",
        "blocks --list --size 1000..4M", "blocks --list --type string", "blocks --lost")
    for grouped in by_size, by_arena:
        sizes = [each["bytes"] for each in grouped["rows"]]
        assert sum(sizes) == heap["total"]["bytes"] and sizes == sorted(sizes, reverse=True)
    assert row(by_size, size=200)["blocks"] == 40000
    assert row(by_arena, arena="mapped chunks")["blocks"] == 2
    assert sized["total"]["blocks"] == 2
    assert owned["total"]["blocks"] == 300
    assert len({each["address"] for each in listed["rows"]}) == 902
    assert int(listed["rows"][1]["address"], 16) == ranks.facts["shared"]
    assert [int(each["address"], 16) for each in texts["rows"]] == [ranks.facts["message"]]
    assert lost["total"]["blocks"] == 0


def library(name):
    return subprocess.check_output(["gcc", f"-print-file-name=lib{name}.so"], text=True).strip()


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie")], ids=" ".join)
def test_an_unknown_allocator_is_not_counted(start, flags):
    target = start(build("bigheap.c", *flags), 200000, 4, env={"LD_PRELOAD": own_malloc()})
    heap, leaks, owners, blocks, why, threads = target.settle().ask_all(
        "heap", "leaks", "owners", "blocks", "why", "threads")
    assert heap["allocator"] == "unknown" and "own_malloc" in heap["warnings"][0]
    for result in heap, leaks, owners, blocks:
        assert result["rows"] == [] and set(result["total"].values()) == {None}
    assert why["ledger"]["malloc-used"] == why["ledger"]["malloc-free"] == 0
    assert why["total"]["bytes"] == pytest.approx(target.rollup(), rel=0.01)
    assert why["rows"][0]["verdict"] == "unexplained"
    assert all(each["complete"] for each in threads["rows"])
    assert target.run("leaks", "--fail-over", "1G").returncode == 1


def test_an_allocator_that_is_loaded_but_not_in_use(start):
    program = build("bigheap.c", "-Wl,--no-as-needed", "-lc", library("mimalloc"))
    target = start(program, 100000, 4)
    assert "mimalloc" in target.proc("maps")
    assert target.settle().ask("leaks")["total"]["blocks"] == target.facts["leaked_blocks"]
