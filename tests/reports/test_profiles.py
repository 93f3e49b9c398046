"""pprof and collapsed stacks, against the real pprof, the JSON and the programs' own counts."""
import gzip
import os
import pty
import re
import select
import subprocess

import pytest

from tests.harness import MIB, TARGETS, TIMEOUT, WHYMEM, build, functions, own_malloc, row, run
from tests.reports.tools import AS_TEXT, THREAD_AS_TEXT, collapsed, pprof, pprof_top

COMMANDS = ["sites", "sites --by thread", "sites --by owner", "sites --top 1", "leaks",
            "leaks --list", "leaks --list --top 3", "owners", "owners --top 1"]


@pytest.fixture
def export(tmp_path):
    def export_one(subject, *command):
        assert subject.text(*command, "--format", "pprof", "-o", tmp_path / "heap.pb.gz") == ""
        return tmp_path / "heap.pb.gz"

    return export_one


def fold(subject, *command):
    return collapsed(subject.text(*command, "--format", "collapsed"))


def check_totals(subject, export, *command):
    total = subject.ask(*command)["total"]
    path = export(subject, *command)
    assert pprof_top(path)[0] == sum(fold(subject, *command).values()) == total["bytes"] > 0
    assert pprof_top(path, "-inuse_objects")[0] == total["blocks"] + total.get("objects", 0)


@pytest.mark.parametrize("command", COMMANDS)
def test_totals_agree(awkward, export, command):
    check_totals(awkward, export, *command.split())


@pytest.mark.parametrize("command", ["sites", "owners"])
@pytest.mark.parametrize("name", ["registry", "deflaters"])
def test_totals_agree_for_cpp_and_java(request, export, name, command):
    check_totals(request.getfixturevalue(name), export, command)


def test_the_top_function(registry, export):
    first = registry.ask("sites")["rows"][0]
    path = export(registry, "sites")
    _, rows = pprof_top(path)
    assert next(iter(rows)) == functions(first)[0]
    assert rows["accept_session"][1] == pytest.approx(registry.stated, rel=0.02)
    line = int(re.search(r"accept_session .*:(\d+)", pprof(path, "-top", "-cum", "-lines"))[1])
    assert "<TlsSession>" in (TARGETS / "session_registry.cpp").read_text().split("\n")[line - 1]
    stacks = fold(registry, "sites")
    assert max(stacks, key=stacks.get)[::-1] == tuple(
        frame["function"] or f"{frame['module']}+{frame['offset']}" for frame in first["frames"])


def test_it_is_a_heap_profile(deflaters, export):
    path = export(deflaters, "sites")
    raw = pprof(path, "-raw")
    assert "PeriodType: space bytes" in raw and "inuse_objects/count inuse_space/bytes[dflt]" in raw
    assert pprof(path, "-top").startswith("File: java\nType: inuse_space\nTime: ")
    assert b"DeflaterLeak.java" in gzip.decompress(path.read_bytes())
    assert pprof_top(path)[1]["DeflaterLeak.openSession"][1] == \
        pytest.approx(deflaters.stated, rel=0.05)


def test_owners_are_whole_trees(registry):
    stacks = fold(registry, "owners")
    for owner in registry.ask("owners")["rows"]:
        assert sum(size for stack, size in stacks.items() if stack[0] == owner["owner"]) == \
            owner["bytes"]
    buffers = sum(size for stack, size in stacks.items()
                  if any(frame.startswith("TlsSession.") for frame in stack))
    assert {"TlsSession", "PlainSession"} <= {stack[-1] for stack in stacks}
    assert buffers == pytest.approx(3072 * (8192 + 2048), rel=0.01)
    one = fold(registry, "owners", "g_sessions")
    assert one == {stack: size for stack, size in stacks.items() if "g_sessions" in stack[0]}
    assert sum(fold(registry, "owners", "g_sessions", "--top", 3).values()) == sum(one.values())


