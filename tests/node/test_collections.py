"""A look at a busy process is right wherever V8's collector was stopped."""
import os
import subprocess

import pytest

from tests.harness import MIB, QUICK, functions
from tests.node.checks import WHOLE, counts_of
from tests.node.versions import start_script

LOOKS = int(os.environ.get("LOOKS", 1 if QUICK else 10))
# The argument of the script, V8's flags, and a part of a function's name in such a collection.
MODES = {
    "scavenge": (["minor"], [], "Scaveng"),
    "compaction": (["major"], ["--compact-on-every-full-gc"], "Evacuat"),
    "marking": ([], ["--stress-incremental-marking"], "Marking"),
    "sweeping": (["major"], [], "Sweep"),
}


@pytest.mark.repeats
@pytest.mark.parametrize("mode", [
    mode if mode == "compaction" else pytest.param(mode, marks=pytest.mark.long) for mode in MODES])
def test_busy(node, mode):
    arguments, flags, function = MODES[mode]
    inside = 0
    copies_late = subprocess.check_output([node, "--version"]).startswith(b"v24.")
    with start_script(node, "busy.js", *arguments, flags=flags) as target:
        for _ in range(LOOKS):
            why, objects, leaks, threads = target.ask_all(
                "why --top 0", "objects --top 0", "leaks", "threads", flags=WHOLE)
            stacks = [str(functions(each)) for each in threads["rows"]]
            inside += any(function in each for each in stacks)
            # Each thread of that scavenger may have moved an object that it has not copied yet.
            unfinished = copies_late * sum("Scaveng" in each for each in stacks)
            assert unfinished or not why["warnings"]
            assert all("led to no object, so" in each for each in why["warnings"])
            held = next(each for each in why["rows"]
                        if each["verdict"] == "held" and each["kind"] == "js-heap")
            assert held["owner"] == "sessions in busy.js" and 20 * MIB < held["bytes"] < 25 * MIB
            # One more may be on its way into the map, and another on its way out.
            assert 20000 - unfinished <= counts_of(objects)["Session"] <= 20004
            assert leaks["total"]["bytes"] < 64 * 1024
    print(f"{inside} of {LOOKS} looks were during {mode}")


@pytest.mark.long
def test_torn_copy(node):
    with start_script(node, "busy.js", "major", flags=["--compact-on-every-full-gc"]) as target:
        for _ in range(LOOKS):
            why = target.ask("why", "--top", "0", "--max-pause", "1ms")
            verdicts = {each["owner"]: each for each in why["rows"] if each["kind"] == "js-heap"}
            assert (any(each["verdict"] == "unexplained" for each in verdicts.values()) or
                    verdicts["sessions in busy.js"]["bytes"] > 16 * MIB)
