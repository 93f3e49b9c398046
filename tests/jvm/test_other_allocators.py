"""A JVM's leaks have the same first finding under every allocator."""
import pytest

from tests.harness import QUICK, row
from tests.java import COLD
from tests.jvm.test_owners import FAULTS, check_first_finding

ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
JEMALLOC = {"LD_PRELOAD": ALLOCATORS[0]}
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
    check_first_finding(target.ask("why", "--max-pause", "none"), stated, *FAULTS[main])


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