def test_names_stay_text(awkward, export):
    path = export(awkward, "sites")
    assert next(iter(pprof_top(path)[1].items())) == ("make_block", (4 * MIB, 4 * MIB))
    assert pprof_top(path)[1][f"function_{AS_TEXT}"] == (0, 3 * MIB)
    assert AS_TEXT.partition("/")[2] + ":3 " in pprof(path, "-raw")
    assert next(iter(pprof_top(export(awkward, "sites", "--by", "thread"))[1])).startswith(
        THREAD_AS_TEXT)

    escaped = AS_TEXT.replace(";", "\\x3b")
    stacks = fold(awkward, "sites")
    assert [size for stack, size in stacks.items() if f"function_{escaped}" in stack] == [3 * MIB]
    assert any(stack[0].endswith(f"!global_{escaped}") for stack in fold(awkward, "owners"))
    (thread,), = fold(awkward, "sites", "--by", "thread")
    assert thread.startswith(THREAD_AS_TEXT.replace(";", "\\x3b"))


def test_a_name_that_ends_in_a_number_is_no_count(start, tmp_path):
    program = tmp_path / "numbered"
    program.write_bytes(build("odd_names.c").read_bytes().replace(b"lose_block", b"handler 12"))
    program.chmod(0o755)
    target = start(WHYMEM, "run", "--", program, "worker", "text")
    target.grow(1)
    assert fold(target, "sites", "--by", "function")[("handler\\x2012",)] == MIB


def test_leaks_without_a_recording(start):
    target = start("lost_blocks.c")
    stated = target.grow(1)
    stacks = fold(target, "leaks")
    assert sum(stacks.values()) == pytest.approx(stated, rel=0.03)
    assert all(re.fullmatch(r"string|[\d,]+-byte block", name) for name, in stacks)


def test_what_is_not_proven_lost_says_so(start, export):
    target = start("lost_blocks.c")
    target.grow(1)
    unstopped = ["leaks", "--max-pause", 0]
    result = target.ask(*unstopped)
    stacks = fold(target, *unstopped)
    assert {stack[0] for stack in stacks} == {"(unexplained)"}
    assert sum(stacks.values()) == result["total"]["unexplained_bytes"]
    assert result["warnings"][0] in pprof(export(target, *unstopped), "-comments")


def test_samples_are_scaled_up(start, export):
    target = start(WHYMEM, "run", "--sample", "64k", "--", build("session_registry.cpp"))
    target.grow(1)
    sites, path = target.ask("sites"), export(target, "sites")
    assert "Period: 65536" in pprof(path, "-raw")
    assert pprof_top(path)[0] == pytest.approx(sites["total"]["bytes"], abs=len(sites["rows"]))


def test_record_for_and_an_empty_profile(start, export):
    path = export(start("lost_blocks.c"), "record", "--for", "10ms")
    assert re.search(r"Samples:\n.*inuse_space.*\nLocations", pprof(path, "-raw"))


def test_a_heap_that_cannot_be_walked_is_no_empty_profile(start, tmp_path):
    target = start("lost_blocks.c", env={"LD_PRELOAD": own_malloc()})
    done = target.run("owners", "--format", "pprof", "-o", tmp_path / "out")
    assert done.returncode == 1 and "unknown allocator) cannot be walked" in done.stderr
    assert not list(tmp_path.iterdir())


def test_fifty_thousand_stacks(branching, export):
    assert len(fold(branching, "sites")) == 50000
    assert pprof_top(export(branching, "sites"))[0] == branching.stated


def test_a_script_exports_and_goes_on(registry, tmp_path):
    result, = registry.ask_all(f"sites --format pprof -o {tmp_path}/out", "sites --by library")
    assert pprof_top(tmp_path / "out")[0] == result["total"]["bytes"]
    assert row(result, name="session_registry")


@pytest.mark.parametrize("command", [["owners", "--format", "pprof"], ["report", "-o", "-"],
                                     ["owners", "--format", "pprof", "-o", "/dev/stdout"]])
def test_not_to_a_terminal(registry, command):
    ours, theirs = pty.openpty()
    done = subprocess.run([WHYMEM, registry.name, *command], stdout=theirs, stderr=subprocess.PIPE,
                          timeout=TIMEOUT)
    assert done.returncode == 2 and b"not for a terminal. Give -o" in done.stderr
    assert not select.select([ours], [], [], 0)[0]
    os.close(ours)
    os.close(theirs)


def test_to_a_pipe_and_a_full_disk(registry):
    command = [registry.name, "owners", "--format", "pprof"]
    assert b"TlsSession" in gzip.decompress(subprocess.check_output([WHYMEM, *command]))
    done = run(*command, "-o", "/dev/full")
    assert done.returncode == 1 and "No space left" in done.stderr
