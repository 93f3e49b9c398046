"""Programs that others wrote: every command answers, and the program goes on unchanged."""
import socket

import pytest

from tests.harness import MIB, execute, functions, row, unpack_redis, wait_until
from tests.java import find_jdks

PYTHON = """
import sys
rows = [{"id": i, "name": f"user-{i}"} for i in range(400000)]
blobs = [bytes([i % 251]) * 20000 for i in range(8000)]
print("ready", flush=True)
for line in sys.stdin:
    print(len(rows), sum(map(len, blobs)), flush=True)
"""
NODE = """
const buffers = Array.from({length: 2000}, (_, i) => Buffer.alloc(50000, i));
process.stdin.on("data", () => console.log(buffers.length));
console.log("ready");
"""


def look_at(target):
    """Runs every command, as text and as JSON, and returns the latter by name."""
    previous = [None]
    wait_until(lambda: previous.append(target.settle().rollup()) or
               len(previous) > 50 and len(set(previous[-50:])) == 1, "its size is steady")
    name = target.proc("comm").strip()
    stack = row(target.ask("maps"), label=f"stack of thread {target.pid} ({name})")
    address = f"{int(stack['end'], 16) - 4096:x}"
    commands = ["why", "maps", "heap", "blocks --by type", "owners", "leaks", f"who {address}",
                f"dump {address}", "threads", "modules"]
    assert target.text(*execute(*commands))
    results = {each["command"]: each for each in target.ask_all(*commands)}
    assert not results["why"]["capture"]["approximate"]
    assert results["why"]["total"]["bytes"] == pytest.approx(previous[-1], rel=0.01)
    assert target.rollup() == pytest.approx(previous[-1], rel=0.01)
    assert [each["tid"] for each in results["threads"]["rows"]] == target.tids()
    return results


def test_python(start):
    target = start("/usr/bin/python3", "-c", PYTHON)
    results = look_at(target)
    assert results["why"]["total"]["bytes"] > 250 * MIB
    assert results["why"]["rows"][0]["verdict"] == "held"
    assert results["why"]["rows"][0]["owner"].startswith(("python3", "libpython3"))
    assert results["heap"]["total"]["bytes"] > 160_000_000
    assert results["leaks"]["total"]["bytes"] < MIB
    thread = results["threads"]["rows"][0]
    assert thread["complete"] and "_PyEval_EvalFrameDefault" in functions(thread)
    assert target.tell() == "400000 160000000"


def test_node(start):
    target = start("node", "-e", NODE)
    results = look_at(target)
    assert results["heap"]["total"]["bytes"] > 100_000_000
    assert results["why"]["rows"][0]["verdict"] == "held"
    assert results["leaks"]["total"]["bytes"] < MIB
    assert all(each["complete"] for each in results["threads"]["rows"])
    assert "uv_run" in functions(results["threads"]["rows"][0])
    assert target.tell() == "2000"


def test_java(start):
    target = start(*find_jdks()[0].command("Idle"))
    results = look_at(target)
    assert results["heap"]["warnings"] == [] and results["heap"]["total"]["bytes"] > MIB
    assert results["leaks"]["total"]["bytes"] < MIB
    assert results["why"]["ledger"]["java-heap"] > 0
    assert row(results["threads"], name="VM Thread")["complete"]
    assert target.tell() == "alive"


def test_redis(start, tmp_path):
    path = tmp_path / "socket"
    target = start(unpack_redis(), "--port", 0, "--unixsocket", path, "--save", "", cwd=tmp_path)
    wait_until(path.exists, "redis listens")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        stream = connection.makefile("rw", newline="\r\n", buffering=1)

        def command(line):
            stream.write(line + "\n")
            stream.flush()
            return stream.readline().strip()

        command("EVAL \"for i = 1, 100000 do redis.call('set', i, string.rep('v', 900)) end\" 0")
        results = look_at(target)
        assert command("DBSIZE") == ":100000"
    assert results["heap"]["allocator"] == "jemalloc" and results["heap"]["total"]["bytes"] is None
    first = results["why"]["rows"][0]
    assert "jemalloc" in first["summary"] and first["bytes"] > 90_000_000
    assert all(each["complete"] for each in results["threads"]["rows"])
