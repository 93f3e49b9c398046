"""A disk that is full or fills up, and a memory limit that whymem shares with the target."""
import contextlib
import os
import random
import re
import time
from pathlib import Path

import pytest

from tests.harness import MIB, build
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


def test_a_full_disk_for_the_spill(root, start, tmp_path):
    """256 MiB of it are left to the target, so the copy of 60 MiB fits only at times."""
    (tmp_path / "spill").mkdir()
    holder = start("unshare", "--mount", "sh", "-c",
                   "truncate -s 400M image && mkfs.ext4 -q -m0 image >&2 && "
                   "mount -o loop image spill && rm image && echo && read a", cwd=tmp_path)
    spill, generator = Path(f"/proc/{holder.pid}/root{tmp_path}/spill"), random.Random(5)
    with enduring(blocks=300000) as target:
        for turn in range(share(30)):
            fits = turn % 2
            fill(spill, 340 * MIB if fits else generator.randrange(310 * MIB))
            with Attempt(target, "capture", tmp_path, "--max-pause", "none", "--max-memory", "4M",
                         "--spill-dir", spill) as attempt:
                assert attempt.finish() is None
            assert ("too little free space" in attempt.errors) != fits
            attempt.check_output()
            check_unharmed(target)
            (spill / "filler").unlink()
            assert os.listdir(spill) == ["lost+found"]


def count_kills(cgroup):
    events = next(filter(Path.exists, [cgroup / "memory.events", cgroup / "memory.oom_control"]))
    return int(re.search(r"oom_kill (\d+)", events.read_text())[1])


def inside(cgroup):
    return ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh"]


def set_limit(cgroup, size):
    names = "memory.max", "memory.limit_in_bytes"
    next(cgroup / name for name in names if (cgroup / name).exists()).write_text(str(size))


def test_the_recorders_tables_keep_to_the_targets_limit(cgroup, start):
    """A recorded block of 32 bytes takes nearly as much again in the tables."""
    target = start(*inside(cgroup), build("enduring.c"), 0)
    set_limit(cgroup, 48 * MIB)
    cap = target.ask("record", "start")["total"]["cap_bytes"]
    assert target.tell("a") == "alive 0" and count_kills(cgroup) == 0
    total = target.ask("record", "status")["total"]
    assert total["bytes"] <= cap and total["dropped_blocks"] > 0


@pytest.mark.parametrize("spills", [True, False])
def test_a_tight_memory_limit(cgroup, tmp_path, spills):
    """The target is the larger by far, so the kernel would take it first."""
    generator = random.Random(spills)
    options = ["--max-pause", "none", "--spill-dir", "/var/tmp" if spills else "/dev/shm"]
    for turn in range(share(10)):
        job = list(JOBS)[turn % len(JOBS)]
        set_limit(cgroup, 400 * MIB)
        with enduring(job, blocks=300000, prefix=inside(cgroup)) as target:
            room = int(6 * MIB * 32 ** generator.random())
            set_limit(cgroup, target.rollup("Anonymous") + room)
            with Attempt(target, job, tmp_path, *options, prefix=inside(cgroup)) as attempt:
                failure = attempt.finish()
            assert count_kills(cgroup) == 0, (job, room)
            assert not failure or "memory" in failure, (job, room)
            attempt.check_output()
            check_unharmed(target)
