"""Cores as they come: without headers or a list of files, sorted by size, packed, or piped."""
import base64
import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.core_forms import Core
from tests.harness import MIB, TARGETS, WHYMEM, Subject, build, execute, functions, row, run

# Threads with small stacks keep the cores small.
STACK_BYTES = 262144
SMALL_STACKS = Path(shutil.which("prlimit")), f"--stack={STACK_BYTES}"
FORMS = {
    "as written": lambda core: core,
    "sorted": Core.sorted_by_size,
    "no NT_FILE": Core.without_file_list,
    "gdb 7": Core.like_gdb_7,
    "gdb 7, no NT_FILE": lambda core: core.like_gdb_7().without_file_list(),
}


def start_small(dumping, program, dump_filter="0x33"):
    target = dumping(*SMALL_STACKS, program, 3000, 3).settle()
    Path(f"/proc/{target.pid}/coredump_filter").write_text(dump_filter)
    return target


def totals(subject, *flags):
    heap, leaks, owners, why = subject.ask_all("heap", "leaks", "owners", "why --top 0",
                                               flags=flags)
    assert not leaks["capture"]["approximate"] and "fork" not in json.dumps(why["rows"])
    return [(each["total"]["blocks"], each["total"]["bytes"]) for each in (heap, leaks)] + [
        heap["allocator"], owners["rows"][0]["bytes"]]


def names(subject, *flags):
    owners, threads = subject.ask_all("owners", "threads", flags=flags)
    return owners["rows"][0]["owner"], [functions(thread) for thread in threads["rows"]]


@pytest.mark.parametrize("dump_filter", ["0x33", "0x3"])
@pytest.mark.parametrize("flags", [(), ("-static",), pytest.param(("-no-pie", "-fuse-ld=lld"),
                                                                  marks=pytest.mark.long)], ids=str)
def test_every_form_with_and_without_the_files(dumping, tmp_path, dump_filter, flags):
    target = start_small(dumping, build("bigheap.c", *flags), dump_filter)
    live_totals, live_names = totals(target), names(target)
    assert live_totals[1][1] == target.facts["leaked_bytes"]
    original = target.crash()
    no_files = ("--sysroot", tmp_path)
    for form, change in FORMS.items():
        core = change(Core(original)).write(tmp_path / "core")
        assert (totals(core), names(core)) == (live_totals, live_names), form
        assert totals(core, *no_files) == live_totals, form
        threads = core.ask("threads", *no_files)
        assert {frame["kind"] for each in threads["rows"] for frame in each["frames"]} == {"native"}
    assert totals(core.save(tmp_path / "saved", *no_files)) == live_totals


def test_a_core_with_nothing_to_lead_to_libc(dumping, tmp_path):
    target = start_small(dumping, build("bigheap.c"), "0x3")
    live = target.ask("heap")["total"]
    core = Core(target.crash()).without_file_list()
    core.notes = [note for note in core.notes if note[1] != 6]  # NT_AUXV
    heap, threads = core.write(tmp_path / "core").ask_all("heap", "threads")
    assert (heap["total"]["blocks"], heap["total"]["bytes"]) == (live["blocks"], live["bytes"])
    assert "the libraries are unknown" in heap["warnings"][0]
    assert threads["rows"][0]["frames"][0]["kind"] == "native"


def test_with_no_files_a_built_in_allocator_is_no_empty_heap(dumping, tmp_path):
    program = build("bigheap.c", "-fno-builtin", str(TARGETS / "own_malloc.c"))
    core = start_small(dumping, program).crash()
    leaks = core.run("leaks", "--sysroot", tmp_path, "--fail-over", "1k")
    assert leaks.returncode == 1 and "may have another malloc built in" in leaks.stderr


def test_with_no_files_a_built_in_jemalloc_is_walked(dumping, tmp_path):
    target = start_small(dumping, build("bigheap.c", "-l:libjemalloc_pic.a", "-lm"))
    leaks = target.crash().ask("leaks", "--sysroot", tmp_path)
    assert leaks["allocator"] == "jemalloc"
    assert leaks["total"]["blocks"] == target.facts["leaked_blocks"]


def test_without_a_build_id_another_build_is_refused(dumping, tmp_path):
    program = shutil.copy(build("bigheap.c"), tmp_path / "server")
    core = start_small(dumping, program, "0x3").crash()
    assert "no build id for server" in core.ask("threads")["warnings"][0]
    shutil.copy(build("bigheap.c", "-O1"), program)
    for subject in core, Core(core).without_file_list().write(tmp_path / "unlisted"):
        threads = subject.ask("threads")
        assert f"{program} is not used: its" in threads["warnings"][0]
        assert "main" not in functions(threads["rows"][0])


def test_a_sorted_core_that_is_cut_keeps_its_stacks(dumping, tmp_path):
    target = dumping("bigheap.c", 200000, 1).settle()
    live = functions(target.ask("threads")["rows"][0])
    core = Core(target.crash()).sorted_by_size().write(tmp_path / "core")
    os.truncate(core.name, 12 * MIB)
    threads, leaks, blocks = core.ask_all("threads", "leaks", "blocks")
    assert 10000 < blocks["total"]["blocks"] < 200000
    assert functions(threads["rows"][0]) == live
    assert leaks["capture"]["approximate"] and "damage" not in str(leaks["warnings"])
    assert "lost" not in [each["verdict"] for each in leaks["rows"]]


