"""Memory outside the resident set and sparse huge pages, against the programs' own counts."""
import os
import re
from pathlib import Path

import pytest

from tests.harness import MIB, ROOT, WHYMEM, Subject, build, row
from tests.heap_checks import check_findings_add_up
from tests.packaging.containers import CGROUP_VERSION, View, join


def ask_why(target):
    why = target.settle().ask("why")
    check_findings_add_up(why)
    assert sum(why["ledger"].values()) == why["total"]["bytes"] and why["warnings"] == []
    return why


def test_open_memfds_are_the_first_finding(start, tmp_path):
    target = start("outside.c", "memfds")
    why = ask_why(target)
    first = why["rows"][0]
    assert (first["kind"], first["bytes"], first["count"]) == ("memfd", 96 * MIB, 24)
    assert (first["owner"], first["descriptors"]) == ("memfd:frame-*", list(range(3, 27)))
    assert first["can_cause_oom"] and not first["resident"]
    assert why["outside"]["memfd"] == 96 * MIB
    assert why["outside"]["page-tables"] == 1024 * int(
        re.search(r"VmPTE:\s+(\d+)", target.proc("status"))[1])

    saved = target.save(tmp_path / "saved")
    again = saved.ask("why")
    assert (again["rows"][0], again["outside"]) == (first, why["outside"])
    assert "1. 96.0 MiB held in 24 memfds: memfd:frame-*" in saved.text("why")
    assert saved.ask("owners", "1")["total"]["resident_bytes"] == 0
    saved.text("report", "-o", tmp_path / "page.html")
    assert '"owner":"memfd:frame-*"' in (tmp_path / "page.html").read_text()
    assert target.ask("watch", "--count", 1)["outside"] == why["outside"]
    assert "(memfd 96.0 MiB)" in target.text("watch", "--count", 1)


def test_a_snapshot_of_format_3_has_none():
    assert Subject(Path(__file__).with_name("format-3.zst")).ask("why")["outside"] is None


def test_a_name_stays_text(start):
    assert r"memfd:<b>\x1b[2J\x0a\xff" in start("outside.c", "odd-name").text("why")


def test_what_is_resident_does_not_count_again(start):
    target = start("outside.c", "mapped")
    why = ask_why(target)
    assert why["ledger"]["shared"] == 6 * MIB
    assert row(why, kind="memfd", owner="memfd:pool")["bytes"] == 12 * MIB
    assert row(why, owner=f"System V segment {target.facts['segment']}")["bytes"] == 6 * MIB


def test_a_detached_segment_in_another_namespace(root, start):
    first = ask_why(start("unshare", "--ipc", build("outside.c"), "detached"))["rows"][0]
    assert (first["kind"], first["bytes"]) == ("sysv-segment", 8 * MIB)


@pytest.mark.parametrize("prefix", [["env"], ["unshare", "--net"]])
def test_unix_sockets_and_a_deleted_file(root, start, prefix):
    target = start(*prefix, build("outside.c"), "unix")
    for _ in range(2):
        why = ask_why(target)
        sockets, file = row(why, kind="socket"), row(why, kind="tmpfs-file", scope="process",
                                                     descriptors=[target.facts["file"]])
        assert sockets["bytes"] == why["outside"]["socket"] == target.facts["charged"]
        assert sockets["descriptors"] == list(range(4, 204, 2))
        assert (file["bytes"], file["owner"]) == (8 * MIB, "/dev/shm/#* (deleted)")


def test_tcp_queues_by_port_and_peer(start):
    target = start("outside.c", "tcp")
    why, port = ask_why(target), target.facts["port"]
    server = row(why, owner=f"TCP port {port}")
    clients = row(why, owner=f"TCP peer 127.0.0.1:{port}")
    assert (server["count"], clients["count"]) == (40, 40)
    assert "this process to read" in server["detail"] and "the peer to read" in clients["detail"]
    assert 1 <= (server["bytes"] + clients["bytes"]) / target.facts["sent"] < 1.6


