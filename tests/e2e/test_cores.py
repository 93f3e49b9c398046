"""Cores of the kernel's and gcore's, and saved snapshots: the same answers as from the process."""
import json
import os
import re
import shutil
import struct
import subprocess

import pytest

from tests.harness import (MIB, ROOT, TIMEOUT, WHYMEM, Subject, build, debuginfod, functions, row,
                           run)
from tests.heap_checks import check_findings_add_up

PROGRAMS = [("bigheap.c", 200000, 4), ("lost_blocks.c",), ("arena_retention.c",), ("mmap_leak.c",),
            ("session_registry.cpp",)]


def answers(subject, *options):
    """All but what depends on residency or on the names of threads."""
    heap, leaks, owners, threads = (
        subject.ask(command, *options) for command in ("heap", "leaks", "owners", "threads"))

    def counts(entry):
        return {key: value for key, value in entry.items()
                if not re.search("resident|trim|unwalked", key)}

    assert heap["warnings"] == [] and not heap["capture"]["approximate"]
    return ([[counts(each) for each in (result["total"], *result["rows"])]
             for result in (heap, leaks, owners)],
            [(each["tid"], each["complete"], each["frames"]) for each in threads["rows"]])


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program[0])
def test_the_same_answers_from_every_source(dumping, tmp_path, program):
    target = dumping(*program)
    if not target.facts:
        target.grow(1)
    live, first = answers(target.settle()), target.ask("why")["rows"][0]
    for subject in target.save(tmp_path / "saved"), target.gcore(tmp_path), target.crash():
        assert answers(subject) == live
        why = subject.ask("why")
        check_findings_add_up(why)
        assert why["rows"][0]["summary"].split(":")[0] == first["summary"].split(":")[0]
        assert ("not all zero" in str(why["notes"])) == (subject.name.name != "saved")


def test_a_static_program(dumping, tmp_path):
    target = dumping(build("bigheap.c", "-static", "-s"), 50000, 4).settle()
    assert answers(target) == answers(target.save(tmp_path / "saved")) == answers(target.crash())


def test_untouched_memory_counts_for_nothing_in_a_core(dumping):
    assert dumping("holders.c", "untouched").crash().ask("why")["rows"][0]["verdict"] == "lost"


