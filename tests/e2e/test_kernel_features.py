"""Kernels that lack something which this one has, and swap. A preloaded library pretends."""
import os

import pytest

from tests.harness import MIB, build


def preloading(source, **variables):
    return {**os.environ, "LD_PRELOAD": str(build(source, "-shared", "-fPIC")), **variables,
            "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0"}


def lacking(feature):
    return preloading("other_kernel.c", KERNEL_LACKS=feature)


@pytest.mark.parametrize("options", [[], ["--fork"]])
@pytest.mark.parametrize("scenario", ["growing", "zeros-first"])
def test_no_page_of_a_large_mapping_is_missed(start, scenario, options):
    target = start("page_tables.c", scenario)
    leaks = target.ask("leaks", "--max-pause", "none", *options, env=lacking("scan"))
    assert (leaks["total"]["blocks"], leaks["warnings"]) == (0, [])


@pytest.mark.parametrize("feature", ["scan", "zero-pages"])
def test_the_huge_zero_page_is_not_resident(start, feature):
    target = start("page_tables.c", "huge-zeros").settle()
    why, resident = target.steadily(lambda: target.ask("why", env=lacking(feature)))
    assert why["total"]["bytes"] == resident < 8 * MIB


def test_without_pagemap_the_cause_is_named_and_watch_works(start):
    target = start("page_tables.c", "guarded", 4).settle()
    before = target.switches(), target.rollup()
    for command in ["why"], ["threads"], ["record", "start"]:
        done = target.run(*command, env=lacking("pagemap"))
        assert done.returncode and "pagemap" in done.stderr and "watch" in done.stderr
    tick, resident = target.steadily(
        lambda: target.ask("watch", "--count", 1, env=lacking("pagemap")))
    assert tick["total"]["bytes"] == resident <= before[1] and target.switches() == before[0]


def test_without_the_syscall_file_no_thread_is_stopped(start):
    target = start("page_tables.c", "guarded", 4).settle()
    before = target.switches()
    why, leaks = target.ask_all("why", "leaks", env=lacking("syscall"))
    assert why["capture"]["approximate"] and "/proc/PID/syscall" in why["warnings"][0]
    assert not leaks["total"]["blocks"]
    assert "/proc/PID/syscall" in target.run("record", "start", env=lacking("syscall")).stderr
    assert target.switches() == before


def test_recording_without_thread_self(start):
    target = start("lost_blocks.c")
    assert target.ask("record", "start", env=lacking("thread-self"))["state"] == "recording"
    stated = target.grow(1)
    assert target.ask("sites")["total"]["bytes"] == stated
    assert "thread-self" not in loaded_paths(target)


def loaded_paths(target):
    """The loader keeps the path that it was given in the heap."""
    ranges = [line.split()[0].split("-") for line in target.proc("maps").splitlines()
              if line.endswith("[heap]")]
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        text = b"".join(os.pread(memory.fileno(), int(end, 16) - int(begin, 16), int(begin, 16))
                        for begin, end in ranges).decode("latin-1")
    assert "/fd/.//./" in text
    return text


@pytest.mark.parametrize("options", [[], ["--fork"]])
def test_a_java_heap_in_shared_memory_is_copied_within_the_pause(start, options):
    target = start("page_tables.c", "like-zgc").settle()
    cut = target.ask("leaks", "--max-pause", "10ms", *options)
    assert cut["capture"]["approximate"] and "--max-pause" in cut["warnings"][0]
    whole = target.ask("leaks", "--max-pause", "none", *options)
    assert (whole["total"]["blocks"], whole["warnings"]) == (0, [])


def test_a_heap_whose_records_are_in_swap(start):
    target = start("bigheap.c", 100000, 4).settle()
    writable = [(range(*(int(each, 16) for each in line.split()[0].split("-")), 4096), line)
                for line in target.proc("maps").splitlines() if " rw-p " in line]
    libc = [page for pages, line in writable if "libc.so" in line for page in pages]
    brk = [page for pages, line in writable if "[heap]" in line for page in pages[:2]]
    headers = [pages[0] for pages, _ in writable if pages[0] % (64 * MIB) == 0]
    exact = target.ask("why")
    for pages in headers[:1], headers[-1:], headers, libc + brk, libc + brk + headers:
        why = target.ask("why", env=preloading("pretend_swap.c",
                                               SWAPPED_PAGES=" ".join(map(str, pages))))
        assert why["capture"]["approximate"] and why["rows"][0]["owner"] == "bigheap!workers"
        assert why["rows"][0]["bytes"] == pytest.approx(exact["rows"][0]["bytes"], rel=0.03)
        assert why["ledger"]["anonymous"] < 0.1 * MIB
        assert "lost" not in [each["verdict"] for each in why["rows"]]


def test_a_swapped_tcache_does_not_own_the_block_after_it(start):
    target = start("page_tables.c", "guarded", 4).settle()
    starts = [int(line.split("-")[0], 16) for line in target.proc("maps").splitlines()
              if " rw-p " in line]
    headers = " ".join(str(each) for each in starts if each % (64 * MIB) == 0)
    why = target.ask("why", "--top", 0, env=preloading("pretend_swap.c", SWAPPED_PAGES=headers))
    assert why["capture"]["approximate"]
    assert sum(each["bytes"] for each in why["rows"]
               if "thread-locals" in (each["owner"] or "")) < 50 * 1024
