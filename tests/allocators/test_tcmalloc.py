"""The heap of gperftools' tcmalloc, against the program's own list and tcmalloc's own counter."""
import os
import struct

import pytest

from tests import conda
from tests.allocators.checks import check_busy, check_exact, read_list
from tests.harness import MIB, build, row

MINIMAL = {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}
FULL = {"LD_PRELOAD": "libtcmalloc.so.4"}
SAMPLING = {"TCMALLOC_SAMPLE_PARAMETER": "524288"}


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def check_census(target, path):
    heap = check_exact(target.settle(), path, "tcmalloc", extras=24)
    assert heap["total"]["bytes"] == target.facts["allocated"]


def check_sampled(target, path):
    """A sampled block has pages of its own, and tcmalloc counts all of them as used."""
    held, lost = read_list(path)
    blocks, leaks, why = target.settle().ask_all("blocks --list", "leaks --list", "why")
    found = {int(each["address"], 16): each["size"] for each in blocks["rows"]}
    assert all(found[address] >= size for address, size in {**held, **lost}.items())
    assert any(found[address] > size for address, size in held.items())
    assert sum(found.values()) == target.facts["allocated"] and why["warnings"] == []
    assert len(lost) - 8 <= len(leaks["rows"])
    assert {int(each["address"], 16) for each in leaks["rows"]} <= set(lost)


def test_live_and_from_a_core(dumping, tmp_path):
    target = dumping(build("census.c", "-s"), "list", tmp_path / "list", env=MINIMAL)
    check_census(target, tmp_path / "list")
    assert [each for each in target.ask("maps")["rows"] if each["label"] == "[heap]"] == []
    core = target.crash()
    check_exact(core, tmp_path / "list", "tcmalloc")
    (tmp_path / "empty").mkdir()
    bare = core.ask("heap", "--sysroot", tmp_path / "empty")
    assert bare["total"]["bytes"] == target.facts["allocated"]


@pytest.mark.parametrize("env", [
    long(FULL), long({**MINIMAL, "TCMALLOC_SKIP_SBRK": "true"}),
    long({**MINIMAL, "TCMALLOC_AGGRESSIVE_DECOMMIT": "true"}),
    long({"LD_PRELOAD": "libtcmalloc_minimal.so.4 libtcmalloc.so.4"})], ids=str)
def test_its_settings(start, tmp_path, env):
    target = start("census.c", "list", tmp_path / "list", env=env)
    heap = check_exact(target.settle(), tmp_path / "list", "tcmalloc")
    # A second copy has a few blocks of its own.
    of_second = 64 if " " in env["LD_PRELOAD"] else 0
    assert 0 <= heap["total"]["bytes"] - target.facts["allocated"] <= of_second


def test_the_heap_profiler_holds_no_block(start, tmp_path):
    env = {**FULL, "HEAPPROFILE": tmp_path / "profile"}
    check_census(start("census.c", "list", tmp_path / "list", env=env), tmp_path / "list")


def test_sampling(start, tmp_path):
    env = {**FULL, **SAMPLING}
    check_sampled(start("census.c", "list", tmp_path / "list", env=env), tmp_path / "list")


@pytest.mark.long
@pytest.mark.parametrize("version", ["2.7", "2.18.1"])
def test_other_versions(start, tmp_path, version):
    folder, path = conda.unpack(f"gperftools={version}") / "lib", tmp_path / "list"
    minimal = {"LD_PRELOAD": folder / "libtcmalloc_minimal.so"}
    full = {"LD_PRELOAD": folder / "libtcmalloc.so"}
    for env in minimal, {**full, "HEAPPROFILE": tmp_path / "profile"}:
        check_census(start("census.c", "list", path, env=env), path)
    check_sampled(start("census.c", "list", path, env={**full, **SAMPLING}), path)
    check_busy(start("census.c", "busy", env=minimal))


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=str)
@pytest.mark.long
def test_inside_a_stripped_program(start, tmp_path, flags):
    program = build("census.c", "-s", *flags, "-Wl,-u,MallocExtension_GetNumericProperty",
                    "-l:libtcmalloc_minimal.a", "-lstdc++", "-lm")
    check_census(start(program, "list", tmp_path / "list"), tmp_path / "list")
    check_busy(start(program, "busy"))


@pytest.mark.long
def test_beside_glibcs_malloc(start, tmp_path):
    """Both take their memory from the same brk heap."""
    program = build("census.c", "-s", "-Dmalloc=tc_malloc", "-Dfree=tc_free",
                    "-Dposix_memalign=tc_posix_memalign", "-Dmalloc_usable_size=tc_malloc_size",
                    "-lc", "-ltcmalloc_minimal")
    target = start(program, "list", tmp_path / "list").settle()
    heap = check_exact(target, tmp_path / "list", "tcmalloc")
    assert row(heap, name="tcmalloc")["bytes"] == target.facts["allocated"]
    assert row(heap, name="main arena")["blocks"] > 0


def test_a_busy_target(start):
    check_busy(start("census.c", "busy", env=MINIMAL))


def test_free_spans(start):
    target = start("census.c", "burst", env={**MINIMAL, "TCMALLOC_RELEASE_RATE": "0"})
    first = target.ask("why")["rows"][0]
    assert first["verdict"] == "retained" and first["free_parts"][0]["name"] == "free spans"
    assert first["trimmable_bytes"] >= 58 * MIB and "TCMALLOC_RELEASE_RATE" in first["advice"]


def overwrite(target, label, old, new):
    """Replaces the bytes OLD wherever they are in the regions that have LABEL in their label."""
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for region in target.ask("maps")["rows"]:
            address = int(region["start"], 16)
            data = os.pread(memory.fileno(), region["size_bytes"], address) if (
                label in region["label"]) else b""
            if old in data:
                os.pwrite(memory.fileno(), data.replace(old, new), address)


def test_a_damaged_record_costs_one_span(start, tmp_path):
    target = start("census.c", "list", tmp_path / "list", env=MINIMAL).settle()
    before, leaks = target.ask_all("heap", "leaks")
    page = next(address for address, size in read_list(tmp_path / "list")[0].items()
                if size == 64) >> 13
    overwrite(target, "tcmalloc's records", struct.pack("QQ", page, 1), b"\xff" * 16)
    after = target.ask("heap")
    assert after["capture"]["approximate"] and f"{page << 13:#x}" in after["warnings"][0]
    assert 0 < before["total"]["blocks"] - after["total"]["blocks"] <= 128
    assert target.ask("leaks")["total"]["blocks"] <= leaks["total"]["blocks"]
    assert row(target.ask("owners"), owner="census!g_blocks")["blocks"] > 20000


def test_another_layout_is_named_and_not_counted(start):
    target = start("census.c", "pinned", env=MINIMAL).settle()
    overwrite(target, "libtcmalloc_minimal", struct.pack("4I", 8, 16, 32, 48), bytes(16))
    heap, why = target.ask_all("heap", "why")
    assert heap["allocator"] == "tcmalloc" and heap["total"]["bytes"] is None
    assert "fails the checks" in heap["warnings"][0] and why["rows"][0]["verdict"] == "unexplained"
