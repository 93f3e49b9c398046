"""Programs that are hard on a recorder."""
import json
import os
import struct

import pytest

from tests.harness import MIB, RECORDER, WHYMEM, build, execute, row, run, site_bytes
from tests.scribbling import scribble, segments


def preloaded(start, *arguments, options=()):
    return start(WHYMEM, "run", *options, "--", build("awkward.c", "-fno-optimize-sibling-calls"),
                 *arguments)


def test_a_guard_page_among_the_frames(start):
    sites = preloaded(start, "guard").ask("sites")
    assert site_bytes(sites, "descend") == site_bytes(sites, "guard_page") == 10


def test_changes_of_protection(start):
    sites, why = preloaded(start, "protections").ask_all("sites", "why")
    assert [site_bytes(sites, name) / MIB for name in (
        "commit_ends", "commit_middle", "lock_and_unlock", "seal")] == [2, 6, 0, 1]
    assert row(sites, kind="thread-stack")["blocks"] == 1
    assert why["ledger"]["shared"] == 0


def test_a_thread_that_a_signal_holds_inside_a_hook(start):
    status = preloaded(start, "held").ask("record", "status")
    assert (status["state"], status["warnings"]) == ("recording", [])


def test_sampling_goes_on_after_a_failed_allocation(start):
    total = preloaded(start, "failure", options=["--sample", "64k"]).ask("sites")["total"]
    assert total["bytes"] == pytest.approx(50_000_000, rel=0.25)


def test_full_tables_shrink_again(start):
    target = preloaded(start, "cap", options=["--cap", "2M"])
    assert target.ask("record", "status")["total"]["dropped_blocks"] > 0
    assert site_bytes(target.ask("sites"), "leaf") == 10_000


def test_a_destructor_under_dlclose(start):
    library = build("constructed.c", "-shared", "-fPIC", "-DNAME=construct", "-DWHEN=destructor")
    assert row(preloaded(start, "unload", library).ask("sites"), bytes=1234)["complete"]


def test_a_timed_wait_that_a_snapshot_has_interrupted(start):
    """The kernel resumes it under another number. If it ended early, the program would exit."""
    target = start(build("awkward.c")).settle()
    target.text("why")
    assert target.ask("record", "--for", "10ms")["warnings"] == []
    assert target.settle().ask("record", "status")["state"] == "stopped"


@pytest.mark.parametrize("sanitizer", ["address", "leak"])
def test_a_program_with_a_sanitizer_runs_unrecorded(sanitizer):
    program = build("churn.c", f"-fsanitize={sanitizer}")
    done = run("run", "--", program, 1, 1000, 100, env={"LSAN_OPTIONS": "detect_leaks=0"})
    assert done.returncode == 0 and "sanitizer" in done.stderr and "live_blocks" in done.stdout


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
def test_an_allocator_whose_symbols_cannot_be_patched(start, layout):
    """Without separate code, the symbols share a page with it, as those of arm64's libc do."""
    allocator = build("own_malloc.c", "-shared", "-fPIC", "-fno-builtin", f"-Wl,-z,{layout}")
    target = start(build("no_writable_code.c", "-DACTION=SECCOMP_RET_ERRNO|1"), "/usr/bin/env",
                   f"LD_PRELOAD={allocator}:{RECORDER}", "LD_BIND_NOW=1", build("lost_blocks.c"))
    assert target.grow(1)
    status, sites = target.ask("record", "status"), target.ask("sites")
    assert site_bytes(sites, "parse_header") > 0
    assert sites["capture"]["approximate"] == (layout == "noseparate-code")
    for result in status, sites:
        assert ("are loaded later" in str(result["warnings"])) == (layout == "noseparate-code")


def test_damaged_tables(start, tmp_path):
    target = start(build("churn.c"), "2", "2000", "1000", env={"LD_PRELOAD": RECORDER})
    saved = target.settle().save(tmp_path / "saved")
    whole = saved.ask("sites")["total"]["blocks"]
    # A round that hits the header leaves nothing to read, and `sites` then fails.
    runs = [damaged.run("--json", *execute("why", "leaks", "sites"))
            for damaged in scribble(saved, {"recorder"}, 20, 100)]
    assert all(len(each.stdout.splitlines()) >= 2 for each in runs)
    answers = [json.loads(each.stdout.splitlines()[2]) for each in runs if each.returncode == 0]
    assert any(0 < sites["total"]["blocks"] < whole and "cannot be read" in str(sites["warnings"])
               for sites in answers)


def test_each_word_of_a_damaged_header(start, tmp_path):
    """The first three words identify the recorder, and the header has 28."""
    target = start(build("churn.c"), "2", "2000", "1000", env={"LD_PRELOAD": RECORDER})
    saved = target.settle().save(tmp_path / "saved")
    resident, image = saved.ask("why")["total"]["bytes"], saved.name.read_bytes()
    header, = (offset + at for address, offset, size in segments(image)
               for at in range(0, size, 4096)
               if image.startswith(b"whymem R" + struct.pack("<Q", address + at), offset + at))
    with saved.name.open("r+b") as file:
        for at in range(header + 3 * 8, header + 28 * 8, 8):
            os.pwrite(file.fileno(), b"\x85" * 8, at)
            why = saved.run("--json", *execute("why", "leaks", "sites")).stdout.splitlines()[0]
            assert json.loads(why)["total"]["bytes"] == resident, at - header
            os.pwrite(file.fileno(), image[at:at + 8], at)