def test_a_saved_snapshot_needs_none_of_the_files(start, tmp_path, root):
    program = shutil.copy(build("classes.cpp", "-g"), tmp_path / "server")
    commands = ["why", "maps", "heap", "blocks --by type", "owners", "leaks", "threads --kernel",
                "modules", "who app::widgets", "dump app::boxes", "dump main 32"]
    saved, *live = start(program).settle().ask_all(f"save {tmp_path}/saved", *commands)
    program.unlink()
    log = tmp_path / "log"
    again = Subject(tmp_path / "saved").ask_all(*commands)
    assert [each[0]["process"].pop("source") for each in (live, again)] == ["process", "saved"]
    assert again == live
    run("-f", "-e", "trace=%file", "-o", log, WHYMEM, tmp_path / "saved", "threads",
        program="strace", env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    _, opened, afterwards = log.read_text().partition('/saved", O_')
    assert opened and not re.search(r"/usr/lib/debug|/server|libc\.so", afterwards)
    status = (tmp_path / "saved").stat()
    assert status.st_mode & 0o777 == 0o600 and saved["total"]["bytes"] == status.st_blocks * 512


def test_gdb_opens_a_saved_snapshot(start, tmp_path):
    target = start(build("stacks.c", "-g"), "workers", 3).settle()
    saved = target.save(tmp_path / "saved")
    output = subprocess.run(
        ["gdb", "-nx", "-batch", "-ex", "thread apply all bt", "-ex", "p argument",
         build("stacks.c", "-g"), saved.name], capture_output=True, text=True,
        timeout=TIMEOUT).stdout
    assert output.count("in worker_main") == 3 and '"3"' in output


def test_a_snapshot_of_format_3_opens():
    """Never replace this file: what users have saved must open in every later release."""
    why, threads = Subject(ROOT / "tests/e2e/format-3.zst").ask_all("why", "threads")
    assert (why["process"]["name"], why["process"]["source"]) == ("bare", "saved")
    assert why["ledger"]["anonymous"] == 12288 and not why["capture"]["approximate"]
    assert (why["cgroup"]["version"], why["cgroup"]["limit_bytes"]) == (1, 256 * MIB)
    assert [each["offset"] for each in threads["rows"][0]["frames"]] == ["0x4010b8", "0x401008"]


def test_more_than_65535_segments(start, tmp_path):
    target = start("mappings.c", "scattered")
    saved = target.save(tmp_path / "saved")
    headers = subprocess.check_output(["readelf", "-h", saved.name], text=True)
    assert int(re.search(r"program headers: +65535 \((\d+)\)", headers)[1]) > 66000
    word = ("dump", f"{target.facts['last']:x}", 8)
    assert saved.ask(*word)["rows"][0]["value"] == hex(66000)
    # Without whymem's note, it is read as any other core.
    with saved.name.open("r+b") as file:
        file.seek(file.read(8 * MIB).index(b"WHYMEM\0"))
        file.write(b"OTHERS")
    assert saved.ask(*word)["rows"][0]["value"] == hex(66000)
    assert saved.ask("why")["rows"][0]["bytes"] == pytest.approx(66000 * 4096, rel=0.001)
    saved.name.unlink()


@pytest.mark.parametrize("tool, suffix", [("zstd", ".zst"), ("gzip", ".gz")])
def test_compressed_cores(dumping, tool, suffix):
    core = dumping("bigheap.c", 50000, 4).settle().crash()
    subprocess.check_call([tool, "-1", "-q", "-k", core.name])
    compressed = Subject(core.name.with_name(core.name.name + suffix))
    assert answers(compressed) == answers(core) == answers(compressed, "--max-memory", "1M")
    cramped = compressed.run("heap", "--max-memory", "1M", "--spill-dir", "/dev/shm")
    assert cramped.returncode == 1 and "--spill-dir" in cramped.stderr
    os.truncate(compressed.name, compressed.name.stat().st_size // 2)
    assert "cut off" in compressed.ask("why")["warnings"][0]


def test_finding_a_cores_files(dumping, tmp_path):
    program = shutil.copy(build("bigheap.c"), tmp_path / "server")
    target = dumping(program, 50000, 4).settle()
    live = answers(target)
    core = target.crash()
    moved = program.rename(tmp_path / "moved")
    assert "no file was found for server" in core.ask("threads")["warnings"][0]
    assert answers(core, "--exe", moved) == live

    shutil.copy(build("bigheap.c", "-O1"), program)
    threads = core.ask("threads")
    assert f"{program} is not used: it has the build id" in threads["warnings"][0]
    assert "main" not in functions(threads["rows"][0])

    sysroot = tmp_path / "sysroot"
    sysroot.mkdir()
    for each in core.ask("modules", "--exe", moved)["rows"]:
        if each["path"].startswith("/"):
            copy = sysroot / each["path"][1:]
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(moved if each["name"] == "server" else each["path"], copy)
    assert answers(core, "--sysroot", sysroot) == live


def test_with_no_files_the_heap_commands_work(dumping, tmp_path):
    target = dumping("bigheap.c", 50000, 4).settle()
    (tmp_path / "empty").mkdir()
    for core in target.gcore(tmp_path), target.crash():
        leaks, owners = core.ask_all(f"leaks --sysroot {tmp_path}/empty", "owners")
        assert "libc.so.6" in leaks["warnings"][0]
        assert leaks["total"]["bytes"] == target.facts["leaked_bytes"]
        assert owners["rows"][0]["bytes"] == target.facts["reachable_bytes"]


def test_with_no_files_a_cpp_program_has_its_totals(dumping):
    target = dumping("classes.cpp").settle()
    live, core = target.ask("owners")["total"], target.crash()
    assert core.ask("owners", "--sysroot", core.name.parent)["total"]["blocks"] == live["blocks"]


def test_threads_compare_with_a_cores_nameless_ones(ranks, tmp_path):
    diff = ranks.ask("diff", ranks.gcore(tmp_path).name)
    assert [each["name"] for each in diff["rows"] if each["by"] == "owner"] == ["stack of *"]
    stacks = row(diff, name="stack of *")
    assert 0 < stacks["before_bytes"] and stacks["bytes"] < 300000


@pytest.mark.parametrize("line, signal, description, function", [
    ("null", "SIGSEGV", "a null pointer plus 24", "store"),
    ("overrun", "SIGSEGV", "just past a block: 8 bytes beyond", "store"),
    ("unmapped", "SIGSEGV", "most likely a freed block", "store"),
    ("runaway", "SIGSEGV", "just past the end of a heap", "store"),
    ("freed", "SIGSEGV", "in a freed block", "fail"),
    ("recursion", "SIGSEGV", "a stack overflow", "recurse"),
    ("overflow", "SIGABRT", None, "fail"),
])
def test_why_opens_with_the_crash(dumping, tmp_path, line, signal, description, function):
    target = dumping("crash.c")
    core = target.crash(line)
    crash = core.ask("why")["crash"]
    assert crash["signal"] == signal and crash["tid"] != target.pid
    assert function in functions(crash)
    assert core.text("why").splitlines()[2].startswith(f"Ended by {signal}")
    assert description in crash["description"] if description else "free(): " in crash["clues"][0]
    if line in ("overflow", "runaway"):
        block = core.ask("dump", "g_block")["rows"][0]["value"]
        assert f"just past the block at {block}" in crash["clues"][-1]
    assert core.save(tmp_path / "saved").ask("why")["crash"] == crash


def test_a_cut_core_still_shows_what_fills_its_heap(dumping):
    target = dumping("session_registry.cpp")
    target.grow(1)
    types, leaks = target.crash(limit=20 * MIB).ask_all("blocks --by type", "leaks")
    assert types["capture"]["approximate"] and row(types, type="Route")["blocks"] == 100000
    assert 1000 < row(types, type="TlsSession")["blocks"] < 3072
    assert leaks["total"]["blocks"] is None


def test_a_cores_program_from_debuginfod(dumping, tmp_path):
    program = shutil.copy(build("stacks.c"), tmp_path / "server")
    target = dumping(program, "workers", 1).settle()
    served = tmp_path / "served" / "buildid" / row(target.ask("modules"), name="server")["build_id"]
    core = target.crash()
    served.mkdir(parents=True)
    program.rename(served / "executable")
    with debuginfod(tmp_path) as env:
        threads = core.ask("threads", env=env)
    assert threads["warnings"] == [] and "worker_main" in functions(threads["rows"][1])


def test_a_core_that_ulimit_has_cut(dumping):
    why = dumping("bigheap.c", 200000, 4).settle().crash(limit=8 * MIB).ask("why")
    assert "cut off after" in why["warnings"][0] and "ulimit -c" in why["warnings"][0]
    assert why["capture"]["approximate"] and why["process"]["threads"] == 4
    assert why["crash"]["signal"] == "SIGQUIT"


@pytest.mark.parametrize("source", ["kernel", "gcore", "saved"])
def test_a_file_cut_anywhere(dumping, tmp_path, source):
    target = dumping("bigheap.c", 20000, 1).settle()
    subject = {"kernel": target.crash, "gcore": lambda: target.gcore(tmp_path),
               "saved": lambda: target.save(tmp_path / "saved")}[source]()
    size = subject.name.stat().st_size
    lengths = {size - 20000, size - 3000, 5000, 900, 70, 9, *(size * i // 16 for i in range(16))}
    for length in sorted(lengths, reverse=True):
        os.truncate(subject.name, length)
        done = subject.run("--json", "-e", "why", "-e", "leaks", "-e", "threads", "-e", "maps")
        results = [json.loads(line) for line in done.stdout.splitlines()]
        assert re.search("cut off|is empty", done.stderr)
        if done.returncode != 3:
            assert done.returncode == 0
            lost = "lost" in [each["verdict"] for result in results[:2] for each in result["rows"]]
            assert not lost or results[1]["total"]["bytes"] == target.facts["leaked_bytes"]
            assert not lost or not results[1]["capture"]["approximate"]


def patched(source, path, offset, data):
    contents = bytearray(source.read_bytes())
    contents[offset:offset + len(data)] = data
    path.write_bytes(contents)
    return path


def test_files_that_are_refused(dumping, tmp_path):
    saved = dumping("holders.c", "rings").save(tmp_path / "saved").name
    version = saved.read_bytes().index(b"WHYMEM\0\0") + 8
    (tmp_path / "empty").touch()
    for path, message in [
        (tmp_path / "empty", "is empty"), (tmp_path, "is a directory"), ("/dev/zero", "a device"),
        (tmp_path / "absent", "there is no file"), (__file__, "neither a core"),
        (build("holders.c"), "is a program or a library"),
        (dumping(build("i386.S", "-m32", "-nostdlib", "-static")).crash().name, "32-bit"),
        (patched(saved, tmp_path / "riscv", 18, struct.pack("<H", 243)), "another processor"),
        (patched(saved, tmp_path / "newer", version, struct.pack("<Q", 99)), "Upgrade whymem"),
        (patched(saved, tmp_path / "broken", version + 16, b"\xff" * 8), "note is damaged"),
    ]:
        done = run(path, "why")
        assert done.returncode == 3 and message in done.stderr


def test_saving_to_a_full_disk_loses_nothing(ranks, tmp_path):
    old = tmp_path / "saved"
    old.write_text("earlier")
    done = run("--fsize=1000000", WHYMEM, ranks.pid, "save", old, program="prlimit")
    assert done.returncode == 1 and "Nothing was written" in done.stderr
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "earlier"
    for path in "/dev/full", tmp_path / "no" / "saved":
        assert ranks.run("save", path).returncode == 1


def test_saving_to_a_small_disk_is_refused_at_once(ranks, tmp_path, root):
    script = (f"mount -t tmpfs -o size=1M none {tmp_path} && {WHYMEM} {ranks.pid} "
              f"save {tmp_path}/saved; status=$?; ls {tmp_path}; exit $status")
    done = run("--mount", "sh", "-c", script, program="unshare")
    assert (done.returncode, done.stdout) == (1, "") and "too little free space" in done.stderr


def test_a_saved_snapshot_remembers_that_it_is_approximate(start, tmp_path):
    saved = start("holders.c", "rings").save(tmp_path / "saved", "--max-pause", 0)
    assert row(saved.ask("leaks"), size=40)["verdict"] == "unexplained"
