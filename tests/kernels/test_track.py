"""--track with soft-dirty bits, and with userfaultfd on a kernel that always uses huge pages."""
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
    assert target.states() <= set("RSD")
    guest.text(f"kill -STOP {target.pid}")
    compared = json.loads(guest.text(f"churning {seed} /tmp/tracked && rm /tmp/tracked"))
    assert compared["differences"] == 0 and compared["steps"]


def test_a_process_that_may_use_the_bits_keeps_them(start):
    target = start("writer.c", 4, 100, "/proc/self/clear_refs", prefix=["like_docker"])
    before = target.proc("smaps | grep -c ' sd'")
    heap = target.ask("heap", "--track")
    assert "may use the soft-dirty bits itself" in heap["warnings"][0]
    assert target.proc("smaps | grep -c ' sd'") == before