def test_a_core_that_lacks_only_its_notes(dumping, tmp_path):
    core = start_small(dumping, build("bigheap.c")).gcore(tmp_path)
    os.truncate(core.name, core.name.read_bytes().rindex(b"\5\0\0\0\x88\0\0\0\3\0\0\0CORE"))
    why = core.ask("why", "--top", 0)
    assert "It lacks some or all of the threads" in why["warnings"][0]
    assert "0 B" not in why["warnings"][0] and "fork" not in json.dumps(why["rows"])


def test_stacks_that_gcore_could_not_read(dumping, tmp_path):
    core = Core(start_small(dumping, build("bigheap.c")).crash())
    core.segments = [(address, size, flags, bytes(len(data)) if size == STACK_BYTES else data)
                     for address, size, flags, data in core.segments]
    leaks = core.write(tmp_path / "core").ask("leaks")
    assert "only zeros for the stacks" in leaks["warnings"][0] and leaks["capture"]["approximate"]
    assert "lost" not in [each["verdict"] for each in leaks["rows"]]


def packed(core, path, *command):
    with core.name.open("rb") as source:
        path.write_bytes(subprocess.run(command, stdin=source, capture_output=True,
                                        check=True).stdout)
    return Subject(path)


def apport_report(data, line_size):
    """The first line has only gzip's header, and every line has its own padding."""
    parts = [data[:10], *(data[at:at + line_size] for at in range(10, len(data), line_size))]
    return (b"ProblemType: Crash\nProcMaps:\n CoreDump: base64\nCoreDump: base64\n" +
            b"".join(b" " + base64.b64encode(part) + b"\n" for part in parts) + b"Uname: Linux\n")


def test_packed_cores(dumping, tmp_path):
    core = start_small(dumping, build("bigheap.c")).crash()
    expected = core.ask("heap")["total"]
    for command in "xz -0", "lz4", "lz4 -BD -B4", "bzip2 -1", "gzip -1", "zstd --long=28":
        subject = packed(core, tmp_path / "packed", *command.split())
        assert subject.ask("heap")["total"] == expected, command
        data = subject.name.read_bytes()
        middle = len(data) // 2
        subject.name.write_bytes(data[:middle] + bytes(b ^ 1 for b in data[middle:middle + 8]) +
                                 data[middle + 8:])
        damaged = subject.run("heap")
        assert damaged.returncode == 3 and "Copy it again" in damaged.stderr, command
        subject.name.write_bytes(data[:len(data) * 3 // 4])
        assert "cut off" in subject.run("heap").stderr, command
    assert "--long=31" in subject.run("heap", "--max-memory", "64M").stderr

    report = Subject(tmp_path / "_usr_bin_server.0.crash")
    zipped = gzip.compress(core.name.read_bytes(), 1)
    for contents in (apport_report(zipped, 10000), apport_report(data, 1 << 30),
                     apport_report(zipped, 999).replace(b"\n", b"\r\n")):
        report.name.write_bytes(contents)
        assert report.ask("heap")["total"] == expected
    report.name.write_bytes(b"ProblemType: Crash\nUname: Linux\n")
    assert "without a core" in report.run("heap").stderr


def shell(script, *arguments):
    return run("-c", script, WHYMEM, *arguments, program="bash")


def test_pipes(dumping, tmp_path):
    core = start_small(dumping, build("bigheap.c")).crash()
    expected = core.ask("heap")["total"]
    twice = ["--json", *execute("heap", "refresh", "heap")]
    for script in ('cat "$1" | "$0" - "${@:2}"', '"$0" - "${@:2}" <"$1"',
                   '"$0" <(lz4 <"$1") "${@:2}" --max-memory 256k'):
        done = shell(script, core.name, *twice)
        assert [json.loads(line)["total"] for line in done.stdout.splitlines()] == [expected] * 2
    for script, status, message in [
        ('cat "$1" | "$0" -', 2, "commands cannot come from there too"),
        ('cat "$1" | "$0" /dev/stdin -f -', 2, "commands cannot come from there too"),
        ('cat "$1" | "$0" - why --max-memory 64k --spill-dir /dev/shm', 1, "--spill-dir"),
        ('yes | "$0" - why', 3, "standard input is neither a core"),
        ('true | "$0" - why', 3, "standard input is empty"),
        ('"$0" - why -o "$1" <"$1"', 2, "over"),
    ]:
        done = shell(script, core.name)
        assert done.returncode == status and message in done.stderr, script
    assert core.ask("heap")["total"] == expected


def test_what_users_of_gdb_type(dumping, tmp_path):
    program = shutil.copy(build("bigheap.c"), tmp_path / "server")
    core = start_small(dumping, program).crash()
    expected = core.text("threads")
    moved = program.rename(tmp_path / "moved")
    for words in ["threads"], ["bt"], ["info", "threads"], execute("thread apply all bt"):
        assert run(moved, core.name, *words).stdout == expected
    for word in "exit", "q":
        assert run(moved, core.name, input=f"info threads\n{word}\nheap\n").stdout == expected
    assert run("help", "info", "threads").stdout == run("help", "threads").stdout
    assert "there is no file" in run(moved, tmp_path / "absent", "why").stderr
    assert "whymem PROGRAM CORE" in run(core.name, moved, "why").stderr


def test_a_block_whose_pages_are_stored_apart_is_searched_whole(start, tmp_path):
    """Without headers, the search looks at the words beside a pointer, on other pages too."""
    target = start("sparse_table.c", env={"LD_PRELOAD": "libjemalloc.so.2"}).settle()
    core = Core(target.gcore(tmp_path)).scattered().write(tmp_path / "scattered")
    leaks, owners = core.ask_all("leaks", "owners")
    assert (leaks["allocator"], leaks["total"]["blocks"]) == ("jemalloc", 0)
    assert row(owners, owner="sparse_table!g_table")["blocks"] == target.facts["blocks"]