@pytest.mark.long
def test_another_network_namespace_without_the_right_to_enter(root, start):
    """TCP's queues are still in /proc. Those of Unix sockets are not, and a warning says so."""
    def ask(scenario):
        target = start("unshare", "--net", "/usr/bin/python3", "-c",
                       "import fcntl, os, socket, struct, sys;"
                       "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1));"
                       "os.execv(sys.argv[1], sys.argv[1:])", build("outside.c"), scenario)
        limited = View(target.pid,
                       lambda *words: ["setpriv", "--bounding-set=-sys_admin", WHYMEM, *words])
        return target, limited.ask("why")
    target, why = ask("tcp")
    assert row(why, owner=f"TCP port {target.facts['port']}")["count"] == 40
    assert 1 <= why["outside"]["socket"] / target.facts["sent"] < 1.6
    _, why = ask("unix")
    assert why["outside"]["socket"] is None and "200 sockets are not counted" in why["warnings"][0]


def test_pipes_keep_their_bytes(start):
    target = start("outside.c", "pipes")
    for _ in range(2):
        first = ask_why(target)["rows"][0]
        assert (first["kind"], first["count"]) == ("pipe", 64)
        assert first["bytes"] == target.facts["queued"]
        assert first["summary"] == "queued in 64 pipes"


def test_a_closed_pipe_is_closed_at_once(start):
    target = start("outside.c", "closing")
    target.text("watch", "--full", "--count", 3, "--every", "1ms")
    target.text("watch", "--count", 15, "--every", "1ms")
    assert target.count() == 0


def test_page_tables(start):
    first = ask_why(start("outside.c", "page-tables"))["rows"][0]
    assert (first["kind"], first["bytes"]) == ("page-tables", pytest.approx(8 * MIB, rel=0.02))


def in_own_tmpfs(cgroup, folder, script):
    return [*join(cgroup), "unshare", "--mount", "sh", "-c",
            f'mount -t tmpfs none {folder} && cd {folder} && {script} && exec "$0" odd-name',
            build("outside.c")]


def test_files_in_the_containers_tmpfs(cgroup, start, tmp_path):
    target = start(*in_own_tmpfs(cgroup, tmp_path, "mkdir a && for n in 1 2 3; do fallocate -l 8M "
                                 "a/part-$n; done && ln a/part-1 a/part-4 && ln -s / a/root"))
    folder = f"/proc/{target.pid}/root{tmp_path}/a"
    accessed = os.stat(folder).st_atime_ns
    first = ask_why(target)["rows"][0]
    assert (first["kind"], first["bytes"], first["count"]) == ("tmpfs-file", 24 * MIB, 3)
    assert first["owner"].endswith("/a/part-*") and os.stat(folder).st_atime_ns == accessed


def test_files_that_another_cgroup_pays_for_are_not_blamed(cgroup, start, tmp_path):
    target = start(*in_own_tmpfs(cgroup, tmp_path, "true"))
    Path(f"/proc/{target.pid}/root{tmp_path}/foreign").write_bytes(bytes(16 * MIB))
    assert ask_why(target)["outside"]["tmpfs-file"] == 0


@pytest.mark.long
def test_a_tmpfs_with_too_many_files_still_counts_whole(cgroup, start, tmp_path):
    target = start(*in_own_tmpfs(cgroup, tmp_path, "head -c 12000 /dev/zero | split -b 1 -a 5 -d"))
    why = ask_why(target)
    assert why["outside"]["tmpfs-file"] == 12000 * 4096
    assert any("too many files" in (each["detail"] or "") for each in why["rows"])


def test_the_time_until_the_limit(cgroup, start):
    target = start(*join(cgroup), build("outside.c"), "growing")
    diff = target.ask("diff", "--for", "500ms")
    grown = row(diff, by="owner", name="memfd:frame-*", resident=False)
    assert grown["bytes"] == row(diff, by="kind", name="memfd")["bytes"] >= 2 * MIB
    assert abs(diff["total"]["bytes"]) < MIB
    assert diff["outside_total"]["bytes"] == pytest.approx(grown["bytes"], abs=MIB / 4)
    trend = diff["cgroup"]
    assert trend["headroom_bytes"] == pytest.approx(400 * MIB - grown["after_bytes"], abs=8 * MIB)
    assert trend["bytes_per_second"] == pytest.approx(grown["bytes_per_second"], rel=0.6)
    assert trend["seconds_to_limit"] == pytest.approx(
        trend["headroom_bytes"] / trend["bytes_per_second"], abs=0.1)
    first, last = target.text("watch", "--count", 2, "--every", "400ms").splitlines()
    assert "limit in about" not in first and "limit in about" in last


