"""What must hold for programs that count their own blocks, on any version of glibc."""
from tests.harness import row


def check_bigheap(target):
    facts = target.facts
    heap, leaks, owners = target.settle().ask_all("heap", "leaks", "owners")
    assert heap["allocator"] == "glibc"
    assert heap["warnings"] == [] and not heap["capture"]["approximate"]
    if int(target.proc("maps").partition("-")[0], 16) >> 32:
        assert leaks["total"]["blocks"] == facts["leaked_blocks"]
        assert leaks["total"]["bytes"] == facts["leaked_bytes"]
        assert leaks["total"]["direct_blocks"] == facts["leak_chains"] + facts["leak_rings"]
        assert owners["rows"][0]["blocks"] == facts["reachable_blocks"]
        assert owners["rows"][0]["bytes"] == facts["reachable_bytes"]
    else:
        # The heap of a program that is not position independent lies so low that a size or a count
        # among its globals can pass for a pointer, and hold a lost group of four.
        assert facts["leaked_blocks"] - 12 <= leaks["total"]["blocks"] <= facts["leaked_blocks"]
    assert owners["total"]["blocks"] + leaks["total"]["blocks"] == heap["total"]["blocks"]

    # libc has a tcache and a TLS vector for each thread, and a few more in a static program.
    of_libc = heap["total"]["blocks"] - facts["reachable_blocks"] - facts["leaked_blocks"]
    assert 0 <= of_libc <= 2 * facts["threads"] + 6
    counted = facts["mallinfo"]
    assert abs(heap["total"]["system_bytes"] - counted["arena"] - counted["hblkhd"]) < 16
    assert row(heap, name="mapped chunks")["blocks"] == counted["hblks"]
    # mallinfo takes the chunks of a tcache for used ones.
    in_tcaches = heap["total"]["cached_bytes"] - counted["fsmblks"]
    assert heap["total"]["free_bytes"] == counted["fordblks"] + in_tcaches
    return heap


def check_random_heap(target):
    facts = target.facts
    leaks, owners = target.settle().ask_all("leaks", "owners")
    assert leaks["warnings"] == []
    held = owners["rows"][0]
    assert (held["blocks"], held["bytes"]) == (facts["held_blocks"], facts["held_bytes"])
    lost = leaks["total"]
    assert (lost["blocks"], lost["bytes"]) == (facts["lost_blocks"], facts["lost_bytes"])


def check_findings_add_up(why):
    assert sum(each["bytes"] for each in why["rows"] if each["resident"]) == why["total"]["bytes"]
    assert all(each["bytes"] <= each["allocated_bytes"] for each in why["rows"])
