"""jemalloc's heap, against the program's own list and jemalloc's own counters."""
import os
import struct
import subprocess

import pytest

from tests import conda
from tests.allocators.checks import check_busy, check_exact, read_list
from tests.harness import BUILT, MIB, build, exclusively, row, wait_until

PRELOADED = {"LD_PRELOAD": "libjemalloc.so.2"}
FUNCTIONS = """malloc calloc realloc free posix_memalign aligned_alloc memalign valloc
    malloc_usable_size""".split()


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def check_counters(target, heap):
    """jemalloc counts the cached blocks, and each cache's own stack of up to 256 KiB, as used."""
    total = heap["total"]
    of_caches = target.facts["allocated_with_caches"] - total["cached_bytes"] - total["bytes"]
    assert 0 <= of_caches <= 5 * (256 << 10)


def test_live_and_from_a_core(dumping, tmp_path):
    target = dumping(build("census.c", "-s"), "list", tmp_path / "list", env=PRELOADED).settle()
    check_counters(target, check_exact(target, tmp_path / "list", "jemalloc"))
    assert target.ask("heap")["total"]["cached_bytes"] == target.facts["cached"]
    core = target.crash()
    check_exact(core, tmp_path / "list", "jemalloc")
    (tmp_path / "empty").mkdir()
    bare = core.ask("heap", "--sysroot", tmp_path / "empty")
    assert bare["total"]["bytes"] == core.ask("heap")["total"]["bytes"]


@pytest.mark.parametrize("settings", [
    "prof:true,lg_prof_sample:16", long("tcache:false"), long("retain:false"), long("dss:primary"),
    long("background_thread:true"), long("metadata_thp:always"), long("percpu_arena:percpu"),
    long("cache_oblivious:false"), long("slab_sizes:1-4096:4"), long("tcache_max:1048576")])
def test_its_settings(start, tmp_path, settings):
    env = {**PRELOADED, "MALLOC_CONF": settings}
    target = start("census.c", "list", tmp_path / "list", env=env)
    check_exact(target.settle(), tmp_path / "list", "jemalloc", 400 if "prof" in settings else 16)


@pytest.mark.long
@pytest.mark.parametrize("package", ["jemalloc=5.1.0", "libjemalloc=5.2.1", "libjemalloc=5.3.1"])
def test_other_versions(start, tmp_path, package):
    env = {"LD_PRELOAD": conda.unpack(package) / "lib" / "libjemalloc.so.2"}
    target = start("census.c", "list", tmp_path / "list", env=env).settle()
    check_counters(target, check_exact(target, tmp_path / "list", "jemalloc"))
    check_busy(start("census.c", "busy", env=env))


def prefixed():
    """The options to link jemalloc in under other names, as Rust programs have it."""
    folder = BUILT / "prefixed"
    with exclusively(folder):
        if not (folder / "libje.a").exists():
            archive = subprocess.getoutput("gcc -print-file-name=libjemalloc_pic.a")
            subprocess.run(["objcopy", *(f"--redefine-sym={name}=je_{name}" for name in FUNCTIONS),
                            archive, folder / "libje.a"], check=True)
    return *(f"-D{name}=je_{name}" for name in FUNCTIONS), str(folder / "libje.a")


@pytest.mark.parametrize("way", ["linked in", "prefixed"])
def test_inside_a_stripped_program(start, tmp_path, way):
    flags = prefixed() if way == "prefixed" else ["-l:libjemalloc_pic.a"]
    program = build("census.c", "-s", *flags, "-lm")
    target = start(program, "list", tmp_path / "list").settle()
    heap = check_exact(target, tmp_path / "list", "jemalloc")
    assert ("main arena" in [each["name"] for each in heap["rows"]]) == (way == "prefixed")
    check_busy(start(program, "busy"))


def test_the_lost_blocks_of_a_prefixed_copy(start):
    target = start(build("lost_blocks.c", *prefixed(), "-lm"))
    assert target.grow(2) == 64 * MIB
    first = target.ask("why")["rows"][0]
    assert (first["verdict"], first["owner"]) == ("lost", None)
    assert first["bytes"] == pytest.approx(64 * MIB, rel=0.01)
    assert target.run("leaks", "--fail-over", "1m").returncode == 4


def test_the_keys_of_its_radix_tree_hold_nothing(start):
    leaks = start("mappings.c", "lost-vast", env=PRELOADED).ask("leaks")
    assert (leaks["total"]["blocks"], leaks["total"]["bytes"]) == (1, 2048 * MIB)


@pytest.mark.parametrize("settings", ["", long("tcache:false")])
def test_a_busy_target(start, settings):
    check_busy(start("census.c", "busy", env={**PRELOADED, "MALLOC_CONF": settings}))


@pytest.mark.parametrize("settings, part", [
    ("dirty_decay_ms:-1", "dirty pages"),
    ("dirty_decay_ms:10,muzzy_decay_ms:-1,background_thread:true", "muzzy pages")])
def test_free_pages(start, settings, part):
    target = start("census.c", "burst", env={**PRELOADED, "MALLOC_CONF": settings})
    wait_until(lambda: part != "muzzy pages" or target.rollup("LazyFree") > 63 * MIB, "it decays")
    # The background thread may still be at work.
    before = target.rollup("LazyFree")
    first = target.ask("why")["rows"][0]
    assert first["verdict"] == "retained" and first["free_parts"][0]["name"] == part
    assert first["trimmable_bytes"] >= 60 * MIB
    assert before - MIB <= first["reclaimable_bytes"] <= target.rollup("LazyFree") + MIB
    # It may also leave a few MiB dirty. Only what the kernel cannot take back calls for advice.
    kept = first["bytes"] - first["reclaimable_bytes"]
    assert ("dirty_decay_ms" in first["advice"]) == (kept >= MIB)


def test_a_damaged_record_costs_one_slab(start, tmp_path):
    target = start("census.c", "list", tmp_path / "list", env=PRELOADED).settle()
    before, maps = target.ask_all("heap", "maps")
    page = next(address for address, size in read_list(tmp_path / "list")[0].items()
                if size == 64) & -4096
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for region in maps["rows"]:
            start_address = int(region["start"], 16)
            records = os.pread(memory.fileno(), region["size_bytes"], start_address) if (
                region["label"] == "jemalloc's records") else b""
            for offset in range(0, len(records), 64):
                if struct.unpack_from("Q", records, offset + 8) == (page,):
                    os.pwrite(memory.fileno(), b"\xff" * 8, start_address + offset + 64)
    after = target.ask("heap")
    assert after["capture"]["approximate"] and f"{page:#x}" in after["warnings"][0]
    assert 0 < before["total"]["blocks"] - after["total"]["blocks"] <= 64
    assert row(target.ask("owners"), owner="census!g_blocks")["blocks"] > 20000
