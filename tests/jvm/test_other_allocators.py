"""Java owners under an allocator that cannot be walked, with no recording."""
import pytest

from tests.harness import row
from tests.heap_checks import check_findings_add_up
from tests.java import COLD
from tests.jvm.test_owners import FAULTS

JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}


@pytest.mark.parametrize("main", [name for name in FAULTS if FAULTS[name][0] != "lost"])
def test_the_holder_is_named(jdk, start, main):
    flags = [COLD] + ["-Xmn96m"] * (main == "GzipAwaitingGc")
    target = start(*jdk.command(main, flags=flags), env=JEMALLOC)
    stated = target.grow()
    why, owners, leaks = target.ask_all("why", "owners", "leaks", flags=["--max-pause", "none"])
    verdict, owner, step, advice = FAULTS[main]
    finding = max((each for each in why["rows"] if each["owner"]), key=lambda each: each["bytes"])
    assert (finding["verdict"], finding["owner"]) == (verdict, owner)
    assert 0.9 * stated <= finding["bytes"] <= 1.2 * stated
    assert step in " > ".join(finding["path"]) and advice in finding["advice"]
    check_findings_add_up(why)
    assert row(owners, owner=owner)["resident_bytes"] >= finding["bytes"]
    assert owners["capture"]["approximate"] and "direct buffers" in owners["warnings"][0]
    assert leaks["total"]["bytes"] is None


@pytest.mark.any_jdk
def test_memory_of_no_stated_size_stays_unexplained(jdk, start):
    target = start(*jdk.command("UnsafeLeak", flags=[COLD]), env=JEMALLOC)
    stated = target.grow()
    findings = target.ask("why")["rows"]
    assert findings[0]["verdict"] == "unexplained" and findings[0]["bytes"] > stated
    assert "lost" not in [each["verdict"] for each in findings]


@pytest.mark.any_jdk
def test_a_sampled_recording_keeps_the_holders(jdk, start):
    target = start(*jdk.command("DirectBufferCache", flags=[COLD]), env=JEMALLOC)
    stated = target.grow()
    target.text("record", "start", "--sample", "512k")
    stated += target.grow()
    finding = row(target.ask("why"), owner="DirectBufferCache.TILES")
    assert finding["bytes"] == pytest.approx(stated, rel=0.01)
    assert finding["frames"][finding["leading_frame"]]["function"] == "DirectBufferCache.loadTile"
    assert "without --sample" in target.run("sites", "--lost").stderr


def test_zgc_has_its_zlib_streams_scanned_for(jdk, start):
    flags = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC"] * (jdk.release >= 17)
    target = start(*jdk.command("DeflaterLeak", flags=[COLD, *flags]), env=JEMALLOC)
    stated = target.grow()
    first = target.ask("why")["rows"][0]
    assert "Deflater" in first["owner"] and first["bytes"] == pytest.approx(stated, rel=0.1)


def test_a_buffer_that_was_freed_early_holds_nothing(jdk, start):
    target = start(*jdk.command("FreedEarly"), env=JEMALLOC)
    owners = target.ask("owners")
    assert row(owners, owner="FreedEarly.KEPT")["bytes"] == target.facts["bytes"]
    assert owners["total"]["bytes"] - owners["total"]["file_bytes"] < 1.1 * target.facts["bytes"]
