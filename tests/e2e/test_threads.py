"""`threads`, against gdb, stock libunwind-ptrace and the source."""
import json
import os
import subprocess

import pytest

from tests.harness import TARGETS, TIMEOUT, build, execute, functions, row, wait_until

GDB_SCRIPT = """
import gdb, json
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, frames = gdb.newest_frame(), []
    while frame:
        if frame.type() != gdb.TAILCALL_FRAME:
            frames.append((frame.pc(), frame.name(), frame.find_sal().line))
        frame = frame.older()
    stacks[thread.ptid[1]] = frames
print("STACKS", json.dumps(stacks))
"""
CHAIN = ["wait_here", "middle_step", "descend", "worker_main"]
# Its first segment starts at no multiple of its own alignment.
MISALIGNED = ("-g", "-no-pie", "-fuse-ld=lld", "-Wl,--image-base=0x410000",
              "-Wl,-z,max-page-size=0x200000")


def check_against_gdb(target):
    output = subprocess.run(
        ["gdb", "-nx", "-batch", "-p", str(target.pid), "-ex", "set backtrace past-main on",
         "-ex", f"python exec({GDB_SCRIPT!r})"], capture_output=True, text=True, timeout=TIMEOUT)
    expected = json.loads(output.stdout.partition("STACKS")[2].splitlines()[0])
    threads = target.settle().ask("threads")
    assert sorted(map(int, expected)) == [each["tid"] for each in threads["rows"]]
    for thread in threads["rows"]:
        assert thread["complete"]
        theirs = expected[str(thread["tid"])]
        assert [int(frame["address"], 16) for frame in thread["frames"]] == [
            pc for pc, _, _ in theirs]
        for frame, (_, name, line) in zip(thread["frames"], theirs):
            assert (frame["line"] or 0) == line
            # libc's functions have several names each, of which gdb prefers the internal one.
            if frame["module"] == "stacks" and frame["file"]:
                assert frame["function"] == name
    return threads


def subject(target):
    return row(target.settle().ask("threads"), name="subject")


def in_order(names, thread):
    found = iter(functions(thread))
    return all(name in found for name in names)


@pytest.mark.parametrize("flags", [("-g",), ("-g", "-O0"), (), ("-g", "-static"),
                                   ("-g", "-gdwarf-4", "-no-pie", "-gz"), MISALIGNED], ids=" ".join)
def test_stacks_agree_with_gdb(start, flags):
    threads = check_against_gdb(start(build("stacks.c", *flags), "workers", 10).settle())
    assert in_order(CHAIN, row(threads, name="worker-7"))


@pytest.mark.parametrize("alternate", [0, 1])
def test_through_a_signal_handler(start, alternate):
    threads = check_against_gdb(start(build("stacks.c", "-g"), "handler", alternate).settle())
    thread = row(threads, name="subject")
    assert in_order(["wait_here", "on_fault", "faulting_step", "faulting_main"], thread)
    assert [frame["signal"] for frame in thread["frames"]].count(True) == 1


def test_stacks_agree_with_stock_libunwind_ptrace(start):
    target = start("stacks.c", "workers", 3).settle()
    peer = build("stock_unwind.c", "-lunwind-ptrace", "-lunwind-generic")
    for thread in target.ask("threads")["rows"]:
        theirs = subprocess.check_output([peer, str(thread["tid"])], text=True).split()
        assert [frame["address"] for frame in thread["frames"] if not frame["inlined"]] == theirs


def test_inlined_frames_and_lines_without_aranges(start, tmp_path):
    """clang writes no .debug_aranges."""
    program = tmp_path / "stacks"
    subprocess.check_call(["objcopy", "-R", ".debug_aranges", build("stacks.c", "-g"), program])
    frames = row(start(program, "workers", 1).settle().ask("threads"), name="worker-0")["frames"]
    source = (TARGETS / "stacks.c").read_text().splitlines()
    for name, inlined in ("inlined_step", True), ("middle_step", False):
        frame = next(each for each in frames if each["function"] == name)
        assert frame["inlined"] == inlined and frame["file"].endswith("stacks.c")
        assert f"line of {name}" in source[frame["line"] - 1]


