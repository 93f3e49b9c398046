"""The heap on other versions of glibc, stripped. `make test-libcs` fetches them."""
import shutil
from pathlib import Path

import pytest

from tests.core_forms import Core
from tests.harness import WHYMEM, build, functions, row, run
from tests.heap_checks import check_bigheap, check_random_heap
from tests.libcs.versions import ALL, CONDA, libc, sysroot_flags


@pytest.mark.parametrize("threads", [4, 40])
@pytest.mark.parametrize("name", ALL)
def test_bigheap(start, name, threads):
    flags, version = libc(name)
    target = start(build("bigheap.c", *flags), 3000000, threads)
    assert check_bigheap(target)["allocator_version"] == version
    modules = [each for each in target.ask("modules")["rows"] if each["name"].startswith("libc.")]
    assert [each["symbols"] for each in modules] == ["dynsym"]


def test_the_main_arena_in_the_bss_of_glibc_2_12(start, tmp_path):
    target = start(build("bigheap.c", *libc("conda-2.12")[0], "-lrt"), 200000, 4)
    # Its mallinfo counts only the main arena, so the program's own counts are the truth here.
    assert target.ask("owners")["rows"][0]["bytes"] == target.facts["reachable_bytes"]
    total = target.ask("heap")["total"]
    Path(f"/proc/{target.pid}/coredump_filter").write_text("0x3")
    core = Core(target.gcore(tmp_path)).without_file_list().write(tmp_path / "core")
    heap, leaks = core.ask_all("heap", "leaks", flags=("--sysroot", tmp_path))
    assert heap["total"]["bytes"] == total["bytes"]
    assert leaks["total"]["bytes"] == target.facts["leaked_bytes"]
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", CONDA)
def test_static_bigheap(start, name):
    # This machine's libgcc refers to a function that older libcs lack, and never calls it here.
    flags = "-static", "-s", "-Wl,--unresolved-symbols=ignore-all"
    check_bigheap(start(build("bigheap.c", *sysroot_flags(name), *flags), 200000, 4))


@pytest.mark.parametrize("shape", ["plain", "scattered", "foreign-sbrk"])
@pytest.mark.parametrize("name", ALL)
def test_random_sequences_of_calls(start, name, shape):
    check_random_heap(start(build("random_heap.c", *libc(name)[0]), shape, 7))


def test_the_large_bins_of_the_tcache(start):
    program = build("random_heap.c", *libc("debian-forky")[0])
    target = start(program, "plain", 7, env={"GLIBC_TUNABLES": "glibc.malloc.tcache_max=100000"})
    check_random_heap(target)
    total = target.ask("heap")["total"]
    assert total["cached_bytes"] > 1040 * total["cached_blocks"]


@pytest.mark.parametrize("name", ALL)
def test_stacks_and_the_ledger(start, name):
    target = start(build("stacks.c", *libc(name)[0], "-ldl"), "workers", 50).settle()
    (threads, why), resident = target.steadily(target.ask_all, "threads", "why")
    assert all(each["complete"] for each in threads["rows"])
    assert "worker_main" in functions(row(threads, name="worker-49"))
    assert row(why, owner="stack of worker-*")["count"] == 50
    assert why["total"]["bytes"] == resident and not why["capture"]["approximate"]


@pytest.mark.parametrize("name", ALL)
def test_exited_threads_are_told_from_a_parents(start, name):
    first = start(build("mappings.c", *libc(name)[0]), "unjoined").ask("why")["rows"][0]
    assert first["count"] == 300 and "never joined" in first["summary"]


@pytest.mark.parametrize("name", ALL)
def test_free_lists_at_low_addresses(start, name):
    """There, a link that is unmasked in error still points into the heap."""
    program = build("bigheap.c", *libc(name)[0], "-no-pie")
    check_bigheap(start("setarch", "-R", program, 1000000, 1))


@pytest.mark.parametrize("name", ALL)
def test_watch_finds_arenas_and_stacks(start, name):
    target = start(build("page_tables.c", *libc(name)[0]), "guarded", 4).settle()
    tick, why = (each["ledger"] for each in target.ask_all("watch --count 1", "why"))
    assert tick["malloc"] == why["malloc-used"] + why["malloc-free"] > 50 * 100 * 1024
    assert tick["thread-stack"] == why["thread-stack"]


def test_guard_regions_are_not_copied(start, tmp_path):
    target = start(build("page_tables.c", *libc("debian-forky")[0]), "guarded", 1024).settle()
    log = tmp_path / "log"
    run("-f", "-o", log, "-e", "trace=pread64", "-Z", WHYMEM, target.pid, "why", program="strace")
    assert "exited with 0" in log.read_text() and "EIO" not in log.read_text()


def test_a_stack_overflow_into_a_guard_region(dumping):
    core = dumping(build("crash.c", *libc("debian-forky")[0])).crash("recursion")
    assert "a stack overflow" in core.ask("why")["crash"]["description"]
