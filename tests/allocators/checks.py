"""What must hold under every allocator. Each check takes a running census.c."""
import os

from tests.harness import QUICK, row
from tests.heap_checks import check_findings_add_up

STOPS = int(os.environ.get("STOPS", 10 if QUICK else 200))


def read_list(path):
    """The held blocks and the lost ones, each from an address to a usable size."""
    blocks = {"held": {}, "lost": {}}
    for line in path.read_text().splitlines():
        state, address, size = line.split()
        blocks[state][int(address, 16)] = int(size)
    return blocks["held"], blocks["lost"]


def ends(result):
    """An aligned block may begin inside its slot, so blocks are compared by their ends."""
    return {int(each["address"], 16) + each["size"]: each["size"] for each in result["rows"]}


def check_exact(subject, path, allocator, extras=16):
    """EXTRAS is how many blocks the C library and the allocator may have for themselves."""
    held, lost = read_list(path)
    heap, blocks, leaks, owners, why = subject.ask_all(
        "heap", "blocks --list", "leaks --list", "owners", "why")
    assert heap["allocator"] == allocator and not why["capture"]["approximate"]
    assert [each for each in why["warnings"] if "no file was found" not in each] == []
    found, stated = ends(blocks), {**held, **lost}
    assert [hex(address) for address, size in stated.items()
            if found.get(address + size, 0) < size] == []
    assert sum(found[address + size] != size for address, size in stated.items()) < len(stated) / 40
    assert len(found) - len(stated) <= extras
    # A stale word on a stack or in a register can hide a lost block.
    lost_ends = {address + size for address, size in lost.items()}
    assert set(ends(leaks)) <= lost_ends and len(leaks["rows"]) >= len(lost) - 8
    of_program = [each["blocks"] for each in owners["rows"] if each["owner"].startswith("census!")]
    assert 0 <= sum(of_program) - len(held) <= extras
    check_findings_add_up(why)
    assert why["ledger"]["anonymous"] < 0.02 * why["total"]["bytes"]
    free = sum(each["resident_bytes"] for each in heap["free_parts"])
    assert free == why["ledger"]["malloc-free"]
    return heap


def check_busy(target):
    batch = min(STOPS, 25)
    results = [each for _ in range(STOPS // batch) for each in
               target.ask_all(*["leaks", "refresh"] * batch, flags=["--max-pause", "none"])]
    assert [each["rows"] for each in results if each["total"]["blocks"]] == []
    assert sum(each["capture"]["approximate"] for each in results) <= max(1, STOPS // 50)


def check_pinned(target):
    finding = row(target.ask("why"), kind="malloc-free")
    most = finding["pinning_owners"][0]
    assert most["owner"] == "census!g_survivors" and most["pinned_bytes"] >= finding["bytes"] / 3
    assert "census!g_survivors holds" in finding["detail"]
    assert 200 <= finding["pinning_sizes"][0]["size"] <= 256


def check_vectors(target):
    leaks, owners = target.ask_all("leaks", "owners")
    assert row(owners, owner="census!g_vectors")["blocks"] == 500
    assert leaks["total"]["blocks"] >= 498