def test_a_tmpfs_file_comes_before_a_groups_page_cache(cgroup, start, tmp_path):
    script = (f"mount -t tmpfs none {tmp_path} && fallocate -l 24M {tmp_path}/upload && "
              'exec "$0" page-cache')
    target = start(*join(cgroup), "unshare", "--mount", "sh", "-c", script, build("outside.c"),
                   cwd=ROOT / "build")
    first, second = target.ask("--cgroup", "why")["rows"][:2]
    assert (first["kind"], second["kind"]) == ("tmpfs-file", "page-cache")
    assert first["bytes"] < second["bytes"]


def test_a_segment_that_is_resident_is_called_so(start):
    script = ("import ctypes, sys; libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p;"
              "segment = libc.shmget(0, 32 << 20, 0o1600); at = libc.shmat(segment, None, 0);"
              "libc.shmctl(segment, 0, None); ctypes.memset(at, 1, 32 << 20);"
              "print('{}', flush=True); sys.stdin.read()")
    first = start("/usr/bin/python3", "-c", script).ask("why")["rows"][0]
    assert first["bytes"] == 32 * MIB and "System V" in first["advice"]


def test_page_cache_is_no_danger(cgroup, start):
    target = start(*join(cgroup), build("outside.c"), "page-cache", cwd=ROOT / "build")
    why = ask_why(target)
    cache, account = row(why, kind="page-cache"), why["cgroup"]
    assert cache["can_cause_oom"] is False and "/build/log" in cache["detail"]
    assert account["page_cache"]["reclaimable_bytes"] == pytest.approx(48 * MIB, abs=3 * MIB)
    file = account["open_files"][0]
    assert file["descriptor"] == target.facts["file"]
    assert (file["cached_bytes"] or file["size_bytes"]) == pytest.approx(48 * MIB, abs=MIB)
    assert account["headroom_bytes"] > 392 * MIB
    assert "is left before the limit" in target.text("why")
    assert target.ask("diff", "--for", "10ms")["cgroup"]["seconds_to_limit"] is None


@pytest.mark.long
def test_the_kernels_caches(cgroup, start):
    folder = ROOT / "build" / f"names-{os.getpid()}"
    folder.mkdir()
    why = ask_why(start(*join(cgroup), build("outside.c"), "dentries", 50000, cwd=folder))
    folder.rmdir()
    first = why["rows"][0]
    assert first["kind"] == ("kernel" if CGROUP_VERSION == 1 else "dentries-and-inodes")
    assert first["bytes"] > 50000 * 400 and "dentries" in first["summary"] + first["detail"]
    assert sum(filter(None, why["cgroup"]["kernel"].values())) == why["cgroup"]["kernel_bytes"]


@pytest.mark.long
def test_many_descriptors(cgroup, start):
    target = start(*join(cgroup), build("outside.c"), "descriptors", 19000)
    why, made = ask_why(target), target.facts["descriptors"]
    assert row(why, kind="socket", scope="process")["count"] == made * 4 // 10
    assert why["outside"]["pipe"] == made // 10
    assert f"{made + 3:,} descriptors" in row(why, kind="kernel")["advice"]


def start_with_huge_pages(start, scenario):
    target = start("outside.c", scenario)
    if not target.rollup("AnonHugePages"):
        pytest.skip("the kernel gave no transparent huge pages")
    return target


@pytest.mark.parametrize("scenario, owner", [
    ("sparse-mapping", "outside!g_slots"), ("sparse-block", "outside!g_slots"),
    ("sparse-static", "outside!g_table"), ("sparse-stacks", "stack of worker")])
def test_sparse_huge_pages_are_blamed(start, tmp_path, scenario, owner):
    target = start_with_huge_pages(start, scenario)
    first = ask_why(target)["rows"][0]
    assert first["owner"] == owner and "transparent huge pages" in first["summary"]
    assert 0.98 < first["huge_zero_bytes"] / target.rollup("AnonHugePages") < 1
    assert "MADV_HUGEPAGE" in first["advice"] and "all zero" in first["detail"]
    assert target.save(tmp_path / "saved").ask("why")["rows"][0] == first


def test_full_huge_pages_are_not_blamed(start):
    why = ask_why(start_with_huge_pages(start, "dense"))
    assert not any(each["huge_zero_bytes"] for each in why["rows"])
