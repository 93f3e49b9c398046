"""The cgroup beside the ledger, against a cgroup whose contents are known."""
import re
import subprocess

import pytest

from tests.harness import MIB, ROOT, Subject, build
from tests.packaging.containers import CGROUP_VERSION, Container, join

PARTS = "process_bytes other_processes_bytes tmpfs_bytes page_cache_bytes kernel_bytes".split()


def test_what_fills_the_limit(limited, start, image, tmp_path):
    container = Container(start, image, image.add_server(), cgroup=limited)
    container.program.grow(1)
    neighbour = start(*join(limited), build("lost_blocks.c"))
    start(*join(limited), "/usr/bin/python3", "-c", "import os; os.write(os.memfd_create(''), "
          "bytes(70 << 20)); print(flush=True); input()")
    cached = ROOT / "build" / "cached"
    subprocess.run([*join(limited), "dd", "if=/dev/zero", f"of={cached}", "bs=1M", "count=60",
                    "status=none"], check=True)
    host = container.view("host")
    for view in host, container.view("debug"), container.view("inside"):
        cgroup = view.ask("why")["cgroup"]
        assert (cgroup["version"], cgroup["limit_bytes"]) == (CGROUP_VERSION, 256 * MIB)
        assert sum(cgroup[each] for each in PARTS) == cgroup["bytes"] <= cgroup["peak_bytes"]
        assert cgroup["process_bytes"] == pytest.approx(41 * MIB, rel=0.05)
        assert 0 < cgroup["other_processes_bytes"] - neighbour.rollup("Anonymous") < 12 * MIB
        assert cgroup["tmpfs_bytes"] == pytest.approx(70 * MIB, rel=0.02)
        assert cgroup["page_cache_bytes"] == pytest.approx(60 * MIB, rel=0.2)
        assert "tmpfs" in cgroup["advice"] and cgroup["oom_kills"] == 0

    live, _ = host.ask_all("why", f"save {tmp_path}/saved")
    cached.unlink()
    saved = Subject(tmp_path / "saved")
    assert saved.ask("why")["cgroup"] == live["cgroup"]
    assert live["cgroup"]["path"].endswith(limited.name)
    assert re.search(r"In its cgroup .* of its limit of 256.0 MiB\n  this process +4.\.. MiB  16%",
                     saved.text("why"))


def test_an_earlier_kill_is_counted(limited, start):
    target = start(*join(limited), build("lost_blocks.c"))
    greedy = subprocess.run([*join(limited), *"dd if=/dev/zero of=/dev/null bs=1G count=1".split()])
    assert greedy.returncode == -9
    assert "after 1 OOM kill" in target.text("why")


def test_a_debug_container_keeps_to_the_room_of_the_target(limited, start, image):
    """It cannot see a limit that is over both, as a pod's is. It has no disk to spill to either."""
    container = Container(start, image, image.add_server(), cgroup=limited)
    debug = container.view("debug")
    assert debug.ask("leaks")["total"]["bytes"] == 0
    container.program.grow(4)
    assert container.view("host").ask("leaks")["total"]["bytes"] > 128 * MIB
    why = debug.ask("why")
    assert "was not copied" in why["warnings"][0] and why["total"]["bytes"] > 128 * MIB
