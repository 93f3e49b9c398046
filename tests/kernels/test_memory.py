"""cgroup v2, swap and huge pages, against /proc and the programs' own counts."""
import pytest

from tests.harness import MIB, row
from tests.kernels.guest import GuestSubject

HUGE_PAGES = "/proc/sys/vm/nr_hugepages"


def check_ledger(target):
    why = target.settle().ask("why")
    resident = sum(target.rollup(key) for key in ("Rss", "Private_Hugetlb", "Shared_Hugetlb"))
    assert why["total"]["bytes"] == sum(why["ledger"].values()) == resident
    assert why["warnings"] == []
    return why


def test_a_heap_in_transparent_huge_pages(guest, start):
    assert "[always]" in guest.read("/sys/kernel/mm/transparent_hugepage/enabled")
    # A heap that grows in small steps gets huge pages only after a while.
    target = start("bigheap.c", 100000, 4, prefix=["env", f"MALLOC_TOP_PAD_={8 * MIB}"])
    assert target.rollup("AnonHugePages")
    leaks = target.settle().ask("leaks")
    assert (leaks["warnings"], leaks["total"]["bytes"]) == ([], target.facts["leaked_bytes"])
    check_ledger(target)


@pytest.mark.parametrize("scenario", [
    pytest.param("sparse", marks=pytest.mark.long), "forked-with-zeros",
    pytest.param("unjoined", marks=pytest.mark.long)])
def test_the_ledger(start, scenario):
    check_ledger(start("mappings.c", scenario))


@pytest.mark.long
def test_the_huge_zero_page(start):
    check_ledger(start("page_tables.c", "huge-zeros"))


@pytest.mark.long
def test_pages_shared_with_a_child_stay_shared(start):
    target = start("restless.c", "forked", 32).settle()
    before = target.rollup("Private_Dirty")
    assert check_ledger(target)["rows"][0]["bytes"] >= 32 * MIB
    assert target.rollup("Private_Dirty") <= before < 4 * MIB


@pytest.mark.parametrize("kind", ["private", pytest.param("shared", marks=pytest.mark.long)])
def test_hugetlb_pages_are_counted_and_searched(setting, start, kind):
    setting(HUGE_PAGES, 8)
    target = start("mappings.c", "hugetlb", kind)
    why = check_ledger(target)
    assert why["rows"][0]["bytes"] == pytest.approx(8 * MIB, rel=0.01)
    assert target.ask("leaks")["total"]["blocks"] == 0
    assert target.rollup("Private_Hugetlb") + target.rollup("Shared_Hugetlb") == 8 * MIB


def test_a_fork_does_not_take_the_last_hugetlb_pages(setting, start):
    """With none free, a write to a page that a fork shares would kill the target with SIGBUS."""
    setting(HUGE_PAGES, 4)
    target = start("mappings.c", "hugetlb", "written")
    assert "hugetlb" in target.ask("leaks", "--fork")["warnings"][0]
    assert target.count() == 0


@pytest.mark.long
def test_a_heap_in_hugetlb_pages(setting, start):
    setting(HUGE_PAGES, 64)
    target = start("bigheap.c", 100000, 2, prefix=["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=2"])
    assert target.rollup("Private_Hugetlb")
    leaks = target.settle().ask("leaks")
    assert (leaks["warnings"], leaks["total"]["bytes"]) == ([], target.facts["leaked_bytes"])
    check_ledger(target)


def test_the_cgroups_account(guest, cgroup, start):
    cgroup["high"] = 180 * MIB
    target = start("lost_blocks.c", prefix=cgroup.enter)
    target.grow(1)
    guest.text(f"sh -c 'echo $$ >{cgroup.path}/cgroup.procs; "
               "dd if=/dev/zero of=/tmp/filler bs=1M count=50'")
    earlier_peak = int(cgroup["peak"])
    account = target.ask("why")["cgroup"]
    guest.text("rm /tmp/filler")
    assert (account["version"], account["oom_kills"]) == (2, 0)
    assert (account["limit_bytes"], account["throttle_bytes"]) == (200 * MIB, 180 * MIB)
    assert earlier_peak <= account["peak_bytes"] <= int(cgroup["peak"])
    assert cgroup.path.endswith(account["path"])
    assert account["process_bytes"] == pytest.approx(target.rollup("Anonymous"), abs=MIB)
    assert account["tmpfs_bytes"] == pytest.approx(50 * MIB, abs=MIB)
    assert account["kernel_bytes"] < 3 * MIB and "tmpfs" in account["advice"]


