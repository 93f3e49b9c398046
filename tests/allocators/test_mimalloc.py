"""mimalloc's heap, against the program's own list of blocks."""
import os
import struct

import pytest

from tests import conda
from tests.allocators.checks import check_busy, check_exact, read_list
from tests.harness import MIB, build, row

PRELOADED = {"LD_PRELOAD": "libmimalloc.so.2"}
RENAMED = [f"-D{name}=mi_{name}"
           for name in ("malloc", "free", "posix_memalign", "malloc_usable_size")]
SEGMENT, SLICE = 32 * MIB, 1 << 16


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def beside_glibc(version, source="census.c", *flags):
    """The program calls mi_malloc, and the C library keeps its own malloc. Debian has version 2."""
    folder = None if version == "2" else conda.unpack(f"mimalloc={version}") / "lib"
    places = [f"-L{folder}", f"-Wl,-rpath,{folder}"] if folder else []
    return build(source, *flags, *RENAMED * (source == "census.c"), *places, "-Wl,--no-as-needed",
                 "-lc", "-lmimalloc")


def overwrite(target, words):
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for address, value in words.items():
            os.pwrite(memory.fileno(), struct.pack("Q", value), address)


def record_of(version, block):
    """The record of a small block's page. Version 3.1 has it at the start of the page."""
    if version == "2":
        return (block & -SEGMENT) + 264 + block % SEGMENT // SLICE * 80
    return block & -SLICE


@pytest.mark.parametrize("version", ["2", long("3.4.1")])
def test_live_and_from_a_core(dumping, tmp_path, version):
    program, env = (build("census.c", "-s"), PRELOADED) if version == "2" else (
        beside_glibc(version, "census.c", "-s"), {"MIMALLOC_ARENA_RESERVE": "128MiB"})
    target = dumping(program, "list", tmp_path / "list", env=env).settle()
    heap = check_exact(target, tmp_path / "list", "mimalloc")
    assert heap["total"]["cached_blocks"] > 5000
    assert ("main arena" in [each["name"] for each in heap["rows"]]) == (version != "2")
    core = target.crash()
    check_exact(core, tmp_path / "list", "mimalloc")
    (tmp_path / "empty").mkdir()
    bare = core.ask("heap", "--sysroot", tmp_path / "empty")
    assert row(bare, name="mimalloc")["bytes"] == row(heap, name="mimalloc")["bytes"]


@pytest.mark.long
@pytest.mark.parametrize("version, settings", [
    ("2", ""), ("2", "RESERVE_OS_MEMORY=1GiB"), ("2", "PAGE_RESET=1"), ("2", "EAGER_COMMIT=0"),
    ("3.1.5", ""), ("3.2.8", ""), ("3.3.2", ""), ("3.4.1", "DISALLOW_ARENA_ALLOC=1"),
    ("3.4.1", "ARENA_EAGER_COMMIT=0"), ("3.4.1", "PURGE_DELAY=0"),
    ("3.1.5", "ARENA_RESERVE=32MiB")])
def test_other_versions_and_settings(start, tmp_path, version, settings):
    env = dict([f"MIMALLOC_{settings}".split("=")]) if settings else {}
    target = start(beside_glibc(version), "list", tmp_path / "list", env=env)
    check_exact(target.settle(), tmp_path / "list", "mimalloc")


@pytest.mark.parametrize("version", ["2", long("3.4.1"), long("3.1.5")])
def test_a_busy_target(start, version):
    check_busy(start(beside_glibc(version), "busy"))


@pytest.mark.parametrize("version", ["2", long("3.4.1"), long("3.1.5")])
def test_huge_and_aligned_blocks_and_a_second_heap(start, version):
    target = start(beside_glibc(version, "mimalloc_blocks.c"), "unusual").settle()
    owners, leaks, why = target.ask_all("owners", "leaks", "why")
    large = row(owners, owner="mimalloc_blocks!g_large")
    # A block counts from the start of its slot, which comes at most its alignment earlier.
    assert large["blocks"] == 5 and 0 <= large["bytes"] - target.facts["large_bytes"] <= 38 * MIB
    assert row(owners, owner="mimalloc_blocks!g_in_heap")["bytes"] == 128000
    assert (leaks["total"]["blocks"], leaks["total"]["bytes"]) == (1, target.facts["lost_bytes"])
    assert why["warnings"] == [] and why["ledger"]["anonymous"] < MIB


@pytest.mark.parametrize("version, cures", [
    ("2", ["MIMALLOC_DECOMMIT_DELAY", "MIMALLOC_SEGMENT_DECOMMIT_DELAY"]),
    long("3.4.1", ["MIMALLOC_PURGE_DELAY"])])
def test_free_pages_and_the_advice_on_them(start, version, cures):
    never = dict.fromkeys(cures, "1000000")
    first = start(beside_glibc(version), "burst", env=never).ask("why")["rows"][0]
    assert first["verdict"] == "retained" and first["bytes"] >= 63 * MIB
    assert first["free_parts"][0]["name"].startswith("unpurged pages")
    assert all(f"{name}=0" in first["advice"] for name in cures)
    cured = start(beside_glibc(version), "burst", env=dict.fromkeys(cures, "0"))
    assert cured.ask("why")["ledger"]["malloc-free"] < 16 * MIB


@pytest.mark.parametrize("version, part", [
    ("2", "link"), ("2", "record"), long("2", "blank record"), long("3.1.5", "link"),
    long("3.1.5", "record"), long("3.1.5", "blank record")])
def test_damage_costs_one_page(start, tmp_path, version, part):
    target = start(beside_glibc(version), "list", tmp_path / "list").settle()
    before = target.ask("heap")
    held, lost = read_list(tmp_path / "list")
    slots = {address for address, size in {**held, **lost}.items() if size == 64}
    freed = next(at + 64 for at in sorted(slots) if at + 64 not in slots and at + 128 in slots
                 and at + 64 not in held and at + 96 not in held and at % SLICE < SLICE // 2)
    record = record_of(version, freed)
    overwrite(target, {freed: 0x4141414141414141} if part == "link" else {
        record + offset: 0x4141414141414141 * (part == "record") for offset in range(8, 48, 8)})
    after, owners, leaks = target.ask_all("heap", "owners", "leaks --list")
    assert after["capture"]["approximate"] and "heap damage: mimalloc" in after["warnings"][0]
    assert 0 < abs(before["total"]["blocks"] - after["total"]["blocks"]) <= 1024
    assert row(owners, owner="census!g_blocks")["blocks"] > 19000
    assert not {int(each["address"], 16) for each in leaks["rows"]} & set(held)


@pytest.mark.parametrize("env", [PRELOADED, {}], ids=["preloaded", "beside glibc"])
def test_a_secure_layout_is_named_and_not_counted(start, tmp_path, env):
    """No package has a secure build. Its records have a key where the remote list would be."""
    program = build("census.c") if env else beside_glibc("2")
    target = start(program, "list", tmp_path / "list", env=env).settle()
    overwrite(target, {record_of("2", block) + 40: 0x9e3779b97f4a7c15
                       for block in read_list(tmp_path / "list")[0]})
    why = target.ask("why")
    assert why["ledger"]["malloc-used"] < MIB
    assert why["rows"][0]["verdict"] == "unexplained" and "mimalloc" in why["rows"][0]["summary"]
    assert not env or "secure and debug builds" in why["warnings"][0]
