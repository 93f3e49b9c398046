"""Memory outside the resident set, against cgroup v2's counters; and huge pages set to `always`."""
import pytest

from tests.harness import MIB, row
from tests.heap_checks import check_findings_add_up

pytestmark = pytest.mark.long


def test_dentries(cgroup, start):
    cgroup["max"] = 60 * MIB
    on_disk = ["sh", "-c", 'cd /var/tmp && exec "$@"', "sh"]
    why = start("outside.c", "dentries", 20000, prefix=cgroup.enter + on_disk).settle().ask("why")
    first, counted = why["rows"][0], cgroup.count("stat", "slab_reclaimable")
    assert (first["kind"], first["can_cause_oom"]) == ("dentries-and-inodes", False)
    assert first["bytes"] == pytest.approx(counted, rel=0.05)
    assert why["cgroup"]["kernel"]["dentries-and-inodes"] == pytest.approx(counted, rel=0.05)
    assert why["cgroup"]["headroom_bytes"] > 57 * MIB


def test_tcp_queues(guest, cgroup, start):
    guest.text("ip link set lo up")
    target = start("outside.c", "tcp", prefix=cgroup.enter).settle()
    why = target.ask("why")
    assert row(why, owner=f"TCP port {target.facts['port']}")["count"] == 40
    assert why["outside"]["socket"] >= target.facts["sent"]
    assert why["cgroup"]["kernel"]["socket"] == pytest.approx(cgroup.count("stat", "sock"), abs=MIB)


@pytest.mark.parametrize("scenario", ["sparse-mapping", "sparse-stacks"])
def test_huge_pages_that_nobody_asked_for(start, scenario):
    why = start("outside.c", scenario, "always").settle().ask("why")
    check_findings_add_up(why)
    first = why["rows"][0]
    assert "transparent huge pages" in first["summary"] and "to `madvise`" in first["advice"]
