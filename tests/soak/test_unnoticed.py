"""SOAK mixed commands on a process with a thread in every kind of blocking call."""
import random

import pytest

from tests.blocking import check_natural_end, check_still_blocked, start_blocking
from tests.soak.faults import COUNT

COMMANDS = ["why", "threads", "leaks", "maps", "owners --fork", "heap --max-pause 1ms",
            "heap --max-pause 0", "watch --count 1 --full", "save {}/saved", "report -o {}/page",
            "diff --for 1ms", "record start", "record start --sample 4k", "record pause",
            "record stop", "record --for 1ms", "trim", "owners --track"]


@pytest.mark.parametrize("seccomp", ["strict", "open"])
def test_mixed_commands(root, start, tmp_path, seccomp):
    generator = random.Random(seccomp)
    target = start_blocking(start, seccomp)
    for _ in range(COUNT):
        words = generator.choice(COMMANDS).format(tmp_path).split()
        done = target.run(*words)
        refusals = ["nothing is being", "other settings"] + ["seccomp"] * (seccomp == "strict")
        assert done.returncode == 0 or any(each in done.stderr for each in refusals), done.stderr
        check_still_blocked(target)
    check_natural_end(target)
