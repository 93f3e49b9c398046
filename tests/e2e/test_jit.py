"""Frames of JITs other than HotSpot, and the perf maps that name them."""
import os
import time
from pathlib import Path

import pytest

from tests.harness import MIB, NOBODY, QUICK, build, functions, row, wait_until

NODE = """
function leaf(wait) { return require("fs").readSync(0, Buffer.alloc(1), 0, wait); }
function branch(wait) { return leaf(wait) + 1; }
function trunk(wait) { return [wait].map(branch)[0] + 1; }
for (let i = 0; i < 50000; i++) trunk(0);
require("fs").writeSync(1, "ready\\n");
trunk(1);
"""
NAMED = ["called_back", "inner function", "outer", "enter", "main"]


@pytest.fixture
def mapped(start):
    """Starts the JIT, and gives it with the place of its perf map, which is removed afterwards."""
    paths = []

    def start_one(*arguments, begin=start):
        target = begin("jit.c", *arguments)
        paths.append(Path(f"/tmp/perf-{target.pid}.map"))
        paths[-1].unlink(missing_ok=True)
        return target, paths[-1]

    yield start_one
    for path in paths:
        path.unlink(missing_ok=True)


def lines(target):
    return [f"{target.facts['outer']:x} 40 outer", f"{target.facts['inner']:x} 40 inner function"]


def middle(threads):
    names = functions(threads["rows"][0])
    assert threads["rows"][0]["complete"]
    return names[names.index("called_back"):names.index("main") + 1]


def test_names_between_native_frames(mapped, dumping, tmp_path):
    target, path = mapped(begin=dumping)
    unnamed = target.settle().ask("threads")
    assert middle(unnamed) == ["called_back", None, None, "enter", "main"]
    assert [each["kind"] for each in unnamed["rows"][0]["frames"]].count("jit") == 2
    assert "/tmp/perf-PID.map" in unnamed["warnings"][0]

    path.write_text("\n".join([f"{target.facts['outer']:x} 1000 replaced", *lines(target), ""]))
    named = target.ask("threads")
    assert middle(named) == NAMED and named["warnings"] == []
    assert "inner function (jit)" in target.text("threads")
    saved, core = target.save(tmp_path / "saved"), target.crash()
    path.rename(tmp_path / "map")
    assert middle(saved.ask("threads")) == NAMED
    assert "--perf-map" in core.ask("threads")["warnings"][0]
    assert middle(core.ask("threads", "--perf-map", tmp_path / "map")) == NAMED
    assert core.run("threads", "--perf-map", tmp_path).returncode == 2


def test_a_thread_that_runs_jit_code(mapped):
    target, path = mapped("spin")
    path.write_text("\n".join(lines(target)) + "\n")
    expected = ["inner function", "outer", "enter", "spin"]
    wait_until(lambda: functions(row(target.ask("threads"), name="spinning"))[:4] == expected,
               "it spins")


def test_code_without_a_frame_pointer_is_cut(mapped):
    thread = mapped("frameless")[0].settle().ask("threads")["rows"][0]
    assert not thread["complete"] and "no frame pointer" in thread["cut_reason"]
    assert [each["kind"] for each in thread["frames"][-2:]] == ["native", "jit"]


@pytest.mark.parametrize("form", ["{0}\r\n{1}\r\n", "\ufeff{0}\n\n  {1}  \n", "0x{0}\n0x{1}"])
def test_a_map_as_people_save_it(mapped, form):
    target, path = mapped()
    path.write_bytes(form.format(*lines(target)).encode())
    threads = target.settle().ask("threads")
    assert middle(threads) == NAMED and threads["warnings"] == []


def test_a_torn_map(mapped):
    target, path = mapped()
    outer, inner = lines(target)
    path.write_bytes(f"{outer}\n7f12\n\0\0\0\n{inner}\n{inner[:-10]}".encode())
    threads = target.settle().ask("threads")
    assert middle(threads) == NAMED
    assert "2 lines" in threads["warnings"][0] and "torn" in threads["warnings"][0]


def test_a_huge_map(mapped):
    target, path = mapped()
    with path.open("w") as file:
        file.seek(100_000 * MIB)
        file.write("\n" + "\n".join(lines(target)) + "\n")
    threads = target.settle().ask("threads")
    assert middle(threads) == NAMED and "only the last 128.0 MiB" in threads["warnings"][0]


def test_names_stay_text(mapped):
    target, path = mapped()
    path.write_bytes(b"%x 80 \x1b[2J\xff\n" % target.facts["outer"])
    assert "\\x1b[2J\\xff (jit)" in target.settle().text("threads")


@pytest.mark.parametrize("fault, cause", [
    (lambda path: os.utime(path, (0, time.time() - 3600)), "older than the process"),
    (lambda path: os.chown(path, NOBODY, NOBODY), "another user"),
    (lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file")])
def test_a_map_that_is_not_its_own(root, mapped, fault, cause):
    target, path = mapped()
    path.write_text("\n".join(lines(target)) + "\n")
    fault(path)
    threads = target.settle().ask("threads")
    assert middle(threads)[1:3] == [None, None] and cause in threads["warnings"][0]


def test_in_a_container(root, start, tmp_path):
    """Its map is under its own pid, in its own /tmp. A link does not lead out of there."""
    shell = start("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c",
                  f"exec 3<{build('jit.c')}; mount -t tmpfs none /tmp; exec /dev/fd/3")
    shell.name = int(shell.proc(f"task/{shell.pid}/children"))
    inside = Path(f"/proc/{shell.name}/root/tmp/perf-1.map")
    (tmp_path / "map").write_text("\n".join(lines(shell)) + "\n")
    inside.symlink_to(tmp_path / "map")
    threads = shell.ask("threads")
    assert middle(threads)[1:3] == [None, None] and "is a link" in threads["warnings"][0]
    inside.unlink()
    inside.write_text((tmp_path / "map").read_text())
    assert middle(shell.ask("threads")) == NAMED


def test_node(start):
    threads = start("node", "-e", NODE).settle().ask("threads")
    thread = threads["rows"][0]
    own = [each["function"] for each in thread["frames"] if each["file"] == "[eval]"]
    assert own[:3] == ["leaf", "branch", "trunk"] and not threads["warnings"]
    assert thread["complete"] and any("node::Start" in str(each) for each in functions(thread))


@pytest.mark.repeats
def test_node_while_it_runs(start):
    script = NODE.replace("trunk(1);", "for (;;) trunk(0);")
    target = start("node", "-e", script)
    looks, least = (8, 5) if QUICK else (20, 16)
    assert sum(target.ask("threads")["rows"][0]["complete"] for _ in range(looks)) >= least
