"""Each way of looking gives the program's own answer, and the same one as on x86-64."""
import json

import pytest

from tests.allocators.test_alike import PRELOADS
from tests.allocators.test_trim import KEEPING
from tests.arm64.guest import NEWEST
from tests.harness import MIB, ROOT, Subject, Target, build, functions, row, site_bytes
from tests.kernels.guest import GuestSubject
from tests.recording import BLOCKS, MAPPINGS, check_cases
from tests.record.test_musl import CASES

long = pytest.mark.long
RUN = ["whymem", "run", "--"]


def summary(target):
    """What comes first in `why` and in `sites`, after one recorded batch."""
    assert target.ask("record", "start")["state"] == "recording"
    stated = target.grow(1)
    why, sites = target.ask_all("why", "sites")
    finding, site = why["rows"][0], sites["rows"][0]
    assert why["warnings"] == [] and site["complete"]
    return (stated, finding["verdict"], finding["owner"], finding["bytes"] // MIB, site["blocks"],
            functions(site)[site["leading_frame"]])


@pytest.mark.parametrize("source", ["lost_blocks.c", "session_registry.cpp"])
def test_the_same_first_finding_and_top_site(start, source):
    with Target(build(source)) as here:
        assert summary(start(source)) == summary(here)


def test_a_snapshot_and_a_page_cross_over(guest, start, tmp_path):
    target = start("enduring.c", 2000)
    target.text("record", "start")
    target.text("save", "/tmp/saved")
    there = GuestSubject(guest, "/tmp/saved")
    here = Subject(guest.fetch("/tmp/saved", tmp_path / "saved"))
    for command in "owners", "sites":
        assert here.ask(command)["rows"] == there.ask(command)["rows"] != []
    there.text("report", "-o", "/tmp/page.html")
    page = guest.fetch("/tmp/page.html", tmp_path / "page.html").read_text()
    assert (ROOT / "inspector/report/page/page.css").read_text() in page


def test_a_fork_as_the_snapshot(start):
    target = start("enduring.c", 2000)
    owners = target.ask("owners", "--fork")
    assert (owners["warnings"], owners["capture"]["method"]) == ([], "fork")
    assert row(owners, owner="enduring!g_kept")["blocks"] == 2000
    assert target.count() == 0 and target.proc("task/*/children") == ""


def test_a_tracked_copy_is_exact(guest, start):
    program = guest.build("churning.c", "-no-pie", f"-DPAGE={guest.page_bytes}")
    target = start(program, 1)
    saved = target.ask("save", "/tmp/tracked", "--track")
    if guest.text("uname -r").startswith("6.1."):
        # It has neither soft-dirty bits nor write protection through userfaultfd.
        assert saved["capture"]["method"] != "track" and "--track" in saved["warnings"][0]
    else:
        assert (saved["warnings"], saved["capture"]["method"]) == ([], "track")
        guest.text(f"kill -STOP {target.pid}")
        compared = json.loads(guest.text(f"{program} 1 /tmp/tracked"))
        assert compared["differences"] == 0 and compared["steps"]
    guest.text("rm /tmp/tracked")


@pytest.mark.parametrize("allocator", [pytest.param(name, marks=[long] * (name != "glibc"))
                                       for name in PRELOADS])
def test_trim(guest, start, allocator):
    env = {**KEEPING, "LD_PRELOAD": PRELOADS[allocator]}
    target = start("trimmable.c", "burst", env=env).settle()
    before = target.rollup()
    assert target.ask("trim")["rows"][0]["allocator"] == allocator
    if allocator == "tcmalloc" and guest.page_bytes > 8192:
        # It gives up at the first free span that holds no whole page, whoever calls it.
        own = start("trimmable.c", "trimmed_by_tcmalloc", env=env).settle()
        assert target.rollup() < own.rollup() + MIB
    else:
        assert before - target.rollup() > 55 * MIB
    assert target.count() == 0


