"""A disk that is full or fills up, and a memory limit that whymem shares with the target."""
import contextlib
import os
import random
import re
import time
from pathlib import Path

import pytest

from tests.harness import MIB
from tests.soak.faults import JOBS, Attempt, check_unharmed, enduring, share


@pytest.fixture
def disk(root, start, tmp_path):
    """32 MiB, mounted in a namespace of its own."""
    holder = start("unshare", "--mount", "sh", "-c",
                   'mount -t tmpfs -o size=32m none "$0" && echo && read a', tmp_path)
    return Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(disk, left):
    room = os.statvfs(disk)
    with open(disk / "filler", "ab") as filler, contextlib.suppress(OSError):
        os.posix_fallocate(filler.fileno(), filler.tell(), room.f_bavail * room.f_bsize - left)


@pytest.mark.parametrize("job, size", [("save", 8 * MIB), ("report", 64 << 10)])
def test_a_full_disk(disk, job, size):
    generator, failures = random.Random(job), 0
    with enduring() as target:
        for turn in range(share(10)):
            (disk / "written").write_text("a page for the earlier file")
            if turn % 2 == 0:
                fill(disk, turn and generator.randrange(size))
            with Attempt(target, job, disk) as attempt:
                if turn % 2:
                    while attempt.is_under_way() and not any(disk.glob("written.*")):
                        pass
                    time.sleep(generator.random() * 0.002)
                    fill(disk, 0)
                failure = attempt.finish()
            assert not failure or re.search("No space left|too little free space", failure)
            failures += bool(failure)
            attempt.check_output()
            check_unharmed(target)
            (disk / "filler").unlink()
    assert failures


def count_kills(cgroup):
    events = next(filter(Path.exists, [cgroup / "memory.events", cgroup / "memory.oom_control"]))
    return int(re.search(r"oom_kill (\d+)", events.read_text())[1])


@pytest.mark.parametrize("spills", [True, False])
def test_a_tight_memory_limit(cgroup, tmp_path, spills):
    """The target is the larger by far, so the kernel would take it first."""
    generator = random.Random(spills)
    inside = ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh"]
    limit = next(filter(Path.exists, [cgroup / "memory.max", cgroup / "memory.limit_in_bytes"]))
    options = ["--max-pause", "none", "--spill-dir", "/var/tmp" if spills else "/dev/shm"]
    for turn in range(share(10)):
        job = list(JOBS)[turn % len(JOBS)]
        limit.write_text(str(400 * MIB))
        with enduring(job, blocks=300000, prefix=inside) as target:
            room = int(int(os.environ.get("ROOM", 8)) * MIB * 16 ** generator.random() ** 2)
            limit.write_text(str(target.rollup("Anonymous") + room))
            with Attempt(target, job, tmp_path, *options, prefix=inside) as attempt:
                failure = attempt.finish()
            assert count_kills(cgroup) == 0, (job, room)
            assert not failure or "memory" in failure
            attempt.check_output()
            check_unharmed(target)
