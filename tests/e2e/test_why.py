"""`why` and `maps`: the first finding is the right answer, and the ledger agrees with /proc."""
import pytest

from tests.harness import MIB, build, row


def checked_why(target):
    (why, maps), resident = target.settle().steadily(target.ask_all, "why", "maps")
    total = why["total"]["bytes"]
    assert total == resident == sum(why["ledger"].values())
    assert total == maps["total"]["bytes"] == sum(each["resident_bytes"] for each in maps["rows"])
    assert sum(each["bytes"] for each in why["rows"]) <= total
    assert all(each["advice"] for each in why["rows"])
    return why


def test_session_registry(start):
    target = start("session_registry.cpp")
    stated = target.grow()
    first, second = checked_why(target)["rows"][:2]
    assert (first["verdict"], first["owner"]) == ("held", "session_registry!g_sessions")
    assert first["bytes"] == pytest.approx(stated, rel=0.03)
    assert first["path"][-2:] == ["TlsSession", "field at +0x20: 8,200-byte block"]
    assert second["owner"] == "session_registry!g_routes"


def test_lost_blocks(start):
    target = start("lost_blocks.c")
    stated = target.grow()
    first, second = checked_why(target)["rows"][:2]
    assert (first["verdict"], first["owner"]) == ("lost", None)
    assert first["bytes"] == pytest.approx(stated, rel=0.03)
    assert (second["verdict"], second["owner"]) == ("held", "lost_blocks!lookup_table")


def test_arena_retention(start):
    target = start("arena_retention.c")
    stated = target.grow()
    findings = checked_why(target)["rows"]
    assert (findings[0]["verdict"], findings[0]["kind"]) == ("retained", "malloc-free")
    assert findings[0]["bytes"] == pytest.approx(stated, rel=0.03)
    assert "malloc_trim" in findings[0]["advice"]
    assert "lost" not in [each["verdict"] for each in findings]


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-static",)], ids=" ".join)
def test_mmap_leak(start, flags):
    target = start(build("mmap_leak.c", *flags))
    stated = target.grow()
    first = checked_why(target)["rows"][0]
    assert (first["verdict"], first["kind"], first["owner"]) == ("unexplained", "anonymous", None)
    assert first["bytes"] == pytest.approx(stated, rel=0.01)


def test_an_untouched_calloc_does_not_outrank_a_leak(start):
    why = checked_why(start("holders.c", "untouched"))
    assert why["rows"][0]["verdict"] == "lost"
    assert row(why, owner="holders!g_reserve")["allocated_bytes"] >= 1024 * MIB


def test_a_large_static_array(start):
    first = checked_why(start("holders.c", "static-data"))["rows"][0]
    assert first["owner"] == "holders!g_static_buffer"
    assert first["bytes"] == pytest.approx(24 * MIB, rel=0.1)


def test_600_threads_make_one_finding(start):
    target = start("mappings.c", "threads")
    first = checked_why(target)["rows"][0]
    assert (first["kind"], first["owner"], first["count"]) == (
        "thread-stack", "stack of watchdog-*", 600)
    assert len(target.proc("maps").splitlines()) < 100, "the kernel has merged the stacks"
    stacks = [each for each in target.ask("maps")["rows"] if "watchdog" in each["label"]]
    assert [each["size_bytes"] for each in stacks] == [128 << 10] * 600


def test_threads_that_were_never_joined(start):
    target = start("mappings.c", "unjoined")
    why = checked_why(target)
    assert (why["rows"][0]["kind"], why["rows"][0]["count"]) == ("thread-stack", 300)
    assert "never joined" in why["rows"][0]["summary"]
    assert target.ask("leaks")["total"]["blocks"] == 0


def test_deleted_segments_make_one_finding(start, tmp_path):
    first, second = checked_why(start("mappings.c", "segments", tmp_path))["rows"][:2]
    assert (first["kind"], first["count"], first["bytes"]) == ("file", 40, 40 * MIB)
    assert first["owner"].endswith("/segment-*.log (deleted)")
    assert (second["kind"], second["bytes"]) == ("shared", 8 * MIB)


def test_reservations_zero_pages_and_huge_pages(start):
    target = start("mappings.c", "sparse")
    why = checked_why(target)
    assert why["total"]["bytes"] < 24 * MIB
    assert why["total"]["huge_bytes"] == pytest.approx(target.rollup("AnonHugePages"), abs=8192)
    assert why["total"]["swapped_bytes"] == target.rollup("Swap")


def test_regions_cover_the_mappings_exactly(ranks):
    def joined(ranges):
        result = []
        for start, end in ranges:
            start, end = int(start, 16), int(end, 16)
            result.append((result.pop()[0] if result and result[-1][1] == start else start, end))
        return result

    maps = ranks.ask("maps")
    from_proc = [line.split()[0].split("-") for line in ranks.proc("maps").splitlines()]
    assert joined((each["start"], each["end"]) for each in maps["rows"]) == joined(from_proc)
    assert [each["label"] for each in maps["rows"]].count("mapped chunk") == 2
    largest = ranks.ask("maps", "--top", 2)
    assert [each["kind"] for each in largest["rows"]] == ["malloc-used"] * 2
    assert largest["omitted_rows"] == len(maps["rows"]) - 2


def test_written_data_and_thread_locals(start):
    why = checked_why(start(build("holders.c", "-DLARGE_DATA"), "written-data"))
    assert why["rows"][0]["owner"] == "holders!g_initialized" and why["notes"] == []
    assert why["rows"][1]["bytes"] == pytest.approx(4 * MIB, rel=0.01)


def test_files_with_random_names_make_one_finding(start, tmp_path):
    first = checked_why(start("mappings.c", "temporary-files", tmp_path))["rows"][0]
    assert (first["count"], first["owner"]) == (40, f"{tmp_path}/* (deleted)")
