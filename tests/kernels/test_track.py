"""--track with soft-dirty bits, and with userfaultfd on a kernel that uses huge pages everywhere."""
import json

import pytest

from tests.harness import QUICK

FILTERS = [pytest.param([], id="plain"), pytest.param(["like_docker"], id="like-docker")]


@pytest.mark.parametrize("seed", range(1 if QUICK else 6))
@pytest.mark.parametrize("prefix", FILTERS)
def test_the_copy_is_exact(guest, start, prefix, seed):
    target = start("churning.c", seed, prefix=prefix)
    saved = target.ask("save", "/tmp/tracked", "--track")
    assert (saved["warnings"], saved["capture"]["method"]) == ([], "track")
    guest.text(f"kill -STOP {target.pid}")
    assert target.states() <= set("RSDT")
    compared = json.loads(guest.text(f"churning {seed} /tmp/tracked && rm /tmp/tracked"))
    assert compared["differences"] == 0 and compared["steps"]


def test_a_process_that_may_use_the_bits_keeps_them(start):
    target = start("writer.c", 4, 100, "/proc/self/clear_refs", prefix=["like_docker"])
    heap = target.ask("heap", "--track")
    assert "may use the soft-dirty bits itself" in heap["warnings"][0]
    flags = [line.split() for line in target.proc("smaps").splitlines() if "VmFlags: rd wr" in line]
    assert flags and all("sd" in each for each in flags)
