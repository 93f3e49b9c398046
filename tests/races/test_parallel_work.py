"""Each kind of parallel work, for a whymem that was built with ThreadSanitizer.

On x86-64 a race seldom changes a result. On arm64, whose memory is less ordered, it can.
"""
import os
import subprocess

import pytest

from tests.harness import WHYMEM, build, row

UNHURRIED = ["--max-pause", "none"]


@pytest.fixture(autouse=True)
def sanitizer(monkeypatch):
    """A report ends whymem with a status that the harness refuses."""
    assert b"__tsan_init" in subprocess.check_output(["nm", WHYMEM])
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("whymem starts no threads on one core")
    monkeypatch.setenv("TSAN_OPTIONS", "exitcode=99 halt_on_error=1")


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_the_copy_the_walk_and_the_search(dumping, compiler):
    target = dumping(build("crossed.c", compiler=compiler)).settle()
    leaks = target.ask("leaks", *UNHURRIED)
    assert leaks["total"]["blocks"] == target.facts["lost_blocks"]
    owners = target.crash().ask("owners")
    assert owners["rows"][0]["blocks"] >= target.facts["held_blocks"]


def test_several_arenas(start):
    target = start("bigheap.c", 300000, 4).settle()
    assert target.ask("leaks", *UNHURRIED)["total"]["blocks"] == target.facts["leaked_blocks"]


def test_a_tracked_copy(start):
    target = start("crossed.c").settle()
    leaks = target.ask("leaks", "--track", *UNHURRIED)
    assert leaks["total"]["blocks"] == target.facts["lost_blocks"]


def test_the_debug_information_of_several_modules(start):
    library = build("plugin.c", "-g", "-gz", "-shared", "-fPIC")
    target = start(build("typed.c", "-g", "-gz"), env={"LD_PRELOAD": str(library)}).settle()
    assert row(target.ask("why", *UNHURRIED), owner="cache, a local of main")
