"""Counts agree with Python's own, and "lost" is said only of what nothing holds."""
import json
import shutil
import subprocess

import pytest

from tests.harness import MIB, QUICK, build, row
from tests.python.checks import check_healthy, path_of
from tests.python.versions import DEBIAN, SCRIPTS, find

# The collector tracks every object of these types, except that free-threaded 3.13 makes the last
# three immortal.
TRACKED = ("__main__.Point", "__main__.Text", "__main__.Pair", "__main__.Number", "__main__.Made",
           "list", "set", "cell", "property", "generator", "memoryview",
           "collections.deque", "collections.OrderedDict", "collections.defaultdict",
           "xml.etree.ElementTree.Element", "_queue.SimpleQueue",
           "abc.ABCMeta", "function", "module")


def test_a_healthy_program(python, start):
    target = start(python, SCRIPTS / "healthy.py").settle()
    why, leaks, objects, maps = target.ask_all("why", "leaks", "objects --top 0", "maps --top 0")
    truth = json.loads(target.tell())
    check_healthy(why, leaks)
    assert why["heap_usage"]["garbage_bytes"] == 0
    assert target.run("leaks", "--fail-over", "1K").returncode == 0
    is_immortalizing = why["cpython"]["free_threaded"] and "3.13" in why["cpython"]["version"]
    for name in TRACKED[:-3] if is_immortalizing else TRACKED:
        # Counting makes a list or two.
        assert row(objects, type=name)["objects"] == pytest.approx(
            truth["types"][name], abs=0 if "." in name else 4), name
    arenas = sum(each["resident_bytes"] for each in maps["rows"] if each["kind"] == "python-heap")
    assert arenas - why["heap_usage"]["free_bytes"] == pytest.approx(truth["pymalloc_bytes"],
                                                                     rel=0.003)


def test_native_memory_holds_objects(python, start):
    library = build("python/holder.c", "-shared", "-fPIC")
    target = start(python, SCRIPTS / "native.py", library, "lose").settle()
    size, count = target.facts["bytes"], target.facts["count"]
    why, leaks = target.ask_all("why --top 0", "leaks")
    held = {path_of(each).split(" > ")[0]: round(each["bytes"] / size) for each in why["rows"]
            if each["verdict"] == "held" and each["kind"] == "python-heap"}
    assert {"holder!g_object": 1, "holder!g_links": 1, "holder!g_text": 1,
            "native thread-locals": 1, "native memory with no known owner": 1,
            "a temporary value of <module> (native.py:N)": 1}.items() <= held.items()
    assert [share for owner, share in held.items() if "on the stack of" in owner] == [1]
    rows = row(leaks, type="__main__.Row")
    assert rows["bytes"] > 0.99 * count * 550
    # In the free-threaded build, such a block is mimalloc's.
    assert (leaks["total"]["bytes"] - rows["bytes"]) / count == pytest.approx(212, abs=13)


def test_an_embedded_python_with_two_interpreters(start):
    flags = subprocess.check_output(["/usr/bin/python3-config", "--includes", "--ldflags",
                                     "--embed"], text=True).split()
    why, leaks = start(build("python/host.c", *flags)).settle().ask_all("why", "leaks")
    assert [each["owner"] for each in why["rows"][:3]] == [
        "host!g_buffer", "__main__.FIRST", "__main__.SECOND"]
    assert why["cpython"]["interpreters"] == 2 and why["heap_usage"]["lost_bytes"] == 0
    assert leaks["total"]["bytes"] < 1024


def test_a_few_objects_pin_the_arenas(start):
    first = start(find(DEBIAN), SCRIPTS / "sparse.py").ask("why")["rows"][0]
    assert (first["verdict"], first["kind"]) == ("retained", "python-heap")
    assert first["bytes"] > 50 * MIB and first["needs_action"]
    assert "__main__.SAMPLE keeps" in first["detail"]


def test_an_unknown_version_is_unexplained(start, tmp_path):
    """The copy says that it is 3.99, in the variable that only extensions read."""
    python = tmp_path / "python3"
    image = bytearray(open(shutil.copy(find(DEBIAN), python), "rb").read())
    table = subprocess.check_output(["objdump", "-TFhw", python], text=True).splitlines()
    address, = [int(line.split()[0], 16) for line in table if line.endswith(" Py_Version")]
    start_of, offset = next((int(line.split()[3], 16), int(line.split()[5], 16))
                            for line in table if " .rodata " in line)
    image[address - start_of + offset + 2] = 99
    python.write_bytes(image)
    target = start(python, SCRIPTS / "crowded.py", 300000, env={"PYTHONHOME": "/usr"})
    why = target.ask("why")
    assert (why["rows"][0]["verdict"], why["rows"][0]["owner"]) == ("unexplained", "Python objects")
    assert any("3.9 to 3.14" in warning for warning in why["warnings"])
    assert target.run("leaks", "--fail-over", "1M").returncode != 0


@pytest.mark.repeats
def test_a_busy_program(python, start):
    target = start(python, SCRIPTS / "busy.py")
    for _ in range(4 if QUICK else 200 if python == find(DEBIAN) else 25):
        why, leaks = target.ask_all("why", "leaks", flags=["--max-pause", "none"])
        # The free-threaded build's allocator may have more than that free.
        first = next(each for each in why["rows"] if each["verdict"] != "retained")
        assert first["owner"] == "__main__.STORE"
        assert first["bytes"] == pytest.approx(31e6, rel=0.04)
        assert why["heap_usage"]["lost_bytes"] == 0 and leaks["total"]["bytes"] < 1024
        assert all("may be held by a thread" in each for each in why["warnings"])
