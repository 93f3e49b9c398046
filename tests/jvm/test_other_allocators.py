"""A JVM's leaks have the same first finding under every allocator."""
import os
import struct

import pytest

from tests.harness import QUICK, row
from tests.java import COLD
from tests.jvm.test_owners import FAULTS, check_first_finding

ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
JEMALLOC = {"LD_PRELOAD": ALLOCATORS[0]}
WHOLE = "--max-pause", "none"
# The short form tries each fault on one allocator.
PAIRS = [(main, allocator) for number, main in enumerate(FAULTS) for allocator in ALLOCATORS
         if not QUICK or allocator == ALLOCATORS[number % len(ALLOCATORS)]]

pytestmark = pytest.mark.any_jdk


@pytest.mark.parametrize("main, allocator", PAIRS)
def test_the_first_finding_is_the_fault(jdk, start, main, allocator):
    flags = [COLD] + ["-Xmn96m"] * (main == "GzipAwaitingGc")
    target = start(*jdk.command(main, jdk.library("jnileak.c"), flags=flags),
                   env={"LD_PRELOAD": allocator})
    stated = target.grow()
    check_first_finding(target.ask("why", *WHOLE), stated, *FAULTS[main])


def test_a_sampled_recording_keeps_the_holders(jdk, start):
    target = start(*jdk.command("DirectBufferCache", flags=[COLD]), env=JEMALLOC)
    stated = target.grow()
    target.text("record", "start", "--sample", "512k")
    stated += target.grow()
    finding = row(target.ask("why"), owner="DirectBufferCache.TILES")
    assert finding["bytes"] == pytest.approx(stated, rel=0.01)
    assert finding["frames"][finding["leading_frame"]]["function"] == "DirectBufferCache.loadTile"


def test_a_buffer_that_was_freed_early_holds_nothing(jdk, start):
    target = start(*jdk.command("FreedEarly"), env=JEMALLOC)
    owners = target.ask("owners")
    kept = row(owners, owner="FreedEarly.KEPT")
    assert kept["bytes"] == pytest.approx(target.facts["bytes"], rel=0.1)
    assert [each for each in owners["rows"]
            if each["owner"].startswith("FreedEarly") and each["blocks"]] == [kept]


def test_the_spare_end_of_a_zlib_block_holds_nothing(jdk, start):
    """A Deflater's state has 5,952 bytes, in a slot of 6,144 that keeps its earlier contents."""
    target = start(*jdk.command("DeflaterLeak", flags=[COLD]), env=JEMALLOC)
    target.grow(1)
    why, blocks, leaks = target.ask_all("why", "blocks --list", "leaks --list", flags=WHOLE)
    lost = struct.pack("Q", int(leaks["rows"][0]["address"], 16))
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        def word(address):
            return struct.unpack("Q", os.pread(memory.fileno(), 8, address))[0]

        starts = {int(each["address"], 16): each["size"] for each in blocks["rows"]}
        states = [at for at, size in starts.items()
                  if size == 6144 and word(at) in starts and word(word(at) + 56) == at]
        for state in states:
            os.pwrite(memory.fileno(), lost, state + 6000)
    for result in why, target.ask("why", *WHOLE):
        assert row(result, owner="DeflaterLeak.SESSIONS")["count"] == 6 * len(states)