@pytest.mark.long
def test_an_earlier_kill_is_counted(guest, cgroup, start):
    cgroup["max"] = 40 * MIB
    target = start("restless.c", "ballast", prefix=cgroup.enter)
    guest.run(f"sh -c 'echo $$ >{cgroup.path}/cgroup.procs; "
              "dd if=/dev/zero of=/dev/null bs=100M count=1'")
    assert target.ask("why")["cgroup"]["oom_kills"] == cgroup.count("events", "oom_kill") == 1


@pytest.mark.parametrize("room", [70, pytest.param(40, marks=pytest.mark.long),
                                  pytest.param(8, marks=pytest.mark.long)])
def test_it_does_not_cause_the_oom_kill(cgroup, start, room):
    target = start("bigheap.c", 500000, 2, prefix=cgroup.enter).settle()
    cgroup["max"] = int(cgroup["current"]) + room * MIB
    for options in [], ["--fork"]:
        leaks = target.ask("leaks", *options, prefix=cgroup.enter)
        stated = target.facts["leaked_bytes"] if room > 24 else None
        assert leaks["total"]["bytes"] == stated, leaks["warnings"]
    assert cgroup.count("events", "oom_kill") == 0


def test_swapped_pages_stay_in_swap(swap, cgroup, start):
    target = start("bigheap.c", 100000, 4, prefix=cgroup.enter).settle()
    cgroup.push_to_swap()
    swapped = target.rollup("Swap")
    assert swapped > 8 * MIB
    why, leaks, _ = target.ask_all("why", "leaks", "threads")
    target.text("threads")
    target.text("watch", "--count", 1)
    # A thread that is stopped goes through its own stack and record again.
    assert swapped - target.rollup("Swap") <= 4 * 4 * 4096
    assert why["capture"]["approximate"] and "--swapped" in why["warnings"][0]
    assert why["total"]["swapped_bytes"] == why["outside"]["swap"] == swapped
    assert row(why, kind="swap")["can_cause_oom"] is False
    assert leaks["total"]["bytes"] is None
    assert "lost" not in [each["verdict"] for each in why["rows"]]

    leaks = target.ask("leaks", "--swapped")
    assert (leaks["warnings"], leaks["total"]["bytes"]) == ([], target.facts["leaked_bytes"])


def test_a_heap_whose_header_is_in_swap(swap, start):
    target = start("page_tables.c", "cold-header").settle()
    assert target.rollup("Swap") == 4096
    why = target.ask("why")
    assert why["capture"]["approximate"] and why["rows"][0]["owner"] == "page_tables!g_slots"
    assert why["rows"][0]["bytes"] == pytest.approx(16000 * 1000, rel=0.01)
    assert target.rollup("Swap") == 4096


@pytest.mark.long
def test_a_pointer_in_swapped_shared_memory(swap, cgroup, start):
    target = start("mappings.c", "shared-holder", prefix=cgroup.enter).settle()
    cgroup.push_to_swap()
    # This brings all back but the shared memory, which a process's page tables do not show.
    target.text("why", "--swapped")
    cgroup.push_to_swap()
    target.tell()
    assert not target.ask("leaks")["total"]["blocks"]
    assert target.ask("leaks", "--swapped")["total"]["blocks"] == 0


@pytest.mark.long
def test_recording_a_process_that_is_in_swap(swap, cgroup, start):
    target = start("lost_blocks.c", prefix=cgroup.enter).settle()
    cgroup.push_to_swap()
    assert target.ask("record", "start")["state"] == "recording"
    stated = target.grow(1)
    cgroup.push_to_swap()
    assert target.ask("record", "status")["state"] == "recording"
    assert target.ask("sites", "--swapped")["total"]["bytes"] == stated
    cgroup.push_to_swap()
    assert target.ask("record", "stop")["state"] == "stopped"
    assert target.grow(1)


@pytest.mark.long
def test_the_kernels_core(guest, setting, start):
    setting("/proc/sys/kernel/core_pattern", "/var/tmp/core")
    dumping = ["sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh"]
    target = start("bigheap.c", 50000, 2, prefix=dumping)
    guest.run(f"kill -ABRT {target.settle().pid}; wait {target.pid}")
    leaks, threads = GuestSubject(guest, "/var/tmp/core").ask_all("leaks", "threads")
    assert leaks["total"]["bytes"] == target.facts["leaked_bytes"]
    assert row(threads, tid=target.pid)["complete"]