def test_inside_the_vdso(start):
    target = start("stacks.c", "vdso")
    samples = []

    def caught_in_vdso():
        samples.append(row(target.ask("threads"), name="subject"))
        return [each["frames"][0]["module"] for each in samples].count("[vdso]") >= 5

    wait_until(caught_in_vdso, "the thread is caught in the vDSO")
    assert all(each["complete"] and "clock_main" in functions(each) for each in samples)


@pytest.mark.parametrize("flags", [
    ("-g", "-fno-asynchronous-unwind-tables"), ("-Wl,--no-eh-frame-hdr",), ("-fuse-ld=lld",),
    ("-Wl,-z,noseparate-code",)], ids=" ".join)
def test_other_forms_of_unwind_table(start, flags):
    thread = subject(start(build("stacks.c", *flags), "named", "subject"))
    assert thread["complete"] and in_order(CHAIN, thread)
    assert not any(frame["inferred"] for frame in thread["frames"])


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ("-fno-asynchronous-unwind-tables",)), ("musl-gcc", ()), ("musl-gcc", ("-static",)),
    ("gcc", ("-fno-asynchronous-unwind-tables", "-O0"))], ids=str)
def test_code_without_unwind_tables(start, compiler, flags):
    thread = subject(start(build("stacks.c", *flags, compiler=compiler), "handler"))
    names = ["wait_here", "middle_step", "on_fault", "faulting_step", "faulting_main"]
    assert [name for name in functions(thread) if name in names] == names
    assert thread["complete"] and any(frame["inferred"] for frame in thread["frames"])


@pytest.mark.parametrize("scenario, reason, last", [
    ("deep", "2,048 frames", "descend"), ("smashed", "no valid return address", "smashed_main")])
def test_a_cut_stack_says_so(start, scenario, reason, last):
    target = start("stacks.c", scenario)
    thread = subject(target)
    assert not thread["complete"] and reason in thread["cut_reason"]
    assert functions(thread)[-1] == last
    assert "(cut: " in target.text("threads")


def test_generated_code_without_a_frame_pointer(start):
    thread = subject(start("stacks.c", "generated"))
    kinds = [frame["kind"] for frame in thread["frames"]]
    assert thread["complete"] and functions(thread)[kinds.index("jit") + 1] == "calling_main"


def test_cpp_names_are_demangled(start):
    threads = start("classes.cpp").settle().ask("threads")
    assert "app::Server::serve" in functions(threads["rows"][0])


def test_text_groups_equal_stacks(start):
    text = start("stacks.c", "workers", 80).settle().text("threads")
    assert "81 threads with 9 distinct stacks" in text
    assert text.count("\n10 threads") == 8 and text.count("worker_main") == 8


def test_kernel_frames(start, root):
    target = start("stacks.c", "named", "subject").settle()
    thread = row(target.ask("threads", "--kernel"), name="subject")
    from_proc = target.proc(f"task/{thread['tid']}/stack").splitlines()
    kernel = [frame["function"] for frame in thread["frames"] if frame["kind"] == "kernel"]
    assert kernel == [line.split()[1].partition("+")[0] for line in from_proc] != []
    assert thread["frames"][len(kernel)]["kind"] == "native"


def test_hidden_kernel_frames_name_the_permission(start, nobody):
    target = start(nobody.copy(build("stacks.c")), "named", "subject", **nobody.user)
    threads = target.ask("threads", "--kernel", **nobody.whymem)
    assert "CAP_SYS_ADMIN" in threads["warnings"][0]
    assert in_order(CHAIN, row(threads, name="subject"))


@pytest.mark.parametrize("name", [
    b"\x1b[2J\x1b]0;x\x07", b"a\nb\rc) R 1", b"\xff\xc2\x9b\xe2\x80\xae\""])
def test_a_threads_name_stays_text(start, name):
    target = start("stacks.c", "named", name).settle()
    commands = execute("threads", "why --top 0", "maps --top 0", "owners")
    for form in "text", "json":
        text = target.text("--format", form, *commands)
        assert all(line.isprintable() for line in text.split("\n"))
    expected = name.decode(errors="backslashreplace")
    assert expected in [each["name"] for each in target.ask("threads")["rows"]]
    assert os.fsdecode(name) not in target.text("threads")