@pytest.mark.parametrize("prefix, flags, preload", [
    pytest.param([], [], "", id="injected"), pytest.param(RUN, [], "", id="run", marks=long),
    pytest.param([], ["-fomit-frame-pointer", "-no-pie"], "", id="no-pointer", marks=long),
    *(pytest.param([], [], library, id=name, marks=long) for name, library in PRELOADS.items()
      if library)])
def test_every_way_to_allocate(guest, start, prefix, flags, preload):
    program = guest.build("allocating.cpp", "-rdynamic", "-fno-optimize-sibling-calls",
                          f"-DPAGE_BYTES={guest.page_bytes}", *flags)
    target = start(program, prefix=prefix, env={"WORD": "hello", "LD_PRELOAD": preload})
    assert prefix or target.ask("record", "start")["state"] == "recording"
    for name in "thread_stacks", "on_small_stack", "in_handler", "in_coroutine", "realigned":
        target.tell(name)
    assert target.tell("forked") == "1"
    # mimalloc is built as C, so its operator new aborts and does not throw.
    assert "mimalloc" in preload or target.tell("thrown") == "88"
    sites = check_cases(target, BLOCKS + MAPPINGS)
    assert all(each["complete"] for each in sites["rows"] if "main" in functions(each))
    assert site_bytes(sites, "in_handler") == site_bytes(sites, "realigned") == 4321
    assert row(sites, kind="thread-stack")["bytes"] == 3 * 64 * guest.page_bytes
    assert target.ask("record", "stop")["total"]["bytes"] == 0


@pytest.mark.parametrize("prefix", [pytest.param([], id="injected"),
                                    pytest.param(RUN, id="run", marks=long)])
def test_musl(guest, start, prefix):
    target = start(guest.build_on_musl("on_musl.c", "-fno-optimize-sibling-calls"), prefix=prefix)
    assert prefix or target.ask("record", "start")["state"] == "recording"
    sites = check_cases(target, CASES)
    assert [functions(each) for each in sites["rows"] if not each["complete"]] == []
    assert target.tell("forked") == "1"
    assert target.ask("record", "stop")["total"]["bytes"] == 0


@pytest.mark.parametrize("flags", [[], pytest.param(["-O0"], marks=long)])
def test_each_shape_of_frame(guest, start, flags):
    target = start(guest.build("arm64/frames.c", "-fno-optimize-sibling-calls", *flags), prefix=RUN)
    sites = check_cases(target, ["large_frame", "sized_frame", "signal_in_leaf", "no_table"])
    stacks = {each["bytes"]: functions(each) for each in sites["rows"] if each["complete"]}
    assert stacks[1001][:3] == ["allocate", "large_frame", "main"]
    assert stacks[1002][:3] == ["allocate", "sized_frame", "main"]
    assert stacks[1003][3:6] == ["leaf", "signal_in_leaf", "main"]
    assert stacks[3 * 1004][:4] == ["allocate", "call_without_table", "no_table", "main"]


def test_guarded_code_stays_guarded(guest, start):
    """The recorder patches the allocator's symbol table, which is in its code segment."""
    library = guest.build("own_malloc.c", "-shared", "-fPIC", "-fno-builtin", "-nostartfiles",
                          "-mno-outline-atomics")
    target = start("lost_blocks.c", env={"LD_PRELOAD": str(library)})
    target.text("record", "start")
    assert target.grow(1) == site_bytes(target.ask("sites"), "main")
    code = target.proc("smaps | grep -A30 -E 'r-xp.*(own_malloc|libwhymem)' | grep 'VmFlags.* ex'")
    assert {" bt" in line for line in code.splitlines()} == {guest.cpu == NEWEST}


@long
def test_tagged_pointers(guest, start):
    """An allocator may keep a tag in the top byte, as glibc does with memory tagging."""
    library = guest.build("own_malloc.c", "-shared", "-fPIC", "-fno-builtin", "-DTAG=5")
    target = start(guest.build("arm64/frames.c", "-fno-optimize-sibling-calls"),
                   env={"LD_PRELOAD": str(library)})
    target.text("record", "start")
    check_cases(target, ["large_frame"])
